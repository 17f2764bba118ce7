//! Makes the stored segments current for one connection, by indexing the pending rows in memory.
//!
//! A key is *pending* if it has an entry in the queue, or lies where a backfill has yet to read.
//! The overlay has two parts, and each key is live in at most one segment of them:
//!
//! - the *base*: the stored segments and the batches that wait, with the pending keys hidden;
//! - the *layers*: segments in memory, with the pending keys' current rows.
//!
//! Indexing rows is the costly part, so a row stays in its layer until its key becomes *dirty*:
//!
//! | Event | Dirty keys |
//! | --- | --- |
//! | an entry or a batch comes or goes | its keys |
//! | the manifest changes | those in its journal, for which a flush may have taken entries that this connection never saw |
//! | it changes, and the journal does not reach back | all, but those whose rows this transaction has locked |
//! | a write may have been undone | those read in the middle of it, when a change may not have had its entry yet |
//!
//! [`Overlay::update`] notes those events, and then works off what they leave to do: it reads the
//! queue, scans the backfill, builds the base, and indexes the dirty keys. Each stage goes in
//! pieces, and records a piece only once it is complete. So the overlay is valid whenever the host
//! is called, and a search that is cancelled leaves the rest of the work to the next.

mod backfill_scan;
mod cache;
mod layers;
mod pending;
mod queue_copy;

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use self::backfill_scan::BackfillScan;
pub(crate) use self::cache::{Freshness, Overlays};
use self::layers::MOST_ROWS;
use self::pending::PendingKeys;
use self::queue_copy::QueueCopy;
use crate::common::{budget, limits};
use crate::host::{ALL_ENTRIES, EntryId, QueueChanges, ReadHost};
use crate::schema::Schema;
use crate::storage::manifest::Manifest;
use crate::storage::searcher::{LiveSegment, Searcher, hide_keys};
use crate::storage::segment::keys::KeyReader;
use crate::writing::changes::Batch;
use crate::writing::indexer::{Indexer, Sink, Stored, build_rows};
use crate::{CAN_WRITE, Error, Key, Result};

/// Keys hidden in a new base at a time.
const HIDDEN_AT_ONCE: usize = 16_384;

#[derive(Default)]
struct Overlay {
    /// The manifest and the host's bookmark when events were last noted.
    manifest: Option<Rc<Manifest>>,
    bookmark: Option<Box<dyn Any>>,
    queue: QueueCopy,
    backfill: BackfillScan,
    pending: PendingKeys,
    /// The keys of each batch that the base has, or had when it was dropped.
    batches: BTreeMap<EntryId, Vec<Key>>,
    base: Option<Base>,
    layers: Vec<LiveSegment>,
    /// Whether pending keys are hidden, and their rows left out.
    only_hides: bool,
    /// The most rows to merge, once a merge of more has been cancelled.
    merge_limit: Option<usize>,
    /// [`Indexer::reads`] when the last layer was made.
    reads: u64,
    /// The result of the last update, until a segment changes.
    result: Option<Rc<Searcher>>,
}

struct Base {
    segments: Vec<LiveSegment>,
    suppressed: Vec<Key>,
    /// The clean keys that have yet to be hidden, in order. Dirty ones are hidden as they are read.
    unhidden: Vec<Key>,
}

/// Which of the layers' rows outlive a change of the manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Survivors<J> {
    /// All but those of the keys in this part of the journal.
    AllBut(J),
    /// Those that this transaction has locked.
    Locked,
    None,
}

/// `journal` has the keys flushed since the earlier manifest, if they are known.
fn decide_survivors<J>(is_large: bool, journal: Option<J>, has_locked: bool) -> Survivors<J> {
    match journal {
        Some(keys) if is_large => Survivors::AllBut(keys),
        None if is_large && has_locked => Survivors::Locked,
        _ => Survivors::None,
    }
}

/// What becomes of all that was read in the middle of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Provisional {
    /// The write may have been undone, with no entry to show it.
    Forget,
    Keep,
    /// The write has ended well, so each of its changes has an entry by now.
    Confirm,
}

fn decide_provisional(is_forward: bool, is_settled: bool) -> Provisional {
    match (is_forward, is_settled) {
        (false, _) => Provisional::Forget,
        (true, false) => Provisional::Keep,
        (true, true) => Provisional::Confirm,
    }
}

impl Overlay {
    pub fn result(&self) -> Option<&Rc<Searcher>> {
        self.result.as_ref()
    }

    pub fn has_layers_to_merge(&self) -> bool {
        self.layers.len() > 1
    }

    /// Lets go of the stored segments. The next update builds a new base.
    pub fn drop_base(&mut self) {
        (self.base, self.result) = (None, None);
    }

