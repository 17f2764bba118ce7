//! Completes the words of one text field, as written.

mod polyglot;

use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::Context;
use super::best::{Candidate, Dictionary, Entries, Places, Source, StepLimit, TopCandidates};
use super::keys::SmallestKeys;
use super::prefix::{Closeness, Pattern, union};
use super::sorted::{Matches, RowOrder};
use super::umlauts;
use crate::Result;
use crate::common::limits;
use crate::reading::query::is_searched_in;
use crate::schema::definition::FieldKind;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::{BestFirst, Rank, TreeReader, Within};
use crate::storage::searcher::RowId;
use crate::storage::segment::Postings;
use crate::storage::segment::words::{self, ByCount, FieldCounts};
use crate::text::analysis::{Analyzer, Word, fold};

/// Source rows are fetched this many at a time.
const FETCHED_AT_ONCE: usize = 1024;
/// The effort of asking the host for one row.
const FETCH_COST: usize = 500;
/// The effort of opening a word's postings.
const OPEN_COST: u64 = 150;
/// At most this many entries are read to estimate how many rows the matching words have.
const SAMPLED: usize = 256;

/// The words of one text field that match a pass.
struct WordField<'a> {
    context: Context<'a>,
    field: u8,
    pattern: Pattern<'a>,
    /// The analyzer of the one language that is wanted, if each row has its own.
    only: Option<Analyzer>,
}

/// Those of one segment.
struct MatchingWords<'a> {
    words: Rc<WordField<'a>>,
    segment: usize,
    ranges: Vec<Range<u32>>,
}

/// The dictionaries of words of one text field.
struct Words<'a> {
    words: Rc<WordField<'a>>,
    place: usize,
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

/// Text field `field`, which has `place` among the fields completed, unless none of its words can
/// match.
pub(super) fn open<'a>(
    context: Context<'a>,
    place: usize,
    field: u8,
) -> Result<Option<Box<dyn Dictionary<'a> + 'a>>> {
    context.index.definition().require_full("completing a text field", "counts of words")?;
    let pattern = context.prefix.in_words(context.closeness);
    let schema = &context.searcher.schema;
    let own = schema.language_of_field(Some(field));
    if pattern.readings.is_empty()
        || !context.language.is_none_or(|named| is_searched_in(schema.definition(), named, own))
    {
        return Ok(None);
    }
    let only = context.language.filter(|_| own.is_none());
    let only = only.map(|language| schema.analyzer.in_language(language));
    let (words, (seen, seen_at)) =
        (Rc::new(WordField { context, field, pattern, only }), Default::default());
    let words = Words { words, place, seen, seen_at };
    if own.is_none() {
        return Ok(Some(Box::new(polyglot::Polyglot::new(words)?)));
    }
    Ok(Some(Box::new(words)))
}

impl<'a> WordField<'a> {
    /// The entries of a segment's dictionary that match, in whichever field they occur.
    fn ranges(&self, segment: usize) -> Result<Vec<Range<u32>>> {
        let (tree, mut ranges) = (self.dictionary(segment), Vec::new());
        for near in &self.pattern.near {
            ranges.extend(near.ranges(&tree, self.context.effort)?);
        }
        for reading in self.pattern.readings.iter().map(String::as_bytes) {
            match self.pattern.closeness {
                Closeness::Whole => ranges
                    .push(tree.lower_bound(reading)?..tree.lower_bound(&[reading, &[1]].concat())?),
                Closeness::Start => ranges.push(tree.prefix_range(reading)?),
                Closeness::Near => {}
            }
        }
        Ok(union(ranges))
    }

