//! Brings an index back to full speed after what other programs have done to the database.
//!
//! No answer waits for this: until it is done, a search reads the source. A commit takes the steps that
//! concern its own triggers. The others fall to a search, since a table that has lost its triggers
//! tells no one of its writes. A search takes them only where the user cannot notice: outside a
//! transaction or in one that already writes, and if no other connection holds the write lock.
//!
//! Each step ends by removing the sign that it is needed, so one that fails in a commit, which cannot
//! be undone in part, is taken again.

use std::rc::Rc;

use inlay_core::{CAN_WRITE, Error, Result};

use super::storage::Health;
use super::{Attachment, Handle, IndexHost, NEXT, Storage, evidence, live_of, next_of, parts};
use crate::ffi::{self, Transaction};
use crate::savepoint::Savepoint;

/// A commit with the extension leaves far fewer entries in the queue.
const LONG_QUEUE: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    /// Indexes the rows that writers without the extension have queued.
    Flush,
    /// Replaces triggers that have missed nothing.
    RenewTriggers,
    /// Replaces the triggers, and takes out the rows that `REPLACE` has evicted behind their back.
    SettleDoubt,
    /// Puts back whatever is missing, and indexes the whole source.
    Rebuild,
}

/// `health` is `None` if the index is not attached.
fn decide(handle: &Handle, attachment: &Attachment, health: Option<&Health>) -> Option<Step> {
    let definition = &handle.declaration.definition;
    let sound = health.filter(|health| health.alarm.is_none());
    match sound {
        _ if definition.snapshot.is_some() || attachment.source.is_err() => None,
        None | Some(Health { has_manifest: false, .. }) => Some(Step::Rebuild),
        // An evicted row behind a view changes records that are still there.
        Some(Health { has_doubt: true, .. }) if definition.is_view() => Some(Step::Rebuild),
        Some(Health { has_doubt: true, .. }) => Some(Step::SettleDoubt),
        Some(_) if attachment.has_outdated_triggers => Some(Step::RenewTriggers),
        Some(health) => {
            (health.queue_length >= LONG_QUEUE && !definition.is_manual()).then_some(Step::Flush)
        }
    }
}

/// The step that is due in the connection's present transaction.
fn due(handle: &Handle) -> Result<Option<Step>> {
    let (attachment, stamp) = handle.current()?;
    let health = attachment.problem.is_none().then(|| handle.health(stamp)).transpose()?;
    Ok(decide(handle, &attachment, health.as_ref()))
}

pub fn at_commit(handle: &Rc<Handle>, health: &Health) -> Result<()> {
    let (attachment, _) = handle.current()?;
    match decide(handle, &attachment, attachment.problem.is_none().then_some(health)) {
        Some(step @ (Step::RenewTriggers | Step::SettleDoubt)) => take(handle, step),
        _ => Ok(()),
    }
}

/// For a function that writes, and holds the write lock.
pub fn under_lock(handle: &Rc<Handle>) -> Result<()> {
    match due(handle)? {
        Some(step) if step != Step::Flush && can_take(handle, step)? => take(handle, step),
        _ => Ok(()),
    }
}

/// Whether [`under_lock`] may have something to do.
pub fn is_due(handle: &Handle) -> Result<bool> {
    Ok(due(handle)?.is_some_and(|step| step != Step::Flush))
}

/// For a search, whose statement holds a read transaction with this stamp. Tells whether it has
/// changed anything. It tries once for each state of the database.
pub fn before_reading(handle: &Rc<Handle>, stamp: Option<u128>) -> Result<bool> {
    if !CAN_WRITE || (stamp.is_some() && handle.tended_at.replace(stamp) == stamp) {
        return Ok(false);
    }
    let tend = || match due(handle)? {
        // A later search may be free to write, with the database as it is.
        Some(step) if !may_write(handle, step)? => {
            handle.tended_at.take();
            Ok(false)
        }
        Some(step) if can_take(handle, step)? => take_unnoticed(handle, step).map(|()| true),
        _ => Ok(false),
    };
    match handle.shared.progress.during(tend) {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        Err(error) => {
            handle.db.warn(&format!("index {}: {error}", handle.name));
            Ok(true)
        }
        outcome => outcome,
    }
}

fn may_write(handle: &Handle, step: Step) -> Result<bool> {
    let (db, schema) = (handle.db, &*handle.schema);
    // The commit of a transaction that writes will flush its own rows.
    let is_writing = db.transaction(schema) == Transaction::Write && step != Step::Flush;
    // Any change to the temporary schema ends the running statements.
    Ok((db.is_autocommit() || is_writing)
        && !(db.is_read_only(schema) || db.is_mid_write() || handle.name.schema == "temp")
        && !handle.current()?.0.reads_uncommitted)
}

/// Finds out beforehand whether a step is sure to fail, or would keep writers waiting for too long.
fn can_take(handle: &Rc<Handle>, step: Step) -> Result<bool> {
    let (attachment, stamp) = handle.current()?;
    let located = &attachment.source()?.located;
    let open = || IndexHost::searching(handle, attachment.clone(), stamp);
    let objects = &handle.shared.survey(&handle.name.schema)?.objects;
    Ok(match step {
        Step::Flush | Step::RenewTriggers | Step::SettleDoubt => true,
        Step::Rebuild => {
            // A next generation's chunks are among the live one's, and no index can be dropped while
            // a statement reads.
            live_of(&handle.name).is_none()
                && !parts::has_stray_keeper(&handle.name, &located.table.name, objects)
                && evidence::bears_out_guesses(handle, &attachment)?
                && ffi::is_accepted(located.check_links(handle.db))?
                && open().fits_a_backlog()?
        }
    })
}

fn take_unnoticed(handle: &Rc<Handle>, step: Step) -> Result<()> {
    let (db, changes) = (handle.db, handle.db.changes());
    db.keeping_last_rowid(|| {
        // The read transaction is still open, so no one has written since the step was chosen.
        let savepoint = Savepoint::begin_locked(db)?;
        let taken = ffi::catch_panic(|| take(handle, step));
        savepoint.end(taken.and_then(|()| handle.storage.set_changes(changes)))
    })
}

fn take(handle: &Rc<Handle>, step: Step) -> Result<()> {
    let (attachment, _) = handle.current()?;
    let located = &attachment.source()?.located;
    match step {
        Step::Flush => IndexHost::writing(handle)?.flush(),
        Step::RenewTriggers => handle.place_triggers(located),
        Step::SettleDoubt => {
            handle.place_triggers(located)?;
            IndexHost::writing(handle)?.forget_vanished_rows()?;
            handle.storage.clear_doubt()
        }
        Step::Rebuild => {
            handle.create_storage()?;
            handle.attach(located)?;
            abandon_next(handle)?;
            IndexHost::writing(handle)?.rebuild()
        }
    }
}

/// A rebuild deletes the chunks of a next generation too, which therefore must never take over.
fn abandon_next(handle: &Handle) -> Result<()> {
    let objects = &handle.shared.survey(&handle.name.schema)?.objects;
    if parts::find(&handle.name, "table", NEXT, objects).is_none() {
        return Ok(());
    }
    let storage = Storage::new(handle.db, &next_of(&handle.name), None);
    handle.shared.raise_alarm(&storage, &Error::Detached("the index was rebuilt meanwhile".into()))
}
