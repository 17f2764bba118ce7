//! An immutable B+ tree from bytes to bytes, which holds every dictionary. Entries are also
//! numbered from 0 in key order, and can be found by that *ordinal*. This file reads a tree, and
//! `tree_writer` writes one.
//!
//! A node is up to 32 entries: the key relative to the one before, a varint length, the payload.
//! In an inner node the key is a child's first, and the payload is varints for the child's
//! address, length and number of entries, then its best [`Rank`] in each category.
//!
//! Keys are front-coded within a node, as in Witten, Moffat and Bell, "Managing Gigabytes" (2nd
//! edition, 1999), so a node is searched by a linear scan.

use std::cmp::Ordering;
use std::ops::Range;

pub(crate) use super::ranked::{BestFirst, Rank, Ranking, Within};
pub(crate) use super::tree_writer::TreeWriter;
use super::{Bytes, FileReader, varint};
use crate::common::simd;
pub(crate) use crate::storage::records::{Child, Tree};
use crate::{Error, Result};

pub(super) const NODE_ENTRIES: u32 = 32;

impl Child {
    #[inline]
    pub fn take(payload: &mut &[u8]) -> Option<Self> {
        let address = varint::take(payload)?;
        Some(Self {
            address,
            length: varint::take_u32(payload)?,
            entries: varint::take_u32(payload)?,
        })
    }

    pub fn read(&self, file: &FileReader<'_>) -> Result<Bytes> {
        file.span(self.address, self.length as usize)
    }
}

impl Tree {
    pub fn len(&self) -> u32 {
        self.root.entries
    }
}

/// Takes an entry: how much of the previous key it shares, the rest of its key, and its payload.
#[inline(always)]
pub(super) fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(usize, &'a [u8], &'a [u8])> {
    let (shared, own) = varint::take_relative(rest)?;
    let length = varint::take_u32(rest)? as usize;
    Some((shared, own, rest.split_off(..length)?))
}

#[cold]
pub(super) fn malformed() -> Error {
    Error::damaged("a malformed dictionary")
}

/// The last entry of a node whose key is at most the one sought.
struct Floor {
    slot: u32,
    payload: Range<usize>,
    is_exact: bool,
}

/// Scans one node for the floor of `key`. The outer `None` means a malformed node, and the inner
/// one that all keys are higher. No key is decoded: if an entry shares more bytes with its
/// predecessor than the predecessor shares with `key`, it is below `key` too.
fn floor(node: &[u8], key: &[u8]) -> Option<Option<Floor>> {
    let (mut rest, mut matched, mut found) = (node, 0, None);
    for slot in 0.. {
        if rest.is_empty() {
            break;
        }
        let (shared, own, payload) = take_entry(&mut rest)?;
        let order = match matched.cmp(&shared) {
            Ordering::Equal => {
                let common = varint::shared_prefix(own, &key[shared..]);
                matched += common;
                own.get(common).cmp(&key.get(matched))
            }
            other => other,
        };
        if order.is_gt() {
            break;
        }
        let end = node.len() - rest.len();
        found = Some(Floor { slot, payload: end - payload.len()..end, is_exact: order.is_eq() });
        if order.is_eq() {
            break;
        }
    }
    Some(found)
}

/// Looks up keys and ordinals. Each lookup scans one node at every level.
#[derive(Clone, Copy)]
pub(crate) struct TreeReader<'a> {
    pub file: FileReader<'a>,
    pub tree: Tree,
}

