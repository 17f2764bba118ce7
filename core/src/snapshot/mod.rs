//! A snapshot: a read-only copy of an index and its rows, indexed anew from the source's own values.
//!
//! The source gives a [`Description`] and then pages of rows, all in one transaction. [`fill`]
//! indexes them, and the copy must then describe itself alike.

mod description;
mod export;
mod import;
mod suppressed;

use serde::{Deserialize, Serialize};

pub use self::description::Description;
pub(crate) use self::export::Export;
pub use self::export::{Column, PAGE_ROWS, Progress};
pub use self::import::{Store, fill};
pub use self::suppressed::{SUPPRESSED_SUFFIX, Suppressed};

/// Which build a snapshot is. It is part of the definition, so that telling takes no reading.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// An id that sorts by time.
    pub build: String,
    pub channel: String,
    /// When the source was read, in RFC 3339.
    pub created: String,
    /// How far the source had come by then.
    pub watermark: String,
}
