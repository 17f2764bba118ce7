//! Gives rows of one segment their exact scores, by the formula in `docs/ranking.md`.

use super::Search;
use super::boost::Factors;
use super::candidates::ProbeHits;
use super::clause_lists::{ClauseLists, WordScore};
use super::matcher::SegmentContext;
use super::members::weighted_count;
use super::phrase::{PhraseMatcher, Positions};
use super::whole_field;
use crate::Result;
use crate::storage::segment::Postings;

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
    /// Indexed by clause and then by row.
    is_held: Vec<bool>,
}

impl<'a> SegmentScorer<'a> {
    /// It knows no [costly](crate::reading::query::Expansion::is_costly) expansion until
    /// its clauses open them.
    pub fn new(search: &'a Search, context: SegmentContext<'a>) -> Result<Self> {
        let open =
            |clause: (usize, _)| ClauseLists::new(context, clause, search.plan.required[clause.0]);
        let bonuses = search.whole_field.as_ref().map(|own| whole_field::bonuses(context, own));
        Ok(Self {
            search,
            context,
            clauses: search.clauses.iter().enumerate().map(open).collect::<Result<_>>()?,
            bonuses: bonuses.transpose()?.unwrap_or_default(),
            factors: Factors::new(context, &search.boosts)?,
            pairs: search.pairs.iter().map(|_| None).collect(),
            words: Vec::new(),
            is_held: Vec::new(),
        })
    }

    pub fn open_all(&mut self) -> Result<()> {
        let context = self.context;
        self.clauses.iter_mut().try_for_each(|own| own.open_down_to(context, 0.0, None).map(drop))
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

    /// Each row's score, or `None` if it lacks clauses that every match holds. `norms` are the
    /// rows'. `visit` is shown each part of a score, with the index of its row.
    pub fn score(
        &mut self,
        (ascending, norms): (&[u32], &[f32]),
        probed: &mut ProbeHits,
        mut visit: impl FnMut(usize, Share),
    ) -> Result<Vec<Option<f64>>> {
        let (count, mut sums) = (ascending.len(), vec![self.base(); ascending.len()]);
        let (mut holds_any, mut holds_required) =
            (vec![!self.search.plan.is_scored; count], vec![true; count]);
        self.is_held.clear();
        self.is_held.resize(count * self.clauses.len(), false);
        for clause in &mut self.clauses {
            self.context.effort.spend((10 + count) * clause.lists.len())?;
            clause.score((ascending, norms), probed, &mut self.words)?;
            for (at, word) in self.words.iter().enumerate() {
                let is_held = word.closeness > 0.0;
                self.is_held[clause.number * count + at] = is_held;
                holds_any[at] |= is_held;
                holds_required[at] &= is_held || !clause.is_required;
                sums[at] += word.score;
                visit(at, Share::Word(clause.number, *word));
            }
        }
        for pair in 0..self.pairs.len() {
            self.for_each_neighbours(pair, ascending, |at, tf, search| {
                let score = search.pairs[pair].at_ratio(norms[at] / tf);
                sums[at] += score;
                visit(at, Share::Neighbours { pair, tf, score });
            })?;
        }
        for (at, row) in ascending.iter().enumerate() {
            if let Ok(found) = self.bonuses.binary_search_by_key(row, |bonus| bonus.0) {
                sums[at] += self.bonuses[found].1;
                visit(at, Share::WholeField(self.bonuses[found].1));
            }
        }
        if !self.factors.is_empty() {
            let mut factors = Vec::new();
            self.factors.read(ascending, true, &mut factors)?;
            for (at, factor) in factors.into_iter().enumerate() {
                sums[at] *= factor;
                visit(at, Share::Boost(factor));
            }
        }
        Ok((0..count).map(|at| (holds_any[at] && holds_required[at]).then_some(sums[at])).collect())
    }

    /// Visits the index of each row in which a pair's words stand side by side, with their `tf`.
    fn for_each_neighbours(
        &mut self,
        pair: usize,
        ascending: &[u32],
        mut visit: impl FnMut(usize, f32, &Search),
    ) -> Result<()> {
        let (context, count) = (self.context, ascending.len());
        let (neighbours, scorer) = (context.query.neighbours[pair], &self.search.pairs[pair]);
        let holds_both =
            |at: &usize| neighbours.words.iter().all(|word| self.is_held[word.0 * count + at]);
        let rows: Vec<u32> = (0..count).filter(holds_both).map(|at| ascending[at]).collect();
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
        phrase.for_each_end(&rows, |row, field| places.push((row, field)))?;
        places.sort_unstable();
        for places in places.chunk_by(|a, b| a.0 == b.0) {
            let at = ascending.partition_point(|&row| row < places[0].0);
            visit(at, weighted_count(places, |field| scorer.weight(field)), self.search);
        }
        Ok(())
    }
}
