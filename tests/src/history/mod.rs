//! Plays one seeded history of writes on several databases and on the oracle, and compares them.
//! Each has a table `docs` with an index `docs_search`.

mod checks;
mod keys;
mod language;
mod memory;
mod sql;

use fastrand::Rng;

pub use keys::KeyKind;
pub use memory::{InMemory, core_key};
pub use sql::ThroughSql;

use crate::Value;
use crate::oracle::{Hit, Key, Oracle, Query, Settings, Vocabulary};

/// The text of each field, in the order of [`Settings::fields`].
pub type Fields = Vec<Option<String>>;

/// A database under test.
pub trait Subject {
    fn create_table(&mut self, keys: KeyKind, settings: &Settings);
    fn apply(&mut self, step: &Step);
    /// The best `limit` matches, or all of them.
    fn search(&mut self, query: &Query, limit: Option<usize>) -> Vec<Hit>;
    /// Calls `function('docs_search', arguments…)`, which returns a value.
    fn value(&mut self, function: &str, arguments: &[Value]) -> Value;
    /// The same, for a function that returns rows.
    fn table(&mut self, function: &str) -> Vec<Vec<Value>>;
}

/// Writes happen only inside a transaction. Savepoints nest.
#[derive(Debug)]
pub enum Step {
    Begin,
    Commit,
    Rollback,
    Savepoint,
    RollbackToSavepoint,
    Insert(Vec<(Key, Fields)>),
    Update(Key, Fields),
    Rekey(Key, Key),
    Delete(Vec<Key>),
    /// Forgets all that the connection has cached.
    Reconnect,
}

/// What the data looks like.
#[derive(Debug, Clone)]
pub struct Shape {
    pub keys: KeyKind,
    pub settings: Settings,
    pub vocabulary: Vocabulary,
    /// Typical words in a field.
    pub words: usize,
    /// The most rows in one statement.
    pub batch: usize,
}

impl Shape {
    /// Small rows. Successive seeds go through the kinds of key.
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        Self {
            keys: KeyKind::ALL[seed as usize % KeyKind::ALL.len()],
            settings: Settings::random(&mut rng),
            vocabulary: Vocabulary(rng.choice([3, 30, 300]).unwrap()),
            words: rng.choice([2, 8]).unwrap(),
            batch: rng.choice([5, 60, 300]).unwrap(),
        }
    }
}

pub struct History<'a> {
    pub rng: Rng,
    pub oracle: Oracle,
    subjects: Vec<&'a mut dyn Subject>,
    shape: Shape,
    seed: u64,
    steps: usize,
    /// The oracle at the start of the transaction, then at each savepoint.
    saved: Vec<Oracle>,
    /// Keys that have been used before, to be used again.
    freed: Vec<Key>,
}

/// The seeds `0..count`; or `INLAY_SEEDS=17` to replay one, or `INLAY_SEEDS=0..5000` to try more.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("INLAY_SEEDS") else { return 0..count };
    let number = |text: &str| text.parse::<u64>().expect("INLAY_SEEDS is N or N..M");
    text.split_once("..")
        .map_or_else(|| number(&text)..number(&text) + 1, |(a, b)| number(a)..number(b))
}

impl<'a> History<'a> {
    /// Creates the table with `rows` rows in it, and then the index.
    pub fn new(
        seed: u64,
        shape: Shape,
        rows: usize,
        mut subjects: Vec<&'a mut dyn Subject>,
    ) -> Self {
        subjects.iter_mut().for_each(|subject| subject.create_table(shape.keys, &shape.settings));
        let (rng, oracle) = (Rng::with_seed(seed), Oracle::new(shape.settings.clone()));
        let mut history =
            Self { rng, oracle, subjects, shape, seed, steps: 0, saved: vec![], freed: vec![] };
        history.commit(|history| history.insert(rows));
        let [fields, options] = history.shape.settings.arguments();
        history.call("inlay_create", &["docs".into(), fields.into(), options.into()]);
        history
    }

    /// Takes random steps, checking searches on the way and everything at the end.
    pub fn wander(&mut self, steps: usize) {
        for _ in 0..steps {
            self.random_step();
            if self.rng.u8(..4) == 0 {
                self.check_searches(2);
            }
            if self.rng.u8(..40) == 0 {
                self.check_contents();
            }
        }
        if !self.saved.is_empty() {
            self.apply(Step::Commit);
        }
        self.check_contents();
        self.check_against_fresh_index(5);
    }

