//! `inlay work`.

use std::process::{Child, Command, Output, Stdio};

use inlay_tests::rustix::process::{Pid, Signal, kill_process};
use inlay_tests::{Db, Server, inlay_command, on_both_hosts, scratch_folder, wait_until};
use serde_json::Value as Json;

const ROWS: i64 = 3000;

/// A table, and indexes on it that wait for their backfill.
fn unbuilt(db: &Db, indexes: &[&str]) {
    db.run(&format!(
        "CREATE TABLE docs(id integer PRIMARY KEY, body text);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
         INSERT INTO docs SELECT i, 'fox word' || (i % 97) FROM n"
    ));
    for index in indexes {
        let options = r#"{"build": "later", "maintenance": "manual"}"#;
        db.run(&format!("SELECT inlay_create('{index}', 'docs', 'body', '{options}')"));
    }
}

fn work(db: &Db, arguments: &[&str]) -> Command {
    let mut command = inlay_command();
    command.args(["work", &db.address()]).args(arguments);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Checks the exit status, and returns the log.
#[track_caller]
fn exits(status: i32, output: &Output) -> String {
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{log}");
    log
}

fn stop(child: Child, signal: Signal) -> Output {
    kill_process(Pid::from_child(&child), signal).unwrap();
    child.wait_with_output().unwrap()
}

fn unfinished(db: &Db) -> Vec<String> {
    db.lines("SELECT name FROM inlay_status() WHERE progress < 1 OR pending > 0", &[])
}

fn progress(db: &Db) -> f64 {
    db.one("SELECT progress FROM inlay_status('a')", &[]).real()
}

#[track_caller]
fn assert_built(db: &Db) {
    assert_eq!(unfinished(db), [""; 0]);
    assert_eq!(db.lines("SELECT * FROM inlay_verify('a')", &[]), [""; 0]);
    assert_eq!(db.one("SELECT inlay_count('a', 'fox')", &[]).integer(), ROWS);
}

on_both_hosts! {
    fn drains_one_index_or_all(db: &Db) {
        unbuilt(db, &["a", "b", "\"it''s; C\""]);
        let log = exits(0, &work(db, &["b", "--rows", "500"]).output().unwrap());
        assert!(log.contains("b: up to date") && log.contains("rows to go"), "{log}");
        assert_eq!(unfinished(db).len(), 2);

        let output = work(db, &["--jobs", "3", "--rows", "200", "--json"]).output().unwrap();
        exits(0, &output);
        let report: Json = serde_json::from_slice(&output.stdout).unwrap();
        let indexes = report["indexes"].as_object().unwrap();
        assert!(indexes.len() == 3 && indexes.values().all(|index| index["left"] == 0), "{report}");
        assert!(indexes["a"]["steps"].as_i64() >= Some(ROWS / 200), "{report}");
        assert_built(db);
    }

    fn a_stopped_or_killed_worker_loses_nothing(db: &Db) {
        unbuilt(db, &["a"]);
        for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
            let (before, child) = (progress(db), work(db, &["--rows", "1"]).spawn().unwrap());
            wait_until("a step is done", || progress(db) > before);
            assert_eq!(stop(child, signal).status.code(), status);
        }
        assert!(progress(db) < 1.0);
        exits(0, &work(db, &[]).output().unwrap());
        assert_built(db);
    }

    fn follows_new_rows_and_new_indexes_until_stopped(db: &Db) {
        unbuilt(db, &["a"]);
        let child = work(db, &["--follow"]).spawn().unwrap();
        wait_until("the backfill ends", || unfinished(db).is_empty());
        db.run(r#"SELECT inlay_create('b', 'docs', 'body', '{"build": "later"}')"#);
        db.run("UPDATE docs SET body = 'fox owl' WHERE id < 100");
        wait_until("the worker catches up", || unfinished(db).is_empty());
        exits(0, &stop(child, Signal::TERM));
        assert_built(db);
    }

    fn a_wrong_name_fails_even_when_following(db: &Db) {
        unbuilt(db, &["docs_search"]);
        let log = exits(1, &work(db, &["doc_search", "--follow"]).output().unwrap());
        assert!(log.contains("did you mean \"docs_search\""), "{log}");
    }

    fn a_broken_index_fails_the_command_but_not_the_others(db: &Db) {
        unbuilt(db, &["a"]);
        db.run("CREATE TABLE gone(id integer PRIMARY KEY, body text)");
        db.run("SELECT inlay_create('_broken', 'gone', 'body')");
        db.run(db.pick("DROP TABLE gone", "ALTER TABLE gone DROP CONSTRAINT gone_pkey"));
        let log = exits(1, &work(db, &[]).output().unwrap());
        assert!(log.contains("_broken: ") && log.contains("inlay_"), "{log}");
        assert_built(db);
    }
}

#[test]
fn a_missing_file_is_not_created() {
    let folder = scratch_folder();
    let path = folder.path().join("typo.db");
    let log = exits(1, &inlay_command().arg("work").arg(&path).output().unwrap());
    assert!(log.contains("typo.db") && !path.exists(), "{log}");
}

#[test]
fn a_password_is_not_echoed_as_a_file_name() {
    let log =
        exits(1, &inlay_command().args(["work", "user=ann password=sesame"]).output().unwrap());
    assert!(log.contains("postgres://") && !log.contains("sesame"), "{log}");
}

#[test]
fn another_roles_index_is_skipped_unless_named() {
    let db = Server::shared().new_db();
    unbuilt(&db, &["a"]);
    db.run("CREATE ROLE only_reads LOGIN; GRANT SELECT ON docs TO only_reads");
    let reader = db.connect_as("only_reads");
    assert!(exits(0, &work(&reader, &[]).output().unwrap()).contains("a: skipped"));
    assert!(exits(1, &work(&reader, &["a"]).output().unwrap()).contains("must be owner"));
}

#[test]
fn a_database_without_the_extension_is_told_so() {
    let log = exits(1, &work(&Server::shared().new_bare_db(""), &[]).output().unwrap());
    assert!(log.contains("CREATE EXTENSION inlay"), "{log}");
}

#[test]
fn connects_by_variables_over_tls_and_outlives_a_crash() {
    let mut server = Server::new(&[]);
    let (port, certificate) = server.listen_with_tls();
    let db = server.new_db();
    db.run("ALTER ROLE postgres PASSWORD 'open sesame'");
    unbuilt(&db, &["a"]);
    let over_tls = |host: &str, password: &str| {
        let mut command = inlay_command();
        command.args(["work", "postgres://", "--rows", "5", "--jobs", "2"]).stderr(Stdio::piped());
        command.envs([
            ("PGHOST", host),
            ("PGHOSTADDR", "127.0.0.1"),
            ("PGPORT", &port.to_string()),
        ]);
        command.envs([("PGUSER", "postgres"), ("PGPASSWORD", password), ("PGDATABASE", db.name())]);
        command.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", &certificate).spawn().unwrap()
    };
    let log = exits(1, &over_tls("localhost", "close sesame").wait_with_output().unwrap());
    assert!(log.contains("password") && !log.contains("sesame"), "{log}");
    let log = exits(1, &over_tls("another.invalid", "open sesame").wait_with_output().unwrap());
    assert!(log.contains("certificate"), "{log}");

    let child = over_tls("localhost", "open sesame");
    wait_until("a step is done", || progress(&db) > 0.0);
    server.kill();
    server.start();
    let log = exits(0, &child.wait_with_output().unwrap());
    assert!(log.contains("trying again"), "{log}");
    assert_built(&db.connect());
}
