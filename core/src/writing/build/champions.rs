//! Picks a term's [champions](crate::storage::segment::champions) while its blocks are written.
//!
//! Postings are ranked by the ratio `(offset + length) / count`, which falls as the BM25 score
//! rises. Only a few blocks' worth are held at a time, however long the term is.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::common::simd::BLOCK;
use crate::storage::segment::Place;
use crate::storage::segment::champions::Cutoff;

/// A term has one champion for this many rows, up to a block of them.
const ROWS_PER_CHAMPION: usize = 16;
/// A term that would have fewer champions has none. A few deletions would exhaust them, and such a
/// term is quickly read in full.
const FEWEST_CHAMPIONS: usize = 24;

/// Each form of a term has champions of its own if the term has this many rows, and at most so many
/// forms. Each has at least this many, or all its rows.
const LEAST_ROWS_BY_FORM: u32 = 1024;
const MOST_FORMS: u32 = u64::BITS;
const FEWEST_OF_FORM: usize = 16;

/// A block's rows, with their lengths and their counts in units.
pub(super) type BlockRows<'b> = (&'b [u32], &'b [u32], &'b [f32]);
pub(super) type FieldCounts = SmallVec<[(u8, u32); 2]>;
/// Some postings in row order, and the bound on the others.
pub(super) type Champions = (Vec<Candidate>, Cutoff);

/// Keeps the best postings of the current term. A pending merge stores it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct ChampionSelector {
    offset: f32,
    /// The least ratio of the rows that have been dropped. A row must be below it to become a
    /// candidate.
    least: Option<f32>,
    candidates: Vec<Candidate>,
}

/// A posting that may become a champion.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Candidate {
    ratio: f32,
    pub row: u32,
    pub length: u32,
    /// Each field that holds the term, with its count.
    pub counts: FieldCounts,
}

/// Keeps the best postings of each form of the current term.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct FormSelectors {
    /// By form, with its number of rows. It is empty while the term has had only its first form.
    forms: Vec<(ChampionSelector, u32)>,
    /// The term's rows so far.
    rows: u32,
    has_too_many: bool,
}

impl ChampionSelector {
    pub fn new(typical_length: f32) -> Self {
        // With the usual `b`, a row's norm is in proportion to this plus its length.
        Self { offset: (typical_length / 3.0).max(1.0), ..Self::default() }
    }

    /// Considers the rows of a block. `by_field` gives the counts of the row in a slot, and is called
    /// only for candidates.
    pub fn add_block(&mut self, block: BlockRows<'_>, by_field: impl Fn(usize) -> FieldCounts) {
        (0..block.0.len()).for_each(|slot| self.add(block, slot, &by_field));
    }

    #[inline]
    fn add(
        &mut self,
        (rows, lengths, counts): BlockRows<'_>,
        slot: usize,
        by_field: impl Fn(usize) -> FieldCounts,
    ) {
        let (row, length) = (rows[slot], lengths[slot]);
        let ratio = (self.offset + length as f32) / counts[slot];
        if self.least.is_none_or(|least| ratio < least) {
            self.candidates.push(Candidate { ratio, row, length, counts: by_field(slot) });
            if self.candidates.len() > 3 * BLOCK {
                self.keep_best(BLOCK);
            }
        }
    }

    /// Ends a term that has `rows` rows. Returns its champions if it has any, and leaves the selector
    /// ready for the next term.
    pub fn finish(&mut self, rows: u32) -> Option<Champions> {
        let count = rows as usize / ROWS_PER_CHAMPION;
        let champions =
            (count >= FEWEST_CHAMPIONS && !self.candidates.is_empty()).then(|| self.take(count));
        self.least = None;
        self.candidates.clear();
        champions
    }

    fn take(&mut self, count: usize) -> Champions {
        if self.candidates.len() > count.min(BLOCK) {
            self.keep_best(count.min(BLOCK));
        }
        let mut champions = std::mem::take(&mut self.candidates);
        champions.sort_unstable_by_key(|champion| champion.row);
        (champions, Cutoff { offset: self.offset, least: self.least.unwrap_or(f32::MAX) })
    }

    /// Keeps the best `count` candidates, in linear time. There must be more than that.
    fn keep_best(&mut self, count: usize) {
        let best_first =
            |a: &Candidate, b: &Candidate| a.ratio.total_cmp(&b.ratio).then(a.row.cmp(&b.row));
        let (_, best_dropped, _) = self.candidates.select_nth_unstable_by(count, best_first);
        self.least = Some(best_dropped.ratio);
        self.candidates.truncate(count);
    }
}

impl FormSelectors {
    /// Considers the rows of a block, before `of_term` does. `places` has each field's counts and
    /// places.
    pub(super) fn add_block<'p>(
        &mut self,
        of_term: &ChampionSelector,
        block: BlockRows<'_>,
        places: impl Iterator<Item = (&'p [u32], &'p [Place])> + Clone,
        by_field: impl Fn(usize) -> FieldCounts,
    ) {
        let (count, earlier) = (block.0.len(), self.rows);
        self.rows += count as u32;
        let all = places.clone().flat_map(|(_, places)| places);
        let highest = all.fold(0, |highest, place| place.form.max(highest));
        self.has_too_many |= highest >= MOST_FORMS;
        if self.has_too_many || (highest == 0 && self.forms.is_empty()) {
            return;
        }
        if self.forms.is_empty() {
            self.forms.push((of_term.clone(), earlier));
        }
        let empty = || (ChampionSelector { offset: of_term.offset, ..Default::default() }, 0);
        self.forms.resize_with(self.forms.len().max(highest as usize + 1), empty);
        let mut held = [0u64; BLOCK];
        for (counts, places) in places {
            let mut places = places.iter();
            for (held, &own) in held.iter_mut().zip(&counts[..count]) {
                places.by_ref().take(own as usize).for_each(|place| *held |= 1 << place.form);
            }
        }
        for (slot, mut forms) in held.into_iter().enumerate() {
            while forms != 0 {
                let (selector, rows) = &mut self.forms[forms.trailing_zeros() as usize];
                selector.add(block, slot, &by_field);
                (*rows, forms) = (*rows + 1, forms & (forms - 1));
            }
        }
    }

    /// Ends a term. Returns the champions of each form, or none.
    pub(super) fn finish(&mut self) -> Vec<Champions> {
        let Self { forms, rows, has_too_many } = std::mem::take(self);
        if has_too_many || rows < LEAST_ROWS_BY_FORM || forms.iter().any(|form| form.1 == 0) {
            return Vec::new();
        }
        let count = |rows: u32| (rows as usize / ROWS_PER_CHAMPION / 4).max(FEWEST_OF_FORM);
        forms.into_iter().map(|(mut selector, rows)| selector.take(count(rows))).collect()
    }
}
