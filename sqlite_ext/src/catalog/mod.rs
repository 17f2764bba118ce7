//! Finds, creates and drops indexes for the core's functions.

mod generations;

use std::cell::OnceCell;
use std::rc::Rc;

use inlay_core::definition::{self, Definition};
use inlay_core::host::Access;
use inlay_core::sql::{Database, FUNCTIONS};
use inlay_core::{CAN_WRITE, Error, OpenIndex, Result};

use crate::ffi;
use crate::index::{self, Declaration, Handle, IndexHost, Located, Pin, parts, recovery};
use crate::savepoint::Savepoint;
use crate::schema::{Name, Objects, Table};
use crate::session::Session;

/// The catalogue, for one call of a function.
pub struct Catalog<'a> {
    session: &'a Session,
    /// Present if the function writes. It begins only once names are resolved: a transaction that
    /// has already read cannot wait for the write lock.
    savepoint: Option<OnceCell<Savepoint>>,
}

impl<'a> Catalog<'a> {
    pub fn reading(session: &'a Session) -> Self {
        Self { session, savepoint: None }
    }

    /// Runs `body`, keeping all of its changes or none.
    pub fn writing<T>(session: &'a Session, body: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        session.db.keeping_last_rowid(|| {
            let catalog = Self { session, savepoint: Some(OnceCell::new()) };
            let result = ffi::catch_panic(|| body(&catalog));
            match catalog.savepoint.and_then(OnceCell::into_inner) {
                Some(savepoint) => savepoint.end(result),
                None => result,
            }
        })
    }

    fn begin(&self) -> Result<&Savepoint> {
        let savepoint = self.savepoint.as_ref().expect("only a function that writes may write");
        if let Some(begun) = savepoint.get() {
            return Ok(begun);
        }
        let begun = Savepoint::begin(self.session.db)?;
        Ok(savepoint.get_or_init(|| begun))
    }

    fn table(&self, text: &str) -> Result<Table> {
        let db = self.session.db;
        let mut others = Vec::new();
        for name in Name::candidates(db, text)? {
            let objects = Objects::read(db, &name.schema)?;
            if let Some(table) = Table::read(db, &name, &objects)? {
                return Ok(table);
            }
            if let Some(view) = Table::read_view(db, &name, &objects)? {
                return Ok(view);
            }
            if objects.find("table", &name.object).is_some() {
                return Err(Error::Invalid(format!(
                    "\"{text}\" is a virtual table, whose changes fire no trigger; index an ordinary \
                     table or a view"
                )));
            }
            let tables = objects.iter().filter(|object| object.kind == "table");
            others.extend(tables.map(|table| name.sibling(&table.name).to_string()));
        }
        Err(Error::unknown("table", text, others))
    }

    /// Where the index that the user calls `text` goes, and that nothing is in its way.
    fn place(&self, text: &str, table: &Name) -> Result<Name> {
        let db = self.session.db;
        let mut candidates = Name::candidates(db, text)?.into_iter();
        let name = candidates.find(|name| name.schema == table.schema).ok_or_else(|| {
            Error::Invalid(format!(
                "index \"{text}\" must be in the same database as table {table}; leave its schema \
                 out, or write {}",
                table.schema
            ))
        })?;
        if index::live_of(&name.sibling(&name.object.to_ascii_lowercase())).is_some() {
            return Err(Error::Invalid(format!(
                "\"{text}\" is a name that Inlay keeps for an index's next generation; choose another"
            )));
        }
        if FUNCTIONS.iter().any(|function| function.name.eq_ignore_ascii_case(&name.object)) {
            return Err(Error::Invalid(format!(
                "a function named \"{text}\" already exists; choose another name"
            )));
        }
        self.check_free(&name).map(|()| name)
    }

    fn check_free(&self, name: &Name) -> Result<()> {
        let objects = Objects::read(self.session.db, &name.schema)?;
        let holder = |wanted: &Name| {
            objects.holder_of("table", &wanted.object).or(objects.find("trigger", &wanted.object))
        };
        let Some(taken) = parts::reserved_names(name).iter().find_map(holder) else {
            return Ok(());
        };
        let (live, is_index) = (index::live_of(name), Declaration::is_index(taken));
        let is_own = live.as_ref().is_none_or(|live| parts::is_part_of(&live.object, taken));
        if is_index && is_own && name.sibling(&taken.name).is(name) {
            return Err(Error::index_taken(name.sql(), &name.to_string()));
        }
        if live.is_some() {
            return Err(parts::in_the_way(name, taken));
        }
        Err(Error::Invalid(format!(
            "cannot create index \"{name}\": {} \"{}\" already exists; give the index another name",
            if is_index { "index" } else { &taken.kind },
            taken.name
        )))
    }

    /// Makes an empty index in a place that is free.
    fn install(&self, name: &Name, definition: &Definition, table: &Table) -> Result<OpenIndex> {
        let db = self.session.db;
        if !CAN_WRITE {
            return Err(Error::only_reads());
        }
        let declaration = Declaration::new(definition, table)?;
        declaration.check_expressions(db, name)?;
        let objects = Objects::read(db, &name.schema)?;
        Located::find(db, name, &declaration, &objects)?
            .map_err(Error::Invalid)?
            .check_links(db)?;
        self.begin()?;
        if let Err(error) = db.execute(&declaration.create_statement(name)) {
            if !ffi::is_fatal(&error) {
                // Another connection may have made the index while this one waited for the lock.
                self.check_free(name)?;
            }
            return Err(error);
        }
        let handle = self.session.connect_now(name)?.0;
        handle.attach(&handle.locate()?)?;
        handle.current()?.0.source()?.queries.check()?;
        IndexHost::writing(&handle)
    }

    /// Makes an empty index for a source that another has located.
    fn declare(&self, name: &Name, located: &Located) -> Result<Rc<Handle>> {
        self.session.db.execute(&located.declaration.create_statement(name))?;
        let handle = self.session.connect_now(name)?.0;
        handle.attach(located).map(|()| handle)
    }

    fn open_found(
        &self,
        (mut handle, mut pin): (Rc<Handle>, Pin),
        access: Access,
    ) -> Result<OpenIndex> {
        // One call may open every index of the connection.
        handle.shared.progress.repay()?;
        if self.savepoint.is_some() {
            refuse_snapshot(&handle.name, &handle.declaration)?;
        } else if recovery::before_reading(&handle, pin.stamp)? {
            pin = handle.pin()?;
        }
        // Rows that another connection may yet roll back must never be stored, so a connection that can
        // see such rows prepares its work under the write lock too.
        let needs_no_lock = access == Access::Prepare && !pin.attachment.reads_uncommitted;
        if self.savepoint.is_none() || needs_no_lock {
            return Ok(IndexHost::pinned(&handle, pin));
        }
        if !CAN_WRITE {
            return Err(Error::only_reads());
        }
        drop(pin);
        self.begin()?;
        handle.storage.lock()?;
        // It may have been replaced while this connection waited.
        handle = self.session.find(&handle.name.sql())?.0;
        if access == Access::Rebuild {
            handle = self.reattach(handle)?;
        }
        IndexHost::writing(&handle)
    }

    /// Puts the triggers and the storage in place anew, for the table as it is now.
    fn reattach(&self, handle: Rc<Handle>) -> Result<Rc<Handle>> {
        let (name, located) = (&handle.name, handle.locate()?.for_new_index());
        located.check_links(self.session.db)?;
        let objects = Objects::read(self.session.db, &name.schema)?;
        // The DDL of a virtual table is fixed, so a new source or new types need a new one.
        if located.declaration != handle.declared
            || parts::has_stray_keeper(name, &located.table.name, &objects)
        {
            self.drop_table(name)?;
            return self.declare(name, &located);
        }
        handle.create_storage()?;
        handle.attach(&located).map(|()| handle)
    }

    fn drop_table(&self, name: &Name) -> Result<()> {
        let dropped = self.begin()?.alone(&format!("DROP TABLE {}", name.sql()));
        dropped.map_err(|error| match error {
            Error::Host { code, .. } if ffi::is_table_locked(&error) => Error::Host {
                code,
                message: format!(
                    "index \"{name}\" cannot be dropped while a statement on this connection is \
                     reading; finish that one, and call the function in a SELECT with no FROM"
                ),
            },
            other => other,
        })
    }
}

