//! The factors by which the option `boost` multiplies the scores of a segment's rows.
//!
//! A row's exact factor takes a lookup in a value dictionary. Its ordinal alone gives a bound, by the
//! range of ordinals that it lies in. The rows of the ranges with the highest factors can be listed
//! and ranked first, which lowers the bound on all the others. A connection that often checks many rows
//! keeps each row's range in its cache.

use std::rc::Rc;

use super::matcher::{Matcher, SegmentContext};
use crate::Result;
use crate::common::budget;
use crate::reading::query::{Boost, Curve};
use crate::schema::definition::ValueField;
use crate::storage::file::DerivedKey;
use crate::storage::segment::value_ranges::ValueRange;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar::Quantity;

/// Covers a curve's rounding, which need not rise and fall with the curve.
const SLACK: f64 = 1e-14;
/// A search that checks this many rows wants each row's range at hand.
const MANY_ROWS: usize = 1024;

/// All the boosts of a search, opened on one segment.
pub(super) struct Factors<'a> {
    factors: Vec<Factor<'a>>,
    own: Vec<f64>,
}

enum Factor<'a> {
    Value(Box<ValueFactor<'a>>),
    Filter(Matcher<'a>, f64),
}

struct ValueFactor<'a> {
    context: SegmentContext<'a>,
    curve: Curve,
    values: ValuesReader<'a>,
    ranges: Rc<[ValueRange]>,
    /// For each range, the first ordinal after it, and its highest factor.
    ends: Vec<u32>,
    bounds: Vec<f64>,
    /// The ranges whose rows have not been listed, in ascending order of their bounds.
    unlisted: Vec<usize>,
    /// The number of each row's range, if the cache has them.
    of_rows: Option<Rc<Vec<u8>>>,
    key: DerivedKey,
    checked: usize,
}

impl<'a> Factors<'a> {
    pub fn new(context: SegmentContext<'a>, boosts: &[Boost]) -> Result<Self> {
        let open = |boost: &Boost| {
            Ok(match boost {
                Boost::Value { field, curve } => {
                    Factor::Value(Box::new(ValueFactor::new(context, *field, *curve)?))
                }
                Boost::Filter { filter, by } => Factor::Filter(Matcher::new(context, filter)?, *by),
            })
        };
        Ok(Self { factors: boosts.iter().map(open).collect::<Result<_>>()?, own: Vec::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.factors.is_empty()
    }

    /// No row that [`Factors::list_best`] has not given has a higher factor.
    pub fn highest(&self) -> f64 {
        let highest = |factor: &Factor<'_>| match factor {
            Factor::Value(value) => {
                value.unlisted.last().map_or(value.curve.highest(None), |&next| value.bounds[next])
            }
            Factor::Filter(matcher, _) if matcher.max_matches == 0 => 1.0,
            Factor::Filter(_, by) => by.max(1.0),
        };
        self.factors.iter().map(highest).product()
    }

    /// Ascending rows, at most `most`, that have the highest factors by the first boost on a value
    /// and have not been given yet.
    pub fn list_best(&mut self, most: u64) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        let is_value = |factor: &&mut Factor<'_>| matches!(factor, Factor::Value(_));
        let Some(Factor::Value(value)) = self.factors.iter_mut().find(is_value) else {
            return Ok(rows);
        };
        let least = value.curve.highest(None);
        while let Some(&next) = value.unlisted.last()
            && value.bounds[next] > least
            && let entries = value.ranges[next].entries.clone()
            && rows.len() as u64 + entries.end.saturating_sub(entries.start) <= most
        {
            value.values.rows.for_range(entries, |row| rows.push(row as u32))?;
            value.unlisted.pop();
        }
        value.context.effort.spend(4 * rows.len())?;
        rows.sort_unstable();
        rows.dedup();
        rows.retain(|&row| row < value.context.segment.rows());
        Ok(rows)
    }

    /// Overwrites `factors` with each row's, or if not `is_exact` with an upper bound on it.
    pub fn read(
        &mut self,
        ascending: &[u32],
        is_exact: bool,
        factors: &mut Vec<f64>,
    ) -> Result<()> {
        factors.clear();
        factors.resize(ascending.len(), 1.0);
        for factor in &mut self.factors {
            self.own.clear();
            match factor {
                Factor::Value(value) => value.read(ascending, is_exact, &mut self.own)?,
                Factor::Filter(matcher, by) => {
                    let mut passing = ascending.to_vec();
                    matcher.retain(&mut passing)?;
                    let mut passing = passing.into_iter().peekable();
                    let own = |row| passing.next_if_eq(row).map_or(1.0, |_| *by);
                    self.own.extend(ascending.iter().map(own));
                }
            }
            factors.iter_mut().zip(&self.own).for_each(|(factor, own)| *factor *= own);
        }
        Ok(())
    }
}

