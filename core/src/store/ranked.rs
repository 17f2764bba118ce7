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

/// Gives a leaf entry's rank, and a number to know it by, from its ordinal, key and payload and
/// the lane.
pub(crate) type RankOf = fn(u32, &[u8], &[u8], u8) -> Option<(Rank, u32)>;

pub(crate) struct BestFirst<'a> {
    reader: TreeReader<'a>,
    /// In order and apart.
    ranges: Vec<Range<u32>>,
    lane: u8,
    rank_of: RankOf,
    heap: BinaryHeap<Item>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    order: (u64, Reverse<u64>),
    /// Of equal ranks, finish the one nearest to an entry.
    depth: u8,
    /// A node's first ordinal, or an entry's number.
    id: u32,
    node: Option<Child>,
}

impl<'a> BestFirst<'a> {
    pub fn new(
        reader: TreeReader<'a>,
        mut ranges: Vec<Range<u32>>,
        lane: u8,
        rank_of: RankOf,
    ) -> Self {
        ranges.retain(|range| !range.is_empty());
        let root =
            Item { order: (u64::MAX, Reverse(0)), depth: 0, id: 0, node: Some(reader.tree.root) };
        let heap = (!ranges.is_empty()).then_some(root).into_iter().collect();
        Self { reader, ranges, lane, rank_of, heap }
    }

    /// No entry still to come ranks higher.
    pub fn peek(&self) -> Option<Rank> {
        self.heap.peek().map(|item| Rank {
            lane: self.lane,
            count: item.order.0,
            tie: item.order.1.0,
        })
    }

    /// Takes the next entry if it is known, or else opens one node.
    pub fn step(&mut self) -> Result<Option<u32>> {
        let Some(item) = self.heap.pop() else { return Ok(None) };
        let Some(child) = item.node else { return Ok(Some(item.id)) };
        self.open(&child.read(&self.reader.file)?, &item).ok_or_else(malformed)?;
        Ok(None)
    }

    fn open(&mut self, mut node: &[u8], item: &Item) -> Option<()> {
        let (is_leaf, depth) = (item.depth == self.reader.tree.height, item.depth.checked_add(1)?);
        let mut ranges = &self.ranges[self.ranges.partition_point(|range| range.end <= item.id)..];
        let (mut first, mut key) = (item.id, Vec::with_capacity(64));
        while let Some(range) = ranges.first().filter(|_| !node.is_empty()) {
            let (shared, own, mut payload) = take_entry(&mut node)?;
            let child = if is_leaf { None } else { Some(Child::take(&mut payload)?) };
            let end = first.checked_add(child.map_or(1, |child| child.entries))?;
            if is_leaf {
                key.truncate(shared);
                key.extend_from_slice(own);
            }
            let ranked = match is_leaf {
                _ if end <= range.start => None,
                true => (self.rank_of)(first, &key, payload, self.lane)
                    .filter(|(rank, _)| rank.lane == self.lane),
                false => Rank::find(payload, self.lane).map(|rank| (rank, first)),
            };
            self.heap.extend(ranked.map(|(rank, id)| Item {
                order: rank.order(),
                depth,
                id,
                node: child,
            }));
            first = end;
            ranges = &ranges[ranges.iter().take_while(|range| range.end <= first).count()..];
        }
        Some(())
    }
}
