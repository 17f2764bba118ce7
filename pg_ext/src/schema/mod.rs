//! The objects that make up an index.
//!
//! | Object | Holds |
//! | --- | --- |
//! | four tables in `inlay_storage` | the contents, and in their DDL the [`record::Record`] |
//! | two triggers on the source, or on each table behind it | the storage's name |
//! | three wrapper functions, named as the index is | the storage's name |
//!
//! Nothing depends on the source in `pg_depend`, so the server never refuses a migration for their sake.

pub mod attachment;
pub mod install;
pub mod layout;
pub mod names;
pub mod own_ddl;
pub mod protection;
pub mod record;
pub mod registry;
pub mod signature;
pub mod storage_schema;
pub mod triggers;
pub mod watching;
pub mod wrappers;

use crate::pg::Oid;
use crate::pg::catalog::{self, Function};

/// Holds the functions that triggers and wrappers call. Only its owner can create in it.
const INTERNAL_SCHEMA: &str = "inlay_internal";

/// `None` in a database without the extension.
fn internal_function(name: &str, parameters: &[Oid]) -> Option<Oid> {
    Function::find(catalog::schema(INTERNAL_SCHEMA)?, name, parameters)
}

/// The function through which the planner loads the library.
pub fn support_function() -> Option<Oid> {
    internal_function("search_support", &[pgrx::pg_sys::INTERNALOID])
}
