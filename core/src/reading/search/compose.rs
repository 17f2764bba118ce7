//! Makes one search of a query and its options. The text, each query of `also`, each vector and
//! `like` give one ranking each, and several rankings are fused.

use super::Search;
use super::boosted::Boosted;
use super::fusion::{Basis, Fusion, FusionInput};
use super::nearest::Nearest;
use super::ranking::Ranking;
use crate::common::options::Options;
use crate::reading::query::{Bookmark, Node, Query, SearchOptions, bookmark};
use crate::reading::reader::IndexReader;
use crate::{Error, Result};

impl IndexReader {
    /// Readies a search, given that `options` holds nothing but search options.
    pub(crate) fn prepare(&self, query: Option<&str>, options: Options) -> Result<Search> {
        let query = query.unwrap_or_default();
        self.compose(query, &self.options_for(query, options)?, Vec::new())
    }

    /// Reads the options of a search for `query`, with its bookmark.
    pub(crate) fn options_for(&self, query: &str, mut options: Options) -> Result<SearchOptions> {
        let mut own = options.split_off(&["after"]);
        let fingerprint =
            || bookmark::fingerprint(vec![bookmark::of_index(self.definition())], query, &options);
        let bookmark = Bookmark::take(&mut own, fingerprint)?;
        let mut options = self.search_options(options)?;
        options.after = bookmark.as_ref().map(|bookmark| bookmark.for_source(0));
        options.frozen = bookmark.and_then(|bookmark| bookmark.figures_of(0));
        Ok(options)
    }

    /// Readies the search for one query, fused with nothing.
    pub(crate) fn start(&self, query: Query, options: &SearchOptions) -> Result<Search> {
        Search::new(self.host(), self.searcher()?.clone(), query, options)
    }

    /// `conditions` come from the host's `WHERE`: they leave rows out, but unlike the option
    /// `filter` never move another row up a ranking that is fused.
    pub(crate) fn compose(
        &self,
        text: &str,
        options: &SearchOptions,
        conditions: Vec<Node>,
    ) -> Result<Search> {
        let mut queries = self.queries(text, options)?;
        if options.frozen.is_some() && ranks_by_others(&queries[0], options) {
            return Err(bookmark::foreign());
        }
        if options.also.is_empty() && options.like.is_none() && options.vectors.is_empty() {
            return self.start_within(queries.remove(0), &conditions, options);
        }
        if options.statistics.is_some() && ranks_by_others(&queries[0], options) {
            return Err(not_shardable());
        }
        let liked = options.like.as_ref().map_or(Ok(None), |key| self.locate(key))?;
        let mut required = Vec::from_iter(liked.map(|id| Node::rows([id]).not()));
        let base = queries[0].unranked(options);
        let (first, others) = queries.split_first_mut().expect("the text is always a query");
        for query in others {
            query.constrain_by(first);
        }
        let texts = std::iter::once(text).chain(options.also.iter().map(String::as_str));
        let worded: Vec<_> = texts.zip(&queries).filter(|(_, query)| query.has_words()).collect();
        let liked_vectors = liked.map_or(Ok(Vec::new()), |id| Nearest::vectors_of(self, id))?;
        let liked_text = if liked_vectors.is_empty() { options.like.as_ref() } else { None };
        let vectors: Vec<_> = options.vectors.iter().cloned().chain(liked_vectors).collect();
        let others = vectors.len() + usize::from(liked_text.is_some());
        if worded.len() + others == 0 {
            return self.start_within(queries.remove(0), &conditions, options);
        }
        let is_fused = !options.also.is_empty() || worded.len() + others > 1;
        if liked_text.is_some() || (is_fused && !worded.is_empty()) {
            self.definition().require_full("\"like\" or a fusion", "a ranking by words")?;
        }
        if !is_fused {
            required.extend_from_slice(&conditions);
        }

        // A boost multiplies the fused score, so it must not move a row within a ranking as well.
        let unboosted = &mut options.clone();
        unboosted.boosts.clear();
        let (weights, mut inputs) = (options.fusion, Vec::new());
        let within = |query: Query| self.start_within(query, &required, unboosted);
        for (text, query) in worded {
            let (label, search) = (text.into(), within(query.clone())?);
            inputs.push(FusionInput { basis: Basis::Query, label, weight: weights.words, search });
        }
        for (number, vector) in vectors.iter().enumerate() {
            let nearest =
                Nearest::new(self, vector.clone(), options.is_approximate, vectors.len())?;
            let mut query = base.clone();
            query.require(nearest.rows_with_vector(self.host())?);
            if !is_fused {
                return self.ranked(within(query)?, nearest, options);
            }
            let field = self.definition().vector_fields().nth(vector.field);
            let (label, search) =
                (field.map(|field| field.0).into(), within(query)?.ranked_by(nearest));
            let is_liked = number >= options.vectors.len();
            let weight = if is_liked { weights.like } else { weights.vector };
            inputs.push(FusionInput { basis: Basis::Vector, label, weight, search });
        }
        if let Some(key) = liked_text {
            let query = base.with_any_of(self.interesting_terms(key, options)?);
            if !is_fused {
                return self.start_within(query, &required, options);
            }
            let (label, search) = (key.to_json()?, within(query)?);
            inputs.push(FusionInput { basis: Basis::Like, label, weight: weights.like, search });
        }

        inputs.retain(|input| input.weight > 0.0);
        if inputs.is_empty() {
            return Err(Error::Invalid(
                "option \"fusion\" gives every ranking of this search the weight 0; raise one"
                    .into(),
            ));
        }
        let fusion = Fusion::new(inputs, options.depth);
        let mut fused = Query::empty();
        fused.root = fusion.matches(self.host())?;
        self.ranked(self.start_within(fused, &conditions, unboosted)?, fusion, options)
    }

    /// Gives a search the scores of `ranking`, times any boost.
    fn ranked(
        &self,
        search: Search,
        ranking: impl Ranking + 'static,
        options: &SearchOptions,
    ) -> Result<Search> {
        if options.boosts.is_empty() {
            return Ok(search.ranked_by(ranking));
        }
        let mut every = Query::empty();
        every.root = Node::EVERY;
        let factors = self.start(every, options)?;
        let (origins, figures) = (factors.origins.clone(), factors.figures.clone());
        Ok(Search { origins, figures, ..search.ranked_by(Boosted { ranking, factors }) })
    }

    /// Starts a search whose matches must also meet all of `required`.
    fn start_within(
        &self,
        mut query: Query,
        required: &[Node],
        options: &SearchOptions,
    ) -> Result<Search> {
        for node in required {
            query.require(node.clone());
        }
        self.start(query, options)
    }
}

/// Whether it is a fusion or has `like`. A row's score then depends on ranks, or on the row that
/// `like` names, which no statistics can stand for.
pub(crate) fn ranks_by_others(query: &Query, options: &SearchOptions) -> bool {
    let rankings = options.vectors.len() + usize::from(query.has_words());
    options.like.is_some() || !options.also.is_empty() || rankings > 1
}

pub(crate) fn not_shardable() -> Error {
    let message = "option \"statistics\" cannot make \"like\" or a fusion exact across shards; \
                   search by words or by one vector, and fuse the merged rankings yourself";
    Error::Invalid(message.into())
}
