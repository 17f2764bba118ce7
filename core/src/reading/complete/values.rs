//! Completes the values of one value field.

use std::ops::Range;

use hashbrown::HashSet;

use super::Context;
use super::best::{Candidate, Dictionary, Field, Places, Source, StepLimit, TopCandidates};
use super::keys::SmallestKeys;
use crate::Result;
use crate::common::rows::{RowSet, retain_marked};
use crate::reading::search::tally::{Counter, Tally, Ties, commonest};
use crate::reading::search::typos::FuzzyMatcher;
use crate::storage::file::tree::{BestFirst, Rank, TreeReader, Within};
use crate::storage::searcher::{Holdings, RowId, ValueCounts};
use crate::storage::segment::values::{NUMBER_AND_DATE_CATEGORY, Start, TEXT_CATEGORY, ValueEntry};
use crate::text::scalar;
use crate::text::scalar::search_text::{FIRST_BYTES, LATER_BYTES, Starts, cut};

/// Room within a stored start for two typing errors and a character cut short.
const TYPO_BYTES: usize = 12;
/// Checking a value's text costs about as much as passing this many stored starts.
const CHECK_COST: usize = 100;

/// The dictionaries of one value field. A *start* is a stored, normalized part of a value at which
/// a prefix may match.
struct Values<'a> {
    context: Context<'a>,
    place: usize,
    text_only: bool,
    value_counts: ValueCounts<'a>,
    /// The segments and ordinals of the values that have been counted.
    seen: HashSet<(usize, u32)>,
    /// Whether the stored starts only narrow the values down, so that each value's text must be
    /// checked.
    must_check: bool,
}

/// The search of value field `number`, which has `place` among the fields completed.
pub(super) fn open(
    context: Context<'_>,
    place: usize,
    number: usize,
    text_only: bool,
) -> Result<Field<'_>> {
    let values = Values {
        context,
        place,
        text_only,
        value_counts: ValueCounts::new(&context.searcher.segments, context.index.host(), number),
        seen: HashSet::with_capacity(14 * context.in_use.len()),
        must_check: context.near.is_some() || context.prefix.len() > LATER_BYTES,
    };
    let mut sources = Vec::with_capacity(context.searcher.segments.len());
    for (segment, live) in context.segments() {
        let within = if values.must_check {
            Within::Ordinals(values.ranges(segment)?)
        } else {
            Within::Prefix(context.prefix.as_bytes())
        };
        for category in [TEXT_CATEGORY, NUMBER_AND_DATE_CATEGORY].into_iter().take(if text_only {
            1
        } else {
            2
        }) {
            let entries = BestFirst::new(values.starts(segment), within.clone(), category);
            sources.push(Source::new(segment, live.segment.meta.parts.is_counted, entries));
        }
    }
    Ok(Field::new(values, sources))
}

