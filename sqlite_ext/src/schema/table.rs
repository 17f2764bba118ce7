//! An ordinary table's, or a view's, columns and unique constraints.

use inlay_core::Result;
use inlay_core::definition::{self, ColumnType, NameCase, quote_name};

use super::{Behind, Name, Objects, join, tokens};
use crate::ffi::Connection;

/// The names of the rowid, unless a column has taken them.
pub const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

#[derive(Debug)]
pub struct Table {
    pub name: Name,
    /// Ends with the rowid, if the table has one and a name for it is free.
    pub columns: Vec<Column>,
    /// The primary key is first, or else the rowid.
    pub uniques: Vec<Unique>,
    /// Whether a constraint says `ON CONFLICT REPLACE`.
    pub replaces: bool,
    pub autoincrements: bool,
    /// Present for a view, which has no constraints.
    pub behind: Option<Behind>,
}

#[derive(Debug, Clone, Default)]
pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub collation: String,
    /// The rowid, or the `INTEGER PRIMARY KEY` that stands for it.
    pub is_rowid: bool,
    pub is_generated: bool,
    pub is_in_primary_key: bool,
    /// Whether it is declared `NOT NULL`.
    pub is_required: bool,
    /// What `REPLACE` stores instead of a NULL.
    pub default_for_null: Option<String>,
}

