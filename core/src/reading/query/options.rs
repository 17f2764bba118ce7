//! The options of a search.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;

use super::matching::Matching;
use super::synonyms::{SynonymCache, Thesaurus};
use super::{
    After, Boost, Figures, Fuzzy, Names, Node, SortKey, Statistics, VectorQuery, boost, filter,
    sort, vectors,
};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::options::{OneOrMany, Options};
use crate::schema::Schema;
use crate::schema::definition::{Definition, ValueField, key_from_json, take_bm25_parameters};
use crate::text::analysis::{Language, Rules};
use crate::{Error, Key, Result};

const DEFAULT_DEPTH: usize = 100;
/// Options that say what one search looks for, and so cannot be an index's defaults.
const PER_QUERY: [&str; 6] = ["after", "also", "like", "statistics", "tenant", "vector"];

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Formula {
    Natural,
    Bm25,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Syntax {
    Web,
    Plain,
}

/// The options of one search, checked, and with the index's defaults filled in.
#[derive(Debug, Clone)]
pub(crate) struct SearchOptions {
    pub(super) matching: Matching,
    /// Whether rows rank by the natural formula, and not by the textbook's.
    pub is_natural: bool,
    pub boosts: Vec<Boost>,
    /// Whether words also match when joined or split.
    pub variants: bool,
    /// The one language in which to search.
    pub language: Option<Language>,
    /// The tag of the only rows to search, where a column names their languages.
    pub(super) tag_of_rows: Option<Cow<'static, str>>,
    pub is_plain: bool,
    pub prefix: bool,
    pub fuzzy: Option<Fuzzy>,
    /// Whether a term scores once for each time that the query has it.
    pub repeats: bool,
    pub(super) synonyms: Rc<Thesaurus>,
    /// One for each text field.
    pub weights: Vec<f64>,
    pub k1: f64,
    pub b: f64,
    pub filters: Vec<Node>,
    /// For each of `filters`, the value field whose facets leave it out.
    pub filtered_fields: Vec<Option<ValueField>>,
    /// It has at least one entry.
    pub sort: Vec<SortKey>,
    pub group: Option<ValueField>,
    /// Where a bookmark says to go on.
    pub after: Option<After>,
    /// A bookmark's statistics, to score by in place of any others.
    pub frozen: Option<Figures>,
    /// The other indexes that one call searches: see [`Names`].
    pub other_indexes: Rc<[Rc<Definition>]>,
    pub also: Vec<String>,
    /// How many rows of each ranking are fused.
    pub depth: usize,
    pub fusion: FusionWeights,
    pub like: Option<Key>,
    pub vectors: Vec<VectorQuery>,
    pub is_approximate: bool,
    /// The statistics of all shards, to score by in place of this shard's.
    pub statistics: Option<Statistics>,
}

/// The weight in a fusion of each ranking by a query's words, by a vector, and by the words of the
/// row that `like` names.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FusionWeights {
    pub words: f64,
    pub vector: f64,
    pub like: f64,
}

impl Default for FusionWeights {
    fn default() -> Self {
        Self { words: 1.0, vector: 1.0, like: 1.0 }
    }
}

impl SearchOptions {
    /// `options` must hold nothing else: a function takes its own first.
    pub fn parse(
        schema: &Schema,
        cache: &SynonymCache,
        mut options: Options,
        other_indexes: Rc<[Rc<Definition>]>,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let definition = schema.definition();
        let names = Names { own: definition, others: &other_indexes };
        options.fall_back_on(&definition.defaults);
        let (k1, b) = take_bm25_parameters(&mut options)?;
        // The SQL layer has acted on it.
        options.take_flag("stale")?;
        let (language, tag_of_rows) = definition.take_language(&mut options)?;
        // Only a search that yields rows acts on it, and has taken it by now.
        options.take_text("after");
        let (filters, filtered_fields) = take_filters(names, &mut options, effort)?;
        let group = options.take::<String>("group", "a value field's name")?;
        let group = group.filter(|name| !name.trim().is_empty());
        let parsed = Self {
            matching: Matching::take(&mut options)?,
            is_natural: options.take("ranking", "\"natural\" or \"bm25\"")? != Some(Formula::Bm25),
            boosts: boost::take(names, &mut options, effort)?,
            variants: options.take_flag_or("variants", true)?,
            language,
            tag_of_rows,
            is_plain: options.take("syntax", "\"web\" or \"plain\"")? == Some(Syntax::Plain),
            prefix: options.take_flag("prefix")?,
            fuzzy: Fuzzy::take(&mut options)?,
            repeats: options.take_flag("repeats")?,
            synonyms: take_synonyms(schema, cache, &mut options, effort)?,
            weights: take_weights(names, &mut options)?,
            k1: k1.unwrap_or(definition.k1),
            b: b.unwrap_or(definition.b),
            filters,
            filtered_fields,
            sort: sort::take(names, &mut options)?,
            group: group.map_or(Ok(None), |name| names.value_field(name.trim()))?,
            after: None,
            frozen: None,
            vectors: vectors::take(definition, &mut options)?,
            is_approximate: options.take_flag("approximate")?,
            statistics: Statistics::take(definition, &mut options)?,
            also: take_also(&mut options)?,
            depth: options.take_count("depth", 1)?.unwrap_or(DEFAULT_DEPTH),
            fusion: take_fusion(&mut options)?,
            like: options
                .take("like", "a key")?
                .map(|key| key_from_json(&definition.key, &key))
                .transpose()?,
            other_indexes,
        };
        options.finish().map(|()| parsed)
    }

