//! The directory of a term with several blocks: its skip list, with each block's *impacts*. It is
//! stored as little-endian columns:
//!
//! ```text
//! u32 × blocks      last row
//! u32 × blocks      address, from that of the first block
//! u16 × blocks × 4  length of each impact; 65535 or more is 65535
//! u8  × blocks × 4  count of each impact; 255 stands for any count from there up
//! ```
//!
//! An impact is a count and a length, both in units. For every row of a block, one of its four
//! impacts has a count no lower and a length no higher. So they bound the block's scores at any
//! average length, `k1` and `b`, and a search can skip a block that cannot reach its threshold.
//!
//! A minimal index stores only two varints for each block: how far its last row and its address are
//! from the previous block's.
//!
//! Bounds for each block are from Ding and Suel, "Faster Top-k Document Retrieval Using Block-Max
//! Indexes" (SIGIR 2011). Storing impacts in place of scores is from Grand, Muir, Ferenczi and Lin,
//! "From MAXSCORE to Block-Max WAND" (ECIR 2020).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::common::budget;
use crate::storage::file::{Bytes, CHUNK_DATA, FileReader, varint};

/// The number of impacts that each block has. A block that needs fewer repeats its last.
pub(crate) const IMPACTS_PER_BLOCK: usize = 4;
const BYTES_PER_BLOCK: usize = 8 + 3 * IMPACTS_PER_BLOCK;
/// The bytes that each column has for a block.
const WIDTHS: [usize; 2 + 2 * IMPACTS_PER_BLOCK] = [4, 4, 2, 2, 2, 2, 1, 1, 1, 1];

/// One block's entry in the directory, while its term is being written.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BlockSummary {
    pub last_row: u32,
    pub address: u64,
    impacts: [(u8, u16); IMPACTS_PER_BLOCK],
}

impl BlockSummary {
    /// Computes the impacts from each row's count and length in `rows`, which must not be empty.
    /// They are valid bounds whatever `typical_length` is, and tightest when it is the average.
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
        // The Pareto frontier: by falling count, each row that is shorter than all before it.
        let mut frontier = smallvec::SmallVec::<[(u8, u16); 16]>::new();
        for count in (0..=highest).rev() {
            if shortest[count] < frontier.last().map_or(u32::MAX, |impact| impact.1.into()) {
                frontier.push((count as u8, shortest[count] as u16));
            }
        }
        // Two neighbours are replaced by the higher count with the shorter length, which bounds
        // both. Choose the two for which that bound scores least.
        while frontier.len() > IMPACTS_PER_BLOCK {
            let inverse_score = |at: usize| {
                (typical_length / 3.0 + f32::from(frontier[at + 1].1)) / f32::from(frontier[at].0)
            };
            let at = (0..frontier.len() - 1)
                .max_by(|&a, &b| inverse_score(a).total_cmp(&inverse_score(b)))
                .unwrap_or(0);
            frontier[at].1 = frontier.remove(at + 1).1;
        }
        Self {
            last_row,
            address,
            impacts: std::array::from_fn(|at| frontier[at.min(frontier.len() - 1)]),
        }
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
        for impact in 0..IMPACTS_PER_BLOCK {
            out.extend(blocks.iter().flat_map(|block| block.impacts[impact].1.to_le_bytes()));
        }
        for impact in 0..IMPACTS_PER_BLOCK {
            out.extend(blocks.iter().map(|block| block.impacts[impact].0));
        }
        out
    }
}

/// The nth impact of every block, as two columns: the counts, and the little-endian lengths.
pub(crate) type Impacts<'a> = (&'a [u8], &'a [[u8; 2]]);

/// A term's directory in memory, in the layout at the top of this file.
pub(super) struct Directory {
    pub bytes: Bytes,
    pub blocks: usize,
    pub first_address: u64,
    /// The blocks that its readers see, and number from 0.
    pub shown: Range<usize>,
}

