//! Reads an index's rows for a snapshot, a page at a time.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::host::{KeyRange, SourceColumn};
use crate::schema::definition::{ColumnType, Definition, position_of, split_name};
use crate::sql::open_index::OpenIndex;
use crate::storage::file;
use crate::writing::indexer::Page;
use crate::{Error, Key, Result, Value};

pub const PAGE_ROWS: u64 = 5000;
/// A page ends early once its fields, or its other columns, hold this much.
const PAGE_BYTES: usize = 8 << 20;

/// A column of a snapshot's table. Those of the key come first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub column_type: ColumnType,
    pub collation: Option<String>,
    /// The field whose value it shows, if any.
    pub(super) field: Option<usize>,
}

/// The start of a page, which its rows follow.
#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub rows: u64,
    /// The option `after` for the next page; `None` on the last.
    pub next: Option<Key>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Row<'a> {
    pub key: Key,
    #[serde(borrow)]
    pub fields: Vec<Result<Value<'a>, String>>,
    /// The columns that are neither key nor field.
    #[serde(borrow)]
    pub others: Vec<Value<'a>>,
}

impl Progress {
    pub fn of(page: &[u8]) -> Result<Self> {
        file::decode(page)
    }
}

pub(crate) struct Export<'a> {
    pub(super) open: &'a OpenIndex,
    pub(super) columns: Vec<Column>,
}

impl<'a> Export<'a> {
    /// `wanted` names the columns to keep beside the key: by default the fields, and `*` for all.
    pub fn new(open: &'a OpenIndex, wanted: Option<Vec<String>>) -> Result<Self> {
        open.host().check_attached()?;
        let (definition, source) = (open.index().definition(), open.host().columns()?);
        let fields = definition.shown_fields().into_iter().map(|field| field.name.as_str());
        let key = definition.key.iter().map(|column| column.name.as_str());
        let others = source.iter().map(|column| column.name.as_str());
        let known: Vec<&str> = key.clone().chain(fields.clone()).chain(others).collect();
        let mut names: Vec<&str> = key.collect();
        if wanted.is_none() {
            names.extend(fields);
        }
        for name in wanted.iter().flatten().map(|name| name.trim()).filter(|name| !name.is_empty())
        {
            let find = |name: &str| position_of(known.iter().copied(), name);
            match find(name).or_else(|| find(&bare(name))) {
                Some(at) => names.push(known[at]),
                None if name == "*" => names.extend(&known),
                None => return Err(Error::unknown("column", name, BTreeSet::from_iter(known))),
            }
        }
        let mut columns: Vec<Column> = Vec::new();
        for name in names {
            if columns.iter().all(|column| column.name != name) {
                columns.push(describe(definition, &source, name));
            }
        }
        Ok(Self { open, columns })
    }

    pub fn encoded_page(&self, after: Option<Key>, rows: u64) -> Result<Vec<u8>> {
        let fields = &self.open.index().definition().fields;
        if let Some(field) = fields.iter().find(|field| field.is_left_out) {
            return Err(field.left_out("copied"));
        }
        file::encode(&self.page(after, rows)?)
    }

    pub(super) fn page(
        &self,
        after: Option<Key>,
        rows: u64,
    ) -> Result<(Progress, Vec<Row<'static>>)> {
        let (host, mut page) = (self.open.host(), Page::default());
        let mut range = KeyRange { after, through: None };
        range.through = host.count_range(&range, rows)?.last;
        range.through = page.read_range(host, &range, PAGE_BYTES)?.or(range.through);
        let suppressed = host.suppressed()?;
        let counts = |key: &Key| key.problem().is_none() && suppressed.binary_search(key).is_err();
        let kept = page.rows.into_iter().filter(|row| row.rejection.is_none() && counts(&row.key));
        let mut rows: Vec<_> =
            kept.map(|row| Row { key: row.key, fields: row.fields, others: Vec::new() }).collect();
        let next = self.add_others(&range, &mut rows)?.or(range.through);
        Ok((Progress { rows: rows.len() as u64, next }, rows))
    }

    /// If the other columns fill the page, drops the later rows, and gives the last key.
    fn add_others(&self, range: &KeyRange, rows: &mut Vec<Row<'static>>) -> Result<Option<Key>> {
        let others = self.columns[self.open.index().definition().key.len()..].iter();
        let others = others.filter(|column| column.field.is_none());
        let names: Vec<&str> = others.map(|column| column.name.as_str()).collect();
        if names.is_empty() || rows.is_empty() {
            return Ok(None);
        }
        let places: HashMap<Key, usize> = rows.iter().map(|row| row.key.clone()).zip(0..).collect();
        let (mut bytes, mut end) = (0, None);
        let outcome = self.open.host().select(range.into(), &names, &mut |key, values| {
            let Some(&at) = places.get(&key) else { return Ok(()) };
            if !rows[at].others.is_empty() {
                return Err(Error::Invalid(format!(
                    "the view has several rows with the key {}, so its other columns are ambiguous; \
                     move the option \"where\" into the view, or keep only indexed columns",
                    key.to_json()?
                )));
            }
            if bytes >= PAGE_BYTES {
                end = Some(at);
                return Err(Error::Interrupted);
            }
            bytes += values.iter().map(Value::bytes).sum::<usize>();
            rows[at].others = values.into_iter().map(Value::into_owned).collect();
            Ok(())
        });
        let Some(end) = end else { return outcome.map(|()| None) };
        rows.truncate(end);
        Ok(rows.last().map(|row| row.key.clone()))
    }
}

fn describe(definition: &Definition, source: &[SourceColumn], name: &str) -> Column {
    let key = definition.key.iter().find(|column| column.name == name);
    let field = definition.fields.iter().position(|field| field.name == name);
    let is_computed = field.is_some_and(|field| definition.fields[field].expression.is_some());
    let stored = source.iter().find(|column| column.name == name && !is_computed);
    let column_type = key.map(|key| key.column_type).or(stored.map(|stored| stored.column_type));
    Column {
        name: name.to_owned(),
        column_type: column_type.unwrap_or(ColumnType::Untyped),
        collation: stored.and_then(|stored| stored.collation.clone()),
        field,
    }
}

/// A name without its schema and quotes.
pub(super) fn bare(name: &str) -> String {
    split_name(name)
        .and_then(|mut parts| parts.pop())
        .map_or_else(|| name.to_owned(), |part| part.0)
}
