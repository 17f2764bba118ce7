//! The distinct values of a value field in one segment, or those at one [path](Path) of a JSON one.
//!
//! A path's values are a range of the stored dictionary. Here they lose their path and are numbered
//! from 0, so that filters, sorts and facets read them as they do a field of their own.

use std::borrow::Cow;
use std::ops::Range;

use super::values::ValueEntry;
use crate::storage::file::forward_cursor::{FEW_LOOKUPS, ForwardCursor};
use crate::storage::file::tree::{TreeCursor, TreeReader};
use crate::text::scalar::paths::Path;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct ValueDictionary<'a> {
    /// The whole field's, with the paths in its keys.
    pub stored: TreeReader<'a>,
    path: Option<Path>,
    window: Window,
}

/// Which stored entries are read, and how many bytes of their keys are the path.
#[derive(Clone, Copy)]
struct Window {
    first: u32,
    len: u32,
    path_bytes: usize,
}

impl Window {
    fn stored_ordinal(self, ordinal: u32) -> Result<u32> {
        (ordinal < self.len).then(|| self.first + ordinal).ok_or_else(malformed)
    }

    fn ordinal(self, stored: u32) -> u32 {
        stored.saturating_sub(self.first).min(self.len)
    }

    fn key(self, stored: &[u8]) -> &[u8] {
        stored.get(self.path_bytes..).unwrap_or_default()
    }

    #[inline]
    fn value(self, payload: &[u8]) -> Result<ValueEntry> {
        let stored = ValueEntry::parse(payload)?;
        let ordinal = stored.ordinal.checked_sub(self.first).ok_or_else(malformed)?;
        Ok(ValueEntry { ordinal, ..stored })
    }
}

#[cold]
fn malformed() -> Error {
    Error::damaged("a value outside its dictionary")
}

impl<'a> ValueDictionary<'a> {
    pub(super) fn new(stored: TreeReader<'a>, path: Option<Path>) -> Result<Self> {
        let (ordinals, path_bytes) = match &path {
            None => (0..stored.tree.len(), 0),
            Some(path) => (stored.prefix_range(path.as_bytes())?, path.as_bytes().len()),
        };
        let window = Window { first: ordinals.start, len: ordinals.len() as u32, path_bytes };
        Ok(Self { stored, path, window })
    }

    pub fn len(&self) -> u32 {
        self.window.len
    }

    /// For a path, the ordinals that its values are stored under.
    #[inline]
    pub fn ordinals_of_path(&self) -> Option<Range<u32>> {
        self.path.is_some().then(|| self.window.first..self.window.first + self.window.len)
    }

    fn stored_key<'k>(&self, key: &'k [u8]) -> Cow<'k, [u8]> {
        self.path.as_ref().map_or(key.into(), |path| [path.as_bytes(), key].concat().into())
    }

    pub fn find(&self, key: &[u8]) -> Result<Option<ValueEntry>> {
        let payload = self.stored.get(&self.stored_key(key))?;
        payload.map(|payload| self.window.value(&payload)).transpose()
    }

    /// Looks up each of the `ascending` keys, in one pass if they are many.
    pub fn find_each<'k>(
        &self,
        ascending: impl ExactSizeIterator<Item = &'k [u8]>,
    ) -> Result<Vec<Option<ValueEntry>>> {
        if ascending.len() <= FEW_LOOKUPS {
            return ascending.map(|key| self.find(key)).collect();
        }
        let mut forward = ForwardCursor::new(self.stored)?;
        let find = |key| {
            let is_found = forward.find(&self.stored_key(key))?;
            is_found.then(|| self.window.value(forward.payload())).transpose()
        };
        ascending.map(find).collect()
    }

    /// The ordinal of `key`, or else the ordinal that it would have.
    pub fn search(&self, key: &[u8]) -> Result<Result<u32, u32>> {
        let ordinal = |stored| self.window.ordinal(stored);
        Ok(self.stored.search(&self.stored_key(key))?.map(ordinal).map_err(ordinal))
    }

    /// The number of values below `key`.
    pub fn lower_bound(&self, key: &[u8]) -> Result<u32> {
        Ok(self.search(key)?.unwrap_or_else(|ordinal| ordinal))
    }

    /// The ordinals of the keys that start with `prefix`.
    pub fn prefix_range(&self, prefix: &[u8]) -> Result<Range<u32>> {
        let stored = self.stored.prefix_range(&self.stored_key(prefix))?;
        Ok(self.window.ordinal(stored.start)..self.window.ordinal(stored.end))
    }

    /// Call [`ValueCursor::move_to`] before reading a value.
    pub fn cursor(&self) -> ValueCursor<'a> {
        ValueCursor { stored: self.stored.cursor(0), window: self.window }
    }

    /// A cursor on the value at `ordinal`.
    pub fn entry(&self, ordinal: u32) -> Result<ValueCursor<'a>> {
        let mut cursor = self.cursor();
        cursor.move_to(ordinal)?;
        Ok(cursor)
    }

    /// Visits the key and the entry at each of the `ascending` ordinals.
    pub fn each_at(
        &self,
        ascending: &[u32],
        mut visit: impl FnMut(&[u8], ValueEntry) -> Result<()>,
    ) -> Result<()> {
        let window = self.window;
        let stored = ascending.iter().map(|&ordinal| window.stored_ordinal(ordinal));
        let stored = stored.collect::<Result<Vec<_>>>()?;
        self.stored.each_at(&stored, |key, payload| visit(window.key(key), window.value(payload)?))
    }
}

pub(crate) struct ValueCursor<'a> {
    stored: TreeCursor<'a>,
    window: Window,
}

impl ValueCursor<'_> {
    /// Moves to the value at `ordinal`, fastest if that is just ahead.
    pub fn move_to(&mut self, ordinal: u32) -> Result<&Self> {
        self.stored.move_to(self.window.stored_ordinal(ordinal)?)?;
        Ok(self)
    }

    pub fn key(&self) -> &[u8] {
        self.window.key(self.stored.key())
    }

    #[inline]
    pub fn value(&self) -> Result<ValueEntry> {
        self.window.value(self.stored.payload())
    }
}
