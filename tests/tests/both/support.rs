//! The table that most cases use: `docs (id, title, body)`, indexed as `docs_search`.

use inlay_tests::{Db, Value, params};

pub const TABLE: &str = "CREATE TABLE docs (id integer PRIMARY KEY, title text, body text)";
pub const INDEX: &str = "SELECT inlay_create('docs_search', 'docs', 'title^3, body')";
pub const TEXTBOOK: &str = r#"{"ranking": "bm25"}"#;
pub const STALE: &str = r#"{"stale": true}"#;

/// Rows with ids from 1 and no titles.
pub fn docs(db: &Db, bodies: &[&str]) {
    db.run(TABLE);
    (1..).zip(bodies).for_each(|(id, body)| insert(db, id, body));
    db.run(INDEX);
}

pub fn animals(db: &Db) {
    db.run(TABLE);
    db.run(
        "INSERT INTO docs VALUES
         (1, 'Red fox', 'The quick red fox jumps over the lazy dog'),
         (2, 'Arctic fox', 'A white fox, not a red one'),
         (3, 'Hens', 'Foxes are running after the red hen'),
         (4, 'Deep red', 'Fox is a name'),
         (5, NULL, NULL),
         (6, 'Owl', '')",
    );
    db.run(INDEX);
}

#[track_caller]
pub fn insert(db: &Db, id: i64, body: &str) {
    db.rows("INSERT INTO docs (id, body) VALUES ($1, $2)", params![id, body]);
}

/// A subquery with a column `n`, from `first` to `last`.
pub fn numbers(first: i64, last: i64) -> String {
    format!(
        "(WITH RECURSIVE s (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})
          SELECT n FROM s) AS numbers"
    )
}

/// Inserts a row for each `n`, whose body is a SQL expression.
#[track_caller]
pub fn insert_many(db: &Db, first: i64, last: i64, body: &str) {
    db.run(&format!("INSERT INTO docs (id, body) SELECT n, {body} FROM {}", numbers(first, last)));
}

/// The ids of the matches, ascending.
#[track_caller]
pub fn found(db: &Db, query: &str) -> Vec<i64> {
    found_with(db, query, "{}")
}

#[track_caller]
pub fn found_with(db: &Db, query: &str, options: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search($1, $2) ORDER BY id", params![query, options])
}

#[track_caller]
pub fn best_first(db: &Db, query: &str, options: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search($1, $2)", params![query, options])
}

/// Each match's id and score, best first.
#[track_caller]
pub fn ranked(db: &Db, query: &str) -> Vec<Vec<Value>> {
    db.rows("SELECT id, _score FROM docs_search($1) ORDER BY _score DESC", params![query])
}

#[track_caller]
pub fn count(db: &Db, query: &str) -> i64 {
    db.one("SELECT inlay_count('docs_search', $1)", params![query]).integer()
}

#[track_caller]
pub fn status(db: &Db, column: &str) -> i64 {
    db.one(&format!("SELECT {column} FROM inlay_status('docs_search')"), &[]).integer()
}

#[track_caller]
pub fn assert_sound(db: &Db) {
    assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

/// The name of everything in the database's catalogue.
pub fn catalogue(db: &Db) -> Vec<String> {
    let sql = db.pick(
        "SELECT name FROM sqlite_schema ORDER BY 1",
        "SELECT regexp_replace(relname, 'toast_[0-9]+', 'toast') COLLATE \"C\" FROM pg_class
         UNION ALL SELECT proname FROM pg_proc
         UNION ALL SELECT tgname FROM pg_trigger UNION ALL SELECT typname FROM pg_type
         UNION ALL SELECT nspname FROM pg_namespace ORDER BY 1",
    );
    db.lines(sql, &[])
}

#[track_caller]
pub fn assert_same_catalogue(db: &Db, before: &[String]) {
    let after = catalogue(db);
    let added: Vec<_> = after.iter().filter(|name| before.binary_search(name).is_err()).collect();
    assert!(after == before, "{} objects became {}: {added:?}", before.len(), after.len());
}

/// One step of `inlay_work`, and what it leaves.
#[track_caller]
pub fn work(db: &Db, rows: i64) -> i64 {
    db.one("SELECT inlay_work('docs_search', $1)", params![format!(r#"{{"rows": {rows}}}"#)])
        .integer()
}

#[track_caller]
pub fn progress(db: &Db) -> f64 {
    db.one("SELECT progress FROM inlay_status('docs_search')", &[]).real()
}

/// Calls `inlay_work` until nothing is left.
#[track_caller]
pub fn finish(db: &Db) {
    assert!((0..10_000).any(|_| work(db, 100) == 0), "the work does not end");
}

/// Drops every trigger on a table, by name.
pub fn drop_triggers(db: &Db, table: &str) {
    let commands = db.pick(
        "SELECT 'DROP TRIGGER ' || name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1",
        "SELECT format('DROP TRIGGER %I ON %s', tgname, $1::text) FROM pg_trigger WHERE tgrelid = $1::text::regclass",
    );
    db.run(&db.lines(commands, params![table]).join("; "));
}