    /// Catches up with what `host` sees, and returns that.
    pub fn update(
        &mut self,
        index: &Indexer,
        host: &dyn ReadHost,
        stored: &Stored,
        freshness: Freshness,
    ) -> Result<Rc<Searcher>> {
        // No layer outlives the rules that built it.
        if self.manifest.as_ref().is_some_and(|known| known.rules != stored.manifest.rules) {
            *self = Self::default();
        }
        let is_exact = freshness == Freshness::Exact;
        let is_forward = self.note_events(index, host, stored, is_exact)?;
        self.read_queue(
            (index, &stored.schema),
            host,
            is_exact && stored.is_left_to_workers(index),
        )?;
        if CAN_WRITE {
            self.scan_backfill(host)?;
        } else if self.queue.len() > 0 || stored.manifest.backfill.is_some() {
            return Err(Error::only_reads());
        }
        // A queue that waits for a flush is no backlog, and no one would expect its rows to be missing.
        let only_hides = !is_exact
            && (index.definition().is_manual() || self.queue.len() >= 2 * index.tuning.flush_rows);
        self.update_base(index, host, stored, only_hides)?;
        if CAN_WRITE {
            // Rows that the next search must read again in any case are not worth merging.
            self.index_dirty_keys((index, &stored.schema), host, is_forward || host.is_settled())?;
        }
        if let Some(result) = &self.result {
            return Ok(result.clone());
        }
        let segments = self.segments(self.layers.len());
        let result = Searcher::new(stored.schema.clone(), segments, host)?;
        Ok(self.result.insert(Rc::new(result)).clone())
    }

    /// Marks what has become outdated or dirty, and returns [`QueueChanges::is_forward`].
    fn note_events(
        &mut self,
        index: &Indexer,
        host: &dyn ReadHost,
        stored: &Stored,
        is_exact: bool,
    ) -> Result<bool> {
        let QueueChanges { bookmark, changed, stack, locked, is_forward } =
            host.changes_since(self.bookmark.as_deref())?;
        if self.manifest.as_ref().is_some_and(|known| Rc::ptr_eq(known, &stored.manifest)) {
            let top = self.queue.changed_top(host, stack)?;
            self.queue.mark_outdated(changed.into_iter().chain([top]));
        } else {
            self.note_manifest(index, host, &stored.manifest, is_exact, locked)?;
        }
        self.bookmark = Some(bookmark);
        match decide_provisional(is_forward, host.is_settled()) {
            Provisional::Forget => {
                self.queue.forget_provisional(&mut self.pending);
                self.pending.forget_provisional();
                self.backfill.forget_provisional();
            }
            Provisional::Keep => {}
            Provisional::Confirm => {
                self.queue.provisional.clear();
                self.pending.confirm_provisional();
                self.backfill.is_provisional = false;
            }
        }
        Ok(is_forward)
    }

    fn note_manifest(
        &mut self,
        index: &Indexer,
        host: &dyn ReadHost,
        manifest: &Rc<Manifest>,
        is_exact: bool,
        locked: Range<EntryId>,
    ) -> Result<()> {
        let scan = match &manifest.backfill {
            Some(backfill) if is_exact => BackfillScan::new(index, host, backfill)?,
            _ => BackfillScan::default(),
        };
        // A few rows are indexed again sooner than the journal is read.
        let is_large = self.pending.len() > small_layer(index);
        let flushed = match &self.manifest {
            Some(earlier) if is_large => manifest.journal.since_state(host, &earlier.journal)?,
            _ => None,
        };

        let keeps_scan = flushed.is_some() && scan.ranges == self.backfill.ranges;
        let has_locked = self.queue.keys_within(locked.clone()).next().is_some();
        // Nothing from here on calls the host, so no error can leave the change half noted.
        match decide_survivors(is_large, flushed, has_locked) {
            Survivors::AllBut(keys) => {
                keys.into_iter().for_each(|key| self.pending.mark_flushed(key))
            }
            Survivors::Locked => {
                self.pending.mark_dirty_except(&self.queue.keys_within(locked).collect())
            }
            Survivors::None => *self = Self::default(),
        }
        if keeps_scan {
            self.backfill.rows = scan.rows;
        } else {
            self.pending.restart_backfill(!scan.ranges.is_empty());
            self.backfill = scan;
        }
        self.manifest = Some(manifest.clone());
        self.queue.mark_outdated([ALL_ENTRIES]);
        self.drop_base();
        Ok(())
    }

    /// If the queue `is_limited`, fails as soon as it is certain that too many rows wait.
    fn read_queue(
        &mut self,
        (index, schema): (&Indexer, &Schema),
        host: &dyn ReadHost,
        is_limited: bool,
    ) -> Result<()> {
        loop {
            let is_too_long = self.pending.queued + self.backfill.rows > index.tuning.backlog_rows
                || self.pending.queued_bytes > limits::BACKLOG_BYTES;
            if is_limited && is_too_long && self.queue.is_confirmed() {
                return Err(Error::Backlog);
            }
            if self.queue.is_current() {
                return Ok(());
            }
            self.queue.read_page(schema, host, &mut self.pending)?;
            if !self.queue.is_current() {
                host.check_interrupt()?;
                check_memory()?;
            }
        }
    }

