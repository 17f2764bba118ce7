//! Finds a segment's best rows, scoring as few as it can.
//!
//! Candidates come from one of four sources: a lone term's best block; each term in turn, rarest
//! first; windows of rows, for very many optional terms; or the matcher, when it is the most
//! selective. They then probe the other terms, and are dropped as soon as bounds show that they
//! cannot reach the top. Deletions, phrases and filters are checked last, on the few that are left.

mod lone;
mod segments;
mod top;
mod windows;

use std::ops::ControlFlow;

use bytemuck::cast_slice;
use multiversion::multiversion;

use self::top::Top;
use super::candidates::{Candidates, Holders, Norms};
use super::list::List;
use super::matcher::{Matcher, Scope};
use super::scorer::Scorer;
use crate::Result;
use crate::effort::Effort;
use crate::simd::BLOCK;
use crate::view::SegmentView;

/// With more optional terms than this, windows beat letting each lead in turn.
const MOST_LEADS: usize = 12;
/// A lead gathers this many candidates before they probe: few at first, so that the floor rises soon.
const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 512;
/// A term is slight if one row in this many holds it, and it adds under this share of another's score.
const SLIGHT: (u32, f64) = (16, 0.22);

struct Ranker<'a> {
    segment: &'a SegmentView,
    effort: &'a Effort<'a>,
    norms: Norms<'a>,
    /// What a row must still meet once it has every required list, or else at least one.
    rest: Matcher<'a>,
    top: Top,
    candidates: &'a mut Candidates,
    holders: &'a mut Holders,
    survivors: &'a mut Vec<u32>,
}

/// Memory that serves one segment after another.
#[derive(Default)]
struct Scratch {
    candidates: Candidates,
    holders: Holders,
    survivors: Vec<u32>,
}

/// A list to probe, and the most that it and those after it can add.
#[derive(Clone, Copy)]
struct Probe {
    list: usize,
    remaining: f64,
}

impl<'a> Ranker<'a> {
    fn new(scope: Scope<'a>, scorer: &'a Scorer, top: Top, scratch: &'a mut Scratch) -> Self {
        let Scratch { candidates, holders, survivors } = scratch;
        Self {
            segment: scope.view,
            effort: scope.effort,
            norms: Norms::new(scorer, &scope.segment),
            rest: Matcher::every(scope),
            top,
            candidates,
            holders,
            survivors,
        }
    }

    fn into_top(self) -> Top {
        self.top
    }

