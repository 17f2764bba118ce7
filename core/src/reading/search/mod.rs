//! Runs a query on a searcher: its best rows, its number of matches, or one row's score.
//!
//! [`Search::new`] gathers the statistics (`frequencies`) and weighs the query's words (`clauses`).
//! After that, `matcher` decides which rows match, `segment_scorer` what they score, and `rank` finds
//! the best of them. Each looks expansions up (`resolved`) as it needs them. `compose` builds the
//! searches that are ranked by vectors (`nearest`) or by `fusion`.
//!
//! A *scoring clause* is a pattern that adds to the score. A row *holds* a pattern if the pattern
//! occurs in it. A row is *live* if it is neither deleted nor hidden from the statement.

mod boost;
mod boosted;
mod candidates;
mod clause_lists;
mod clauses;
pub(crate) mod closeness;
pub(crate) mod compose;
mod cursor;
mod explain;
pub(crate) mod facets;
mod frequencies;
mod fusion;
pub(crate) mod groups;
mod kept;
mod like;
mod look_ahead;
mod matcher;
mod members;
mod merged;
mod near_words;
mod nearest;
mod ordering;
mod phrase;
mod plan;
mod posting_list;
mod rank;
pub(crate) mod ranking;
mod resolved;
pub(crate) mod row_scores;
mod scorer;
mod segment_scorer;
mod sieve;
mod sort;
pub(crate) mod tally;
mod typed;
pub(crate) mod typos;
mod unfinished;
mod values;
mod whole_field;
mod within;

use std::rc::Rc;

use self::candidates::{NormReader, ProbeHits};
pub(crate) use self::clauses::ScoringClause;
pub use self::cursor::{Cursor, Hit};
use self::frequencies::Listed;
use self::matcher::{Matcher, SegmentContext};
pub(crate) use self::near_words::NearWord;
use self::plan::Plan;
use self::ranking::Ranking;
use self::resolved::Resolved;
pub(crate) use self::scorer::{Scorer, TermScorer, idf};
use self::segment_scorer::{SegmentScorer, Share};
use self::values::ValueMatcher;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::remote::{IS_REMOTE, side_by_side};
use crate::common::rows::RowSet;
use crate::common::simd::Buffer;
use crate::host::ReadHost;
use crate::reading::query::bookmark::{self, Start};
use crate::reading::query::{
    After, Boost, Curve, Fields, Figures, Node, Query, SearchOptions, SortKey, Statistics,
};
use crate::schema::definition::{Definition, ValueField};
use crate::storage::searcher::{RowId, Searcher};
use crate::storage::segment::terms::failure;
use crate::{Error, Result};

/// Rows are given their exact scores this many at a time.
const SCORED_AT_ONCE: usize = 1024;

/// A query that is bound to one searcher, with its statistics gathered.
#[derive(Clone)]
pub(crate) struct Search {
    definition: Rc<Definition>,
    pub searcher: Rc<Searcher>,
    pub query: Query,
    pub scorer: Scorer,
    /// One for each of [`Query::scored`].
    pub clauses: Vec<ScoringClause>,
    /// One for each of [`Query::neighbours`].
    pairs: Vec<TermScorer>,
    /// Its ceiling is the bonus for a field that is the whole query, if there is such a bonus.
    whole_field: Option<TermScorer>,
    /// With their origins filled in.
    boosts: Vec<Boost>,
    /// This searcher's own greatest value, for each boost that was given no origin.
    origins: Vec<Option<f64>>,
    /// What its scores are made from.
    pub figures: Figures,
    sort: Vec<SortKey>,
    group: Option<ValueField>,
    after: Option<After>,
    plan: Plan,
    resolved: Resolved,
    /// If set, it scores the matches in place of the words.
    ranking: Option<Rc<dyn Ranking>>,
}

