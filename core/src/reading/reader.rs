//! An index as one statement reads it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use crate::common::effort::Effort;
use crate::common::options::Options;
use crate::host::{Policy, ReadHost, RowFilter};
use crate::reading::overlay::{Freshness, Overlays};
use crate::reading::query::{Query, SearchOptions, SynonymCache};
use crate::reading::unindexed::Unindexed;
use crate::reading::visibility::{Narrowed, Restrictions};
use crate::schema::Schema;
use crate::schema::definition::Definition;
use crate::storage::file::{Cache, ReadGuard};
use crate::storage::manifest::Manifest;
use crate::storage::searcher::{RowId, Searcher};
use crate::text::analysis::Rules;
use crate::writing::indexer::{Indexer, Sink, build_rows};
use crate::{Error, Key, Result};

/// What a connection keeps of an index between the statements that read it.
#[derive(Default)]
pub(crate) struct ReadCaches {
    pub overlays: Overlays,
    unindexed: Unindexed,
    restrictions: Restrictions,
    synonyms: SynonymCache,
    /// The rules of the stored index, and the host's stamp when they were read.
    rules: Cell<Option<(Rules, u128)>>,
}

impl ReadCaches {
    /// Lets go of the searchers that were made from the overlays'.
    pub fn release_restrictions(&self) {
        self.restrictions.clear();
    }
}

/// Opens a searcher when one is first needed, and keeps it. Clones share it.
#[derive(Clone)]
pub(crate) struct IndexReader(Rc<Reading>);

struct Reading {
    index: Rc<Indexer>,
    caches: Rc<ReadCaches>,
    host: Rc<dyn ReadHost>,
    freshness: Freshness,
    /// Under the option `tenant`, the reader of all tenants and the test of this one's rows.
    tenant: Option<(IndexReader, RowFilter)>,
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
        Self(Rc::new(Reading { index, caches, host, freshness, tenant: None, rules, searcher }))
    }

    /// Those of this reader's rows that pass a [tenant's](super::tenant) test.
    pub fn of_tenant(&self, test: RowFilter) -> Self {
        Self(Rc::new(Reading {
            index: self.0.index.clone(),
            caches: self.0.caches.clone(),
            host: self.0.host.clone(),
            freshness: self.0.freshness,
            tenant: Some((self.clone(), test)),
            rules: Cell::default(),
            searcher: OnceCell::new(),
        }))
    }

    /// Whether a tenant or a policy may leave rows out.
    pub fn hides_rows(&self) -> bool {
        self.0.tenant.is_some() || self.host().hides_rows()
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
        let manifest = if self.detachment()?.is_some() { None } else { host.manifest()? };
        let rules = match manifest {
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
        if let Some((all, test)) = &self.0.tenant {
            // That reader lives as long as this one, and guards the chunks of both.
            let searcher = self.0.caches.restrictions.of_tenant(all.searcher()?, host, test)?;
            return Ok(&self.0.searcher.get_or_init(|| (searcher, None)).0);
        }
        let detachment = self.detachment()?;
        index.reads.update(|reads| reads + 1);
        let searcher = match detachment {
            Some(cause) if host.hides_rows() => return Err(cause),
            Some(cause) => self.0.caches.unindexed.searcher(index, host)?.ok_or(cause)?,
            None if host.hides_rows() => self.visible()?,
            None => self.of_all_rows()?,
        };
        let guard =
            (!host.outlives_own_writes()).then(|| ReadGuard::new(&index.cache, searcher.clone()));
        Ok(&self.0.searcher.get_or_init(|| (searcher, guard)).0)
    }

    fn of_all_rows(&self) -> Result<Rc<Searcher>> {
        // The overlay serves every role that the connection takes.
        let owner = self.host().as_owner();
        let host = owner.as_deref().unwrap_or(self.host());
        let Reading { index, caches, freshness, .. } = &*self.0;
        match caches.overlays.searcher(index, host, *freshness) {
            Err(cause @ Error::Damaged(_))
                if index.has_lost_manifest.get() && host.may_read_source()? =>
            {
                caches.unindexed.searcher(index, host)?.ok_or(cause)
            }
            searcher => searcher.inspect(|_| caches.unindexed.clear()),
        }
    }

    /// Why the source must be read in place of the stored index, if it must. Fails if it cannot be.
    fn detachment(&self) -> Result<Option<Error>> {
        match self.host().check_attached() {
            Err(cause @ (Error::Detached(_) | Error::Damaged(_)))
                if self.host().may_read_source()? =>
            {
                Ok(Some(cause))
            }
            attached => attached.map(|()| None),
        }
    }

    /// The rows that the caller's policies show. If the index cannot tell, the host is asked for them.
    fn visible(&self) -> Result<Rc<Searcher>> {
        let host = self.host();
        match self.filtered()? {
            Ok(searcher) => return Ok(searcher),
            Err(reason) => host.note_fallback(&reason),
        }
        if self.definition().is_view() {
            return self.index_visible_rows().map(Rc::new);
        }
        let whole = self.of_all_rows()?;
        whole.restricted(host, whole.listed_rows(host)?).map(Rc::new)
    }

    /// Runs the caller's policies inside the index.
    fn filtered(&self) -> Result<Narrowed> {
        let (host, is_view) = (self.host(), self.definition().is_view());
        // A row may have changed its tenant, and have no entry in the queue yet.
        if !host.is_settled() {
            return Ok(Err("a write has triggers that have yet to fire".into()));
        }
        let filter = match host.policy()? {
            Policy::Filter(filter) => filter,
            Policy::Opaque(reason) => return Ok(Err(reason)),
        };
        // Reading the rest of a view as its owner could fail on a hidden row, and quote it.
        if is_view && self.0.index.stored(host)?.manifest.backfill.is_some() {
            return Ok(Err("the index has yet to read all of the view".into()));
        }
        match self.of_all_rows() {
            Err(Error::Backlog) if is_view => Ok(Err("too many rows wait for inlay_work".into())),
            whole => self.0.caches.restrictions.under_policy(&whole?, host, filter),
        }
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
        self.options_beside(options, Rc::default())
    }

    /// The same, for one of several indexes that are searched together.
    pub fn options_beside(
        &self,
        mut options: Options,
        others: Rc<[Rc<Definition>]>,
    ) -> Result<SearchOptions> {
        // A reader of all tenants leaves the option, which is then refused and never ignored.
        if options.is_given("tenant") && self.0.tenant.is_some() {
            options.take_text("tenant");
        }
        let effort = Effort::new(self.host());
        SearchOptions::parse(self.schema()?, &self.0.caches.synonyms, options, others, &effort)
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
