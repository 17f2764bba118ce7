//! One value field of a segment.
//!
//! - `dictionary`: each distinct [value](crate::text::scalar), numbered by its ordinal. The payload is
//!   varints for that ordinal, for where its rows start in `rows`, and for how many they are. In a
//!   `json value` field a [path](crate::text::scalar::paths) comes before each value, NULL under a
//!   key stands for an object or an array, and there are no `starts`.
//! - `rows`: a column in the postings file: each value's rows, ascending.
//! - `ordinals`: a column of each row's values, ascending. If some row has not exactly one,
//!   `row_starts` says where each row's start, and where the last row's end.
//! - `starts`: the [texts](crate::text::scalar::search_text) that complete to each value, each with a
//!   `00` after it; keys may repeat. The payload is a [`Start`].

use std::ops::Range;

use super::SegmentReader;
use super::value_dictionary::ValueDictionary;
use crate::schema::definition::ValueField;
use crate::storage::file::column::ColumnReader;
use crate::storage::file::tree::{Rank, Ranking, TreeReader, TreeWriter};
use crate::storage::file::{FileWriter, varint};
use crate::storage::records::Kinds;
pub(crate) use crate::storage::records::ValuesMeta;
use crate::text::scalar;
use crate::{Error, Result};

/// The [categories](Rank) in which `starts` is ranked. Texts break ties otherwise than numbers and
/// dates do, so each has its own.
pub(crate) const TEXT_CATEGORY: u8 = 0;
pub(crate) const NUMBER_AND_DATE_CATEGORY: u8 = 1;
/// Ordinals are read this many at a time.
pub(super) const GATHERED: usize = 256;
/// Reading this many entries of `rows` takes as long as finding one row's values at a path.
const ENTRIES_PER_SEARCH: u64 = 16;

/// The payload of a completion in `starts`: a varint for the value's ordinal, and one for twice the
/// bound plus the category.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Start {
    pub ordinal: u32,
    pub category: u8,
    /// How many live rows of the whole index held the value when this was written, or only of
    /// this segment if it is not [`counted`](super::Parts::is_counted). Later rows come with later
    /// bounds, so a value's highest bound is never below its count.
    pub bound: u64,
}

impl Start {
    pub fn new(ordinal: u32, key: &[u8], bound: u64) -> Self {
        Self {
            ordinal,
            category: if scalar::is_text(key) { TEXT_CATEGORY } else { NUMBER_AND_DATE_CATEGORY },
            bound,
        }
    }

    #[inline]
    pub fn parse(mut payload: &[u8]) -> Option<Self> {
        let (ordinal, bound) = (varint::take_u32(&mut payload)?, varint::take(&mut payload)?);
        Some(Self { ordinal, category: (bound & 1) as u8, bound: bound >> 1 })
    }

    /// Adds this completion to `tree`. `key` includes its final `00`, and `position` is the number
    /// of completions before it.
    pub fn write(self, tree: &mut TreeWriter, file: &mut FileWriter, key: &[u8], position: u32) {
        let mut payload = Vec::with_capacity(16);
        varint::put(&mut payload, self.ordinal.into());
        varint::put(&mut payload, self.bound << 1 | u64::from(self.category));
        tree.push(file, key, &payload, &[self.rank_at(position)]);
    }

    /// Ties go by spelling. For text that is the order of the dictionary; a number or a date has
    /// one start, its own spelling, so for those it is the order of the starts.
    #[inline]
    fn rank_at(self, position: u32) -> Rank {
        let tie = if self.category == TEXT_CATEGORY { self.ordinal } else { position };
        Rank { category: self.category, count: self.bound, tie: tie.into() }
    }
}

impl Ranking for Start {
    const READS_KEYS: bool = false;

    #[inline]
    fn rank(position: u32, _: &[u8], payload: &[u8], category: u8) -> Option<(Rank, u32)> {
        let start = Self::parse(payload).filter(|start| start.category == category)?;
        Some((start.rank_at(position), start.ordinal))
    }
}

