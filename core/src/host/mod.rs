//! What the core asks of a database, for one index in one consistent state. All reads through a host
//! agree with each other, and see the writes made through it.
//!
//! Each layer asks for no more than it needs, so the compiler knows that a search cannot write:
//!
//! | Trait | Is all that is given to |
//! | --- | --- |
//! | [`ChunkReader`], [`ChunkWriter`] | files and segments |
//! | [`ReadHost`] | searches, and the indexing of rows in memory |
//! | [`WriteHost`] | upkeep |
//! | [`Host`] | the SQL functions |
//!
//! A host may unwind through the core from any of these methods (PostgreSQL's errors do). The core's
//! caches stay valid when it does.

mod chunks;
pub mod joined;
mod policy;
mod queue;
mod source;

use std::rc::Rc;
use std::time::Duration;

pub use self::chunks::{CHUNK_BYTES, ChunkReader, ChunkWriter};
pub use self::policy::{FieldTest, Policy, RowFilter};
pub use self::queue::{ALL_ENTRIES, Change, Entry, EntryId, Queue, QueueChanges, Scope};
pub use self::source::{
    Bounds, ColumnsVisitor, KeyRange, OwnedRow, Row, RowVisitor, Source, SourceColumn, Stretch,
    Visibility,
};
pub use crate::common::effort::Interrupt;
use crate::{Key, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reads under the statement's snapshot. [`ReadHost::check_attached`] decides later whether the
    /// index can answer, so that its status can still be read when it cannot.
    Read,
    /// Changes the index as its owner. Holds the upkeep lock; the table stays writable.
    Maintain,
    /// Reads as its owner, with no lock, to prepare a step of work that other connections share.
    Prepare,
    /// As `Maintain`, to publish that step. It sees all that others have published meanwhile, at
    /// any isolation level.
    Publish,
    /// Replaces the index's contents as its owner. Holds the upkeep lock, keeps writers out, and
    /// sees every committed row. The triggers and the fingerprint have been put in place anew.
    Rebuild,
}

/// How a transaction that has written is about to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Commit,
    /// The first phase of a two-phase commit, after which it keeps its locks for any length of time.
    Prepare,
}

/// What answering a query needs.
pub trait ReadHost: Interrupt + ChunkReader + Queue + Visibility {
    /// Fails with [`Error::Detached`](crate::Error::Detached) if the source may have changed
    /// without a trigger firing: a trigger is missing, a column has changed. Called for every
    /// query, so it must be cheap.
    fn check_attached(&self) -> Result<()>;

    /// Whether a search may read the source in place of an index that is not attached, or whose
    /// manifest is lost. The stamp must then change with every row of the source.
    fn may_read_source(&self) -> Result<bool> {
        Ok(false)
    }

    /// A value that is equal for two hosts of one index only if they see the same manifest,
    /// queue and source, and that costs less than reading them. `None` promises nothing.
    fn stamp(&self) -> Option<u128>;

    /// The last bytes given to [`WriteHost::publish`]; `None` in storage that is new, emptied, or
    /// restored without its data.
    fn manifest(&self) -> Result<Option<Vec<u8>>>;

    /// A host in the same state that reads the source as its owner, if this one does not.
    fn as_owner(&self) -> Option<Rc<dyn ReadHost>> {
        None
    }

    /// Whether this goes on reading chunks that its own connection deletes later.
    fn outlives_own_writes(&self) -> bool {
        true
    }
}

/// What changing the stored index needs besides.
pub trait WriteHost: ReadHost + ChunkWriter {
    /// Replaces the manifest, then removes `consumed` from the queue. `drained` says that the
    /// queue now has no entry that this host can see.
    fn publish(&self, manifest: &[u8], consumed: &[EntryId], drained: bool) -> Result<()>;

    /// Queues keys as a trigger would.
    fn enqueue(&self, keys: &[Key]) -> Result<()>;

    /// Says that nothing more will be read through this host, so it need hold no writer back.
    fn stop_reading(&self) {}

    /// Whether an old transaction keeps the host from using the space of deleted chunks again. All
    /// that a merge writes then adds to the index's size on disk.
    fn keeps_deleted_chunks(&self) -> Result<bool> {
        Ok(false)
    }

    /// `None` in a database that has one writer at a time, which always has the right to publish.
    fn other_writers(&self) -> Option<&dyn OtherWriters>;
}

/// How a writer shares upkeep with those that run beside it.
pub trait OtherWriters {
    /// Takes the right to publish until the transaction ends, unless another writer has it.
    /// Never waits. On success, reads from here on see everything that earlier holders published.
    fn try_lock(&self) -> Result<bool>;

    /// Sleeps before another [`OtherWriters::try_lock`], and fails if the user cancels meanwhile. Reads from
    /// here on see what others have committed. Returns false at once if trying again is of no use.
    fn pause(&self, time: Duration) -> Result<bool>;

    /// Takes a share of the work until the transaction ends, unless another worker has it and
    /// `waits` is false. It only saves doing work twice, so a host may always grant it.
    fn claim(&self, share: u64, waits: bool) -> bool;

    /// Replaces `consumed` by one [`Change::Batch`] of under 200 bytes. This is how a large write
    /// drains its own entries when [`OtherWriters::try_lock`] fails.
    fn hand_over(&self, batch: &[u8], consumed: &[EntryId]) -> Result<()>;
}

/// What only the SQL functions ask: about names, errors and columns that are not indexed.
pub trait Host: WriteHost {
    /// The index's name, as `Database::index_names` gives it.
    fn name(&self) -> String;

    /// The source table's current name, as `Database::describe` takes it.
    fn source_name(&self) -> String;

    /// For a snapshot, whether its name now leads to another file.
    fn is_replaced(&self) -> bool {
        false
    }

    /// Whether its triggers are of an older kind, which a new generation would replace.
    fn has_old_triggers(&self) -> bool {
        false
    }

    /// The space that the index's tables take, if deleting a chunk does not free it at once.
    fn allocated_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Whether one of the host's own errors comes from its state (a cancel, a lock, a full disk)
    /// rather than from this index.
    fn is_transient(&self, _error: &crate::Error) -> bool {
        true
    }

    /// Runs `work`, and returns any error that the host raises in it, where that would otherwise
    /// end the statement.
    fn attempt(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    /// Whether errors may quote rows to the caller. An owner who maintains an index reads every row,
    /// but may not be allowed to see them.
    fn may_quote_rows(&self) -> bool {
        true
    }

    /// All of the source's columns, indexed or not.
    fn columns(&self) -> Result<Vec<SourceColumn>>;

    /// Visits some of those in the rows between two keys, in the host's order of keys, whether or not
    /// `where` admits them. Reads as the caller.
    fn select(&self, bounds: Bounds<'_>, columns: &[&str], visit: ColumnsVisitor<'_>)
    -> Result<()>;
}
