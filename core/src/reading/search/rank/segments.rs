//! Ranks one segment after another, and merges their best rows.
//!
//! The rows of earlier segments set the threshold with which the next one starts. A segment is first
//! ranked without its costly expansions, if that has a chance: when the threshold ends up above all
//! that they could give a row, they are never looked up. Otherwise that threshold lets a
//! [`Sieve`] read only a little of them.

use super::collector::TopKCollector;
use super::strategy::{self, ListFacts, SegmentFacts, Strategy};
use super::{Ranker, Scratch};
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::search::Search;
use crate::reading::search::boost::Factors;
use crate::reading::search::clause_lists::ClauseLists;
use crate::reading::search::matcher::{Matcher, SegmentContext};
use crate::reading::search::segment_scorer::SegmentScorer;
use crate::reading::search::sieve::Sieve;
use crate::storage::searcher::RowId;

/// Few rows score above this share of what their words could give at most.
const LIKELY_SHARE: f64 = 0.93;

impl Search {
    /// The best `wanted` live matches, by descending score and then by ascending key. `wanted` must
    /// not be 0.
    pub fn top(&self, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        if let Some(ranking) = &self.ranking {
            return ranking.top(self, host, wanted);
        }
        let (effort, mut scratch) = (Effort::new(host), Scratch::default());
        let mut best: Vec<(RowId, f64)> = Vec::new();
        for segment in 0..self.searcher.segments.len() {
            let threshold = best.get(wanted - 1).map_or(0.0, |last| last.1);
            let context = self.context(host, &effort, segment);
            let collector = self.rank_segment(context, (wanted, threshold), &mut scratch)?;
            let more = collector.into_sorted().map(|(row, score)| (RowId { segment, row }, score));
            best = self.interleave(host, best, more, wanted)?;
        }
        debug_assert!(best.len() <= wanted);
        Ok(best)
    }

    /// Collects those of a segment's best rows that reach `threshold`.
    fn rank_segment(
        &self,
        context: SegmentContext<'_>,
        (wanted, mut threshold): (usize, f64),
        scratch: &mut Scratch,
    ) -> Result<TopKCollector> {
        let (mut scorer, mut ranked) = (SegmentScorer::new(self, context)?, None);
        let (highest_factor, is_few) =
            (scorer.factors.highest(), wanted < context.segment.rows() as usize);
        let mut lacks_threshold = threshold == 0.0 && self.boosts.is_empty();
        loop {
            let mut wanting = Self::highest_deferred(&scorer, highest_factor);
            wanting.retain(|&(_, highest)| highest >= threshold);
            let closest = wanting.iter().map(|&(at, _)| &scorer.clauses[at]);
            let closest = closest.max_by(|a, b| a.deferred.total_cmp(&b.deferred));
            let (closeness, is_wide) =
                closest.map_or((0.0, false), |own| (own.deferred, own.defers_wide(&self.query)));
            if wanting.is_empty()
                && let Some(done) = ranked
            {
                return Ok(done);
            }
            // One prefix costs more than a ranking does, and all the split words together less.
            let likely = LIKELY_SHARE * scorer.clauses.iter().map(|own| own.highest).sum::<f64>();
            let spared = wanting.iter().filter(|&&(_, highest)| highest < likely).count();
            let is_worthwhile =
                spared == wanting.len() || (is_wide && (spared > 0 || lacks_threshold));
            if ranked.is_none() && (wanting.is_empty() || (is_few && is_worthwhile)) {
                let collector = TopKCollector::new(wanted, threshold, context.segment.rows());
                let collector = self.rank_opened(context, &mut scorer, collector, scratch)?;
                (threshold, lacks_threshold) = (ranked.insert(collector).threshold(0), false);
                continue;
            }

            let mut numbers: Vec<usize> =
                wanting.iter().map(|&(at, _)| scorer.clauses[at].number).collect();
            numbers.sort_unstable();
            let mut sieve = None;
            if is_wide && threshold > 0.0 {
                let needed = threshold / highest_factor * (1.0 - super::SLACK);
                sieve = Sieve::new(
                    (context, &self.scorer),
                    &mut scorer.clauses,
                    &scorer.bonuses,
                    needed,
                )?;
            }
            let mut is_wider = false;
            for clause in
                scorer.clauses.iter_mut().filter(|own| numbers.binary_search(&own.number).is_ok())
            {
                is_wider |= clause.open_down_to(context, closeness, sieve.as_ref())?;
            }
            if is_wider && ranked.take().is_some() {
                scorer.factors = Factors::new(context, &self.boosts)?;
            }
        }
    }

