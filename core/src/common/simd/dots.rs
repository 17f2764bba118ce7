//! Dot products, compiled for several processors and chosen at run time.

use multiversion::multiversion;

const LANES: usize = 32;

/// The dot product of two vectors whose length is a multiple of 32. Products are exact, and every
/// processor adds them in the same order, so the result has the same bits everywhere.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f64 {
    let mut sums = [0.0; LANES];
    for (left, right) in left.as_chunks::<LANES>().0.iter().zip(right.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += f64::from(left[lane]) * f64::from(right[lane]);
        }
    }
    sums.iter().sum()
}

/// The dot product of `numbers` and `bytes`, which are read as `i8`. It wraps on overflow.
#[inline]
pub(crate) fn dot_bytes(numbers: &[i16], bytes: &[u8]) -> i32 {
    #[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
    fn widest(numbers: &[i16], bytes: &[u8]) -> i32 {
        sum_of_products(numbers, bytes)
    }
    #[multiversion(targets("x86_64+avx2"))]
    fn without_avx512(numbers: &[i16], bytes: &[u8]) -> i32 {
        sum_of_products(numbers, bytes)
    }
    if super::is_avx512_allowed() { widest(numbers, bytes) } else { without_avx512(numbers, bytes) }
}

#[inline(always)]
fn sum_of_products(numbers: &[i16], bytes: &[u8]) -> i32 {
    let product = |(&number, &byte): (&i16, &u8)| i32::from(number) * i32::from(byte as i8);
    numbers.iter().zip(bytes).map(product).fold(0, i32::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_kernel_adds_in_the_fixed_order() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut number = || (random.f32() - 0.5) * (1 << random.u32(..20)) as f32;
        let [left, right] = [(); 2].map(|()| (0..384).map(|_| number()).collect::<Vec<_>>());
        let product = |at: usize| std::hint::black_box(f64::from(left[at]) * f64::from(right[at]));
        let lane = |lane: usize| (lane..384).step_by(LANES).map(product).sum::<f64>();
        assert_eq!(dot(&left, &right).to_bits(), (0..LANES).map(lane).sum::<f64>().to_bits());
    }
}
