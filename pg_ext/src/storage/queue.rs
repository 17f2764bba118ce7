//! The queue of changed keys. Writers only append to it, so they never wait for each other.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use inlay_core::host::{Change, Entry, EntryId, Scope};
use inlay_core::{Error, Key, Result};

use super::horizon::{Ids, ids_of, transaction_of};
use super::{IN_RANGE, Part, Storage, manifest};
use crate::pg::{Direction, Lock, Relation, Scalar, Snapshot, Tuple, transaction};

const ID: i16 = 1;
const KEY: i16 = 2;
/// NULL in a batch. For a watched table, minus one, less the number of the watch.
const SIZE: i16 = 3;

thread_local! {
    /// The low half of an id. It starts at random because a restored dump, or a crash, can leave
    /// the id of a transaction to be used again.
    static SEQUENCE: Cell<u64> = Cell::new(RandomState::new().hash_one(std::process::id()) >> 1);
}

pub(super) fn next_id() -> EntryId {
    ids_of(transaction::id()).start + EntryId::from(SEQUENCE.get())
}

pub fn push(storage: &Storage, change: &Change) -> Result<()> {
    let (bytes, size) = match change {
        Change::Key { key, bytes } => (key.as_bytes(), Some(Scalar::bigint((*bytes).into()))),
        Change::Watched { watch, values } => {
            (values.as_bytes(), Some(Scalar::bigint(-1 - *watch as i64)))
        }
        Change::Batch(batch) => (batch.as_slice(), None),
    };
    let table = storage.open(Part::Queue, Lock::RowExclusive)?;
    let id = next_id();
    SEQUENCE.set(SEQUENCE.get() + 1);
    table.insert(&[Some(Scalar::uuid(id)), Some(Scalar::bytea(bytes)), size]);
    Ok(())
}

pub fn entries(
    storage: &Storage,
    snapshot: Rc<Snapshot>,
    scope: Scope,
    after: Option<EntryId>,
    limit: usize,
) -> Result<Vec<Entry>> {
    let own = transaction::id_if_assigned();
    let horizon =
        if scope == Scope::Own { None } else { manifest::horizon(storage, Rc::clone(&snapshot))? };
    let live = match (&horizon, scope) {
        (Some(horizon), _) => horizon.visible_to(&snapshot),
        (None, Scope::Own) => Ids::of(own.map(ids_of)),
        (None, _) => Ids::within(0..EntryId::MAX),
    };
    let mut ranges = live.without(&Ids::of(after.map(|after| 0..after.saturating_add(1)))).0;
    let mut entries = Vec::new();
    if ranges.is_empty() {
        return Ok(entries);
    }
    let table = storage.open(Part::Queue, Lock::AccessShare)?;
    let mut scan = storage.scan((Part::Queue, table), &IN_RANGE, snapshot)?.with_keys();
    ranges.reverse();
    while let Some(range) = ranges.pop().filter(|_| entries.len() < limit) {
        let visit = |_: &Relation, row: Tuple<'_>| {
            let is_batch = row.get(SIZE).is_none();
            if scope == Scope::All || is_batch == (scope == Scope::Batches) {
                let malformed = || Error::Damaged("a malformed entry in the queue".into());
                entries.push(read(row).ok_or_else(malformed)?);
            }
            Ok(entries.len() < limit)
        };
        // One step passes all the entries of a large write that failed. Without a horizon, ids
        // may be those of another cluster.
        let pass = |table: &Relation, id: Option<Scalar<'_>>| {
            let writer = id.and_then(Scalar::as_uuid).map(transaction_of);
            let failed = writer.filter(|&writer| {
                horizon.is_some() && Some(writer) != own && table.was_rolled_back(writer)
            });
            ranges.extend(failed.map(|writer| ids_of(writer).end..range.end));
            failed.is_none()
        };
        scan.each_or_hidden(
            &[range.start, range.end].map(Scalar::uuid),
            Direction::Forward,
            visit,
            pass,
        )?;
    }
    Ok(entries)
}

fn read(row: Tuple<'_>) -> Option<Entry> {
    let stored = row.get(KEY)?.as_bytes()?;
    let change = match row.get(SIZE) {
        Some(size) => match (Key::from_bytes(stored), size.as_integer()?) {
            (key, bytes @ 0..) => Change::Key { key, bytes: bytes as u32 },
            (values, watch) => Change::Watched { watch: (-1 - watch) as usize, values },
        },
        None => Change::Batch(stored.to_vec()),
    };
    Some(Entry { id: row.get(ID)?.as_uuid()?, change })
}

pub fn remove(storage: &Storage, snapshot: Rc<Snapshot>, ids: &[EntryId]) -> Result<()> {
    let table = storage.open(Part::Queue, Lock::RowExclusive)?;
    let mut scan = storage.scan((Part::Queue, table), &IN_RANGE, snapshot)?;
    // The ids of one transaction are consecutive, so they make one range.
    for range in Ids::of(ids.iter().map(|&id| id..id.saturating_add(1))).0 {
        scan.each(
            &[range.start, range.end].map(Scalar::uuid),
            Direction::Forward,
            |table, row| {
                table.delete(row);
                Ok(true)
            },
        )?;
    }
    Ok(())
}