impl Database for Catalog<'_> {
    fn budget(&self) -> Rc<inlay_core::Budget> {
        self.session.cache.budget.clone()
    }

    fn open(&self, name: &str, access: Access) -> Result<OpenIndex> {
        self.open_found(self.session.find(name)?, access)
    }

    fn recover(&self, name: &str) -> Result<()> {
        let (handle, pin) = self.session.find(name)?;
        if !CAN_WRITE || !recovery::is_due(&handle)? {
            return Ok(());
        }
        drop(pin);
        self.open(name, Access::Maintain)?;
        recovery::under_lock(&self.session.find(name)?.0)
    }

    fn index_names(&self) -> Result<Vec<String>> {
        self.session.index_names()
    }

    fn describe(&self, source: &str) -> Result<definition::Table> {
        self.table(source).map(|table| table.describe(self.session.db))
    }

    fn create(&self, name: &str, definition: &Definition) -> Result<OpenIndex> {
        let table = self.table(&definition.source)?;
        self.install(&self.place(name, &table.name)?, definition, &table)
    }

    fn drop_index(&self, name: &str) -> Result<()> {
        let (name, declaration) = self.session.find_declared(name)?;
        declaration.iter().try_for_each(|declaration| refuse_snapshot(&name, declaration))?;
        self.drop_table(&name)
    }
}

fn refuse_snapshot(name: &Name, declaration: &Declaration) -> Result<()> {
    if declaration.definition.snapshot.is_none() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "index \"{name}\" is a snapshot, which never changes; build and pull a new one"
    )))
}
