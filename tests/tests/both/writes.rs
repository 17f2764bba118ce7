//! Writes that leave other engines' indexes stale or swollen.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

on_both_hosts! {
    fn an_upsert_replaces_the_old_text(db: &Db) {
        docs(db, &["fox", "hen"]);
        db.run(
            "INSERT INTO docs VALUES (1, NULL, 'owl'), (3, NULL, 'owl')
             ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        );
        db.run("INSERT INTO docs VALUES (2, NULL, 'fox') ON CONFLICT DO NOTHING");
        assert_eq!([found(db, "fox"), found(db, "owl"), found(db, "hen")], [vec![], vec![1, 3], vec![2]]);
        assert_eq!(status(db, "documents"), 3);
    }

    fn a_row_is_found_under_its_new_key_only(db: &Db) {
        docs(db, &["fox", "hen"]);
        db.run("UPDATE docs SET id = 9 WHERE id = 1");
        db.run("UPDATE docs SET id = 1 WHERE id = 2");
        assert_eq!([found(db, "fox"), found(db, "hen")], [[9], [1]]);
        assert_eq!(status(db, "documents"), 2);
    }

    fn a_rollback_restores_every_score(db: &Db) {
        animals(db);
        let before = ranked(db, "red fox");
        db.run("BEGIN");
        insert_many(db, 100, 199, "'fox'");
        assert_eq!(count(db, "fox"), 104);
        assert_eq!(ranked(&db.connect(), "red fox"), before);
        db.run("ROLLBACK");
        assert_eq!(ranked(db, "red fox"), before);
    }

    fn an_insert_that_fails_half_way_adds_nothing(db: &Db) {
        docs(db, &["hen"]);
        db.run("BEGIN; INSERT INTO docs VALUES (2, '', 'owl'); SAVEPOINT attempt");
        db.fails("INSERT INTO docs VALUES (3, '', 'fox'), (4, '', 'fox'), (1, '', 'fox')", &[]);
        db.run(db.pick("COMMIT", "ROLLBACK TO attempt; COMMIT"));
        assert_eq!([found(db, "fox"), found(db, "owl hen")], [vec![], vec![1, 2]]);
        assert_eq!(status(db, "documents"), 2);
    }

    fn a_row_of_forty_thousand_distinct_words(db: &Db) {
        docs(db, &["hen"]);
        let words: Vec<String> = (0..40_000).map(inlay_tests::oracle::Vocabulary::root).collect();
        insert(db, 2, &format!("{} needle point", words.join(" ")));
        for _ in 0..2 {
            for query in ["needle", "\"needle point\"", &words[0], &words[39_999]] {
                assert_eq!(found(db, query), [2], "{query}");
            }
            db.run("SELECT inlay_optimize('docs_search')");
        }
    }

    fn one_row_updated_ten_thousand_times(db: &Db) {
        docs(db, &["fox", "hen"]);
        for n in 0..10_000 {
            db.rows("UPDATE docs SET body = $1 WHERE id = 1", params![format!("fox {n}")]);
        }
        assert_eq!([found(db, "9999"), found(db, "9998")], [vec![1], vec![]]);
        assert!(status(db, "bytes") < 64 << 10, "{} bytes", status(db, "bytes"));
        assert!(status(db, "pending") < 100 && status(db, "segments") < 10);
    }

    /// A search reads every queued row again, so large ones must not stay queued.
    fn large_rows_do_not_wait_in_the_queue(db: &Db) {
        docs(db, &[]);
        insert_many(db, 1, 1000, "'hen'");
        let body = "quick brown foxes jumped over ".repeat(4000);
        db.rows("UPDATE docs SET body = $1", params![&body]);
        assert_eq!(status(db, "pending"), 0);
        for id in 1..=40 {
            db.rows("UPDATE docs SET body = $1 WHERE id = $2", params![format!("{body} owl"), id]);
            assert!(status(db, "pending") <= 8, "{} large rows are queued", status(db, "pending"));
        }
        assert_eq!([count(db, "absent"), count(db, "owl"), count(db, "fox")], [0, 40, 1000]);
    }

    fn half_a_million_rows_in_one_transaction_leave_no_backlog(db: &Db) {
        docs(db, &["hen"]);
        let other = db.connect();
        assert_eq!(count(&other, "fox"), 0);
        insert_many(db, 2, 500_001, "'fox ' || (n % 1000)");
        assert_eq!(status(&other, "pending"), 0);
        assert!(status(&other, "segments") < 20);
        assert_eq!([count(&other, "fox"), count(&other, "7")], [500_000, 500]);
    }

    fn emptying_the_table(db: &Db) {
        docs(db, &["fox", "fox hen"]);
        insert(db, 3, "fox");
        let empty = db.pick("DELETE FROM docs", "TRUNCATE docs");
        db.run(&format!("BEGIN; {empty}; ROLLBACK"));
        assert_eq!(found(db, "fox"), [1, 2, 3]);
        db.run(empty);
        assert_eq!((count(db, "fox"), status(db, "documents")), (0, 0));
        insert(db, 2, "fox");
        assert_eq!([found(db, "fox"), found(db, "hen")], [vec![2], vec![]]);
    }

    fn vacuum_changes_no_answer(db: &Db) {
        animals(db);
        db.run("DELETE FROM docs WHERE id = 2");
        let before = ranked(db, "red fox");
        db.run(db.pick("VACUUM", "VACUUM FULL"));
        assert_eq!(ranked(db, "red fox"), before);
        insert(db, 7, "yak");
        assert_eq!(found(db, "yak"), [7]);
    }

    fn a_statement_writes_the_rows_that_it_searches_for(db: &Db) {
        docs(db, &[]);
        insert_many(db, 1, 200, "'fox'");
        db.run("INSERT INTO docs SELECT id + 1000, NULL, 'fox hen' FROM docs_search('fox')");
        db.run("DELETE FROM docs WHERE id IN (SELECT id FROM docs_search('fox -hen'))");
        assert_eq!(found(db, "fox"), (1001..=1200).collect::<Vec<_>>());
        assert_sound(db);
    }

    fn a_rebuilt_table_never_gives_its_old_rows(db: &Db) {
        docs(db, &["fox"]);
        assert_eq!(found(db, "fox"), [1]);
        db.run(&TABLE.replace("docs", "new_docs"));
        db.run("INSERT INTO new_docs VALUES (2, NULL, 'fox')");
        db.run("DROP TABLE docs; ALTER TABLE new_docs RENAME TO docs");
        // PostgreSQL drops every index with its table.
        db.run(db.pick("", INDEX));
        assert_eq!(found(db, "fox"), [2]);
    }

    fn renames_and_new_indexes_never_leave_stale_rows(db: &Db) {
        docs(db, &["fox"]);
        let changes = [
            ("CREATE UNIQUE INDEX one_body ON docs (body)", "docs", "body"),
            ("ALTER TABLE docs ADD COLUMN extra text", "docs", "body"),
            ("ALTER TABLE docs RENAME COLUMN body TO content", "docs", "content"),
            ("ALTER TABLE docs RENAME TO papers", "papers", "content"),
        ];
        for ((change, table, column), word) in changes.into_iter().zip(["ant", "bee", "cow", "doe"]) {
            db.run(change);
            db.run(&format!("UPDATE {table} SET {column} = '{word}'"));
            if let Err(error) = db.try_run("SELECT * FROM docs_search('fox')") {
                assert!(error.message.contains("inlay_repair"), "{change}: {error}");
                db.run("SELECT inlay_repair('docs_search')");
            }
            assert_eq!(found(db, word), [1], "{change}");
            assert_eq!(db.lines("SELECT term FROM inlay_terms('docs_search')", &[]), [word]);
        }
    }
}
