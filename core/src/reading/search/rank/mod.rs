//! Finds the best rows by their words, scoring as few as it can.
//!
//! The pruning is MaxScore (Turtle and Flood, "Query Evaluation: Strategies and Optimizations",
//! 1995), with a bound for each block of postings (Ding and Suel, "Faster Top-k Document Retrieval
//! Using Block-Max Indexes", SIGIR 2011). The *threshold* is the score that a row needs to enter
//! the collector. Pruning never changes the answer.
//!
//! Postings give a row an *estimate*, which is never below its score and needs no positions. For
//! plain words under the textbook's formula it is the score. Otherwise the few rows whose estimates
//! reach the threshold are scored exactly (`finish`).
//!
//! Candidates come from one of five sources: the rows that a whole field or a boost has `favoured`; a
//! single word's champions or best blocks (`single_term`); each list in turn as the *driver*, those
//! of the rarest clause first; `windows` of rows, for very many optional words; or a matcher, when
//! that is the most selective. `strategy` chooses among postings and matchers. Candidates then probe
//! the other clauses, and are dropped as soon as bounds show that they cannot reach the threshold.
//! Deletions, phrases and filters are checked last, on the few that are left.
//!
//! Prefixes, typing errors and variants are *deferred*: `widen` opens them afterwards, if they could
//! still change the best rows.

mod collector;
mod favoured;
mod finish;
mod segments;
mod single_term;
mod strategy;
mod widen;
mod windows;

use std::ops::ControlFlow;

use multiversion::multiversion;

pub(super) use self::collector::Ceiling;
use self::collector::TopKCollector;
use self::finish::Waiting;
use super::Search;
use super::candidates::{Candidates, NormReader, ProbeHits};
use super::matcher::{Matcher, SegmentContext};
use super::posting_list::PostingList;
use super::segment_scorer::SegmentScorer;
use crate::Result;
use crate::common::simd::BLOCK;

/// With more optional terms than this, windows are faster than letting each drive in turn.
const MAX_DRIVERS: usize = 12;
/// A driver gathers this many candidates before they probe. Batches start small, so that the
/// threshold rises soon, and then double.
const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 512;
/// A term has low impact if more than one row in this many holds it, and its highest score is under
/// [`LOW_IMPACT_SHARE`] of another term's.
const LOW_IMPACT_ONE_IN: u32 = 16;
const LOW_IMPACT_SHARE: f64 = 0.22;

/// Covers the rounding of a product of a score and a factor.
const SLACK: f64 = 1e-12;

/// The state of ranking one segment.
struct Ranker<'a, 'r> {
    search: &'a Search,
    context: SegmentContext<'a>,
    /// Its clauses are in the order in which they drive.
    scorer: &'r mut SegmentScorer<'a>,
    norms: NormReader<'a>,
    /// What a row must still meet once it holds every required clause, or at least one if none is
    /// required. It is opened when some row first may match, which sets `has_ranked`.
    residual: Matcher<'a>,
    has_ranked: bool,
    collector: TopKCollector<'a>,
    /// Whether estimates are scores.
    is_exact: bool,
    /// How far rounding to the grid can take a score above its estimate.
    rounding: f64,
    /// The rows that have a bonus or have been listed for their boosts, ascending.
    favoured: Vec<u32>,
    /// The highest boost of any row, which is 1 if there is no boost.
    first_factor: f64,
    /// The same of the rows that are being ranked.
    highest_factor: f64,
    /// For now, rows with a lower estimate than this are passed over.
    guess: f64,
    scratch: &'r mut Scratch,
}

/// Buffers that are reused from one segment to the next.
#[derive(Default)]
struct Scratch {
    candidates: Candidates,
    probed: ProbeHits,
    survivors: Vec<u32>,
    factors: Vec<f64>,
    waiting: Vec<Waiting>,
}

/// The index of a clause to probe, and the most that it and the later probes can add to an estimate.
#[derive(Clone, Copy)]
struct Probe {
    clause: usize,
    remaining: f64,
}

/// The indexes of a clause and of one of its lists.
#[derive(Clone, Copy)]
struct Driver {
    clause: usize,
    list: usize,
}

impl Driver {
    #[inline]
    fn list<'a, 's>(self, scorer: &'s mut SegmentScorer<'a>) -> &'s mut PostingList<'a> {
        &mut scorer.clauses[self.clause].lists[self.list]
    }
}

