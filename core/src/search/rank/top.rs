//! The best rows of one segment so far.

/// A top of up to this many is cut after every offer, so that its floor is always the highest.
const SHORT: usize = 16;

pub(super) struct Top {
    wanted: usize,
    /// Lower is better: the score's bits inverted, then the row. Scores are not negative, so their
    /// bits order as they do.
    entries: Vec<u128>,
    /// The score and row of the last of `wanted` entries, when they were last cut to that many.
    last: Option<(u64, u32)>,
    /// What other segments have already made a row need.
    outer_floor: f64,
}

impl Top {
    pub fn new(wanted: usize, outer_floor: f64) -> Self {
        Self { wanted, entries: Vec::new(), last: None, outer_floor }
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    /// Starts over, to take only rows that reach `floor`.
    pub fn restart(&mut self, floor: f64) {
        self.entries.clear();
        (self.last, self.outer_floor) = (None, floor);
    }

    pub fn is_full(&self) -> bool {
        self.last.is_some()
    }

    /// No lower score gets a row in, if it is `first` or later. A tie goes to the lower row.
    #[inline]
    pub fn floor(&self, first: u32) -> f64 {
        self.last
            .map_or(self.outer_floor, |(bits, row)| f64::from_bits(bits + u64::from(first > row)))
    }

    #[inline]
    pub fn offer(&mut self, rows: &[u32], scores: &[f64]) {
        let Some(floor) = rows.first().map(|&first| self.floor(first)) else { return };
        let passing = rows.iter().zip(scores).filter(|(_, score)| **score >= floor);
        self.entries.reserve(rows.len());
        self.entries.extend(
            passing.map(|(&row, score)| u128::from(!score.to_bits()) << 32 | u128::from(row)),
        );
        let surplus = if self.wanted <= SHORT { 0 } else { self.wanted / 4 };
        let is_due = self.last.is_none() || self.entries.len() - self.wanted > surplus;
        if is_due && self.entries.len() >= self.wanted {
            let (row, score) = unpack(*self.entries.select_nth_unstable(self.wanted - 1).1);
            self.last = Some((score.to_bits(), row));
            self.entries.truncate(self.wanted);
        }
    }

    /// Best first.
    pub fn into_sorted(mut self) -> impl Iterator<Item = (u32, f64)> {
        self.entries.sort_unstable();
        self.entries.into_iter().take(self.wanted).map(unpack)
    }
}

fn unpack(entry: u128) -> (u32, f64) {
    (entry as u32, f64::from_bits(!(entry >> 32) as u64))
}
