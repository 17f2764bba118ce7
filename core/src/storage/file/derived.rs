//! What searches have worked out from files, and would work out again. Like a chunk, it cannot go
//! stale, since a file never changes.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use crate::common::budget;

/// About what an entry takes besides its value, with the gaps that small blocks leave among chunks.
const ENTRY_BYTES: usize = 384;

/// A file's id, and the hash of what was asked of it.
#[derive(Clone, Copy, Hash)]
pub(crate) struct DerivedKey(u64, u128);

impl DerivedKey {
    /// `what` must start with a name that nothing else derived has.
    pub fn new(file: u64, what: impl Hash) -> Self {
        let mut bytes = Collector::default();
        what.hash(&mut bytes);
        Self(file, xxh3_128(&bytes.0))
    }

    /// The same question, of another file.
    pub fn of_file(self, file: u64) -> Self {
        Self(file, self.1)
    }
}

/// Gathers a value's bytes, since hashing a few at once is much faster than streaming them.
#[derive(Default)]
struct Collector(SmallVec<[u8; 128]>);

impl Hasher for Collector {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}

#[derive(Default)]
pub(super) struct Derived {
    /// By file, since segments in memory come and go with every write.
    files: HashMap<u64, HashMap<u128, Entry>>,
    bytes: usize,
    clock: u64,
}

struct Entry {
    value: Rc<dyn Any>,
    bytes: usize,
    last_used: u64,
}

impl Derived {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&mut self, key: DerivedKey) -> Option<Rc<dyn Any>> {
        let entry = self.files.get_mut(&key.0)?.get_mut(&key.1)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(entry.value.clone())
    }

    pub fn insert(&mut self, key: DerivedKey, value: Rc<dyn Any>, bytes: usize) {
        let entry = Entry { value, bytes: bytes + ENTRY_BYTES, last_used: self.clock };
        self.clock += 1;
        self.count(entry.bytes.cast_signed());
        let replaced = self.files.entry(key.0).or_default().insert(key.1, entry);
        self.count(-replaced.map_or(0, |entry| entry.bytes.cast_signed()));
    }

    pub fn forget(&mut self, file: u64) {
        let entries = self.files.remove(&file).unwrap_or_default();
        self.count(-entries.values().map(|entry| entry.bytes).sum::<usize>().cast_signed());
    }

    /// Evicts an eighth at a time, least recently used first.
    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let entries = self.files.values().flat_map(HashMap::values);
            let mut ages: Vec<u64> = entries.map(|entry| entry.last_used).collect();
            let (eighth, mut freed) = (ages.len() / 8, 0);
            let last = *ages.select_nth_unstable(eighth).1;
            self.files.retain(|_, entries| {
                let old = entries.extract_if(|_, entry| entry.last_used <= last);
                freed += old.map(|(_, entry)| entry.bytes).sum::<usize>();
                !entries.is_empty()
            });
            self.count(-freed.cast_signed());
        }
    }

    fn count(&mut self, growth: isize) {
        self.bytes = self.bytes.wrapping_add_signed(growth);
        budget::exempt(growth);
    }
}

impl Drop for Derived {
    fn drop(&mut self) {
        budget::exempt(-self.bytes.cast_signed());
    }
}
