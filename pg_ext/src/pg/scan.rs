//! Reads tables through their access methods, with no planner, privileges or row-level security.

use std::ptr::null_mut;
use std::rc::Rc;

use inlay_core::Result;
use pgrx::pg_sys;

use super::memory::{is_abandoned, within};
use super::{Code, Oid, Relation, Scalar, Snapshot, Tuple, check_interrupt, error};

/// Whether a read counts in the conflicts between `SERIALIZABLE` transactions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Tracked,
    Untracked,
}

/// A slot, and the rule for which rows belong in it.
struct Receiver {
    slot: *mut pg_sys::TupleTableSlot,
    snapshot: Rc<Snapshot>,
    /// The server takes predicate locks only for MVCC snapshots. So an untracked scan asks for
    /// every version of each row, and checks which are visible.
    checks_visibility: bool,
}

impl Receiver {
    fn new(table: &Relation, snapshot: Rc<Snapshot>, reading: Reading) -> Self {
        assert!(table.is_heap());
        let checks_visibility =
            reading == Reading::Untracked && super::transaction::is_serializable();
        // SAFETY: the table is an open heap.
        let slot = unsafe { pg_sys::table_slot_create(table.0, null_mut()) };
        Self { slot, snapshot, checks_visibility }
    }

    fn scan_snapshot(&self) -> pg_sys::Snapshot {
        if self.checks_visibility {
            &raw mut pg_sys::SnapshotAnyData
        } else {
            self.snapshot.as_ptr()
        }
    }

    /// # Safety
    /// The slot holds a row of `table`.
    unsafe fn is_visible(&self, table: &Relation, snapshot: &Snapshot) -> bool {
        // SAFETY: the caller's promise.
        unsafe { pg_sys::table_tuple_satisfies_snapshot(table.0, self.slot, snapshot.as_ptr()) }
    }

    /// # Safety
    /// The slot holds a row of `table`.
    unsafe fn accepts(&self, table: &Relation) -> bool {
        check_interrupt();
        // SAFETY: the caller's promise.
        !self.checks_visibility || unsafe { self.is_visible(table, &self.snapshot) }
    }

    /// Calls `step` with each row of a sequential scan in the slot, until it gives false.
    fn scan(&self, table: &Relation, mut step: impl FnMut() -> Result<bool>) -> Result<bool> {
        let forward = pg_sys::ScanDirection::ForwardScanDirection;
        let mut outcome = Ok(true);
        // SAFETY: the table, the slot and the snapshot outlive the scan.
        unsafe {
            // Starting at the first page gives rows roughly in key order, which builds fastest.
            let snapshot = self.scan_snapshot();
            let scan = pg_sys::table_beginscan_strat(table.0, snapshot, 0, null_mut(), true, false);
            while outcome == Ok(true) && pg_sys::table_scan_getnextslot(scan, forward, self.slot) {
                outcome = step();
            }
            pg_sys::table_endscan(scan);
        }
        outcome
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if !is_abandoned() {
            // SAFETY: the slot is ours.
            unsafe { pg_sys::ExecDropSingleTupleTableSlot(self.slot) };
        }
    }
}

