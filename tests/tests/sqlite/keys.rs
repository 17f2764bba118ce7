//! Every kind of key, and `key = ?` with SQLite's own rules.

use inlay_tests::{Db, params};

use crate::support::*;

#[test]
fn each_kind_of_key_follows_inserts_rekeying_and_deletes() {
    for (table, key, options, values) in [
        ("(id INTEGER PRIMARY KEY, body)", "id", "{}", ["-9223372036854775808", "0", "7", "8"]),
        ("(id INTEGER PRIMARY KEY DESC, body)", "id", "{}", ["1", "'one'", "x'01'", "2"]),
        ("(id TEXT PRIMARY KEY, body)", "id", "{}", ["''", "'é'", "'a' || char(0)", "'a'"]),
        (
            "(id BLOB PRIMARY KEY, body) WITHOUT ROWID",
            "id",
            "{}",
            ["x''", "x'00'", "x'ff'", "x'0000'"],
        ),
        ("(id PRIMARY KEY, body)", "id", "{}", ["1", "'1'", "x'31'", "'01'"]),
        ("(id ANY PRIMARY KEY, body TEXT) STRICT", "id", "{}", ["1", "'1'", "x'31'", "'01'"]),
        ("(id UUID PRIMARY KEY, body)", "id", "{}", ["'a-1'", "'b-2'", "'c-3'", "'d-4'"]),
        (
            "(id, body, site DEFAULT 'x', PRIMARY KEY (site, id))",
            "site, id",
            "{}",
            ["1", "2", "'a'", "3"],
        ),
        ("(id, body, rowid)", "_rowid_", "{}", ["1", "2", "3", "4"]),
        (
            "(n INTEGER PRIMARY KEY, id UNIQUE, body)",
            "id",
            r#"{"key": "id"}"#,
            ["'a'", "'b'", "3", "4"],
        ),
    ] {
        println!("{table}");
        let [a, b, c, d] = values;
        let db = db_with(&format!(
            "CREATE TABLE docs{table};
             INSERT INTO docs(id, body) VALUES ({a}, 'fox'), ({b}, 'fox');
             SELECT inlay_create('docs_search', 'docs', 'body', '{options}')"
        ));
        for write in [
            format!("INSERT INTO docs(id, body) VALUES ({c}, 'fox')"),
            format!("UPDATE docs SET id = {d} WHERE id = {a}"),
            "SELECT inlay_optimize('docs_search')".into(),
            format!("DELETE FROM docs WHERE id = {b}"),
        ] {
            db.run(&write);
            assert_exact_on(&db, "docs_search", key, "docs");
        }
        assert_eq!(db.lines("SELECT body FROM docs_search('fox')", &[]), ["fox", "fox"]);
    }
}

#[test]
fn a_real_in_a_key_comes_back_as_stored_and_sorts_as_in_sql() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id INT PRIMARY KEY, body); {CREATE};
         INSERT INTO docs VALUES (2, 'fox'), (1.5, 'fox'), (1, 'fox'), ('a', 'fox'), (-1e30, 'fox')"
    ));
    let ids = db.lines("SELECT id FROM docs_search('fox') ORDER BY _score DESC, id", &[]);
    assert_eq!(ids, db.lines("SELECT id FROM docs ORDER BY id", &[]));
}

#[test]
fn keys_that_ignore_case() {
    for table in [
        "docs(id TEXT PRIMARY KEY COLLATE NOCASE, body)",
        "docs(id TEXT, body, PRIMARY KEY (id COLLATE NOCASE)) WITHOUT ROWID",
    ] {
        let db = db_with(&format!(
            "CREATE TABLE {table}; INSERT INTO docs VALUES ('a', 'fox'), ('B', 'fox'), ('c', 'fox');
             {CREATE}; UPDATE docs SET id = 'A' WHERE id = 'a'; REPLACE INTO docs VALUES ('C', 'hen')"
        ));
        assert_sound(&db);
        let ids = db.lines("SELECT id FROM docs_search('fox') ORDER BY _score DESC, id", &[]);
        assert_eq!(ids, ["A", "B"]);
        db.run("UPDATE docs SET id = lower(id); SELECT inlay_optimize('docs_search')");
        assert_sound(&db);
    }
}

