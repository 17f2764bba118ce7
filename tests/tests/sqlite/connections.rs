//! Loading, closing, and the modes that a connection can be in.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use fastrand::Rng;
use inlay_tests::rusqlite::backup::Progress;
use inlay_tests::rusqlite::config::DbConfig;
use inlay_tests::rusqlite::functions::{Context, FunctionFlags};
use inlay_tests::rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use inlay_tests::rusqlite::{Connection, LoadExtensionGuard, MAIN_DB};
use inlay_tests::{Db, output_of, params, scratch_folder, sqlite_extension, wait_until};

use crate::support::*;

#[test]
fn loads_under_any_name_and_twice_and_lets_the_connection_close() {
    let (db, folder) = (animals(), scratch_folder());
    let renamed = folder.path().join("search-1.2.so");
    fs::copy(sqlite_extension(), &renamed).unwrap();
    let connection = Connection::open(db.name()).unwrap();
    // SAFETY: the library is this project's extension, and no other SQL runs meanwhile.
    unsafe {
        let _loading = LoadExtensionGuard::new(&connection).unwrap();
        connection.load_extension(&renamed, None::<&str>).unwrap();
        connection.load_extension(&renamed, Some("sqlite3_inlay_init")).unwrap();
    }
    for sql in [
        "SELECT max(body) FROM docs_search('fox')",
        "SELECT inlay_count('docs_search', 'fox')",
        "SELECT count(*) FROM inlay_terms('docs_search')",
        "SELECT inlay_optimize('docs_search')",
    ] {
        connection.query_row(sql, [], |_| Ok(())).unwrap();
    }
    let unfinished = "BEGIN; REPLACE INTO docs VALUES (1, 'owl'); ALTER TABLE docs ADD COLUMN c";
    connection.execute_batch(unfinished).unwrap();
    connection.close().unwrap();
    assert_sound(&db);
}

#[test]
fn loads_while_the_database_is_locked() {
    let db = db_with("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE");
    assert_eq!(output_of(&mut shell(db.name(), ".print loaded")), "loaded");
}

#[test]
fn works_with_an_untrusted_schema_and_in_defensive_mode() {
    let db = db_with("PRAGMA trusted_schema = OFF");
    db.sqlite().set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true).unwrap();
    db.sqlite().set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).unwrap();
    db.run(&format!("{DOCS}; {ANIMALS}; {CREATE}; {}", put(&mut Rng::with_seed(1), 3..100)));
    db.run(
        "CREATE VIEW foxes AS SELECT id, inlay_count('docs_search', 'hen') FROM docs_search('fox')",
    );
    assert_eq!(db.lines("SELECT * FROM foxes", &[]), ["1|1"]);
    for table in ["chunks", "state"] {
        db.fails(&format!("DELETE FROM docs_search_{table}"), &["may not be modified"]);
        db.fails(&format!("DROP TABLE docs_search_{table}"), &["may not be dropped"]);
    }
    db.run("SELECT inlay_reindex('docs_search'); VACUUM; DELETE FROM docs WHERE id > 50");
    assert_sound(&db);
    db.run("SELECT inlay_drop('docs_search')");
    assert_eq!(schema(&db), ["docs", "foxes"]);
}

#[test]
fn a_view_or_a_trigger_cannot_call_a_function_that_writes() {
    let db = animals();
    db.run("CREATE VIEW v AS SELECT inlay_drop('docs_search')");
    db.fails("SELECT * FROM v", &["unsafe use of inlay_drop"]);
}

#[test]
fn a_search_never_writes() {
    let db = filled(100);
    db.run("INSERT INTO docs VALUES (101, 'fox'); DELETE FROM docs WHERE id = 1");
    let read_only = Db::open_sqlite(format!("file:{}?mode=ro", db.name()));
    let query_only = db.connect();
    query_only.run("PRAGMA query_only = ON");
    for reader in [read_only, query_only] {
        assert_sound(&reader);
        reader.fails("SELECT inlay_optimize('docs_search')", &["readonly"]);
        assert!(reader.sqlite().is_autocommit());
    }
    assert_eq!(queued(&db), 2);
}