/// Visits every row of a table, untracked.
pub fn scan_table(
    table: &Relation,
    snapshot: Rc<Snapshot>,
    mut visit: impl FnMut(Tuple<'_>) -> Result<()>,
) -> Result<()> {
    let receiver = Receiver::new(table, snapshot, Reading::Untracked);
    receiver.scan(table, || {
        // SAFETY: the slot holds a row of the table until the next step.
        if let Some(row) = unsafe { receiver.accepts(table).then(|| Tuple::new(receiver.slot)) } {
            visit(row)?;
        }
        Ok(true)
    })?;
    Ok(())
}

/// Whether two snapshots see the same rows of a table.
pub fn sees_same_rows(table: &Relation, one: Rc<Snapshot>, other: &Snapshot) -> Result<bool> {
    let mut receiver = Receiver::new(table, one, Reading::Untracked);
    receiver.checks_visibility = true;
    // SAFETY: the slot holds a row of the table during each step.
    receiver
        .scan(table, || unsafe { Ok(receiver.accepts(table) == receiver.is_visible(table, other)) })
}

#[derive(Debug, Clone, Copy)]
#[repr(u32)]
pub enum Compare {
    Less = pg_sys::BTLessStrategyNumber,
    Equal = pg_sys::BTEqualStrategyNumber,
    AtLeast = pg_sys::BTGreaterEqualStrategyNumber,
}

#[derive(Debug, Clone, Copy)]
#[repr(i32)]
pub enum Direction {
    Forward = pg_sys::ScanDirection::ForwardScanDirection,
    Backward = pg_sys::ScanDirection::BackwardScanDirection,
}

/// A scan of a B-tree that can be repeated with other values. It must not outlive the memory
/// context in which it was made.
pub struct IndexScan {
    scan: pg_sys::IndexScanDesc,
    keys: Vec<pg_sys::ScanKeyData>,
    key_types: Vec<Oid>,
    context: pg_sys::MemoryContext,
    holds_row: bool,
    receiver: Receiver,
    _index: Relation,
    table: Relation,
}

impl IndexScan {
    /// `conditions` name columns by their number in the table, and come in the index's order.
    pub fn new(
        table: Relation,
        index: Oid,
        conditions: &[(i16, Compare)],
        snapshot: Rc<Snapshot>,
        reading: Reading,
    ) -> Result<Self> {
        let unusable = || {
            let message = "an index that Inlay reads has just changed; try again";
            error(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        };
        let index = Relation::open_briefly(index).ok_or_else(unusable)?;
        let columns = index.btree_columns().ok_or_else(unusable)?;
        // SAFETY: a B-tree has its row of pg_index.
        let definition = unsafe { &*index.data().rd_index };
        let key_columns = &columns[..definition.indnkeyatts as usize];
        assert_eq!(definition.indrelid, table.id());
        let (mut keys, mut key_types) = (Vec::new(), Vec::new());
        for &(column, compare) in conditions {
            let position = key_columns.iter().position(|&c| c == column).ok_or_else(unusable)?;
            key_types.push(table.column(column).ok_or_else(unusable)?.atttypid);
            // SAFETY: the position is that of a key column.
            keys.push(unsafe { scan_key(&index, position, compare) });
        }
        let receiver = Receiver::new(&table, snapshot, reading);
        // SAFETY: the index is the table's, and the struct keeps all that the scan points to.
        let (scan, context) = unsafe {
            let scan = pg_sys::index_beginscan(
                table.0,
                index.0,
                receiver.scan_snapshot(),
                #[cfg(feature = "pg18")]
                null_mut(),
                keys.len() as i32,
                0,
            );
            (scan, pg_sys::CurrentMemoryContext)
        };
        Ok(Self {
            scan,
            keys,
            key_types,
            context,
            holds_row: false,
            receiver,
            _index: index,
            table,
        })
    }

    /// Visits the rows that meet the conditions with these values, until `visit` gives false.
    /// The last one visited stays as [`IndexScan::current`] if it does.
    pub fn each(
        &mut self,
        values: &[Scalar<'_>],
        direction: Direction,
        visit: impl FnMut(&Relation, Tuple<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.each_or_hidden(values, direction, visit, |_, _| true)
    }

    /// Like [`IndexScan::each`], but also ends when `pass` gives false for an entry whose row the
    /// snapshot cannot see. It gets the entry's first column.
    pub fn each_or_hidden(
        &mut self,
        values: &[Scalar<'_>],
        direction: Direction,
        mut visit: impl FnMut(&Relation, Tuple<'_>) -> Result<bool>,
        mut pass: impl FnMut(&Relation, Option<Scalar<'_>>) -> bool,
    ) -> Result<()> {
        assert!(values.iter().map(|value| value.type_id()).eq(self.key_types.iter().copied()));
        for (key, value) in self.keys.iter_mut().zip(values) {
            key.sk_argument = value.datum();
        }
        let (scan, slot, context) = (self.scan, self.receiver.slot, self.context);
        let (keys, count) = (self.keys.as_mut_ptr(), self.keys.len() as i32);
        self.holds_row = false;
        // SAFETY: the values have their columns' types, and outlive this pass. The scan allocates
        // as it goes, so it runs in the context that it lives in.
        unsafe {
            within(context, || pg_sys::index_rescan(scan, keys, count, null_mut(), 0));
            while !within(context, || pg_sys::index_getnext_tid(scan, direction as i32)).is_null() {
                let is_visible = loop {
                    if !within(context, || pg_sys::index_fetch_heap(scan, slot)) {
                        break false;
                    } else if self.receiver.accepts(&self.table) {
                        break true;
                    } else if !(*scan).xs_heap_continue {
                        break false;
                    }
                };
                self.holds_row = is_visible && !visit(&self.table, Tuple::new(slot))?;
                if self.holds_row || !(is_visible || pass(&self.table, self.entry_key())) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Has [`IndexScan::each_or_hidden`] give the keys of hidden entries, which is not free.
    pub fn with_keys(self) -> Self {
        // SAFETY: a B-tree can return its entries, and reads this flag as a pass starts.
        unsafe { (*self.scan).xs_want_itup = true };
        self
    }

    /// # Safety
    /// The scan is on an entry.
    unsafe fn entry_key(&self) -> Option<Scalar<'_>> {
        const COLUMNS: usize = pg_sys::INDEX_MAX_KEYS as usize;
        // SAFETY: the caller's promise; an entry has at most `COLUMNS` columns.
        unsafe {
            let scan = Some(&*self.scan).filter(|scan| scan.xs_want_itup)?;
            let (mut datums, mut nulls) = ([pg_sys::Datum::null(); COLUMNS], [true; COLUMNS]);
            pg_sys::index_deform_tuple(
                scan.xs_itup,
                scan.xs_itupdesc,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            let type_id = super::scalar::attribute(scan.xs_itupdesc, 1)?.atttypid;
            (!nulls[0]).then(|| Scalar::new(datums[0], type_id))
        }
    }

    /// Moves to the first row that meets the conditions, if there is one.
    pub fn seek(&mut self, values: &[Scalar<'_>], direction: Direction) -> Result<bool> {
        self.each(values, direction, |_, _| Ok(false))?;
        Ok(self.holds_row)
    }

    pub fn current(&self) -> Option<Tuple<'_>> {
        // SAFETY: the slot keeps its row until the next pass, which needs `&mut self`.
        self.holds_row.then(|| unsafe { Tuple::new(self.receiver.slot) })
    }
}

impl Drop for IndexScan {
    fn drop(&mut self) {
        if !is_abandoned() {
            // SAFETY: the scan is ours, and its relations are still open.
            unsafe { pg_sys::index_endscan(self.scan) };
        }
    }
}

/// # Safety
/// `index` is a B-tree with a key column at `position`.
unsafe fn scan_key(index: &Relation, position: usize, compare: Compare) -> pg_sys::ScanKeyData {
    let (index, mut key) = (index.data(), pg_sys::ScanKeyData::default());
    // SAFETY: the caller's promise: each of these arrays has an element for every key column.
    unsafe {
        let (family, input) = (*index.rd_opfamily.add(position), *index.rd_opcintype.add(position));
        let operator = pg_sys::get_opfamily_member(family, input, input, compare as i16);
        pg_sys::ScanKeyEntryInitialize(
            &mut key,
            0,
            position as i16 + 1,
            compare as u16,
            Oid::INVALID,
            *index.rd_indcollation.add(position),
            pg_sys::get_opcode(operator),
            pg_sys::Datum::null(),
        );
    }
    key
}
