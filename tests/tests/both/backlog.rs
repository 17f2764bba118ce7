//! The queue stays short, and reading it stays cheap. These tests count work, and time nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use inlay_tests::rusqlite::functions::FunctionFlags;
use inlay_tests::{Db, Host, on_both_hosts};

use crate::support::*;

/// Indexes `docs` through the function `counted`, which counts the rows that are read, and cancels
/// the statement when the count reaches a deadline.
struct CountedRows<'a> {
    db: &'a Db,
    /// On SQLite, the count and the deadline.
    shared: Arc<[AtomicI64; 2]>,
}

impl<'a> CountedRows<'a> {
    fn new(db: &'a Db) -> Self {
        let rows = Self { db, shared: Arc::default() };
        if db.host() == Host::Postgres {
            db.run(
                "CREATE SEQUENCE reads; SELECT setval('reads', 1);
                 CREATE FUNCTION counted(body text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
                     IF nextval('public.reads')::text = current_setting('test.deadline', true) THEN
                         PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60);
                     END IF;
                     RETURN body;
                 END $$",
            );
        }
        rows.define_on(db);
        db.run(TABLE);
        db.run("SELECT inlay_create('docs_search', 'docs', '(counted(body)) AS words')");
        rows
    }

    fn define_on(&self, db: &Db) {
        if db.host() == Host::Sqlite {
            let (shared, handle) = (self.shared.clone(), db.sqlite().get_interrupt_handle());
            let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
            let counted = move |call: &inlay_tests::rusqlite::functions::Context<'_>| {
                if shared[0].fetch_add(1, Relaxed) + 1 == shared[1].load(Relaxed) {
                    handle.interrupt();
                }
                call.get::<Option<String>>(0)
            };
            db.sqlite().create_scalar_function("counted", 1, flags, counted).unwrap();
        }
    }

    fn connect(&self) -> Db {
        let other = self.db.connect();
        self.define_on(&other);
        other
    }

    fn read(&self) -> i64 {
        match self.db.host() {
            Host::Sqlite => self.shared[0].load(Relaxed),
            Host::Postgres => self.db.one("SELECT last_value FROM reads", &[]).integer(),
        }
    }

    fn cancel_after(&self, rows: i64) {
        let deadline = self.read() + rows;
        match self.db.host() {
            Host::Sqlite => self.shared[1].store(deadline, Relaxed),
            Host::Postgres => self.db.run(&format!("SET test.deadline = {deadline}")),
        }
    }

    /// Commits foxes with the ids 1 to `rows`, and leaves them all in the queue.
    fn leave_backlog(&self, rows: i64) {
        if self.db.host() == Host::Postgres {
            self.cancel_after(100);
            insert_many(self.db, 1, rows, "'fox'");
        } else {
            // A cancel would roll the commit back, so this does what a failed flush would leave.
            insert_many(self.db, 1, rows, "'fox'");
            self.db.run("INSERT INTO docs_search_pending (key1, bytes) SELECT id, 3 FROM docs");
        }
    }
}

fn problem(db: &Db) -> String {
    db.lines("SELECT coalesce(problem, '') FROM inlay_status('docs_search')", &[]).concat()
}

/// What the host does for `work` in one transaction: steps of SQLite's virtual machine, or entries
/// that PostgreSQL reads from the indexes of the table and of the queue.
fn cost(db: &Db, work: impl FnOnce()) -> i64 {
    let entries_read = || {
        let sql = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
                   WHERE relname ~ '^docs(_pkey)?$|_queue'";
        db.one(sql, &[]).integer()
    };
    db.run("BEGIN");
    let cost = if db.host() == Host::Sqlite {
        db.sqlite_steps(work) as i64
    } else {
        let before = entries_read();
        work();
        entries_read() - before
    };
    db.run("ROLLBACK");
    cost
}

/// Asserts that four times the steps cost not much more than four times as much. Merging the small
/// segments in memory adds a logarithm.
#[track_caller]
fn assert_linear(db: &Db, step: impl Fn(i64)) {
    let [few, many] = [150, 600].map(|steps| cost(db, || (1..=steps).for_each(&step)));
    assert!(few > 0 && many < 6 * few, "150 steps cost {few}, and 600 cost {many}");
}

