//! The kernels in AVX2. Loads and stores go through checked slices; only the gather needs `unsafe`.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::lanes::{SET_BITS, UNPACKING, WIDEST, WIDEST_IN_RUN, load, store};
pub use super::portable::find_in_gaps;
use super::{BLOCK, BlockArray, Entries, Hits, Packed, PlaceRuns, Wanted, Weighing, portable};

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
}

#[inline]
#[target_feature(enable = "avx2")]
fn set_bits(byte: u8) -> __m256i {
    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(SET_BITS[usize::from(byte)])))
}

/// A bit for each lane that a comparison passed.
#[inline]
#[target_feature(enable = "avx2")]
fn passed(lanes: __m256i) -> u8 {
    _mm256_movemask_ps(_mm256_castsi256_ps(lanes)) as u8
}

/// The eight values that start `skipped` bits into `source`.
#[inline]
#[target_feature(enable = "avx2")]
fn eight(source: &[u8], width: u8, skipped: usize) -> __m256i {
    let [shuffle, shifts]: [__m256i; 2] = cast(UNPACKING[usize::from(width)]);
    let halves = _mm256_set_m128i(load(source, usize::from(width) / 2 % 16), load(source, 0));
    let shifts = _mm256_add_epi32(shifts, _mm256_set1_epi32(skipped as i32));
    let values = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, shuffle), shifts);
    _mm256_and_si256(values, _mm256_set1_epi32((1 << width) - 1))
}

/// Visits eight values at a time. They take `width` bytes, so every group is laid out alike.
#[inline]
#[target_feature(enable = "avx2")]
fn unpack_with(values: &Packed<'_>, count: usize, mut visit: impl FnMut(usize, __m256i)) {
    let least = _mm256_set1_epi32(values.least as i32);
    for group in 0..count.min(BLOCK).div_ceil(8) {
        let source = &values.padded[group * usize::from(values.width)..][..32];
        visit(group * 8, _mm256_add_epi32(eight(source, values.width, 0), least));
    }
}

#[target_feature(enable = "avx2")]
pub fn unpack(values: &Packed<'_>, count: usize, out: &mut BlockArray<u32>) {
    if values.width > WIDEST {
        return portable::unpack(values, count, out);
    }
    unpack_with(values, count, |at, values| store(out, at, values));
}

#[target_feature(enable = "avx2")]
pub fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut BlockArray<u32>) {
    if steps.width > WIDEST {
        return portable::unpack_totals(steps, start, count, out);
    }
    let mut total = _mm256_set1_epi32(start as i32);
    unpack_with(steps, count, |at, mut sums| {
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 4));
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 8));
        let lasts = _mm256_shuffle_epi32(sums, 0xFF);
        sums = _mm256_add_epi32(sums, _mm256_permute2x128_si256(lasts, lasts, 0x08));
        store(out, at, _mm256_add_epi32(sums, total));
        total = _mm256_add_epi32(total, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
    });
}

#[target_feature(enable = "avx2")]
pub fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut BlockArray<f32>) {
    if values.width > WIDEST {
        return portable::weigh(values, weighing, count, sums);
    }
    unpack_with(values, count, |at, values| {
        let weighed = _mm256_mul_ps(_mm256_set1_ps(weighing.weight), _mm256_cvtepi32_ps(values));
        let start = weighing.start.map_or(load(sums, at), |start| _mm256_set1_ps(start));
        store(sums, at, _mm256_add_ps(start, weighed));
    });
}

#[target_feature(enable = "avx2,bmi2")]
pub fn weigh_hits(
    values: &Packed<'_>,
    weighing: Weighing,
    hits: &Hits<'_>,
    sums: &mut BlockArray<f32>,
) {
    portable::weigh_hits(values, weighing, hits, sums);
}

#[target_feature(enable = "avx2,popcnt")]
pub fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut BlockArray<u32>) -> usize {
    let (mut base, mut count) = (_mm256_set1_epi32(first as i32), 0);
    for &byte in &padded[..bytes] {
        if count > BLOCK {
            break;
        }
        store(out, count, _mm256_add_epi32(set_bits(byte), base));
        count += byte.count_ones() as usize;
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
    count
}

#[target_feature(enable = "avx2,bmi2")]
pub fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]) {
    let mut done = 0;
    if width <= WIDEST && (4..1 << 30).contains(&padded.len()) {
        let (widths, mask) = (_mm256_set1_epi32(width.into()), _mm256_set1_epi32((1 << width) - 1));
        let last_byte = _mm256_set1_epi32(padded.len() as i32 - 4);
        while done + 8 <= indexes.len() {
            let index = _mm256_sub_epi32(load(indexes, done), _mm256_set1_epi32(first as i32));
            let bits = _mm256_mullo_epi32(index, widths);
            let bytes = _mm256_min_epu32(_mm256_srli_epi32(bits, 3), last_byte);
            // SAFETY: each offset is at most `padded.len() - 4`, and four bytes are read there.
            let words = unsafe { _mm256_i32gather_epi32(padded.as_ptr().cast(), bytes, 1) };
            let values = _mm256_srlv_epi32(words, _mm256_and_si256(bits, _mm256_set1_epi32(7)));
            store(out, done, _mm256_and_si256(values, mask));
            done += 8;
        }
    }
    portable::gather(padded, width, first, &indexes[done..], &mut out[done..]);
}

