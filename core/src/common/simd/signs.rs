//! Sums table entries for 64 rows at once, by shuffling bytes: portable, in AVX2 and in AVX-512.
//!
//! A line holds a byte for each row, whose low and high four bits each choose from a table.
//!
//! A table of 16 bytes fits a register, so one shuffle looks up many rows. This is the technique of
//! André, Kermarrec and Le Scouarnec, "Cache locality is not enough: High-Performance Nearest
//! Neighbor Search with Product Quantization Fast Scan" (VLDB 2015).

use bytemuck::cast;
use wide::{u8x16, u16x8};

pub(crate) const ROWS: usize = 64;

type Line = [u8; ROWS];
/// A line's two lookup tables, for the low and the high four bits of each byte. Entries are below
/// 128, so that the sum of two fits a byte.
pub(crate) type Tables = [[u8; 16]; 2];
/// Sums over 16-bit lanes, each of which covers two rows: first the wrapping sums of whole lanes,
/// then the sums of their high bytes. [`separate`] recovers each row's sum from the two.
type PairSums = [[u16; ROWS / 2]; 2];

/// Where a row's byte lies in a line: even places hold the first half of the rows.
pub(crate) fn place_of(row: usize) -> usize {
    row % (ROWS / 2) * 2 + row / (ROWS / 2)
}

/// Adds what each line chooses from its tables to the rows' sums, which must stay within 16 bits.
#[inline]
pub(crate) fn add(lines: &[Line], tables: &[Tables], sums: &mut [u16; ROWS]) {
    separate(chosen(lines, tables), sums);
}

#[inline]
fn separate([pairs, seconds]: PairSums, sums: &mut [u16; ROWS]) {
    for pair in 0..ROWS / 2 {
        sums[pair] += pairs[pair].wrapping_sub(seconds[pair] << 8);
        sums[ROWS / 2 + pair] += seconds[pair];
    }
}

#[inline]
fn chosen(lines: &[Line], tables: &[Tables]) -> PairSums {
    #[cfg(target_arch = "x86_64")]
    if super::is_avx512_allowed() && is_x86_feature_detected!("avx512bw") {
        // SAFETY: the processor has the feature that the kernel is compiled for.
        return unsafe { x86::avx512(lines, tables) };
    } else if is_x86_feature_detected!("avx2") {
        // SAFETY: likewise.
        return unsafe { x86::avx2(lines, tables) };
    }
    portable(lines, tables)
}

/// On Arm, `wide` makes these the shuffles of NEON.
fn portable(lines: &[Line], tables: &[Tables]) -> PairSums {
    let (mut sums, mask) = ([[u16x8::ZERO; 4]; 2], u8x16::splat(15));
    for (&line, tables) in lines.iter().zip(tables) {
        let [low, high] = tables.map(u8x16::from_array);
        for (part, bytes) in cast::<_, [u8x16; 4]>(line).into_iter().enumerate() {
            let upper: u8x16 = cast(cast::<_, u16x8>(bytes) >> 4);
            let pairs: u16x8 = cast(low.shuffle(bytes & mask) + high.shuffle(upper & mask));
            sums[0][part] += pairs;
            sums[1][part] += pairs >> 8;
        }
    }
    cast(sums)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Line, PairSums, Tables, cast};

    #[target_feature(enable = "avx2")]
    pub fn avx2(lines: &[Line], tables: &[Tables]) -> PairSums {
        let (mut sums, mask) = ([[_mm256_setzero_si256(); 2]; 2], _mm256_set1_epi8(15));
        for (&line, &[low, high]) in lines.iter().zip(tables) {
            let low = _mm256_broadcastsi128_si256(cast(low));
            let high = _mm256_broadcastsi128_si256(cast(high));
            for (part, bytes) in cast::<_, [__m256i; 2]>(line).into_iter().enumerate() {
                let pairs = _mm256_add_epi8(
                    _mm256_shuffle_epi8(low, _mm256_and_si256(bytes, mask)),
                    _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16(bytes, 4), mask)),
                );
                sums[0][part] = _mm256_add_epi16(sums[0][part], pairs);
                sums[1][part] = _mm256_add_epi16(sums[1][part], _mm256_srli_epi16(pairs, 8));
            }
        }
        cast(sums)
    }

    #[target_feature(enable = "avx512bw")]
    pub fn avx512(lines: &[Line], tables: &[Tables]) -> PairSums {
        let (mut sums, mask) = ([_mm512_setzero_si512(); 2], _mm512_set1_epi8(15));
        for (&line, &[low, high]) in lines.iter().zip(tables) {
            let low = _mm512_broadcast_i32x4(cast(low));
            let high = _mm512_broadcast_i32x4(cast(high));
            // SAFETY: a register is any 64 bytes.
            let bytes = unsafe { std::mem::transmute::<Line, __m512i>(line) };
            let pairs = _mm512_add_epi8(
                _mm512_shuffle_epi8(low, _mm512_and_si512(bytes, mask)),
                _mm512_shuffle_epi8(high, _mm512_and_si512(_mm512_srli_epi16(bytes, 4), mask)),
            );
            sums[0] = _mm512_add_epi16(sums[0], pairs);
            sums[1] = _mm512_add_epi16(sums[1], _mm512_srli_epi16(pairs, 8));
        }
        // SAFETY: likewise.
        unsafe { std::mem::transmute::<[__m512i; 2], PairSums>(sums) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_sums_the_chosen_entries() {
        let mut random = fastrand::Rng::with_seed(7);
        let lines: Vec<Line> = (0..250).map(|_| [0; ROWS].map(|_| random.u8(..))).collect();
        let tables: Vec<Tables> =
            (0..250).map(|_| [[0; 16]; 2].map(|table| table.map(|_| random.u8(..128)))).collect();
        let expected: [u16; ROWS] = std::array::from_fn(|row| {
            let bytes = lines.iter().map(|line| usize::from(line[place_of(row)]));
            let entries =
                bytes.zip(&tables).map(|(byte, [low, high])| low[byte % 16] + high[byte / 16]);
            entries.map(u16::from).sum()
        });
        #[allow(unused_mut, reason = "only x86-64 has more kernels")]
        let mut results = vec![chosen(&lines, &tables), portable(&lines, &tables)];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature that the kernel is compiled for.
            results.push(unsafe { x86::avx2(&lines, &tables) });
        }
        for result in results {
            let mut sums = [0; ROWS];
            separate(result, &mut sums);
            assert_eq!(sums, expected);
        }
    }
}