    pub fn names<'a>(&'a self, own: &'a Definition) -> Names<'a> {
        Names { own, others: &self.other_indexes }
    }

    pub fn is_by_score(&self) -> bool {
        self.sort == [SortKey::Score]
    }

    /// Whether some matches are not yielded, being behind a bookmark or another of their group.
    pub fn passes_rows_over(&self) -> bool {
        self.group.is_some() || self.after.is_some()
    }

    /// Fails unless the index option `defaults` holds only valid search options.
    pub fn check_defaults(definition: &Definition) -> Result<()> {
        let (schema, cache) =
            (Schema::new(definition.clone().into(), Rules::CURRENT), SynonymCache::default());
        let outcome = match PER_QUERY.iter().find(|&&name| definition.defaults.contains_key(name)) {
            Some(name) => {
                Err(Error::Invalid(format!("\"{name}\" belongs to one search; pass it there")))
            }
            None => Self::parse(
                &schema,
                &cache,
                Options::from(&definition.defaults),
                Rc::default(),
                &Effort::uninterrupted(),
            )
            .map(drop),
        };
        match outcome {
            Err(error) if !error.is_stop() => {
                Err(Error::Invalid(format!("in the option \"defaults\": {error}")))
            }
            outcome => outcome,
        }
    }
}

/// Takes the option `synonyms`. The index's default ones are analysed only once, since they may be
/// a whole thesaurus.
fn take_synonyms(
    schema: &Schema,
    cache: &SynonymCache,
    options: &mut Options,
    effort: &Effort<'_>,
) -> Result<Rc<Thesaurus>> {
    let is_default = !options.is_given("synonyms");
    if is_default && let Some(known) = cache.get(schema.analyzer) {
        return Ok(known);
    }
    let groups =
        options.take::<Vec<Vec<String>>>("synonyms", "a list of lists of words or phrases")?;
    let synonyms = Rc::new(Thesaurus::new(schema.analyzer, groups.unwrap_or_default(), effort)?);
    if is_default {
        cache.set(schema.analyzer, synonyms.clone());
    }
    Ok(synonyms)
}

fn take_fusion(options: &mut Options) -> Result<FusionWeights> {
    let expected = "an object of weights for \"words\", \"vector\" and \"like\", each 0 or from 0.001 \
                    to 1000000";
    let are_weights =
        |given: &FusionWeights| [given.words, given.vector, given.like].iter().all(is_weight);
    Ok(options.take_if("fusion", expected, are_weights)?.unwrap_or_default())
}

fn is_weight(weight: &f64) -> bool {
    *weight == 0.0 || (0.001..=1e6).contains(weight)
}

fn take_also(options: &mut Options) -> Result<Vec<String>> {
    let also = options.take("also", "a query or a list of queries")?;
    let also = also.map_or_else(Vec::new, OneOrMany::into_vec);
    if also.len() > limits::ALSO_QUERIES {
        return Err(Error::Limit(format!(
            "option \"also\" has {} queries, over the limit of {}; pass fewer",
            also.len(),
            limits::ALSO_QUERIES
        )));
    }
    Ok(also)
}

/// Takes the option `filter`. No facet leaves out a condition of the index's default one, which
/// its caller may not know of.
fn take_filters(
    names: Names<'_>,
    options: &mut Options,
    effort: &Effort<'_>,
) -> Result<(Vec<Node>, Vec<Option<ValueField>>)> {
    let is_given = options.is_given("filter");
    let Some(text) = options.take_text("filter") else { return Ok(Default::default()) };
    let conditions = filter::parse_conditions(names, &text, effort)?.into_iter();
    Ok(conditions.map(|(node, field)| (node, field.filter(|_| is_given))).unzip())
}

fn take_weights(names: Names<'_>, options: &mut Options) -> Result<Vec<f64>> {
    let definition = names.own;
    let given = options.take_if(
        "weights",
        "an object of text fields and weights, each 0 or from 0.001 to 1000000",
        |given: &BTreeMap<String, f64>| given.values().all(is_weight),
    )?;
    let mut weights = definition.weights();
    for (name, weight) in given.unwrap_or_default() {
        if let Some(field) = definition.text_field(&name) {
            weights[usize::from(field)] = weight;
        } else if names.others.iter().all(|other| other.text_field(&name).is_none()) {
            let known = definition.text_fields().map(|field| field.0);
            return Err(Error::unknown("text field", &name, known));
        }
    }
    Ok(weights)
}