/// A value's entry in the dictionary: its ordinal, and where its rows are.
#[derive(Debug, Clone)]
pub(crate) struct ValueEntry {
    pub ordinal: u32,
    /// Where its rows are in [`ValuesMeta::rows`].
    pub entries: Range<u64>,
}

impl ValueEntry {
    #[inline]
    pub fn parse(mut payload: &[u8]) -> Result<Self> {
        let mut take = || {
            let (ordinal, start) = (varint::take_u32(&mut payload)?, varint::take(&mut payload)?);
            let end = start.checked_add(varint::take_u32(&mut payload)?.into())?;
            Some(Self { ordinal, entries: start..end })
        };
        take()
            .filter(|value_entry| value_entry.ordinal < u32::MAX)
            .ok_or_else(|| Error::damaged("a malformed value"))
    }

    pub fn write(&self, tree: &mut TreeWriter, file: &mut FileWriter, key: &[u8]) {
        let mut payload = Vec::with_capacity(16);
        for number in [self.ordinal.into(), self.entries.start, self.rows()] {
            varint::put(&mut payload, number);
        }
        tree.push(file, key, &payload, &[]);
    }

    /// How many rows hold the value, deleted ones included.
    pub fn rows(&self) -> u64 {
        self.entries.end - self.entries.start
    }
}

/// Reads a value field in both directions: from a value to its rows, and from a row to its values,
/// like Lucene's sorted-set doc values.
pub(crate) struct ValuesReader<'a> {
    pub meta: &'a ValuesMeta,
    pub dictionary: ValueDictionary<'a>,
    pub rows: ColumnReader<'a>,
    ordinals: ColumnReader<'a>,
    row_starts: Option<ColumnReader<'a>>,
    /// A path's own, since those of `meta` are for a whole field.
    kinds: Option<Kinds>,
}

impl<'a> ValuesReader<'a> {
    pub fn new(segment: &SegmentReader<'a>, field: ValueField) -> Result<Self> {
        let meta = &segment.meta.parts.values[field.number];
        Ok(Self {
            meta,
            dictionary: ValueDictionary::new(segment.tree(meta.dictionary), field.path)?,
            rows: ColumnReader::new(segment.file(segment.meta.files.postings), meta.rows),
            ordinals: segment.column(meta.ordinals),
            row_starts: meta.row_starts.map(|column| segment.column(column)),
            kinds: field.path.map(|_| Kinds::default()),
        })
    }

    pub fn find(&self, key: &[u8]) -> Result<Option<ValueEntry>> {
        self.dictionary.find(key)
    }

