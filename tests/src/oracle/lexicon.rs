//! Every word that any row has held, and how close each is to a query's word.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use snowball_stemmers_rs::{Algorithm, Stemmer};

/// The number of a word or of a stem: comparing numbers keeps the brute force quick.
pub(super) type WordId = usize;

/// Each word's closeness, which is 0 for one that does not match.
pub(super) type WordSet = Rc<[f64]>;

#[derive(Default)]
pub(super) struct Lexicon {
    stems: bool,
    ids: HashMap<String, WordId>,
    /// Each in lower case, with its stem.
    words: Vec<(String, String)>,
    /// For each word, the first that has its stem.
    pub stem_ids: Vec<WordId>,
    first_of_stem: HashMap<String, WordId>,
    stop_words: HashSet<&'static str>,
}

/// One field of a row.
pub(super) struct Text {
    pub words: Vec<WordId>,
    /// Each run of words with hyphens between them: its positions, and the word that it spells. It
    /// comes again with that word's stem, if that differs.
    pub joins: Vec<(std::ops::Range<usize>, WordId)>,
    /// Its letters, if it is short enough to be compared with a whole query.
    pub whole: Option<String>,
}

impl Lexicon {
    pub fn new(stems: bool) -> Self {
        let stop_words = stop_words::get("en").iter().copied().filter(|_| stems).collect();
        Self { stems, stop_words, ..Self::default() }
    }

    pub fn tokenize(&mut self, text: &str) -> Text {
        let (mut words, mut joins) = (Vec::new(), Vec::new());
        let runs = text.split(|c: char| !c.is_ascii_alphabetic() && c != '-');
        for run in runs.flat_map(|run| run.split("--")).map(|run| run.trim_matches('-')) {
            let first = words.len();
            words.extend(run.split('-').filter(|word| !word.is_empty()).map(|word| self.id(word)));
            if (2..=8).contains(&(words.len() - first)) && run.len() <= 64 {
                let word = self.id(&run.replace('-', ""));
                let stem = self.words[word].1.clone();
                let stem = self.id(&stem);
                joins.push((first..words.len(), word));
                joins.extend((stem != word).then_some((first..words.len(), stem)));
            }
        }
        let is_short = (1..=16).contains(&words.len()) && text.len() <= 1024;
        Text { words, joins, whole: is_short.then(|| letters_of(text)) }
    }

    fn id(&mut self, written: &str) -> WordId {
        if let Some(&id) = self.ids.get(written) {
            return id;
        }
        let (word, next) = (written.to_ascii_lowercase(), self.words.len());
        let id = *self.ids.entry(word.clone()).or_insert(next);
        if id == next {
            let stem = self.stem(&word);
            self.stem_ids.push(*self.first_of_stem.entry(stem.clone()).or_insert(id));
            self.words.push((word, stem));
        }
        self.ids.insert(written.to_owned(), id);
        id
    }

    pub fn stem(&self, word: &str) -> String {
        let word = word.to_ascii_lowercase();
        if self.stems { Stemmer::create(Algorithm::English).stem(&word).into_owned() } else { word }
    }

    pub fn stem_of(&self, word: WordId) -> &str {
        &self.words[word].1
    }

    pub fn length_of(&self, word: WordId) -> usize {
        self.words[word].0.len()
    }

    pub fn starts_stop_word(&self, start: &str) -> bool {
        self.stop_words.iter().any(|word| word.starts_with(start))
    }

    pub fn is_stop_word(&self, word: &str) -> bool {
        self.stop_words.contains(word)
    }

    /// `closeness` is given a word and its stem.
    pub fn select(&self, closeness: impl Fn(&str, &str) -> f64) -> WordSet {
        self.words.iter().map(|(word, stem)| closeness(word, stem)).collect()
    }

    /// All forms of a stem.
    pub fn forms(&self, stem: &str) -> WordSet {
        self.select(|_, other| f64::from(other == stem))
    }
}

/// What is compared of a whole field and a whole query.
pub(super) fn letters_of(text: &str) -> String {
    let letters = text.chars().filter(char::is_ascii_alphabetic);
    letters.map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether `word`, or with `is_prefix` some start of it, is `typed` but for up to `typos` letters
/// added, dropped, replaced or swapped with a neighbour. Digits stay as typed.
pub fn is_near(typed: &str, word: &str, typos: usize, is_prefix: bool) -> bool {
    let (mut typed_rest, mut word_rest) = (typed.chars(), word.chars());
    let (Some(mine), Some(theirs)) = (typed_rest.next(), word_rest.next()) else {
        let may_go = |rest: &str| rest.chars().count() <= typos && !rest.contains(char::is_numeric);
        return may_go(typed) && (is_prefix || may_go(word));
    };
    let (typed_rest, word_rest) = (typed_rest.as_str(), word_rest.as_str());
    if mine == theirs {
        return is_near(typed_rest, word_rest, typos, is_prefix);
    }
    let (may_drop, may_add) = (!mine.is_numeric(), !theirs.is_numeric());
    let swapped = typed_rest.strip_prefix(theirs).zip(word_rest.strip_prefix(mine));
    let edits = [
        (may_drop && may_add).then_some((typed_rest, word_rest)),
        may_drop.then_some((typed_rest, word)),
        may_add.then_some((typed, word_rest)),
        swapped.filter(|_| may_drop && may_add),
    ];
    let is_rest_near = |(typed, word)| is_near(typed, word, typos - 1, is_prefix);
    typos > 0 && edits.into_iter().flatten().any(is_rest_near)
}
