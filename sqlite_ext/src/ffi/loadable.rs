//! A loadable extension, which reaches SQLite through the table of functions that it is handed.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicPtr, Ordering};

use sqlite_loadable::entrypoints::register_entrypoint;
use sqlite_loadable::ext::{sqlite3, sqlite3_api_routines};
pub(super) use sqlite3ext_sys as sys;

/// Calls a function of the C API.
macro_rules! sqlite {
    ($function:ident($($argument:expr),*)) => {
        (*$crate::ffi::linkage::API.load(std::sync::atomic::Ordering::Relaxed))
            .$function
            .expect(concat!("this SQLite has no ", stringify!($function)))($($argument),*)
    };
}

pub(super) static API: AtomicPtr<sqlite3_api_routines> = AtomicPtr::new(std::ptr::null_mut());

/// Whether SQLite may have marked a statement to be compiled again. A SQLite that is built without
/// deprecated functions cannot tell.
///
/// # Safety
/// `statement` must be valid.
pub(super) unsafe fn may_be_expired(statement: *mut sys::sqlite3_stmt) -> bool {
    // SAFETY: the caller's promise, and the table was stored when the extension was loaded.
    unsafe { (*API.load(Ordering::Relaxed)).expired.is_none_or(|expired| expired(statement) != 0) }
}

/// The extension's entry point.
///
/// # Safety
/// SQLite must be the caller, as for any `sqlite3_load_extension` or `sqlite3_auto_extension`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sqlite3_inlay_init(
    db: *mut sqlite3,
    message: *mut *mut c_char,
    api: *mut sqlite3_api_routines,
) -> c_int {
    /// `SQLITE_OK_LOAD_PERMANENTLY`, which keeps the library when its first connection closes.
    const OK_AND_STAY: c_int = 256;
    // SAFETY: the caller's promise.
    let code = unsafe { add_to_connection(db, message, api) };
    if code != super::OK || !is_the_shell() {
        return code;
    }
    // SAFETY: the caller's promise. SQLite declares this argument without its parameters, and calls it
    // as an entry point.
    unsafe {
        let entry = std::mem::transmute::<EntryPoint, unsafe extern "C" fn()>(add_to_connection);
        if let Some(auto_extension) = (*api).auto_extension {
            auto_extension(Some(entry));
        }
    }
    OK_AND_STAY
}

/// The shell's `.clone` writes through a connection of its own, into which no command can load an
/// extension. Any other program decides for itself which of its connections have Inlay.
fn is_the_shell() -> bool {
    std::env::current_exe().is_ok_and(|path| path.file_stem() == Some("sqlite3".as_ref()))
}

type EntryPoint =
    unsafe extern "C" fn(*mut sqlite3, *mut *mut c_char, *mut sqlite3_api_routines) -> c_int;

/// # Safety
/// As for [`sqlite3_inlay_init`].
unsafe extern "C" fn add_to_connection(
    db: *mut sqlite3,
    message: *mut *mut c_char,
    api: *mut sqlite3_api_routines,
) -> c_int {
    API.store(api, Ordering::Relaxed);
    register_entrypoint(db, message, api, |db| {
        // SAFETY: the caller's promise.
        unsafe { super::load(db, message) }
            .map_err(|error| sqlite_loadable::Error::new_message(error.to_string()))
    }) as c_int
}

/// The entry point that SQLite tries first, whatever the file is called.
///
/// # Safety
/// As for [`sqlite3_inlay_init`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sqlite3_extension_init(
    db: *mut sqlite3,
    message: *mut *mut c_char,
    api: *mut sqlite3_api_routines,
) -> c_int {
    // SAFETY: the caller's promise is the same.
    unsafe { sqlite3_inlay_init(db, message, api) }
}
