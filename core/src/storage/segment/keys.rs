//! A segment's keys, in ascending order. A row's number is its key's ordinal, except in an index of
//! tenants. There the last two of [`Parts::columns`] lead from each row to its key's ordinal, and back.

use serde::{Deserialize, Serialize};

use super::{FIRST_FIELD_COLUMN, Parts, SegmentReader};
use crate::storage::file::FileWriter;
use crate::storage::file::column::{Column, ColumnReader, ColumnWriter};
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::{Tree, TreeCursor, TreeReader, TreeWriter};
pub(crate) use crate::storage::records::Keys;
use crate::{Error, Key, Result};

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

impl Parts {
    /// Each row's key's ordinal, and each ordinal's row, if those differ.
    pub fn key_columns(&self) -> Option<[Column; 2]> {
        self.columns.get(FIRST_FIELD_COLUMN + self.total_lengths.len()..)?.try_into().ok()
    }
}

/// Gives rows numbers that compare as their keys do, within the range of a segment's reader.
pub(crate) struct KeyOrder<'a>(Option<ColumnReader<'a>>);

impl<'a> KeyOrder<'a> {
    pub fn new(segment: &SegmentReader<'a>) -> Self {
        let columns = segment.meta.parts.key_columns().filter(|_| !segment.range.is_in_key_order);
        Self(columns.map(|[ordinals, _]| segment.column(ordinals)))
    }

    /// Whether those numbers are the rows' own.
    pub fn is_row_order(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn of(&mut self, row: u32) -> Result<u32> {
        self.0.as_mut().map_or(Ok(row), |ordinals| Ok(ordinals.get(row.into())? as u32))
    }
}

/// Leads from rows to keys and back, fastest in ascending order of key.
pub(crate) struct KeyReader<'a> {
    pub sorted: SortedKeys<'a>,
    /// The readers of [`Parts::key_columns`].
    columns: Option<Box<[ColumnReader<'a>; 2]>>,
    rows: u32,
}

impl<'a> KeyReader<'a> {
    pub fn new(segment: &SegmentReader<'a>) -> Self {
        let columns = segment.meta.parts.key_columns();
        let columns = columns.map(|both| both.map(|column| segment.column(column)).into());
        Self { sorted: SortedKeys::new(segment), columns, rows: segment.rows() }
    }

    /// The ordinal of a row's key.
    pub fn ordinal_of(&mut self, row: u32) -> Result<u32> {
        self.through(0, row)
    }

    /// The row whose key has this ordinal.
    pub fn row_at(&mut self, ordinal: u32) -> Result<u32> {
        self.through(1, ordinal)
    }

    #[inline]
    fn through(&mut self, column: usize, number: u32) -> Result<u32> {
        let Some(columns) = &mut self.columns else { return Ok(number) };
        let other = columns[column].get(number.into())?.try_into().ok();
        other.filter(|&other| other < self.rows).ok_or_else(|| Error::damaged("a key has no row"))
    }

    pub fn key(&mut self, row: u32) -> Result<Key> {
        let ordinal = self.ordinal_of(row)?;
        self.sorted.key(ordinal)
    }

    /// How many keys are below this one, or if it `is_counted`, not above it.
    pub fn count_below(&mut self, key: &Key, is_counted: bool) -> Result<u32> {
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            let own = self.sorted.key(middle)?;
            if own < *key || (is_counted && own == *key) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// The row with this key, deleted or not.
    pub fn find(&mut self, key: &Key) -> Result<Option<u32>> {
        self.sorted.find(key)?.map(|ordinal| self.row_at(ordinal)).transpose()
    }

    /// [`KeyReader::find`] for the bytes of each of some ascending keys, in one pass.
    pub fn find_each(&mut self, ascending: &[&[u8]]) -> Result<Vec<Option<u32>>> {
        let ordinals = self.sorted.find_each(ascending)?.into_iter();
        ordinals.map(|found| found.map(|ordinal| self.row_at(ordinal)).transpose()).collect()
    }
}

/// Leads from ordinals to keys and back.
pub(crate) enum SortedKeys<'a> {
    Integers { first: i64, last: i64, rows: u32, skipped: ColumnReader<'a> },
    Any(TreeReader<'a>, TreeCursor<'a>),
}

impl<'a> SortedKeys<'a> {
    fn new(segment: &SegmentReader<'a>) -> Self {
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

    pub fn key(&mut self, ordinal: u32) -> Result<Key> {
        match self {
            Self::Integers { first, skipped, .. } => {
                let distance = skipped.get(ordinal.into())?.wrapping_add(ordinal.into());
                Ok(Key::from_integer(first.wrapping_add_unsigned(distance)))
            }
            Self::Any(_, cursor) => Ok(Key::from_bytes(cursor.move_to(ordinal)?.key())),
        }
    }

    fn find_each(&mut self, ascending: &[&[u8]]) -> Result<Vec<Option<u32>>> {
        let Self::Any(tree, _) = self else {
            return ascending.iter().map(|key| self.find(&Key::from_bytes(key))).collect();
        };
        let mut cursor = ForwardCursor::new(*tree)?;
        ascending.iter().map(|key| Ok(cursor.find(key)?.then(|| cursor.ordinal()))).collect()
    }

    fn find(&mut self, key: &Key) -> Result<Option<u32>> {
        let (first, last, rows, skipped) = match self {
            Self::Any(tree, _) => return Ok(tree.search(key.as_bytes())?.ok()),
            Self::Integers { first, last, rows, skipped } => {
                (*first, *last, u64::from(*rows), skipped)
            }
        };
        let Some(key) = key.as_integer().filter(|key| (first..=last).contains(key)) else {
            return Ok(None);
        };
        // The ordinal lies between `distance - gaps` and `distance`, so few gaps make a short search.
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
