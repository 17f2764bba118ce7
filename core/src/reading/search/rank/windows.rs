//! Ranks by very many optional terms, with block-max MaxScore over one window of rows after
//! another.
//!
//! In each window the *essential* lists are summed into an array, a term at a time. The others
//! cannot lift a row to the threshold by themselves, so they are only probed.

use super::{Probe, Ranker, Scratch};
use crate::Result;
use crate::common::rows::RowSet;
use crate::common::simd::{BLOCK, Buffer};
use crate::reading::search::candidates::Candidates;
use crate::reading::search::clause_lists::ClauseLists;

const WINDOW: usize = 4096;
/// Terms are left out of a window's first pass while their bounds sum to under this share of the
/// threshold. A higher share scores fewer postings, but leaves many more rows to probe.
const SKIPPED_SHARE: f64 = 0.8;
/// A common term that can add under this share of the threshold is not worth a bound for each
/// window.
const LOW_IMPACT_SHARE: f64 = 0.15;

impl Ranker<'_, '_> {
    /// Ranks the rows that hold any clause. The estimates of a clause's several lists are summed,
    /// which is no less than the best of them.
    pub fn rank_in_windows(&mut self) -> Result<()> {
        let (rows, effort) = (self.context.segment.rows(), self.context.effort);
        let range = self.context.segment.range;
        let mut window = Window::new(range.len());
        let blocks = |clause: &ClauseLists<'_>| clause.lists.iter().map(|_| None).collect();
        let mut scored: Vec<Vec<Option<Box<ScoredBlock>>>> =
            self.scorer.clauses.iter().map(blocks).collect();
        let (mut summed, mut skipped) = (Vec::new(), Vec::new());
        for first in range.rows().step_by(WINDOW) {
            let (last, threshold) = (first + (WINDOW as u32 - 1), self.needed(first));
            let (clauses, mut skipped_bound, mut total) = (&mut self.scorer.clauses, 0.0, 0.0);
            summed.clear();
            skipped.clear();
            for (index, clause) in clauses.iter_mut().enumerate().rev() {
                let is_low_impact =
                    clause.highest < LOW_IMPACT_SHARE * threshold && clause.rows > rows / 64;
                let bound = if is_low_impact {
                    clause.highest
                } else {
                    clause.bound_within(first, last).unwrap_or(0.0)
                };
                total += bound;
                if skipped_bound + bound < SKIPPED_SHARE * threshold {
                    skipped_bound += bound;
                    skipped.push(Probe { clause: index, remaining: skipped_bound });
                } else {
                    summed.push(index);
                }
            }
            effort.spend(4 * clauses.len())?;
            if total < threshold {
                continue;
            }
            for &index in &summed {
                for (list, scored) in clauses[index].lists.iter_mut().zip(&mut scored[index]) {
                    let scored = scored.get_or_insert_default();
                    list.find_bounds(self.norms.scorer)?;
                    for block in list.blocks_within(first, last) {
                        if scored.index.replace(block) != Some(block) {
                            scored.next = 0;
                            scored.rows.set_len(0);
                            list.prefetch(block + 1);
                            list.score_block(block, 0.0, &mut self.norms, &mut scored.rows)?;
                            effort.spend(BLOCK)?;
                        }
                        window.add(first, threshold - skipped_bound, scored);
                    }
                }
            }
            let Scratch { candidates, probed, .. } = self.scratch;
            window.drain(first, candidates);
            skipped.reverse();
            // A summed clause may be required as well. With several lists, exact scoring tells.
            for &index in &summed {
                if let (true, [only]) = (clauses[index].is_required, &mut clauses[index].lists[..])
                {
                    only.probe(&candidates.rows, probed)?;
                    candidates.keep(&probed.indexes);
                }
            }
            self.collect_candidates((&skipped, &[]))?;
        }
        Ok(())
    }
}

/// A block's rows with their scores, kept while windows pass over it.
#[derive(Default)]
struct ScoredBlock {
    index: Option<usize>,
    rows: Candidates,
    /// The rows before this one lie in earlier windows.
    next: usize,
}

/// The partial scores and norms of one window's rows. The sums are zero between windows.
struct Window {
    sums: Vec<f64>,
    norms: Vec<f32>,
    /// The rows whose sums have reached the threshold, some of them several times.
    reached: Buffer<u32>,
    marks: RowSet,
    is_touched: bool,
}

impl Window {
    fn new(all_rows: u32) -> Self {
        let rows = WINDOW.min(all_rows as usize);
        let (sums, norms, marks) = (vec![0.0; rows], vec![0.0; rows], RowSet::new(rows as u32));
        Self { sums, norms, reached: Buffer::default(), marks, is_touched: false }
    }

    /// Adds the rows of `block` that lie in the window at `first`.
    #[inline]
    fn add(&mut self, first: u32, threshold: f64, block: &mut ScoredBlock) {
        let Candidates { rows, scores, norms, .. } = &block.rows;
        let start = block.next + rows[block.next..].iter().take_while(|&&row| row < first).count();
        let sums = &mut self.sums[..];
        let own_norms = &mut self.norms[..sums.len()];
        let (reached, mut count, mut next) = (self.reached.room(rows.len()), 0, start);
        for ((row, score), norm) in rows[start..].iter().zip(&scores[start..]).zip(&norms[start..])
        {
            let at = row.wrapping_sub(first);
            let Some(sum) = sums.get_mut(at as usize) else { break };
            *sum += score;
            (own_norms[at as usize], reached[count]) = (*norm, at);
            count += usize::from(*sum >= threshold);
            next += 1;
        }
        self.reached.set_len(self.reached.len() + count);
        self.is_touched |= next > start;
        block.next = next;
    }

    /// Moves the rows that have reached the threshold to `out`.
    fn drain(&mut self, first: u32, out: &mut Candidates) {
        out.set_len(0);
        if !self.reached.is_empty() {
            self.marks.insert_all(&self.reached);
            let count = self.marks.drain_into(out.rows.room(self.reached.len() + 64));
            out.rows.set_len(count);
            let values = out.norms.room(count).iter_mut().zip(out.scores.room(count));
            for (row, (norm, score)) in out.rows.iter_mut().zip(values) {
                (*norm, *score) = (self.norms[*row as usize], self.sums[*row as usize]);
                *row += first;
            }
            out.set_len(count);
            self.reached.set_len(0);
        }
        if std::mem::take(&mut self.is_touched) {
            self.sums.fill(0.0);
        }
    }
}
