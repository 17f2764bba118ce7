//! The rows that hold one member of a scoring clause in a segment, in blocks with a bound on their
//! scores. Stored postings and merged ones look alike here.

use std::ops::Range;
use std::rc::Rc;

use multiversion::multiversion;

use super::candidates::{Candidates, NormReader, ProbeHits};
use super::kept::KeptList;
use super::members::{Member, MemberReader};
use super::merged::Merged;
use super::scorer::{Scorer, TermScorer};
use crate::Result;
use crate::common::simd::{BLOCK, SLACK};
use crate::reading::query::Fields;
use crate::storage::segment::champions::Cutoff;
use crate::storage::segment::{LastRows, Postings, RowRange};

pub(super) struct PostingList<'a> {
    source: Source<'a>,
    /// The factor of its [relation](super::closeness), or for merged postings their whole closeness.
    factor: f32,
    /// Gives each row its *estimate*: at least what it adds to the row's score.
    pub term: TermScorer,
    pub rows: u32,
    /// An upper bound on each block's estimates, before rounding. It is empty until
    /// [`PostingList::find_bounds`].
    pub bounds: Vec<f32>,
    /// An upper bound on all its estimates, which [`PostingList::find_bounds`] tightens.
    pub highest: f64,
    /// Whether its rows have yet to be ranked.
    pub is_new: bool,
    /// The block last asked about in [`PostingList::blocks_within`].
    hint: usize,
}

enum Source<'a> {
    /// Its postings are opened when they are first needed.
    Stored(&'a Member, MemberReader<'a>),
    Merged {
        merged: Merged,
        last_rows: Vec<[u8; 4]>,
    },
    /// With the blocks that overlap the range of the segment's reader.
    Kept(Rc<KeptList>, Range<usize>),
}

impl<'a> PostingList<'a> {
    /// `reader` lends its buffers.
    pub fn of_reader(
        member: &'a Member,
        reader: MemberReader<'a>,
        factor: f32,
        term: TermScorer,
    ) -> Self {
        Self::new(Source::Stored(member, reader), member.term.rows, factor, term)
    }

