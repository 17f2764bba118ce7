//! A cursor over the blocks of one term in one segment.

use std::ops::{Range, RangeInclusive};

use super::directory::{Directory, IMPACTS_PER_BLOCK, Impacts, LastRows};
use super::places::Places;
use super::probe::{BATCH, Probe};
use super::terms::{Location, Term};
use super::{Block, SegmentReader};
use crate::common::remote::IS_REMOTE;
use crate::common::rows::RowSet;
use crate::common::simd::{self, BLOCK, Hits};
use crate::storage::file::{Bytes, FileReader};
use crate::{Error, Result};

/// The postings of one term. It reads a block at a time, by index or by probing for given rows, and
/// includes deleted rows. It has only the blocks that overlap the range of the segment's reader.
/// It is large, so it is boxed, and reused by [`Postings::turn_to`].
pub(crate) struct Postings<'a> {
    /// At least the number of rows in its blocks.
    pub rows: u32,
    directory: Option<Directory>,
    /// The range of the segment's reader, unless that is all rows.
    range: Option<Range<u32>>,
    cursor: Cursor<'a>,
    probe: Probe,
}

/// The current block of a term.
pub(super) struct Cursor<'a> {
    file: FileReader<'a>,
    /// The index of `block` among the term's blocks, or `usize::MAX` if none is loaded.
    current: usize,
    /// Where the current block is, if it has a directory.
    address: Option<u64>,
    block: Block<'a>,
}

/// The skip data of a term's blocks. A term with a single block has no addresses, because its
/// cursor loads that block when it is opened.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'d> {
    pub last_rows: LastRows<'d>,
    offsets: &'d [[u8; 4]],
    first_address: u64,
}

impl<'d> Blocks<'d> {
    #[inline(always)]
    fn of(directory: &'d Option<Directory>) -> Self {
        let Some(directory) = directory else {
            return Self { last_rows: LastRows::LONE, offsets: &[], first_address: 0 };
        };
        let (last_rows, offsets) = directory.columns();
        Self { last_rows, offsets, first_address: directory.first_address }
    }

    /// Prefetches the directory entries that follow `block`, which this probe and the next will
    /// read.
    #[inline(always)]
    pub fn prefetch_entries(&self, block: usize) {
        for column in [self.last_rows.0, self.offsets] {
            [16, 32, 48].into_iter().for_each(|ahead| simd::prefetch(column.get(block + ahead)));
        }
    }

    #[inline(always)]
    pub fn address(&self, block: usize) -> Option<u64> {
        Some(self.first_address.wrapping_add(u32::from_le_bytes(*self.offsets.get(block)?).into()))
    }
}

impl<'a> Cursor<'a> {
    pub fn current(&self) -> usize {
        self.current
    }

    /// Starts a [`Prefetcher`] at the current block.
    #[inline]
    pub fn prefetcher(&self) -> Prefetcher<'a> {
        Prefetcher {
            file: self.file,
            at: self.address.map(|address| (address, self.block.bytes.clone())),
        }
    }

    /// Loads the block at `index` and parses its header, unless it is the current one.
    #[inline(always)]
    pub fn move_to(&mut self, blocks: Blocks<'_>, index: usize) -> Result<&mut Block<'a>> {
        if index != self.current
            && let Some(address) = blocks.address(index)
        {
            self.current = usize::MAX;
            match self.address.take() {
                Some(previous) => self.file.move_to(address, previous, &mut self.block.bytes)?,
                None => self.block.bytes = self.file.at(address)?,
            }
            if self.block.is_minimal() {
                self.block
                    .parse_minimal(blocks.last_rows.start(index), blocks.last_rows.get(index))?;
            } else {
                self.block.parse()?;
            }
            (self.current, self.address) = (index, Some(address));
        }
        Ok(&mut self.block)
    }

    #[inline(always)]
    pub fn prefetch(&self, blocks: Blocks<'_>, index: usize) {
        if let Some(address) = blocks.address(index) {
            self.file.prefetch(address, self.address.map(|own| (own, &self.block.bytes)));
        }
    }
}

