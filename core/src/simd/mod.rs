//! The inner loops of decoding, each portable and in AVX2, chosen at run time.
//!
//! Inputs named `padded` are followed by [`PADDING`](crate::store::PADDING) readable bytes.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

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
    /// Sets `slots[i]` to the index of `wanted[i]` in `rows`, or to [`MISSING`].
    /// `rows` ascend, and are `u32::MAX` behind the block's last.
    fn find_in_rows(rows: &Lanes<u32>, wanted: &[u32], slots: &mut [u32]);
    /// Sets `slots[i]` to the number of set bits before bit `wanted[i] - first`, or to [`MISSING`]
    /// if that bit is clear or not among the `bytes` (at most [`BLOCK`]) of the bitmap.
    fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &[u32], slots: &mut [u32]);
    /// Moves the entries whose score is at least `floor` to the front, and returns their number.
    fn keep_at_least(floor: f64, rows: &mut [u32], norms: &mut [f32], scores: &mut [f64]) -> usize;
}

/// The slot of a row that a block does not hold.
pub(crate) const MISSING: u32 = BLOCK as u32;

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
            let wanted: Vec<u32> = (first - 20..first + span + 70).collect();
            let slot = |row| present.binary_search(row).map_or(MISSING, |slot| slot as u32);
            let expected: Vec<u32> = wanted.iter().map(slot).collect();
            let mut slots = vec![0; wanted.len()];
            for kernel in [find_in_rows, portable::find_in_rows] {
                kernel(&rows, &wanted, &mut slots);
                assert_eq!(slots, expected);
            }
            for kernel in [find_in_bitmap, portable::find_in_bitmap] {
                kernel(&bitmap, bytes, first, &wanted, &mut slots);
                assert_eq!(slots, expected);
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
