//! A partitioned table is indexed as one.

use std::thread;

use inlay_tests::Db;

use crate::support::*;

/// `low` has ids under 100; `high` the next 900, in a partition of its own with other column numbers.
fn partitioned() -> Db {
    db_with(&format!(
        "{DOCS} PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF docs FOR VALUES FROM (0) TO (100);
         CREATE TABLE high PARTITION OF docs FOR VALUES FROM (100) TO (1000) PARTITION BY RANGE (id);
         CREATE TABLE inner_high(gone int, body text, id int NOT NULL); ALTER TABLE inner_high DROP gone;
         ALTER TABLE high ATTACH PARTITION inner_high DEFAULT;
         CREATE TABLE rest PARTITION OF docs FOR VALUES FROM (2000) TO (MAXVALUE);
         {ANIMALS}; INSERT INTO docs VALUES (100, 'owl'), (101, 'fox hen'), (2000, 'red'); {CREATE}"
    ))
}

#[test]
fn every_change_to_a_partition_is_followed() {
    let db = partitioned();
    let other = db.connect();
    for change in [
        "INSERT INTO inner_high(id, body) VALUES (102, 'owl'); DELETE FROM low WHERE id = 2",
        "UPDATE docs SET id = 200 WHERE id = 1",
        "TRUNCATE low",
        "CREATE TABLE late(body text, id int NOT NULL); INSERT INTO late VALUES ('owl', 1000);
         ALTER TABLE docs ATTACH PARTITION late FOR VALUES FROM (1000) TO (1500)",
        "TRUNCATE late; INSERT INTO late VALUES ('hen', 1001)",
        "CREATE TABLE later PARTITION OF docs FOR VALUES FROM (1500) TO (2000); INSERT INTO later VALUES (1500, 'fox')",
        "TRUNCATE later",
        "ALTER TABLE docs DETACH PARTITION high; UPDATE high SET body = 'red'",
        "ALTER TABLE docs ATTACH PARTITION high FOR VALUES FROM (100) TO (1000)",
        "ALTER TABLE docs DETACH PARTITION late CONCURRENTLY",
        "DROP TABLE late, high",
        "TRUNCATE low, docs; INSERT INTO docs VALUES (2000, 'fox')",
    ] {
        println!("{change}");
        db.run(change);
        assert_follows(&other);
    }
    db.run("SELECT inlay_drop('docs_search')");
    assert_eq!(objects(&db), [""; 0]);
}

#[test]
fn a_partition_can_have_an_index_of_its_own() {
    let db = partitioned();
    db.run(
        "SELECT inlay_create('low_search', 'low', 'body'); ALTER TABLE docs RENAME body TO words",
    );
    db.run("INSERT INTO docs VALUES (4, 'fox')");
    assert_eq!(db.integers("SELECT id FROM low_search('fox') ORDER BY 1", &[]), [1, 3, 4]);
    assert_eq!(found(&db, "fox"), [1, 3, 4, 101]);
    db.run("TRUNCATE docs");
    assert_eq!(number(&db, "SELECT inlay_count('low_search', 'fox')"), 0);
}

#[test]
fn a_partition_that_is_lost_or_emptied_in_a_roundabout_way_is_followed() {
    for change in [
        "CREATE SCHEMA old; ALTER TABLE low SET SCHEMA old; DROP SCHEMA old CASCADE",
        "ALTER TABLE low DISABLE TRIGGER ALL; DELETE FROM low",
    ] {
        let db = partitioned();
        db.run(change);
        assert_follows(&db);
    }
}

#[test]
fn older_snapshots_fail_only_if_rows_have_moved() {
    let db = partitioned();
    let old = db.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("CREATE TABLE late (LIKE docs); ALTER TABLE docs ATTACH PARTITION late FOR VALUES FROM (1000) TO (2000)");
    db.run("TRUNCATE low");
    assert_eq!(old.fails("SELECT inlay_count('docs_search', 'fox')", &[]).code, "40001");
    old.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("CREATE TABLE early (LIKE docs); ALTER TABLE docs ATTACH PARTITION early FOR VALUES FROM (-9) TO (0)");
    assert_exact(&old);
}

#[test]
fn a_writer_does_not_wait_for_another_partition() {
    let db = partitioned();
    db.run("BEGIN; LOCK low");
    db.connect().run("INSERT INTO rest SELECT n, 'fox' FROM generate_series(2001, 2100) n");
    db.run("COMMIT");
    assert_follows(&db);
}

#[test]
fn partitions_attach_under_writers() {
    let db = partitioned();
    let writer = db.connect();
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..200).for_each(|n| {
                writer.run(&put(&mut fastrand::Rng::with_seed(n as u64), 2000 + n..2009 + n))
            })
        });
        for start in (1000..2000).step_by(50) {
            db.run(&format!(
                "CREATE TABLE part{start} AS SELECT n AS id, 'owl' AS body FROM generate_series({start}, {start} + 3) n;
                 ALTER TABLE part{start} ALTER id SET NOT NULL;
                 ALTER TABLE docs ATTACH PARTITION part{start} FOR VALUES FROM ({start}) TO ({start} + 50)"
            ));
            assert_exact(&db);
        }
    });
    assert_follows(&db);
}
