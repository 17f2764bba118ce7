//! `inlay_ensure` and `inlay_reindex`: the old index answers until the new one takes over.

use std::sync::atomic::{AtomicBool, Ordering};

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

const LATER: &str = r#"{"build": "later"}"#;

#[track_caller]
fn ensure(db: &Db, fields: &str, options: &str) -> i64 {
    db.one("SELECT inlay_ensure('docs_search', 'docs', $1, $2)", params![fields, options]).integer()
}

fn fields(db: &Db) -> Vec<String> {
    db.lines("SELECT fields FROM inlay_status()", &[])
}

fn titled(db: &Db) {
    db.run(TABLE);
    db.run(&format!("INSERT INTO docs SELECT n, 'owl', 'fox ' || n FROM {}", numbers(1, 50)));
}

on_both_hosts! {
    fn ensure_creates_redefines_and_else_does_nothing(db: &Db) {
        titled(db);
        assert_eq!((ensure(db, "body", "{}"), count(db, "fox"), count(db, "owl")), (1, 50, 0));
        let before = catalogue(db);
        assert_eq!(ensure(db, " BODY^1 ", r#"{"k1": 1.2, "key": "id", "build": "later"}"#), 0);
        assert_eq!((ensure(db, "title, body", "{}"), count(db, "owl")), (1, 50));
        assert_eq!(db.lines("SELECT title FROM docs_search('7')", &[]), ["owl"]);
        assert_eq!(ensure(db, "title, body", r#"{"where": "id < 5", "maintenance": "manual"}"#), 1);
        db.run("UPDATE docs SET id = 0 WHERE id = 9");
        assert_eq!(found(db, "owl"), [0, 1, 2, 3, 4]);
        assert_eq!(ensure(db, "body", "{}"), 1);
        assert_same_catalogue(db, &before);
        assert_sound(db);
    }

    fn ensure_moves_an_index_to_another_table(db: &Db) {
        titled(db);
        db.run("CREATE TABLE notes (name text PRIMARY KEY, words text); INSERT INTO notes VALUES ('a', 'hen')");
        for options in ["{}", LATER] {
            ensure(db, "body", "{}");
            db.rows("SELECT inlay_ensure('docs_search', 'notes', 'words', $1)", params![options]);
            finish(db);
            db.run("UPDATE docs SET body = 'hen'; UPDATE notes SET words = words || ' hen'");
            assert_eq!(db.lines("SELECT name FROM docs_search('hen')", &[]), ["a"]);
            assert_eq!(status(db, "pending"), 1);
            assert_sound(db);
        }
    }

    fn ensure_repairs(db: &Db) {
        titled(db);
        for options in ["{}", LATER] {
            ensure(db, "body", "{}");
            drop_triggers(db, "docs");
            db.run("UPDATE docs SET body = 'hen' WHERE id = (SELECT min(id) FROM docs WHERE body <> 'hen')");
            assert_eq!(ensure(db, "body", options), 1);
            assert_eq!(found(db, "hen"), db.integers("SELECT id FROM docs WHERE body = 'hen' ORDER BY id", &[]));
        }
    }

    fn the_old_definition_answers_until_the_new_one_is_built(db: &Db) {
        titled(db);
        ensure(db, "body", "{}");
        let (before, reader) = (catalogue(db), db.connect());
        assert_eq!((ensure(db, "title, body", LATER), ensure(db, "title, body", LATER)), (1, 0));
        let mut steps = 0;
        while fields(db) == ["body"] {
            assert!(progress(db) < 1.0);
            assert_eq!((count(&reader, "owl"), count(&reader, "fox")), (0, 50 - steps));
            steps += 1;
            db.run(&format!("UPDATE docs SET title = 'yak', body = 'hen' WHERE id = {}", steps * 7 % 50));
            work(db, 10);
        }
        assert!((5..=7).contains(&steps), "{steps} steps");
        assert_eq!((count(&reader, "owl"), count(&reader, "+yak +hen")), (50 - steps, steps));
        finish(db);
        assert_eq!((progress(db), ensure(db, "title, body", LATER)), (1.0, 0));
        assert_same_catalogue(db, &before);
        assert_sound(db);
    }

    fn reindex_later_keeps_answering_and_leaves_nothing_behind(db: &Db) {
        titled(db);
        ensure(db, "title, body", "{}");
        db.run("ALTER TABLE docs RENAME COLUMN body TO words");
        let (before, answers) = (catalogue(db), ranked(db, "fox 7"));
        let table = db.pick("SELECT 'docs_search_chunks'", "SELECT oid::regclass::text FROM pg_class WHERE relname LIKE '%\\_chunks'");
        let chunks = format!("SELECT count(*) FROM {}", db.lines(table, &[])[0]);
        let stored = db.integers(&chunks, &[]);
        for _ in 0..2 {
            db.rows("SELECT inlay_reindex('docs_search', $1)", params![LATER]);
            assert!(work(db, 30) > 0 && progress(db) < 1.0);
        }
        while work(db, 100) > 0 {
            assert_eq!(ranked(db, "fox 7"), answers);
        }
        db.run("SELECT inlay_optimize('docs_search')");
        assert_eq!((ranked(db, "fox 7"), db.integers(&chunks, &[])), (answers, stored));
        assert_same_catalogue(db, &before);
    }

    fn a_failed_build_leaves_the_old_index(db: &Db) {
        titled(db);
        ensure(db, "body", "{}");
        let before = catalogue(db);
        for options in ["{}", LATER] {
            db.fails(&format!("SELECT inlay_ensure('docs_search', 'docs', '(random()) AS r', '{options}')"), &["deterministic"]);
        }
        db.run("BEGIN");
        ensure(db, "title", "{}");
        db.run("ROLLBACK");
        assert_same_catalogue(db, &before);

        ensure(db, "title", LATER);
        work(db, 10);
        let dropping = db.pick(
            "SELECT 'DROP TRIGGER docs_search_next_generation_after_insert'",
            "SELECT format('DROP TRIGGER %I ON docs', tgname) FROM pg_trigger WHERE tgname LIKE '%next' AND tgrelid = 'docs'::regclass",
        );
        db.run(db.one(dropping, &[]).text());
        db.fails("SELECT inlay_work('docs_search')", &["next generation", "inlay_ensure"]);
        assert!(db.lines("SELECT problem FROM inlay_status()", &[])[0].contains("next generation"));
        insert(db, 51, "fox");
        assert_eq!((count(db, "fox"), ensure(db, "body", "{}"), progress(db)), (51, 1, 1.0));
        assert_same_catalogue(db, &before);
    }

    fn dropping_an_index_drops_its_next_generation(db: &Db) {
        titled(db);
        let before = catalogue(db);
        ensure(db, "body", "{}");
        ensure(db, "title", LATER);
        work(db, 10);
        db.run("SELECT inlay_drop('docs_search')");
        assert_same_catalogue(db, &before);
    }

    fn programs_that_start_together_make_one_index(db: &Db) {
        titled(db);
        let changes: i64 = std::thread::scope(|scope| {
            let start = |db: Db| scope.spawn(move || ensure(&db, "body", "{}"));
            [db.connect(), db.connect(), db.connect()].map(start).map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert_eq!((changes, count(db, "fox")), (1, 50));
    }

    fn searches_and_writes_never_fail_while_definitions_change(db: &Db) {
        titled(db);
        ensure(db, "body", "{}");
        let (is_done, reader, writer) = (&AtomicBool::new(false), db.connect(), db.connect());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    assert_eq!(reader.lines("SELECT id, body FROM docs_search('+fox +7')", &[]), ["7|fox 7"]);
                    assert_eq!(count(&reader, "fox"), 50);
                }
            });
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    writer.run("UPDATE docs SET title = CASE title WHEN 'owl' THEN 'hen' ELSE 'owl' END WHERE id = 9");
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            let changes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                for round in 0..12 {
                    ensure(db, ["title, body", "body"][round % 2], if round % 4 < 2 { "{}" } else { LATER });
                    finish(db);
                }
            }));
            is_done.store(true, Ordering::Relaxed);
            changes.unwrap();
        });
        assert_sound(db);
    }
}
