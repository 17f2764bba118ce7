//! Each row's value other than NULL at one path of a JSON field, as a field of its own has it in a column.
//!
//! A stored row lists the values of all its paths together, so finding one of them takes a search.
//! This column is therefore worked out from the path's rows, and kept in the cache.

use std::rc::Rc;

use super::SegmentReader;
use super::values::{GATHERED, ValuesReader};
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::simd::{self, width_of};
use crate::schema::definition::ValueField;
use crate::storage::file::{Bytes, DerivedKey};
use crate::{Error, Result};

/// A column is made only for a reader of at least one in this many of the segment's rows. Searching
/// that many takes a quarter of the time that making it does.
const LEAST_SHARE: u64 = 64;
/// A column takes at most one part in this many of the cache.
const CACHE_SHARE: usize = 8;
/// At most the memory that making a column takes for each row.
const MAKING_BYTES: usize = 16;

pub(crate) struct PathColumn {
    /// For each row, its ordinal plus one, or 0 if it has no value.
    packed: Rc<Bytes>,
    width: u8,
}

impl PathColumn {
    /// The column of `field`, for a reader of about `wanted` rows. `None` if the field is no path, if
    /// a row has several values there, or if making it would not pay.
    pub fn open(
        segment: &SegmentReader<'_>,
        (field, values): (ValueField, &mut ValuesReader<'_>),
        wanted: u64,
        effort: &Effort<'_>,
    ) -> Result<Option<Self>> {
        let Some(stored) = values.dictionary.ordinals_of_path().filter(|stored| !stored.is_empty())
        else {
            return Ok(None);
        };
        let key = DerivedKey::new(segment.meta.id(), ("path", field.number, stored.start));
        let (rows, width) = (segment.rows() as usize, width_of(values.dictionary.len().into()));
        // The kernels count bits in 32-bit numbers.
        let bits = rows as u64 * u64::from(width);
        let fits = bits < 1 << 31
            && (bits / 8) as usize <= segment.cache.capacity() / CACHE_SHARE
            && rows.saturating_mul(2 * MAKING_BYTES)
                <= budget::limit().saturating_sub(budget::used());
        let packed = match segment.cache.derived::<Bytes>(key) {
            Some(packed) => packed,
            None if wanted < rows as u64 / LEAST_SHARE || !fits => return Ok(None),
            None => {
                let mut packed = Vec::new();
                simd::pack(&mut packed, width, &by_row(values, rows, effort)?, u64::from);
                let bytes = packed.len();
                segment.cache.keep_derived(key, Bytes::pad(packed), bytes)
            }
        };
        Ok((!packed.is_empty()).then_some(Self { packed, width }))
    }

    /// Visits the ordinal of each of the `rows` that has a value.
    #[inline]
    pub fn for_each_ordinal(&self, rows: &[u32], mut visit: impl FnMut(u32)) {
        let mut numbers = [0; GATHERED];
        for rows in rows.chunks(GATHERED) {
            simd::gather(self.packed.padded(), self.width, 0, rows, &mut numbers);
            numbers[..rows.len()]
                .iter()
                .filter_map(|number| number.checked_sub(1))
                .for_each(&mut visit);
        }
    }
}

/// The numbers of the column, or none if a row has several values.
fn by_row(values: &mut ValuesReader<'_>, rows: usize, effort: &Effort<'_>) -> Result<Vec<u32>> {
    budget::claim(rows * MAKING_BYTES)?;
    let (mut numbers, mut cursor) = (vec![0; rows], values.dictionary.cursor());
    let (mut replaced, mut is_damaged) = (0, false);
    for ordinal in values.first_value()?..values.dictionary.len() {
        let value = cursor.move_to(ordinal)?.value()?;
        effort.spend(3 + value.rows() as usize / 4)?;
        values.rows.for_range(value.entries, |row| match numbers.get_mut(row as usize) {
            Some(number) => replaced |= std::mem::replace(number, ordinal + 1),
            None => is_damaged = true,
        })?;
        if is_damaged {
            return Err(Error::damaged("a value names a row that its segment lacks"));
        } else if replaced != 0 {
            return Ok(Vec::new());
        }
    }
    Ok(numbers)
}
