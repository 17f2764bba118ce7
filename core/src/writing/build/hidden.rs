//! Adds the [hidden] terms of a text field: the whole of it, its joined words, and its parts.
//!
//! Their texts are many and seldom repeat, so looking one up misses the processor's cache several
//! times. They therefore wait until there are enough for those misses to overlap.

use std::ops::Range;

use super::Builder;
use super::vocabulary::TermForm;
use crate::common::simd;
use crate::storage::segment::hidden;
use crate::text::analysis::{Joiner, Token, Word};

/// This many terms are looked up together.
const TERMS_AT_ONCE: usize = 64;
/// In [`HiddenTerms::twins`], a term whose twin is not yet known.
const UNKNOWN: u32 = u32::MAX;

/// What is remembered from one token to the next, and buffers that are reused.
#[derive(Default)]
pub(super) struct HiddenTerms {
    /// The position and the term of the last whole word.
    whole: Option<(u32, u32)>,
    /// By term, the hidden term that comes with it: that of a word as a part, or the stem of joined
    /// words in the default language.
    twins: Vec<u32>,
    waiting: Vec<Waiting>,
    /// The texts of the waiting terms.
    texts: String,
    word: Word,
    key: Vec<u8>,
}

/// An occurrence whose term has not been looked up.
struct Waiting {
    text: Range<usize>,
    row: u32,
    field: u8,
    position: u32,
    /// Whether it is of joined words whose stem must be added too.
    needs_stem: bool,
}

impl HiddenTerms {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.twins[..])
    }

    fn twin_of(&mut self, term: u32) -> &mut u32 {
        if term as usize >= self.twins.len() {
            self.twins.resize(term as usize + 1, UNKNOWN);
        }
        &mut self.twins[term as usize]
    }
}

