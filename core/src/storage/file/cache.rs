//! A bounded cache of chunks whose checksums have been verified, with least-recently-used eviction.
//! Files are immutable and their ids are never reused, so nothing needs invalidating.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

use hashbrown::HashMap;

use super::derived::{Derived, DerivedKey};
use super::{File, JOINED};
use crate::common::budget::Budget;
use crate::common::remote::IS_REMOTE;
use crate::common::{budget, simd};

/// Each time that the cache has grown by this much, it asks whether the system can spare
/// [`SPARE_BYTES`] more for the statements themselves.
const GROWTH_BYTES: usize = 1 << 20;
const SPARE_BYTES: usize = 16 << 20;

/// A cache of chunks, shared by all the indexes of a connection.
pub struct Cache {
    slots: RefCell<HashMap<ChunkKey, Slot, BuildHasherDefault<KeyHasher>>>,
    bytes: Cell<usize>,
    /// It may take up to half of the capacity.
    derived: RefCell<Derived>,
    capacity: Cell<usize>,
    /// Advances on each miss, which is all the resolution that eviction needs.
    clock: Cell<u64>,
    /// The open searches of this connection; see [`ReadGuard`].
    readers: RefCell<Vec<Rc<dyn Reader>>>,
    /// The connection's limits on all other memory.
    pub budget: Rc<Budget>,
}

#[derive(Debug)]
struct Slot {
    chunk: Rc<[u8]>,
    last_used: u64,
}

/// A file's id and a chunk's number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ChunkKey(u64, u32);

/// Puts each run of eight chunks in neighbouring buckets, so that a scan finds them in the same
/// processor cache lines. The table chooses a bucket by the low bits of a hash, and tells keys
/// apart by the high bits.
impl Hash for ChunkKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let run = (self.0 ^ u64::from(self.1 / 8)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        state.write_u64((run ^ run >> 32) & !7 ^ (u64::from(self.1 % 8) * (1 << 57 | 1)));
    }
}

/// Passes on the hash that [`ChunkKey`] has already computed.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.try_into().map_or(0, u64::from_ne_bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::with_capacity(Self::DEFAULT_BYTES)
    }
}

impl Cache {
    pub const DEFAULT_BYTES: usize = 64 << 20;

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self {
            slots: RefCell::default(),
            bytes: Cell::new(0),
            derived: RefCell::default(),
            capacity: Cell::new(bytes),
            clock: Cell::new(0),
            readers: RefCell::default(),
            budget: Rc::default(),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity.get()
    }

    pub fn set_capacity(&self, bytes: usize) {
        self.capacity.set(bytes);
        self.shrink_to(bytes);
    }

    #[inline]
    pub(super) fn get(&self, file: u64, number: u32) -> Option<Rc<[u8]>> {
        let mut slots = self.slots.borrow_mut();
        let slot = slots.get_mut(&ChunkKey(file, number))?;
        // Skipping a needless write keeps the processor's cache line clean.
        if slot.last_used != self.clock.get() {
            slot.last_used = self.clock.get();
        }
        Some(slot.chunk.clone())
    }

    /// Starts to load the bytes of a chunk from `offset` into the processor's cache.
    #[inline]
    pub(super) fn prefetch(&self, file: u64, number: u32, offset: usize) {
        if let Some(slot) = self.slots.borrow().get(&ChunkKey(file, number)) {
            // The count of references lies just before the first byte.
            simd::prefetch(slot.chunk.first());
            simd::prefetch_run(&slot.chunk, offset);
        }
    }

    /// Caches a chunk, and evicts others to stay within the capacity. If the system is short of
    /// memory, the cache halves itself.
    pub(super) fn insert(&self, file: u64, number: u32, chunk: Rc<[u8]>) {
        let before = self.bytes.replace(self.bytes.get() + chunk.len());
        budget::exempt(chunk.len().cast_signed());
        let slot = Slot { chunk, last_used: self.clock.replace(self.clock.get() + 1) };
        let replaced = self.slots.borrow_mut().insert(ChunkKey(file, number), slot);
        self.release(replaced);
        let has_grown = self.bytes.get() / GROWTH_BYTES > before / GROWTH_BYTES;
        if has_grown && !budget::can_spare(SPARE_BYTES) {
            self.shrink_to(before / 2);
        }
        self.shrink_to(self.capacity.get());
    }

