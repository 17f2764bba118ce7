//! Inlay as a loadable SQLite extension.
//!
//! | Module | Answers |
//! | --- | --- |
//! | [`ffi`] | How is the C API called safely? |
//! | [`schema`] | What does SQLite's schema say? |
//! | [`index`] | How is one index stored, and how does it follow its table? |
//! | [`table`] | How does an index act as a virtual table? |
//! | [`catalog`] | How are indexes found, created and dropped? |
//! | [`functions`] | How do the core's functions reach SQL? |

#![deny(unsafe_code)]

mod catalog;
#[allow(unsafe_code)]
mod ffi;
mod functions;
mod index;
mod savepoint;
mod schema;
mod session;
mod table;

use std::rc::Rc;

use inlay_core::Result;

use crate::ffi::Connection;
use crate::session::Session;

fn register(db: Connection) -> Result<()> {
    // A second session would delete chunks that the first one's cursors are reading.
    if db.query("SELECT inlay_version()").is_ok() {
        return Ok(());
    }
    let session = Rc::new(Session::new(db));
    db.create_module::<table::IndexTable>(index::MODULE, session.clone())?;
    functions::register(&session)?;
    // Leaves no error on the connection, where `sqlite3_open` would take it for its own.
    db.query("SELECT inlay_version()").map(drop)
}
