//! The weights of a query's scoring clauses, and of the pairs of them that stand side by side.

use super::closeness;
use super::scorer::{Scorer, TermScorer};
use crate::reading::query::{ExpansionId, Neighbours, Query, SearchOptions};

/// A word that the query has `n` times weighs `(K3 + 1) n / (K3 + n)`, as in Okapi's BM25.
const K3: f64 = 8.0;
/// A stop word's idf overstates it in a small or formal collection, where `what` is rare.
const STOP_WORD: f64 = 0.25;
/// Two neighbours score as a term with this share of the lesser one's weight.
const NEIGHBOURS: f64 = 0.15;
/// Covers the rounding of the several scores that one estimate stands for.
const SLACK: f32 = 1e-5;

/// A word that adds to the score of each row that holds it.
#[derive(Clone)]
pub(crate) struct ScoringClause {
    /// The document frequency that it scores by: that of all shards, if their statistics were
    /// given.
    pub df: u64,
    /// Its idf, times the factors for repeats and for a stop word.
    pub weight: f64,
    pub scorer: TermScorer,
    /// What the pairs in which it is the lesser word can add, as a share of its own term's score.
    of_neighbours: f32,
    /// The lowest closeness of a form of that term.
    least_of_forms: f32,
    /// The expansion that is that term, if there are such pairs and they agree on it.
    pub(super) neighbouring: Option<ExpansionId>,
}

impl ScoringClause {
    /// A scorer that gives at least the score of a member with this closeness, plus that of the
    /// pairs. A pair occurs no more often than the word's own term, so that term's score bounds the
    /// pair's, and a member that scores above the term bounds both.
    pub(super) fn estimator(&self, closeness: f32, is_own_term: bool) -> TermScorer {
        self.scorer.scaled(match (self.of_neighbours, is_own_term) {
            (0.0, _) => closeness,
            (share, true) => (closeness + share) * (1.0 + SLACK),
            (share, false) => closeness * (1.0 + share / self.least_of_forms) * (1.0 + SLACK),
        })
    }
}

/// The scoring clauses for [`Query::scored`], and the scorers for [`Query::neighbours`]. It also
/// sets the scorer's grid. No row is in more than `languages_of_row` languages.
pub(super) fn weigh(
    query: &Query,
    dfs: &[u64],
    languages_of_row: usize,
    options: &SearchOptions,
    scorer: &mut Scorer,
) -> (Vec<ScoringClause>, Vec<TermScorer>) {
    let weight = |at: usize, df: u64| {
        let (scored, idf) = (&query.scored[at], scorer.idf(df));
        let mentions = f64::from(scored.mentions);
        let repeats = match (options.repeats, options.is_natural) {
            (true, _) => mentions,
            (false, true) => (K3 + 1.0) * mentions / (K3 + mentions),
            (false, false) => 1.0,
        };
        idf * repeats * if options.is_natural && scored.is_stop_word { STOP_WORD } else { 1.0 }
    };
    let weights: Vec<f64> = (0..dfs.len()).map(|at| weight(at, dfs[at])).collect();
    let lesser =
        |[a, b]: [(usize, ExpansionId); 2]| if weights[a.0] < weights[b.0] { a } else { b };
    let of_pairs = query.neighbours.iter().map(|pair| NEIGHBOURS * weights[lesser(pair.words).0]);
    // The grid allows for any frequencies, so that a word which a row lacks has no say in its score.
    let highest = (0..dfs.len()).map(|at| weight(at, 0)).fold(0.0, f64::max);
    scorer.set_grid(dfs.len() + query.neighbours.len(), highest);

    let clause = |at: usize| ScoringClause {
        df: dfs[at],
        weight: weights[at],
        scorer: scorer.term(weights[at], query.scored[at].fields),
        of_neighbours: 0.0,
        least_of_forms: 1.0,
        neighbouring: None,
    };
    let mut clauses: Vec<ScoringClause> = (0..dfs.len()).map(clause).collect();
    let mut pairs = Vec::with_capacity(query.neighbours.len());
    for (pair, weight) in query.neighbours.iter().zip(of_pairs) {
        let [first, second] = pair.words.map(|(clause, _)| query.scored[clause].fields);
        pairs.push(scorer.term(weight, first.intersection(second)));
        let (at, term) = lesser(pair.words);
        let clause = &mut clauses[at];
        let is_sole = clause.of_neighbours == 0.0 || clause.neighbouring == Some(term);
        clause.neighbouring = is_sole.then_some(term);
        // Two words make a pair in each of the query's languages, and those come together.
        let key = |pair: &Neighbours| (pair.words.map(|word| word.0), pair.distance);
        let earlier = (pairs.len() - 1).checked_sub(languages_of_row);
        if earlier.is_none_or(|earlier| key(&query.neighbours[earlier]) != key(pair)) {
            clause.of_neighbours += NEIGHBOURS as f32;
        }
        let least = closeness::least_of_forms(&query.expansions[term]);
        clause.least_of_forms = clause.least_of_forms.min(least);
    }
    (clauses, pairs)
}
