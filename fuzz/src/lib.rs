//! What the fuzz targets do with an input. `make fuzz` feeds them under cargo-fuzz, and the tests
//! with seeded random bytes.

pub mod query;
mod sample;
pub mod segment;
