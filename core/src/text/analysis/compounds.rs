//! Finds a word in the compounds of the languages that write them as one: `Stromrechnung`.
//!
//! There is no list of words, so a row's words alone decide whether it matches. A word is taken for
//! a *constituent* wherever it ends or starts a longer one and leaves enough to be a word.

use super::{Analyzer, Forms, Language, Word, untagged};

/// A shorter stem is in too many words by chance.
const LEAST_LETTERS: usize = 4;
/// The fewest letters of the rest of a compound.
const LEAST_REST: usize = 3;
/// A stem this long starts compounds as it is. A shorter one needs the word's ending too, or else
/// `Karte` would find `Kartoffel`.
const LONG_STEM: usize = 6;
/// The most letters by which one form of a word is longer than another.
const MOST_ENDING: usize = 8;
/// Stands for any first constituent. Stemmers take more off the end of a long word: `Rechnung`
/// keeps its `ung`, and `Stromrechnung` does not.
const ANY_FRONT: &str = "talmark";

/// A word of a query, prepared to be found in compounds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Constituent {
    analyzer: Analyzer,
    pub(super) folded: String,
    term: String,
    /// How the terms of the compounds that end in it end, with any tag.
    pub endings: Vec<String>,
    /// How the terms of those that start with it start.
    pub start: String,
}

impl Analyzer {
    fn has_compounds(&self) -> bool {
        use Language::{Danish, Dutch, Estonian, Finnish, German, Norwegian, Swedish};
        self.rules.finds_more_parts()
            && matches!(
                self.language,
                Danish | Dutch | Estonian | Finnish | German | Norwegian | Swedish
            )
    }

    /// Whether a term of this language is long enough to be that of a compound.
    pub(crate) fn may_be_compound(&self, term: &str) -> bool {
        self.has_compounds() && is_letters(untagged(term), LEAST_LETTERS + LEAST_REST)
    }

    /// `None` if the word is not to be sought in compounds.
    pub(crate) fn constituent(&self, word: &Word) -> Option<Constituent> {
        let stem = word.stem();
        if !self.has_compounds() || !is_letters(stem, LEAST_LETTERS) || self.is_stop_word(word) {
            return None;
        }
        let (mut compound, mut endings) = (Word::default(), vec![word.term.clone()]);
        self.analyze(&[ANY_FRONT, self.letters(&word.spelling)].concat(), &mut compound);
        let ending = compound.term.strip_prefix(ANY_FRONT);
        let ending =
            ending.filter(|own| *own != word.term && is_letters(untagged(own), LEAST_LETTERS));
        endings.extend(ending.map(str::to_owned));
        let is_enough = stem.len() >= LONG_STEM && word.folded.starts_with(stem);
        let start = if is_enough { stem } else { &word.folded }.to_owned();
        let (folded, term) = (word.folded.clone(), word.term.clone());
        Some(Constituent { analyzer: *self, folded, term, endings, start })
    }
}

impl Constituent {
    /// Whether every word with this term is a compound that starts with the constituent.
    pub fn starts(&self, term: &str) -> bool {
        let is_own_language =
            term[untagged(term).len()..] == self.term[untagged(&self.term).len()..];
        // A short rest that starts with a vowel is an ending, as in `Hund` and `hundert`.
        let is_word = |rest: &str| {
            is_like_word(rest) && (rest.len() > LEAST_REST || !rest.starts_with(is_vowel))
        };
        is_own_language
            && *term != self.term
            && self.analyzer.may_be_compound(term)
            && untagged(term).strip_prefix(&self.start).is_some_and(is_word)
    }

    /// Whether a word is a compound that ends in a form of the
    /// constituent. The term alone would take `Hochzeit` for a kind of `Zeitung`.
    pub fn ends(&self, Forms { term, folded, spelling }: Forms<'_>) -> bool {
        let has_front = |ending: &String| term.strip_suffix(ending).is_some_and(is_like_word);
        if !self.endings.iter().any(has_front) || !self.analyzer.may_be_compound(term) {
            return false;
        }
        let mut last = Word::default();
        let is_form = |(at, _): (usize, char)| {
            self.analyzer.analyze(&spelling[at..], &mut last);
            last.term == self.term
        };
        let most = self.folded.chars().count() + MOST_ENDING;
        let cuts = spelling.char_indices().rev().take(most).skip(LEAST_LETTERS - 1);
        folded.ends_with(&self.folded) || cuts.filter(|(at, _)| *at >= LEAST_REST).any(is_form)
    }
}

fn is_letters(text: &str, least: usize) -> bool {
    text.len() >= least && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn is_like_word(text: &str) -> bool {
    is_letters(text, LEAST_REST) && text.contains(is_vowel)
}

fn is_vowel(c: char) -> bool {
    matches!(c, 'a' | 'e' | 'i' | 'o' | 'u' | 'y')
}
