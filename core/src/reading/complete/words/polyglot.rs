//! Completes the words of a field in which each row has its own language.
//!
//! The dictionary has a word once for each language. A row is in only one, so the word's count is the
//! sum of those entries' counts.

use hashbrown::HashMap;

use super::{
    Candidate, Counting, Dictionary, Matches, Places, Rank, SmallestKeys, Source, StepLimit,
    TopCandidates, Words,
};
use crate::Result;
use crate::reading::query::Lexicon;
use crate::storage::segment::words;

pub(super) struct Polyglot<'a> {
    inner: Words<'a>,
    /// The tag of each language that is wanted, and that a live row is in.
    tags: Vec<Option<&'static str>>,
}

impl<'a> Polyglot<'a> {
    pub fn new(inner: Words<'a>) -> Result<Self> {
        let context = inner.words.context;
        let tag = |language| context.searcher.schema.analyzer.in_language(language).tag();
        let mut tags = Vec::from_iter(context.index.languages()?.into_iter().map(tag));
        tags.retain(|&tag| inner.words.takes_tag(tag));
        Ok(Self { tags, inner })
    }
}

/// The key that a word has in the language with this tag. Candidates go by the key without one.
fn key_in(tag: Option<&str>, key: &[u8]) -> Vec<u8> {
    let mut other = Vec::new();
    words::put_key_of(&mut other, words::folded(key), tag, words::spelling(key));
    other
}

impl<'a> Dictionary<'a> for Polyglot<'a> {
    fn sources(&self) -> Result<Vec<Source<'a>>> {
        let mut sources = self.inner.sources()?;
        sources.iter_mut().for_each(|source| source.entries_per_candidate = self.tags.len() as u64);
        Ok(sources)
    }

    fn matches(&self, segment: usize, wanted: usize) -> Result<Box<dyn Matches + 'a>> {
        self.inner.matches(segment, wanted)
    }

    fn offer_at(
        &mut self,
        segment: usize,
        ascending: &[u32],
        top: &mut TopCandidates,
    ) -> Result<()> {
        let field = self.inner.words.clone();
        field.dictionary(segment).each_at(ascending, |key, _| {
            if !self.inner.seen.insert(key_in(None, key)) {
                return Ok(());
            }
            let mut count = 0;
            for &tag in &self.tags {
                count += field.count_everywhere(key_in(tag, key))?.count;
            }
            self.inner
                .offer(Counting { key: key_in(None, key), count, ..Counting::default() }, top);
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
        let met = sources[at].take::<words::ByCount>(limit, |_| true)?;
        self.offer_at(sources[at].segment, &met, top)
    }

    fn least_spelling(&mut self, segment: usize, rank: Rank) -> Result<Vec<u8>> {
        self.inner.least_spelling(segment, rank)
    }

    fn tally(&mut self, top: &mut TopCandidates) -> Result<()> {
        let mut sums = HashMap::<Vec<u8>, u64>::new();
        for (key, count) in self.inner.words.tally()? {
            *sums.entry(key_in(None, &key)).or_default() += count;
        }
        for (key, count) in sums {
            self.inner.offer(Counting { key, count, ..Counting::default() }, top);
        }
        Ok(())
    }

    fn cost_of_tally(&self, rows: u64) -> u64 {
        self.inner.cost_of_tally(rows)
    }

    fn find_keys(&mut self, candidate: &Candidate, keys: &mut SmallestKeys<'_>) -> Result<()> {
        self.tags.iter().try_for_each(|&tag| {
            let (key, places) = (key_in(tag, &candidate.key), Places::Word(Vec::new(), Vec::new()));
            self.inner.find_keys(&Candidate { key, places, value: Vec::new(), ..*candidate }, keys)
        })
    }
}
