//! The databases under test. Each has a table `items` with an index `items_search`.

use inlay_core::definition::ColumnType;
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{Key, SearchRequest, Tuning, Value as CoreValue};
use inlay_memory::{Memory, Snapshot};

use super::model::{Id, Row, Scalar, TEXT_FIELDS, VALUE_FIELDS};
use crate::{Db, Value, params};

/// Rows to write or, with `None`, to delete.
pub type Writes = [(Id, Option<Row>)];

pub trait Shelf {
    fn create_table(&mut self, has_text_keys: bool);
    fn begin(&mut self);
    fn write(&mut self, writes: &Writes);
    fn end(&mut self, commits: bool);
    /// The rows of `function('items_search', arguments…)`, with `|` between their values.
    fn call(&self, function: &str, arguments: &[&str]) -> Vec<String>;
    fn search(&self, query: &str, options: &str, limit: usize) -> Vec<(Id, f64)>;
}

/// A row's columns after the key.
fn cells(row: &Row) -> Vec<Value> {
    let cell = |(values, name): (&Option<Vec<Scalar>>, &str)| match values.as_deref() {
        None => Value::Null,
        Some([Scalar::Number(number)]) if name != "tags" => match number % 1000 {
            0 => Value::Integer((number / 1000) as i64),
            _ => Value::Real(*number as f64 / 1000.0),
        },
        Some([value]) if name != "tags" => value.spelling().into(),
        Some(values) => {
            values.iter().map(Scalar::json).collect::<serde_json::Value>().to_string().into()
        }
    };
    let values = row.values.iter().zip(VALUE_FIELDS).map(cell);
    row.texts
        .iter()
        .map(Value::from)
        .chain(values)
        .chain([row.document().to_string().into()])
        .collect()
}

fn key(id: &Id) -> Value {
    match id {
        Id::Integer(number) => (*number).into(),
        Id::Text(text) => text.into(),
    }
}

impl Shelf for Db {
    fn create_table(&mut self, has_text_keys: bool) {
        self.run(&format!(
            "CREATE TABLE items (id {} PRIMARY KEY, title text, body text,
                                 label text, tags {json}, amount numeric, seen text, doc {json})",
            if has_text_keys { "text" } else { "integer" },
            json = self.pick("text", "jsonb"),
        ));
    }

    fn begin(&mut self) {
        self.run("BEGIN");
    }

    fn write(&mut self, writes: &Writes) {
        let columns = TEXT_FIELDS.iter().chain(&VALUE_FIELDS).chain(&["doc"]);
        let set =
            columns.map(|name| format!("{name} = excluded.{name}")).collect::<Vec<_>>().join(", ");
        let statement = |(id, row): &(Id, Option<Row>)| {
            let id = self.literal(&key(id));
            let Some(row) = row else { return format!("DELETE FROM items WHERE id = {id};") };
            let cells =
                cells(row).iter().map(|cell| self.literal(cell)).collect::<Vec<_>>().join(", ");
            format!(
                "INSERT INTO items VALUES ({id}, {cells}) ON CONFLICT (id) DO UPDATE SET {set};"
            )
        };
        self.run(&writes.iter().map(statement).collect::<String>());
    }

    fn end(&mut self, commits: bool) {
        self.run(if commits { "COMMIT" } else { "ROLLBACK" });
    }

    fn call(&self, function: &str, arguments: &[&str]) -> Vec<String> {
        let places: String = (1..=arguments.len()).map(|number| format!(", ${number}")).collect();
        let has_rows = ["inlay_complete", "inlay_facets", "inlay_verify"].contains(&function);
        let sql = format!(
            "SELECT {}{function}('items_search'{places})",
            if has_rows { "* FROM " } else { "" }
        );
        self.lines(&sql, &arguments.iter().copied().map(Value::from).collect::<Vec<_>>())
    }

    fn search(&self, query: &str, options: &str, limit: usize) -> Vec<(Id, f64)> {
        let sql = format!("SELECT id, _score FROM items_search($1, $2) LIMIT {limit}");
        let hit = |row: &Vec<Value>| match &row[0] {
            Value::Text(id) => (Id::Text(id.clone()), row[1].real()),
            id => (Id::Integer(id.integer()), row[1].real()),
        };
        self.rows(&sql, params![query, options]).iter().map(hit).collect()
    }
}

/// The engine on its in-memory host.
pub struct MemoryShelf {
    pub memory: Memory,
    /// The share of commits that find the upkeep lock taken.
    contention: f64,
    rng: fastrand::Rng,
    before: Snapshot,
}

impl MemoryShelf {
    pub fn new(tuning: Tuning, contention: f64) -> Self {
        Self {
            memory: Memory::new(tuning),
            contention,
            rng: fastrand::Rng::with_seed(0),
            before: Snapshot::default(),
        }
    }

    pub fn key(id: &Id) -> Key {
        Key::new(&[to_core(key(id))])
    }
}

fn to_core(value: Value) -> CoreValue<'static> {
    match value {
        Value::Null => CoreValue::Null,
        Value::Integer(number) => number.into(),
        Value::Real(number) => number.into(),
        text => text.to_string().into(),
    }
}

impl Shelf for MemoryShelf {
    fn create_table(&mut self, has_text_keys: bool) {
        let key = if has_text_keys { ColumnType::Text } else { ColumnType::Integer };
        self.memory.create_table(
            "items",
            &[("id", key)],
            &[&TEXT_FIELDS[..], &VALUE_FIELDS, &["doc"]].concat(),
        );
    }

    fn begin(&mut self) {
        self.before = self.memory.snapshot();
    }

    fn write(&mut self, writes: &Writes) {
        for (id, row) in writes {
            let values = row.as_ref().map(|row| cells(row).into_iter().map(to_core).collect());
            self.memory.write("items", &Self::key(id), values);
        }
    }

    fn end(&mut self, commits: bool) {
        if !commits {
            return self.memory.roll_back(&self.before);
        }
        self.memory.controls().lock_is_taken.set(self.rng.f64() < self.contention);
        self.memory.commit().unwrap();
    }

    fn call(&self, function: &str, arguments: &[&str]) -> Vec<String> {
        let arguments: Vec<_> =
            ["items_search"].iter().chain(arguments).map(|&text| text.into()).collect();
        let line = |row: &Vec<CoreValue<'_>>| {
            row.iter()
                .map(|value| value.to_text().unwrap_or_default())
                .collect::<Vec<_>>()
                .join("|")
        };
        self.memory.call(function, &arguments).unwrap().iter().map(line).collect()
    }

    fn search(&self, query: &str, options: &str, limit: usize) -> Vec<(Id, f64)> {
        let request = SearchRequest {
            query: Some(query),
            options: Some(options),
            ..SearchRequest::default()
        };
        let hits = self.memory.open("items_search", Access::Read).unwrap().search(request).unwrap();
        let id = |key: Key| match key.as_integer() {
            Some(number) => Id::Integer(number),
            None => Id::Text(key.parts().unwrap()[0].to_text().unwrap().into_owned()),
        };
        hits.take(limit).map(Result::unwrap).map(|hit| (id(hit.key), hit.score)).collect()
    }
}
