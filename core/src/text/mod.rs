//! Turns text into terms, and values into bytes that sort as the values do.

pub mod analysis;
pub(crate) mod json;
pub(crate) mod scalar;
pub(crate) mod visible;
