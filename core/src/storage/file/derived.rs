//! What searches have worked out from files, and would work out again. Like a chunk, it cannot go
//! stale, since a file never changes.

use std::any::Any;
use std::hash::Hash;
use std::rc::Rc;

use hashbrown::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use crate::common::budget;

/// About what an entry takes besides its value.
const ENTRY_BYTES: usize = 128;

/// A file's id, and the hash of what was asked of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DerivedKey(u64, u128);

impl DerivedKey {
    /// `what` must start with a name that nothing else derived has.
    pub fn new(file: u64, what: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        what.hash(&mut hasher);
        Self(file, hasher.digest128())
    }
}

#[derive(Default)]
pub(super) struct Derived {
    entries: HashMap<DerivedKey, Entry>,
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
        let entry = self.entries.get_mut(&key)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(entry.value.clone())
    }

    pub fn insert(&mut self, key: DerivedKey, value: Rc<dyn Any>, bytes: usize) {
        let entry = Entry { value, bytes: bytes + ENTRY_BYTES, last_used: self.clock };
        self.clock += 1;
        self.count(entry.bytes.cast_signed());
        let replaced = self.entries.insert(key, entry);
        self.count(-replaced.map_or(0, |entry| entry.bytes.cast_signed()));
    }

    pub fn forget(&mut self, file: u64) {
        self.remove_where(|key, _| key.0 == file);
    }

    /// Evicts an eighth at a time, least recently used first.
    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let mut ages: Vec<u64> = self.entries.values().map(|entry| entry.last_used).collect();
            let last = *ages.select_nth_unstable(self.entries.len() / 8).1;
            self.remove_where(|_, entry| entry.last_used <= last);
        }
    }

    fn remove_where(&mut self, is_removed: impl Fn(&DerivedKey, &Entry) -> bool) {
        let removed = self.entries.extract_if(|key, entry| is_removed(key, entry));
        let bytes: usize = removed.map(|(_, entry)| entry.bytes).sum();
        self.count(-bytes.cast_signed());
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
