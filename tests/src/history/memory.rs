//! The engine on its in-memory host, as a subject.

use fastrand::Rng;
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{SearchRequest, Tuning};
use inlay_memory::{Memory, Snapshot};

use super::{Fields, KeyKind, Step, Subject};
use crate::Value;
use crate::oracle::{Hit, Key, Query, Settings};

type CoreValue = inlay_core::Value<'static>;

pub struct InMemory {
    pub memory: Memory,
    /// The share of commits that find the upkeep lock taken.
    pub contention: f64,
    rng: Rng,
    saved: Vec<Snapshot>,
}

impl InMemory {
    pub fn new(tuning: Tuning) -> Self {
        Self::on(Memory::new(tuning))
    }

    pub fn on(memory: Memory) -> Self {
        Self { memory, contention: 0.0, rng: Rng::with_seed(0), saved: Vec::new() }
    }

    pub fn try_search(&self, query: &Query, limit: Option<usize>) -> inlay_core::Result<Vec<Hit>> {
        self.cursor(query, limit)?.take(limit.unwrap_or(usize::MAX)).collect()
    }

    /// A lazy search that has been told to expect `expected_rows`.
    pub fn cursor(
        &self,
        query: &Query,
        expected_rows: Option<usize>,
    ) -> inlay_core::Result<impl Iterator<Item = inlay_core::Result<Hit>> + use<>> {
        let (text, options) = (query.text(), query.options());
        let cursor = self.memory.open("docs_search", Access::Read)?.search(SearchRequest {
            query: Some(&text),
            options: Some(&options),
            expected_rows,
            order: inlay_core::Order::ByScore,
            ..SearchRequest::default()
        })?;
        Ok(cursor.map(|hit| {
            let hit = hit?;
            Ok((
                hit.key.parts()?.into_iter().map(|part| from_core(part).into()).collect(),
                hit.score,
            ))
        }))
    }

    pub fn try_call(
        &self,
        function: &str,
        arguments: &[Value],
    ) -> inlay_core::Result<Vec<Vec<Value>>> {
        let arguments: Vec<_> = std::iter::once("docs_search".into())
            .chain(arguments.iter().cloned().map(to_core))
            .collect();
        let rows = self.memory.call(function, &arguments)?;
        Ok(rows.into_iter().map(|row| row.into_iter().map(from_core).collect()).collect())
    }

    fn put(&self, key: &Key, fields: &Fields) {
        let values = fields.iter().cloned().map(CoreValue::from).collect();
        self.memory.write("docs", &core_key(key), Some(values));
    }
}

impl Subject for InMemory {
    fn create_table(&mut self, keys: KeyKind, settings: &Settings) {
        let fields: Vec<&str> = settings.fields.iter().map(|field| field.0).collect();
        self.memory.create_table("docs", keys.columns(), &fields);
    }

    fn apply(&mut self, step: &Step) {
        let memory = &self.memory;
        match step {
            Step::Begin | Step::Savepoint => self.saved.push(memory.snapshot()),
            Step::Commit => {
                self.saved.clear();
                memory.controls().lock_is_taken.set(self.rng.f64() < self.contention);
                memory.commit().unwrap();
            }
            Step::Rollback => memory.roll_back(&self.saved.drain(..).next().unwrap()),
            Step::RollbackToSavepoint => memory.roll_back(&self.saved.pop().unwrap()),
            Step::Insert(rows) => rows.iter().for_each(|(key, fields)| self.put(key, fields)),
            Step::Update(key, fields) => self.put(key, fields),
            Step::Rekey(from, to) => {
                memory.write("docs", &core_key(to), memory.read("docs", &core_key(from)));
                memory.write("docs", &core_key(from), None);
            }
            Step::Delete(keys) => {
                keys.iter().for_each(|key| memory.write("docs", &core_key(key), None))
            }
            Step::Reconnect => self.memory = memory.connect(),
        }
    }

    fn search(&mut self, query: &Query, limit: Option<usize>) -> Vec<Hit> {
        self.try_search(query, limit).unwrap_or_else(|error| panic!("{query}: {error}"))
    }

    fn value(&mut self, function: &str, arguments: &[Value]) -> Value {
        self.try_call(function, arguments).unwrap().remove(0).remove(0)
    }

    fn table(&mut self, function: &str) -> Vec<Vec<Value>> {
        self.try_call(function, &[]).unwrap()
    }
}

pub fn core_key(key: &Key) -> inlay_core::Key {
    inlay_core::Key::new(&key.iter().map(|part| to_core(part.into())).collect::<Vec<_>>())
}

fn to_core(value: Value) -> CoreValue {
    match value {
        Value::Null => CoreValue::Null,
        Value::Integer(value) => value.into(),
        Value::Real(value) => value.into(),
        Value::Text(value) => value.into(),
        Value::Bytes(value) => CoreValue::Bytes(value.into()),
    }
}

fn from_core(value: CoreValue) -> Value {
    match value {
        CoreValue::Integer(value) => value.into(),
        CoreValue::Real(value) => value.into(),
        CoreValue::Bytes(value) => value.into_owned().into(),
        other => other.to_text().as_deref().into(),
    }
}
