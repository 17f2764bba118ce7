//! `inlay_internal.search(storage, query, options)`, which every index's table function calls.
//!
//! The server would run a function to its end before reading a row, so `plan` replaces the call
//! by a scan that `execute` runs lazily. Where it cannot, the function gives the same rows. The
//! same scan can read a table that a query filters by `inlay_score`.

mod calls;
mod execute;
mod joins;
mod order;
mod plan;
mod restrictions;
mod rows;
mod settings;

use inlay_core::{Result, SearchRequest};
use pgrx::pg_sys::{Datum, TEXTOID};

pub use plan::{install_planner_hook, support};

use crate::pg::call::Call;
use crate::pg::{Scalar, Snapshot};
use crate::statement::Statement;
use rows::{Hits, Place};

pub fn materialize(call: Call) -> Result<Datum> {
    let [storage, query, options] =
        [0, 1, 2].map(|at| call.argument(at, TEXTOID).and_then(Scalar::as_string));
    let result = call.rows();
    let columns: Vec<_> = (0..).map(Place::Declared).zip(result.types.clone()).collect();
    let labels: Vec<usize> = result.names.iter().map(|name| rows::label(name)).collect();
    let statement =
        call.remembered(|| Ok(call.is_in_one_run().then(|| Statement::of(call.run()))))?;
    let statement = Option::clone(&statement).unwrap_or_default();
    let mut hits =
        Hits::open(statement, &storage.unwrap_or_default(), Snapshot::active(), &labels, &columns)?;
    hits.start(SearchRequest {
        query: query.as_deref(),
        options: options.as_deref(),
        ..Default::default()
    })?;
    while hits.next(|row| result.push(row))? {}
    Ok(Datum::null())
}
