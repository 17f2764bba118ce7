//! One change to the manifest, made under the upkeep lock.

use std::rc::Rc;

use crate::Result;
use crate::host::{Entry, EntryId, Host, Scope};
use crate::index::Index;
use crate::manifest::{Manifest, StoredSegment};
use crate::segment::Removed;
use crate::view::{Batch, SegmentView, Sink, batches_in, build_rows, distinct_keys, hide_keys};

/// Deleting a chunk costs about as much as merging this many bytes.
const EFFORT_PER_DELETED_CHUNK: u64 = 512;

pub(super) struct Edit<'a> {
    pub index: &'a Index,
    pub host: &'a dyn Host,
    pub manifest: Manifest,
    /// The segments as they were when the edit began, and those that the flush has added.
    /// Merges leave them as they are: they hold the same live rows either way.
    pub segments: Vec<SegmentView>,
    consumed: Vec<EntryId>,
}

impl<'a> Edit<'a> {
    pub fn begin(index: &'a Index, host: &'a dyn Host) -> Result<Self> {
        let stored = index.views.stored(index, host)?;
        let manifest = Rc::unwrap_or_clone(stored.manifest);
        Ok(Self { index, host, manifest, segments: stored.segments, consumed: Vec::new() })
    }

    /// Applies every waiting batch, then the keys among `entries`. Returns the bytes written.
    pub fn flush(&mut self, entries: Vec<Entry>) -> Result<u64> {
        let (index, host) = (self.index, self.host);
        let batches = host.entries(Scope::Batches, None, usize::MAX)?;
        for (_, record) in batches_in(&batches)? {
            Batch::read(index, host, record)?.apply(index, host, &mut self.segments)?;
            self.manifest.discard([record]);
        }
        let keys = distinct_keys(&entries);
        self.consumed = entries.into_iter().chain(batches).map(|entry| entry.id).collect();
        self.consumed.sort_unstable();
        self.consumed.dedup();
        hide_keys(&mut self.segments, host, &keys)?;
        let built = build_rows(index, host, Some(&keys), Some(&self.segments), Sink::Stored)?;
        let written = built.iter().map(|view| view.segment.meta.bytes()).sum();
        self.segments.extend(built);

        let added = &self.segments[self.manifest.segments.len()..];
        self.manifest
            .segments
            .extend(added.iter().map(|view| StoredSegment::new(view.segment.meta.clone())));
        let mut replaced = Vec::new();
        for (stored, view) in self.manifest.segments.iter_mut().zip(&self.segments) {
            if view.hidden.len() > 0 {
                stored.deletions.add(&view.reader(host), view.hidden.rows(), &mut replaced)?;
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
        let earlier = self.segments.iter().find(|view| view.segment.meta.id() == segment.meta.id());
        segment.deletions.load(
            self.host,
            segment.meta.parts.rows,
            earlier.map(|view| view.deleted.clone()),
        )
    }

    /// Deletes as much garbage as `effort` pays for, and stores the manifest.
    pub fn publish(mut self, is_drained: bool, effort: u64) -> Result<()> {
        let mut chunks_left = if self.index.cache.has_readers() {
            0
        } else {
            effort.div_ceil(EFFORT_PER_DELETED_CHUNK)
        };
        while chunks_left > 0
            && let Some(ids) = self.manifest.garbage.pop()
        {
            // In pieces, to notice an interrupt.
            let end = ids.end.min(ids.start.saturating_add(chunks_left.min(2048) as i64));
            self.host.delete_chunks(ids.start..end)?;
            chunks_left -= end.abs_diff(ids.start).min(chunks_left);
            if end < ids.end {
                self.manifest.garbage.push(end..ids.end);
                self.host.check_interrupt()?;
            }
        }
        self.host.publish(&self.manifest.encode()?, &self.consumed, is_drained)
    }
}
