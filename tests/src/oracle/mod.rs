//! What a search should answer, worked out by reading every row. It shares no code with the
//! engine, and understands only what [`Vocabulary`] writes: ASCII letters between punctuation.

mod query;
mod vocabulary;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use rust_stemmers::{Algorithm, Stemmer};

pub use query::{Atom, Occur, Query};
pub use vocabulary::Vocabulary;

/// The values of the key's columns. Compares as the contract says: text by its bytes.
pub type Key = Vec<KeyPart>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyPart {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

pub type Hit = (Key, f64);

/// How an index is defined.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Each text field's name and weight.
    pub fields: Vec<(&'static str, f64)>,
    pub k1: f64,
    pub b: f64,
    /// English, or else no stemming.
    pub stems: bool,
}

/// The rows of a table. Clone it to keep a state that a rollback returns to.
#[derive(Clone)]
pub struct Oracle {
    settings: Settings,
    rows: BTreeMap<Key, Rc<Row>>,
    terms: Rc<RefCell<Terms>>,
}

/// A term's number: comparing numbers keeps the brute force quick.
type Term = usize;

/// The terms of each field, in order.
struct Row(Vec<Vec<Term>>);

#[derive(Default)]
struct Terms {
    of_word: HashMap<String, Term>,
    of_stem: HashMap<String, Term>,
    stems: Vec<String>,
}

/// One term's part in a row's score.
#[derive(Debug, Clone)]
pub struct Share {
    pub term: String,
    pub tf: f64,
    pub df: usize,
    pub idf: f64,
    pub score: f64,
}

impl Settings {
    /// English, with BM25's default parameters.
    pub fn new(fields: &[(&'static str, f64)]) -> Self {
        Self { fields: fields.to_vec(), k1: 1.2, b: 0.75, stems: true }
    }

    /// The `fields` and `options` of `inlay_create`.
    pub fn arguments(&self) -> [String; 2] {
        let fields: Vec<_> = self.fields.iter().map(|(name, w)| format!("{name}^{w}")).collect();
        let language = if self.stems { "english" } else { "none" };
        let options = serde_json::json!({"k1": self.k1, "b": self.b, "language": language});
        [fields.join(", "), options.to_string()]
    }
}

impl Oracle {
    pub fn new(settings: Settings) -> Self {
        Self { settings, rows: BTreeMap::new(), terms: Rc::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Inserts or replaces a row. A NULL field is the same as an empty one.
    pub fn put<S: AsRef<str>>(&mut self, key: Key, fields: &[Option<S>]) {
        let texts = fields.iter().map(|text| text.as_ref().map_or("", S::as_ref));
        let row = Row(texts.map(|text| self.tokenize(text)).collect());
        self.rows.insert(key, row.into());
    }

    pub fn delete(&mut self, key: &Key) {
        self.rows.remove(key);
    }

    pub fn rekey(&mut self, from: &Key, to: Key) {
        let row = self.rows.remove(from).expect("the row exists");
        self.rows.insert(to, row);
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.rows.contains_key(key)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.rows.keys()
    }

    /// Every match, best first.
    pub fn search(&self, query: &Query) -> Vec<Hit> {
        let (matcher, scorer) = (query.matcher(self), Scorer::new(self, query));
        let matches = self.rows.iter().filter(|(_, row)| matcher.matches(row));
        let mut hits: Vec<Hit> =
            matches.map(|(key, row)| (key.clone(), scorer.score(row))).collect();
        hits.sort_by(|a, b| b.1.total_cmp(&a.1));
        hits
    }

    /// What each of the query's scoring terms adds to a row's score.
    pub fn explain(&self, query: &Query, key: &Key) -> Vec<Share> {
        let (scorer, row) = (Scorer::new(self, query), &self.rows[key]);
        let share = |&(term, df, idf): &(Term, usize, f64)| {
            let (tf, score) = (scorer.tf(row, term), scorer.share(row, term, idf));
            Share { term: self.terms.borrow().stems[term].clone(), tf, df, idf, score }
        };
        scorer.terms.iter().map(share).collect()
    }

    /// Each term, and how many rows hold it.
    pub fn vocabulary(&self) -> BTreeMap<String, i64> {
        let mut counts = BTreeMap::new();
        for row in self.rows.values() {
            for &term in row.0.iter().flatten().collect::<BTreeSet<_>>() {
                *counts.entry(self.terms.borrow().stems[term].clone()).or_default() += 1;
            }
        }
        counts
    }

    /// Asserts that `hits` are all the matches, with the right scores, in the right order.
    /// Scores may be off by 1 part in 10,000, but rows that tie must tie exactly.
    #[track_caller]
    pub fn check(&self, query: &Query, hits: &[Hit]) {
        for pair in hits.windows(2) {
            let (a, b) = (&pair[0], &pair[1]);
            assert!(a.1 > b.1 || a.1 == b.1 && a.0 < b.0, "{query}: {a:?} came before {b:?}");
        }
        let mut expected: HashMap<Key, f64> = self.search(query).into_iter().collect();
        let scorer = Scorer::new(self, query);
        let mut ties = HashMap::new();
        for (key, score) in hits {
            let Some(right) = expected.remove(key) else {
                panic!("{query}: {key:?} does not match, or came twice")
            };
            assert!(agree(*score, right), "{query}: {key:?} scored {score}, not {right}");
            let (twin, twins) =
                *ties.entry(scorer.counts(&self.rows[key])).or_insert((key, *score));
            assert!(*score == twins, "{query}: {key:?} ({score}) should tie {twin:?} ({twins})");
        }
        let missed = expected.iter().next();
        assert!(missed.is_none(), "{query}: missed {} rows, such as {missed:?}", expected.len());
    }

    fn tokenize(&self, text: &str) -> Vec<Term> {
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        words.map(|word| self.term(word)).collect()
    }

    fn term(&self, word: &str) -> Term {
        let Terms { of_word, of_stem, stems } = &mut *self.terms.borrow_mut();
        if let Some(&term) = of_word.get(word) {
            return term;
        }
        let mut stem = word.to_ascii_lowercase();
        if self.settings.stems {
            stem = Stemmer::create(Algorithm::English).stem(&stem).into_owned();
        }
        let term = *of_stem.entry(stem.clone()).or_insert_with(|| {
            stems.push(stem);
            stems.len() - 1
        });
        of_word.insert(word.to_owned(), term);
        term
    }
}

/// Whether a score is as near the formula's as the contract promises.
pub fn agree(found: f64, right: f64) -> bool {
    (found - right).abs() <= right.abs() * 1e-4
}

/// BM25 for one query.
struct Scorer {
    weights: Vec<f64>,
    k1: f64,
    b: f64,
    average_length: f64,
    /// Each distinct term that scores, with its df and idf.
    terms: Vec<(Term, usize, f64)>,
}

impl Scorer {
    fn new(oracle: &Oracle, query: &Query) -> Self {
        let Settings { fields, k1, b, .. } = &oracle.settings;
        let weight = |(name, weight): &(&str, f64)| *query.weights.get(name).unwrap_or(weight);
        let rows = oracle.rows.len() as f64;
        let statistics = |term: Term| {
            let df = oracle.rows.values().filter(|row| row.holds(&[term])).count();
            (term, df, (1.0 + (rows - df as f64 + 0.5) / (df as f64 + 0.5)).ln())
        };
        let mut scorer = Self {
            weights: fields.iter().map(weight).collect(),
            k1: query.k1.unwrap_or(*k1),
            b: query.b.unwrap_or(*b),
            average_length: 0.0,
            terms: query.scoring_terms(oracle).into_iter().map(statistics).collect(),
        };
        scorer.average_length = oracle.rows.values().map(|r| scorer.length(r)).sum::<f64>() / rows;
        scorer
    }

    fn score(&self, row: &Row) -> f64 {
        self.terms.iter().map(|&(term, _, idf)| self.share(row, term, idf)).sum()
    }

    fn share(&self, row: &Row, term: Term, idf: f64) -> f64 {
        let Self { k1, b, average_length, .. } = self;
        let tf = self.tf(row, term);
        if tf == 0.0 {
            return 0.0;
        }
        idf * tf * (k1 + 1.0) / (tf + k1 * (1.0 - b + b * self.length(row) / average_length))
    }

    fn tf(&self, row: &Row, term: Term) -> f64 {
        self.weighted(row, |field| occurrences(field, term))
    }

    fn length(&self, row: &Row) -> f64 {
        self.weighted(row, <[Term]>::len)
    }

    fn weighted(&self, row: &Row, count: impl Fn(&[Term]) -> usize) -> f64 {
        row.0.iter().zip(&self.weights).map(|(field, weight)| count(field) as f64 * weight).sum()
    }

    /// All that a row's score depends on.
    fn counts(&self, row: &Row) -> Vec<usize> {
        let mut counts = Vec::new();
        for field in &row.0 {
            counts.push(field.len());
            counts.extend(self.terms.iter().map(|&(term, ..)| occurrences(field, term)));
        }
        counts
    }
}

impl Row {
    /// Whether some field has these terms side by side.
    fn holds(&self, phrase: &[Term]) -> bool {
        self.0.iter().any(|field| field.windows(phrase.len()).any(|run| run.iter().eq(phrase)))
    }
}

fn occurrences(field: &[Term], term: Term) -> usize {
    field.iter().filter(|&&other| other == term).count()
}
