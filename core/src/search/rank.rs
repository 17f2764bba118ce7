//! Finds a segment's best rows, scoring as few as it can.
//!
//! Candidates come from one of three sources: each term in turn, rarest first; windows of rows,
//! for many optional terms; or the matcher, when it is the most selective. They then probe the
//! other terms, and are dropped as soon as bounds show that they cannot reach the top. Deletions,
//! phrases and filters are checked last, on the few that are left.

use std::ops::ControlFlow;

use super::list::{Candidates, List, Norms};
use super::matcher::Matcher;
use super::top::Top;
use crate::Result;
use crate::effort::Effort;
use crate::simd::BLOCK;
use crate::view::SegmentView;

/// With more optional terms than this, windows beat letting each lead in turn.
const MOST_LEADS: usize = 4;
const WINDOW: usize = 8192;
/// Terms are left out of a window's first pass while their bounds sum to under this share of the
/// floor. A higher share scores fewer postings, but leaves many more rows to probe.
const SKIPPED_SHARE: f64 = 0.7;
/// A lone term starts with this many of its most promising blocks, to raise the floor early.
const PROMISING_BLOCKS: usize = 16;

pub(super) struct Ranker<'a> {
    pub segment: &'a SegmentView,
    pub effort: &'a Effort<'a>,
    pub norms: Norms<'a>,
    /// What a row must still meet once it has every required list, or else at least one.
    pub rest: Matcher<'a>,
    pub top: Top,
    pub candidates: Candidates,
    pub tfs: Vec<f32>,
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
        let mut promising =
            if probes.is_empty() { promising_blocks(&lists[lead].bounds) } else { Vec::new() };
        for &block in &promising {
            self.lead_block(lists, lead, block, &mut probes)?;
        }
        promising.sort_unstable();
        let mut floor = self.top.floor(0);
        for block in 0..lists[lead].bounds.len() {
            if lists[lead].bounds[block] + most_added >= floor
                && promising.binary_search(&block).is_err()
            {
                self.lead_block(lists, lead, block, &mut probes)?;
                floor = self.top.floor(lists[lead].last_rows()[block]);
            }
        }
        Ok(())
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
        if lists[lead].bounds[block] + remaining < floor {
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
        let mut window = Window::new(WINDOW.min(rows as usize));
        let mut scored: Vec<ScoredBlock> = lists.iter().map(|_| ScoredBlock::default()).collect();
        let (mut summed, mut skipped) = (Vec::new(), Vec::new());
        for first in (0..rows).step_by(WINDOW) {
            let (last, floor) = (first + (WINDOW as u32 - 1), self.top.floor(first));
            let (mut skipped_bound, mut total) = (0.0, 0.0);
            summed.clear();
            skipped.clear();
            for (index, list) in lists.iter_mut().enumerate().rev() {
                let bound = list.bound_within(first, last).unwrap_or(0.0);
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
                        list.score_block(block, 0.0, &mut self.norms, &mut scored.rows)?;
                        self.effort.spend(BLOCK)?;
                    }
                    scored.next = window.add(first, &scored.rows, scored.next);
                }
            }
            window.drain(first, floor - skipped_bound, &mut self.candidates);
            skipped.reverse();
            // A summed list may be required as well.
            for &index in
                summed.iter().filter(|&&index| lists[index].is_required).collect::<Vec<_>>()
            {
                lists[index].probe(&self.candidates.rows, &mut self.tfs)?;
                self.candidates.reject_absent(0, &self.tfs);
                self.candidates.keep_at_least(0, 0.0);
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
            list.probe(&candidates.rows, &mut self.tfs)?;
            list.term.add_scores(&self.tfs, &candidates.norms, &mut candidates.scores);
            if list.is_required {
                candidates.reject_absent(0, &self.tfs);
            }
            self.effort.spend(candidates.len())?;
            candidates
                .keep_at_least(0, floor - probes.get(at + 1).map_or(0.0, |next| next.remaining));
            if candidates.len() == 0 {
                return Ok(());
            }
        }
        let survivors = &mut self.survivors;
        survivors.clear();
        survivors.extend(candidates.rows.iter().filter(|&&row| self.segment.is_live(row)));
        for list in &mut lists[..led] {
            list.probe(survivors, &mut self.tfs)?;
            let mut tfs = self.tfs.iter();
            survivors.retain(|_| tfs.next() == Some(&0.0));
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

/// The blocks with the highest bounds, best first.
fn promising_blocks(bounds: &[f64]) -> Vec<usize> {
    let mut best = Top::new(PROMISING_BLOCKS, 0.0);
    if bounds.len() > 2 {
        (0..).zip(bounds).for_each(|(block, &bound)| best.offer(block, bound));
    }
    best.into_sorted().map(|(block, _)| block as usize).collect()
}

/// A block's rows with their scores, kept while windows pass over it.
#[derive(Default)]
struct ScoredBlock {
    index: Option<usize>,
    rows: Candidates,
    next: usize,
}

/// The sums of a window's rows. Empty between windows.
struct Window {
    scores: Vec<f64>,
    norms: Vec<f32>,
    touched: Vec<u64>,
}

impl Window {
    fn new(rows: usize) -> Self {
        let rows = rows.next_power_of_two().max(64);
        Self { scores: vec![0.0; rows], norms: vec![0.0; rows], touched: vec![0; rows / 64] }
    }

    /// Adds the rows of `block` that lie in the window at `first`, looking from `next` on.
    /// Returns where the next window should look.
    #[inline]
    fn add(&mut self, first: u32, block: &Candidates, next: usize) -> usize {
        let start = next + block.rows[next..].iter().take_while(|&&row| row < first).count();
        let mut end = start;
        for ((row, score), norm) in
            block.rows[start..].iter().zip(&block.scores[start..]).zip(&block.norms[start..])
        {
            let at = row.wrapping_sub(first) as usize;
            let Some(sum) = self.scores.get_mut(at) else { break };
            *sum += score;
            self.norms[at] = *norm;
            self.touched[at / 64] |= 1 << (at % 64);
            end += 1;
        }
        end
    }

    /// Moves the rows that have reached `floor` to `out`.
    fn drain(&mut self, first: u32, floor: f64, out: &mut Candidates) {
        out.truncate(0);
        for (word, bits) in self.touched.iter_mut().enumerate() {
            while *bits != 0 {
                let at = word * 64 + bits.trailing_zeros() as usize;
                *bits &= *bits - 1;
                let score = std::mem::take(&mut self.scores[at]);
                if score >= floor {
                    out.rows.push(first + at as u32);
                    out.norms.push(self.norms[at]);
                    out.scores.push(score);
                }
            }
        }
    }
}
