//! The tokens, words and terms that a builder has met, so that each is analysed once.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use super::short_tokens::{SHORT, ShortKey, ShortTokens};
use crate::analysis::{Analyzer, Token, Word};
use crate::segment::{minimal, words};

/// Byte strings, numbered in order of arrival.
#[derive(Default)]
pub(super) struct Interner {
    text: Vec<u8>,
    ends: Vec<u32>,
    /// Each id beside half of its hash, so that growing the table reads no text.
    ids: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Interner {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start as usize..self.ends[id as usize] as usize]
    }

    /// The id of `text`: a new one is the former [`Interner::len`].
    pub fn intern(&mut self, text: &[u8]) -> u32 {
        let half = self.hasher.hash_one(text) as u32;
        let widen = |half: u32| u64::from(half) << 32 | u64::from(half);
        if let Some(&(id, _)) =
            self.ids.find(widen(half), |&(id, other)| other == half && self.get(id) == text)
        {
            return id;
        }
        let id = self.len() as u32;
        self.text.extend_from_slice(text);
        self.ends.push(self.text.len() as u32);
        self.ids.insert_unique(widen(half), (id, half), |&(_, half)| widen(half));
        id
    }

    /// The ids in order of their text.
    pub fn sorted(&self) -> Vec<u32> {
        let mut ids: Vec<(u64, u32)> =
            (0..self.len() as u32).map(|id| (words::leading_bytes(self.get(id)), id)).collect();
        ids.sort_unstable_by_key(|entry| entry.0);
        for alike in ids.chunk_by_mut(|a, b| a.0 == b.0) {
            alike.sort_unstable_by(|a, b| self.get(a.1).cmp(self.get(b.1)));
        }
        ids.into_iter().map(|entry| entry.1).collect()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 4 * self.ends.len() + self.ids.allocation_size()
    }
}

/// Which form of which term a token is.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Target {
    pub term: u32,
    pub form: u32,
}

#[derive(Default)]
pub(super) struct Vocabulary {
    /// If so, `terms` and `words` hold the keys of [its dictionaries](minimal), and a word that is
    /// not its own stem counts one form.
    is_minimal: bool,
    short_tokens: ShortTokens,
    long_tokens: HashMap<Box<str>, Target>,
    long_token_bytes: usize,
    keys: Vec<ShortKey>,
    pub terms: Interner,
    pub words: Interner,
    /// By word.
    pub targets: Vec<Target>,
    /// By term.
    pub form_counts: Vec<u32>,
    word: Word,
    word_key: Vec<u8>,
}

impl Vocabulary {
    pub fn new(is_minimal: bool) -> Self {
        Self { is_minimal, ..Self::default() }
    }

    /// Appends each token's target. The table is far larger than the processor's cache, so every
    /// token's slot is asked for before any is read.
    pub fn targets(
        &mut self,
        analyzer: &Analyzer,
        text: &str,
        tokens: &[Token],
        targets: &mut Vec<Target>,
    ) {
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        keys.extend(tokens.iter().map(|token| self.short_tokens.key(text.as_bytes(), token)));
        for (token, &key) in tokens.iter().zip(&keys) {
            let known = self.short_tokens.get(key);
            targets.push(
                known.unwrap_or_else(|| self.add(analyzer, &text[token.start..token.end], key)),
            );
        }
        self.keys = keys;
    }

    /// The id of a term that no word leads to.
    pub fn bare_term(&mut self, term: &[u8]) -> u32 {
        let id = self.terms.intern(term);
        self.form_counts.resize(self.terms.len(), 0);
        id
    }

    /// The words grouped by term and in order of form, and where each term's start.
    pub fn words_by_term(&self) -> (Vec<u32>, Vec<u32>) {
        let starts = self
            .form_counts
            .iter()
            .scan(0, |total, forms| Some(std::mem::replace(total, *total + forms)));
        let (starts, mut words): (Vec<u32>, _) = (starts.collect(), vec![0; self.targets.len()]);
        for (word, target) in (0..).zip(&self.targets) {
            words[(starts[target.term as usize] + target.form) as usize] = word;
        }
        (starts, words)
    }

    /// Frees what only adding rows needs.
    pub fn forget_tokens(&mut self) {
        (self.short_tokens, self.long_tokens) = Default::default();
    }

    pub fn bytes(&self) -> usize {
        self.short_tokens.bytes()
            + self.long_tokens.allocation_size()
            + self.long_token_bytes
            + self.terms.bytes()
            + self.words.bytes()
            + size_of_val(&self.targets[..])
            + size_of_val(&self.form_counts[..])
    }

    #[inline(never)]
    fn add(&mut self, analyzer: &Analyzer, token: &str, key: ShortKey) -> Target {
        if token.len() < SHORT {
            let target = self.analyze(analyzer, token);
            self.short_tokens.insert(key, target);
            return target;
        }
        if let Some(target) = self.long_tokens.get(token) {
            return *target;
        }
        let target = self.analyze(analyzer, token);
        self.long_token_bytes += token.len() + 16;
        self.long_tokens.insert(token.into(), target);
        target
    }

    fn analyze(&mut self, analyzer: &Analyzer, token: &str) -> Target {
        analyzer.analyze(token, &mut self.word);
        self.word_key.clear();
        words::put_key(&mut self.word_key, &self.word);
        if self.is_minimal {
            return self.add_unstemmed();
        }
        let word = self.words.intern(&self.word_key) as usize;
        if word == self.targets.len() {
            let term = self.terms.intern(self.word.term.as_bytes());
            self.form_counts.resize(self.terms.len(), 0);
            let forms = &mut self.form_counts[term as usize];
            self.targets.push(Target { term, form: *forms });
            *forms += 1;
        }
        self.targets[word]
    }

    fn add_unstemmed(&mut self) -> Target {
        let (word, stem) = (&self.word_key[..], self.word.term.as_bytes());
        let term = self.terms.intern(word);
        if term as usize == self.form_counts.len() {
            self.form_counts.push((word != stem).into());
            if word != stem {
                self.words.intern(&minimal::stem_key(stem, word));
            }
        }
        Target { term, form: 0 }
    }
}
