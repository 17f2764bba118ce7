//! Workers in several connections share a backfill, and block no one.

use fastrand::Rng;
use inlay_tests::Db;

use crate::support::*;

const LATER: &str = r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"build": "later"}')"#;
const WORK: &str = r#"SELECT inlay_work('docs_search', '{"rows": 100}')"#;

fn unfilled(rows: i64) -> Db {
    db_with(&format!("{DOCS}; {} {LATER}", put(&mut Rng::with_seed(1), 1..=rows)))
}

fn documents(db: &Db) -> i64 {
    number(db, "SELECT documents FROM inlay_status('docs_search')")
}

#[test]
fn a_second_worker_takes_other_rows_and_a_killed_one_loses_nothing() {
    let db = db_with(&format!(
        "{DOCS}; {}
         CREATE FUNCTION gate(id int, body text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
             $$ BEGIN IF id = 50 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN body; END $$;
         SELECT inlay_create('docs_search', 'docs', '(gate(id, body)) AS body', '{{\"build\": \"later\"}}');
         SELECT pg_advisory_lock(1)",
        put(&mut Rng::with_seed(1), 1..=300)
    ));
    let (stuck, other) = (db.connect(), db.connect());
    let (stuck_id, other_id) = (backend(&stuck), backend(&other));
    std::thread::scope(|scope| {
        let stuck = scope.spawn(move || stuck.try_run(WORK));
        wait_until_blocked(&db, stuck_id);
        db.run(&put(&mut Rng::with_seed(2), 60..100));
        let other = scope.spawn(move || while number(&other, WORK) > 0 {});
        // It has done the rest, and waits for the first hundred.
        wait_until_blocked(&db, other_id);
        assert_eq!(documents(&db), 240);
        db.run(&format!("SELECT pg_terminate_backend({stuck_id})"));
        assert!(stuck.join().unwrap().is_err());
        db.run("SELECT pg_advisory_unlock(1)");
        other.join().unwrap();
    });
    assert_eq!(documents(&db), 300);
    assert_sound(&db);
}

#[test]
fn a_backfill_reads_every_partition_and_every_tenant() {
    let db = Db::new(inlay_tests::Host::Postgres);
    let (_, owner) = new_role(&db);
    owner.run(&format!(
        "{DOCS} PARTITION BY HASH (id);
         CREATE TABLE d0 PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE d1 PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         {} ALTER TABLE docs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY few ON docs USING (id < 5); {LATER}",
        put(&mut Rng::with_seed(1), 1..=250)
    ));
    while number(&owner, WORK) > 0 {
        assert_exact(&owner);
    }
    assert_eq!((documents(&db), documents(&owner)), (250, 4));
    new_role(&db).1.fails(WORK, &["must be owner"]);
}

#[test]
fn a_new_generation_waits_for_a_long_reader_without_failing() {
    let db = unfilled(10);
    db.run(WORK);
    db.run(r#"SELECT inlay_ensure('docs_search', 'docs', 'body^2', '{"build": "later"}')"#);
    let reader = db.connect();
    reader.run("BEGIN; SELECT count(*) FROM docs");
    assert_eq!([0; 2].map(|_| number(&db, WORK)), [1, 1]);
    assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["body"]);
    reader.run("COMMIT");
    assert_eq!(number(&db, WORK), 0);
    assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["body^2"]);
}

#[test]
fn an_ensure_with_nothing_to_do_waits_for_no_writer() {
    let db = animals();
    let writer = db.connect();
    writer.run("BEGIN; INSERT INTO docs VALUES (9, 'owl')");
    db.run("SET lock_timeout = '5s'");
    assert_eq!(number(&db, "SELECT inlay_ensure('docs_search', 'docs', 'body')"), 0);
}
