//! Completes the words of one text field, as written.

use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use super::Context;
use super::best::{Candidate, Dictionary, Field, Places, Source, StepLimit, TopCandidates};
use super::keys::SmallestKeys;
use crate::Result;
use crate::common::limits;
use crate::schema::definition::FieldKind;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::{BestFirst, Rank, Ranking, TreeReader, Within};
use crate::storage::searcher::RowId;
use crate::storage::segment::{Postings, words};
use crate::text::analysis::Word;

/// Source rows are fetched this many at a time.
const FETCHED_AT_ONCE: usize = 1024;

/// The dictionaries of words of one text field.
struct Words<'a> {
    context: Context<'a>,
    place: usize,
    field: u8,
    /// The keys that have been met.
    seen: HashSet<Vec<u8>>,
    /// The segments and ordinals of keys in `seen`, which saves reading those keys again.
    seen_at: HashSet<(usize, u32)>,
}

/// A word that is being counted, segment by segment.
#[derive(Default)]
struct Counting {
    key: Vec<u8>,
    term: Vec<u8>,
    count: u64,
    segments: Vec<usize>,
}

/// The search of text field `field`, which has `place` among the fields completed.
pub(super) fn open(mut context: Context<'_>, place: usize, field: u8) -> Result<Field<'_>> {
    context.index.definition().require_full("completing a text field", "counts of words")?;
    context.prefix = context.prefix.trim_end();
    let mut sources = Vec::new();
    for (segment, live) in context.segments() {
        let tree = live.reader(context.index.host()).words();
        let within = match context.near {
            Some(near) => Within::Ordinals(near.ranges(&tree, context.effort)?),
            None => Within::Prefix(context.prefix.as_bytes()),
        };
        sources.push(Source::new(segment, false, BestFirst::new(tree, within, field)));
    }
    let (seen, seen_at) = (HashSet::with_capacity(28), HashSet::with_capacity(14 * sources.len()));
    Ok(Field::new(Words { context, place, field, seen, seen_at }, sources))
}

impl Ranking for Words<'_> {
    const READS_KEYS: bool = true;

    #[inline]
    fn rank(ordinal: u32, key: &[u8], payload: &[u8], field: u8) -> Option<(Rank, u32)> {
        let count = words::counts(payload)?.iter().copied().find(|count| count.0 == field)?;
        Some((words::rank(key, count), ordinal))
    }
}

