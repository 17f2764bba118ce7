//! Inlay's engine. It knows no database: a host adapter implements [`host::Database`] and
//! [`host::Host`], registers [`sql::FUNCTIONS`], and converts values.

pub mod analysis;
pub mod definition;
mod error;
pub mod host;
mod index;
mod key;
pub mod limits;
pub mod memory;
mod options;
pub mod sql;
mod value;

pub use error::{Error, Result};
pub use index::{Cache, Cursor, Hit, Index, OpenIndex, SearchRequest, Tuning, Written};
pub use key::Key;
pub use value::Value;

/// The version of this release, as `inlay_version()` reports it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
