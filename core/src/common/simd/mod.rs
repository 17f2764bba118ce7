//! The inner loops of searching. Each kernel has a portable version, and AVX2, AVX-512 and NEON
//! versions where those pay, chosen at run time. All give the same bits. To add one, declare it in
//! `kernels!`, define or re-export it in each of the four files, and test it in `tests`.
//!
//! Inputs named `padded` are followed by [`PADDING`] readable bytes. Kernels
//! work on whole vectors, so they may read and write up to [`SLACK`] values after those that count.
//!
//! Blocks of 128 bit-packed gaps with a vectorised prefix sum follow Lemire and Boytsov, "Decoding
//! billions of integers per second through vectorization" (Software: Practice and Experience,
//! 2015). Unlike theirs, values here lie in order, so that one can be read alone.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod buffer;
pub(crate) mod dots;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod packing;
mod portable;
pub(crate) mod signs;
#[cfg(test)]
mod tests;

pub(crate) use buffer::Buffer;
pub(crate) use packing::{PADDING, get_packed, pack, width_of};

/// The most postings in a block.
pub(crate) const BLOCK: usize = 128;
/// How many values past the last real one a kernel may read or overwrite.
pub(crate) const SLACK: usize = 32;

/// An array with a value for each posting of a block, and room for a kernel's slack. A posting's
/// index in its block is its *slot*.
pub(crate) type BlockArray<T> = [T; BLOCK + SLACK];

/// Bit-packed integers of `width` bits, up to 32. Each is stored as its difference from `least`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packed<'a> {
    pub padded: &'a [u8],
    pub width: u8,
    pub least: u32,
}

impl Packed<'_> {
    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        let stored = get_packed(self.padded, self.width, index);
        (stored as u32).wrapping_add(self.least)
    }
}

/// Describes the step `sum = start + weight × value`, rounded to `f32` after each operation. With
/// no `start`, the sum's present value takes its place.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weighing {
    pub start: Option<f32>,
    pub weight: f32,
}

/// The result of looking for rows in a block. The first `len` elements of each array count.
pub(crate) struct Hits<'a> {
    pub len: usize,
    /// Each hit's index among the rows that were looked for.
    pub wanted: &'a BlockArray<u16>,
    /// Each hit's slot in the block, which is below [`BLOCK`].
    pub slots: &'a BlockArray<u16>,
}

/// The input and the output space of a search for rows in a block.
pub(crate) struct Wanted<'a> {
    /// Up to [`BLOCK`] rows, ascending.
    pub rows: &'a [u32],
    /// The index of `rows[0]` in the caller's whole batch.
    pub first_index: u16,
    /// Receives [`Hits::wanted`].
    pub indexes: &'a mut BlockArray<u16>,
    /// Receives [`Hits::slots`].
    pub slots: &'a mut BlockArray<u16>,
}

impl Hits<'_> {
    /// Each one's index among those looked for, and its slot.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        let pairs = self.wanted.iter().zip(self.slots).take(self.len);
        pairs.map(|(&wanted, &slot)| (wanted.into(), usize::from(slot) % BLOCK))
    }
}

/// The places of one field of a block, all in one chunk.
pub(crate) struct PlaceRuns<'a> {
    /// Each value is a position, shifted left by `form_bits`, with the form in those low bits.
    pub places: Packed<'a>,
    pub form_bits: u8,
    /// The index in the column at which the first row's places start.
    pub start: u32,
    /// For each slot, the index in the column at which its places end.
    pub ends: &'a BlockArray<u32>,
    /// The index in the column of the first value of `places`.
    pub origin: u32,
}

impl PlaceRuns<'_> {
    /// The index in `places` of a row's first place, and how many it has.
    #[inline(always)]
    fn of(&self, slot: usize) -> (usize, usize) {
        let start = *self.ends.get(slot.wrapping_sub(1)).unwrap_or(&self.start);
        (start.wrapping_sub(self.origin) as usize, self.ends[slot].wrapping_sub(start) as usize)
    }
}

/// Candidates as parallel arrays: their rows, their length norms, and their `tf` or their scores.
pub(crate) type Entries<'a, T> = (&'a mut [u32], &'a mut [f32], &'a mut [T]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    #[allow(dead_code, reason = "on Arm only the tests choose it")]
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

#[inline]
fn level() -> Level {
    #[cfg(test)]
    return tests::HIGHEST_LEVEL.get().min(best_level());
    #[cfg(not(test))]
    best_level()
}

#[inline]
fn best_level() -> Level {
    cfg_select! {
        target_arch = "x86_64" => {
            static BEST: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
                match (avx2::is_available(), is_avx512_allowed() && avx512::is_available()) {
                    (true, true) => Level::Avx512,
                    (true, false) => Level::Avx2,
                    (false, _) => Level::Portable,
                }
            });
            *BEST
        }
        // Every 64-bit Arm processor that runs an operating system has NEON.
        target_arch = "aarch64" => Level::Neon,
        _ => Level::Portable,
    }
}

