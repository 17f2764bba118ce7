//! A set of a segment's rows, as a bitmap. Operations on whole sets take time in proportion to the
//! segment's size, however few rows they hold.

use crate::common::simd::BLOCK;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RowSet {
    words: Vec<u64>,
}

impl RowSet {
    /// An empty set with room for rows below `rows`. Others are never members.
    pub fn new(rows: u32) -> Self {
        Self { words: vec![0; rows.div_ceil(64) as usize] }
    }

    pub fn full(rows: u32) -> Self {
        Self::of_words(Vec::new(), rows)
    }

    /// The rows below `rows` whose bits are set in `words`. If `words` is too short, the missing
    /// bits count as set.
    pub fn of_words(mut words: Vec<u64>, rows: u32) -> Self {
        words.resize(rows.div_ceil(64) as usize, u64::MAX);
        if let Some(last) = words.get_mut(rows as usize / 64) {
            *last &= (1 << (rows % 64)) - 1;
        }
        Self { words }
    }

    /// Without any row from `rows` on, which damaged data may have named.
    pub fn below(mut self, rows: u32) -> Self {
        self.words.resize(rows.div_ceil(64) as usize, 0);
        Self::of_words(self.words, rows)
    }

    /// A bit for each row.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.words.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        if let Some(word) = self.words.get_mut(row as usize / 64) {
            *word |= 1 << (row % 64);
        }
    }

    #[inline]
    pub fn insert_all(&mut self, rows: &[u32]) {
        insert_all(&mut self.words, rows);
    }

    /// Inserts `first` plus the index of each bit set in `bitmap`.
    pub fn insert_bitmap(&mut self, first: u32, bitmap: &[u8]) {
        let mut carried = 0u128;
        let mut words = self.words.iter_mut().skip(first as usize / 64);
        let (whole, rest) = bitmap.as_chunks();
        let last = rest.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        for (bits, word) in
            whole.iter().map(|part| u64::from_le_bytes(*part)).chain([last]).zip(&mut words)
        {
            carried = carried >> 64 | u128::from(bits) << (first % 64);
            *word |= carried as u64;
        }
        if let Some(word) = words.next() {
            *word |= (carried >> 64) as u64;
        }
    }

    pub fn clear(&mut self) {
        self.words.fill(0);
    }

    pub fn insert_set(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    /// Keeps the rows that `other`, a set of as many, has too.
    pub fn retain_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    /// Keeps each row for which `other` has the row `distance` further on.
    pub fn retain_followed(&mut self, other: &Self, distance: u32) {
        let later = other.words.get(distance as usize / 64..).unwrap_or_default();
        let word_at = |at: usize| u128::from(later.get(at).copied().unwrap_or(0));
        for (at, word) in self.words.iter_mut().enumerate() {
            *word &= ((word_at(at + 1) << 64 | word_at(at)) >> (distance % 64)) as u64;
        }
    }

    /// Counts the rows, by scanning the bitmap.
    pub fn len(&self) -> u64 {
        self.count_common(self)
    }

    pub fn count_common(&self, other: &Self) -> u64 {
        count_common(&self.words, &other.words)
    }

    /// Overwrites `rows` with the next members, starting at the 64-bit word `word`, and advances
    /// `word` past them. It gives from `enough` to `enough + 64` rows, or fewer at the end.
    pub fn next_rows(&self, word: &mut usize, enough: usize, rows: &mut Vec<u32>) {
        rows.resize(enough + 64, 0);
        let (words, found) = list_bits(&self.words[*word..], *word as u32 * 64, rows);
        *word += words;
        rows.truncate(found);
    }

    /// Empties the set into `rows`, ascending, and returns their number. `rows` must have room for
    /// them and 64 more.
    pub fn drain_into(&mut self, rows: &mut [u32]) -> usize {
        let (_, found) = list_bits(&self.words, 0, rows);
        self.words.fill(0);
        found
    }

    /// The rows in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        let (mut words, mut bits, mut base) = ((0u32..).zip(&self.words), 0u64, 0);
        std::iter::from_fn(move || {
            while bits == 0 {
                let (index, word) = words.next()?;
                (bits, base) = (*word, index * 64);
            }
            let row = base + bits.trailing_zeros();
            bits &= bits - 1;
            Some(row)
        })
    }
}

#[multiversion::multiversion(targets("x86_64+bmi2"))]
fn insert_all(words: &mut [u64], rows: &[u32]) {
    let mut insert = |row: u32| {
        if let Some(word) = words.get_mut(row as usize / 64) {
            *word |= 1 << (row % 64);
        }
    };
    // Neighbouring rows often share a word, and each update would wait for the one before it. So
    // the rows of a block are taken in strides.
    let (blocks, rest) = rows.as_chunks::<BLOCK>();
    for block in blocks {
        for first in 0..BLOCK / 8 {
            (0..8).for_each(|eighth| insert(block[first + eighth * BLOCK / 8]));
        }
    }
    rest.iter().copied().for_each(insert);
}

#[multiversion::multiversion(targets("x86_64+avx2+popcnt"))]
fn count_common(words: &[u64], others: &[u64]) -> u64 {
    words.iter().zip(others).map(|(word, other)| u64::from((word & other).count_ones())).sum()
}

/// Writes `first` plus the index of each set bit to `rows`, a word at a time, while there is room
/// for 64 more. Returns how many words it read and how many rows it wrote.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+popcnt"))]
pub(crate) fn list_bits(words: &[u64], first: u32, rows: &mut [u32]) -> (usize, usize) {
    let mut found = 0;
    for (at, &word) in words.iter().enumerate() {
        let Some(room) = rows[found..].first_chunk_mut::<64>() else { return (at, found) };
        let (mut bits, base) = (word, first + at as u32 * 64);
        // Writing past the last bit costs less than a branch that cannot be predicted.
        for group in room.as_chunks_mut::<4>().0 {
            for row in group {
                *row = base.wrapping_add(bits.trailing_zeros());
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
        found += word.count_ones() as usize;
    }
    (words.len(), found)
}

/// Keeps the items whose mark is true.
pub(crate) fn retain_marked<T: Copy>(items: &mut Vec<T>, marks: &[bool]) {
    let mut kept = 0;
    for (at, &is_marked) in marks.iter().enumerate() {
        items[kept] = items[at];
        kept += usize::from(is_marked);
    }
    items.truncate(kept);
}
