//! What is seen in the middle of a command, to be acted on at its end.

use std::cell::RefCell;

use crate::pg::transaction;

/// Each note is kept with its savepoint, whose rollback makes it void.
pub struct Notes<T>(RefCell<Vec<(u32, T)>>);

impl<T: PartialEq> Notes<T> {
    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub fn add(&self, note: T) {
        if !self.has(&note) {
            let savepoint = transaction::savepoint();
            self.0.borrow_mut().push((savepoint, note));
        }
    }

    pub fn has(&self, note: &T) -> bool {
        self.0.borrow().iter().any(|(_, known)| known == note)
    }

    pub fn take(&self) -> Vec<T> {
        self.0.take().into_iter().map(|(_, note)| note).collect()
    }

    pub fn forget_since(&self, savepoint: u32) {
        self.0.borrow_mut().retain(|(since, _)| *since < savepoint);
    }
}