impl<'a> TreeReader<'a> {
    /// The payload under `key`.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let found = self.descend(key, |_, _| Some(()))?;
        Ok(found.filter(|(_, at)| at.is_exact).and_then(|(leaf, at)| leaf.slice(at.payload)))
    }

    /// The ordinal of `key`, or else the ordinal that it would have.
    pub fn search(&self, key: &[u8]) -> Result<Result<u32, u32>> {
        let mut before = 0u32;
        let found = self.descend(key, |mut node, slot| {
            for _ in 0..slot {
                before = before.checked_add(Child::take(&mut take_entry(&mut node)?.2)?.entries)?;
            }
            Some(())
        })?;
        match found.map(|(_, at)| (before.saturating_add(at.slot), at.is_exact)) {
            None => Ok(Err(0)),
            Some((ordinal, _)) if ordinal >= self.tree.len() => Err(malformed()),
            Some((ordinal, true)) => Ok(Ok(ordinal)),
            Some((ordinal, false)) => Ok(Err(ordinal + 1)),
        }
    }

    /// The number of entries below `key`.
    pub fn lower_bound(&self, key: &[u8]) -> Result<u32> {
        Ok(self.search(key)?.unwrap_or_else(|ordinal| ordinal))
    }

    /// The ordinals of the keys that start with `prefix`.
    pub fn prefix_range(&self, prefix: &[u8]) -> Result<Range<u32>> {
        let end = match prefix.iter().rposition(|&byte| byte != 0xFF) {
            Some(last) => self.lower_bound(&[&prefix[..last], &[prefix[last] + 1]].concat())?,
            None => self.tree.len(),
        };
        Ok(self.lower_bound(prefix)?..end)
    }

    /// A cursor whose first [`TreeCursor::advance`] moves to `ordinal`.
    pub fn cursor(&self, ordinal: u32) -> TreeCursor<'a> {
        TreeCursor {
            reader: *self,
            leaf: Bytes::default(),
            payload: 0..0,
            key: Vec::new(),
            next: ordinal,
        }
    }

    /// A cursor on the entry at `ordinal`.
    pub fn entry(&self, ordinal: u32) -> Result<TreeCursor<'a>> {
        let mut cursor = self.cursor(ordinal);
        cursor.move_to(ordinal)?;
        Ok(cursor)
    }

    /// Finds the floor of `key` and its leaf. On the way down, it calls `passing` with each inner
    /// node and the slot that it follows.
    fn descend(
        &self,
        key: &[u8],
        mut passing: impl FnMut(&[u8], u32) -> Option<()>,
    ) -> Result<Option<(Bytes, Floor)>> {
        if self.tree.len() == 0 {
            return Ok(None);
        }
        let mut child = self.tree.root;
        for level in (0..=self.tree.height).rev() {
            let node = child.read(&self.file)?;
            simd::prefetch_run(node.padded(), 64);
            let Some(at) = floor(&node, key).ok_or_else(malformed)? else { break };
            if level == 0 {
                return Ok(Some((node, at)));
            }
            passing(&node, at.slot).ok_or_else(malformed)?;
            child = Child::take(&mut &node[at.payload]).ok_or_else(malformed)?;
        }
        Ok(None)
    }

    /// The leaf that holds `ordinal`, and how many of its entries come before that one.
    fn leaf_of(&self, mut ordinal: u32) -> Result<(Bytes, u32)> {
        let mut child = self.tree.root;
        for _ in 0..self.tree.height {
            let node = child.read(&self.file)?;
            let mut rest = &node[..];
            loop {
                let entry = take_entry(&mut rest);
                child =
                    entry.and_then(|mut entry| Child::take(&mut entry.2)).ok_or_else(malformed)?;
                match ordinal.checked_sub(child.entries) {
                    Some(later) => ordinal = later,
                    None => break,
                }
            }
        }
        Ok((child.read(&self.file)?, ordinal))
    }
}

/// Iterates over entries in key order. It holds only a leaf, and descends from the root for the
/// next one; `file::forward` is faster for skipping.
pub(crate) struct TreeCursor<'a> {
    reader: TreeReader<'a>,
    leaf: Bytes,
    payload: Range<usize>,
    key: Vec<u8>,
    /// The ordinal that the next [`TreeCursor::advance`] moves to.
    next: u32,
}

impl TreeCursor<'_> {
    /// Moves to the next entry, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        if self.next >= self.reader.tree.len() {
            return Ok(false);
        }
        let mut skipped = 0;
        if self.payload.end == self.leaf.len() {
            // After a failure, the old leaf must not pass for the one before `next`.
            let forget = |_: &_| (self.leaf, self.payload) = Default::default();
            (self.leaf, skipped) = self.reader.leaf_of(self.next).inspect_err(forget)?;
            self.payload = 0..0;
        }
        let mut rest = &self.leaf[self.payload.end..];
        for _ in 0..=skipped {
            let (shared, own, payload) = take_entry(&mut rest).ok_or_else(malformed)?;
            self.key.truncate(shared);
            self.key.extend_from_slice(own);
            let end = self.leaf.len() - rest.len();
            self.payload = end - payload.len()..end;
        }
        self.next += 1;
        Ok(true)
    }

    /// Moves to the entry at `ordinal`, fastest if that is just ahead.
    pub fn move_to(&mut self, ordinal: u32) -> Result<&Self> {
        if self.leaf.is_empty() || ordinal.wrapping_sub(self.ordinal()) >= NODE_ENTRIES {
            (self.payload, self.next) = (0..self.leaf.len(), ordinal);
        }
        while self.next <= ordinal {
            if !self.advance()? {
                return Err(malformed());
            }
        }
        Ok(self)
    }

    pub fn ordinal(&self) -> u32 {
        self.next - 1
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn payload(&self) -> &[u8] {
        &self.leaf[self.payload.clone()]
    }

    pub fn shared_payload(&self) -> Bytes {
        self.leaf.slice(self.payload.clone()).unwrap_or_default()
    }
}

