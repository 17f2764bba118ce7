//! The rows that hold one scored pattern in a segment, in blocks with a bound on their scores.

use std::rc::Rc;

use super::found::Found;
use super::many::Tfs;
use super::matcher::Scope;
use super::scorer::{Scorer, TermScorer, add_weighted};
use crate::Result;
use crate::segment::{FIRST_FIELD_COLUMN, LENGTH_COLUMN, PAIRS, Postings, SegmentReader, seek};
use crate::simd::{self, BLOCK, Lanes};
use crate::store::column::ColumnReader;

/// Rows on their way to a score, in ascending order.
#[derive(Default)]
pub(super) struct Candidates {
    pub rows: Vec<u32>,
    pub norms: Vec<f32>,
    pub scores: Vec<f64>,
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.rows.truncate(len);
        self.norms.truncate(len);
        self.scores.truncate(len);
    }

    /// Of the rows from `start` on, keeps those that have reached `floor`.
    #[inline]
    pub fn keep_at_least(&mut self, start: usize, floor: f64) {
        let kept = simd::keep_at_least(
            floor,
            &mut self.rows[start..],
            &mut self.norms[start..],
            &mut self.scores[start..],
        );
        self.truncate(start + kept);
    }

    /// Keeps the rows that `holders` found.
    #[inline]
    pub fn keep_holders(&mut self, holders: &mut Holders) {
        for (kept, (at, _)) in holders.iter_mut().enumerate() {
            let from = std::mem::replace(at, kept as u32) as usize;
            (self.rows[kept], self.norms[kept], self.scores[kept]) =
                (self.rows[from], self.norms[from], self.scores[from]);
        }
        self.truncate(holders.len());
    }
}

/// The rows that hold a pattern: each one's index among those probed, and its `tf`.
pub(super) type Holders = Vec<(u32, f32)>;

/// Gives rows their norms.
pub(super) struct Norms<'a> {
    scorer: &'a Scorer,
    /// The length in units alone if that serves, else each field's length.
    columns: Vec<ColumnReader<'a>>,
    is_stored: bool,
    lengths: Lanes<u32>,
}

impl<'a> Norms<'a> {
    pub fn new(scorer: &'a Scorer, segment: &SegmentReader<'a>) -> Self {
        let may_saturate = segment.meta.parts.columns[LENGTH_COLUMN].width >= 31;
        let is_stored = scorer.is_in_units && !may_saturate;
        let columns = match is_stored {
            true => LENGTH_COLUMN..LENGTH_COLUMN + 1,
            false => FIRST_FIELD_COLUMN..FIRST_FIELD_COLUMN + scorer.weights.len(),
        };
        let columns = columns.map(|column| segment.row_column(column)).collect();
        Self { scorer, columns, is_stored, lengths: [0; BLOCK + 8] }
    }

    pub fn append(&mut self, rows: &[u32], norms: &mut Vec<f32>) -> Result<()> {
        for rows in rows.chunks(BLOCK) {
            if self.is_stored {
                self.columns[0].gather(rows, &mut self.lengths)?;
                self.append_lengths(rows.len(), norms);
                continue;
            }
            let mut sums = [0.0; BLOCK];
            for (column, weight) in self.columns.iter_mut().zip(&self.scorer.weights) {
                column.gather(rows, &mut self.lengths)?;
                sums.iter_mut()
                    .zip(&self.lengths[..rows.len()])
                    .for_each(|(sum, &length)| *sum += weight * f64::from(length));
            }
            norms.extend(sums[..rows.len()].iter().map(|&sum| self.scorer.norm(sum)));
        }
        Ok(())
    }

    #[inline]
    fn append_lengths(&self, count: usize, norms: &mut Vec<f32>) {
        let start = norms.len();
        norms.resize(start + count, 0.0);
        self.scorer.norms(&self.lengths[..count], &mut norms[start..]);
    }
}

pub(super) struct List<'a> {
    source: Source<'a>,
    pub term: &'a TermScorer,
    /// Its place among the query's summands.
    pub summand: usize,
    pub is_required: bool,
    pub rows: u32,
    /// No row of a block scores more, before rounding. Empty until [`List::find_bounds`].
    pub bounds: Vec<f32>,
    pub highest: f64,
    /// The block last asked about in [`List::bound_within`].
    hint: usize,
}