/// Benchmarks set `INLAY_NO_AVX512`, to time what a processor with AVX2 alone would run.
#[inline]
fn is_avx512_allowed() -> bool {
    static IS_ALLOWED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os("INLAY_NO_AVX512").is_none());
    cfg!(target_arch = "x86_64") && *IS_ALLOWED
}

/// Defines each function as a dispatch to its namesake in the best module that the processor runs.
macro_rules! kernels {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub(crate) fn $name($($argument: $type),*) $(-> $result)? {
            #[allow(unused_unsafe, reason = "a level may borrow a portable kernel")]
            match level() {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the processor has the features that the kernel is compiled for.
                Level::Avx512 => unsafe { avx512::$name($($argument),*) },
                #[cfg(target_arch = "x86_64")]
                // SAFETY: likewise.
                Level::Avx2 => unsafe { avx2::$name($($argument),*) },
                #[cfg(target_arch = "aarch64")]
                // SAFETY: likewise.
                Level::Neon => unsafe { neon::$name($($argument),*) },
                Level::Portable => portable::$name($($argument),*),
            }
        }
    )*};
}

kernels! {
    /// Writes the first `count` values, at most [`BLOCK`], to `out`.
    fn unpack(values: &Packed<'_>, count: usize, out: &mut BlockArray<u32>);
    /// Writes the prefix sums of the first `count` steps, each plus `start`. This decodes gaps.
    fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut BlockArray<u32>);
    /// Applies `weighing` to the first `count` values and their `sums`.
    fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut BlockArray<f32>);
    /// Applies `weighing` to the value in each hit's slot. `sums` is indexed by hit.
    fn weigh_hits(values: &Packed<'_>, weighing: Weighing, hits: &Hits<'_>, sums: &mut BlockArray<f32>);
    /// Writes `first` plus the index of each bit that is set in the first `bytes` bytes, until a
    /// block is full, and returns how many it wrote. It may also report bits that follow those
    /// bytes.
    fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut BlockArray<u32>) -> usize;
    /// Sets `out[i]` to the packed value at `indexes[i] - first`. An index past the end of `padded`
    /// gives an arbitrary value.
    fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]);
    /// Looks for the wanted rows in a decoded block, and returns how many it found. `rows` ascend,
    /// and are filled up to [`BLOCK`] with `u32::MAX`.
    fn find_in_rows(rows: &BlockArray<u32>, wanted: &mut Wanted<'_>) -> usize;
    /// Likewise in a bitmap of at most [`BLOCK`] `bytes` that starts at the row `first`.
    fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &mut Wanted<'_>) -> usize;
    /// Likewise in the packed gaps of a full block whose rows run from `first` to `last`. `None`
    /// means that the caller should decode the block instead.
    fn find_in_gaps(padded: &[u8], width: u8, first: u32, last: u32, wanted: &mut Wanted<'_>) -> Option<usize>;
    /// Moves those of the first `count` candidates that have `norm <= ratio × tf` to the front, in
    /// order, and returns their number.
    fn keep_within_ratio(ratio: f32, count: usize, entries: Entries<'_, f32>) -> usize;
    /// Likewise for the candidates whose scores are at least the threshold `floor`.
    fn keep_at_least(floor: f64, count: usize, entries: Entries<'_, f64>) -> usize;
    /// Writes each hit's positions, each plus `tags[wanted]`, and returns their number.
    fn list_positions(runs: &PlaceRuns<'_>, hits: &Hits<'_>, tags: &[u32], out: &mut [u32]) -> usize;
    /// Writes those of `values` that are among `others`, and returns their number. Both ascend. A
    /// value that repeats may be written more often than it is given, so `out` must have room for
    /// the two inputs together.
    fn intersect(values: &[u32], others: &[u32], out: &mut [u32]) -> usize;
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
    #[cfg(target_arch = "aarch64")]
    if let Some(value) = value {
        // SAFETY: a prefetch has no effect but on timing. Its intrinsic is not stable.
        unsafe {
            std::arch::asm!(
                "prfm pldl1keep, [{}]",
                in(reg) std::ptr::from_ref(value),
                options(nostack, preserves_flags, readonly),
            );
        }
    }
    let _ = value;
}

/// Starts to load about a block's bytes from `start` on.
#[inline(always)]
pub(crate) fn prefetch_run(bytes: &[u8], start: usize) {
    if let Some(run) = bytes.get(start..).and_then(<[u8]>::first_chunk::<128>) {
        for at in [0, 64, 127] {
            prefetch(run.get(at));
        }
        prefetch(bytes.get(start + 192));
    }
}
