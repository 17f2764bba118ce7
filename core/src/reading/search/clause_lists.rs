//! The posting lists of one scoring clause in a segment. A row scores by the best of them, as in
//! Lucene's `DisjunctionMaxQuery`.

use smallvec::SmallVec;

use super::candidates::{Candidates, ProbeHits};
use super::clauses::ScoringClause;
use super::closeness;
use super::matcher::SegmentContext;
use super::members::MemberReader;
use super::merged::Merged;
use super::posting_list::PostingList;
use super::scorer::Scorer;
use super::sieve::Sieve;
use crate::Result;
use crate::reading::query::{Alternative, Fields, Query, Relation};

/// Members other than the word itself that have up to this many rows are merged. Reading all of one
/// costs about what probing it for a few batches of rows would.
const MERGED_ROWS: u32 = 512;
/// With more lists than this, a bound for a range of rows costs more to find than it saves.
const FEW_LISTS: usize = 4;

pub(super) struct ClauseLists<'a> {
    /// In descending order of closeness, and the commoner first.
    pub lists: Vec<PostingList<'a>>,
    /// Its index among the search's scoring clauses.
    pub number: usize,
    clause: &'a ScoringClause,
    fields: Fields,
    pub is_required: bool,
    /// Whether it is so common, and adds so little, that its bounds are not worth reading.
    pub is_low_impact: bool,
    /// At least the number of rows that hold it.
    pub rows: u32,
    /// An upper bound on its estimates.
    pub highest: f64,
    /// The highest closeness of the alternatives that have not been opened; 0 if there are none.
    pub deferred: f32,
}

/// What one clause gives one row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WordScore {
    /// 0 if the row does not hold the clause.
    pub closeness: f32,
    pub tf: f32,
    pub score: f64,
}

