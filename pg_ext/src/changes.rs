//! How a write reaches an index: triggers queue its keys, and its commit does a step of upkeep.

use std::cell::RefCell;
use std::collections::BTreeMap;

use inlay_core::host::Change;
use inlay_core::{Key, Result, Written};
use pgrx::pg_sys::Datum;

use crate::host::{PostgresHost, Purpose};
use crate::pg::call::Call;
use crate::pg::{self, Arena, Lock, Snapshot, Tuple, transaction};
use crate::schema::layout::{Layout, Leaf};
use crate::schema::record::open_source;
use crate::schema::triggers::{AFTER_ROW, BEFORE_TRUNCATE};
use crate::schema::{registry, wrappers};
use crate::storage::queue;
use crate::storage::state::{self, Event};

thread_local! {
    /// What this transaction has queued, by storage.
    static WRITTEN: RefCell<BTreeMap<String, Written>> = const { RefCell::new(BTreeMap::new()) };
}

/// The function of both triggers. Whatever is wrong with the index, the user's write goes through.
pub fn record(call: Call) -> Result<Datum> {
    let firing = call.trigger()?;
    let Some(layout) = firing.argument().and_then(registry::layout) else {
        return Ok(Datum::null());
    };
    let Some(source) = layout.source.as_ref().filter(|source| source.is_certain) else {
        return Ok(Datum::null());
    };
    let leaf = source.leaf(firing.table());
    if firing.is_owners(BEFORE_TRUNCATE) && firing.table() == source.table.id {
        layout.storage.truncate();
    } else if let Some(leaf) = leaf.filter(|_| layout.state.detached.is_none()) {
        if firing.is_owners(AFTER_ROW) && queue_row(&layout, leaf, firing.rows()).is_none() {
            give_up(&layout)?;
        } else if firing.is_owners(BEFORE_TRUNCATE) && !layout.storage.is_blank() {
            requeue(&layout, std::slice::from_ref(leaf))?;
        }
    }
    Ok(Datum::null())
}

/// The function of the trigger that keeps replicated rows out of storage.
pub fn discard(call: Call) -> Result<Datum> {
    call.trigger().map(|_| Datum::null())
}

/// `None` if the change cannot be recorded.
fn queue_row(
    layout: &Layout,
    leaf: &Leaf,
    (old, new): (Option<Tuple<'_>>, Option<Tuple<'_>>),
) -> Option<()> {
    let (key_columns, other_columns) = leaf.numbers.split_at(layout.record.key_length);
    let is_unchanged = |columns: &[i16]| {
        old.zip(new)
            .is_some_and(|(old, new)| columns.iter().all(|&column| old.stores_same(new, column)))
    };
    let keeps_key = is_unchanged(key_columns);
    if keeps_key && is_unchanged(other_columns) {
        return Some(());
    }
    let size = |row: Tuple<'_>| other_columns.iter().map(|&column| row.size(column)).sum();
    let versions =
        [old.filter(|_| !keeps_key).map(|row| (row, 0)), new.map(|row| (row, size(row)))];
    for (row, size) in versions.into_iter().flatten() {
        push(layout, layout.key(&leaf.numbers, row)?, size).ok()?;
    }
    Some(())
}

fn push(layout: &Layout, key: Key, size: usize) -> Result<()> {
    let bytes = u32::try_from(size).unwrap_or(u32::MAX);
    queue::push(&layout.storage, &Change::Key { key, bytes })?;
    WRITTEN.with_borrow_mut(|all| {
        let name = &layout.storage.name;
        let written = match all.get_mut(name) {
            Some(written) => written,
            None => all.entry(name.clone()).or_default(),
        };
        written.rows += 1;
        written.bytes += u64::from(bytes);
    });
    Ok(())
}

/// Marks an index that has missed a change. While none can be queued there is no upkeep, so
/// whoever else holds the lock is doing the same.
fn give_up(layout: &Layout) -> Result<()> {
    if !layout.storage.try_lock() {
        return Ok(());
    }
    let reason = layout.problem.as_deref().unwrap_or("a change could not be queued");
    state::note(&layout.storage, Event::Detached(reason), None)
}

/// Queues every key of partitions that are joining or leaving the table, whose rows no one else
/// can change.
pub fn requeue(layout: &Layout, leaves: &[Leaf]) -> Result<()> {
    let tables = leaves.iter().map(|leaf| open_source(leaf.id)).collect::<Result<Vec<_>>>()?;
    let has_rows = tables.iter().any(|table| !table.is_blank());
    state::note(&layout.storage, if has_rows { Event::RowsMoved } else { Event::Grown }, None)?;
    if layout.state.detached.is_some() {
        return Ok(());
    }
    let (snapshot, mut arena) = (Snapshot::latest(), Arena::new());
    let mut has_missed = false;
    for (leaf, table) in leaves.iter().zip(&tables).filter(|(_, table)| table.is_heap()) {
        snapshot.activate(|| {
            pg::scan_table(table, snapshot.clone(), |row| {
                has_missed |= arena.run(|| queue_row(layout, leaf, (None, Some(row)))).is_none();
                Ok(())
            })
        })?;
    }
    if has_missed { give_up(layout) } else { Ok(()) }
}

/// Upkeep never fails the commit and never waits: what it leaves stays in the queue, where
/// searches read it and the next commit finds it.
pub fn before_commit() {
    for (storage, written) in WRITTEN.take() {
        let outcome = transaction::attempt(|| pg::without_waiting(|| upkeep(&storage, written)));
        if let Err(error) = outcome {
            let name =
                transaction::attempt(|| Ok(pg::without_waiting(|| wrappers::index_name(&storage))));
            pgrx::log!("Inlay left the upkeep of {} for later: {error}", name.unwrap_or(storage));
        }
    }
}

fn upkeep(storage: &str, written: Written) -> Result<()> {
    // Partitions are locked only when they are read, which most commits never do.
    let layout = loop {
        let Some(layout) = registry::layout(storage).filter(|layout| layout.problem.is_none())
        else {
            return Ok(());
        };
        pg::lock(layout.members()[0].id, Lock::AccessShare);
        if !layout.is_stale.get() {
            break layout;
        }
    };
    transaction::next_command();
    let snapshot = Snapshot::latest();
    snapshot.activate(|| {
        PostgresHost::new(layout, snapshot.clone(), Purpose::Upkeep).open()?.upkeep(written)
    })
}

pub fn after_transaction() {
    WRITTEN.take();
}
