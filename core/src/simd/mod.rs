//! The inner loops of decoding, each portable and in AVX2, chosen at run time.
//!
//! Inputs named `padded` are followed by [`PADDING`](crate::store::PADDING) readable bytes.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod dots;
mod portable;
pub(crate) mod signs;

/// The most postings in a block.
pub(crate) const BLOCK: usize = 128;

/// A block's worth of values. Kernels write eight at a time, so up to eight more than asked for.
pub(crate) type Lanes<T> = [T; BLOCK + 8];

macro_rules! kernels {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub(crate) fn $name($($argument: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            if avx2::is_available() {
                // SAFETY: the processor has the features that the kernel is compiled for.
                return unsafe { avx2::$name($($argument),*) };
            }
            portable::$name($($argument),*)
        }
    )*};
}

kernels! {
    /// Unpacks `count` values of `width` bits and adds `base` to each.
    fn unpack(padded: &[u8], width: u8, base: u32, count: usize, out: &mut Lanes<u32>);
    /// Unpacks `count` steps, each stored less `least`, and writes their running total from `start`.
    fn unpack_totals(padded: &[u8], width: u8, least: u32, start: u32, count: usize, out: &mut Lanes<u32>);
    /// Writes `first` plus the index of each set bit, until a block is full.
    fn expand_bitmap(bitmap: &[u8], first: u32, out: &mut Lanes<u32>);
    /// Sets `out[i]` to the packed value at `indexes[i] - first`, or to any value past `padded`.
    fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]);
    /// Looks for the first of `wanted`, as far as the row `last` and at most [`BLOCK`] of them, in
    /// `rows`, which ascend and are `u32::MAX` behind the block's last. Returns how many it looked
    /// for, and how many it found.
    fn find_in_rows(rows: &Lanes<u32>, wanted: &[u32], last: u32, hits: &mut Lanes<Hit>) -> (usize, usize);
    /// Likewise in a bitmap of at most [`BLOCK`] `bytes` that starts at the row `first`.
    fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &[u32], last: u32, hits: &mut Lanes<Hit>) -> (usize, usize);
    /// Sets bit `i` of `marks[n]` if `scores[8 * n + i]` is at least `floor`. Scores are not below
    /// 0, except that −0 is below any floor.
    fn mark_at_least(floor: f64, scores: &[f64], marks: &mut [u8]);
    /// Moves the entries whose score is at least `floor` to the front, and returns their number.
    fn keep_at_least(floor: f64, rows: &mut [u32], norms: &mut [f32], scores: &mut [f64]) -> usize;
}

/// A row that a block holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Hit {
    /// Its index among the rows looked for.
    pub wanted: u8,
    pub slot: u8,
}

