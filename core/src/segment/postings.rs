//! A cursor over the blocks of one term in one segment.

use smallvec::SmallVec;

use super::directory::{BYTES_PER_BLOCK, Directory};
use super::terms::{Location, Term};
use super::{Block, SegmentReader};
use crate::rows::RowSet;
use crate::simd::{BLOCK, Hit};
use crate::store::FileReader;
use crate::{Error, Result};

pub(crate) struct Postings<'a> {
    file: FileReader<'a>,
    /// Rows that hold the term, deleted ones included.
    pub rows: u32,
    /// The last row of each block. A lone block claims every row.
    last_rows: SmallVec<[u32; 4]>,
    directory: Option<Directory>,
    current: usize,
    /// Where the current block is, if it has a directory.
    address: Option<u64>,
    block: Block<'a>,
}

impl<'a> Postings<'a> {
    pub fn open(segment: &SegmentReader<'a>, term: &Term) -> Result<Box<Self>> {
        let mut postings = Box::new(Self {
            file: segment.file(segment.meta.files.postings),
            rows: 0,
            last_rows: SmallVec::new(),
            directory: None,
            current: 0,
            address: None,
            block: Block::new(segment, term.payload.clone()),
        });
        postings.turn_to(term)?;
        Ok(postings)
    }

    /// Moves to another term of the same segment.
    pub fn turn_to(&mut self, term: &Term) -> Result<()> {
        (self.rows, self.directory, self.current, self.address) = (term.rows, None, 0, None);
        self.last_rows.clear();
        self.block.bytes = match term.location {
            Location::Inline(at) => term.payload.slice(at..term.payload.len()).unwrap_or_default(),
            Location::Block(address) => self.file.at(address)?,
            Location::Directory { size, first_address, address } => {
                let size = size as usize;
                let directory = self.directory.insert(if self.block.is_minimal {
                    Directory::of_minimal(&self.file.span(address, size)?, first_address)
                        .ok_or_else(|| Error::damaged("a malformed directory"))?
                } else {
                    let bytes = self.file.span(address, size.saturating_mul(BYTES_PER_BLOCK))?;
                    Directory { bytes, blocks: size, first_address }
                });
                self.last_rows = directory.last_rows().collect::<Vec<_>>().into();
                self.current = usize::MAX;
                return Ok(());
            }
        };
        self.last_rows.push(u32::MAX);
        if self.block.is_minimal {
            self.block.parse_minimal_rows(0, None)
        } else {
            self.block.parse_rows()
        }
    }

    pub fn blocks(&self) -> usize {
        self.last_rows.len()
    }

    pub fn last_rows(&self) -> &[u32] {
        &self.last_rows
    }

    /// One of each block's [pairs](super::directory); `None` for a lone block, and in a
    /// minimal index.
    pub fn pairs(&self, pair: usize) -> Option<(&[u8], &[[u8; 2]])> {
        self.directory
            .as_ref()
            .filter(|_| !self.block.is_minimal)
            .map(|directory| directory.pairs(pair))
    }

