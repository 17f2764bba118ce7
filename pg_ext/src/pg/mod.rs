//! The server's C API as small safe types. Nothing here knows about search.
//!
//! A server error unwinds through Rust as a panic and ends the (sub)transaction, which releases
//! every pin, lock and allocation. So the types here release their resources only on success.

pub mod call;
pub mod catalog;
mod codec;
pub mod command;
pub mod expression;
mod floats;
pub mod hooks;
mod memory;
pub mod operand;
pub mod predicate;
pub mod query;
mod relation;
pub mod roles;
mod scalar;
mod scan;
pub mod secured;
mod session;
mod snapshot;
pub mod spelling;
pub mod sql;
pub mod transaction;
pub mod vacuum;

use std::ffi::{CStr, CString, c_char};

use inlay_core::Error;
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgList, PgLogLevel, pg_sys};

pub use codec::Codec;
pub use floats::Floats;
pub use memory::{Arena, end_session_for_want_of_memory, keep_until_reset, maintenance_bytes};
pub use pgrx::PgSqlErrorCode as Code;
pub use pgrx::pg_sys::Oid;
pub use relation::{
    Lock, Relation, lock, lock_all, lock_politely, lock_share, try_lock, without_waiting,
};
pub use scalar::{Scalar, Tuple};
pub use scan::{Compare, Direction, IndexScan, Reading, scan_table, sees_same_rows};
pub use session::Session;
pub use snapshot::Snapshot;

/// An error with one of the server's SQLSTATEs.
pub fn error(code: Code, message: impl Into<String>) -> Error {
    Error::Host { code: code as i32, message: message.into() }
}

/// Ends the statement with `error`.
pub fn raise(error: Error) -> ! {
    let code = match &error {
        Error::Invalid(_) => Code::ERRCODE_INVALID_PARAMETER_VALUE,
        Error::Limit(_) => Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        Error::NoIndex { .. } | Error::Lost(_) => Code::ERRCODE_UNDEFINED_OBJECT,
        Error::Taken { .. } => Code::ERRCODE_DUPLICATE_OBJECT,
        Error::Damaged(_) => Code::ERRCODE_INDEX_CORRUPTED,
        Error::Detached(_) | Error::Backlog => Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        Error::Version { .. } => Code::ERRCODE_FEATURE_NOT_SUPPORTED,
        Error::OverBudget { .. } => Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
        Error::OutOfMemory => Code::ERRCODE_OUT_OF_MEMORY,
        Error::Interrupted => Code::ERRCODE_QUERY_CANCELED,
        Error::Host { code, .. } => Code::from(*code),
    };
    ErrorReport::new(code, error.to_string(), "inlay").report(PgLogLevel::ERROR);
    unreachable!("reporting an error does not return")
}

/// Ends the statement if the user has cancelled it.
pub fn check_interrupt() {
    pg_sys::check_for_interrupts!();
}

/// Whether the database stores text as UTF-8, or as whatever bytes it is given.
pub fn is_utf8_database() -> bool {
    // SAFETY: reads a setting that is fixed when the connection starts.
    let encoding = unsafe { pg_sys::GetDatabaseEncoding() } as u32;
    [pg_sys::pg_enc::PG_UTF8, pg_sys::pg_enc::PG_SQL_ASCII].contains(&encoding)
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_else(|_| {
        raise(Error::Invalid("PostgreSQL's names and SQL cannot hold NUL; remove it".into()))
    })
}

/// # Safety
/// `text` is null or ends in NUL.
unsafe fn owned_string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// The elements of a list of pointers.
///
/// # Safety
/// `list` is null or a valid list of pointers to `T`.
pub unsafe fn items<T>(list: *mut pg_sys::List) -> Vec<*mut T> {
    // SAFETY: the caller's promise. The borrowed list is not freed.
    unsafe { PgList::from_pg(list) }.iter_ptr().collect()
}

/// A list in the current memory context.
pub fn list<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    // SAFETY: `lappend` takes the empty list, and only stores the pointer.
    let append = |list, item: *mut T| unsafe { pg_sys::lappend(list, item.cast()) };
    items.into_iter().fold(std::ptr::null_mut(), append)
}

/// `node` as a `T`, if it has this tag.
///
/// # Safety
/// `node` is null or a valid node that lives for `'a`, and `T` is the type that has `tag`.
pub unsafe fn node_as<'a, T>(node: *mut impl Sized, tag: pg_sys::NodeTag) -> Option<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pgrx::is_a(node.cast(), tag).then(|| &mut *node.cast::<T>()) }
}

/// Moves a value into the current memory context.
pub fn allocate<T>(value: T) -> *mut T {
    // SAFETY: `palloc` returns enough memory, aligned for any of the server's structs.
    unsafe {
        let pointer = pg_sys::palloc(size_of::<T>()).cast::<T>();
        pointer.write(value);
        pointer
    }
}

/// A list of `String` nodes, as the parser writes names.
fn name_list<'a>(names: impl IntoIterator<Item = &'a str>) -> *mut pg_sys::List {
    // SAFETY: the node points to a copy in the same memory context as itself.
    let node = |name| unsafe { pg_sys::makeString(pg_sys::pstrdup(c_string(name).as_ptr())) };
    list(names.into_iter().map(node))
}
