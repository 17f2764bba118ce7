//! The manifest: one live row, replaced by a row of the next version. The newest is at the end of
//! the index, so the dead ones cost a reader nothing.

use std::rc::Rc;

use inlay_core::Result;
use inlay_core::host::EntryId;

use super::horizon::Ids;
use super::{Part, Storage, queue};
use crate::pg::{Direction, Lock, Oid, Scalar, Snapshot, Tuple};

const VERSION: i16 = 1;
const HORIZON: i16 = 2;
const BYTES: i16 = 3;

fn newest<T>(
    storage: &Storage,
    snapshot: Rc<Snapshot>,
    read: impl FnOnce(Tuple<'_>) -> Option<T>,
) -> Result<Option<T>> {
    let table = storage.open(Part::Manifest, Lock::AccessShare)?;
    let mut scan = storage.scan((Part::Manifest, table), &[], snapshot)?;
    scan.seek(&[], Direction::Backward)?;
    Ok(scan.current().and_then(read))
}

pub fn bytes(storage: &Storage, snapshot: Rc<Snapshot>) -> Result<Option<Vec<u8>>> {
    newest(storage, snapshot, |row| Some(row.get(BYTES)?.as_bytes()?.to_vec()))
}

pub fn version(storage: &Storage, snapshot: Rc<Snapshot>) -> Result<Option<i64>> {
    newest(storage, snapshot, |row| row.get(VERSION)?.as_integer())
}

pub(super) fn horizon(storage: &Storage, snapshot: Rc<Snapshot>) -> Result<Option<Ids>> {
    newest(storage, snapshot, |row| horizon_in(storage, row))
}

fn horizon_in(storage: &Storage, row: Tuple<'_>) -> Option<Ids> {
    Ids::from_bytes(row.get(HORIZON)?.as_bytes()?, queue_id(storage))
}

/// Needs the upkeep lock. `first_left` is the first entry that `snapshot` sees in the queue.
pub fn replace(
    storage: &Storage,
    snapshot: Rc<Snapshot>,
    bytes: &[u8],
    first_left: Option<EntryId>,
) -> Result<()> {
    let mut version = 0;
    let mut horizon = None;
    let table = storage.open(Part::Manifest, Lock::RowExclusive)?;
    let mut scan = storage.scan((Part::Manifest, table), &[], Rc::clone(&snapshot))?;
    scan.each(&[], Direction::Backward, |table, row| {
        version = row.get(VERSION).and_then(Scalar::as_integer).unwrap_or(0);
        horizon = horizon_in(storage, row);
        table.delete(row);
        Ok(false)
    })?;
    let unseen = Ids::after_draining(&snapshot, queue::next_id());
    let horizon = match first_left {
        Some(first) => horizon.map(|ids| ids.without(&Ids::within(0..first).without(&unseen))),
        None => Some(unseen),
    };
    let horizon = horizon.map(|ids| ids.to_bytes(queue_id(storage)));
    storage.open(Part::Manifest, Lock::RowExclusive)?.insert(&[
        Some(Scalar::bigint(version.saturating_add(1))),
        horizon.as_deref().map(Scalar::bytea),
        Some(Scalar::bytea(bytes)),
    ]);
    Ok(())
}

fn queue_id(storage: &Storage) -> Oid {
    storage.table(Part::Queue).map_or(Oid::INVALID, |table| table.id)
}
