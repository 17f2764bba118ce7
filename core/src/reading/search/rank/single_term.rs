//! Ranks the rows of a query with one word, a posting list at a time.
//!
//! A common term stores a *champion list* of its best rows (Manning, Raghavan and Schütze,
//! "Introduction to Information Retrieval", section 7.1.3), with a cutoff that bounds all its other
//! rows. The answer is exact: if the cutoff cannot prove it, the blocks with the highest bounds are
//! read.

use bytemuck::cast_slice;
use multiversion::multiversion;

use super::{Driver, Ranker, lower_bound_of_best};
use crate::Result;
use crate::common::simd::BLOCK;
use crate::reading::search::TermScorer;
use crate::storage::segment::Block;
use crate::storage::segment::champions::Cutoff;

/// How many blocks are prefetched ahead of the one being scored.
const AHEAD: usize = 8;
/// Covers the rounding of a scorer that is scaled twice.
const SLACK: f32 = 1e-5;

impl Ranker<'_, '_> {
    /// Ranks the rows of one list of the only clause that has any.
    pub fn rank_single_term(&mut self, driver: Driver) -> Result<()> {
        let is_settled = driver.list(self.scorer).highest < self.needed(0);
        if is_settled || self.rank_champions(driver)? {
            return Ok(());
        }
        self.rank_best_blocks(driver)
    }

    /// Ranks a term's champions, or its only block. Returns true if no other row can reach the
    /// threshold.
    fn rank_champions(&mut self, driver: Driver) -> Result<bool> {
        let (segment, list) = (self.context.segment, driver.list(self.scorer));
        let Some(member) = list.member() else { return Ok(false) };
        let (mut term, mut beyond) = (list.term.clone(), 0.0f64);
        // The closest forms come first, so that the term's other rows can be estimated as less close.
        if let Some(grades) = &member.grades
            && self.context.query.neighbours.is_empty()
            && let others = grades.of_forms.iter().filter(|&&grade| grade < member.grade)
            && let Some(next) = others.copied().reduce(f32::max)
        {
            let closest = grades.of_forms.iter().enumerate().filter(|own| *own.1 == member.grade);
            let mut has_all = true;
            for (form, _) in closest {
                match segment.form_champions(&member.term, form)? {
                    Some((block, cutoff)) => {
                        beyond = beyond.max(self.rank_block(&block, Some(cutoff), &term)?)
                    }
                    None => has_all = false,
                }
            }
            if has_all {
                term = term.scaled(next / member.grade * (1.0 + SLACK));
            }
        }
        let Some((block, cutoff)) = segment.best_block(&member.term)? else { return Ok(false) };
        beyond = beyond.max(self.rank_block(&block, cutoff, &term)?);
        self.score_waiting()?;
        Ok(cutoff.is_none() || beyond < self.needed(0))
    }

    /// Returns the highest estimate of a row beyond the cutoff.
    fn rank_block(
        &mut self,
        block: &Block<'_>,
        cutoff: Option<Cutoff>,
        term: &TermScorer,
    ) -> Result<f64> {
        self.context.effort.spend(BLOCK / 4)?;
        let needed = self.needed(0);
        self.scratch.candidates.score_block(block, term, needed, &mut self.norms)?;
        self.collect_candidates((&[], &[]))?;
        Ok(cutoff.map_or(0.0, |cutoff| term.at_ratio(self.norms.scorer.ratio_beyond(cutoff))))
    }

    /// A block's bound is usually the estimate of one of its rows, so this guesses the final threshold
    /// from the highest bounds, and reads only the blocks that reach it. If the threshold ends up
    /// lower, the guess was too high, and it goes on with a lower one.
    fn rank_best_blocks(&mut self, driver: Driver) -> Result<()> {
        driver.list(self.scorer).find_bounds(self.norms.scorer)?;
        let mut wanted = self.collector.depth().saturating_add(1);
        loop {
            let (needed, list) = (self.needed(0), driver.list(self.scorer));
            let guess =
                lower_bound_of_best(cast_slice(&list.bounds), wanted).map_or(0.0, f32::from_bits);
            self.guess = list.term.round(guess).max(needed);
            let blocks = indexes_at_least(&list.bounds, list.term.least_unrounded(self.guess));
            blocks.iter().take(AHEAD).for_each(|&block| list.prefetch(block as usize));
            for (at, &block) in blocks.iter().enumerate() {
                if let Some(&later) = blocks.get(at + AHEAD) {
                    driver.list(self.scorer).prefetch(later as usize);
                }
                self.score_driver_block(driver, block as usize, &mut [])?;
                if self.is_exact || self.scratch.candidates.len() >= BLOCK || at + 1 == blocks.len()
                {
                    self.collect_candidates((&[], &[]))?;
                }
            }
            self.score_waiting()?;
            if std::mem::take(&mut self.guess) <= self.needed(0) {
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
