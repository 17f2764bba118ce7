//! The directory of a term with several blocks, in little-endian columns:
//!
//! ```text
//! u32 × blocks      last row
//! u32 × blocks      address, from that of the first block
//! u16 × blocks × 4  length of each pair; 65535 or more is 65535
//! u8  × blocks × 4  count of each pair; 255 stands for any count from there up
//! ```
//!
//! Counts and lengths are in units. For every row of a block, one of its four pairs has a count
//! no lower and a length no higher, so the pairs bound its scores at any average length.
//!
//! A minimal index stores only two varints for each block: how far its last row and its address are
//! from the previous block's.

use serde::{Deserialize, Serialize};

use crate::store::{Bytes, varint};

pub(crate) const PAIRS: usize = 4;
pub(super) const BYTES_PER_BLOCK: usize = 8 + 3 * PAIRS;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BlockSummary {
    pub last_row: u32,
    pub address: u64,
    pairs: [(u8, u16); PAIRS],
}

impl BlockSummary {
    /// `rows` gives each row's count and length. `typical_length` only tunes how tight pairs are.
    pub fn new(
        last_row: u32,
        address: u64,
        rows: impl Iterator<Item = (u32, u32)>,
        typical_length: f32,
    ) -> Self {
        let mut shortest = [u32::MAX; 256];
        let mut highest = 0;
        for (count, length) in rows {
            let count = count.min(255) as usize;
            shortest[count] = shortest[count].min(length.min(u16::MAX.into()));
            highest = highest.max(count);
        }
        let mut front = smallvec::SmallVec::<[(u8, u16); 16]>::new();
        for count in (0..=highest).rev() {
            if shortest[count] < front.last().map_or(u32::MAX, |pair| pair.1.into()) {
                front.push((count as u8, shortest[count] as u16));
            }
        }
        // Two neighbours become one pair that covers both: choose those whose cover scores least.
        while front.len() > PAIRS {
            let weakness = |at: usize| {
                (typical_length / 3.0 + f32::from(front[at + 1].1)) / f32::from(front[at].0)
            };
            let at = (0..front.len() - 1)
                .max_by(|&a, &b| weakness(a).total_cmp(&weakness(b)))
                .unwrap_or(0);
            front[at].1 = front.remove(at + 1).1;
        }
        Self { last_row, address, pairs: std::array::from_fn(|at| front[at.min(front.len() - 1)]) }
    }

    pub fn encode_minimal(blocks: &[Self]) -> Vec<u8> {
        let (mut out, mut previous) = (Vec::new(), (0, blocks[0].address));
        for block in blocks {
            varint::put(&mut out, (block.last_row - previous.0).into());
            varint::put(&mut out, block.address - previous.1);
            previous = (block.last_row, block.address);
        }
        out
    }

    pub fn encode(blocks: &[Self]) -> Vec<u8> {
        let mut out = Vec::with_capacity(blocks.len() * BYTES_PER_BLOCK);
        out.extend(blocks.iter().flat_map(|block| block.last_row.to_le_bytes()));
        out.extend(
            blocks
                .iter()
                .flat_map(|block| ((block.address - blocks[0].address) as u32).to_le_bytes()),
        );
        for pair in 0..PAIRS {
            out.extend(blocks.iter().flat_map(|block| block.pairs[pair].1.to_le_bytes()));
        }
        for pair in 0..PAIRS {
            out.extend(blocks.iter().map(|block| block.pairs[pair].0));
        }
        out
    }
}

/// One pair of every block: the counts, and the lengths.
pub(crate) type Pairs<'a> = (&'a [u8], &'a [[u8; 2]]);

pub(super) struct Directory {
    pub bytes: Bytes,
    pub blocks: usize,
    pub first_address: u64,
}

impl Directory {
    /// Unpacks a minimal index's directory into the first two columns.
    pub fn of_minimal(mut stored: &[u8], first_address: u64) -> Option<Self> {
        let (mut columns, mut totals) = ([Vec::new(), Vec::new()], [0u32; 2]);
        while !stored.is_empty() {
            for (column, total) in columns.iter_mut().zip(&mut totals) {
                *total = total.checked_add(varint::take_u32(&mut stored)?)?;
                column.extend(total.to_le_bytes());
            }
        }
        Some(Self {
            blocks: columns[0].len() / 4,
            bytes: Bytes::pad(columns.concat()),
            first_address,
        })
    }

    /// Each block's last row, and its address from the first one's.
    #[inline]
    pub fn columns(&self) -> (LastRows<'_>, &[[u8; 4]]) {
        let (last_rows, rest) = self.bytes.as_chunks().0.split_at(self.blocks);
        (LastRows(last_rows), &rest[..self.blocks])
    }

    pub fn pairs(&self, pair: usize) -> Pairs<'_> {
        let (lengths, counts) = self.bytes[8 * self.blocks..].split_at(2 * PAIRS * self.blocks);
        let range = pair * self.blocks..(pair + 1) * self.blocks;
        (&counts[range.clone()], &lengths.as_chunks().0[range])
    }
}

/// The last row of each of a list's blocks, as stored.
#[derive(Clone, Copy)]
pub(crate) struct LastRows<'a>(pub &'a [[u8; 4]]);

impl LastRows<'_> {
    /// A lone block claims every row.
    pub const LONE: Self = Self(&[u32::MAX.to_le_bytes()]);

    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(self, block: usize) -> Option<u32> {
        self.0.get(block).copied().map(u32::from_le_bytes)
    }

    /// No row of this block is below this one.
    #[inline]
    pub fn start(self, block: usize) -> u32 {
        self.get(block.wrapping_sub(1)).map_or(0, |before| before.saturating_add(1))
    }

    /// The first block that could hold `row` or a later one, fastest if it is at or just past `hint`.
    #[inline(always)]
    pub fn seek(self, hint: usize, row: u32) -> usize {
        let is_before = |last: &[u8; 4]| u32::from_le_bytes(*last) < row;
        let mut start =
            if self.0.get(hint.wrapping_sub(1)).is_some_and(is_before) { hint } else { 0 };
        if let Some(near) = self.0[start..].first_chunk::<16>() {
            let passed = near.iter().map(|last| u32::from(is_before(last))).sum::<u32>() as usize;
            if passed < near.len() {
                return start + passed;
            }
            start += passed;
        }
        start + self.0[start..].partition_point(is_before)
    }
}
