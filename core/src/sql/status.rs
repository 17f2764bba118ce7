//! The functions that show how an index is doing. They answer whatever its backlog.

use hashbrown::HashMap;

use super::arguments::Arguments;
use super::generations::{can_answer, check_successor, is_problem, needs_rebuild, next_has_failed};
use super::{Database, Output};
use crate::host::{Access, Change, Scope};
use crate::sql::open_index::OpenIndex;
use crate::storage::searcher::failed_rows;
use crate::text::analysis::Rules;
use crate::writing::changes::distinct_keys;
use crate::writing::upkeep::work::STEP_ROWS;
use crate::{Error, Result, Value};

/// The most progress that a next generation shows, since it is not done until it has taken over.
const ALMOST_DONE: f64 = 0.99;
/// A queue is a problem with so many rows or bytes of text, which take each connection some tens of
/// milliseconds to index, or with so many batches.
const SLOW_ROWS: u64 = 5000;
const SLOW_BYTES: u64 = 8 << 20;
const SLOW_BATCHES: usize = 128;

pub(super) fn status(arguments: &Arguments<'_>) -> Result<Output> {
    let database = arguments.database;
    let names = match arguments.text("index") {
        Some(name) => vec![name.into_owned()],
        None => database.index_names()?,
    };
    let row = |name: &String| match database.open(name, Access::Read) {
        Err(error) if matches!(error, Error::Lost(_)) || needs_rebuild(&error) => {
            Ok(unopened(name, &error))
        }
        // The host has listed this name, so the error is about the index's definition.
        Err(error @ Error::Invalid(_)) if arguments.text("index").is_none() => {
            Ok(unopened(name, &error))
        }
        open => status_of(database, name, &open?),
    };
    Ok(Output::rows(names.iter().map(row).collect::<Result<Vec<_>>>()?))
}

/// The status of an index that cannot be opened: its name and its problem.
fn unopened(name: &str, error: &Error) -> Vec<Value<'static>> {
    let unknown = [const { Value::Null }; 9];
    let notes = [error.to_string().into(), Value::Null, Value::Null];
    [name.to_owned().into()].into_iter().chain(unknown).chain(notes).collect()
}

fn status_of(database: &dyn Database, name: &str, open: &OpenIndex) -> Result<Vec<Value<'static>>> {
    let next = database.open_next(name, Access::Read)?;
    let (index, host) = (open.index(), open.host());
    let (coming, next_problem) = match &next {
        Some(next) => {
            let (backlog, problem) = status_of_next(database, name, next)?;
            (Some(backlog), problem)
        }
        None => (None, None),
    };
    let (mut advice, mut dead_bytes) = (None, Value::Null);
    let mut figures = || -> Result<([Value<'static>; 6], Option<String>)> {
        host.check_attached()?;
        let stored = index.stored(host)?.manifest;
        if stored.rules.is_outdated_for(index.definition().language) {
            let remedy = if index.definition().snapshot.is_some() {
                "rebuild the source's index, and build the snapshot again"
            } else if next.as_ref().is_some_and(has_current_rules) {
                "call inlay_work until it returns 0"
            } else {
                "call inlay_reindex or inlay_ensure"
            };
            advice = Some(advice_on(stored.rules, remedy));
        }
        // This fails if an expression has lost a function or a type.
        host.fetch(&[], &mut |_| Ok(()))?;
        let mut backlog = Backlog::of(open)?;
        let slowness = backlog.problem(!host.hides_rows());
        // A monitor must not have to index a vast backlog in order to learn of it.
        let is_vast = backlog.queued > index.tuning.backlog_rows as u64;
        let visible = visible_rows(if is_vast { open.stale() } else { indexed(open)? })?;
        if let Some(coming) = &coming {
            backlog = Backlog { rows: backlog.rows.saturating_add(coming.rows), ..*coming };
        }
        let bytes: u64 = stored.files().map(|file| file.stored_bytes()).sum();
        // These would tell a restricted reader about other people's rows.
        let whole = |figure: u64| Value::from((!host.hides_rows()).then_some(figure));
        dead_bytes = whole(match host.allocated_bytes()? {
            Some(allocated) => allocated.saturating_sub(bytes),
            None => stored.garbage_bytes(),
        });
        let figures = [
            visible.map(|(rows, _)| rows).into(),
            whole(backlog.rows),
            visible.map(|(_, failed)| failed).into(),
            whole(stored.segments.len() as u64),
            whole(bytes),
            backlog.progress.into(),
        ];
        Ok((figures, slowness))
    };
    let (figures, problem) = match figures() {
        Ok((figures, slowness)) => (figures, next_problem.or(slowness)),
        Err(error) if is_problem(open, &error) => {
            ([const { Value::Null }; 6], Some(error.to_string()))
        }
        Err(error) => return Err(error),
    };
    let definition = index.definition();
    let described = [
        host.name(),
        host.source_name(),
        definition.fields_text(),
        definition.options_json().to_string(),
    ];
    Ok(described
        .map(Value::from)
        .into_iter()
        .chain(figures)
        .chain([problem.into(), advice.into(), dead_bytes])
        .collect())
}

/// Older rules are no problem: the index answers as it always has.
fn advice_on(rules: Rules, remedy: &str) -> String {
    format!(
        "the index has text rules {}, and a rebuild would bring rules {}; {remedy}",
        rules.version(),
        Rules::CURRENT.version()
    )
}

fn has_current_rules(open: &OpenIndex) -> bool {
    let (index, language) = (open.index(), open.index().definition().language);
    index.stored(open.host()).is_ok_and(|stored| !stored.manifest.rules.is_outdated_for(language))
}