#[test]
fn a_null_key_is_a_failure_and_not_the_writers() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id TEXT PRIMARY KEY, body); INSERT INTO docs VALUES (NULL, 'fox');
         {CREATE}; INSERT INTO docs VALUES (NULL, 'fox'), ('a', 'fox')"
    ));
    assert_eq!(found(&db, "fox"), ["a"]);
    db.run("SELECT inlay_optimize('docs_search')");
    assert!(!db.rows("SELECT * FROM inlay_failures('docs_search')", &[]).is_empty());
    db.run("UPDATE docs SET id = rowid WHERE id IS NULL; SELECT inlay_optimize('docs_search')");
    assert_eq!(found(&db, "fox"), ["1", "2", "a"]);
    assert_eq!(db.lines("SELECT * FROM inlay_failures('docs_search')", &[]), [""; 0]);
}

#[test]
fn a_utf16_database_gives_the_same_answers_in_its_own_order() {
    for encoding in ["UTF-16le", "UTF-16be"] {
        let db = Db::open_sqlite(":memory:");
        db.run(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE docs(id TEXT PRIMARY KEY, body TEXT);
             INSERT INTO docs VALUES ('b', 'Łódź fox'), ('ā', 'Łódź fox'); {CREATE};
             INSERT INTO docs VALUES ('😀', 'Łódź fox'), ('ｚ', 'Łódź fox')"
        ));
        let hits =
            db.lines("SELECT id, body FROM docs_search('łódź') ORDER BY _score DESC, id", &[]);
        assert_eq!(hits, db.lines("SELECT id, body FROM docs ORDER BY id", &[]));
        assert_eq!(db.one("SELECT inlay_count('docs_search', $1)", params!["lodz"]).integer(), 4);
    }
}

#[test]
fn a_condition_on_the_key_means_what_it_means_on_the_table() {
    let values = ["1", "1.0", "1.5", "'1'", "'01'", "'1.0'", "'a'", "'A'", "'a '", "x'61'", "NULL"];
    let rows = values.map(|value| format!("({value}, 'fox')")).join(", ");
    for key in [
        "id INTEGER PRIMARY KEY, body",
        "id INT PRIMARY KEY, body",
        "id TEXT PRIMARY KEY, body",
        "id PRIMARY KEY, body",
        "id TEXT PRIMARY KEY COLLATE NOCASE, body",
        "id TEXT COLLATE NOCASE, body, PRIMARY KEY (id COLLATE BINARY)",
        "id TEXT, body, PRIMARY KEY (id COLLATE RTRIM)",
    ] {
        let db = db_with(&format!(
            "CREATE TABLE docs({key}); CREATE TABLE other(n INTEGER, t TEXT COLLATE NOCASE, u);
             INSERT INTO other SELECT column1, column1, column1 FROM (VALUES {rows});
             INSERT OR IGNORE INTO docs SELECT * FROM (VALUES {rows}) WHERE column1 {};
             {CREATE}",
            if key.starts_with("id INTEGER") { "= 1" } else { "NOT NULL" }
        ));
        let literals = values.iter().flat_map(|value| {
            ["", " COLLATE NOCASE", " COLLATE BINARY"]
                .map(|collate| format!("id = {value}{collate}"))
        });
        let others =
            ["id = n", "id = t", "t = id", "id = u", "id IN (1, 'a')", "id = 1 OR id = 'A'"];
        for condition in literals.chain(others.map(String::from)) {
            let pairs = |from: &str| {
                let select = format!("SELECT other.rowid, quote(id) FROM other CROSS JOIN {from}");
                db.lines(&format!("{select} WHERE {condition} ORDER BY 1, 2"), &[])
            };
            assert_eq!(
                pairs("docs_search('fox')"),
                pairs("docs NOT INDEXED"),
                "{key}: {condition}"
            );
        }
    }
}
