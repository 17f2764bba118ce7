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
//! varint  address of the places, u8 their width, u8 how many low bits are the form
//! ```
//!
//! The places are a column in the positions file: field by field, row by row, in order of
//! position. Each is a position, and below it the form: which of the term's words stood there.
//!
//! A minimal index's block has only rows, and reads as if each held the term once, in field 0:
//!
//! ```text
//! u8      postings − 1, plus 0x80 for a bitmap
//! varint  first row, less the row behind the previous block's last
//! u8      for a bitmap: 0x80 + (its bytes − 1), then those
//! varint  else, if it has several postings and no directory: the rows up to its last that lack the term
//! packed  else the rows between its first and last, in an interpolative code
//! ```

use smallvec::SmallVec;

use super::{SegmentReader, interpolative};
use crate::simd::{self, BLOCK, Hit, Lanes};
use crate::store::column::{Column, ColumnReader, get_packed};
use crate::store::{Bytes, varint};
use crate::{Error, Result};

const FLAG: u8 = 0x80;

/// One occurrence of a term in a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    pub position: u32,
    pub form: u32,
}

/// Where a run of packed integers lies in a block.
#[derive(Debug, Clone, Copy, Default)]
struct Packed {
    at: usize,
    width: u8,
    least: u32,
}

#[derive(Debug, Clone, Copy)]
enum Rows {
    Gaps { width: u8 },
    Bitmap { bytes: usize },
    Interpolated { last: u32 },
}

/// The block that a cursor is on. Each part is decoded when first asked for.
pub(crate) struct Block<'a> {
    pub(super) bytes: Bytes,
    count: usize,
    first_row: u32,
    segment_rows: u32,
    pub(super) is_minimal: bool,
    coding: Rows,
    rows_at: usize,
    fields_at: usize,
    places_at: usize,
    is_parsed: bool,
    fields: SmallVec<[(u8, Packed); 4]>,
    lengths: Option<Packed>,
    places: ColumnReader<'a>,
    form_bits: u8,
    rows: Lanes<u32>,
    has_rows: bool,
    /// For each field, where its places start, then where each row's end. Empty until needed.
    place_ends: Vec<(u32, Lanes<u32>)>,
}

impl<'a> Block<'a> {
    pub(super) fn new(segment: &SegmentReader<'a>, bytes: Bytes) -> Self {
        Self {
            bytes,
            count: 0,
            first_row: 0,
            segment_rows: segment.rows(),
            is_minimal: segment.meta.parts.is_minimal,
            coding: Rows::Gaps { width: 0 },
            rows_at: 0,
            fields_at: 0,
            places_at: 0,
            is_parsed: false,
            fields: SmallVec::new(),
            lengths: None,
            places: ColumnReader::new(
                segment.file(segment.meta.files.positions),
                Column::default(),
            ),
            form_bits: 0,
            rows: [0; BLOCK + 8],
            has_rows: false,
            place_ends: Vec::new(),
        }
    }

    /// Reads as much of the block in `bytes` as finding rows in it takes.
    #[inline]
    pub(super) fn parse_rows(&mut self) -> Result<()> {
        (self.has_rows, self.is_parsed) = (false, false);
        let mut parse = || {
            let rest = &mut &*self.bytes;
            self.count = usize::from(byte(rest)? & !FLAG) + 1;
            self.first_row = varint::take_u32(rest).filter(|&row| row < self.segment_rows)?;
            let size;
            (self.coding, size) = match if self.count > 1 { byte(rest)? } else { 0 } {
                width @ ..FLAG => (Rows::Gaps { width }, packed_bytes(self.count, width)?),
                coding => {
                    let bytes = usize::from(coding & !FLAG) + 1;
                    (Rows::Bitmap { bytes }, bytes)
                }
            };
            self.rows_at = self.bytes.len() - rest.len();
            self.fields_at = self.rows_at + size;
            (size <= rest.len()).then_some(())
        };
        parse().ok_or_else(malformed)
    }