impl Directory {
    /// Reads the directory at `address`. With `rows`, it shows only the blocks that may hold those.
    pub fn read(
        (file, address): (&FileReader<'_>, u64),
        (blocks, first_address): (usize, u64),
        rows: Option<Range<u32>>,
    ) -> Result<Self> {
        let length = blocks.saturating_mul(BYTES_PER_BLOCK);
        // A part of it takes a chunk of each column, so a shorter one is better read whole.
        let is_long = length > WIDTHS.len() * CHUNK_DATA && length as u64 <= file.file.bytes;
        if let Some(rows) = rows.clone().filter(|_| is_long) {
            let (bytes, blocks) = read_part((file, address), blocks, rows)?;
            return Ok(Self { bytes, blocks, first_address, shown: 0..blocks });
        }
        let bytes = file.span(address, length)?;
        let mut directory = Self { bytes, blocks, first_address, shown: 0..blocks };
        if let Some(rows) = rows {
            directory.shown = directory.columns().0.covering(rows);
        }
        Ok(directory)
    }

    /// Expands a minimal index's directory to the first two columns. It has no impacts.
    pub fn of_minimal(mut stored: &[u8], first_address: u64) -> Option<Self> {
        let (mut columns, mut totals) = ([Vec::new(), Vec::new()], [0u32; 2]);
        while !stored.is_empty() {
            for (column, total) in columns.iter_mut().zip(&mut totals) {
                *total = total.checked_add(varint::take_u32(&mut stored)?)?;
                column.extend(total.to_le_bytes());
            }
        }
        let blocks = columns[0].len() / 4;
        Some(Self { blocks, bytes: Bytes::pad(columns.concat()), first_address, shown: 0..blocks })
    }

    /// Each block's last row, and its address from the first one's.
    #[inline]
    pub fn columns(&self) -> (LastRows<'_>, &[[u8; 4]]) {
        let (last_rows, rest) = self.bytes.as_chunks().0.split_at(self.blocks);
        (LastRows(&last_rows[self.shown.clone()]), &rest[self.shown.clone()])
    }

    pub fn impacts(&self, impact: usize) -> Impacts<'_> {
        let (lengths, counts) =
            self.bytes[8 * self.blocks..].split_at(2 * IMPACTS_PER_BLOCK * self.blocks);
        let range = impact * self.blocks + self.shown.start..impact * self.blocks + self.shown.end;
        (&counts[range.clone()], &lengths.as_chunks().0[range])
    }
}

/// The entries of the blocks that may hold any of `rows`, laid out as a directory, and their number.
fn read_part(
    (file, address): (&FileReader<'_>, u64),
    blocks: usize,
    rows: Range<u32>,
) -> Result<(Bytes, usize)> {
    let mut last_row = Vec::new();
    let mut block_of = |row: u32, mut low: usize| {
        let mut high = blocks - 1;
        while low < high {
            let middle = low.midpoint(high);
            last_row.clear();
            file.copy(address.saturating_add(4 * middle as u64), 4, &mut last_row)?;
            match LastRows(last_row.as_chunks().0).get(0) < Some(row) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok::<_, crate::Error>(low)
    };
    let first = block_of(rows.start, 0)?;
    let count = block_of(rows.end.saturating_sub(1), first)? + 1 - first;
    budget::claim(2 * count * BYTES_PER_BLOCK)?;
    let (mut bytes, mut column) = (Vec::with_capacity(count * BYTES_PER_BLOCK), address);
    for width in WIDTHS {
        file.copy(column.saturating_add((first * width) as u64), count * width, &mut bytes)?;
        column = column.saturating_add((blocks * width) as u64);
    }
    Ok((Bytes::pad(bytes), count))
}

/// The last row of each of a list's blocks, as stored.
#[derive(Clone, Copy)]
pub(crate) struct LastRows<'a>(pub &'a [[u8; 4]]);

impl LastRows<'_> {
    /// For a term with one block and no directory: that block covers every row.
    pub const LONE: Self = Self(&[u32::MAX.to_le_bytes()]);

    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(self, block: usize) -> Option<u32> {
        self.0.get(block).copied().map(u32::from_le_bytes)
    }

    /// The least row that a block can hold: the one after the previous block's last.
    #[inline]
    pub fn start(self, block: usize) -> u32 {
        self.get(block.wrapping_sub(1)).map_or(0, |before| before.saturating_add(1))
    }

    /// The blocks that may hold any of `rows`, and never none.
    pub fn covering(self, rows: Range<u32>) -> Range<usize> {
        let block_of = |row: u32| self.seek(0, row).min(self.len().saturating_sub(1));
        let first = block_of(rows.start);
        first..block_of(rows.end.saturating_sub(1)).max(first) + 1
    }

    /// The first block whose last row is at least `row`, or the number of blocks if there is none.
    /// It tries the 16 blocks from `hint` without branching, and then searches by halves.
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
