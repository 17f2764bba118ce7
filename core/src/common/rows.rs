//! A set of a segment's rows, as a bitmap. It has *room* for a range of rows, and others are never
//! members. Operations on whole sets take time in proportion to that room, however few rows they hold.

use std::ops::Range;

use crate::common::simd::BLOCK;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RowSet {
    /// How many words there would be before `words`, if the room started at row 0.
    skipped: usize,
    words: Vec<u64>,
}

impl RowSet {
    /// An empty set with room for rows below `rows`.
    pub fn new(rows: u32) -> Self {
        Self::within(0..rows)
    }

    /// An empty set with room for these rows, and for those that share a word with them.
    pub fn within(rows: Range<u32>) -> Self {
        let skipped = rows.start as usize / 64;
        Self { skipped, words: vec![0; (rows.end.div_ceil(64) as usize).saturating_sub(skipped)] }
    }

    pub fn full(rows: u32) -> Self {
        Self::of_range(0..rows)
    }

    pub fn of_range(rows: Range<u32>) -> Self {
        let mut set = Self::within(rows.clone());
        set.words.fill(u64::MAX);
        set.cut_to(rows)
    }

    /// The rows below `rows` whose bits are set in `words`. If `words` is too short, the missing
    /// bits count as set.
    pub fn of_words(mut words: Vec<u64>, rows: u32) -> Self {
        words.resize(rows.div_ceil(64) as usize, u64::MAX);
        Self { skipped: 0, words }.cut_to(0..rows)
    }

    /// Clears the bits of the first and the last word that lie outside `rows`.
    fn cut_to(mut self, rows: Range<u32>) -> Self {
        if let Some(first) = self.words.first_mut() {
            *first &= u64::MAX << (rows.start % 64);
        }
        if let Some(last) = self.words.get_mut((rows.end as usize / 64).wrapping_sub(self.skipped))
        {
            *last &= (1 << (rows.end % 64)) - 1;
        }
        self
    }

    /// A bit for each row of its room.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The first row of its room, which is a multiple of 64.
    pub fn first_row(&self) -> u32 {
        self.skipped as u32 * 64
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        let word = self.words.get((row as usize / 64).wrapping_sub(self.skipped));
        word.is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        if let Some(word) = self.words.get_mut((row as usize / 64).wrapping_sub(self.skipped)) {
            *word |= 1 << (row % 64);
        }
    }

    #[inline]
    pub fn insert_all(&mut self, rows: &[u32]) {
        insert_all(&mut self.words, self.skipped, rows);
    }

    /// Inserts `first` plus the index of each bit set in `bitmap`.
    pub fn insert_bitmap(&mut self, first: u32, bitmap: &[u8]) {
        let Some(start) = (first as usize / 64).checked_sub(self.skipped) else {
            let is_set = |bit: &u32| bitmap[*bit as usize / 8] >> (bit % 8) & 1 == 1;
            let bits = (0..8 * bitmap.len() as u32).filter(is_set);
            return bits.for_each(|bit| self.insert(first + bit));
        };
        let (mut words, mut carried) = (self.words.iter_mut().skip(start), 0u128);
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

    /// The indexes in each set of the words that both have.
    fn overlap(&self, other: &Self) -> (Range<usize>, Range<usize>) {
        let start = self.skipped.max(other.skipped);
        let end = (self.skipped + self.words.len()).min(other.skipped + other.words.len());
        let own =
            |set: &Self| if start < end { start - set.skipped..end - set.skipped } else { 0..0 };
        (own(self), own(other))
    }

    /// Changes each word that `other` has too, and returns where those are.
    #[inline]
    fn combine(&mut self, other: &Self, change: impl Fn(u64, u64) -> u64) -> Range<usize> {
        let (own, others) = self.overlap(other);
        let pairs = self.words[own.clone()].iter_mut().zip(&other.words[others]);
        pairs.for_each(|(word, &other)| *word = change(*word, other));
        own
    }

    pub fn insert_set(&mut self, other: &Self) {
        self.combine(other, |own, other| own | other);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.combine(other, |own, other| own & !other);
    }

    /// Keeps the rows that `other` has too.
    pub fn retain_all(&mut self, other: &Self) {
        let shared = self.combine(other, |own, other| own & other);
        self.words[..shared.start].fill(0);
        self.words[shared.end..].fill(0);
    }

    /// Keeps each row for which `other` has the row `distance` further on.
    pub fn retain_followed(&mut self, other: &Self, distance: u32) {
        debug_assert_eq!(self.skipped, other.skipped);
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
        let (own, others) = self.overlap(other);
        count_common(&self.words[own], &other.words[others])
    }

    /// Overwrites `rows` with the next members, starting at the 64-bit word `word`, and advances
    /// `word` past them. It gives from `enough` to `enough + 64` rows, or fewer at the end.
    pub fn next_rows(&self, word: &mut usize, enough: usize, rows: &mut Vec<u32>) {
        rows.resize(enough + 64, 0);
        let (words, found) =
            list_bits(&self.words[*word..], self.first_row() + *word as u32 * 64, rows);
        *word += words;
        rows.truncate(found);
    }

    /// Empties the set into `rows`, ascending, and returns their number. `rows` must have room for
    /// them and 64 more.
    pub fn drain_into(&mut self, rows: &mut [u32]) -> usize {
        let (_, found) = list_bits(&self.words, self.first_row(), rows);
        self.words.fill(0);
        found
    }

    /// The rows in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        let (mut words, mut bits, mut base) = ((self.skipped as u32..).zip(&self.words), 0u64, 0);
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
fn insert_all(words: &mut [u64], skipped: usize, rows: &[u32]) {
    let mut insert = |row: u32| {
        if let Some(word) = words.get_mut((row as usize / 64).wrapping_sub(skipped)) {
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sets_with_different_room_combine_as_plain_sets_do() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let [(a, plain_a), (b, plain_b)] = [(); 2].map(|()| {
                let start = random.u32(..400);
                let rows = start..start + random.u32(..300);
                assert!(RowSet::of_range(rows.clone()).iter().eq(rows.clone()));
                let (mut set, first) = (RowSet::within(rows.clone()), random.u32(..500));
                let bitmap: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
                set.insert_bitmap(first, &bitmap);
                set.retain_all(&RowSet::of_range(rows.clone()));
                let is_set = |bit: u32| {
                    bitmap.get(bit as usize / 8).is_some_and(|own| own >> (bit % 8) & 1 == 1)
                };
                let plain: BTreeSet<u32> =
                    rows.filter(|&row| row >= first && is_set(row - first)).collect();
                assert!(set.iter().eq(plain.iter().copied()));
                (set, plain)
            });
            assert_eq!(a.count_common(&b), plain_a.intersection(&plain_b).count() as u64);
            let (mut both, mut only, mut either) = (a.clone(), a.clone(), RowSet::new(700));
            both.retain_all(&b);
            only.remove_all(&b);
            [&a, &b].into_iter().for_each(|set| either.insert_set(set));
            assert!(both.iter().eq(&plain_a & &plain_b));
            assert!(only.iter().eq(&plain_a - &plain_b));
            assert!(either.iter().eq(&plain_a | &plain_b));
        }
    }
}
