//! Up to 128 postings of one term. A block never crosses a chunk.
//!
//! ```text
//! u8      postings − 1, plus 0x80 if the block carries its rows' lengths
//! varint  first row
//! u8      if more than one posting: the width of the gaps, or 0x80 + (bytes of a bitmap − 1)
//! u8      fields that hold the term; for each: u8 field, u8 width plus 0x80 if stored less one
//! varint  if it carries lengths: the least, then u8 width
//! varint  address of the places, u8 their width, u8 how many low bits are the form
//! packed  rows: each gap less one (the first is 0), or a bitmap that starts at the first row
//! packed  for each of those fields, each row's count of the term
//! packed  lengths, less the least
//! ```
//!
//! The places are a column in the positions file: field by field, row by row, in order of
//! position. Each is a position, and below it the form: which of the term's words stood there.

use smallvec::SmallVec;

use crate::simd::{self, BLOCK, Lanes};
use crate::store::column::{Column, ColumnReader, get_packed};
use crate::store::{Bytes, FileReader, varint};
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
}

/// The block that a cursor is on. Each part is decoded when first asked for.
pub(crate) struct Block<'a> {
    bytes: Bytes,
    count: usize,
    first_row: u32,
    segment_rows: u32,
    coding: Rows,
    rows_at: usize,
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
    pub(super) fn new(positions: FileReader<'a>, segment_rows: u32, bytes: Bytes) -> Self {
        Self {
            bytes,
            count: 0,
            first_row: 0,
            segment_rows,
            coding: Rows::Gaps { width: 0 },
            rows_at: 0,
            fields: SmallVec::new(),
            lengths: None,
            places: ColumnReader::new(positions, Column::default()),
            form_bits: 0,
            rows: [0; BLOCK + 8],
            has_rows: false,
            place_ends: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn load(&mut self, bytes: Bytes) -> Result<()> {
        self.has_rows = false;
        self.place_ends.clear();
        self.fields.clear();
        self.parse(&bytes).ok_or_else(|| Error::damaged("a malformed block"))?;
        self.bytes = bytes;
        Ok(())
    }

    #[inline]
    fn parse(&mut self, bytes: &[u8]) -> Option<()> {
        let rest = &mut &*bytes;
        let byte = |rest: &mut &[u8]| rest.split_off_first().copied();
        let head = byte(rest)?;
        self.count = usize::from(head & !FLAG) + 1;
        self.first_row = varint::take_u32(rest).filter(|&row| row < self.segment_rows)?;
        let count = self.count;
        let size = |width: u8| (width <= 32).then(|| (count * usize::from(width)).div_ceil(8));
        let mut at;
        (self.coding, at) = match if count > 1 { byte(rest)? } else { 0 } {
            width @ ..FLAG => (Rows::Gaps { width }, size(width)?),
            coding => {
                let bytes = usize::from(coding & !FLAG) + 1;
                (Rows::Bitmap { bytes }, bytes)
            }
        };
        let mut packed = |width: u8, least: u32| {
            let start = at;
            at += size(width)?;
            Some(Packed { at: start, width, least })
        };
        for _ in 0..byte(rest)? {
            let (field, width) = (byte(rest)?, byte(rest)?);
            self.fields.push((field, packed(width & !FLAG, (width >> 7).into())?));
        }
        self.lengths = None;
        if head & FLAG != 0 {
            let least = varint::take_u32(rest)?;
            self.lengths = Some(packed(byte(rest)?, least)?);
        }
        self.places.reset(Column { address: varint::take(rest)?, width: byte(rest)? });
        self.form_bits = byte(rest).filter(|&bits| bits <= 32)?;
        self.rows_at = bytes.len() - rest.len();
        (at <= rest.len()).then_some(())
    }

    #[inline]
    fn data(&self, packed: Packed) -> &[u8] {
        &self.bytes.padded()[self.rows_at + packed.at..]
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
        self.rows[count..].fill(u32::MAX);
        if self.rows[count - 1] >= self.segment_rows || (may_wrap && !self.rows.is_sorted()) {
            return Err(Error::damaged("a block names rows that its segment lacks"));
        }
        self.has_rows = true;
        Ok(())
    }

    /// Sets `slots[i]` to the slot of `wanted[i]`, or to [`simd::MISSING`].
    #[inline]
    pub fn find(&mut self, wanted: &[u32], slots: &mut [u32]) -> Result<()> {
        if let Rows::Bitmap { bytes } = self.coding {
            simd::find_in_bitmap(
                &self.bytes.padded()[self.rows_at..],
                bytes,
                self.first_row,
                wanted,
                slots,
            );
        } else {
            self.rows()?;
            simd::find_in_rows(&self.rows, wanted, slots);
        }
        Ok(())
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
            self.locate_places();
        }
        let (first, ends) = &self.place_ends[column];
        let start = slot.checked_sub(1).map_or(*first, |before| ends[before]);
        let form_bits = self.form_bits;
        self.places.for_range(start.into()..ends[slot].into(), |place| {
            let form = (place & !(u64::MAX << form_bits)) as u32;
            visit(Place { position: (place >> form_bits) as u32, form });
        })
    }

    /// Each row's count in one field of just these forms of the term.
    pub fn counts_of_forms(
        &mut self,
        column: usize,
        forms: &[u32],
        out: &mut Lanes<u32>,
    ) -> Result<()> {
        for (slot, count) in out[..self.count].iter_mut().enumerate() {
            *count = 0;
            self.places(column, slot, |place| *count += u32::from(forms.contains(&place.form)))?;
        }
        Ok(())
    }

    fn locate_places(&mut self) {
        let mut first = 0;
        for &(_, packed) in &self.fields {
            let data = &self.bytes.padded()[self.rows_at + packed.at..];
            let (_, ends) = self.place_ends.push_mut((first, [0; BLOCK + 8]));
            simd::unpack_totals(data, packed.width, packed.least, first, self.count, ends);
            first = ends[self.count - 1];
        }
    }
}
