//! Decides which rows of a segment pass a filter on one value field.

use std::ops::{Bound, Range, RangeBounds};

use super::matcher::Scope;
use crate::Result;
use crate::query::{Span, ValueFilter};
use crate::rows::RowSet;
use crate::scalar::{self, STORED_BYTES, TEXT};
use crate::segment::values::ValuesReader;
use crate::view::Census;

pub(super) struct ValueMatcher<'a> {
    values: ValuesReader<'a>,
    /// In order and apart, each with where its rows are.
    ranges: Vec<(Range<u32>, Range<u64>)>,
}

impl<'a> ValueMatcher<'a> {
    /// `None` if every row passes.
    pub fn new(scope: Scope<'a>, filter: &ValueFilter) -> Result<Option<Self>> {
        let values = ValuesReader::new(&scope.segment, filter.field);
        // The host compares an array as a whole, and sees a field that failed here.
        if filter.is_hint && (values.meta.has_arrays || scope.segment.meta.parts.has_failures) {
            return Ok(None);
        }
        let mut ordinals = Vec::new();
        for span in &filter.spans {
            match span {
                Span::Keys(from, to) => ordinals
                    .push(values.dictionary.lower_bound(from)?..values.dictionary.lower_bound(to)?),
                Span::Texts(low, high) => texts_between(
                    scope,
                    filter.field,
                    (low.as_ref(), high.as_ref()),
                    &mut ordinals,
                )?,
            }
            scope.effort.spend(100)?;
        }
        ordinals.retain(|range| !range.is_empty());
        ordinals.sort_by_key(|range| range.start);
        ordinals.dedup_by(|next, joined| {
            let touches = next.start <= joined.end;
            joined.end = if touches { joined.end.max(next.end) } else { joined.end };
            touches
        });
        let located = |range: Range<u32>| Ok((range.clone(), values.entries_of(range)?));
        Ok(Some(Self { ranges: ordinals.into_iter().map(located).collect::<Result<_>>()?, values }))
    }

    /// At most this many rows pass.
    pub fn most(&self) -> u64 {
        self.ranges.iter().map(|(_, entries)| entries.end.saturating_sub(entries.start)).sum()
    }

    pub fn retain(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        let mut passes = vec![false; rows.len()];
        self.values.for_each_ordinal(rows, |at, ordinal| {
            let range =
                self.ranges.get(self.ranges.partition_point(|(range, _)| range.end <= ordinal));
            passes[at] |= range.is_some_and(|(range, _)| range.start <= ordinal);
        })?;
        crate::rows::retain_marked(rows, &passes);
        Ok(())
    }

    /// The rows that pass, in any order and perhaps more than once.
    pub fn for_each_row(&mut self, mut visit: impl FnMut(u32)) -> Result<()> {
        let mut entries = self.ranges.iter().map(|(_, entries)| entries.clone());
        entries.try_for_each(|entries| self.values.rows.for_range(entries, |row| visit(row as u32)))
    }

    pub fn insert_into(&mut self, set: &mut RowSet) -> Result<()> {
        self.for_each_row(|row| set.insert(row))
    }
}

/// Stored keys settle all but the wide values that start as a bound does. Those are read whole.
fn texts_between(
    scope: Scope<'_>,
    field: usize,
    (low, high): (Bound<&String>, Bound<&String>),
    ordinals: &mut Vec<Range<u32>>,
) -> Result<()> {
    let mut census = Census::new(std::slice::from_ref(scope.view), scope.host, field);
    let dictionary = census.segments[0].1.dictionary;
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
        let text = census.spelling(scope.definition, dictionary.entry(ordinal)?.key())?;
        if text
            .is_some_and(|text| (low, high).contains(&String::from_utf8_lossy(&text).into_owned()))
        {
            ordinals.push(ordinal..ordinal + 1);
        }
    }
    Ok(())
}
