//! Each query that docs/moving.md translates finds the same rows before and after.

use std::fs;

use inlay_tests::{Db, on_both_hosts, params, repository};

use crate::docs::run_page;

on_both_hosts! {
    fn translated_queries_agree(db: &Db) {
        let page = repository().join("docs/moving.md");
        run_page(db, &page);
        let (heading, before) = db.pick(
            ("| `MATCH` |", "SELECT rowid FROM articles_fts($1) ORDER BY 1"),
            ("| `to_tsquery` |", "SELECT id FROM articles WHERE words @@ to_tsquery('english', $1) ORDER BY 1"),
        );
        let text = fs::read_to_string(page).unwrap().replace("\\|", "|");
        let table = text.lines().skip_while(|line| !line.starts_with(heading)).skip(2);
        let rows: Vec<Vec<&str>> =
            table.take_while(|line| !line.is_empty()).map(|line| line.split('`').collect()).collect();
        assert!(rows.len() > 5);
        for row in rows {
            let (old, new) = (row[1], row[3]);
            let found = db.integers("SELECT id FROM articles_search($1) ORDER BY 1", params![new]);
            assert!(!found.is_empty(), "{new}");
            assert_eq!(found, db.integers(before, params![old]), "{old}");
        }
    }
}
