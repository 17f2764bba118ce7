//! The posting lists of one scoring clause in a segment. A row scores by the best of them, as in
//! Lucene's `DisjunctionMaxQuery`.

use smallvec::SmallVec;

use super::candidates::{Candidates, ProbeHits};
use super::clauses::ScoringClause;
use super::closeness;
use super::kept::KeptSlot;
use super::matcher::SegmentContext;
use super::members::{MemberReader, Members};
use super::merged::Merged;
use super::posting_list::PostingList;
use super::scorer::Scorer;
use super::sieve::Sieve;
use crate::Result;
use crate::common::remote::side_by_side;
use crate::reading::query::{Alternative, Fields, Relation};

/// Members other than the word itself that have up to this many rows are merged. Reading all of one
/// costs about what probing it for a few batches of rows would.
const MERGED_ROWS: u32 = 512;
/// With more lists than this, a bound for a range of rows costs more to find than it saves.
const FEW_LISTS: usize = 4;

/// The postings that will become one list for each closeness: rows with their `tf`.
type Unmerged = SmallVec<[(f32, Vec<(u32, f32)>); 4]>;

pub(super) struct ClauseLists<'a> {
    context: SegmentContext<'a>,
    scorer: &'a Scorer,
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
    /// The alternatives that have not been opened, in ascending order of their highest closeness.
    deferred: SmallVec<[Deferred; 4]>,
}

#[derive(Clone, Copy)]
struct Deferred {
    alternative: Alternative,
    closeness: f32,
    /// An upper bound on what it would give a row.
    highest: f64,
}

/// What one clause gives one row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WordScore {
    /// 0 if the row does not hold the clause.
    pub closeness: f32,
    pub tf: f32,
    pub score: f64,
}

/// A row that has the term of one of a clause's lists.
#[derive(Clone, Copy)]
pub(super) struct ListHit {
    list: usize,
    /// The row's index among those probed.
    pub at: usize,
    pub tf: f32,
    /// The score at the list's highest closeness.
    pub highest: f64,
}

impl<'a> ClauseLists<'a> {
    /// Opens the alternatives that are likely to lead to the best rows, and cost only a lookup.
    pub fn new(
        (context, scorer): (SegmentContext<'a>, &'a Scorer),
        (number, clause): (usize, &'a ScoringClause),
        is_required: bool,
    ) -> Result<Self> {
        let (query, mut unmerged) = (context.query, Unmerged::new());
        let mut lists = Self {
            context,
            scorer,
            lists: Vec::new(),
            number,
            clause,
            fields: query.scored[number].fields,
            is_required,
            is_low_impact: false,
            rows: 0,
            highest: 0.0,
            deferred: SmallVec::new(),
        };
        for &alternative in &query.scored[number].pattern {
            let known = context.known_members(alternative.expansion)?;
            if known.is_some_and(Members::is_empty) {
                continue;
            }
            let closeness = closeness::highest(query, alternative);
            if let Some(kept) = lists.slot_of(alternative).and_then(KeptSlot::get) {
                let term = clause.estimator(closeness, false);
                lists.lists.push(PostingList::of_kept(
                    kept,
                    context.segment.range,
                    closeness,
                    term,
                ));
            } else if query.expansions[alternative.expansion].is_costly()
                || alternative.relation == Relation::Variant
            {
                let counts = known.map_or(Ok(None), |members| members.most_counts(context))?;
                let ratio = counts
                    .map_or(0.0, |counts| scorer.least_ratio_of_counts(&clause.scorer, counts));
                let highest = clause.estimator(closeness, false).at_ratio(ratio);
                lists.deferred.push(Deferred { alternative, closeness, highest });
            } else {
                lists.open(alternative, None, &mut unmerged)?;
            }
        }
        lists.deferred.sort_by(|a, b| a.closeness.total_cmp(&b.closeness));
        lists.merge(unmerged)?;
        Ok(lists)
    }

    /// The highest closeness of the alternatives that have not been opened; 0 if there are none.
    pub fn closest_deferred(&self) -> f32 {
        self.deferred.last().map_or(0.0, |closest| closest.closeness)
    }

    /// The deferred alternatives that can have at least this closeness.
    pub fn deferred_down_to(&self, least: f32) -> impl Iterator<Item = Alternative> {
        self.deferred.iter().filter(move |own| own.closeness >= least).map(|own| own.alternative)
    }

    /// Opens those of them whose lists the cache has, or should have from now on.
    pub fn open_kept(&mut self, least: f32) -> Result<()> {
        for at in (0..self.deferred.len()).rev() {
            let Deferred { closeness, alternative, .. } = self.deferred[at];
            if closeness >= least
                && let Some(slot) = self.slot_of(alternative)
                && let Some(kept) = slot.get_or_merge(&self.clause.scorer)?
            {
                let term = self.clause.estimator(closeness, false);
                self.lists.push(PostingList::of_kept(
                    kept,
                    self.context.segment.range,
                    closeness,
                    term,
                ));
                self.deferred.remove(at);
            }
        }
        self.merge(Unmerged::new())
    }

    /// Opens all of them.
    pub fn open_down_to(&mut self, least: f32, sieve: Option<&Sieve<'_>>) -> Result<()> {
        let mut unmerged = Unmerged::new();
        while let Some(&Deferred { closeness, alternative, .. }) = self.deferred.last()
            && closeness >= least
        {
            self.open(alternative, sieve, &mut unmerged)?;
            self.deferred.pop();
        }
        self.merge(unmerged)
    }

    fn slot_of(&self, alternative: Alternative) -> Option<KeptSlot<'a>> {
        KeptSlot::new((self.context, self.scorer), alternative.expansion, self.fields)
    }