    #[inline]
    pub fn block(&mut self, index: usize) -> Result<&mut Block<'a>> {
        self.move_to(index)?;
        self.block.parse_rest()?;
        Ok(&mut self.block)
    }

    /// A block of which only the rows can be read, which saves touching its other bytes.
    #[inline]
    pub fn rows_of(&mut self, index: usize) -> Result<&mut Block<'a>> {
        self.move_to(index).map(|()| &mut self.block)
    }

    /// Starts to load a block that will be wanted next.
    #[inline]
    pub fn prefetch(&self, index: usize) {
        if let Some(directory) =
            self.directory.as_ref().filter(|directory| index < directory.blocks)
        {
            self.file.prefetch(
                directory.address(index),
                self.address.unwrap_or(u64::MAX / 2),
                &self.block.bytes,
            );
        }
    }

    #[inline(always)]
    fn move_to(&mut self, index: usize) -> Result<()> {
        if let Some(directory) = self.directory.as_ref().filter(|_| index != self.current) {
            let address = directory.address(index);
            self.current = usize::MAX;
            match self.address.take() {
                Some(previous) => self.file.move_to(address, previous, &mut self.block.bytes)?,
                None => self.block.bytes = self.file.at(address)?,
            }
            if self.block.is_minimal {
                let start = index
                    .checked_sub(1)
                    .map_or(0, |before| self.last_rows[before].saturating_add(1));
                self.block.parse_minimal_rows(start, Some(self.last_rows[index]))?;
            } else {
                self.block.parse_rows()?;
            }
            (self.current, self.address) = (index, Some(address));
        }
        Ok(())
    }

    /// Visits each block that holds some of `ascending`, with the index that its hits count from.
    #[inline(always)]
    pub fn probe(
        &mut self,
        ascending: &[u32],
        visit: impl FnMut(&mut Block<'a>, usize, &[Hit]) -> Result<()>,
    ) -> Result<()> {
        self.probe_unless(ascending, |_, _| false, visit)
    }

    /// Like [`Postings::probe`], but may pass over a row if `is_hopeless`, given its index and its block's.
    #[inline(always)]
    pub fn probe_unless(
        &mut self,
        ascending: &[u32],
        is_hopeless: impl Fn(usize, usize) -> bool,
        mut visit: impl FnMut(&mut Block<'a>, usize, &[Hit]) -> Result<()>,
    ) -> Result<()> {
        self.probe_rows(ascending, is_hopeless, |block, start, hits| {
            block.parse_rest().and_then(|()| visit(block, start, hits))
        })
    }

    /// Keeps those of `ascending` that hold the term.
    pub fn retain(&mut self, ascending: &mut Vec<u32>) -> Result<()> {
        let mut held = Vec::with_capacity(ascending.len());
        self.probe_rows(
            ascending,
            |_, _| false,
            |_, start, hits| {
                held.extend(hits.iter().map(|hit| ascending[start + usize::from(hit.wanted)]));
                Ok(())
            },
        )?;
        *ascending = held;
        Ok(())
    }

    /// Gives `visit` blocks as [`Postings::rows_of`] does.
    #[inline(always)]
    fn probe_rows(
        &mut self,
        ascending: &[u32],
        is_hopeless: impl Fn(usize, usize) -> bool,
        mut visit: impl FnMut(&mut Block<'a>, usize, &[Hit]) -> Result<()>,
    ) -> Result<()> {
        let mut hits = [Hit::default(); BLOCK + 8];
        let (mut start, mut index) = (0, self.current);
        while let Some(&row) = ascending.get(start) {
            index = seek(&self.last_rows, index, row);
            let Some(&last) = self.last_rows.get(index) else { break };
            if is_hopeless(start, index) {
                start += 1;
                continue;
            }
            self.move_to(index)?;
            let next = ascending.get(start + 1).filter(|&&next| next > last);
            self.prefetch(next.map_or(index + 1, |&next| seek(&self.last_rows, index, next)));
            let (looked, found) = self.block.find(&ascending[start..], last, &mut hits)?;
            if found > 0 {
                visit(&mut self.block, start, &hits[..found])?;
            }
            start += looked.max(1);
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
        self.probe(&ascending, |block, _, hits| {
            hits.iter().try_for_each(|hit| visit(block, hit.slot.into()))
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
            self.prefetch(index + 1);
            let block = self.rows_of(index)?;
            match block.bitmap() {
                Some(bitmap) => set.insert_bitmap(block.first_row(), bitmap),
                None => set.insert_all(block.rows()?),
            }
        }
        Ok(())
    }
}

/// The index of the first of `ascending` that is at least `row`, fastest if it is just past `hint`.
#[inline(always)]
pub(crate) fn seek(ascending: &[u32], hint: usize, row: u32) -> usize {
    let is_before =
        |index: usize| ascending.get(index.wrapping_sub(1)).is_some_and(|&last| last < row);
    let mut start = if is_before(hint) { hint } else { 0 };
    if let Some(near) = ascending[start..].first_chunk::<16>() {
        let passed = near.iter().map(|&last| u32::from(last < row)).sum::<u32>() as usize;
        if passed < near.len() {
            return start + passed;
        }
        start += passed;
    }
    start + ascending[start..].partition_point(|&last| last < row)
}
