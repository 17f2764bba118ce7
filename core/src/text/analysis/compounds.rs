//! Finds a word in the compounds of the languages that write them as one: `Stromrechnung`.
//!
//! There is no list of words, so a row's words alone decide whether it matches. A word is taken for
//! a *constituent* wherever it ends or starts a longer one and leaves enough to be a word.

use super::{Analyzer, Forms, Language, Needle, Word, have_one_language, untagged};

/// A shorter word is in too many others by chance.
const LEAST_LETTERS: usize = 4;
/// The stem of `Hose` has lost a letter. One so short must start with a consonant, or else `Ende`
/// would find `laufende`.
const LEAST_STEM: usize = 3;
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
        self.has_compounds() && is_letters(untagged(term), LEAST_STEM + LEAST_REST)
    }

    fn may_be_constituent(&self, word: &Word) -> bool {
        self.has_compounds() && word.folded.len() >= LEAST_LETTERS && !self.is_stop_word(word)
    }

    /// What finds a word that is still being typed in the later part of a compound.
    pub(crate) fn unfinished_constituent(&self, word: &Word) -> Option<Needle> {
        let is_fit = self.may_be_constituent(word) && is_letters(&word.folded, LEAST_LETTERS);
        is_fit.then(|| Needle::Later { folded: word.folded.clone(), term: word.term.clone() })
    }

    /// `None` if the word is not to be sought in compounds.
    pub(crate) fn constituent(&self, word: &Word) -> Option<Constituent> {
        let stem = word.stem();
        let least = if stem.starts_with(is_vowel) { LEAST_LETTERS } else { LEAST_STEM };
        if !self.may_be_constituent(word) || !is_letters(stem, least) {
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
        // A short rest that starts with a vowel is an ending, as in `Hund` and `hundert`.
        let is_word = |rest: &str| {
            is_like_word(rest) && (rest.len() > LEAST_REST || !rest.starts_with(is_vowel))
        };
        have_one_language(term, &self.term)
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

/// Whether `word` has `start` after what could be a word.
pub(super) fn has_later(word: &str, start: &str) -> bool {
    let mut cuts = (LEAST_REST..word.len()).filter_map(|at| word.split_at_checked(at));
    cuts.any(|(front, rest)| rest.starts_with(start) && is_like_word(front))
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
