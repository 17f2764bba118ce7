//! Gives rows of one segment their exact scores, by the formula in `docs/ranking.md`.

use super::Search;
use super::boost::Factors;
use super::candidates::ProbeHits;
use super::clause_lists::{ClauseLists, ListHit, WordScore};
use super::matcher::SegmentContext;
use super::members::weighted_count;
use super::phrase::{PhraseMatcher, Positions};
use super::whole_field;
use crate::Result;
use crate::common::remote::{IS_REMOTE, SideBySide, side_by_side};
use crate::storage::segment::Postings;

/// Covers the rounding of counts that are summed in another order.
const SLACK: f32 = 1e-5;

/// One part of a row's score.
#[derive(Clone, Copy)]
pub(super) enum Share {
    /// By the index of a scoring clause.
    Word(usize, WordScore),
    /// By the index of a pair of neighbours.
    Neighbours {
        pair: usize,
        tf: f32,
        score: f64,
    },
    WholeField(f64),
    /// It multiplies the sum of the others.
    Boost(f64),
}

pub(super) struct SegmentScorer<'a> {
    search: &'a Search,
    context: SegmentContext<'a>,
    /// One for each scoring clause, in any order.
    pub clauses: Vec<ClauseLists<'a>>,
    /// The rows that have a bonus for a whole field, ascending.
    pub bonuses: Vec<(u32, f64)>,
    pub factors: Factors<'a>,
    /// One for each pair of neighbours, opened when a row first holds both words.
    pairs: Vec<Option<Box<PhraseMatcher<'a>>>>,
    words: Vec<WordScore>,
    /// One for each of `clauses`.
    hits: Vec<Vec<ListHit>>,
    /// The highest `tf` of any list, indexed by the number of a clause and then by row.
    tfs: Vec<f32>,
}

impl<'a> SegmentScorer<'a> {
    /// It knows no deferred expansion until its clauses open them.
    pub fn new(search: &'a Search, context: SegmentContext<'a>) -> Result<Self> {
        let open = |clause: (usize, _)| {
            ClauseLists::new((context, &search.scorer), clause, search.plan.required[clause.0])
        };
        let bonuses = search.whole_field.as_ref().map(|own| whole_field::bonuses(context, own));
        Ok(Self {
            search,
            context,
            clauses: search.clauses.iter().enumerate().map(open).collect::<Result<_>>()?,
            bonuses: bonuses.transpose()?.unwrap_or_default(),
            factors: Factors::new(context, &search.boosts)?,
            pairs: search.pairs.iter().map(|_| None).collect(),
            words: Vec::new(),
            hits: Vec::new(),
            tfs: Vec::new(),
        })
    }

    pub fn open_all(&mut self) -> Result<()> {
        for clause in &mut self.clauses {
            clause.open_kept(0.0)?;
            clause.open_down_to(0.0, None)?;
        }
        Ok(())
    }

    /// Whether the sum of a row's estimates is its score.
    pub fn estimates_are_exact(&self) -> bool {
        self.pairs.is_empty()
            && self.bonuses.is_empty()
            && self.factors.is_empty()
            && self.clauses.iter().all(ClauseLists::is_exact)
    }

    /// What a row has before any word adds to it. Without words, a boost is the whole score.
    pub fn base(&self) -> f64 {
        f64::from(self.clauses.is_empty() && !self.factors.is_empty())
    }

    /// Each row's score. It is `None` if the row lacks clauses that every match holds, and may be if it
    /// is below `least`. `norms` are the rows'. `visit` is shown each part of a score, with the index
    /// of its row.
    ///
    /// Each row starts with a bound from its counts. Places are costly to read, so they lower it for
    /// one pair or word after another, and only while it still reaches `least`.
    pub fn score(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        least: f64,
        probed: &mut ProbeHits,
        mut visit: impl FnMut(usize, Share),
    ) -> Result<Vec<Option<f64>>> {
        let count = ascending.len();
        let mut sums = self.bounds_of_words((ascending, norms), probed)?;
        for (at, row) in ascending.iter().enumerate() {
            if let Ok(found) = self.bonuses.binary_search_by_key(row, |bonus| bonus.0) {
                sums[at] += self.bonuses[found].1;
                visit(at, Share::WholeField(self.bonuses[found].1));
            }
        }
        for pair in 0..self.pairs.len() {
            self.for_each_bound(pair, norms, |at, bound| sums[at] += bound);
        }
        let mut factors = Vec::new();
        self.factors.read(ascending, true, &mut factors)?;
        let competes = |sums: &[f64], at: usize| sums[at] * factors[at] >= least;

        let (mut rows, mut reads) = (Vec::new(), SideBySide::default());
        for pair in 0..self.pairs.len() {
            rows.clear();
            self.for_each_bound(pair, norms, |at, bound| {
                rows.extend(competes(&sums, at).then_some(ascending[at]));
                sums[at] -= bound;
            });
            let outcome = self.for_each_neighbours(pair, &rows, |row, tf, search| {
                let at = ascending.partition_point(|&other| other < row);
                let score = search.pairs[pair].at_ratio(norms[at] / tf);
                sums[at] += score;
                visit(at, Share::Neighbours { pair, tf, score });
            });
            if IS_REMOTE && outcome.is_err() {
                // The rows still compete, so that their other places are asked for too.
                self.for_each_bound(pair, norms, |at, bound| sums[at] += bound);
            }
            reads.note(outcome)?;
        }

        let (mut holds_any, mut holds_required) =
            (vec![!self.search.plan.is_scored; count], vec![true; count]);
        for (clause, hits) in self.clauses.iter_mut().zip(&mut self.hits) {
            hits.retain(|hit| competes(&sums, hit.at));
            let outcome = clause.score((ascending, norms), hits, &mut self.words);
            if outcome.is_err() {
                reads.note(outcome)?;
                continue;
            }
            for (at, highest) in highest_of_each(hits, count).into_iter().enumerate() {
                let word = self.words[at];
                holds_any[at] |= word.closeness > 0.0;
                holds_required[at] &= word.closeness > 0.0 || !clause.is_required;
                sums[at] -= highest - word.score;
                visit(at, Share::Word(clause.number, word));
            }
        }
        reads.finish()?;
        if !self.factors.is_empty() {
            factors.iter().enumerate().for_each(|(at, &own)| visit(at, Share::Boost(own)));
        }
        let counts = |at: usize| holds_any[at] && holds_required[at] && competes(&sums, at);
        Ok((0..count).map(|at| counts(at).then(|| sums[at] * factors[at])).collect())
    }

