//! An index as a host adapter holds and calls it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use crate::analysis::{Analyzer, Stems};
use crate::definition::Definition;
use crate::host::Host;
use crate::layout::Layout;
use crate::memo::{Memo, Request};
use crate::options::Options;
use crate::passage::{Finder, Highlighter};
use crate::query::{Condition, Query, SearchOptions, Synonyms};
use crate::search::{Cursor, Hit, Search};
use crate::store::{Cache, ReadGuard};
use crate::view::{Freshness, RowId, View, ViewCache};
use crate::{Key, Result, upkeep};

/// When upkeep flushes and how much it merges. Tests shrink these; hosts take the default.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A commit flushes once the queue has this many entries.
    pub flush_rows: usize,
    /// A segment is cut when its builder holds this many bytes.
    pub builder_bytes: usize,
    /// The least work in one step of merging, roughly in bytes merged.
    pub merge_step: u64,
    /// The most rows that a search indexes for itself while they wait for `inlay_work`.
    pub backlog_rows: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            flush_rows: 128,
            builder_bytes: 320 << 20,
            merge_step: 200_000,
            backlog_rows: crate::limits::BACKLOG_ROWS,
        }
    }
}

/// What a connection remembers of an index between statements. A host keeps it until the
/// definition may have changed; a rollback never makes it stale.
pub struct Index {
    pub(crate) definition: Rc<Definition>,
    pub(crate) layout: Layout,
    pub(crate) analyzer: Analyzer,
    pub(crate) cache: Rc<Cache>,
    pub(crate) tuning: Tuning,
    pub(crate) views: ViewCache,
    /// How many statements have read it.
    pub(crate) reads: Cell<u64>,
    pub(crate) gauge: upkeep::Gauge,
    pub(crate) stems: RefCell<Stems>,
    pub(crate) default_synonyms: OnceCell<Rc<Synonyms>>,
    row_scores: Memo<RowScores>,
    text_scores: Memo<(Search, Finder)>,
    /// By [`Extent`](crate::passage::Extent).
    pub(crate) highlighters: [Memo<Highlighter>; 2],
}

impl Index {
    pub fn new(definition: Definition, cache: Rc<Cache>, tuning: Tuning) -> Rc<Self> {
        let (layout, analyzer) = (Layout::new(&definition), Analyzer::new(definition.language));
        Rc::new(Self {
            definition: Rc::new(definition),
            layout,
            analyzer,
            cache,
            tuning,
            views: ViewCache::default(),
            reads: Cell::default(),
            gauge: upkeep::Gauge::default(),
            stems: RefCell::default(),
            default_synonyms: OnceCell::new(),
            row_scores: Memo::default(),
            text_scores: Memo::default(),
            highlighters: Default::default(),
        })
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Whether a transaction that is about to commit should call [`OpenIndex::upkeep`]. `turn` is a
    /// number that moves with other connections' writes: a transaction's id, or the queue's length.
    pub fn may_owe_upkeep(&self, written: Written, turn: u64) -> bool {
        upkeep::may_be_due(self, written, turn)
    }

    pub(crate) fn forget_last_search(&self) {
        self.row_scores.clear();
        self.text_scores.clear();
    }
}

/// An index in one consistent state. Clones share what has been read, so a host that keeps one
/// for a statement pays once for a function called on every row.
#[derive(Clone)]
pub struct OpenIndex(Rc<Open>);

struct Open {
    index: Rc<Index>,
    host: Rc<dyn Host>,
    view: OnceCell<(Rc<View>, Option<ReadGuard>)>,
    freshness: Freshness,
    /// The same index, for requests with the option `stale`.
    stale: OnceCell<OpenIndex>,
}

/// What a transaction's triggers queued.
#[derive(Debug, Clone, Copy, Default)]
pub struct Written {
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub struct SearchRequest<'a> {
    pub query: Option<&'a str>,
    pub options: Option<&'a str>,
    /// How many rows the host expects to take. Only a hint: there is no cap.
    pub expected_rows: Option<usize>,
    /// The host has promised its planner rows by descending score, then ascending key.
    pub by_score: bool,
    pub conditions: Vec<Condition>,
    /// Yield this row alone, if it matches.
    pub only_key: Option<Key>,
}

impl OpenIndex {
    pub fn new(index: Rc<Index>, host: Rc<dyn Host>) -> Self {
        Self::with_freshness(index, host, Freshness::Exact)
    }

    fn with_freshness(index: Rc<Index>, host: Rc<dyn Host>, freshness: Freshness) -> Self {
        Self(Rc::new(Open {
            index,
            host,
            freshness,
            view: OnceCell::new(),
            stale: OnceCell::new(),
        }))
    }

    /// This index as a request with these options sees it.
    pub(crate) fn for_options(&self, options: Option<&str>) -> Result<&Self> {
        let defaults = &self.index().definition.defaults;
        // Most requests need not be parsed twice.
        let mut options = Options::parse(options.filter(|text| text.contains("stale")))?;
        options.fall_back_on(defaults);
        let is_stale = options.take_flag("stale")?;
        Ok(if is_stale { self.stale() } else { self })
    }

