//! Turns queue entries into segments. A flush stores them; the overlay keeps them in memory.

use serde::{Deserialize, Serialize};

use super::SegmentView;
use crate::build::Builder;
use crate::effort::Effort;
use crate::host::{Change, Chunks, Entry, Host, Row};
use crate::index::Index;
use crate::segment::{Segment, SegmentMeta};
use crate::store::{self, File, MemoryChunks};
use crate::{Key, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sink {
    Stored,
    Memory,
}

/// Segments that a large write built without the upkeep lock, for the next flush to adopt.
///
/// The writer held the locks of these rows until it committed. So of two batches that share a key
/// the later saw the earlier, and a key entry for a later change is visible only with the batch:
/// applying batches in order, and then key entries, always ends at the current row.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// The keys that it covers, deleted ones too, in order.
    pub keys: Vec<Key>,
    pub segments: Vec<SegmentMeta>,
}

/// The batches among `entries` in the order to apply them: each one's turn, and its record.
pub(crate) fn batches_in(entries: &[Entry]) -> Result<Vec<(u64, File)>> {
    let decode = |entry: &Entry| match &entry.change {
        Change::Batch(bytes) => Some(store::decode::<(u64, File)>(bytes)),
        Change::Key { .. } => None,
    };
    let mut batches = entries.iter().filter_map(decode).collect::<Result<Vec<_>>>()?;
    batches.sort_by_key(|(turn, _)| *turn);
    Ok(batches)
}

impl Batch {
    pub fn read(index: &Index, host: &dyn Host, record: File) -> Result<Self> {
        let batch: Self = store::read_record(host, record)?;
        batch.segments.iter().try_for_each(|segment| segment.check(&index.layout))?;
        Ok(batch)
    }

    /// Replaces whatever `segments` hold under this batch's keys.
    pub fn apply(
        self,
        index: &Index,
        host: &dyn Host,
        segments: &mut Vec<SegmentView>,
    ) -> Result<()> {
        super::hide_keys(segments, host, &self.keys)?;
        let open = |meta| SegmentView::whole(Segment::new(meta, None, &index.cache));
        segments.extend(self.segments.into_iter().map(open));
        Ok(())
    }
}

/// The keys among `entries`, in order.
pub(crate) fn distinct_keys(entries: &[Entry]) -> Vec<Key> {
    let key = |entry: &Entry| match &entry.change {
        Change::Key { key, .. } => Some(key.clone()),
        Change::Batch(_) => None,
    };
    let mut keys: Vec<Key> = entries.iter().filter_map(key).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Indexes the current rows with these sorted keys, or every row. `others` is the rest of the
/// index, without those keys; `None` if other writers may be adding to it.
pub(crate) fn build_rows(
    index: &Index,
    host: &dyn Host,
    keys: Option<&[Key]>,
    others: Option<&[SegmentView]>,
    sink: Sink,
) -> Result<Vec<SegmentView>> {
    let effort = Effort::new(host);
    let (mut builder, mut segments) = (Builder::new(index), others.unwrap_or_default().to_vec());
    let first_new = segments.len();
    let mut cut = |builder: Builder<'_>| {
        let memory = (sink == Sink::Memory).then(MemoryChunks::default);
        let chunks: &dyn Chunks = memory.as_ref().map_or(host, |memory| memory);
        let meta = builder.finish(chunks, others.map(|_| &segments[..]), &effort)?;
        segments.push(SegmentView::whole(Segment::new(meta, memory, &index.cache)));
        Ok(())
    };
    let mut add = |row: Row<'_>| {
        builder.add(&row, &effort)?;
        if builder.bytes() < index.tuning.builder_bytes {
            return Ok(());
        }
        cut(std::mem::replace(&mut builder, Builder::new(index)))
    };
    match keys {
        Some([]) => {}
        Some(keys) => {
            // The host may return a row under a key that it deems equal, or the same row twice.
            let (mut taken, mut next) = (vec![false; keys.len()], 0);
            host.fetch(keys, &mut |row| {
                let at = if keys.get(next) == Some(&row.key) {
                    Ok(next)
                } else {
                    keys.binary_search(&row.key)
                };
                match at {
                    Ok(at) if !std::mem::replace(&mut taken[at], true) => {
                        next = at + 1;
                        add(row)
                    }
                    _ => Ok(()),
                }
            })?;
        }
        None => {
            // Only keys with a NULL in them can repeat.
            let mut unusable = hashbrown::HashSet::new();
            host.scan(&mut |row| match row.key.problem() {
                Some(_) if !unusable.insert(row.key.clone()) => Ok(()),
                _ => add(row),
            })?;
        }
    }
    if !builder.is_empty() {
        cut(builder)?;
    }
    Ok(segments.split_off(first_new))
}