    pub(crate) fn derived<T: Any>(&self, key: DerivedKey) -> Option<Rc<T>> {
        self.derived.borrow_mut().get(key)?.downcast().ok()
    }

    /// Keeps what was worked out from a file. If the system is short of memory, the cache drops all such.
    pub(crate) fn keep_derived<T: Any>(&self, key: DerivedKey, value: T, bytes: usize) -> Rc<T> {
        let (value, mut derived) = (Rc::new(value), self.derived.borrow_mut());
        let before = derived.bytes();
        derived.insert(key, value.clone(), bytes);
        if derived.bytes() / GROWTH_BYTES > before / GROWTH_BYTES && !budget::can_spare(SPARE_BYTES)
        {
            derived.shrink_to(0);
        }
        drop(derived);
        self.shrink_to(self.capacity.get());
        value
    }

    /// Notes that something is wanted, and tells whether it was before. What costs more to work out
    /// than it spares one search should not be paid for by a connection that searches once, nor by a
    /// browser, which would have to fetch more for it.
    pub(crate) fn is_wanted_again(&self, key: DerivedKey) -> bool {
        if IS_REMOTE {
            return false;
        }
        let is_known = self.derived.borrow_mut().get(key).is_some();
        if !is_known {
            self.keep_derived(key, (), 0);
        }
        is_known
    }

    /// Frees the chunks of a file that will not be read again.
    pub(crate) fn forget(&self, file: File) {
        self.derived.borrow_mut().forget(file.id);
        let mut slots = self.slots.borrow_mut();
        (0..file.chunks())
            .flat_map(|number| [number, JOINED + number])
            .for_each(|number| self.release(slots.remove(&ChunkKey(file.id, number))));
    }

    /// Whether a search on this connection may still read these chunks of one file.
    pub(crate) fn is_being_read(&self, ids: &Range<i64>) -> bool {
        self.readers.borrow().iter().any(|reader| reader.reads(ids.start))
    }

    fn release(&self, slot: Option<Slot>) {
        if let Some(Slot { chunk, .. }) = slot {
            self.bytes.update(|bytes| bytes - chunk.len());
            budget::exempt(-chunk.len().cast_signed());
        }
    }

    /// Evicts an eighth at a time, least recently used first, to spread the cost of choosing.
    fn shrink_to(&self, bytes: usize) {
        let mut derived = self.derived.borrow_mut();
        derived.shrink_to(bytes / 2);
        while self.bytes.get() + derived.bytes() > bytes {
            let mut slots = self.slots.borrow_mut();
            let mut ages: Vec<_> = slots.iter().map(|(key, slot)| (slot.last_used, *key)).collect();
            let last = ages.len() / 8;
            ages.select_nth_unstable(last);
            ages[..=last].iter().for_each(|(_, key)| self.release(slots.remove(key)));
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        budget::exempt(-self.bytes.get().cast_signed());
    }
}

/// An open search, which says whether it may still read the chunk with a given id.
pub(crate) trait Reader {
    fn reads(&self, chunk: i64) -> bool;
}

/// Keeps this connection's upkeep from deleting a reader's files: SQLite does not isolate a
/// connection's open cursors from its own commits.
pub(crate) struct ReadGuard(Rc<Cache>, Rc<dyn Reader>);

impl ReadGuard {
    pub fn new(cache: &Rc<Cache>, reader: Rc<dyn Reader>) -> Self {
        cache.readers.borrow_mut().push(reader.clone());
        Self(cache.clone(), reader)
    }
}

impl Drop for ReadGuard {
    fn drop(&mut self) {
        let mut readers = self.0.readers.borrow_mut();
        if let Some(at) = readers.iter().rposition(|reader| Rc::ptr_eq(reader, &self.1)) {
            readers.swap_remove(at);
        }
    }
}
