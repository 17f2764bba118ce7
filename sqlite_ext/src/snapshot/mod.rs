//! What a snapshot has that a live index lacks.

mod originals;
#[cfg(feature = "linked")]
pub mod pages;
#[cfg_attr(target_family = "wasm", path = "suppressed_given.rs")]
mod suppressed;

pub use originals::{ORIGINALS, Originals};
pub use suppressed::SuppressedFile;
#[cfg(target_family = "wasm")]
pub use suppressed::set_suppressed;

/// The parts that a connection keeps for a snapshot's index.
pub struct Snapshot {
    pub originals: Originals,
    pub suppressed: SuppressedFile,
}
