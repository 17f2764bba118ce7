//! The kernels in AVX-512, as Ice Lake and Zen 4 have it. Only masked loads need `unsafe`.

use std::arch::x86_64::*;

use bytemuck::cast;

pub use super::avx2::{find_in_rows, gather, intersect, list_positions};
use super::lanes::{WIDEST, load, store};
use super::{BLOCK, BlockArray, Entries, Hits, Packed, Wanted, Weighing, portable};

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("avx512bitalg")
}

/// 32 lanes of 16 bits, each a function of its index.
macro_rules! words {
    (|$lane:ident| $value:expr) => {
        cast::<[u16; 32], __m512i>(
            const {
                let (mut lanes, mut $lane) = ([0; 32], 0usize);
                while $lane < 32 {
                    lanes[$lane] = ($value) as u16;
                    $lane += 1;
                }
                lanes
            },
        )
    };
}

/// For each width, the bytes that each of 16 values takes, and how far it must then be shifted.
static UNPACKING: [[[u32; 16]; 2]; WIDEST as usize + 1] = {
    let mut table = [[[0; 16]; 2]; WIDEST as usize + 1];
    let mut at = 0;
    while at < table.len() * 16 {
        let (width, lane) = (at / 16, at % 16);
        table[width][0][lane] = (lane * width / 8) as u32 * 0x0101_0101 + 0x0302_0100;
        table[width][1][lane] = (lane * width % 8) as u32;
        at += 1;
    }
    table
};

/// Likewise for 32 values in 16 bits each: the eight bytes that each four of them take, and the
/// bit at which each of their own bytes then starts.
static NARROW_UNPACKING: [[[u8; 64]; 2]; 16] = {
    let mut table = [[[0; 64]; 2]; 16];
    let mut at = 0;
    while at < table.len() * 64 {
        let (width, byte) = (at / 64, at % 64);
        let first_bit = byte / 8 * 4 * width;
        table[width][0][byte] = (first_bit / 8 + byte % 8) as u8;
        table[width][1][byte] = (first_bit % 8 + byte % 8 / 2 * width + byte % 2 * 8) as u8;
        at += 1;
    }
    table
};

/// A bit for each of the first `count` of 32 lanes.
#[inline]
#[target_feature(enable = "bmi2")]
fn first_lanes(count: usize) -> u32 {
    _bzhi_u32(u32::MAX, count.min(32) as u32)
}

/// The 16 values that start `skipped` bits into `source`.
#[inline]
#[target_feature(enable = "avx512vbmi")]
fn sixteen(source: __m512i, width: u8, skipped: usize) -> __m512i {
    let [bytes, shifts]: [__m512i; 2] = cast(UNPACKING[usize::from(width)]);
    let shifts = _mm512_add_epi32(shifts, _mm512_set1_epi32(skipped as i32));
    let values = _mm512_srlv_epi32(_mm512_permutexvar_epi8(bytes, source), shifts);
    _mm512_and_si512(values, _mm512_set1_epi32((1 << width) - 1))
}

#[inline]
#[target_feature(enable = "avx512vbmi")]
fn unpack_with(values: &Packed<'_>, count: usize, mut visit: impl FnMut(usize, __m512i)) {
    let least = _mm512_set1_epi32(values.least as i32);
    for group in 0..count.min(BLOCK).div_ceil(16) {
        let source = load(values.padded, group * 2 * usize::from(values.width));
        visit(group * 16, _mm512_add_epi32(sixteen(source, values.width, 0), least));
    }
}

#[target_feature(enable = "avx512vbmi")]
pub fn unpack(values: &Packed<'_>, count: usize, out: &mut BlockArray<u32>) {
    if values.width > WIDEST {
        return portable::unpack(values, count, out);
    }
    unpack_with(values, count, |at, values| store(out, at, values));
}

#[target_feature(enable = "avx512vbmi")]
pub fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut BlockArray<u32>) {
    if steps.width > WIDEST {
        return portable::unpack_totals(steps, start, count, out);
    }
    let (mut total, zero) = (_mm512_set1_epi32(start as i32), _mm512_setzero_si512());
    unpack_with(steps, count, |at, mut sums| {
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 15));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 14));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 12));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 8));
        store(out, at, _mm512_add_epi32(sums, total));
        total = _mm512_add_epi32(total, _mm512_permutexvar_epi32(_mm512_set1_epi32(15), sums));
    });
}