impl<'a, 'r> Ranker<'a, 'r> {
    fn new(
        search: &'a Search,
        context: SegmentContext<'a>,
        scorer: &'r mut SegmentScorer<'a>,
        collector: TopKCollector<'a>,
        scratch: &'r mut Scratch,
    ) -> Self {
        let highest_factor = scorer.factors.highest();
        Self {
            search,
            context,
            norms: NormReader::new(&search.scorer, &context.segment),
            residual: Matcher::every(context),
            has_ranked: false,
            collector,
            is_exact: false,
            rounding: 2.0 * search.scorer.grid_step() * context.query.neighbours.len() as f64,
            favoured: scorer.bonuses.iter().map(|bonus| bonus.0).collect(),
            first_factor: highest_factor,
            highest_factor,
            guess: 0.0,
            scorer,
            scratch,
        }
    }

    /// The least estimate with which a row numbered `first` or higher can still enter the collector.
    #[inline]
    fn needed(&self, first: u32) -> f64 {
        self.needed_with(first, self.highest_factor)
    }

    /// The same for a row whose boost is at most `factor`.
    #[inline]
    fn needed_with(&self, first: u32, factor: f64) -> f64 {
        let mut threshold = self.collector.threshold(first);
        if factor != 1.0 && threshold > 0.0 {
            threshold = threshold / factor * (1.0 - SLACK);
        }
        self.guess.max(threshold - self.rounding)
    }

    /// Ranks the rows that hold any clause.
    fn rank_postings(&mut self) -> Result<()> {
        let clauses = &mut self.scorer.clauses;
        let absent = clauses.partition_point(|clause| clause.rows == 0);
        if absent + 1 == clauses.len() {
            let mut lists = 0..clauses[absent].lists.len();
            return lists
                .try_for_each(|list| self.rank_single_term(Driver { clause: absent, list }));
        }
        let highest = clauses.iter().map(|clause| clause.highest).fold(0.0, f64::max);
        let common = self.context.segment.rows() / LOW_IMPACT_ONE_IN;
        for clause in &mut *clauses {
            clause.is_low_impact =
                clause.rows > common && clause.highest < LOW_IMPACT_SHARE * highest;
            if !clause.is_low_impact {
                clause.find_bounds(self.norms.scorer)?;
            }
        }
        // A row that lacks the rarest required clause is no match, so no commoner one need drive.
        let required = clauses.iter().position(|clause| clause.is_required);
        let drivers = absent..required.map_or(clauses.len(), |rarest| rarest + 1);
        if drivers.len() > MAX_DRIVERS {
            return self.rank_in_windows();
        }
        for clause in drivers {
            for list in 0..self.scorer.clauses[clause].lists.len() {
                self.rank_driven_by(
                    Driver { clause, list },
                    clause + 1..self.scorer.clauses.len(),
                )?;
            }
            self.score_waiting()?;
        }
        Ok(())
    }

    /// Ranks the rows that `matcher` gives, and that hold every required clause.
    fn rank_matches(&mut self, matcher: &mut Matcher<'_>) -> Result<()> {
        let probes = self.probes_of_all();
        let most = self.scorer.base() + probes.first().map_or(0.0, |probe| probe.remaining);
        matcher.for_each_batch(&mut |rows| {
            let Some(&first) = rows.first() else { return Ok(ControlFlow::Continue(())) };
            // Unlike `needed`, this is exact for rows that tie, as all do when there are no words.
            if (most + self.rounding) * self.highest_factor < self.collector.threshold(first) {
                return Ok(ControlFlow::Break(()));
            }
            self.rank_rows(rows, &probes).map(ControlFlow::Continue)
        })
    }

    /// A probe for each clause that the segment has.
    fn probes_of_all(&self) -> Vec<Probe> {
        let present = self.scorer.clauses.iter().enumerate().filter(|(_, clause)| clause.rows > 0);
        let (mut probes, mut remaining) = (Vec::new(), 0.0);
        for (at, clause) in present.rev() {
            remaining += clause.highest;
            probes.push(Probe { clause: at, remaining });
        }
        probes.reverse();
        probes
    }

    /// Ranks ascending rows, which it may change, given the probes of all clauses.
    fn rank_rows(&mut self, rows: &mut Vec<u32>, probes: &[Probe]) -> Result<()> {
        // Reading a length costs more than finding that a row lacks a term.
        if let Some(clause) = self.scorer.clauses.iter_mut().find(|clause| clause.is_required)
            && let [only] = &mut clause.lists[..]
            && rows.len() > FIRST_BATCH
        {
            only.probe(rows, &mut self.scratch.probed)?;
            *rows = self.scratch.probed.iter().map(|(at, _)| rows[at]).collect();
        }
        let base = self.scorer.base();
        self.start_from(rows.iter().map(|&row| (row, base)))?;
        self.collect_candidates((probes, &[]))
    }

