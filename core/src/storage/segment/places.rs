//! The *places* of a term in the rows of one block: Lucene's positions, each with the form of the
//! term that stood there.
//!
//! The places are a column in the positions file: field by field, row by row, in order of
//! position. Each is a position, and below it the form: which of the term's words stood there.
//! Its width is 0 only if no row has two places in one field.

use super::SegmentReader;
use crate::common::budget;
use crate::common::simd::{self, BlockArray, Buffer, Hits, Packed, PlaceRuns};
use crate::storage::file::column::{Column, ColumnReader};
use crate::storage::file::varint;
use crate::{Error, Result};

/// One occurrence of a term in a field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    pub position: u32,
    pub form: u32,
}

/// Reads the places of the current block. It is reused from block to block.
pub(crate) struct Places<'a> {
    column: ColumnReader<'a>,
    form_bits: u8,
    position_bits: u8,
    /// The first `held` are the fields that hold the term in any of the rows. The rest are kept for
    /// their memory.
    fields: Vec<FieldRuns>,
    held: usize,
    is_located: bool,
}

/// Where one field's places lie in the block's column.
struct FieldRuns {
    field: u8,
    /// The field's places are at the indexes `start..end`.
    start: u32,
    end: u32,
    /// For each slot, the index at which its places end.
    ends: BlockArray<u32>,
}

impl FieldRuns {
    #[inline]
    fn of(&self, slot: usize) -> std::ops::Range<u64> {
        let start = slot.checked_sub(1).map_or(self.start, |before| self.ends[before]);
        start.into()..self.ends[slot].into()
    }
}

impl<'a> Places<'a> {
    pub(super) fn new(segment: &SegmentReader<'a>) -> Self {
        Self {
            column: ColumnReader::new(
                segment.file(segment.meta.files.positions),
                Column::default(),
            ),
            form_bits: 0,
            position_bits: 0,
            fields: Vec::new(),
            held: 0,
            is_located: false,
        }
    }

    #[inline]
    pub(super) fn forget(&mut self) {
        (self.held, self.is_located) = (0, false);
    }

    pub(super) fn is_located(&self) -> bool {
        self.is_located
    }

    /// Appends a field, given each of the block's `rows` rows' count of places in it.
    #[inline]
    pub(super) fn add_field(&mut self, field: u8, counts: &Packed<'_>, rows: usize) {
        let start = self.fields[..self.held].last().map_or(0, |before| before.end);
        if self.held == self.fields.len() {
            self.fields.push(FieldRuns { field, start, end: 0, ends: [0; _] });
        }
        let runs = &mut self.fields[self.held];
        simd::unpack_totals(counts, start, rows, &mut runs.ends);
        (runs.field, runs.start, runs.end) = (field, start, runs.ends[rows - 1]);
        self.held += 1;
    }

    /// Parses the end of a block, which says where its places are and is empty in a minimal index.
    /// `None` means that it is malformed.
    #[inline]
    pub(super) fn locate(&mut self, mut tail: &[u8]) -> Option<()> {
        if !tail.is_empty() {
            let (address, &[width, form_bits]) = (varint::take(&mut tail)?, tail.first_chunk()?);
            self.column.reset(Column { address, width });
            if form_bits > 32 {
                return None;
            }
            self.position_bits = width.checked_sub(form_bits)?;
            self.form_bits = form_bits;
        }
        self.is_located = true;
        Some(())
    }

    #[inline]
    pub(super) fn prefetch(&self, mut tail: &[u8]) {
        if let Some(address) = varint::take(&mut tail) {
            self.column.prefetch(address);
        }
    }

    /// How many fields hold the term in any of the rows. A `column` argument below is an index
    /// among these fields.
    pub fn columns(&self) -> usize {
        self.held
    }

    pub fn field(&self, column: usize) -> u8 {
        self.fields[column].field
    }

    pub fn column_of(&self, field: u8) -> Option<usize> {
        self.fields[..self.held].iter().position(|runs| runs.field == field)
    }

    /// Every position in the block fits this many bits.
    pub fn position_bits(&self) -> u8 {
        self.position_bits
    }

    /// Visits the places in one field of one row.
    #[inline]
    pub fn for_each(
        &mut self,
        column: usize,
        slot: usize,
        mut visit: impl FnMut(Place),
    ) -> Result<()> {
        let (form_bits, range) = (self.form_bits, self.fields[column].of(slot));
        // Such places take no bytes, so nothing else bounds a damaged count.
        if self.position_bits + form_bits == 0 && range.end > range.start + 1 {
            return Err(Error::damaged("a row has too many places"));
        }
        // Most visitors keep each place, in a vector that doubles.
        budget::claim((range.end.saturating_sub(range.start) as usize).saturating_mul(24))?;
        self.column.for_range(range, |place| {
            let form = (place & !(u64::MAX << form_bits)) as u32;
            visit(Place { position: (place >> form_bits) as u32, form });
        })
    }

    /// Appends each hit's positions in one field, each plus its entry in `tags`.
    #[inline]
    pub fn list(
        &mut self,
        column: usize,
        hits: &Hits<'_>,
        tags: &[u32],
        out: &mut Buffer<u32>,
    ) -> Result<()> {
        let FieldRuns { start, end, ref ends, .. } = self.fields[column];
        if let Some((places, origin)) = self.column.packed(start..end)? {
            let runs = PlaceRuns { places, form_bits: self.form_bits, start, ends, origin };
            let listed = simd::list_positions(&runs, hits, tags, out.room((end - start) as usize));
            out.set_len(out.len() + listed);
            return Ok(());
        }
        hits.iter().try_for_each(|(wanted, slot)| {
            self.for_each(column, slot, |place| out.push(place.position.wrapping_add(tags[wanted])))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::storage::file::{Bytes, Cache, MemoryChunks};
    use crate::storage::segment::{Block, Files, Parts, SegmentMeta, SegmentReader};

    #[test]
    fn a_huge_count_of_places_that_take_no_bytes_is_damage() {
        let meta =
            SegmentMeta { files: Files::default(), parts: Parts { rows: 1, ..Parts::default() } };
        let (chunks, cache) = (MemoryChunks::default(), Cache::default());
        let segment = SegmentReader::new(&meta, &chunks, &cache);
        for (count, expected) in [(1, Some(1)), (i32::MAX, None)] {
            let bytes = [&[0, 0, 1, 0, 32][..], &count.to_le_bytes(), &[0, 0, 0]].concat();
            let (mut block, mut visited) = (Block::new(&segment, Bytes::pad(bytes)), 0);
            block.parse().unwrap();
            let outcome = block.places().unwrap().for_each(0, 0, |_| visited += 1);
            assert_eq!(outcome.ok().map(|()| visited), expected);
        }
    }
}
