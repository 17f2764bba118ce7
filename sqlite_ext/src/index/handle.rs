//! What a connection keeps for one index, for as long as its virtual table is connected.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::rc::Rc;

use inlay_core::definition::quote_name;
use inlay_core::{Cache, Error, Index, Result, Tuning};

use super::commit::Writes;
use super::storage::Health;
use super::triggers::{ROWID_KEEPER, Triggers};
use super::{Attachment, Declaration, Located, Shared, Storage, evidence, parts};
use crate::ffi::{Connection, Prepared, Query, Transaction};
use crate::schema::{self, Name, Objects};
use crate::snapshot::{Originals, Snapshot, SuppressedFile};

pub struct Handle {
    pub db: Connection,
    pub name: Name,
    /// What the index's DDL says.
    pub declared: Declaration,
    /// The same, with the types that the table had when the virtual table was connected.
    pub declaration: Declaration,
    pub index: Rc<Index>,
    pub storage: Storage,
    pub snapshot: Option<Snapshot>,
    pub schema: CString,
    pub shared: Rc<Shared>,
    /// Reads a row of the schema. SQLite compiles it again whenever the schema has changed.
    watch: Prepared,
    attachment: RefCell<Option<Rc<Attachment>>>,
    inspections: Cell<u64>,
    /// The stamp under which the schema was last watched.
    watched_at: Cell<Option<u128>>,
    /// The storage's health, and the stamp under which it was read.
    health: RefCell<Option<(u128, Health)>>,
    /// The stamp under which a search last looked for a step of [recovery](super::recovery).
    pub(super) tended_at: Cell<Option<u128>>,
    pub writes: Writes,
    /// The source's rows by the last `ANALYZE`, for the planner.
    pub analyzed_rows: Cell<Option<u64>>,
}

/// A read transaction, held open.
pub struct Pin {
    _watch: Query,
    pub attachment: Rc<Attachment>,
    pub stamp: Option<u128>,
}

impl Handle {
    /// Takes no lock, unless the database has been analysed, or a migration has changed the names or
    /// types that the DDL holds.
    pub fn new(
        db: Connection,
        name: Name,
        declared: Declaration,
        cache: Rc<Cache>,
        shared: Rc<Shared>,
    ) -> Self {
        let schema = CString::new(name.schema.as_str()).unwrap_or_default();
        let declaration =
            retyped(db, &name, &declared, &shared).unwrap_or_else(|| declared.clone());
        Self {
            db,
            snapshot: declaration.definition.snapshot.as_ref().map(|_| Snapshot {
                originals: Originals::new(db, &name),
                suppressed: SuppressedFile::beside(db.path(&schema)),
            }),
            index: Index::new(declaration.definition.clone(), cache, Tuning::default()),
            storage: Storage::new(db, &name, Some(&declaration)),
            schema,
            watch: db.prepared(schema::any_object(&name.schema)),
            shared,
            attachment: RefCell::default(),
            inspections: Cell::default(),
            watched_at: Cell::default(),
            health: RefCell::default(),
            tended_at: Cell::default(),
            writes: Writes::default(),
            analyzed_rows: analyzed_rows(db, &name.sibling(&declaration.definition.source)).into(),
            declared,
            declaration,
            name,
        }
    }

    /// Opens a read transaction, and catches up with its schema.
    pub fn pin(&self) -> Result<Pin> {
        let mut watch = self.watch.query(&[])?;
        let stepped = watch.step();
        if watch.take_compiled() {
            self.attachment.take();
        }
        stepped?;
        let known = self.attachment.borrow().clone();
        let attachment = known.map_or_else(|| self.inspect(), Ok)?;
        let stamp = self.stamp(&attachment);
        self.watched_at.set(stamp);
        Ok(Pin { _watch: watch, attachment, stamp })
    }

    /// The attachment and the stamp, for a caller whose statement already holds a transaction.
    /// Runs no statement if nothing has been committed, and no setting changed, since the last call.
    pub fn current(&self) -> Result<(Rc<Attachment>, Option<u128>)> {
        if let Some(attachment) = &*self.attachment.borrow()
            && let Some(watched) = self.watched_at.get()
            && self.stamp(attachment) == Some(watched)
            && !self.watch.may_be_expired()
        {
            return Ok((attachment.clone(), Some(watched)));
        }
        self.pin().map(|pin| (pin.attachment, pin.stamp))
    }

