//! Follows the renaming of whatever an index's record names: tables, views, columns, schemas,
//! functions, types and the like.
//!
//! The record is SQL, so that a dump can carry it. At the command's start that SQL is *bound*: parsed
//! into trees, which hold ids and numbers. At its end the trees are spelled in the new names.

use inlay_core::Result;

use super::affected::{indexes_on, reads_column};
use super::notes::Notes;
use super::renewal::detach;
use crate::pg::catalog::{self, Table};
use crate::pg::expression::{Context, Expression};
use crate::pg::query::Parsed;
use crate::pg::sql::identifier;
use crate::pg::{self, Lock, Oid, roles, transaction};
use crate::schema::layout::Layout;
use crate::schema::record::{Record, Text, open_source};
use crate::schema::{install, registry, watching};
use crate::storage::state::{self, Event};

/// An index's record, and what its names meant. A part is `None` if it meant nothing.
#[derive(PartialEq)]
struct Bound {
    storage: String,
    record: Record,
    source: Option<Oid>,
    /// The key's columns, the fields and the condition, in that order.
    expressions: Vec<Option<String>>,
    watch: Vec<Option<BoundWatch>>,
    /// Whether the index could answer.
    was_attached: bool,
    /// The columns of the renamed table that the index reads.
    read: Vec<String>,
}

#[derive(PartialEq)]
struct BoundWatch {
    table: Oid,
    columns: Vec<i16>,
    query: Option<String>,
}

thread_local! {
    static BOUND: Notes<Bound> = const { Notes::new() };
}

pub fn forget_since(savepoint: u32) {
    BOUND.with(|notes| notes.forget_since(savepoint));
}

/// `renamed` is the relation that gets a new name, or whose column does, if that is what is renamed.
pub fn at_start(renamed: Option<&Table>) -> Result<()> {
    let mut layouts = Vec::new();
    if let Some(table) = renamed {
        if !roles::acts_as(table.owner) {
            return Ok(());
        }
        // The command takes this lock next. Until then, the records could still change.
        pg::lock(table.id, Lock::AccessExclusive);
        layouts = indexes_on(&[table.with_descendants(), table.typed_tables()].concat());
    }
    if renamed.is_none_or(|table| catalog::is_type_used(table.row_type())) {
        for layout in registry::all() {
            let has_collation = layout.record.columns.iter().any(|used| used.collation.is_some());
            let is_listed = layouts.iter().any(|own| own.storage.name == layout.storage.name);
            if (layout.record.may_use_definitions() || has_collation) && !is_listed {
                layouts.push(layout);
            }
        }
    }
    for layout in layouts {
        let bound = bind(&layout, renamed)?;
        BOUND.with(|notes| notes.add(bound));
    }
    Ok(())
}

/// `column` is the former name of the column that has been renamed, if one has.
pub fn at_end(column: Option<&String>) -> Result<()> {
    for bound in BOUND.with(Notes::take) {
        let layout = registry::layout(&bound.storage);
        if let Some(layout) = layout.filter(|layout| layout.record == bound.record) {
            follow(&layout, &bound, column.filter(|name| bound.read.contains(name)))?;
        }
    }
    Ok(())
}

fn bind(layout: &Layout, renamed: Option<&Table>) -> Result<Bound> {
    let (owner, record) = (layout.storage.owner, &layout.record);
    let source = layout.source.as_ref().filter(|source| source.is_certain).map(|own| own.table.id);
    let Text { key, fields, condition, .. } = record.text();
    let mut expressions = Vec::new();
    for sql in key.iter().chain(&fields).chain(&condition) {
        let parse = |source| Ok(Context { table: &open_source(source)? }.value(sql)?.to_ids());
        expressions.push(source.map(|id| try_as(owner, || parse(id))).transpose()?.flatten());
    }
    let mut watch = Vec::from_iter(record.watch.iter().map(|_| None));
    for watched in &layout.watched {
        let (entry, (table, columns)) = (&record.watch[watched.number], &watched.members[0]);
        let Some(types) = watching::column_types(table, entry) else { continue };
        let parse = |sql: &String| try_as(owner, || Ok(Parsed::of_text(sql, &types)?.to_ids()));
        let query = entry.query.as_ref().map(parse).transpose()?.flatten();
        watch[watched.number] =
            Some(BoundWatch { table: table.id, columns: columns.clone(), query });
    }
    let read = renamed.iter().flat_map(|table| {
        let names = table.columns().into_iter().map(|column| column.name);
        names.filter(|name| reads_column(layout, table.id, name))
    });
    Ok(Bound {
        storage: layout.storage.name.clone(),
        record: record.clone(),
        source,
        expressions,
        watch,
        was_attached: layout.problem.is_none(),
        read: read.collect(),
    })
}