on_both_hosts! {
    fn writing_and_searching_in_turn_is_linear(db: &Db) {
        docs(db, &[]);
        assert_linear(db, |id| {
            insert(db, id, "fox");
            assert_eq!(count(db, "fox"), id);
        });
    }

    fn that_is_linear_when_the_writing_statement_searches(db: &Db) {
        docs(db, &[]);
        assert_linear(db, |id| {
            db.run(&format!(
                "INSERT INTO docs (id, body) SELECT {id}, 'fox' WHERE inlay_count('docs_search', 'fox') = {id} - 1"
            ));
            assert_eq!(db.integers(&format!("SELECT id FROM docs WHERE id = {id}"), &[]), [id]);
        });
    }

    fn that_is_linear_with_rollbacks_to_savepoints(db: &Db) {
        docs(db, &[]);
        assert_linear(db, |id| {
            db.run("SAVEPOINT kept");
            insert(db, id, "fox");
            db.run("RELEASE kept; SAVEPOINT undone");
            db.run(&format!("UPDATE docs SET body = 'hen' WHERE id = {}", id / 2 + 1));
            assert_eq!((count(db, "fox"), count(db, "hen")), (id - 1, 1));
            db.run("ROLLBACK TO undone; RELEASE undone");
            assert_eq!((count(db, "fox"), count(db, "hen")), (id, 0));
        });
    }

    fn that_is_linear_when_every_write_is_rolled_back(db: &Db) {
        docs(db, &["hen"]);
        assert_linear(db, |id| {
            db.run("SAVEPOINT undone");
            insert(db, id + 1, "fox");
            assert_eq!(found(db, "fox"), [id + 1]);
            db.run("ROLLBACK TO undone; RELEASE undone");
        });
    }

    fn that_is_linear_after_the_table_was_emptied(db: &Db) {
        docs(db, &["hen"]);
        db.run(db.pick("DELETE FROM docs; DELETE FROM docs_search_state", "TRUNCATE docs"));
        assert_linear(db, |id| {
            insert(db, id, "fox");
            assert_eq!(count(db, "fox hen"), id);
        });
    }

    fn a_backlog_shows_and_a_few_commits_drain_it(db: &Db) {
        let rows = CountedRows::new(db);
        let writer = rows.connect();
        // By this connection's own estimate, the queue is now short.
        insert(&writer, 0, "hen");
        rows.leave_backlog(36_000);
        // On SQLite, a search that may write would itself drain the queue.
        db.run(db.pick("PRAGMA query_only = ON", ""));
        let problem_before = problem(db);
        assert!(problem_before.contains("36001 changed rows"), "{problem_before}");
        assert!(problem_before.contains("inlay_work"), "{problem_before}");

        for commits in 1..=3 {
            writer.run(&format!("UPDATE docs SET body = 'hen' WHERE id = {}", 36_001 - commits));
            let before = rows.read();
            assert_eq!((count(db, "fox"), count(db, "hen")), (36_000 - commits, 1 + commits));
            assert!(rows.read() - before < 10, "{} rows were read", rows.read() - before);
        }
        assert_eq!((status(db, "pending"), problem(db)), (0, String::new()));
    }

    fn a_cancelled_search_keeps_its_progress(db: &Db) {
        let rows = CountedRows::new(db);
        rows.leave_backlog(10_000);
        let is_cancelled = |_: &i32| {
            rows.cancel_after(2500);
            let outcome = db.try_run("SELECT inlay_count('docs_search', 'fox')");
            outcome.inspect_err(|error| assert_eq!(error.code, db.pick("9", "57014"))).is_err()
        };
        let cancels = (0..20).take_while(is_cancelled).count();
        assert!((3..=10).contains(&cancels), "{cancels} searches were cancelled");
        assert_eq!(count(db, "fox"), 10_000);
    }
}

#[test]
fn a_cancelled_commit_leaves_no_backlog_on_sqlite() {
    let db = Db::new(Host::Sqlite);
    let rows = CountedRows::new(&db);
    db.run("BEGIN");
    insert_many(&db, 1, 6000, "'fox'");
    rows.cancel_after(100);
    db.fails("COMMIT", &["interrupt"]);
    assert_eq!((status(&db, "documents"), status(&db, "pending")), (0, 0));
}

/// `RETURNING` runs after a row has changed, and before Inlay's trigger has queued its key.
#[test]
fn a_row_read_in_a_statement_that_fails_is_read_again_on_sqlite() {
    let db = Db::new(Host::Sqlite);
    docs(&db, &[]);
    db.run("BEGIN");
    insert(&db, 1, "fox");
    let fails_if_it_finds_a_hen = "json(substr('1x', 1, 1 + inlay_count('docs_search', 'hen')))";
    db.fails(
        &format!("UPDATE docs SET body = 'hen' RETURNING {fails_if_it_finds_a_hen}"),
        &["JSON"],
    );
    assert_eq!((count(&db, "fox"), count(&db, "hen")), (1, 0));
}
