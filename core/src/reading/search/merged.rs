//! The postings of many rare members as one list, which keeps each row's highest `tf`.

use super::candidates::ProbeHits;
use crate::common::rows::RowSet;

/// With under one posting to this many of the segment's rows, sorting beats a bit for each row.
const SPARSE: usize = 1000;

/// Ascending rows and their `tf`, in parallel.
pub(super) struct Merged {
    pub rows: Vec<u32>,
    pub tfs: Vec<f32>,
}

impl Merged {
    /// `postings` may come in any order, and repeat a row.
    pub fn new(mut postings: Vec<(u32, f32)>, segment_rows: u32) -> Self {
        if postings.len() * SPARSE < segment_rows as usize {
            postings.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            postings.dedup_by_key(|posting| posting.0);
            let (rows, tfs) = postings.into_iter().unzip();
            return Self { rows, tfs };
        }
        let mut set = RowSet::new(segment_rows);
        postings.iter().for_each(|posting| set.insert(posting.0));
        let count = set.len() as usize;
        let (ranks, mut rows, mut tfs) = (Ranks::new(set), vec![0; count], vec![0.0f32; count]);
        for (row, tf) in postings.into_iter().filter(|posting| posting.0 < segment_rows) {
            let at = ranks.index_of(row);
            (rows[at], tfs[at]) = (row, tfs[at].max(tf));
        }
        Self { rows, tfs }
    }

    /// Appends to `probed` those of `ascending` that it has. It walks the shorter of the two.
    pub fn probe(&self, ascending: &[u32], probed: &mut ProbeHits) {
        let (Some(&first), Some(&last)) = (ascending.first(), ascending.last()) else { return };
        let start = self.rows.partition_point(|&row| row < first);
        let end = start + self.rows[start..].partition_point(|&row| row <= last);
        let (rows, tfs) = (&self.rows[start..end], &self.tfs[start..end]);
        let mut hit = |at: usize, slot: usize| {
            probed.indexes.push(at as u32);
            probed.tfs.push(tfs[slot]);
        };
        if rows.len() < ascending.len() {
            for_each_common(rows, ascending, |slot, at| hit(at, slot));
        } else {
            for_each_common(ascending, rows, hit);
        }
    }
}

/// A set of rows that tells each one's index among them.
pub(super) struct Ranks {
    set: RowSet,
    /// For each 64-bit word of the set, the number of rows before it.
    before: Vec<u32>,
}

impl Ranks {
    pub fn new(set: RowSet) -> Self {
        let (mut before, mut count) = (Vec::with_capacity(set.words().len()), 0);
        for word in set.words() {
            before.push(count);
            count += word.count_ones();
        }
        Self { set, before }
    }

    pub fn set(&self) -> &RowSet {
        &self.set
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.set.words()) + size_of_val(&self.before[..])
    }

    /// How many rows of the set are below `row`, which must be one of the segment's.
    #[inline]
    pub fn index_of(&self, row: u32) -> usize {
        let word = row as usize / 64;
        let earlier = self.set.words()[word] & !(u64::MAX << (row % 64));
        (self.before[word] + earlier.count_ones()) as usize
    }
}

/// Visits the indexes in both of each row that two ascending lists have.
#[inline]
fn for_each_common(shorter: &[u32], longer: &[u32], mut visit: impl FnMut(usize, usize)) {
    let mut next = 0;
    for (at, &row) in shorter.iter().enumerate() {
        next = gallop(longer, next, row);
        if longer.get(next) == Some(&row) {
            visit(at, next);
        }
    }
}

/// The index of the first of `ascending` that is at least `row`, which must not lie before `from`.
/// This is exponential search, so it costs the logarithm of the distance.
#[inline]
fn gallop(ascending: &[u32], mut from: usize, row: u32) -> usize {
    let mut step = 8;
    while ascending.get(from + step).is_some_and(|&other| other < row) {
        (from, step) = (from + step, step * 2);
    }
    let near = &ascending[from..ascending.len().min(from + step)];
    from + match near.as_array::<8>() {
        Some(near) => near.iter().map(|&other| usize::from(other < row)).sum(),
        None => near.partition_point(|&other| other < row),
    }
}
