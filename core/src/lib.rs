//! Inlay's engine. It knows no database: a host adapter implements [`sql::Database`] and
//! [`host::Host`], registers [`sql::FUNCTIONS`], and converts values.
//!
//! Each layer uses only those above it in this table, and a test holds them to that.
//!
//! | Layer | Answers |
//! | --- | --- |
//! | `common` | Which small types and tools does everything share? |
//! | `text` | What are a text's terms, and how do values compare? |
//! | `schema` | What does an index cover? |
//! | `host` | What does the engine ask of a database? |
//! | `storage` | What is stored, and how is it read? |
//! | `writing` | How do rows become segments, and when does the stored index change? |
//! | `reading` | Which rows does a statement see, and which of them answer a query? |
//! | `sql` | Which functions are there, and what does a connection keep between them? |

#![deny(unsafe_code)]

mod common;
pub mod host;
mod reading;
mod schema;
pub mod sql;
mod storage;
mod text;
mod writing;

pub use common::budget::{Allocator, Budget};
pub use common::error::{Error, Result};
pub use common::key::Key;
pub use common::limits;
pub use common::remote::IS_REMOTE;
pub use common::value::Value;
pub use host::joined;
pub use reading::order::{Order, ValueOrder};
pub use reading::query::{Case, Comparison, Condition, Wildcards};
pub use reading::search::{Cursor, Hit};
pub use schema::definition;
pub use sql::index::Index;
pub use sql::open_index::{OpenIndex, SearchRequest};
pub use sql::snapshot;
pub use storage::file::Cache;
pub use storage::manifest::FORMAT_VERSION;
pub use text::analysis;
pub use writing::indexer::{Tuning, Written};

/// A browser only reads snapshots. The code that writes would add a sixth to its download.
pub const CAN_WRITE: bool = !cfg!(target_family = "wasm");

/// The version of this release, as `inlay_version()` reports it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
