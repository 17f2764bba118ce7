//! Reads any of the source's columns, indexed or not, by their current names.

use inlay_core::Result;
use inlay_core::definition::{ColumnType, quote_name};
use inlay_core::host::{Bounds, ColumnsVisitor, SourceColumn};

use super::ranges::Ranges;
use super::storage::read_key;
use crate::ffi::Connection;
use crate::schema::{Column, Table, join};

pub struct Columns {
    pub all: Vec<SourceColumn>,
    ranges: Ranges,
    key_columns: usize,
}

impl Columns {
    /// `key` names the key's columns, and `terms` give the order of its unique index: see [`Ranges`].
    pub fn new(db: Connection, table: &Table, key: &[String], terms: Vec<(usize, String)>) -> Self {
        let describe = |column: &Column| SourceColumn {
            name: column.name.clone(),
            // A view's values need not have its columns' types.
            column_type: if table.behind.is_some() {
                ColumnType::Untyped
            } else {
                column.column_type()
            },
            collation: Some(column.collation.to_ascii_uppercase())
                .filter(|name| ["NOCASE", "RTRIM"].contains(&name.as_str())),
        };
        let is_declared = |column: &&Column| !(column.is_rowid && column.declared_type.is_empty());
        let key: Vec<&str> = key.iter().map(String::as_str).collect();
        Self {
            all: table.columns.iter().filter(is_declared).map(describe).collect(),
            ranges: Ranges::new(db, table.name.sql(), &key, terms),
            key_columns: key.len(),
        }
    }

    pub fn select(
        &self,
        bounds: Bounds<'_>,
        names: &[&str],
        visit: ColumnsVisitor<'_>,
    ) -> Result<()> {
        let others = join(names, "", |name| format!(", {}", quote_name(name)));
        let mut row = self.ranges.select(&(self.ranges.key_columns() + &others), bounds)?;
        while row.step()? {
            let values = (self.key_columns..).take(names.len()).map(|column| row.value(column));
            visit(read_key(&row, 0..self.key_columns)?, values.collect::<Result<_>>()?)?;
        }
        Ok(())
    }
}