    /// The same in a minimal index. A directory tells the least row that the block may hold, and
    /// its last.
    pub(super) fn parse_minimal_rows(&mut self, start: u32, last: Option<u32>) -> Result<()> {
        (self.has_rows, self.is_parsed) = (false, false);
        let mut parse = || {
            let rest = &mut &*self.bytes;
            let head = byte(rest)?;
            self.count = usize::from(head & !FLAG) + 1;
            self.first_row = varint::take_u32(rest)?
                .checked_add(start)
                .filter(|&row| row < self.segment_rows)?;
            let least_last = self.first_row.checked_add(self.count as u32 - 1)?;
            self.coding = match last {
                _ if head & FLAG != 0 => {
                    let bytes = usize::from(byte(rest)? & !FLAG) + 1;
                    (bytes <= rest.len()).then_some(Rows::Bitmap { bytes })?
                }
                _ if self.count == 1 => Rows::Interpolated { last: least_last },
                Some(last) => (last >= least_last).then_some(Rows::Interpolated { last })?,
                None => {
                    Rows::Interpolated { last: least_last.checked_add(varint::take_u32(rest)?)? }
                }
            };
            self.rows_at = self.bytes.len() - rest.len();
            Some(())
        };
        parse().ok_or_else(malformed)
    }

    /// Reads where the counts, lengths and places are.
    #[inline]
    pub(super) fn parse_rest(&mut self) -> Result<()> {
        if self.is_parsed {
            return Ok(());
        }
        self.place_ends.clear();
        self.fields.clear();
        let mut parse = || {
            if self.is_minimal {
                self.fields.push((0, Packed { at: 0, width: 0, least: 1 }));
                return Some(());
            }
            let bytes = &*self.bytes;
            let rest = &mut bytes.get(self.fields_at..)?;
            let packed = |rest: &mut &[u8], width: u8, least: u32| {
                let at = bytes.len() - rest.len();
                rest.split_off(..packed_bytes(self.count, width)?).map(|_| Packed {
                    at,
                    width,
                    least,
                })
            };
            for _ in 0..byte(rest)? {
                let (field, width) = (byte(rest)?, byte(rest)?);
                self.fields.push((field, packed(rest, width & !FLAG, (width >> 7).into())?));
            }
            self.lengths = None;
            if bytes[0] & FLAG != 0 {
                let (least, width) = (varint::take_u32(rest)?, byte(rest)?);
                self.lengths = Some(packed(rest, width, least)?);
            }
            self.places_at = bytes.len() - rest.len();
            Some(())
        };
        parse().ok_or_else(malformed)?;
        self.is_parsed = true;
        Ok(())
    }

    #[inline]
    fn data(&self, packed: Packed) -> &[u8] {
        &self.bytes.padded()[packed.at..]
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn first_row(&self) -> u32 {
        self.first_row
    }

    /// The rows, ascending.
    #[inline]
    pub fn rows(&mut self) -> Result<&[u32]> {
        if !self.has_rows {
            self.decode_rows()?;
        }
        Ok(&self.rows[..self.count])
    }

    /// The rows as a bitmap from the first, if they are stored so.
    pub fn bitmap(&self) -> Option<&[u8]> {
        let Rows::Bitmap { bytes } = self.coding else { return None };
        Some(&self.bytes[self.rows_at..][..bytes])
    }

    fn decode_rows(&mut self) -> Result<()> {
        let (data, count) = (&self.bytes.padded()[self.rows_at..], self.count);
        let mut may_wrap = false;
        match self.coding {
            Rows::Bitmap { bytes } => {
                self.rows[count - 1] = u32::MAX;
                simd::expand_bitmap(&data[..bytes], self.first_row, &mut self.rows);
            }
            Rows::Interpolated { last } => {
                (self.rows[0], self.rows[count - 1]) = (self.first_row, last);
                interpolative::decode(data, &mut 0, &mut self.rows[..count]);
            }
            Rows::Gaps { width } => {
                simd::unpack_totals(
                    data,
                    width,
                    1,
                    self.first_row.wrapping_sub(1),
                    count,
                    &mut self.rows,
                );
                may_wrap = width > 23;
            }
        }
        if count < BLOCK {
            self.rows[count..].fill(u32::MAX);
        }
        if self.rows[count - 1] >= self.segment_rows || (may_wrap && !self.rows.is_sorted()) {
            return Err(Error::damaged("a block names rows that its segment lacks"));
        }
        self.has_rows = true;
        Ok(())
    }

    /// See [`simd::find_in_rows`].
    #[inline]
    pub(super) fn find(
        &mut self,
        wanted: &[u32],
        last: u32,
        hits: &mut Lanes<Hit>,
    ) -> Result<(usize, usize)> {
        if let Rows::Bitmap { bytes } = self.coding {
            let bitmap = &self.bytes.padded()[self.rows_at..];
            return Ok(simd::find_in_bitmap(bitmap, bytes, self.first_row, wanted, last, hits));
        }
        self.rows()?;
        Ok(simd::find_in_rows(&self.rows, wanted, last, hits))
    }

    /// The fields that hold the term in any of these rows. Their indexes here are *columns*.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = u8> + use<'_> {
        self.fields.iter().map(|(field, _)| *field)
    }

