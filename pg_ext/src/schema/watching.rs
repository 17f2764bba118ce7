//! The tables behind an indexed view, and the entries of `watch` that follow them.

use inlay_core::definition::tokens::Dialect;
use inlay_core::definition::view::{Reads, Relation, RelationColumn, RelationKind, ViewSql};
use inlay_core::definition::{ColumnType, Watch};
use inlay_core::{Error, Key, Result};

use super::attachment::check_kind;
use super::layout::Layout;
use super::names::Name;
use super::record::Record;
use super::{signature, triggers};
use crate::pg::catalog::{Column, Table};
use crate::pg::query::{Parsed, compares_loosely};
use crate::pg::{Arena, Codec, Oid, Tuple, roles, transaction};

/// What a view reads. Finding that out takes no lock.
#[derive(Default)]
pub struct Behind {
    /// The view, and then those that it reads.
    pub views: Vec<Table>,
    pub tables: Vec<Table>,
    /// Those that are not built in.
    functions: Vec<Oid>,
    impurity: Option<String>,
    /// Whether any of the views may check its reader's privileges and policies.
    is_invokers: bool,
    pub reads_whole_row: bool,
    /// A view that reads as its owner, and a table whose policies apply to that role.
    restricted: Option<(Table, Table)>,
}

impl Behind {
    pub fn of(view: &Table) -> Self {
        let mut behind = Self::default();
        Arena::scratch(|| behind.add(view.clone()));
        behind
    }

    fn add(&mut self, relation: Table) {
        if self.views.iter().chain(&self.tables).any(|known| known.id == relation.id) {
            return;
        }
        let Some(query) = relation.is_view().then(|| Parsed::of_view(relation.id)).flatten() else {
            return self.tables.push(relation);
        };
        let (uses, is_invokers) = (query.uses(), relation.may_be_invokers());
        self.impurity = self.impurity.take().or_else(|| uses.impurity());
        self.is_invokers |= is_invokers;
        self.reads_whole_row |= uses.reads_whole_row;
        let is_restricted = |read: &Table| {
            roles::cannot_see_all(read.id, read.owner, relation.owner) && !is_invokers
        };
        if let Some(table) =
            uses.relations.iter().filter_map(|&id| Table::get(id)).find(is_restricted)
        {
            self.restricted = Some((relation.clone(), table));
        }
        self.views.push(relation);
        let is_users = |id: &&Oid| id.to_u32() >= pgrx::pg_sys::FirstNormalObjectId;
        self.functions.extend(uses.functions.iter().filter(is_users));
        uses.relations.into_iter().filter_map(Table::get).for_each(|read| self.add(read));
    }

    /// The views, then the tables and their partitions.
    pub fn members(&self) -> Vec<Table> {
        self.views
            .iter()
            .cloned()
            .chain(self.tables.iter().flat_map(Table::with_descendants))
            .collect()
    }

    /// The facts from which the core decides whether triggers can follow this.
    fn reads(&self) -> Reads {
        let untriggered = |table: &Table| match check_kind(&table.with_descendants()) {
            Ok(false) => None,
            Ok(true) => Some(format!("{} is unlogged", table.sql_name())),
            Err(problem) => Some(problem),
        };
        Reads {
            dialect: Dialect::Postgres,
            relations: self.views.iter().chain(&self.tables).map(describe).collect(),
            impure_call: self.impurity.clone(),
            untriggered: self.tables.iter().find_map(untriggered),
        }
    }

    /// Says why triggers cannot follow the view, if they cannot.
    pub fn check(&self) -> Result<(), String> {
        self.reads().check_view()?;
        self.check_access()
    }

    /// Says why upkeep, which acts as the view's owner, could not see every row behind it.
    fn check_access(&self) -> Result<(), String> {
        let Some(view) = self.views.first() else { return Ok(()) };
        let name = view.sql_name();
        if view.persistence == pgrx::pg_sys::RELPERSISTENCE_TEMP {
            return Err(format!("{name} is temporary"));
        }
        match self.members().iter().find(|member| !roles::includes(view.owner, member.owner)) {
            Some(member) => {
                Err(format!("the owner of view {name} does not own {}", member.sql_name()))
            }
            None => self.restricted.as_ref().map_or(Ok(()), |(inner, table)| {
                Err(format!(
                    "row-level security on {} applies to the owner of view {} (give that view to the \
                     table's owner, or set security_invoker on it)",
                    table.sql_name(),
                    inner.sql_name()
                ))
            }),
        }
    }

