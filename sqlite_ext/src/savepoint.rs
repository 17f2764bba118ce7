//! Makes a function's statements atomic, even if it is interrupted.
//!
//! After `sqlite3_interrupt` no statement can be prepared or run until the user's own has ended,
//! not even `ROLLBACK`. But SQLite itself rolls back when a statement that writes is interrupted.
//! So one such statement is kept paused, and is resumed when nothing else can run.

use std::cell::RefCell;

use inlay_core::{Error, Result};

use crate::ffi::{self, Connection, Query};

pub struct Savepoint {
    db: Connection,
    is_outermost: bool,
    /// The statement that keeps the changes.
    release: &'static str,
    paused_write: RefCell<Option<Query>>,
}

impl Savepoint {
    pub fn begin(db: Connection) -> Result<Self> {
        Self::between(db, "SAVEPOINT inlay_function", "RELEASE inlay_function")
    }

    /// Outside a transaction, takes every lock at once. The commit then cannot fail for want of one,
    /// and so undo a change to the schema, which would end the connection's running statements.
    pub fn begin_locked(db: Connection) -> Result<Self> {
        if db.is_autocommit() {
            Self::between(db, "BEGIN EXCLUSIVE", "COMMIT")
        } else {
            Self::begin(db)
        }
    }

    fn between(db: Connection, begin: &str, release: &'static str) -> Result<Self> {
        if db.is_mid_write() {
            return Err(Error::Invalid(
                "an index cannot be changed while a statement that writes is running; call the \
                 function in a SELECT of its own"
                    .into(),
            ));
        }
        let write = harmless_write(db)?;
        let savepoint =
            Self { db, is_outermost: db.is_autocommit(), release, paused_write: None.into() };
        // A progress handler can fail a statement that has already done its work.
        match db.execute(begin).and_then(|()| savepoint.pause(write)) {
            Ok(()) => Ok(savepoint),
            Err(error) => savepoint.end(Err(error)),
        }
    }

    /// Runs a statement that drops a table or an index, which no running statement may overlap.
    pub fn alone(&self, sql: &str) -> Result<()> {
        let (mut statement, write) = (self.db.query(sql)?, harmless_write(self.db)?);
        self.paused_write.take();
        let dropped = statement.step();
        drop(statement);
        self.pause(write).and(dropped.map(drop))
    }

    /// Keeps the changes if `result` is good, and undoes them if not.
    pub fn end<T>(self, result: Result<T>) -> Result<T> {
        let result = result.and_then(|value| self.release().map(|()| value));
        if result.is_err() && !self.db.is_autocommit() {
            let undone = if self.is_outermost {
                self.db.execute("ROLLBACK")
            } else {
                self.db.execute("ROLLBACK TO inlay_function").and_then(|()| self.release())
            };
            if undone.is_err() {
                // An interrupt fails the paused write. A progress handler may let that one end, but
                // fails a new one as it starts. Either failure makes SQLite roll back.
                let writes = self.paused_write.take().into_iter().chain(harmless_write(self.db));
                writes.for_each(|mut write| drop(write.step()));
            }
        }
        result
    }

    fn pause(&self, mut write: Query) -> Result<()> {
        write.step()?;
        self.paused_write.replace(Some(write));
        Ok(())
    }

    fn release(&self) -> Result<()> {
        let (mut release, write) = (self.db.query(self.release)?, harmless_write(self.db)?);
        self.paused_write.take();
        let released = release.step();
        drop(release);
        if released.as_ref().is_err_and(ffi::is_fatal) {
            self.pause(write)?;
        }
        released.map(drop)
    }
}

/// A statement that SQLite counts as a write. It changes nothing, takes no lock, and after one step
/// stays paused at its only row.
fn harmless_write(db: Connection) -> Result<Query> {
    db.query("PRAGMA main.journal_mode")
}
