//! The kernels in AVX2. Loads and stores go through checked slices; only the gather needs `unsafe`.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use bytemuck::{Pod, cast, pod_read_unaligned};

use super::{BLOCK, Hit, Lanes, portable};

/// The widest value that four bytes hold at any bit offset.
const WIDEST: u8 = 25;

#[inline]
pub fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
    });
    *IS_AVAILABLE
}

/// For each byte, the indexes of its set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1usize << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        at += 1;
    }
    table
};

#[inline]
fn load<T: Pod, V: Pod>(values: &[T], at: usize) -> V {
    pod_read_unaligned(bytemuck::cast_slice(&values[at..at + size_of::<V>() / size_of::<T>()]))
}

#[inline]
fn store<T: Pod>(values: &mut [T], at: usize, vector: __m256i) {
    let lanes = &mut values[at..at + size_of::<__m256i>() / size_of::<T>()];
    bytemuck::cast_slice_mut(lanes).copy_from_slice(bytemuck::bytes_of(&vector));
}

#[inline]
#[target_feature(enable = "avx2")]
fn set_bits(byte: u8) -> __m256i {
    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(SET_BITS[usize::from(byte)])))
}

/// For each width, the bytes that each of eight values takes from its half of the source, and how
/// far it must then be shifted.
static UNPACKING: [[[u32; 8]; 2]; WIDEST as usize + 1] = {
    let mut table = [[[0; 8]; 2]; WIDEST as usize + 1];
    let mut at = 0;
    while at < table.len() * 8 {
        let (width, lane) = (at / 8, at % 8);
        let first_byte = lane * width / 8 - lane / 4 * (width / 2);
        table[width][0][lane] = first_byte as u32 * 0x0101_0101 + 0x0302_0100;
        table[width][1][lane] = (lane * width % 8) as u32;
        at += 1;
    }
    table
};

/// Unpacks eight values at a time. They take `width` bytes, so every group is laid out alike.
#[inline]
#[target_feature(enable = "avx2")]
fn unpack_with(
    padded: &[u8],
    width: u8,
    count: usize,
    out: &mut Lanes<u32>,
    mut then: impl FnMut(__m256i) -> __m256i,
) {
    let bytes = usize::from(width);
    let [shuffle, shifts]: [__m256i; 2] = cast(UNPACKING[bytes]);
    let mask = _mm256_set1_epi32((1 << width) - 1);
    for group in 0..count.min(BLOCK).div_ceil(8) {
        let source = &padded[group * bytes..][..32];
        let halves = _mm256_set_m128i(load(source, bytes / 2 % 16), load(source, 0));
        let values = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, shuffle), shifts);
        store(out, group * 8, then(_mm256_and_si256(values, mask)));
    }
}

#[target_feature(enable = "avx2")]
pub fn unpack(padded: &[u8], width: u8, base: u32, count: usize, out: &mut Lanes<u32>) {
    if width > WIDEST {
        return portable::unpack(padded, width, base, count, out);
    }
    let base = _mm256_set1_epi32(base as i32);
    unpack_with(padded, width, count, out, |values| _mm256_add_epi32(values, base));
}

#[target_feature(enable = "avx2")]
pub fn unpack_totals(
    padded: &[u8],
    width: u8,
    least: u32,
    start: u32,
    count: usize,
    out: &mut Lanes<u32>,
) {
    if width > WIDEST {
        return portable::unpack_totals(padded, width, least, start, count, out);
    }
    let (least, mut total) = (_mm256_set1_epi32(least as i32), _mm256_set1_epi32(start as i32));
    unpack_with(padded, width, count, out, |steps| {
        let mut sums = _mm256_add_epi32(steps, least);
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 4));
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 8));
        let lasts = _mm256_shuffle_epi32(sums, 0xFF);
        sums = _mm256_add_epi32(sums, _mm256_permute2x128_si256(lasts, lasts, 0x08));
        let totals = _mm256_add_epi32(sums, total);
        total = _mm256_add_epi32(total, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
        totals
    });
}

