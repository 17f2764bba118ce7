//! A column: integers of one bit width, packed from the lowest bit up, with random access by index.
//! No value crosses a chunk, so reading one touches exactly one chunk.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Bytes, CHUNK_DATA, FileReader, FileWriter};
use crate::common::remote::{IS_REMOTE, side_by_side};
use crate::common::simd::{PADDING, Packed, get_packed, pack, width_of};
pub(crate) use crate::storage::records::Column;
use crate::{Error, Result};

/// Widths that [`get_packed`] cannot load in one word are rounded up to whole words.
fn storable(width: u8) -> u8 {
    if width > 57 { 64 } else { width }
}

/// Appends a whole column to `file`. Every value must fit `width` bits. It gives the same bytes as
/// [`ColumnWriter`], faster.
pub(crate) fn append(file: &mut FileWriter, width: u8, mut values: &[u64]) -> Column {
    let column = Column { address: file.address(), width: storable(width) };
    while column.width > 0 && !values.is_empty() {
        let fitting = file.room() * 8 / usize::from(column.width);
        let (now, later) = values.split_at(fitting.min(values.len()));
        match fitting {
            0 => file.buffer.resize(file.buffer.len() + file.room(), 0),
            _ => pack(&mut file.buffer, column.width, now, |value| value),
        }
        if !later.is_empty() {
            file.end_chunk();
        }
        values = later;
    }
    column
}

/// Writes a column a value at a time. Nothing else may append to its file meanwhile.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ColumnWriter {
    column: Column,
    /// Bits in use in the last byte of the file, or 0 if it is full.
    used_bits: u8,
    /// How many values have been pushed.
    pub len: u64,
}

impl ColumnWriter {
    /// Starts a column at the end of `file`, for values of at most `max`.
    pub fn new(file: &FileWriter, max: u64) -> Self {
        let column = Column { address: file.address(), width: storable(width_of(max)) };
        Self { column, used_bits: 0, len: 0 }
    }

    pub fn push(&mut self, file: &mut FileWriter, value: u64) {
        let width = usize::from(self.column.width);
        let spare_bits = usize::from(8 - self.used_bits) % 8;
        let in_new_chunk = file.room() == CHUNK_DATA && spare_bits == 0;
        if !in_new_chunk && spare_bits + file.room() % CHUNK_DATA * 8 < width {
            file.end_chunk();
            self.used_bits = 0;
        }
        let mut bits = u128::from(value) << self.used_bits;
        if self.used_bits > 0 {
            bits |= u128::from(file.buffer.pop().unwrap_or_default());
        }
        let total = usize::from(self.used_bits) + width;
        file.buffer.extend_from_slice(&bits.to_le_bytes()[..total.div_ceil(8)]);
        self.used_bits = (total % 8) as u8;
        self.len += 1;
    }

    pub fn column(&self) -> Column {
        self.column
    }
}

/// Reads a column at any index. It holds on to one chunk, so an index near the previous one costs
/// no cache lookup. Indexes are not checked against the column's length.
pub(crate) struct ColumnReader<'a> {
    file: FileReader<'a>,
    column: Column,
    /// The part of the column in the current chunk, with its address. It holds the values at
    /// `first..first + count`.
    bytes: Option<(u64, Bytes)>,
    first: u64,
    count: u64,
}

impl<'a> ColumnReader<'a> {
    pub fn new(file: FileReader<'a>, column: Column) -> Self {
        Self { file, column, bytes: None, first: 0, count: 0 }
    }

    /// Switches to another column of the same file, keeping the current chunk.
    pub fn reset(&mut self, column: Column) {
        (self.column, self.count) = (column, 0);
    }

    /// Starts to load the first values of another column of the same file.
    #[inline]
    pub fn prefetch(&self, address: u64) {
        self.file.prefetch(address, self.bytes.as_ref().map(|(own, bytes)| (*own, bytes)));
    }

    #[inline]
    pub fn get(&mut self, index: u64) -> Result<u64> {
        let width = self.column.width;
        let (padded, first, _) = self.part(index)?;
        let index = (index - first) as usize;
        Ok(match width {
            64 => get_packed(padded, 32, 2 * index) | get_packed(padded, 32, 2 * index + 1) << 32,
            _ => get_packed(padded, width, index),
        })
    }

