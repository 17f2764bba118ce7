//! Every word that any row has held, and the sets of them that a query's words stand for.

use std::collections::HashMap;
use std::rc::Rc;

use rust_stemmers::{Algorithm, Stemmer};

/// A word's number: comparing numbers keeps the brute force quick.
pub(super) type WordId = usize;

/// Whether each word is one of the set.
pub(super) type WordSet = Rc<[bool]>;

#[derive(Default)]
pub(super) struct Lexicon {
    stems: bool,
    ids: HashMap<String, WordId>,
    /// Each in lower case, with its stem.
    words: Vec<(String, String)>,
}

impl Lexicon {
    pub fn new(stems: bool) -> Self {
        Self { stems, ..Self::default() }
    }

    pub fn tokenize(&mut self, text: &str) -> Vec<WordId> {
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        let id = |word: &str| {
            self.ids.get(word).copied().unwrap_or_else(|| {
                self.ids.insert(word.to_owned(), self.words.len());
                self.words.push((word.to_ascii_lowercase(), self.stem(word)));
                self.words.len() - 1
            })
        };
        words.map(id).collect()
    }

    pub fn stem(&self, word: &str) -> String {
        let word = word.to_ascii_lowercase();
        if self.stems { Stemmer::create(Algorithm::English).stem(&word).into_owned() } else { word }
    }

    pub fn stem_of(&self, word: WordId) -> &str {
        &self.words[word].1
    }

    /// `is_member` is given a word and its stem.
    pub fn select(&self, is_member: impl Fn(&str, &str) -> bool) -> WordSet {
        self.words.iter().map(|(word, stem)| is_member(word, stem)).collect()
    }
}

/// Whether `word`, or with `is_prefix` some start of it, is `typed` but for up to `typos` letters
/// added, dropped, replaced or swapped with a neighbour.
pub fn is_near(typed: &str, word: &str, typos: usize, is_prefix: bool) -> bool {
    let (mut typed_rest, mut word_rest) = (typed.chars(), word.chars());
    let (Some(mine), Some(theirs)) = (typed_rest.next(), word_rest.next()) else {
        return typed.chars().count() <= typos && (is_prefix || word.chars().count() <= typos);
    };
    let (typed_rest, word_rest) = (typed_rest.as_str(), word_rest.as_str());
    if mine == theirs {
        return is_near(typed_rest, word_rest, typos, is_prefix);
    }
    let swapped = typed_rest.strip_prefix(theirs).zip(word_rest.strip_prefix(mine));
    let mut edits = [(typed_rest, word_rest), (typed_rest, word), (typed, word_rest)]
        .into_iter()
        .chain(swapped);
    typos > 0 && edits.any(|(typed, word)| is_near(typed, word, typos - 1, is_prefix))
}
