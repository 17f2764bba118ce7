//! Counts the values of a field over a search's matches.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use super::Search;
use super::matcher::{Matcher, Scope};
use super::tally::{Counter, Tally, Ties, commonest};
use crate::Result;
use crate::effort::Effort;
use crate::host::Host;
use crate::scalar;
use crate::segment::values::{Listing, ValuesReader};
use crate::view::Census;

/// Reading a value's listing costs about as much as counting this many rows.
const LISTING_COST: u32 = 8;

impl Search {
    /// The `limit` commonest values with their counts. Ties go by value.
    pub fn facets(
        &self,
        host: &dyn Host,
        field: usize,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        let effort = Effort::new(host);
        let mut census = Census::new(&self.view.segments, host, field);
        let tallies = (0..self.view.segments.len())
            .map(|segment| self.tally(self.scope(host, &effort, segment), field))
            .collect::<Result<_>>()?;
        let mut rows = Vec::new();
        for (key, count) in commonest(&census, tallies, limit, Ties::ByValue, &effort)? {
            let spelling = census.spelling(&self.definition, &key)?.unwrap_or_default();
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
    fn tally(&self, scope: Scope<'_>, field: usize) -> Result<Tally> {
        let mut values = ValuesReader::new(&scope.segment, field);
        let mut matcher = Matcher::new(scope, &self.query.root)?;
        let first = values.first_value()?;
        if matcher.matches_all() && values.dictionary.tree.len() < matcher.most / LISTING_COST {
            return tally_all(scope, field, values, first);
        }
        let mut counter = Counter::new(&values, matcher.most.into());
        matcher.for_each_batch(&mut |rows| {
            scope.view.retain_live(rows);
            counter.add(&mut values, rows).map(ControlFlow::Continue)
        })?;
        Ok(counter.finish(first))
    }
}

/// Takes the counts from the dictionary, without looking at any live row.
fn tally_all(
    scope: Scope<'_>,
    field: usize,
    mut values: ValuesReader<'_>,
    first: u32,
) -> Result<Tally> {
    let (mut tally, mut cursor) = (Tally::new(), values.dictionary.cursor(first));
    while cursor.advance()? {
        let (ordinal, mut count) =
            (cursor.ordinal(), Listing::parse(cursor.payload())?.rows() as u32);
        for removed in [&scope.view.deleted, &scope.view.hidden] {
            count = count.saturating_sub(removed.holding_value(&mut values, field, ordinal)?);
        }
        tally.extend((count > 0).then_some((ordinal, count)));
        scope.effort.spend(3)?;
    }
    Ok(tally)
}
