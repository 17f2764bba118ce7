//! A cursor over the blocks of one term in one segment.

use smallvec::SmallVec;

use super::directory::{BYTES_PER_BLOCK, Directory};
use super::terms::{Location, Term};
use super::{Block, SegmentReader};
use crate::Result;
use crate::rows::RowSet;
use crate::simd::{BLOCK, MISSING};
use crate::store::FileReader;

pub(crate) struct Postings<'a> {
    file: FileReader<'a>,
    /// Rows that hold the term, deleted ones included.
    pub rows: u32,
    /// The last row of each block. A lone block claims every row.
    last_rows: SmallVec<[u32; 4]>,
    directory: Option<Directory>,
    current: usize,
    block: Block<'a>,
}

impl<'a> Postings<'a> {
    pub fn open(segment: &SegmentReader<'a>, term: &Term) -> Result<Box<Self>> {
        let positions = segment.file(segment.meta.files.positions);
        let mut postings = Box::new(Self {
            file: segment.file(segment.meta.files.postings),
            rows: 0,
            last_rows: SmallVec::new(),
            directory: None,
            current: 0,
            block: Block::new(positions, segment.rows(), term.payload.clone()),
        });
        postings.turn_to(term)?;
        Ok(postings)
    }

    /// Moves to another term of the same segment.
    pub fn turn_to(&mut self, term: &Term) -> Result<()> {
        (self.rows, self.directory, self.current) = (term.rows, None, 0);
        self.last_rows.clear();
        let block = match term.location {
            Location::Inline(at) => term.payload.slice(at..term.payload.len()).unwrap_or_default(),
            Location::Block(address) => self.file.at(address)?,
            Location::Directory { blocks, first_address, address } => {
                let blocks = blocks as usize;
                let bytes = self.file.span(address, blocks.saturating_mul(BYTES_PER_BLOCK))?;
                let directory = self.directory.insert(Directory { bytes, blocks, first_address });
                self.last_rows = directory.last_rows().collect::<Vec<_>>().into();
                self.current = usize::MAX;
                return Ok(());
            }
        };
        self.last_rows.push(u32::MAX);
        self.block.load(block)
    }

    pub fn blocks(&self) -> usize {
        self.last_rows.len()
    }

    pub fn last_rows(&self) -> &[u32] {
        &self.last_rows
    }

    /// One of each block's [pairs](super::directory); `None` for a lone block.
    pub fn pairs(&self, pair: usize) -> Option<(&[u8], &[[u8; 2]])> {
        self.directory.as_ref().map(|directory| directory.pairs(pair))
    }

    #[inline]
    pub fn block(&mut self, index: usize) -> Result<&mut Block<'a>> {
        if let Some(directory) = self.directory.as_ref().filter(|_| index != self.current) {
            self.current = usize::MAX;
            self.block.load(self.file.at(directory.address(index))?)?;
            self.current = index;
        }
        Ok(&mut self.block)
    }

    /// The only block that could hold `row`, or [`Postings::blocks`] if the row is past the last.
    #[inline]
    pub fn block_of(&self, row: u32) -> usize {
        seek(&self.last_rows, self.current, row)
    }

    /// Visits each block that could hold some of `ascending`, with the range of those rows and
    /// their slots in it ([`MISSING`] for the ones that it lacks).
    #[inline]
    pub fn probe(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(&mut Block<'a>, usize, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let mut slots = [MISSING; BLOCK];
        let mut start = 0;
        while let Some(&row) = ascending.get(start) {
            let index = self.block_of(row);
            let Some(&last) = self.last_rows.get(index) else { break };
            let rest = &ascending[start..ascending.len().min(start + BLOCK)];
            let wanted = &rest[..1 + rest[1..].iter().take_while(|&&row| row <= last).count()];
            let block = self.block(index)?;
            block.find(wanted, &mut slots)?;
            visit(block, start, &slots[..wanted.len()])?;
            start += wanted.len();
        }
        Ok(())
    }

    /// Visits the slot of each of `rows` that holds the term.
    pub fn for_each_of(
        &mut self,
        rows: &[u32],
        mut visit: impl FnMut(&mut Block<'a>, usize) -> Result<()>,
    ) -> Result<()> {
        let mut ascending = rows.to_vec();
        ascending.sort();
        self.probe(&ascending, |block, _, slots| {
            let mut held = slots.iter().filter(|&&slot| slot != MISSING);
            held.try_for_each(|&slot| visit(block, slot as usize))
        })
    }

    /// Visits the slot of each row in `set` that holds the term.
    pub fn for_each_in(
        &mut self,
        set: &RowSet,
        mut visit: impl FnMut(&mut Block<'a>, usize) -> Result<()>,
    ) -> Result<()> {
        for index in 0..self.blocks() {
            let block = self.block(index)?;
            let (mut slots, mut held) = ([0u8; BLOCK + 1], 0);
            for (slot, &row) in block.rows()?.iter().enumerate() {
                slots[held] = slot as u8;
                held += usize::from(set.contains(row));
            }
            slots[..held].iter().try_for_each(|&slot| visit(block, slot.into()))?;
        }
        Ok(())
    }

    pub fn insert_into(&mut self, set: &mut RowSet) -> Result<()> {
        for index in 0..self.blocks() {
            let block = self.block(index)?;
            match block.bitmap() {
                Some(bitmap) => set.insert_bitmap(block.first_row(), bitmap),
                None => set.insert_all(block.rows()?),
            }
        }
        Ok(())
    }
}

/// The index of the first of `ascending` that is at least `row`, fastest if it is just past `hint`.
#[inline]
pub(crate) fn seek(ascending: &[u32], hint: usize, row: u32) -> usize {
    let is_before =
        |index: usize| ascending.get(index.wrapping_sub(1)).is_some_and(|&last| last < row);
    let mut start = if is_before(hint) { hint } else { 0 };
    if let Some(near) = ascending[start..].first_chunk::<16>() {
        let passed = near.iter().filter(|&&last| last < row).count();
        if passed < near.len() {
            return start + passed;
        }
        start += passed;
    }
    start + ascending[start..].partition_point(|&last| last < row)
}
