//! Everything that changes a stored index. Each change is one [`Edit`] of the manifest, made under
//! the upkeep lock, which one transaction at a time holds until it ends.
//!
//! | Module | Describes |
//! | --- | --- |
//! | [`commit`] | what a transaction does as it ends, and when it waits |
//! | [`flush`] | how queued rows become a segment |
//! | [`hand_over`] | how a large write indexes its rows without the lock |
//! | [`work`] | how any number of workers share a backfill or a long queue |
//! | [`policy`], [`merging`] | which segments merge, and how a merge is spread over commits |
//! | [`recovery`] | how changes that no trigger recorded are found |
//!
//! This file has the changes that take the whole index at once.

mod commit;
mod edit;
mod flush;
mod hand_over;
mod job;
mod merging;
mod policy;
pub(crate) mod recovery;
mod shares;
pub(crate) mod work;

use std::collections::BTreeMap;

pub(crate) use self::commit::{at_commit, may_be_due};
use self::edit::Edit;
use self::flush::MERGE_RATIO;
pub(crate) use self::flush::flush_all;
use self::policy::Pace;
use crate::common::budget::{self, Budget};
use crate::host::Scope;
use crate::host::WriteHost;
use crate::schema::Schema;
use crate::storage::manifest::{Backfill, Journal, Manifest, StoredSegment};
use crate::storage::searcher::LiveSegment;
use crate::writing::indexer::{Indexer, Sink, build_rows};
use crate::{Error, Key, Result};

/// Indexes these rows again, each as the try with the given number. The queue must be empty.
pub(crate) fn retry(
    index: &Indexer,
    host: &dyn WriteHost,
    rows: &BTreeMap<Key, u32>,
) -> Result<()> {
    let mut edit = Edit::begin(index, host)?;
    edit.retry(rows)?;
    let effort = index.tuning.merge_step + MERGE_RATIO * edit.record_segments(false)?;
    merging::advance(&mut edit, effort, Pace::Patient)?;
    edit.publish(true, effort)
}

/// Flushes the whole queue and merges everything into one segment.
pub(crate) fn optimize(index: &Indexer, host: &dyn WriteHost) -> Result<()> {
    while index.stored(host)?.manifest.backfill.is_some() {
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
pub(crate) fn rebuild(index: &Indexer, host: &dyn WriteHost, build: Build) -> Result<()> {
    index.forget();
    let mut manifest = Manifest::new(index.new_schema());
    let readable = host.manifest()?.and_then(|bytes| Manifest::decode(&bytes, index.layout()).ok());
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
pub(crate) fn start_backfill(index: &Indexer, host: &dyn WriteHost) -> Result<()> {
    fill(index, host, Manifest::new(index.new_schema()), Build::Later)
}

/// Empties a generation, to be filled again by the current rules. Its queue stays as it is.
pub(crate) fn restart_backfill(index: &Indexer, host: &dyn WriteHost) -> Result<()> {
    let (old, mut manifest) = (index.stored(host)?.manifest, Manifest::new(index.new_schema()));
    manifest.discard(old.files());
    manifest.garbage.extend(old.garbage.iter().cloned());
    manifest.journal = Journal::new()?;
    manifest.backfill = Backfill::start(index.definition(), host)?;
    host.publish(&manifest.encode()?, &[], false)
}

/// Indexes the source or plans its backfill, empties the queue, and stores `manifest`.
fn fill(index: &Indexer, host: &dyn WriteHost, mut manifest: Manifest, build: Build) -> Result<()> {
    manifest.journal = Journal::new()?;
    match build {
        Build::Later => manifest.backfill = Backfill::start(index.definition(), host)?,
        Build::Now => {
            manifest.segments = as_stored(&build_rows(
                (index, index.new_schema()),
                host,
                None,
                Some(&[]),
                Sink::Stored(host),
            )?);
        }
    }
    let consumed: Vec<_> =
        host.entries(Scope::All, None, usize::MAX)?.iter().map(|entry| entry.id).collect();
    host.publish(&manifest.encode()?, &consumed, true)?;
    if manifest.segments.len() > 1 && budget::build_bytes() < Budget::DEFAULT_BYTES {
        // Little memory should make a build take longer, and not every search after it.
        let mut edit = Edit::begin(index, host)?;
        merging::merge_neighbours(&mut edit)?;
        edit.publish(true, u64::MAX)?;
    }
    Ok(())
}

/// Gives an index that has stored nothing yet these segments, merged into one.
pub(crate) fn publish_compact(
    index: &Indexer,
    host: &dyn WriteHost,
    schema: &Schema,
    segments: &[LiveSegment],
) -> Result<()> {
    let mut manifest = Manifest::new(schema);
    manifest.segments = as_stored(segments);
    host.publish(&manifest.encode()?, &[], true)?;
    optimize(index, host)
}

fn as_stored(segments: &[LiveSegment]) -> Vec<StoredSegment> {
    segments.iter().map(|live| StoredSegment::new(live.segment.meta.clone())).collect()
}

/// Leaves the files of a generation that is gone for upkeep to delete.
pub(crate) fn inherit_garbage(
    index: &Indexer,
    host: &dyn WriteHost,
    manifest: &[u8],
) -> Result<()> {
    // What a damaged manifest named is lost until the next rebuild.
    let Ok(gone) = Manifest::decode_any(manifest) else {
        return Ok(());
    };
    let mut edit = Edit::begin(index, host)?;
    edit.manifest.discard(gone.files());
    edit.manifest.garbage.extend(gone.garbage);
    edit.publish(false, 0)
}
