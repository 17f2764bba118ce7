//! The tokens, words and terms that a builder has met, so that each is analysed once.
//!
//! A *token* is a piece of the text as it stands, its *word* is its spelling and its folded text,
//! and its *term* is the word's stem. The words of a term are its *forms*, numbered as they are
//! met.

use hashbrown::HashMap;

use super::FEW_WORDS;
use super::short_tokens::{SHORT, ShortKey, ShortTokens};
use crate::Result;
use crate::common::effort::Effort;
use crate::common::interner::Interner;
use crate::common::{limits, simd};
use crate::storage::segment::trigrams::Trigram;
use crate::storage::segment::{hidden, minimal, words};
use crate::text::analysis::{Analyzer, Language, Stems, Token, Word};

/// What a token resolves to: the id of its term, and the number of its word among that term's
/// forms.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct TermForm {
    pub term: u32,
    pub form: u32,
}

#[derive(Default)]
pub(super) struct Vocabulary {
    /// In a minimal index, `terms` and `words` hold the keys of [its dictionaries](minimal), and
    /// `form_counts` is 1 for a word that is not its own stem and 0 for the others.
    is_minimal: bool,
    /// The tokens of the language that was last read, and those of the others.
    tokens: Tokens,
    other_tokens: Vec<Tokens>,
    /// For each substring field, the id of each trigram's term.
    trigrams: Vec<HashMap<Trigram, u32>>,
    /// The keys of the tokens that were last prefetched.
    keys: Vec<ShortKey>,
    pub terms: Interner,
    pub words: Interner,
    /// For each word, its term and form.
    pub term_forms: Vec<TermForm>,
    /// For each term, how many forms it has.
    pub form_counts: Vec<u32>,
    word: Word,
    word_key: Vec<u8>,
}

/// The tokens that have been met in one language.
#[derive(Default)]
struct Tokens {
    language: Option<Language>,
    short: ShortTokens,
    long: HashMap<Box<str>, TermForm>,
    long_bytes: usize,
}

impl Tokens {
    fn bytes(&self) -> usize {
        self.short.bytes() + self.long.allocation_size() + self.long_bytes
    }
}

impl Vocabulary {
    pub fn new(is_minimal: bool) -> Self {
        Self {
            is_minimal,
            terms: Interner::with_capacity(FEW_WORDS),
            words: Interner::with_capacity(FEW_WORDS),
            term_forms: Vec::with_capacity(FEW_WORDS),
            form_counts: Vec::with_capacity(FEW_WORDS),
            ..Self::default()
        }
    }

    /// Hashes a batch of tokens and prefetches their slots, since the table is far larger than the
    /// processor's cache. [`Vocabulary::term_forms`] must follow, with the same tokens.
    pub fn prefetch_tokens(
        &mut self,
        language: Language,
        text: &str,
        tokens: &[Token],
        effort: &Effort<'_>,
    ) -> Result<()> {
        if *self.tokens.language.get_or_insert(language) != language {
            self.turn_to(language);
        }
        self.tokens.short.make_room(tokens.len(), effort)?;
        self.keys.clear();
        self.keys.extend(tokens.iter().map(|token| self.tokens.short.key(text.as_bytes(), token)));
        Ok(())
    }

    fn turn_to(&mut self, language: Language) {
        let language = Some(language);
        let other = match self.other_tokens.iter().position(|other| other.language == language) {
            Some(at) => &mut self.other_tokens[at],
            None => self.other_tokens.push_mut(Tokens { language, ..Tokens::default() }),
        };
        std::mem::swap(&mut self.tokens, other);
    }

    /// Appends the term and form of each token that was last prefetched. New tokens are analysed.
    pub fn term_forms(
        &mut self,
        (analyzer, stems): (Analyzer, &mut Stems),
        text: &str,
        tokens: &[Token],
        term_forms: &mut Vec<TermForm>,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let keys = std::mem::take(&mut self.keys);
        for (token, &key) in tokens.iter().zip(&keys) {
            term_forms.push(match self.tokens.short.get(key) {
                Some(known) => known,
                None => self.add((analyzer, stems), &text[token.start..token.end], key, effort)?,
            });
        }
        self.keys = keys;
        Ok(())
    }

    /// The id of a term that no word leads to.
    pub fn bare_term(&mut self, term: &[u8]) -> u32 {
        let id = self.terms.intern(term);
        self.form_counts.resize(self.terms.len(), 0);
        id
    }

