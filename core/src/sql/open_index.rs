//! An index as a host adapter calls it, within one statement.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use super::index::{Caches, Index};
use super::memo::Request;
use crate::common::budget::Lease;
use crate::common::effort::Effort;
use crate::common::options::{OneOrMany, Options};
use crate::host::{Ending, Host, RowFilter};
use crate::reading::order::Order;
use crate::reading::overlay::Freshness;
use crate::reading::query::Condition;
use crate::reading::reader::IndexReader;
use crate::reading::search::row_scores::RowScores;
use crate::reading::search::{Cursor, Hit};
use crate::reading::tenant;
use crate::storage::searcher::Searcher;
use crate::writing::indexer::{Indexer, Written};
use crate::writing::upkeep;
use crate::writing::upkeep::work::Worker;
use crate::{Error, Key, Result};

/// An index in one consistent state. Clones share what has been read, so a host that keeps one
/// for a statement pays once for a function called on every row.
#[derive(Clone)]
pub struct OpenIndex(Rc<Open>);

struct Open {
    index: Rc<Index>,
    host: Rc<dyn Host>,
    reader: IndexReader,
    /// The same index, for requests with the option `stale`.
    stale: OnceCell<OpenIndex>,
    /// The same, for the last tenant that a request named.
    tenant: RefCell<Option<(RowFilter, OpenIndex)>>,
}

#[derive(Debug, Clone, Default)]
pub struct SearchRequest<'a> {
    pub query: Option<&'a str>,
    pub options: Option<&'a str>,
    /// How many rows the host expects to take. Only a hint: there is no cap.
    pub expected_rows: Option<usize>,
    /// What the host has promised its planner.
    pub order: Order,
    pub conditions: Vec<Condition>,
    /// Yield this row alone, if it matches.
    pub only_key: Option<Key>,
}

impl OpenIndex {
    pub fn new(index: Rc<Index>, host: Rc<dyn Host>) -> Self {
        Self::with_freshness(index, host, Freshness::Exact)
    }

    fn with_freshness(index: Rc<Index>, host: Rc<dyn Host>, freshness: Freshness) -> Self {
        let reader = IndexReader::new(
            index.indexer.clone(),
            index.caches.reading.clone(),
            host.clone(),
            freshness,
        );
        Self::with_reader(index, host, reader)
    }

    fn with_reader(index: Rc<Index>, host: Rc<dyn Host>, reader: IndexReader) -> Self {
        let (stale, tenant) = Default::default();
        Self(Rc::new(Open { index, host, reader, stale, tenant }))
    }

    /// This index as a request with these options sees it.
    pub(crate) fn for_options(&self, options: Option<&str>) -> Result<Self> {
        let definition = self.index().definition();
        let mut options = parse_if_named(options, &["stale", "tenant"])?;
        options.fall_back_on(&definition.defaults);
        let index = if options.take_flag("stale")? { self.stale() } else { self };
        let tenant = tenant::take(definition, &mut options)?;
        Ok(tenant.map_or_else(|| index.clone(), |test| index.of_tenant(test)))
    }

    fn of_tenant(&self, test: RowFilter) -> Self {
        let Open { index, host, reader, tenant, .. } = &*self.0;
        let known = tenant.take().filter(|(known, _)| *known == test).map(|(_, open)| open);
        let open = known.unwrap_or_else(|| {
            Self::with_reader(index.clone(), host.clone(), reader.of_tenant(test.clone()))
        });
        tenant.replace(Some((test, open.clone())));
        open
    }

    /// This index without the rows that wait for `inlay_work`.
    pub(crate) fn stale(&self) -> &Self {
        let Open { index, host, stale, .. } = &*self.0;
        stale.get_or_init(|| Self::with_freshness(index.clone(), host.clone(), Freshness::Stale))
    }

    pub fn search(&self, request: SearchRequest<'_>) -> Result<Cursor> {
        let mut lease = Lease::new(&self.index().cache.budget);
        let cursor = lease.run(|| self.for_options(request.options)?.open_cursor(request))?;
        Ok(cursor.holding(lease))
    }

