//! Replaces an index while it answers.
//!
//! The *next generation* is a second index on the same source, with its own definition, triggers
//! and queue, that nothing can search. It takes over in four stages:
//!
//! 1. `inlay_ensure` or `inlay_reindex` creates it, with a backfill of the whole source. Its
//!    triggers record every change from then on.
//! 2. Each `inlay_work` does a [step](crate::writing::upkeep::work) for the live generation, and one for the
//!    next unless the first has indexed rows. Both are prepared before either is locked.
//! 3. Once the backfill is done and the queue is short, `inlay_work` checks that the next generation
//!    can take over. If it cannot, the live one stays, and `inlay_work` and `inlay_status` say why.
//! 4. The *swap*: `inlay_work` takes the locks that keep all others out, or leaves the swap to a
//!    later call if that would hold them up. Under those locks it checks again, and has the host
//!    make the next generation the live one. The old one's chunks become the new one's garbage.
//!
//! Each stage ends in a commit, and a failure at any point leaves the live generation as it was.

use std::rc::Rc;

use super::arguments::Arguments;
use super::{Database, Output};
use crate::host::joined::REPEATED_KEY;
use crate::host::{Access, Scope};
use crate::reading::overlay::Freshness;
use crate::schema::definition::Definition;
use crate::sql::open_index::OpenIndex;
use crate::storage::manifest::Manifest;
use crate::storage::searcher::failed_rows;
use crate::writing::changes::distinct_keys;
use crate::writing::upkeep;
use crate::writing::upkeep::work::{MOST_STEP_ROWS, STEP_ROWS, Step, upkeep_left};
use crate::{Error, Result};

