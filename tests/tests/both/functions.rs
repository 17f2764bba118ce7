//! The functions that read an index.

use inlay_tests::oracle::agree;
use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::support::{TABLE, TEXTBOOK, animals, docs, ranked};

on_both_hosts! {
    fn version(db: &Db) {
        assert_eq!(db.one("SELECT inlay_version()", &[]).text(), env!("CARGO_PKG_VERSION"));
    }

    fn score_serves_a_query_that_cannot_join(db: &Db) {
        animals(db);
        let sql = "SELECT id, inlay_score('docs_search', 'red fox', id) FROM docs
                   WHERE inlay_score('docs_search', 'red fox', id) IS NOT NULL ORDER BY 2 DESC, 1";
        assert_eq!(db.rows(sql, &[]), ranked(db, "red fox"));
        let score = |key: &str| db.one(&format!("SELECT inlay_score('docs_search', 'owl', {key})"), &[]);
        assert_eq!(score("'6'"), score("6"));
        assert_eq!([score("1"), score("99"), score("NULL")], [const { Value::Null }; 3]);
    }

    fn a_key_of_the_wrong_shape_is_refused(db: &Db) {
        db.run("CREATE TABLE t (a text, b integer, body text, PRIMARY KEY (a, b))");
        db.run("INSERT INTO t VALUES ('x', 1, 'fox')");
        db.run("SELECT inlay_create('t_search', 't', 'body')");
        assert!(db.one(r#"SELECT inlay_score('t_search', 'fox', '["x", 1]')"#, &[]).real() > 0.0);
        for key in ["1", "'x'", r#"'["x"]'"#, r#"'["x", 1, 2]'"#] {
            db.fails(&format!("SELECT inlay_score('t_search', 'fox', {key})"), &["key"]);
        }
    }

    fn bm25_scores_any_text_as_a_row_would_be(db: &Db) {
        docs(db, &["red fox", "the red red hen", "owl"]);
        let sql = "SELECT _score, inlay_bm25('docs_search', $1, body) FROM docs_search($1, $2)";
        for query in ["red fox", "re* foz~1", "redfox hen", "r* ow*"] {
            let rows = db.rows(sql, params![query, TEXTBOOK]);
            assert!(rows.len() >= 2 && rows.iter().all(|row| agree(row[1].real(), row[0].real())), "{query}: {rows:?}");
        }
        let bm25 = |text: &str| db.one("SELECT inlay_bm25('docs_search', 'fox yak', $1)", params![text]);
        assert!(bm25("yak").real() > bm25("fox").real(), "a word that no row has is the rarest");
        assert_eq!(bm25("owl"), 0.0.into());
        assert_eq!(db.one("SELECT inlay_bm25('docs_search', 'fox', NULL)", &[]), Value::Null);
    }

    fn explain_shows_each_terms_share(db: &Db) {
        animals(db);
        let explained = db.one("SELECT inlay_explain('docs_search', 'foxes hens -dog', 3)", &[]).json();
        let terms = explained["terms"].as_array().unwrap();
        let facts: Vec<_> =
            terms.iter().map(|t| (t["term"].as_str(), t["tf"].as_f64(), t["df"].as_i64())).collect();
        assert_eq!(facts, [(Some("fox"), Some(1.0), Some(4)), (Some("hen"), Some(4.0), Some(1))]);
        let sum = terms.iter().map(|term| term["score"].as_f64().unwrap()).sum();
        assert!(agree(sum, ranked(db, "foxes hens")[0][1].real()));
    }

    fn tokens_are_in_the_indexs_language(db: &Db) {
        db.run(TABLE);
        db.run("SELECT inlay_create('stemmed', 'docs', 'body')");
        db.run(r#"SELECT inlay_create('as_written', 'docs', 'body', '{"language": "none"}')"#);
        let tokens = |index: &str, text: Option<&str>| {
            let sql = "SELECT term, ordinal, start_byte, end_byte FROM inlay_tokens($1, $2)";
            db.lines(sql, params![index, text])
        };
        assert_eq!(tokens("stemmed", Some("Cafés, running!")), ["cafe|0|0|6", "run|1|8|15"]);
        assert_eq!(tokens("as_written", Some("Running")), ["running|0|0|7"]);
        assert_eq!([tokens("stemmed", Some("?")), tokens("stemmed", None)], [[""; 0]; 2]);
    }

    fn terms_count_the_rows_that_hold_them(db: &Db) {
        docs(db, &["fox foxes", "fox hen", "owl"]);
        let terms = || db.lines("SELECT term, count FROM inlay_terms('docs_search')", &[]);
        assert_eq!(terms(), ["fox|2", "hen|1", "owl|1"]);
        db.run("UPDATE docs SET body = 'ant hen' WHERE id = 3");
        assert_eq!(terms(), ["ant|1", "fox|2", "hen|2"]);
    }

    fn a_wrong_index_is_named_with_the_nearest(db: &Db) {
        animals(db);
        let calls = [
            "SELECT inlay_count('doc_search', 'fox')",
            "SELECT inlay_score('doc_search', 'fox', 1)",
            "SELECT inlay_bm25('doc_search', 'fox', 'fox')",
            "SELECT inlay_explain('doc_search', 'fox', 1)",
            "SELECT inlay_optimize('doc_search')",
            "SELECT inlay_reindex('doc_search')",
            "SELECT inlay_repair('doc_search')",
            "SELECT inlay_drop('doc_search')",
            "SELECT * FROM inlay_tokens('doc_search', 'fox')",
            "SELECT * FROM inlay_terms('doc_search')",
            "SELECT * FROM inlay_status('doc_search')",
            "SELECT * FROM inlay_verify('doc_search')",
            "SELECT * FROM inlay_failures('doc_search')",
        ];
        for call in calls {
            db.fails(call, &["doc_search", "docs_search"]);
        }
        db.fails("SELECT inlay_count('docs', 'fox')", &["docs_search"]);
        db.fails("SELECT inlay_count(NULL, 'fox')", &["index"]);
    }
}
