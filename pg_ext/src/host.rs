//! One index under one snapshot, as the core sees it.
//!
//! It holds none of the server's resources between calls, so it can be dropped at any time.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use inlay_core::host::{
    ALL_ENTRIES, Bounds, Change, ChunkReader, ChunkWriter, ColumnsVisitor, Entry, EntryId, Host,
    Interrupt, KeyRange, OtherWriters, Policy, Queue, QueueChanges, ReadHost, RowVisitor, Scope,
    Source, SourceColumn, Stretch, Visibility, WriteHost,
};
use inlay_core::joined::{self, Joined};
use inlay_core::{Error, Key, OpenIndex, Result};

use crate::joined::{Reader, keys_have_failed, resolve};
use crate::pg::catalog::{Column, Table};
use crate::pg::{self, Arena, Code, Codec, Lock, Snapshot, roles, transaction, vacuum};
use crate::ranges::Ranges;
use crate::schema::layout::Layout;
use crate::schema::{names, wrappers};
use crate::storage::queue::Horizon;
use crate::storage::{Part, Storage, manifest, queue};
use crate::{policy, source};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read {
        stamp: u128,
        hides_rows: bool,
    },
    /// At commit, without the upkeep lock so far.
    Upkeep,
    /// For a worker, which reads without the upkeep lock.
    Prepare,
    /// With the upkeep lock.
    Maintain,
}

pub struct PostgresHost {
    pub layout: Rc<Layout>,
    snapshot: RefCell<Rc<Snapshot>>,
    purpose: Cell<Purpose>,
    /// Whether `snapshot` has yet to see some of this host's writes.
    has_written: Cell<bool>,
    /// The queue's horizon under `snapshot`, once it has been read.
    horizon: RefCell<Option<Horizon>>,
    is_settled: bool,
    /// Why the core last did not run the policies inside the index.
    pub fallback: RefCell<Option<String>>,
}

impl PostgresHost {
    pub fn new(layout: Rc<Layout>, snapshot: Rc<Snapshot>, purpose: Purpose) -> Rc<Self> {
        let is_settled = purpose == Purpose::Upkeep
            || transaction::id_if_assigned().is_none()
            || !layout.members().iter().any(|table| transaction::has_pending_triggers(table.id));
        let (snapshot, purpose) = (RefCell::new(snapshot), Cell::new(purpose));
        let (has_written, horizon, fallback) = Default::default();
        Rc::new(Self { layout, snapshot, purpose, has_written, horizon, is_settled, fallback })
    }

    pub fn open(self: &Rc<Self>) -> Result<OpenIndex> {
        Ok(OpenIndex::new(self.layout.index.clone()?, Rc::clone(self) as Rc<dyn Host>))
    }

    /// Whether two readers see the same index and the same rows, given the same session.
    pub fn reads_as(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.layout, &other.layout) && self.purpose == other.purpose
    }

    pub fn snapshot(&self) -> Rc<Snapshot> {
        if self.has_written.replace(false) {
            let renewed = self.snapshot.borrow().with_own_writes();
            self.snapshot.replace(renewed);
        }
        self.snapshot.borrow().clone()
    }

    fn read<T>(&self, work: impl FnOnce(&Storage, Rc<Snapshot>) -> T) -> T {
        Arena::scratch(|| work(&self.layout.storage, self.snapshot()))
    }

    fn read_view(&self, read: impl FnOnce(&dyn Joined) -> Result<()>) -> Result<()> {
        self.read(|_, snapshot| Reader::new(&self.layout, snapshot, self.hides_rows())?.read(read))
    }

    fn write(&self, work: impl FnOnce(&Storage) -> Result<()>) -> Result<()> {
        assert!(!matches!(self.purpose.get(), Purpose::Read { .. }), "a reader never writes");
        let outcome = Arena::scratch(|| work(&self.layout.storage));
        self.has_written.set(true);
        self.horizon.take();
        outcome
    }

    /// Reads from here on see all that has been committed, at any isolation level.
    fn renew_snapshot(&self) {
        transaction::next_command();
        self.snapshot.replace(Snapshot::latest());
        self.horizon.take();
    }

    fn horizon(&self) -> Result<Horizon> {
        if let Some(horizon) = &*self.horizon.borrow() {
            return Ok(horizon.clone());
        }
        let horizon = self.read(Horizon::read)?;
        self.horizon.replace(Some(horizon.clone()));
        Ok(horizon)
    }

    fn read_queue(&self, scope: Scope, ids: &[Range<EntryId>], limit: usize) -> Result<Vec<Entry>> {
        let horizon = self.horizon()?;
        self.read(|storage, snapshot| {
            queue::entries(storage, snapshot, &horizon, scope, ids, limit)
        })
    }
}

/// The error for a snapshot that the index cannot answer.
pub fn too_old(storage: &str) -> Error {
    let name = wrappers::index_name(storage);
    pg::error(
        Code::ERRCODE_T_R_SERIALIZATION_FAILURE,
        format!(
            "index {name} has changed since this transaction took its snapshot; run it in a new transaction"
        ),
    )
}

