//! An index in one transaction, as the core sees it.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use inlay_core::host::{
    self, Bounds, ChunkReader, ChunkWriter, ColumnsVisitor, Entry, EntryId, Host, Interrupt,
    KeyRange, OtherWriters, Queue, QueueChanges, ReadHost, RowVisitor, Scope, SourceColumn,
    Stretch, Visibility, WriteHost,
};
use inlay_core::{Error, Key, OpenIndex, Result};

use super::{Attachment, Handle, Pin, Source, evidence, live_of};
use crate::ffi::{self, Transaction};

pub struct IndexHost {
    handle: Rc<Handle>,
    attachment: Rc<Attachment>,
    stamp: Option<u128>,
    /// Whether the user's writes are known to have finished, with all their triggers.
    is_between_writes: bool,
    pin: RefCell<Option<Pin>>,
}

impl IndexHost {
    /// For a function that reads, whose statement may hold no transaction.
    pub fn pinned(handle: &Rc<Handle>, pin: Pin) -> OpenIndex {
        let (attachment, stamp) = (pin.attachment.clone(), pin.stamp);
        Self {
            handle: handle.clone(),
            attachment,
            stamp,
            is_between_writes: false,
            pin: Some(pin).into(),
        }
        .open()
    }

    /// For a search, whose statement holds the transaction.
    pub fn searching(
        handle: &Rc<Handle>,
        attachment: Rc<Attachment>,
        stamp: Option<u128>,
    ) -> OpenIndex {
        Self {
            handle: handle.clone(),
            attachment,
            stamp,
            is_between_writes: false,
            pin: None.into(),
        }
        .open()
    }

    /// For a function that writes and for a commit, which hold the write lock.
    pub fn writing(handle: &Rc<Handle>) -> Result<OpenIndex> {
        let (attachment, _) = handle.current()?;
        let handle = handle.clone();
        Ok(Self { handle, attachment, stamp: None, is_between_writes: true, pin: None.into() }
            .open())
    }

    fn open(self) -> OpenIndex {
        OpenIndex::new(self.handle.index.clone(), Rc::new(self))
    }

    fn read(
        &self,
        visit: RowVisitor<'_>,
        read: impl FnOnce(&Source, RowVisitor<'_>) -> Result<()>,
    ) -> Result<()> {
        let source = self.attachment.source()?;
        match &self.handle.snapshot {
            Some(snapshot) => snapshot.originals.restoring(visit, |visit| read(source, visit)),
            None => read(source, visit),
        }
    }

    /// Whether each row whose key is queued has been written, and any rollback will be reported.
    fn sees_whole_writes(&self) -> Result<bool> {
        let Handle { declared, writes, .. } = &*self.handle;
        if writes.has_queued_ahead.get() || !declared.has_plain_triggers() {
            return Ok(!writes.has_queued_ahead.get());
        }
        // Plain triggers queue ahead, but only a user's trigger can search before the row is written.
        Ok(!(declared.is_format_1 || self.attachment.may_skip_triggers)
            && (host::Source::is_settled(self) || ffi::is_accepted(self.handle.enlist())?))
    }

    /// The storage, unless one of its tables is missing. SQLite's own error for that would not name
    /// the remedy, and a user's table may have taken the name.
    fn storage(&self) -> Result<&super::Storage> {
        match &self.attachment.problem {
            Some(damage @ Error::Damaged(_)) => Err(damage.clone()),
            _ => Ok(&self.handle.storage),
        }
    }
}

impl Interrupt for IndexHost {
    fn check_interrupt(&self) -> Result<()> {
        self.handle.shared.progress.check()
    }
}

impl ChunkReader for IndexHost {
    fn read_chunk(&self, id: i64, into: &mut Vec<u8>) -> Result<bool> {
        self.storage()?.read_chunk(id, into)
    }
}

impl ChunkWriter for IndexHost {
    fn write_chunk(&self, id: i64, bytes: &[u8]) -> Result<()> {
        self.storage()?.write_chunk(id, bytes)
    }

    fn delete_chunks(&self, ids: Range<i64>) -> Result<()> {
        self.storage()?.delete_chunks(ids)
    }
}

impl Queue for IndexHost {
    fn entries(&self, scope: Scope, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        match scope {
            // No one else can change any row while this transaction writes.
            Scope::All | Scope::Own => self.storage()?.entries(after, limit),
            Scope::Batches => Ok(Vec::new()),
        }
    }

    fn changes_since(&self, bookmark: Option<&dyn Any>) -> Result<QueueChanges> {
        // Another connection's rollbacks are not counted.
        if self.attachment.reads_uncommitted {
            return Ok(QueueChanges::of_one_writer());
        }
        // The bookmark is the count of rollbacks, or `None` if a row may change with no entry after it.
        let rollbacks = self.handle.writes.rollbacks.get();
        let earlier = bookmark.and_then(<dyn Any>::downcast_ref::<Option<u64>>);
        Ok(QueueChanges {
            is_forward: earlier == Some(&Some(rollbacks)),
            bookmark: Box::new(self.sees_whole_writes()?.then_some(rollbacks)),
            ..QueueChanges::of_one_writer()
        })
    }