    /// This index without the rows that wait for `inlay_work`.
    pub(crate) fn stale(&self) -> &Self {
        let Open { index, host, stale, .. } = &*self.0;
        stale.get_or_init(|| Self::with_freshness(index.clone(), host.clone(), Freshness::Stale))
    }

    pub fn search(&self, request: SearchRequest<'_>) -> Result<Cursor> {
        self.for_options(request.options)?.open_cursor(request)
    }

    fn open_cursor(&self, request: SearchRequest<'_>) -> Result<Cursor> {
        if let Some(key) = request.only_key {
            let score = self.score([request.query, request.options], &key)?;
            return Ok(Cursor::of_hits(score.map(|score| Hit { key, score })));
        }
        let index = self.index();
        let mut options = SearchOptions::parse(index, Options::parse(request.options)?)?;
        options.sort.take_if(|_| request.by_score);
        let conditions =
            request.conditions.iter().filter_map(|condition| condition.to_node(&index.definition));
        let search =
            self.compose(request.query.unwrap_or_default(), &options, conditions.collect())?;
        Ok(Cursor::new(self.clone(), Rc::new(search), request.expected_rows))
    }

    /// The upkeep that a transaction owes just before it commits: a flush if the queue is long
    /// enough, and a share of merging in proportion to `written`.
    pub fn upkeep(&self, written: Written) -> Result<()> {
        upkeep::at_commit(self.index(), self.host(), written)
    }

    pub(crate) fn index(&self) -> &Index {
        &self.0.index
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.0.host
    }

    /// The rows that the caller may see.
    pub(crate) fn view(&self) -> Result<&Rc<View>> {
        if let Some((view, _)) = self.0.view.get() {
            return Ok(view);
        }
        let (index, host) = (self.index(), self.host());
        host.check_attached()?;
        index.reads.update(|reads| reads + 1);
        let whole = || index.views.view(index, host, self.0.freshness);
        let view = match host.hides_rows() {
            false => whole()?,
            true if index.definition.is_view() => Rc::new(View::of_source(index, host)?),
            true => Rc::new(whole()?.restricted(host)?),
        };
        let guard =
            (!host.outlives_own_writes()).then(|| ReadGuard::new(&index.cache, view.clone()));
        Ok(&self.0.view.get_or_init(|| (view, guard)).0)
    }

    /// Readies a search, given that `options` holds nothing but search options.
    pub(crate) fn prepare(&self, query: Option<&str>, options: Options) -> Result<Search> {
        let options = SearchOptions::parse(self.index(), options)?;
        self.compose(query.unwrap_or_default(), &options, Vec::new())
    }

    pub(crate) fn start(&self, query: Query, options: &SearchOptions) -> Result<Search> {
        Search::new(self.index(), self.host(), self.view()?.clone(), query, options)
    }

    pub(crate) fn locate(&self, key: &Key) -> Result<Option<RowId>> {
        self.view()?.keys(self.host()).find(key)
    }

    /// One row's score, if it matches.
    pub(crate) fn score(&self, request: Request<'_>, key: &Key) -> Result<Option<f64>> {
        let scores = self.row_scores(request)?;
        self.locate(key)?.map_or(Ok(None), |id| scores.of(self.host(), id))
    }

    /// Like [`OpenIndex::prepare`], but keeps the search for the next call.
    pub(crate) fn row_scores(
        &self,
        request @ [query, options]: Request<'_>,
    ) -> Result<Rc<RowScores>> {
        let view = self.view()?;
        let make = || {
            let search = self.prepare(query, Options::parse(options)?)?;
            Ok(RowScores { search, asked: Cell::new(0), all: OnceCell::new() })
        };
        self.index().row_scores.get_or_make(
            request,
            |kept| Rc::ptr_eq(&kept.search.view, view),
            make,
        )
    }

    /// The query alone, fused with nothing, and kept for the next call.
    pub(crate) fn text_scores(
        &self,
        request @ [query, options]: Request<'_>,
    ) -> Result<Rc<(Search, Finder)>> {
        let (index, view) = (self.index(), self.view()?);
        let make = || {
            let options = SearchOptions::parse(index, Options::parse(options)?)?;
            let mut queries = Query::parse_all(index, query.unwrap_or_default(), &options)?;
            let finder = Finder::new(index.definition.language, &queries[0].patterns);
            Ok((self.start(queries.remove(0), &options)?, finder))
        };
        index.text_scores.get_or_make(request, |kept| Rc::ptr_eq(&kept.0.view, view), make)
    }
}

/// A search that is asked about one row after another, as by a function in a `WHERE`.
pub(crate) struct RowScores {
    pub search: Search,
    asked: Cell<u64>,
    /// Every match in order of row, once that is the cheaper way.
    all: OnceCell<Vec<(RowId, f64)>>,
}

impl RowScores {
    fn of(&self, host: &dyn Host, id: RowId) -> Result<Option<f64>> {
        if self.all.get().is_none()
            && self.asked.replace(self.asked.get() + 1) >= self.search.cost_of_all()
        {
            let mut all = self.search.top(host, usize::MAX)?;
            all.sort_unstable_by_key(|(id, _)| *id);
            self.all.get_or_init(|| all);
        }
        if let Some(all) = self.all.get() {
            return Ok(all.binary_search_by_key(&id, |(id, _)| *id).ok().map(|at| all[at].1));
        }
        self.search.score(host, id)
    }
}