/// A second position in the postings file, which runs ahead of the cursor and prefetches blocks.
pub(super) struct Prefetcher<'a> {
    file: FileReader<'a>,
    at: Option<(u64, Bytes)>,
}

impl Prefetcher<'_> {
    #[inline(always)]
    pub fn prefetch(&mut self, address: u64) -> Result<()> {
        simd::prefetch_run(self.file.follow(address, &mut self.at)?.padded(), 0);
        Ok(())
    }
}

impl SegmentReader<'_> {
    /// In a browser, asks for a term's blocks beside its directory, if they take at most `most` bytes.
    pub fn ask_for_postings(&self, term: &Term, most: u64) {
        let file = self.file(self.meta.files.postings);
        match term.location {
            Location::Block(address) => file.ask_for(address, 1),
            Location::Directory { first_address, address, .. }
                if self.range.len() == self.rows() =>
            {
                let length = address.saturating_sub(first_address);
                if length <= most {
                    file.ask_for(first_address, length as usize + 1);
                }
            }
            _ => {}
        }
    }
}

impl<'a> Postings<'a> {
    pub fn open(segment: &SegmentReader<'a>, term: &Term) -> Result<Box<Self>> {
        let (file, block) =
            (segment.file(segment.meta.files.postings), Block::new(segment, term.payload.clone()));
        let cursor = Cursor { file, current: 0, address: None, block };
        let range = (segment.range.len() < segment.rows()).then(|| segment.range.rows());
        let mut postings =
            Box::new(Self { rows: 0, directory: None, range, cursor, probe: Probe::default() });
        postings.turn_to(term)?;
        Ok(postings)
    }

    /// Moves to another term of the same segment.
    pub fn turn_to(&mut self, term: &Term) -> Result<()> {
        let Cursor { file, current, address, block } = &mut self.cursor;
        (self.rows, self.directory, *current, *address) = (term.rows, None, 0, None);

        block.bytes = match term.location {
            Location::Inline(at) => term.inline(at),
            Location::Block(address) => file.at(address)?,
            Location::Directory { size, first_address, address, .. } => {
                let size = size as usize;
                self.directory = Some(if block.is_minimal() {
                    Directory::of_minimal(&file.span(address, size)?, first_address)
                        .ok_or_else(|| Error::damaged("a malformed directory"))?
                } else {
                    let directory = Directory::read(
                        (file, address),
                        (size, first_address),
                        self.range.clone(),
                    )?;
                    if self.range.is_some() {
                        self.rows = (directory.shown.len() * BLOCK).min(term.rows as usize) as u32;
                    }
                    directory
                });
                *current = usize::MAX;
                return Ok(());
            }
        };
        if block.is_minimal() { block.parse_minimal(0, None) } else { block.parse() }
    }

    pub fn blocks(&self) -> usize {
        self.directory.as_ref().map_or(1, |directory| directory.shown.len())
    }