impl<'a> Values<'a> {
    fn starts(&self, segment: usize) -> TreeReader<'a> {
        let values = &self.value_counts.segments[segment].1;
        TreeReader { tree: values.meta.starts, ..values.dictionary }
    }

    /// The starts that match the prefix as far as they are stored.
    fn ranges(&self, segment: usize) -> Result<Vec<Range<u32>>> {
        let (Context { prefix, effort, .. }, starts) = (self.context, self.starts(segment));
        if let Some(near) = self.context.near {
            let looked_up = cut(prefix.trim_end(), LATER_BYTES - TYPO_BYTES);
            return FuzzyMatcher::new(looked_up, true, near.typos()).ranges(&starts, effort);
        }
        let mut ranges = Vec::new();
        if prefix.len() > LATER_BYTES {
            // Looking up a key that repeats could land among its copies, so this looks around it.
            let later = cut(prefix, LATER_BYTES).as_bytes();
            ranges.push(starts.lower_bound(later)?..starts.lower_bound(&[later, &[1]].concat())?);
        }
        ranges.push(starts.prefix_range(cut(prefix, FIRST_BYTES).as_bytes())?);
        Ok(ranges)
    }

    /// A value's text, unless `check` finds that it does not match.
    fn spell(&mut self, key: &[u8], check: bool) -> Result<Option<Vec<u8>>> {
        let spelling = self.value_counts.spelling(self.context.index.definition(), key)?;
        if !check {
            return Ok(spelling);
        }
        let Some(text) = &spelling else { return Ok(spelling) };
        self.context.effort.spend(100 + text.len())?;
        let starts =
            Starts::new(&String::from_utf8_lossy(text), scalar::is_text(key), self.context.effort)?;
        Ok(if self.context.accepts(|| starts.whole()) { spelling } else { None })
    }

    fn offer(
        &mut self,
        key: Vec<u8>,
        count: u64,
        holdings: Holdings,
        check: bool,
        top: &mut TopCandidates,
    ) -> Result<()> {
        if count >= top.least()
            && let Some(value) = self.spell(&key, check)?
        {
            top.offer(Candidate {
                count,
                value,
                field: self.place,
                key,
                places: Places::Value(holdings),
            });
        }
        Ok(())
    }

    /// How many of a value's rows in one segment count.
    fn count(&mut self, segment: usize, entry: &ValueEntry) -> Result<u64> {
        let Some(among) = self.context.among else {
            return self.value_counts.live_rows(segment, entry);
        };
        let (rows, mut count) = (&mut self.value_counts.segments[segment].1.rows, 0);
        rows.for_range(entry.entries.clone(), |row| {
            count += u64::from(among[segment].contains(row as u32))
        })?;
        self.context.effort.spend(entry.rows() as usize / 4).map(|()| count)
    }

    /// How many of `rows` hold each value that matches.
    fn tally_segment(&mut self, segment: usize, rows: &RowSet) -> Result<Tally> {
        let (effort, ranges) = (self.context.effort, self.ranges(segment)?);
        let entries: usize = ranges.iter().map(Range::len).sum();
        if entries == 0 {
            return Ok(Tally::new());
        }
        let (values, rows) =
            (&mut self.value_counts.segments[segment].1, rows.iter().collect::<Vec<_>>());
        let (dictionary, mut counter) =
            (values.dictionary, Counter::new(values, rows.len() as u64));
        counter.add(values, &rows)?;
        effort.spend(rows.len())?;
        let first = values.first_of(if self.text_only { scalar::TEXT } else { scalar::NUMBER })?;
        let mut tally = counter.finish(first);
        if self.context.prefix.is_empty() {
            return Ok(tally);
        }
        let looks_up = entries < CHECK_COST * tally.len();
        if looks_up {
            let (mut ordinals, mut cursor) =
                (RowSet::new(dictionary.tree.len()), self.starts(segment).cursor(0));
            for entry in ranges.into_iter().flatten() {
                if let Some(start) = Start::parse(cursor.move_to(entry)?.payload()) {
                    ordinals.insert(start.ordinal);
                }
                effort.spend(2)?;
            }
            tally.retain(|entry| ordinals.contains(entry.0));
        }
        if self.must_check || !looks_up {
            let mut cursor = dictionary.cursor(0);
            let passes = tally
                .iter()
                .map(|entry| Ok(self.spell(cursor.move_to(entry.0)?.key(), true)?.is_some()));
            let passes = passes.collect::<Result<Vec<_>>>()?;
            retain_marked(&mut tally, &passes);
        }
        Ok(tally)
    }
}

impl Dictionary for Values<'_> {
    fn step(
        &mut self,
        sources: &mut [Source<'_>],
        at: usize,
        limit: StepLimit,
        top: &mut TopCandidates,
    ) -> Result<()> {
        let segment = sources[at].segment;
        let met =
            sources[at].take::<Start>(limit, |ordinal| !self.seen.contains(&(segment, ordinal)))?;
        if met.is_empty() {
            return Ok(());
        }
        for (key, holdings) in self.value_counts.holdings_at(segment, &met, self.context.in_use)? {
            let mut count = 0;
            for (segment, entry) in &holdings {
                count += self.count(*segment, entry)?;
                self.seen.insert((*segment, entry.ordinal));
            }
            self.context.effort.spend(30 + 40 * self.value_counts.segments.len())?;
            self.offer(key, count, holdings, self.must_check, top)?;
        }
        Ok(())
    }

    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>> {
        if rank.category == TEXT_CATEGORY {
            let entry = self.value_counts.segments[segment].1.dictionary.entry(rank.tie as u32)?;
            return Ok(scalar::spelling(entry.key()).into_owned());
        }
        // A start is in lower case, and capitals come first.
        let entry = self.starts(segment).entry(rank.tie as u32)?;
        Ok(entry.key().strip_suffix(b" \0").unwrap_or_default().to_ascii_uppercase())
    }

    fn tally(&mut self, top: &mut TopCandidates) -> Result<()> {
        let among = self.context.among.unwrap_or_default().iter().enumerate();
        let tallies = among
            .map(|(segment, rows)| self.tally_segment(segment, rows))
            .collect::<Result<_>>()?;
        for (key, count) in commonest(
            &self.value_counts,
            tallies,
            top.wanted,
            Ties::BySpelling,
            self.context.effort,
        )? {
            let holdings = self.value_counts.holdings(&key)?;
            self.offer(key, count, holdings, false, top)?;
        }
        Ok(())
    }

    fn cost_of_tally(&self, rows: u64) -> u64 {
        2000 + rows
    }

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()> {
        let Places::Value(holdings) = &candidate.places else { return Ok(()) };
        for &(segment, ref listing) in holdings {
            let rows = &mut self.value_counts.segments[segment].1.rows;
            for entry in listing.entries.clone() {
                let id = RowId { segment, row: rows.get(entry)? as u32 };
                if self.context.counts(id) && keys.offer(id)?.is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}
