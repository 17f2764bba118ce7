//! Sums several terms' scores over a window of rows.

use super::list::Candidates;
use crate::simd;

pub(super) const WINDOW: usize = 4096;
/// The sum of a row that no term has reached. Adding any score, even 0, changes it.
const UNTOUCHED: f64 = -0.0;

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
    scores: Vec<f64>,
    norms: Vec<f32>,
    marks: Vec<u8>,
}

impl Window {
    pub fn new(segment_rows: u32) -> Self {
        let rows = WINDOW.min(segment_rows as usize).next_multiple_of(64);
        Self { scores: vec![UNTOUCHED; rows], norms: vec![0.0; rows], marks: vec![0; rows / 8] }
    }

    /// Adds the rows of `block` that lie in the window at `first`.
    #[inline]
    pub fn add(&mut self, first: u32, block: &mut ScoredBlock) {
        let Candidates { rows, scores, norms } = &block.rows;
        let start = block.next + rows[block.next..].iter().take_while(|&&row| row < first).count();
        let (sums, own_norms) = (&mut self.scores[..], &mut self.norms[..]);
        let mut next = start;
        for ((row, score), norm) in rows[start..].iter().zip(&scores[start..]).zip(&norms[start..])
        {
            let at = row.wrapping_sub(first) as usize;
            let Some(sum) = sums.get_mut(at) else { break };
            *sum += score;
            own_norms[at] = *norm;
            next += 1;
        }
        block.next = next;
    }

    /// Moves the rows that have reached `floor` to `out`.
    pub fn drain(&mut self, first: u32, floor: f64, out: &mut Candidates) {
        out.truncate(0);
        simd::mark_at_least(floor, &self.scores, &mut self.marks);
        for (word, marks) in (0..).zip(self.marks.as_chunks().0) {
            let mut bits = u64::from_le_bytes(*marks);
            while bits != 0 {
                out.rows.push(word * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        out.norms.extend(out.rows.iter().map(|&at| self.norms[at as usize]));
        out.scores.extend(out.rows.iter().map(|&at| self.scores[at as usize]));
        out.rows.iter_mut().for_each(|row| *row += first);
        clear(&mut self.scores);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn clear(scores: &mut [f64]) {
    scores.fill(UNTOUCHED);
}
