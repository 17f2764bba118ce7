//! A cache of the terms of recent words. Stemming is a third of the cost of indexing a few rows,
//! and the next few rows have mostly the same words.

use xxhash_rust::xxh3::xxh3_64;

use super::Analyzer;

const SLOTS: usize = 1 << 14;

/// Text padded with zeros, which no word has, and last the number of its language.
type Short = [u8; 16];

/// A direct-mapped cache of words of up to 15 bytes and their terms, for one version of the rules.
/// A word evicts any other that hashes to its slot.
#[derive(Default)]
pub(crate) struct Stems(Vec<[Short; 2]>);

impl Stems {
    /// As [`Analyzer::term_into`].
    pub(super) fn term_into(&mut self, analyzer: &Analyzer, input: &str, term: &mut String) {
        let Some(mut word) = padded(input) else { return analyzer.term_into(input, term) };
        word[15] = analyzer.language as u8;
        if self.0.is_empty() {
            self.0 = vec![Default::default(); SLOTS];
        }
        let [known, its_term] = &mut self.0[xxh3_64(&word) as usize % SLOTS];
        if *known == word
            && let Ok(its_term) = str::from_utf8(its_term)
        {
            return its_term.trim_end_matches('\0').clone_into(term);
        }
        analyzer.term_into(input, term);
        if let Some(term) = padded(term) {
            (*known, *its_term) = (word, term);
        }
    }
}

fn padded(text: &str) -> Option<Short> {
    let mut short = Short::default();
    short[..15].get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(short)
}
