//! The search table's columns: the key, the shown fields, and then its own.

use inlay_core::Result;
use inlay_core::definition::{FieldKind, quote_name};

use crate::ffi::Connection;
use crate::index::Declaration;
use crate::schema::Affinity;

pub const OWN_COLUMNS: [&str; 3] = ["_score REAL", "_query HIDDEN", "_options HIDDEN"];

pub struct Layout {
    pub key_columns: usize,
    /// The position of each shown field in the definition.
    shown: Vec<usize>,
    /// Whether SQL orders keys as the core does, by their bytes.
    pub is_key_bytewise: bool,
    pub is_utf8: bool,
    pub filterable: Vec<Filterable>,
}

/// A column that is a value field or a substring field. It is listed once for each.
pub struct Filterable {
    pub kind: FieldKind,
    pub column: usize,
    pub name: String,
    pub affinity: Affinity,
    /// Whether it holds whole values, and SQL orders any text among them by its UTF-8 bytes.
    pub is_plain: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Column {
    Key(usize),
    /// A field, by its position in the definition.
    Field(usize),
    Score,
    Query,
    Options,
}

impl Layout {
    pub fn new(db: Connection, declaration: &Declaration) -> Result<Self> {
        let definition = &declaration.definition;
        let position = |shown| definition.fields.iter().position(|field| field == shown);
        // Unlike `PRAGMA encoding`, this takes no lock.
        let width = db.rows("SELECT length(CAST('a' AS BLOB))", |row| row.integer(0))?;
        let (key, is_utf8) = (declaration.key(), width == [1]);
        let is_key_bytewise = key.iter().enumerate().all(|(at, column)| {
            // A column with no affinity can hold both 1 and 1.0. SQL takes those for a tie and goes on
            // to the key's next column, while the core orders them by their bytes.
            let may_tie =
                Affinity::of(&column.declared_type) == Affinity::Blob && at + 1 < key.len();
            column.is_rowid || (column.collation == "BINARY" && is_utf8 && !may_tie)
        });
        let shown = definition.shown_fields();
        let names =
            key.iter().map(|column| &column.name).chain(shown.iter().map(|field| &field.name));
        let fields = definition.fields.iter();
        let fields =
            fields.filter(|field| matches!(field.kind, FieldKind::Value | FieldKind::Substring));
        let filterable = fields.filter_map(|field| {
            let column = names.clone().position(|name| *name == field.name)?;
            let source = declaration.column_of(field);
            let affinity = match source.map(|at| &declaration.columns[at]) {
                Some(source) if source.is_rowid => Affinity::Integer,
                source => Affinity::of(source.map_or("", |source| &source.declared_type)),
            };
            let is_binary = source.is_some_and(|at| declaration.columns[at].collation == "BINARY");
            let is_plain = is_utf8 && is_binary && !field.has_paths();
            Some(Filterable {
                kind: field.kind,
                column,
                name: field.name.clone(),
                affinity,
                is_plain,
            })
        });
        Ok(Self {
            key_columns: key.len(),
            filterable: filterable.collect(),
            shown: shown.into_iter().filter_map(position).collect(),
            is_key_bytewise,
            is_utf8,
        })
    }

    /// The columns as DDL. With the source's types and collations, `WHERE` means the same on both.
    pub fn declare(&self, declaration: &Declaration, with_collations: bool) -> Vec<String> {
        let declare = |position: usize| {
            let column = &declaration.columns[position];
            let mut ddl = quote_name(&column.name);
            if column.is_rowid {
                ddl += " INTEGER";
            } else if !column.declared_type.is_empty() {
                ddl = format!("{ddl} {}", quote_name(&column.declared_type));
            }
            if with_collations {
                ddl = format!("{ddl} COLLATE {}", quote_name(&column.collation));
            }
            ddl
        };
        let shown = self.shown.iter().map(|&field| {
            let field = &declaration.definition.fields[field];
            let column = declaration.column_of(field);
            column.map_or_else(|| quote_name(&field.name), declare)
        });
        (0..self.key_columns).map(declare).chain(shown).chain(OWN_COLUMNS.map(Into::into)).collect()
    }

    pub fn score(&self) -> usize {
        self.key_columns + self.shown.len()
    }

    pub fn query(&self) -> usize {
        self.score() + 1
    }

    pub fn options(&self) -> usize {
        self.score() + 2
    }

    pub fn column(&self, number: usize) -> Column {
        if number < self.key_columns {
            Column::Key(number)
        } else if number < self.score() {
            Column::Field(self.shown[number - self.key_columns])
        } else if number == self.score() {
            Column::Score
        } else if number == self.query() {
            Column::Query
        } else {
            Column::Options
        }
    }
}
