//! The kernels in plain Rust: what other processors run, and what the others must equal.

use super::{BLOCK, BlockArray, Entries, Hits, Packed, PlaceRuns, Wanted, Weighing, get_packed};

pub fn unpack(values: &Packed<'_>, count: usize, out: &mut BlockArray<u32>) {
    out[..count].iter_mut().enumerate().for_each(|(index, value)| *value = values.get(index));
}

pub fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut BlockArray<u32>) {
    unpack(steps, count, out);
    let mut total = start;
    for value in &mut out[..count] {
        total = total.wrapping_add(*value);
        *value = total;
    }
}

#[inline(always)]
fn weigh_one(value: u32, Weighing { start, weight }: Weighing, sum: &mut f32) {
    *sum = start.unwrap_or(*sum) + weight * value as i32 as f32;
}

pub fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut BlockArray<f32>) {
    let sums = sums[..count].iter_mut().enumerate();
    sums.for_each(|(index, sum)| weigh_one(values.get(index), weighing, sum));
}

#[inline]
pub fn weigh_hits(
    values: &Packed<'_>,
    weighing: Weighing,
    hits: &Hits<'_>,
    sums: &mut BlockArray<f32>,
) {
    hits.iter().zip(sums).for_each(|((_, slot), sum)| weigh_one(values.get(slot), weighing, sum));
}

pub fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut BlockArray<u32>) -> usize {
    let mut count = 0;
    for (index, &(mut byte)) in (0u32..).zip(&padded[..bytes]) {
        while byte != 0 && count < BLOCK {
            out[count] = first.wrapping_add(index * 8 + byte.trailing_zeros());
            (count, byte) = (count + 1, byte & (byte - 1));
        }
    }
    count
}

#[inline]
pub fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]) {
    for (index, value) in indexes.iter().zip(out) {
        *value = get_packed(padded, width, index.wrapping_sub(first) as usize) as u32;
    }
}

/// `slot_of` says whether the block holds a row, and if so where.
#[inline(always)]
pub fn find_each(wanted: &mut Wanted<'_>, slot_of: impl Fn(u32) -> (bool, u32)) -> usize {
    let (Wanted { rows, first_index, indexes, slots }, mut found) = (wanted, 0);
    for (index, &row) in rows.iter().enumerate() {
        let (is_held, slot) = slot_of(row);
        indexes[found % BLOCK] = *first_index + index as u16;
        slots[found % BLOCK] = (slot % BLOCK as u32) as u16;
        found += usize::from(is_held);
    }
    found
}

pub fn find_in_rows(rows: &BlockArray<u32>, wanted: &mut Wanted<'_>) -> usize {
    find_each(wanted, |row| {
        rows[..BLOCK].binary_search(&row).map_or((false, 0), |slot| (true, slot as u32))
    })
}

#[inline(always)]
pub fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &mut Wanted<'_>) -> usize {
    const WORDS: usize = BLOCK / 8;
    let (mut words, mut before, mut total) = ([0u64; WORDS], [0u32; WORDS], 0);
    for (index, word) in
        padded.as_chunks::<8>().0.iter().take(bytes.div_ceil(8).min(WORDS)).enumerate()
    {
        (words[index], before[index]) = (u64::from_le_bytes(*word), total);
        total += words[index].count_ones();
    }
    find_each(wanted, |row| {
        let bit = row.wrapping_sub(first) as usize;
        let up_to_bit = words[bit / 64 % WORDS] << (63 - bit % 64);
        let rank = (before[bit / 64 % WORDS] + up_to_bit.count_ones()).wrapping_sub(1);
        ((bit < bytes * 8) & (up_to_bit >> 63 == 1), rank)
    })
}

/// Only AVX-512 can search a block in its registers.
#[inline(always)]
pub fn find_in_gaps(_: &[u8], _: u8, _: u32, _: u32, _: &mut Wanted<'_>) -> Option<usize> {
    None
}

#[inline(always)]
fn keep<T: Copy>(
    count: usize,
    (rows, norms, values): Entries<'_, T>,
    passes: impl Fn(f32, T) -> bool,
) -> usize {
    let mut kept = 0;
    for at in 0..count {
        (rows[kept], norms[kept], values[kept]) = (rows[at], norms[at], values[at]);
        kept += usize::from(passes(norms[kept], values[kept]));
    }
    kept
}

pub fn keep_within_ratio(ratio: f32, count: usize, entries: Entries<'_, f32>) -> usize {
    keep(count, entries, |norm, tf| norm <= ratio * tf)
}

pub fn keep_at_least(floor: f64, count: usize, entries: Entries<'_, f64>) -> usize {
    keep(count, entries, |_, score| score >= floor)
}

pub fn list_positions(
    runs: &PlaceRuns<'_>,
    hits: &Hits<'_>,
    tags: &[u32],
    out: &mut [u32],
) -> usize {
    let mut listed = 0;
    for (wanted, slot) in hits.iter() {
        let (first, count) = runs.of(slot);
        for (index, spot) in (first..).zip(out[listed..].iter_mut().take(count)) {
            let position = runs.places.get(index).unbounded_shr(runs.form_bits.into());
            *spot = position.wrapping_add(tags[wanted]);
            listed += 1;
        }
    }
    listed
}

#[inline]
pub fn intersect(values: &[u32], others: &[u32], out: &mut [u32]) -> usize {
    let (mut at, mut other_at, mut kept) = (0, 0, 0);
    while let (Some(&value), Some(&other)) = (values.get(at), others.get(other_at)) {
        out[kept] = value;
        kept += usize::from(value == other);
        at += usize::from(value <= other);
        other_at += usize::from(other <= value);
    }
    kept
}
