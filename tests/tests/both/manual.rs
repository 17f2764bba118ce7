//! `"maintenance": "manual"`: commits only queue keys, and searches are still exact.

use inlay_tests::{Db, on_both_hosts};

use crate::support::*;

const MANUAL: &str =
    r#"SELECT inlay_create('docs_search', 'docs', 'title^3, body', '{"maintenance": "manual"}')"#;

on_both_hosts! {
    fn only_inlay_work_flushes(db: &Db) {
        db.run(TABLE);
        insert_many(db, 1, 3, "'fox'");
        db.run(MANUAL);
        insert_many(db, 4, 1000, "'hen'");
        db.run("UPDATE docs SET body = 'fox owl' WHERE id = 1; DELETE FROM docs WHERE id = 2");
        assert_eq!((status(db, "pending"), status(db, "documents")), (999, 1));
        assert_eq!((found(db, "fox"), found_with(db, "fox hen", STALE)), (vec![1, 3], vec![3]));
        let before = ranked(db, "fox hen owl");
        assert_eq!((work(db, 400), work(db, 400)), (599, 199));
        assert_eq!(ranked(db, "fox hen owl"), before);
        assert_sound(db);
        finish(db);
        assert_eq!((status(db, "pending"), found_with(db, "fox", STALE)), (0, vec![1, 3]));
        assert_eq!(ranked(db, "fox hen owl"), before);
        assert_eq!(db.one("SELECT options FROM inlay_status()", &[]).json()["maintenance"], "manual");
    }

    fn a_row_hidden_as_stale_comes_back_with_a_rollback(db: &Db) {
        db.run(TABLE);
        insert_many(db, 1, 2, "'fox'");
        db.run(MANUAL);
        db.run("BEGIN; UPDATE docs SET body = 'hen' WHERE id = 1");
        assert_eq!(found_with(db, "fox hen", STALE), [2]);
        db.run("ROLLBACK");
        assert_eq!(found_with(db, "fox hen", STALE), [1, 2]);
    }

    fn a_long_queue_fails_a_search_until_it_is_worked_off(db: &Db) {
        db.run(TABLE);
        db.run(MANUAL);
        insert_many(db, 1, 100_001, "'fox'");
        db.fails("SELECT * FROM docs_search('fox')", &["inlay_work", "stale"]);
        assert_eq!((status(db, "pending"), found_with(db, "fox", STALE)), (100_001, vec![]));
        assert_eq!(work(db, 70_000), 30_001);
        assert_eq!(count(db, "fox"), 100_001);
    }
}
