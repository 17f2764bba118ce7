//! Looks up the fields that a query and its options name.

use std::rc::Rc;

use crate::Result;
use crate::schema::definition::{Definition, ValueField};

/// The fields of an index, and of the others that one call searches with it. A field that only
/// those have is no mistake: this index's rows have no value in it.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub own: &'a Definition,
    pub others: &'a [Rc<Definition>],
}

impl Names<'_> {
    /// `None` if only other indexes have it.
    pub fn value_field(self, name: &str) -> Result<Option<ValueField>> {
        match self.own.value_field(name) {
            Err(_) if self.others.iter().any(|other| other.value_field(name).is_ok()) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether only other indexes can filter by it.
    pub fn is_elsewhere(self, name: &str) -> bool {
        let filters = |definition: &Definition| {
            definition.value_field(name).is_ok() || definition.substring_field(name).is_some()
        };
        self.others.iter().any(|other| filters(other)) && !filters(self.own)
    }
}
