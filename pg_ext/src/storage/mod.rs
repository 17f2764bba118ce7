//! The four tables of an index, in the schema `inlay_storage`.
//!
//! Their owner can alter them, so their shape is checked each time that one is opened.

mod horizon;
pub mod manifest;
pub mod queue;
pub mod state;

use std::ops::Range;
use std::rc::Rc;

use inlay_core::{Error, Result};
use pgrx::pg_sys::{BYTEAOID, INT8OID, RELKIND_RELATION, TEXTOID, UUIDOID};

use crate::pg::catalog::{self, Function, Table, Trigger};
use crate::pg::{
    self, Compare, Direction, IndexScan, Lock, Oid, Reading, Relation, Scalar, Snapshot,
};

pub const SCHEMA: &str = "inlay_storage";
/// The function of a trigger that each of the tables has.
pub const DISCARD_FUNCTION: &str = "discard_row";

/// The number of the upkeep lock among the state table's. A lock on the table itself would have to
/// conflict with the one that pg_repack holds while it waits for transactions to end.
const UPKEEP_LOCK: u64 = u64::MAX - 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Holds the index's record in its DDL, and its states as rows.
    State,
    Chunks,
    Manifest,
    Queue,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::State, Self::Chunks, Self::Manifest, Self::Queue];
    /// The tables whose rows follow the source's.
    pub const CONTENTS: [Self; 3] = [Self::Chunks, Self::Manifest, Self::Queue];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::State => "",
            Self::Chunks => "_chunks",
            Self::Manifest => "_manifest",
            Self::Queue => "_queue",
        }
    }

    /// The storage and the part that a table of this name would be.
    pub fn split(name: &str) -> (&str, Self) {
        let split = |part: Self| Some((name.strip_suffix(part.suffix())?, part));
        Self::CONTENTS.into_iter().find_map(split).unwrap_or((name, Self::State))
    }

    /// The storage and the part that a table is, if it is Inlay's. One that was altered is known by
    /// its trigger, and one that is being restored by its columns.
    pub fn of(table: &Table) -> Option<(&str, Self)> {
        let (storage, part) = Self::split(&table.name);
        let is_inlays = Some(table.schema) == catalog::schema(SCHEMA)
            && (part.has_columns(table) || has_trigger(table));
        is_inlays.then_some((storage, part))
    }

    pub fn has_columns(self, table: &Table) -> bool {
        let wanted = self.column_names().iter().copied().zip(self.column_types().iter().copied());
        table.kind == RELKIND_RELATION
            && table.columns().iter().map(|column| (&*column.name, column.type_id)).eq(wanted)
    }

    /// The first is the primary key.
    pub fn column_names(self) -> &'static [&'static str] {
        match self {
            Self::State => &["version", "oldest", "detached", "source", "record"],
            Self::Chunks => &["id", "bytes"],
            Self::Manifest => &["version", "horizon", "bytes"],
            Self::Queue => &["id", "key", "size"],
        }
    }

    /// Steps to append to an `ALTER TABLE`, each after a comma.
    ///
    /// Chunks and manifests do not compress. A chunk always fits in its page, but is not `PLAIN`,
    /// because pg_repack 1.4 fails on a table that has lost its TOAST table to a rewrite. Vacuum
    /// would lock out writers to shorten a file. It comes sooner than by default, since each flush
    /// leaves dead rows in all three tables, and is not slowed on the two that it keeps small.
    pub fn tuning(self) -> String {
        let whole = ", ALTER bytes SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)";
        let vacuumed = |rows: u32, share: f32| {
            format!(
                ", SET (autovacuum_vacuum_threshold = {rows}, autovacuum_vacuum_scale_factor = {share})"
            )
        };
        let small = ", SET (vacuum_truncate = off, vacuum_index_cleanup = on, autovacuum_vacuum_cost_delay = 0)";
        match self {
            Self::State => String::new(),
            Self::Chunks => format!("{whole}{}", vacuumed(50, 0.02)),
            Self::Manifest => format!("{whole}{}{small}", vacuumed(50, 0.0)),
            Self::Queue => format!("{}{small}", vacuumed(1000, 0.0)),
        }
    }

    pub fn column_types(self) -> &'static [Oid] {
        match self {
            Self::State => &[INT8OID, INT8OID, TEXTOID, TEXTOID, TEXTOID],
            Self::Chunks => &[INT8OID, BYTEAOID],
            Self::Manifest => &[INT8OID, BYTEAOID, BYTEAOID],
            Self::Queue => &[UUIDOID, BYTEAOID, INT8OID],
        }
    }
}

/// Whether a table has the trigger that Inlay gives to each of its own.
pub fn has_trigger(table: &Table) -> bool {
    table.triggers().iter().any(is_own_trigger)
}

pub fn is_own_trigger(trigger: &Trigger) -> bool {
    Function::get(trigger.function).is_some_and(|function| function.name == DISCARD_FUNCTION)
}

pub struct Storage {
    pub name: String,
    pub owner: Oid,
    pub state_table: Oid,
    /// By [`Part`]. A table that someone else owns, or that Inlay did not make, is no part of the index.
    tables: [Option<Table>; 4],
}

