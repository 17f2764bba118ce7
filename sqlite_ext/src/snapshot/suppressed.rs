//! Reads the list of suppressed keys that lies beside a snapshot's file.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;

use inlay_core::definition::KeyColumn;
use inlay_core::snapshot::{SUPPRESSED_SUFFIX, Suppressed};
use inlay_core::{Error, Key, Result};

pub struct SuppressedFile {
    path: Option<String>,
}

impl SuppressedFile {
    pub fn beside(database: Option<String>) -> Self {
        Self { path: database.map(|path| path + SUPPRESSED_SUFFIX) }
    }

    /// A number that changes with the list; `None` if that cannot be told.
    pub fn version(&self) -> Option<u64> {
        let Some(path) = &self.path else { return Some(0) };
        match fs::metadata(path) {
            Ok(file) => {
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                Some(hasher.hash_one((file.len(), file.modified().ok()?)))
            }
            Err(error) => (error.kind() == ErrorKind::NotFound).then_some(0),
        }
    }

    /// A list that cannot be read is an error: no answer is better than one with those rows.
    pub fn keys(&self, columns: &[KeyColumn]) -> Result<Vec<Key>> {
        let Some(path) = &self.path else { return Ok(Vec::new()) };
        match fs::read(path) {
            Ok(json) => Suppressed::from_json(&json)?.keys(columns),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(Error::Invalid(format!(
                "cannot read the suppressed keys in {path} ({error}); let this program read that file"
            ))),
        }
    }
}
