//! An index as one statement reads it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use crate::common::effort::Effort;
use crate::common::options::Options;
use crate::host::ReadHost;
use crate::reading::overlay::{Freshness, Overlays};
use crate::reading::query::{Query, SearchOptions, SynonymCache};
use crate::schema::Schema;
use crate::schema::definition::Definition;
use crate::storage::file::{Cache, ReadGuard};
use crate::storage::manifest::Manifest;
use crate::storage::searcher::{RowId, Searcher};
use crate::text::analysis::Rules;
use crate::writing::indexer::{Indexer, Sink, build_rows};
use crate::{Key, Result};

/// What a connection keeps of an index between the statements that read it.
#[derive(Default)]
pub(crate) struct ReadCaches {
    pub overlays: Overlays,
    synonyms: SynonymCache,
    /// The rules of the stored index, and the host's stamp when they were read.
    rules: Cell<Option<(Rules, u128)>>,
}

/// Opens a searcher when one is first needed, and keeps it. Clones share it.
#[derive(Clone)]
pub(crate) struct IndexReader(Rc<Reading>);

struct Reading {
    index: Rc<Indexer>,
    caches: Rc<ReadCaches>,
    host: Rc<dyn ReadHost>,
    freshness: Freshness,
    rules: Cell<Option<Rules>>,
    searcher: OnceCell<(Rc<Searcher>, Option<ReadGuard>)>,
}

impl IndexReader {
    pub fn new(
        index: Rc<Indexer>,
        caches: Rc<ReadCaches>,
        host: Rc<dyn ReadHost>,
        freshness: Freshness,
    ) -> Self {
        let (rules, searcher) = Default::default();
        Self(Rc::new(Reading { index, caches, host, freshness, rules, searcher }))
    }

    pub fn definition(&self) -> &Definition {
        self.0.index.definition()
    }

    pub fn cache(&self) -> &Cache {
        &self.0.index.cache
    }

    pub fn host(&self) -> &dyn ReadHost {
        &*self.0.host
    }

    /// The schema of the stored index. It opens no searcher.
    pub fn schema(&self) -> Result<&Rc<Schema>> {
        if let Some((searcher, _)) = self.0.searcher.get() {
            return Ok(&searcher.schema);
        }
        let rules = match self.0.rules.get() {
            Some(rules) => rules,
            None => self.read_rules()?,
        };
        self.0.rules.set(Some(rules));
        Ok(self.0.index.schema(rules))
    }

    fn read_rules(&self) -> Result<Rules> {
        let (host, known) = (self.host(), &self.0.caches.rules);
        let stamp = host.stamp();
        if let Some((rules, known_stamp)) = known.get()
            && stamp == Some(known_stamp)
        {
            return Ok(rules);
        }
        host.check_attached()?;
        let rules = match host.manifest()? {
            Some(bytes) => Manifest::rules_of(&bytes)?,
            None => Rules::CURRENT,
        };
        if host.is_settled() {
            known.set(stamp.map(|stamp| (rules, stamp)));
        }
        Ok(rules)
    }

    /// The rows that the caller may see.
    pub fn searcher(&self) -> Result<&Rc<Searcher>> {
        if let Some((searcher, _)) = self.0.searcher.get() {
            return Ok(searcher);
        }
        let (index, host) = (&*self.0.index, self.host());
        host.check_attached()?;
        index.reads.update(|reads| reads + 1);
        let of_all_rows = || self.0.caches.overlays.searcher(index, host, self.0.freshness);
        let searcher = if !host.hides_rows() {
            of_all_rows()?
        } else if index.definition().is_view() {
            Rc::new(self.index_visible_rows()?)
        } else {
            Rc::new(of_all_rows()?.restricted(host)?)
        };
        let guard =
            (!host.outlives_own_writes()).then(|| ReadGuard::new(&index.cache, searcher.clone()));
        Ok(&self.0.searcher.get_or_init(|| (searcher, guard)).0)
    }

    /// Indexes the whole source in memory. Row-level security on the tables of a view can change the
    /// text of its rows, so what is stored is of no use to a reader under it.
    fn index_visible_rows(&self) -> Result<Searcher> {
        let (schema, host) = (self.schema()?, self.host());
        let segments = build_rows((&self.0.index, schema), host, None, Some(&[]), Sink::Memory)?;
        Searcher::new(schema.clone(), segments, host)
    }

    /// Reads the options of a search. They must hold nothing else: a function takes its own first.
    pub fn search_options(&self, options: Options) -> Result<SearchOptions> {
        // The searcher comes first, so that the options and the query are read by its rules.
        self.searcher()?;
        self.text_options(options)
    }

    /// The same, for a function that may need no rows.
    pub fn text_options(&self, options: Options) -> Result<SearchOptions> {
        let effort = Effort::new(self.host());
        SearchOptions::parse(self.schema()?, &self.0.caches.synonyms, options, &effort)
    }

    /// See [`Query::parse_all`].
    pub fn queries(&self, text: &str, options: &SearchOptions) -> Result<Vec<Query>> {
        Query::parse_all(self.schema()?, text, options, self, &Effort::new(self.host()))
    }

    /// The live row with this key.
    pub fn locate(&self, key: &Key) -> Result<Option<RowId>> {
        self.searcher()?.keys(self.host()).find(key)
    }
}
