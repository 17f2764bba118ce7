//! The tables behind an indexed view, and the entries of `watch` that follow them.

use inlay_core::definition::Watch;
use inlay_core::{Error, Key, Result};

use super::attachment::check_kind;
use super::layout::Layout;
use super::names::Name;
use super::record::Record;
use super::{signature, triggers};
use crate::pg::catalog::Table;
use crate::pg::query::Parsed;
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
    reads_whole_row: bool,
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

    /// Says why triggers cannot follow the view, if they cannot.
    pub fn check(&self) -> Result<(), String> {
        let Some(view) = self.views.first() else { return Ok(()) };
        let name = view.sql_name();
        if view.persistence == pgrx::pg_sys::RELPERSISTENCE_TEMP {
            return Err(format!("{name} is temporary"));
        }
        if let Some(function) = &self.impurity {
            return Err(format!(
                "view {name} calls {function}, whose result can change while no row does"
            ));
        }
        for table in &self.tables {
            if check_kind(&table.with_descendants())? {
                return Err(format!("{}, which view {name} reads, is unlogged", table.sql_name()));
            }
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

fn column_types(table: &Table, watch: &Watch) -> Option<Vec<Oid>> {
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
    let spell = || {
        let query = Parsed::of_text(sql, &types)?;
        let uses = query.uses();
        if let Some(function) = uses.impurity() {
            return Err(Error::Invalid(format!("it calls {function}")));
        }
        if query.columns() != key_length {
            return Err(Error::Invalid(format!("it gives {} columns", query.columns())));
        }
        let mut read = Behind::default();
        uses.relations.into_iter().filter_map(Table::get).for_each(|one| read.add(one));
        if let Some(function) = &read.impurity {
            return Err(Error::Invalid(format!("it calls {function}")));
        }
        let followed = behind.members();
        let is_unwatched = |table: &&Table| followed.iter().all(|member| member.id != table.id);
        let misread = read
            .views
            .iter()
            .find(|other| other.id == view.id)
            .or_else(|| read.tables.iter().find(is_unwatched));
        Ok(match misread {
            Some(other) => Err(Watch::misread(&other.sql_name(), other.id == view.id)),
            None => Ok(roles::run_pinned_as(view.owner, || query.to_sql())),
        })
    };
    match transaction::attempt(spell) {
        Ok(Ok(sql)) => Ok(Watch { query: Some(sql), ..watch.clone() }),
        Ok(Err(problem)) => {
            Err(Error::Invalid(format!("the query in \"watch\" for {} {problem}", watch.table)))
        }
        Err(error) if transaction::is_transient(&error) => Err(error),
        Err(error) => Err(watch.is_refused(&error)),
    }
}

/// Refuses a view whose row depends on other keys' rows in a way that `watches` cannot follow.
pub fn check_rows_apart(view: &Table, key: &[i16], watches: &[Watch]) -> Result<()> {
    let problem = match Parsed::of_view(view.id) {
        Some(query) if query.is_limited() => Watch::LIMITED,
        Some(query) if query.spans(key) && watches.iter().all(|watch| watch.query.is_none()) => {
            Watch::ACROSS_KEYS
        }
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!("view {} {problem}", view.sql_name())))
}

/// Says what is wrong, if the index cannot follow its view.
pub fn check(layout: &Layout, behind: &Behind) -> Result<(), String> {
    behind.check()?;
    let names: Vec<String> = behind.tables.iter().map(Table::sql_name).collect();
    Watch::missing(&layout.record.watch, names.iter().map(String::as_str)).map_or(Ok(()), Err)?;
    for watched in &layout.watched {
        if watched.codecs.is_none() {
            let table = &layout.record.watch[watched.number].table;
            return Err(format!("table {table} has lost a column that \"watch\" names"));
        }
        triggers::check(watched.members.iter().map(|(member, _)| member), &layout.storage.name)?;
    }
    Ok(())
}
