//! Orders a search's matches by a value field: by a row's least value, or if descending by its
//! greatest. Rows without a value come last either way, and ties go by ascending key.

use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use super::Search;
use super::matcher::{Matcher, SegmentContext, in_batches_of_set};
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::{Sort, SortValue};
use crate::schema::definition::ValueField;
use crate::storage::searcher::{RowId, ValueCounts};
use crate::storage::segment::SegmentReader;
use crate::storage::segment::keys::KeyOrder;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;
use crate::{Key, Result};

/// The place of rows without a value. A row's *place* orders it within its segment: it is its
/// value's ordinal, or if descending the ordinal's distance from the last.
pub(super) const LAST: u32 = u32::MAX;
/// When under one row in this many matches, a list of them beats a set.
const SPARSE: u32 = 512;

/// Looking a row's value up costs about as much as listing this many rows of values.
const LOOKUP_COST: u64 = 2;

type SortEntry = (Rc<SortValue>, Key, RowId);

impl Search {
    /// The first `wanted` rows, in order, with their values. They are `among` some of the matches,
    /// or else all.
    pub(super) fn sorted(
        &self,
        (host, effort): (&dyn ReadHost, &Effort<'_>),
        among: Option<&[RowSet]>,
        sort: Sort,
        wanted: usize,
    ) -> Result<Vec<(Rc<SortValue>, RowId)>> {
        let (mut rows, mut keys) = (Vec::<SortEntry>::new(), self.searcher.keys(host));
        let keep_first = |rows: &mut Vec<SortEntry>| {
            rows.sort();
            rows.truncate(wanted);
        };
        for segment in 0..self.searcher.segments.len() {
            let context = self.matching(host, effort, segment)?;
            let mut order = Order::new(&context.segment, sort)?;
            let candidates = match among {
                Some(among) => order.candidates(&among[segment], wanted)?,
                None => self.candidates(context, &mut order, wanted)?,
            };
            effort.spend(candidates.len())?;
            for alike in order.leading(&candidates, wanted)?.chunk_by(|a, b| a.0 == b.0) {
                order.for_each_value(context, alike, |row, value| {
                    let id = RowId { segment, row };
                    rows.push((value, keys.of(id)?, id));
                    // Wide values that start alike must all be read, but need not all be kept.
                    if rows.len() / 2 > wanted {
                        keep_first(&mut rows);
                    }
                    Ok(())
                })?;
            }
        }
        keep_first(&mut rows);
        Ok(rows.into_iter().map(|(value, _, id)| (value, id)).collect())
    }

    /// Ascending matches, among which are a segment's first `wanted`.
    fn candidates(
        &self,
        context: SegmentContext<'_>,
        order: &mut Order<'_>,
        wanted: usize,
    ) -> Result<Vec<u32>> {
        let (mut matcher, mut candidates) = (Matcher::new(context, &self.query.root)?, Vec::new());
        if matcher.max_matches > context.segment.range.len() / SPARSE {
            return order.candidates(&matcher.collect_live()?, wanted);
        }
        matcher.for_each_batch(&mut |rows| {
            context.live.retain_live(rows);
            candidates.extend_from_slice(rows);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(candidates)
    }
}

/// What each of some ascending rows sorts by.
pub(super) fn values_of(
    context: SegmentContext<'_>,
    sort: Sort,
    ascending: &[u32],
) -> Result<Vec<SortValue>> {
    let mut order = Order::new(&context.segment, sort)?;
    let (mut placed, mut values) =
        (order.place(ascending)?, vec![SortValue::Missing; ascending.len()]);
    placed.sort_unstable();
    for alike in placed.chunk_by(|a, b| a.0 == b.0) {
        order.for_each_value(context, alike, |row, value| {
            values[ascending.partition_point(|&other| other < row)] = Rc::unwrap_or_clone(value);
            Ok(())
        })?;
    }
    Ok(values)
}

/// Of some live rows, those that sort by `value`, and those that come later.
pub(super) fn split(
    context: SegmentContext<'_>,
    rows: &RowSet,
    sort: Sort,
    value: &SortValue,
) -> Result<(RowSet, RowSet)> {
    let (mut order, range) = (Order::new(&context.segment, sort)?, context.segment.range);
    let (near, all) = (order.places_near(value)?, order.values.dictionary.len());
    let (mut earlier, mut tied) = (range.empty_set(), range.empty_set());
    let listed = order.entries_of(0..near.end.min(all))?;
    if listed.end.saturating_sub(listed.start) < rows.len() * LOOKUP_COST {
        for (places, set) in [(0..near.start, &mut earlier), (near.clone(), &mut tied)] {
            let entries = order.entries_of(places)?;
            context.effort.spend(entries.end.saturating_sub(entries.start) as usize / 4)?;
            order.values.rows.for_range(entries, |row| set.insert(row as u32))?;
        }
        if *value == SortValue::Missing {
            tied = rows.clone();
        }
        tied.retain_all(rows);
        tied.remove_all(&earlier);
    } else {
        in_batches_of_set(rows, context.effort, &mut |rows| {
            for (place, row) in order.place(rows)? {
                if place < near.start {
                    earlier.insert(row);
                } else if near.contains(&place) || *value == SortValue::Missing {
                    tied.insert(row);
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    if value.bytes().is_some_and(scalar::is_wide) {
        let unsure: Vec<u32> = std::mem::replace(&mut tied, range.empty_set()).iter().collect();
        for (&row, own) in unsure.iter().zip(values_of(context, sort, &unsure)?) {
            if own <= *value {
                if own == *value { &mut tied } else { &mut earlier }.insert(row);
            }
        }
    }
    let mut later = rows.clone();
    later.remove_all(&earlier);
    later.remove_all(&tied);
    Ok((tied, later))
}

/// One segment's rows in the order of their stored keys.
pub(super) struct Order<'a> {
    pub values: ValuesReader<'a>,
    field: ValueField,
    by_key: KeyOrder<'a>,
    is_descending: bool,
    /// The first ordinal that is not NULL.
    first: u32,
}

impl<'a> Order<'a> {
    pub fn new(segment: &SegmentReader<'a>, sort: Sort) -> Result<Self> {
        let values = ValuesReader::new(segment, sort.field)?;
        let (first, by_key) = (values.first_value()?, KeyOrder::new(segment));
        Ok(Self { values, field: sort.field, by_key, is_descending: sort.is_descending, first })
    }

    /// Turns an ordinal into a place, and back.
    fn flip(&self, number: u32) -> u32 {
        if self.is_descending {
            self.values.dictionary.len().wrapping_sub(number).wrapping_sub(1)
        } else {
            number
        }
    }

    pub fn key_at(&self, place: u32) -> Result<Option<Vec<u8>>> {
        if place == LAST {
            return Ok(None);
        }
        Ok(Some(self.values.dictionary.entry(self.flip(place))?.key().to_vec()))
    }

    /// Visits rows that have one place, each with the value that it sorts by.
    fn for_each_value(
        &mut self,
        context: SegmentContext<'_>,
        alike: &[(u32, u32)],
        mut visit: impl FnMut(u32, Rc<SortValue>) -> Result<()>,
    ) -> Result<()> {
        let key = self.key_at(alike[0].0)?;
        // A row may have several wide values, whose stored keys do not give their order.
        let has_rivals =
            self.values.meta.row_starts.is_some() && key.as_deref().is_some_and(scalar::is_wide);
        let bytes = key.map(|key| self.comparable(context, key)).transpose()?;
        let mut value = Rc::new(SortValue::of_bytes(bytes, self.is_descending));
        for &(_, row) in alike {
            if has_rivals {
                value = Rc::new(self.extreme(context, row)?);
            }
            visit(row, value.clone())?;
            context.effort.spend(50)?;
        }
        Ok(())
    }

    /// The first of a row's values, each read whole.
    fn extreme(&mut self, context: SegmentContext<'_>, row: u32) -> Result<SortValue> {
        let (mut ordinals, mut first) = (Vec::new(), SortValue::Missing);
        self.values.ordinals_of(row, |ordinal| ordinals.push(ordinal))?;
        for ordinal in ordinals.into_iter().filter(|&ordinal| ordinal >= self.first) {
            let key = self.values.dictionary.entry(ordinal)?.key().to_vec();
            first = first
                .min(SortValue::of_bytes(Some(self.comparable(context, key)?), self.is_descending));
        }
        Ok(first)
    }

    /// Bytes that compare as the value does, even where its key does not.
    fn comparable(&self, context: SegmentContext<'_>, key: Vec<u8>) -> Result<Vec<u8>> {
        if !scalar::is_wide(&key) {
            return Ok(scalar::shared_start(&key).map(<[u8]>::to_vec).unwrap_or(key));
        }
        let segment = std::slice::from_ref(context.live);
        ValueCounts::new(segment, context.host, self.field)?.whole_key(context.definition, key)
    }

    /// The places of the values that equal this one, or cannot be told from it. If there are none,
    /// the range is empty and lies where they would be.
    fn places_near(&self, value: &SortValue) -> Result<Range<u32>> {
        let (dictionary, all) = (self.values.dictionary, self.values.dictionary.len());
        let Some(bytes) = value.bytes() else { return Ok(all..all) };
        let ordinals = match scalar::shared_start(bytes) {
            Some(start) => dictionary.prefix_range(start)?,
            None => dictionary.search(bytes)?.map_or_else(|at| at..at, |at| at..at + 1),
        };
        Ok(self.flip_range(ordinals))
    }

    fn flip_range(&self, range: Range<u32>) -> Range<u32> {
        let all = self.values.dictionary.len();
        match self.is_descending {
            true => all.saturating_sub(range.end)..all.saturating_sub(range.start),
            false => range,
        }
    }

    /// Where the rows are listed that have a value at these places.
    fn entries_of(&self, places: Range<u32>) -> Result<Range<u64>> {
        let ordinals = self.flip_range(places);
        self.values.entries_of(ordinals.start.max(self.first)..ordinals.end)
    }

    /// Ascending rows, among which are the first `wanted` of these.
    fn candidates(&mut self, rows: &RowSet, wanted: usize) -> Result<Vec<u32>> {
        Ok(self.walk(rows, wanted)?.unwrap_or_else(|| rows.iter().collect()))
    }

    /// Each row with its place.
    pub fn place(&mut self, ascending: &[u32]) -> Result<Vec<(u32, u32)>> {
        let mut placed: Vec<(u32, u32)> = ascending.iter().map(|&row| (LAST, row)).collect();
        let (first, last) = (self.first, self.is_descending.then(|| self.flip(0)));
        self.values.for_each_ordinal(ascending, |at, ordinal| {
            let place = if ordinal < first {
                LAST
            } else {
                last.map_or(ordinal, |last| last.wrapping_sub(ordinal))
            };
            placed[at].0 = placed[at].0.min(place);
        })?;
        Ok(placed)
    }

    /// The places and rows, in order, of all that could be among the first `wanted`.
    fn leading(&mut self, ascending: &[u32], wanted: usize) -> Result<Vec<(u32, u32)>> {
        let mut placed = self.place(ascending)?;
        if placed.len() > wanted {
            let cut = *placed.select_nth_unstable(wanted - 1).1;
            let unsure = self.unsure_around(cut.0)?;
            let is_unsure = |place: u32| {
                unsure.len() > 1 && place != LAST && unsure.contains(&self.flip(place))
            };
            if self.by_key.is_row_order() || is_unsure(cut.0) {
                placed.retain(|&entry| entry <= cut || is_unsure(entry.0));
            } else {
                self.cut_ties(&mut placed, cut.0, wanted)?;
            }
        }
        placed.sort_unstable();
        Ok(placed)
    }

    /// Keeps the `wanted` first of `placed`, the last of which has the place `last`.
    fn cut_ties(&mut self, placed: &mut Vec<(u32, u32)>, last: u32, wanted: usize) -> Result<()> {
        let mut tied: Vec<u32> =
            placed.iter().filter(|own| own.0 == last).map(|own| own.1).collect();
        tied.sort_unstable();
        let by_key = |&row: &u32| Ok((self.by_key.of(row)?, row));
        let mut tied = tied.iter().map(by_key).collect::<Result<Vec<_>>>()?;
        placed.retain(|own| own.0 < last);
        let room = wanted - placed.len();
        tied.select_nth_unstable(room - 1);
        placed.extend(tied[..room].iter().map(|&(_, row)| (last, row)));
        Ok(())
    }

    /// The ordinals whose stored keys do not tell how they compare with the value at `place`, which
    /// is among them.
    fn unsure_around(&self, place: u32) -> Result<Range<u32>> {
        let Some(key) = self.key_at(place)? else { return Ok(0..0) };
        let ordinal = self.flip(place);
        scalar::shared_start(&key)
            .map_or(Ok(ordinal..ordinal + 1), |start| self.values.dictionary.prefix_range(start))
    }

    /// Finds the leading rows by going through the values in order, which is quick when many rows
    /// match. Gives up once it has cost as much as looking at every match would.
    fn walk(&mut self, matches: &RowSet, wanted: usize) -> Result<Option<Vec<u32>>> {
        let all = self.values.entries_of(self.first..self.values.dictionary.len())?;
        let (mut rows, mut seen) = (Vec::new(), hashbrown::HashSet::new());
        let (entries, matching) = (all.end.saturating_sub(all.start), matches.len());
        let steps = entries.min(matching);
        if (wanted as u64).saturating_mul(8.max(entries / matching.max(1))) > steps {
            return Ok(None);
        }
        for step in 0..steps {
            let row = self.values.rows.get(if self.is_descending {
                all.end - 1 - step
            } else {
                all.start + step
            })? as u32;
            if matches.contains(row) && seen.insert(row) {
                rows.push(row);
            }
            if rows.len() == wanted {
                // The last value reached may have lower rows, or equals, that the walk has not met.
                let place = self.place(&[row])?[0].0;
                let unsure = self.unsure_around(place)?;
                let is_sure = unsure.len() == 1 && self.by_key.is_row_order();
                let most = if is_sure { wanted } else { usize::MAX };
                rows.extend(self.values.first_rows(
                    self.values.entries_of(unsure)?,
                    most,
                    |row| matches.contains(row),
                )?);
                rows.sort_unstable();
                rows.dedup();
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}
