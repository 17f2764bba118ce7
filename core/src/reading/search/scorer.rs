//! BM25, in arithmetic that gives the same bits however rows are stored and visited.
//!
//! The formula is that of Robertson and Zaragoza, "The Probabilistic Relevance Framework: BM25 and
//! Beyond" (2009). Fields are weighted before saturation, as in Robertson, Zaragoza and Taylor,
//! "Simple BM25 Extension to Multiple Weighted Fields" (CIKM 2004).
//!
//! A term scores `ceiling / (1 + norm / tf)` in single precision, where `ceiling` is `idf * (k1 +
//! 1)` and `norm` is `k1 * (1 - b + b * length / average_length)`. A *ratio* is `norm / tf`, so a
//! lower one scores higher. Every step is monotone, so the same steps on a bound give a true bound.
//! Term scores are rounded to a grid on which their sum is exact in any order.
//!
//! Stored lengths and impacts are in *units*: the index's own field weights, scaled to whole
//! numbers. A query with other weights reads each field's length instead, and gets looser bounds.

use multiversion::multiversion;
use smallvec::SmallVec;

use super::candidates::Candidates;
use crate::common::simd::{BlockArray, Weighing};
use crate::reading::query::{Fields, Figures, SearchOptions};
use crate::schema::Schema;
use crate::storage::segment::champions::Cutoff;
use crate::storage::segment::{IMPACTS_PER_BLOCK, Impacts};

/// Stands for a weight of zero, so that a row still shows that it holds the term.
const TINY_WEIGHT: f32 = 1e-35;
/// Below any weight that a query can give, other than zero.
const LEAST_WEIGHT: f32 = 1e-6;
/// Keeps `0 / 0` away when `k1` or the length is zero.
const TINY_NORM: f64 = 1e-12;
/// Covers rounding when bounds in units are converted to other weights.
const SLACK: f32 = 1e-4;
/// Covers rounding when a score is turned back into the ratio that it takes to reach it.
const MARGIN: f32 = 1e-6;
/// Rows are scored this many at a time, padding included, so that vector loops need no scalar tail.
const GROUP: usize = 16;

/// The part of BM25 that all terms of a query share: its parameters and the collection's
/// statistics.
#[derive(Debug, Clone)]
pub(crate) struct Scorer {
    /// Each text field's weight, times `scale`.
    pub weights: SmallVec<[f64; 4]>,
    /// The factor that turns the query's weights into units, or 1 if none does.
    pub scale: f64,
    /// Whether `weights` are the layout's units, so that stored lengths are the rows' lengths.
    pub is_in_units: bool,
    k1: f64,
    /// `N`, and the sum of all lengths under `weights`.
    pub rows: u64,
    pub total_length: f64,
    norm: Line,
    /// With `most_per_unit`, converts a length and a count in units into a norm and a `tf` that
    /// score no lower than the true ones.
    least_norm: Line,
    most_per_unit: f32,
    /// Adding this and subtracting it again rounds a score to the grid.
    rounder: f64,
}

/// A norm as a linear function of a row's length.
#[derive(Debug, Clone, Copy)]
struct Line {
    base: f32,
    per_word: f32,
}

impl Line {
    #[inline(always)]
    fn at(self, length: f32) -> f32 {
        self.base + self.per_word * length
    }
}

/// How one pattern scores.
#[derive(Debug, Clone)]
pub(crate) struct TermScorer {
    ceiling: f32,
    rounder: f64,
    /// By text field; 0 for one that the query leaves out.
    weights: SmallVec<[f32; 4]>,
    leaves_fields_out: bool,
}

/// That of a term which `df` of so many rows hold.
pub(crate) fn idf((rows, df): (u64, u64)) -> f64 {
    libm::log1p((rows.saturating_sub(df) as f64 + 0.5) / (df as f64 + 0.5))
}