enum Source<'a> {
    Stored(Box<Postings<'a>>),
    /// The sums over several terms, worked out for this query.
    Summed {
        sums: Rc<Tfs>,
        last_rows: Vec<u32>,
    },
}

impl<'a> List<'a> {
    pub fn open(
        scope: Scope<'a>,
        found: &Found,
        term: &'a TermScorer,
        summand: usize,
    ) -> Result<Option<Self>> {
        let (source, rows) = match found {
            Found::Nowhere => return Ok(None),
            Found::Term(_, stored) => {
                (Source::Stored(Postings::open(&scope.segment, stored)?), stored.rows)
            }
            Found::Many(many) => {
                let sums = many.sums(&scope.segment, scope.effort)?;
                let last_rows =
                    sums.rows.chunks(BLOCK).map(|block| block[block.len() - 1]).collect();
                let count = sums.rows.len() as u32;
                (Source::Summed { sums, last_rows }, count)
            }
        };
        let highest = term.at_ratio(0.0);
        Ok((rows > 0).then_some(Self {
            source,
            term,
            summand,
            is_required: false,
            rows,
            bounds: Vec::new(),
            highest,
            hint: 0,
        }))
    }

    pub fn find_bounds(&mut self, scorer: &Scorer) {
        let mut ratios = vec![0.0; self.last_rows().len()];
        match &self.source {
            _ if self.term.is_constant() => {}
            Source::Stored(postings) => {
                for (pair, (counts, lengths)) in
                    (0..PAIRS).filter_map(|pair| Some((pair, postings.pairs(pair)?)))
                {
                    if pair == 0 {
                        ratios.fill(f32::INFINITY);
                    }
                    scorer.lower_ratios(counts, lengths, &mut ratios);
                }
            }
            Source::Summed { sums, .. } => {
                for (ratio, tfs) in ratios.iter_mut().zip(sums.tfs.chunks(BLOCK)) {
                    *ratio = scorer.least_ratio(highest(tfs), 0);
                }
            }
        }
        self.term.to_bounds(&mut ratios);
        (self.highest, self.bounds) = (self.term.round(highest(&ratios)), ratios);
    }

    pub fn last_rows(&self) -> &[u32] {
        match &self.source {
            Source::Stored(postings) => postings.last_rows(),
            Source::Summed { last_rows, .. } => last_rows,
        }
    }

    /// No row of this block is below this one.
    pub fn block_start(&self, block: usize) -> u32 {
        block.checked_sub(1).map_or(0, |before| self.last_rows()[before].saturating_add(1))
    }

    /// The blocks that could hold rows from `first` to `last`.
    pub fn blocks_within(&mut self, first: u32, last: u32) -> std::ops::Range<usize> {
        let blocks = blocks_within(self.last_rows(), self.hint, first, last);
        self.hint = blocks.end.saturating_sub(1);
        blocks
    }

    /// The most that a row from `first` to `last` can score; `None` if none holds the pattern.
    #[inline]
    pub fn bound_within(&mut self, first: u32, last: u32) -> Option<f64> {
        let blocks = self.blocks_within(first, last);
        (!blocks.is_empty()).then(|| self.term.round(highest(&self.bounds[blocks])))
    }

    /// Appends a block's rows with their scores for this pattern, keeping those that reach `floor`.
    #[inline]
    pub fn score_block(
        &mut self,
        index: usize,
        floor: f64,
        norms: &mut Norms<'_>,
        out: &mut Candidates,
    ) -> Result<()> {
        let start = out.len();
        let mut sums = [0.0; BLOCK];
        let tfs = match &mut self.source {
            Source::Stored(postings) => {
                let block = postings.block(index)?;
                let mut counts = [0; BLOCK + 8];
                for column in 0..block.columns() {
                    block.counts(column, &mut counts);
                    add_weighted(
                        self.term.weight(block.field(column)),
                        &counts[..block.len()],
                        &mut sums,
                    );
                }
                out.rows.extend_from_slice(block.rows()?);
                if norms.is_stored && block.lengths(&mut norms.lengths) {
                    norms.append_lengths(block.len(), &mut out.norms);
                }
                &sums[..block.len()]
            }
            Source::Summed { sums: all, .. } => {
                let Tfs { rows, tfs } = &**all;
                let range = index * BLOCK..rows.len().min((index + 1) * BLOCK);
                out.rows.extend_from_slice(&rows[range.clone()]);
                let (tfs, least) = (&tfs[range], self.term.least_tf(norms.scorer, floor));
                if least <= 0.0 {
                    tfs
                } else {
                    // Most rows have too low a count at any length, so theirs need not be read.
                    let (rows, mut kept) = (&mut out.rows[start..], 0);
                    for (at, &tf) in tfs.iter().enumerate() {
                        (rows[kept], sums[kept]) = (rows[at], tf);
                        kept += usize::from(tf >= least);
                    }
                    out.rows.truncate(start + kept);
                    &sums[..kept]
                }
            }
        };
        norms.append(&out.rows[out.norms.len()..], &mut out.norms)?;
        out.scores.resize(out.rows.len(), 0.0);
        self.term.add_scores(tfs, &out.norms[start..], &mut out.scores[start..]);
        if self.term.leaves_fields_out() {
            let absent = out.scores[start..].iter_mut().zip(tfs).filter(|(_, tf)| **tf == 0.0);
            absent.for_each(|(score, _)| *score = f64::NAN);
        } else if floor <= 0.0 {
            return Ok(());
        }
        out.keep_at_least(start, floor);
        Ok(())
    }