    /// The columns that the views read, each after the name of its table, in order.
    pub fn columns(&self) -> Result<Vec<(String, String)>> {
        let views: Vec<String> =
            self.views.iter().map(|view| view.id.to_u32().to_string()).collect();
        let mut all = Vec::new();
        for table in &self.tables {
            let names = match self.reads_whole_row {
                true => table.columns().into_iter().map(|column| column.name).collect(),
                false => signature::texts(&format!(
                    "SELECT DISTINCT attname::text FROM pg_rewrite AS r
                     JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
                     JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
                     WHERE ev_class IN ({}) AND refclassid = 'pg_class'::regclass AND refobjid = '{}'",
                    views.iter().map(|id| format!("'{id}'")).collect::<Vec<_>>().join(", "),
                    table.id.to_u32()
                ))?,
            };
            all.extend(names.into_iter().map(|name| (table.sql_name(), name)));
        }
        all.sort();
        Ok(all)
    }

    /// The views' SQL, which decides what the rows are. Needs pinned settings.
    pub fn sql(&self) -> String {
        let sql = |view: &Table| Parsed::of_view(view.id).map(|query| query.to_sql() + ";\n");
        self.views.iter().filter_map(sql).collect()
    }

    /// Whether policies may apply to what the current user reads through the view.
    pub fn hides_rows(&self) -> bool {
        let readers =
            self.views.iter().map(|view| view.owner).chain(self.is_invokers.then(roles::current));
        readers.into_iter().any(|role| {
            self.tables.iter().any(|table| roles::is_under_row_security(table.id, role))
        })
    }

    /// Whether the right to select the view's columns is sure to be enough to read them.
    pub fn needs_no_more(&self) -> bool {
        let may_select = |relation: &Table| roles::may_select(relation.id, &[None]);
        self.functions.iter().all(|&function| roles::may_execute(function))
            && (!self.is_invokers || self.views.iter().skip(1).chain(&self.tables).all(may_select))
    }
}

fn describe(relation: &Table) -> Relation {
    let primary_key = relation.unique_indexes().into_iter().find(|index| index.is_primary);
    let primary_key = primary_key.map(|index| index.columns).unwrap_or_default();
    let describe_column = |column: Column| RelationColumn {
        is_in_primary_key: primary_key.contains(&column.number),
        is_never_null: column.is_required,
        compares_loosely: compares_loosely(&column),
        casts_exactly: matches!(
            Codec::new(column.type_id).column_type(),
            ColumnType::Integer | ColumnType::Uuid
        ),
        name: column.name,
        ..RelationColumn::default()
    };
    Relation {
        name: relation.sql_name(),
        kind: if relation.is_view() { RelationKind::View } else { RelationKind::Table },
        columns: relation.columns().into_iter().map(describe_column).collect(),
        partitions: relation.with_descendants().iter().skip(1).map(Table::sql_name).collect(),
    }
}

/// A table and all that is beneath it, or behind it if it is a view.
pub fn members_of(source: &Table) -> Vec<Table> {
    if source.is_view() { Behind::of(source).members() } else { source.with_descendants() }
}

/// An entry of `watch` whose table exists. It is found by name, so that changes are queued even
/// while a migration has dropped the view.
pub struct Watched {
    pub number: usize,
    /// The table and its partitions, each with the numbers of the entry's columns.
    pub members: Vec<(Table, Vec<i16>)>,
    /// One for each column; `None` if any is gone.
    pub codecs: Option<Vec<Codec>>,
}

impl Watched {
    pub fn all(record: &Record) -> Vec<Self> {
        let find = |(number, watch): (usize, &Watch)| {
            let table = Name::qualified_table(&watch.table)?;
            let numbered = |member: Table| {
                let numbers = column_numbers(&member, watch);
                (member, numbers)
            };
            let codecs = column_types(&table, watch)
                .map(|types| types.into_iter().map(Codec::lossless).collect());
            Some(Self {
                number,
                members: table.with_descendants().into_iter().map(numbered).collect(),
                codecs,
            })
        };
        record.watch.iter().enumerate().filter_map(find).collect()
    }

