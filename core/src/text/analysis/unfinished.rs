//! Splits a word that is still being typed: `toothbr` may become `tooth brush`.

use super::{Analyzer, Word, have_one_language};

/// The fewest letters before and after a cut, unless it is between a letter and a digit.
const LEAST_LETTERS: [usize; 2] = [3, 2];

/// A word, and the start of the next.
#[derive(Debug, Clone)]
pub struct UnfinishedSplit {
    /// The term of the first word.
    pub first: String,
    /// How the term of the second starts.
    pub start: String,
}

impl UnfinishedSplit {
    pub fn may_end_in(&self, term: &str) -> bool {
        term.starts_with(&self.start) && have_one_language(term, &self.first)
    }
}

impl Analyzer {
    /// Each way to read a folded word so. Neither piece is a stop word, and the first is no form of
    /// the whole.
    pub fn unfinished_splits(&self, folded: &str) -> Vec<UnfinishedSplit> {
        let (mut splits, mut word) = (Vec::new(), Word::default());
        let Some(own) = self.term_to_split(folded) else { return splits };
        for ((_, before), (at, after)) in folded.char_indices().zip(folded.char_indices().skip(1)) {
            let (first, start) = folded.split_at(at);
            let mut is_fit = |(piece, least): (&str, usize)| {
                piece.chars().count() >= least && {
                    self.analyze(piece, &mut word);
                    !self.is_stop_word(&word)
                }
            };
            let may_cut = match (before.is_ascii_digit(), after.is_ascii_digit()) {
                (false, false) => [first, start].into_iter().zip(LEAST_LETTERS).all(&mut is_fit),
                (is_digit, other) => is_digit != other,
            };
            if may_cut {
                self.analyze(first, &mut word);
                let split = UnfinishedSplit { first: word.term.clone(), start: start.to_owned() };
                splits.extend((split.first != own).then_some(split));
            }
        }
        splits
    }
}
