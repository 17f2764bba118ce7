//! Everything that changes a stored index: flushing the queue, merging, and deleting old files.

mod edit;
mod gauge;
mod job;
mod merging;
mod policy;
pub(crate) mod work;

use std::collections::BTreeMap;

use self::edit::Edit;
pub(crate) use self::gauge::Gauge;
use self::policy::Pace;
use crate::host::{Change, Entry, Host, Scope};
use crate::index::{Index, Written};
use crate::manifest::{Backfill, Journal, Manifest, StoredSegment};
use crate::store;
use crate::view::{Batch, SegmentView, Sink, batches_in, build_rows, distinct_keys};
use crate::{Error, Key, Result};

/// A commit flushes once the queued rows hold this much text, however few they are.
const FLUSH_BYTES: u64 = 64 << 10;
/// A write of so many rows is worth a flush by itself.
const LARGE_WRITE_ROWS: u64 = 32;
/// How much of a backlog left by others one commit takes on.
const BACKLOG_ROWS: u64 = 1024;
const BACKLOG_BYTES: u64 = 512 << 10;
/// Entries read at a time, which bounds a flush's memory.
const PAGE_ENTRIES: u64 = 1 << 20;
/// A write behind a view waits a millisecond for the lock for this many rows, up to so many times.
const ROWS_PER_WAIT: u64 = 50;
const MOST_WAITS: u64 = 5000;
/// A flush merges this many times what it wrote, and more while segments pile up.
const MERGE_RATIO: u64 = 8;
/// The same for bulk segments, which are merged many at a time.
const BULK_MERGE_RATIO: u64 = 3;

/// Whether a commit should call [`at_commit`]. Reads nothing.
pub(crate) fn may_be_due(index: &Index, written: Written, turn: u64) -> bool {
    let queued = index.gauge.add(written, turn);
    let may_fan_out = index.definition().watch.iter().any(|watch| watch.query.is_some());
    let may_be_long = queued.is_none_or(|queued| fills_a_flush(index, queued));
    !index.definition().is_manual() && (may_be_long || may_fan_out || is_large(index, written))
}

fn is_large(index: &Index, written: Written) -> bool {
    written.rows >= LARGE_WRITE_ROWS || fills_a_flush(index, written)
}

fn fills_a_flush(index: &Index, queued: Written) -> bool {
    queued.rows >= index.tuning.flush_rows as u64 || queued.bytes >= FLUSH_BYTES
}

/// The upkeep that a transaction owes as it commits.
pub(crate) fn at_commit(index: &Index, host: &dyn Host, written: Written) -> Result<()> {
    index.gauge.set(None);
    // Finding that again would read the whole queue, which grows until the repair.
    if index.definition().is_manual()
        || (index.views.has_lost_manifest.get() && host.manifest()?.is_none())
    {
        return Ok(());
    }
    let is_large = is_large(index, written);
    if !is_large && let Some(queued) = short_queue(index, host)? {
        index.gauge.set(Some(queued));
        return Ok(());
    }
    host.check_attached()?;
    // A writer holds the locks of a table's rows, and so can hand them over, but of no view's.
    if is_large && index.definition().is_view() {
        wait_for_lock(host, written.rows)?;
    }
    if !host.try_lock()? {
        // Whoever has the lock is most likely flushing, and needs a while.
        let rows = index.tuning.flush_rows as u64 * 3 / 4;
        index.gauge.set(Some(Written { rows, bytes: FLUSH_BYTES * 3 / 4 }));
        return if is_large && !index.definition().is_view() {
            hand_over(index, host)
        } else {
            Ok(())
        };
    }
    drain(index, host, written)
}