    #[inline]
    pub fn trigram_term(&mut self, field: u8, trigram: Trigram) -> u32 {
        match self.trigrams.get(usize::from(field)).and_then(|known| known.get(&trigram)) {
            Some(&term) => term,
            None => self.add_trigram(field, trigram),
        }
    }

    #[inline(never)]
    fn add_trigram(&mut self, field: u8, trigram: Trigram) -> u32 {
        let (term, field) = (self.bare_term(&trigram.term(field)), usize::from(field));
        self.trigrams.resize_with(self.trigrams.len().max(field + 1), HashMap::new);
        self.trigrams[field].insert(trigram, term);
        term
    }

    /// Returns where each term starts in a list of word ids, and that list, which is ordered by
    /// term and then by form.
    pub fn words_by_term(&self) -> (Vec<u32>, Vec<u32>) {
        let starts = self
            .form_counts
            .iter()
            .scan(0, |total, forms| Some(std::mem::replace(total, *total + forms)));
        let (starts, mut words): (Vec<u32>, _) = (starts.collect(), vec![0; self.term_forms.len()]);
        for (word, term_form) in (0..).zip(&self.term_forms) {
            words[(starts[term_form.term as usize] + term_form.form) as usize] = word;
        }
        (starts, words)
    }

    /// Like [`Interner::prefetch_upcoming`], for words and their terms.
    pub fn prefetch_words(&self, later: &[u32]) {
        self.words.prefetch_upcoming(later);
        let term_form = |ahead: usize| self.term_forms.get(*later.get(ahead)? as usize);
        simd::prefetch(term_form(8));
        if let Some(term_form) = term_form(4) {
            self.terms.prefetch_end(term_form.term);
        }
    }

    /// Frees what only adding rows needs.
    pub fn forget_tokens(&mut self) {
        (self.tokens, self.other_tokens, self.trigrams) = Default::default();
    }

    pub fn bytes(&self) -> usize {
        self.tokens.bytes()
            + self.other_tokens.iter().map(Tokens::bytes).sum::<usize>()
            + self.trigrams.iter().map(HashMap::allocation_size).sum::<usize>()
            + self.terms.bytes()
            + self.words.bytes()
            + size_of_val(&self.term_forms[..])
            + size_of_val(&self.form_counts[..])
    }

    /// Resolves a token that the table of short tokens lacks, and remembers it for next time.
    #[inline(never)]
    fn add(
        &mut self,
        (analyzer, stems): (Analyzer, &mut Stems),
        token: &str,
        key: ShortKey,
        effort: &Effort<'_>,
    ) -> Result<TermForm> {
        if token.len() >= SHORT
            && let Some(&term_form) = self.tokens.long.get(token)
        {
            return Ok(term_form);
        }
        analyzer.analyze_remembering(token, &mut self.word, Some(stems), effort)?;
        let (terms, term_form) = (self.terms.len(), self.add_word());
        if terms < self.terms.len() && !self.is_minimal && analyzer.may_be_compound(&self.word.term)
        {
            self.bare_term(hidden::reversed(&self.word.term).as_bytes());
        }
        if token.len() < SHORT {
            self.tokens.short.insert(key, term_form);
        } else if token.len() <= limits::WORD_BYTES {
            self.tokens.long_bytes += token.len() + 16;
            self.tokens.long.insert(token.into(), term_form);
        }
        Ok(term_form)
    }

    /// The term and form of the word that was last analysed, which are added if they are new.
    fn add_word(&mut self) -> TermForm {
        self.word_key.clear();
        words::put_key(&mut self.word_key, &self.word);
        if self.is_minimal {
            return self.add_unstemmed();
        }
        let word = self.words.intern(&self.word_key) as usize;
        if word == self.term_forms.len() {
            let term = self.terms.intern(self.word.term.as_bytes());
            self.form_counts.resize(self.terms.len(), 0);
            let forms = &mut self.form_counts[term as usize];
            self.term_forms.push(TermForm { term, form: *forms });
            *forms += 1;
        }
        self.term_forms[word]
    }

    fn add_unstemmed(&mut self) -> TermForm {
        let (word, stem) = (&self.word_key[..], self.word.term.as_bytes());
        let term = self.terms.intern(word);
        if term as usize == self.form_counts.len() {
            self.form_counts.push((word != stem).into());
            if word != stem {
                self.words.intern(&minimal::stem_key(stem, word));
            }
        }
        TermForm { term, form: 0 }
    }
}
