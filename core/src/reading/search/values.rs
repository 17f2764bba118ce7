//! Decides which rows of a segment pass a filter on one value field.

use std::ops::{Bound, Range, RangeBounds};

use super::matcher::{BatchVisitor, SegmentContext, in_batches, in_batches_of_set};
use crate::common::rows::RowSet;
use crate::reading::query::{Span, ValueFilter, Values};
use crate::schema::definition::ValueField;
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::values::{ValueEntry, ValuesReader};
use crate::text::scalar::{self, DATE, STORED_BYTES, TEXT};
use crate::{Error, Result};

/// When over one row in this many passes, looking at every row is as quick as gathering those,
/// and can stop early.
const DENSE: u64 = 4;
/// When under one row in this many passes, sorting them beats a set.
const SPARSE: u64 = 256;
/// Reading this many values of a dictionary in order takes as long as looking one up.
const SCANS_PER_LOOKUP: usize = 8;
/// Rows are read in batches that grow between these sizes, since the first few may be enough.
const FIRST_BATCH: u64 = 16;
const BATCH: u64 = 512;

/// A range of ordinals in the field's dictionary, and the range of entries that list their rows.
type Run = (Range<u32>, Range<u64>);

/// A filter on one value field, as ranges of a segment's dictionary. It lists rows from the values'
/// entries, and checks given rows by their ordinals.
pub(super) struct ValueMatcher<'a> {
    context: SegmentContext<'a>,
    values: ValuesReader<'a>,
    /// Ascending, and neither overlapping nor touching.
    runs: Vec<Run>,
    /// How many entries they have.
    listed: u64,
    /// The ordinals of `runs` as a set. It is built once checking rows has cost as much as building
    /// it does.
    ordinals: Option<RowSet>,
    /// The rows that pass, on the same terms.
    passing: Option<RowSet>,
    checked: usize,
}

impl<'a> ValueMatcher<'a> {
    /// `None` if every row passes.
    pub fn new(context: SegmentContext<'a>, filter: &ValueFilter) -> Result<Option<Self>> {
        let mut values = ValuesReader::new(&context.segment, filter.field)?;
        // The host may see other values than the segment stores, so a hint must pass every row.
        if filter.is_hint
            && (values.meta.differs_from_host || context.segment.meta.parts.has_failures)
        {
            return Ok(None);
        }
        let (dictionary, mut runs) = (values.dictionary, Vec::new());
        let has_only_numbers = || Ok::<_, Error>(values.first_of(DATE)? == dictionary.len());
        let mut add = |span: &Span| find_span(context, (filter.field, &values), span, &mut runs);
        match &*filter.values {
            Values::Listed(list)
                if list.len() > dictionary.len() as usize / SCANS_PER_LOOKUP + 8 =>
            {
                let mut cursor = dictionary.cursor();
                for ordinal in 0..dictionary.len() {
                    if list.contains(cursor.move_to(ordinal)?.key()) {
                        runs.push(alone(cursor.value()?));
                    }
                    context.effort.spend(10)?;
                }
            }
            Values::Listed(list) => {
                let with_texts = !(list.has_numbers() && has_only_numbers()?);
                list.spans(with_texts).try_for_each(|span| add(&span))?;
            }
            Values::Within(spans) => {
                let is_numeric = spans.len() > 1 && has_only_numbers()?;
                spans
                    .iter()
                    .filter(|span| !is_numeric || span.may_hold_numbers_or_null())
                    .try_for_each(add)?;
            }
        }
        runs.retain(|run| !run.0.is_empty());
        runs.sort_unstable_by_key(|run| run.0.start);
        runs.dedup_by(|next, joined| {
            let touches = next.0.start <= joined.0.end;
            if touches && next.0.end > joined.0.end {
                (joined.0.end, joined.1.end) = (next.0.end, next.1.end);
            }
            touches
        });
        debug_assert!(runs.is_sorted_by(|a, b| a.0.end < b.0.start));
        if context.segment.range.len() < context.segment.rows() {
            for (_, entries) in runs.iter_mut().filter(|run| run.0.len() == 1) {
                *entries = values.entries_within(entries.clone(), context.segment.range.rows())?;
            }
        }
        let entries = runs.iter().map(|(_, entries)| entries.end.saturating_sub(entries.start));
        let listed = entries.fold(0, u64::saturating_add);
        Ok(Some(Self { context, values, runs, listed, ordinals: None, passing: None, checked: 0 }))
    }