#[inline]
#[target_feature(enable = "avx512f")]
fn weigh_sixteen(values: __m512i, weighing: Weighing, sums: &mut BlockArray<f32>, at: usize) {
    let weighed = _mm512_mul_ps(_mm512_set1_ps(weighing.weight), _mm512_cvtepi32_ps(values));
    let start = match weighing.start {
        Some(start) => _mm512_set1_ps(start),
        None => load(sums, at),
    };
    store(sums, at, _mm512_add_ps(start, weighed));
}

#[target_feature(enable = "avx512vbmi")]
pub fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut BlockArray<f32>) {
    if values.width > WIDEST {
        return portable::weigh(values, weighing, count, sums);
    }
    unpack_with(values, count, |at, values| weigh_sixteen(values, weighing, sums, at));
}

#[target_feature(enable = "avx512vbmi,bmi2")]
pub fn weigh_hits(
    values: &Packed<'_>,
    weighing: Weighing,
    hits: &Hits<'_>,
    sums: &mut BlockArray<f32>,
) {
    // Two registers hold a block's values of up to eight bits.
    if values.width > 8 {
        return portable::weigh_hits(values, weighing, hits, sums);
    }
    let [low, high]: [__m512i; 2] = load(values.padded, 0);
    let each = |value: u32| _mm512_set1_epi32(value as i32);
    for at in (0..hits.len.min(BLOCK)).step_by(16) {
        let slots = _mm512_cvtepu16_epi32(load(hits.slots, at));
        let bits = _mm512_mullo_epi16(slots, each(values.width.into()));
        let bytes = _mm512_mullo_epi16(_mm512_srli_epi32(bits, 3), each(0x0101));
        let pairs = _mm512_permutex2var_epi8(low, _mm512_add_epi32(bytes, each(0x0100)), high);
        let shifted = _mm512_srlv_epi32(pairs, _mm512_and_si512(bits, each(7)));
        let stored = _mm512_and_si512(shifted, each((1 << values.width) - 1));
        weigh_sixteen(_mm512_add_epi32(stored, each(values.least)), weighing, sums, at);
    }
}

#[target_feature(enable = "avx512vbmi2,popcnt")]
pub fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut BlockArray<u32>) -> usize {
    let (mut offsets, mut count) = ([0u16; BLOCK + 32], 0);
    let mut lanes = words!(|lane| lane);
    for word in &padded.as_chunks().0[..bytes.div_ceil(4)] {
        let word = u32::from_le_bytes(*word);
        store(&mut offsets, count, _mm512_maskz_compress_epi16(word, lanes));
        count = (count + word.count_ones() as usize).min(BLOCK);
        lanes = _mm512_add_epi16(lanes, _mm512_set1_epi16(32));
    }
    for at in (0..BLOCK).step_by(16) {
        let offsets = _mm512_cvtepu16_epi32(load(&offsets, at));
        store(out, at, _mm512_add_epi32(offsets, _mm512_set1_epi32(first as i32)));
    }
    count
}

/// The running totals of 32 lanes.
#[inline]
#[target_feature(enable = "avx512bw")]
fn totals(mut sums: __m512i) -> __m512i {
    sums = _mm512_add_epi16(sums, _mm512_slli_epi64(sums, 16));
    sums = _mm512_add_epi16(sums, _mm512_slli_epi64(sums, 32));
    // The upper half of each 8, 16 and 32 lanes adds the last of its lower half.
    for (upper, last) in [
        (0xF0F0_F0F0, words!(|lane| lane & !7 | 3)),
        (0xFF00_FF00, words!(|lane| lane & !15 | 7)),
        (0xFFFF_0000, _mm512_set1_epi16(15)),
    ] {
        sums = _mm512_mask_add_epi16(sums, upper, sums, _mm512_permutexvar_epi16(last, sums));
    }
    sums
}

/// The lanes with even indexes in two registers, and those with odd ones.
#[inline]
#[target_feature(enable = "avx512bw")]
fn unzip(low: __m512i, high: __m512i) -> (__m512i, __m512i) {
    let even = _mm512_permutex2var_epi16(low, words!(|lane| 2 * lane), high);
    (even, _mm512_permutex2var_epi16(low, words!(|lane| 2 * lane + 1), high))
}

