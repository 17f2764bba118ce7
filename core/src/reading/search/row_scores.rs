//! Scores rows one at a time, or all at once when that becomes cheaper.

use std::cell::{Cell, OnceCell};

use super::Search;
use crate::Result;
use crate::host::ReadHost;
use crate::storage::searcher::RowId;

/// A search that is asked about one row after another, as by a function in a `WHERE`.
pub(crate) struct RowScores {
    pub search: Search,
    asked: Cell<u64>,
    /// Every match in order of row, once that is the cheaper way.
    all: OnceCell<Vec<(RowId, f64)>>,
}

impl RowScores {
    pub fn new(search: Search) -> Self {
        Self { search, asked: Cell::new(0), all: OnceCell::new() }
    }

    pub fn of(&self, host: &dyn ReadHost, id: RowId) -> Result<Option<f64>> {
        // Whether a row is yielded may depend on the others.
        let is_partial = self.search.passes_rows_over();
        if self.all.get().is_none()
            && (is_partial || self.asked.replace(self.asked.get() + 1) >= self.search.cost_of_all())
        {
            let rank = if is_partial { Search::first } else { Search::top };
            let mut all = rank(&self.search, host, usize::MAX)?;
            all.sort_unstable_by_key(|&(id, _)| id);
            self.all.get_or_init(|| all);
        }
        if let Some(all) = self.all.get() {
            return Ok(all.binary_search_by_key(&id, |(id, _)| *id).ok().map(|at| all[at].1));
        }
        self.search.score(host, id)
    }
}
