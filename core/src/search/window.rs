//! Sums several terms' scores over a window of rows.

use super::candidates::Candidates;
use crate::rows::RowSet;
use crate::simd::Buffer;

pub(super) const WINDOW: usize = 4096;

/// A block's rows with their scores, kept while windows pass over it.
#[derive(Default)]
pub(super) struct ScoredBlock {
    pub index: Option<usize>,
    pub rows: Candidates,
    /// The rows before this one lie in earlier windows.
    pub next: usize,
}

/// Empty between windows.
pub(super) struct Window {
    sums: Vec<f64>,
    norms: Vec<f32>,
    /// The rows whose sums have reached the floor, some of them several times.
    reached: Buffer<u32>,
    marks: RowSet,
    is_touched: bool,
}

impl Window {
    pub fn new(segment_rows: u32) -> Self {
        let rows = WINDOW.min(segment_rows as usize);
        let (sums, norms, marks) = (vec![0.0; rows], vec![0.0; rows], RowSet::new(rows as u32));
        Self { sums, norms, reached: Buffer::default(), marks, is_touched: false }
    }

    /// Adds the rows of `block` that lie in the window at `first`.
    #[inline]
    pub fn add(&mut self, first: u32, floor: f64, block: &mut ScoredBlock) {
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
            count += usize::from(*sum >= floor);
            next += 1;
        }
        self.reached.set_len(self.reached.len() + count);
        self.is_touched |= next > start;
        block.next = next;
    }

    /// Moves the rows that have reached the floor to `out`.
    pub fn drain(&mut self, first: u32, out: &mut Candidates) {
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