/// `None` for an index that needs to be rebuilt.
pub(super) fn sound_manifest(open: &OpenIndex) -> Result<Option<Rc<Manifest>>> {
    let (index, host) = (open.index(), open.host());
    match host.check_attached().and_then(|()| index.stored(host)) {
        Ok(stored) => Ok(Some(stored.manifest)),
        Err(error) if needs_rebuild(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn needs_rebuild(error: &Error) -> bool {
    matches!(error, Error::Damaged(_) | Error::Detached(_) | Error::Version { .. })
}

/// Whether an error is this index's own, and says nothing of the connection or of other indexes.
pub(super) fn is_problem(open: &OpenIndex, error: &Error) -> bool {
    match error {
        _ if error.is_stop() => false,
        Error::Host { .. } => !open.host().is_transient(error),
        _ => true,
    }
}

pub(super) fn can_answer(open: &OpenIndex) -> Result<bool> {
    Ok(sound_manifest(open)?.is_some())
}

/// Starts a generation with this definition, or the live one's.
pub(super) fn start_next(
    database: &dyn Database,
    name: &str,
    definition: Option<&Definition>,
) -> Result<()> {
    let next = database.create_next(name, definition)?;
    upkeep::start_backfill(next.index(), next.host())
}

/// Drops the next generation, if there is one, and leaves its chunks for upkeep to delete.
pub(super) fn abandon_next(database: &dyn Database, name: &str) -> Result<()> {
    let Some(manifest) = database.drop_next(name)? else { return Ok(()) };
    let live = database.open(name, Access::Publish)?;
    upkeep::inherit_garbage(live.index(), live.host(), &manifest)
}

pub(super) fn work(arguments: &Arguments<'_>) -> Result<Output> {
    let (name, database) = (arguments.required("index")?, arguments.database);
    let mut options = arguments.options()?;
    let rows = options.take_count("rows", 1)?;
    options.finish()?;
    let rows = rows.unwrap_or(STEP_ROWS).min(MOST_STEP_ROWS);

    database.recover(&name)?;
    let successor = Successor::observe(database, &name)?;
    if successor == Successor::Ready
        && let Some(left) = promote(database, &name)?
    {
        return Ok(left.into());
    }
    // The live generation comes first, because searches wait for it.
    let live = match Step::prepare(&|| Ok(database.open(&name, Access::Prepare)?.worker()), rows) {
        Err(error) if needs_rebuild(&error) && successor.can_replace_live() => None,
        live => Some(live?).filter(|live| !live.is_idle()),
    };
    let live_work = match &live {
        None => LiveWork::None,
        Some(step) if step.is_heavy() => LiveWork::Heavy,
        Some(_) => LiveWork::Light,
    };
    let next = match decide_for_next(&successor, live_work) {
        ForNext::Nothing => None,
        ForNext::Step => prepare_next(database, &name, rows)?,
        ForNext::StepOrFail(error) => Some(prepare_next(database, &name, rows)?.ok_or(error)?),
        ForNext::Fail(error) => return Err(error),
    };

    let live_left = match live {
        None => 0,
        Some(live) => {
            live.publish(&database.open(&name, Access::Publish)?.worker(), next.is_none())?
        }
    };
    let mut next_left = successor.work_left();
    if let Some(step) = next
        && let Some(opened) = database.open_next(&name, Access::Publish)?
    {
        next_left = step.publish(&opened.worker(), true)?.max(1);
    }
    Ok((live_left + next_left).into())
}

/// The state of an index's next generation.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Successor {
    Absent,
    /// It cannot be read or filled.
    Broken(Error),
    /// It has about so many rows left to index.
    Filling(u64),
    /// It is filled, and must not take over as it is.
    Refused(Error),
    Ready,
}

impl Successor {
    fn observe(database: &dyn Database, name: &str) -> Result<Self> {
        let Some(next) = database.open_next(name, Access::Prepare)? else {
            return Ok(Self::Absent);
        };
        match left_of_next(&next) {
            Err(error) => Ok(Self::Broken(error)),
            Ok(0) => match check_successor(database, name, &next) {
                Ok(()) => Ok(Self::Ready),
                Err(error) if is_problem(&next, &error) => Ok(Self::Refused(error)),
                Err(error) => Err(error),
            },
            Ok(rows) => Ok(Self::Filling(rows)),
        }
    }

    /// Whether it is the remedy for a live generation that needs a rebuild.
    fn can_replace_live(&self) -> bool {
        !matches!(self, Self::Absent | Self::Broken(_))
    }

    /// Its part of what `inlay_work` returns, which is not 0 until it has taken over.
    fn work_left(&self) -> u64 {
        match self {
            Self::Absent => 0,
            Self::Filling(rows) => *rows,
            Self::Broken(_) | Self::Refused(_) | Self::Ready => 1,
        }
    }
}

/// What this call of `inlay_work` has to do for the live generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum LiveWork {
    None,
    Light,
    /// It has indexed rows, which is as much as one call may do.
    Heavy,
}

/// What it does for the next generation.
#[derive(Debug, Clone, PartialEq, Eq)]
enum ForNext {
    Nothing,
    Step,
    /// Fails only if there is no step to take, since a step may yet mend the rows.
    StepOrFail(Error),
    Fail(Error),
}

/// An error of the next generation's is raised only when that holds up no work for the live one.
fn decide_for_next(successor: &Successor, live: LiveWork) -> ForNext {
    match (successor, live) {
        (Successor::Broken(error), LiveWork::None) => ForNext::Fail(error.clone()),
        (Successor::Refused(error), LiveWork::None) => ForNext::StepOrFail(error.clone()),
        (Successor::Absent | Successor::Broken(_), _) | (_, LiveWork::Heavy) => ForNext::Nothing,
        _ => ForNext::Step,
    }
}

/// `None` if the next generation has no work, or another connection has just promoted or dropped it.
fn prepare_next(database: &dyn Database, name: &str, rows: usize) -> Result<Option<Step>> {
    let open = || match database.open_next(name, Access::Prepare)? {
        Some(next) => Ok(next.worker()),
        None => Err(Error::no_index(name, [""; 0])),
    };
    match Step::prepare(&open, rows) {
        Ok(step) if step.is_idle() => Ok(None),
        Ok(step) => Ok(Some(step)),
        Err(Error::NoIndex { .. }) => Ok(None),
        Err(error) => Err(next_has_failed(error)),
    }
}

/// The rows that must be indexed before a generation takes over. Merging can wait.
fn left_of_next(next: &OpenIndex) -> Result<u64> {
    let (index, host) = (next.index(), next.host());
    let stored = host.check_attached().and_then(|()| index.stored(host));
    match stored.map_err(next_has_failed)?.manifest.backfill.as_ref() {
        Some(backfill) => Ok(backfill.rows_left()),
        None => upkeep::work::long_queue(host),
    }
}

/// Fails if a next generation must not take over as it is.
pub(super) fn check_successor(database: &dyn Database, name: &str, next: &OpenIndex) -> Result<()> {
    database.check_promotion(name)?;
    let (index, host) = (next.index(), next.host());
    // A key and its error would tell a restricted reader about other people's rows.
    if host.hides_rows() || left_of_next(next)? > 0 {
        return Ok(());
    }
    distinct_keys(index.definition(), host, &host.entries(Scope::All, None, usize::MAX)?)
        .map_err(next_has_failed)?;
    let failed = failed_rows(&index.stored(host)?.segments, host)?;
    let mut fault = failed.iter().find(|(_, failure)| failure.errors == [REPEATED_KEY]);
    if fault.is_none() && !failed.is_empty() && next.unrestricted(Freshness::Stale)?.rows == 0 {
        fault = failed.first_key_value();
    }
    let Some((key, failure)) = fault else { return Ok(()) };
    if !host.may_quote_rows() {
        let message = "the index's next generation cannot take over because of its rows, so the old \
                       one stays; for the cause, call inlay_work as a role that row-level security \
                       does not apply to";
        return Err(Error::Invalid(message.into()));
    }
    Err(Error::Invalid(format!(
        "the index's next generation cannot take over (key {}: {}), so the old one stays; correct \
         the rows, or give inlay_ensure another definition",
        key.to_json()?,
        failure.errors.join("; ")
    )))
}

/// Says that an error is the next generation's, and that the live one is unharmed.
pub(super) fn next_has_failed(error: Error) -> Error {
    let (Error::Damaged(cause) | Error::Detached(cause)) = error else { return error };
    Error::Invalid(format!(
        "the index's next generation cannot be built ({cause}), so the old one stays; start again \
         with inlay_ensure or inlay_reindex"
    ))
}

/// Makes the swap. Returns the work that is left, or `None` if a later call must try again.
fn promote(database: &dyn Database, name: &str) -> Result<Option<u64>> {
    if !database.lock_to_promote(name)? {
        return Ok(None);
    }
    match database.open_next(name, Access::Publish)? {
        Some(next) if left_of_next(&next)? == 0 => check_successor(database, name, &next)?,
        _ => return Ok(None),
    }
    let old = database.promote(name)?;
    let new = database.open(name, Access::Publish)?;
    let (index, host) = (new.index(), new.host());
    if let Some(manifest) = old {
        upkeep::inherit_garbage(index, host, &manifest)?;
    }
    let queued = host.entries(Scope::All, None, 1)?.len() as u64;
    Ok(Some(queued + upkeep_left(index, host)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_generation_gets_what_time_the_live_one_leaves() {
        use ForNext::{Fail, Nothing, Step, StepOrFail};
        let error = || Error::Invalid("its fault".into());
        let cases = [
            (Successor::Absent, [Nothing, Nothing, Nothing]),
            (Successor::Broken(error()), [Fail(error()), Nothing, Nothing]),
            (Successor::Filling(7), [Step, Step, Nothing]),
            (Successor::Refused(error()), [StepOrFail(error()), Step, Nothing]),
            (Successor::Ready, [Step, Step, Nothing]),
        ];
        for (successor, actions) in cases {
            let live = [LiveWork::None, LiveWork::Light, LiveWork::Heavy];
            assert_eq!(
                live.map(|live| decide_for_next(&successor, live)),
                actions,
                "{successor:?}"
            );
        }
    }
}