#[test]
fn a_reader_keeps_its_snapshot_and_then_catches_up() {
    let (db, mut rng) = (filled(300), Rng::with_seed(2));
    let reader = db.connect();
    reader.run("SELECT inlay_cache_size(0); BEGIN");
    let before = found(&reader, "bak");
    db.run(&format!("{} SELECT inlay_optimize('docs_search')", put(&mut rng, 1..400)));
    assert_eq!(found(&reader, "bak"), before);
    reader.run("COMMIT");
    assert_eq!(found(&reader, "bak"), found(&db, "bak"));
    db.run("INSERT INTO docs VALUES (999, 'owl')");
    assert_eq!(reader.one("SELECT inlay_count('docs_search', 'owl')", &[]).integer(), 1);
}

#[test]
fn a_table_function_holds_one_state_to_its_end() {
    let db = db_with(&format!(
        "{DOCS}; WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
         INSERT INTO docs SELECT i, i * 7919 FROM n; {CREATE}"
    ));
    let reader = Db::open_sqlite(":memory:");
    reader.rows("ATTACH $1 AS other", params![db.name()]);
    let mut terms = reader.sqlite().prepare("SELECT * FROM inlay_terms('docs_search')").unwrap();
    let mut terms = terms.query_map([], |_| Ok(())).unwrap().map(Result::unwrap);
    terms.next().unwrap();
    db.run("DELETE FROM docs; SELECT inlay_optimize('docs_search')");
    assert_eq!(terms.count(), 4999);
}

#[test]
fn a_connection_moves_between_threads() {
    let db = animals();
    assert_exact(&db);
    let write = move || {
        db.run(&put(&mut Rng::with_seed(1), 1..100));
        db
    };
    assert_sound(&thread::spawn(write).join().unwrap());
}

#[test]
fn writes_and_functions_wait_for_the_write_lock() {
    static WAITS: AtomicUsize = AtomicUsize::new(0);
    for sql in [
        "BEGIN; INSERT INTO docs VALUES (9, 'owl'); COMMIT",
        "SELECT inlay_optimize('docs_search')",
        "SELECT inlay_reindex('docs_search')",
        "SELECT inlay_repair('docs_search')",
        "SELECT inlay_create('second', 'docs', 'body')",
        "SELECT inlay_drop('docs_search')",
    ] {
        let db = animals();
        let waiter = db.connect();
        let wait = |_| {
            thread::yield_now();
            WAITS.fetch_add(1, Ordering::Relaxed) < usize::MAX
        };
        waiter.sqlite().busy_handler(Some(wait)).unwrap();
        db.run("BEGIN; INSERT INTO docs VALUES (8, 'owl')");
        WAITS.store(0, Ordering::Relaxed);
        let waiter = thread::spawn(move || waiter.run(sql));
        wait_until("a wait", || WAITS.load(Ordering::Relaxed) > 0 || waiter.is_finished());
        db.run("COMMIT");
        waiter.join().unwrap();
    }
}

#[test]
fn a_commit_that_meets_a_reader_can_be_tried_again() {
    let db = filled(100);
    db.run("PRAGMA journal_mode = DELETE; PRAGMA busy_timeout = 0");
    let reader = db.connect();
    reader.run("BEGIN; SELECT * FROM docs");
    db.fails("SELECT inlay_create('second', 'docs', 'body')", &["locked"]);
    assert!(db.sqlite().is_autocommit());
    db.run(&format!("BEGIN; {}", put(&mut Rng::with_seed(2), 50..150)));
    db.fails("COMMIT", &["locked"]);
    reader.run("COMMIT");
    db.run("INSERT INTO docs VALUES (999, 'owl'); COMMIT");
    assert_sound(&reader);
    assert_eq!(reader.lines("SELECT name FROM inlay_status", &[]), ["docs_search"]);
}

#[test]
fn restoring_a_backup_over_an_open_connection() {
    let (db, other) = (animals(), filled(100));
    assert_exact(&db);
    let mut restorer = Connection::open(db.name()).unwrap();
    restorer.restore(MAIN_DB, other.name(), None::<fn(Progress)>).unwrap();
    assert_eq!(found(&db, "fox"), [""; 0]);
    assert_sound(&db);
}

#[test]
fn a_warm_search_runs_no_other_statement() {
    let db = filled(100);
    db.run("INSERT INTO docs VALUES (101, 'bak')");
    let search = "SELECT id, _score FROM docs_search('bak') LIMIT 3;";
    let traced = output_of(&mut shell(db.name(), &format!("{search}\n.trace stdout\n{search}")));
    // On a busy machine, even so short a search may come to owe a progress handler its turn.
    let statements =
        traced.lines().filter(|line| line.contains("SELECT") && !line.contains("inlay_progress"));
    assert_eq!(statements.count(), 1, "{traced}");
}

