//! An index as a host adapter holds and calls it.

use std::rc::Rc;

use crate::definition::Definition;
use crate::host::Host;
use crate::{Error, Key, Result};

/// A bounded cache of chunks, shared by all the indexes of a connection or thread.
#[derive(Debug, Default)]
pub struct Cache {}

impl Cache {
    pub const DEFAULT_BYTES: usize = 64 << 20;

    pub fn set_capacity(&self, _bytes: usize) {}
}

/// When upkeep flushes and how much it merges. Tests shrink these; hosts take the default.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A commit flushes once the queue has this many entries.
    pub flush_rows: usize,
    /// A segment is cut when its builder holds this many bytes.
    pub builder_bytes: usize,
    /// The least work in one step of merging, in postings.
    pub merge_step: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { flush_rows: 32, builder_bytes: 352 << 20, merge_step: 100_000 }
    }
}

/// What a connection remembers of an index between statements. A host keeps it until the
/// definition may have changed; a rollback never makes it stale.
pub struct Index {
    definition: Definition,
}

impl Index {
    pub fn new(definition: Definition, _cache: Rc<Cache>, _tuning: Tuning) -> Rc<Self> {
        Rc::new(Self { definition })
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }
}

/// An index in one consistent state. Clones share what has been read, so a host that keeps one
/// for a statement pays once for a function called on every row.
#[derive(Clone)]
pub struct OpenIndex {
    pub(crate) index: Rc<Index>,
    pub(crate) host: Rc<dyn Host>,
}

/// What a transaction's triggers queued.
#[derive(Debug, Clone, Copy, Default)]
pub struct Written {
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub struct SearchRequest<'a> {
    pub query: Option<&'a str>,
    pub options: Option<&'a str>,
    /// How many rows the host expects to take. Only a hint: there is no cap.
    pub expected_rows: Option<usize>,
    /// The host has promised its planner rows by descending score, then ascending key.
    pub by_score: bool,
    /// Yield this row alone, if it matches.
    pub only_key: Option<Key>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    pub key: Key,
    pub score: f64,
}

/// Yields a search's rows, best first, doing only the work that they need.
pub struct Cursor {}

impl Iterator for Cursor {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Self::Item> {
        None
    }
}

impl OpenIndex {
    pub fn new(index: Rc<Index>, host: Rc<dyn Host>) -> Self {
        Self { index, host }
    }

    pub fn search(&self, _request: SearchRequest<'_>) -> Result<Cursor> {
        Err(Error::Invalid(format!("{}: search is not built yet", self.host.name())))
    }

    /// The upkeep that a transaction owes just before it commits: a flush if the queue is long
    /// enough, and a share of merging in proportion to `written`.
    pub fn upkeep(&self, _written: Written) -> Result<()> {
        Err(Error::Invalid(format!("{}: upkeep is not built yet", self.index.definition.source)))
    }
}
