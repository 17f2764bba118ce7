//! The kernels in NEON, for 64-bit Arm. Loads and stores go through checked slices.
//!
//! NEON cannot gather, so the kernels that read scattered values are the portable ones.

use std::arch::aarch64::*;

use bytemuck::{Pod, cast};

use super::lanes::{SET_BITS, UNPACKING, WIDEST, WIDEST_IN_RUN, load, store};
pub use super::portable::{find_in_bitmap, find_in_gaps, gather, weigh_hits};
use super::{BLOCK, BlockArray, Entries, Hits, Packed, PlaceRuns, Wanted, Weighing, portable};

/// The eight values that start `skipped` bits into `source`.
#[inline]
#[target_feature(enable = "neon")]
fn eight(source: &[u8], width: u8, skipped: usize) -> [uint32x4_t; 2] {
    let [shuffles, shifts] = &UNPACKING[usize::from(width)];
    let four = |lane: usize, byte: usize| {
        let words = vqtbl1q_u8(load(source, byte), load(shuffles, lane));
        // NEON shifts right when told to shift left by a negative number.
        let shifts = vsubq_s32(vdupq_n_s32(-(skipped as i32)), load(shifts, lane));
        vandq_u32(vshlq_u32(cast(words), shifts), vdupq_n_u32((1 << width) - 1))
    };
    [four(0, 0), four(4, usize::from(width) / 2 % 16)]
}

/// Visits four values at a time. Eight take `width` bytes, so every two visits are laid out alike.
#[inline]
#[target_feature(enable = "neon")]
fn unpack_with(values: &Packed<'_>, count: usize, mut visit: impl FnMut(usize, uint32x4_t)) {
    let Packed { padded, width, least } = *values;
    for group in 0..count.min(BLOCK).div_ceil(8) {
        let [low, high] = eight(&padded[group * usize::from(width)..][..32], width, 0);
        visit(group * 8, vaddq_u32(low, vdupq_n_u32(least)));
        visit(group * 8 + 4, vaddq_u32(high, vdupq_n_u32(least)));
    }
}

#[target_feature(enable = "neon")]
pub fn unpack(values: &Packed<'_>, count: usize, out: &mut BlockArray<u32>) {
    if values.width > WIDEST {
        return portable::unpack(values, count, out);
    }
    unpack_with(values, count, |at, values| store(out, at, values));
}

#[target_feature(enable = "neon")]
pub fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut BlockArray<u32>) {
    if steps.width > WIDEST {
        return portable::unpack_totals(steps, start, count, out);
    }
    let (mut total, zero) = (vdupq_n_u32(start), vdupq_n_u32(0));
    unpack_with(steps, count, |at, mut sums| {
        sums = vaddq_u32(sums, vextq_u32(zero, sums, 3));
        sums = vaddq_u32(sums, vextq_u32(zero, sums, 2));
        store(out, at, vaddq_u32(sums, total));
        total = vaddq_u32(total, vdupq_laneq_u32(sums, 3));
    });
}

#[target_feature(enable = "neon")]
pub fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut BlockArray<f32>) {
    if values.width > WIDEST {
        return portable::weigh(values, weighing, count, sums);
    }
    unpack_with(values, count, |at, values| {
        // A fused multiply and add would round once, and so give other bits.
        let weighed = vmulq_n_f32(vcvtq_f32_s32(cast(values)), weighing.weight);
        let start = weighing.start.map_or(load(sums, at), |start| vdupq_n_f32(start));
        store(sums, at, vaddq_f32(start, weighed));
    });
}

#[target_feature(enable = "neon")]
pub fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut BlockArray<u32>) -> usize {
    let (mut base, mut count) = (vdupq_n_u32(first), 0);
    for &byte in &padded[..bytes] {
        if count > BLOCK {
            break;
        }
        let bits = vmovl_u8(cast(SET_BITS[usize::from(byte)]));
        store(out, count, [vaddw_u16(base, vget_low_u16(bits)), vaddw_high_u16(base, bits)]);
        count += byte.count_ones() as usize;
        base = vaddq_u32(base, vdupq_n_u32(8));
    }
    count
}

/// How many of `rows` are below `row`.
#[inline]
#[target_feature(enable = "neon")]
fn count_below<const N: usize>(rows: [uint32x4_t; N], row: u32) -> usize {
    // A lane that passes a comparison holds -1.
    let add = |counts, &rows| vsubq_u32(counts, vcltq_u32(rows, vdupq_n_u32(row)));
    vaddvq_u32(rows.iter().fold(vdupq_n_u32(0), add)) as usize
}

#[target_feature(enable = "neon")]
pub fn find_in_rows(rows: &BlockArray<u32>, wanted: &mut Wanted<'_>) -> usize {
    // The last row of each group of 16 picks the group; one more count picks the slot.
    let lasts = cast(std::array::from_fn::<u32, 8, _>(|group| rows[group * 16 + 15]));
    portable::find_each(wanted, |row| {
        // A row beyond the block wraps round to a slot that holds a lower one.
        let start = count_below::<2>(lasts, row) % 8 * 16;
        let slot = (start + count_below::<4>(load(rows, start), row)) % BLOCK;
        (rows[slot] == row, slot as u32)
    })
}