impl Builder<'_> {
    /// Ends a field of `words` words, and adds it as one term if it is short.
    pub(super) fn add_whole_field(&mut self, row: u32, field: u8, text: &str, words: u32) {
        self.hidden.whole = None;
        if !hidden::is_short_field(text, words as usize) {
            return;
        }
        let (start, texts) = (self.hidden.texts.len(), &mut self.hidden.texts);
        texts.push(hidden::WHOLE_FIELD);
        self.analyzer.squash(text, texts);
        hidden::shorten_field(texts, start + 1);
        if texts.len() == start + 1 {
            return texts.truncate(start);
        }
        self.wait(start, (row, field, 0), false);
    }

    /// Adds the runs of joined words that end among `tokens`.
    #[inline(never)]
    pub(super) fn add_runs(
        &mut self,
        (row, field): (u32, u8),
        text: &str,
        tokens: &[Token],
        joiner: &mut Joiner,
    ) {
        // A copy can stay in registers.
        let mut own = *joiner;
        for &token in tokens {
            if let Some(run) = own.push(text, token) {
                self.add_joined(row, field, text, run);
            }
        }
        *joiner = own;
    }

    /// Adds a run of words that punctuation joins.
    #[inline(never)]
    pub(super) fn add_joined(&mut self, row: u32, field: u8, text: &str, run: Token) {
        self.add_run(row, field, text, run);
        for inner in run.inner_runs(text) {
            self.add_run(row, field, text, inner);
        }
    }

    fn add_run(&mut self, row: u32, field: u8, text: &str, run: Token) {
        let (analyzer, HiddenTerms { texts, word, .. }) = (self.analyzer, &mut self.hidden);
        let (start, position) = (texts.len(), run.ordinal);
        texts.push(hidden::JOINED);
        analyzer.squash(&text[run.start..run.end], texts);
        let squashed = &texts[start + 1..];
        if !analyzer.can_join(squashed) {
            return texts.truncate(start);
        }
        // Such a text is its own folded form, so it need only be analysed when it is new.
        if squashed.is_ascii() && analyzer.tag().is_none() {
            return self.wait(start, (row, field, position), true);
        }
        analyzer.analyze(squashed, word);
        texts.truncate(start);
        let word = std::mem::take(word);
        for form in [&word.term].into_iter().chain(Some(&word.folded).filter(|f| **f != word.term))
        {
            let start = self.hidden.texts.len();
            self.hidden.texts.push(hidden::JOINED);
            self.hidden.texts.push_str(form);
            self.wait(start, (row, field, position), false);
        }
        self.hidden.word = word;
    }

    /// Marks the parts among the tokens whose terms were last looked up.
    pub(super) fn add_parts(&mut self, row: u32, field: u8, tokens: &[Token]) {
        let whole_before = |builder: &Self, end: usize| {
            let at = tokens[..end].iter().rposition(|token| !token.is_part);
            at.map(|at| (tokens[at].ordinal, builder.term_forms[at].term)).or(builder.hidden.whole)
        };
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_part) {
            let term = self.term_forms[at].term;
            if whole_before(self, at) != Some((token.ordinal, term)) {
                let part = self.part_of(term);
                self.add_bare(part, row, field, token.ordinal);
            }
        }
        self.hidden.whole = whole_before(self, tokens.len());
    }

    /// Adds the occurrences that wait.
    pub(super) fn add_waiting(&mut self) {
        let (mut waiting, mut texts) =
            (std::mem::take(&mut self.hidden.waiting), std::mem::take(&mut self.hidden.texts));
        let text_of = |found: &Waiting| texts[found.text.clone()].as_bytes();
        for term in self.vocabulary.terms.prefetch_texts(waiting.iter().map(text_of)) {
            simd::prefetch(self.hidden.twins.get(term as usize));
        }
        for found in waiting.drain(..) {
            let term = self.vocabulary.bare_term(text_of(&found));
            self.add_bare(term, found.row, found.field, found.position);
            if found.needs_stem {
                let stem = self.stem_of(term, &texts[found.text][1..]);
                if stem != term {
                    self.add_bare(stem, found.row, found.field, found.position);
                }
            }
        }
        texts.clear();
        (self.hidden.waiting, self.hidden.texts) = (waiting, texts);
    }

    /// Lets an occurrence wait, whose text is all from `start` on.
    fn wait(&mut self, start: usize, (row, field, position): (u32, u8, u32), needs_stem: bool) {
        let text = start..self.hidden.texts.len();
        self.hidden.waiting.push(Waiting { text, row, field, position, needs_stem });
        if self.hidden.waiting.len() == TERMS_AT_ONCE {
            self.add_waiting();
        }
    }

    fn part_of(&mut self, term: u32) -> u32 {
        if *self.hidden.twin_of(term) == UNKNOWN {
            set_key(&mut self.hidden.key, hidden::PART, self.vocabulary.terms.get(term));
            *self.hidden.twin_of(term) = self.vocabulary.bare_term(&self.hidden.key);
        }
        *self.hidden.twin_of(term)
    }

    /// The term of the stem of some `joined` words, whose unstemmed term is `term`.
    fn stem_of(&mut self, term: u32, joined: &str) -> u32 {
        if *self.hidden.twin_of(term) == UNKNOWN {
            let HiddenTerms { word, key, .. } = &mut self.hidden;
            self.schema.analyzer.analyze(joined, word);
            set_key(key, hidden::JOINED, word.term.as_bytes());
            let stem = if word.term == joined { term } else { self.vocabulary.bare_term(key) };
            *self.hidden.twin_of(term) = stem;
        }
        *self.hidden.twin_of(term)
    }

    #[inline]
    fn add_bare(&mut self, term: u32, row: u32, field: u8, position: u32) {
        let (terms, term) = (self.vocabulary.terms.len(), TermForm { term, form: 0 });
        self.occurrences.extend(terms, row, field, &[term], std::iter::once(position));
    }
}

fn set_key(key: &mut Vec<u8>, kind: char, text: &[u8]) {
    key.clear();
    key.push(kind as u8);
    key.extend_from_slice(text);
}