    /// For each clause that has expansions left to open, its index, and an upper bound on the score of
    /// a row that has the word by one of those.
    fn highest_deferred(scorer: &SegmentScorer<'_>, factor: f64) -> Vec<(usize, f64)> {
        let bonus = scorer.bonuses.iter().map(|bonus| bonus.1).fold(0.0, f64::max);
        let all = bonus + scorer.clauses.iter().map(ClauseLists::highest_of_all).sum::<f64>();
        let bound = |(at, clause): (usize, &ClauseLists<'_>)| {
            let sum = all - clause.highest_of_all() + clause.highest_deferred()?;
            Some((at, sum * factor * (1.0 + super::SLACK)))
        };
        scorer.clauses.iter().enumerate().filter_map(bound).collect()
    }

    /// Ranks a segment by the expansions that have been opened.
    fn rank_opened<'a>(
        &'a self,
        context: SegmentContext<'a>,
        scorer: &mut SegmentScorer<'a>,
        collector: TopKCollector,
        scratch: &mut Scratch,
    ) -> Result<TopKCollector> {
        scorer.clauses.sort_by_key(|clause| clause.rows);
        let lists = observe(&scorer.clauses);
        if lists.lacks_required || (lists.is_empty && self.plan.is_scored) {
            return Ok(collector);
        }
        let whole_query = || Matcher::new(context, &self.query.root);
        let residual =
            if self.plan.is_scored { self.plan.residual(context) } else { whole_query() }?;
        let facts = SegmentFacts {
            rows: context.segment.rows(),
            is_scored: self.plan.is_scored,
            residual_matches: residual.max_matches,
        };
        let strategy = strategy::choose(facts, lists);
        if strategy == Strategy::Skip {
            return Ok(collector);
        }
        let mut ranker = Ranker::new(context, &self.scorer, (scorer, residual), collector, scratch);
        let postings = lists.first_required_rows.unwrap_or(lists.total_rows);
        let walked = if self.plan.is_scored { postings } else { u32::MAX };
        ranker.rank_favoured(walked.min(facts.residual_matches))?;
        if strategy == Strategy::WalkPostings {
            ranker.rank_postings()?;
        } else {
            let mut matcher = std::mem::replace(&mut ranker.residual, Matcher::every(context));
            if strategy == Strategy::WalkQuery && self.plan.is_scored {
                matcher = whole_query()?;
            }
            ranker.rank_matches(&mut matcher)?;
        }
        ranker.score_waiting()?;
        Ok(ranker.collector)
    }

    /// Merges two ranked lists. Keys are read only to break ties between segments.
    pub fn interleave(
        &self,
        host: &dyn ReadHost,
        earlier: Vec<(RowId, f64)>,
        more: impl Iterator<Item = (RowId, f64)>,
        wanted: usize,
    ) -> Result<Vec<(RowId, f64)>> {
        let mut more = more.peekable();
        if earlier.is_empty() || more.peek().is_none() {
            return Ok(if earlier.is_empty() { more.collect() } else { earlier });
        }
        let (mut merged, mut keys) =
            (Vec::with_capacity(earlier.len() + 16), self.searcher.keys(host));
        for old in earlier {
            while let Some(&new) = more.peek().filter(|new| new.1 >= old.1 && merged.len() < wanted)
            {
                if new.1 == old.1 && keys.of(new.0)? > keys.of(old.0)? {
                    break;
                }
                merged.extend(more.next());
            }
            merged.push(old);
        }
        merged.extend(more);
        merged.truncate(wanted);
        Ok(merged)
    }
}

/// `clauses` must be in the order in which they would drive.
fn observe(clauses: &[ClauseLists<'_>]) -> ListFacts {
    let required = || clauses.iter().filter(|clause| clause.is_required);
    ListFacts {
        is_empty: clauses.iter().all(|clause| clause.rows == 0),
        lacks_required: required().any(|clause| clause.rows == 0),
        first_required_rows: required().next().map(|clause| clause.rows),
        total_rows: clauses.iter().fold(0, |sum, clause| clause.rows.saturating_add(sum)),
    }
}
