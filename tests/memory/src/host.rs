//! One index of a database in memory, as the engine sees it.

use std::cell::{Cell, RefCell};
use std::ops::{Bound, Range};
use std::rc::Rc;
use std::time::Duration;

use super::{Controls, Rows, Snapshot, Storage};
use inlay_core::definition::Definition;
use inlay_core::host::{
    Bounds, CHUNK_BYTES, Change, ChunkReader, ChunkWriter, ColumnsVisitor, Entry, EntryId, Host,
    Interrupt, KeyRange, OtherWriters, Queue, ReadHost, Row, RowVisitor, Scope, Source,
    SourceColumn, Stretch, Visibility, WriteHost,
};
use inlay_core::{Error, Key, Result, Value};

/// Asserts the engine's side of the contract in [`inlay_core::host`].
pub(super) struct MemoryHost {
    pub name: String,
    pub definition: Rc<Definition>,
    pub state: Rc<RefCell<Snapshot>>,
    pub controls: Rc<Controls>,
    pub locked: Cell<bool>,
}

impl MemoryHost {
    fn read<T>(&self, read: impl FnOnce(&Storage) -> T) -> T {
        read(&self.state.borrow().indexes[&self.name].1)
    }

    fn edit(&self, edit: impl FnOnce(&mut Storage)) -> Result<()> {
        self.state.borrow_mut().edit(&self.name, &self.controls, edit);
        Ok(())
    }

    fn rows(&self) -> Rc<Rows> {
        self.state.borrow().tables[&self.definition.source].1.clone()
    }

    fn visit<'a>(
        &self,
        mut rows: impl Iterator<Item = (&'a Key, &'a Rc<[Value<'static>]>)>,
        visit: RowVisitor<'_>,
    ) -> Result<()> {
        let table = self.state.borrow().tables[&self.definition.source].0.clone();
        let position = |name: &str| table.columns.iter().position(|column| column.name == name);
        rows.try_for_each(|(key, values)| {
            count_down(&self.controls.rows_allowed)?;
            self.controls.rows_read.update(|rows| rows + 1);
            let row = [&key.parts()?[..], values].concat();
            let columns = self.definition.fields.iter().filter_map(|field| position(&field.name));
            let fields: Vec<_> = columns.map(|column| Ok(row[column].clone())).collect();
            visit(Row::new(key.clone(), &fields))
        })
    }
}

impl Interrupt for MemoryHost {
    fn check_interrupt(&self) -> Result<()> {
        count_down(&self.controls.interrupt_after)
    }
}

impl ChunkReader for MemoryHost {
    fn read_chunk(&self, id: i64, into: &mut Vec<u8>) -> Result<bool> {
        self.controls.chunks_read.update(|chunks| chunks + 1);
        let chunk = self.read(|storage| storage.chunks.get(&id).cloned());
        Ok(chunk.map(|bytes| into.extend_from_slice(&bytes)).is_some())
    }
}

impl ChunkWriter for MemoryHost {
    fn write_chunk(&self, id: i64, bytes: &[u8]) -> Result<()> {
        assert!(id >= 0 && bytes.len() <= CHUNK_BYTES, "chunk {id} of {} bytes", bytes.len());
        self.controls.bytes_written.update(|written| written + bytes.len() as u64);
        self.edit(|storage| {
            let replaced = Rc::make_mut(&mut storage.chunks).insert(id, bytes.into());
            assert!(replaced.is_none(), "chunk {id} was in use");
        })
    }

    fn delete_chunks(&self, ids: Range<i64>) -> Result<()> {
        self.edit(|storage| Rc::make_mut(&mut storage.chunks).retain(|id, _| !ids.contains(id)))
    }
}

impl Queue for MemoryHost {
    fn entries(&self, scope: Scope, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let last_commit = self.state.borrow().last_commit;
        let in_scope = |(id, change): &(&EntryId, &Change)| match scope {
            Scope::All => true,
            Scope::Batches => matches!(change, Change::Batch(_)),
            Scope::Own => matches!(change, Change::Key { .. }) && **id > last_commit,
        };
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let entries: Vec<Entry> = self.read(|storage| {
            let entries = storage.queue.range(range).filter(in_scope).take(limit);
            entries.map(|(&id, change)| Entry { id, change: change.clone() }).collect()
        });
        self.controls.entries_read.update(|read| read + entries.len() as u64);
        Ok(entries)
    }
}

impl Source for MemoryHost {
    fn scan(&self, visit: RowVisitor<'_>) -> Result<()> {
        // Backwards, lest the engine come to rely on key order.
        self.visit(self.rows().iter().rev(), visit)
    }

    fn fetch(&self, keys: &[Key], visit: RowVisitor<'_>) -> Result<()> {
        let rows = self.rows();
        self.visit(keys.iter().rev().filter_map(|key| rows.get_key_value(key)), visit)
    }

