//! SQLite with Inlay, for a browser. JavaScript calls SQLite's C API, and supplies the file's bytes.

#![cfg(target_family = "wasm")]

mod remote;

use std::ptr::null_mut;

use sqlite_wasm_rs::vfs::register_vfs;
use sqlite_wasm_rs::{SQLITE_OPEN_READONLY, sqlite3, sqlite3_open_v2};

use crate::remote::Remote;

/// Opens the file, once for each instance of the module. An error shows at the first statement.
#[unsafe(no_mangle)]
extern "C" fn inlay_open() -> *mut sqlite3 {
    inlay_sqlite_linked::load_into_every_connection();
    let mut db = null_mut();
    // SAFETY: the module has one thread, the VFS keeps the default callbacks, and the names are C
    // strings.
    unsafe {
        if register_vfs::<Remote, Remote>("remote", (), false).is_ok() {
            sqlite3_open_v2(
                c"snapshot".as_ptr(),
                &raw mut db,
                SQLITE_OPEN_READONLY,
                c"remote".as_ptr(),
            );
        }
    }
    db
}

/// # Safety
/// `json` must point to `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn inlay_set_suppressed(json: *const u8, length: usize) {
    // SAFETY: the caller's promise.
    inlay_sqlite_linked::set_suppressed(unsafe { std::slice::from_raw_parts(json, length) });
}
