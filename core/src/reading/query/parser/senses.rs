//! Finds the terms that one word of a query can have.
//!
//! It has one in each language. And since a word is stemmed with its accents, `kopegi` has the term
//! of `köpeği` only by way of a row that holds that word, or of a guess.

use super::Parser;
use crate::Result;
use crate::text::analysis::Word;

/// A word as typed, with one of its terms.
pub(super) struct Sense {
    /// The index of its analyzer.
    pub language: usize,
    pub word: Word,
    /// Whether it is the one of its language that the word most likely has.
    pub is_likeliest: bool,
}

impl Parser<'_> {
    /// The senses of a word in order of language. The first of each language has the term of the
    /// word as typed. There are none if the word has no term but its own.
    pub(super) fn senses(&self, typed: &Word) -> Result<Vec<Sense>> {
        let (analyzers, mut senses) = (self.reading.analyzers, Vec::<Sense>::new());
        let has_accents = analyzers.iter().any(|own| !own.has_one_term_per_word());
        if analyzers.len() == 1 && !has_accents {
            return Ok(senses);
        }
        let held = match has_accents {
            true => self.reading.lexicon.words_folding_to(&typed.folded)?,
            false => Vec::new(),
        };
        for (language, analyzer) in analyzers.iter().enumerate() {
            let mut word = Word::default();
            analyzer.analyze(&typed.spelling, &mut word);
            let held =
                held.iter().filter(|other| other.tag == word.tag && other.folded == word.folded);
            let mut terms = vec![word.term.clone()];
            for term in
                held.clone().map(|other| other.term.clone()).chain(analyzer.likely_terms(&word))
            {
                if !terms.contains(&term) {
                    terms.push(term);
                }
            }
            let is_held = |term: &String| held.clone().any(|other| other.term == *term);
            let likeliest = terms.iter().position(is_held).unwrap_or(0);
            self.effort.spend(200 * terms.len())?;
            senses.extend((0..).zip(terms).map(|(at, term)| Sense {
                language,
                word: Word { term, ..word.clone() },
                is_likeliest: at == likeliest,
            }));
        }
        Ok(senses)
    }
}
