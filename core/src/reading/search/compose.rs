//! Makes one search of a query and its options. The text, each query of `also`, each vector and
//! `like` give one ranking each, and several rankings are fused.

use super::Search;
use super::boosted::Boosted;
use super::fusion::{Basis, Fusion, FusionInput};
use super::nearest::Nearest;
use super::ranking::Ranking;
use crate::common::options::Options;
use crate::reading::query::{Node, Query, SearchOptions};
use crate::reading::reader::IndexReader;
use crate::{Error, Result};

impl IndexReader {
    /// Readies a search, given that `options` holds nothing but search options.
    pub(crate) fn prepare(&self, query: Option<&str>, options: Options) -> Result<Search> {
        let options = self.search_options(options)?;
        self.compose(query.unwrap_or_default(), &options, Vec::new())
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
        if options.also.is_empty() && options.like.is_none() && options.vectors.is_empty() {
            return self.start_within(queries.remove(0), &conditions, options);
        }
        if options.statistics.is_some() {
            check_shardable(&queries[0], options)?;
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
        let fusion = Fusion::new(self.host(), inputs, options.depth)?;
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
        let origins = factors.origins.clone();
        Ok(Search { origins, ..search.ranked_by(Boosted { ranking, factors }) })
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

/// Refuses a fusion or `like`. Ranks, and the row that `like` names, belong to one shard, so no
/// statistics can make them those of the whole table.
fn check_shardable(query: &Query, options: &SearchOptions) -> Result<()> {
    let rankings = options.vectors.len() + usize::from(query.has_words());
    if options.like.is_none() && options.also.is_empty() && rankings <= 1 {
        return Ok(());
    }
    let message = "option \"statistics\" cannot make \"like\" or a fusion exact across shards; \
                   search by words or by one vector, and fuse the merged rankings yourself";
    Err(Error::Invalid(message.into()))
}