impl Search {
    /// Costs a dictionary lookup for each word and segment.
    pub fn new(
        host: &dyn ReadHost,
        searcher: Rc<Searcher>,
        mut query: Query,
        options: &SearchOptions,
    ) -> Result<Self> {
        let schema = &*searcher.schema;
        if schema.layout.is_minimal {
            query.stop_ranking();
        }
        if searcher.unkeyed_rows > 0 {
            let unkeyed = query.pattern_of_term(String::from_utf8_lossy(failure::UNKEYED).into());
            query.require(Node::Holds(unkeyed, Fields::ALL).not());
        }
        if searcher.is_restricted {
            query.require(Node::Shown);
        }
        // This covers the few sets of rows that may be made between two checks of the budget.
        budget::reserve(searcher.rows as usize)?;
        let given = given_figures(schema.definition(), &query, options)?;
        let has_figures = given.is_some();
        let figures = given.unwrap_or_else(|| own_figures(&searcher));
        let mut search = Self {
            definition: schema.definition.clone(),
            scorer: Scorer::new(schema, &figures, options),
            figures,
            clauses: Vec::new(),
            pairs: Vec::new(),
            whole_field: None,
            boosts: options.boosts.clone(),
            origins: Vec::new(),
            sort: options.sort.clone(),
            group: options.group,
            after: options.after.clone(),
            plan: Plan::new(&query),
            resolved: Resolved::new(&searcher, &query),
            ranking: None,
            searcher,
            query,
        };
        let effort = Effort::new(host);
        if IS_REMOTE {
            search.look_ahead((host, &effort), false);
        }
        search.find_origins((host, &effort))?;
        if !has_figures {
            let frequencies = |scored| search.frequencies((host, &effort), scored, Listed::Highest);
            let dfs = search.query.scored.iter().map(|scored| Ok(frequencies(scored)?.commonest()));
            search.figures.dfs = dfs.collect::<Result<_>>()?;
            search.figures.origins.clone_from(&search.origins);
        }
        search.weigh(options)?;
        Ok(search)
    }

    fn weigh(&mut self, options: &SearchOptions) -> Result<()> {
        if !self.boosts.is_empty() && self.figures.origins.len() != self.origins.len() {
            return Err(if options.frozen.is_some() {
                bookmark::foreign()
            } else {
                Statistics::of_other_boosts()
            });
        }
        let mut origins = self.figures.origins.iter();
        for boost in &mut self.boosts {
            if let Boost::Value { curve: Curve::Decay { origin: origin @ None, .. }, .. } = boost {
                *origin = origins.next().copied().flatten();
            }
        }
        let languages = self.definition.most_languages_of_row();
        (self.clauses, self.pairs) =
            clauses::weigh(&self.query, &self.figures.dfs, languages, options, &mut self.scorer);
        if !self.query.whole_field.is_empty() {
            let weight: f64 = self.clauses.iter().map(|clause| clause.weight).sum();
            let fields = self.query.scored.iter().map(|scored| scored.fields);
            let fields = fields.fold(Fields::ALL, Fields::intersection);
            self.whole_field = Some(self.scorer.term(weight, fields));
        }
        Ok(())
    }