    fn open_cursor(&self, request: SearchRequest<'_>) -> Result<Cursor> {
        if request.order == Order::ByScore {
            refuse_sort(request.options)?;
        }
        if let Some(key) = request.only_key {
            let score = self.score([request.query, request.options], &key)?;
            return Ok(Cursor::of_hits(score.map(|score| Hit { key, score })));
        }
        let reader = self.reader();
        let query = request.query.unwrap_or_default();
        let options = reader.options_for(query, Options::parse(request.options)?)?;
        let (effort, mut conditions) = (Effort::new(self.host()), Vec::new());
        for condition in &request.conditions {
            conditions.extend(condition.to_node(reader.definition(), &effort)?);
        }
        reader.ordered((query, options), conditions, &request.order, request.expected_rows)
    }

    /// The upkeep that a transaction owes just before it ends: a flush if the queue is long
    /// enough, and a share of merging in proportion to `written`. Returns whether it has left the
    /// keys of a large write for other commits to flush.
    pub fn upkeep(&self, written: Written, ending: Ending) -> Result<bool> {
        self.maintain(|| upkeep::at_commit(self.index(), self.host(), written, ending))
    }

    pub(crate) fn index(&self) -> &Indexer {
        &self.0.index.indexer
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.0.host
    }

    pub(crate) fn reader(&self) -> &IndexReader {
        &self.0.reader
    }

    pub(crate) fn worker(&self) -> Worker {
        Worker { index: self.0.index.indexer.clone(), host: self.0.host.clone() }
    }

    pub(super) fn caches(&self) -> &Caches {
        &self.0.index.caches
    }

    /// A searcher over all rows, whatever row-level security hides from the caller.
    pub(super) fn unrestricted(&self, freshness: Freshness) -> Result<Rc<Searcher>> {
        self.caches().reading.overlays.searcher(self.index(), self.host(), freshness)
    }

    /// One row's score, if it matches.
    pub(crate) fn score(&self, request: Request<'_>, key: &Key) -> Result<Option<f64>> {
        let scores = self.row_scores(request)?;
        self.reader().locate(key)?.map_or(Ok(None), |id| scores.of(self.host(), id))
    }

    /// Readies a search, and keeps it for the next call.
    pub(crate) fn row_scores(
        &self,
        request @ [query, options]: Request<'_>,
    ) -> Result<Rc<RowScores>> {
        let (reader, searcher) = (self.reader(), self.reader().searcher()?);
        let make = || Ok(RowScores::new(reader.prepare(query, Options::parse(options)?)?));
        let is_current = |kept: &RowScores| Rc::ptr_eq(&kept.search.searcher, searcher);
        self.caches().row_scores.get_or_make(request, is_current, make)
    }
}

/// The options, or none if they cannot have any of these names. JSON spells a letter only as itself
/// or as `\u`, so most requests need not be parsed twice.
fn parse_if_named(options: Option<&str>, names: &[&str]) -> Result<Options> {
    let may_name = |text: &&str| {
        let is_whole = |(at, name): (usize, &str)| text[at + name.len()..].starts_with('"');
        text.contains("\\u") || names.iter().any(|name| text.match_indices(name).any(is_whole))
    };
    Options::parse(options.filter(may_name))
}

/// A statement that asks for two orders would get only one. An index's default `sort` gives way.
fn refuse_sort(options: Option<&str>) -> Result<()> {
    let sort = parse_if_named(options, &["sort"])?
        .take::<OneOrMany<String>>("sort", "a field or a list")?;
    match &sort.map_or_else(Vec::new, OneOrMany::into_vec)[..] {
        [] => Ok(()),
        [only] if only == "-_score" => Ok(()),
        _ => Err(Error::Invalid(
            "the option \"sort\" and ORDER BY _score ask for different orders; leave one out"
                .into(),
        )),
    }
}
