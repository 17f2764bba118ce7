//! The queue, laid over the stored segments: queued keys are hidden there, and their current rows
//! indexed in memory. It grows by layers, so a search after a write pays only for that write.

use hashbrown::{HashMap, HashSet};

use super::{Batch, SegmentView, Sink, batches_in, build_rows, hide_keys};
use crate::host::{Change, Entry, EntryId, Host};
use crate::index::Index;
use crate::store::File;
use crate::{Key, Result};

#[derive(Clone, Default)]
pub(super) struct Overlay {
    batches: Vec<(u64, File)>,
    /// The key entries that the layers reflect.
    seen: HashMap<EntryId, Key>,
    /// The stored segments with the batches applied, then ever smaller sets of keys.
    layers: Vec<Layer>,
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

    /// Comes to reflect `entries`, and tells whether that changed anything.
    /// After an error the overlay must be dropped.
    pub fn update(
        &mut self,
        index: &Index,
        host: &dyn Host,
        stored: &[SegmentView],
        entries: Vec<Entry>,
    ) -> Result<bool> {
        let batches = batches_in(&entries)?;
        let restarts = self.layers.is_empty() || batches != self.batches;
        if restarts {
            let mut segments = stored.to_vec();
            for &(_, record) in &batches {
                Batch::read(index, host, record)?.apply(index, host, &mut segments)?;
            }
            *self = Self {
                batches,
                seen: HashMap::new(),
                layers: vec![Layer { keys: Vec::new(), segments }],
            };
        }
        let mut keys = self.changed_keys(entries);
        if keys.is_empty() {
            return Ok(restarts);
        }
        while self.layers.len() > 1
            && let Some(layer) = self.layers.pop_if(|layer| layer.keys.len() < 2 * keys.len())
        {
            keys.extend(layer.keys);
        }
        keys.sort();
        keys.dedup();
        let mut segments = self.segments().to_vec();
        hide_keys(&mut segments, host, &keys)?;
        segments.extend(build_rows(index, host, Some(&keys), Some(&segments), Sink::Memory)?);
        self.layers.push(Layer { keys, segments });
        Ok(true)
    }

    /// The keys of new entries, and of entries that have gone, as they do in a rollback.
    fn changed_keys(&mut self, entries: Vec<Entry>) -> Vec<Key> {
        let mut keys = Vec::new();
        let kept = entries.iter().filter(|entry| self.seen.contains_key(&entry.id)).count();
        if kept < self.seen.len() {
            let present: HashSet<EntryId> = entries.iter().map(|entry| entry.id).collect();
            keys.extend(self.seen.extract_if(|id, _| !present.contains(id)).map(|(_, key)| key));
        }
        for entry in entries {
            if let Change::Key { key, .. } = entry.change {
                self.seen.entry(entry.id).or_insert_with(|| keys.push_mut(key).clone());
            }
        }
        keys
    }
}