    /// Finds the greatest value for each boost that decays from no stated origin. Fails if a boost
    /// by size is on dates, where it would do nothing.
    fn find_origins(&mut self, (host, effort): (&dyn ReadHost, &Effort<'_>)) -> Result<()> {
        let greatest = |field, curve| {
            (0..self.searcher.segments.len()).try_fold(None, |known, segment| {
                boost::greatest_position(self.context(host, effort, segment), (field, curve), known)
            })
        };
        let mut origins = Vec::new();
        for boost in &self.boosts {
            match *boost {
                Boost::Value { field, curve: curve @ Curve::Decay { origin: None, .. } } => {
                    origins.push(greatest(field, curve)?);
                }
                Boost::Value { field, curve: curve @ Curve::Power { .. } }
                    if greatest(field, curve)?.is_none()
                        && greatest(field, Curve::OF_DATES)?.is_some() =>
                {
                    return Err(Error::Invalid(
                        "in the option \"boost\": the field holds dates and no numbers; to favour new rows, \
                         write {\"field\": …, \"half_life\": \"30 days\"}".into(),
                    ));
                }
                _ => {}
            }
        }
        self.origins = origins;
        Ok(())
    }

    /// The exact number of live matches, whatever their groups. For a single word this seldom reads
    /// any postings.
    pub fn count_rows(&self, host: &dyn ReadHost) -> Result<u64> {
        let effort = Effort::new(host);
        let count = |segment| match (&self.query.root, self.matching(host, &effort, segment)?) {
            (&Node::Holds(pattern, Fields::ALL), context) => {
                Matcher::count_pattern(context, pattern)
            }
            (root, context) => Matcher::new(context, root)?.count(),
        };
        (0..self.searcher.segments.len()).map(count).sum()
    }

    /// What these rows add to the statistics of a search over several shards.
    pub fn statistics(&self, host: &dyn ReadHost) -> Result<Statistics> {
        let (effort, totals) =
            (Effort::new(host), (self.searcher.rows, &self.searcher.lengths[..]));
        let list = |scored| self.frequencies((host, &effort), scored, Listed::All);
        let frequencies = self.query.scored.iter().map(list).collect::<Result<_>>()?;
        Ok(Statistics::new(
            &self.definition,
            totals,
            &self.query,
            frequencies,
            self.origins.clone(),
        ))
    }

    /// Its figures, but with 0 as the frequency of each word that adds to no match's score. A
    /// bookmark would otherwise tell its holder which words the rows have that a filter hides.
    pub fn figures_of_matches(&self, host: &dyn ReadHost) -> Result<Figures> {
        let (effort, mut figures) = (Effort::new(host), self.figures.clone());
        for (scored, df) in self.query.scored.iter().zip(&mut figures.dfs).filter(|own| *own.1 > 0)
        {
            let mut holders = self.clone();
            let pattern = holders.query.patterns.intern(scored.pattern.clone());
            holders.query.require(Node::Holds(pattern, scored.fields));
            if holders.count_up_to(host, 1)? == 0 {
                *df = 0;
            }
        }
        // The bonus for a whole field is made of every word's weight.
        if let Some(scorer) = self.whole_field.as_ref().filter(|_| figures.dfs != self.figures.dfs)
        {
            for segment in 0..self.searcher.segments.len() {
                let context = self.context(host, &effort, segment);
                let bonuses = whole_field::bonuses(context, scorer)?;
                let mut rows = bonuses.into_iter().map(|(row, _)| row).collect();
                context.live.retain_live(&mut rows);
                Matcher::new(context, &self.query.root)?.retain(&mut rows)?;
                if !rows.is_empty() {
                    return Ok(self.figures.clone());
                }
            }
        }
        Ok(figures)
    }

    /// A live row's score, if it matches.
    pub fn score(&self, host: &dyn ReadHost, id: RowId) -> Result<Option<f64>> {
        let (effort, mut rows) = (Effort::new(host), vec![id.row]);
        Matcher::new(self.context(host, &effort, id.segment), &self.query.root)?
            .retain(&mut rows)?;
        Ok(if rows.is_empty() { None } else { self.scores(host, &[id])?.pop() })
    }

    /// Roughly what ranking every match costs, in calls of [`Search::score`].
    pub fn cost_of_all(&self) -> u64 {
        if let Some(cost) = self.ranking.as_ref().and_then(|ranking| ranking.cost_of_all()) {
            return cost;
        }
        if self.query.expansions.iter().any(|expansion| expansion.is_wide()) {
            return 2;
        }
        16 + self.clauses.iter().map(|clause| clause.df.min(self.searcher.rows)).sum::<u64>() / 100
    }

    /// A segment's live matches.
    pub fn matches(
        &self,
        host: &dyn ReadHost,
        effort: &Effort<'_>,
        segment: usize,
    ) -> Result<RowSet> {
        Matcher::new(self.matching(host, effort, segment)?, &self.query.root)?.collect_live()
    }

    pub fn all_matches(&self, host: &dyn ReadHost, effort: &Effort<'_>) -> Result<Rc<[RowSet]>> {
        (0..self.searcher.segments.len()).map(|at| self.matches(host, effort, at)).collect()
    }

    /// The same search, with the same scores, among some rows only.
    fn narrowed(&self, among: Rc<[RowSet]>) -> Self {
        let mut search = self.clone();
        search.query.require(Node::Within(among));
        search.plan = Plan::new(&search.query);
        search
    }

    /// Whether a match may score other than 0.
    fn has_scores(&self) -> bool {
        self.ranking.is_some() || !self.clauses.is_empty() || !self.boosts.is_empty()
    }

    /// The scores of rows that are known to match, in the order given.
    fn scores(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<f64>> {
        if let Some(ranking) = &self.ranking {
            return ranking.scores(host, ids);
        }
        self.itemised_scores(host, ids, |_, _| {})
    }

    /// The scores of rows by their words and boosts. `visit` is shown each part of a score, with the
    /// index of its row in `ids`.
    fn itemised_scores(
        &self,
        host: &dyn ReadHost,
        ids: &[RowId],
        mut visit: impl FnMut(usize, Share),
    ) -> Result<Vec<f64>> {
        let (effort, mut scores) = (Effort::new(host), vec![0.0; ids.len()]);
        let (mut norms, mut probed) = (Buffer::default(), ProbeHits::default());
        let mut order: Vec<usize> = (0..ids.len()).collect();
        order.sort_by_key(|&at| ids[at]);
        for together in order.chunk_by(|&a, &b| ids[a].segment == ids[b].segment) {
            let context = self.context(host, &effort, ids[together[0]].segment);
            let mut scorer = SegmentScorer::new(self, context)?;
            scorer.open_all()?;
            for batch in together.chunks(SCORED_AT_ONCE) {
                let rows: Vec<u32> = batch.iter().map(|&at| ids[at].row).collect();
                NormReader::new(&self.scorer, &context.segment).read(&rows, &mut norms)?;
                let own = scorer.score((&rows, &norms), 0.0, &mut probed, |at, share| {
                    visit(batch[at], share)
                })?;
                batch.iter().zip(own).for_each(|(&at, score)| scores[at] = score.unwrap_or(0.0));
            }
        }
        Ok(scores)
    }

    /// A context for finding matches. If the query requires one tenant, it keeps to that one's rows.
    fn matching<'a>(
        &'a self,
        host: &'a dyn ReadHost,
        effort: &'a Effort<'a>,
        segment: usize,
    ) -> Result<SegmentContext<'a>> {
        let (mut context, tenant) =
            (self.context(host, effort, segment), self.searcher.schema.layout.tenant);
        for node in self.query.root.conjuncts() {
            if let Node::Values(filter) = node
                && Some(filter.field) == tenant.map(ValueField::whole)
                && let Some(mut values) = ValueMatcher::new(context, filter)?
                && let Some(rows) = values.range()?
            {
                context.segment.range = context.segment.range_within(rows, tenant)?;
            }
        }
        Ok(context)
    }