#[target_feature(enable = "avx2,popcnt")]
pub fn expand_bitmap(bitmap: &[u8], first: u32, out: &mut Lanes<u32>) {
    let (mut base, mut count) = (_mm256_set1_epi32(first as i32), 0);
    for &byte in bitmap {
        if count > BLOCK {
            return;
        }
        store(out, count, _mm256_add_epi32(set_bits(byte), base));
        count += byte.count_ones() as usize;
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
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
pub fn find_in_rows(
    rows: &Lanes<u32>,
    wanted: &[u32],
    last: u32,
    hits: &mut Lanes<Hit>,
) -> (usize, usize) {
    // The last row of each group of 16 picks the group; one more comparison picks the slot.
    let lasts: __m256i = cast(std::array::from_fn::<u32, 8, _>(|group| rows[group * 16 + 15]));
    let lanes = |matches: __m256i| _mm256_movemask_ps(_mm256_castsi256_ps(matches)) as u32;
    portable::find_each(wanted, last, hits, |row| {
        let row = _mm256_set1_epi32(row as i32);
        let at_least = lanes(_mm256_cmpeq_epi32(_mm256_max_epu32(lasts, row), lasts));
        let start = (at_least | 0x80).trailing_zeros() as usize % 8 * 16;
        let found = lanes(_mm256_cmpeq_epi32(load(rows, start), row))
            | lanes(_mm256_cmpeq_epi32(load(rows, start + 8), row)) << 8;
        (found != 0, start as u32 + found.trailing_zeros())
    })
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
pub fn find_in_bitmap(
    padded: &[u8],
    bytes: usize,
    first: u32,
    wanted: &[u32],
    last: u32,
    hits: &mut Lanes<Hit>,
) -> (usize, usize) {
    portable::find_in_bitmap(padded, bytes, first, wanted, last, hits)
}

#[target_feature(enable = "avx2")]
pub fn mark_at_least(floor: f64, scores: &[f64], marks: &mut [u8]) {
    // As signed integers the scores order as they do as numbers, with −0 the least of all.
    let below = _mm256_set1_epi64x(if floor > 0.0 { floor.to_bits() as i64 - 1 } else { -1 });
    for (mark, scores) in marks.iter_mut().zip(scores.as_chunks::<8>().0) {
        let half = |at| {
            _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(load(scores, at), below)))
                as u8
        };
        *mark = half(0) | half(4) << 4;
    }
}

#[target_feature(enable = "avx2,popcnt")]
pub fn keep_at_least(floor: f64, rows: &mut [u32], norms: &mut [f32], scores: &mut [f64]) -> usize {
    let (mut at, mut kept) = (0, 0);
    while at + 8 <= rows.len() {
        let halves: [__m256i; 2] = [load(scores, at), load(scores, at + 4)];
        let passing = |half: __m256i| {
            _mm256_movemask_pd(_mm256_cmp_pd(
                _mm256_castsi256_pd(half),
                _mm256_set1_pd(floor),
                _CMP_GE_OQ,
            )) as u8
        };
        let masks = [passing(halves[0]), passing(halves[1])];
        let order = set_bits(masks[0] | masks[1] << 4);
        store(rows, kept, _mm256_permutevar8x32_epi32(load(rows, at), order));
        store(norms, kept, _mm256_permutevar8x32_epi32(load(norms, at), order));
        for (half, mask) in halves.into_iter().zip(masks) {
            // A score is two 32-bit lanes, so each bit of its mask counts twice.
            const DOUBLED: [u8; 16] =
                [0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255];
            store(
                scores,
                kept,
                _mm256_permutevar8x32_epi32(half, set_bits(DOUBLED[usize::from(mask) % 16])),
            );
            kept += mask.count_ones() as usize;
        }
        at += 8;
    }
    portable::keep_from(at, kept, floor, rows, norms, scores)
}