#[target_feature(enable = "avx2,popcnt")]
pub fn find_in_rows(rows: &BlockArray<u32>, wanted: &mut Wanted<'_>) -> usize {
    // The last row of each group of 16 picks the group; one more comparison picks the slot.
    let lasts: __m256i = cast(std::array::from_fn::<u32, 8, _>(|group| rows[group * 16 + 15]));
    portable::find_each(wanted, |row| {
        let row = _mm256_set1_epi32(row as i32);
        let at_least = passed(_mm256_cmpeq_epi32(_mm256_max_epu32(lasts, row), lasts));
        let start = (at_least | 0x80).trailing_zeros() as usize % 8 * 16;
        let half = |at| u32::from(passed(_mm256_cmpeq_epi32(load(rows, at), row)));
        let found = half(start) | half(start + 8) << 8;
        (found != 0, start as u32 + found.trailing_zeros())
    })
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
pub fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &mut Wanted<'_>) -> usize {
    portable::find_in_bitmap(padded, bytes, first, wanted)
}

/// Moves those of the eight 32-bit values at `from` that `mask` names to `to`.
#[inline]
#[target_feature(enable = "avx2")]
fn compact<T: Pod>(values: &mut [T], from: usize, mask: u8, to: usize) {
    store(values, to, _mm256_permutevar8x32_epi32(load(values, from), set_bits(mask)));
}

/// Those of four scores that `mask` names, at the front.
#[inline]
#[target_feature(enable = "avx2")]
fn chosen_scores(scores: __m256i, mask: u8) -> __m256i {
    // A score is two 32-bit lanes, so each bit of its mask counts twice.
    const DOUBLED: [u8; 16] =
        [0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255];
    _mm256_permutevar8x32_epi32(scores, set_bits(DOUBLED[usize::from(mask) % 16]))
}

/// A bit for each of the first `count` of eight lanes.
#[inline(always)]
fn first_lanes(count: usize) -> u8 {
    ((1u32 << count.min(8)) - 1) as u8
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
pub fn keep_within_ratio(ratio: f32, count: usize, (rows, norms, tfs): Entries<'_, f32>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(8) {
        let most = _mm256_mul_ps(_mm256_set1_ps(ratio), load(tfs, at));
        let mask = passed(cast(_mm256_cmp_ps(load(norms, at), most, _CMP_LE_OQ)));
        let mask = mask & first_lanes(count - at);
        compact(rows, at, mask, kept);
        compact(norms, at, mask, kept);
        compact(tfs, at, mask, kept);
        kept += mask.count_ones() as usize;
    }
    kept
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
pub fn keep_at_least(floor: f64, count: usize, (rows, norms, scores): Entries<'_, f64>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(8) {
        let (low, high) = (load(scores, at), load(scores, at + 4));
        let passing =
            |half| _mm256_movemask_pd(_mm256_cmp_pd(half, _mm256_set1_pd(floor), _CMP_GE_OQ)) as u8;
        let mask = (passing(low) | passing(high) << 4) & first_lanes(count - at);
        compact(rows, at, mask, kept);
        compact(norms, at, mask, kept);
        for (half, mask) in [(low, mask & 15), (high, mask >> 4)] {
            store(scores, kept, chosen_scores(cast(half), mask));
            kept += mask.count_ones() as usize;
        }
    }
    kept
}

#[target_feature(enable = "avx2,bmi2")]
pub fn list_positions(
    runs: &PlaceRuns<'_>,
    hits: &Hits<'_>,
    tags: &[u32],
    out: &mut [u32],
) -> usize {
    let Packed { padded, width, .. } = runs.places;
    if width > WIDEST_IN_RUN {
        return portable::list_positions(runs, hits, tags, out);
    }
    let (form_bits, mut listed) = (_mm256_set1_epi32(runs.form_bits.into()), 0);
    for (wanted, slot) in hits.iter() {
        let (mut first, mut count) = runs.of(slot);
        // Few rows have more places than one vector holds, so no branch depends on the count.
        loop {
            let bit = first * usize::from(width);
            let source = padded.get(bit / 8..bit / 8 + 32);
            let room = out.get_mut(listed..listed + 8);
            let (Some(source), Some(room)) = (source, room) else { return listed };
            let positions = _mm256_srlv_epi32(eight(source, width, bit % 8), form_bits);
            store(room, 0, _mm256_add_epi32(positions, _mm256_set1_epi32(tags[wanted] as i32)));
            listed += count.min(8);
            if count <= 8 {
                break;
            }
            (first, count) = (first + 8, count - 8);
        }
    }
    listed
}

#[target_feature(enable = "avx2,popcnt")]
pub fn intersect(values: &[u32], others: &[u32], out: &mut [u32]) -> usize {
    let (mut at, mut other_at, mut kept) = (0, 0, 0);
    while let (Some(these), Some(those)) =
        (values[at..].first_chunk::<8>(), others[other_at..].first_chunk::<8>())
    {
        let is_same =
            |other: u32| _mm256_cmpeq_epi32(cast(*these), _mm256_set1_epi32(other as i32));
        let any = those
            .iter()
            .fold(_mm256_setzero_si256(), |any, &other| _mm256_or_si256(any, is_same(other)));
        store(out, kept, _mm256_permutevar8x32_epi32(cast(*these), set_bits(passed(any))));
        kept += passed(any).count_ones() as usize;
        at += 8 * usize::from(these[7] <= those[7]);
        other_at += 8 * usize::from(those[7] <= these[7]);
    }
    kept + portable::intersect(&values[at..], &others[other_at..], &mut out[kept..])
}
