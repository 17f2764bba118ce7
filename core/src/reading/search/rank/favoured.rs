//! Ranks first the rows that can score far above what their words give: those that have a bonus for
//! a whole field, and those with the highest boosts. The bounds on all other rows then need not
//! allow for that.

use super::{Driver, FIRST_BATCH, LARGEST_BATCH, Ranker};
use crate::Result;

/// The rows listed for their boosts are at most one in this many of those that would be walked.
const LISTED_SHARE: u64 = 16;
/// Each round may list this many times as many rows as the one before.
const GROWTH: u64 = 4;

impl Ranker<'_, '_> {
    /// `walked` is about how many rows the ranking would otherwise go through.
    pub fn rank_favoured(&mut self, walked: u32) -> Result<()> {
        let favoured = std::mem::take(&mut self.favoured);
        self.rank_with_bonuses(&favoured)?;
        self.favoured = favoured;
        if self.scorer.factors.is_empty() {
            return Ok(());
        }
        let (probes, base) = (self.probes_of_all(), self.scorer.base());
        let most_added = probes.first().map_or(0.0, |probe| probe.remaining);
        let known = self.favoured.len() as u64;
        let mut left = (u64::from(walked) / LISTED_SHARE).saturating_sub(known);
        let mut round = known.max(FIRST_BATCH as u64);
        while left > 0 && self.needed(0) <= base + most_added {
            let rows = self.scorer.factors.list_best(round.min(left))?;
            for batch in rows.chunks(LARGEST_BATCH) {
                self.rank_rows(&mut batch.to_vec(), &probes)?;
            }
            self.score_waiting()?;
            self.highest_factor = self.scorer.factors.highest();
            left = if round < left { left - rows.len() as u64 } else { 0 };
            round *= GROWTH;
            self.favoured.extend(rows);
        }
        // This sort merges the runs that are in order already.
        self.favoured.sort();
        self.favoured.dedup();
        Ok(())
    }

    /// Ranks the favoured rows that are in any of some lists.
    pub fn rank_favoured_again(&mut self, lists: &[Driver]) -> Result<()> {
        let mut rows = Vec::new();
        for driver in lists.iter().filter(|_| !self.favoured.is_empty()) {
            driver.list(self.scorer).probe(&self.favoured, &mut self.scratch.probed)?;
            rows.extend(self.scratch.probed.iter().map(|(at, _)| self.favoured[at]));
        }
        rows.sort();
        rows.dedup();
        self.rank_with_bonuses(&rows)
    }

    /// Ranks ascending rows that may have any bonus and boost.
    fn rank_with_bonuses(&mut self, rows: &[u32]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (probes, base) = (self.probes_of_all(), self.scorer.base());
        let most_added = probes.first().map_or(0.0, |probe| probe.remaining);
        let others = std::mem::replace(&mut self.highest_factor, self.first_factor);
        let (mut starts, mut next) = (Vec::new(), 0);
        for batch in rows.chunks(LARGEST_BATCH) {
            let (least, bonuses) = (self.needed(batch[0]) - most_added, &self.scorer.bonuses);
            for &row in batch {
                next += bonuses[next..].iter().take_while(|bonus| bonus.0 < row).count();
                let bonus = bonuses.get(next).filter(|bonus| bonus.0 == row);
                starts.push((row, bonus.map_or(base, |bonus| bonus.1)));
            }
            self.start_from(starts.drain(..).filter(|start| start.1 >= least))?;
            self.collect_candidates((&probes, &[]))?;
        }
        self.score_waiting()?;
        self.highest_factor = others;
        Ok(())
    }
}
