//! The database's indexes, by name.

use std::cell::RefCell;
use std::rc::Rc;

use inlay_core::definition::{self, Definition, NameCase};
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{Error, OpenIndex, Result};

use crate::access;
use crate::pg::catalog::{self, Function, Table, UniqueIndex};
use crate::pg::{self, Code, Codec, Lock, Oid, Snapshot, roles, sql, transaction};
use crate::schema::names::Name;
use crate::schema::watching::{Behind, members_of};
use crate::schema::wrappers::{self, Wrapper};
use crate::schema::{install, registry};
use crate::statement::{Opened, Statement};
use crate::storage::Storage;

/// The database as one call of a function in one query sees it.
#[derive(Default)]
pub struct PostgresDatabase {
    statement: Rc<Statement>,
    /// The index last opened for reading, so that a function called on every row opens it once.
    last_read: RefCell<Option<LastRead>>,
}

struct LastRead {
    name: String,
    /// The snapshot's.
    stamp: u128,
    opened: Opened,
}

impl PostgresDatabase {
    pub fn within(statement: Rc<Statement>) -> Self {
        Self { statement, last_read: RefCell::default() }
    }

    pub fn wrapper(&self, name: &str) -> Result<Rc<Wrapper>> {
        match Wrapper::named(name)? {
            Some(wrapper) => Ok(wrapper),
            None => Err(Error::no_index(name, self.index_names()?)),
        }
    }

    fn read(&self, name: &str) -> Result<OpenIndex> {
        let snapshot = Snapshot::active();
        let stamp = snapshot.stamp();
        if let Some(last) = &*self.last_read.borrow()
            && (&*last.name, last.stamp) == (name, stamp)
            && last.opened.session.is_unchanged()
            && !last.opened.host.layout.is_stale.get()
        {
            return Ok(last.opened.index.clone());
        }
        let opened = self.statement.open(access::read(&self.wrapper(name)?.storage, snapshot)?)?;
        let index = opened.index.clone();
        self.last_read.replace(Some(LastRead { name: name.to_owned(), stamp, opened }));
        Ok(index)
    }
}

impl Database for PostgresDatabase {
    fn budget(&self) -> Rc<inlay_core::Budget> {
        registry::budget()
    }

    fn open(&self, name: &str, access: Access) -> Result<OpenIndex> {
        match access {
            Access::Read => self.read(name),
            Access::Rebuild => {
                let wrapper = self.wrapper(name)?;
                access::rebuild(&wrapper.storage, Some(&wrapper))?.open()
            }
            _ => access::open(&self.wrapper(name)?.storage, access)?.open(),
        }
    }