/// What a next generation has left to do, and why it cannot take over, if it cannot.
fn status_of_next(
    database: &dyn Database,
    name: &str,
    next: &OpenIndex,
) -> Result<(Backlog, Option<String>)> {
    let (backlog, checked) = match Backlog::of_next(next) {
        Ok(backlog) => (backlog, check_successor(database, name, next)),
        Err(error) => (Backlog::default(), Err(error)),
    };
    match checked {
        Ok(()) => Ok((backlog, None)),
        Err(error) if is_problem(next, &error) => {
            Ok((backlog, Some(next_has_failed(error).to_string())))
        }
        Err(error) => Err(error),
    }
}

/// The number of rows that the caller sees, and of those that failed. `None` if the caller's policy
/// raises an error, as one on an unset tenant does, which is no fault of the index.
fn visible_rows(open: &OpenIndex) -> Result<Option<(u64, u64)>> {
    let host = open.host();
    let mut counts = None;
    let mut count = || {
        let visible = open.reader().searcher()?;
        counts = Some((visible.rows, failed_rows(&visible.segments, host)?.len() as u64));
        Ok(())
    };
    if !host.hides_rows() {
        count()?;
        return Ok(counts);
    }
    match host.attempt(&mut count) {
        Err(error @ Error::Host { .. }) if !host.is_transient(&error) => Ok(None),
        outcome => outcome.map(|()| counts),
    }
}

/// The rows that wait to be indexed.
#[derive(Default)]
struct Backlog {
    rows: u64,
    /// Those of them that are in the queue, and roughly the size of their text.
    queued: u64,
    queued_bytes: u64,
    /// The large writes whose segments wait for a flush to adopt them.
    batches: usize,
    /// The share of the backfill that is done, which is 1 only when all is.
    progress: f64,
}

impl Backlog {
    fn of_next(next: &OpenIndex) -> Result<Self> {
        next.host().check_attached()?;
        Self::of(next).map(|own| Self { progress: own.progress.min(ALMOST_DONE), ..own })
    }

    fn of(open: &OpenIndex) -> Result<Self> {
        let (index, host) = (open.index(), open.host());
        let manifest = index.stored(host)?.manifest;
        let queue = Self::of_queue(open)?;
        let Some(backfill) = manifest.backfill.as_ref().map(|rest| rest.in_order_of(host)) else {
            return Ok(Self { progress: 1.0, ..queue });
        };
        let (read, left) = match backfill.rows_read() {
            0 if !host.hides_rows() => {
                (0, backfill.count_rest(host, index.tuning.backlog_rows as u64)?)
            }
            read => {
                if index.definition().is_view() && !host.hides_rows() {
                    // This fails if the view will fail the next step, so that the status shows why.
                    backfill.count_rest(host, STEP_ROWS as u64)?;
                }
                (read, backfill.rows_left())
            }
        };
        let progress = read as f64 / (read as f64 + left.max(1) as f64);
        Ok(Self { rows: left.saturating_add(queue.rows), progress, ..queue })
    }

    fn of_queue(open: &OpenIndex) -> Result<Self> {
        let entries = open.host().entries(Scope::All, None, usize::MAX)?;
        let (mut sizes, mut batches) = (HashMap::new(), 0);
        for entry in &entries {
            match &entry.change {
                Change::Key { key, bytes } => drop(sizes.insert(key, u64::from(*bytes))),
                Change::Watched { .. } => {}
                Change::Batch(_) => batches += 1,
            }
        }
        // The queries in `watch` would run under a restricted reader's policies.
        let queued = match open.host().hides_rows() {
            true => sizes.len() as u64,
            false => distinct_keys(open.index().definition(), open.host(), &entries)?.len() as u64,
        };
        Ok(Self {
            rows: queued,
            queued,
            queued_bytes: sizes.values().sum(),
            batches,
            progress: 0.0,
        })
    }

    /// Says so if the queue is long enough to slow searches, which back-pressure never lets it be.
    fn problem(&self, may_count: bool) -> Option<String> {
        let (count, what) = if self.queued >= SLOW_ROWS || self.queued_bytes >= SLOW_BYTES {
            (self.queued, "changed rows")
        } else if self.batches >= SLOW_BATCHES {
            (self.batches as u64, "large writes")
        } else {
            return None;
        };
        let waiting = if may_count { format!("{count} {what}") } else { what.to_owned() };
        Some(format!(
            "a backlog of {waiting} slows searches; call inlay_work until it returns 0, and if that \
             waits, end the open or prepared transaction that blocks it"
        ))
    }
}

/// The index without the rows that `inlay_work` has yet to reach.
fn indexed(open: &OpenIndex) -> Result<&OpenIndex> {
    let (index, host) = (open.index(), open.host());
    host.check_attached()?;
    Ok(if index.stored(host)?.is_left_to_workers(index) { open.stale() } else { open })
}

pub(super) fn failures(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.database.open(&arguments.required("index")?, Access::Read)?;
    // Where the stored index cannot answer, the reader either reads the source or says why not.
    let read = if can_answer(&index)? { indexed(&index)? } else { &index };
    let failed = failed_rows(&read.reader().searcher()?.segments, index.host())?;
    Ok(Output::Rows(Box::new(failed.into_iter().map(|(key, failure)| {
        let attempts = u64::from(failure.attempts);
        Ok(vec![key.to_text()?.into(), failure.errors.join("; ").into(), attempts.into()])
    }))))
}
