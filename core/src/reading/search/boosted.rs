//! Applies the option `boost` to a ranking by vectors or by a fusion.

use super::Search;
use super::boost::Factors;
use super::fusion::in_order;
use super::ranking::{Facts, Ranking};
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::storage::searcher::RowId;

/// Each time that the ranking is read further, it is read this many times as far.
const GROWTH: usize = 8;

pub(super) struct Boosted<R> {
    pub ranking: R,
    /// A search with no words, so that a row scores its factor.
    pub factors: Search,
}

impl<R: Ranking> Boosted<R> {
    fn highest_factor(&self, host: &dyn ReadHost, effort: &Effort<'_>) -> Result<f64> {
        (0..self.factors.searcher.segments.len()).try_fold(0.0, |highest, segment| {
            let context = self.factors.context(host, effort, segment);
            Ok(Factors::new(context, &self.factors.boosts)?.highest().max(highest))
        })
    }
}

impl<R: Ranking> Ranking for Boosted<R> {
    /// Reads the ranking until no later row could be lifted among the best.
    fn top(&self, among: &Search, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        let effort = Effort::new(host);
        let (highest, mut read) = (self.highest_factor(host, &effort)?, wanted);
        loop {
            read = read.saturating_mul(GROWTH);
            let mut rows = self.ranking.top(among, host, read)?;
            let later = rows.get(read - 1).map(|last| boosted(last.1, highest));
            let ids: Vec<RowId> = rows.iter().map(|row| row.0).collect();
            for (row, factor) in rows.iter_mut().zip(self.factors.scores(host, &ids)?) {
                row.1 = boosted(row.1, factor);
            }
            let mut best = in_order(&among.searcher, host, rows, &effort)?;
            best.truncate(wanted);
            if later.is_none_or(|later| best.last().is_some_and(|last| later < last.1)) {
                return Ok(best);
            }
        }
    }

    fn scores(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<f64>> {
        let (scores, factors) = (self.ranking.scores(host, ids)?, self.factors.scores(host, ids)?);
        Ok(scores.into_iter().zip(factors).map(|(score, factor)| boosted(score, factor)).collect())
    }

    fn explain(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts> {
        let mut facts = self.ranking.explain(host, id)?;
        facts.insert("boost".into(), self.factors.scores(host, &[id])?.pop().into());
        Ok(facts)
    }

    fn cost_of_all(&self) -> Option<u64> {
        self.ranking.cost_of_all()
    }
}

/// A negative cosine stays as it is, since a higher factor must not lower a score.
fn boosted(score: f64, factor: f64) -> f64 {
    if score > 0.0 { score * factor } else { score }
}
