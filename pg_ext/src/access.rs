//! Opens an index: checks privileges, takes locks, and chooses a snapshot that it can answer.

use std::cell::RefCell;
use std::rc::Rc;

use inlay_core::host::Access;
use inlay_core::{Error, Result};

use crate::host::{PostgresHost, Purpose, too_old};
use crate::pg::{self, Code, Lock, Oid, Snapshot, catalog, roles, sql, transaction};
use crate::schema::layout::{Layout, Source};
use crate::schema::record::open_source;
use crate::schema::watching::Behind;
use crate::schema::wrappers::{self, Wrapper};
use crate::schema::{install, registry};
use crate::storage::{Part, manifest, state};

thread_local! {
    /// The indexes that this transaction has built from rows that its own snapshot cannot see.
    static AHEAD_OF_SNAPSHOT: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn after_transaction() {
    AHEAD_OF_SNAPSHOT.take();
}

/// Notes that an index holds rows that this transaction's snapshot may not see.
pub fn mark_ahead(storage: &str) {
    AHEAD_OF_SNAPSHOT.with_borrow_mut(|ahead| ahead.push(storage.to_owned()));
}

fn missing(storage: &str) -> Error {
    Error::Lost(wrappers::index_name(storage))
}

fn denied(message: String) -> Error {
    pg::error(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
}

pub fn require_owner(owner: Oid, object: impl FnOnce() -> String) -> Result<()> {
    if roles::acts_as(owner) {
        Ok(())
    } else {
        Err(denied(format!("must be owner of {}", object())))
    }
}

/// An index's readers are those who may select its columns. With no table to ask, those who may
/// read its storage.
pub fn check_reader(layout: &Layout) -> Result<()> {
    if layout.storage.table(Part::Queue).is_some_and(|t| t.is_unlogged())
        && transaction::is_on_standby()
    {
        let message =
            "an index on an unlogged table cannot be read on a standby; search the primary";
        return Err(pg::error(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message));
    }
    // A table that is only likely to be the source comes with a problem, which is all that is told.
    match layout.source.as_ref().filter(|source| source.is_certain || layout.problem.is_some()) {
        Some(source) if roles::may_select(source.table.id, &source.numbers) => {
            let is_sure = layout.problem.is_some()
                || source.behind.as_ref().is_none_or(Behind::needs_no_more);
            if is_sure { Ok(()) } else { try_selecting(layout, source) }
        }
        Some(source) if layout.problem.is_none() => Err(denied(format!(
            "permission denied for table {}; searching it needs SELECT on its key and indexed columns",
            source.table.sql_name()
        ))),
        _ if roles::acts_as(layout.storage.owner) => Ok(()),
        _ if roles::may_select(layout.storage.state_table, &[None]) => Ok(()),
        _ => layout.attached_source().map(drop),
    }
}

/// Lets the server judge what a view asks of its readers.
fn try_selecting(layout: &Layout, source: &Source) -> Result<()> {
    let columns: Vec<_> =
        layout.record.columns.iter().map(|column| sql::identifier(&column.name)).collect();
    let query = format!("SELECT {} FROM {} LIMIT 0", columns.join(", "), source.table.sql_name());
    transaction::attempt(|| sql::each_row(&query, &Snapshot::active(), |_| Ok(())))
}

pub fn read(storage: &str, mut snapshot: Rc<Snapshot>) -> Result<Rc<PostgresHost>> {
    let mut is_renewed = false;
    loop {
        let layout =
            registry::locked_layout(storage, Lock::AccessShare).ok_or_else(|| missing(storage))?;
        check_reader(&layout)?;
        let stamp = snapshot.stamp();
        match compare(&layout, &snapshot, stamp)? {
            Age::Agrees => {
                let hides_rows =
                    layout.source.as_ref().is_some_and(|source| match &source.behind {
                        Some(behind) => behind.hides_rows(),
                        None => roles::is_under_row_security(source.table.id, roles::current()),
                    });
                return Ok(PostgresHost::new(
                    layout,
                    snapshot,
                    Purpose::Read { stamp, hides_rows },
                ));
            }
            Age::LayoutIsOlder => layout.is_stale.set(true),
            // A plain SELECT that waited for the table's lock would take its snapshot afterwards.
            Age::SnapshotIsOlder if !is_renewed => {
                (snapshot, is_renewed) = (Snapshot::transaction(), true)
            }
            Age::SnapshotIsOlder => return Err(too_old(storage)),
        }
    }
}

enum Age {
    Agrees,
    /// Another transaction has committed a change, and word of it is still on its way.
    LayoutIsOlder,
    SnapshotIsOlder,
}

fn compare(layout: &Layout, snapshot: &Rc<Snapshot>, stamp: u128) -> Result<Age> {
    if AHEAD_OF_SNAPSHOT.with_borrow(|ahead| ahead.contains(&layout.storage.name)) {
        return Ok(Age::SnapshotIsOlder);
    }
    if layout.problem.is_some() || layout.agreed_stamp.get() == Some(stamp) {
        return Ok(Age::Agrees);
    }
    let seen = pg::Arena::scratch(|| state::newest(&layout.storage, Rc::clone(snapshot)))?.version;
    Ok(if seen < layout.state.oldest {
        Age::SnapshotIsOlder
    } else if seen > layout.state.version && !is_current(layout)? {
        catalog::refresh();
        Age::LayoutIsOlder
    } else {
        layout.agreed_stamp.set(Some(stamp));
        Age::Agrees
    })
}

fn is_current(layout: &Layout) -> Result<bool> {
    Ok(state::newest(&layout.storage, Snapshot::moving())?.version == layout.state.version)
}

/// Locks the table in `mode`, and then takes the upkeep lock if it `excludes_others`.
pub fn lock_as_owner(storage: &str, mode: Lock, excludes_others: bool) -> Result<Rc<Layout>> {
    transaction::require_writable();
    loop {
        let owner = registry::layout(storage).ok_or_else(|| missing(storage))?.storage.owner;
        require_owner(owner, || format!("index {}", wrappers::index_name(storage)))?;
        let layout = registry::locked_layout(storage, mode).ok_or_else(|| missing(storage))?;
        if excludes_others {
            layout.storage.lock();
        }
        if !layout.is_stale.get() && layout.storage.owner == owner {
            transaction::next_command();
            return Ok(layout);
        }
    }
}

/// Opens any generation, whose objects are taken to be in place.
pub fn open(storage: &str, access: Access) -> Result<Rc<PostgresHost>> {
    match access {
        Access::Read => read(storage, Snapshot::active()),
        Access::Maintain => maintain(storage),
        Access::Prepare => work(storage, Purpose::Prepare),
        Access::Publish => work(storage, Purpose::Maintain),
        Access::Rebuild => build(storage),
    }
}

/// Opens an index for one half of a worker's step. Workers would make each other fail under
/// `REPEATABLE READ`, so one whose snapshot has missed a change takes a newer one.
fn work(storage: &str, purpose: Purpose) -> Result<Rc<PostgresHost>> {
    let layout = lock_as_owner(storage, Lock::AccessShare, purpose == Purpose::Maintain)?;
    let mut snapshot = Snapshot::transaction();
    if transaction::is_repeatable() && !is_up_to_date(&layout, &snapshot)? {
        mark_ahead(storage);
        snapshot = Snapshot::latest();
    }
    Ok(PostgresHost::new(layout, snapshot, purpose))
}

fn is_up_to_date(layout: &Layout, snapshot: &Rc<Snapshot>) -> Result<bool> {
    Ok(matches!(compare(layout, snapshot, snapshot.stamp())?, Age::Agrees)
        && sees_newest_manifest(layout, snapshot)?)
}

fn maintain(storage: &str) -> Result<Rc<PostgresHost>> {
    let layout = lock_as_owner(storage, Lock::AccessShare, true)?;
    let snapshot = Snapshot::transaction();
    if transaction::is_repeatable() && !is_up_to_date(&layout, &snapshot)? {
        return Err(too_old(storage));
    }
    Ok(PostgresHost::new(layout, snapshot, Purpose::Maintain))
}

fn sees_newest_manifest(layout: &Layout, snapshot: &Rc<Snapshot>) -> Result<bool> {
    let version = |snapshot| manifest::version(&layout.storage, snapshot);
    Ok(version(Rc::clone(snapshot))? == version(Snapshot::latest())?)
}

/// Puts the objects of a generation in place, and opens it as [`build`] does. A next one has no `wrapper`.
pub fn rebuild(storage: &str, wrapper: Option<&Wrapper>) -> Result<Rc<PostgresHost>> {
    let layout = lock_as_owner(storage, Lock::ShareRowExclusive, true)?;
    install::mend(&layout, wrapper)?;
    build(storage)
}

/// Opens an index whose objects are in place, to fill it with every committed row.
pub fn build(storage: &str) -> Result<Rc<PostgresHost>> {
    fill(lock_as_owner(storage, Lock::ShareRowExclusive, true)?)
}

/// Like [`build`], given the locks.
pub fn fill(layout: Rc<Layout>) -> Result<Rc<PostgresHost>> {
    let source = layout
        .attached_source()
        .map_err(|_| install::cannot_mend(layout.problem.as_deref().unwrap_or_default()))?;
    let snapshot = Snapshot::latest();
    if transaction::is_repeatable() {
        let own = Snapshot::transaction();
        let mut agrees = sees_newest_manifest(&layout, &own)?;
        for leaf in
            source.members.iter().filter(|member| member.is_heap && !member.is_partitioned())
        {
            agrees =
                agrees && pg::sees_same_rows(&open_source(leaf.id)?, Rc::clone(&own), &snapshot)?;
        }
        if !agrees {
            mark_ahead(&layout.storage.name);
        }
    }
    Ok(PostgresHost::new(layout, snapshot, Purpose::Maintain))
}
