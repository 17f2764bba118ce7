//! Compares SQL that servers have written out. Each major release spells a query in its own way,
//! and so did release 0.1.0 under `quote_all_identifiers`.

use std::ptr::{null, null_mut};

use inlay_core::Result;
use pgrx::pg_sys;

use super::{Arena, c_string, items, owned_string, transaction};

/// Whether two scripts hold the same queries, under the current settings. A script that names
/// something that is gone is the same only as itself. Locks what the queries read.
pub fn are_same_queries(one: &str, other: &str) -> Result<bool> {
    if one == other {
        return Ok(true);
    }
    match Arena::scratch(|| transaction::attempt(|| Ok(respell(one) == respell(other)))) {
        Err(error) if transaction::is_transient(&error) => Err(error),
        outcome => Ok(outcome.unwrap_or(false)),
    }
}

/// Each query of a script, as this server writes it. None is run.
fn respell(script: &str) -> Vec<Option<String>> {
    let text = c_string(script);
    // SAFETY: the server's own steps from text to queries and back, each of which raises its errors.
    unsafe {
        let parsed = pg_sys::raw_parser(text.as_ptr(), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
        let spell = |statement| {
            let query =
                pg_sys::parse_analyze_fixedparams(statement, text.as_ptr(), null(), 0, null_mut());
            owned_string(pg_sys::pg_get_querydef(query, false))
        };
        items::<pg_sys::RawStmt>(parsed).into_iter().map(spell).collect()
    }
}
