//! Adds the [hidden] terms of a text field: the whole of it, its joined words, and its parts.

use super::Builder;
use super::vocabulary::TermForm;
use crate::storage::segment::hidden;
use crate::text::analysis::{Token, Word};

/// What is remembered from one token to the next, and buffers that are reused.
#[derive(Default)]
pub(super) struct HiddenTerms {
    /// The position and the term of the last whole word.
    whole: Option<(u32, u32)>,
    text: String,
    word: Word,
    key: Vec<u8>,
}

impl Builder<'_> {
    /// Adds a field of `words` words as one term, if it is short.
    pub(super) fn add_whole_field(&mut self, row: u32, field: u8, text: &str, words: u32) {
        self.hidden.whole = None;
        if !(1..=hidden::WHOLE_FIELD_WORDS).contains(&words)
            || text.len() > hidden::MOST_FIELD_BYTES
        {
            return;
        }
        let HiddenTerms { text: squashed, key, .. } = &mut self.hidden;
        squashed.clear();
        self.analyzer.squash(text, squashed);
        if !squashed.is_empty() {
            set_key(key, hidden::WHOLE_FIELD, hidden::of_field(squashed).as_bytes());
            self.add_hidden(row, field, 0);
        }
    }

    /// Adds a run of words that punctuation joins.
    pub(super) fn add_joined(&mut self, row: u32, field: u8, text: &str, run: Token) {
        self.add_run(row, field, text, run);
        for inner in run.inner_runs(text) {
            self.add_run(row, field, text, inner);
        }
    }

    fn add_run(&mut self, row: u32, field: u8, text: &str, run: Token) {
        let (analyzer, HiddenTerms { text: squashed, word, key, .. }) =
            (&self.analyzer, &mut self.hidden);
        squashed.clear();
        analyzer.squash(&text[run.start..run.end], squashed);
        if analyzer.can_join(squashed) {
            analyzer.analyze(squashed, word);
            set_key(key, hidden::JOINED, word.term.as_bytes());
            self.add_hidden(row, field, run.ordinal);
            let HiddenTerms { word, key, .. } = &mut self.hidden;
            if word.folded != word.term {
                set_key(key, hidden::JOINED, word.folded.as_bytes());
                self.add_hidden(row, field, run.ordinal);
            }
        }
    }

    /// Marks the parts among the tokens whose terms were last looked up.
    pub(super) fn add_parts(&mut self, row: u32, field: u8, tokens: &[Token]) {
        for (at, token) in tokens.iter().enumerate() {
            let own = Some((token.ordinal, self.term_forms[at].term));
            if !token.is_part {
                self.hidden.whole = own;
            } else if self.hidden.whole != own {
                let term = self.vocabulary.terms.get(self.term_forms[at].term);
                set_key(&mut self.hidden.key, hidden::PART, term);
                self.add_hidden(row, field, token.ordinal);
            }
        }
    }

    fn add_hidden(&mut self, row: u32, field: u8, position: u32) {
        let term = TermForm { term: self.vocabulary.bare_term(&self.hidden.key), form: 0 };
        let terms = self.vocabulary.terms.len();
        self.occurrences.extend(terms, row, field, &[term], std::iter::once(position));
    }
}

fn set_key(key: &mut Vec<u8>, kind: char, text: &[u8]) {
    key.clear();
    key.push(kind as u8);
    key.extend_from_slice(text);
}