/// Gives another flush time to end, rather than leave these rows for every reader to index. The wait
/// is of the order of what writing them took, and cannot deadlock.
fn wait_for_lock(host: &dyn Host, rows: u64) -> Result<()> {
    for _ in 0..(rows / ROWS_PER_WAIT).min(MOST_WAITS) {
        if host.try_lock()? {
            break;
        }
        host.check_interrupt()?;
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Ok(())
}

/// Flushes as much of the queue as was `written` and a little more, and merges in proportion.
fn drain(index: &Index, host: &dyn Host, written: Written) -> Result<()> {
    // An update may queue two keys.
    let quota = |own: u64, more: u64| own.saturating_mul(2).saturating_add(more);
    let usual_rows = quota(written.rows, 2 * index.tuning.flush_rows as u64);
    let (mut rows_left, mut bytes_left) =
        (quota(written.rows, BACKLOG_ROWS), quota(written.bytes, BACKLOG_BYTES));
    let mut after = None;
    loop {
        let limit = rows_left.min(PAGE_ENTRIES) as usize;
        let mut entries = host.entries(Scope::All, after, limit)?;
        let mut is_drained = entries.len() < limit;
        let affordable = entries.iter().take_while(|entry| {
            let is_affordable = bytes_left > 0;
            bytes_left = bytes_left.saturating_sub(bytes_of(entry));
            is_affordable
        });
        let affordable = affordable.count();
        is_drained &= affordable == entries.len();
        entries.truncate(affordable);
        (rows_left, after) =
            (rows_left - entries.len() as u64, entries.last().map(|entry| entry.id));

        let mut edit = Edit::begin(index, host)?;
        edit.flush(&entries)?;
        // When writers outrun the flushes, searches lose less by more segments than by a backlog.
        let is_behind = entries.len() as u64 > usual_rows;
        let ratio = if is_behind { BULK_MERGE_RATIO } else { MERGE_RATIO };
        let usual = index.tuning.merge_step + ratio * edit.settle(is_behind)?;
        let effort = usual * policy::urgency(&edit.manifest) / 100;
        let is_patient = is_behind || edit.manifest.backfill.is_some();
        let pace = if is_patient { Pace::Patient } else { Pace::Eager };
        merging::advance(&mut edit, effort, pace)?;
        edit.publish(is_drained, effort)?;
        index.gauge.set(is_drained.then(Written::default));
        if is_drained || rows_left == 0 || bytes_left == 0 {
            return Ok(());
        }
    }
}

/// What the queue holds, unless that is enough for a flush.
fn short_queue(index: &Index, host: &dyn Host) -> Result<Option<Written>> {
    let entries = host.entries(Scope::All, None, index.tuning.flush_rows)?;
    let queued = Written { rows: entries.len() as u64, bytes: entries.iter().map(bytes_of).sum() };
    let is_due = fills_a_flush(index, queued) || entries.iter().any(|entry| fans_out(index, entry));
    Ok((!is_due).then_some(queued))
}

/// Whether an entry may stand for any number of rows.
fn fans_out(index: &Index, entry: &Entry) -> bool {
    let Change::Watched { watch, .. } = entry.change else { return false };
    index.definition().watch.get(watch).is_some_and(|watch| watch.query.is_some())
}

fn bytes_of(entry: &Entry) -> u64 {
    match entry.change {
        Change::Key { bytes, .. } => bytes.into(),
        Change::Watched { .. } => 0,
        Change::Batch(_) => FLUSH_BYTES,
    }
}

/// Indexes this transaction's own rows without the lock, so that readers need not.
fn hand_over(index: &Index, host: &dyn Host) -> Result<()> {
    let batches = batches_in(&host.entries(Scope::Batches, None, usize::MAX)?)?;
    let mut after = None;
    for turn in batches.last().map_or(0, |(turn, _)| turn + 1).. {
        let entries = host.entries(Scope::Own, after, PAGE_ENTRIES as usize)?;
        let Some(last) = entries.last() else { break };
        after = Some(last.id);
        let keys = distinct_keys(index, host, &entries)?;
        let segments = build_rows(index, host, Some(&keys), None, Sink::Stored)?;
        let segments = segments.iter().map(|view| view.segment.meta.clone()).collect();
        let record = store::write_record(host, &Batch { keys, segments })?;
        let consumed: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        host.hand_over(&store::encode(&(turn, record))?, &consumed)?;
    }
    Ok(())
}

pub(crate) fn flush_all(index: &Index, host: &dyn Host) -> Result<()> {
    drain(index, host, Written { rows: u64::MAX, bytes: u64::MAX })
}

/// Indexes these rows again, each as the try with the given number. The queue must be empty.
pub(crate) fn retry(index: &Index, host: &dyn Host, rows: &BTreeMap<Key, u32>) -> Result<()> {
    let mut edit = Edit::begin(index, host)?;
    edit.retry(rows)?;
    let effort = index.tuning.merge_step + MERGE_RATIO * edit.settle(false)?;
    merging::advance(&mut edit, effort, Pace::Patient)?;
    edit.publish(true, effort)
}

/// Flushes the whole queue and merges everything into one segment.
pub(crate) fn optimize(index: &Index, host: &dyn Host) -> Result<()> {
    while index.views.stored(index, host)?.manifest.backfill.is_some() {
        work::backfill_under_lock(index, host)?;
    }
    flush_all(index, host)?;
    let mut edit = Edit::begin(index, host)?;
    merging::merge_all(&mut edit)?;
    if edit.manifest.garbage.iter().any(|ids| index.cache.is_being_read(ids)) {
        let message = "a search of this index is still open on this connection, so its deleted rows \
                       cannot be erased; finish or close it first";
        return Err(Error::Invalid(message.into()));
    }
    edit.publish(true, u64::MAX)
}

/// The option `build`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Build {
    #[default]
    Now,
    /// Leaves the rows to `inlay_work`.
    Later,
}

