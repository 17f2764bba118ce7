//! Lets a browser fetch side by side what the engine would read one after another.
//!
//! There, a read of bytes that have not been fetched fails at once. The program notes them, fetches
//! all that it has noted, and runs the statement again. So a loop whose reads do not depend on each
//! other goes on after a failure, and one round trip serves them all. Elsewhere this costs nothing.

use crate::{Error, Result};

/// Whether chunks come over a network, so that a read costs far more than any computing.
pub const IS_REMOTE: bool = cfg!(target_family = "wasm");

/// The first failure among reads that do not depend on each other.
#[derive(Default)]
#[must_use]
pub(crate) struct SideBySide(Option<Error>);

impl SideBySide {
    /// Passes a failure on, unless the reads after it should be tried first.
    #[inline(always)]
    pub fn note(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if IS_REMOTE => {
                self.0.get_or_insert(error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    #[inline(always)]
    pub fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

/// Like `try_for_each`, for items whose reads do not depend on each other.
#[inline(always)]
pub(crate) fn side_by_side<T>(
    items: impl IntoIterator<Item = T>,
    mut read: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut reads = SideBySide::default();
    for item in items {
        reads.note(read(item))?;
    }
    reads.finish()
}
