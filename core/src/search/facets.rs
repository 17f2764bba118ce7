//! Counts the values of a field over a search's matches.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::Search;
use super::matcher::Matcher;
use crate::Result;
use crate::effort::Effort;
use crate::host::Host;
use crate::scalar;
use crate::segment::values::{ValuesReader, parse_value};
use crate::view::Census;

/// Under one match in this many values, sorting the matches' ordinals beats a counter for each value.
const SPARSE: u64 = 32;

/// Ordinals of one segment, ascending, each with a count above zero.
pub(crate) type Tally = Vec<(u32, u64)>;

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
        let tallies =
            (0..self.view.segments.len()).map(|segment| self.tally(host, &effort, segment, field));
        let mut rows = Vec::new();
        for (key, count) in
            commonest(&census, tallies.collect::<Result<_>>()?, limit, false, &effort)?
        {
            let spelling = census.spelling(&self.definition, &key)?.unwrap_or_default();
            let order =
                if scalar::is_wide(&key) { [&[scalar::TEXT], &spelling[..]].concat() } else { key };
            rows.push((Reverse(count), order, spelling));
        }
        rows.sort();
        Ok(rows
            .into_iter()
            .take(limit)
            .map(|(Reverse(count), _, spelling)| (spelling, count))
            .collect())
    }

    /// How many of a segment's live matches hold each value but NULL.
    pub fn tally(
        &self,
        host: &dyn Host,
        effort: &Effort<'_>,
        segment: usize,
        field: usize,
    ) -> Result<Tally> {
        let scope = self.scope(host, effort, segment);
        let (view, mut values) = (scope.view, ValuesReader::new(&scope.segment, field));
        let mut matcher = Matcher::new(scope, &self.query.root)?;
        let (first, distinct) =
            (values.dictionary.lower_bound(&[scalar::NUMBER])?, values.dictionary.tree.len());
        let mut tally = Tally::new();
        if matcher.matches_all() {
            let mut cursor = values.dictionary.cursor(first);
            while cursor.advance()? {
                let (entries, ordinal) = (parse_value(cursor.payload())?, cursor.ordinal());
                let gone = view.deleted.holding_value(&mut values, field, ordinal)?
                    + view.hidden.holding_value(&mut values, field, ordinal)?;
                tally.push((ordinal, (entries.end - entries.start).saturating_sub(gone.into())));
                effort.spend(3)?;
            }
        } else {
            let is_sparse = u64::from(matcher.most) * SPARSE < distinct.into();
            let (mut listed, mut counts) =
                (Vec::new(), vec![0u32; if is_sparse { 0 } else { distinct as usize }]);
            matcher.for_each_batch(&mut |rows| {
                view.retain_live(rows);
                values.for_each_ordinal(rows, |_, ordinal| {
                    match counts.get_mut(ordinal as usize) {
                        Some(count) => *count += 1,
                        None => listed.push(ordinal),
                    }
                })?;
                Ok(ControlFlow::Continue(()))
            })?;
            listed.sort_unstable();
            tally.extend(
                (0..)
                    .zip(counts)
                    .filter(|(_, count)| *count > 0)
                    .map(|(ordinal, count)| (ordinal, count.into())),
            );
            tally.extend(listed.chunk_by(u32::eq).map(|alike| (alike[0], alike.len() as u64)));
        }
        tally.retain(|&(ordinal, count)| ordinal >= first && count > 0);
        Ok(tally)
    }
}

/// Adds up a tally for each segment. Returns keys and counts among which are the `limit` commonest,
/// with ties by value, or `by_spelling`.
pub(crate) fn commonest(
    census: &Census<'_>,
    mut tallies: Vec<Tally>,
    limit: usize,
    by_spelling: bool,
    effort: &Effort<'_>,
) -> Result<Vec<(Vec<u8>, u64)>> {
    // The longest tally stays in ordinals: only its best need their keys read.
    let Some(longest) =
        (0..tallies.len()).max_by_key(|&at| tallies[at].len()).filter(|_| limit > 0)
    else {
        return Ok(Vec::new());
    };
    let (mut main, dictionary) =
        (std::mem::take(&mut tallies[longest]), census.segments[longest].1.dictionary);
    let mut others = HashMap::<Vec<u8>, u64>::new();
    for (tally, (_, values)) in tallies.iter().zip(&census.segments) {
        let mut cursor = values.dictionary.cursor(0);
        for &(ordinal, count) in tally {
            *others.entry_ref(cursor.move_to(ordinal)?.key()).or_default() += count;
            effort.spend(20)?;
        }
    }
    let mut best = Vec::new();
    for (key, count) in others {
        let at = dictionary
            .search(&key)?
            .ok()
            .and_then(|ordinal| main.binary_search_by_key(&ordinal, |entry| entry.0).ok());
        match at {
            Some(at) => main[at].1 += count,
            None => best.push((key, count)),
        }
        effort.spend(50)?;
    }
    if main.len() > limit {
        let order = |&(ordinal, count): &(u32, u64)| (Reverse(count), ordinal);
        let first_text = if by_spelling { dictionary.lower_bound(&[scalar::TEXT])? } else { 0 };
        // Numbers and dates are not in order of spelling, so they cannot be cut by ordinal.
        let mut sure: Vec<_> =
            main.iter().filter(|entry| entry.0 >= first_text).map(order).collect();
        let mut counts: Vec<_> = main.iter().map(|entry| Reverse(entry.1)).collect();
        let least = counts.select_nth_unstable(limit - 1).1.0;
        let cut = (sure.len() >= limit).then(|| *sure.select_nth_unstable(limit - 1).1);
        let unsure = match cut {
            Some((_, ordinal)) => scalar::shared_start(dictionary.entry(ordinal)?.key())
                .map(|start| dictionary.prefix_range(start))
                .transpose()?,
            None => None,
        };
        main.retain(|entry| {
            let is_unsure = entry.0 < first_text
                || unsure.as_ref().is_some_and(|range| range.contains(&entry.0));
            entry.1 >= least && (is_unsure || cut.is_none_or(|cut| order(entry) <= cut))
        });
    }
    let mut cursor = dictionary.cursor(0);
    for (ordinal, count) in main {
        best.push((cursor.move_to(ordinal)?.key().to_vec(), count));
    }
    if best.len() > limit {
        let least = best.select_nth_unstable_by_key(limit - 1, |entry| Reverse(entry.1)).1.1;
        best.retain(|entry| entry.1 >= least);
    }
    Ok(best)
}
