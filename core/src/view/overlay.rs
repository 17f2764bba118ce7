//! The queue, laid over the stored segments: queued keys are hidden there, and their current rows
//! indexed in memory. It grows by layers, so a search after a write pays only for that write.

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::state::{Freshness, Stored};
use super::{Batch, Page, SegmentView, Sink, batches_in, build_rows, hide_keys, keys_of};
use crate::host::{Change, Entry, EntryId, Host, Scope};
use crate::index::Index;
use crate::store::File;
use crate::{Error, Key, Result, limits};

/// Layers are indexed again as one once they have this many times the keys of the largest.
const FAN_IN: usize = 8;
/// Indexing a row costs about as much as one more segment adds to this many searches.
const READS_PER_ROW: u64 = 16;

#[derive(Clone, Default)]
pub(super) struct Overlay {
    batches: Vec<(u64, File)>,
    suppressed: Vec<Key>,
    /// Whether queued keys are hidden, and their rows left out.
    only_hides: bool,
    /// The entries that the layers reflect, and the keys that each led to.
    seen: HashMap<EntryId, SmallVec<[Key; 1]>>,
    /// How many rows of an unfinished backfill the first layer holds.
    backfill_rows: usize,
    /// The stored segments with the batches and the backfill's rest, then sets of keys, oldest first.
    layers: Vec<Layer>,
    /// [`Index::reads`] when the last layer was made.
    reads: u64,
}

#[derive(Clone)]
struct Layer {
    keys: Vec<Key>,
    /// All segments, once this layer is applied.
    segments: Vec<SegmentView>,
}

impl Overlay {
    pub fn segments(&self) -> &[SegmentView] {
        self.layers.last().map_or(&[], |layer| &layer.segments)
    }

    pub fn has_layers_to_join(&self) -> bool {
        self.layers.len() > 2
    }

    /// Comes to reflect the queue, and tells whether that changed anything.
    /// After an error the overlay must be dropped.
    pub fn update(
        &mut self,
        index: &Index,
        host: &dyn Host,
        stored: &Stored,
        freshness: Freshness,
    ) -> Result<bool> {
        let is_exact = freshness == Freshness::Exact;
        let is_limited = is_exact && stored.is_left_to_workers(index);
        let entries = if is_limited {
            read_backlog(index, host)?
        } else {
            host.entries(Scope::All, None, usize::MAX)?
        };
        let (batches, suppressed) = (batches_in(&entries)?, host.suppressed()?);
        // A queue that waits for a flush is no backlog, and no one would expect its rows to be missing.
        let only_hides = !is_exact
            && (index.definition().is_manual() || entries.len() >= 2 * index.tuning.flush_rows);
        let kept = entries.iter().filter(|entry| self.seen.contains_key(&entry.id)).count();
        let has_lost_entries = kept < self.seen.len();
        let restarts = self.layers.is_empty()
            || batches != self.batches
            || suppressed != self.suppressed
            || only_hides != self.only_hides
            || (only_hides && has_lost_entries);
        if restarts {
            *self = Self { batches, suppressed, only_hides, ..Self::default() };
            let mut segments = stored.segments.clone();
            hide_keys(&mut segments, host, &self.suppressed)?;
            for &(_, record) in &self.batches {
                Batch::read(index, host, record)?.apply(index, host, &mut segments)?;
            }
            if is_exact {
                self.add_backfill(index, host, stored, &mut segments)?;
            }
            self.layers.push(Layer { keys: Vec::new(), segments });
        }
        let mut keys = if has_lost_entries { self.forget_all_but(&entries) } else { Vec::new() };
        self.take_in(index, host, entries, &mut keys)?;
        // In the middle of a write the result is not kept, so joining would be work done every time.
        let kept = match host.is_settled() {
            true => self.layers_to_keep(keys.len(), index.reads.get() - self.reads),
            false => self.layers.len(),
        };
        if keys.is_empty() && kept + 1 >= self.layers.len() {
            return Ok(restarts);
        }
        if is_limited && self.is_over(index.tuning.backlog_rows) {
            return Err(Error::Backlog);
        }
        keys.extend(self.layers.drain(kept..).flat_map(|layer| layer.keys));
        self.reads = index.reads.get();
        keys.sort();
        keys.dedup();
        let mut segments = self.segments().to_vec();
        hide_keys(&mut segments, host, &keys)?;
        if !only_hides {
            segments.extend(build_rows(index, host, Some(&keys), Some(&segments), Sink::Memory)?);
        }
        self.layers.push(Layer { keys, segments });
        Ok(true)
    }