    /// Adds a list for each common member, and leaves all other postings in `unmerged`.
    fn open(
        &mut self,
        alternative: Alternative,
        sieve: Option<&Sieve<'_>>,
        unmerged: &mut Unmerged,
    ) -> Result<()> {
        let (context, id) = (self.context, alternative.expansion);
        let (factor, scorer) = (closeness::of_relation(alternative.relation), &self.clause.scorer);
        let weight = |field| scorer.weight(field);
        let mut merge =
            |row, tf, grade: f32| match unmerged.iter_mut().find(|known| known.0 == factor * grade)
            {
                Some(known) => known.1.push((row, tf)),
                None => unmerged.push((factor * grade, vec![(row, tf)])),
            };
        let estimator =
            || self.clause.estimator(closeness::highest(context.query, alternative), false);
        if let Some(sieve) = sieve.filter(|_| context.has_runs_to_sieve(id)) {
            let among = |term: &_| sieve.rows_of_run((self.number, &estimator()), term);
            for run in context.runs_among(id, &among)? {
                run.for_each(weight, |row, tf| merge(row, tf, 1.0));
            }
            return Ok(());
        }
        let members = context.members(id)?;
        members.runs.iter().for_each(|run| run.for_each(weight, |row, tf| merge(row, tf, 1.0)));
        if let Some(sieve) = sieve.filter(|_| members.are_worth_sieving())
            && let estimator = estimator()
            && let Some(least) = sieve.least_estimate(self.number, &estimator)
        {
            return sieve.read(&members.terms, (&estimator, least), self.fields, merge);
        }
        let is_word_itself = members.terms.len() == 1 && alternative.relation == Relation::Typed;
        let mut reader = MemberReader::new(context);
        for member in &members.terms {
            if !is_word_itself && member.term.rows <= MERGED_ROWS {
                reader.read(member, self.fields, weight, &mut merge)?;
            } else {
                let is_own = self.clause.neighbouring == Some(id);
                let term = self.clause.estimator(factor * member.grade, is_own);
                let reader = MemberReader::new(context);
                self.lists.push(PostingList::of_reader(member, reader, factor, term));
            }
        }
        Ok(())
    }

    /// Makes lists of `unmerged`, and takes stock of all lists.
    fn merge(&mut self, unmerged: Unmerged) -> Result<()> {
        for (closeness, postings) in unmerged {
            self.context.effort.spend(2 * postings.len())?;
            let merged = Merged::new(postings, self.context.segment.rows());
            let term = self.clause.estimator(closeness, false);
            self.lists.push(PostingList::of_merged(merged, closeness, term));
        }
        // A kept list is empty if its terms are only in other fields.
        self.lists.retain(|list| list.rows > 0);
        self.lists
            .sort_by(|a, b| b.closeness().total_cmp(&a.closeness()).then(b.rows.cmp(&a.rows)));
        self.rows = self.lists.iter().fold(0, |sum, list| list.rows.saturating_add(sum));
        self.highest = self.lists.iter().map(|list| list.highest).fold(0.0, f64::max);
        Ok(())
    }

    /// An upper bound on what the deferred alternatives would give a row.
    pub fn highest_deferred(&self) -> Option<f64> {
        self.deferred.iter().map(|own| own.highest).reduce(f64::max)
    }

    /// An upper bound on its estimates, once all is opened.
    pub fn highest_of_all(&self) -> f64 {
        self.highest.max(self.highest_deferred().unwrap_or(0.0))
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

    /// Appends the rows' hits, list by list. `norms` are the rows'.
    pub fn find_hits(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        probed: &mut ProbeHits,
        hits: &mut Vec<ListHit>,
    ) -> Result<()> {
        self.context.effort.spend((10 + ascending.len()) * self.lists.len())?;
        side_by_side(self.lists.iter_mut().enumerate(), |(number, list)| {
            list.probe(ascending, probed)?;
            let (scorer, closeness) = (&self.clause.scorer, list.closeness());
            hits.extend(probed.iter().map(|(at, tf)| {
                let highest = scorer.close_at_ratio(closeness, norms[at] / tf);
                ListHit { list: number, at, tf, highest }
            }));
            Ok(())
        })
    }

    /// Overwrites `scores` with what each row has from the best of its `hits`.
    pub fn score(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        hits: &[ListHit],
        scores: &mut Vec<WordScore>,
    ) -> Result<()> {
        scores.clear();
        scores.resize(ascending.len(), WordScore::default());
        let (scorer, mut rows, mut closeness) = (&self.clause.scorer, Vec::new(), Vec::new());
        for hits in hits.chunk_by(|a, b| a.list == b.list) {
            rows.clear();
            rows.extend(hits.iter().map(|hit| ascending[hit.at]));
            self.lists[hits[0].list].read_closeness(&rows, self.fields, &mut closeness)?;
            for (&ListHit { at, tf, .. }, &closeness) in hits.iter().zip(&closeness) {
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
