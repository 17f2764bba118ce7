//! Chooses how to rank each segment, and merges their best rows.

use super::top::Top;
use super::{Ranker, Scratch};
use crate::Result;
use crate::effort::Effort;
use crate::host::Host;
use crate::search::found::Found;
use crate::search::matcher::{Matcher, Scope};
use crate::search::{Search, Summand};
use crate::view::RowId;

/// The matcher supplies the candidates when it passes under one in this many of the rarest term's.
const SELECTIVE: u32 = 4;
/// An exact word with more rows than this is ranked after the expansion that holds it.
const COMMON_EXACT_WORD: u32 = 1000;

impl Search {
    /// The best `wanted` rows, in order.
    pub fn top(&self, host: &dyn Host, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        if let Some(ranking) = &self.ranking {
            return ranking.top(self, host, wanted);
        }
        let (effort, mut scratch) = (Effort::new(host), Scratch::default());
        let mut best: Vec<(RowId, f64)> = Vec::new();
        for segment in 0..self.view.segments.len() {
            let floor = best.get(wanted - 1).map_or(0.0, |last| last.1);
            let Some(top) = self.rank(
                self.scope(host, &effort, segment),
                Top::new(wanted, floor),
                &mut scratch,
            )?
            else {
                continue;
            };
            let more = top.into_sorted().map(|(row, score)| (RowId { segment, row }, score));
            best = self.interleave(host, best, more, wanted)?;
        }
        Ok(best)
    }

    fn rank(&self, scope: Scope<'_>, top: Top, scratch: &mut Scratch) -> Result<Option<Top>> {
        let is_present =
            |summand: &Summand| !matches!(scope.found[summand.pattern], Found::Nowhere);
        let ceiling: f64 = self
            .summands
            .iter()
            .filter(|summand| is_present(summand))
            .map(|summand| summand.scorer.at_ratio(0.0))
            .sum();
        let lacks_required = self
            .summands
            .iter()
            .zip(&self.plan.required)
            .any(|(summand, &is_required)| is_required && !is_present(summand));
        if lacks_required || ceiling < top.floor(0) {
            return Ok(None);
        }
        let mut ranker = Ranker::new(scope, &self.scorer, top, scratch);
        if self.plan.is_scored {
            ranker.rest = self.plan.rest(scope)?;
        }
        let most = ranker.rest.most;
        let is_broad = |holders: u32| {
            self.plan.is_scored
                && most.saturating_mul(SELECTIVE) >= holders.min(scope.segment.rows())
        };
        if most == 0 {
            return Ok(None);
        }
        if let [only] = &self.summands[..]
            && let Found::Term(_, term) = &scope.found[only.pattern]
            && is_broad(term.rows)
            && let Some(best) = scope.segment.best_block(term)?
            && ranker.rank_best(&best, &only.scorer)?
        {
            return Ok(Some(ranker.into_top()));
        }
        let mut lists = self.lists(scope)?;
        let required = |is_required: &&bool| **is_required;
        if lists.iter().map(|list| &list.is_required).filter(required).count()
            < self.plan.required.iter().filter(required).count()
            || (lists.is_empty() && self.plan.is_scored)
        {
            return Ok(None);
        }
        // Every row of an exact word scores alike, so no bound would spare one if it led.
        lists.sort_by_cached_key(|list| {
            let is_last = list.term.is_constant() && list.rows > COMMON_EXACT_WORD;
            u64::from(is_last) << 32 | u64::from(list.rows)
        });
        let rarest_required = lists.iter().find(|list| list.is_required).map(|list| list.rows);
        let any = || lists.iter().fold(0, |sum, list| list.rows.saturating_add(sum));
        if is_broad(rarest_required.unwrap_or_else(any)) {
            ranker.rank_holders(&mut lists)?;
            return Ok(Some(ranker.into_top()));
        }
        let mut matcher = std::mem::replace(&mut ranker.rest, Matcher::every(scope));
        if rarest_required.is_none() || !self.plan.is_scored {
            matcher = Matcher::new(scope, &self.query.root)?;
        }
        ranker.rank_matches(&mut lists, &mut matcher)?;
        Ok(Some(ranker.into_top()))
    }

    /// Merges two ranked lists. Keys are read only to break ties between segments.
    pub fn interleave(
        &self,
        host: &dyn Host,
        earlier: Vec<(RowId, f64)>,
        more: impl Iterator<Item = (RowId, f64)>,
        wanted: usize,
    ) -> Result<Vec<(RowId, f64)>> {
        let mut more = more.peekable();
        if earlier.is_empty() || more.peek().is_none() {
            return Ok(if earlier.is_empty() { more.collect() } else { earlier });
        }
        let (mut merged, mut keys) = (Vec::with_capacity(earlier.len() + 16), self.view.keys(host));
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