impl Scorer {
    pub fn new(schema: &Schema, figures: &Figures, options: &SearchOptions) -> Self {
        let (layout, rows, lengths) = (&schema.layout, figures.rows, &figures.lengths);
        let units = layout.units.iter().map(|&unit| f64::from(unit));
        let scale = layout.scale_of(&options.weights);
        let weights: SmallVec<[f64; 4]> =
            if scale.is_some() { units.clone().collect() } else { options.weights[..].into() };
        let total: f64 =
            weights.iter().zip(lengths).map(|(weight, &sum)| weight * sum as f64).sum();
        let (k1, b, factor) = (options.k1, options.b, scale.unwrap_or(1.0));
        let norm = Line {
            base: (factor * k1 * (1.0 - b)).max(TINY_NORM) as f32,
            per_word: if total > 0.0 {
                (factor * k1 * b * rows as f64 / total) as f32
            } else {
                0.0
            },
        };
        let ratios =
            || weights.iter().zip(units.clone()).map(|(weight, unit)| (weight / unit) as f32);
        let slack = if scale.is_some() { 0.0 } else { SLACK };
        let least_ratio = ratios().reduce(f32::min).unwrap_or(1.0) * (1.0 - slack);
        Self {
            least_norm: Line { per_word: norm.per_word * least_ratio, ..norm },
            most_per_unit: ratios().fold(TINY_WEIGHT, f32::max) * (1.0 + slack),
            weights,
            scale: factor,
            is_in_units: scale.is_some(),
            k1,
            rows,
            total_length: total,
            norm,
            rounder: 0.0,
        }
    }

    pub fn idf(&self, df: u64) -> f64 {
        idf((self.rows, df))
    }

    /// Chooses the finest grid on which so many scores of at most this weight sum exactly, together
    /// with what the whole field adds. Call it before [`Scorer::term`].
    pub fn set_grid(&mut self, scores: usize, highest: f64) {
        let most = (scores + 1) as f64 * highest * (self.k1 + 1.0);
        self.rounder = libm::ldexp(3.0, libm::frexp(most).1 + 1);
    }

    /// The distance between two scores on the grid.
    pub fn grid_step(&self) -> f64 {
        self.rounder * f64::EPSILON
    }

    /// A scorer for a pattern in `fields`. In the textbook's formula, `weight` is the idf.
    pub fn term(&self, weight: f64, fields: Fields) -> TermScorer {
        let ceiling = (weight * (self.k1 + 1.0)) as f32;
        let weight = |(field, &weight): (u8, &f64)| {
            if fields.contains(field) { (weight as f32).max(TINY_WEIGHT) } else { 0.0 }
        };
        let weights: SmallVec<_> = (0..=u8::MAX).zip(&self.weights).map(weight).collect();
        TermScorer {
            ceiling,
            rounder: self.rounder,
            leaves_fields_out: weights.contains(&0.0),
            weights,
        }
    }

    #[inline]
    pub fn norm(&self, length: f64) -> f32 {
        self.norm.at(length as f32)
    }

    /// The norms of `count` rows with these stored lengths.
    #[inline]
    pub fn norms(&self, lengths: &BlockArray<u32>, count: usize, norms: &mut BlockArray<f32>) {
        fill_norms(self.norm, &lengths[..count.next_multiple_of(GROUP)], norms);
    }

    /// The norm as a function of the stored length, in the form that a SIMD kernel takes.
    pub fn norm_by_length(&self) -> Weighing {
        Weighing { start: Some(self.norm.base), weight: self.norm.per_word }
    }

    /// Writes, for each block, the least ratio that its impacts allow. An impact is a count and a
    /// length.
    pub fn least_ratios(&self, impacts: [Impacts<'_>; IMPACTS_PER_BLOCK], ratios: &mut [f32]) {
        least_ratios(self.least_norm, self.most_per_unit, impacts, ratios);
    }

    /// The least `norm / tf` of a row that is not among a term's champions.
    pub fn ratio_beyond(&self, cutoff: Cutoff) -> f32 {
        let Line { base, per_word } = self.least_norm;
        let ratio = (base / cutoff.offset).min(per_word) * cutoff.least / self.most_per_unit;
        (ratio * (1.0 - SLACK)).max(0.0)
    }

    /// The least `norm / tf` of a row with at most these counts in its fields.
    pub fn least_ratio_of_counts(&self, term: &TermScorer, counts: &[u32]) -> f32 {
        let tf: f32 =
            counts.iter().zip(&term.weights).map(|(&count, weight)| count as f32 * weight).sum();
        self.least_ratio(tf * (1.0 + SLACK), 0)
    }

    /// The least `norm / tf` of a row with this count and at least this stored length.
    pub fn least_ratio(&self, tf: f32, length: u32) -> f32 {
        self.least_norm.at(length as f32) / tf
    }
}

impl TermScorer {
    /// The same with its ceiling multiplied.
    pub fn scaled(&self, factor: f32) -> Self {
        Self { ceiling: self.ceiling * factor, ..self.clone() }
    }