    /// The texts that complete to each value. A path has none.
    pub fn starts(&self) -> TreeReader<'a> {
        TreeReader { tree: self.meta.starts, ..self.dictionary.stored }
    }

    /// The ordinal of the first value that is not NULL.
    pub fn first_value(&self) -> Result<u32> {
        self.first_of(scalar::NUMBER)
    }

    /// The first ordinal of numbers, dates or texts, or where it would be.
    pub fn first_of(&self, kind: u8) -> Result<u32> {
        let earlier_kinds = usize::from(kind > scalar::NUMBER) + usize::from(kind > scalar::DATE);
        let known = &self.kinds.as_ref().unwrap_or(&self.meta.kinds).0[earlier_kinds];
        let first = known.get().map_or_else(|| self.dictionary.lower_bound(&[kind]), Ok)?;
        known.set(Some(first));
        Ok(first)
    }

    /// Where the rows of a range of values are in [`ValuesMeta::rows`].
    pub fn entries_of(&self, ordinals: Range<u32>) -> Result<Range<u64>> {
        if ordinals.is_empty() {
            return Ok(0..0);
        }
        let of = |ordinal| self.dictionary.entry(ordinal)?.value().map(|value| value.entries);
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
        let Some(wanted) = self.dictionary.ordinals_of_path() else {
            return self.ordinals.for_range(entries, |ordinal| visit(ordinal as u32));
        };
        // A row lists the values of all its paths, so a binary search finds those of this one.
        for entry in self.ordinals.lower_bound(entries.clone(), wanted.start.into())?..entries.end {
            match self.ordinals.get(entry)? as u32 {
                ordinal if wanted.contains(&ordinal) => visit(ordinal - wanted.start),
                _ => break,
            }
        }
        Ok(())
    }

    /// The ordinal of a row's least value, unless it has none, as with an empty array.
    pub fn least_of(&mut self, row: u32) -> Result<Option<u32>> {
        let mut least = None;
        self.ordinals_of(row, |ordinal| least = least.or(Some(ordinal)))?;
        Ok(least)
    }

    /// From the first to the last of one value's rows.
    pub fn range_of(&mut self, entries: &Range<u64>) -> Result<Range<u32>> {
        if entries.is_empty() {
            return Ok(0..0);
        }
        let (first, last) = (self.rows.get(entries.start)?, self.rows.get(entries.end - 1)?);
        Ok(first as u32..(last as u32).saturating_add(1))
    }

    /// Those of one value's `entries` whose rows lie in a range.
    pub fn entries_within(&mut self, entries: Range<u64>, rows: Range<u32>) -> Result<Range<u64>> {
        let all = self.range_of(&entries)?;
        if rows.start <= all.start && all.end <= rows.end {
            return Ok(entries);
        }
        let start = self.rows.lower_bound(entries.clone(), rows.start.into())?;
        Ok(start..self.rows.lower_bound(start..entries.end, rows.end.into())?)
    }

    /// Whether going through `entries` of the values' rows is quicker than looking `rows` rows up.
    /// Only for a path can it be, whose values take a search among all of a row's.
    pub fn prefers_listing(&self, entries: u64, rows: u64) -> bool {
        self.dictionary.ordinals_of_path().is_some() && entries / ENTRIES_PER_SEARCH < rows
    }

    /// Whether `ordinals` holds just one value for each row, which is the one wanted.
    pub fn has_one_each(&self) -> bool {
        self.row_starts.is_none() && self.dictionary.ordinals_of_path().is_none()
    }

    /// Keeps the rows that have at least one value whose ordinal `passes`.
    #[inline]
    pub fn retain(&mut self, ascending: &mut Vec<u32>, passes: impl Fn(u32) -> bool) -> Result<()> {
        let (mut ordinals, mut kept) = ([0; GATHERED], 0);
        for first in (0..ascending.len()).step_by(GATHERED) {
            let batch = first..ascending.len().min(first + GATHERED);
            if !self.has_one_each() {
                for at in batch {
                    let (row, mut is_kept) = (ascending[at], false);
                    self.ordinals_of(row, |ordinal| is_kept |= passes(ordinal))?;
                    ascending[kept] = row;
                    kept += usize::from(is_kept);
                }
            } else {
                self.ordinals.gather(&ascending[batch.clone()], &mut ordinals)?;
                for (at, &ordinal) in batch.zip(&ordinals) {
                    ascending[kept] = ascending[at];
                    kept += usize::from(passes(ordinal));
                }
            }
        }
        ascending.truncate(kept);
        Ok(())
    }

    /// Visits the index in `ascending` of each row, with each of its ordinals.
    #[inline]
    pub fn for_each_ordinal(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(usize, u32),
    ) -> Result<()> {
        if !self.has_one_each() {
            return ascending
                .iter()
                .enumerate()
                .try_for_each(|(at, &row)| self.ordinals_of(row, |ordinal| visit(at, ordinal)));
        }
        let mut ordinals = [0; GATHERED];
        for (batch, rows) in ascending.chunks(ordinals.len()).enumerate() {
            self.ordinals.gather(rows, &mut ordinals)?;
            (batch * ordinals.len()..)
                .zip(&ordinals[..rows.len()])
                .for_each(|(at, &ordinal)| visit(at, ordinal));
        }
        Ok(())
    }
}
