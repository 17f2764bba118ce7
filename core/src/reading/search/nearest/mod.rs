//! Ranks rows by the cosine of their vector with a query's.
//!
//! There is no graph or clustering: a search scans the matches, and refines. Rounded vectors give
//! true bounds on each cosine, which leave a `shortlist`, and only those rows are scored in full.
//! An `approximate` search first narrows the matches by their sketches.

mod approximate;
mod shortlist;

use std::rc::Rc;

use self::approximate::Estimates;
use self::shortlist::Shortlist;
use super::Search;
use super::ranking::{Facts, Ranking};
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::{Node, VectorQuery};
use crate::reading::reader::IndexReader;
use crate::storage::file::fixed_size::Allowance;
use crate::storage::searcher::{RowId, Searcher};
use crate::storage::segment::keys::KeyOrder;
use crate::storage::segment::vectors::VectorsReader;
use crate::storage::vector::Vector;
use crate::storage::vector::rounded::RoundedQuery;
use crate::{Error, Result};

/// An approximate search ranks this many rows, then `GROWTH` times as many, and so on.
const FIRST_STAGE: usize = 10;
const GROWTH: usize = 4;

/// The ranking by one query vector.
pub(super) struct Nearest {
    searcher: Rc<Searcher>,
    query: VectorQuery,
    is_approximate: bool,
    /// How much of the cache one ranking may fill.
    cache_bytes: usize,
}

/// The vectors of one field, while a ranking reads them.
struct Scan<'a> {
    host: &'a dyn ReadHost,
    effort: Effort<'a>,
    dimensions: usize,
    /// By segment.
    readers: Vec<VectorsReader<'a>>,
}

impl Nearest {
    /// `rankings` is how many rankings by a vector the search has.
    pub fn new(
        index: &IndexReader,
        query: VectorQuery,
        is_approximate: bool,
        rankings: usize,
    ) -> Result<Self> {
        let cache_bytes = index.cache().capacity() / 4 * 3 / rankings;
        Ok(Self { searcher: index.searcher()?.clone(), query, is_approximate, cache_bytes })
    }

    /// A query for each vector that a row has.
    pub fn vectors_of(index: &IndexReader, id: RowId) -> Result<Vec<VectorQuery>> {
        let (segment, mut queries) =
            (index.searcher()?.segments[id.segment].reader(index.host()), vec![]);
        for (field, &dimensions) in index.schema()?.layout.dimensions.iter().enumerate() {
            let allowance = Allowance::new(usize::MAX);
            let vector =
                VectorsReader::new(&segment, field, dimensions, &allowance).vector(id.row)?;
            queries.extend(vector.map(|vector| VectorQuery { field, dimensions, vector }));
        }
        Ok(queries)
    }

    /// A node for the rows that it can rank: those that have a vector.
    pub fn rows_with_vector(&self, host: &dyn ReadHost) -> Result<Node> {
        let mut parts = self.searcher.segments.iter().map(|live| &live.segment.meta.parts);
        if parts.all(|parts| parts.vectors[self.query.field].slots == parts.rows) {
            return Ok(Node::EVERY);
        }
        let allowance = Allowance::new(self.cache_bytes);
        let mut readers = self.scan(host, &allowance).readers;
        Ok(Node::Within(
            readers.iter_mut().map(VectorsReader::rows_with_vector).collect::<Result<_>>()?,
        ))
    }

    fn scan<'a>(&'a self, host: &'a dyn ReadHost, allowance: &'a Allowance) -> Scan<'a> {
        let VectorQuery { field, dimensions, .. } = self.query;
        let segments = self.searcher.segments.iter().map(|live| live.reader(host));
        let open = |segment| VectorsReader::new(&segment, field, dimensions, allowance);
        Scan { host, effort: Effort::new(host), dimensions, readers: segments.map(open).collect() }
    }

    /// The best `wanted` of `ids`, which must ascend, by their exact cosines.
    fn best_of(
        &self,
        among: &Search,
        scan: &mut Scan<'_>,
        ids: &[RowId],
        wanted: usize,
    ) -> Result<Vec<(RowId, f64)>> {
        debug_assert!(ids.is_sorted());
        let mut best = Vec::new();
        for together in ids.chunk_by(|a, b| a.segment == b.segment) {
            let segment = self.searcher.segments[together[0].segment].reader(scan.host);
            let mut order = KeyOrder::new(&segment);
            let score =
                |&id: &RowId| Ok((id, scan.cosine(&self.query.vector, id)?, order.of(id.row)?));
            let mut scored = together.iter().map(score).collect::<Result<Vec<_>>>()?;
            scored.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.2.cmp(&b.2)));
            let scored = scored.into_iter().take(wanted).map(|(id, cosine, _)| (id, cosine));
            best = among.interleave(scan.host, best, scored, wanted)?;
        }
        Ok(best)
    }
}