/// Looks for 32 rows at a time in a block whose rows are all within `span` of `first`. `slots_of`
/// gets the rows' distances from `first` and a mask of those within the span. It returns a mask of
/// those that the block holds, and their slots.
#[inline]
#[target_feature(enable = "avx512vbmi2,bmi2,popcnt")]
fn find_near(
    (first, span): (u32, u16),
    wanted: &mut Wanted<'_>,
    slots_of: impl Fn(__m512i, u32) -> (u32, __m512i),
) -> usize {
    let each = |value: u32| _mm512_set1_epi32(value as i32);
    let mut indexes =
        _mm512_add_epi16(words!(|lane| lane), _mm512_set1_epi16(wanted.first_index as i16));
    let mut found = 0;
    for rows in wanted.rows.chunks(32) {
        let held = first_lanes(rows.len());
        let half = |at: usize| {
            let (held, rows) = ((held >> at) as u16, rows.as_ptr().wrapping_add(at).cast());
            // SAFETY: only the lanes in the mask are read, and those lie within the slice.
            let distances =
                _mm512_sub_epi32(unsafe { _mm512_maskz_loadu_epi32(held, rows) }, each(first));
            (distances, u32::from(_mm512_mask_cmple_epu32_mask(held, distances, each(span.into()))))
        };
        let (low, high) = (half(0), half(16));
        let (held, slots) = slots_of(unzip(low.0, high.0).0, low.1 | high.1 << 16);
        store(wanted.indexes, found, _mm512_mask_compress_epi16(indexes, held, indexes));
        store(wanted.slots, found, _mm512_mask_compress_epi16(slots, held, slots));
        found += held.count_ones() as usize;
        indexes = _mm512_add_epi16(indexes, _mm512_set1_epi16(32));
    }
    found
}

#[target_feature(enable = "avx512vbmi2,avx512bitalg,bmi2,popcnt")]
pub fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &mut Wanted<'_>) -> usize {
    let [low, high]: [__m512i; 2] = load(padded, 0);
    // For each 32 bits, how many are set before them.
    let (even, odd) = unzip(low, high);
    let counts = _mm512_add_epi16(_mm512_popcnt_epi16(even), _mm512_popcnt_epi16(odd));
    let before = _mm512_sub_epi16(totals(counts), counts);
    let between = _mm512_add_epi16(before, _mm512_popcnt_epi16(even));
    find_near((first, (bytes * 8 - 1) as u16), wanted, |bits, near| {
        let (pair, is_odd) =
            (_mm512_srli_epi16(bits, 5), _mm512_test_epi16_mask(bits, _mm512_set1_epi16(16)));
        let pick = |even, odd| {
            _mm512_mask_permutexvar_epi16(_mm512_permutexvar_epi16(pair, even), is_odd, pair, odd)
        };
        let above = _mm512_andnot_si512(bits, _mm512_set1_epi16(15));
        let up_to_bit = _mm512_sllv_epi16(pick(even, odd), above);
        let below = _mm512_popcnt_epi16(_mm512_slli_epi16(up_to_bit, 1));
        let slots = _mm512_add_epi16(pick(before, between), below);
        (_mm512_movepi16_mask(up_to_bit) & near, _mm512_and_si512(slots, _mm512_set1_epi16(127)))
    })
}

