//! The part of `sqlite3ext.h` that Inlay and sqlite-loadable use. A test has the C compiler check
//! every constant, offset and signature against the header.

#![expect(non_camel_case_types, non_snake_case, reason = "the names are SQLite's")]

#[cfg(test)]
#[macro_use]
mod tests;

mod constants;
mod routines;
mod structs;
mod types;

pub use constants::*;
pub use routines::*;
pub use structs::*;
pub use types::Destructor as sqlite3_destructor_type;