    /// At most this many rows pass.
    pub fn max_matches(&self) -> u64 {
        self.listed
    }

    /// From the first to the last row that passes, if at most one value does.
    pub fn range(&mut self) -> Result<Option<Range<u32>>> {
        match &self.runs[..] {
            [] => Ok(Some(0..0)),
            [(ordinals, entries)] if ordinals.len() == 1 => self.values.range_of(entries).map(Some),
            _ => Ok(None),
        }
    }

    /// Keeps the rows that pass. They must ascend.
    pub fn retain(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        let distinct = self.values.dictionary.len();
        self.checked += rows.len();
        if self.passing.is_none() && self.values.prefers_listing(self.listed, self.checked as u64) {
            let mut set = self.context.segment.range.empty_set();
            self.insert_into(&mut set)?;
            self.passing = Some(set);
        }
        if let Some(set) = &self.passing {
            rows.retain(|&row| set.contains(row));
            return Ok(());
        }
        if self.runs.len() > 1 && self.ordinals.is_none() && self.checked > distinct as usize / 8 {
            let set = self.ordinals.insert(RowSet::new(distinct));
            let ordinals = self.runs.iter().flat_map(|run| run.0.start..run.0.end.min(distinct));
            ordinals.for_each(|ordinal| set.insert(ordinal));
        }
        match (&self.runs[..], &self.ordinals) {
            ([(range, _)], _) => {
                let (first, count) = (range.start, range.len() as u32);
                self.values.retain(rows, |ordinal| ordinal.wrapping_sub(first) < count)
            }
            (_, Some(set)) => self.values.retain(rows, |ordinal| set.contains(ordinal)),
            (runs, None) => self.values.retain(rows, |ordinal| {
                let run = runs.get(runs.partition_point(|run| run.0.end <= ordinal));
                run.is_some_and(|run| run.0.start <= ordinal)
            }),
        }
    }

    /// Visits the rows that pass in ascending order, until `visit` breaks.
    pub fn for_each_batch(&mut self, visit: BatchVisitor<'_>) -> Result<()> {
        let (effort, range, max_matches) =
            (self.context.effort, self.context.segment.range, self.max_matches());
        if let [(ordinals, entries)] = &self.runs[..]
            && ordinals.len() == 1
        {
            let mut batch = Vec::with_capacity(max_matches.min(BATCH) as usize);
            let (mut first, mut size) = (entries.start, FIRST_BATCH);
            while first < entries.end {
                batch.clear();
                let some = first..entries.end.min(first.saturating_add(size));
                (first, size) = (some.end, BATCH.min(4 * size));
                self.values.rows.for_range(some, |row| batch.push(row as u32))?;
                effort.spend(batch.len())?;
                if visit(&mut batch)?.is_break() {
                    break;
                }
            }
            Ok(())
        } else if max_matches > u64::from(range.len()) / DENSE {
            in_batches(range.rows(), effort, &mut |rows| {
                self.retain(rows).and_then(|()| visit(rows))
            })
        } else if max_matches < u64::from(range.len()) / SPARSE {
            let mut few = Vec::new();
            self.for_each_row(|row| few.push(row))?;
            few.sort_unstable();
            few.dedup();
            in_batches(few.into_iter(), effort, visit)
        } else {
            let mut set = range.empty_set();
            self.insert_into(&mut set)?;
            in_batches_of_set(&set, effort, visit)
        }
    }

    pub fn insert_into(&mut self, set: &mut RowSet) -> Result<()> {
        self.for_each_row(|row| set.insert(row))
    }

    /// The rows that pass, in any order and perhaps more than once.
    fn for_each_row(&mut self, mut visit: impl FnMut(u32)) -> Result<()> {
        for (_, entries) in &self.runs {
            self.values.rows.for_range(entries.clone(), |row| visit(row as u32))?;
            self.context.effort.spend(entries.end.saturating_sub(entries.start) as usize / 4)?;
        }
        Ok(())
    }
}

fn alone(value: ValueEntry) -> Run {
    (value.ordinal..value.ordinal + 1, value.entries)
}

