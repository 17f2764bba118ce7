//! The index option `defaults`.

use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::support::{count, found, found_with};

const CREATE: &str = "SELECT inlay_create('docs_search', 'docs', 'body, shop value', $1)";
const OPTIONS: &str = r#"{"defaults": {"match": "all", "synonyms": [["sofa", "couch"]],
    "fuzzy": true, "filter": {"shop": ["north", "south"]}, "sort": "-shop"}}"#;

fn table(db: &Db) {
    db.run(
        "CREATE TABLE docs (id integer PRIMARY KEY, body text, shop text);
         INSERT INTO docs VALUES (1, 'green sofa', 'north'), (2, 'green couch', 'south'),
         (3, 'green sofa', 'nowhere'), (4, 'green chair', 'north')",
    );
}

on_both_hosts! {
    fn defaults_apply_in_every_function(db: &Db) {
        table(db);
        db.rows(CREATE, params![OPTIONS]);
        let db = &db.connect();
        assert_eq!(db.integers("SELECT id FROM docs_search('grean sofa')", &[]), [2, 1]);
        let best = "SELECT id FROM docs_search('grean sofa') ORDER BY _score DESC";
        assert_eq!(db.integers(best, &[]), [1, 2]);
        assert_eq!(count(db, "grean sofa"), 2);
        let facets = "SELECT value, count FROM inlay_facets('docs_search', 'sofa', 'shop')";
        assert_eq!(db.lines(facets, &[]), ["north|1", "south|1"]);
        let ask = |call: &str| db.one(&format!("SELECT {call}"), &[]);
        assert_eq!(ask("inlay_score('docs_search', 'sofa', 3)"), Value::Null);
        assert_eq!(ask("inlay_explain('docs_search', 'sofa', 2)").json()["matches"], true);
        assert!(ask("inlay_bm25('docs_search', 'sofa', 'couch')").real() > 0.0);
        let shown = ask("options FROM inlay_status('docs_search')").json();
        assert_eq!(shown["defaults"], Value::from(OPTIONS).json()["defaults"]);
    }

    fn a_query_overrides_one_default_and_keeps_the_rest(db: &Db) {
        table(db);
        db.rows(CREATE, params![OPTIONS]);
        assert_eq!(found_with(db, "green sofa", r#"{"match": "any"}"#), [1, 2, 4]);
        assert_eq!(found_with(db, "sofa", r#"{"filter": null}"#), [1, 2, 3]);
        assert_eq!(found_with(db, "sofa", r#"{"synonyms": [["sofa", "chair"]]}"#), [1, 4]);
        assert_eq!(found_with(db, "sofa", r#"{"synonyms": null}"#), [1]);
        assert_eq!(found(db, "sofa"), [1, 2]);
        db.fails(r#"SELECT * FROM docs_search('sofa', '{"synonym": []}')"#, &["synonyms"]);
    }

    fn wrong_defaults_create_nothing(db: &Db) {
        table(db);
        let cases = [
            (r#"{"fuzy": true}"#, "fuzzy"),
            (r#"{"match": "most"}"#, "match"),
            (r#"{"sort": "shops"}"#, "shop"),
            (r#"{"like": 1}"#, "like"),
            ("[]", "object"),
        ];
        for (defaults, named) in cases {
            db.fails(&CREATE.replace("$1", &format!(r#"'{{"defaults": {defaults}}}'"#)), &["defaults", named]);
        }
        assert_eq!(db.lines("SELECT name FROM inlay_status()", &[]), [""; 0]);
    }
}