    /// The storage's health, which is read once for each stamp.
    pub fn health(&self, stamp: Option<u128>) -> Result<Health> {
        if let Some((known, health)) = &*self.health.borrow()
            && Some(*known) == stamp
        {
            return Ok(health.clone());
        }
        let health = self.storage.health()?;
        self.health.replace(stamp.map(|stamp| (stamp, health.clone())));
        Ok(health)
    }

    /// Creates the storage tables that are missing.
    pub fn create_storage(&self) -> Result<()> {
        let objects = Objects::read(self.db, &self.name.schema)?;
        for table in &self.storage.tables {
            parts::check_unclaimed(&self.name, "table", table, &objects)?;
        }
        self.storage.create()
    }

    /// The source to attach to, for an index that is about to be filled from it.
    pub fn locate(self: &Rc<Self>) -> Result<Located> {
        let objects = Objects::read(self.db, &self.name.schema)?;
        let mut located = Located::find(self.db, &self.name, &self.declared, &objects)?;
        if let Some(reason) = located.as_ref().ok().and_then(Located::without_guesses)
            && !evidence::bears_out_guesses(self, &self.pin()?.attachment)?
        {
            located = Err(reason);
        }
        located.map_err(|reason| {
            Error::Invalid(format!(
                "index \"{}\" cannot be rebuilt, since {reason}; undo that, or give it a new \
                 definition with inlay_ensure, or call inlay_drop and then inlay_create",
                self.name
            ))
        })
    }

    /// Puts the triggers on the source, for an index that is about to be filled from it.
    pub fn attach(&self, located: &Located) -> Result<()> {
        if located.has_implicit_key() {
            let keeper = self.name.part(ROWID_KEEPER);
            let objects = Objects::read(self.db, &self.name.schema)?;
            parts::check_unclaimed(&self.name, "index", &keeper, &objects)?;
            self.db.execute(&format!(
                "CREATE INDEX IF NOT EXISTS {} ON {} (0) WHERE 0",
                keeper.sql(),
                quote_name(&located.table.name.object)
            ))?;
        }
        self.place_triggers(located)?;
        let (attachment, _) = self.current()?;
        let source = attachment.source()?;
        // Plain triggers cannot report a later gap in the rowids, so one is assumed from the start.
        let is_unwatched = self.declared.has_plain_triggers() && source.has_implicit_key();
        self.storage.clear_alarm(is_unwatched || source.may_have_gaps()?)
    }

    /// Replaces the triggers and the seal.
    pub fn place_triggers(&self, located: &Located) -> Result<()> {
        let objects = Objects::read(self.db, &self.name.schema)?;
        Triggers::new(&self.name, located, &located.table.unique_columns())
            .create(self.db, &objects)
    }

    fn inspect(&self) -> Result<Rc<Attachment>> {
        let survey = self.shared.survey(&self.name.schema)?;
        let attachment =
            Rc::new(Attachment::inspect(self.db, &self.name, &self.declared, &survey)?);
        self.attachment.replace(Some(attachment.clone()));
        self.analyzed_rows.set(analyzed_rows(self.db, &attachment.source_name));
        self.inspections.update(|count| count + 1);
        Ok(attachment)
    }

    /// A number that is the same for two read transactions only if they see the same rows and schema.
    /// There is none where rows can change without a commit: in a transaction that writes, and on a
    /// connection that reads what others have yet to commit.
    fn stamp(&self, attachment: &Attachment) -> Option<u128> {
        if attachment.reads_uncommitted || self.db.transaction(&self.schema) != Transaction::Read {
            return None;
        }
        let version = self.db.data_version(&self.schema)?;
        Some(u128::from(self.inspections.get()) << 32 | u128::from(version))
    }
}

/// The declaration for a table whose names or types are no longer those in the DDL.
fn retyped(
    db: Connection,
    index: &Name,
    declared: &Declaration,
    shared: &Shared,
) -> Option<Declaration> {
    let definition = &declared.definition;
    if definition.is_view()
        || definition.snapshot.is_some()
        || declared.matches_known_table(db, index)
    {
        return None;
    }
    let objects = &shared.survey(&index.schema).ok()?.objects;
    Some(Located::find(db, index, declared, objects).ok()?.ok()?.declaration)
}

fn analyzed_rows(db: Connection, table: &Name) -> Option<u64> {
    let statistics = table.sibling("sqlite_stat1");
    if !db.knows_table(&statistics.schema, &statistics.object) {
        return None;
    }
    let select =
        format!("SELECT max(CAST(stat AS INTEGER)) FROM {} WHERE tbl = ?", statistics.sql());
    let row = db.prepared(select).first(&[table.object.as_str().into()]).ok()??;
    u64::try_from(row.integer(0)).ok().filter(|&rows| rows > 0)
}
