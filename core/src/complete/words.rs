//! Completes the words of one text field, as written.

use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use super::Context;
use super::best::{Candidate, Dictionary, Field, Leaders, Source};
use super::keys::SmallestKeys;
use crate::analysis::Word;
use crate::definition::FieldKind;
use crate::segment::{Postings, words};
use crate::store::tree::{BestFirst, Rank, Ranking, Within};
use crate::view::{Holdings, RowId};
use crate::{Result, limits};

/// Source rows are fetched this many at a time.
const FETCHED_AT_ONCE: usize = 1024;

struct Words<'a> {
    context: Context<'a>,
    place: usize,
    field: u8,
    /// The keys that have been counted.
    seen: HashSet<Vec<u8>>,
}

/// The search of text field `field`, which has `place` among the fields completed.
pub(super) fn open(mut context: Context<'_>, place: usize, field: u8) -> Result<Field<'_>> {
    context
        .index
        .index()
        .definition()
        .require_full("completing a text field", "counts of words")?;
    context.prefix = context.prefix.trim_end();
    let mut sources = Vec::new();
    for (segment, view) in context.segments() {
        let tree = view.reader(context.index.host()).words();
        let within = match context.near {
            Some(near) => Within::Ordinals(near.ranges(&tree, context.effort)?),
            None => Within::Prefix(context.prefix.as_bytes()),
        };
        sources.push(Source::new(segment, false, BestFirst::new(tree, within, field)));
    }
    Ok(Field::new(Words { context, place, field, seen: HashSet::new() }, sources))
}

impl Ranking for Words<'_> {
    const READS_KEYS: bool = true;

    fn rank(ordinal: u32, key: &[u8], payload: &[u8], field: u8) -> Option<(Rank, u32)> {
        let count = words::counts(payload)?.into_iter().find(|count| count.0 == field)?;
        Some((words::rank(key, count), ordinal))
    }
}

