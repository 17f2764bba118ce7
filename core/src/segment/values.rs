//! One value field of a segment.
//!
//! - `dictionary`: each distinct [value](crate::scalar), numbered by its ordinal. The payload is
//!   varints for where its rows start in `rows`, and how many they are.
//! - `rows`: a column in the postings file: each value's rows, ascending.
//! - `ordinals`: a column of each row's values, ascending. If some row has not exactly one,
//!   `row_starts` says where each row's start, and where the last row's end.
//! - `starts`: the [texts](crate::scalar::search_text) that complete to each value, each with a
//!   `00` behind it; keys may repeat. The payload is a [`Start`].

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::SegmentReader;
use super::words::leading_bytes;
use crate::store::column::{Column, ColumnReader};
use crate::store::tree::{Rank, Tree, TreeReader, TreeWriter};
use crate::store::{FileWriter, varint};
use crate::{Error, Result, scalar};

/// The lanes of `starts`.
pub(crate) const TEXT_LANE: u8 = 0;
pub(crate) const NUMBER_AND_DATE_LANE: u8 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValuesMeta {
    pub dictionary: Tree,
    pub rows: Column,
    /// The length of `rows`, and of `ordinals`.
    pub entries: u64,
    pub ordinals: Column,
    pub row_starts: Option<Column>,
    pub starts: Tree,
    /// Whether any row's field was an array.
    pub has_arrays: bool,
}

/// What a text in `starts` leads to: varints for the ordinal, for twice the bound plus the lane,
/// and outside the text lane for the tie.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Start {
    pub ordinal: u32,
    /// Its count is a bound: how many live rows of the whole index held the value when this was
    /// written, or only of this segment if it is not [`counted`](super::Parts::is_counted).
    /// Later rows come with later bounds, so a value's highest bound is never below its count.
    pub rank: Rank,
}

impl Start {
    /// Ties go by the value's spelling, which for text is the order of the ordinals.
    pub fn new(ordinal: u32, key: &[u8], bound: u64) -> Self {
        let (lane, tie) = match key.first() {
            Some(&scalar::TEXT) => (TEXT_LANE, ordinal.into()),
            _ => (NUMBER_AND_DATE_LANE, leading_bytes(&scalar::spelling(key))),
        };
        Self { ordinal, rank: Rank { lane, count: bound, tie } }
    }

    /// The same value in a merged segment.
    pub fn moved(self, ordinal: u32, bound: u64) -> Self {
        let tie = if self.rank.lane == TEXT_LANE { ordinal.into() } else { self.rank.tie };
        Self { ordinal, rank: Rank { count: bound, tie, ..self.rank } }
    }

    pub fn parse(mut payload: &[u8]) -> Option<Self> {
        let (ordinal, bound) = (varint::take_u32(&mut payload)?, varint::take(&mut payload)?);
        let lane = (bound & 1) as u8;
        let tie = if lane == TEXT_LANE { ordinal.into() } else { varint::take(&mut payload)? };
        Some(Self { ordinal, rank: Rank { lane, count: bound >> 1, tie } })
    }

    /// `key` has its `00`.
    pub fn write(self, tree: &mut TreeWriter, file: &mut FileWriter, key: &[u8]) {
        let mut payload = Vec::with_capacity(16);
        varint::put(&mut payload, self.ordinal.into());
        varint::put(&mut payload, self.rank.count << 1 | u64::from(self.rank.lane));
        if self.rank.lane != TEXT_LANE {
            varint::put(&mut payload, self.rank.tie);
        }
        tree.push(file, key, &payload, &[self.rank]);
    }
}

pub(crate) fn write_value(
    tree: &mut TreeWriter,
    file: &mut FileWriter,
    key: &[u8],
    rows: Range<u64>,
) {
    let mut payload = Vec::with_capacity(16);
    varint::put(&mut payload, rows.start);
    varint::put(&mut payload, rows.end - rows.start);
    tree.push(file, key, &payload, &[]);
}

/// Where a value's rows are in [`ValuesMeta::rows`].
pub(crate) fn parse_value(mut payload: &[u8]) -> Result<Range<u64>> {
    let mut take = || {
        let start = varint::take(&mut payload)?;
        Some(start..start.checked_add(varint::take_u32(&mut payload)?.into())?)
    };
    take().ok_or_else(|| Error::damaged("a malformed value"))
}

pub(crate) struct ValuesReader<'a> {
    pub meta: &'a ValuesMeta,
    pub dictionary: TreeReader<'a>,
    pub rows: ColumnReader<'a>,
    ordinals: ColumnReader<'a>,
    row_starts: Option<ColumnReader<'a>>,
}

impl<'a> ValuesReader<'a> {
    pub fn new(segment: &SegmentReader<'a>, field: usize) -> Self {
        let meta = &segment.meta.parts.values[field];
        Self {
            meta,
            dictionary: segment.tree(meta.dictionary),
            rows: ColumnReader::new(segment.file(segment.meta.files.postings), meta.rows),
            ordinals: segment.column(meta.ordinals),
            row_starts: meta.row_starts.map(|column| segment.column(column)),
        }
    }

    /// Where the rows of a range of values are in [`ValuesMeta::rows`].
    pub fn entries_of(&self, ordinals: Range<u32>) -> Result<Range<u64>> {
        if ordinals.is_empty() {
            return Ok(0..0);
        }
        let of = |ordinal| parse_value(self.dictionary.entry(ordinal)?.payload());
        let first = of(ordinals.start)?;
        Ok(first.start..if ordinals.len() == 1 { first.end } else { of(ordinals.end - 1)?.end })
    }

    /// The first of a value's rows that are `wanted`, up to `most` of them.
    pub fn first_rows(
        &mut self,
        entries: Range<u64>,
        most: usize,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>> {
        let rows = entries.map(|entry| Ok(self.rows.get(entry)? as u32));
        rows.filter(|row| row.as_ref().map_or(true, |&row| wanted(row))).take(most).collect()
    }

    /// Visits a row's ordinals in order.
    #[inline]
    pub fn ordinals_of(&mut self, row: u32, mut visit: impl FnMut(u32)) -> Result<()> {
        let row = u64::from(row);
        let entries = match &mut self.row_starts {
            None => row..row + 1,
            Some(starts) => starts.get(row)?..starts.get(row + 1)?.min(self.meta.entries),
        };
        self.ordinals.for_range(entries, |ordinal| visit(ordinal as u32))
    }

    /// Visits the index in `ascending` of each row, with each of its ordinals.
    #[inline]
    pub fn for_each_ordinal(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(usize, u32),
    ) -> Result<()> {
        if self.row_starts.is_some() {
            return ascending
                .iter()
                .enumerate()
                .try_for_each(|(at, &row)| self.ordinals_of(row, |ordinal| visit(at, ordinal)));
        }
        let mut ordinals = [0; 512];
        for (batch, rows) in ascending.chunks(ordinals.len()).enumerate() {
            self.ordinals.gather(rows, &mut ordinals)?;
            (batch * ordinals.len()..)
                .zip(&ordinals[..rows.len()])
                .for_each(|(at, &ordinal)| visit(at, ordinal));
        }
        Ok(())
    }
}