#[target_feature(enable = "avx512vbmi,avx512vbmi2,bmi2,popcnt")]
pub fn find_in_gaps(
    padded: &[u8],
    width: u8,
    first: u32,
    last: u32,
    wanted: &mut Wanted<'_>,
) -> Option<usize> {
    let span = last.wrapping_sub(first).try_into().ok()?;
    let [bytes, bits]: [__m512i; 2] = cast(*NARROW_UNPACKING.get(usize::from(width))?);
    let each = |value: i16| _mm512_set1_epi16(value);
    let gaps = |group: usize| {
        let source = _mm512_permutexvar_epi8(bytes, load(padded, group * 4 * usize::from(width)));
        _mm512_and_si512(
            _mm512_multishift_epi64_epi8(bits, source),
            each(((1 << width) - 1) as i16),
        )
    };
    // Each lane stands for four rows in a row, and `rows[k]` has the kth of every four.
    let (front, back) = (unzip(gaps(0), gaps(1)), unzip(gaps(2), gaps(3)));
    let (even, odd) = (unzip(front.0, back.0), unzip(front.1, back.1));
    let [second, third, fourth] = [odd.0, even.1, odd.1].map(|gap| _mm512_add_epi16(gap, each(1)));
    let sums = _mm512_add_epi16(_mm512_add_epi16(even.0, second), _mm512_add_epi16(third, fourth));
    let mut rows = [_mm512_add_epi16(totals(sums), words!(|lane| lane)); 4];
    for (at, step) in [(2, fourth), (1, third), (0, second)] {
        rows[at] = _mm512_sub_epi16(rows[at + 1], step);
    }
    // The lasts as a search tree, in which node n has the children 2n and 2n + 1.
    let tree = words!(|node| match node {
        0 => 0,
        _ => ((2 * (node - (1 << node.ilog2())) + 1) << (4 - node.ilog2())) - 1,
    });
    let tree = _mm512_permutexvar_epi16(tree, rows[3]);
    // Comparisons give masks, which take longer than this to come back to the lanes.
    let one = std::hint::black_box(each(1));
    Some(find_near((first, span), wanted, |distances, near| {
        let is_above = |others| _mm512_min_epu16(_mm512_subs_epu16(distances, others), one);
        let mut node = each(1);
        for _ in 0..5 {
            let is_right = is_above(_mm512_permutexvar_epi16(node, tree));
            node = _mm512_add_epi16(_mm512_add_epi16(node, node), is_right);
        }
        // The low five bits now name the first four whose last is not below the row.
        let row = |within: usize| _mm512_permutexvar_epi16(node, rows[within]);
        let apart = |within| _mm512_xor_si512(row(within), distances);
        let least = _mm512_min_epu16(
            _mm512_min_epu16(apart(0), apart(1)),
            _mm512_min_epu16(apart(2), apart(3)),
        );
        let passed = (0..3).fold(_mm512_slli_epi16(node, 2), |slots, within| {
            _mm512_add_epi16(slots, is_above(row(within)))
        });
        (_mm512_mask_testn_epi16_mask(near, least, least), _mm512_and_si512(passed, each(127)))
    }))
}

/// Moves those of the sixteen 32-bit values at `from` that `mask` names to `to`.
#[inline]
#[target_feature(enable = "avx512f")]
fn compact<T: bytemuck::Pod>(values: &mut [T], from: usize, mask: u16, to: usize) {
    let all = load(values, from);
    // Zen 4 waits for the old value of a register that a zeroing compression overwrites.
    store(values, to, _mm512_mask_compress_epi32(all, mask, all));
}

#[target_feature(enable = "avx512f,bmi2,popcnt")]
pub fn keep_within_ratio(ratio: f32, count: usize, (rows, norms, tfs): Entries<'_, f32>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(16) {
        let most = _mm512_mul_ps(_mm512_set1_ps(ratio), load(tfs, at));
        let mask = _mm512_cmp_ps_mask(load(norms, at), most, _CMP_LE_OQ);
        let mask = mask & first_lanes(count - at) as u16;
        compact(rows, at, mask, kept);
        compact(norms, at, mask, kept);
        compact(tfs, at, mask, kept);
        kept += mask.count_ones() as usize;
    }
    kept
}

#[target_feature(enable = "avx512f,bmi2,popcnt")]
pub fn keep_at_least(floor: f64, count: usize, (rows, norms, scores): Entries<'_, f64>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(16) {
        let [low, high]: [__m512d; 2] = load(scores, at);
        let passing = |half| u16::from(_mm512_cmp_pd_mask(half, _mm512_set1_pd(floor), _CMP_GE_OQ));
        let mask = (passing(low) | passing(high) << 8) & first_lanes(count - at) as u16;
        compact(rows, at, mask, kept);
        compact(norms, at, mask, kept);
        for (half, mask) in [(low, mask as u8), (high, (mask >> 8) as u8)] {
            store(scores, kept, _mm512_mask_compress_pd(half, mask, half));
            kept += mask.count_ones() as usize;
        }
    }
    kept
}
