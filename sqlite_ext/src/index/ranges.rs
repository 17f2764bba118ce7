//! Reads a source by ranges of keys, in the order of the key's unique index.

use inlay_core::definition::quote_name;
use inlay_core::host::{Bounds, KeyRange, Stretch};
use inlay_core::{Result, Value};

use super::storage::read_key;
use crate::ffi::{Connection, Query};
use crate::schema::join;

pub struct Ranges {
    db: Connection,
    /// The source, as it follows `FROM`.
    rows: String,
    /// The key's columns, in the key's order.
    key: Vec<String>,
    /// The index's terms: each a position in the key, and its `COLLATE` clause.
    terms: Vec<(usize, String)>,
}

impl Ranges {
    pub fn new(db: Connection, rows: String, key: &[&str], terms: Vec<(usize, String)>) -> Self {
        Self { db, rows, key: key.iter().map(|name| quote_name(name)).collect(), terms }
    }

    /// Text that differs whenever the order of keys may. It includes the database's encoding, on which
    /// the `BINARY` collation depends.
    pub fn order(&self) -> String {
        let encoding = self.db.rows("SELECT hex(CAST('a' AS BLOB))", |row| row.text(0));
        format!("{} {}", self.order_by(), encoding.unwrap_or_default().concat())
    }

    pub fn key_columns(&self) -> String {
        self.key.join(", ")
    }

    /// Selects `columns` of the rows in a range that have whole keys, in order.
    pub fn select<'k>(&self, columns: &str, bounds: impl Into<Bounds<'k>>) -> Result<Query> {
        let mut conditions: Vec<_> =
            self.key.iter().map(|name| format!("{name} IS NOT NULL")).collect();
        let mut values = Vec::new();
        for (bound, operator) in bounds.into().0 {
            let Some(parts) = bound.map(|key| key.parts()).transpose()? else { continue };
            let columns = join(&self.terms, ", ", |(at, _)| self.key[*at].clone());
            let places = join(&self.terms, ", ", |(_, collation)| format!("? {collation}"));
            conditions.insert(
                values.len() / self.terms.len(),
                format!("({columns}) {operator} ({places})"),
            );
            values.extend(
                self.terms.iter().map(|(at, _)| parts.get(*at).cloned().unwrap_or(Value::Null)),
            );
        }
        let (rows, conditions, order) = (&self.rows, conditions.join(" AND "), self.order_by());
        self.db
            .prepared(format!("SELECT {columns} FROM {rows} WHERE {conditions} ORDER BY {order}"))
            .query(&values)
    }

    /// Selects `columns` of the rows with a NULL in their key.
    pub fn select_unkeyed(&self, columns: &str) -> Result<Query> {
        let has_null = join(&self.key, " OR ", |name| format!("{name} IS NULL"));
        self.db.query(&format!("SELECT {columns} FROM {} WHERE {has_null}", self.rows))
    }

    pub fn count(&self, range: &KeyRange, limit: u64) -> Result<Stretch> {
        let (mut row, mut rows) = (self.select(&self.key_columns(), range)?, 0);
        while row.step()? {
            rows += 1;
            if rows >= limit {
                return Ok(Stretch { rows, last: Some(read_key(&row, 0..self.key.len())?) });
            }
        }
        Ok(Stretch { rows, last: None })
    }

    fn order_by(&self) -> String {
        join(&self.terms, ", ", |(at, collation)| format!("{} {collation}", self.key[*at]))
    }
}
