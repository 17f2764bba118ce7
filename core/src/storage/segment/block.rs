//! Up to 128 postings of one term. A block never crosses a chunk.
//!
//! ```text
//! u8      postings − 1, plus 0x80 if the block carries its rows' lengths
//! varint  first row
//! u8      if more than one posting: the width of the gaps, or 0x80 + (bytes of a bitmap − 1)
//! packed  rows: each gap less one (the first is 0), or a bitmap that starts at the first row
//! u8      fields that hold the term; for each: u8 field, u8 width plus 0x80 if stored less one,
//!         and packed, each row's count of the term
//! varint  if it carries lengths: the least, then u8 width, and packed, each length less the least
//! varint  address of the [places](super::places), u8 their width, u8 how many low bits are the form
//! ```
//!
//! A minimal index's block has only rows, and reads as if each held the term once, in field 0:
//!
//! ```text
//! u8      postings − 1, plus 0x80 for a bitmap
//! varint  first row, less the row after the previous block's last
//! u8      for a bitmap: 0x80 + (its bytes − 1), then those
//! varint  else, if it has several postings and no directory: the rows up to its last that lack the term
//! packed  else the rows between its first and last, in an interpolative code
//! ```

use super::places::Places;
use super::{SegmentReader, interpolative};
use crate::common::simd::{self, BLOCK, BlockArray, Buffer, Hits, Packed, Wanted, Weighing};
use crate::storage::file::{Bytes, varint};
use crate::{Error, Result};

const FLAG: u8 = 0x80;

/// How a block's rows are coded.
#[derive(Debug, Clone, Copy)]
enum Rows {
    Gaps { width: u8 },
    Bitmap { bytes: usize },
    Interpolated { last: u32 },
}

/// The block that a cursor is on. Each part is decoded when first asked for.
pub(crate) struct Block<'a> {
    pub(super) bytes: Bytes,
    head: Head,
    segment_rows: u32,
    rows: BlockArray<u32>,
    has_rows: bool,
    places: Places<'a>,
}

/// The parsed header of a block, which is enough to decode or search its rows.
#[derive(Clone, Copy)]
struct Head {
    is_minimal: bool,
    count: usize,
    first_row: u32,
    coding: Rows,
    /// The offsets in the block at which the rows and the fields' counts start.
    rows_at: usize,
    fields_at: usize,
}

/// What follows a block's counts.
struct Tail<'b> {
    lengths: Option<Packed<'b>>,
    /// The bytes that locate the block's places; empty in a minimal index.
    places: &'b [u8],
}

impl Head {
    #[inline(always)]
    fn parse(&mut self, bytes: &[u8], segment_rows: u32) -> Option<()> {
        let rest = &mut &*bytes;
        self.count = usize::from(byte(rest)? & !FLAG) + 1;
        self.first_row = varint::take_u32(rest).filter(|&row| row < segment_rows)?;
        let coding = if self.count > 1 { byte(rest)? } else { 0 };
        let size;
        (self.coding, size) = match coding {
            width @ ..FLAG => (Rows::Gaps { width }, packed_bytes(self.count, width)?),
            coding => {
                let bytes = usize::from(coding & !FLAG) + 1;
                (Rows::Bitmap { bytes }, bytes)
            }
        };
        self.rows_at = bytes.len() - rest.len();
        self.fields_at = self.rows_at + size;
        (size <= rest.len()).then_some(())
    }

