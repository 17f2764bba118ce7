//! Inlay as a loadable SQLite extension.
//!
//! | Module | Answers |
//! | --- | --- |
//! | [`ffi`] | How is the C API called safely? |
//! | [`schema`] | What does SQLite's schema say? |
//! | [`index`] | How is one index stored, and how does it follow its table? |
//! | [`table`] | How does an index act as a virtual table? |
//! | [`catalog`] | How are indexes found, created and dropped? |
//! | [`snapshot`] | How is a snapshot written, and what does its index read besides? |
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
mod snapshot;
mod table;

use std::rc::Rc;

use inlay_core::Result;

use crate::ffi::Connection;
#[cfg(feature = "linked")]
pub use crate::ffi::load_into_every_connection;
use crate::session::Session;
#[cfg(target_family = "wasm")]
pub use crate::snapshot::set_suppressed;
#[cfg(feature = "linked")]
pub use crate::snapshot::write_snapshot;

/// Runs no statement, so a database that is locked or not yet decrypted does not stop it.
fn register(db: Connection) -> Result<()> {
    let Some(session) = Session::begin(db).map(Rc::new) else { return Ok(()) };
    db.create_module::<table::IndexTable>(index::MODULE, session.clone())?;
    functions::register(&session)
}
