//! Keeps the manifest and its segments open for a connection, reading only what has changed.

use std::rc::Rc;

use hashbrown::HashSet;

use super::Indexer;
use crate::common::limits;
use crate::host::{EntryId, KeyRange, ReadHost, Scope};
use crate::schema::Schema;
use crate::storage::manifest::{Manifest, StoredSegment};
use crate::storage::records::BatchEntry;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::Segment;
use crate::writing::changes::{Batch, batches_in, distinct_keys};
use crate::{Error, Key, Result};

/// The manifest, and its segments opened.
#[derive(Clone)]
pub(crate) struct Stored {
    version: Version,
    /// The schema by which the segments were built, and more must be.
    pub schema: Rc<Schema>,
    pub manifest: Rc<Manifest>,
    pub segments: Vec<LiveSegment>,
}

/// Tells one state of the storage from another.
#[derive(Clone, PartialEq)]
enum Version {
    Manifest(Vec<u8>),
    /// There is no manifest, and this is the queue's first entry. While that stays, nothing has been
    /// flushed, so [`check_all_queued`] need not read the table again.
    Blank(Option<EntryId>),
}

impl Stored {
    /// Whether commits leave rows for `inlay_work`, so that any number of them may be waiting.
    pub fn is_left_to_workers(&self, index: &Indexer) -> bool {
        index.definition().is_manual() || self.manifest.backfill.is_some()
    }
}

impl Indexer {
    /// The manifest as `host` sees it. Only what has changed since the last call is read.
    pub fn stored(&self, host: &dyn ReadHost) -> Result<Stored> {
        let version = match host.manifest()? {
            Some(bytes) => Version::Manifest(bytes),
            None => Version::Blank(host.entries(Scope::All, None, 1)?.first().map(|e| e.id)),
        };
        if let Some(stored) = &*self.stored.borrow()
            && stored.version == version
            && version != Version::Blank(None)
        {
            self.has_lost_manifest.set(false);
            return Ok(stored.clone());
        }
        let manifest = match &version {
            Version::Manifest(bytes) => {
                self.has_lost_manifest.set(false);
                Manifest::decode(bytes, self.layout())?
            }
            Version::Blank(_) => {
                let checked = check_all_queued(self, host);
                self.has_lost_manifest.set(matches!(checked, Err(Error::Damaged(_))));
                checked?;
                Manifest::new(self.new_schema())
            }
        };
        self.dependents.release_segments();
        let earlier = self.stored.take().map(|stored| stored.segments).unwrap_or_default();
        let segments = open_segments(self, host, &manifest, earlier)?;
        let schema = self.schema(manifest.rules).clone();
        let stored = Stored { version, schema, manifest: Rc::new(manifest), segments };
        self.stored.replace(Some(stored.clone()));
        Ok(stored)
    }

    /// Whether the whole source is within the limits on the rows that a search indexes for itself.
    pub fn fits_a_backlog(&self, host: &dyn ReadHost) -> Result<bool> {
        let most = self.tuning.backlog_rows as u64;
        if host.count_range(&KeyRange::default(), most + 1)?.rows > most {
            return Ok(false);
        }
        let mut bytes = 0;
        let scanned = host.scan(&mut |row| {
            bytes += row.bytes();
            if bytes < limits::BACKLOG_BYTES { Ok(()) } else { Err(Error::Backlog) }
        });
        match scanned {
            Err(Error::Backlog) => Ok(false),
            scanned => scanned.map(|()| true),
        }
    }

    /// Drops all that is cached of the storage, which is about to be replaced.
    pub fn forget(&self) {
        self.stored.take();
        self.dependents.clear();
    }
}

/// Opens a manifest's segments. Those among `earlier` keep what they have cached.
fn open_segments(
    index: &Indexer,
    host: &dyn ReadHost,
    manifest: &Manifest,
    mut earlier: Vec<LiveSegment>,
) -> Result<Vec<LiveSegment>> {
    let open = |stored: &StoredSegment| {
        let at = earlier.iter().position(|live| live.segment.meta.id() == stored.meta.id());
        let (segment, deleted) = match at.map(|at| earlier.swap_remove(at)) {
            Some(live) => (live.segment, Some(live.deleted)),
            None => (Segment::new(stored.meta.clone(), None, &index.cache), None),
        };
        let deleted = stored.deletions.load(host, stored.meta.parts.rows, deleted)?;
        let lengths = stored.live_lengths().into();
        Ok(LiveSegment { segment, deleted, hidden: Rc::default(), lengths })
    };
    manifest.segments.iter().map(open).collect()
}

/// Storage without a manifest is right only if every row came through the triggers since, as
/// after a restore of the schema alone.
fn check_all_queued(index: &Indexer, host: &dyn ReadHost) -> Result<()> {
    let entries = host.entries(Scope::All, None, usize::MAX)?;
    let mut queued: HashSet<Key> =
        distinct_keys(index.definition(), host, &entries)?.into_iter().collect();
    for BatchEntry { record, .. } in batches_in(&entries)? {
        queued.extend(Batch::read(index.layout(), host, record)?.keys);
    }
    host.scan(&mut |row| match queued.contains(&row.key) {
        true => Ok(()),
        false => Err(Error::damaged("its table has rows, but it has no manifest")),
    })
}
