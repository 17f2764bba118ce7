//! `inlay_statistics` and the option `statistics`.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

/// `docs`, and its rows again in `a` and `b`.
fn shards(db: &Db) {
    animals(db);
    insert_many(
        db,
        7,
        400,
        "'owl word' || (n % 17) || ' running ' || substr('fox fox red hen sofa couch', 1 + 4 * (n % 6))",
    );
    for (shard, rows) in [("a", "id % 5 = 0"), ("b", "id % 5 <> 0")] {
        db.run(&TABLE.replace("docs", shard));
        db.run(&format!("INSERT INTO {shard} SELECT * FROM docs WHERE {rows}"));
        db.run(&INDEX.replace("docs", shard));
    }
}

fn with_statistics(db: &Db, query: &str, options: &str) -> String {
    let of = |index: &str| {
        db.one(
            "SELECT CAST(inlay_statistics($1, $2, $3) AS text)",
            params![index, query, format!("{{{options}}}")],
        )
    };
    let comma = if options.is_empty() { "" } else { "," };
    format!(r#"{{"statistics": [{}, {}]{comma} {options}}}"#, of("a_search"), of("b_search"))
}

on_both_hosts! {
    fn shards_score_as_one_table(db: &Db) {
        shards(db);
        for (query, options) in [
            ("arctic fox word3", ""),
            ("\"red fox\" -arctic title:fox", ""),
            ("runn* word1* artcic~1", ""),
            ("sofa owl owl", r#""synonyms": [["sofa", "couch"]], "repeats": true"#),
            ("red fo", r#""prefix": true, "weights": {"title": 0.7}, "k1": 2, "b": 1"#),
            ("*", ""),
        ] {
            let merged = "SELECT * FROM (SELECT id, _score FROM a_search($1, $2)
                          UNION ALL SELECT id, _score FROM b_search($1, $2)) AS hits ORDER BY 2 DESC, 1";
            let whole = "SELECT id, _score FROM docs_search($1, $2) ORDER BY 2 DESC, 1";
            let (shared, whole) = (with_statistics(db, query, options), db.rows(whole, params![query, format!("{{{options}}}")]));
            assert!(!whole.is_empty() && db.rows(merged, params![query, shared]) == whole, "{query}");
        }
        let shared = with_statistics(db, "owl", "");
        assert_eq!(db.integers("SELECT inlay_count('a_search', 'owl', $1)", params![shared.as_str()]), [79]);
        let explain = "SELECT CAST(inlay_explain($1, 'owl', 10, $2) AS text)";
        assert_eq!(db.one(explain, params!["a_search", shared]), db.one(explain, params!["docs_search", "{}"]));
    }

    fn statistics_that_do_not_fit_are_refused(db: &Db) {
        shards(db);
        db.run("SELECT inlay_create('bodies', 'a', 'body')");
        let search = |index, query, options: &str| format!("SELECT * FROM {index}('{query}', '{options}')");
        let shared = with_statistics(db, "fox", "");
        db.fails(&search("a_search", "hen", &shared), &["another query"]);
        db.fails(&search("bodies", "fox", &shared), &["other text fields"]);
        db.fails(&search("a_search", "fox", &shared.replacen('{', r#"{"also": "hen", "#, 1)), &["fusion"]);
        for wrong in ["[]", "[7]", "{}", r#"["x"]"#] {
            db.fails(&search("a_search", "fox", &format!(r#"{{"statistics": {wrong}}}"#)), &["a list of inlay_statistics"]);
        }
    }
}