impl<'a> ClauseLists<'a> {
    /// Opens the alternatives that cost only the lookup of a term.
    pub fn new(
        context: SegmentContext<'a>,
        (number, clause): (usize, &'a ScoringClause),
        is_required: bool,
    ) -> Result<Self> {
        let mut lists = Self {
            lists: Vec::new(),
            number,
            clause,
            fields: context.query.scored[number].fields,
            is_required,
            is_low_impact: false,
            rows: 0,
            highest: 0.0,
            deferred: 0.0,
        };
        lists.open_where(context, None, |costly| costly.is_none())?;
        Ok(lists)
    }

    /// Opens the deferred alternatives that can have at least this closeness. Returns whether that
    /// added any list.
    pub fn open_down_to(
        &mut self,
        context: SegmentContext<'a>,
        least: f32,
        sieve: Option<&Sieve<'_>>,
    ) -> Result<bool> {
        let (before, wanted) = (self.lists.len(), least..=self.deferred);
        if self.deferred > 0.0 && !wanted.is_empty() {
            self.open_where(context, sieve, |costly| {
                costly.is_some_and(|most| wanted.contains(&most))
            })?;
        }
        Ok(self.lists.len() > before)
    }

    /// `is_wanted` is given the highest closeness of an alternative if it is a costly one.
    fn open_where(
        &mut self,
        context: SegmentContext<'a>,
        sieve: Option<&Sieve<'_>>,
        is_wanted: impl Fn(Option<f32>) -> bool,
    ) -> Result<()> {
        let (query, mut deferred) = (context.query, 0.0f32);
        let is_first = is_wanted(None);
        let mut merged = SmallVec::<[(f32, Vec<(u32, f32)>); 4]>::new();
        for &alternative in &query.scored[self.number].pattern {
            let is_costly = query.expansions[alternative.expansion].is_costly();
            let costly = is_costly.then(|| closeness::highest(query, alternative));
            if is_wanted(costly) {
                self.open(context, alternative, sieve, &mut |row, tf, closeness| {
                    let at = merged.iter().position(|known| known.0 == closeness);
                    match at {
                        Some(at) => merged[at].1.push((row, tf)),
                        None => merged.push((closeness, vec![(row, tf)])),
                    }
                })?;
            } else if let Some(most) = costly.filter(|&most| is_first || most <= self.deferred) {
                deferred = deferred.max(most);
            }
        }
        for (closeness, postings) in merged {
            context.effort.spend(2 * postings.len())?;
            let merged = Merged::new(postings, context.segment.rows());
            let term = self.clause.estimator(closeness, false);
            self.lists.push(PostingList::of_merged(merged, closeness, term));
        }
        self.lists
            .sort_by(|a, b| b.closeness().total_cmp(&a.closeness()).then(b.rows.cmp(&a.rows)));
        self.rows = self.lists.iter().fold(0, |sum, list| list.rows.saturating_add(sum));
        self.highest = self.lists.iter().map(|list| list.highest).fold(0.0, f64::max);
        self.deferred = deferred;
        Ok(())
    }

    /// Adds a list for each common member, and gives `merge` the row, `tf` and closeness of all
    /// other postings.
    fn open(
        &mut self,
        context: SegmentContext<'a>,
        alternative: Alternative,
        sieve: Option<&Sieve<'_>>,
        merge: &mut impl FnMut(u32, f32, f32),
    ) -> Result<()> {
        let (query, id) = (context.query, alternative.expansion);
        let (factor, scorer) = (closeness::of_relation(alternative.relation), &self.clause.scorer);
        let mut merge_graded = |row, tf, grade: f32| merge(row, tf, factor * grade);
        if let Some(sieve) = sieve.filter(|_| query.expansions[id].is_wide())
            && let Some(least) = sieve.least_estimate(self.number)
        {
            let estimator = &self.clause.estimator(closeness::highest(query, alternative), false);
            let members = context.members_where(id, &mut sieve.test(estimator, least))?;
            return sieve.read(&members.terms, (estimator, least), self.fields, merge_graded);
        }
        let members = context.members(id)?;
        let (weight, mut reader) = (|field| scorer.weight(field), MemberReader::new(context));
        let is_word_itself = members.terms.len() == 1 && alternative.relation == Relation::Typed;
        for member in &members.terms {
            if !is_word_itself && member.term.rows <= MERGED_ROWS {
                reader.read(member, self.fields, weight, &mut merge_graded)?;
            } else {
                let is_own = self.clause.neighbouring == Some(id);
                let term = self.clause.estimator(factor * member.grade, is_own);
                self.lists.push(PostingList::of_reader(
                    member,
                    MemberReader::new(context),
                    factor,
                    term,
                ));
            }
        }
        members.runs.iter().for_each(|run| run.for_each(weight, |row, tf| merge(row, tf, factor)));
        Ok(())
    }

    /// An upper bound on what the deferred alternatives would give a row.
    pub fn highest_deferred(&self) -> Option<f64> {
        (self.deferred > 0.0).then(|| self.clause.estimator(self.deferred, false).at_ratio(0.0))
    }

    /// An upper bound on its estimates, once all is opened.
    pub fn highest_of_all(&self) -> f64 {
        self.highest.max(self.highest_deferred().unwrap_or(0.0))
    }

    /// Whether the closest of the deferred alternatives are prefixes or typing errors.
    pub fn defers_wide(&self, query: &Query) -> bool {
        query.scored[self.number].pattern.iter().any(|&own| {
            query.expansions[own.expansion].is_wide()
                && closeness::highest(query, own) == self.deferred
        })
    }

    /// Whether a row's estimate is its score for this clause.
    pub fn is_exact(&self) -> bool {
        matches!(&self.lists[..], [only] if only.member().is_none_or(|own| own.grades.is_none()))
            || self.lists.is_empty()
    }

    pub fn find_bounds(&mut self, scorer: &Scorer) -> Result<()> {
        self.lists.iter_mut().try_for_each(|list| list.find_bounds(scorer))?;
        self.highest = self.lists.iter().map(|list| list.highest).fold(0.0, f64::max);
        Ok(())
    }

    /// The highest estimate of a row from `first` to `last`; `None` if none of them holds it.
    #[inline]
    pub fn bound_within(&mut self, first: u32, last: u32) -> Option<f64> {
        if self.lists.len() > FEW_LISTS {
            return Some(self.highest);
        }
        self.lists.iter_mut().filter_map(|list| list.bound_within(first, last)).reduce(f64::max)
    }

    /// Adds each candidate's estimate. If the clause is required, drops those that lack it.
    #[inline]
    pub fn add_estimates(
        &mut self,
        candidates: &mut Candidates,
        probed: &mut ProbeHits,
    ) -> Result<()> {
        if let [only] = &mut self.lists[..] {
            only.probe(&candidates.rows, probed)?;
            if self.is_required {
                candidates.keep(&probed.indexes);
                only.term.add_scores(probed.tfs.padded(0, 0), candidates);
            } else {
                let (norms, scores) = (&*candidates.norms, &mut *candidates.scores);
                probed.iter().for_each(|(at, tf)| scores[at] += only.term.at_ratio(norms[at] / tf));
            }
            return Ok(());
        }
        const ABSENT: f64 = -1.0;
        let (mut best, norms) = (vec![ABSENT; candidates.len()], &*candidates.norms);
        for list in &mut self.lists {
            list.probe(&candidates.rows, probed)?;
            for (at, tf) in probed.iter() {
                best[at] = best[at].max(list.term.at_ratio(norms[at] / tf));
            }
        }
        candidates.scores.iter_mut().zip(&best).for_each(|(score, best)| *score += best.max(0.0));
        if self.is_required {
            let held = (0..).zip(best).filter(|&(_, best)| best != ABSENT);
            candidates.keep(&held.map(|(at, _)| at).collect::<Vec<_>>());
        }
        Ok(())
    }

    /// Overwrites `scores` with what each row has from its best member. `norms` are the rows'.
    pub fn score(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        probed: &mut ProbeHits,
        scores: &mut Vec<WordScore>,
    ) -> Result<()> {
        scores.clear();
        scores.resize(ascending.len(), WordScore::default());
        let (scorer, mut rows, mut closeness) = (&self.clause.scorer, Vec::new(), Vec::new());
        for list in &mut self.lists {
            list.probe(ascending, probed)?;
            if probed.indexes.is_empty() {
                continue;
            }
            rows.clear();
            rows.extend(probed.iter().map(|(at, _)| ascending[at]));
            list.read_closeness(&rows, self.fields, &mut closeness)?;
            for ((at, tf), &closeness) in probed.iter().zip(&closeness) {
                let score = scorer.close_at_ratio(closeness, norms[at] / tf);
                let best = &mut scores[at];
                if closeness > 0.0 && (score, closeness, tf) > (best.score, best.closeness, best.tf)
                {
                    *best = WordScore { closeness, tf, score };
                }
            }
        }
        Ok(())
    }
}