    /// Visits each field that holds the term in any of the rows, with each row's count, and returns
    /// what follows the counts. `None` means a malformed block.
    #[inline(always)]
    fn for_each_field<'b>(
        &self,
        bytes: &'b Bytes,
        mut visit: impl FnMut(u8, Packed<'b>),
    ) -> Option<Tail<'b>> {
        let (padded, end) = (bytes.padded(), bytes.len());
        if self.is_minimal {
            visit(0, Packed { padded, width: 0, least: 1 });
            return Some(Tail { lengths: None, places: &[] });
        }
        let rest = &mut padded.get(self.fields_at..end)?;
        let packed = |rest: &mut &[u8], width: u8, least: u32| {
            let padded = &padded[end - rest.len()..];
            rest.split_off(..packed_bytes(self.count, width)?)?;
            Some(Packed { padded, width, least })
        };
        for _ in 0..byte(rest)? {
            let (field, width) = (byte(rest)?, byte(rest)?);
            visit(field, packed(rest, width & !FLAG, (width >> 7).into())?);
        }
        let mut lengths = None;
        if padded[0] & FLAG != 0 {
            let (least, width) = (varint::take_u32(rest)?, byte(rest)?);
            lengths = Some(packed(rest, width, least)?);
        }
        Some(Tail { lengths, places: rest })
    }

    /// Decodes the rows, and checks that they lie within the segment.
    #[inline]
    fn decode_rows(
        &self,
        bytes: &Bytes,
        segment_rows: u32,
        rows: &mut BlockArray<u32>,
    ) -> Result<()> {
        let (padded, count) = (&bytes.padded()[self.rows_at..], self.count);
        let mut may_wrap = false;
        match self.coding {
            Rows::Bitmap { bytes } => {
                if simd::expand_bitmap(padded, bytes, self.first_row, rows) < count {
                    return Err(malformed());
                }
            }
            Rows::Interpolated { last } => {
                (rows[0], rows[count - 1]) = (self.first_row, last);
                interpolative::decode(padded, &mut 0, &mut rows[..count]);
            }
            Rows::Gaps { width } => {
                let gaps = Packed { padded, width, least: 1 };
                simd::unpack_totals(&gaps, self.first_row.wrapping_sub(1), count, rows);
                may_wrap = width > 23;
            }
        }
        if rows[count - 1] >= segment_rows || (may_wrap && !rows[..count].is_sorted()) {
            return Err(Error::damaged("a block names rows that its segment lacks"));
        }
        Ok(())
    }
}

impl<'a> Block<'a> {
    pub(super) fn new(segment: &SegmentReader<'a>, bytes: Bytes) -> Self {
        Self {
            bytes,
            head: Head {
                is_minimal: segment.meta.parts.is_minimal,
                count: 0,
                first_row: 0,
                coding: Rows::Gaps { width: 0 },
                rows_at: 0,
                fields_at: 0,
            },
            segment_rows: segment.rows(),
            rows: [0; _],
            has_rows: false,
            places: Places::new(segment),
        }
    }

    pub(super) fn is_minimal(&self) -> bool {
        self.head.is_minimal
    }

    /// Parses the header of the block that `bytes` now points to, and forgets the previous block.
    #[inline(always)]
    pub(super) fn parse(&mut self) -> Result<()> {
        self.has_rows = false;
        self.places.forget();
        self.head.parse(&self.bytes, self.segment_rows).ok_or_else(malformed)
    }

    /// Like [`Block::parse`], in a minimal index. `start` is the row after the previous block's
    /// last, and `last` is this block's last row if the term has a directory.
    pub(super) fn parse_minimal(&mut self, start: u32, last: Option<u32>) -> Result<()> {
        let (head, bytes) = (&mut self.head, &*self.bytes);
        self.has_rows = false;
        self.places.forget();
        let mut parse = || {
            let rest = &mut &*bytes;
            let first_byte = byte(rest)?;
            head.count = usize::from(first_byte & !FLAG) + 1;
            head.first_row = varint::take_u32(rest)?
                .checked_add(start)
                .filter(|&row| row < self.segment_rows)?;
            let least_last = head.first_row.checked_add(head.count as u32 - 1)?;
            head.coding = match last {
                _ if first_byte & FLAG != 0 => {
                    let bytes = usize::from(byte(rest)? & !FLAG) + 1;
                    (bytes <= rest.len()).then_some(Rows::Bitmap { bytes })?
                }
                _ if head.count == 1 => Rows::Interpolated { last: least_last },
                Some(last) => (last >= least_last).then_some(Rows::Interpolated { last })?,
                None => {
                    Rows::Interpolated { last: least_last.checked_add(varint::take_u32(rest)?)? }
                }
            };
            head.rows_at = bytes.len() - rest.len();
            Some(())
        };
        parse().ok_or_else(malformed)
    }

    pub fn len(&self) -> usize {
        self.head.count
    }

    pub fn first_row(&self) -> u32 {
        self.head.first_row
    }

    /// The rows, ascending. They are decoded on the first call.
    #[inline]
    pub fn rows(&mut self) -> Result<&[u32]> {
        if !self.has_rows {
            self.head.decode_rows(&self.bytes, self.segment_rows, &mut self.rows)?;
            self.rows[self.head.count..BLOCK].fill(u32::MAX);
            self.has_rows = true;
        }
        Ok(&self.rows[..self.head.count])
    }

    /// Appends the rows to `out`, and keeps no copy.
    #[inline]
    pub fn append_rows(&self, out: &mut Buffer<u32>) -> Result<()> {
        self.head.decode_rows(&self.bytes, self.segment_rows, out.block_room())?;
        out.set_len(out.len() + self.len());
        Ok(())
    }