    /// Makes ascending rows the candidates, each with its estimate so far.
    fn start_from(&mut self, rows: impl Iterator<Item = (u32, f64)>) -> Result<()> {
        let candidates = &mut self.scratch.candidates;
        candidates.set_len(0);
        for (row, estimate) in rows {
            candidates.rows.push(row);
            candidates.scores.push(estimate);
        }
        self.norms.read(&candidates.rows, &mut candidates.norms)
    }

    /// Ranks the rows of one list that hold no other clauses than the `probed` ones. Blocks whose bound
    /// cannot reach the threshold are not read.
    fn rank_driven_by(
        &mut self,
        driver: Driver,
        probed: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        let most_added: f64 = probed.clone().map(|at| self.scorer.clauses[at].highest).sum();
        if driver.list(self.scorer).highest + most_added < self.needed(0) {
            return Ok(());
        }
        driver.list(self.scorer).find_bounds(self.norms.scorer)?;
        // A phrase drops far more rows than the score of one of its low-impact words does.
        let clauses = &self.scorer.clauses;
        let is_late =
            |probe: &Probe| clauses[probe.clause].is_low_impact && self.residual.has_phrase();
        let mut probes: Vec<Probe> =
            probed.map(|clause| Probe { clause, remaining: 0.0 }).collect();
        probes.sort_by_key(|probe| (is_late(probe), !clauses[probe.clause].is_required));
        let early = probes.partition_point(|probe| !is_late(probe));
        let promising = |ranker: &mut Self, first: u32, from: usize| {
            let (needed, list) = (ranker.needed(first), driver.list(ranker.scorer));
            let least = list.term.least_unrounded(needed - most_added);
            let skipped = list.bounds[from..].iter().position(|&bound| bound >= least)?;
            list.prefetch(from + skipped);
            Some(from + skipped)
        };
        let (mut next, mut batch) = (promising(self, 0, 0), FIRST_BATCH);
        while let Some(block) = next {
            let first = driver.list(self.scorer).last_rows().start(block);
            next = promising(self, first, block + 1);
            self.score_driver_block(driver, block, &mut probes)?;
            if self.scratch.candidates.len() >= batch || next.is_none() {
                self.collect_candidates(probes.split_at(early))?;
                probes.iter_mut().for_each(|probe| probe.remaining = 0.0);
                batch = (2 * batch).min(LARGEST_BATCH);
            }
        }
        Ok(())
    }

    /// Adds a block's rows to the candidates unless its bounds rule them out, and raises the bounds
    /// of the probes to cover those rows.
    #[inline]
    fn score_driver_block(
        &mut self,
        driver: Driver,
        block: usize,
        probes: &mut [Probe],
    ) -> Result<()> {
        let last_rows = driver.list(self.scorer).last_rows();
        let (first, last) = (last_rows.start(block), last_rows.get(block).unwrap_or(u32::MAX));
        let mut remaining = 0.0f64;
        for probe in probes.iter_mut().rev() {
            let clause = &mut self.scorer.clauses[probe.clause];
            match clause.bound_within(first, last) {
                None if clause.is_required => return Ok(()),
                bound => remaining += bound.unwrap_or(0.0),
            }
            probe.remaining = remaining.max(probe.remaining);
        }
        let (needed, list) = (self.needed(first), driver.list(self.scorer));
        if list.term.round(list.bounds[block]) + remaining < needed {
            return Ok(());
        }
        self.context.effort.spend(BLOCK / 4)?;
        list.score_block(block, needed - remaining, &mut self.norms, &mut self.scratch.candidates)
    }
}

/// A lower bound, usually close, on the `count`th highest of `values`, or `None` if there are
/// fewer. It takes one vectorised pass.
#[multiversion(targets("x86_64+avx2"))]
fn lower_bound_of_best<T: Copy + Ord>(values: &[T], count: usize) -> Option<T> {
    debug_assert!(count > 0);
    values.get(count - 1)?;
    // The highest of each of some groups, which are far fewer to choose among.
    let (first, later) = values.split_at(values.len().min((2 * count).next_multiple_of(16)));
    let mut highest = first.to_vec();
    for values in later.chunks(first.len()) {
        highest.iter_mut().zip(values).for_each(|(most, value)| *most = *value.max(most));
    }
    Some(*highest.select_nth_unstable(first.len() - count).1)
}