/// Some of four 32-bit lanes.
#[derive(Clone, Copy)]
struct Choice {
    /// The shuffle that moves them to the front.
    shuffle: uint8x16_t,
    count: usize,
}

impl Choice {
    /// The lanes that a comparison passed.
    #[inline]
    #[target_feature(enable = "neon")]
    fn of(passed: uint32x4_t) -> Self {
        static SHUFFLES: [[u32; 4]; 16] = {
            let mut table = [[0; 4]; 16];
            let mut at = 0;
            while at < 16 * 4 {
                table[at / 4][at % 4] = SET_BITS[at / 4][at % 4] as u32 * 0x0404_0404 + 0x0302_0100;
                at += 1;
            }
            table
        };
        // One sum has a bit for each lane, and above those four bits their count.
        let sum = vaddvq_u32(vandq_u32(passed, cast([0x11u32, 0x12, 0x14, 0x18]))) as usize;
        Self { shuffle: cast(SHUFFLES[sum % 16]), count: sum / 16 }
    }

    /// Moves the chosen ones among the lanes at `from` to `to`.
    #[inline]
    #[target_feature(enable = "neon")]
    fn compact<T: Pod>(self, values: &mut [T], from: usize, to: usize) {
        store(values, to, vqtbl1q_u8(load(values, from), self.shuffle));
    }
}

/// Passes the first `count` of four lanes.
#[inline]
#[target_feature(enable = "neon")]
fn first_lanes(count: usize) -> uint32x4_t {
    vcltq_u32(cast([0u32, 1, 2, 3]), vdupq_n_u32(count.min(4) as u32))
}

#[target_feature(enable = "neon")]
pub fn keep_within_ratio(ratio: f32, count: usize, (rows, norms, tfs): Entries<'_, f32>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(4) {
        let passed = vcleq_f32(load(norms, at), vmulq_n_f32(load(tfs, at), ratio));
        let choice = Choice::of(vandq_u32(passed, first_lanes(count - at)));
        choice.compact(rows, at, kept);
        choice.compact(norms, at, kept);
        choice.compact(tfs, at, kept);
        kept += choice.count;
    }
    kept
}

#[target_feature(enable = "neon")]
pub fn keep_at_least(floor: f64, count: usize, (rows, norms, scores): Entries<'_, f64>) -> usize {
    let mut kept = 0;
    for at in (0..count).step_by(4) {
        let passing = |at| cast(vcgeq_f64(load(scores, at), vdupq_n_f64(floor)));
        let passed = vuzp1q_u32(passing(at), passing(at + 2));
        let choice = Choice::of(vandq_u32(passed, first_lanes(count - at)));
        choice.compact(rows, at, kept);
        choice.compact(norms, at, kept);
        // A score is two lanes, so its low and its high halves are each moved as a row is.
        let [first, second]: [uint32x4_t; 2] = load(scores, at);
        let [lows, highs] = [vuzp1q_u32(first, second), vuzp2q_u32(first, second)]
            .map(|halves| cast(vqtbl1q_u8(cast(halves), choice.shuffle)));
        store(scores, kept, [vzip1q_u32(lows, highs), vzip2q_u32(lows, highs)]);
        kept += choice.count;
    }
    kept
}

#[target_feature(enable = "neon")]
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
    let (without_form, mut listed) = (vdupq_n_s32(-i32::from(runs.form_bits.min(32))), 0);
    for (wanted, slot) in hits.iter() {
        let ((mut first, mut count), tag) = (runs.of(slot), vdupq_n_u32(tags[wanted]));
        // Few rows have more than eight places, so no branch depends on the count.
        loop {
            let bit = first * usize::from(width);
            let source = padded.get(bit / 8..bit / 8 + 32);
            let room = out.get_mut(listed..listed + 8);
            let (Some(source), Some(room)) = (source, room) else { return listed };
            let places = eight(source, width, bit % 8);
            store(room, 0, places.map(|four| vaddq_u32(vshlq_u32(four, without_form), tag)));
            listed += count.min(8);
            if count <= 8 {
                break;
            }
            (first, count) = (first + 8, count - 8);
        }
    }
    listed
}

#[target_feature(enable = "neon")]
pub fn intersect(values: &[u32], others: &[u32], out: &mut [u32]) -> usize {
    let (mut at, mut other_at, mut kept) = (0, 0, 0);
    while let (Some(these), Some(those)) =
        (values[at..].first_chunk::<4>(), others[other_at..].first_chunk::<4>())
    {
        let is_same = |other: u32| vceqq_u32(cast(*these), vdupq_n_u32(other));
        let any = those.iter().fold(vdupq_n_u32(0), |any, &other| vorrq_u32(any, is_same(other)));
        let choice = Choice::of(any);
        store(out, kept, vqtbl1q_u8(cast(*these), choice.shuffle));
        kept += choice.count;
        at += 4 * usize::from(these[3] <= those[3]);
        other_at += 4 * usize::from(those[3] <= these[3]);
    }
    kept + portable::intersect(&values[at..], &others[other_at..], &mut out[kept..])
}
