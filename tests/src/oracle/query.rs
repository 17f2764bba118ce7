//! A query as a structure, which is written out for the engine and never parsed.
//! A new operator is an [`Atom`] or an option, its spelling, and its meaning in [`Matcher`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Map, Value as Json, json};

use super::{Oracle, Row, Term};

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub clauses: Vec<(Occur, Atom)>,
    /// The option `match: "all"`.
    pub match_all: bool,
    /// The option `syntax: "plain"`.
    pub plain: bool,
    pub weights: BTreeMap<&'static str, f64>,
    pub k1: Option<f64>,
    pub b: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occur {
    Bare,
    /// `+`
    Required,
    /// `-`
    Excluded,
}

#[derive(Debug, Clone)]
pub enum Atom {
    Word(String),
    Phrase(Vec<String>),
}

impl Query {
    /// Any of these words.
    pub fn any<S: AsRef<str>>(words: &[S]) -> Self {
        let clause = |word: &S| (Occur::Bare, Atom::Word(word.as_ref().to_owned()));
        Self { clauses: words.iter().map(clause).collect(), ..Self::default() }
    }

    pub fn text(&self) -> String {
        let spell = |(occur, atom): &(Occur, Atom)| {
            let sign = match occur {
                Occur::Bare => "",
                Occur::Required => "+",
                Occur::Excluded => "-",
            };
            match atom {
                Atom::Word(word) => format!("{sign}{word}"),
                Atom::Phrase(words) => format!("{sign}\"{}\"", words.join(" ")),
            }
        };
        self.clauses.iter().map(spell).collect::<Vec<_>>().join(" ")
    }

    pub fn options(&self) -> String {
        let options = [
            ("match", self.match_all.then(|| json!("all"))),
            ("syntax", self.plain.then(|| json!("plain"))),
            ("weights", (!self.weights.is_empty()).then(|| json!(self.weights))),
            ("k1", self.k1.map(Json::from)),
            ("b", self.b.map(Json::from)),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Json::Object(given.collect::<Map<_, _>>()).to_string()
    }

    pub(super) fn matcher(&self, oracle: &Oracle) -> Matcher {
        let mut matcher = Matcher::default();
        let bare_words_are_required = self.match_all;
        for (occur, atom) in self.meant_clauses() {
            let list = match (occur, &atom) {
                (Occur::Excluded, _) => &mut matcher.excluded,
                (Occur::Bare, Atom::Word(_)) if !bare_words_are_required => &mut matcher.optional,
                _ => &mut matcher.required,
            };
            list.push(atom.words().iter().map(|word| oracle.term(word)).collect());
        }
        matcher
    }

    pub(super) fn scoring_terms(&self, oracle: &Oracle) -> BTreeSet<Term> {
        let Matcher { required, optional, .. } = self.matcher(oracle);
        required.into_iter().chain(optional).flatten().collect()
    }

    /// Under plain syntax, signs and quotes mean nothing.
    fn meant_clauses(&self) -> Vec<(Occur, Atom)> {
        if !self.plain {
            return self.clauses.clone();
        }
        let words: Vec<_> = self.clauses.iter().flat_map(|(_, atom)| atom.words()).collect();
        Self::any(&words).clauses
    }
}

impl Atom {
    fn words(&self) -> &[String] {
        match self {
            Self::Word(word) => std::slice::from_ref(word),
            Self::Phrase(words) => words,
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "('{}', '{}')", self.text(), self.options())
    }
}

/// Phrases that a row must, may and must not hold. A word is a phrase of one term.
#[derive(Default)]
pub(super) struct Matcher {
    required: Vec<Vec<Term>>,
    optional: Vec<Vec<Term>>,
    excluded: Vec<Vec<Term>>,
}

impl Matcher {
    pub(super) fn matches(&self, row: &Row) -> bool {
        let held = |phrase: &Vec<Term>| row.holds(phrase);
        let wanted = if self.required.is_empty() {
            self.optional.iter().any(held)
        } else {
            self.required.iter().all(held)
        };
        wanted && !self.excluded.iter().any(held)
    }
}