    fn length(&self, _enough: usize) -> Result<usize> {
        self.storage()?.queue_length()
    }
}

impl host::Source for IndexHost {
    fn scan(&self, visit: RowVisitor<'_>) -> Result<()> {
        self.read(visit, |source, visit| source.scan(visit))
    }

    fn fetch(&self, keys: &[Key], visit: RowVisitor<'_>) -> Result<()> {
        self.read(visit, |source, visit| source.fetch(keys, visit))
    }

    fn scan_range(&self, range: &KeyRange, visit: RowVisitor<'_>) -> Result<()> {
        self.read(visit, |source, visit| source.scan_range(range, visit))
    }

    fn count_range(&self, range: &KeyRange, limit: u64) -> Result<Stretch> {
        self.attachment.source()?.count_range(range, limit)
    }

    fn key_order(&self) -> String {
        self.attachment.source().map(|source| source.ranges.order()).unwrap_or_default()
    }

    fn resolve(&self, watch: usize, values: &Key, visit: &mut dyn FnMut(Key)) -> Result<()> {
        self.attachment.source()?.queries.resolve(watch, values, visit)
    }

    fn is_settled(&self) -> bool {
        let Handle { db, schema, .. } = &*self.handle;
        if self.is_between_writes {
            true
        } else if db.transaction(schema) == Transaction::Write {
            !db.is_mid_write()
        } else {
            // Another connection may be in the middle of a write, or undo a part of one.
            !self.attachment.reads_uncommitted
        }
    }
}

impl Visibility for IndexHost {
    fn suppressed(&self) -> Result<Vec<Key>> {
        let key = &self.handle.declaration.definition.key;
        self.handle.snapshot.as_ref().map_or(Ok(Vec::new()), |own| own.suppressed.keys(key))
    }
}

impl ReadHost for IndexHost {
    fn check_attached(&self) -> Result<()> {
        self.attachment.problem.clone().map_or(Ok(()), Err)?;
        let health = self.handle.health(self.stamp)?;
        let doubt = || "REPLACE may have met a unique index newer than the triggers".to_owned();
        let reason = health.alarm.or_else(|| health.has_doubt.then(doubt));
        reason.map_or(Ok(()), |reason| Err(Error::Detached(reason)))
    }

    fn may_read_source(&self) -> Result<bool> {
        Ok(self.handle.snapshot.is_none()
            && self.attachment.source.is_ok()
            && evidence::bears_out_guesses(&self.handle, &self.attachment)?)
    }

    fn stamp(&self) -> Option<u128> {
        let Some(snapshot) = &self.handle.snapshot else { return self.stamp };
        Some(self.stamp? ^ u128::from(snapshot.suppressed.version()?) << 64)
    }

    fn manifest(&self) -> Result<Option<Vec<u8>>> {
        self.storage()?.manifest()
    }

    fn outlives_own_writes(&self) -> bool {
        false
    }
}

impl WriteHost for IndexHost {
    fn publish(&self, manifest: &[u8], consumed: &[EntryId], drained: bool) -> Result<()> {
        if drained {
            self.handle.writes.note_drained();
        }
        self.storage()?.publish(manifest, consumed, drained)
    }

    fn enqueue(&self, keys: &[Key]) -> Result<()> {
        keys.iter().try_for_each(|key| self.storage()?.enqueue(key.parts()?, 0))
    }

    fn stop_reading(&self) {
        self.pin.take();
    }

    /// SQLite has one writer at a time.
    fn other_writers(&self) -> Option<&dyn OtherWriters> {
        None
    }
}

impl Host for IndexHost {
    fn name(&self) -> String {
        self.handle.name.unambiguous(self.handle.db)
    }

    fn source_name(&self) -> String {
        self.attachment.source_name.unambiguous(self.handle.db)
    }

    /// A next generation gets new triggers as it takes over.
    fn has_old_triggers(&self) -> bool {
        self.handle.declared.is_format_1 && live_of(&self.handle.name).is_none()
    }

    fn is_replaced(&self) -> bool {
        self.handle.db.has_moved(&self.handle.schema)
    }

    fn is_transient(&self, error: &Error) -> bool {
        ffi::is_fatal(error)
    }

    fn columns(&self) -> Result<Vec<SourceColumn>> {
        Ok(self.attachment.source()?.columns.all.clone())
    }

    fn select(
        &self,
        bounds: Bounds<'_>,
        columns: &[&str],
        visit: ColumnsVisitor<'_>,
    ) -> Result<()> {
        self.attachment.source()?.columns.select(bounds, columns, visit)
    }
}
