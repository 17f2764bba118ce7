//! Completes the values of one value field.

use std::rc::Rc;

use hashbrown::HashSet;

use super::Context;
use super::best::{Candidate, Dictionary, Entries, Places, Source, StepLimit, TopCandidates};
use super::keys::SmallestKeys;
use super::sorted::Matches;
use super::starts::{CATEGORIES, CHECK_COST, MatchingValues, ValuePattern};
use crate::Result;
use crate::common::rows::{RowSet, retain_marked};
use crate::reading::search::tally::{Counter, Tally, Ties, commonest};
use crate::schema::definition::ValueField;
use crate::storage::file::tree::{BestFirst, Rank, TreeReader};
use crate::storage::searcher::{Holdings, RowId, ValueCounts};
use crate::storage::segment::values::{Start, TEXT_CATEGORY, ValueEntry};
use crate::text::scalar;

/// Values are counted at most this many at a time.
const COUNTED_AT_ONCE: usize = 256;

/// The dictionaries of one value field. A *start* is a stored, normalized part of a value at which
/// a prefix may match.
struct Values<'a> {
    context: Context<'a>,
    place: usize,
    field: ValueField,
    pattern: Rc<ValuePattern<'a>>,
    value_counts: ValueCounts<'a>,
    /// The segments and ordinals of the values that have been counted.
    seen: HashSet<(usize, u32)>,
}

/// The value field that has `place` among the fields completed, unless none of its values can
/// match.
pub(super) fn open<'a>(
    context: Context<'a>,
    place: usize,
    field: ValueField,
    text_only: bool,
) -> Result<Option<Box<dyn Dictionary<'a> + 'a>>> {
    let pattern = ValuePattern::new(context, field, text_only);
    if pattern.matches_nothing() {
        return Ok(None);
    }
    Ok(Some(Box::new(Values {
        context,
        place,
        field,
        pattern: Rc::new(pattern),
        value_counts: ValueCounts::new(&context.searcher.segments, context.index.host(), field)?,
        seen: HashSet::new(),
    })))
}

impl<'a> Values<'a> {
    fn starts(&self, segment: usize) -> TreeReader<'a> {
        self.value_counts.segments[segment].1.starts()
    }

    /// A value's text, unless `check` finds that it does not match.
    fn spell(&mut self, key: &[u8], check: bool) -> Result<Option<Vec<u8>>> {
        Ok(match self.value_counts.spelling(self.context.index.definition(), key)? {
            Some(text) if check && !self.pattern.matches(key, &text)? => None,
            spelling => spelling,
        })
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

    /// Counts and offers some of a segment's values, none of which has been seen.
    fn offer_new(
        &mut self,
        segment: usize,
        ascending: &[u32],
        top: &mut TopCandidates,
    ) -> Result<()> {
        let in_use = self.context.in_use;
        if self.seen.is_empty() {
            self.seen.reserve(14 * in_use.len());
        }
        for (key, holdings) in self.value_counts.holdings_at(segment, ascending, in_use)? {
            let mut count = 0;
            for (segment, entry) in &holdings {
                count += self.count(*segment, entry)?;
                self.seen.insert((*segment, entry.ordinal));
            }
            self.context.effort.spend(30 + 40 * self.value_counts.segments.len())?;
            self.offer(key, count, holdings, self.pattern.must_check, top)?;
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
        let effort = self.context.effort;
        let mut matching = MatchingValues::new(self.pattern.clone(), (self.field, segment), 0)?;
        if matching.starts == 0 {
            return Ok(Tally::new());
        }
        let (values, rows) =
            (&mut self.value_counts.segments[segment].1, rows.iter().collect::<Vec<_>>());
        let (dictionary, mut counter) =
            (values.dictionary, Counter::new(values, rows.len() as u64));
        counter.add(values, &rows)?;
        effort.spend(rows.len())?;
        let mut tally = counter.finish(values.first_of(self.pattern.first_kind)?);
        if self.pattern.matches_all() {
            return Ok(tally);
        }
        let looks_up = matching.starts < CHECK_COST * tally.len();
        if looks_up {
            let ordinals = matching.ordinals()?;
            tally.retain(|entry| ordinals.contains(entry.0));
        }
        if self.pattern.must_check || !looks_up {
            let mut cursor = dictionary.cursor();
            let passes = tally
                .iter()
                .map(|entry| Ok(self.spell(cursor.move_to(entry.0)?.key(), true)?.is_some()));
            let passes = passes.collect::<Result<Vec<_>>>()?;
            retain_marked(&mut tally, &passes);
        }
        Ok(tally)
    }
}

impl<'a> Dictionary<'a> for Values<'a> {
    fn sources(&self) -> Result<Vec<Source<'a>>> {
        let mut sources = Vec::new();
        for (segment, live) in self.context.segments() {
            let (starts, is_counted) = (self.starts(segment), live.segment.meta.parts.is_counted);
            for category in CATEGORIES {
                if self.field.path.is_some() {
                    let scanned =
                        self.pattern.scan(&self.value_counts.segments[segment].1, category)?;
                    if scanned.peek().is_some() {
                        sources.push(Source::new(segment, false, Entries::Scanned(scanned)));
                    }
                } else if let Some(within) = self.pattern.within(&starts, category)? {
                    let entries = Entries::Ranked(BestFirst::new(starts, within, category));
                    sources.push(Source::new(segment, is_counted, entries));
                }
            }
        }
        Ok(sources)
    }

    fn matches(&self, segment: usize, wanted: usize) -> Result<Box<dyn Matches + 'a>> {
        Ok(Box::new(MatchingValues::new(self.pattern.clone(), (self.field, segment), wanted)?))
    }

    fn offer_at(
        &mut self,
        segment: usize,
        ascending: &[u32],
        top: &mut TopCandidates,
    ) -> Result<()> {
        let mut new = ascending.to_vec();
        new.retain(|&ordinal| !self.seen.contains(&(segment, ordinal)));
        new.chunks(COUNTED_AT_ONCE).try_for_each(|new| self.offer_new(segment, new, top))
    }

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
        if met.is_empty() { Ok(()) } else { self.offer_new(segment, &met, top) }
    }

    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>> {
        if rank.category == TEXT_CATEGORY {
            let entry = self.value_counts.segments[segment].1.dictionary.entry(rank.tie as u32)?;
            return Ok(scalar::spelling(entry.key()).into_owned());
        }
        // A path has no starts to put its numbers and dates in order of spelling.
        if self.field.path.is_some() {
            return Ok(Vec::new());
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
            top.needed_of(self.place),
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
            let (live, values) = &mut self.value_counts.segments[segment];
            let range = live.reader(self.context.index.host()).range;
            for entry in values.entries_within(listing.entries.clone(), range.rows())? {
                let id = RowId { segment, row: values.rows.get(entry)? as u32 };
                self.context.effort.spend(1)?;
                if self.context.counts(id) && keys.offer(id, || Ok(true))?.is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}
