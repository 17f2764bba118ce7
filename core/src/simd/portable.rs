//! The kernels in plain Rust: what other processors run, and what the AVX2 ones must equal.

use super::{BLOCK, Hit, Lanes};
use crate::store::column::get_packed;

pub fn unpack(padded: &[u8], width: u8, base: u32, count: usize, out: &mut Lanes<u32>) {
    for (index, value) in out[..count].iter_mut().enumerate() {
        *value = (get_packed(padded, width, index) as u32).wrapping_add(base);
    }
}

pub fn unpack_totals(
    padded: &[u8],
    width: u8,
    least: u32,
    start: u32,
    count: usize,
    out: &mut Lanes<u32>,
) {
    unpack(padded, width, least, count, out);
    let mut total = start;
    for value in &mut out[..count] {
        total = total.wrapping_add(*value);
        *value = total;
    }
}

pub fn expand_bitmap(bitmap: &[u8], first: u32, out: &mut Lanes<u32>) {
    let mut slots = out[..BLOCK].iter_mut();
    for (index, &(mut byte)) in (0u32..).zip(bitmap) {
        while byte != 0 {
            let Some(slot) = slots.next() else { return };
            *slot = first.wrapping_add(index * 8 + byte.trailing_zeros());
            byte &= byte - 1;
        }
    }
}

#[inline]
pub fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]) {
    for (index, value) in indexes.iter().zip(out) {
        *value = get_packed(padded, width, index.wrapping_sub(first) as usize) as u32;
    }
}

/// `slot_of` says whether the block holds a row, and if so where.
#[inline(always)]
pub fn find_each(
    wanted: &[u32],
    last: u32,
    hits: &mut Lanes<Hit>,
    slot_of: impl Fn(u32) -> (bool, u32),
) -> (usize, usize) {
    let (mut looked, mut found) = (0, 0);
    for &row in wanted.iter().take(BLOCK).take_while(|&&row| row <= last) {
        let (is_held, slot) = slot_of(row);
        hits[found % BLOCK] = Hit { wanted: looked as u8, slot: (slot % BLOCK as u32) as u8 };
        found += usize::from(is_held);
        looked += 1;
    }
    (looked, found)
}

pub fn find_in_rows(
    rows: &Lanes<u32>,
    wanted: &[u32],
    last: u32,
    hits: &mut Lanes<Hit>,
) -> (usize, usize) {
    find_each(wanted, last, hits, |row| {
        rows[..BLOCK].binary_search(&row).map_or((false, 0), |slot| (true, slot as u32))
    })
}

#[inline(always)]
pub fn find_in_bitmap(
    padded: &[u8],
    bytes: usize,
    first: u32,
    wanted: &[u32],
    last: u32,
    hits: &mut Lanes<Hit>,
) -> (usize, usize) {
    const WORDS: usize = BLOCK / 8;
    let (mut words, mut before, mut total) = ([0u64; WORDS], [0u32; WORDS], 0);
    for (index, word) in
        padded.as_chunks::<8>().0.iter().take(bytes.div_ceil(8).min(WORDS)).enumerate()
    {
        (words[index], before[index]) = (u64::from_le_bytes(*word), total);
        total += words[index].count_ones();
    }
    find_each(wanted, last, hits, |row| {
        let bit = row.wrapping_sub(first) as usize;
        let up_to_bit = words[bit / 64 % WORDS] << (63 - bit % 64);
        let rank = (before[bit / 64 % WORDS] + up_to_bit.count_ones()).wrapping_sub(1);
        ((bit < bytes * 8) & (up_to_bit >> 63 == 1), rank)
    })
}

pub fn mark_at_least(floor: f64, scores: &[f64], marks: &mut [u8]) {
    for (mark, scores) in marks.iter_mut().zip(scores.as_chunks::<8>().0) {
        let passes = |score: &f64| score.is_sign_positive() && *score >= floor;
        *mark = scores.iter().rev().fold(0, |mark, score| mark << 1 | u8::from(passes(score)));
    }
}

pub fn keep_at_least(floor: f64, rows: &mut [u32], norms: &mut [f32], scores: &mut [f64]) -> usize {
    keep_from(0, 0, floor, rows, norms, scores)
}

/// Goes on from entry `start`, with `kept` entries at the front already.
#[inline]
pub fn keep_from(
    start: usize,
    mut kept: usize,
    floor: f64,
    rows: &mut [u32],
    norms: &mut [f32],
    scores: &mut [f64],
) -> usize {
    for at in start..rows.len() {
        (rows[kept], norms[kept], scores[kept]) = (rows[at], norms[at], scores[at]);
        kept += usize::from(scores[kept] >= floor);
    }
    kept
}
