//! Visits a range of a tree best first, opening only the nodes that can hold the next entry.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::tree::{Child, TreeReader, malformed, take_entry};
use super::varint;
use crate::Result;

/// An entry's standing in one of a tree's independent orders: by higher `count`, then lower `tie`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub lane: u8,
    pub count: u64,
    pub tie: u64,
}

impl Rank {
    fn order(&self) -> (u64, Reverse<u64>) {
        (self.count, Reverse(self.tie))
    }

    /// Keeps the best of each lane in `best`.
    pub(super) fn raise(&self, best: &mut Vec<Self>) {
        match best.iter_mut().find(|other| other.lane == self.lane) {
            Some(other) if other.order() < self.order() => *other = *self,
            Some(_) => {}
            None => best.push(*self),
        }
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        [self.lane.into(), self.count, self.tie].into_iter().for_each(|n| varint::put(out, n));
    }

    fn find(mut ranks: &[u8], lane: u8) -> Option<Self> {
        loop {
            let mut next = || varint::take(&mut ranks);
            let rank = Self { lane: next()? as u8, count: next()?, tie: next()? };
            if rank.lane == lane {
                return Some(rank);
            }
        }
    }
}

/// Gives an entry's rank from its ordinal, key and payload; `None` if it is not in the lane.
pub(crate) type RankOf<'a> = Box<dyn Fn(&[u8], &[u8]) -> Option<Rank> + 'a>;

pub(crate) struct BestFirst<'a> {
    reader: TreeReader<'a>,
    range: Range<u32>,
    lane: u8,
    rank_of: RankOf<'a>,
    heap: BinaryHeap<Item>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    order: (u64, Reverse<u64>),
    /// Of equal ranks, finish the one nearest to an entry.
    depth: u8,
    first: u32,
    node: Option<Child>,
}

impl<'a> BestFirst<'a> {
    pub fn new(reader: TreeReader<'a>, range: Range<u32>, lane: u8, rank_of: RankOf<'a>) -> Self {
        let root = Item {
            order: (u64::MAX, Reverse(0)),
            depth: 0,
            first: 0,
            node: Some(reader.tree.root),
        };
        let heap = (!range.is_empty()).then_some(root).into_iter().collect();
        Self { reader, range, lane, rank_of, heap }
    }

    /// The rank and ordinal of the next entry.
    pub fn next(&mut self) -> Result<Option<(Rank, u32)>> {
        while let Some(item) = self.heap.pop() {
            let Some(child) = item.node else {
                let (count, Reverse(tie)) = item.order;
                return Ok(Some((Rank { lane: self.lane, count, tie }, item.first)));
            };
            self.open(&child.read(&self.reader.file)?, &item).ok_or_else(malformed)?;
        }
        Ok(None)
    }

    fn open(&mut self, mut node: &[u8], item: &Item) -> Option<()> {
        let is_leaf = item.depth == self.reader.tree.height;
        let (mut first, mut key) = (item.first, Vec::new());
        while !node.is_empty() && first < self.range.end {
            let (shared, own, mut payload) = take_entry(&mut node)?;
            let child = if is_leaf { None } else { Some(Child::take(&mut payload)?) };
            let end = first.checked_add(child.map_or(1, |child| child.entries))?;
            if is_leaf {
                key.truncate(shared);
                key.extend_from_slice(own);
            }
            if end > self.range.start {
                let rank = if is_leaf {
                    (self.rank_of)(&key, payload)
                } else {
                    Rank::find(payload, self.lane)
                };
                let depth = item.depth.checked_add(1)?;
                self.heap.extend(rank.map(|rank| Item {
                    order: rank.order(),
                    depth,
                    first,
                    node: child,
                }));
            }
            first = end;
        }
        Some(())
    }
}
