//! The functions that show how an index is doing. They answer whatever its backlog.

use super::Output;
use super::arguments::Arguments;
use super::generations::next_has_failed;
use crate::host::{Access, Scope};
use crate::view::{distinct_keys, failed_rows};
use crate::{Error, OpenIndex, Result, Value};

const ALMOST_DONE: f64 = 0.99;

pub(super) fn status(arguments: &Arguments<'_>) -> Result<Output> {
    let database = arguments.database;
    let names = match arguments.text("index") {
        Some(name) => vec![name.into_owned()],
        None => database.index_names()?,
    };
    let row = |name: &String| match database.open(name, Access::Read) {
        Err(error @ Error::Lost(_)) => {
            let unknown = [const { Value::Null }; 9].into_iter();
            Ok([name.clone().into()]
                .into_iter()
                .chain(unknown)
                .chain([error.to_string().into()])
                .collect())
        }
        open => status_of(&open?, database.open_next(name, Access::Read)?),
    };
    Ok(Output::rows(names.iter().map(row).collect::<Result<Vec<_>>>()?))
}

fn status_of(open: &OpenIndex, next: Option<OpenIndex>) -> Result<Vec<Value<'static>>> {
    let (index, host) = (open.index(), open.host());
    let (coming, next_problem) = match next.as_ref().map(Backlog::of_next).transpose() {
        Ok(coming) => (coming, None),
        Err(error) if is_problem(&error) => {
            (Some(Backlog { rows: 0, progress: 0.0 }), Some(next_has_failed(error).to_string()))
        }
        Err(error) => return Err(error),
    };
    let figures = || -> Result<[Value<'static>; 6]> {
        let (view, stored) = (indexed(open)?.view()?, index.views.stored(index, host)?.manifest);
        // Fails if an expression has lost a function or a type.
        host.fetch(&[], &mut |_| Ok(()))?;
        let mut backlog = Backlog::of(open)?;
        if let Some(coming) = &coming {
            backlog = Backlog { rows: backlog.rows.saturating_add(coming.rows), ..*coming };
        }
        let bytes: u64 = stored.files().map(|file| file.stored_bytes()).sum();
        // These would tell a restricted reader about other people's rows.
        let whole = |figure: u64| Value::from((!host.hides_rows()).then_some(figure));
        let failed = failed_rows(&view.segments, host)?.len() as u64;
        Ok([
            view.rows.into(),
            whole(backlog.rows),
            failed.into(),
            whole(stored.segments.len() as u64),
            whole(bytes),
            backlog.progress.into(),
        ])
    };
    let (figures, problem) = match figures() {
        Ok(figures) => (figures, next_problem),
        Err(error) if is_problem(&error) => ([const { Value::Null }; 6], Some(error.to_string())),
        Err(error) => return Err(error),
    };
    let definition = index.definition();
    let described = [
        host.name(),
        host.source_name(),
        definition.fields_text(),
        definition.options_json().to_string(),
    ];
    Ok(described.map(Value::from).into_iter().chain(figures).chain([problem.into()]).collect())
}

fn is_problem(error: &Error) -> bool {
    matches!(error, Error::Damaged(_) | Error::Detached(_) | Error::Version { .. })
}

/// The rows that wait to be indexed.
struct Backlog {
    rows: u64,
    /// The share of the backfill that is done, which is 1 only when all is.
    progress: f64,
}

impl Backlog {
    /// A next generation is not done until it has taken over.
    fn of_next(next: &OpenIndex) -> Result<Self> {
        next.host().check_attached()?;
        Self::of(next).map(|own| Self { progress: own.progress.min(ALMOST_DONE), ..own })
    }

    fn of(open: &OpenIndex) -> Result<Self> {
        let (index, host) = (open.index(), open.host());
        let manifest = index.views.stored(index, host)?.manifest;
        let queued = match host.hides_rows() {
            true => 0,
            false => {
                distinct_keys(index, host, &host.entries(Scope::All, None, usize::MAX)?)?.len()
            }
        };
        let Some(backfill) = manifest.backfill.as_ref().map(|rest| rest.in_order_of(host)) else {
            return Ok(Self { rows: queued as u64, progress: 1.0 });
        };
        let (read, left) = match backfill.rows_read() {
            0 if !host.hides_rows() => {
                (0, backfill.count_rest(host, index.tuning.backlog_rows as u64)?)
            }
            read => (read, backfill.rows_left()),
        };
        let progress = read as f64 / (read as f64 + left.max(1) as f64);
        Ok(Self { rows: left.saturating_add(queued as u64), progress })
    }
}

/// The index without the rows that `inlay_work` has yet to reach.
fn indexed(open: &OpenIndex) -> Result<&OpenIndex> {
    let (index, host) = (open.index(), open.host());
    host.check_attached()?;
    Ok(if index.views.stored(index, host)?.is_left_to_workers(index) { open.stale() } else { open })
}

pub(super) fn failures(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.database.open(&arguments.required("index")?, Access::Read)?;
    let failed = failed_rows(&indexed(&index)?.view()?.segments, index.host())?;
    Ok(Output::Rows(Box::new(failed.into_iter().map(|(key, failure)| {
        let attempts = u64::from(failure.attempts);
        Ok(vec![key.to_text()?.into(), failure.errors.join("; ").into(), attempts.into()])
    }))))
}
