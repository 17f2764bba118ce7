//! What a search should answer, worked out by reading every row. It shares no code with the
//! engine, and understands only what [`Vocabulary`] writes: ASCII letters between punctuation.

mod lexicon;
mod meaning;
mod queries;
mod query;
mod vocabulary;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub use lexicon::is_near;
use lexicon::{Lexicon, WordId};
use meaning::{Meaning, Summand};
pub use query::{Atom, Clause, Occur, Query};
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

/// The words of each field, in order.
struct Row(Vec<Vec<WordId>>);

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
        let matches = others.filter(|(_, row)| scorer.meaning.matches(row));
        matches.map(|(key, row)| (key.clone(), scorer.score(row)))
    }

    /// What each of the query's scoring terms adds to a row's score, in the order typed.
    pub fn explain(&self, query: &Query, key: &Key) -> Vec<Share> {
        let (scorer, row) = (Scorer::new(self, query), &self.rows[key]);
        let share = |(summand, &df): (&Summand, &usize)| Share {
            term: summand.name.clone(),
            tf: scorer.tf(row, summand),
            df,
            idf: self.idf(df),
            score: self.idf(df) * scorer.share(row, summand),
        };
        scorer.meaning.summands.iter().zip(&scorer.dfs).map(share).collect()
    }

    /// Whether anything in the query scores.
    pub fn has_words(&self, query: &Query) -> bool {
        !self.meaning(query).summands.is_empty()
    }

    /// The positions of the words that a highlight of `text` marks.
    pub fn marks(&self, query: &Query, text: &str) -> BTreeSet<usize> {
        let words = self.lexicon.borrow_mut().tokenize(text);
        self.meaning(query).marks(&words)
    }

    /// Each term, and how many rows hold it.
    pub fn vocabulary(&self) -> BTreeMap<String, i64> {
        let (lexicon, mut counts) = (self.lexicon.borrow(), HashMap::new());
        for row in self.rows.values() {
            let stems = row.0.iter().flatten().map(|&word| lexicon.stem_of(word));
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
            let count = |field: &[WordId]| {
                field.iter().filter(|&&word| lexicon.stem_of(word) == stem).count()
            };
            let tf: f64 = row
                .0
                .iter()
                .zip(&weights)
                .map(|(field, weight)| count(field) as f64 * weight)
                .sum();
            (df > 1 && tf > 0.0).then(|| (tf * self.idf(df as usize), stem))
        };
        let mut stems: Vec<_> = self.vocabulary().into_iter().filter_map(worth).collect();
        stems.sort_by(|a, b| b.0.total_cmp(&a.0));
        stems.into_iter().take(25).map(|(_, stem)| stem).collect()
    }

    fn weights(&self, query: &Query) -> Vec<f64> {
        let weight = |(name, weight): &(&str, f64)| *query.weights.get(name).unwrap_or(weight);
        self.settings.fields.iter().map(weight).collect()
    }

    fn idf(&self, df: usize) -> f64 {
        (1.0 + (self.rows.len() as f64 - df as f64 + 0.5) / (df as f64 + 0.5)).ln()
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
    meaning: Meaning,
    /// By summand.
    dfs: Vec<usize>,
    idfs: Vec<f64>,
}

impl Scorer {
    fn new(oracle: &Oracle, query: &Query) -> Self {
        let (meaning, rows) = (oracle.meaning(query), oracle.rows.values());
        let df = |summand: &Summand| {
            rows.clone()
                .filter(|row| row.0.iter().any(|field| summand.pattern.is_in(field)))
                .count()
        };
        let dfs: Vec<usize> = meaning.summands.iter().map(df).collect();
        let mut scorer = Self {
            weights: oracle.weights(query),
            k1: query.k1.unwrap_or(oracle.settings.k1),
            b: query.b.unwrap_or(oracle.settings.b),
            average_length: 0.0,
            meaning,
            idfs: dfs.iter().map(|&df| oracle.idf(df)).collect(),
            dfs,
        };
        scorer.average_length =
            rows.clone().map(|row| scorer.length(row)).sum::<f64>() / rows.len() as f64;
        scorer
    }

    fn score(&self, row: &Row) -> f64 {
        self.meaning
            .summands
            .iter()
            .zip(&self.idfs)
            .map(|(summand, idf)| idf * self.share(row, summand))
            .sum()
    }

    /// A summand's score, but for its idf.
    fn share(&self, row: &Row, summand: &Summand) -> f64 {
        let Self { k1, b, average_length, .. } = self;
        let tf = self.tf(row, summand);
        if tf == 0.0 {
            return 0.0;
        }
        let bm25 = tf * (k1 + 1.0) / (tf + k1 * (1.0 - b + b * self.length(row) / average_length));
        match is_exact(row, summand) {
            None => bm25,
            Some(false) => bm25 / 2.0,
            Some(true) => (bm25 + k1 + 1.0) / 2.0,
        }
    }

    fn tf(&self, row: &Row, summand: &Summand) -> f64 {
        let count = |field: usize| summand.pattern.count(&row.0[field]) as f64;
        summand.fields.iter().map(|&field| count(field) * self.weights[field]).sum()
    }

    fn length(&self, row: &Row) -> f64 {
        row.0.iter().zip(&self.weights).map(|(field, weight)| field.len() as f64 * weight).sum()
    }

    /// All that a row's score depends on. Where weights are not whole, the `tf` of an expansion is
    /// rounded after each of its words, so those count too.
    fn counts(&self, row: &Row) -> Vec<usize> {
        let is_whole = self.weights.iter().all(|weight| weight.fract() == 0.0);
        let mut counts: Vec<usize> = row.0.iter().map(Vec::len).collect();
        for summand in &self.meaning.summands {
            counts.extend(is_exact(row, summand).map(usize::from));
            for field in &row.0 {
                counts.push(summand.pattern.count(field));
                if summand.exact.is_some() && !is_whole {
                    counts.extend(summand.pattern.occurrences(field).flatten());
                }
            }
        }
        counts
    }
}

/// Whether a row has the word that an expansion was typed as.
fn is_exact(row: &Row, summand: &Summand) -> Option<bool> {
    let exact = summand.exact.as_ref()?;
    Some(summand.fields.iter().any(|&field| exact.is_in(&row.0[field])))
}
