//! Plain triggers: programs that have not loaded the extension write, and nothing is missed.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use fastrand::Rng;
use inlay_tests::rusqlite::Connection;
use inlay_tests::rusqlite::config::DbConfig::SQLITE_DBCONFIG_DEFENSIVE;
use inlay_tests::{Db, kill_rounds};

use crate::support::*;

const MANUAL: &str =
    r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"maintenance": "manual"}')"#;

fn drain(db: &Db) {
    while db.one("SELECT inlay_work('docs_search')", &[]).integer() > 0 {}
}

#[test]
fn every_kind_of_write_is_recorded_without_the_extension() {
    let tables = [
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, slug UNIQUE, live, body)",
        "CREATE TABLE docs(id INTEGER PRIMARY KEY AUTOINCREMENT, slug TEXT COLLATE NOCASE UNIQUE, live, body)",
        "CREATE TABLE docs(id INT PRIMARY KEY DEFAULT 77, slug, live, body) WITHOUT ROWID;
         CREATE UNIQUE INDEX slugs ON docs(lower(slug)) WHERE live",
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, slug, live, body, tag AS (slug || live) UNIQUE)",
    ];
    for (seed, table) in (0..).zip(tables) {
        // Made last, this fires first, and skips the triggers after it.
        let skipper = "CREATE TRIGGER a AFTER INSERT ON docs WHEN new.live = 0 BEGIN SELECT RAISE(IGNORE); END;
                       CREATE TRIGGER b AFTER UPDATE ON docs WHEN new.live = 0 BEGIN SELECT RAISE(IGNORE); END";
        let (db, mut rng) =
            (db_with(&format!("{table}; {MANUAL}; {skipper}")), Rng::with_seed(seed));
        let writer = Connection::open(db.name()).unwrap();
        writer.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA synchronous = OFF").unwrap();
        for _ in 0..150 {
            let (id, other, live) = (rng.u8(1..9), rng.u8(1..9), rng.u8(..2));
            let (slug, body) = (rng.choice(["a", "A", "b", "c"]).unwrap(), WORDS.text(&mut rng, 3));
            let sql = match rng.u8(..7) {
                0 => format!(
                    "REPLACE INTO docs(slug, live, body) VALUES ('{slug}', {live}, '{body}')"
                ),
                1 => format!("UPDATE OR REPLACE docs SET slug = '{slug}' WHERE id = {id}"),
                2 => format!("UPDATE OR REPLACE docs SET live = {live} WHERE id = {id}"),
                3 => format!(
                    "UPDATE OR REPLACE docs SET id = {other}, body = '{body}' WHERE id = {id}"
                ),
                4 => format!("DELETE FROM docs WHERE id = {id} OR id > 8"),
                _ => format!(
                    "REPLACE INTO docs(id, slug, live, body) VALUES ({id}, '{slug}', {live}, '{body}')"
                ),
            };
            writer.execute_batch(&sql).unwrap();
            drain(&db);
            assert_eq!(
                db.lines("SELECT * FROM inlay_verify('docs_search')", &[]),
                [""; 0],
                "{table}: {sql}"
            );
        }
        assert_sound(&db);
    }
}

#[test]
fn only_a_change_to_an_indexed_column_is_queued_and_only_once() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, slug UNIQUE, views, body); {MANUAL}"
    ));
    db.sqlite().set_db_config(SQLITE_DBCONFIG_DEFENSIVE, true).unwrap();
    db.run("INSERT INTO docs(body) VALUES ('fox'), ('hen'); UPDATE docs SET views = id; UPDATE docs SET body = 'owl' WHERE id = 1");
    assert_eq!(db.integers("SELECT key1 FROM docs_search_pending WHERE id > 0", &[]), [1, 2, 1]);
    db.run("ALTER TABLE docs RENAME body TO words; ALTER TABLE docs RENAME TO notes");
    assert_eq!(found(&db, "owl"), ["1"]);
    db.run("CREATE UNIQUE INDEX words ON notes(words)");
    db.run("REPLACE INTO notes(id, words) VALUES (5, 'owl')");
    assert_eq!(found(&db, "owl"), ["5"]);
}

#[test]
fn a_view_in_an_attached_file_keeps_its_own_tables_and_collations() {
    let db = db_with(
        r#"ATTACH ':memory:' AS aux; CREATE TABLE main.links(post, tag);
           CREATE TABLE aux.links(post, tag, UNIQUE (post)); CREATE TABLE aux.tags(id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE);
           CREATE VIEW aux.tagged AS WITH both(post, name) AS (SELECT post, name FROM links, tags WHERE tag = id) SELECT * FROM both;
           INSERT INTO aux.links VALUES (1, 1); INSERT INTO tags VALUES (1, 'Fox');
           SELECT inlay_create('s', 'tagged', 'name, name value', '{"key": "post",
               "watch": {"links": "post", "tags": "SELECT post FROM links WHERE tag = :id"}}');
           REPLACE INTO tags VALUES (1, 'Hen')"#,
    );
    assert_eq!(db.lines("SELECT post, name FROM s('hen') WHERE name = 'HEN'", &[]), ["1|Hen"]);
    let unsafe_query =
        r#"{"key": "post", "watch": {"links": "post", "tags": "SELECT inlay_drop(:name)"}}"#;
    db.fails(
        &format!("SELECT inlay_create('t', 'tagged', 'name', '{unsafe_query}')"),
        &["inlay_drop()"],
    );
}

#[test]
fn a_backfill_lists_null_keys_and_misses_no_row_behind_them() {
    let db = db_with(
        r#"CREATE TABLE docs(a, b, body, PRIMARY KEY (a, b));
           INSERT INTO docs VALUES (NULL, 1, 'fox'), (1, NULL, 'fox'), (1, NULL, 'fox'), (1, 1, 'fox'), (1, 'x', 'fox'), (x'00', 2.5, 'fox');
           SELECT inlay_create('docs_search', 'docs', 'body', '{"build": "later"}')"#,
    );
    while db.one(r#"SELECT inlay_work('docs_search', '{"rows": 1}')"#, &[]).integer() > 0 {}
    assert_eq!(db.lines("SELECT documents, failed FROM inlay_status()", &[]), ["3|2"]);
}

#[test]
fn a_killed_worker_loses_nothing() {
    let (db, mut rng) = (filled(3000), Rng::with_seed(6));
    for _ in 0..kill_rounds() {
        if db.one("SELECT progress FROM inlay_status()", &[]).real() == 1.0 {
            db.run(r#"SELECT inlay_reindex('docs_search', '{"build": "later"}')"#);
        }
        let steps = "SELECT inlay_work('docs_search', '{\"rows\": 150}');\n".repeat(200);
        let mut worker = shell(db.name(), &steps).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(worker.stdout.take().unwrap()).lines();
        lines.nth(rng.usize(..8)).unwrap().unwrap();
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..3000)));
        worker.kill().unwrap();
        worker.wait().unwrap();
        let start = rng.i64(1..3000);
        db.run(&put(&mut rng, start..start + 40));
        assert_sound(&db);
    }
    drain(&db);
    assert_sound(&db);
}