impl Words<'_> {
    fn count(&self, segment: usize, key: &[u8]) -> Result<u64> {
        let (view, mut count) = (&self.context.view.segments[segment], 0);
        self.context.effort.spend(100)?;
        if self.context.among.is_some() {
            self.for_each_row(segment, key, |_| {
                count += 1;
                Ok(ControlFlow::Continue(()))
            })?;
            return Ok(count);
        }
        let (reader, mut term) = (view.reader(self.context.index.host()), Vec::new());
        let Some(payload) = reader.words().get(key)? else { return Ok(0) };
        let mut counts = words::parse(key, &payload, &mut term)?;
        counts.retain(|count| count.0 == self.field);
        for removed in [&view.deleted, &view.hidden] {
            if !counts.is_empty() {
                words::subtract(&mut counts, &removed.holding_word(&reader, &term, key)?);
            }
        }
        Ok(counts.first().map_or(0, |count| count.1.into()))
    }

    fn offer(&self, key: Vec<u8>, count: u64, leaders: &mut Leaders) {
        if count >= leaders.least() {
            let value = words::spelling(&key).to_vec();
            leaders.offer(Candidate {
                count,
                value,
                field: self.place,
                key,
                holdings: Holdings::new(),
            });
        }
    }

    /// Visits in order the rows that count and have the word in this field.
    fn for_each_row(
        &self,
        segment: usize,
        key: &[u8],
        mut visit: impl FnMut(RowId) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let context = self.context;
        let (reader, mut text) =
            (context.view.segments[segment].reader(context.index.host()), Vec::new());
        let Some(payload) = reader.words().get(key)? else { return Ok(()) };
        if words::parse(key, &payload, &mut text)?.iter().all(|count| count.0 != self.field) {
            return Ok(());
        }
        let (term, form) = reader.term_of_word(&text, key)?;
        let mut postings = Postings::open(&reader, &term)?;
        for index in 0..postings.blocks() {
            let block = postings.block(index)?;
            context.effort.spend(block.len())?;
            let Some(column) = block.places()?.column_of(self.field) else { continue };
            for slot in 0..block.len() {
                let (id, mut is_there) = (RowId { segment, row: block.rows()?[slot] }, false);
                if context.counts(id) {
                    block
                        .places()?
                        .for_each(column, slot, |place| is_there |= place.form == form)?;
                }
                if is_there && visit(id)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Adds one to the count of each matching word of a text.
    fn count_text(&self, text: &str, counts: &mut HashMap<Vec<u8>, u64>) {
        let (analyzer, mut word, mut keys) =
            (self.context.index.index().analyzer, Word::default(), HashSet::new());
        analyzer.tokenize(text, |token| {
            analyzer.analyze(&text[token.start..token.end], &mut word);
            if self.context.accepts(|| std::iter::once(&word.folded[..])) {
                let mut key = Vec::new();
                words::put_key(&mut key, &word);
                keys.insert(key);
            }
        });
        keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    }
}

impl Dictionary for Words<'_> {
    fn step(&mut self, sources: &mut [Source<'_>], at: usize, leaders: &mut Leaders) -> Result<()> {
        let mut uncounted: u64 = sources.iter().map(Source::count).fold(0, u64::saturating_add);
        let own = sources[at].count();
        let Some(ordinal) = sources[at].entries.step::<Self>()? else { return Ok(()) };
        let context = self.context;
        let entry = context.view.segments[sources[at].segment]
            .reader(context.index.host())
            .words()
            .entry(ordinal)?;
        let key = entry.key();
        let came_earlier = context.near.is_some() && key.starts_with(context.prefix.as_bytes());
        if came_earlier || !self.seen.insert(key.to_vec()) {
            return Ok(());
        }
        // No segment has met this word before, so none has it more often than its next.
        let mut count = 0;
        for (other, source) in sources.iter().enumerate() {
            let most = if other == at { own } else { source.count() };
            if uncounted.saturating_add(count) < leaders.least() {
                return Ok(());
            } else if most > 0 {
                count += self.count(source.segment, key)?;
                uncounted = uncounted.saturating_sub(most);
            }
        }
        self.offer(key.to_vec(), count, leaders);
        Ok(())
    }

    fn least_spelling(&mut self, _: usize, rank: Rank) -> Result<Vec<u8>> {
        Ok(words::from_leading_bytes(rank.tie))
    }

    /// The index does not lead from a row to its words, so this reads the rows.
    fn tally(&mut self, leaders: &mut Leaders) -> Result<()> {
        let Context { index, view, among, effort, .. } = self.context;
        let (mut reader, mut counts) = (view.keys(index.host()), HashMap::new());
        let fields = &index.index().definition().fields;
        for (segment, rows) in among.unwrap_or_default().iter().enumerate() {
            for rows in rows.iter().collect::<Vec<_>>().chunks(FETCHED_AT_ONCE) {
                let keys = rows
                    .iter()
                    .map(|&row| reader.of(RowId { segment, row }))
                    .collect::<Result<Vec<_>>>()?;
                let mut awaited: HashSet<_> = keys.iter().collect();
                index.host().fetch(&keys, &mut |row| {
                    let mut texts = fields
                        .iter()
                        .zip(row.fields)
                        .filter(|(field, _)| matches!(field.kind, FieldKind::Text { .. }));
                    if let Some((_, Ok(text))) = texts.nth(self.field.into())
                        && text.bytes() <= limits::FIELD_BYTES
                        && awaited.remove(&row.key)
                    {
                        self.count_text(&text.to_text().unwrap_or_default(), &mut counts);
                        effort.spend(200 + 4 * text.bytes())?;
                    }
                    Ok(())
                })?;
            }
        }
        counts.into_iter().for_each(|(key, count)| self.offer(key, count, leaders));
        Ok(())
    }

    fn cost_of_tally(&self, rows: u64) -> u64 {
        if self.context.index.index().definition().text_left_out().is_some() {
            return u64::MAX;
        }
        let view = self.context.view;
        let words = view.lengths[usize::from(self.field)] / view.rows.max(1);
        rows.saturating_mul(words.saturating_mul(30).saturating_add(200))
    }

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()> {
        for (segment, _) in self.context.segments() {
            if keys.has_room_for(segment)? {
                self.for_each_row(segment, &candidate.key, |id| keys.offer(id))?;
            }
        }
        Ok(())
    }
}