    /// Adds a segment's rows, given the word's entry there.
    fn count(&self, segment: usize, payload: &[u8], word: &mut Counting) -> Result<()> {
        let Context { index, searcher, among, effort, .. } = self.context;
        let (live, mut count) = (&searcher.segments[segment], 0);
        effort.spend(100)?;
        if among.is_none() {
            let (entry, field) = ((&word.key[..], payload), Some(self.field));
            let counts = live.holding_word(index.host(), entry, field, &mut word.term)?;
            count = counts.first().map_or(0, |count| count.1.into());
        } else if self.is_among(&words::parse(&word.key, payload, &mut word.term)?) {
            self.for_each_row(segment, (&word.key, &word.term), |_, is_there| {
                count += u64::from(is_there()?);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        word.count += count;
        if count > 0 {
            word.segments.push(segment);
        }
        Ok(())
    }

    /// Counts a word over all segments.
    fn count_everywhere(&self, key: Vec<u8>) -> Result<Counting> {
        let mut word = Counting { key, ..Counting::default() };
        for &segment in self.context.in_use {
            if let Some(payload) = self.dictionary(segment).get(&word.key)? {
                self.count(segment, &payload, &mut word)?;
            }
        }
        self.context.effort.spend(20 * self.context.in_use.len()).map(|()| word)
    }

    /// Whether a word with this tag is in a language that is wanted.
    fn takes_tag(&self, tag: Option<&str>) -> bool {
        self.only.is_none_or(|only| only.tag() == tag)
    }

    /// Whether a word was found only by a wrong guess at umlauts, as `mund` is for `muen`.
    fn is_misread(&self, key: &[u8]) -> bool {
        self.pattern.without_guesses().is_some_and(|[typed, spelled_out]| {
            let own = fold(&umlauts::spell_out(&String::from_utf8_lossy(words::spelling(key))));
            !typed.matches(&String::from_utf8_lossy(words::folded(key)))
                && !spelled_out.matches(own.trim_start_matches(['#', '@']))
        })
    }

    /// Whether this field is among those that hold a word.
    fn is_among(&self, counts: &FieldCounts) -> bool {
        counts.iter().any(|count| count.0 == self.field)
    }

    fn dictionary(&self, segment: usize) -> TreeReader<'a> {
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

    /// Counts the matching words of all rows that count.
    fn tally(&self) -> Result<HashMap<Vec<u8>, u64>> {
        let mut counts = HashMap::new();
        for (segment, rows) in self.context.among.unwrap_or_default().iter().enumerate() {
            self.count_rows(segment, &Vec::from_iter(rows.iter()), &mut counts)?;
        }
        Ok(counts)
    }

    /// Counts the matching words of some rows. The index does not lead from a row to its words, so
    /// this reads the rows.
    fn count_rows(
        &self,
        segment: usize,
        ascending: &[u32],
        counts: &mut HashMap<Vec<u8>, u64>,
    ) -> Result<()> {
        let Context { index, searcher, effort, .. } = self.context;
        let (mut reader, fields) = (searcher.keys(index.host()), &index.definition().fields);
        for rows in ascending.chunks(FETCHED_AT_ONCE) {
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
                    let language = index.definition().language_of_row(row.fields);
                    let analyzer = searcher.schema.analyzer_of(field, language);
                    self.count_text(analyzer, &field.visible_text(text, effort)?.text, counts)?;
                    effort.spend(200)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Adds one to the count of each matching word of a text.
    fn count_text(
        &self,
        analyzer: Analyzer,
        text: &str,
        counts: &mut HashMap<Vec<u8>, u64>,
    ) -> Result<()> {
        let (mut word, mut keys) = (Word::default(), HashSet::new());
        let effort = self.context.effort;
        analyzer.try_tokenize(text, |token| {
            analyzer.try_analyze(&text[token.start..token.end], &mut word, effort)?;
            if self.pattern.matches(&word.folded) && self.takes_tag(word.tag) {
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

impl Matches for MatchingWords<'_> {
    fn most(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    fn of_row(&mut self, row: u32, ordinals: &mut Vec<u32>) -> Result<()> {
        let mut counts = HashMap::new();
        self.words.count_rows(self.segment, &[row], &mut counts)?;
        for key in counts.keys() {
            ordinals.extend(self.words.dictionary(self.segment).search(key)?.ok());
        }
        self.words.context.effort.spend(FETCH_COST + 50 * counts.len())
    }

    fn cost_of_list(&self) -> Result<u64> {
        if self.words.context.index.definition().text_left_out().is_some() {
            return Ok(0);
        }
        let (mut cursor, mut rows) = (self.words.dictionary(self.segment).cursor(0), 0);
        for ordinal in self.ranges.iter().cloned().flatten().take(SAMPLED) {
            let counts = words::counts(cursor.move_to(ordinal)?.payload()).unwrap_or_default();
            rows += counts.iter().map(|count| u64::from(count.1)).sum::<u64>();
        }
        let samples = self.most().div_ceil(SAMPLED) as u64;
        Ok(rows.saturating_mul(samples).saturating_add(OPEN_COST * self.most() as u64))
    }

    fn list(&mut self, order: &mut RowOrder<'_>) -> Result<Vec<(u32, u32)>> {
        let (words, segment) = (&self.words, self.segment);
        let (mut cursor, mut listed) = (words.dictionary(segment).cursor(0), Vec::new());
        let (mut term, mut place) = (Vec::new(), Vec::new());
        for ordinal in self.ranges.iter().cloned().flatten() {
            let entry = cursor.move_to(ordinal)?;
            let counts = words::parse(entry.key(), entry.payload(), &mut term)?;
            words.context.effort.spend(OPEN_COST as usize)?;
            if !words.is_among(&counts) || !words.takes_tag(words::tag(entry.key())) {
                continue;
            }
            let mut best = None;
            words.for_each_row(segment, (entry.key(), &term), |id, has_word| {
                order.places(&[id.row], &mut place)?;
                if best.is_none_or(|best| place[0] < best) && has_word()? {
                    best = Some(place[0]);
                }
                Ok(ControlFlow::Continue(()))
            })?;
            listed.extend(best.map(|best| (best, ordinal)));
        }
        Ok(listed)
    }
}

impl Words<'_> {
    fn offer(&self, word: Counting, top: &mut TopCandidates) {
        let Counting { key, term, count, segments } = word;
        if count >= top.least() && !self.words.is_misread(&key) {
            let (value, places) = (words::spelling(&key).to_vec(), Places::Word(term, segments));
            top.offer(Candidate { count, value, field: self.place, key, places });
        }
    }
}

impl<'a> Dictionary<'a> for Words<'a> {
    fn sources(&self) -> Result<Vec<Source<'a>>> {
        let (words, mut sources) = (&self.words, Vec::new());
        for &segment in words.context.in_use {
            let within = match words.pattern.plain_prefix() {
                Some(prefix) => Within::Prefix(prefix.as_bytes()),
                None => Within::Ordinals(words.ranges(segment)?),
            };
            if !matches!(&within, Within::Ordinals(ranges) if ranges.is_empty()) {
                let entries = BestFirst::new(words.dictionary(segment), within, words.field);
                sources.push(Source::new(segment, false, Entries::Ranked(entries)));
            }
        }
        Ok(sources)
    }

    fn matches(&self, segment: usize, _: usize) -> Result<Box<dyn Matches + 'a>> {
        let (words, ranges) = (self.words.clone(), self.words.ranges(segment)?);
        Ok(Box::new(MatchingWords { words, segment, ranges }))
    }

    fn offer_at(
        &mut self,
        segment: usize,
        ascending: &[u32],
        top: &mut TopCandidates,
    ) -> Result<()> {
        self.words.dictionary(segment).each_at(ascending, |key, _| {
            if self.seen.insert(key.to_vec()) {
                self.offer(self.words.count_everywhere(key.to_vec())?, top);
            }
            Ok(())
        })
    }

    fn step(
        &mut self,
        sources: &mut [Source<'_>],
        at: usize,
        limit: StepLimit,
        top: &mut TopCandidates,
    ) -> Result<()> {
        let (context, own) = (self.words.context, sources[at].segment);
        let met = sources[at]
            .take::<ByCount>(limit, |ordinal| !self.seen_at.contains(&(own, ordinal)))?;
        if met.is_empty() {
            return Ok(());
        }
        if self.seen.is_empty() {
            self.seen.reserve(28);
            self.seen_at.reserve(14 * sources.len());
        }
        let mut batch = Vec::with_capacity(met.len());
        self.words.dictionary(own).each_at(&met, |key, payload| {
            if !self.seen.contains(key) {
                let segments = Vec::with_capacity(sources.len());
                let word = Counting { key: key.to_vec(), segments, ..Counting::default() };
                self.words.count(own, payload, batch.push_mut(word))?;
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
                    self.words.count(source.segment, forward.payload(), word)?;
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

    fn tally(&mut self, top: &mut TopCandidates) -> Result<()> {
        for (key, count) in self.words.tally()? {
            self.offer(Counting { key, count, ..Counting::default() }, top);
        }
        Ok(())
    }

    fn cost_of_tally(&self, rows: u64) -> u64 {
        if self.words.context.index.definition().text_left_out().is_some() {
            return u64::MAX;
        }
        let searcher = self.words.context.searcher;
        let words = searcher.lengths[usize::from(self.words.field)] / searcher.rows.max(1);
        rows.saturating_mul(words.saturating_mul(30).saturating_add(200))
    }

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()> {
        let Places::Word(term, segments) = &candidate.places else { return Ok(()) };
        let mut word = Counting::default();
        // A tally does not tell where its words are.
        if segments.is_empty() {
            word.key.clone_from(&candidate.key);
            for &segment in self.words.context.in_use {
                if let Some(payload) = self.words.dictionary(segment).get(&word.key)? {
                    words::parse(&word.key, &payload, &mut word.term)?;
                    word.segments.push(segment);
                }
            }
        }
        let (term, segments) =
            if segments.is_empty() { (&word.term, &word.segments) } else { (term, segments) };
        for &segment in segments {
            if keys.has_room_in(segment)? {
                let word = (&candidate.key[..], &term[..]);
                self.words.for_each_row(segment, word, |id, has_word| keys.offer(id, has_word))?;
            }
        }
        Ok(())
    }
}