impl Words<'_> {
    /// Adds a segment's rows, given the word's entry there.
    fn count(&self, segment: usize, payload: &[u8], word: &mut Counting) -> Result<()> {
        let (live, mut count) = (&self.context.searcher.segments[segment], 0);
        let mut counts = words::parse(&word.key, payload, &mut word.term)?;
        counts.retain(|count| count.0 == self.field);
        self.context.effort.spend(100)?;
        if counts.is_empty() {
            return Ok(());
        }
        if self.context.among.is_some() {
            self.for_each_row(segment, (&word.key, &word.term), |_, is_there| {
                count += u64::from(is_there()?);
                Ok(ControlFlow::Continue(()))
            })?;
        } else {
            let reader = live.reader(self.context.index.host());
            for removed in [&live.deleted, &live.hidden].into_iter().filter(|rows| rows.len() > 0) {
                words::subtract(
                    &mut counts,
                    &removed.holding_word(&reader, &word.term, &word.key)?,
                );
            }
            count = counts.first().map_or(0, |count| count.1.into());
        }
        word.count += count;
        if count > 0 {
            word.segments.push(segment);
        }
        Ok(())
    }

    fn offer(&self, word: Counting, top: &mut TopCandidates) {
        let Counting { key, term, count, segments } = word;
        if count >= top.least() {
            let (value, places) = (words::spelling(&key).to_vec(), Places::Word(term, segments));
            top.offer(Candidate { count, value, field: self.place, key, places });
        }
    }

    fn dictionary(&self, segment: usize) -> TreeReader<'_> {
        self.context.searcher.segments[segment].reader(self.context.index.host()).words()
    }

    /// Visits in order the rows that count and have the word's term, each with a test of whether it
    /// has the word itself in this field.
    fn for_each_row(
        &self,
        segment: usize,
        (key, term): (&[u8], &[u8]),
        mut visit: impl FnMut(RowId, &mut dyn FnMut() -> Result<bool>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let context = self.context;
        let reader = context.searcher.segments[segment].reader(context.index.host());
        let (term, form) = reader.term_of_word(term, key)?;
        let mut postings = Postings::open(&reader, &term)?;
        for index in 0..postings.blocks() {
            let block = postings.block(index)?;
            context.effort.spend(block.len())?;
            for slot in 0..block.len() {
                let id = RowId { segment, row: block.rows()?[slot] };
                let mut has_word = || {
                    let (places, mut is_there) = (block.places()?, false);
                    if let Some(column) = places.column_of(self.field) {
                        places.for_each(column, slot, |place| is_there |= place.form == form)?;
                    }
                    Ok(is_there)
                };
                if context.counts(id) && visit(id, &mut has_word)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Adds one to the count of each matching word of a text.
    fn count_text(&self, text: &str, counts: &mut HashMap<Vec<u8>, u64>) -> Result<()> {
        let (analyzer, mut word, mut keys) =
            (self.context.searcher.schema.analyzer, Word::default(), HashSet::new());
        let effort = self.context.effort;
        analyzer.try_tokenize(text, |token| {
            analyzer.try_analyze(&text[token.start..token.end], &mut word, effort)?;
            if self.context.accepts(|| std::iter::once(&word.folded[..])) {
                let mut key = Vec::new();
                words::put_key(&mut key, &word);
                keys.insert(key);
            }
            effort.spend(25)
        })?;
        for key in keys {
            *counts.entry(key).or_default() += 1;
        }
        Ok(())
    }
}

impl Dictionary for Words<'_> {
    fn step(
        &mut self,
        sources: &mut [Source<'_>],
        at: usize,
        limit: StepLimit,
        top: &mut TopCandidates,
    ) -> Result<()> {
        let (context, own) = (self.context, sources[at].segment);
        let met =
            sources[at].take::<Self>(limit, |ordinal| !self.seen_at.contains(&(own, ordinal)))?;
        if met.is_empty() {
            return Ok(());
        }
        let mut batch = Vec::with_capacity(met.len());
        self.dictionary(own).each_at(&met, |key, payload| {
            let came_earlier = context.near.is_some() && key.starts_with(context.prefix.as_bytes());
            if !came_earlier && !self.seen.contains(key) {
                let segments = Vec::with_capacity(sources.len());
                let word = Counting { key: key.to_vec(), segments, ..Counting::default() };
                self.count(own, payload, batch.push_mut(word))?;
            }
            Ok(())
        })?;
        self.seen.extend(batch.iter().map(|word| word.key.clone()));
        // No other segment has met these words, so none has them more often than its next.
        let others = || sources.iter().filter(|source| source.segment != own && source.count() > 0);
        let mut uncounted = others().map(|source| u128::from(source.count())).sum::<u128>();
        for source in others() {
            batch.retain(|word| uncounted + u128::from(word.count) >= top.least().into());
            if batch.is_empty() {
                break;
            }
            let dictionary =
                context.searcher.segments[source.segment].reader(context.index.host()).words();
            let mut forward = ForwardCursor::new(dictionary)?;
            for word in &mut batch {
                if forward.find(&word.key)? {
                    self.seen_at.insert((source.segment, forward.ordinal()));
                    self.count(source.segment, forward.payload(), word)?;
                }
            }
            uncounted -= u128::from(source.count());
        }
        for word in batch {
            self.offer(word, top);
        }
        Ok(())
    }

    fn least_spelling(&mut self, _: usize, rank: Rank) -> Result<Vec<u8>> {
        Ok(words::from_leading_bytes(rank.tie))
    }

    /// The index does not lead from a row to its words, so this reads the rows.
    fn tally(&mut self, top: &mut TopCandidates) -> Result<()> {
        let Context { index, searcher, among, effort, .. } = self.context;
        let (mut reader, mut counts) = (searcher.keys(index.host()), HashMap::new());
        let fields = &index.definition().fields;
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
                    if let Some((field, Ok(text))) = texts.nth(self.field.into())
                        && text.bytes() <= limits::FIELD_BYTES
                        && awaited.remove(&row.key)
                    {
                        self.count_text(&field.visible_text(text, effort)?.text, &mut counts)?;
                        effort.spend(200)?;
                    }
                    Ok(())
                })?;
            }
        }
        for (key, count) in counts {
            self.offer(Counting { key, count, ..Counting::default() }, top);
        }
        Ok(())
    }

    fn cost_of_tally(&self, rows: u64) -> u64 {
        if self.context.index.definition().text_left_out().is_some() {
            return u64::MAX;
        }
        let searcher = self.context.searcher;
        let words = searcher.lengths[usize::from(self.field)] / searcher.rows.max(1);
        rows.saturating_mul(words.saturating_mul(30).saturating_add(200))
    }

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()> {
        let Places::Word(term, segments) = &candidate.places else { return Ok(()) };
        let mut word = Counting::default();
        // A tally does not tell where its words are.
        if segments.is_empty() {
            word.key.clone_from(&candidate.key);
            for &segment in self.context.in_use {
                if let Some(payload) = self.dictionary(segment).get(&word.key)? {
                    words::parse(&word.key, &payload, &mut word.term)?;
                    word.segments.push(segment);
                }
            }
        }
        let (term, segments) =
            if segments.is_empty() { (&word.term, &word.segments) } else { (term, segments) };
        for &segment in segments {
            if keys.has_room_for(RowId { segment, row: 0 })? {
                self.for_each_row(segment, (&candidate.key, term), |id, has_word| {
                    if !keys.has_room_for(id)? {
                        return Ok(ControlFlow::Break(()));
                    }
                    if has_word()? { keys.offer(id) } else { Ok(ControlFlow::Continue(())) }
                })?;
            }
        }
        Ok(())
    }
}
