//! Programs that have not loaded the extension, and what a connection with it then takes over.

use std::process::Command;

use fastrand::Rng;
use inlay_tests::rusqlite::Connection;
use inlay_tests::{Db, Host, Value, output_of, params};

use crate::support::*;

fn without_extension(db: &Db, sql: &str) -> String {
    output_of(Command::new("sqlite3").args(["-bail", db.name(), sql]))
}

#[test]
fn the_shell_writes_and_migrates_without_the_extension() {
    let db = animals();
    let reader = read_only(&db);
    let copy = |columns, values| {
        format!(
            "BEGIN; CREATE TABLE new({columns}); INSERT INTO new SELECT {values} FROM docs;
             DROP TABLE docs; ALTER TABLE new RENAME TO docs; COMMIT"
        )
    };
    for (step, body) in [
        ("INSERT INTO docs VALUES (4, 'owl'); DELETE FROM docs WHERE id = 1".to_owned(), "body"),
        ("CREATE TABLE other(a); ALTER TABLE other RENAME TO another".to_owned(), "body"),
        ("ALTER TABLE docs ADD extra".to_owned(), "body"),
        (copy("id INTEGER PRIMARY KEY, body varchar(50), extra", "*"), "body"),
        (
            format!(
                "ALTER TABLE docs RENAME body TO words; {}",
                copy("id INTEGER PRIMARY KEY, words", "id, words")
            ),
            "words",
        ),
        (copy("id INTEGER PRIMARY KEY, content", "*"), "content"),
        ("DELETE FROM docs".to_owned(), "content"),
    ] {
        without_extension(&db, &format!("{step}; INSERT INTO docs({body}) VALUES ('red owl')"));
        let rows = format!("(SELECT id, {body} AS body FROM docs)");
        assert_exact_on(&reader, "docs_search", "id", &rows);
        assert_eq!(found(&db, "owl"), found(&reader, "owl"));
        assert_eq!(problem(&reader), None, "{step}");
    }
}

#[test]
fn a_commit_or_a_search_takes_over_what_others_have_queued() {
    let (db, mut rng) = (animals(), Rng::with_seed(1));
    let plain = Connection::open(db.name()).unwrap();
    plain.execute_batch(&put(&mut rng, 10..300)).unwrap();
    db.connect().run("INSERT INTO docs VALUES (4, 'owl')");
    assert_eq!(queued(&db), 0);

    plain.execute_batch(&put(&mut rng, 300..2000)).unwrap();
    assert_exact(&read_only(&db));
    assert_eq!(queued(&db), 1700);
    assert_eq!(found(&db, "owl"), ["4"]);
    assert_eq!(queued(&db), 0);
}

#[test]
fn a_connection_does_upkeep_for_an_index_that_is_newer_than_it() {
    let db = db_with(DOCS);
    db.run(ANIMALS);
    db.connect().run(CREATE);
    db.run(&put(&mut Rng::with_seed(1), 10..50));
    assert_eq!(queued(&db), 0);
}

#[test]
fn an_index_in_an_attached_file_has_upkeep_and_locks_no_other_file() {
    let (db, main) = (animals(), Db::new(Host::Sqlite));
    main.rows("ATTACH $1 AS other", params![db.name()]);
    let holder = main.connect();
    holder.run("BEGIN IMMEDIATE");
    main.run(&put(&mut Rng::with_seed(1), 10..50));
    assert_eq!(queued(&db), 0);
}

#[test]
fn printf_gives_what_sqlite_does() {
    let (db, plain) = (animals(), Connection::open_in_memory().unwrap());
    for argument in
        ["'fox'", "''", "NULL", "7", "'100%%'", "'%d %s %Q %5.2f'", "'inlay: docs_search'"]
    {
        let select = format!("SELECT printf({argument})");
        let own: Value =
            plain.query_row(&select, [], |row| row.get_ref(0).map(Value::from)).unwrap();
        assert_eq!(db.one(&select, &[]), own, "{argument}");
    }
}

