//! The table function: its syntax, its options, its columns and its scores.

use inlay_tests::oracle::agree;
use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::support::{TEXTBOOK, animals, count, docs, found, found_with, insert, ranked};

on_both_hosts! {
    fn a_phrase_is_found_at_any_position_and_nowhere_else(db: &Db) {
        docs(db, &[]);
        let mut expected = Vec::new();
        for (before, between) in [0, 1, 125, 126, 127, 128, 300].into_iter().flat_map(|before| [0, 1, 126, 127, 128, 256].map(|between| (before, between))) {
            let (id, [start, gap]) = (2 * (1000 * before + between), [before, between].map(|words| "x ".repeat(words as usize)));
            insert(db, id, &format!("{start}red {gap}fox"));
            insert(db, id + 1, &format!("{start}fox {gap}red"));
            expected.extend((between == 0).then_some(id));
        }
        db.run("INSERT INTO docs VALUES (-2, 'red', 'x fox'), (-1, 'x fox', 'red x red x red x red x red fox')");
        expected.insert(0, -1);
        assert_eq!(found(db, "\"red fox\""), expected);
        assert_eq!(count(db, "\"red fox\""), expected.len() as i64);
    }

    fn operators(db: &Db) {
        animals(db);
        let cases: &[(&str, &[i64])] = &[
            ("fox", &[1, 2, 3, 4]),
            ("FOXES", &[1, 2, 3, 4]),
            ("run", &[3]),
            ("the", &[1, 3]),
            ("owl hen", &[3, 6]),
            ("+white +fox", &[2]),
            ("+hen owl", &[3]),
            ("+absent fox", &[]),
            ("fox -dog -hen", &[2, 4]),
            ("fox -fox", &[]),
("owl * 4", &[6]),
("fox -(dog hen", &[2, 4]),
            ("\"red fox\"", &[1]),
            ("“red fox”", &[1]),
            ("\"fox red\"", &[]),
            ("\"white fox not\"", &[2]),
            ("\"red fox\" owl", &[1]),
            ("\"red fox\" \"red hen\"", &[]),
            ("fox -\"red fox\"", &[2, 3, 4]),
            ("  +white\u{a0}\t+fox\n", &[2]),
        ];
        for &(query, ids) in cases {
            assert_eq!(found(db, query), ids, "{query}");
            assert_eq!(count(db, query), ids.len() as i64, "{query}");
        }
    }

    fn a_repeated_word_counts_less_each_time(db: &Db) {
        animals(db);
        let score = |query: &str, options: &str| {
            db.one("SELECT _score FROM docs_search($1, $2) WHERE id = 3", params![query, options]).real()
        };
        let (fox, hen) = (score("fox", TEXTBOOK), score("hen", TEXTBOOK));
        assert!(agree(score("foxes hen foxes fox", ""), 27.0 / 11.0 * fox + hen));
        assert!(agree(score("fox hen foxes fox", TEXTBOOK), fox + hen));
        assert!(agree(score("fox hen foxes fox", r#"{"repeats": true}"#), 3.0 * fox + hen));
    }

    fn queries_that_ask_for_nothing(db: &Db) {
        animals(db);
        for query in ["", "   ", "?!…", "\"\"", "+", "-", "+-\"", "()", "-fox", "-fox -\"red hen\""] {
            assert_eq!(found(db, query), [0; 0], "{query}");
            assert_eq!(count(db, query), 0, "{query}");
        }
        assert_eq!(db.integers("SELECT id FROM docs_search(NULL)", &[]), [0; 0]);
        assert_eq!(db.one("SELECT inlay_count('docs_search', NULL)", &[]), 0.into());
    }

    fn no_text_is_a_syntax_error(db: &Db) {
        animals(db);
        for query in ["\"owl", "owl\"", "(\"owl", "owl)", "++owl", "owl +", "owl -", "'owl'; --", "%s owl %n", "owl\\"] {
            assert_eq!(found(db, query), [6], "{query}");
        }
        let pieces = ["owl", "fox", " ", "\"", "+", "-", "(", ")", "*", "~", ":", "AND", "title", "é", "北", "\\"];
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..500 {
            let query: String = (0..rng.usize(..12)).filter_map(|_| rng.choice(pieces)).collect();
            assert_eq!(found(db, &query).len() as i64, count(db, &query), "{query}");
        }
    }

    fn the_options_match_and_syntax(db: &Db) {
        animals(db);
        assert_eq!(found_with(db, "red white", r#"{"match": "all"}"#), [2]);
        assert_eq!(found_with(db, "owl white", r#"{"match": "any"}"#), [2, 6]);
        assert_eq!(found_with(db, "+owl -white", r#"{"syntax": "plain"}"#), [2, 6]);
        assert_eq!(found_with(db, "\"dog quick\"", r#"{"syntax": "plain", "match": "all"}"#), [1]);
        assert_eq!(db.integers("SELECT id FROM docs_search('owl', NULL)", &[]), [6]);
    }

    fn wrong_options_are_named(db: &Db) {
        animals(db);
        let cases: &[(&str, &[&str])] = &[
            (r#"{"mach": "all"}"#, &["mach", "match"]),
            (r#"{"match": "every"}"#, &["match", "every"]),
            (r#"{"syntax": 1}"#, &["syntax"]),
            (r#"{"weights": {"titel": 2}}"#, &["titel", "title"]),
            (r#"{"weights": {"title": -1}}"#, &["weight"]),
            (r#"{"k1": -1}"#, &["k1"]),
            (r#"{"b": 2}"#, &["\"b\""]),
            ("{match: all}", &["JSON", "{match: all}"]),
            ("[]", &["JSON object"]),
        ];
        for (options, parts) in cases {
            db.fails(&format!("SELECT * FROM docs_search('fox', '{options}')"), parts);
            db.fails(&format!("SELECT inlay_count('docs_search', 'fox', '{options}')"), parts);
        }
    }

    fn columns_are_the_key_the_fields_and_the_score(db: &Db) {
        animals(db);
        let sql = "SELECT * FROM docs_search('owl')";
        assert_eq!(db.columns(sql).unwrap(), ["id", "title", "body", "_score"]);
        assert_eq!(db.rows(sql, &[])[0][..3], *params![6, "Owl", ""]);
    }

    fn a_score_worked_by_hand(db: &Db) {
        animals(db);
        // Lengths are 15, 13, 10, 10, 0 and 3. Row 3 has `hen` in its title and its body.
        let idf = (1.0_f64 + 5.5 / 1.5).ln();
        let score = |tf: f64, k1: f64, b: f64, length: f64, total: f64| {
            idf * tf * (k1 + 1.0) / (tf + k1 * (1.0 - b + b * length / (total / 6.0)))
        };
        let cases = [
            ("{}", score(4.0, 1.2, 0.75, 10.0, 51.0)),
            (r#"{"k1": 2, "b": 0.5}"#, score(4.0, 2.0, 0.5, 10.0, 51.0)),
            (r#"{"weights": {"title": 1}}"#, score(2.0, 1.2, 0.75, 8.0, 35.0)),
        ];
        for (options, right) in cases {
            let found = db.one("SELECT _score FROM docs_search('hen', $1)", params![options]).real();
            assert!(agree(found, right), "{options}: {found}, not {right}");
        }
    }

    fn signs_and_phrases_change_no_textbook_score(db: &Db) {
        animals(db);
        let ranked = |query: &str| db.rows("SELECT id, _score FROM docs_search($1, $2)", params![query, TEXTBOOK]);
        let plain = ranked("red fox");
        for query in ["fox red", "+red +fox", "red fox -absent"] {
            assert_eq!(ranked(query), plain, "{query}");
        }
        assert_eq!(ranked("\"red fox\""), plain[..1]);
    }

    fn rows_come_best_first_and_ties_by_key(db: &Db) {
        docs(db, &["fox hen owl", "a fox", "fox hen owl", "fox fox", "a fox"]);
        for order in ["", "ORDER BY _score DESC", "ORDER BY _score DESC, id", "ORDER BY _score DESC NULLS LAST"] {
            let ids = db.integers(&format!("SELECT id FROM docs_search('fox') {order}"), &[]);
            assert_eq!(ids, [4, 2, 5, 1, 3], "{order}");
        }
        let sql = "SELECT id FROM docs_search('fox') ORDER BY _score, id DESC";
        assert_eq!(db.integers(sql, &[]), [3, 1, 5, 2, 4]);
        let sql = "SELECT id FROM docs_search('fox') ORDER BY _score DESC, id DESC LIMIT 2";
        assert_eq!(db.integers(sql, &[]), [4, 5]);
    }

    fn an_empty_table_and_empty_rows(db: &Db) {
        docs(db, &[]);
        assert_eq!(ranked(db, "fox"), Vec::<Vec<Value>>::new());
        db.run("INSERT INTO docs VALUES (1, NULL, NULL), (2, '', '...')");
        assert_eq!(count(db, "fox"), 0);
        let score = db.one("SELECT inlay_bm25('docs_search', 'fox', 'fox')", &[]).real();
        assert!(score.is_finite() && score >= 0.0, "{score}");
    }
}
