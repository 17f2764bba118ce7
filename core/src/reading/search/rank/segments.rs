//! Ranks one segment after another, and merges their best rows.
//!
//! The rows of earlier segments set the threshold with which the next one starts. A segment is first
//! ranked without its deferred expansions, and then those that could matter are opened (`widen`).

use super::collector::{Ceiling, TopKCollector};
use super::strategy::{self, ListFacts, SegmentFacts, Strategy};
use super::{Ranker, Scratch};
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::query::bookmark::read_past;
use crate::reading::search::Search;
use crate::reading::search::clause_lists::ClauseLists;
use crate::reading::search::matcher::{Matcher, SegmentContext};
use crate::reading::search::segment_scorer::SegmentScorer;
use crate::storage::searcher::RowId;

impl Search {
    /// The best `wanted` live matches, by descending score and then by ascending key. `wanted` must
    /// not be 0.
    pub fn top(&self, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        self.top_below(host, None, wanted)
    }

    /// The same, but for the rows that `ceiling` leaves out.
    pub fn top_below(
        &self,
        host: &dyn ReadHost,
        ceiling: Option<Ceiling<'_>>,
        wanted: usize,
    ) -> Result<Vec<(RowId, f64)>> {
        if let Some(ranking) = &self.ranking {
            let top = |wanted| ranking.top(self, host, wanted);
            let Some(ceiling) = ceiling else { return top(wanted) };
            return read_past((ceiling.passed, wanted), top, |rows| {
                self.below(host, ceiling, rows)
            });
        }
        let (effort, mut scratch) = (Effort::new(host), Scratch::default());
        let mut best: Vec<(RowId, f64)> = Vec::new();
        for segment in 0..self.searcher.segments.len() {
            let threshold = best.get(wanted - 1).map_or(0.0, |last| last.1);
            let context = self.matching(host, &effort, segment)?;
            let collector =
                self.rank_segment(context, (wanted, threshold), ceiling, &mut scratch)?;
            let more = collector.into_sorted().map(|(row, score)| (RowId { segment, row }, score));
            best = self.interleave(host, best, more, wanted)?;
        }
        debug_assert!(best.len() <= wanted);
        Ok(best)
    }

    fn below(
        &self,
        host: &dyn ReadHost,
        ceiling: Ceiling<'_>,
        rows: Vec<(RowId, f64)>,
    ) -> Result<Vec<(RowId, f64)>> {
        let (mut keys, mut kept) = (self.searcher.keys(host), Vec::new());
        for (id, score) in rows.into_iter().filter(|row| row.1 <= ceiling.score) {
            let is_kept = match ceiling.key.filter(|_| score == ceiling.score) {
                Some((key, true)) => keys.of(id)? >= *key,
                Some((key, false)) => keys.of(id)? > *key,
                None => true,
            };
            kept.extend(is_kept.then_some((id, score)));
        }
        Ok(kept)
    }

    /// Collects those of a segment's best rows that reach `threshold`.
    fn rank_segment<'a>(
        &'a self,
        context: SegmentContext<'a>,
        (wanted, threshold): (usize, f64),
        ceiling: Option<Ceiling<'_>>,
        scratch: &mut Scratch,
    ) -> Result<TopKCollector<'a>> {
        let mut scorer = SegmentScorer::new(self, context)?;
        let takes_all = wanted >= context.segment.range.len() as usize && threshold == 0.0;
        // A deferred expansion could lift a row that has been collected above the ceiling.
        if takes_all || ceiling.is_some() {
            scorer.open_all()?;
        }
        let collector = TopKCollector::new((wanted, threshold), ceiling, &context.segment)?;
        let mut ranker = Ranker::new(self, context, &mut scorer, collector, scratch);
        ranker.rank_all()?;
        while ranker.widen()? {}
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

impl Ranker<'_, '_> {
    /// Ranks the segment by the expansions that have been opened.
    pub fn rank_all(&mut self) -> Result<()> {
        let (context, plan) = (self.context, &self.search.plan);
        let clauses = &mut self.scorer.clauses;
        clauses.sort_by_key(|clause| clause.rows);
        clauses.iter_mut().flat_map(|own| &mut own.lists).for_each(|list| list.is_new = false);
        let lists = observe(clauses);
        if lists.lacks_required || (lists.is_empty && plan.is_scored) {
            return Ok(());
        }
        let whole_query = || Matcher::new(context, &context.query.root);
        if !std::mem::replace(&mut self.has_ranked, true) {
            self.residual = if plan.is_scored { plan.residual(context) } else { whole_query() }?;
        }
        let facts = SegmentFacts {
            rows: context.segment.range.len(),
            is_scored: plan.is_scored,
            residual_matches: self.residual.max_matches,
        };
        let strategy = strategy::choose(facts, lists);
        if strategy == Strategy::Skip {
            return Ok(());
        }
        self.is_exact = self.scorer.estimates_are_exact();
        let postings = lists.first_required_rows.unwrap_or(lists.total_rows);
        let walked = if plan.is_scored { postings } else { u32::MAX };
        self.rank_favoured(walked.min(facts.residual_matches))?;
        if strategy == Strategy::WalkPostings {
            self.rank_postings()?;
        } else {
            let mut residual = std::mem::replace(&mut self.residual, Matcher::every(context));
            if strategy == Strategy::WalkQuery && plan.is_scored {
                self.rank_matches(&mut whole_query()?)?;
            } else {
                self.rank_matches(&mut residual)?;
            }
            self.residual = residual;
        }
        self.score_waiting()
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
