//! What a transaction has written to an index's source, and the upkeep that its commit owes for it.
//!
//! SQLite tells a virtual table of a commit only if the transaction has written to it. So a
//! [wake-up](super::wake) *enlists* the index, by inserting a row that means no more than that.

use std::cell::Cell;
use std::rc::Rc;

use inlay_core::host::Ending;
use inlay_core::{Error, Result, Written};

use super::{Handle, IndexHost, recovery};
use crate::ffi;

/// The `_query` of the row that enlists an index.
pub const ENLISTING: &str = "enlisting";

#[derive(Default)]
pub struct Writes {
    /// The queue's last id when the transaction enlisted the index, if it has.
    enlisted_at: Cell<Option<i64>>,
    /// What the triggers of format 1 have reported. It only sets the pace of upkeep, so savepoints
    /// leave it.
    reported: Cell<Written>,
    /// Whether the transaction will end in a statement of its own, which leaves `changes()` alone.
    is_explicit: Cell<bool>,
    /// Whether a search may have come between the queueing of a key and the change of its row.
    pub has_queued_ahead: Cell<bool>,
    /// Counts the rollbacks, whole or partial, of the transactions that have written to the index.
    pub rollbacks: Cell<u64>,
}

impl Writes {
    pub fn end_transaction(&self) {
        self.enlisted_at.take();
        self.reported.take();
        self.has_queued_ahead.take();
    }

    /// The queue is empty, so its ids start again.
    pub fn note_drained(&self) {
        self.enlisted_at.update(|id| id.map(|_| 0));
    }
}

impl Handle {
    /// Has SQLite report the transaction's rollbacks and its commit.
    pub fn enlist(&self) -> Result<()> {
        if self.writes.enlisted_at.get().is_some() {
            return Ok(());
        }
        // This statement cannot be kept: it would hold the virtual table, and so itself, alive.
        let insert = format!("INSERT INTO {} (_query) VALUES ('{ENLISTING}')", self.name.sql());
        self.db.keeping_last_rowid(|| self.db.execute(&insert))
    }

    /// The other end of [`Handle::enlist`].
    pub fn note_enlisted(&self) -> Result<()> {
        self.writes.is_explicit.set(!self.db.is_autocommit());
        if self.writes.enlisted_at.get().is_none() {
            self.writes.enlisted_at.set(Some(self.storage.last_id()?));
        }
        Ok(())
    }

    pub fn count_written(&self, rows: u64, bytes: i64) {
        self.writes.is_explicit.set(!self.db.is_autocommit());
        self.writes.reported.update(|before| Written {
            rows: before.rows + rows,
            bytes: before.bytes.saturating_add_signed(bytes),
        });
    }

    pub fn commit(self: &Rc<Self>) -> Result<()> {
        let (db, changes) = (self.db, self.db.changes());
        db.keeping_last_rowid(|| {
            self.forgive(ffi::catch_panic(|| self.upkeep()))?;
            if self.writes.is_explicit.get() && db.changes() != changes {
                self.forgive(self.storage.set_changes(changes))?;
            }
            Ok(())
        })
    }

    fn upkeep(self: &Rc<Self>) -> Result<()> {
        let written = match (self.writes.enlisted_at.take(), self.writes.reported.take()) {
            (Some(id), _) => self.storage.queued_after(id)?,
            (None, Written { rows: 0, .. }) => return Ok(()),
            (None, reported) => reported,
        };
        let health = self.storage.health()?;
        recovery::at_commit(self, &health)?;
        if written.rows == 0 || !self.index.may_owe_upkeep(written, health.queue_length as u64) {
            return Ok(());
        }
        IndexHost::writing(self)?.upkeep(written, Ending::Commit).map(drop)
    }

    /// Upkeep that fails leaves its keys in the queue, so searches stay right.
    fn forgive(&self, result: Result<()>) -> Result<()> {
        // Unlike SQLite's own shortage of memory, Inlay's leaves the transaction whole.
        let is_own = |error: &Error| matches!(error, Error::OverBudget { .. } | Error::OutOfMemory);
        match result {
            Err(error) if ffi::is_fatal(&error) && !is_own(&error) => return Err(error),
            Ok(()) | Err(Error::NoIndex { .. }) => {}
            Err(error) => self.db.warn(&format!("index {}: {error}", self.name)),
        }
        Ok(())
    }
}
