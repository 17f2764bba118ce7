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
pub(super) fn is_near(typed: &str, word: &str, typos: usize, is_prefix: bool) -> bool {
    let (Some(first), Some(other)) = (typed.get(..1), word.get(..1)) else {
        return typed.len() <= typos && (is_prefix || word.len() <= typos);
    };
    let rest =
        |mine: usize, theirs: usize| is_near(&typed[mine..], &word[theirs..], typos - 1, is_prefix);
    let is_swap = || typed.get(1..2) == Some(other) && word.get(1..2) == Some(first);
    (first == other && is_near(&typed[1..], &word[1..], typos, is_prefix))
        || (typos > 0 && (rest(1, 1) || rest(1, 0) || rest(0, 1) || (is_swap() && rest(2, 2))))
}
