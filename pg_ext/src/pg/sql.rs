//! Runs SQL as the current user.

use std::cell::RefCell;
use std::ffi::c_char;

use foldhash::HashMap;
use inlay_core::Result;
use pgrx::pg_sys;

use super::memory::within;
use super::{Arena, Oid, Scalar, Snapshot, Tuple, c_string, owned_string};

const ROWS_PER_FETCH: i64 = 1000;
const MOST_KEPT_PLANS: usize = 256;

thread_local! {
    /// By text and types of parameters. The server plans each again when it must.
    static PLANS: RefCell<HashMap<(String, Vec<Oid>), pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// The value of one of `$1`, `$2`, …, which has a type even if it is NULL.
pub type Parameter<'a> = (Oid, Option<Scalar<'a>>);

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub text: &'a str,
    pub parameters: &'a [Parameter<'a>],
    /// Whether the connection should keep its plan.
    pub is_repeated: bool,
}

pub fn run(statements: &str) {
    let statements = c_string(statements);
    // SAFETY: after an error the server closes the connection itself.
    unsafe {
        pg_sys::SPI_connect();
        assert!(pg_sys::SPI_execute(statements.as_ptr(), false, 0) >= 0);
        pg_sys::SPI_finish();
    }
}

/// Visits the rows of a query that has no parameters.
pub fn each_row(
    text: &str,
    snapshot: &Snapshot,
    visit: impl FnMut(Tuple<'_>) -> Result<()>,
) -> Result<()> {
    Query { text, parameters: &[], is_repeated: false }.each_row(snapshot, visit)
}

impl Query<'_> {
    /// Visits its rows, holding only a few at a time.
    pub fn each_row(
        self,
        snapshot: &Snapshot,
        mut visit: impl FnMut(Tuple<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: each row stays in the slot while it is visited, and a batch is freed after that.
        self.with_cursor(snapshot, |cursor| unsafe {
            let kind = &raw const pg_sys::TTSOpsHeapTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot((*cursor).tupDesc, kind);
            let mut arena = Arena::new();
            let outcome = loop {
                pg_sys::SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
                let (batch, count) = (pg_sys::SPI_tuptable, pg_sys::SPI_processed as usize);
                let row = |at| {
                    Tuple::new(pg_sys::ExecStoreHeapTuple(*(*batch).vals.add(at), slot, false))
                };
                let outcome = (0..count).try_for_each(|at| arena.run(|| visit(row(at))));
                pg_sys::SPI_freetuptable(batch);
                if count < ROWS_PER_FETCH as usize || outcome.is_err() {
                    break outcome;
                }
            };
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            outcome
        })
    }

    /// A copy of its first row. It must not outlive the current memory context.
    pub fn first_row<'row>(self, snapshot: &Snapshot) -> Option<Tuple<'row>> {
        // SAFETY: a slot with its own copies of a row and its descriptor holds nothing but memory.
        unsafe {
            let context = pg_sys::CurrentMemoryContext;
            self.with_cursor(snapshot, |cursor| {
                pg_sys::SPI_cursor_fetch(cursor, true, 1);
                let (batch, count) = (&*pg_sys::SPI_tuptable, pg_sys::SPI_processed);
                let copy = || {
                    let descriptor = pg_sys::CreateTupleDescCopy(batch.tupdesc);
                    let slot = pg_sys::MakeSingleTupleTableSlot(
                        descriptor,
                        &raw const pg_sys::TTSOpsHeapTuple,
                    );
                    Tuple::new(pg_sys::ExecStoreHeapTuple(
                        pg_sys::heap_copytuple(*batch.vals),
                        slot,
                        false,
                    ))
                };
                (count > 0).then(|| within(context, copy))
            })
        }
    }

    fn with_cursor<T>(self, snapshot: &Snapshot, read: impl FnOnce(pg_sys::Portal) -> T) -> T {
        let text = c_string(self.text);
        let mut types: Vec<Oid> = self.parameters.iter().map(|parameter| parameter.0).collect();
        let split = |(_, value): &Parameter<'_>| match value {
            Some(value) => (value.datum(), b' ' as c_char),
            None => (pg_sys::Datum::null(), b'n' as c_char),
        };
        let (mut values, nulls): (Vec<_>, Vec<_>) = self.parameters.iter().map(split).unzip();
        assert!(self.parameters.iter().all(|(id, value)| value.is_none_or(|v| v.type_id() == *id)));
        let key = (self.text.to_owned(), types.clone());
        let (known, has_room) =
            PLANS.with_borrow(|all| (all.get(&key).copied(), all.len() < MOST_KEPT_PLANS));
        // SAFETY: each value has its type, and a kept plan is never freed.
        snapshot.activate(|| unsafe {
            pg_sys::SPI_connect();
            let plan = known.unwrap_or_else(|| {
                let plan =
                    pg_sys::SPI_prepare(text.as_ptr(), types.len() as i32, types.as_mut_ptr());
                if self.is_repeated && has_room {
                    pg_sys::SPI_keepplan(plan);
                    PLANS.with_borrow_mut(|all| all.insert(key, plan));
                }
                plan
            });
            let cursor = pg_sys::SPI_cursor_open(
                std::ptr::null(),
                plan,
                values.as_mut_ptr(),
                nulls.as_ptr(),
                true,
            );
            let result = read(cursor);
            pg_sys::SPI_cursor_close(cursor);
            pg_sys::SPI_finish();
            result
        })
    }
}

/// `text` as a string constant.
pub fn literal(text: &str) -> String {
    let text = c_string(text);
    // SAFETY: takes and returns a string.
    unsafe { owned_string(pg_sys::quote_literal_cstr(text.as_ptr())) }.unwrap_or_default()
}

/// Sets `quote_all_identifiers` aside while it lives, since names are stored and compared as they are
/// spelled.
struct UsualQuoting(bool);

impl UsualQuoting {
    fn begin() -> Self {
        // SAFETY: a backend has one thread.
        Self(unsafe { std::ptr::replace(&raw mut pg_sys::quote_all_identifiers, false) })
    }
}

impl Drop for UsualQuoting {
    fn drop(&mut self) {
        // SAFETY: a backend has one thread.
        unsafe { pg_sys::quote_all_identifiers = self.0 };
    }
}

/// `name` as an identifier, quoted only if it must be.
pub fn identifier(name: &str) -> String {
    let (name, _usual) = (c_string(name), UsualQuoting::begin());
    // SAFETY: takes and returns a string.
    unsafe { owned_string(pg_sys::quote_identifier(name.as_ptr())) }.unwrap_or_default()
}

/// A name for the type that means the same in any session.
pub fn type_name(type_id: Oid) -> String {
    let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
    let _usual = UsualQuoting::begin();
    // SAFETY: returns a string, or raises an error for an unknown type.
    unsafe { owned_string(pg_sys::format_type_extended(type_id, -1, flags as u16)) }
        .unwrap_or_default()
}