    /// Ranks the rows that hold any of `lists`, which are in the order in which they may lead.
    fn rank_holders(&mut self, lists: &mut [List<'_>]) -> Result<()> {
        if lists.len() == 1 {
            return self.rank_alone(lists);
        }
        let highest = lists.iter().map(|list| list.highest).fold(0.0, f64::max);
        let common = self.segment.segment.meta.parts.rows / SLIGHT.0;
        for list in &mut *lists {
            list.is_slight = list.rows > common && list.highest < SLIGHT.1 * highest;
            if !list.is_slight {
                list.find_bounds(self.norms.scorer);
            }
        }
        // A row that lacks the rarest required list is no match, so no commoner one need lead.
        let leads =
            lists.iter().position(|list| list.is_required).map_or(lists.len(), |rarest| rarest + 1);
        if leads > MOST_LEADS {
            return self.rank_in_windows(lists);
        }
        (0..leads).try_for_each(|lead| self.lead(lists, lead))
    }

    /// Ranks the rows that `matcher` gives, and that hold every required list.
    fn rank_matches(&mut self, lists: &mut [List<'_>], matcher: &mut Matcher<'_>) -> Result<()> {
        let probes = plan(lists.iter().map(|list| list.highest).enumerate());
        let most = probes.first().map_or(0.0, |probe| probe.remaining);
        matcher.for_each_batch(&mut |rows| {
            let Some(&first) = rows.first() else { return Ok(ControlFlow::Continue(())) };
            if most < self.top.floor(first) {
                return Ok(ControlFlow::Break(()));
            }
            // Reading a length costs more than finding that a row lacks a term.
            if let Some(list) =
                lists.iter_mut().find(|list| list.is_required && rows.len() > FIRST_BATCH)
            {
                list.probe(rows, self.holders)?;
                *rows = self.holders.iter().map(|(at, _)| rows[at]).collect();
            }
            self.start_from(rows)?;
            self.complete(lists, (&probes, &[]), 0)?;
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Makes `rows` the candidates, with no score yet.
    fn start_from(&mut self, rows: &[u32]) -> Result<()> {
        self.candidates.set_len(0);
        self.candidates.rows.append(rows);
        self.candidates.scores.room(rows.len())[..rows.len()].fill(0.0);
        self.candidates.scores.set_len(rows.len());
        self.norms.read(rows, &mut self.candidates.norms)
    }

    /// Ranks the rows that hold `lists[lead]` and none before it.
    fn lead(&mut self, lists: &mut [List<'_>], lead: usize) -> Result<()> {
        let most_added: f64 = lists[lead + 1..].iter().map(|list| list.highest).sum();
        if lists[lead].highest + most_added < self.top.floor(0) {
            return Ok(());
        }
        lists[lead].find_bounds(self.norms.scorer);
        // A phrase drops far more rows than the score of one of its slight words does.
        let is_late = |list: &List<'_>| list.is_slight && self.rest.has_phrase();
        let mut probes: Vec<Probe> =
            (lead + 1..lists.len()).map(|list| Probe { list, remaining: 0.0 }).collect();
        probes.sort_by_cached_key(|probe| {
            let list = &lists[probe.list];
            u64::from(is_late(list)) << 1 | u64::from(!list.is_required)
        });
        let early = probes.partition_point(|probe| !is_late(&lists[probe.list]));
        let promising = |list: &List<'_>, floor: f64, from: usize| {
            let least = list.term.least_unrounded(floor - most_added);
            list.bounds[from..]
                .iter()
                .position(|&bound| bound >= least)
                .map(|skipped| from + skipped)
        };
        let (mut next, mut batch) = (promising(&lists[lead], self.top.floor(0), 0), FIRST_BATCH);
        while let Some(block) = next {
            let first = lists[lead].last_rows().start(block);
            next = promising(&lists[lead], self.top.floor(first), block + 1);
            next.into_iter().for_each(|next| lists[lead].prefetch(next));
            self.score_lead(lists, lead, block, &mut probes)?;
            if self.candidates.len() >= batch || next.is_none() {
                self.complete(lists, probes.split_at(early), lead)?;
                probes.iter_mut().for_each(|probe| probe.remaining = 0.0);
                batch = (2 * batch).min(LARGEST_BATCH);
            }
        }
        Ok(())
    }

    /// Adds a block's rows to the candidates, and raises the bounds of the probes to cover them.
    #[inline]
    fn score_lead(
        &mut self,
        lists: &mut [List<'_>],
        lead: usize,
        block: usize,
        probes: &mut [Probe],
    ) -> Result<()> {
        let last_rows = lists[lead].last_rows();
        let (first, last) = (last_rows.start(block), last_rows.get(block).unwrap_or(u32::MAX));
        let mut remaining = 0.0f64;
        for probe in probes.iter_mut().rev() {
            match lists[probe.list].bound_within(first, last) {
                None if lists[probe.list].is_required => return Ok(()),
                bound => remaining += bound.unwrap_or(0.0),
            }
            probe.remaining = remaining.max(probe.remaining);
        }
        let (floor, list) = (self.top.floor(first), &mut lists[lead]);
        if list.term.round(list.bounds[block]) + remaining < floor {
            return Ok(());
        }
        self.effort.spend(BLOCK / 4)?;
        list.score_block(block, floor - remaining, &mut self.norms, self.candidates)
    }

    /// Adds the scores of the probes to the candidates, and offers those that match and lack the
    /// first `led` lists, whose rows have had their turn. That is checked before the late probes.
    #[inline]
    fn complete(
        &mut self,
        lists: &mut [List<'_>],
        (early, late): (&[Probe], &[Probe]),
        led: usize,
    ) -> Result<()> {
        let Some(&first) = self.candidates.rows.first() else { return Ok(()) };
        let floor = self.top.floor(first);
        self.effort.spend(self.candidates.len() / 2)?;
        self.add_scores(lists, early, floor, late.first().map_or(0.0, |probe| probe.remaining))?;
        self.keep_matches(&mut lists[..led])?;
        self.add_scores(lists, late, floor, 0.0)?;
        // Most rows that enter a short top would soon leave it.
        if self.candidates.len() / 3 > self.top.wanted()
            && let Some(bits) = reached_by(cast_slice(&self.candidates.scores), self.top.wanted())
        {
            self.candidates.keep_at_least(f64::from_bits(bits));
        }
        self.top.offer(&self.candidates.rows, &self.candidates.scores);
        self.candidates.set_len(0);
        Ok(())
    }

    /// Keeps the candidates that can still reach `floor`, given that `later` may be added after this.
    #[inline]
    fn add_scores(
        &mut self,
        lists: &mut [List<'_>],
        probes: &[Probe],
        floor: f64,
        later: f64,
    ) -> Result<()> {
        let Self { candidates, holders, .. } = self;
        for (at, probe) in probes.iter().enumerate() {
            if candidates.len() == 0 {
                break;
            }
            let list = &mut lists[probe.list];
            let needed = floor - probes.get(at + 1).map_or(later, |next| next.remaining);
            self.effort.spend(candidates.len())?;
            list.probe(&candidates.rows, holders)?;
            if list.is_required {
                candidates.keep(&holders.indexes);
                list.term.add_scores(holders.tfs.padded(0, 0), candidates);
            } else {
                let (norms, scores) = (&*candidates.norms, &mut *candidates.scores);
                holders
                    .iter()
                    .for_each(|(at, tf)| scores[at] += list.term.at_ratio(norms[at] / tf));
            }
            if needed > 0.0 {
                candidates.keep_at_least(needed);
            }
        }
        Ok(())
    }

    /// Keeps the candidates that are live, lack all of `led`, and meet the rest of the query.
    #[inline]
    fn keep_matches(&mut self, led: &mut [List<'_>]) -> Result<()> {
        let is_sure = self.segment.is_whole() && led.is_empty() && self.rest.matches_all();
        if is_sure || self.candidates.len() == 0 {
            return Ok(());
        }
        let survivors = &mut *self.survivors;
        self.candidates.rows[..].clone_into(survivors);
        self.segment.retain_live(survivors);
        for list in led {
            list.probe(survivors, self.holders)?;
            self.holders.iter().for_each(|(at, _)| survivors[at] = u32::MAX);
            survivors.retain(|&row| row != u32::MAX);
        }
        self.rest.retain(survivors)?;
        if survivors.len() < self.candidates.len() {
            self.candidates.keep_rows(survivors);
        }
        Ok(())
    }
}

/// One of `values` that at least `count` of them reach, and not many more, unless they are fewer.
#[multiversion(targets("x86_64+avx2"))]
fn reached_by<T: Copy + Ord>(values: &[T], count: usize) -> Option<T> {
    values.get(count - 1)?;
    // The highest of each of some groups, which are far fewer to choose among.
    let (first, later) = values.split_at(values.len().min((2 * count).next_multiple_of(16)));
    let mut highest = first.to_vec();
    for values in later.chunks(first.len()) {
        highest.iter_mut().zip(values).for_each(|(most, value)| *most = *value.max(most));
    }
    Some(*highest.select_nth_unstable(first.len() - count).1)
}

/// Probes in the order given, from each list's index and bound.
fn plan(bounds: impl DoubleEndedIterator<Item = (usize, f64)>) -> Vec<Probe> {
    let mut remaining = 0.0;
    let probe = |(list, bound)| {
        remaining += bound;
        Probe { list, remaining }
    };
    let mut probes: Vec<Probe> = bounds.rev().map(probe).collect();
    probes.reverse();
    probes
}