#[test]
fn a_search_recovers_an_index_only_where_no_one_can_notice() {
    let db = animals();
    let (reader, other) = (read_only(&db), db.connect());
    let is_recovered = || problem(&reader).is_none();
    db.run("DROP TRIGGER docs_search_after_insert; INSERT INTO docs VALUES (7, 'owl'), (8, 'owl')");

    db.run("BEGIN");
    assert_eq!(found(&db, "owl"), ["7", "8"]);
    other.run("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE");
    db.run("COMMIT");
    assert_eq!(found(&db, "owl"), ["7", "8"]);
    other.run("DELETE FROM docs WHERE id = 1; COMMIT");
    assert!(!is_recovered());

    let both = "SELECT id FROM docs WHERE id = 2 UNION ALL SELECT id FROM docs_search('owl')
                UNION ALL SELECT changes() UNION ALL SELECT last_insert_rowid()";
    assert_eq!(db.integers(both, &[]), [2, 7, 8, 2, 8]);
    assert!(is_recovered() && db.sqlite().is_autocommit());
}

#[test]
fn a_search_that_cannot_have_the_file_to_itself_still_answers() {
    let db = animals();
    db.run("PRAGMA journal_mode = DELETE; PRAGMA busy_timeout = 0; DROP VIEW docs_search_seal");
    let other = db.connect();
    other.run("BEGIN; SELECT * FROM docs");
    assert_eq!(found(&db, "fox"), ["1", "3"]);
    other.run("COMMIT; DELETE FROM docs WHERE id = 1");
    assert_eq!(found(&db, "fox"), ["3"]);
    assert_eq!(problem(&read_only(&db)), None);
}

#[test]
fn a_replayed_schema_needs_no_triggers_or_shadow_tables() {
    let tables = "SELECT sql FROM sqlite_schema WHERE name IN ('docs', 'docs_search')";
    let replayed = db_with(&format!("{}; {ANIMALS}", animals().lines(tables, &[]).join(";")));
    let stripped = animals();
    stripped.run("DROP TABLE docs_search_chunks; DROP TABLE docs_search_state; DROP TABLE docs_search_pending");
    let (original, folder) = (animals(), inlay_tests::scratch_folder());
    let path = folder.path().join("clone.db");
    shell(original.name(), &format!(".bail off\n.clone '{}'", path.display())).output().unwrap();
    for db in [replayed, stripped, Db::open_sqlite(path)] {
        assert_exact(&read_only(&db));
        assert_eq!(found(&db, "fox"), ["1", "3"]);
        db.run(&put(&mut Rng::with_seed(1), 10..50));
        assert_eq!(queued(&db), 0);
        assert_sound(&db);
    }
}

#[test]
fn past_the_limit_on_a_backlog_the_error_names_the_repair() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, slug, body); {CREATE};
         WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n <= 100001)
         INSERT INTO docs SELECT n, n, iif(n < 3, 'fox', NULL) FROM s"
    ));
    // Evicted rows are found by their keys, in a table of any size.
    without_extension(
        &db,
        "CREATE UNIQUE INDEX once ON docs(slug); REPLACE INTO docs VALUES (0, 1, 'hen')",
    );
    assert_refuses(&read_only(&db), "unique index");
    assert_eq!(found(&db, "fox"), ["2"]);

    db.run("DROP VIEW docs_search_seal");
    assert_refuses(&db, "docs_search_seal");
    db.run("SELECT inlay_repair('docs_search')");
    assert_eq!(found(&db, "fox"), ["2"]);
}

#[test]
fn an_index_can_be_removed_without_the_extension() {
    let db = animals();
    let page = std::fs::read_to_string(inlay_tests::repository().join("docs/sqlite.md")).unwrap();
    let (_, steps) = page.split_once("## Removing an index without the extension").unwrap();
    let steps = steps.split("```").nth(1).unwrap().trim_start_matches("text\n");
    let steps = steps.replace("notes_search", "docs_search");
    output_of(Command::new("sqlite3").args(["-bail", db.name()]).args(steps.lines()));
    let left = "INSERT INTO docs VALUES (4, 'owl'); SELECT name FROM sqlite_schema; PRAGMA integrity_check";
    assert_eq!(without_extension(&db, left), "docs\nok");
}

#[test]
fn a_cleaner_may_empty_the_queue_with_the_table() {
    let db = animals();
    for script in [
        "DELETE FROM docs; DELETE FROM docs_search_pending",
        "INSERT INTO docs VALUES (1, 'fox'); DELETE FROM docs_search_pending; INSERT INTO docs VALUES (2, 'fox')",
    ] {
        without_extension(&db, script);
        assert_exact(&read_only(&db));
        assert_recovers(&db, "emptied");
    }
    db.run("DELETE FROM docs; DELETE FROM docs_search_pending; INSERT INTO docs VALUES (5, 'fox')");
    assert_eq!(found(&db, "fox"), ["5"]);
}
