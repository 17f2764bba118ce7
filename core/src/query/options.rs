//! The options of a search.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::synonyms::Synonyms;
use super::{Node, parse_filter};
use crate::definition::{Definition, take_bm25_parameters};
use crate::index::Index;
use crate::options::Options;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Match {
    Any,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Syntax {
    Web,
    Plain,
}

#[derive(Debug, Clone)]
pub(crate) struct SearchOptions {
    pub match_all: bool,
    pub is_plain: bool,
    pub prefix: bool,
    pub fuzzy: bool,
    pub(super) synonyms: Synonyms,
    /// One for each text field.
    pub weights: Vec<f64>,
    pub k1: f64,
    pub b: f64,
    pub filters: Vec<Node>,
    pub sort: Option<Sort>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Sort {
    pub field: usize,
    pub is_descending: bool,
}

impl SearchOptions {
    /// `options` must hold nothing else: a function takes its own first.
    pub fn parse(index: &Index, mut options: Options) -> Result<Self> {
        let definition = index.definition();
        let (k1, b) = take_bm25_parameters(&mut options)?;
        let groups =
            options.take::<Vec<Vec<String>>>("synonyms", "a list of lists of words or phrases")?;
        let parsed = Self {
            match_all: options.take("match", "\"any\" or \"all\"")? == Some(Match::All),
            is_plain: options.take("syntax", "\"web\" or \"plain\"")? == Some(Syntax::Plain),
            prefix: options.take_flag("prefix")?,
            fuzzy: options.take_flag("fuzzy")?,
            synonyms: Synonyms::new(&index.analyzer, &groups.unwrap_or_default()),
            weights: take_weights(index, &mut options)?,
            k1: k1.unwrap_or(definition.k1),
            b: b.unwrap_or(definition.b),
            filters: options
                .take("filter", "an object")?
                .iter()
                .map(|filter| parse_filter(definition, filter))
                .collect::<Result<_>>()?,
            sort: options
                .take::<String>("sort", "a value field's name, or - and one")?
                .map(|name| parse_sort(definition, name.trim()))
                .transpose()?,
        };
        options.finish().map(|()| parsed)
    }
}

fn parse_sort(definition: &Definition, name: &str) -> Result<Sort> {
    let descending = name.strip_prefix('-').filter(|_| definition.value_field(name).is_err());
    Ok(Sort {
        field: definition.value_field(descending.unwrap_or(name).trim())?,
        is_descending: descending.is_some(),
    })
}

fn take_weights(index: &Index, options: &mut Options) -> Result<Vec<f64>> {
    let definition = index.definition();
    let is_weight = |weight: &f64| *weight == 0.0 || (0.001..=1e6).contains(weight);
    let given = options.take_if(
        "weights",
        "an object of text fields and weights, each 0 or from 0.001 to 1000000",
        |given: &BTreeMap<String, f64>| given.values().all(is_weight),
    )?;
    let mut weights = definition.weights();
    for (name, weight) in given.unwrap_or_default() {
        let unknown =
            || Error::unknown("text field", &name, definition.text_fields().map(|field| field.0));
        weights[usize::from(definition.text_field(&name).ok_or_else(unknown)?)] = weight;
    }
    Ok(weights)
}
