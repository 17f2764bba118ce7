//! An answer is a function of the rows that the statement sees.

use std::thread;

use fastrand::Rng;

use crate::support::*;

const OLD_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

#[test]
fn a_build_waits_for_writers_and_misses_none_of_their_rows() {
    for level in ISOLATION_LEVELS {
        for (before, build) in [("", CREATE), (CREATE, "SELECT inlay_reindex('docs_search')")] {
            let db = db_with(&format!("{DOCS}; {before}"));
            let builder = db.connect();
            let waiter = backend(&builder);
            db.run(&format!("BEGIN; {ANIMALS}"));
            thread::scope(|scope| {
                scope.spawn(move || {
                    builder.run(&format!("BEGIN ISOLATION LEVEL {level}; {build}; COMMIT"))
                });
                wait_until_blocked(&db, waiter);
                db.run("COMMIT");
            });
            assert_eq!(found(&db, "fox"), [1, 3]);
            assert_follows(&db);
        }
    }
}

#[test]
fn a_transaction_searches_its_new_index_unless_that_is_ahead_of_its_snapshot() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    db.run(&format!("{OLD_SNAPSHOT}; {CREATE}"));
    assert_eq!(found(&db, "fox"), [1, 3]);
    db.run(&format!("ROLLBACK; {OLD_SNAPSHOT}"));
    db.connect().run("DELETE FROM docs WHERE id = 1");
    db.run(CREATE);
    assert_eq!(db.fails("SELECT * FROM docs_search('fox')", &["new transaction"]).code, "40001");
}

#[test]
fn a_snapshot_older_than_the_build_gets_an_error() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    let old = db.connect();
    old.run(OLD_SNAPSHOT);
    db.run(CREATE);
    assert_eq!(
        old.fails("SELECT inlay_count('docs_search', 'fox')", &["new transaction"]).code,
        "40001"
    );

    drop_the_trigger(&db);
    db.run("DELETE FROM docs WHERE id = 1");
    old.run(&format!("ROLLBACK; {OLD_SNAPSHOT}"));
    db.run(REPAIR);
    assert_eq!(
        old.fails("SELECT inlay_count('docs_search', 'fox')", &["new transaction"]).code,
        "40001"
    );
}

#[test]
fn a_writer_with_a_snapshot_older_than_the_build_is_indexed() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    let old = db.connect();
    old.run(OLD_SNAPSHOT);
    db.run(CREATE);
    old.run(&format!("{} COMMIT", put(&mut Rng::with_seed(2), 3..60)));
    assert_follows(&db);
}

#[test]
fn an_old_snapshot_reads_through_merges_rebuilds_and_vacuum() {
    let (db, mut rng) = (filled(300), Rng::with_seed(2));
    db.run(&put(&mut rng, 1..9));
    let old = db.connect();
    old.run(OLD_SNAPSHOT);
    (0..20).for_each(|round| db.run(&put(&mut rng, round * 10..round * 10 + 40)));
    db.run("SELECT inlay_optimize('docs_search'), inlay_reindex('docs_search')");
    db.run("VACUUM");
    assert_sound(&old);
    assert_sound(&db);
}

#[test]
fn maintenance_under_an_old_snapshot_fails_only_if_it_missed_a_flush() {
    let (db, mut rng) = (filled(100), Rng::with_seed(2));
    let old = db.connect();
    old.run(OLD_SNAPSHOT);
    db.run(&put(&mut rng, 1..3));
    old.run("SELECT inlay_optimize('docs_search')");
    assert_sound(&old);
    old.run(&format!("COMMIT; {OLD_SNAPSHOT}"));
    assert_follows(&db);
    assert_eq!(
        old.fails("SELECT inlay_optimize('docs_search')", &["new transaction"]).code,
        "40001"
    );
}