impl Storage {
    pub fn find(name: &str) -> Option<Self> {
        let schema = catalog::schema(SCHEMA)?;
        let tables = Part::ALL.map(|part| {
            let table = Table::named(schema, &format!("{name}{}", part.suffix()));
            table.filter(|table| Part::of(table) == Some((name, part)))
        });
        let (state_table, owner) = tables[0].as_ref().map(|table| (table.id, table.owner))?;
        let tables = tables.map(|table| table.filter(|table| table.owner == owner));
        Some(Self { name: name.to_owned(), owner, state_table, tables })
    }

    pub fn table(&self, part: Part) -> Option<&Table> {
        self.tables[part as usize].as_ref()
    }

    /// The state table comes last, since a search locks it while it holds the others.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        Part::CONTENTS.into_iter().chain([Part::State]).filter_map(|part| self.table(part))
    }

    pub fn open(&self, part: Part, lock: Lock) -> Result<Relation> {
        self.checked(part, self.table(part).and_then(|table| Relation::open(table.id, lock)))
    }

    fn checked(&self, part: Part, table: Option<Relation>) -> Result<Relation> {
        table.filter(|table| table.has_shape(part.column_types())).ok_or_else(|| self.altered(part))
    }

    fn altered(&self, part: Part) -> Error {
        Error::Damaged(format!(
            "table {SCHEMA}.{}{} is missing or altered",
            self.name,
            part.suffix()
        ))
    }

    /// A scan of `table`, which is `part`, with conditions on its primary key.
    fn scan(
        &self,
        (part, table): (Part, Relation),
        conditions: &[(i16, Compare)],
        snapshot: Rc<Snapshot>,
    ) -> Result<IndexScan> {
        let key = table.primary_key().ok_or_else(|| self.altered(part))?;
        IndexScan::new(table, key, conditions, snapshot, Reading::Untracked)
    }

    /// Waits for the upkeep lock, which is the right to publish, and keeps it until the transaction
    /// ends. The lock on the state table excludes connections that still run release 0.1.0.
    pub fn lock(&self) {
        pg::lock_share(self.state_table, UPKEEP_LOCK, true);
        pg::lock(self.state_table, Lock::RowExclusive);
        catalog::refresh();
    }

    pub fn try_lock(&self) -> bool {
        let is_locked = pg::lock_share(self.state_table, UPKEEP_LOCK, false)
            && pg::try_lock(self.state_table, Lock::RowExclusive);
        catalog::refresh();
        is_locked
    }

    /// Whether nothing has been stored since the index was last emptied.
    pub fn is_blank(&self) -> bool {
        let is_blank =
            |part| self.open(part, Lock::AccessShare).is_ok_and(|table| table.is_blank());
        is_blank(Part::Manifest) && is_blank(Part::Queue)
    }

    /// The space that the contents take on disk.
    pub fn allocated_bytes(&self) -> Result<u64> {
        Part::CONTENTS.into_iter().map(|part| Ok(self.open(part, Lock::AccessShare)?.bytes())).sum()
    }

    /// Empties the index for every snapshot, as TRUNCATE empties a table.
    pub fn truncate(&self) {
        let tables = Part::CONTENTS.map(|part| self.open(part, Lock::AccessExclusive));
        // The owner may have put triggers on them, which must not run as whoever dropped the table.
        pg::roles::run_pinned_as(self.owner, || {
            // One that is in use is among the tables of the same TRUNCATE.
            tables.iter().flatten().filter(|table| !table.is_in_use()).for_each(Relation::truncate)
        });
        pg::transaction::next_command();
    }

    pub fn read_chunk(&self, snapshot: Rc<Snapshot>, id: i64, into: &mut Vec<u8>) -> Result<bool> {
        let table = self.open(Part::Chunks, Lock::AccessShare)?;
        let mut scan = self.scan((Part::Chunks, table), &[(1, Compare::Equal)], snapshot)?;
        scan.seek(&[Scalar::bigint(id)], Direction::Forward)?;
        let bytes = scan.current().and_then(|row| row.get(2)?.as_bytes());
        Ok(bytes.map(|bytes| into.extend_from_slice(bytes)).is_some())
    }

    pub fn write_chunk(&self, id: i64, bytes: &[u8]) -> Result<()> {
        let table = self.open(Part::Chunks, Lock::RowExclusive)?;
        table.insert(&[Some(Scalar::bigint(id)), Some(Scalar::bytea(bytes))]);
        Ok(())
    }

    pub fn delete_chunks(&self, snapshot: Rc<Snapshot>, ids: Range<i64>) -> Result<()> {
        let table = self.open(Part::Chunks, Lock::RowExclusive)?;
        let bounds = [ids.start, ids.end].map(Scalar::bigint);
        self.scan((Part::Chunks, table), &IN_RANGE, snapshot)?.each(
            &bounds,
            Direction::Forward,
            |table, row| {
                table.delete(row);
                Ok(true)
            },
        )
    }
}

const IN_RANGE: [(i16, Compare); 2] = [(1, Compare::AtLeast), (1, Compare::Less)];