#[test]
fn the_cache_size_is_checked() {
    let db = filled(500);
    db.fails("SELECT inlay_cache_size(-1)", &["bytes"]);
    db.fails("SELECT inlay_cache_size('big')", &["bytes"]);
    db.fails("SELECT inlay_cache_size(0.5)", &["bytes"]);
    assert_eq!(db.one("SELECT inlay_cache_size(2.0)", &[]).integer(), 2);
    assert_eq!(db.one("SELECT inlay_cache_size(1)", &[]).integer(), 1);
    assert_exact(&db);
}

/// A writer, and a reader that shares its cache.
fn sharing_a_cache(db: &Db) -> (Db, Db) {
    [(); 2].map(|()| Db::open_sqlite(format!("file:{}?cache=shared", db.name()))).into()
}

#[test]
fn rows_read_uncommitted_leave_when_they_are_rolled_back() {
    let db = filled(50);
    let (writer, reader) = sharing_a_cache(&db);
    assert_exact(&reader);
    reader.run("PRAGMA read_uncommitted = ON");
    let owls = || {
        (found(&reader, "owl"), reader.integers("SELECT inlay_count('docs_search', 'owl')", &[])[0])
    };
    for flush in ["", "SELECT inlay_optimize('docs_search')"] {
        writer.run("BEGIN; UPDATE docs SET body = 'owl' WHERE id = 1; SAVEPOINT more");
        writer.run(&format!(
            "INSERT INTO docs VALUES (99, 'owl'); DELETE FROM docs WHERE id = 2; {flush}"
        ));
        assert_eq!(owls(), (vec!["1".into(), "99".into()], 2));
        writer.run("ROLLBACK TO more");
        assert_eq!(owls(), (vec!["1".into()], 1));
        writer.run("ROLLBACK");
        assert_eq!(owls(), (vec![], 0));
        assert_sound(&reader);
    }
}

#[test]
fn a_worker_reads_no_row_that_may_be_rolled_back() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    let (writer, worker) = sharing_a_cache(&db);
    let read = Arc::new(Mutex::new(Vec::new()));
    let log = read.clone();
    let as_read = move |call: &Context<'_>| {
        let body: String = call.get(0)?;
        log.lock().unwrap().push(body.clone());
        Ok(body)
    };
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    worker.sqlite().create_scalar_function("as_read", 1, flags, as_read).unwrap();
    worker.run(
        r#"PRAGMA read_uncommitted = ON;
           SELECT inlay_create('docs_search', 'docs', '(as_read(body)) AS words', '{"build": "later"}')"#,
    );
    writer.run("BEGIN; UPDATE docs SET body = 'owl' WHERE id = 3");
    worker.fails("SELECT inlay_work('docs_search')", &["locked"]);
    // Had it read the row, a rollback on another thread could have let it take the lock and store that.
    assert_eq!(*read.lock().unwrap(), [""; 0]);
    writer.run("ROLLBACK");
    while worker.one("SELECT inlay_work('docs_search')", &[]).integer() > 0 {}
    assert_eq!(found(&worker, "fox"), ["1", "3"]);
}

#[test]
fn the_first_status_reads_the_schema_as_often_whatever_the_number_of_indexes() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    let mut indexes = 0;
    let [few, many] = [4, 16].map(|wanted| {
        for number in indexes..wanted {
            db.run(&format!("SELECT inlay_create('s{number}', 'docs', 'body')"));
        }
        indexes = wanted;
        let (cold, counts) = (db.connect(), Arc::new([const { AtomicUsize::new(0) }; 2]));
        let counter = counts.clone();
        let count = move |context: AuthContext<'_>| {
            let reads_ddl = matches!(context.action, AuthAction::Read { column_name: "sql", .. });
            counter[0].fetch_add(usize::from(reads_ddl), Ordering::Relaxed);
            counter[1]
                .fetch_add(usize::from(context.action == AuthAction::Select), Ordering::Relaxed);
            Authorization::Allow
        };
        cold.sqlite().authorizer(Some(count)).unwrap();
        assert_eq!(cold.integers("SELECT documents FROM inlay_status()", &[]), vec![3; wanted]);
        counts.each_ref().map(|count| count.load(Ordering::Relaxed))
    });
    assert!(few[0] > 0 && many[0] == few[0] && many[1] <= 4 * few[1], "{few:?} and {many:?}");
}