impl Ranking for Nearest {
    /// Each stage of an approximate search adds the rows that come after those ranked so far. The
    /// stages do not depend on `wanted`, so a longer list always begins with a shorter one. Only
    /// `usize::MAX`, which asks for every match's score, makes the search exact.
    fn top(&self, among: &Search, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        let allowance = Allowance::new(self.cache_bytes);
        let (scan, rounded) =
            (&mut self.scan(host, &allowance), RoundedQuery::new(&self.query.vector));
        let matches = among.all_matches(host, &scan.effort)?;
        let mut estimates = if self.is_approximate && wanted < usize::MAX {
            Estimates::new(scan, &self.query.vector, &matches, FIRST_STAGE)?
        } else {
            None
        };
        let (mut ranked, mut stage) = (Vec::new(), FIRST_STAGE);
        loop {
            let likely =
                estimates.as_ref().map(|estimates| estimates.shortlist(scan, &rounded, stage));
            let ids = match likely.transpose()?.flatten() {
                Some(ids) => ids,
                None => {
                    estimates = None;
                    stage = stage.max(wanted.saturating_add(ranked.len()));
                    scan.shortlist(&rounded, &matches, stage)?
                }
            };
            let best = self.best_of(among, scan, &ids, stage)?;
            let after = |last| best.iter().position(|hit| hit == last).map_or(stage, |at| at + 1);
            ranked.extend(best.iter().skip(ranked.last().map_or(0, after)));
            if ranked.len() >= wanted || best.len() < stage {
                ranked.truncate(wanted);
                return Ok(ranked);
            }
            stage = stage.saturating_mul(GROWTH);
        }
    }

    fn scores(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<f64>> {
        let allowance = Allowance::new(self.cache_bytes);
        let mut scan = self.scan(host, &allowance);
        ids.iter().map(|&id| scan.cosine(&self.query.vector, id)).collect()
    }

    fn explain(&self, host: &dyn ReadHost, id: RowId) -> Result<Facts> {
        let allowance = Allowance::new(self.cache_bytes);
        let vector = self.scan(host, &allowance).readers[id.segment].vector(id.row)?;
        let cosine = vector.map(|vector| self.query.vector.cosine(&vector));
        Ok(Facts::from_iter([("cosine".into(), cosine.into())]))
    }

    fn cost_of_all(&self) -> Option<u64> {
        Some(16 + self.searcher.rows / 16)
    }
}

impl Scan<'_> {
    fn cosine(&mut self, query: &Vector, id: RowId) -> Result<f64> {
        self.effort.spend(20 + self.dimensions / 4)?;
        let cosine = self.readers[id.segment].vector(id.row)?.map(|vector| query.cosine(&vector));
        cosine.filter(|cosine| !cosine.is_nan()).ok_or_else(|| Error::damaged("a malformed vector"))
    }

    /// Every match that can be among the best `wanted`, in order.
    fn shortlist(
        &mut self,
        query: &RoundedQuery,
        matches: &[RowSet],
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let ids = matches.iter().enumerate();
        let ids =
            ids.flat_map(|(segment, rows)| rows.iter().map(move |row| RowId { segment, row }));
        if matches.iter().map(RowSet::len).sum::<u64>() <= wanted as u64 {
            return Ok(ids.collect());
        }
        let mut shortlist = Shortlist::new(wanted);
        self.offer(query, ids, &mut shortlist)?;
        Ok(shortlist.finish())
    }

    /// Offers rows to `shortlist`, with the bounds that their rounded vectors give.
    fn offer(
        &mut self,
        query: &RoundedQuery,
        mut ids: impl Iterator<Item = RowId>,
        shortlist: &mut Shortlist,
    ) -> Result<()> {
        ids.try_for_each(|id| {
            shortlist.offer(id, query.bounds(self.readers[id.segment].rounded(id.row)?));
            self.effort.spend(2 + self.dimensions / 32)
        })
    }
}