    /// Finds the rows' hits, and returns the most that each row's words can sum to.
    fn bounds_of_words(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        probed: &mut ProbeHits,
    ) -> Result<Vec<f64>> {
        let (count, mut sums) = (ascending.len(), vec![self.base(); ascending.len()]);
        self.hits.resize_with(self.clauses.len(), Vec::new);
        self.tfs.clear();
        self.tfs.resize(count * self.clauses.len(), 0.0);
        side_by_side(self.clauses.iter_mut().zip(&mut self.hits), |(clause, hits)| {
            hits.clear();
            clause.find_hits((ascending, norms), probed, hits)?;
            let tfs = &mut self.tfs[clause.number * count..][..count];
            hits.iter().for_each(|hit| tfs[hit.at] = tfs[hit.at].max(hit.tf));
            sums.iter_mut().zip(highest_of_each(hits, count)).for_each(|(sum, own)| *sum += own);
            Ok(())
        })?;
        Ok(sums)
    }

    /// Visits the index of each row that holds both words of a pair, with the most that the pair can
    /// score there. It occurs no more often than either word.
    fn for_each_bound(&self, pair: usize, norms: &[f32], mut visit: impl FnMut(usize, f64)) {
        let words = self.context.query.neighbours[pair].words;
        let [first, second] = words.map(|word| &self.tfs[word.0 * norms.len()..][..norms.len()]);
        for (at, tf) in first.iter().zip(second).map(|(a, b)| a.min(*b)).enumerate() {
            if tf > 0.0 {
                visit(at, self.search.pairs[pair].at_ratio(norms[at] / (tf * (1.0 + SLACK))));
            }
        }
    }

    /// Visits those of some ascending rows in which a pair's words stand side by side, with their `tf`.
    fn for_each_neighbours(
        &mut self,
        pair: usize,
        rows: &[u32],
        mut visit: impl FnMut(u32, f32, &Search),
    ) -> Result<()> {
        let context = self.context;
        let (neighbours, scorer) = (context.query.neighbours[pair], &self.search.pairs[pair]);
        if rows.is_empty() {
            return Ok(());
        }
        let phrase = match &mut self.pairs[pair] {
            Some(phrase) => phrase,
            none => {
                let mut positions = Vec::with_capacity(2);
                for (_, own) in neighbours.words {
                    let Some(member) = context.members(own)?.terms.first() else { return Ok(()) };
                    positions
                        .push(Positions::Stored(Postings::open(&context.segment, &member.term)?));
                }
                let [first, second] =
                    neighbours.words.map(|word| context.query.scored[word.0].fields);
                let (parts, fields) =
                    (vec![(0, 0), (neighbours.distance, 1)], first.intersection(second));
                none.insert(Box::new(PhraseMatcher::in_order(
                    positions,
                    parts,
                    0,
                    fields,
                    context.effort,
                )))
            }
        };
        let mut places = Vec::new();
        phrase.for_each_end(rows, |row, field| places.push((row, field)))?;
        places.sort_unstable();
        for places in places.chunk_by(|a, b| a.0 == b.0) {
            visit(places[0].0, weighted_count(places, |field| scorer.weight(field)), self.search);
        }
        Ok(())
    }
}

/// For each of `count` rows, the highest score of its hits.
fn highest_of_each(hits: &[ListHit], count: usize) -> Vec<f64> {
    let mut highest = vec![0.0f64; count];
    hits.iter().for_each(|hit| highest[hit.at] = highest[hit.at].max(hit.highest));
    highest
}
