//! Yields a search's rows best first, with no cap: when the rows ranked so far run out, it ranks
//! ten times as many, so the work stays in proportion to what is taken.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Search;
use crate::common::budget::Lease;
use crate::common::remote::side_by_side;
use crate::reading::reader::IndexReader;
use crate::storage::searcher::RowId;
use crate::{Key, Result};

const FIRST_ROWS: usize = 10;
const GROWTH: usize = 10;
/// Keys are read this many at a time.
const KEYS_AT_ONCE: usize = 64;

/// A matching row's key and score.
#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    pub key: Key,
    pub score: f64,
}

/// Iterates over the hits of a search. It ends after its first error.
pub struct Cursor {
    /// The hits whose keys have been read.
    ready: VecDeque<Hit>,
    more: Option<More>,
    /// The search whose hits come after those of `more`.
    later: Option<More>,
    lease: Option<Lease>,
}

/// The search of a cursor that has not been given all its hits in advance.
struct More {
    index: IndexReader,
    search: Rc<Search>,
    ranked: Vec<(RowId, f64)>,
    /// How many of `ranked` have had their keys read.
    taken: usize,
    /// How many to rank next; `None` once every match is ranked.
    wanted: Option<usize>,
}

impl Cursor {
    pub(crate) fn new(
        index: IndexReader,
        search: Rc<Search>,
        expected_rows: Option<usize>,
    ) -> Self {
        let wanted = Some(expected_rows.unwrap_or(FIRST_ROWS).max(1));
        Self {
            ready: VecDeque::new(),
            more: Some(More { index, search, ranked: Vec::new(), taken: 0, wanted }),
            later: None,
            lease: None,
        }
    }

    pub(crate) fn of_hits(hits: impl IntoIterator<Item = Hit>) -> Self {
        Self { ready: hits.into_iter().collect(), more: None, later: None, lease: None }
    }

    /// The next hits, as far as they are known without more work.
    pub fn upcoming(&self) -> impl Iterator<Item = &Hit> {
        self.ready.iter()
    }

    /// Joins two cursors that [`Cursor::new`] has just made.
    pub(crate) fn followed_by(self, other: Self) -> Self {
        Self { later: other.more, ..self }
    }

    /// Ranks more rows within the budget that `lease` is a part of.
    pub(crate) fn holding(self, lease: Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    fn refill(&mut self) -> Result<()> {
        match (&mut self.more, &mut self.lease) {
            (Some(more), Some(lease)) => lease.run(|| more.refill(&mut self.ready)),
            (Some(more), None) => more.refill(&mut self.ready),
            (None, _) => Ok(()),
        }?;
        if self.ready.is_empty() && self.later.is_some() {
            self.more = self.later.take();
            return self.refill();
        }
        Ok(())
    }
}

impl More {
    fn refill(&mut self, ready: &mut VecDeque<Hit>) -> Result<()> {
        let host = self.index.host();
        if let Some(wanted) = self.wanted
            && self.taken == self.ranked.len()
        {
            self.ranked = self.search.first(host, wanted)?;
            self.wanted = (self.ranked.len() == wanted)
                .then(|| wanted.saturating_mul(GROWTH).max(FIRST_ROWS));
        }
        let mut keys = self.search.searcher.keys(host);
        side_by_side(self.ranked.iter().skip(self.taken).take(KEYS_AT_ONCE), |&(id, score)| {
            keys.of(id).map(|key| ready.push_back(Hit { key, score }))
        })?;
        self.taken += ready.len();
        Ok(())
    }
}

impl Iterator for Cursor {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Err(error) = self.refill()
        {
            *self = Self::of_hits([]);
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}