    fn scan_backfill(&mut self, host: &dyn ReadHost) -> Result<()> {
        let outcome = self.backfill.finish(host, &mut self.pending);
        if outcome == Err(Error::Backlog) {
            // Rows may shrink or go, so the next search counts their text anew.
            *self = Self::default();
        }
        outcome
    }

    fn update_base(
        &mut self,
        index: &Indexer,
        host: &dyn ReadHost,
        stored: &Stored,
        only_hides: bool,
    ) -> Result<()> {
        if only_hides != self.only_hides {
            self.only_hides = only_hides;
            self.layers.clear();
            self.pending.mark_dirty_except(&Default::default());
            self.drop_base();
        }
        // A hidden row cannot be shown again, so a base that hides too much is built anew.
        let mut hides_too_much = only_hides && self.pending.has_lost_keys;
        for (_, keys) in self.batches.extract_if(.., |id, _| !self.queue.batches.contains_key(id)) {
            keys.iter().for_each(|key| self.pending.mark_dirty(key));
            hides_too_much = true;
        }
        if hides_too_much {
            self.drop_base();
        }
        let suppressed = host.suppressed()?;
        if self.base.as_ref().is_none_or(|base| base.suppressed != suppressed) {
            self.drop_base();
            self.base = Some(self.new_base(index, host, stored, suppressed)?);
        }
        self.apply_batches(index, host)?;
        while let Some(base) = &mut self.base
            && !base.unhidden.is_empty()
        {
            let start = base.unhidden.len().saturating_sub(HIDDEN_AT_ONCE);
            hide_keys(&mut base.segments, host, &base.unhidden[start..])?;
            base.unhidden.truncate(start);
        }
        Ok(())
    }

    /// Also takes out of the layers what a new base makes needless or invalid.
    fn new_base(
        &mut self,
        index: &Indexer,
        host: &dyn ReadHost,
        stored: &Stored,
        suppressed: Vec<Key>,
    ) -> Result<Base> {
        // The bounds of a counted layer's values hold only for the base that they were counted in.
        let is_counted = |layer: &LiveSegment| {
            layer.segment.meta.parts.is_counted && index.layout().value_fields > 0
        };
        for layer in self.layers.iter().filter(|layer| is_counted(layer)) {
            live_keys(layer, host)?.iter().for_each(|key| self.pending.mark_dirty(key));
        }
        self.layers.retain(|layer| !is_counted(layer));
        let needless = self.pending.needless();
        // They are dirty first, in case hiding them is cancelled and they are needed again.
        needless.iter().for_each(|key| self.pending.mark_dirty(key));
        hide_keys(&mut self.layers, host, &needless)?;
        self.pending.remove_needless();

        let mut segments = stored.segments.clone();
        hide_keys(&mut segments, host, &suppressed)?;
        self.batches.clear();
        Ok(Base { segments, suppressed, unhidden: self.pending.clean() })
    }

    /// Adds the new batches to the base. One that shares a key with a batch that is already there
    /// is the later of the two, because a batch is visible only with all that its writer saw.
    fn apply_batches(&mut self, index: &Indexer, host: &dyn ReadHost) -> Result<()> {
        let mut new: Vec<_> = self.queue.batches.iter().map(|(&id, &batch)| (id, batch)).collect();
        new.retain(|(id, _)| !self.batches.contains_key(id));
        new.sort_by_key(|(_, entry)| entry.turn);
        for (id, entry) in new {
            let batch = Batch::read(index.layout(), host, entry.record)?;
            let keys = batch.keys.clone();
            keys.iter().for_each(|key| self.pending.mark_dirty(key));
            self.release_result(index);
            // After an error there is no base, rather than one with half of a batch.
            let Some(mut base) = self.base.take() else { break };
            batch.apply(&index.cache, host, &mut base.segments)?;
            self.base = Some(base);
            self.batches.insert(id, keys);
        }
        Ok(())
    }

