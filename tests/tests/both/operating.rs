//! Looking after an index, and what it does when nobody does.

use inlay_tests::oracle::Vocabulary;
use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::support::*;

/// Runs `sql` while no trigger fires.
fn behind_the_triggers(db: &Db, sql: &str) {
    use inlay_tests::rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;
    let writer = db.connect();
    if db.host() == inlay_tests::Host::Sqlite {
        writer.sqlite().set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
        writer.run(sql);
    } else {
        // Only an edit of the catalogue gets past them. A new connection is sure to see it.
        let set = |mode| {
            format!("UPDATE pg_trigger SET tgenabled = '{mode}' WHERE tgrelid = 'docs'::regclass")
        };
        writer.run(&set('D'));
        db.connect().run(sql);
        writer.run(&set('A'));
    }
}

on_both_hosts! {
    fn status_describes_each_index(db: &Db) {
        assert_eq!(db.lines("SELECT * FROM inlay_status()", &[]), [""; 0]);
        animals(db);
        db.run(r#"SELECT inlay_create('titles', 'docs', 'title', '{"k1": 2}')"#);
        assert_eq!(
            db.columns("SELECT * FROM inlay_status()").unwrap().join(" "),
            "name source fields options documents pending failed segments bytes progress problem advice dead_bytes"
        );
        let sql = "SELECT name, source, fields, documents, pending, failed, segments, progress FROM inlay_status()";
        let lines: Vec<_> = db.lines(sql, &[]).iter().map(|line| line.replace("public.", "")).collect();
        assert_eq!(lines, ["docs_search|docs|title^3, body|6|0|0|1|1.0", "titles|docs|title|6|0|0|1|1.0"]);
        assert_eq!(db.one("SELECT options FROM inlay_status('titles')", &[]).json()["k1"], 2.0);
        assert!(status(db, "bytes") > 0);
        insert(db, 7, "yak");
        assert_eq!([status(db, "documents"), status(db, "pending")], [7, 1]);
    }

    fn status_gives_the_arguments_that_make_the_same_index(db: &Db) {
        animals(db);
        let mut arguments = db.rows("SELECT name, source, fields, options FROM inlay_status()", &[]);
        let before = ranked(db, "red fox");
        db.run("SELECT inlay_drop('docs_search')");
        db.rows("SELECT inlay_create($1, $2, $3, $4)", &arguments.remove(0));
        assert_eq!(ranked(db, "red fox"), before);
    }

    fn optimize_and_reindex_leave_one_segment_and_the_same_bits(db: &Db) {
        animals(db);
        for (round, function) in (1..).zip(["inlay_optimize", "inlay_reindex"]) {
            insert_many(db, round * 1000, round * 1000 + 99, "'red fox ' || n");
            db.run("DELETE FROM docs WHERE id % 50 = 2");
            let before = ranked(db, "red fox");
            db.run(&format!("SELECT {function}('docs_search')"));
            assert_eq!([status(db, "segments"), status(db, "pending")], [1, 0], "{function}");
            assert_eq!(ranked(db, "red fox"), before, "{function}");
            assert_sound(db);
        }
    }

    fn verify_finds_and_repair_mends_what_no_trigger_saw(db: &Db) {
        docs(db, &["fox", "hen"]);
        let changes: [(&str, &[i64]); 3] = [
            ("UPDATE docs SET body = 'owl' WHERE id = 1", &[1]),
            ("INSERT INTO docs VALUES (3, NULL, 'owl')", &[1, 3]),
            ("DELETE FROM docs WHERE id = 1", &[3]),
        ];
        for (change, owls) in changes {
            behind_the_triggers(db, change);
            let problems = db.rows("SELECT problem, detail FROM inlay_verify('docs_search')", &[]);
            assert!(!problems.is_empty(), "{change}");
            db.run("SELECT inlay_repair('docs_search')");
            assert_sound(db);
            assert_eq!(found(db, "owl fox"), owls, "{change}");
        }
    }

    fn repairing_a_sound_index_changes_nothing(db: &Db) {
        animals(db);
        let before = ranked(db, "red fox");
        db.run("SELECT inlay_repair('docs_search')");
        assert_eq!(ranked(db, "red fox"), before);
        assert_eq!(db.rows("SELECT * FROM inlay_failures('docs_search')", &[]), Vec::<Vec<Value>>::new());
    }

    fn reindex_takes_a_list_of_keys(db: &Db) {
        docs(db, &["fox", "hen"]);
        db.run(r#"SELECT inlay_reindex('docs_search', '{"keys": [1, 99]}')"#);
        db.run(r#"SELECT inlay_reindex('docs_search', '{"failed": true}')"#);
        assert_eq!((found(db, "fox hen"), status(db, "documents")), (vec![1, 2], 2));
        db.fails(r#"SELECT inlay_reindex('docs_search', '{"kyes": [1]}')"#, &["kyes", "keys"]);
        assert_sound(db);
    }

    /// The soak's short form: the table is rewritten ten times over, beside an old transaction.
    fn continuous_writes_pile_nothing_up(db: &Db) {
        let (mut rng, vocabulary) = (fastrand::Rng::with_seed(0), Vocabulary(2000));
        let bodies: Vec<String> = (0..500).map(|_| vocabulary.text(&mut rng, 30)).collect();
        docs(db, &bodies.iter().map(String::as_str).collect::<Vec<_>>());
        let (fresh_bytes, fresh_count) = (status(db, "bytes"), count(db, "fak"));
        let old = db.connect();
        old.run(db.pick("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"));
        old.run("SELECT count(*) FROM docs");
        let writers = [db.connect(), db.connect()];
        for commit in 0..5000 {
            let values = params![vocabulary.text(&mut rng, 30), rng.i64(1..=500)];
            writers[commit % 2].rows("UPDATE docs SET body = $1 WHERE id = $2", values);
            if commit % 50 == 0 {
                let sql = "SELECT documents, pending, segments, bytes FROM inlay_status('docs_search')";
                let now: Vec<i64> = db.rows(sql, &[])[0].iter().map(Value::integer).collect();
                let is_flat = now[0] == 500 && now[1] < 128 && now[2] < 30 && now[3] < 6 * fresh_bytes;
                assert!(is_flat, "after {commit} commits: {now:?}, from {fresh_bytes} bytes");
            }
        }
        assert_eq!(count(&old, "fak"), fresh_count);
        assert_sound(db);
    }
}