impl<'a> ValueFactor<'a> {
    fn new(context: SegmentContext<'a>, field: ValueField, curve: Curve) -> Result<Self> {
        let values = ValuesReader::new(&context.segment, field)?;
        let ranges = context.live.segment.value_ranges(field, &values, context.effort)?;
        let bound = |range: &ValueRange| match span_of(range, curve) {
            Some([from, to]) if from < to => curve.highest(Some([from, to])) * (1.0 + SLACK),
            span => curve.highest(span),
        };
        let bounds: Vec<f64> = ranges.iter().map(bound).collect();
        let ends = ranges.iter().map(|range| range.ordinals.end).collect();
        let mut unlisted: Vec<usize> = (0..ranges.len()).collect();
        unlisted.sort_by(|&a, &b| bounds[a].total_cmp(&bounds[b]));
        let key = DerivedKey::new(context.segment.meta.id(), ("ranges", field));
        let of_rows = context.segment.cache.derived(key);
        Ok(Self {
            context,
            curve,
            values,
            ranges,
            ends,
            bounds,
            unlisted,
            of_rows,
            key,
            checked: 0,
        })
    }

    /// Works out each row's range, once enough rows have been checked for that to pay.
    fn note_checked(&mut self, more: usize) -> Result<()> {
        let (before, segment) = (self.checked, self.context.segment);
        let rows = segment.rows() as usize;
        self.checked += more;
        if (before + 1..=self.checked).contains(&MANY_ROWS)
            && self.of_rows.is_none()
            && self.values.has_one_each()
            && self.ranges.len() <= u8::MAX.into()
            && rows <= segment.cache.capacity() / 8
            && segment.cache.is_wanted_again(self.key)
        {
            budget::claim(rows)?;
            let mut of_rows = vec![0; rows];
            for (range, number) in self.ranges.iter().zip(0u8..) {
                self.values.rows.for_range(range.entries.clone(), |row| {
                    of_rows.get_mut(row as usize).into_iter().for_each(|own| *own = number);
                })?;
                self.context.effort.spend(rows / self.ranges.len() / 4)?;
            }
            self.of_rows = Some(segment.cache.keep_derived(self.key, of_rows, rows));
        }
        Ok(())
    }

    /// Appends each row's factor, which is that of its best value, or a bound on it.
    fn read(&mut self, ascending: &[u32], is_exact: bool, factors: &mut Vec<f64>) -> Result<()> {
        let least = self.curve.highest(None);
        self.note_checked(ascending.len())?;
        if let Some(of_rows) = self.of_rows.as_ref().filter(|_| !is_exact) {
            let bound = |&row: &u32| self.bounds.get(usize::from(*of_rows.get(row as usize)?));
            factors
                .extend(ascending.iter().map(|row| bound(row).map_or(least, |own| own.max(least))));
            return self.context.effort.spend(ascending.len() / 4);
        }
        factors.resize(ascending.len(), least);
        let mut ordinals = Vec::new();
        self.values.for_each_ordinal(ascending, |at, ordinal| {
            if is_exact {
                ordinals.push((ordinal, at));
            } else {
                let range = self.ends.partition_point(|&end| end <= ordinal);
                factors[at] = factors[at].max(self.bounds.get(range).copied().unwrap_or(0.0));
            }
        })?;
        ordinals.sort_unstable();
        let mut cursor = self.values.dictionary.cursor();
        for alike in ordinals.chunk_by(|a, b| a.0 == b.0) {
            let position = position_of(cursor.move_to(alike[0].0)?.key(), self.curve);
            let factor = self.curve.highest(position.map(|position| [position; 2]));
            alike.iter().for_each(|&(_, at)| factors[at] = factors[at].max(factor));
        }
        self.context.effort.spend(ascending.len() + 50 * ordinals.len())
    }
}

fn position_of(key: &[u8], curve: Curve) -> Option<f64> {
    curve.position(Quantity::of(key)?)
}

fn span_of(range: &ValueRange, curve: Curve) -> Option<[f64; 2]> {
    let [least, greatest] = range.span?;
    Some([curve.position(least)?, curve.position(greatest)?])
}

/// The greatest position on a curve's axis of a live row's value, if it is above `known`.
pub(super) fn greatest_position(
    context: SegmentContext<'_>,
    (field, curve): (ValueField, Curve),
    mut known: Option<f64>,
) -> Result<Option<f64>> {
    let mut values = ValuesReader::new(&context.segment, field)?;
    let ranges = context.live.segment.value_ranges(field, &values, context.effort)?;
    let mut cursor = values.dictionary.cursor();
    for range in ranges.iter().rev() {
        let greatest = span_of(range, curve).map(|span| span[1]);
        for ordinal in range.ordinals.clone().rev() {
            if greatest <= known {
                break;
            }
            let position = position_of(cursor.move_to(ordinal)?.key(), curve);
            if position > known {
                let entries = values.entries_of(ordinal..ordinal + 1)?;
                context.effort.spend(entries.end.saturating_sub(entries.start) as usize / 8)?;
                if !values.first_rows(entries, 1, |row| context.live.is_live(row))?.is_empty() {
                    known = position;
                }
            }
            context.effort.spend(50)?;
        }
    }
    Ok(known)
}