/// Iterates over the distinct keys of several trees in order. A step compares all the cursors,
/// which suits the few inputs of a merge.
pub(crate) struct Union<'a> {
    pub cursors: Vec<TreeCursor<'a>>,
    /// The indexes of the cursors that are on the current key, ascending.
    pub current: Vec<usize>,
    unfinished: Vec<usize>,
}

impl<'a> Union<'a> {
    pub fn new(cursors: Vec<TreeCursor<'a>>) -> Self {
        let all: Vec<usize> = (0..cursors.len()).collect();
        Self { cursors, current: all.clone(), unfinished: all }
    }

    /// Moves to the next key, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        for input in self.current.drain(..) {
            if !self.cursors[input].advance()? {
                self.unfinished.retain(|&other| other != input);
            }
        }
        for &input in &self.unfinished {
            let least = self.current.first().map(|&least| self.cursors[least].key());
            match least.map_or(Ordering::Equal, |least| self.cursors[input].key().cmp(least)) {
                Ordering::Greater => continue,
                Ordering::Less => self.current.clear(),
                Ordering::Equal => {}
            }
            self.current.push(input);
        }
        Ok(!self.current.is_empty())
    }

    pub fn key(&self) -> &[u8] {
        self.cursors[self.current[0]].key()
    }

    /// For each tree, the ordinal at which to open its cursor so that a new union starts with the
    /// current key.
    pub fn resume_at(&self) -> Vec<u32> {
        let at = |(input, cursor): (usize, &TreeCursor<'_>)| {
            cursor.next - u32::from(self.unfinished.contains(&input))
        };
        self.cursors.iter().enumerate().map(at).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::storage::file::{Cache, FileWriter, MemoryChunks};

    #[test]
    fn a_tree_answers_as_a_sorted_list_does() {
        let mut random = fastrand::Rng::with_seed(2);
        for (size, longest) in
            [(0, 5), (1, 5), (32, 9), (33, 9), (3000, 20), (40, 9000), (400, 2000)]
        {
            let mut key =
                || (0..random.usize(..longest)).map(|_| [0, 1, 255][random.usize(..3)]).collect();
            let keys: BTreeSet<Vec<u8>> = (0..size).map(|_| key()).collect();
            let keys: Vec<Vec<u8>> = keys.into_iter().collect();
            let (chunks, cache) = (MemoryChunks::default(), Cache::default());
            let (mut file, mut writer) = (FileWriter::new().unwrap(), TreeWriter::default());
            keys.iter().for_each(|key| writer.push(&mut file, key, &key[key.len() / 2..], &[]));
            let tree = writer.finish(&mut file);
            let file =
                FileReader { file: file.finish(&chunks).unwrap(), chunks: &chunks, cache: &cache };
            let reader = TreeReader { file, tree };
            for probe in keys.iter().cloned().chain((0..300).map(|_| key())) {
                let expected = keys.binary_search(&probe).map(|i| i as u32).map_err(|i| i as u32);
                assert_eq!(reader.search(&probe).unwrap(), expected);
                let payload = reader.get(&probe).unwrap().map(|payload| payload.to_vec());
                assert_eq!(payload, expected.ok().map(|_| probe[probe.len() / 2..].to_vec()));
                let with_prefix = keys.iter().filter(|key| key.starts_with(&probe)).count();
                assert_eq!(reader.prefix_range(&probe).unwrap().len(), with_prefix);
            }
            let mut cursor = reader.cursor(keys.len() as u32 / 3);
            for key in &keys[keys.len() / 3..] {
                assert!(cursor.advance().unwrap());
                assert_eq!(cursor.key(), key);
            }
            assert!(!cursor.advance().unwrap());
        }
    }
}
