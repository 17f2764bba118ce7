//! The right answers, by scoring every row.

mod concordance;
mod dictionary;
mod expansions;
mod scores;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use inlay_core::analysis::{Analyzer, Language};
use inlay_tests::oracle::agree;
use serde::{Deserialize, Serialize};

pub use self::concordance::Concordance;
use self::concordance::analyze;
use self::scores::{Item, terms_of};
use crate::corpus::{Passage, Query, SearchOptions};
use crate::engines::Hit;

/// All that says how right answers are worked out.
pub const SOURCES: [&str; 6] = [
    include_str!("mod.rs"),
    include_str!("concordance.rs"),
    include_str!("dictionary.rs"),
    include_str!("expansions.rs"),
    include_str!("scores.rs"),
    include_str!("../../../tests/src/oracle/formula.rs"),
];
/// Page 50, at ten rows a page.
pub const DEEPEST: usize = 500;

/// A query and its right answer.
pub type Case = (Query, Expected);

#[derive(Debug, Serialize, Deserialize)]
pub struct Expected {
    pub count: usize,
    /// The [`DEEPEST`] best rows, and any that all but tie with the last.
    best: Vec<Hit>,
}

impl Expected {
    /// From every match, in order of id.
    pub fn new(mut best: Vec<Hit>) -> Self {
        let count = best.len();
        let by_score = |a: &Hit, b: &Hit| b.1.total_cmp(&a.1);
        if count > DEEPEST {
            let last = best.select_nth_unstable_by(DEEPEST - 1, by_score).1.1;
            best.retain(|hit| hit.1 >= last * (1.0 - 2e-4));
        }
        best.sort_by(by_score);
        Self { count, best }
    }

    pub fn best(&self) -> &[Hit] {
        &self.best
    }

    /// Checks the scores alone, which stay the same when rows trade their texts.
    pub fn check_scores(&self, hits: &[Hit], limit: usize) -> Result<()> {
        ensure!(hits.len() == self.count.min(limit), "{} rows of {}", hits.len(), self.count);
        for (hit, right) in hits.iter().zip(&self.best) {
            ensure!(agree(hit.1, right.1), "{hit:?} stands where {right:?} belongs");
        }
        let in_order = |a: &Hit, b: &Hit| a.1 > b.1 || a.1 == b.1 && a.0 < b.0;
        ensure!(hits.is_sorted_by(in_order), "out of order: {hits:?}");
        Ok(())
    }

    /// `holder` gives the row that now has the text that a row had at first.
    pub fn check(&self, hits: &[Hit], limit: usize, holder: impl Fn(i64) -> i64) -> Result<()> {
        self.check_scores(hits, limit)?;
        let least = hits.last().map_or(0.0, |hit| hit.1 * (1.0 - 2e-4));
        let in_reach = self.best.iter().take_while(|hit| hit.1 >= least);
        let mut left: HashMap<i64, f64> = in_reach.map(|hit| (holder(hit.0), hit.1)).collect();
        let mut last = None;
        for &(id, score) in hits {
            let right = left.remove(&id);
            ensure!(right.is_some_and(|r| agree(score, r)), "row {id}: {score}, not {right:?}");
            last = right.map(|right| (id, right));
        }
        let skipped =
            |&(&id, &score): &(&i64, &f64)| last.is_some_and(|l| score == l.1 && id < l.0);
        let skipped = left.iter().find(skipped);
        ensure!(skipped.is_none(), "{skipped:?} ties with {last:?} and has the smaller key");
        Ok(())
    }
}

/// Gives `digest` the number of each query, and all its matches in order of id, under the default
/// options.
pub fn answers<T>(
    passages: &[Passage],
    queries: &[Query],
    title_weight: f64,
    digest: impl Fn(usize, Vec<Hit>) -> T,
) -> Vec<T> {
    let all = concordance_for(passages, queries, title_weight);
    let matches = queries.iter().map(|query| all.matches(query, SearchOptions::DEFAULT));
    matches.enumerate().map(|(at, hits)| digest(at, hits)).collect()
}

/// Each query's number of matches in a minimal index.
pub fn counts_in_minimal(passages: &[Passage], queries: &[Query]) -> Vec<usize> {
    let all = concordance_for(passages, queries, 1.0);
    queries.iter().map(|query| all.count_in_minimal(query)).collect()
}

fn concordance_for(passages: &[Passage], queries: &[Query], title_weight: f64) -> Concordance {
    let analyzer = Analyzer::new(Language::English);
    let terms =
        |query| terms_of(&analyzer, &Item::all_of(&analyzer, query, SearchOptions::DEFAULT));
    let wanted: HashSet<String> = queries.iter().flat_map(terms).collect();
    Concordance::new(passages, title_weight, Some(&wanted))
}

/// Changes when the tokens do, and with them the right answers.
pub fn sample_tokens(passages: &[Passage]) -> Vec<(String, u32)> {
    let analyzer = Analyzer::new(Language::English);
    let mut tokens = Vec::new();
    for Passage { body, .. } in passages {
        analyzer.tokenize(body, |token| {
            tokens.push((analyze(&analyzer, &body[token.start..token.end]).term, token.ordinal));
        });
    }
    tokens
}
