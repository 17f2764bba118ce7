//! Runs SQL as the current user.

use std::ptr::null;

use inlay_core::Result;
use pgrx::pg_sys;

use super::{Arena, Oid, Scalar, Snapshot, Tuple, c_string, owned_string};

const ROWS_PER_FETCH: i64 = 1000;

pub fn run(statements: &str) {
    let statements = c_string(statements);
    // SAFETY: after an error the server closes the connection itself.
    unsafe {
        pg_sys::SPI_connect();
        assert!(pg_sys::SPI_execute(statements.as_ptr(), false, 0) >= 0);
        pg_sys::SPI_finish();
    }
}

/// Visits the rows of a query, holding only a few at a time.
pub fn each_row(
    query: &str,
    snapshot: &Snapshot,
    visit: impl FnMut(Tuple<'_>) -> Result<()>,
) -> Result<()> {
    each_row_with(query, &[], snapshot, visit)
}

/// Like [`each_row`], with values for `$1`, `$2`, ….
pub fn each_row_with(
    query: &str,
    parameters: &[Scalar<'_>],
    snapshot: &Snapshot,
    mut visit: impl FnMut(Tuple<'_>) -> Result<()>,
) -> Result<()> {
    let query = c_string(query);
    let (mut types, mut values) = split(parameters);
    // SAFETY: each row stays in the slot while it is visited, and a batch is freed after that.
    snapshot.activate(|| unsafe {
        pg_sys::SPI_connect();
        let cursor = pg_sys::SPI_cursor_open_with_args(
            null(),
            query.as_ptr(),
            types.len() as i32,
            types.as_mut_ptr(),
            values.as_mut_ptr(),
            null(),
            true,
            0,
        );
        let kind = &raw const pg_sys::TTSOpsHeapTuple;
        let slot = pg_sys::MakeSingleTupleTableSlot((*cursor).tupDesc, kind);
        let mut arena = Arena::new();
        let outcome = loop {
            pg_sys::SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
            let (batch, count) = (pg_sys::SPI_tuptable, pg_sys::SPI_processed as usize);
            let row =
                |at| Tuple::new(pg_sys::ExecStoreHeapTuple(*(*batch).vals.add(at), slot, false));
            let outcome = (0..count).try_for_each(|at| arena.run(|| visit(row(at))));
            pg_sys::SPI_freetuptable(batch);
            if count == 0 || outcome.is_err() {
                break outcome;
            }
        };
        drop(arena);
        pg_sys::ExecDropSingleTupleTableSlot(slot);
        pg_sys::SPI_cursor_close(cursor);
        pg_sys::SPI_finish();
        outcome
    })
}

fn split(parameters: &[Scalar<'_>]) -> (Vec<Oid>, Vec<pg_sys::Datum>) {
    parameters.iter().map(|value| (value.type_id(), value.datum())).unzip()
}

/// `text` as a string constant.
pub fn literal(text: &str) -> String {
    let text = c_string(text);
    // SAFETY: takes and returns a string.
    unsafe { owned_string(pg_sys::quote_literal_cstr(text.as_ptr())) }.unwrap_or_default()
}

/// `name` as an identifier, quoted only if it must be.
pub fn identifier(name: &str) -> String {
    let name = c_string(name);
    // SAFETY: takes and returns a string.
    unsafe { owned_string(pg_sys::quote_identifier(name.as_ptr())) }.unwrap_or_default()
}

/// A name for the type that means the same in any session.
pub fn type_name(type_id: Oid) -> String {
    let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
    // SAFETY: returns a string, or raises an error for an unknown type.
    unsafe { owned_string(pg_sys::format_type_extended(type_id, -1, flags as u16)) }
        .unwrap_or_default()
}
