//! Ranks the rows of a query with one term.

use bytemuck::cast_slice;
use multiversion::multiversion;

use super::{Ranker, reached_by};
use crate::Result;
use crate::search::list::List;
use crate::search::scorer::TermScorer;
use crate::segment::Block;
use crate::segment::champions::Cutoff;

/// How many of a lone term's blocks are on their way from memory at a time.
const AHEAD: usize = 8;

impl Ranker<'_> {
    /// Ranks the rows in a lone term's best block. True if no other row can reach the top.
    pub fn rank_best(
        &mut self,
        (block, cutoff): &(Block<'_>, Option<Cutoff>),
        term: &TermScorer,
    ) -> Result<bool> {
        self.candidates.score_block(block, term, self.top.floor(0), &mut self.norms)?;
        self.complete(&mut [], (&[], &[]), 0)?;
        let beyond = |cutoff| term.at_ratio(self.norms.scorer.ratio_beyond(cutoff));
        Ok(cutoff.is_none_or(|cutoff| beyond(cutoff) < self.top.floor(0)))
    }

    /// Ranks the rows of a lone term. A block's bound is mostly the score of one of its rows, so
    /// the best rows are likely to reach the best few bounds, and other blocks need not be read.
    /// A guess that leaves the top short was too high, and is lowered.
    pub fn rank_alone(&mut self, lists: &mut [List<'_>]) -> Result<()> {
        lists[0].find_bounds(self.norms.scorer);
        let (sure, mut wanted) = (self.top.floor(0), self.top.wanted().saturating_add(1));
        loop {
            let list = &lists[0];
            let guess = reached_by(cast_slice(&list.bounds), wanted).map_or(0.0, f32::from_bits);
            let guess = list.term.round(guess);
            self.top.restart(guess.max(sure));
            let blocks = indexes_at_least(&list.bounds, list.term.least_unrounded(guess.max(sure)));
            blocks.iter().take(AHEAD).for_each(|&block| list.prefetch(block as usize));
            for (at, &block) in blocks.iter().enumerate() {
                blocks
                    .get(at + AHEAD)
                    .into_iter()
                    .for_each(|&later| lists[0].prefetch(later as usize));
                self.score_lead(lists, 0, block as usize, &mut [])?;
                self.complete(lists, (&[], &[]), 0)?;
            }
            if guess <= sure || self.top.is_full() {
                return Ok(());
            }
            // Bounds that tie would otherwise give the same guess again.
            wanted = wanted.max(blocks.len()).saturating_mul(4);
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1"))]
fn indexes_at_least(bounds: &[f32], least: f32) -> Vec<u32> {
    let mut indexes = Vec::with_capacity(64);
    for (first, bounds) in (0..).step_by(32).zip(bounds.chunks(32)) {
        let marks =
            (0..).zip(bounds).map(|(bit, &bound): (u32, _)| u32::from(bound >= least) << bit);
        let mut marks = marks.fold(0, |marks, mark| marks | mark);
        while marks != 0 {
            indexes.push(first + marks.trailing_zeros());
            marks &= marks - 1;
        }
    }
    indexes
}