/// Terms on which no two rows may agree.
#[derive(Debug, Clone)]
pub struct Unique {
    pub terms: Vec<Term>,
    /// The `WHERE` of a partial index.
    pub condition: Option<String>,
    /// The statement that made it, unless it is a constraint, which lasts as long as its table.
    pub ddl: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Term {
    pub sql: String,
    /// `None` for an expression.
    pub column: Option<String>,
    pub collation: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Affinity {
    Integer,
    Text,
    Blob,
    Real,
    Numeric,
}

impl Affinity {
    /// SQLite's rules, in their order.
    pub fn of(declared_type: &str) -> Self {
        let declared_type = declared_type.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared_type.contains(part));
        if has(&["INT"]) {
            Self::Integer
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            Self::Text
        } else if has(&["BLOB"]) || declared_type.is_empty() {
            Self::Blob
        } else if has(&["REAL", "FLOA", "DOUB"]) {
            Self::Real
        } else {
            Self::Numeric
        }
    }
}

impl Column {
    pub fn column_type(&self) -> ColumnType {
        match Affinity::of(&self.declared_type) {
            _ if self.is_rowid => ColumnType::Integer,
            Affinity::Integer => ColumnType::Integer,
            Affinity::Text => ColumnType::Text,
            Affinity::Blob if !self.declared_type.is_empty() => ColumnType::Bytes,
            Affinity::Blob => ColumnType::Untyped,
            Affinity::Numeric => ColumnType::Any,
            Affinity::Real => ColumnType::Other,
        }
    }
}

impl Table {
    /// Reads the table `name`, if `objects` (those of its database) has it.
    pub fn read(db: Connection, name: &Name, objects: &Objects) -> Result<Option<Self>> {
        let object = objects.find("table", &name.object);
        let Some(object) = object.filter(|object| !object.is_virtual_table()) else {
            return Ok(None);
        };
        let name = name.sibling(&object.name);
        let ddl = tokens::split(&object.sql);
        let has_option = |word| tokens::first_list(&ddl).1.iter().any(|token| token.is(word));
        let (columns, primary_key) = read_columns(db, &name, has_option("STRICT"))?;
        let (uniques, has_key_index) = read_uniques(db, &name, objects)?;
        let replaces = tokens::has_words(&object.sql, &["CONFLICT", "REPLACE"]);
        let autoincrements = tokens::has_words(&object.sql, &["AUTOINCREMENT"]);
        let mut table = Self { name, columns, uniques, replaces, autoincrements, behind: None };
        if !has_option("WITHOUT") {
            table.add_rowid(primary_key, has_key_index);
        }
        Ok(Some(table))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// The columns that `sql` may read.
    pub fn columns_in(&self, sql: &str) -> Vec<&Column> {
        let tokens = tokens::split(sql);
        let is_named = |column: &&Column| tokens.iter().any(|token| token.names(&column.name));
        self.columns.iter().filter(is_named).collect()
    }

    /// The constraints that can evict a row, each once.
    pub fn distinct_uniques(&self) -> impl Iterator<Item = &Unique> {
        let synonym = self.rowid_synonym();
        self.uniques
            .iter()
            .filter(move |u| synonym.is_none() || u.terms[0].column.as_ref() != synonym)
    }

    /// The columns that decide whether two rows conflict.
    pub fn unique_columns(&self) -> Vec<String> {
        let sql = join(self.distinct_uniques(), " ", |unique| {
            join(&unique.terms, " ", |t| t.sql.clone())
        });
        let mut columns = self.columns_in(&sql);
        // Before an update, SQLite computes a generated column from only the columns that triggers
        // read, so they must read them all.
        if columns.iter().any(|column| column.is_generated) {
            columns =
                self.columns.iter().filter(|c| Some(&c.name) != self.rowid_synonym()).collect();
        }
        columns.into_iter().map(|column| column.name.clone()).collect()
    }

    /// Whether rows are numbered by a rowid that no column holds, so that a dump forgets it.
    pub fn has_implicit_rowid(&self) -> bool {
        let mut rowids = self.columns.iter().filter(|column| column.is_rowid);
        rowids.next().is_some_and(|first| first.declared_type.is_empty())
    }

    /// The constraint that makes exactly these columns unique.
    pub fn unique_on(&self, columns: &[String]) -> Option<&Unique> {
        self.uniques.iter().find(|unique| {
            unique.key().is_some_and(|key| {
                key.len() == columns.len() && key.iter().all(|name| columns.contains(name))
            })
        })
    }

    pub fn describe(&self, db: Connection) -> definition::Table {
        let describe = |column: &Column| definition::Column {
            name: column.name.clone(),
            column_type: column.column_type(),
        };
        let reads = |behind: &Behind| {
            let describe =
                |table: &Self| definition::Table { name: table.name.bare(), ..table.describe(db) };
            behind.tables.iter().map(describe).collect()
        };
        definition::Table {
            reads: self.behind.as_ref().map(reads),
            name: self.name.unambiguous(db),
            columns: self.columns.iter().map(describe).collect(),
            unique_keys: self.uniques.iter().filter_map(Unique::key).collect(),
            has_default_key: self.columns.iter().any(|column| column.is_rowid)
                || self.uniques.first().is_some_and(|first| first.key().is_some()),
            name_case: NameCase::Ignored,
        }
    }

    /// `rowid`, where it is only another name for an `INTEGER PRIMARY KEY`.
    fn rowid_synonym(&self) -> Option<&String> {
        self.columns.iter().filter(|column| column.is_rowid).nth(1).map(|column| &column.name)
    }

    /// Adds the rowid as a column and as a unique key. A primary key that has no index of its own is
    /// another name for the rowid.
    fn add_rowid(&mut self, primary_key: Option<usize>, has_key_index: bool) {
        let mut rowids = Vec::new();
        if !has_key_index && let Some(alias) = primary_key {
            self.columns[alias].is_rowid = true;
            rowids.push(self.columns[alias].name.clone());
        }
        if let Some(free) = ROWID_NAMES.iter().find(|n| self.column(n).is_none()) {
            let (name, collation) = (free.to_string(), "BINARY".to_owned());
            rowids.push(name.clone());
            self.columns.push(Column { name, collation, is_rowid: true, ..Column::default() });
        }
        let at = usize::from(has_key_index);
        let unique = |name: String| Unique {
            terms: vec![Term {
                sql: quote_name(&name),
                column: Some(name),
                collation: "BINARY".into(),
            }],
            condition: None,
            ddl: None,
        };
        self.uniques.splice(at..at, rowids.into_iter().map(unique));
    }
}

impl Unique {
    /// Its columns, if they identify every row.
    fn key(&self) -> Option<Vec<String>> {
        let columns = self.terms.iter().map(|term| term.column.clone());
        if self.condition.is_none() { columns.collect() } else { None }
    }
}

/// The columns, and the position of the one that starts the primary key.
fn read_columns(
    db: Connection,
    table: &Name,
    strict: bool,
) -> Result<(Vec<Column>, Option<usize>)> {
    let mut primary_key = None;
    let mut columns = db.rows(&table.pragma("table_xinfo"), |row| {
        if row.integer(5) == 1 {
            primary_key = Some(row.integer(0) as usize);
        }
        // In a strict table `ANY` has no affinity, which is how no type acts elsewhere.
        let has_affinity = |declared: &String| !(strict && declared.eq_ignore_ascii_case("ANY"));
        Column {
            name: row.text(1),
            declared_type: Some(row.text(2)).filter(has_affinity).unwrap_or_default(),
            is_generated: row.integer(6) != 0,
            is_in_primary_key: row.integer(5) != 0,
            is_required: row.integer(3) != 0,
            default_for_null: Some(row.text(4))
                .filter(|sql| row.integer(3) != 0 && !sql.is_empty()),
            ..Column::default()
        }
    })?;
    for column in &mut columns {
        column.collation = db.type_and_collation(&table.schema, &table.object, &column.name)?.1;
    }
    Ok((columns, primary_key))
}

/// The unique indexes, and whether the first is the primary key's.
fn read_uniques(db: Connection, table: &Name, objects: &Objects) -> Result<(Vec<Unique>, bool)> {
    let mut indexes = db.rows(&table.pragma("index_list"), |row| {
        (row.text(3) != "pk", row.text(1), row.integer(2) != 0)
    })?;
    indexes.retain(|(_, _, is_unique)| *is_unique);
    indexes.sort();
    let has_key_index = indexes.first().is_some_and(|(is_secondary, ..)| !is_secondary);
    let uniques = indexes.iter().map(|(_, name, _)| {
        let ddl = objects.find("index", name);
        read_unique(db, &table.sibling(name), ddl.map_or("", |object| &object.sql))
    });
    Ok((uniques.collect::<Result<_>>()?, has_key_index))
}

fn read_unique(db: Connection, index: &Name, sql: &str) -> Result<Unique> {
    let ddl = tokens::split(sql);
    let (items, rest) = tokens::first_list(&ddl);
    let expression = |position: usize| match items.get(position).copied().unwrap_or_default() {
        [item @ .., order] if order.is("ASC") || order.is("DESC") => tokens::span(sql, item),
        item => tokens::span(sql, item),
    };
    let terms = db.rows(&index.pragma("index_xinfo"), |row| {
        let column = (row.integer(1) >= 0).then(|| row.text(2));
        let in_parentheses = || format!("({})", expression(row.integer(0) as usize));
        let sql = column.as_deref().map_or_else(in_parentheses, quote_name);
        (row.integer(5) != 0).then(|| Term { sql, column, collation: row.text(4) })
    })?;
    let condition = rest.get(1..).map(|condition| format!("({})", tokens::span(sql, condition)));
    let ddl = (!sql.is_empty()).then(|| sql.to_owned());
    Ok(Unique { terms: terms.into_iter().flatten().collect(), condition, ddl })
}
