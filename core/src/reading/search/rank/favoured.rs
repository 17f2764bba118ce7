//! Ranks first the rows that can score far above what their words give: those that have a bonus for
//! a whole field, and those with the highest boosts. The bounds on all other rows then need not
//! allow for that.

use super::{FIRST_BATCH, LARGEST_BATCH, Ranker};
use crate::Result;

/// The rows listed for their boosts are at most one in this many of those that would be walked.
const LISTED_SHARE: u64 = 16;
/// Each round may list this many times as many rows as the one before.
const GROWTH: u64 = 4;

impl Ranker<'_, '_> {
    /// `walked` is about how many rows the ranking would otherwise go through.
    pub fn rank_favoured(&mut self, walked: u32) -> Result<()> {
        if self.scorer.bonuses.is_empty() && self.scorer.factors.is_empty() {
            return Ok(());
        }
        let (probes, base) = (self.probes_of_all(), self.scorer.base());
        let most_added = probes.first().map_or(0.0, |probe| probe.remaining);
        let bonuses = self.scorer.bonuses.clone();
        for batch in bonuses.chunks(LARGEST_BATCH) {
            let least = self.needed(batch[0].0) - most_added;
            self.start_from(batch.iter().copied().filter(|&(_, bonus)| bonus >= least))?;
            self.collect_candidates((&probes, &[]))?;
        }

        self.score_waiting()?;

        let (mut left, mut round) = (u64::from(walked) / LISTED_SHARE, FIRST_BATCH as u64);
        while left > 0 && !self.scorer.factors.is_empty() && self.needed(0) <= base + most_added {
            let rows = self.scorer.factors.list_best(round.min(left))?;
            for batch in rows.chunks(LARGEST_BATCH) {
                self.rank_rows(&mut batch.to_vec(), &probes)?;
            }
            self.score_waiting()?;
            self.highest_factor = self.scorer.factors.highest();
            left = if round < left { left - rows.len() as u64 } else { 0 };
            round *= GROWTH;
        }
        Ok(())
    }
}
