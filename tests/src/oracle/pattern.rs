//! The ways in which one word of a query can be found in a row.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::lexicon::{Lexicon, Text, WordId, WordSet};
use super::{Row, formula};

pub(super) type Pattern = Vec<Way>;

#[derive(Clone)]
pub(super) struct Way {
    pub shape: Shape,
    /// It multiplies the closeness of each word.
    pub factor: f64,
    pub role: Role,
}

#[derive(Clone)]
pub(super) enum Shape {
    Word(WordSet),
    /// Several words in a row, by their stems.
    Run(Vec<WordSet>),
    /// Words with hyphens between them, by the word that they spell; and the letters typed.
    Joined(WordSet, usize),
    /// A whole field, by its letters: those typed, and the closeness of longer and of mistyped ones.
    Whole(String, (f64, f64)),
}

/// What a way has to do with the word's idf.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The rows of its commonest member count.
    Near,
    /// The rows that have its commonest word in one field count.
    Prefix,
    /// Like `Near`, but only if no row has any of the above.
    Far,
}

/// One stem or run that a row has for a way.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Member {
    pub stem: WordId,
    pub closeness: f64,
    /// By field. It counts all forms of the stem.
    pub counts: Vec<usize>,
}

impl Way {
    /// False if no row has the words that it needs. Most splits of a word are so.
    pub fn is_possible(&self) -> bool {
        let sets = match &self.shape {
            Shape::Word(set) | Shape::Joined(set, _) => std::slice::from_ref(set),
            Shape::Whole(..) => return true,
            Shape::Run(sets) => sets,
        };
        sets.iter().all(|set| set.iter().any(|&closeness| closeness > 0.0))
    }

    pub fn is_in(&self, text: &Text) -> bool {
        match &self.shape {
            Shape::Word(set) => text.words.iter().any(|&word| set[word] > 0.0),
            Shape::Joined(set, _) => text.joins.iter().any(|join| set[join.1] > 0.0),
            Shape::Whole(typed, near) => {
                text.whole.as_ref().is_some_and(|own| formula::of_field(typed, own, *near) > 0.0)
            }
            Shape::Run(sets) => (0..text.words.len()).any(|at| starts_run(sets, &text.words[at..])),
        }
    }

    /// The positions of each occurrence, its stem, and its closeness.
    pub fn find(&self, text: &Text, lexicon: &Lexicon) -> Vec<(Range<usize>, WordId, f64)> {
        let found = |at, word: WordId, set: &WordSet| {
            (set[word] > 0.0).then(|| (at, lexicon.stem_ids[word], self.factor * set[word]))
        };
        // A prefix marks only the words that it reaches into.
        let hidden = |at: Range<usize>, id, closeness: f64, typed: usize| {
            let letters = |end: usize| {
                text.words[at.start..end].iter().map(|&word| lexicon.length_of(word)).sum::<usize>()
            };
            let reached = (at.start..at.end)
                .find(|&end| closeness == formula::PARTIAL && letters(end) >= typed);
            (at.start..reached.unwrap_or(at.end), id, self.factor * closeness)
        };
        let words = text.words.iter().enumerate();
        match &self.shape {
            Shape::Word(set) => {
                words.filter_map(|(at, &word)| found(at..at + 1, word, set)).collect()
            }
            Shape::Joined(set, typed) => {
                let joins = text.joins.iter().filter(|join| set[join.1] > 0.0);
                joins.map(|(at, word)| hidden(at.clone(), *word, set[*word], *typed)).collect()
            }
            Shape::Whole(typed, near) => {
                let whole = text.whole.iter().filter(|_| self.is_in(text));
                let found = |own: &String| {
                    hidden(
                        0..text.words.len(),
                        id_of(own),
                        formula::of_field(typed, own, *near),
                        typed.len(),
                    )
                };
                whole.map(found).collect()
            }
            Shape::Run(sets) => {
                let starts =
                    (0..text.words.len()).filter(|&at| starts_run(sets, &text.words[at..]));
                starts.map(|at| (at..at + sets.len(), 0, self.factor)).collect()
            }
        }
    }

    /// What a row has in some of its fields.
    pub fn members(&self, row: &Row, fields: &BTreeSet<usize>, lexicon: &Lexicon) -> Vec<Member> {
        let mut best = BTreeMap::<WordId, f64>::new();
        for (_, stem, closeness) in fields.iter().flat_map(|&at| self.find(&row.0[at], lexicon)) {
            best.entry(stem).and_modify(|best| *best = best.max(closeness)).or_insert(closeness);
        }
        let member = |(stem, closeness)| {
            let has_stem = |word: &WordId| lexicon.stem_ids[*word] == stem;
            let count = |(at, text): (usize, &Text)| match &self.shape {
                _ if !fields.contains(&at) => 0,
                Shape::Word(_) => text.words.iter().filter(|word| has_stem(word)).count(),
                Shape::Joined(..) => text.joins.iter().filter(|join| join.1 == stem).count(),
                Shape::Whole(..) => text.whole.iter().filter(|own| id_of(own) == stem).count(),
                Shape::Run(_) => self.find(text, lexicon).len(),
            };
            Member { stem, closeness, counts: row.0.iter().enumerate().map(count).collect() }
        };
        best.into_iter().map(member).collect()
    }

    /// What of a row counts towards the idf: stems, or for a prefix each field and word.
    pub fn counted(&self, row: &Row, lexicon: &Lexicon) -> BTreeSet<(usize, WordId)> {
        let mut counted = BTreeSet::new();
        for (field, text) in row.0.iter().enumerate() {
            for (at, stem, _) in self.find(text, lexicon) {
                counted.insert(if self.role == Role::Prefix {
                    (field, text.words[at.start])
                } else {
                    (0, stem)
                });
            }
        }
        counted
    }
}

pub(super) fn starts_run(sets: &[WordSet], words: &[WordId]) -> bool {
    words.len() >= sets.len() && sets.iter().zip(words).all(|(set, &word)| set[word] > 0.0)
}

/// Tells whole fields apart, as a word's number does words.
fn id_of(letters: &str) -> WordId {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(letters) as WordId
}