    fn index_dirty_keys(
        &mut self,
        (index, schema): (&Indexer, &Schema),
        host: &dyn ReadHost,
        may_merge: bool,
    ) -> Result<()> {
        let PendingKeys { queued, queued_bytes, .. } = self.pending;
        let first_piece = layers::first_piece(index.tuning.flush_rows, queued, queued_bytes);
        let mut piece = first_piece;
        while self.pending.dirty().len() > piece {
            self.add_layer((index, schema), host, piece, 0)?;
            piece = MOST_ROWS.min(2 * piece);
        }

        self.layers.retain(|layer| layer.live_rows() > 0);
        self.layers.sort_by_key(|layer| std::cmp::Reverse(layer.live_rows()));
        let sizes: Vec<usize> =
            self.layers.iter().map(|layer| layer.live_rows() as usize).collect();
        let (dirty, searches) = (self.pending.dirty().len(), index.reads.get() - self.reads);
        let limit = if may_merge { self.merge_limit.unwrap_or(MOST_ROWS) } else { 0 };
        let merged = layers::to_merge(&sizes, dirty, searches, limit);
        if dirty + merged == 0 {
            return Ok(());
        }
        // Merging is optional, so it must not make every search exceed a time limit. A host's error
        // may unwind past this function, so the limit is lowered beforehand.
        let earlier_limit = self.merge_limit;
        let merged_rows: usize = sizes[sizes.len() - merged..].iter().sum();
        if merged_rows > first_piece {
            self.merge_limit = Some(first_piece.max(merged_rows / 2));
        }
        self.add_layer((index, schema), host, dirty, merged)?;
        self.merge_limit = earlier_limit;
        Ok(())
    }

    /// Indexes the first `dirty` dirty keys, together with the rows of the last `merged` layers.
    fn add_layer(
        &mut self,
        (index, schema): (&Indexer, &Schema),
        host: &dyn ReadHost,
        dirty: usize,
        merged: usize,
    ) -> Result<()> {
        debug_assert!(dirty <= self.pending.dirty().len() && merged <= self.layers.len());
        self.release_result(index);
        let mut keys: Vec<Key> = self.pending.dirty().iter().take(dirty).cloned().collect();
        if let Some(base) = &mut self.base {
            hide_keys(&mut base.segments, host, &keys)?;
        }
        hide_keys(&mut self.layers, host, &keys)?;
        let kept = self.layers.len() - merged;
        for layer in &self.layers[kept..] {
            keys.extend(live_keys(layer, host)?);
        }
        keys.sort();
        if !self.only_hides {
            // Counting a layer's values in the whole index speeds up completion, but ties the layer
            // to this base. A large one is worth more for outliving it.
            let others = (keys.len() <= small_layer(index)).then(|| self.segments(kept));
            let new =
                build_rows((index, schema), host, Some(&keys), others.as_deref(), Sink::Memory)?;
            self.layers.splice(kept.., new);
        }
        self.pending.mark_read(keys, !host.is_settled());
        self.reads = index.reads.get();
        Ok(())
    }

    /// The base, and the first so many layers.
    fn segments(&self, layers: usize) -> Vec<LiveSegment> {
        let base = self.base.iter().flat_map(|base| &base.segments);
        base.chain(&self.layers[..layers]).cloned().collect()
    }

    /// With no other holder, the sets of hidden rows grow in place rather than being copied.
    fn release_result(&mut self, index: &Indexer) {
        self.result = None;
        index.dependents.release_searches();
    }
}

/// Fails if the system is short of memory. The overlay stays with the connection, so what it holds
/// does not count against the statement's budget.
fn check_memory() -> Result<()> {
    budget::allow(budget::used());
    budget::check()
}

/// The most rows that are cheap to index again after each flush.
fn small_layer(index: &Indexer) -> usize {
    2 * index.tuning.flush_rows
}

fn live_keys(layer: &LiveSegment, host: &dyn ReadHost) -> Result<Vec<Key>> {
    let mut keys = KeyReader::new(&layer.reader(host));
    let live = (0..layer.segment.meta.parts.rows).filter(|&row| layer.is_live(row));
    live.map(|row| keys.key(row)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_outlive_a_manifest_only_if_they_are_many_and_known_to_be_current() {
        // Whether the overlay is large, the journal, whether rows are locked, and the survivors.
        let cases = [
            (true, Some("keys"), false, Survivors::AllBut("keys")),
            (true, Some("keys"), true, Survivors::AllBut("keys")),
            (true, None, true, Survivors::Locked),
            (true, None, false, Survivors::None),
            (false, Some("keys"), true, Survivors::None),
            (false, None, true, Survivors::None),
        ];
        for (is_large, journal, has_locked, survivors) in cases {
            assert_eq!(decide_survivors(is_large, journal, has_locked), survivors);
        }
    }

    #[test]
    fn provisional_rows_are_confirmed_once_their_write_has_ended_well() {
        let cases = [
            (false, false, Provisional::Forget),
            (false, true, Provisional::Forget),
            (true, false, Provisional::Keep),
            (true, true, Provisional::Confirm),
        ];
        for (is_forward, is_settled, outcome) in cases {
            assert_eq!(decide_provisional(is_forward, is_settled), outcome);
        }
    }
}
