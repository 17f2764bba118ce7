//! Counts work done, to bound a step of merging and to notice an interrupt in time.

use std::cell::Cell;

use crate::Result;
use crate::host::Host;

/// About two milliseconds.
const BETWEEN_CHECKS: u64 = 200_000;

/// A unit is roughly ten nanoseconds, or one byte of a segment merged.
pub(crate) struct Effort<'a> {
    pub host: &'a dyn Host,
    spent: Cell<u64>,
    next_check: Cell<u64>,
}

impl<'a> Effort<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, spent: Cell::new(0), next_check: Cell::new(BETWEEN_CHECKS) }
    }

    #[inline]
    pub fn spend(&self, units: usize) -> Result<()> {
        self.spent.update(|spent| spent + units as u64);
        if self.spent.get() < self.next_check.get() {
            return Ok(());
        }
        self.next_check.set(self.spent.get() + BETWEEN_CHECKS);
        self.host.check_interrupt()
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }
}