    #[inline]
    pub fn last_rows(&self) -> LastRows<'_> {
        Blocks::of(&self.directory).last_rows
    }

    /// The blocks' [impacts](super::directory). `None` for a term with a single block, and in a
    /// minimal index.
    pub fn impacts(&self) -> Option<[Impacts<'_>; IMPACTS_PER_BLOCK]> {
        if self.cursor.block.is_minimal() {
            return None;
        }
        let directory = self.directory.as_ref()?;
        Some(std::array::from_fn(|impact| directory.impacts(impact)))
    }

    #[inline]
    pub fn block(&mut self, index: usize) -> Result<&mut Block<'a>> {
        self.cursor.move_to(Blocks::of(&self.directory), index)
    }

    /// Starts to load a block that will be wanted next.
    #[inline]
    pub fn prefetch(&self, index: usize) {
        self.cursor.prefetch(Blocks::of(&self.directory), index);
    }

    /// In a browser, asks for all the blocks at once.
    #[inline]
    pub fn ask_for_all(&self) {
        if IS_REMOTE {
            (0..self.blocks()).for_each(|index| self.prefetch(index));
        }
    }

    /// Visits each block that holds some of the `ascending` rows. `visit` also gets an offset: a
    /// hit's index plus that offset is its index in `ascending`.
    #[inline(always)]
    pub fn probe(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(&mut Block<'a>, usize, &Hits<'_>) -> Result<()>,
    ) -> Result<()> {
        let (cursor, probe, blocks) =
            (&mut self.cursor, &mut self.probe, Blocks::of(&self.directory));
        for (start, batch) in (0..).step_by(BATCH).zip(ascending.chunks(BATCH)) {
            probe.run(cursor, blocks, batch)?;
            probe.for_each(cursor, blocks, |block, hits| visit(block, start, hits))?;
        }
        Ok(())
    }

    /// Like [`Postings::probe`], for a caller that reads places. It prefetches those of a whole
    /// batch before it visits any.
    #[inline(always)]
    pub fn probe_places(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(&mut Places<'a>, usize, &Hits<'_>) -> Result<()>,
    ) -> Result<()> {
        let (cursor, probe, blocks) =
            (&mut self.cursor, &mut self.probe, Blocks::of(&self.directory));
        for (start, batch) in (0..).step_by(BATCH).zip(ascending.chunks(BATCH)) {
            probe.run(cursor, blocks, batch)?;
            probe.for_each(cursor, blocks, |block, _| {
                block.prefetch_places();
                Ok(())
            })?;
            probe.for_each(cursor, blocks, |block, hits| visit(block.places()?, start, hits))?;
        }
        Ok(())
    }

    /// Keeps those of `ascending` that hold the term.
    pub fn retain(&mut self, ascending: &mut Vec<u32>) -> Result<()> {
        let (rows, mut kept) = (&mut ascending[..], 0);
        for start in (0..rows.len()).step_by(BATCH) {
            let batch = &rows[start..rows.len().min(start + BATCH)];
            self.probe.run(&mut self.cursor, Blocks::of(&self.directory), batch)?;
            for &index in &*self.probe.indexes {
                rows[kept] = rows[start + usize::from(index)];
                kept += 1;
            }
        }
        ascending.truncate(kept);
        Ok(())
    }

    /// Visits the block and slot of each of `rows` that holds the term, by probing. It suits few
    /// rows.
    pub fn for_each_of(
        &mut self,
        mut rows: Vec<u32>,
        mut visit: impl FnMut(&mut Block<'a>, usize) -> Result<()>,
    ) -> Result<()> {
        rows.sort();
        self.probe(&rows, |block, _, hits| hits.iter().try_for_each(|(_, slot)| visit(block, slot)))
    }

    /// Visits the block and slot of each row in `set` that holds the term, by scanning all the
    /// blocks.
    pub fn for_each_in(
        &mut self,
        set: &RowSet,
        visit: impl FnMut(&mut Block<'a>, usize) -> Result<()>,
    ) -> Result<()> {
        self.for_each_within(set, 0..=u32::MAX, visit)
    }

    /// The same for those that lie in a range. Reads only the blocks that overlap it.
    pub fn for_each_within(
        &mut self,
        set: &RowSet,
        rows: RangeInclusive<u32>,
        mut visit: impl FnMut(&mut Block<'a>, usize) -> Result<()>,
    ) -> Result<()> {
        let first = self.last_rows().seek(0, *rows.start());
        let last = self.last_rows().seek(first, *rows.end());
        for index in first..self.blocks().min(last + 1) {
            let block = self.block(index)?;
            let (mut slots, mut held) = ([0u8; BLOCK + 1], 0);
            for (slot, &row) in block.rows()?.iter().enumerate() {
                slots[held] = slot as u8;
                held += usize::from(set.contains(row) & rows.contains(&row));
            }
            slots[..held].iter().try_for_each(|&slot| visit(block, slot.into()))?;
        }
        Ok(())
    }

    /// Adds all the term's rows to `set`.
    pub fn insert_into(&mut self, set: &mut RowSet) -> Result<()> {
        self.ask_for_all();
        for index in 0..self.blocks() {
            self.prefetch(index + 2);
            let block = self.block(index)?;
            match block.bitmap() {
                Some(bitmap) => set.insert_bitmap(block.first_row(), bitmap),
                None => set.insert_all(block.rows()?),
            }
        }
        Ok(())
    }
}
