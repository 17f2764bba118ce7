//! The smallest keys of the rows that hold a completion.

use std::ops::ControlFlow;

use crate::storage::searcher::Keys;
use crate::storage::searcher::RowId;
use crate::{Key, Result};

/// How many keys come with a completion.
const KEYS: usize = 5;

/// Collects the smallest keys of one completion. Where a segment's rows are in order of key, only its
/// first few are needed.
pub(super) struct SmallestKeys<'a> {
    reader: Keys<'a>,
    /// In order.
    smallest: Vec<Key>,
    /// A segment, and the ordinal of one of its keys that is too large.
    too_large: Option<(usize, u32)>,
}

impl<'a> SmallestKeys<'a> {
    pub fn new(reader: Keys<'a>) -> Self {
        Self { reader, smallest: Vec::new(), too_large: None }
    }

    /// Takes a live row if it `holds` the completion, which is asked only if its key is small enough.
    /// Breaks when no later row of this segment can be among the smallest.
    pub fn offer(
        &mut self,
        id: RowId,
        holds: impl FnOnce() -> Result<bool>,
    ) -> Result<ControlFlow<()>> {
        let ordinal = self.reader.ordinal_of(id)?;
        if self.too_large.is_some_and(|(segment, least)| segment == id.segment && least <= ordinal)
        {
            return Ok(ControlFlow::Continue(()));
        }
        let key = self.reader.of(id)?;
        let at = self.smallest.iter().rposition(|other| *other < key).map_or(0, |below| below + 1);
        if at < KEYS {
            if !holds()? {
                return Ok(ControlFlow::Continue(()));
            }
            self.smallest.truncate(KEYS - 1);
            self.smallest.reserve_exact(KEYS - self.smallest.len());
            self.smallest.insert(at, key);
        }
        if at + 1 >= KEYS {
            if self.reader.are_in_order(id.segment) {
                return Ok(ControlFlow::Break(()));
            }
            self.too_large = Some((id.segment, ordinal));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Whether any row of a segment could be among the smallest.
    pub fn has_room_in(&mut self, segment: usize) -> Result<bool> {
        let Some(last) = self.smallest.get(KEYS - 1) else { return Ok(true) };
        Ok(self.reader.least_in(segment)? < *last)
    }

    /// Returns the keys in order, and is then ready for another completion.
    pub fn take(&mut self) -> Vec<Key> {
        self.too_large = None;
        std::mem::take(&mut self.smallest)
    }
}
