//! Standbys and logical subscribers.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use inlay_tests::{Db, Server, wait_until};

use crate::support::*;

fn catch_up(primary: &Db, standby: &Db) {
    let position = primary.one("SELECT pg_current_wal_insert_lsn()::text", &[]);
    primary.run("SELECT pg_logical_emit_message(true, 'test', '')");
    let replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
    wait_until("the standby catches up", || number(standby, &replayed) == 1);
}

#[test]
fn an_open_standby_session_follows_the_primary() {
    let (server, mut rng) = (Server::new(&[]), Rng::with_seed(2));
    let db = server.new_db();
    fill(&db, 200);
    db.run("CREATE UNLOGGED TABLE notes (LIKE docs INCLUDING ALL); SELECT inlay_create('notes_search', 'notes', 'body')");
    let replica = server.standby(&["hot_standby_feedback = on"]);
    let (standby, slow) = (replica.connect(db.name()), db.connect());
    assert_sound(&standby);
    slow.run("BEGIN; SAVEPOINT s; INSERT INTO docs VALUES (-1, 'fox')");
    for write in [
        "INSERT INTO docs VALUES (0, 'owl')",
        &put(&mut rng, 100..300),
        "SELECT inlay_optimize('docs_search')",
    ] {
        db.run(write);
        catch_up(&db, &standby);
        assert_eq!(found(&standby, "owl fox"), [0]);
        assert_sound(&standby);
    }
    slow.run("COMMIT");
    for write in ["", &format!("TRUNCATE docs; {ANIMALS}")] {
        db.run(write);
        catch_up(&db, &standby);
        assert_sound(&standby);
    }
    standby.fails("SELECT inlay_optimize('docs_search')", &["read-only"]);
    standby.fails("SELECT * FROM notes_search('fox')", &["unlogged"]);
    assert_eq!(number(&standby, "SELECT count(*) FROM inlay_status()"), 1);

    db.run("ALTER TABLE docs ALTER body TYPE text USING 'owl'");
    catch_up(&db, &standby);
    assert_eq!(found(&standby, "owl"), [1, 2, 3]);
    standby.run("SELECT pg_promote()");
    assert_follows(&standby);
}

/// Every way in which an index's storage is rewritten, replaced or removed.
const REBUILDS: [&str; 8] = [
    "SELECT inlay_reindex('docs_search')",
    r#"SELECT inlay_reindex('docs_search', '{"build": "later"}')"#,
    "SELECT inlay_ensure('docs_search', 'docs', 'body^2')",
    r#"SELECT inlay_ensure('docs_search', 'docs', 'body', '{"build": "later"}')"#,
    "ALTER TABLE docs DISABLE TRIGGER USER; SELECT inlay_repair('docs_search')",
    "SELECT inlay_optimize('docs_search')",
    "TRUNCATE docs",
    "SELECT inlay_drop('docs_search'); SELECT inlay_create('docs_search', 'docs', 'body')",
];

#[test]
fn no_change_to_storage_reaches_a_subscriber() {
    let (server, other) = (Server::new(&["wal_level = logical"]), Server::new(&[]));
    let publisher = server.new_db();
    publisher.run(&format!("{DOCS}; CREATE PUBLICATION changes FOR ALL TABLES"));
    let subscribe = |subscriber: &Db| {
        let (name, address) = (subscriber.name(), server.conninfo(publisher.name()));
        subscriber
            .run(&format!("CREATE SUBSCRIPTION {name} CONNECTION '{address}' PUBLICATION changes"));
    };
    let (plain, indexed) = (other.new_bare_db(""), other.new_db());
    plain.run(DOCS);
    subscribe(&plain);
    publisher.run(&format!("{} {CREATE}", put(&mut Rng::with_seed(1), 1..200)));
    indexed.run(&format!("{DOCS}; {CREATE}"));
    subscribe(&indexed);
    // Its first copy includes the storage, whose tables must not be replaced meanwhile.
    let synchronizing = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'";
    wait_until("the first copy ends", || {
        publisher.run("UPDATE docs SET body = body WHERE id = 1");
        number(&indexed, synchronizing) == 0
    });
    publisher.run("SELECT pg_create_logical_replication_slot('witness', 'pgoutput')");

    thread::scope(|scope| {
        let rebuilder = publisher.connect();
        let rebuilding = scope.spawn(move || {
            let mut rng = Rng::with_seed(2);
            for rebuild in REBUILDS {
                rebuilder.run(rebuild);
                rebuilder.run(&put(&mut rng, 1..200));
                let work = r#"SELECT inlay_work('docs_search', '{"rows": 100}')"#;
                while number(&rebuilder, work) > 0 {}
            }
        });
        let mut rng = Rng::with_seed(3);
        while !rebuilding.is_finished() {
            publisher.run(&put(&mut rng, 200..210));
            thread::sleep(Duration::from_millis(10));
        }
    });
    indexed.run(&format!("ALTER SUBSCRIPTION {} REFRESH PUBLICATION", indexed.name()));
    publisher.run(&put(&mut Rng::with_seed(4), 150..250));

    // A table is described by name before its first change.
    let naming = |name: &str| {
        let messages = format!(
            "SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
                 'witness', NULL, NULL, 'proto_version', '1', 'publication_names', 'changes')
             WHERE position('{name}' IN data) > 0"
        );
        number(&publisher, &messages)
    };
    assert!(naming("docs") > 0);
    assert_eq!(naming("inlay_storage"), 0);
    let contents = |db: &Db| db.lines("SELECT * FROM docs ORDER BY id", &[]);
    for subscriber in [&plain, &indexed] {
        wait_until("the subscriber catches up", || {
            contents(subscriber) == contents(&publisher) && number(subscriber, synchronizing) == 0
        });
    }
    assert_sound(&publisher);
    assert_follows(&indexed);
    let log = other.log();
    assert!(!log.contains("ERROR") && !log.contains("conflict"), "{log}");
}

#[test]
fn a_subscriber_keeps_its_own_index() {
    let (server, other) = (Server::new(&["wal_level = logical"]), Server::new(&[]));
    for (case, tables) in ["TABLE docs", "ALL TABLES"].into_iter().enumerate() {
        let (publisher, subscriber, mut rng) = (server.new_db(), other.new_db(), Rng::with_seed(2));
        fill(&publisher, 200);
        publisher.run(&format!("CREATE PUBLICATION changes FOR {tables}"));
        subscriber.run(&format!("{DOCS}; {CREATE}"));
        subscriber.run(&format!(
            "CREATE SUBSCRIPTION case{case} CONNECTION '{}' PUBLICATION changes",
            server.conninfo(publisher.name())
        ));
        let contents = |db: &Db| db.lines("SELECT * FROM docs ORDER BY id", &[]);
        for write in [
            "INSERT INTO docs VALUES (0, 'owl')",
            "UPDATE docs SET body = 'hen' WHERE id = 0",
            &put(&mut rng, 100..300),
            "SELECT inlay_reindex('docs_search'); DELETE FROM docs WHERE id % 3 = 0",
            &format!("TRUNCATE docs; {ANIMALS}"),
        ] {
            publisher.run(write);
            wait_until("the subscriber catches up", || {
                contents(&subscriber) == contents(&publisher)
            });
            assert_sound(&subscriber);
            assert!(queued(&subscriber) < 128);
        }
        let synchronizing = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'";
        wait_until("every table is copied", || number(&subscriber, synchronizing) == 0);
        assert_follows(&subscriber);
        subscriber.run(&format!("DROP SUBSCRIPTION case{case}"));
    }
    assert!(!other.log().contains("ERROR"), "{}", other.log());
}
