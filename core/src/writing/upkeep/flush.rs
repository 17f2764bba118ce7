//! A flush moves rows from the queue to a stored segment.
//!
//! It holds the upkeep lock, and reads under one snapshot, taken after the lock:
//!
//! 1. It adopts every batch that has been [handed over](super::hand_over).
//! 2. It reads entries from the start of the queue, and the current rows of their keys.
//! 3. It writes those rows as a segment, and marks their older copies as deleted.
//! 4. It merges segments, in proportion to what it wrote.
//! 5. It replaces the manifest, and removes exactly the entries that it read.
//!
//! A change that the snapshot cannot see has an entry that it cannot see either, so that entry
//! stays for a later flush. The host makes the whole atomic with the transaction's commit.
//!
//! A commit flushes its own rows and a bounded number of others. So a backlog of any size, such as
//! a cancelled commit leaves, goes in steps of a fraction of a second.

use super::edit::Edit;
use super::merging;
use super::policy::{self, Pace};
use crate::Result;
use crate::host::WriteHost;
use crate::host::{Change, Entry, Scope};
use crate::writing::indexer::{Indexer, Written};

/// A commit flushes once the queued rows hold this much text, however few they are.
pub(super) const FLUSH_BYTES: u64 = 64 << 10;
/// How much of what others have queued one commit takes on.
pub(super) const STEP: Written = Written { rows: 16_384, bytes: 8 << 20 };
/// The same after a flush that failed. The next may fail too, or meet the same time limit.
pub(super) const SMALL_STEP: Written = Written { rows: 1024, bytes: 512 << 10 };
/// This many flushes' worth of others' rows is more than back-pressure allows, and so a backlog.
const BACKLOG_FLUSHES: u64 = 16;
/// Entries read at a time, which bounds a flush's memory.
pub(super) const PAGE_ENTRIES: u64 = 1 << 20;
/// A flush merges this many times what it wrote, and more while segments pile up.
pub(super) const MERGE_RATIO: u64 = 8;
/// The same for bulk segments, which are merged many at a time.
const BULK_MERGE_RATIO: u64 = 3;

/// Flushes what this transaction has `written`, and a step of the rest. Needs the upkeep lock.
pub(super) fn at_commit(index: &Indexer, host: &dyn WriteHost, written: Written) -> Result<()> {
    index.estimate.set(None);
    // A host's error may unwind past this function, so the failure is noted beforehand.
    let has_failed = index.estimate.last_flush_failed.replace(true);
    flush(index, host, written, if has_failed { SMALL_STEP } else { STEP })?;
    index.estimate.last_flush_failed.set(false);
    Ok(())
}

/// Flushes the whole queue. Needs the upkeep lock.
pub(crate) fn flush_all(index: &Indexer, host: &dyn WriteHost) -> Result<()> {
    flush(index, host, Written { rows: u64::MAX, bytes: u64::MAX }, STEP)
}

fn flush(index: &Indexer, host: &dyn WriteHost, own: Written, others: Written) -> Result<()> {
    // An update may queue two keys.
    let quota = |own: u64, others: u64| own.saturating_mul(2).saturating_add(others);
    let usual_rows = quota(own.rows, BACKLOG_FLUSHES * index.tuning.flush_rows as u64);
    let mut rows_left = quota(own.rows, others.rows);
    let mut bytes_left = quota(own.bytes, others.bytes);
    let mut after = None;
    loop {
        let limit = rows_left.min(PAGE_ENTRIES) as usize;
        let mut entries = host.entries(Scope::All, after, limit)?;
        debug_assert!(entries.len() <= limit);
        let mut affordable = 0;
        while affordable < entries.len() && bytes_left > 0 {
            bytes_left = bytes_left.saturating_sub(bytes_of(&entries[affordable]));
            affordable += 1;
        }
        let is_drained = entries.len() < limit && affordable == entries.len();
        entries.truncate(affordable);
        rows_left -= entries.len() as u64;
        after = entries.last().map(|entry| entry.id);

        let mut edit = Edit::begin(index, host)?;
        edit.flush(&entries)?;
        // Searches lose less by more segments than by a backlog, so that is indexed first.
        let is_backlog = entries.len() as u64 > usual_rows;
        let ratio = if is_backlog { BULK_MERGE_RATIO } else { MERGE_RATIO };
        let usual_effort = index.tuning.merge_step + ratio * edit.record_segments(is_backlog)?;
        let effort = usual_effort * policy::urgency(&edit.manifest) / 100;
        let is_patient = is_backlog || edit.manifest.backfill.is_some();
        let pace = match () {
            () if is_patient => Pace::Patient,
            () if host.keeps_deleted_chunks()? => Pace::Sparing,
            () => Pace::Eager,
        };
        merging::advance(&mut edit, effort, pace)?;
        edit.publish(is_drained, effort)?;
        index.estimate.set(is_drained.then(Written::default));
        if is_drained || rows_left == 0 || bytes_left == 0 {
            return Ok(());
        }
    }
}

/// Whether an entry may stand for any number of rows.
pub(super) fn fans_out(index: &Indexer, entry: &Entry) -> bool {
    let Change::Watched { watch, .. } = entry.change else { return false };
    index.definition().watch.get(watch).is_some_and(|watch| watch.query.is_some())
}

/// The text that an entry counts as. A batch is a segment that waits, and makes a flush due.
pub(super) fn bytes_of(entry: &Entry) -> u64 {
    match entry.change {
        Change::Key { bytes, .. } => bytes.into(),
        Change::Watched { .. } => 0,
        Change::Batch(_) => FLUSH_BYTES,
    }
}
