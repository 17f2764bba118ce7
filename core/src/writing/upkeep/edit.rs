//! One change to the manifest, made under the upkeep lock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::host::WriteHost;
use crate::host::{Entry, EntryId, Scope};
use crate::schema::Schema;
use crate::storage::manifest::{Manifest, StoredSegment};
use crate::storage::searcher::{LiveSegment, hide_keys};
use crate::storage::segment::Removed;
use crate::writing::changes::{Batch, batches_in, distinct_keys};
use crate::writing::indexer::{Cutter, Indexer, Sink};
use crate::{Key, Result};

/// An edit deletes one chunk of garbage for this much effort. Deleting may rewrite a page, so it is
/// rationed, but the same effort spent on merging makes less garbage than this.
const EFFORT_PER_DELETED_CHUNK: u64 = 1536;

/// It deletes this many chunks besides, since even a small edit replaces some files of one chunk.
const SMALL_FILES: u64 = 8;
/// Chunks deleted between two checks for a cancel.
const CHUNKS_AT_ONCE: u64 = 2048;

/// Its methods come in this order: any that change rows, [`Edit::record_segments`] if one did, any
/// merging, and [`Edit::publish`].
pub(super) struct Edit<'a> {
    pub index: &'a Indexer,
    pub host: &'a dyn WriteHost,
    schema: Rc<Schema>,
    pub manifest: Manifest,
    /// The segments as they were when the edit began, and those that the flush has added.
    /// Merges leave them as they are: they hold the same live rows either way.
    pub segments: Vec<LiveSegment>,
    consumed: Vec<EntryId>,
    /// The keys that this edit has brought up to date, for the journal.
    renewed: Vec<Key>,
    has_batches_left: bool,
}

impl<'a> Edit<'a> {
    pub fn begin(index: &'a Indexer, host: &'a dyn WriteHost) -> Result<Self> {
        let stored = index.stored(host)?;
        Ok(Self {
            index,
            host,
            schema: stored.schema,
            manifest: Rc::unwrap_or_clone(stored.manifest),
            segments: stored.segments,
            consumed: Vec::new(),
            renewed: Vec::new(),
            has_batches_left: true,
        })
    }

    /// Applies every waiting batch, then the keys among `entries`.
    pub fn flush(&mut self, entries: &[Entry]) -> Result<()> {
        let keys = distinct_keys(self.index.definition(), self.host, entries)?;
        self.apply_batches()?;
        self.reread(&keys, |_| 1)?;
        self.consume(entries.iter().map(|entry| entry.id), keys);
        Ok(())
    }

    /// Indexes rows again, each as the try with the given number.
    pub fn retry(&mut self, rows: &BTreeMap<Key, u32>) -> Result<()> {
        let keys: Vec<Key> = rows.keys().cloned().collect();
        self.apply_batches()?;
        self.reread(&keys, |key| rows[key])?;
        self.consume([], keys);
        Ok(())
    }

    /// Takes entries off the queue, now that their `keys` are up to date.
    pub fn consume(&mut self, entries: impl IntoIterator<Item = EntryId>, keys: Vec<Key>) {
        self.consumed.extend(entries);
        self.renewed.extend(keys);
    }

    /// The keys that have been brought up to date since `turn`, if that is still known.
    pub fn renewed_since(&mut self, turn: u64) -> Result<Option<Vec<Key>>> {
        self.apply_batches()?;
        let keys = self.manifest.journal.since(self.host, turn)?;
        Ok(keys.map(|keys| [keys, self.renewed.clone()].concat()))
    }

