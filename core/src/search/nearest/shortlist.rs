//! Keeps the rows that can be among the best, given only bounds on their scores.

use crate::view::RowId;

pub(super) struct Shortlist {
    wanted: usize,
    /// `wanted` rows are sure to score this much.
    floor: f32,
    /// The highest lower bounds so far.
    lows: Vec<f32>,
    /// Each with its upper bound.
    rows: Vec<(RowId, f32)>,
}

impl Shortlist {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, floor: f32::NEG_INFINITY, lows: Vec::new(), rows: Vec::new() }
    }

    #[inline]
    pub fn offer(&mut self, id: RowId, (low, high): (f32, f32)) {
        if high >= self.floor {
            self.rows.push((id, high));
        }
        if low > self.floor {
            self.lows.push(low);
            if self.lows.len() / 2 >= self.wanted {
                self.floor();
            }
        }
    }

    /// The most that `wanted` of the rows so far are sure to score.
    pub fn floor(&mut self) -> f32 {
        if self.lows.len() >= self.wanted {
            self.floor =
                *self.lows.select_nth_unstable_by(self.wanted - 1, |a, b| b.total_cmp(a)).1;
            self.lows.truncate(self.wanted);
        }
        self.floor
    }

    /// In order of row.
    pub fn finish(mut self) -> Vec<RowId> {
        let floor = self.floor();
        let kept = self.rows.into_iter().filter(|(_, high)| *high >= floor);
        let mut ids: Vec<RowId> = kept.map(|(id, _)| id).collect();
        ids.sort_by_cached_key(RowId::order);
        ids
    }
}