    /// A context for all the live rows, as statistics need.
    fn context<'a>(
        &'a self,
        host: &'a dyn ReadHost,
        effort: &'a Effort<'a>,
        segment: usize,
    ) -> SegmentContext<'a> {
        let live = &self.searcher.segments[segment];
        SegmentContext {
            definition: &self.definition,
            host,
            live,
            number: segment,
            segment: live.reader(host),
            searcher: &self.searcher,
            query: &self.query,
            resolved: &self.resolved,
            effort,
        }
    }
}

/// A searcher's totals, as yet with nothing of a query's.
fn own_figures(searcher: &Searcher) -> Figures {
    Figures {
        rows: searcher.rows,
        lengths: searcher.lengths.clone(),
        dfs: Vec::new(),
        origins: Vec::new(),
    }
}

/// The figures that the options give in place of the searcher's own. Fails if those, or the
/// bookmark's position, do not fit the query.
fn given_figures(
    definition: &Definition,
    query: &Query,
    options: &SearchOptions,
) -> Result<Option<Figures>> {
    if let Some(After { start: Start::Behind(position), .. }) = &options.after
        && (position.values.len() != options.sort.len()
            || !options.sort.iter().zip(&position.values).all(|(key, value)| key.admits(value)))
    {
        return Err(bookmark::foreign());
    }
    let Some(frozen) = &options.frozen else {
        return options.statistics.as_ref().map(|all| all.figures(definition, query)).transpose();
    };
    let fits = frozen.dfs.len() == query.scored.len()
        && frozen.lengths.len() == definition.text_fields().count()
        && frozen.origins.iter().flatten().all(|origin| origin.is_finite());
    if fits { Ok(Some(frozen.clone())) } else { Err(bookmark::foreign()) }
}

/// A result for each of `ids`, which are in any order, from those for each segment's ascending rows.
fn by_segment<T>(
    ids: &[RowId],
    mut read: impl FnMut(usize, &[u32]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let (mut order, mut results) = (Vec::from_iter(0..ids.len()), Vec::with_capacity(ids.len()));
    order.sort_unstable_by_key(|&at| ids[at]);
    side_by_side(order.chunk_by(|&a, &b| ids[a].segment == ids[b].segment), |together| {
        let rows: Vec<u32> = together.iter().map(|&at| ids[at].row).collect();
        results.extend(together.iter().zip(read(ids[together[0]].segment, &rows)?));
        Ok(())
    })?;
    results.sort_unstable_by_key(|(at, _)| **at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
