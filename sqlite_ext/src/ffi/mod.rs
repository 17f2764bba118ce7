//! SQLite's C API in small safe types. All the crate's `unsafe` is in this folder.
//!
//! The types here are only ever used inside a call from SQLite, so their connection is open and
//! its mutex is held.

#[macro_use]
#[cfg_attr(feature = "linked", path = "linked.rs")]
#[cfg_attr(not(feature = "linked"), path = "loadable.rs")]
mod linkage;

mod connection;
mod function;
mod plan;
mod statement;
mod value;
mod vtab;

use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use inlay_core::{Error, Result};

pub use connection::{Connection, Transaction};
#[cfg(target_family = "wasm")]
pub use linkage::read_remote;
use linkage::sys;
#[cfg(feature = "linked")]
pub use linkage::{io_error, load_into_every_connection, with_file};
pub use plan::{Constraint, Operator, Plan};
pub use statement::{Prepared, Query};
pub use value::{Argument, Reply};
pub use vtab::{Conflict, TableCursor, VirtualTable};

const OK: c_int = sys::SQLITE_OK as c_int;
const OLDEST_VERSION: c_int = 3_040_000;

/// Adds Inlay to a connection, or puts the reason why not in `message`.
///
/// # Safety
/// The arguments must be those that SQLite gave to an extension's entry point.
unsafe fn load(db: *mut sys::sqlite3, message: *mut *mut c_char) -> Result<()> {
    let outcome = catch_panic(|| {
        // SAFETY: takes no arguments, and is in every version.
        if unsafe { sqlite!(libversion_number()) } < OLDEST_VERSION {
            return Err(Error::Invalid("Inlay needs SQLite 3.40 or later; upgrade SQLite".into()));
        }
        crate::register(Connection(db))
    });
    // SAFETY: SQLite passes a place for a message, which starts as null.
    outcome.inspect_err(|error| _ = unsafe { report(error, message) })
}

/// Runs `body`, turning a panic into an error.
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let what = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::Invalid(format!("a bug in Inlay ({what}); please report it")))
    })
}

/// Whether an error comes from the disk, memory, a lock or the user's cancel, and not from what a
/// statement or a row says. SQLite may have rolled the transaction back, so work cannot go on.
pub fn is_fatal(error: &Error) -> bool {
    use sys::{SQLITE_AUTH, SQLITE_CONSTRAINT, SQLITE_ERROR, SQLITE_MISMATCH, SQLITE_TOOBIG};
    let harmless = [SQLITE_ERROR, SQLITE_TOOBIG, SQLITE_CONSTRAINT, SQLITE_MISMATCH, SQLITE_AUTH];
    error.is_stop() || !harmless.iter().any(|&code| has_code(error, code))
}

/// Ignores an error that is not fatal.
pub fn only_fatal(result: Result<()>) -> Result<()> {
    result.or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(()) })
}

/// Whether a check has passed. Only a fatal error is passed on.
pub fn is_accepted(result: Result<()>) -> Result<bool> {
    let is_ok = result.is_ok();
    only_fatal(result).map(|()| is_ok)
}

/// Whether another statement on the same connection is in the way.
pub fn is_table_locked(error: &Error) -> bool {
    has_code(error, sys::SQLITE_LOCKED)
}

/// Whether the application's authorizer refused a statement.
pub fn is_refused(error: &Error) -> bool {
    has_code(error, sys::SQLITE_AUTH)
}

fn has_code(error: &Error, code: u32) -> bool {
    result_code(error) & 0xFF == code as c_int
}

/// The code to give SQLite for an error. A damaged index gives `SQLITE_ERROR` and not
/// `SQLITE_CORRUPT`, which some applications answer by deleting the database.
fn result_code(error: &Error) -> c_int {
    match error {
        Error::Host { code, .. } => *code,
        Error::Interrupted => sys::SQLITE_INTERRUPT as c_int,
        _ => sys::SQLITE_ERROR as c_int,
    }
}

/// Puts the error's message in `place`, and returns its code.
///
/// # Safety
/// `place` must be writable, and hold null or memory from `sqlite3_malloc`.
unsafe fn report(error: &Error, place: *mut *mut c_char) -> c_int {
    let message = c_string(&error.to_string());
    // SAFETY: the caller vouches for `place`, and the format takes one C string.
    unsafe {
        sqlite!(free((*place).cast()));
        *place = sqlite!(mprintf(c"%s".as_ptr(), message.as_ptr()));
    }
    result_code(error)
}

/// `text` with a visible symbol in place of each NUL. No SQL name can hold a NUL, so a name that had
/// one still finds nothing, and shows whole in a message.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{2400}")).unwrap_or_default()
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn owned_string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// Unless `count` is 0, `start` must point to that many items, which outlive `'a`.
unsafe fn slice<'a, T>(start: *const T, count: c_int) -> &'a [T] {
    // SAFETY: the caller's promise. SQLite passes null for no items, which a slice may not hold.
    if count > 0 { unsafe { std::slice::from_raw_parts(start, count as usize) } } else { &[] }
}

/// # Safety
/// `boxed` must come from `Box::<T>::into_raw`, and not be used again.
unsafe extern "C" fn drop_box<T>(boxed: *mut std::ffi::c_void) {
    // SAFETY: the caller's promise.
    let boxed = unsafe { Box::from_raw(boxed.cast::<T>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| drop(boxed)));
}
