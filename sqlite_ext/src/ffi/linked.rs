//! Part of a program that links SQLite, and so calls it directly.

use std::ffi::{c_char, c_int};
use std::path::Path;
use std::ptr::{null, null_mut};

use inlay_core::{Error, Result};

use super::Connection;

/// Calls a function of the C API.
macro_rules! sqlite {
    ($function:ident($($argument:expr),*)) => {
        pastey::paste!($crate::ffi::sys::[<sqlite3_ $function>]($($argument),*))
    };
}

/// The bindings, with their constants unsigned as the loadable extension's are.
pub(super) mod sys {
    #[cfg(not(target_family = "wasm"))]
    use libsqlite3_sys as bindings;
    #[cfg(target_family = "wasm")]
    use sqlite_wasm_rs as bindings;

    pub use self::bindings::*;

    macro_rules! unsigned {
        ($($name:ident)*) => { $(pub const $name: u32 = bindings::$name as u32;)* };
    }

    unsigned! {
        SQLITE_AUTH SQLITE_BLOB SQLITE_CONSTRAINT SQLITE_DETERMINISTIC SQLITE_DIRECTONLY SQLITE_DONE
        SQLITE_ERROR SQLITE_FAIL SQLITE_FCNTL_DATA_VERSION SQLITE_FCNTL_HAS_MOVED
        SQLITE_FLOAT SQLITE_INDEX_CONSTRAINT_EQ
        SQLITE_INDEX_CONSTRAINT_GLOB SQLITE_INDEX_CONSTRAINT_LIKE
        SQLITE_INDEX_CONSTRAINT_GE SQLITE_INDEX_CONSTRAINT_GT SQLITE_INDEX_CONSTRAINT_ISNULL
        SQLITE_INDEX_CONSTRAINT_LE SQLITE_INDEX_CONSTRAINT_LIMIT SQLITE_INDEX_CONSTRAINT_LT
        SQLITE_INDEX_CONSTRAINT_MATCH SQLITE_INDEX_CONSTRAINT_ISNOTNULL
        SQLITE_INDEX_CONSTRAINT_OFFSET SQLITE_INNOCUOUS SQLITE_INTEGER SQLITE_INTERRUPT
        SQLITE_LOCKED SQLITE_MISMATCH SQLITE_NOMEM SQLITE_OK SQLITE_REPLACE SQLITE_ROW
        SQLITE_STMTSTATUS_REPREPARE SQLITE_TEXT SQLITE_TOOBIG SQLITE_TXN_READ SQLITE_TXN_WRITE
        SQLITE_UTF8 SQLITE_VTAB_INNOCUOUS SQLITE_WARNING
    }
}

/// The bindings lack `sqlite3_expired`. It is needed only to notice `read_uncommitted`, which has no
/// effect without a shared cache, and neither the command nor the browser's module opens one.
///
/// # Safety
/// As for the loadable extension's function.
pub(super) unsafe fn may_be_expired(_statement: *mut sys::sqlite3_stmt) -> bool {
    false
}

/// Has SQLite add Inlay to each connection that this process opens from now on.
pub fn load_into_every_connection() {
    // SAFETY: the function has the signature of an entry point. Only a lack of memory can fail
    // this, and the first use of Inlay then says that it is missing.
    unsafe { sys::sqlite3_auto_extension(Some(entry_point)) };
}

/// Runs `body` on a new connection to a file, which is created if it is missing.
pub fn with_file<T>(path: &Path, body: impl FnOnce(Connection) -> Result<T>) -> Result<T> {
    load_into_every_connection();
    let (path, mut db) = (super::c_string(&path.to_string_lossy()), Connection(null_mut()));
    let flags = sys::SQLITE_OPEN_READWRITE | sys::SQLITE_OPEN_CREATE;
    // SAFETY: the path is a C string. SQLite gives a connection even when it fails, or else null,
    // which `check` and closing both take.
    let code = unsafe { sys::sqlite3_open_v2(path.as_ptr(), &raw mut db.0, flags, null()) };
    let outcome = db.check(code).and_then(|()| body(db));
    // SAFETY: `body` has ended, and its statements with it.
    unsafe { sys::sqlite3_close(db.0) };
    outcome
}

unsafe extern "C" fn entry_point(
    db: *mut sys::sqlite3,
    message: *mut *mut c_char,
    _api: *const sys::sqlite3_api_routines,
) -> c_int {
    // SAFETY: only SQLite has this function's address.
    unsafe { super::load(db, message) }
        .map_or_else(|error| super::result_code(&error), |()| super::OK)
}

pub fn io_error(message: String) -> Error {
    Error::Host { code: sys::SQLITE_IOERR, message }
}

/// Reads the browser's snapshot as its file system does, but without SQLite. Past the file's end it
/// reads nothing.
#[cfg(target_family = "wasm")]
pub fn read_remote(into: &mut [u8], offset: f64) -> Result<()> {
    #[link(wasm_import_module = "env")]
    unsafe extern "C" {
        safe fn inlay_file_size() -> f64;
        fn inlay_read_file(into: *mut u8, length: usize, offset: f64) -> bool;
    }
    let is_within = (0.0..=inlay_file_size() - into.len() as f64).contains(&offset);
    // SAFETY: `into` has room for that many bytes.
    match !is_within || unsafe { inlay_read_file(into.as_mut_ptr(), into.len(), offset) } {
        true => Ok(()),
        false => Err(io_error("a request failed".into())),
    }
}