    /// The first of some `indexes`, whose values ascend, that has at least `value`; or their end.
    pub fn lower_bound(&mut self, indexes: Range<u64>, value: u64) -> Result<u64> {
        let Range { start: mut low, end: mut high } = indexes;
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle)? < value {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// Visits the values at a range of indexes. For widths up to 57.
    #[inline]
    pub fn for_range(&mut self, mut range: Range<u64>, mut visit: impl FnMut(u64)) -> Result<()> {
        let width = self.column.width.min(57);
        while !range.is_empty() {
            let (padded, first, count) = self.part(range.start)?;
            let end = range.end.min(first.saturating_add(count));
            (range.start..end)
                .for_each(|index| visit(get_packed(padded, width, (index - first) as usize)));
            range.start = end;
        }
        Ok(())
    }

    /// Sets `values[i]` to the value at the index `ascending[i]`, with one SIMD call for each
    /// chunk. For widths up to 32.
    pub fn gather(&mut self, ascending: &[u32], values: &mut [u32]) -> Result<()> {
        let width = self.column.width.min(32);
        if IS_REMOTE {
            side_by_side(ascending, |&index| self.part(index.into()).map(drop))?;
        }
        let mut done = 0;
        while let Some(&index) = ascending.get(done) {
            let (padded, first, count) = self.part(index.into())?;
            let rest = &ascending[done..];
            let held = |&index: &u32| u64::from(index) < first + count;
            let here =
                if rest.last().is_some_and(held) { rest.len() } else { rest.partition_point(held) };
            let here = here.max(1);
            crate::common::simd::gather(
                padded,
                width,
                first as u32,
                &rest[..here],
                &mut values[done..],
            );
            done += here;
        }
        Ok(())
    }

    /// Gives SIMD kernels direct access to `range`: the packed values of the chunk that holds it,
    /// and the index of the first of those. `None` if the range is empty or crosses a chunk, or if
    /// the width is not from 1 to 32.
    #[inline]
    pub fn packed(&mut self, range: Range<u32>) -> Result<Option<(Packed<'_>, u32)>> {
        let width = self.column.width;
        if range.is_empty() || !(1..=32).contains(&width) {
            return Ok(None);
        }
        let (padded, first, count) = self.part(range.start.into())?;
        // A file's last chunk may be short.
        let stored = (padded.len() - PADDING) as u64 * 8 / u64::from(width);
        let is_whole = u64::from(range.end) <= first + count.min(stored);
        Ok(is_whole.then_some((Packed { padded, width, least: 0 }, first as u32)))
    }

    /// Loads the chunk that holds `index`, and returns its packed values, the index of the first,
    /// and how many a chunk can hold from there.
    #[inline]
    fn part(&mut self, index: u64) -> Result<(&[u8], u64, u64)> {
        if index.wrapping_sub(self.first) >= self.count {
            self.load(index)?;
        }
        Ok((
            self.bytes.as_ref().map_or(&[0; PADDING], |(_, bytes)| bytes.padded()),
            self.first,
            self.count,
        ))
    }

    fn load(&mut self, index: u64) -> Result<()> {
        const CHUNK: u64 = CHUNK_DATA as u64;
        let (address, width) = (self.column.address, u64::from(self.column.width));
        if width == 0 {
            (self.bytes, self.first, self.count) = (None, 0, u64::MAX);
            return Ok(());
        }
        if width != u64::from(storable(self.column.width)) || address >= self.file.file.bytes {
            return Err(Error::damaged("a malformed column"));
        }
        let room = CHUNK - address % CHUNK;
        let in_first = u64::from(room as u32 * 8 / width as u32);
        let (address, first, count) = match index.checked_sub(in_first) {
            None => (address, 0, in_first),
            Some(later) => {
                let per_chunk = CHUNK * 8 / width;
                let skipped = later / per_chunk;
                let address = (address + room).saturating_add(skipped.saturating_mul(CHUNK));
                (address, in_first + skipped * per_chunk, per_chunk)
            }
        };
        self.file.follow(address, &mut self.bytes)?;
        (self.first, self.count) = (first, count);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::file::{Cache, MemoryChunks};

    #[test]
    fn both_writers_give_the_same_column_at_any_width_and_offset() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 0..=64u8 {
            let max = u64::MAX.unbounded_shr(64 - u32::from(width));
            let values: Vec<u64> =
                (0..40_000 / (u64::from(width) + 1)).map(|_| random.u64(..=max)).collect();
            let lead = vec![7; [0, 1, 500, CHUNK_DATA - 3, CHUNK_DATA - 1][usize::from(width) % 5]];
            let (chunks, cache) = (MemoryChunks::default(), Cache::default());
            let (mut whole, mut piecewise) =
                (FileWriter::new().unwrap(), FileWriter::new().unwrap());
            whole.append(&lead);
            piecewise.append(&lead);
            let column = append(&mut whole, width, &values);
            let mut writer = ColumnWriter::new(&piecewise, max);
            for &value in &values {
                writer.push(&mut piecewise, value);
                piecewise.spill(&chunks).unwrap();
            }
            assert_eq!(writer.column(), column);
            for mut file in [whole, piecewise] {
                let file = FileReader {
                    file: file.finish(&chunks).unwrap(),
                    chunks: &chunks,
                    cache: &cache,
                };
                let mut reader = ColumnReader::new(file, column);
                for (index, &value) in values.iter().enumerate().rev() {
                    assert_eq!(reader.get(index as u64).unwrap(), value, "width {width}");
                }
            }
        }
    }
}