    fn scan_range(&self, range: &KeyRange, visit: RowVisitor<'_>) -> Result<()> {
        self.visit(within(&self.rows(), range), visit)
    }

    fn count_range(&self, range: &KeyRange, limit: u64) -> Result<Stretch> {
        let rows = self.rows();
        let last = (1..=limit).zip(within(&rows, range)).last();
        let last = last.map(|(number, (key, _))| (number, (number == limit).then(|| key.clone())));
        let (rows, last) = last.unwrap_or_default();
        Ok(Stretch { rows, last })
    }

    fn key_order(&self) -> String {
        "descending".to_owned()
    }

    fn is_settled(&self) -> bool {
        true
    }
}

impl Visibility for MemoryHost {
    fn hides_rows(&self) -> bool {
        !self.controls.hidden.borrow().is_empty()
    }

    fn visible_keys(&self, visit: &mut dyn FnMut(Key) -> Result<()>) -> Result<()> {
        let hidden = self.controls.hidden.borrow();
        self.rows().keys().filter(|key| !hidden.contains(key)).cloned().try_for_each(visit)
    }
}

impl ReadHost for MemoryHost {
    fn check_attached(&self) -> Result<()> {
        Ok(())
    }

    fn stamp(&self) -> Option<u128> {
        (!self.controls.no_stamps.get()).then(|| self.state.borrow().stamp)
    }

    fn manifest(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.read(|storage| storage.manifest.clone()))
    }
}

impl WriteHost for MemoryHost {
    fn publish(&self, manifest: &[u8], consumed: &[EntryId], drained: bool) -> Result<()> {
        assert!(self.locked.get(), "published without the lock");
        self.controls.bytes_written.update(|bytes| bytes + manifest.len() as u64);
        self.edit(|storage| {
            storage.manifest = Some(manifest.to_vec());
            storage.consume(consumed);
            assert!(!drained || storage.queue.is_empty(), "the queue is not drained");
        })
    }

    fn enqueue(&self, keys: &[Key]) -> Result<()> {
        self.edit(|storage| {
            for key in keys {
                storage.push(&self.controls, Change::Key { key: key.clone(), bytes: 0 });
            }
        })
    }

    fn other_writers(&self) -> Option<&dyn OtherWriters> {
        Some(self)
    }
}

impl OtherWriters for MemoryHost {
    fn try_lock(&self) -> Result<bool> {
        self.locked.update(|locked| locked || !self.controls.lock_is_taken.get());
        Ok(self.locked.get())
    }

    fn pause(&self, time: Duration) -> Result<bool> {
        self.controls.paused.update(|paused| paused + time);
        if let Some(meanwhile) = self.controls.during_pause.take() {
            meanwhile();
        }
        Ok(true)
    }

    fn claim(&self, _share: u64, _waits: bool) -> bool {
        true
    }

    fn hand_over(&self, batch: &[u8], consumed: &[EntryId]) -> Result<()> {
        assert!(batch.len() < 200, "a batch of {} bytes", batch.len());
        self.controls.batches_handed_over.update(|batches| batches + 1);
        self.edit(|storage| {
            storage.consume(consumed);
            storage.push(&self.controls, Change::Batch(batch.to_vec()));
        })
    }
}

impl Host for MemoryHost {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn source_name(&self) -> String {
        self.definition.source.clone()
    }

    /// Its rows have only their fields.
    fn columns(&self) -> Result<Vec<SourceColumn>> {
        Ok(Vec::new())
    }

    fn select(&self, bounds: Bounds<'_>, _: &[&str], visit: ColumnsVisitor<'_>) -> Result<()> {
        let [(after, _), (through, _)] = bounds.0.map(|(key, sign)| (key.cloned(), sign));
        within(&self.rows(), &KeyRange { after, through })
            .try_for_each(|(key, _)| visit(key.clone(), Vec::new()))
    }
}

/// Fails with a cancel if `countdown` is at zero.
fn count_down(countdown: &Cell<Option<u64>>) -> Result<()> {
    if let Some(left) = countdown.get() {
        countdown.set(Some(left.checked_sub(1).ok_or(Error::Interrupted)?));
    }
    Ok(())
}

/// This host orders keys backwards, lest the engine come to rely on the order of their bytes.
fn within<'a>(
    rows: &'a Rows,
    range: &'a KeyRange,
) -> impl Iterator<Item = (&'a Key, &'a Rc<[Value<'static>]>)> {
    let start = range.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
    let is_within = |(key, _): &(&Key, _)| range.through.as_ref().is_none_or(|last| *key >= last);
    rows.range((Bound::Unbounded, start)).rev().take_while(is_within)
}
