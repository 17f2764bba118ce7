//! A hash set that gives each distinct byte string a small id, like Lucene's `BytesRefHash`. The
//! strings share one allocation, and each costs about fifteen bytes besides its text.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::Result;
use crate::common::effort::Effort;
use crate::common::simd;

/// Byte strings, numbered in order of arrival.
#[derive(Debug, Default)]
pub(crate) struct Interner {
    text: Vec<u8>,
    ends: Vec<u32>,
    /// Each id beside half of its hash, so that growing the table reads no text.
    ids: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Interner {
    pub fn with_capacity(texts: usize) -> Self {
        let (text, ends) = (Vec::with_capacity(8 * texts), Vec::with_capacity(texts));
        Self { text, ends, ids: HashTable::with_capacity(texts), hasher: RandomState::default() }
    }

    /// Removes all strings. It shrinks the hash table, since clearing takes time in proportion to
    /// that.
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.ids.clear();
        self.ids.shrink_to(16, |&(_, half)| widen(half));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start as usize..self.ends[id as usize] as usize]
    }

    pub fn find(&self, text: &[u8]) -> Option<u32> {
        self.find_hashed(text, self.hasher.hash_one(text) as u32)
    }

    #[inline]
    fn find_hashed(&self, text: &[u8], half: u32) -> Option<u32> {
        let is_it = |&(id, other): &(u32, u32)| other == half && self.get(id) == text;
        self.ids.find(widen(half), is_it).map(|&(id, _)| id)
    }

    /// The id of `text`, which is added if it is new. A new id equals the former [`Interner::len`].
    #[inline]
    pub fn intern(&mut self, text: &[u8]) -> u32 {
        let half = self.hasher.hash_one(text) as u32;
        if let Some(id) = self.find_hashed(text, half) {
            return id;
        }
        let id = self.len() as u32;
        self.text.extend_from_slice(text);
        self.ends.push(self.text.len() as u32);
        self.ids.insert_unique(widen(half), (id, half), |&(_, half)| widen(half));
        id
    }

    /// Starts to load all that looking up some texts will read, one step at a time for all of them.
    /// Returns the ids that they probably have.
    pub fn prefetch_texts<'t>(&self, texts: impl Iterator<Item = &'t [u8]>) -> SmallVec<[u32; 64]> {
        let mut ids: SmallVec<_> = texts.map(|text| self.hasher.hash_one(text) as u32).collect();
        ids.retain(|slot| {
            let half = *slot;
            let found = self.ids.find(widen(half), |entry| entry.1 == half);
            found.inspect(|entry| *slot = entry.0).is_some()
        });
        ids.iter().for_each(|&id| self.prefetch_end(id));
        for text in ids.iter().map(|&id| self.get(id)) {
            simd::prefetch(text.first());
            simd::prefetch(text.last());
        }
        ids
    }

    /// Prefetches for a loop over ids, of which `later` are still to come: the offset of the one
    /// eight steps ahead, and the text of the one four steps ahead, whose offset has arrived by
    /// now.
    pub fn prefetch_upcoming(&self, later: &[u32]) {
        let end = |ahead: usize| self.ends.get(*later.get(ahead)? as usize);
        simd::prefetch(end(8));
        simd::prefetch(end(4).and_then(|&end| self.text.get((end as usize).saturating_sub(1))));
    }

    /// Prefetches the offset of a text.
    pub fn prefetch_end(&self, id: u32) {
        simd::prefetch(self.ends.get(id as usize));
    }

    /// The ids in order of their text. It sorts by the first eight bytes, which lie beside the ids,
    /// and reads the texts again only for ties, since each such read is a cache miss.
    pub fn sorted(&self, effort: &Effort<'_>) -> Result<Vec<u32>> {
        let mut ids: Vec<(u64, u32)> =
            (0..self.len() as u32).map(|id| (leading_bytes(self.get(id)), id)).collect();
        sort_in_parts(&mut ids, effort)?;
        // Eight bytes are only four letters of most scripts.
        for tied in ids.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            effort.spend(10 * tied.len())?;
            for (next, id) in &mut *tied {
                *next = leading_bytes(self.get(*id).get(8..).unwrap_or_default());
            }
            tied.sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| self.get(a.1).cmp(self.get(b.1)))
            });
        }
        debug_assert!(ids.is_sorted_by(|a, b| self.get(a.1) < self.get(b.1)), "texts ascend");
        Ok(ids.into_iter().map(|entry| entry.1).collect())
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 4 * self.ends.len() + self.ids.allocation_size()
    }
}

/// Sorts by the numbers, in steps short enough to notice an interrupt.
fn sort_in_parts(entries: &mut [(u64, u32)], effort: &Effort<'_>) -> Result<()> {
    effort.spend(entries.len())?;
    if entries.len() <= 1 << 17 {
        entries.sort_unstable_by_key(|entry| entry.0);
        return Ok(());
    }
    let (lower, _, higher) = entries.select_nth_unstable_by_key(entries.len() / 2, |entry| entry.0);
    sort_in_parts(lower, effort)?;
    sort_in_parts(higher, effort)
}

/// Makes a 64-bit hash of a stored half. The table uses both the low and the high bits.
#[inline]
fn widen(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

/// The first eight bytes, padded with zeros, as a big-endian number. A lower number means an
/// earlier text, and equal numbers decide nothing.
pub(crate) fn leading_bytes(text: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..text.len().min(8)].copy_from_slice(&text[..text.len().min(8)]);
    u64::from_be_bytes(bytes)
}
