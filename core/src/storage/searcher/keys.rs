//! From the rows of a [`Searcher`] to their keys, and back.

use super::{LiveSegment, Searcher};
use crate::host::ReadHost;
use crate::storage::segment::keys::KeyReader;
use crate::{Key, Result};

/// A row of a [`Searcher`]: the position of its segment there, and its number in that segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowId {
    pub segment: usize,
    pub row: u32,
}

/// Opens each segment's keys when they are first needed.
pub(crate) struct Keys<'a> {
    segments: &'a [LiveSegment],
    host: &'a dyn ReadHost,
    readers: Vec<Option<KeyReader<'a>>>,
}

impl Searcher {
    pub fn keys<'a>(&'a self, host: &'a dyn ReadHost) -> Keys<'a> {
        Keys { segments: &self.segments, host, readers: Vec::new() }
    }
}

impl<'a> Keys<'a> {
    pub fn of(&mut self, id: RowId) -> Result<Key> {
        self.reader(id.segment).key(id.row)
    }

    /// The ordinal of a row's key in its segment.
    pub fn ordinal_of(&mut self, id: RowId) -> Result<u32> {
        self.reader(id.segment).ordinal_of(id.row)
    }

    /// The least key of a segment, live or not.
    pub fn least_in(&mut self, segment: usize) -> Result<Key> {
        self.reader(segment).sorted.key(0)
    }

    /// Whether a segment's live rows are in order of key.
    pub fn are_in_order(&self, segment: usize) -> bool {
        self.segments[segment].reader(self.host).range.is_in_key_order
    }

    /// The live row with this key.
    pub fn find(&mut self, key: &Key) -> Result<Option<RowId>> {
        for (segment, live) in self.segments.iter().enumerate() {
            if let Some(row) = self.reader(segment).find(key)?.filter(|&row| live.is_live(row)) {
                return Ok(Some(RowId { segment, row }));
            }
        }
        Ok(None)
    }

    fn reader(&mut self, segment: usize) -> &mut KeyReader<'a> {
        debug_assert!(segment < self.segments.len());
        if self.readers.len() <= segment {
            self.readers.resize_with(segment + 1, || None);
        }
        self.readers[segment]
            .get_or_insert_with(|| KeyReader::new(&self.segments[segment].reader(self.host)))
    }
}
