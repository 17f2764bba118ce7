//! Finds a segment's best rows, scoring as few as it can.
//!
//! Candidates come from one of three sources: each term in turn, rarest first; windows of rows,
//! for many optional terms; or the matcher, when it is the most selective. They then probe the
//! other terms, and are dropped as soon as bounds show that they cannot reach the top. Deletions,
//! phrases and filters are checked last, on the few that are left.

use std::ops::ControlFlow;

use super::list::{Candidates, Holders, List, Norms};
use super::matcher::Matcher;
use super::top::Top;
use super::window::{ScoredBlock, WINDOW, Window};
use crate::Result;
use crate::effort::Effort;
use crate::simd::BLOCK;
use crate::view::SegmentView;

/// With more optional terms than this, windows beat letting each lead in turn.
const MOST_LEADS: usize = 4;
/// Terms are left out of a window's first pass while their bounds sum to under this share of the
/// floor. A higher share scores fewer postings, but leaves many more rows to probe.
const SKIPPED_SHARE: f64 = 0.7;
/// A common term that can add under this share of the floor is not worth a bound for each window.
const SLIGHT_SHARE: f64 = 0.15;

pub(super) struct Ranker<'a> {
    pub segment: &'a SegmentView,
    pub effort: &'a Effort<'a>,
    pub norms: Norms<'a>,
    /// What a row must still meet once it has every required list, or else at least one.
    pub rest: Matcher<'a>,
    pub top: Top,
    pub candidates: Candidates,
    pub holders: Holders,
    pub survivors: Vec<u32>,
}

/// A list to probe, and the most that it and those after it can add.
#[derive(Clone, Copy)]
struct Probe {
    list: usize,
    remaining: f64,
}

