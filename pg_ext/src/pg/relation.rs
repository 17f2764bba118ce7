//! Locks, and open tables.

use std::cell::Cell;
use std::ptr::null_mut;

use inlay_core::Error;
use pgrx::{PgList, pg_sys};

use super::memory::is_abandoned;
use super::scalar::attribute;
use super::snapshot::widener;
use super::{Code, Oid, Scalar, Tuple, error, list, node_as, raise, roles, transaction};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Lock {
    AccessShare = pg_sys::AccessShareLock,
    RowExclusive = pg_sys::RowExclusiveLock,
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock,
    Exclusive = pg_sys::ExclusiveLock,
    AccessExclusive = pg_sys::AccessExclusiveLock,
}

thread_local! {
    static WAITS: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` with every [`lock`] raising an error rather than waiting.
pub fn without_waiting<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            WAITS.set(self.0);
        }
    }
    let _restore = Restore(WAITS.replace(false));
    work()
}

/// Locks a relation until the transaction ends, and takes in what others have changed in the
/// catalogue meanwhile.
pub fn lock(relation: Oid, mode: Lock) {
    if WAITS.get() {
        // SAFETY: any id can be locked.
        unsafe { pg_sys::LockRelationOid(relation, mode as i32) };
    } else if !try_lock(relation, mode) {
        raise(error(Code::ERRCODE_LOCK_NOT_AVAILABLE, "another transaction has locked a table"));
    }
}

/// Locks all of these relations. Writers take them in any order, so where `mode` holds those up,
/// this never waits for one while it holds another.
pub fn lock_all(relations: &[Oid], mode: Lock) {
    if relations.len() < 2 || mode == Lock::AccessShare {
        return relations.iter().for_each(|&relation| lock(relation, mode));
    }
    let mut awaited = relations[0];
    loop {
        let mut busy = None;
        let outcome = transaction::attempt(|| {
            lock(awaited, mode);
            busy = relations.iter().copied().find(|&relation| !try_lock(relation, mode));
            // Failing gives the locks back.
            busy.map_or(Ok(()), |_| Err(Error::Interrupted))
        });
        match busy {
            Some(relation) => awaited = relation,
            None => return outcome.unwrap_or_else(|error| raise(error)),
        }
        super::check_interrupt();
    }
}

pub fn try_lock(relation: Oid, mode: Lock) -> bool {
    // SAFETY: any id can be locked.
    unsafe { pg_sys::ConditionalLockRelationOid(relation, mode as i32) }
}

/// Locks all of these relations, or none. A request that waits holds up all later ones, so this
/// first looks for a free moment, and then waits only briefly.
pub fn lock_politely(relations: &[Oid], mode: Lock) -> bool {
    let lock_all = || {
        relations.iter().for_each(|&relation| lock(relation, mode));
        Ok(())
    };
    let is_free = |_| {
        super::check_interrupt();
        let is_locked = transaction::attempt(|| without_waiting(lock_all)).is_ok();
        if !is_locked {
            std::thread::sleep(std::time::Duration::from_millis(4));
        }
        is_locked
    };
    let wait = || {
        roles::set(c"lock_timeout", c"100ms");
        lock_all()
    };
    if (0..100).any(is_free) {
        return true;
    }
    match transaction::attempt(|| roles::run_as(roles::current(), wait)) {
        Err(error @ Error::Host { code, .. }) if code == Code::ERRCODE_QUERY_CANCELED as i32 => {
            raise(error)
        }
        outcome => outcome.is_ok(),
    }
}

/// Takes a numbered lock of a relation's until the transaction ends. It shows in `pg_locks` as
/// `userlock`, which no advisory lock can meet.
pub fn lock_share(relation: Oid, number: u64, waits: bool) -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field1: transaction::database_identity().1,
        locktag_field2: relation.to_u32(),
        locktag_field3: number as u32,
        locktag_field4: (number >> 32) as u16,
        locktag_type: pg_sys::LockTagType::LOCKTAG_USERLOCK as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
    };
    // SAFETY: any tag can be locked.
    let outcome = unsafe { pg_sys::LockAcquire(&tag, Lock::Exclusive as i32, false, !waits) };
    outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
}

/// An open table or index, and the lock to release as it closes.
pub struct Relation(pub(super) pg_sys::Relation, pg_sys::LOCKMODE);

impl Relation {
    /// Keeps the lock until the transaction ends. `None` if the relation has been dropped.
    pub fn open(id: Oid, mode: Lock) -> Option<Self> {
        lock(id, mode);
        // SAFETY: the relation is locked.
        let relation = unsafe { pg_sys::try_relation_open(id, pg_sys::NoLock as i32) };
        (!relation.is_null()).then(|| Self(relation, pg_sys::NoLock as i32))
    }

    /// Opens for reading, and keeps the lock no longer than that.
    pub fn open_briefly(id: Oid) -> Option<Self> {
        let mut relation = Self::open(id, Lock::AccessShare)?;
        relation.1 = Lock::AccessShare as i32;
        Some(relation)
    }

    pub(super) fn data(&self) -> &pg_sys::RelationData {
        // SAFETY: an open relation stays in the cache, at the same address.
        unsafe { &*self.0 }
    }

    pub(super) fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: every relation has its row of pg_class.
        unsafe { &*self.data().rd_rel }
    }

    pub fn id(&self) -> Oid {
        self.data().rd_id
    }

    pub fn is_heap(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_RELATION
            && self.class().relam == pg_sys::HEAP_TABLE_AM_OID
    }

    pub(super) fn column_count(&self) -> i16 {
        self.class().relnatts
    }

    pub(super) fn column(&self, number: i16) -> Option<&pg_sys::FormData_pg_attribute> {
        // SAFETY: an open relation keeps its descriptor.
        unsafe { attribute(self.data().rd_att, number) }
    }

    /// Whether this is a plain table with columns of exactly these types.
    pub fn has_shape(&self, types: &[Oid]) -> bool {
        let has_type = |(&id, number)| self.column(number).is_some_and(|c| c.atttypid == id);
        self.is_heap()
            && self.column_count() as usize == types.len()
            && types.iter().zip(1..).all(has_type)
    }

    /// Whether the table has no row that any snapshot could see.
    pub fn is_blank(&self) -> bool {
        self.is_heap() && self.bytes() == 0
    }

    /// The size of a heap's rows on disk, the dead ones and the free space included.
    pub fn bytes(&self) -> u64 {
        assert!(self.is_heap());
        let fork = pg_sys::ForkNumber::MAIN_FORKNUM;
        // SAFETY: a heap has storage.
        let blocks = unsafe { pg_sys::RelationGetNumberOfBlocksInFork(self.0, fork) };
        u64::from(blocks) * u64::from(pg_sys::BLCKSZ)
    }

    /// Whether a running statement has it open too.
    pub fn is_in_use(&self) -> bool {
        self.data().rd_refcnt > 1
    }

    /// `VACUUM` keeps the rows that this transaction or a later one has deleted.
    pub fn oldest_needed_transaction(&self) -> u64 {
        // SAFETY: the relation is open.
        widener()(unsafe { pg_sys::GetOldestNonRemovableTransactionId(self.0) })
    }

    /// Whether a transaction that has ended, and that wrote to this table, is known to have failed.
    pub fn was_rolled_back(&self, transaction: u64) -> bool {
        // The server forgets how transactions ended once their rows are frozen.
        let is_remembered = transaction >= widener()(self.class().relfrozenxid);
        // SAFETY: the commit log has this transaction.
        is_remembered && !unsafe { pg_sys::TransactionIdDidCommit((transaction as u32).into()) }
    }

    /// A column's default, if that is a constant of type text.
    pub fn default_text(&self, column: i16) -> Option<String> {
        self.column(column)?;
        // SAFETY: the column exists, and a constant holds a datum of its type.
        unsafe {
            let default = pg_sys::build_column_default(self.0, column.into());
            let constant = node_as::<pg_sys::Const>(default, pg_sys::NodeTag::T_Const)?;
            let value = Scalar::new(constant.constvalue, constant.consttype);
            if constant.constisnull { None } else { value.as_string() }
        }
    }

    pub fn primary_key(&self) -> Option<Oid> {
        if !self.data().rd_indexvalid {
            self.indexes();
        }
        Some(self.data().rd_pkindex).filter(|&id| id != Oid::INVALID)
    }

    fn indexes(&self) -> Vec<Oid> {
        // SAFETY: the server returns a list of ids.
        unsafe { PgList::<()>::from_pg(pg_sys::RelationGetIndexList(self.0)) }.iter_oid().collect()
    }

    /// For a live B-tree on plain columns: their numbers in the table.
    pub(super) fn btree_columns(&self) -> Option<&[i16]> {
        // SAFETY: `rd_index` is null, or the index's row of pg_index with `indnatts` numbers.
        unsafe {
            let index = self.data().rd_index.as_ref()?;
            let columns = index.indkey.values.as_slice(index.indnatts as usize);
            let is_btree = self.class().relam == pg_sys::BTREE_AM_OID
                && self.class().relkind as u8 == pg_sys::RELKIND_INDEX;
            let is_live = index.indisready && index.indislive;
            (is_btree && is_live && columns.iter().all(|&c| c > 0)).then_some(columns)
        }
    }

    /// Adds a row, firing no trigger and hiding it from logical replication.
    pub fn insert(&self, row: &[Option<Scalar<'_>>]) {
        let fits = |(value, number): (&Option<Scalar<'_>>, i16)| {
            self.column(number).is_some_and(|c| value.is_none_or(|v| v.type_id() == c.atttypid))
        };
        assert!(self.is_heap() && row.len() == self.column_count() as usize);
        assert!(row.iter().zip(1..).all(fits));
        let split = |value: Option<Scalar<'_>>| {
            (value.map_or(pg_sys::Datum::null(), Scalar::datum), value.is_none())
        };
        let (mut datums, mut nulls): (Vec<_>, Vec<_>) = row.iter().copied().map(split).unzip();
        // SAFETY: the row has the table's shape, and the table is a heap.
        let tuple = unsafe {
            let descriptor = self.data().rd_att;
            let tuple =
                pg_sys::heap_form_tuple(descriptor, datums.as_mut_ptr(), nulls.as_mut_ptr());
            let options = pg_sys::HEAP_INSERT_NO_LOGICAL as i32;
            pg_sys::heap_insert(
                self.0,
                tuple,
                pg_sys::GetCurrentCommandId(true),
                options,
                null_mut(),
            );
            tuple
        };
        // There is a second index while REINDEX CONCURRENTLY runs.
        for index in self.indexes().into_iter().filter_map(|id| Self::open(id, Lock::RowExclusive))
        {
            let Some(columns) = index.btree_columns() else { continue };
            let (mut datums, mut nulls): (Vec<_>, Vec<_>) =
                columns.iter().map(|&column| split(row[column as usize - 1])).unzip();
            let check = if Some(index.id()) == self.primary_key() {
                pg_sys::IndexUniqueCheck::UNIQUE_CHECK_YES
            } else {
                pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO
            };
            // SAFETY: the values are those of the index's columns. A B-tree needs no IndexInfo.
            unsafe {
                let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_mut_ptr());
                let place = &raw mut (*tuple).t_self;
                pg_sys::index_insert(
                    index.0,
                    datums,
                    nulls,
                    place,
                    self.0,
                    check,
                    false,
                    null_mut(),
                );
            }
        }
    }

    /// Deletes a row that a scan of this table found.
    pub fn delete(&self, row: Tuple<'_>) {
        // SAFETY: the slot holds a row of this heap, so its address is valid.
        unsafe {
            assert!(self.is_heap() && (*row.slot).tts_tableOid == self.id());
            let mut place = (*row.slot).tts_tid;
            pg_sys::simple_heap_delete(self.0, &mut place);
        }
    }

    /// Empties a table locked in `AccessExclusive` mode, hiding that from logical replication.
    pub fn truncate(&self) {
        assert!(self.is_heap());
        // SAFETY: the table is an open heap, and the check refuses one that is being scanned.
        unsafe {
            pg_sys::CheckTableNotInUse(self.0, c"TRUNCATE".as_ptr());
            pg_sys::ExecuteTruncateGuts(
                list([self.0]),
                pg_sys::lappend_oid(null_mut(), self.id()),
                null_mut(),
                pg_sys::DropBehavior::DROP_RESTRICT,
                false,
                #[cfg(not(feature = "pg15"))]
                false,
            );
        }
    }

    /// Has every connection forget what it knows of the table, once this transaction commits.
    pub fn invalidate(&self) {
        // SAFETY: the relation exists.
        unsafe { pg_sys::CacheInvalidateRelcacheByRelid(self.id()) };
    }
}

impl Drop for Relation {
    fn drop(&mut self) {
        if !is_abandoned() {
            // SAFETY: the relation is open, and is closed once.
            unsafe { pg_sys::relation_close(self.0, self.1) };
        }
    }
}
