//! Most tests index `docs(id, body)` as `docs_search`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use inlay_tests::oracle::{KeyPart, Oracle, Query, Settings, Vocabulary};
use inlay_tests::{Db, Host, Value, params, rusqlite, scratch_folder, sqlite_extension};

pub const WORDS: Vocabulary = Vocabulary(300);
pub const DOCS: &str = "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT)";
pub const CREATE: &str = "SELECT inlay_create('docs_search', 'docs', 'body')";
pub const ANIMALS: &str =
    "INSERT INTO docs(id, body) VALUES (1, 'red fox'), (2, 'brown hen'), (3, 'fox and fox')";

/// A new database in which `sql` has run.
pub fn db_with(sql: &str) -> Db {
    let db = Db::new(Host::Sqlite);
    db.run(sql);
    db
}

/// Three rows, indexed.
pub fn animals() -> Db {
    db_with(&format!("{DOCS}; {ANIMALS}; {CREATE}"))
}

/// A statement that writes made-up text to the rows with these ids.
pub fn put(rng: &mut Rng, ids: impl IntoIterator<Item = i64>) -> String {
    let rows: Vec<_> =
        ids.into_iter().map(|id| format!("({id}, '{}')", WORDS.text(rng, 12))).collect();
    format!("REPLACE INTO docs(id, body) VALUES {};\n", rows.join(", "))
}

/// Made-up rows with the ids 1 to `rows`, indexed.
pub fn filled(rows: i64) -> Db {
    db_with(&format!("{DOCS}; {} {CREATE}", put(&mut Rng::with_seed(1), 1..=rows)))
}

/// The first column of each match, in ascending order.
#[track_caller]
pub fn found(db: &Db, query: &str) -> Vec<String> {
    let rows = db.rows("SELECT * FROM docs_search($1) ORDER BY 1", params![query]);
    rows.iter().map(|row| row[0].to_string()).collect()
}

#[track_caller]
pub fn queued(db: &Db) -> i64 {
    db.one("SELECT count(*) FROM docs_search_pending WHERE id > 0", &[]).integer()
}

pub fn schema(db: &Db) -> Vec<String> {
    db.lines("SELECT name FROM sqlite_schema ORDER BY name", &[])
}

/// Asserts that searches give what reading `docs` gives.
#[track_caller]
pub fn assert_exact(db: &Db) {
    assert_exact_on(db, "docs_search", "id", "docs");
}

#[track_caller]
pub fn assert_exact_on(db: &Db, index: &str, key: &str, rows: &str) {
    db.run("SAVEPOINT one_state");
    let split = |mut row: Vec<Value>| {
        let last = row.pop().unwrap();
        (row.into_iter().map(key_part).collect(), last)
    };
    let mut oracle = Oracle::new(Settings::new(&[("body", 1.0)]));
    for (key, body) in
        db.rows(&format!("SELECT {key}, body FROM {rows}"), &[]).into_iter().map(split)
    {
        oracle.put(key, &[(body != Value::Null).then(|| body.text())]);
    }
    let made_up = [0, 9, 40].map(Vocabulary::root);
    for query in [Query::any(&["fox", "hen", "owl", "red"]), Query::any(&made_up)] {
        let hits =
            db.rows(&format!("SELECT {key}, _score FROM {index}($1)"), params![query.text()]);
        let hits: Vec<_> =
            hits.into_iter().map(split).map(|(k, score)| (k, score.real())).collect();
        oracle.check(&query, &hits);
    }
    db.run("RELEASE one_state");
}

/// The same, and that `inlay_verify` agrees.
#[track_caller]
pub fn assert_sound(db: &Db) {
    assert_exact(db);
    assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

/// Asserts that no way of searching answers, and that each names the repair.
#[track_caller]
pub fn assert_refuses(db: &Db, cause: &str) {
    db.fails("SELECT * FROM docs_search('fox')", &[cause, "inlay_repair"]);
    db.fails("SELECT inlay_count('docs_search', 'fox')", &[cause, "inlay_repair"]);
}

/// Another connection, which may not write.
pub fn read_only(db: &Db) -> Db {
    let reader = db.connect();
    reader.run("PRAGMA query_only = ON");
    reader
}

#[track_caller]
pub fn problem(db: &Db) -> Option<String> {
    let problem = db.one("SELECT problem FROM inlay_status('docs_search')", &[]);
    (problem != Value::Null).then(|| problem.text().to_owned())
}

/// Asserts that searches read the table for this cause, until one that may write has the index follow it.
#[track_caller]
pub fn assert_recovers(db: &Db, cause: &str) {
    let reader = read_only(db);
    let found_before = found(&reader, "fox hen owl red");
    assert!(
        problem(&reader).is_some_and(|problem| problem.contains(cause)),
        "{:?}",
        problem(&reader)
    );
    assert_eq!(found(db, "fox hen owl red"), found_before);
    assert_eq!(problem(&reader), None);
    assert_eq!(reader.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

/// The shell, on `database`, about to run `script` with Inlay loaded.
pub fn shell(database: impl AsRef<Path>, script: &str) -> Command {
    let beside_library = |folders| {
        env::split_paths(&folders).map(|lib| lib.join("../bin/sqlite3")).find(|path| path.exists())
    };
    let program = env::var_os("LD_LIBRARY_PATH").and_then(beside_library);
    let mut command = Command::new(program.unwrap_or_else(|| PathBuf::from("sqlite3")));
    let folder = scratch_folder();
    let (input, extension) = (folder.path().join("script.sql"), sqlite_extension().display());
    fs::write(&input, format!(".load '{extension}'\n.timeout 120000\n{script}\n")).unwrap();
    command.args(["-bail", "-batch"]).arg(database.as_ref()).stdin(fs::File::open(input).unwrap());
    command
}

#[test]
fn the_shell_has_the_version_under_test() {
    let version = inlay_tests::output_of(&mut shell(":memory:", "SELECT sqlite_version();"));
    assert_eq!(version, rusqlite::version());
}

fn key_part(value: Value) -> KeyPart {
    match value {
        Value::Integer(integer) => KeyPart::Integer(integer),
        Value::Text(text) => KeyPart::Text(text),
        Value::Bytes(bytes) => KeyPart::Bytes(bytes),
        other => panic!("the oracle has no key {other:?}"),
    }
}