    fn index_names(&self) -> Result<Vec<String>> {
        let may_read = |wrapper: &&Rc<Wrapper>| {
            roles::may_use_schema(wrapper.function.schema)
                && registry::layout(&wrapper.storage)
                    .is_none_or(|layout| access::check_reader(&layout).is_ok())
        };
        let mut names: Vec<String> =
            wrappers::all().iter().filter(may_read).map(|w| w.index_name()).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn describe(&self, source: &str) -> Result<definition::Table> {
        let table = lock_table(source, Lock::AccessShare, &[])?;
        install::check_table(&table)?;
        let reads =
            table.is_view().then(|| Behind::of(&table).tables.iter().map(describe).collect());
        Ok(definition::Table { reads, ..describe(&table) })
    }

    fn create(&self, name: &str, definition: &Definition) -> Result<OpenIndex> {
        let (schema, name) = Name::parse(name)?.place()?;
        let quoted = sql::identifier(&name);
        if catalog::is_temporary_schema(schema) {
            return Err(Error::Invalid(format!(
                "index {quoted} cannot be temporary; name another schema"
            )));
        }
        // First without the lock, which `inlay_ensure` should not take for nothing.
        lost_index(schema, &name)?;
        let table = lock_table(&definition.source, Lock::ShareRowExclusive, &[])?;
        lost_index(schema, &name)?.inspect(|old| install::remove(&old.storage));
        if [&*catalog::schema_name(schema), "pg_catalog"]
            .iter()
            .any(|schema| Function::exists(schema, &name))
        {
            let message = format!("a function named {quoted} already exists; choose another name");
            return Err(pg::error(Code::ERRCODE_DUPLICATE_OBJECT, message));
        }
        access::build(&install::create(schema, &name, &table, definition)?)?.open()
    }

    fn drop_index(&self, name: &str) -> Result<()> {
        transaction::require_writable();
        let wrapper = self.wrapper(name)?;
        let owner =
            Storage::find(&wrapper.storage).map_or(wrapper.function.owner, |storage| storage.owner);
        access::require_owner(owner, || format!("index {}", wrapper.index_name()))?;
        install::remove(&wrapper.storage);
        Ok(())
    }
}

/// A table or view, less what that reads.
fn describe(table: &Table) -> definition::Table {
    let (columns, indexes) = (table.columns(), table.unique_indexes());
    let name =
        |number: &i16| Some(columns.iter().find(|column| column.number == *number)?.name.clone());
    let describe = |column: &catalog::Column| definition::Column {
        name: column.name.clone(),
        column_type: Codec::new(column.type_id).column_type(),
    };
    definition::Table {
        name: table.sql_name(),
        columns: columns.iter().map(describe).collect(),
        unique_keys: indexes
            .iter()
            .map(|index| index.columns.iter().filter_map(name).collect())
            .collect(),
        has_default_key: indexes.first().is_some_and(|index: &UniqueIndex| index.is_primary),
        name_case: NameCase::FoldedUnlessQuoted,
        reads: None,
    }
}

/// The index of this name, if it has lost its table. Fails for any other.
fn lost_index(schema: Oid, name: &str) -> Result<Option<Rc<Wrapper>>> {
    match Wrapper::at(schema, name) {
        Some(old) if !has_lost_its_table(&old.storage) => {
            Err(Error::index_taken(catalog::qualify(schema, name), &sql::identifier(name)))
        }
        old => Ok(old),
    }
}

/// Release 0.1.0 only emptied an index when its table was dropped. Such a one gives way to a new one.
fn has_lost_its_table(storage: &str) -> bool {
    registry::layout(storage).is_some_and(|layout| {
        roles::acts_as(layout.storage.owner)
            && layout.state.detached.is_some()
            && layout.source.as_ref().is_none_or(|source| !source.is_certain)
            && layout.storage.is_blank()
    })
}

/// Finds a table or view of the caller's, and locks it and all that is beneath or behind it,
/// together with `others`.
pub fn lock_table(name: &str, mode: Lock, others: &[Table]) -> Result<Table> {
    transaction::require_writable();
    if !pg::is_utf8_database() {
        let message = "Inlay needs a database whose encoding is UTF8; convert this one with a dump and a restore";
        return Err(pg::error(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message));
    }
    let mut locked = Vec::new();
    loop {
        let table = Name::parse(name)?.find(Table::named)?.ok_or_else(|| no_table(name))?;
        access::require_owner(table.owner, || format!("table {}", table.sql_name()))?;
        if table.is_view() {
            // Its owner may lock only what they own.
            install::check_table(&table)?;
        }
        let members: Vec<_> =
            members_of(&table).iter().chain(others).map(|member| member.id).collect();
        // While we waited, the name may have passed to another table.
        if members == locked {
            return Ok(table);
        }
        pg::lock_all(&members, mode);
        locked = members;
    }
}

fn no_table(name: &str) -> Error {
    let query = "SELECT relname FROM pg_catalog.pg_class
                 WHERE relkind OPERATOR(pg_catalog.=) ANY ('{r,p,v}') AND pg_catalog.pg_table_is_visible(oid)
                     AND oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid";
    let mut names = Vec::new();
    let listed = sql::each_row(query, &Snapshot::latest(), |row| {
        names.extend(row.get(1).and_then(pg::Scalar::as_string));
        Ok(())
    });
    let message = Error::unknown("table", name, names).to_string();
    listed.err().unwrap_or_else(|| pg::error(Code::ERRCODE_UNDEFINED_TABLE, message))
}
