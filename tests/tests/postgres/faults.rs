//! Crashes, a full disk, and cancels.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use inlay_tests::oracle::Vocabulary;
use inlay_tests::{Db, Server, kill_rounds};

use crate::support::*;

/// Writes until the server dies. Gives the last mark that it knows to be committed.
fn write_until_killed(db: &Db, writer: i64, mut rng: Rng) -> i64 {
    let mut mark = 0;
    loop {
        let start = writer * 1000 + rng.i64(0..400);
        let work = match rng.u8(..30) {
            0 if writer == 0 => "SELECT inlay_optimize('docs_search');".to_owned(),
            1 if writer == 0 => "SELECT inlay_reindex('docs_search');".to_owned(),
            2..5 => format!("DELETE FROM docs WHERE id BETWEEN {start} AND {start} + 40;"),
            5..12 => put(&mut rng, start..start + 150),
            _ => put(&mut rng, [start]),
        };
        match db.try_run(&format!(
            "{work} UPDATE marks SET mark = {} WHERE writer = {writer}",
            mark + 1
        )) {
            Ok(()) => mark += 1,
            Err(error) if error.code.is_empty() => return mark,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn a_killed_server_loses_nothing_and_answers_rightly() {
    let (server, mut rng) = (Server::new(&[]), Rng::with_seed(3));
    let db = server.new_db();
    fill(&db, 500);
    db.run("CREATE TABLE marks AS SELECT generate_series(0, 2) AS writer, 0 AS mark");
    for _ in 0..kill_rounds() {
        let db = server.connect(db.name());
        db.run("UPDATE marks SET mark = 0; CHECKPOINT");
        let marks = thread::scope(|scope| {
            let writers = [0, 1, 2].map(|writer| {
                let (db, rng) = (db.connect(), rng.fork());
                scope.spawn(move || write_until_killed(&db, writer, rng))
            });
            thread::sleep(Duration::from_millis(rng.u64(10..300)));
            server.kill();
            writers.map(|writer| writer.join().unwrap())
        });
        server.start();
        let db = server.connect(db.name());
        let kept = db.integers("SELECT mark FROM marks ORDER BY writer", &[]);
        assert!(kept.iter().zip(marks).all(|(&kept, known)| kept >= known), "{kept:?} {marks:?}");
        assert_sound(&db);
    }
}

#[test]
fn a_crash_empties_the_index_of_an_unlogged_table() {
    let server = Server::new(&[]);
    let db = server.new_db();
    db.run(&format!("{DOCS}; ALTER TABLE docs SET UNLOGGED; {ANIMALS}; {CREATE}"));
    server.kill();
    server.start();
    let db = server.connect(db.name());
    assert_eq!(found(&db, "fox"), [0; 0]);
    assert_follows(&db);
}

#[test]
fn a_full_disk_fails_a_build_but_not_the_commit_whose_upkeep_it_stops() {
    let server = Server::new(&["autovacuum = off"]);
    server.stop();
    // Just above the size of a file of the log.
    server.start_with_file_limit(Some(17 << 20));
    let (db, mut rng) = (server.new_db(), Rng::with_seed(2));
    fill(&db, 1000);
    let chunks = storage(&db, "_chunks");
    db.run(&format!("DROP TRIGGER keep_own ON {chunks}"));
    let mut ballast = 0;
    // Rows with ids that the index never uses take up the room, down to the last gap.
    for (rows, bytes) in [(100, 4000), (1, 4000), (1, 100), (1, 1)] {
        while {
            ballast -= rows;
            db.try_run(&format!(
                "INSERT INTO {chunks} SELECT {ballast} + n, repeat('x', {bytes})::bytea FROM generate_series(0, {rows} - 1) n"
            ))
            .is_ok()
        } {}
    }
    db.fails("SELECT inlay_reindex('docs_search')", &["could not extend"]);
    db.run(&put(&mut rng, 900..1400));
    assert_eq!(queued(&db), 500);
    assert!(server.log().contains("Inlay left the upkeep of docs_search for later"));
    assert_sound(&db);

    db.run(&format!("DELETE FROM {chunks} WHERE id < 0"));
    db.run("VACUUM");
    (0..2).for_each(|id| db.run(&put(&mut rng, [id])));
    assert_follows(&db);
}

/// Runs `sql` with ever longer time limits until it succeeds, and `check` after each cancel.
fn cancel_at_every_stage(db: &Db, sql: &str, check: impl Fn()) {
    let succeeds = |&power: &u32| {
        let outcome = db.try_run(&format!("SET LOCAL statement_timeout = {}; {sql}", 1 << power));
        outcome
            .inspect_err(|error| assert_eq!(error.code, "57014", "{error}"))
            .inspect_err(|_| check())
            .is_ok()
    };
    assert!((0..20).find(succeeds) > Some(0), "{sql} was never cancelled");
}

#[test]
fn a_cancel_leaves_nothing_half_done() {
    let db = db_with(&format!("{DOCS}; {}", put(&mut Rng::with_seed(1), 1..20_000)));
    cancel_at_every_stage(&db, CREATE, || assert_eq!(objects(&db), [""; 0]));
    db.run("UPDATE docs SET body = 'fox' WHERE id % 9 = 0");
    let foxes = || assert_eq!(number(&db, "SELECT inlay_count('docs_search', 'fox')"), 2222);
    cancel_at_every_stage(&db, "SELECT inlay_optimize('docs_search')", foxes);
    cancel_at_every_stage(&db, "SELECT inlay_reindex('docs_search')", foxes);

    let roots = (0..300).map(Vocabulary::root).collect::<Vec<_>>();
    let phrases: String = roots.iter().map(|root| format!(" -\"bak {root} dak\"")).collect();
    let search = format!("SELECT inlay_count('docs_search', '{}{phrases}')", roots.join(" "));
    cancel_at_every_stage(&db, &search, foxes);
    assert_sound(&db);
}

#[test]
fn a_cancel_inside_an_expression_is_not_a_failed_row() {
    let db = db_with(&format!(
        "{DOCS}; {ANIMALS}; CREATE FUNCTION slow(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); RETURN $1; END $$"
    ));
    assert_eq!(
        db.fails("SELECT inlay_create('docs_search', 'docs', '(slow(body)) AS words')", &[]).code,
        "57014"
    );
}