impl Interrupt for PostgresHost {
    fn check_interrupt(&self) -> Result<()> {
        pg::check_interrupt();
        Ok(())
    }
}

impl ChunkReader for PostgresHost {
    fn read_chunk(&self, id: i64, into: &mut Vec<u8>) -> Result<bool> {
        self.read(|storage, snapshot| storage.read_chunk(snapshot, id, into))
    }
}

impl ChunkWriter for PostgresHost {
    fn write_chunk(&self, id: i64, bytes: &[u8]) -> Result<()> {
        self.write(|storage| storage.write_chunk(id, bytes))
    }

    fn delete_chunks(&self, ids: Range<i64>) -> Result<()> {
        self.write(|storage| storage.delete_chunks(self.snapshot(), ids))
    }
}

impl Queue for PostgresHost {
    fn entries(&self, scope: Scope, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let ids = after.map_or(ALL_ENTRIES, |after| after.saturating_add(1)..ALL_ENTRIES.end);
        self.read_queue(scope, &[ids], limit)
    }

    fn entries_within(&self, ranges: &[Range<EntryId>], limit: usize) -> Result<Vec<Entry>> {
        self.read_queue(Scope::All, ranges, limit)
    }

    fn changes_since(&self, bookmark: Option<&dyn Any>) -> Result<QueueChanges> {
        let (snapshot, horizon) = (self.snapshot(), self.horizon()?);
        let mut changes = queue::changes_since(bookmark, &snapshot, &horizon, self.layout.serial);
        // A view's row also changes with rows that this transaction has not written.
        if self.layout.is_view() {
            changes.locked = 0..0;
        }
        Ok(changes)
    }
}

impl Source for PostgresHost {
    fn scan(&self, visit: RowVisitor<'_>) -> Result<()> {
        if self.layout.is_view() {
            return self.scan_range(&KeyRange::default(), visit);
        }
        self.read(|_, snapshot| source::scan(&self.layout, &snapshot, visit))
    }

    fn fetch(&self, keys: &[Key], visit: RowVisitor<'_>) -> Result<()> {
        if self.layout.is_view() {
            return self.read_view(|view| joined::fetch(view, keys, visit));
        }
        self.read(|_, snapshot| source::fetch(&self.layout, snapshot, keys, visit))
    }

    fn scan_range(&self, range: &KeyRange, visit: RowVisitor<'_>) -> Result<()> {
        if self.layout.is_view() {
            return self.read_view(|view| joined::scan_range(view, range, visit));
        }
        self.read(|_, snapshot| source::scan_range(&self.layout, &snapshot, range, visit))
    }

    fn count_range(&self, range: &KeyRange, limit: u64) -> Result<Stretch> {
        let ranges = Ranges::new(&self.layout)?;
        self.read(|storage, snapshot| {
            let count = || {
                roles::run_seeing_all_as(storage.owner, || ranges.count(range, limit, &snapshot))
            };
            match self.layout.is_view() {
                true => transaction::attempt(count)
                    .map_err(|error| keys_have_failed(&error).unwrap_or(error)),
                false => count(),
            }
        })
    }

    fn key_order(&self) -> String {
        Arena::scratch(|| Ranges::new(&self.layout).map(|ranges| ranges.describe_order()))
            .unwrap_or_default()
    }

    fn resolve(&self, watch: usize, values: &Key, visit: &mut dyn FnMut(Key)) -> Result<()> {
        self.read(|_, snapshot| resolve(&self.layout, &snapshot, (watch, values), visit))
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }
}

impl Visibility for PostgresHost {
    fn hides_rows(&self) -> bool {
        matches!(self.purpose.get(), Purpose::Read { hides_rows: true, .. })
    }

    fn policy(&self) -> Result<Policy> {
        self.read(|_, snapshot| policy::current(&self.layout, &snapshot))
    }

    fn note_fallback(&self, reason: &str) {
        self.fallback.replace(Some(reason.to_owned()));
    }

    fn is_visible(&self, key: &Key) -> Result<bool> {
        self.read(|_, snapshot| source::is_visible(&self.layout, &snapshot, key))
    }

    fn visible_keys(&self, visit: &mut dyn FnMut(Key) -> Result<()>) -> Result<()> {
        self.read(|_, snapshot| source::visible_keys(&self.layout, &snapshot, visit))
    }
}

impl ReadHost for PostgresHost {
    fn check_attached(&self) -> Result<()> {
        self.layout.attached_source().map(drop)
    }

    fn may_read_source(&self) -> Result<bool> {
        if self.layout.problem.is_some() {
            return Ok(false);
        }
        // After TRUNCATE and COPY FREEZE, an older snapshot sees the new rows but nothing of their index.
        let is_stored = |host: &Self| -> Result<bool> {
            Ok(host.manifest()?.is_some() || !host.entries(Scope::All, None, 1)?.is_empty())
        };
        let latest = Self::new(Rc::clone(&self.layout), Snapshot::latest(), Purpose::Prepare);
        if transaction::is_repeatable() && !is_stored(self)? && is_stored(&latest)? {
            return Err(too_old(&self.layout.storage.name));
        }
        Ok(true)
    }