    /// How many layers stay beneath a new one of so many `keys`. The rest join it: each costs every
    /// search a little, so they are kept fewer the more `reads` there are between writes.
    fn layers_to_keep(&self, mut keys: usize, reads: u64) -> usize {
        let mut kept = self.layers.len();
        for (at, layer) in self.layers.iter().enumerate().skip(1).rev() {
            keys += layer.keys.len();
            let joining = (self.layers.len() - at) as u64;
            if FAN_IN * layer.keys.len() <= keys || READS_PER_ROW * keys as u64 <= reads * joining {
                kept = at;
            }
        }
        kept
    }

    /// Indexes the rows that a backfill has yet to reach, if they are few enough.
    fn add_backfill(
        &mut self,
        index: &Index,
        host: &dyn Host,
        stored: &Stored,
        segments: &mut Vec<SegmentView>,
    ) -> Result<()> {
        let Some(backfill) = stored.manifest.backfill.as_ref() else { return Ok(()) };
        let (backfill, most) = (backfill.in_order_of(host), index.tuning.backlog_rows as u64);
        let rows = backfill.count_rest(host, most + 1)?;
        if rows > most {
            return Err(Error::Backlog);
        }
        let mut page = Page::default();
        for range in backfill.ranges() {
            if page.read_range(host, range, limits::BACKLOG_BYTES)?.is_some() {
                return Err(Error::Backlog);
            }
        }
        hide_keys(segments, host, &page.sort())?;
        segments.extend(page.build(index, host, Some(segments))?);
        self.backfill_rows = rows as usize;
        Ok(())
    }

    /// Whether more than `most` rows wait.
    fn is_over(&self, most: usize) -> bool {
        let (keys, room) = (self.seen.values().flatten(), most.saturating_sub(self.backfill_rows));
        keys.clone().count() > room && keys.collect::<HashSet<_>>().len() > room
    }

    /// Gives the keys of entries that have gone, as they do in a rollback.
    fn forget_all_but(&mut self, entries: &[Entry]) -> Vec<Key> {
        let present: HashSet<EntryId> = entries.iter().map(|entry| entry.id).collect();
        self.seen.extract_if(|id, _| !present.contains(id)).flat_map(|(_, keys)| keys).collect()
    }

    /// Adds the keys of new entries to `keys`.
    fn take_in(
        &mut self,
        index: &Index,
        host: &dyn Host,
        entries: Vec<Entry>,
        keys: &mut Vec<Key>,
    ) -> Result<()> {
        for entry in entries {
            if !self.seen.contains_key(&entry.id) {
                let mut own = SmallVec::new();
                keys_of(index, host, &entry.change, &mut |key| own.push(key))?;
                keys.extend(own.iter().cloned());
                self.seen.insert(entry.id, own);
            }
        }
        Ok(())
    }
}

/// The whole queue, unless its start already shows that too much waits.
fn read_backlog(index: &Index, host: &dyn Host) -> Result<Vec<Entry>> {
    let most = index.tuning.backlog_rows;
    let (mut entries, mut keys, mut bytes) = (Vec::<Entry>::new(), HashSet::new(), 0);
    loop {
        let page = host.entries(Scope::All, entries.last().map(|entry| entry.id), most + 1)?;
        for entry in &page {
            match &entry.change {
                Change::Key { key, bytes: size } if keys.insert(key.clone()) => {
                    bytes += *size as usize;
                }
                Change::Watched { watch, values }
                    if index.definition().watch.get(*watch).is_some_and(|w| w.query.is_none()) =>
                {
                    keys.insert(values.clone());
                }
                _ => {}
            }
        }
        if keys.len() > most || bytes > limits::BACKLOG_BYTES {
            return Err(Error::Backlog);
        }
        let is_last = page.len() <= most;
        entries.extend(page);
        if is_last {
            return Ok(entries);
        }
    }
}
