//! Takes candidates from their first estimate to the collector.

use bytemuck::cast_slice;

use super::{Probe, Ranker, Scratch, lower_bound_of_best};
use crate::Result;

impl Ranker<'_, '_> {
    /// Finishes the candidates' scores, offers the matching ones to the collector, and clears them.
    /// Matching is checked between the `early` and the `late` probes.
    #[inline]
    pub fn collect_candidates(&mut self, (early, late): (&[Probe], &[Probe])) -> Result<()> {
        let Some(&first) = self.scratch.candidates.rows.first() else { return Ok(()) };
        let needed = self.needed(first);
        self.context.effort.spend(self.scratch.candidates.len() / 2)?;
        self.add_estimates(early, needed, late.first().map_or(0.0, |probe| probe.remaining))?;
        self.keep_matches()?;
        self.add_estimates(late, needed, 0.0)?;
        if self.is_exact {
            self.offer_estimates(needed)
        } else {
            self.offer_exact_scores()?
        }
        self.scratch.candidates.set_len(0);
        Ok(())
    }

    /// Adds each probe's estimate, and drops the candidates that can no longer reach `threshold` even
    /// if `later` is added afterwards.
    #[inline]
    fn add_estimates(&mut self, probes: &[Probe], threshold: f64, later: f64) -> Result<()> {
        let Scratch { candidates, probed, .. } = self.scratch;
        for (at, probe) in probes.iter().enumerate() {
            if candidates.len() == 0 {
                break;
            }
            let clause = &mut self.scorer.clauses[probe.clause];
            let needed = threshold - probes.get(at + 1).map_or(later, |next| next.remaining);
            self.context.effort.spend(candidates.len() * clause.lists.len())?;
            clause.add_estimates(candidates, probed)?;
            if needed > 0.0 {
                candidates.keep_at_least(needed);
            }
        }
        Ok(())
    }

    /// Keeps the candidates that are live and meet the residual.
    #[inline]
    fn keep_matches(&mut self) -> Result<()> {
        let Scratch { candidates, survivors, .. } = self.scratch;
        if (self.context.live.is_whole() && self.residual.matches_all()) || candidates.len() == 0 {
            return Ok(());
        }
        candidates.rows[..].clone_into(survivors);
        self.context.live.retain_live(survivors);
        self.residual.retain(survivors)?;
        if survivors.len() < candidates.len() {
            candidates.keep_rows(survivors);
        }
        Ok(())
    }

    /// A row that an earlier driver led to comes again with only a part of its score. The collector
    /// has then seen it, or the whole score was too low already.
    #[inline]
    fn offer_estimates(&mut self, needed: f64) {
        let (candidates, wanted) = (&mut self.scratch.candidates, self.collector.wanted());
        // Most rows that enter a small collector would soon leave it, so only the best are offered.
        let best = (candidates.len() / 3 > wanted)
            .then(|| lower_bound_of_best(cast_slice(&candidates.scores), wanted));
        candidates.keep_at_least(best.flatten().map_or(0.0, f64::from_bits).max(needed));
        self.collector
            .offer(candidates.rows.iter().copied().zip(candidates.scores.iter().copied()));
    }

    /// Scores the candidates with the highest estimates first, since that may spare the others.
    fn offer_exact_scores(&mut self) -> Result<()> {
        let Scratch { candidates, probed, survivors, factors } = self.scratch;
        candidates.scores.iter_mut().for_each(|estimate| *estimate += self.rounding);
        if !self.scorer.factors.is_empty() {
            self.scorer.factors.read(&candidates.rows, false, factors)?;
            candidates.scores.iter_mut().zip(&*factors).for_each(|(own, factor)| *own *= factor);
        }
        let (mut count, mut norms) = (self.collector.wanted(), Vec::new());
        loop {
            let collector = &mut self.collector;
            let competes = |&at: &u32| {
                let row = candidates.rows[at as usize];
                candidates.scores[at as usize] >= collector.threshold(row)
                    && !collector.has_seen(row)
            };
            survivors.clear();
            survivors.extend((0..candidates.len() as u32).filter(competes));
            if survivors.is_empty() {
                return Ok(());
            }
            candidates.keep(survivors);
            let least = (candidates.len() / 2 > count)
                .then(|| lower_bound_of_best(cast_slice(&candidates.scores), count));
            let least = least.flatten().map_or(0.0, f64::from_bits);
            survivors.clear();
            norms.clear();
            for at in (0..candidates.len()).filter(|&at| candidates.scores[at] >= least) {
                survivors.push(candidates.rows[at]);
                norms.push(candidates.norms[at]);
            }
            let scores = self.scorer.score((survivors, &norms), probed, |_, _| {})?;
            // A row that is no match is offered too, below any threshold, so that it counts as seen.
            let scores = scores.into_iter().map(|score| score.unwrap_or(f64::NEG_INFINITY));
            collector.offer(survivors.iter().copied().zip(scores));
            count = count.saturating_mul(2);
        }
    }
}