    /// The rows as a bitmap from the first, if they are stored so.
    pub fn bitmap(&self) -> Option<&[u8]> {
        let Rows::Bitmap { bytes } = self.head.coding else { return None };
        Some(&self.bytes[self.head.rows_at..][..bytes])
    }

    /// Looks for the wanted rows, and returns how many the block holds. It avoids decoding where it
    /// can. `last` is the block's last row according to the directory, or `u32::MAX` without one.
    #[inline(always)]
    pub(super) fn find(&mut self, last: u32, wanted: &mut Wanted<'_>) -> Result<usize> {
        let (padded, first) = (&self.bytes.padded()[self.head.rows_at..], self.head.first_row);
        let found = match self.head.coding {
            Rows::Bitmap { bytes } => Some(simd::find_in_bitmap(padded, bytes, first, wanted)),
            Rows::Gaps { width } if self.head.count == BLOCK => {
                simd::find_in_gaps(padded, width, first, last, wanted)
            }
            _ => None,
        };
        match found {
            Some(found) => Ok(found),
            None => {
                self.rows()?;
                Ok(simd::find_in_rows(&self.rows, wanted))
            }
        }
    }

    /// Sets each row's `tf`: the sum of its counts, each times its field's weight. Gives the rows'
    /// lengths in units, if the block carries them.
    #[inline]
    pub fn tfs(
        &self,
        weight: impl Fn(u8) -> f32,
        tfs: &mut BlockArray<f32>,
    ) -> Result<Option<Packed<'_>>> {
        let mut start = Some(0.0);
        let tail = self.head.for_each_field(&self.bytes, |field, counts| {
            simd::weigh(
                &counts,
                Weighing { start: start.take(), weight: weight(field) },
                self.len(),
                tfs,
            );
        });
        Ok(tail.ok_or_else(malformed)?.lengths)
    }

    /// Like [`Block::tfs`], for only the rows of `hits`. `tfs` is indexed by hit.
    #[inline]
    pub fn tfs_of(
        &self,
        hits: &Hits<'_>,
        weight: impl Fn(u8) -> f32,
        tfs: &mut BlockArray<f32>,
    ) -> Result<()> {
        let mut start = Some(0.0);
        let tail = self.head.for_each_field(&self.bytes, |field, counts| {
            simd::weigh_hits(
                &counts,
                Weighing { start: start.take(), weight: weight(field) },
                hits,
                tfs,
            );
        });
        tail.map(drop).ok_or_else(malformed)
    }

    /// Visits each field that holds the term, with the highest count of any row.
    pub fn most_counts(&self, mut visit: impl FnMut(u8, u32)) -> Result<()> {
        let tail = self.head.for_each_field(&self.bytes, |field, counts| {
            visit(field, (0..self.len()).map(|slot| counts.get(slot)).max().unwrap_or(0));
        });
        tail.map(drop).ok_or_else(malformed)
    }

    /// Writes each row's length in units. Returns false if the block does not carry lengths, which
    /// must then be read from the segment's column.
    #[inline]
    pub fn lengths(&self, out: &mut BlockArray<u32>) -> Result<bool> {
        let lengths =
            self.head.for_each_field(&self.bytes, |_, _| {}).ok_or_else(malformed)?.lengths;
        let Some(lengths) = lengths else { return Ok(false) };
        simd::unpack(&lengths, self.len(), out);
        Ok(true)
    }

    /// Starts to load the places.
    #[inline]
    pub fn prefetch_places(&self) {
        let tail = self.head.for_each_field(&self.bytes, |_, _| {});
        if let Some(tail) = tail {
            self.places.prefetch(tail.places);
        }
    }

    /// The term's positions in each row. The first call sums the counts, to find where each row's
    /// start.
    #[inline]
    pub fn places(&mut self) -> Result<&mut Places<'a>> {
        if !self.places.is_located() {
            let (count, places) = (self.head.count, &mut self.places);
            let add = |field, counts| places.add_field(field, &counts, count);
            let tail = self.head.for_each_field(&self.bytes, add);
            tail.and_then(|tail| self.places.locate(tail.places)).ok_or_else(malformed)?;
        }
        Ok(&mut self.places)
    }
}

#[inline(always)]
fn byte(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}

#[inline(always)]
fn packed_bytes(count: usize, width: u8) -> Option<usize> {
    (width <= 32).then(|| (count * usize::from(width)).div_ceil(8))
}

#[cold]
fn malformed() -> Error {
    Error::damaged("a malformed block")
}