    pub fn columns(&self) -> usize {
        self.fields.len()
    }

    pub fn field(&self, column: usize) -> u8 {
        self.fields[column].0
    }

    /// Each row's count of the term in one field.
    #[inline]
    pub fn counts(&self, column: usize, out: &mut Lanes<u32>) {
        let packed = self.fields[column].1;
        simd::unpack(self.data(packed), packed.width, packed.least, self.count, out);
    }

    /// Reads one row's count in one field by its slot.
    #[inline]
    pub fn count_reader(&self, column: usize) -> impl Fn(usize) -> u32 {
        let packed = self.fields[column].1;
        let data = self.data(packed);
        move |slot| (get_packed(data, packed.width, slot) as u32).wrapping_add(packed.least)
    }

    /// Each row's length in units. False if the block does not carry them.
    #[inline]
    pub fn lengths(&self, out: &mut Lanes<u32>) -> bool {
        self.lengths
            .map(|packed| {
                simd::unpack(self.data(packed), packed.width, packed.least, self.count, out)
            })
            .is_some()
    }

    /// Visits the places of the term in one field of one row.
    #[inline]
    pub fn places(
        &mut self,
        column: usize,
        slot: usize,
        mut visit: impl FnMut(Place),
    ) -> Result<()> {
        if self.place_ends.is_empty() {
            self.locate_places().ok_or_else(malformed)?;
        }
        let (first, ends) = &self.place_ends[column];
        let start = slot.checked_sub(1).map_or(*first, |before| ends[before]);
        let form_bits = self.form_bits;
        self.places.for_range(start.into()..ends[slot].into(), |place| {
            let form = (place & !(u64::MAX << form_bits)) as u32;
            visit(Place { position: (place >> form_bits) as u32, form });
        })
    }

    /// Each row's count in one field of just those of the term's forms that are true in `forms`.
    pub fn counts_of_forms(
        &mut self,
        column: usize,
        forms: &[bool],
        out: &mut Lanes<u32>,
    ) -> Result<()> {
        if self.place_ends.is_empty() {
            self.locate_places().ok_or_else(malformed)?;
        }
        let ((first, ends), mask) = (&self.place_ends[column], !(u64::MAX << self.form_bits));
        let counts = |place: u64| u32::from(forms.get((place & mask) as usize) == Some(&true));
        // Running totals for a stretch of places at a time, so that no branch depends on a row.
        let (mut totals, mut start, mut slot, mut total, mut before) =
            ([0; 256], *first, 0, 0u32, 0);
        while slot < self.count {
            let (end, mut at) = (ends[self.count - 1].min(start.saturating_add(255)), 0u8);
            totals[0] = total;
            self.places.for_range(start.into()..end.into(), |place| {
                (at, total) = (at.wrapping_add(1), total + counts(place));
                totals[usize::from(at)] = total;
            })?;
            while slot < self.count && ends[slot] <= end {
                let reached = totals[usize::from(ends[slot].wrapping_sub(start) as u8)];
                out[slot] = reached.wrapping_sub(std::mem::replace(&mut before, reached));
                slot += 1;
            }
            if slot < self.count && end <= start {
                return Err(malformed());
            }
            start = end;
        }
        Ok(())
    }

    fn locate_places(&mut self) -> Option<()> {
        if !self.is_minimal {
            let rest = &mut self.bytes.get(self.places_at..)?;
            self.places.reset(Column { address: varint::take(rest)?, width: byte(rest)? });
            self.form_bits = byte(rest).filter(|&bits| bits <= 32)?;
        }
        let mut first = 0;
        for &(_, packed) in &self.fields {
            let (_, ends) = self.place_ends.push_mut((first, [0; BLOCK + 8]));
            simd::unpack_totals(
                &self.bytes.padded()[packed.at..],
                packed.width,
                packed.least,
                first,
                self.count,
                ends,
            );
            first = ends[self.count - 1];
        }
        Some(())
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
