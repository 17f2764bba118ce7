//! A segment's keys, in ascending order: a row's number is its key's ordinal.

use serde::{Deserialize, Serialize};

use super::SegmentReader;
use crate::storage::file::FileWriter;
use crate::storage::file::column::{ColumnReader, ColumnWriter};
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::{Tree, TreeCursor, TreeReader, TreeWriter};
pub(crate) use crate::storage::records::Keys;
use crate::{Key, Result};

impl Default for Keys {
    fn default() -> Self {
        Self::Any(Tree::default())
    }
}

/// Writes the keys of a segment, which must be pushed in ascending order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum KeyWriter {
    Integers { first: Option<i64>, last: i64, skipped: ColumnWriter },
    Any(TreeWriter),
}

impl KeyWriter {
    /// `integers` is a lower and an upper bound on the keys, if all `rows` of them are integers.
    pub fn new(file: &FileWriter, integers: Option<(i64, i64)>, rows: u32) -> Self {
        let Some((least, most)) = integers else { return Self::Any(TreeWriter::default()) };
        let skipped = most.abs_diff(least).saturating_sub(rows.saturating_sub(1).into());
        Self::Integers { first: None, last: 0, skipped: ColumnWriter::new(file, skipped) }
    }

    pub fn push(&mut self, file: &mut FileWriter, key: &Key) {
        match self {
            Self::Integers { first, last, skipped } => {
                *last = key.as_integer().unwrap_or_default();
                let distance = last.abs_diff(*first.get_or_insert(*last));
                skipped.push(file, distance.wrapping_sub(skipped.len));
            }
            Self::Any(tree) => tree.push(file, key.as_bytes(), &[], &[]),
        }
    }

    pub fn finish(&mut self, file: &mut FileWriter) -> Keys {
        match self {
            Self::Integers { first, last, skipped } => Keys::Integers {
                first: first.unwrap_or_default(),
                last: *last,
                skipped: skipped.column(),
            },
            Self::Any(tree) => Keys::Any(tree.finish(file)),
        }
    }
}

/// Reads keys, fastest in ascending order.
pub(crate) enum KeyReader<'a> {
    Integers { first: i64, last: i64, rows: u32, skipped: ColumnReader<'a> },
    Any(TreeReader<'a>, TreeCursor<'a>),
}

impl<'a> KeyReader<'a> {
    pub fn new(segment: &SegmentReader<'a>) -> Self {
        match segment.meta.parts.keys {
            Keys::Integers { first, last, skipped } => Self::Integers {
                first,
                last,
                rows: segment.rows(),
                skipped: segment.column(skipped),
            },
            Keys::Any(tree) => Self::Any(segment.tree(tree), segment.tree(tree).cursor(0)),
        }
    }

    pub fn key(&mut self, row: u32) -> Result<Key> {
        match self {
            Self::Integers { first, skipped, .. } => {
                let distance = skipped.get(row.into())?.wrapping_add(row.into());
                Ok(Key::from_integer(first.wrapping_add_unsigned(distance)))
            }
            Self::Any(_, cursor) => Ok(Key::from_bytes(cursor.move_to(row)?.key())),
        }
    }

    /// [`KeyReader::find`] for the bytes of each of some ascending keys, in one pass.
    pub fn find_each(&mut self, ascending: &[&[u8]]) -> Result<Vec<Option<u32>>> {
        let Self::Any(tree, _) = self else {
            return ascending.iter().map(|key| self.find(&Key::from_bytes(key))).collect();
        };
        let mut cursor = ForwardCursor::new(*tree)?;
        ascending.iter().map(|key| Ok(cursor.find(key)?.then(|| cursor.ordinal()))).collect()
    }

    /// The row with this key, deleted or not.
    pub fn find(&mut self, key: &Key) -> Result<Option<u32>> {
        let (first, last, rows, skipped) = match self {
            Self::Any(tree, _) => return Ok(tree.search(key.as_bytes())?.ok()),
            Self::Integers { first, last, rows, skipped } => {
                (*first, *last, u64::from(*rows), skipped)
            }
        };
        let Some(key) = key.as_integer().filter(|key| (first..=last).contains(key)) else {
            return Ok(None);
        };
        // The row lies between `distance - gaps` and `distance`, so few gaps make a short search.
        let distance = key.abs_diff(first);
        let gaps = last.abs_diff(first).saturating_sub(rows.saturating_sub(1));
        let (mut low, mut high) =
            (distance.saturating_sub(gaps), rows.min(distance.saturating_add(1)));
        while low < high {
            let middle = low.midpoint(high);
            match skipped.get(middle)?.wrapping_add(middle).cmp(&distance) {
                std::cmp::Ordering::Equal => return Ok(Some(middle as u32)),
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Ok(None)
    }
}
