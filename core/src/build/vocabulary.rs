//! The tokens, words and terms that a builder has met, so that each is analysed once.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use super::FEW_WORDS;
use super::short_tokens::{SHORT, ShortKey, ShortTokens};
use crate::analysis::{Token, Word};
use crate::effort::Effort;
use crate::index::Index;
use crate::segment::{minimal, words};
use crate::{Result, simd};

type Spend<'a> = &'a dyn Fn(usize) -> Result<()>;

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
    fn with_capacity(texts: usize) -> Self {
        let (text, ends) = (Vec::with_capacity(8 * texts), Vec::with_capacity(texts));
        Self { text, ends, ids: HashTable::with_capacity(texts), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start as usize..self.ends[id as usize] as usize]
    }

    /// The id of `text`: a new one is the former [`Interner::len`].
    #[inline]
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

    /// Starts to load the texts of ids that come a little and some way on.
    pub fn expect(&self, later: &[u32]) {
        let end = |ahead: usize| self.ends.get(*later.get(ahead)? as usize);
        simd::prefetch(end(8));
        simd::prefetch(end(4).and_then(|&end| self.text.get((end as usize).saturating_sub(1))));
    }

    /// The ids in order of their text.
    pub fn sorted(&self) -> Vec<u32> {
        self.sorted_spending(&|_| Ok(())).unwrap_or_default()
    }

    /// The same, unless `spend`, which is as [`Effort::spend`], fails.
    pub fn sorted_spending(&self, spend: Spend<'_>) -> Result<Vec<u32>> {
        let mut ids: Vec<(u64, u32)> =
            (0..self.len() as u32).map(|id| (words::leading_bytes(self.get(id)), id)).collect();
        sort_in_parts(&mut ids, spend)?;
        // Eight bytes are only four letters of most scripts.
        for alike in ids.chunk_by_mut(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            spend(10 * alike.len())?;
            for (next, id) in &mut *alike {
                *next = words::leading_bytes(self.get(*id).get(8..).unwrap_or_default());
            }
            alike.sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| self.get(a.1).cmp(self.get(b.1)))
            });
        }
        Ok(ids.into_iter().map(|entry| entry.1).collect())
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 4 * self.ends.len() + self.ids.allocation_size()
    }
}

/// Sorts by the numbers, in steps short enough to notice an interrupt.
fn sort_in_parts(entries: &mut [(u64, u32)], spend: Spend<'_>) -> Result<()> {
    spend(entries.len())?;
    if entries.len() <= 1 << 17 {
        entries.sort_unstable_by_key(|entry| entry.0);
        return Ok(());
    }
    let (lower, _, higher) = entries.select_nth_unstable_by_key(entries.len() / 2, |entry| entry.0);
    sort_in_parts(lower, spend)?;
    sort_in_parts(higher, spend)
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
        Self {
            is_minimal,
            terms: Interner::with_capacity(FEW_WORDS),
            words: Interner::with_capacity(FEW_WORDS),
            targets: Vec::with_capacity(FEW_WORDS),
            form_counts: Vec::with_capacity(FEW_WORDS),
            ..Self::default()
        }
    }

    /// Starts to load these tokens' slots: the table is far larger than the processor's cache.
    pub fn expect(&mut self, text: &str, tokens: &[Token], effort: &Effort<'_>) -> Result<()> {
        self.short_tokens.make_room(tokens.len(), effort)?;
        self.keys.clear();
        self.keys.extend(tokens.iter().map(|token| self.short_tokens.key(text.as_bytes(), token)));
        Ok(())
    }

    /// Appends the target of each token that was last expected.
    pub fn targets(
        &mut self,
        index: &Index,
        text: &str,
        tokens: &[Token],
        targets: &mut Vec<Target>,
    ) {
        let keys = std::mem::take(&mut self.keys);
        for (token, &key) in tokens.iter().zip(&keys) {
            let known = self.short_tokens.get(key);
            targets
                .push(known.unwrap_or_else(|| self.add(index, &text[token.start..token.end], key)));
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

    /// As [`Interner::expect`], for words and their terms.
    pub fn expect_word(&self, later: &[u32]) {
        self.words.expect(later);
        let target = |ahead: usize| self.targets.get(*later.get(ahead)? as usize);
        simd::prefetch(target(8));
        simd::prefetch(target(4).and_then(|target| self.terms.ends.get(target.term as usize)));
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
    fn add(&mut self, index: &Index, token: &str, key: ShortKey) -> Target {
        if token.len() < SHORT {
            let target = self.analyze(index, token);
            self.short_tokens.insert(key, target);
            return target;
        }
        if let Some(target) = self.long_tokens.get(token) {
            return *target;
        }
        let target = self.analyze(index, token);
        self.long_token_bytes += token.len() + 16;
        self.long_tokens.insert(token.into(), target);
        target
    }

    fn analyze(&mut self, index: &Index, token: &str) -> Target {
        index.analyzer.analyze_remembering(
            token,
            &mut self.word,
            Some(&mut index.stems.borrow_mut()),
        );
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
