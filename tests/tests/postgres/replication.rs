//! Standbys and logical subscribers.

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
    assert_refuses(&standby, "changed its type");
    standby.run("SELECT pg_promote()");
    standby.run(REPAIR);
    assert_follows(&standby);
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