/// Adds the values of a field that lie in `span` to `runs`.
fn find_span(
    context: SegmentContext<'_>,
    (field, values): (ValueField, &ValuesReader<'_>),
    span: &Span,
    runs: &mut Vec<Run>,
) -> Result<()> {
    let (dictionary, mut ranges) = (values.dictionary, Vec::new());
    let between = |keys: &Range<Vec<u8>>| {
        Ok::<_, Error>(dictionary.lower_bound(&keys.start)?..dictionary.lower_bound(&keys.end)?)
    };
    let scan = |ordinals: Range<u32>, passes: &dyn Fn(&[u8]) -> bool, runs: &mut Vec<Run>| {
        let mut cursor = dictionary.cursor();
        for ordinal in ordinals {
            if passes(cursor.move_to(ordinal)?.key()) {
                runs.push(alone(cursor.value()?));
            }
            context.effort.spend(10)?;
        }
        Ok::<_, Error>(())
    };
    let is_spelled = |key: &[u8], start: &str| scalar::spelling(key).starts_with(start.as_bytes());
    match span {
        Span::Key(key) => runs.extend(values.find(key)?.map(alone)),
        Span::Keys(from, to) => {
            ranges.push(dictionary.lower_bound(from)?..dictionary.lower_bound(to)?)
        }
        Span::Texts(low, high) => {
            texts_between(context, field, (low.as_ref(), high.as_ref()), &mut ranges)?
        }
        Span::Numerals(texts, _) => scan(between(texts)?, &|key| span.has_text(key), runs)?,
        Span::Typed(text) | Span::TypedStart(text) => {
            let ordinals =
                context.values_as_typed(values, text, matches!(span, Span::TypedStart(_)))?;
            dictionary.each_at(&ordinals, |_, value| {
                runs.push(alone(value));
                Ok(())
            })?;
        }
        Span::DatesStarting(dates, start) => {
            scan(between(dates)?, &|key| is_spelled(key, start), runs)?;
        }
        // The numbers of one magnitude are in order of their digits.
        Span::NumbersStarting(start) => {
            let mut left = values.first_value()?..values.first_of(DATE)?;
            while !left.is_empty() {
                let (all, some) = scalar::magnitude_of(dictionary.entry(left.start)?.key(), start);
                scan(dictionary.prefix_range(&some)?, &|key| is_spelled(key, start), runs)?;
                left.start = dictionary.prefix_range(&all)?.end.max(left.start + 1);
                context.effort.spend(500 + start.len())?;
            }
        }
    }
    for range in ranges {
        runs.push((range.clone(), values.entries_of(range)?));
    }
    context.effort.spend(100)
}

/// Adds the ordinals of the texts between two bounds. Stored keys decide for all but the wide
/// values that start as a bound does, which are read whole.
fn texts_between(
    context: SegmentContext<'_>,
    field: ValueField,
    (low, high): (Bound<&String>, Bound<&String>),
    ordinals: &mut Vec<Range<u32>>,
) -> Result<()> {
    let mut value_counts =
        ValueCounts::new(std::slice::from_ref(context.live), context.host, field)?;
    let dictionary = value_counts.segments[0].1.dictionary;
    // The values that a bound equals, or cannot be told from.
    let around = |bound: Bound<&String>, edge: u8| {
        let (Bound::Included(text) | Bound::Excluded(text)) = bound else {
            return dictionary.lower_bound(&[edge]).map(|at| at..at);
        };
        let key = scalar::text_key(text);
        match key.get(..1 + STORED_BYTES) {
            Some(stored) => dictionary.prefix_range(stored),
            None => {
                dictionary.search(&key).map(|found| found.map_or_else(|at| at..at, |at| at..at + 1))
            }
        }
    };
    let (near_low, near_high) = (around(low, TEXT)?, around(high, TEXT + 1)?);
    ordinals.push(near_low.end..near_high.start);
    for ordinal in near_low.chain(near_high) {
        let text = value_counts.spelling(context.definition, dictionary.entry(ordinal)?.key())?;
        if text
            .is_some_and(|text| (low, high).contains(&String::from_utf8_lossy(&text).into_owned()))
        {
            ordinals.push(ordinal..ordinal + 1);
        }
    }
    Ok(())
}
