//! A real database, as a subject.

use inlay_core::definition::ColumnType;

use super::{KeyKind, Step, Subject};
use crate::oracle::{Hit, Key, Query, Settings};
use crate::{Db, Value, params};

pub struct ThroughSql {
    pub db: Db,
    key_columns: Vec<&'static str>,
    field_columns: Vec<&'static str>,
}

impl ThroughSql {
    pub fn new(db: Db) -> Self {
        Self { db, key_columns: Vec::new(), field_columns: Vec::new() }
    }

    fn list(&self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.db.literal(&value)).collect::<Vec<_>>().join(", ")
    }

    fn key(&self, key: &Key) -> String {
        self.list(key.iter().map(Value::from))
    }

    fn fields(&self, fields: &[Option<String>]) -> String {
        self.list(fields.iter().cloned().map(Value::from))
    }

    fn arguments(&self, arguments: &[Value]) -> String {
        self.list(["docs_search".into()].into_iter().chain(arguments.iter().cloned()))
    }
}

impl Subject for ThroughSql {
    fn create_table(&mut self, keys: KeyKind, settings: &Settings) {
        self.key_columns = keys.columns().iter().map(|column| column.0).collect();
        self.field_columns = settings.fields.iter().map(|field| field.0).collect();
        let declare = |(name, column_type): &(&str, ColumnType)| {
            let declared = match column_type {
                ColumnType::Integer => self.db.pick("integer", "bigint"),
                ColumnType::Uuid => self.db.pick("text", "uuid"),
                ColumnType::Bytes => self.db.pick("blob", "bytea"),
                _ => "text",
            };
            format!("{name} {declared} NOT NULL, ")
        };
        self.db.run(&format!(
            "CREATE TABLE docs ({}{} text, PRIMARY KEY ({}))",
            keys.columns().iter().map(declare).collect::<String>(),
            self.field_columns.join(" text, "),
            self.key_columns.join(", "),
        ));
    }

    fn apply(&mut self, step: &Step) {
        let (keys, fields) = (self.key_columns.join(", "), self.field_columns.join(", "));
        let row = self.db.pick("", "ROW");
        let sql = match step {
            Step::Begin => "BEGIN".to_owned(),
            Step::Commit => "COMMIT".to_owned(),
            Step::Rollback => "ROLLBACK".to_owned(),
            Step::Savepoint => "SAVEPOINT step".to_owned(),
            Step::RollbackToSavepoint => "ROLLBACK TO step; RELEASE step".to_owned(),
            Step::Insert(rows) if rows.is_empty() => return,
            Step::Insert(rows) => {
                let values =
                    rows.iter().map(|(k, f)| format!("({}, {})", self.key(k), self.fields(f)));
                format!("INSERT INTO docs VALUES {}", values.collect::<Vec<_>>().join(", "))
            }
            Step::Update(key, values) => {
                let (key, values) = (self.key(key), self.fields(values));
                format!("UPDATE docs SET ({fields}) = {row}({values}) WHERE ({keys}) = ({key})")
            }
            Step::Rekey(from, to) => {
                let (from, to) = (self.key(from), self.key(to));
                format!("UPDATE docs SET ({keys}) = {row}({to}) WHERE ({keys}) = ({from})")
            }
            Step::Delete(doomed) if doomed.is_empty() => return,
            Step::Delete(doomed) => {
                let tests = doomed.iter().map(|key| format!("({keys}) = ({})", self.key(key)));
                format!("DELETE FROM docs WHERE {}", tests.collect::<Vec<_>>().join(" OR "))
            }
            Step::Reconnect => {
                self.db = self.db.connect();
                return;
            }
        };
        self.db.run(&sql);
    }

    fn search(&mut self, query: &Query, limit: Option<usize>) -> Vec<Hit> {
        let keys = self.key_columns.join(", ");
        let limit = limit.map(|rows| format!("LIMIT {rows}")).unwrap_or_default();
        let sql =
            format!("SELECT {keys}, _score FROM docs_search($1, $2) ORDER BY _score DESC {limit}");
        let to_hit = |mut row: Vec<Value>| {
            let score = row.pop().unwrap().real();
            (row.into_iter().map(Into::into).collect(), score)
        };
        self.db.rows(&sql, params![query.text(), query.options()]).into_iter().map(to_hit).collect()
    }

    fn value(&mut self, function: &str, arguments: &[Value]) -> Value {
        self.db.one(&format!("SELECT {function}({})", self.arguments(arguments)), &[])
    }

    fn table(&mut self, function: &str) -> Vec<Vec<Value>> {
        self.db.rows(&format!("SELECT * FROM {function}({})", self.arguments(&[])), &[])
    }
}
