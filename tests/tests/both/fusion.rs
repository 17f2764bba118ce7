//! The options `also`, `depth` and `like`.

use inlay_tests::{Db, Value, on_both_hosts, params};

fn pets(db: &Db) {
    db.run(
        "CREATE TABLE docs (id integer PRIMARY KEY, body text, kind text, price integer);
         INSERT INTO docs VALUES
         (1, 'fox fox fox', 'wild', 50), (2, 'fox fox hen', 'farm', 40),
         (3, 'fox hen hen', 'farm', 30), (4, 'hen hen hen', 'farm', 20),
         (5, 'owl owl hen', 'wild', 10), (6, 'yak yak yak', 'wild', 60);
         SELECT inlay_create('docs_search', 'docs', 'body, kind value, price value')",
    );
}

#[track_caller]
fn hits(db: &Db, query: &str, options: &str, rest: &str) -> Vec<(i64, f64)> {
    let sql = format!("SELECT id, _score FROM docs_search($1, $2) {rest}");
    db.rows(&sql, params![query, options]).iter().map(|r| (r[0].integer(), r[1].real())).collect()
}

#[track_caller]
fn ids(db: &Db, query: &str, options: &str) -> Vec<i64> {
    hits(db, query, options, "").into_iter().map(|hit| hit.0).collect()
}

fn fused(ranks: &[u8]) -> f64 {
    ranks.iter().map(|&rank| 1.0 / (60.0 + f64::from(rank))).sum()
}

const ALSO: &str = r#"{"also": ["hen"]}"#;

on_both_hosts! {
    fn rankings_are_fused_by_reciprocal_rank(db: &Db) {
        pets(db);
        let both = fused(&[2, 3]);
        let all = [(2, both), (3, both), (1, fused(&[1])), (4, fused(&[1])), (5, fused(&[4]))];
        assert_eq!(hits(db, "fox", ALSO, ""), all);
        assert_eq!(hits(db, "fox", ALSO, "ORDER BY _score DESC LIMIT 3"), all[..3]);
        assert_eq!(ids(db, "fox", r#"{"also": "hen", "depth": 2}"#), [1, 4, 2, 3, 5]);
        assert_eq!(ids(db, "+fox", ALSO), [3, 2, 1]);
        assert_eq!(ids(db, "fox -owl", ALSO), [2, 3, 1, 4]);
        assert_eq!(ids(db, "", ALSO), [4, 3, 2, 5]);
        assert_eq!(hits(db, "fox", r#"{"also": []}"#, ""), hits(db, "fox", "{}", ""));
    }

    fn every_function_sees_the_fused_rows(db: &Db) {
        pets(db);
        let options = r#"{"also": ["hen"], "depth": 2}"#;
        let ask = |sql: &str| db.one(&format!("SELECT {sql}"), params![options]);
        assert_eq!(ask("inlay_count('docs_search', 'fox', $1)").integer(), 5);
        assert_eq!(ask("inlay_score('docs_search', 'fox', 3, $1)").real(), fused(&[2]));
        assert_eq!(ask("inlay_score('docs_search', 'fox', 5, $1)").real(), fused(&[4]));
        assert_eq!(ask("inlay_score('docs_search', 'fox', 6, $1)"), Value::Null);
        let facets = "SELECT value, count FROM inlay_facets('docs_search', 'fox', 'kind', $1)";
        assert_eq!(db.lines(facets, params![options]), ["farm|3", "wild|2"]);

        let explained = ask("inlay_explain('docs_search', 'fox', 3, $1)").json();
        assert_eq!(explained["score"], fused(&[2]));
        let [fox, hen] = &explained["rankings"].as_array().unwrap()[..] else { panic!("{explained}") };
        assert!(fox["query"] == "fox" && fox["rank"].is_null() && fox["share"] == 0.0, "{fox}");
        assert!(hen["rank"] == 2 && hen["share"] == fused(&[2]) && hen["terms"][0]["tf"] == 2.0, "{hen}");
    }

    fn a_filter_comes_before_fusion_and_a_where_or_sort_after(db: &Db) {
        pets(db);
        let all = hits(db, "fox", ALSO, "");
        assert_eq!(hits(db, "fox", ALSO, "WHERE kind = 'wild'"), [all[2], all[4]]);
        assert_eq!(hits(db, "fox", ALSO, "WHERE price <= 30 ORDER BY _score DESC LIMIT 2"), [all[1], all[3]]);
        assert_eq!(hits(db, "fox", ALSO, "WHERE id = 5"), [all[4]]);
        assert_eq!(hits(db, "fox", r#"{"also": ["hen"], "depth": 3}"#, "WHERE price <= 10"), [all[4]]);
        let filtered = hits(db, "fox", r#"{"also": ["hen"], "filter": {"kind": "wild"}}"#, "");
        assert_eq!(filtered, [(1, fused(&[1])), (5, fused(&[1]))]);
        let sorted = hits(db, "fox", r#"{"also": ["hen"], "sort": "price"}"#, "");
        assert_eq!(sorted, [4, 3, 1, 0, 2].map(|at| all[at]));
    }

    fn like_searches_for_the_words_of_a_row(db: &Db) {
        pets(db);
        let mut others = hits(db, "fox hen", r#"{"ranking": "bm25"}"#, "");
        others.retain(|hit| hit.0 != 2);
        for query in ["", "*", "?!"] {
            assert_eq!(hits(db, query, r#"{"like": 2}"#, ""), others, "{query}");
        }
        let sql = r#"SELECT id FROM docs_search(NULL, '{"like": "1"}')"#;
        assert_eq!(db.integers(sql, &[]), [2, 3]);
        assert_eq!(ids(db, "-hen", r#"{"like": 2}"#), [1]);
        assert_eq!(ids(db, "", r#"{"like": 2, "filter": {"kind": "wild"}}"#), [1, 5]);
        assert_eq!([ids(db, "", r#"{"like": 6}"#), ids(db, "", r#"{"like": 99}"#)], [[0; 0]; 2]);
        db.run("UPDATE docs SET body = 'owl' WHERE id = 6");
        assert_eq!(ids(db, "", r#"{"like": 6}"#), [5]);
    }

    fn like_is_fused_with_words(db: &Db) {
        pets(db);
        let expected = [(2, fused(&[1, 1])), (3, fused(&[2, 2])), (6, fused(&[1]))];
        assert_eq!(hits(db, "fox", r#"{"like": 1, "also": ["yak"]}"#, ""), expected);
        assert_eq!(ids(db, "yak -hen", r#"{"like": 2}"#), [1, 6]);
    }

    fn wrong_options_are_named(db: &Db) {
        pets(db);
        let many = format!(r#"{{"also": [{}"hen"]}}"#, r#""hen", "#.repeat(100));
        let cases = [(r#"{"also": [1]}"#, "also"), (r#"{"depth": 0}"#, "depth"), (r#"{"like": [1, 2]}"#, "key"), (&many, "100")];
        for (options, named) in cases {
            db.fails(&format!("SELECT * FROM docs_search('fox', '{options}')"), &[named]);
        }
    }
}