/// Replaces whatever is stored, sound or not, by an index of the source as it is.
pub(crate) fn rebuild(index: &Index, host: &dyn Host, build: Build) -> Result<()> {
    index.views.clear();
    let mut manifest = Manifest::new(index.layout.clone());
    let readable = host.manifest()?.and_then(|bytes| Manifest::decode(&bytes, &index.layout).ok());
    if let Some(old) = readable {
        manifest.discard(old.files());
        manifest.garbage.extend(old.garbage);
    }
    if !manifest.garbage.iter().any(|ids| index.cache.is_being_read(ids)) {
        manifest.garbage.clear();
        host.delete_chunks(0..i64::MAX)?;
    }
    fill(index, host, manifest, build)
}

/// Starts a generation that has stored nothing yet. It may share its chunks' table.
pub(crate) fn start_backfill(index: &Index, host: &dyn Host) -> Result<()> {
    fill(index, host, Manifest::new(index.layout.clone()), Build::Later)
}

fn fill(index: &Index, host: &dyn Host, mut manifest: Manifest, build: Build) -> Result<()> {
    manifest.journal = Journal::new()?;
    match build {
        Build::Later => manifest.backfill = Backfill::start(index.definition(), host)?,
        Build::Now => {
            manifest.segments = as_stored(&build_rows(index, host, None, Some(&[]), Sink::Stored)?);
        }
    }
    let consumed: Vec<_> =
        host.entries(Scope::All, None, usize::MAX)?.iter().map(|entry| entry.id).collect();
    host.publish(&manifest.encode()?, &consumed, true)
}

/// Makes an index that has stored nothing yet one segment of these.
pub(crate) fn publish_compact(
    index: &Index,
    host: &dyn Host,
    segments: &[SegmentView],
) -> Result<()> {
    let mut manifest = Manifest::new(index.layout.clone());
    manifest.segments = as_stored(segments);
    host.publish(&manifest.encode()?, &[], true)?;
    optimize(index, host)
}

fn as_stored(segments: &[SegmentView]) -> Vec<StoredSegment> {
    segments.iter().map(|view| StoredSegment::new(view.segment.meta.clone())).collect()
}

/// Leaves the files of a generation that is gone for upkeep to delete.
pub(crate) fn inherit_garbage(index: &Index, host: &dyn Host, manifest: &[u8]) -> Result<()> {
    // What a damaged manifest named is lost until the next rebuild.
    let Ok(gone) = Manifest::unseal(manifest).and_then(store::decode::<Manifest>) else {
        return Ok(());
    };
    let mut edit = Edit::begin(index, host)?;
    edit.manifest.discard(gone.files());
    edit.manifest.garbage.extend(gone.garbage);
    edit.publish(false, 0)
}