/// Starts to load the memory of `value`, for a read that will follow soon.
#[inline(always)]
pub(crate) fn prefetch<T>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(value) = value {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect but on timing.
        unsafe { _mm_prefetch(std::ptr::from_ref(value).cast(), _MM_HINT_T0) };
    }
    let _ = value;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::PADDING;
    use crate::store::column::pack;

    #[test]
    fn chosen_and_portable_kernels_unpack_what_was_packed() {
        let mut random = fastrand::Rng::with_seed(3);
        for (width, count) in (0..=32u8).flat_map(|width| [1, 7, 8, 77, BLOCK].map(|n| (width, n)))
        {
            let max = u32::MAX.unbounded_shr(32 - u32::from(width));
            let values: Vec<u32> = (0..count).map(|_| random.u32(..=max)).collect();
            let mut padded = Vec::new();
            pack(&mut padded, width, values.iter().map(|&value| value.into()));
            padded.extend([0xFF; PADDING]);
            let mut out = [0; BLOCK + 8];
            for kernel in [unpack, portable::unpack] {
                kernel(&padded, width, 0, count, &mut out);
                assert_eq!(out[..count], values);
            }
            for kernel in [unpack_totals, portable::unpack_totals] {
                kernel(&padded, width, 1, 5, count, &mut out);
                let mut total = 5u32;
                for (value, found) in values.iter().zip(out) {
                    total = total.wrapping_add(*value).wrapping_add(1);
                    assert_eq!(found, total);
                }
            }
            let indexes: Vec<u32> = (0..count as u32).map(|index| index + 9).rev().collect();
            for kernel in [gather, portable::gather] {
                kernel(&padded, width, 9, &indexes, &mut out);
                assert!(out[..count].iter().eq(values.iter().rev()));
            }
        }
    }

    #[test]
    fn chosen_and_portable_kernels_find_the_same_rows() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (span, first) = (random.u32(1..=1024), random.u32(..1 << 30) + 20);
            let present = (0..span).filter(|_| random.u32(..span) < 100).take(BLOCK);
            let present: Vec<u32> = present.map(|bit| first + bit).collect();
            let bytes = span.div_ceil(8) as usize;
            let mut bitmap = vec![0u8; bytes];
            present
                .iter()
                .for_each(|row| bitmap[(row - first) as usize / 8] |= 1 << ((row - first) % 8));
            let mut rows = [0; BLOCK + 8];
            for kernel in [expand_bitmap, portable::expand_bitmap] {
                kernel(&bitmap, first, &mut rows);
                assert_eq!(rows[..present.len()], present);
            }
            rows[present.len()..].fill(u32::MAX);
            bitmap.extend([0xFF; PADDING]);
            let wanted: Vec<u32> =
                (first - 20..first + span + 70).filter(|_| random.u32(..span) < 150).collect();
            let last = first + random.u32(..span + 50);
            let looked = wanted.iter().take(BLOCK).take_while(|&&row| row <= last).count();
            let hit = |at: usize| {
                Some(Hit { wanted: at as u8, slot: present.binary_search(&wanted[at]).ok()? as u8 })
            };
            let expected: Vec<Hit> = (0..looked).filter_map(hit).collect();
            let mut hits = [Hit::default(); BLOCK + 8];
            for kernel in [find_in_rows, portable::find_in_rows] {
                assert_eq!(kernel(&rows, &wanted, last, &mut hits), (looked, expected.len()));
                assert_eq!(hits[..expected.len()], expected);
            }
            for kernel in [find_in_bitmap, portable::find_in_bitmap] {
                assert_eq!(
                    kernel(&bitmap, bytes, first, &wanted, last, &mut hits),
                    (looked, expected.len())
                );
                assert_eq!(hits[..expected.len()], expected);
            }
        }
    }

    #[test]
    fn chosen_and_portable_kernels_mark_the_same_scores() {
        let scores = [-0.0, 0.0, 1.5, 0.5, 2.0, -0.0, 1.0, 0.0];
        for kernel in [mark_at_least, portable::mark_at_least] {
            for (floor, expected) in [(-1.0, 0b1101_1110), (0.0, 0b1101_1110), (1.0, 0b0101_0100)] {
                let mut marks = [0];
                kernel(floor, &scores, &mut marks);
                assert_eq!(marks, [expected]);
            }
        }
    }

    #[test]
    fn chosen_and_portable_kernels_keep_the_same_scores() {
        let mut random = fastrand::Rng::with_seed(5);
        for count in 0..70 {
            let all: Vec<f64> = (0..count).map(|_| random.u32(..6).into()).collect();
            let expected: Vec<u32> = (0..count).filter(|&row| all[row as usize] >= 3.0).collect();
            for kernel in [keep_at_least, portable::keep_at_least] {
                let (mut rows, mut scores) = ((0..count).collect::<Vec<u32>>(), all.clone());
                let mut norms: Vec<f32> = rows.iter().map(|&row| row as f32).collect();
                let kept = kernel(3.0, &mut rows, &mut norms, &mut scores);
                assert_eq!(rows[..kept], expected);
                for (at, &row) in expected.iter().enumerate() {
                    assert_eq!((norms[at], scores[at]), (row as f32, all[row as usize]));
                }
            }
        }
    }
}
