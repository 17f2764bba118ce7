//! Reads of a wide expansion only the postings that could change the best rows.
//!
//! Once the other expansions have set a threshold, a row can reach it in two ways. It scores well by
//! those, which few rows do, and they can be listed. Or it does by the wide expansions alone, which
//! takes a high `tf`. So thousands of terms can be passed over at the cost of decoding their rows.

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
use crate::storage::segment::Postings;
use crate::storage::segment::terms::Term;

/// A sieve passes too much to pay, if a posting needs under this share of its highest estimate.
const LEAST_SHARE: f64 = 0.85;
/// A member with up to this many rows is read in full, and not by its bounds.
const READ_ROWS: u32 = 512;

pub(super) struct Sieve<'a> {
    context: SegmentContext<'a>,
    scorer: &'a Scorer,
    /// The rows that could reach the threshold with the help of a bonus or of an opened list.
    rows: RowSet,
    ascending: Vec<u32>,
    /// The threshold, less the most that any other row can have from all clauses.
    margin: f64,
    /// By clause, its part of that most.
    shares: Vec<f64>,
}

impl<'a> Sieve<'a> {
    /// `needed` is the least sum of estimates with which a row can be among the best. `None` if it is
    /// too low to rule much out.
    pub fn new(
        (context, scorer): (SegmentContext<'a>, &'a Scorer),
        clauses: &mut [ClauseLists<'a>],
        bonuses: &[(u32, f64)],
        needed: f64,
    ) -> Result<Option<Self>> {
        let mut shares = vec![0.0; clauses.len()];
        clauses.iter().for_each(|own| shares[own.number] = own.highest_deferred().unwrap_or(0.0));
        let mut margin = needed - shares.iter().sum::<f64>();
        if shares.iter().all(|&share| margin + share <= LEAST_SHARE * share) {
            return Ok(None);
        }
        let all: f64 = clauses.iter().map(ClauseLists::highest_of_all).sum();
        let mut rows = RowSet::new(context.segment.rows());
        bonuses.iter().for_each(|bonus| rows.insert(bonus.0));
        let (mut norms, mut found) =
            (NormReader::new(scorer, &context.segment), Candidates::default());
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
        let ascending = rows.iter().collect();
        Ok(Some(Self { context, scorer, rows, ascending, margin, shares }))
    }

    /// The least estimate with which a posting of a clause matters in any row. `None` if so many
    /// reach it that the clause is better read in full.
    pub fn least_estimate(&self, clause: usize) -> Option<f64> {
        let share = self.shares[clause];
        Some(self.margin + share).filter(|&least| least > LEAST_SHARE * share)
    }

    /// A test of a term that costs little, and is false only if none of its postings matters.
    pub fn test(&self, estimator: &TermScorer, least: f64) -> impl FnMut(&Term) -> Result<bool> {
        let (least_tf, mut open, mut tfs) = (self.least_tf(estimator, least), None, [0.0; _]);
        move |term| {
            if term.rows as usize > BLOCK {
                return Ok(true);
            }
            let postings: &mut Box<Postings<'_>> = match &mut open {
                None => open.insert(Postings::open(&self.context.segment, term)?),
                Some(postings) => {
                    Postings::turn_to(postings, term)?;
                    postings
                }
            };
            if postings.blocks() > 1 {
                return Ok(true);
            }
            let block = postings.block(0)?;
            if block.rows()?.iter().any(|&row| self.rows.contains(row)) {
                return Ok(true);
            }
            if least_tf.is_finite() {
                block.tfs(|field| estimator.weight(field), &mut tfs)?;
                return Ok(tfs[..block.len()].iter().any(|&tf| tf >= least_tf));
            }
            Ok(false)
        }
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
        for member in members {
            if member.term.rows <= READ_ROWS && member.grades.is_none() {
                reader.read(
                    member,
                    fields,
                    |field| estimator.weight(field),
                    |row, tf, grade| {
                        if tf >= least_tf || self.rows.contains(row) {
                            visit(row, tf, grade);
                        }
                    },
                )?;
                continue;
            }
            rows.clear();
            let postings = reader.turn_to(member)?;
            if (member.term.rows as usize) < 4 * self.ascending.len() {
                postings.for_each_in(&self.rows, |block, slot| {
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