impl Ranker<'_> {
    /// Ranks the rows that hold any of `lists`, which are in order of size and have their bounds.
    pub fn rank_holders(&mut self, lists: &mut [List<'_>]) -> Result<()> {
        // A row that lacks the rarest required list is no match, so no commoner one need lead.
        let leads =
            lists.iter().position(|list| list.is_required).map_or(lists.len(), |rarest| rarest + 1);
        if lists.len() == 1 {
            return self.rank_alone(lists);
        }
        if leads > MOST_LEADS {
            return self.rank_in_windows(lists);
        }
        (0..leads).try_for_each(|lead| self.lead(lists, lead))
    }

    /// Ranks the rows that `matcher` gives.
    pub fn rank_matches(
        &mut self,
        lists: &mut [List<'_>],
        matcher: &mut Matcher<'_>,
    ) -> Result<()> {
        let probes = plan(lists.iter().map(|list| list.highest).enumerate());
        let most = probes.first().map_or(0.0, |probe| probe.remaining);
        matcher.for_each_batch(&mut |rows| {
            let Some(&first) = rows.first() else { return Ok(ControlFlow::Continue(())) };
            if most < self.top.floor(first) {
                return Ok(ControlFlow::Break(()));
            }
            self.start_from(rows)?;
            self.complete(lists, &probes, 0)?;
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Makes `rows` the candidates, with no score yet.
    pub fn start_from(&mut self, rows: &[u32]) -> Result<()> {
        self.candidates.truncate(0);
        self.candidates.rows.extend_from_slice(rows);
        self.candidates.scores.resize(rows.len(), 0.0);
        self.norms.append(rows, &mut self.candidates.norms)
    }

    /// Ranks the rows that hold `lists[lead]` and none before it.
    fn lead(&mut self, lists: &mut [List<'_>], lead: usize) -> Result<()> {
        if lists[lead..].iter().map(|list| list.highest).sum::<f64>() < self.top.floor(0) {
            return Ok(());
        }
        let mut others: Vec<usize> = (lead + 1..lists.len()).collect();
        others.sort_by_key(|&other| !lists[other].is_required);
        let mut probes: Vec<Probe> =
            others.into_iter().map(|list| Probe { list, remaining: 0.0 }).collect();
        let most_added: f64 = lists[lead + 1..].iter().map(|list| list.highest).sum();
        let is_promising = |list: &List<'_>, floor: f64, from: usize| {
            list.bounds[from..]
                .iter()
                .position(|&bound| list.term.round(bound) + most_added >= floor)
                .map(|skipped| from + skipped)
        };
        let mut next = is_promising(&lists[lead], self.top.floor(0), 0);
        while let Some(block) = next {
            next = is_promising(
                &lists[lead],
                self.top.floor(lists[lead].block_start(block)),
                block + 1,
            );
            next.into_iter().for_each(|next| lists[lead].prefetch(next));
            self.lead_block(lists, lead, block, &mut probes)?;
        }
        Ok(())
    }

    /// Ranks the rows of a lone term. A block's bound is mostly the score of one of its rows, so
    /// the best rows are likely to reach the best few bounds, and other blocks need not be read.
    /// A guess that leaves the top short was too high, and is lowered.
    fn rank_alone(&mut self, lists: &mut [List<'_>]) -> Result<()> {
        let mut bounds: Vec<u32> = lists[0].bounds.iter().map(|bound| bound.to_bits()).collect();
        let (sure, mut blocks) = (self.top.floor(0), self.top.wanted().saturating_add(1));
        loop {
            let guess = bounds.len().checked_sub(blocks).map_or(0.0, |at| {
                lists[0].term.round(f32::from_bits(*bounds.select_nth_unstable(at).1))
            });
            self.top.restart(guess.max(sure));
            self.lead(lists, 0)?;
            if guess <= sure || self.top.is_full() {
                return Ok(());
            }
            blocks = blocks.saturating_mul(4);
        }
    }

    #[inline]
    fn lead_block(
        &mut self,
        lists: &mut [List<'_>],
        lead: usize,
        block: usize,
        probes: &mut [Probe],
    ) -> Result<()> {
        let (first, last) = (lists[lead].block_start(block), lists[lead].last_rows()[block]);
        let mut remaining = 0.0;
        for probe in probes.iter_mut().rev() {
            match lists[probe.list].bound_within(first, last) {
                None if lists[probe.list].is_required => return Ok(()),
                bound => remaining += bound.unwrap_or(0.0),
            }
            probe.remaining = remaining;
        }
        let floor = self.top.floor(first);
        if lists[lead].term.round(lists[lead].bounds[block]) + remaining < floor {
            return Ok(());
        }
        self.effort.spend(BLOCK)?;
        self.candidates.truncate(0);
        lists[lead].score_block(block, floor - remaining, &mut self.norms, &mut self.candidates)?;
        self.complete(lists, probes, lead)
    }

    /// Block-max MAXSCORE: in each window, sums the terms that could lift a row to the top alone or
    /// together, and probes the others.
    fn rank_in_windows(&mut self, lists: &mut [List<'_>]) -> Result<()> {
        let rows = self.segment.segment.meta.parts.rows;
        let mut window = Window::new(rows);
        let mut scored: Vec<ScoredBlock> = lists.iter().map(|_| ScoredBlock::default()).collect();
        let (mut summed, mut skipped) = (Vec::new(), Vec::new());
        for first in (0..rows).step_by(WINDOW) {
            let (last, floor) = (first + (WINDOW as u32 - 1), self.top.floor(first));
            let (mut skipped_bound, mut total) = (0.0, 0.0);
            summed.clear();
            skipped.clear();
            for (index, list) in lists.iter_mut().enumerate().rev() {
                let is_slight = list.highest < SLIGHT_SHARE * floor && list.rows > rows / 64;
                let bound = if is_slight {
                    list.highest
                } else {
                    list.bound_within(first, last).unwrap_or(0.0)
                };
                total += bound;
                if skipped_bound + bound < SKIPPED_SHARE * floor {
                    skipped_bound += bound;
                    skipped.push(Probe { list: index, remaining: skipped_bound });
                } else {
                    summed.push(index);
                }
            }
            self.effort.spend(4 * lists.len())?;
            if total < floor {
                continue;
            }
            for &index in &summed {
                let (list, scored) = (&mut lists[index], &mut scored[index]);
                for block in list.blocks_within(first, last) {
                    if scored.index.replace(block) != Some(block) {
                        scored.rows.truncate(0);
                        scored.next = 0;
                        list.prefetch(block + 1);
                        list.score_block(block, 0.0, &mut self.norms, &mut scored.rows)?;
                        self.effort.spend(BLOCK)?;
                    }
                    window.add(first, scored);
                }
            }
            window.drain(first, floor - skipped_bound, &mut self.candidates);
            skipped.reverse();
            // A summed list may be required as well.
            for &index in &summed {
                if lists[index].is_required {
                    lists[index].probe(&self.candidates.rows, None, &mut self.holders)?;
                    self.candidates.keep_holders(&mut self.holders);
                }
            }
            self.complete(lists, &skipped, 0)?;
        }
        Ok(())
    }

    /// Adds the scores of `probes` to the candidates, and offers those that match and lack the
    /// first `led` lists, whose rows have had their turn.
    #[inline]
    fn complete(&mut self, lists: &mut [List<'_>], probes: &[Probe], led: usize) -> Result<()> {
        let candidates = &mut self.candidates;
        let Some(&first) = candidates.rows.first() else { return Ok(()) };
        let floor = self.top.floor(first);
        for (at, probe) in probes.iter().enumerate() {
            let list = &mut lists[probe.list];
            let needed = floor - probes.get(at + 1).map_or(0.0, |next| next.remaining);
            self.effort.spend(candidates.len())?;
            list.probe(&candidates.rows, Some((&candidates.scores, needed)), &mut self.holders)?;
            if list.is_required {
                candidates.keep_holders(&mut self.holders);
            }
            for &(at, tf) in &self.holders {
                candidates.scores[at as usize] +=
                    list.term.at_ratio(candidates.norms[at as usize] / tf);
            }
            candidates.keep_at_least(0, needed);
            if candidates.len() == 0 {
                return Ok(());
            }
        }
        let survivors = &mut self.survivors;
        survivors.clear();
        survivors.extend(candidates.rows.iter().filter(|&&row| self.segment.is_live(row)));
        for list in &mut lists[..led] {
            list.probe(survivors, None, &mut self.holders)?;
            self.holders.iter().for_each(|holder| survivors[holder.0 as usize] = u32::MAX);
            survivors.retain(|&row| row != u32::MAX);
        }
        if !self.rest.matches_all() {
            self.rest.retain(survivors)?;
        }
        let mut scored = candidates.rows.iter().zip(&candidates.scores);
        for row in survivors.iter() {
            scored
                .find(|(other, _)| *other == row)
                .into_iter()
                .for_each(|(&row, &score)| self.top.offer(row, score));
        }
        Ok(())
    }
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
