//! The small types and tools that every layer uses. Nothing here knows about search.

pub(crate) mod budget;
pub(crate) mod effort;
pub(crate) mod error;
pub(crate) mod interner;
pub(crate) mod json;
pub(crate) mod key;
pub mod limits;
pub(crate) mod options;
pub(crate) mod remote;
pub(crate) mod rows;
#[allow(unsafe_code)]
pub(crate) mod simd;
pub(crate) mod value;
