//! A connection keeps what it has worked out for searches that it is often asked. No answer changes.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::numbers;

const SEARCHES: [(&str, &str); 8] = [
    ("w*", "{}"),
    ("fox w", r#"{"prefix": true}"#),
    ("fox w1", r#"{"prefix": true, "match": "all"}"#),
    ("title:w* fox", "{}"),
    ("w* fox", r#"{"weights": {"body": 0.5}}"#),
    ("fox hen", r#"{"boost": "sold"}"#),
    ("fox hen", r#"{"boost": {"field": "sold", "half_life": 40}}"#),
    ("foxx w", r#"{"prefix": true, "fuzzy": true, "boost": "sold"}"#),
];

fn assert_as_at_first(db: &Db) {
    for (query, options) in SEARCHES {
        let sql = "SELECT id, _score FROM docs_search($1, $2) ORDER BY _score DESC";
        let mut best = db.connect().rows(sql, params![query, options]);
        best.truncate(10);
        assert!(!best.is_empty(), "{query}");
        for _ in 0..3 {
            let found = db.rows(&format!("{sql} LIMIT 10"), params![query, options]);
            assert_eq!(found, best, "{query} {options}");
        }
    }
}

on_both_hosts! {
    fn a_search_that_is_repeated_gives_the_same_rows(db: &Db) {
        db.run(&format!(
            "CREATE TABLE docs (id integer PRIMARY KEY, title text, body text, sold integer);
             INSERT INTO docs SELECT n, 'hen', 'fox w' || n % 97 || ' hen w' || n % 89 || substr(' a b c d', 1, n % 9),
                 nullif(n * 7919 % 1000, 5) FROM {};
             UPDATE docs SET body = 'fox{}' WHERE id % 1000 = 1;
             UPDATE docs SET body = 'fox{}' WHERE id % 1000 = 2;
             SELECT inlay_create('docs_search', 'docs', 'title^3, body, sold value')",
            numbers(1, 6000),
            " w1".repeat(255),
            " w1 w12".repeat(300),
        ));
        assert_as_at_first(db);
        db.run("DELETE FROM docs WHERE id % 2000 < 3; UPDATE docs SET title = 'w5', sold = 5000 WHERE id % 100 = 7");
        assert_as_at_first(db);
    }
}