    /// The score of a word with some closeness, at a ratio of `norm / tf`.
    #[inline]
    pub fn close_at_ratio(&self, closeness: f32, ratio: f32) -> f64 {
        self.round(self.ceiling * closeness / (1.0 + ratio))
    }

    #[inline]
    pub fn weight(&self, field: u8) -> f32 {
        self.weights.get(usize::from(field)).copied().unwrap_or(0.0)
    }

    /// Above zero, even if every field weighs nothing.
    pub fn heaviest_weight(&self) -> f32 {
        self.weights.iter().copied().fold(LEAST_WEIGHT, f32::max)
    }

    pub fn leaves_fields_out(&self) -> bool {
        self.leaves_fields_out
    }

    /// The score at a ratio of `norm / tf`. No score is above that at 0.
    #[inline(always)]
    pub fn at_ratio(&self, ratio: f32) -> f64 {
        self.round(self.unrounded(ratio))
    }

    #[inline(always)]
    fn unrounded(&self, ratio: f32) -> f32 {
        self.ceiling / (1.0 + ratio)
    }

    /// No score below this is rounded to `threshold` or more.
    #[inline]
    pub fn least_unrounded(&self, threshold: f64) -> f32 {
        (threshold - self.rounder * f64::EPSILON) as f32 * (1.0 - MARGIN)
    }

    /// No row with a higher ratio than this reaches `threshold`.
    #[inline]
    pub fn most_ratio(&self, threshold: f64) -> f32 {
        match self.least_unrounded(threshold) {
            ..=0.0 => f32::INFINITY,
            least => self.ceiling / least * (1.0 + MARGIN) - 1.0,
        }
    }

    /// Puts a score or a bound on the grid.
    #[inline(always)]
    pub fn round(&self, score: f32) -> f64 {
        f64::from(score) + self.rounder - self.rounder
    }

    /// Writes the scores of `count` rows for this term, and overwrites `tfs`. All slices must be
    /// padded to a multiple of [`GROUP`].
    #[inline]
    pub fn score(&self, count: usize, tfs: &mut [f32], norms: &[f32], scores: &mut [f64]) {
        add_scores::<false>(self, &mut tfs[..count.next_multiple_of(GROUP)], norms, scores);
    }

    /// Adds this term's score to each candidate's, and overwrites `tfs`.
    #[inline]
    pub(super) fn add_scores(&self, tfs: &mut [f32], candidates: &mut Candidates) {
        let tfs = &mut tfs[..candidates.len().next_multiple_of(GROUP)];
        add_scores::<true>(
            self,
            tfs,
            candidates.norms.padded(0, 0),
            candidates.scores.padded(0, 0),
        );
    }

    /// Turns ratios of `norm / tf` into scores that are not yet rounded.
    pub fn to_bounds(&self, ratios: &mut [f32]) {
        to_bounds(self, ratios);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn fill_norms(line: Line, lengths: &[u32], norms: &mut [f32]) {
    norms.iter_mut().zip(lengths).for_each(|(norm, &length)| *norm = line.at(length as i32 as f32));
}

#[multiversion(targets("x86_64+avx2"))]
fn add_scores<const ADDS: bool>(
    term: &TermScorer,
    tfs: &mut [f32],
    norms: &[f32],
    scores: &mut [f64],
) {
    // Rounding has a loop of its own, since twice as many `f32` as `f64` fit a vector.
    tfs.iter_mut().zip(norms).for_each(|(tf, norm)| *tf = term.unrounded(norm / *tf));
    for (score, &own) in scores.iter_mut().zip(&*tfs) {
        *score = term.round(own) + if ADDS { *score } else { -0.0 };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn least_ratios(
    norm: Line,
    per_unit: f32,
    impacts: [Impacts<'_>; IMPACTS_PER_BLOCK],
    ratios: &mut [f32],
) {
    let impacts =
        impacts.map(|(counts, lengths)| (&counts[..ratios.len()], &lengths[..ratios.len()]));
    for (block, ratio) in ratios.iter_mut().enumerate() {
        let mut least = f32::INFINITY;
        for (counts, lengths) in impacts {
            let (count, length) = (counts[block], u16::from_le_bytes(lengths[block]));
            let own = norm.at(length.into()) / (f32::from(count) * per_unit);
            let own = if count == u8::MAX { 0.0 } else { own };
            least = if own < least { own } else { least };
        }
        *ratio = least;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn to_bounds(term: &TermScorer, ratios: &mut [f32]) {
    ratios.iter_mut().for_each(|ratio| *ratio = term.unrounded(*ratio));
}
