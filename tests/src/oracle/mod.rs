//! What a search should answer, worked out by reading every row. It shares no code with the
//! engine, and understands only what [`Vocabulary`] writes: ASCII letters between punctuation.

pub mod formula;
mod lexicon;
mod meaning;
mod pattern;
pub mod polyglot;
mod queries;
mod query;
mod scorer;
mod vocabulary;
mod words;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub use lexicon::is_near;
use lexicon::{Lexicon, Text};
use meaning::Meaning;
pub use query::{Atom, Clause, Matching, Occur, Query};
use scorer::Scorer;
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
    lexicon: Rc<RefCell<Lexicon>>,
}

struct Row(Vec<Text>);

/// One term's part in a row's score.
#[derive(Debug, Clone)]
pub struct Share {
    pub term: String,
    pub df: usize,
    pub idf: f64,
    pub weight: f64,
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
        let lexicon = Rc::new(Lexicon::new(settings.stems).into());
        Self { settings, rows: BTreeMap::new(), lexicon }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Inserts or replaces a row. A NULL field is the same as an empty one.
    pub fn put<S: AsRef<str>>(&mut self, key: Key, fields: &[Option<S>]) {
        let texts = fields.iter().map(|text| text.as_ref().map_or("", S::as_ref));
        let row = Row(texts.map(|text| self.lexicon.borrow_mut().tokenize(text)).collect());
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
        let mut hits: Vec<Hit> = self.matches(query, &Scorer::new(self, query)).collect();
        hits.sort_by(|a, b| b.1.total_cmp(&a.1));
        hits
    }

    fn matches(&self, query: &Query, scorer: &Scorer) -> impl Iterator<Item = Hit> {
        let others = self.rows.iter().filter(|(key, _)| query.like.as_ref() != Some(key));
        let matches = others.filter(|(_, row)| scorer.matches(row));
        matches.map(|(key, row)| (key.clone(), scorer.score(row)))
    }

    /// What each of the query's scoring terms adds to a row's score, in the order typed.
    pub fn explain(&self, query: &Query, key: &Key) -> Vec<Share> {
        Scorer::new(self, query).shares(&self.rows[key])
    }

    /// Whether anything in the query scores.
    pub fn has_words(&self, query: &Query) -> bool {
        !self.meaning(query).summands.is_empty()
    }

    /// The positions of the words that a highlight of `text` marks.
    pub fn marks(&self, query: &Query, text: &str) -> BTreeSet<usize> {
        let text = self.lexicon.borrow_mut().tokenize(text);
        self.meaning(query).marks(&text, &self.lexicon.borrow())
    }

    /// Each term, and how many rows hold it.
    pub fn vocabulary(&self) -> BTreeMap<String, i64> {
        let (lexicon, mut counts) = (self.lexicon.borrow(), HashMap::new());
        for row in self.rows.values() {
            let stems =
                row.0.iter().flat_map(|text| &text.words).map(|&word| lexicon.stem_of(word));
            stems
                .collect::<BTreeSet<_>>()
                .into_iter()
                .for_each(|stem| *counts.entry(stem).or_default() += 1);
        }
        counts.into_iter().map(|(stem, count)| (stem.to_owned(), count)).collect()
    }

    /// Asserts that `hits` are all the matches, with the right scores, in the right order.
    /// Scores may be off by 1 part in 10,000, but rows that tie must tie exactly.
    #[track_caller]
    pub fn check(&self, query: &Query, hits: &[Hit]) {
        for pair in hits.windows(2) {
            let (a, b) = (&pair[0], &pair[1]);
            assert!(a.1 > b.1 || a.1 == b.1 && a.0 < b.0, "{query}: {a:?} came before {b:?}");
        }
        let scorer = Scorer::new(self, query);
        let mut expected: HashMap<Key, f64> = self.matches(query, &scorer).collect();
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

    fn meaning(&self, query: &Query) -> Meaning {
        let like = query.like.as_ref().map(|key| self.telling_stems(query, key));
        Meaning::new(query, &self.settings, &self.lexicon.borrow(), like.as_deref())
    }

    /// The 25 stems of a row with the highest `tf · idf` that another row has too.
    fn telling_stems(&self, query: &Query, key: &Key) -> Vec<String> {
        let Some(row) = self.rows.get(key) else { return Vec::new() };
        let (lexicon, weights) = (self.lexicon.borrow(), self.weights(query));
        let worth = |(stem, df): (String, i64)| {
            let count = |field: &Text| {
                field.words.iter().filter(|&&word| lexicon.stem_of(word) == stem).count()
            };
            let tf: f64 = row
                .0
                .iter()
                .zip(&weights)
                .map(|(field, weight)| count(field) as f64 * weight)
                .sum();
            (df > 1 && tf > 0.0).then(|| (tf * formula::idf(self.rows.len(), df as usize), stem))
        };
        let mut stems: Vec<_> = self.vocabulary().into_iter().filter_map(worth).collect();
        stems.sort_by(|a, b| b.0.total_cmp(&a.0));
        stems.into_iter().take(25).map(|(_, stem)| stem).collect()
    }

    fn weights(&self, query: &Query) -> Vec<f64> {
        let weight = |(name, weight): &(&str, f64)| *query.weights.get(name).unwrap_or(weight);
        self.settings.fields.iter().map(weight).collect()
    }
}

/// Whether a score is as near the formula's as the contract promises.
pub fn agree(found: f64, right: f64) -> bool {
    (found - right).abs() <= right.abs() * 1e-4
}