    fn random_step(&mut self) {
        let in_transaction = !self.saved.is_empty();
        match self.rng.u8(..100) {
            0..2 => self.call("inlay_optimize", &[]),
            2 => self.call("inlay_reindex", &[]),
            3..6 if !in_transaction => self.apply(Step::Reconnect),
            6..20 if !in_transaction => self.apply(Step::Begin),
            _ if !in_transaction => self.commit(Self::random_write),
            3..20 => self.apply(Step::Commit),
            20..28 => self.apply(Step::Rollback),
            28..36 => self.apply(Step::Savepoint),
            36..50 if self.saved.len() > 1 => self.apply(Step::RollbackToSavepoint),
            _ => self.random_write(),
        }
    }

    /// An insert, an update or a delete, inside a transaction.
    pub fn random_write(&mut self) {
        let rows = if self.rng.u8(..4) == 0 { self.rng.usize(1..=self.shape.batch) } else { 1 };
        match self.rng.u8(..10) {
            0..4 => self.insert(rows),
            4..7 => self.update(rows.min(40)),
            7 => {
                if let Some(from) = self.existing_keys(1).pop() {
                    let to = self.unused_key();
                    self.apply(Step::Rekey(from, to));
                }
            }
            _ => self.delete(rows),
        }
    }

    /// Makes some writes one transaction.
    pub fn commit(&mut self, writes: impl FnOnce(&mut Self)) {
        self.apply(Step::Begin);
        writes(self);
        self.apply(Step::Commit);
    }

    pub fn insert(&mut self, rows: usize) {
        let mut keys = std::collections::HashSet::new();
        let mut batch = Vec::new();
        while batch.len() < rows {
            let key = self.unused_key();
            if keys.insert(key.clone()) {
                batch.push((key, self.fields()));
            }
        }
        self.apply(Step::Insert(batch));
    }

    pub fn update(&mut self, rows: usize) {
        for key in self.existing_keys(rows) {
            let fields = self.fields();
            self.apply(Step::Update(key, fields));
        }
    }

    pub fn delete(&mut self, rows: usize) {
        let keys = self.existing_keys(rows);
        self.apply(Step::Delete(keys));
    }

    /// Calls a function that changes the index but not its answers.
    pub fn call(&mut self, function: &str, arguments: &[Value]) {
        for subject in &mut self.subjects {
            subject.value(function, arguments);
        }
    }

    pub fn apply(&mut self, step: Step) {
        self.steps += 1;
        self.subjects.iter_mut().for_each(|subject| subject.apply(&step));
        match step {
            Step::Begin | Step::Savepoint => self.saved.push(self.oracle.clone()),
            Step::Commit => self.saved.clear(),
            Step::Rollback => self.oracle = self.saved.drain(..).next().unwrap(),
            Step::RollbackToSavepoint => self.oracle = self.saved.pop().unwrap(),
            Step::Insert(rows) => {
                rows.into_iter().for_each(|(key, row)| self.oracle.put(key, &row))
            }
            Step::Update(key, fields) => self.oracle.put(key, &fields),
            Step::Rekey(from, to) => {
                self.oracle.rekey(&from, to);
                self.freed.push(from);
            }
            Step::Delete(keys) => {
                keys.iter().for_each(|key| self.oracle.delete(key));
                self.freed.extend(keys);
            }
            Step::Reconnect => {}
        }
    }

    fn fields(&mut self) -> Fields {
        let Shape { settings, vocabulary, words, .. } = &self.shape;
        settings.fields.iter().map(|_| vocabulary.field(&mut self.rng, *words)).collect()
    }

    fn existing_keys(&mut self, count: usize) -> Vec<Key> {
        self.rng.choose_multiple(self.oracle.keys(), count).into_iter().cloned().collect()
    }

    fn unused_key(&mut self) -> Key {
        loop {
            let freed = if self.rng.bool() { self.freed.pop() } else { None };
            let key = freed.unwrap_or_else(|| self.shape.keys.random(&mut self.rng));
            if !self.oracle.contains(&key) {
                return key;
            }
        }
    }
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self { seed, steps, shape, .. } = self;
            let rows = self.oracle.keys().len();
            eprintln!("INLAY_SEEDS={seed} failed after {steps} steps, at {rows} rows of {shape:?}");
        }
    }
}
