//! Picks a term's [champions](crate::segment::champions) while its blocks are written.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::segment::champions::Cutoff;
use crate::simd::BLOCK;

/// A term has one champion for this many rows, up to a block of them.
const ROWS_PER_CHAMPION: usize = 16;
/// Fewer would seldom outlast some deletions, and so short a term is soon read whole.
const FEWEST: usize = 24;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Contest {
    offset: f32,
    /// The least ratio of a row that has dropped out.
    least: Option<f32>,
    entrants: Vec<Entrant>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entrant {
    ratio: f32,
    pub row: u32,
    pub length: u32,
    /// By field.
    pub counts: SmallVec<[(u8, u32); 2]>,
}

impl Contest {
    pub fn new(typical_length: f32) -> Self {
        // With the usual `b`, a row's norm is in proportion to this plus its length.
        Self { offset: (typical_length / 3.0).max(1.0), ..Self::default() }
    }

    /// Enters the rows of a block, with their lengths and counts in units. `by_field` is given a slot.
    pub fn enter(
        &mut self,
        (rows, lengths, counts): (&[u32], &[u32], &[f32]),
        by_field: impl Fn(usize) -> SmallVec<[(u8, u32); 2]>,
    ) {
        let least = self.least.unwrap_or(f32::INFINITY);
        for (slot, ((&row, &length), count)) in rows.iter().zip(lengths).zip(counts).enumerate() {
            let ratio = (self.offset + length as f32) / count;
            if ratio < least {
                self.entrants.push(Entrant { ratio, row, length, counts: by_field(slot) });
            }
        }
        if self.entrants.len() > 3 * BLOCK {
            self.keep_best(BLOCK);
        }
    }

    /// The champions of a term with so many rows, ascending, if it has any. Starts afresh.
    pub fn finish(&mut self, rows: u32) -> Option<(Vec<Entrant>, Cutoff)> {
        let count = (rows as usize / ROWS_PER_CHAMPION).min(BLOCK);
        if count >= FEWEST && self.entrants.len() > count {
            self.keep_best(count);
        }
        let least = self.least.take().filter(|_| count >= FEWEST);
        let mut champions = std::mem::take(&mut self.entrants);
        least.map(|least| {
            champions.sort_unstable_by_key(|champion| champion.row);
            (champions, Cutoff { offset: self.offset, least })
        })
    }

    fn keep_best(&mut self, count: usize) {
        let order = |entrant: &Entrant| (entrant.ratio.to_bits(), entrant.row);
        self.least = Some(self.entrants.select_nth_unstable_by_key(count, order).1.ratio);
        self.entrants.truncate(count);
    }
}
