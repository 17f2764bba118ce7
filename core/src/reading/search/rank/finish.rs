//! Takes candidates from their first estimate to the collector.

use bytemuck::cast_slice;

use super::collector::TopKCollector;
use super::{Probe, Ranker, Scratch, lower_bound_of_best};
use crate::Result;

/// Rows are scored once so many wait for each that is wanted. More would keep the threshold low for
/// too long.
const WAITING_FOR_EACH: usize = 6;
const MOST_WAITING: usize = 1024;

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
            self.offer_estimates(needed)?
        } else {
            self.keep_for_scoring()?
        }
        self.scratch.candidates.set_len(0);
        Ok(())
    }

    /// Adds each probe's estimate, and drops the candidates that can no longer reach `threshold` even
    /// if `later` is added afterwards.
    #[inline]
    fn add_estimates(&mut self, probes: &[Probe], threshold: f64, later: f64) -> Result<()> {
        for (at, probe) in probes.iter().enumerate() {
            if !self.scorer.factors.is_empty() {
                self.keep_boosted_enough(probe.remaining)?;
            }
            let Scratch { candidates, probed, .. } = self.scratch;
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

    /// Keeps the candidates that could reach the threshold with their own boosts, if `remaining` were
    /// added. Most have a far lower boost than the highest.
    fn keep_boosted_enough(&mut self, remaining: f64) -> Result<()> {
        let Scratch { candidates, factors, survivors, .. } = self.scratch;
        let (threshold, more) = (self.collector.threshold(0), remaining + self.rounding);
        self.scorer.factors.read(&candidates.rows, false, factors)?;
        survivors.resize(candidates.len(), 0);
        let mut kept = 0;
        for (at, (score, factor)) in (0..).zip(candidates.scores.iter().zip(&*factors)) {
            survivors[kept] = at;
            kept += usize::from((score + more) * factor >= threshold);
        }
        candidates.keep(&survivors[..kept]);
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
    fn offer_estimates(&mut self, needed: f64) -> Result<()> {
        let (candidates, wanted) = (&mut self.scratch.candidates, self.collector.depth());
        // Most rows that enter a small collector would soon leave it, so only the best are offered.
        let best = (candidates.len() / 3 > wanted && !self.collector.has_ceiling())
            .then(|| lower_bound_of_best(cast_slice(&candidates.scores), wanted));
        candidates.keep_at_least(best.flatten().map_or(0.0, f64::from_bits).max(needed));
        self.collector.offer(candidates.rows.iter().copied().zip(candidates.scores.iter().copied()))
    }

    /// Lets the candidates that could enter the collector wait for their exact scores. Most would soon
    /// leave it again, so the more wait together, the fewer need them.
    fn keep_for_scoring(&mut self) -> Result<()> {
        let Scratch { candidates, factors, waiting, .. } = self.scratch;
        candidates.scores.iter_mut().for_each(|estimate| *estimate += self.rounding);
        if !self.scorer.factors.is_empty() {
            self.scorer.factors.read(&candidates.rows, false, factors)?;
            candidates.scores.iter_mut().zip(&*factors).for_each(|(own, factor)| *own *= factor);
        }
        let all = candidates.rows.iter().zip(&*candidates.norms).zip(&*candidates.scores);
        let all = all.map(|((&row, &norm), &estimate)| Waiting { row, norm, estimate });
        waiting.extend(all.filter(|own| own.competes(&self.collector)));
        let enough = self.collector.depth().saturating_mul(WAITING_FOR_EACH).min(MOST_WAITING);
        if waiting.len() >= enough { self.score_waiting() } else { Ok(()) }
    }

    /// Scores the waiting rows, those with the highest estimates first, since that may spare the
    /// others. Call it before the threshold is taken as final.
    pub fn score_waiting(&mut self) -> Result<()> {
        let Scratch { probed, waiting, .. } = self.scratch;
        let mut count = self.collector.depth();
        while !waiting.is_empty() {
            let first = waiting.len().saturating_sub(count);
            waiting.select_nth_unstable_by(first, |a, b| {
                a.estimate.total_cmp(&b.estimate).then(b.row.cmp(&a.row))
            });
            let mut best = waiting.split_off(first);
            best.sort_unstable_by_key(|own| own.row);
            best.dedup_by_key(|own| own.row);
            let (rows, norms): (Vec<u32>, Vec<f32>) =
                best.iter().map(|own| (own.row, own.norm)).unzip();
            let scores = self.scorer.score(
                (&rows, &norms),
                self.collector.threshold(0),
                probed,
                |_, _| {},
            )?;
            // A row that has no score is offered too, below any threshold, so that it counts as seen.
            let scores = scores.into_iter().map(|score| score.unwrap_or(f64::NEG_INFINITY));
            self.collector.offer(rows.into_iter().zip(scores))?;
            waiting.retain(|own| own.competes(&self.collector));
            count = count.saturating_add(count / 2 + 1);
        }
        Ok(())
    }
}

/// A matching row that has no exact score yet.
#[derive(Clone, Copy)]
pub(super) struct Waiting {
    row: u32,
    norm: f32,
    /// With its boost.
    estimate: f64,
}

impl Waiting {
    #[inline]
    fn competes(&self, collector: &TopKCollector<'_>) -> bool {
        self.estimate >= collector.threshold(self.row) && !collector.has_seen(self.row)
    }
}
