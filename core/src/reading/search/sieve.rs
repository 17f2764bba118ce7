//! Reads of a costly expansion only the postings that could change the best rows.
//!
//! Once the other expansions have set a threshold, a row can reach it in two ways. It scores well by
//! those, which few rows do, and they can be listed. Or it does by the costly expansions alone, which
//! takes a high `tf`. So thousands of terms can be passed over at the cost of decoding their rows.

use std::cell::OnceCell;

use super::candidates::{Candidates, NormReader, ProbeHits};
use super::clause_lists::ClauseLists;
use super::matcher::SegmentContext;
use super::members::{Member, MemberReader};
use super::posting_list::PostingList;
use super::scorer::{Scorer, TermScorer};
use crate::Result;
use crate::common::rows::RowSet;
use crate::common::simd::BLOCK;
use crate::reading::query::Fields;
use crate::storage::segment::terms::Term;

/// A sieve passes too much to pay, if a posting needs under this share of its highest estimate.
const LEAST_SHARE: f64 = 0.85;
/// The same for a run, whose rows cost much more to check.
const LEAST_SHARE_OF_RUN: f64 = 0.45;
/// A member with up to this many rows is read in full, and not by its bounds.
const READ_ROWS: u32 = 512;

pub(super) struct Sieve<'a> {
    context: SegmentContext<'a>,
    scorer: &'a Scorer,
    /// The rows that could reach the threshold with the help of a bonus, a boost or an opened list.
    ascending: Vec<u32>,
    rows: OnceCell<RowSet>,
    /// The least sum of estimates with which any other row can be among the best.
    needed: f64,
    /// That, less the most that such a row can have from all clauses.
    margin: f64,
    /// By clause, its part of that most.
    shares: Vec<f64>,
}