    /// Starts to load a block that will be scored next.
    #[inline]
    pub fn prefetch(&self, block: usize) {
        if let Source::Stored(postings) = &self.source {
            postings.prefetch(block);
        }
    }

    /// Finds which of some rows hold the pattern. Where `needs` gives their scores so far and a
    /// floor, it may leave out those that this pattern cannot lift to it.
    pub fn probe(
        &mut self,
        ascending: &[u32],
        needs: Option<(&[f64], f64)>,
        holders: &mut Holders,
    ) -> Result<()> {
        holders.clear();
        match &mut self.source {
            Source::Stored(postings) => {
                probe_stored(postings, self.term, &self.bounds, ascending, needs, holders)?
            }
            Source::Summed { sums, last_rows } => {
                let Tfs { rows, tfs } = &**sums;
                let Some(&first) = ascending.first() else { return Ok(()) };
                let mut slot = rows.len().min(BLOCK * seek(last_rows, self.hint, first));
                for (at, &row) in (0..).zip(ascending) {
                    slot = gallop(rows, slot, row);
                    holders.extend((rows.get(slot) == Some(&row)).then(|| (at, tfs[slot])));
                }
            }
        }
        if self.term.leaves_fields_out() {
            holders.retain(|holder| holder.1 > 0.0);
        }
        Ok(())
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn probe_stored(
    postings: &mut Postings<'_>,
    term: &TermScorer,
    bounds: &[f32],
    ascending: &[u32],
    needs: Option<(&[f64], f64)>,
    holders: &mut Holders,
) -> Result<()> {
    let is_hopeless = |at: usize, block: usize| {
        needs.is_some_and(|(scores, floor)| scores[at] + term.round(bounds[block]) < floor)
    };
    postings.probe_unless(ascending, is_hopeless, |block, start, hits| {
        let first = holders.len();
        holders.extend(hits.iter().map(|hit| (start as u32 + u32::from(hit.wanted), 0.0)));
        for column in 0..block.columns() {
            let (weight, count) = (term.weight(block.field(column)), block.count_reader(column));
            for (hit, (_, tf)) in hits.iter().zip(&mut holders[first..]) {
                *tf += weight * count(hit.slot.into()) as i32 as f32;
            }
        }
        Ok(())
    })
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn blocks_within(last_rows: &[u32], hint: usize, first: u32, last: u32) -> std::ops::Range<usize> {
    let start = seek(last_rows, hint, first);
    start..last_rows.len().min(seek(last_rows, start, last).max(start) + 1)
}

/// Bounds are not negative, so their bits order as they do, which vectorises.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn highest(bounds: &[f32]) -> f32 {
    f32::from_bits(bounds.iter().map(|bound| bound.to_bits()).max().unwrap_or(0))
}

/// The index of the first of `ascending` that is at least `row`, which is not before `from`.
#[inline]
fn gallop(ascending: &[u32], mut from: usize, row: u32) -> usize {
    let mut step = 8;
    while ascending.get(from + step).is_some_and(|&other| other < row) {
        (from, step) = (from + step, step * 2);
    }
    let near = &ascending[from..ascending.len().min(from + step)];
    from + match near.as_array::<8>() {
        Some(near) => near.iter().map(|&other| usize::from(other < row)).sum(),
        None => near.partition_point(|&other| other < row),
    }
}