    pub fn into_reader(self) -> Option<MemberReader<'a>> {
        if let Source::Stored(_, reader) = self.source { Some(reader) } else { None }
    }

    pub fn of_merged(merged: Merged, closeness: f32, term: TermScorer) -> Self {
        let last_row = |block: &[u32]| block[block.len() - 1].to_le_bytes();
        let (last_rows, rows) =
            (merged.rows.chunks(BLOCK).map(last_row).collect(), merged.rows.len());
        Self::new(Source::Merged { merged, last_rows }, rows as u32, closeness, term)
    }

    pub fn of_kept(kept: Rc<KeptList>, range: RowRange, closeness: f32, term: TermScorer) -> Self {
        let (rows, blocks) = (kept.rows(), kept.last_rows().covering(range.rows()));
        Self::new(Source::Kept(kept, blocks), rows, closeness, term)
    }

    fn new(source: Source<'a>, rows: u32, factor: f32, term: TermScorer) -> Self {
        let highest = term.at_ratio(0.0);
        Self { source, factor, term, rows, bounds: Vec::new(), highest, is_new: true, hint: 0 }
    }

    pub fn member(&self) -> Option<&'a Member> {
        if let Source::Stored(member, _) = self.source { Some(member) } else { None }
    }

    /// No row of it has a higher closeness.
    pub fn closeness(&self) -> f32 {
        self.member().map_or(self.factor, |member| self.factor * member.grade)
    }

    /// Overwrites `closeness` with that of each of some rows that have the term.
    pub fn read_closeness(
        &mut self,
        ascending: &[u32],
        fields: Fields,
        closeness: &mut Vec<f32>,
    ) -> Result<()> {
        match &mut self.source {
            Source::Stored(member, reader) if member.grades.is_some() => {
                reader.best_grades(member, ascending, fields, closeness)?;
                closeness.iter_mut().for_each(|grade| *grade *= self.factor);
            }
            _ => {
                closeness.clear();
                closeness.resize(ascending.len(), self.closeness());
            }
        }
        Ok(())
    }

    /// Computes each block's bound from its impacts or its counts. Later calls do nothing. Call it
    /// before asking about blocks.
    pub fn find_bounds(&mut self, scorer: &Scorer) -> Result<()> {
        if !self.bounds.is_empty() {
            return Ok(());
        }
        let mut ratios;
        match &mut self.source {
            Source::Stored(member, reader) => {
                let postings = reader.turn_to(member)?;
                ratios = vec![0.0; postings.blocks()];
                if let Some(impacts) = postings.impacts() {
                    scorer.least_ratios(impacts, &mut ratios);
                }
            }
            Source::Merged { merged, .. } => {
                let ratio = |tfs| scorer.least_ratio(highest(tfs), 0);
                ratios = merged.tfs.chunks(BLOCK).map(ratio).collect();
            }
            Source::Kept(kept, blocks) => {
                let (offset, least) = kept.cutoffs();
                let factor = scorer.ratio_beyond(Cutoff { offset, least: 1.0 });
                ratios = least[blocks.clone()].iter().map(|least| factor * least).collect();
            }
        }
        self.term.to_bounds(&mut ratios);
        (self.highest, self.bounds) = (self.term.round(highest(&ratios)), ratios);
        Ok(())
    }

    #[inline]
    pub fn last_rows(&self) -> LastRows<'_> {
        debug_assert!(!self.bounds.is_empty(), "finding the bounds opens the postings");
        match &self.source {
            Source::Stored(_, reader) => {
                reader.postings().map_or(LastRows(&[]), Postings::last_rows)
            }
            Source::Merged { last_rows, .. } => LastRows(last_rows),
            Source::Kept(kept, blocks) => LastRows(&kept.last_rows().0[blocks.clone()]),
        }
    }

    /// The blocks that could hold rows from `first` to `last`.
    #[inline]
    pub fn blocks_within(&mut self, first: u32, last: u32) -> Range<usize> {
        let blocks = blocks_within(self.last_rows(), self.hint, first, last);
        self.hint = blocks.start;
        blocks
    }

    /// The highest estimate of a row from `first` to `last`; `None` if it has none of them.
    #[inline]
    pub fn bound_within(&mut self, first: u32, last: u32) -> Option<f64> {
        if self.bounds.is_empty() {
            return Some(self.highest);
        }
        let blocks = self.blocks_within(first, last);
        (!blocks.is_empty()).then(|| self.term.round(highest(&self.bounds[blocks])))
    }

    /// Appends a block's rows to `out`, with their estimates. It may leave out those below
    /// `threshold`.
    #[inline]
    pub fn score_block(
        &mut self,
        index: usize,
        threshold: f64,
        norms: &mut NormReader<'_>,
        out: &mut Candidates,
    ) -> Result<()> {
        match &mut self.source {
            Source::Stored(member, reader) => {
                out.score_block(reader.turn_to(member)?.block(index)?, &self.term, threshold, norms)
            }
            Source::Merged { merged, .. } => {
                let (range, start) =
                    (index * BLOCK..merged.rows.len().min((index + 1) * BLOCK), out.len());
                out.tfs.block_room()[..range.len()].copy_from_slice(&merged.tfs[range.clone()]);
                out.rows.append(&merged.rows[range]);
                out.score_from(start, None, &self.term, threshold, norms)
            }
            Source::Kept(kept, blocks) => {
                let (start, index) = (out.len(), blocks.start + index);
                let count = kept.read_block(index, out.rows.block_room(), out.tfs.block_room());
                out.rows.set_len(start + count);
                out.score_from(start, None, &self.term, threshold, norms)
            }
        }
    }

    /// Starts to load a block that will be scored soon.
    #[inline]
    pub fn prefetch(&self, block: usize) {
        if let Source::Stored(_, reader) = &self.source
            && let Some(postings) = reader.postings()
        {
            postings.prefetch(block);
        }
    }

    /// Overwrites `probed` with those of `ascending` that have the term in a scored field, in
    /// whatever form.
    pub fn probe(&mut self, ascending: &[u32], probed: &mut ProbeHits) -> Result<()> {
        probed.set_len(0);
        match &mut self.source {
            Source::Stored(member, reader) => {
                probe_stored(reader.turn_to(member)?, &self.term, ascending, probed)?;
                if self.term.leaves_fields_out() {
                    probed.keep_counted();
                }
            }
            Source::Merged { merged, .. } => merged.probe(ascending, probed),
            Source::Kept(kept, _) => kept.probe(ascending, probed),
        }
        Ok(())
    }
}

/// The highest of `values`, which must not be negative. Their bits then order as they do, and
/// comparing those vectorises.
#[multiversion(targets("x86_64+avx2"))]
fn highest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().map(|value| value.to_bits()).max().unwrap_or(0))
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn probe_stored(
    postings: &mut Postings<'_>,
    term: &TermScorer,
    ascending: &[u32],
    probed: &mut ProbeHits,
) -> Result<()> {
    postings.probe(ascending, |block, start, hits| {
        block.tfs_of(hits, |field| term.weight(field), probed.tfs.block_room())?;
        let mut copy = |range: Range<usize>| {
            let pairs =
                probed.indexes.block_room()[range.clone()].iter_mut().zip(&hits.wanted[range]);
            pairs.for_each(|(index, &wanted)| *index = start as u32 + u32::from(wanted));
        };
        // There are seldom more hits than this, so copying a fixed number avoids a branch.
        copy(0..SLACK);
        if hits.len > SLACK {
            copy(SLACK..BLOCK);
        }
        probed.set_len(probed.tfs.len() + hits.len);
        Ok(())
    })
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn blocks_within(last_rows: LastRows<'_>, hint: usize, first: u32, last: u32) -> Range<usize> {
    let start = last_rows.seek(hint, first);
    start..last_rows.len().min(last_rows.seek(start, last).max(start) + 1)
}
