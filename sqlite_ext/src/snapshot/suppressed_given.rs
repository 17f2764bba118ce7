//! The list of suppressed keys in a browser, which has no files: the program fetches it.

use std::cell::RefCell;

use inlay_core::definition::KeyColumn;
use inlay_core::snapshot::Suppressed;
use inlay_core::{Key, Result};

thread_local! {
    /// How often the list has been set, and its JSON.
    static LIST: RefCell<(u64, Vec<u8>)> = RefCell::new((0, b"[]".into()));
}

/// Sets the list for every snapshot that this module has open.
pub fn set_suppressed(json: &[u8]) {
    LIST.with_borrow_mut(|list| *list = (list.0 + 1, json.into()));
}

pub struct SuppressedFile;

impl SuppressedFile {
    pub fn beside(_database: Option<String>) -> Self {
        Self
    }

    pub fn version(&self) -> Option<u64> {
        Some(LIST.with_borrow(|list| list.0))
    }

    pub fn keys(&self, columns: &[KeyColumn]) -> Result<Vec<Key>> {
        LIST.with_borrow(|list| Suppressed::from_json(&list.1))?.keys(columns)
    }
}
