//! Counts the values of a field over a search's matches.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use super::Search;
use super::matcher::{Matcher, SegmentContext};
use super::tally::{Counter, Tally, Ties, commonest};
use crate::Result;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::schema::definition::ValueField;
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::path_column::PathColumn;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;

/// Reading a value's listing costs about as much as counting this many rows.
const LISTING_COST: u32 = 8;

impl Search {
    /// The `limit` commonest values of a value field among the matches, each as its spelling and
    /// its count. Ties go by value.
    pub fn facets(
        &self,
        host: &dyn ReadHost,
        field: ValueField,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        let effort = Effort::new(host);
        let mut value_counts = ValueCounts::new(&self.searcher.segments, host, field)?;
        let tallies = (0..self.searcher.segments.len())
            .map(|segment| self.tally(self.matching(host, &effort, segment)?, field))
            .collect::<Result<_>>()?;
        let mut rows = Vec::new();
        for (key, count) in commonest(&value_counts, tallies, limit, Ties::ByValue, &effort)? {
            let spelling = value_counts.spelling(&self.definition, &key)?.unwrap_or_default();
            let order =
                if scalar::is_wide(&key) { [&[scalar::TEXT], &spelling[..]].concat() } else { key };
            rows.push((Reverse(count), order, spelling));
            // Wide values that start alike must all be read, but need not all be kept.
            if rows.len() / 2 > limit {
                rows.sort();
                rows.truncate(limit);
            }
        }
        rows.sort();
        rows.truncate(limit);
        Ok(rows.into_iter().map(|(Reverse(count), _, spelling)| (spelling, count)).collect())
    }

    /// How many of a segment's live matches hold each value but NULL.
    fn tally(&self, context: SegmentContext<'_>, field: ValueField) -> Result<Tally> {
        let mut values = ValuesReader::new(&context.segment, field)?;
        let mut matcher = Matcher::new(context, &self.query.root)?;
        let first = values.first_value()?;
        if matcher.matches_all() && values.dictionary.len() < matcher.max_matches / LISTING_COST {
            return tally_all(context, field, values, first);
        }
        let most = matcher.max_matches.into();
        let mut column =
            PathColumn::open(&context.segment, (field, &mut values), most, context.effort)?;
        if field.path.is_some() && column.is_none() {
            let entries = values.entries_of(first..values.dictionary.len())?;
            let listings = u64::from(LISTING_COST) * u64::from(values.dictionary.len());
            let cost = entries.end.saturating_sub(entries.start).saturating_add(listings);
            if values.prefers_listing(cost, most) {
                return tally_listed(context, values, first, &matcher.collect_live()?);
            }
        }
        let mut counter = Counter::new(&values, most);
        matcher.for_each_batch(&mut |rows| {
            context.live.retain_live(rows);
            match &mut column {
                Some(column) => counter.add(column, rows)?,
                None => counter.add(&mut values, rows)?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(counter.finish(first))
    }
}

/// Counts each value's rows that are among the `matches`.
fn tally_listed(
    context: SegmentContext<'_>,
    mut values: ValuesReader<'_>,
    first: u32,
    matches: &RowSet,
) -> Result<Tally> {
    let (mut tally, mut cursor) = (Tally::new(), values.dictionary.cursor());
    for ordinal in first..values.dictionary.len() {
        let (value, mut count) = (cursor.move_to(ordinal)?.value()?, 0);
        context.effort.spend(3 + value.rows() as usize / 4)?;
        values
            .rows
            .for_range(value.entries, |row| count += u32::from(matches.contains(row as u32)))?;
        if count > 0 {
            tally.push((ordinal, count));
        }
    }
    Ok(tally)
}

/// The tally of a query that matches every row. It takes the counts from the dictionary, less the
/// deleted and hidden rows, and looks at no live row.
fn tally_all(
    context: SegmentContext<'_>,
    field: ValueField,
    mut values: ValuesReader<'_>,
    first: u32,
) -> Result<Tally> {
    let (mut tally, mut cursor) = (Tally::new(), values.dictionary.cursor());
    for ordinal in first..values.dictionary.len() {
        let value = cursor.move_to(ordinal)?.value()?;
        let mut count = value.rows() as u32;
        for removed in [&context.live.deleted, &context.live.hidden] {
            count = count.saturating_sub(removed.holding_value(&mut values, field, &value)?);
        }
        if count > 0 {
            tally.push((ordinal, count));
        }
        context.effort.spend(3)?;
    }
    Ok(tally)
}