    /// Adopts the batches that wait, once. Any row that this edit reads is at least as new as theirs,
    /// so they must be applied first.
    fn apply_batches(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.has_batches_left) {
            return Ok(());
        }
        let entries = self.host.entries(Scope::Batches, None, usize::MAX)?;
        for entry in batches_in(&entries)? {
            let batch = Batch::read(self.index.layout(), self.host, entry.record)?;
            self.renewed.extend(batch.keys.iter().cloned());
            if entry.rules()? == self.manifest.rules {
                batch.apply(&self.index.cache, self.host, &mut self.segments)?;
            } else {
                // Its writer ran an older release, or saw the index before that was started over.
                self.manifest.discard(batch.segments.iter().flat_map(|meta| meta.files.all()));
                self.reread(&batch.keys, |_| 1)?;
            }
            self.manifest.discard([entry.record]);
        }
        self.consumed.extend(entries.iter().map(|entry| entry.id));
        Ok(())
    }

    /// Replaces the rows with these sorted keys by their current ones.
    fn reread(&mut self, keys: &[Key], attempt: impl Fn(&Key) -> u32) -> Result<()> {
        hide_keys(&mut self.segments, self.host, keys)?;
        let mut cutter = Cutter::new(
            (self.index, &self.schema),
            self.host,
            Some(&self.segments),
            Sink::Stored(self.host),
        );
        cutter.add_keys(keys, attempt)?;
        self.segments.extend(cutter.finish()?);
        Ok(())
    }

    /// Enters the new segments and the hidden rows in the manifest, once, before any merging.
    /// Returns the bytes of those segments.
    pub fn record_segments(&mut self, is_bulk: bool) -> Result<u64> {
        let host = self.host;
        debug_assert!(self.manifest.segments.len() <= self.segments.len());
        let added = &self.segments[self.manifest.segments.len()..];
        let written = added.iter().map(|live| live.segment.meta.bytes()).sum();
        let stored = |live: &LiveSegment| StoredSegment::new(live.segment.meta.clone());
        self.manifest
            .segments
            .extend(added.iter().map(|live| StoredSegment { is_bulk, ..stored(live) }));
        let mut replaced = Vec::new();
        for (stored, live) in self.manifest.segments.iter_mut().zip(&self.segments) {
            debug_assert_eq!(stored.meta.id(), live.segment.meta.id());
            if live.hidden.len() > 0 {
                stored.deletions.add(
                    host,
                    &live.reader(host),
                    live.hidden.rows(),
                    &mut replaced,
                )?;
            }
        }
        self.manifest.discard(replaced);
        Ok(written)
    }

    /// Takes a segment out of the index.
    pub fn remove(&mut self, id: u64) {
        if let Some(at) = self.manifest.segments.iter().position(|segment| segment.meta.id() == id)
        {
            let segment = self.manifest.segments.remove(at);
            self.manifest.discard(segment.files());
        }
    }

    /// The rows of a segment that are deleted, this edit's included.
    pub fn deleted_rows(&self, segment: &StoredSegment) -> Result<Rc<Removed>> {
        let earlier = self.segments.iter().find(|live| live.segment.meta.id() == segment.meta.id());
        segment.deletions.load(
            self.host,
            segment.meta.parts.rows,
            earlier.map(|live| live.deleted.clone()),
        )
    }

    /// Deletes as much garbage as `effort` pays for, and stores the manifest. `is_drained` says that
    /// the edit has consumed every entry that it can see.
    pub fn publish(mut self, is_drained: bool, effort: u64) -> Result<()> {
        // While rows wait, workers and readers may hold copies of them, and need the journal.
        let rows_wait = !is_drained || self.manifest.backfill.is_some();
        let forgotten = self.manifest.journal.note(self.host, &self.renewed, rows_wait)?;
        self.manifest.discard(forgotten);
        self.consumed.sort_unstable();
        self.consumed.dedup();
        let mut chunks_left = effort.div_ceil(EFFORT_PER_DELETED_CHUNK) + effort.min(SMALL_FILES);
        let is_being_read = |ids: &mut Range<i64>| self.index.cache.is_being_read(ids);
        let spared: Vec<_> = self.manifest.garbage.extract_if(.., is_being_read).collect();
        while chunks_left > 0
            && let Some(ids) = self.manifest.garbage.pop()
        {
            let end = ids.end.min(ids.start.saturating_add(chunks_left.min(CHUNKS_AT_ONCE) as i64));
            self.host.delete_chunks(ids.start..end)?;
            chunks_left -= end.abs_diff(ids.start).min(chunks_left);
            if end < ids.end {
                self.manifest.garbage.push(end..ids.end);
                self.host.check_interrupt()?;
            }
        }
        self.manifest.garbage.extend(spared);
        self.host.publish(&self.manifest.encode()?, &self.consumed, is_drained)
    }
}
