//! The best rows of one segment so far.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(super) struct Top {
    wanted: usize,
    /// Worst on top. Scores are not negative, so their bits order as they do.
    heap: BinaryHeap<(Reverse<u64>, u32)>,
    /// What other segments have already made a row need.
    outer_floor: f64,
}

impl Top {
    pub fn new(wanted: usize, outer_floor: f64) -> Self {
        Self { wanted, heap: BinaryHeap::with_capacity(wanted.min(1024)), outer_floor }
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    /// Starts over, to take only rows that reach `floor`.
    pub fn restart(&mut self, floor: f64) {
        self.heap.clear();
        self.outer_floor = floor;
    }

    pub fn is_full(&self) -> bool {
        self.heap.len() == self.wanted
    }

    /// The least score that gets a row in, if it is `first` or later. A tie goes to the lower row.
    #[inline]
    pub fn floor(&self, first: u32) -> f64 {
        match self.heap.peek() {
            Some(&(Reverse(bits), row)) if self.heap.len() >= self.wanted => {
                f64::from_bits(bits + u64::from(first > row))
            }
            _ => self.outer_floor,
        }
    }

    #[inline]
    pub fn offer(&mut self, row: u32, score: f64) {
        if score < self.floor(row) {
            return;
        }
        let entry = (Reverse(score.to_bits()), row);
        if self.heap.len() < self.wanted {
            self.heap.push(entry);
        } else if let Some(mut worst) = self.heap.peek_mut() {
            *worst = entry;
        }
    }

    /// Best first.
    pub fn into_sorted(self) -> impl Iterator<Item = (u32, f64)> {
        let mut entries = self.heap.into_vec();
        entries.sort_unstable();
        entries.into_iter().map(|(Reverse(bits), row)| (row, f64::from_bits(bits)))
    }
}