/// Runs `work` as `owner` and keeps none of its locks. `None` if it fails on its SQL.
fn try_as<T>(owner: Oid, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match transaction::peek(|| roles::run_pinned_as(owner, work)) {
        Err(error) if transaction::is_transient(&error) => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

/// `column` is the former name of a column that the index reads, if the command has renamed one.
fn follow(layout: &Layout, bound: &Bound, column: Option<&String>) -> Result<()> {
    let (owner, source) = (layout.storage.owner, bound.source.and_then(Table::get));
    let Some(text) = try_as(owner, || respell(bound))? else { return Ok(()) };
    let mut definition = bound.record.definition.clone();
    let view_name = source.as_ref().filter(|source| source.is_view()).map(Table::sql_name);
    let moved = view_name.filter(|name| *name != layout.source_name());
    if let Some(name) = &moved {
        // A view is known by its name alone.
        definition["source"] = name.as_str().into();
        state::note(&layout.storage, Event::Grown, Some(name))?;
    }
    let derive = |table| try_as(owner, || Record::derive(table, definition.clone(), &text));
    let derived = source.as_ref().map(derive).transpose()?.flatten().map(|(record, _)| record);
    let is_followed = bound.was_attached && derived.is_some();
    // While its view is dropped, the index still needs to find the tables that it watches.
    let record =
        derived.unwrap_or(Record { definition, watch: text.watch, ..bound.record.clone() });
    if record != bound.record {
        roles::run_pinned_as(owner, || install::store_record(&layout.storage, &record));
        transaction::next_command();
    }
    // A whole row, as JSON, shows its columns' names.
    let behind = layout.source.as_ref().and_then(|source| source.behind.as_ref());
    let shows_names = behind.is_some_and(|behind| behind.reads_whole_row);
    match column {
        Some(name) if shows_names || (layout.is_view() && !is_followed) => {
            detach(layout, &format!("column {} was renamed", identifier(name)))
        }
        // The new record would hide whatever was wrong with the old one.
        _ if !is_followed && record != bound.record && layout.state.detached.is_none() => {
            detach(layout, "it was renamed in the middle of a migration")
        }
        _ => Ok(()),
    }
}

/// The record's SQL in today's names. Needs pinned settings.
fn respell(bound: &Bound) -> Result<Text> {
    let mut text = bound.record.text();
    let source = bound.source.map(open_source).transpose()?;
    let all = text.key.iter_mut().chain(&mut text.fields).chain(&mut text.condition);
    for (sql, ids) in all.zip(&bound.expressions) {
        if let Some((ids, source)) = ids.as_ref().zip(source.as_ref()) {
            *sql = Expression::respell(ids, source);
        }
    }
    for (watch, bound) in text.watch.iter_mut().zip(&bound.watch) {
        let Some(bound) = bound else { continue };
        let Some(table) = Table::get(bound.table) else { continue };
        let all = table.columns();
        let name = |number: &i16| all.iter().find(|column| column.number == *number);
        watch.table = table.sql_name();
        watch.columns = bound.columns.iter().filter_map(name).map(|own| own.name.clone()).collect();
        if let Some(ids) = &bound.query {
            watch.query = Some(Parsed::of_ids(ids).to_sql());
        }
    }
    Ok(text)
}