#[test]
fn truncate_empties_the_index_for_every_snapshot() {
    let db = filled(100);
    let old = db.connect();
    db.run("BEGIN; TRUNCATE docs");
    assert_sound(&db);
    db.run("ROLLBACK");
    assert_sound(&db);
    old.run(OLD_SNAPSHOT);
    db.run(&format!("INSERT INTO docs VALUES (0, 'fox'); TRUNCATE docs; {ANIMALS}"));
    assert_eq!(found(&db, "fox bak"), [1, 3]);
    assert_follows(&db);
    assert_eq!(found(&old, "fox bak"), [0; 0]);
}

#[test]
fn rows_that_a_truncate_trigger_inserts_are_kept() {
    let db = animals();
    db.run(
        "CREATE FUNCTION seed() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN INSERT INTO docs VALUES (9, 'owl'); RETURN NULL; END $$;
         CREATE TRIGGER a_seed AFTER TRUNCATE ON docs EXECUTE FUNCTION seed(); TRUNCATE docs",
    );
    assert_eq!(found(&db, "fox owl"), [9]);
}

#[test]
fn a_function_sees_each_of_its_own_writes_and_rollbacks() {
    let db = animals();
    db.run(
        "DO $$ BEGIN
             FOR n IN 1..50 LOOP
                 INSERT INTO docs VALUES (100 + n, 'owl');
                 BEGIN
                     DELETE FROM docs WHERE body = 'owl';
                     ASSERT inlay_count('docs_search', 'owl') = 0;
                     RAISE division_by_zero;
                 EXCEPTION WHEN division_by_zero THEN
                     ASSERT inlay_count('docs_search', 'owl') = n;
                 END;
                 IF n % 20 = 0 THEN COMMIT; END IF;
             END LOOP;
         END $$",
    );
    assert_sound(&db);
}

#[test]
fn a_search_from_a_trigger_leaves_no_trace() {
    let db = animals();
    db.run(
        "UPDATE docs SET body = body || ' red';
         CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM count(body) FROM docs_search('fox hen'); RETURN NULL; END $$;
         CREATE TRIGGER a_look AFTER UPDATE OR DELETE ON docs FOR EACH ROW EXECUTE FUNCTION look()",
    );
    for write in ["UPDATE docs SET body = 'hen'", "DELETE FROM docs"] {
        db.run(&format!("BEGIN; {write}"));
        assert_exact(&db);
        db.run("ROLLBACK");
        assert_sound(&db);
    }
}

#[test]
fn every_kind_of_write_is_followed() {
    let db = animals();
    for write in [
        "MERGE INTO docs USING (VALUES (1, 'owl'), (2, NULL), (4, 'hen')) AS new(id, body) ON new.id = docs.id
         WHEN MATCHED AND new.body IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET body = new.body
         WHEN NOT MATCHED THEN INSERT VALUES (new.id, new.body)",
        "WITH moved AS (DELETE FROM docs WHERE id = 4 RETURNING *) INSERT INTO docs SELECT 5, body FROM moved",
        "SET LOCAL session_replication_role = replica; UPDATE docs SET id = id + 10",
        "CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.body = 'red'; RETURN new; END $$;
         CREATE TRIGGER shout BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION shout();
         UPDATE docs SET id = id WHERE id = 11",
        "CREATE TABLE authors(id int PRIMARY KEY); INSERT INTO authors VALUES (1);
         ALTER TABLE docs ADD author int DEFAULT 1 REFERENCES authors ON DELETE CASCADE; DELETE FROM authors",
    ] {
        db.run(write);
        assert_sound(&db);
    }
    let mut client = db.postgres();
    let mut copy = client.copy_in("COPY docs(id, body, author) FROM STDIN").unwrap();
    let rows: String = (0..5000).map(|id| format!("{id}\tfox\t\\N\n")).collect();
    std::io::Write::write_all(&mut copy, rows.as_bytes()).unwrap();
    copy.finish().unwrap();
    drop(client);
    assert_eq!(queued(&db), 0);
    assert_sound(&db);
}
