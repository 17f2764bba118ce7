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
use pgrx::pg_sys::{BYTEAOID, INT8OID, TEXTOID, UUIDOID};

use crate::pg::catalog::{self, Table};
use crate::pg::{
    self, Compare, Direction, IndexScan, Lock, Oid, Reading, Relation, Scalar, Snapshot,
};

pub const SCHEMA: &str = "inlay_storage";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Holds the index's record in its DDL, and its states as rows. Its lock is the upkeep lock.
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

    /// The first is the primary key.
    pub fn column_names(self) -> &'static [&'static str] {
        match self {
            Self::State => &["version", "oldest", "detached", "source", "record"],
            Self::Chunks => &["id", "bytes"],
            Self::Manifest => &["version", "horizon", "bytes"],
            Self::Queue => &["id", "key", "size"],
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

pub struct Storage {
    pub name: String,
    pub owner: Oid,
    pub state_table: Oid,
    /// By [`Part`]. A table that someone else owns is no part of the index.
    tables: [Option<Table>; 4],
}

impl Storage {
    pub fn find(name: &str) -> Option<Self> {
        let schema = catalog::schema(SCHEMA)?;
        let tables =
            Part::ALL.map(|part| Table::named(schema, &format!("{name}{}", part.suffix())));
        let (state_table, owner) = tables[0].as_ref().map(|table| (table.id, table.owner))?;
        let tables = tables.map(|table| table.filter(|table| table.owner == owner));
        Some(Self { name: name.to_owned(), owner, state_table, tables })
    }

    pub fn table(&self, part: Part) -> Option<&Table> {
        self.tables[part as usize].as_ref()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().flatten()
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

    /// Waits for the right to publish, and keeps it until the transaction ends.
    pub fn lock(&self) {
        pg::lock(self.state_table, Lock::Exclusive);
    }

    pub fn try_lock(&self) -> bool {
        pg::try_lock(self.state_table, Lock::Exclusive)
    }

    /// Whether nothing has been stored since the index was last emptied.
    pub fn is_blank(&self) -> bool {
        let is_blank =
            |part| self.open(part, Lock::AccessShare).is_ok_and(|table| table.is_blank());
        is_blank(Part::Manifest) && is_blank(Part::Queue)
    }

    /// Empties the index for every snapshot, as TRUNCATE empties a table.
    pub fn truncate(&self) {
        let tables = Part::CONTENTS.map(|part| self.open(part, Lock::AccessExclusive));
        // The owner may have put triggers on them, which must not run as whoever dropped the table.
        pg::roles::run_pinned_as(self.owner, || {
            tables.iter().flatten().for_each(Relation::truncate)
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
