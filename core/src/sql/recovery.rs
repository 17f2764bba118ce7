//! What a host asks of an index when it finds that the source has changed behind the triggers.

use super::open_index::OpenIndex;
use crate::common::budget;
use crate::writing::upkeep::{self, Build, recovery};
use crate::{Key, Result};

impl OpenIndex {
    /// Replaces whatever is stored by an index of the source as it is.
    pub fn rebuild(&self) -> Result<()> {
        self.maintain(|| upkeep::rebuild(self.index(), self.host(), Build::Now))
    }

    /// Empties the index, for `inlay_work` to fill.
    pub fn rebuild_later(&self) -> Result<()> {
        self.maintain(|| upkeep::rebuild(self.index(), self.host(), Build::Later))
    }

    /// Whether a search takes on as many rows as the source has.
    pub fn fits_a_backlog(&self) -> Result<bool> {
        self.maintain(|| self.index().fits_a_backlog(self.host()))
    }

    /// Takes out the rows that have left the source unrecorded. It reads every key.
    pub fn forget_vanished_rows(&self) -> Result<()> {
        self.maintain(|| recovery::queue_vanished(self.index(), self.host()))
    }

    /// Flushes the whole queue.
    pub fn flush(&self) -> Result<()> {
        self.maintain(|| upkeep::flush_all(self.index(), self.host()))
    }

    /// A sample of the stored keys, and whether the source has each row as it was indexed.
    pub fn compare_sample(&self) -> Result<Vec<(Key, bool)>> {
        self.maintain(|| recovery::compare_sample(self.index(), self.host()))
    }

    /// Runs `work` within the memory that upkeep may use.
    pub(super) fn maintain<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.index().cache.budget.run(|| {
            budget::allow_for_upkeep();
            work()
        })
    }
}
