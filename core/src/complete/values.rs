//! Completes the values of one value field.

use std::ops::Range;

use super::best::{self, Dictionary, Leaders, Source};
use super::{Candidate, Context, KEYS};
use crate::Result;
use crate::rows::RowSet;
use crate::scalar::{self, search_text};
use crate::search::typos::Target;
use crate::search::{Search, Tally, commonest};
use crate::segment::values::{NUMBER_AND_DATE_LANE, Start, TEXT_LANE};
use crate::store::tree::{BestFirst, Rank, TreeReader};
use crate::view::Census;
use crate::view::RowId;

/// A prefix is looked up by this much of it, which leaves room for two typing errors and a
/// character cut short within what is stored.
const LOOKED_UP_BYTES: usize = search_text::STORED_BYTES - 12;
/// Checking a value's text costs about as much as passing this many stored starts.
const CHECK_COST: usize = 100;

struct Values<'a> {
    context: Context<'a>,
    census: Census<'a>,
    /// The prefix, without and with typing errors.
    exact: Target,
    wanted: Target,
    /// Whether what is looked up only narrows the values down.
    must_check: bool,
    prefix_bytes: usize,
}

pub(super) fn complete(
    context: Context<'_>,
    field: usize,
    text_only: bool,
    leaders: &mut Leaders,
) -> Result<()> {
    let (host, prefix) = (context.index.host(), search_text::normalize(context.prefix));
    let typos = context.typos(&prefix);
    if context.is_near && typos == 0 {
        return Ok(());
    }
    let looked_up = &prefix[..prefix.floor_char_boundary(LOOKED_UP_BYTES)];
    let target = Target::new(looked_up, true, typos);
    let mut values = Values {
        context,
        census: Census::new(&context.index.view()?.segments, host, field),
        exact: Target::new(&prefix, true, 0),
        wanted: Target::new(&prefix, true, typos),
        must_check: context.is_near || looked_up.len() < prefix.len(),
        prefix_bytes: prefix.len(),
    };
    let mut found = Vec::new();
    for (view, reader) in &values.census.segments {
        let starts = view.reader(host).tree(reader.meta.starts);
        found.push((starts, target.ranges(&starts, context.effort)?));
    }
    if let Some((search, _)) = context.among {
        return values.tally(search, field, &found, text_only, leaders);
    }
    let mut sources = Vec::new();
    for (segment, (starts, ranges)) in found.into_iter().enumerate() {
        let is_counted = values.census.segments[segment].0.segment.meta.parts.is_counted;
        for lane in
            [TEXT_LANE, NUMBER_AND_DATE_LANE].into_iter().take(if text_only { 1 } else { 2 })
        {
            let rank_of = |_, _: &[u8], payload: &[u8], _| {
                Start::parse(payload).map(|start| (start.rank, start.ordinal))
            };
            sources.push(Source {
                segment,
                is_counted,
                entries: BestFirst::new(starts, ranges.clone(), lane, rank_of),
            });
        }
    }
    best::search(&mut values, sources, leaders)
}

impl Values<'_> {
    /// Counts every value among the rows that count, and keeps those that match.
    fn tally(
        &mut self,
        search: &Search,
        field: usize,
        found: &[(TreeReader<'_>, Vec<Range<u32>>)],
        text_only: bool,
        leaders: &mut Leaders,
    ) -> Result<()> {
        let (host, effort) = (self.context.index.host(), self.context.effort);
        let mut tallies = Vec::new();
        for (segment, (starts, ranges)) in found.iter().enumerate() {
            let entries: usize = ranges.iter().map(Range::len).sum();
            let mut tally = if entries == 0 {
                Tally::new()
            } else {
                search.tally(host, effort, segment, field)?
            };
            let dictionary = self.census.segments[segment].1.dictionary;
            let first = if text_only { dictionary.lower_bound(&[scalar::TEXT])? } else { 0 };
            tally.retain(|entry| entry.0 >= first);
            let looks_up = self.prefix_bytes > 0 && entries < CHECK_COST * tally.len();
            if looks_up {
                let (mut ordinals, mut cursor) =
                    (RowSet::new(dictionary.tree.len()), starts.cursor(0));
                for entry in ranges.iter().flat_map(Range::clone) {
                    Start::parse(cursor.move_to(entry)?.payload())
                        .into_iter()
                        .for_each(|start| ordinals.insert(start.ordinal));
                    effort.spend(2)?;
                }
                tally.retain(|entry| ordinals.contains(entry.0));
            }
            if self.must_check || (!looks_up && self.prefix_bytes > 0) {
                let mut cursor = dictionary.cursor(0);
                let passes = tally.iter().map(|entry| {
                    Ok(self.spell_if_matching(cursor.move_to(entry.0)?.key(), true)?.is_some())
                });
                let passes = passes.collect::<Result<Vec<_>>>()?;
                crate::rows::retain_marked(&mut tally, &passes);
            }
            tallies.push(tally);
        }
        for (key, count) in commonest(&self.census, tallies, leaders.wanted, true, effort)? {
            self.offer(key, count, false, leaders)?;
        }
        Ok(())
    }

    fn spell_if_matching(&mut self, key: &[u8], check: bool) -> Result<Option<Vec<u8>>> {
        let spelling = self.census.spelling(self.context.index.index().definition(), key)?;
        let Some(text) = spelling.as_ref().filter(|_| check) else { return Ok(spelling) };
        self.context.effort.spend(100 + text.len())?;
        let starts = search_text::starts(&String::from_utf8_lossy(text), self.prefix_bytes + 16);
        let starts_as =
            |target: &Target| starts.iter().any(|start| target.matches(start.as_bytes()));
        // The pass with typing errors leaves out what the pass without them has given.
        Ok(spelling.filter(|_| {
            starts_as(&self.wanted) && !(self.context.is_near && starts_as(&self.exact))
        }))
    }

    fn offer(
        &mut self,
        key: Vec<u8>,
        count: u64,
        check: bool,
        leaders: &mut Leaders,
    ) -> Result<()> {
        if leaders.could_take(count)
            && let Some(value) = self.spell_if_matching(&key, check)?
        {
            leaders.offer(Candidate { count, value, key });
        }
        Ok(())
    }
}

impl Dictionary for Values<'_> {
    fn key(&mut self, segment: usize, ordinal: u32) -> Result<Vec<u8>> {
        Ok(self.census.segments[segment].1.dictionary.entry(ordinal)?.key().to_vec())
    }

    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>> {
        match rank.lane {
            TEXT_LANE => Ok(scalar::spelling(&self.key(segment, rank.tie as u32)?).into_owned()),
            _ => Ok(crate::segment::words::from_leading_bytes(rank.tie)),
        }
    }

    fn consider(&mut self, key: Vec<u8>, leaders: &mut Leaders) -> Result<()> {
        let count = self.census.count(&key, self.context.effort)?;
        self.offer(key, count, self.must_check, leaders)
    }
}

/// Each segment's first rows with a value.
pub(super) fn first_rows(context: Context<'_>, field: usize, key: &[u8]) -> Result<Vec<RowId>> {
    let mut census = Census::new(&context.index.view()?.segments, context.index.host(), field);
    let mut ids = Vec::new();
    for holding in census.holdings(key)? {
        let (segment, (view, values)) = (holding.segment, &mut census.segments[holding.segment]);
        let rows =
            values.first_rows(holding.entries, KEYS, |row| context.counts(segment, view, row))?;
        ids.extend(rows.into_iter().map(|row| RowId { segment, row }));
    }
    Ok(ids)
}