impl<'a> Sieve<'a> {
    /// A sieve that goes by the clauses' bounds alone. `needed` is the least sum of estimates with
    /// which a row that is not `favoured` can be among the best.
    pub fn new(
        (context, scorer): (SegmentContext<'a>, &'a Scorer),
        clauses: &[ClauseLists<'a>],
        favoured: &[u32],
        needed: f64,
    ) -> Self {
        let mut shares = vec![0.0; clauses.len()];
        clauses.iter().for_each(|own| shares[own.number] = own.highest_of_all());
        let (ascending, margin) = (favoured.to_vec(), needed - shares.iter().sum::<f64>());
        Self { context, scorer, ascending, rows: OnceCell::new(), needed, margin, shares }
    }

    /// Lists the rows that score well by the opened lists, so that all others need more of the
    /// deferred ones. It does nothing if they would still need little.
    pub fn narrow(&mut self, clauses: &mut [ClauseLists<'a>]) -> Result<()> {
        let (context, needed) = (self.context, self.needed);
        let mut shares = vec![0.0; clauses.len()];
        clauses.iter().for_each(|own| shares[own.number] = own.highest_deferred().unwrap_or(0.0));
        let mut margin = needed - shares.iter().sum::<f64>();
        if clauses.len() == 1 || shares.iter().all(|&share| margin + share <= LEAST_SHARE * share) {
            return Ok(());
        }
        let all: f64 = clauses.iter().map(ClauseLists::highest_of_all).sum();
        let mut rows = context.segment.range.empty_set();
        rows.insert_all(&self.ascending);
        let (mut norms, mut found) =
            (NormReader::new(self.scorer, &context.segment), Candidates::default());
        clauses.sort_by_key(|clause| clause.rows);
        for clause in clauses.iter_mut().rev() {
            // As in MaxScore, the commonest clauses are left out while they cannot lift a row enough.
            let highest = clause.highest_of_all();
            if highest - shares[clause.number] < margin {
                margin -= highest - std::mem::replace(&mut shares[clause.number], highest);
                continue;
            }
            for list in &mut clause.lists {
                let least = needed - (all - highest);
                for_each_reaching(context, list, least, (&mut norms, &mut found), |own| {
                    rows.insert_all(own)
                })?;
            }
        }
        (self.ascending, self.margin, self.shares) = (rows.iter().collect(), margin, shares);
        self.rows = rows.into();
        Ok(())
    }

    /// The least estimate with which a posting of a clause matters in any row. `None` if so many
    /// reach it that the clause is better read in full.
    pub fn least_estimate(&self, clause: usize, estimator: &TermScorer) -> Option<f64> {
        Some(self.margin + self.shares[clause])
            .filter(|&least| least > LEAST_SHARE * estimator.at_ratio(0.0))
    }

    /// Ascending rows, among which are all where a run with this term matters. A run is no commoner
    /// in a row than any of its terms. `None` if those may be most of the term's rows.
    pub fn rows_of_run(
        &self,
        (clause, estimator): (usize, &TermScorer),
        term: &Term,
    ) -> Result<Option<Vec<u32>>> {
        let least = self.margin + self.shares[clause];
        if (term.rows as usize) < BLOCK + 2 * self.ascending.len()
            || least <= LEAST_SHARE_OF_RUN * estimator.at_ratio(0.0)
        {
            return Ok(None);
        }
        let (context, member) = (self.context, Member::whole(&[], term.clone()));
        let mut list =
            PostingList::of_reader(&member, MemberReader::new(context), 1.0, estimator.clone());
        let (mut rows, mut norms) = (Vec::new(), NormReader::new(self.scorer, &context.segment));
        for_each_reaching(
            context,
            &mut list,
            least,
            (&mut norms, &mut Default::default()),
            |own| rows.extend_from_slice(own),
        )?;
        rows.extend_from_slice(&self.ascending);
        rows.sort();
        rows.dedup();
        Ok(Some(rows))
    }

    /// Visits the row, `tf` and grade of the postings of `members` that matter, and some others.
    pub fn read(
        &self,
        members: &[Member],
        (estimator, least): (&TermScorer, f64),
        fields: Fields,
        mut visit: impl FnMut(u32, f32, f32),
    ) -> Result<()> {
        let (context, least_tf) = (self.context, self.least_tf(estimator, least));
        let (mut reader, mut norms) =
            (MemberReader::new(context), NormReader::new(self.scorer, &context.segment));
        let (mut found, mut probed) = (Candidates::default(), ProbeHits::default());
        let (mut rows, mut grades) = (Vec::new(), Vec::new());
        let passing = self.rows.get_or_init(|| {
            let mut set = context.segment.range.empty_set();
            set.insert_all(&self.ascending);
            set
        });
        for member in members {
            if member.term.rows <= READ_ROWS && member.grades.is_none() {
                reader.read(
                    member,
                    fields,
                    |field| estimator.weight(field),
                    |row, tf, grade| {
                        if tf >= least_tf || passing.contains(row) {
                            visit(row, tf, grade);
                        }
                    },
                )?;
                continue;
            }
            rows.clear();
            let postings = reader.turn_to(member)?;
            if (member.term.rows as usize) < 4 * self.ascending.len() {
                postings.for_each_in(passing, |block, slot| {
                    block.rows().map(|own| rows.push(own[slot]))
                })?;
            } else {
                rows.extend_from_slice(&self.ascending);
            }
            context.effort.spend(self.ascending.len().min(member.term.rows as usize))?;
            let mut list = PostingList::of_reader(member, reader, 1.0, estimator.clone());
            if least_tf.is_finite() {
                for_each_reaching(context, &mut list, least, (&mut norms, &mut found), |own| {
                    rows.extend_from_slice(own)
                })?;
                rows.sort();
                rows.dedup();
            }
            list.probe(&rows, &mut probed)?;
            let held: Vec<u32> = probed.iter().map(|(at, _)| rows[at]).collect();
            list.read_closeness(&held, fields, &mut grades)?;
            for ((&row, &tf), &grade) in held.iter().zip(&*probed.tfs).zip(&grades) {
                if grade > 0.0 {
                    visit(row, tf, grade);
                }
            }
            reader = list.into_reader().unwrap_or_else(|| MemberReader::new(context));
        }
        Ok(())
    }

    /// No row with a lower `tf` has this estimate, however short it is.
    fn least_tf(&self, estimator: &TermScorer, least: f64) -> f32 {
        match estimator.most_ratio(least) {
            ..=0.0 => f32::INFINITY,
            ratio => self.scorer.norm(0.0) / ratio * 0.999,
        }
    }
}

/// Visits, a block at a time, the rows of a list whose estimates may reach `least`.
fn for_each_reaching(
    context: SegmentContext<'_>,
    list: &mut PostingList<'_>,
    least: f64,
    (norms, found): (&mut NormReader<'_>, &mut Candidates),
    mut visit: impl FnMut(&[u32]),
) -> Result<()> {
    if list.highest < least {
        return Ok(());
    }
    list.find_bounds(norms.scorer)?;
    let least_bound = list.term.least_unrounded(least);
    for block in 0..list.bounds.len() {
        if list.bounds[block] >= least_bound {
            context.effort.spend(BLOCK / 4)?;
            found.set_len(0);
            list.score_block(block, least, norms, found)?;
            visit(&found.rows);
        }
    }
    Ok(())
}
