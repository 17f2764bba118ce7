//! Scores that are not BM25. A search that is ranked by them still decides which rows match, so
//! counts, facets and sorting work as for any other.

use std::rc::Rc;

use serde_json::{Map, Value as Json};

use super::Search;
use crate::Result;
use crate::host::ReadHost;
use crate::storage::searcher::RowId;

/// The entries of the JSON object that `inlay_explain` returns.
pub(crate) type Facts = Map<String, Json>;

/// A source of scores other than BM25, such as vectors or a fusion.
pub(crate) trait Ranking {
    /// The best `wanted` live matches of `among`, by descending score, then ascending key.
    fn top(&self, among: &Search, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>>;

    /// The scores of rows that match, given in any order.
    fn scores(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<f64>>;

    /// What `inlay_explain` says of any live row, besides whether it matches and its score.
    fn explain(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts>;

    /// [`Search::cost_of_all`], if ranking every match costs much.
    fn cost_of_all(&self) -> Option<u64> {
        None
    }
}

impl Search {
    /// The same matches with other scores.
    pub fn ranked_by(self, ranking: impl Ranking + 'static) -> Self {
        Self { ranking: Some(Rc::new(ranking)), ..self }
    }
}
