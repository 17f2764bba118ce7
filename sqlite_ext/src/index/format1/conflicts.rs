//! Finds the keys that a coming write affects, from the values that the triggers announce.
//!
//! `REPLACE` fires no trigger for the rows that it evicts. They are looked up here and not in the
//! triggers, so that other writes pay nothing and the look-ups follow the table's current indexes.

use inlay_core::definition::quote_name;
use inlay_core::{Key, Result, Value};

use crate::ffi::{Connection, Prepared};
use crate::index::storage::read_key;
use crate::schema::{Column, Table, Unique, join, quote_text};

/// What `new.rowid` is before an insert that leaves the choice to SQLite.
const UNCHOSEN_ROWID: Value<'static> = Value::Integer(-1);

pub struct Conflicts {
    /// Whether the table evicts rows even for a statement that does not say `REPLACE`.
    pub always_replaces: bool,
    key_columns: usize,
    /// Selects the keys of conflicting rows. `None` if a unique index is newer than the triggers.
    evicted: Option<Prepared>,
    /// Selects the key that the announced values make.
    coming: Prepared,
    /// For a key that is the rowid: selects the one that SQLite will choose.
    next_rowid: Option<Prepared>,
}

impl Conflicts {
    pub fn new(db: Connection, table: &Table, key: &[String], announced: &[String]) -> Self {
        let source = table.name.sql();
        let values = join(announced.iter().enumerate(), ", ", |(position, name)| {
            let column = table.column(name).cloned().unwrap_or_default();
            format!("{} AS {}", parameter(position + 1, &column), quote_name(name))
        });
        let key_columns = join(key, ", ", |name| quote_name(name));
        let lookup = |unique: &Unique| {
            let equal = unique.terms.iter().map(|term| {
                let (sql, collation) = (&term.sql, quote_name(&term.collation));
                format!("{sql} = (SELECT {sql} FROM (SELECT {values})) COLLATE {collation}")
            });
            let conditions = join(equal.chain(unique.condition.clone()), " AND ", |sql| sql);
            format!("SELECT {key_columns} FROM {source} WHERE {conditions}")
        };
        let is_announced = |name: &String| announced.iter().any(|a| a.eq_ignore_ascii_case(name));
        let rowid = table.column(&key[0]).filter(|column| column.is_rowid);
        Self {
            always_replaces: table.replaces,
            key_columns: key.len(),
            evicted: (table.unique_columns().iter().all(is_announced))
                .then(|| db.prepared(join(table.distinct_uniques(), " UNION ALL ", lookup))),
            coming: db.prepared(format!("SELECT {key_columns} FROM (SELECT {values})")),
            next_rowid: rowid.map(|_| {
                let mut last = format!("ifnull((SELECT max({key_columns}) FROM {source}), 0)");
                if table.autoincrements {
                    let sequence = table.name.sibling("sqlite_sequence").sql();
                    let name = quote_text(&table.name.object);
                    let used = format!("SELECT seq FROM {sequence} WHERE name = {name}");
                    last = format!("max({last}, ifnull(({used}), 0))");
                }
                db.prepared(format!("SELECT {last} + 1"))
            }),
        }
    }

    /// The keys of the rows that a row with these values would evict; `None` if that is unknown.
    pub fn evicted(&self, values: &[Value<'_>]) -> Result<Option<Vec<Key>>> {
        self.evicted.as_ref().map(|lookup| self.keys(lookup, values)).transpose()
    }

    /// The keys that a row with these values may get.
    pub fn coming(&self, values: &[Value<'_>]) -> Result<Vec<Key>> {
        let mut keys = self.keys(&self.coming, values)?;
        if let Some(next) = &self.next_rowid
            && keys == [Key::new(&[UNCHOSEN_ROWID])]
        {
            keys.extend(self.keys(next, &[])?);
        }
        Ok(keys)
    }

    fn keys(&self, select: &Prepared, values: &[Value<'_>]) -> Result<Vec<Key>> {
        let mut row = select.query(values)?;
        let mut keys = Vec::new();
        while row.step()? {
            let key = read_key(&row, 0..self.key_columns)?;
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        Ok(keys)
    }
}

/// An announced value, as the row would store and compare it.
fn parameter(number: usize, column: &Column) -> String {
    let value = match &column.default_for_null {
        Some(default) => format!("ifnull(?{number}, {default})"),
        None => format!("?{number}"),
    };
    format!("{value} COLLATE {}", quote_name(&column.collation))
}