    fn stamp(&self) -> Option<u128> {
        let Purpose::Read { stamp, .. } = self.purpose.get() else { return None };
        // What ignores snapshots, such as TRUNCATE, makes a new layout.
        self.is_settled.then_some(stamp ^ u128::from(self.layout.serial))
    }

    fn manifest(&self) -> Result<Option<Vec<u8>>> {
        self.read(manifest::bytes)
    }

    fn as_owner(&self) -> Option<Rc<dyn ReadHost>> {
        let Purpose::Read { stamp, hides_rows: true } = self.purpose.get() else { return None };
        self.layout.is_view().then(|| {
            let purpose = Purpose::Read { stamp, hides_rows: false };
            Self::new(Rc::clone(&self.layout), self.snapshot(), purpose) as Rc<dyn ReadHost>
        })
    }
}

impl WriteHost for PostgresHost {
    fn publish(&self, bytes: &[u8], consumed: &[EntryId], drained: bool) -> Result<()> {
        assert_eq!(self.purpose.get(), Purpose::Maintain, "publishing needs the upkeep lock");
        self.write(|storage| queue::remove(storage, self.snapshot(), consumed))?;
        let left = if drained { Vec::new() } else { self.entries(Scope::All, None, 1)? };
        let first_left = left.first().map(|entry| entry.id);
        self.write(|storage| manifest::replace(storage, self.snapshot(), bytes, first_left))
    }

    fn enqueue(&self, keys: &[Key]) -> Result<()> {
        let change = |key: &Key| Change::Key { key: key.clone(), bytes: 0 };
        keys.iter().try_for_each(|key| self.write(|storage| queue::push(storage, &change(key))))
    }

    fn keeps_deleted_chunks(&self) -> Result<bool> {
        Ok(vacuum::is_held_back(&self.layout.storage.open(Part::Chunks, Lock::AccessShare)?))
    }

    fn other_writers(&self) -> Option<&dyn OtherWriters> {
        Some(self)
    }
}

impl OtherWriters for PostgresHost {
    fn try_lock(&self) -> Result<bool> {
        // The last holder may have attached a partition that this layout does not have.
        if self.purpose.get() == Purpose::Upkeep
            && self.layout.storage.try_lock()
            && !self.layout.is_stale.get()
        {
            self.renew_snapshot();
            self.purpose.set(Purpose::Maintain);
        }
        Ok(self.purpose.get() == Purpose::Maintain)
    }

    fn pause(&self, time: Duration) -> Result<bool> {
        // With a stale layout `try_lock` never succeeds, and may even have left this holding the lock.
        if self.layout.is_stale.get() {
            return Ok(false);
        }
        transaction::sleep(time);
        self.renew_snapshot();
        Ok(true)
    }

    fn claim(&self, share: u64, waits: bool) -> bool {
        // A transaction that has written may hold what the share's holder will wait for.
        let waits = waits && transaction::id_if_assigned().is_none();
        pg::lock_share(self.layout.storage.state_table, share, waits)
    }

    fn hand_over(&self, batch: &[u8], consumed: &[EntryId]) -> Result<()> {
        self.write(|storage| {
            queue::remove(storage, self.snapshot(), consumed)?;
            queue::push(storage, &Change::Batch(batch.to_vec()))
        })
    }
}

impl Host for PostgresHost {
    fn name(&self) -> String {
        wrappers::index_name(&self.layout.storage.name)
    }

    fn source_name(&self) -> String {
        let Some(Table { schema, name, .. }) = self.layout.members().first() else {
            return self.layout.source_name();
        };
        names::shortest(*schema, name, |schema| Table::named(schema, name).is_some())
    }

    fn allocated_bytes(&self) -> Result<Option<u64>> {
        self.layout.storage.allocated_bytes().map(Some)
    }

    fn is_transient(&self, error: &Error) -> bool {
        transaction::is_transient(error)
    }

    fn attempt(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        transaction::attempt(work)
    }

    fn may_quote_rows(&self) -> bool {
        let is_hidden = |table: &Table| roles::is_under_row_security(table.id, roles::current());
        !self.layout.members().iter().any(is_hidden)
    }

    fn columns(&self) -> Result<Vec<SourceColumn>> {
        let describe = |column: Column| SourceColumn {
            column_type: Codec::new(column.type_id).column_type(),
            name: column.name,
            collation: None,
        };
        Ok(self.layout.attached_source()?.table.columns().into_iter().map(describe).collect())
    }

    fn select(
        &self,
        bounds: Bounds<'_>,
        columns: &[&str],
        visit: ColumnsVisitor<'_>,
    ) -> Result<()> {
        self.read(|_, snapshot| source::select(&self.layout, &snapshot, bounds, columns, visit))
    }
}
