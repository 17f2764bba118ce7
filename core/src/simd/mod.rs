//! The inner loops of searching: each portable, and in AVX2 and AVX-512 where that pays, chosen at
//! run time.
//!
//! Inputs named `padded` are followed by [`PADDING`](crate::store::PADDING) readable bytes. Kernels
//! work on whole vectors, so they may read and write up to [`SLACK`] values behind those that count.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod buffer;
pub(crate) mod dots;
mod portable;
pub(crate) mod signs;
#[cfg(test)]
mod tests;

pub(crate) use buffer::Buffer;

/// The most postings in a block.
pub(crate) const BLOCK: usize = 128;
pub(crate) const SLACK: usize = 32;

/// A block's worth of values.
pub(crate) type Lanes<T> = [T; BLOCK + SLACK];

/// Integers of `width` bits, up to 32, each stored less `least`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packed<'a> {
    pub padded: &'a [u8],
    pub width: u8,
    pub least: u32,
}

impl Packed<'_> {
    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        let stored = crate::store::column::get_packed(self.padded, self.width, index);
        (stored as u32).wrapping_add(self.least)
    }
}

/// `start + weight × value`, rounded after each step. With no start, it adds to what is there.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weighing {
    pub start: Option<f32>,
    pub weight: f32,
}

/// The rows that a block holds, among some that were looked for.
pub(crate) struct Hits<'a> {
    pub len: usize,
    /// Each one's index among those looked for.
    pub wanted: &'a Lanes<u16>,
    /// Below [`BLOCK`].
    pub slots: &'a Lanes<u16>,
}

/// Up to [`BLOCK`] rows to look for, ascending, with the index of the first, and room for [`Hits`].
pub(crate) struct Wanted<'a> {
    pub rows: &'a [u32],
    pub first_index: u16,
    pub indexes: &'a mut Lanes<u16>,
    pub slots: &'a mut Lanes<u16>,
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
    /// Each a position, and below it `form_bits` others.
    pub places: Packed<'a>,
    pub form_bits: u8,
    /// Where the first row's start, and where each row's end, counted from `origin`.
    pub start: u32,
    pub ends: &'a Lanes<u32>,
    pub origin: u32,
}

impl PlaceRuns<'_> {
    /// The index in `places` of a row's first, and their number.
    #[inline(always)]
    fn of(&self, slot: usize) -> (usize, usize) {
        let start = *self.ends.get(slot.wrapping_sub(1)).unwrap_or(&self.start);
        (start.wrapping_sub(self.origin) as usize, self.ends[slot].wrapping_sub(start) as usize)
    }
}

/// Rows, each with two values, in columns.
pub(crate) type Entries<'a, T> = (&'a mut [u32], &'a mut [f32], &'a mut [T]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg(target_arch = "x86_64")]
enum Level {
    Portable,
    Avx2,
    Avx512,
}

#[inline]
#[cfg(target_arch = "x86_64")]
fn level() -> Level {
    static BEST: std::sync::LazyLock<Level> =
        std::sync::LazyLock::new(|| match (avx2::is_available(), avx512::is_available()) {
            (true, true) => Level::Avx512,
            (true, false) => Level::Avx2,
            (false, _) => Level::Portable,
        });
    #[cfg(test)]
    return tests::HIGHEST_LEVEL.get().min(*BEST);
    #[cfg(not(test))]
    *BEST
}

macro_rules! kernels {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub(crate) fn $name($($argument: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            #[allow(unused_unsafe, reason = "a level may borrow a portable kernel")]
            match level() {
                // SAFETY: the processor has the features that the kernel is compiled for.
                Level::Avx512 => return unsafe { avx512::$name($($argument),*) },
                // SAFETY: likewise.
                Level::Avx2 => return unsafe { avx2::$name($($argument),*) },
                Level::Portable => {}
            }
            portable::$name($($argument),*)
        }
    )*};
}

kernels! {
    fn unpack(values: &Packed<'_>, count: usize, out: &mut Lanes<u32>);
    /// Writes the running total of `count` steps from `start`.
    fn unpack_totals(steps: &Packed<'_>, start: u32, count: usize, out: &mut Lanes<u32>);
    fn weigh(values: &Packed<'_>, weighing: Weighing, count: usize, sums: &mut Lanes<f32>);
    /// Likewise for the values in the slots of `hits`.
    fn weigh_hits(values: &Packed<'_>, weighing: Weighing, hits: &Hits<'_>, sums: &mut Lanes<f32>);
    /// Writes `first` plus the index of each of the bits set in `bytes`, until a block is full.
    /// Returns how many it wrote. It may take some bits behind those for set ones.
    fn expand_bitmap(padded: &[u8], bytes: usize, first: u32, out: &mut Lanes<u32>) -> usize;
    /// Sets `out[i]` to the packed value at `indexes[i] - first`, or to any value past `padded`.
    fn gather(padded: &[u8], width: u8, first: u32, indexes: &[u32], out: &mut [u32]);
    /// Looks for rows in `rows`, which ascend and are `u32::MAX` behind the block's last. Returns
    /// how many it found.
    fn find_in_rows(rows: &Lanes<u32>, wanted: &mut Wanted<'_>) -> usize;
    /// Likewise in a bitmap of at most [`BLOCK`] `bytes` that starts at the row `first`.
    fn find_in_bitmap(padded: &[u8], bytes: usize, first: u32, wanted: &mut Wanted<'_>) -> usize;
    /// Likewise in the gaps of a full block from `first` to `last`, if that beats unpacking them.
    fn find_in_gaps(padded: &[u8], width: u8, first: u32, last: u32, wanted: &mut Wanted<'_>) -> Option<usize>;
    /// Of `count` rows with their norms and `tf`, moves those with `norm <= ratio × tf` to the
    /// front, and returns their number.
    fn keep_within_ratio(ratio: f32, count: usize, entries: Entries<'_, f32>) -> usize;
    /// Likewise for rows with their norms and scores, and those that reach `floor`.
    fn keep_at_least(floor: f64, count: usize, entries: Entries<'_, f64>) -> usize;
    /// Sets bit `i` of `marks[n]` if `bytes[64 * n + i]` is at least `least`.
    fn mark_at_least(least: u8, bytes: &[u8], marks: &mut [u64]);
    /// Writes each hit's positions, each plus `tags[wanted]`, and returns their number.
    fn list_positions(runs: &PlaceRuns<'_>, hits: &Hits<'_>, tags: &[u32], out: &mut [u32]) -> usize;
    /// Writes those of `values` that are among `others`, and returns their number. Both ascend.
    /// Values that repeat may be written more often than they are given, so `out` has room for both.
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
    let _ = value;
}

/// Starts to load about a block's bytes from `start` on.
#[inline(always)]
pub(crate) fn prefetch_run(bytes: &[u8], start: usize) {
    if let Some(run) = bytes.get(start..).and_then(<[u8]>::first_chunk::<128>) {
        [0, 64, 127].into_iter().for_each(|at| prefetch(run.get(at)));
        prefetch(bytes.get(start + 192));
    }
}