    pub fn numbers_in(&self, table: Oid) -> Option<&[i16]> {
        self.members.iter().find(|(member, _)| member.id == table).map(|(_, numbers)| &numbers[..])
    }

    /// What to queue for a row whose columns have these numbers; `None` if that cannot be read.
    pub fn values(&self, owner: Oid, numbers: &[i16], row: Tuple<'_>) -> Option<Key> {
        let codecs = self.codecs.as_ref().filter(|codecs| codecs.len() == numbers.len())?;
        let read = || {
            let value = |(codec, &number): (&Codec, &i16)| codec.value(row.get(number));
            Key::new(&codecs.iter().zip(numbers).map(value).collect::<Vec<_>>())
        };
        Some(if codecs.iter().any(Codec::prints) {
            roles::run_pinned_as(owner, read)
        } else {
            read()
        })
    }
}

/// Leaves out any that is gone.
pub fn column_numbers(table: &Table, watch: &Watch) -> Vec<i16> {
    let columns = table.columns();
    watch
        .columns
        .iter()
        .filter_map(|name| Some(columns.iter().find(|c| c.name == *name)?.number))
        .collect()
}

pub fn column_types(table: &Table, watch: &Watch) -> Option<Vec<Oid>> {
    let columns = table.columns();
    watch
        .columns
        .iter()
        .map(|name| Some(columns.iter().find(|c| c.name == *name)?.type_id))
        .collect()
}

/// Resolves an entry's query under the current settings, and spells it for pinned ones.
pub fn derive(watch: &Watch, key_length: usize, view: &Table, behind: &Behind) -> Result<Watch> {
    let types = Name::qualified_table(&watch.table).and_then(|table| column_types(&table, watch));
    let Some((sql, types)) = watch.query.as_deref().zip(types) else { return Ok(watch.clone()) };
    // The outer error is the server's, or about the query's form. The inner one is the core's.
    let spell = || {
        let query = Parsed::of_text(sql, &types)?;
        if query.columns() != key_length {
            return Err(Error::Invalid(format!("it gives {} columns", query.columns())));
        }
        let uses = query.uses();
        let mut read = Behind { impurity: uses.impurity(), ..Behind::default() };
        uses.relations.into_iter().filter_map(Table::get).for_each(|one| read.add(one));
        let checked = behind.reads().check_query(watch, &read.reads());
        Ok(checked.map(|()| roles::run_pinned_as(view.owner, || query.to_sql())))
    };
    match transaction::attempt(spell) {
        Ok(sql) => Ok(Watch { query: Some(sql?), ..watch.clone() }),
        Err(error) if transaction::is_transient(&error) => Err(error),
        Err(error) => Err(watch.is_refused(&error)),
    }
}

/// Refuses a view whose row depends on other keys' rows in a way that `watches` cannot follow.
pub fn check_rows_apart(view: &Table, key: &[i16], watches: &[Watch]) -> Result<()> {
    let behind = Behind::of(view);
    let query = |view: &Table| Some((view.sql_name(), Parsed::of_view(view.id)?.to_sql()));
    let queries =
        roles::run_pinned_as(view.owner, || behind.views.iter().filter_map(query).collect());
    // `key` may list a column twice in a row.
    let (mut numbers, columns) = (key.to_vec(), view.columns());
    numbers.dedup();
    let name = |number: &i16| Some(columns.iter().find(|c| c.number == *number)?.name.clone());
    let key: Vec<String> = numbers.iter().filter_map(name).collect();
    // The server lets no ungrouped column stand beside an aggregate, so their names are not needed.
    behind.reads().check_links(&ViewSql { queries, aggregates: Vec::new() }, &key, watches)
}

/// Says what is wrong, if the index cannot follow its view.
pub fn check(layout: &Layout, behind: &Behind) -> Result<(), String> {
    let reads = behind.reads();
    reads.check_view()?;
    behind.check_access()?;
    reads.check_entries(&layout.record.watch)?;
    for watched in &layout.watched {
        triggers::check(watched.members.iter().map(|(member, _)| member), &layout.storage.name)?;
    }
    Ok(())
}
