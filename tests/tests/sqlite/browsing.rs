//! Value fields over SQLite's loose types.

use crate::support::*;

#[test]
fn a_star_takes_columns_that_have_no_type() {
    let db = db_with(
        "CREATE TABLE docs(name, year, price REAL, photo BLOB);
         INSERT INTO docs VALUES ('Red fox', 1999, 1.5, x'01');
         SELECT inlay_create('docs_search', 'docs', '*, * value')",
    );
    assert_eq!(
        db.lines("SELECT fields FROM inlay_status()", &[]),
        ["name, year, name value, year value"]
    );
    assert_eq!(db.lines("SELECT value FROM inlay_complete('docs_search', '')", &[]), ["Red fox"]);
    assert_eq!(db.lines("SELECT name FROM docs_search('fox') WHERE year = 1999", &[]), ["Red fox"]);
}

#[test]
fn a_row_without_a_key_has_no_values() {
    let db = db_with(
        "CREATE TABLE docs(id TEXT PRIMARY KEY, tag TEXT);
         INSERT INTO docs VALUES (NULL, 'lost'), ('a', 'kept'), ('b', NULL);
         SELECT inlay_create('docs_search', 'docs', 'tag value')",
    );
    assert_eq!(db.lines("SELECT value FROM inlay_complete('docs_search', '')", &[]), ["kept"]);
    assert_eq!(
        db.lines(r#"SELECT id FROM docs_search('*', '{"filter": {"tag": null}}')"#, &[]),
        ["b"]
    );
    assert_eq!(db.lines(r#"SELECT id FROM docs_search('*', '{"sort": "tag"}')"#, &[]), ["a", "b"]);
}

#[test]
fn text_that_is_not_utf8_keeps_its_place_in_where() {
    let db = db_with(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, tag TEXT);
         INSERT INTO docs VALUES (1, CAST(x'80' AS TEXT)), (2, CAST(x'ff' AS TEXT));
         SELECT inlay_create('docs_search', 'docs', 'tag value')",
    );
    assert_eq!(db.integers("SELECT id FROM docs_search('*') WHERE tag < 'é'", &[]), [1]);
    assert_eq!(db.integers("SELECT id FROM docs_search('*') WHERE tag > '😀'", &[]), [2]);
}
