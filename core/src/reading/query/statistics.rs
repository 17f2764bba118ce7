//! What a shard adds to a query's statistics, and the option that sums them over all shards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Query;
use crate::common::options::Options;
use crate::schema::definition::Definition;
use crate::{Error, Result};

const EXPECTED: &str = "a list of inlay_statistics results, one for each shard";

/// The figures that one query's scores need, of one shard or summed over several.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub rows: u64,
    /// The sum of each text field's lengths.
    lengths: BTreeMap<String, u64>,
    terms: Vec<Term>,
    /// For each boost that decays from the greatest value, that value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    origins: Vec<Option<f64>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Term {
    term: String,
    #[serde(flatten)]
    frequencies: Frequencies,
}

/// How many rows hold each expansion of a word. Which is the commonest shows only in the sums.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Frequencies {
    /// That of its own term.
    pub df: u64,
    /// Those of its synonyms, and of the words that start with it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub near: BTreeMap<String, u64>,
    /// Those of its other expansions, which count only if no row has any of the above.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub far: BTreeMap<String, u64>,
}

/// Just the numbers that one query's scores are made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub rows: u64,
    /// In the order of the definition's text fields.
    pub lengths: Vec<u64>,
    /// In the order of [`Query::scored`].
    pub dfs: Vec<u64>,
    pub origins: Vec<Option<f64>>,
}

impl Figures {
    /// Adds the frequencies that this shard has left out and another has not.
    pub fn with_words_of(mut self, other: Self) -> Self {
        self.dfs.iter_mut().zip(other.dfs).for_each(|(own, other)| *own = other.max(*own));
        self
    }
}

impl Frequencies {
    /// The document frequency that the word scores by.
    pub fn commonest(&self) -> u64 {
        match self.near.values().fold(self.df, |most, &df| most.max(df)) {
            0 => self.far.values().copied().max().unwrap_or(0),
            near => near,
        }
    }

    fn add(&mut self, other: &Self) {
        self.df = self.df.saturating_add(other.df);
        for (sums, more) in [(&mut self.near, &other.near), (&mut self.far, &other.far)] {
            for (name, df) in more {
                let sum = sums.entry(name.clone()).or_default();
                *sum = sum.saturating_add(*df);
            }
        }
    }
}

impl Statistics {
    pub fn new(
        definition: &Definition,
        (rows, lengths): (u64, &[u64]),
        query: &Query,
        frequencies: Vec<Frequencies>,
        origins: Vec<Option<f64>>,
    ) -> Self {
        let fields = definition.text_fields().map(|(name, _)| name.to_owned());
        let term = |(term, frequencies)| Term { term, frequencies };
        Self {
            rows,
            lengths: fields.zip(lengths.iter().copied()).collect(),
            terms: terms_of(query).zip(frequencies).map(term).collect(),
            origins,
        }
    }

    /// The sum of the option `statistics`.
    pub(super) fn take(definition: &Definition, options: &mut Options) -> Result<Option<Self>> {
        let is_list = |shards: &Vec<Json>| !shards.is_empty();
        let Some(shards) = options.take_if("statistics", EXPECTED, is_list)? else {
            return Ok(None);
        };
        Self::sum(shards.iter().map(|shard| Self::read(definition, shard)).collect::<Result<_>>()?)
    }

    pub fn sum(shards: Vec<Self>) -> Result<Option<Self>> {
        let mut shards = shards.into_iter();
        let Some(mut sum) = shards.next() else { return Ok(None) };
        shards.try_for_each(|shard| sum.add(&shard)).map(|()| Some(sum))
    }

    /// SQLite's JSON functions make a string of what `inlay_statistics` returns.
    fn read(definition: &Definition, json: &Json) -> Result<Self> {
        let read = json.as_str().map_or_else(|| Self::deserialize(json), serde_json::from_str);
        read.map_err(|error| {
            Error::Invalid(format!("option \"statistics\" must be {EXPECTED}: {error}"))
        })
        .and_then(|read: Self| read.lengths(definition).map(|_| read))
    }

    fn add(&mut self, other: &Self) -> Result<()> {
        self.check_terms(other.terms.iter().map(|term| term.term.clone()))?;
        let lengths = self.lengths.values_mut().zip(other.lengths.values());
        for (sum, more) in lengths.chain([(&mut self.rows, &other.rows)]) {
            *sum = sum.saturating_add(*more);
        }
        for (own, more) in self.terms.iter_mut().zip(&other.terms) {
            own.frequencies.add(&more.frequencies);
        }
        if self.origins.len() != other.origins.len() {
            return Err(Self::of_other_boosts());
        }
        for (own, other) in self.origins.iter_mut().zip(&other.origins) {
            *own = own.iter().chain(other).copied().reduce(f64::max);
        }
        Ok(())
    }

    pub fn figures(&self, definition: &Definition, query: &Query) -> Result<Figures> {
        self.check_terms(terms_of(query))?;
        Ok(Figures {
            rows: self.rows,
            lengths: self.lengths(definition)?,
            dfs: self.terms.iter().map(|term| term.frequencies.commonest()).collect(),
            origins: self.origins.clone(),
        })
    }

    fn lengths(&self, definition: &Definition) -> Result<Vec<u64>> {
        let lengths = definition.text_fields().map(|(name, _)| self.lengths.get(name).copied());
        let lengths = lengths.collect::<Option<Vec<_>>>();
        let lengths = lengths.filter(|lengths| lengths.len() == self.lengths.len());
        lengths.ok_or_else(|| mismatch("an index with other text fields"))
    }

    /// The number of rows, and of those that hold a term, if it is listed.
    pub fn of_term(&self, term: &str) -> Option<(u64, u64)> {
        self.terms.iter().find(|own| own.term == term).map(|own| (self.rows, own.frequencies.df))
    }

    pub fn of_other_boosts() -> Error {
        mismatch("other boosts")
    }

    fn check_terms(&self, terms: impl Iterator<Item = String>) -> Result<()> {
        let is_same = terms.eq(self.terms.iter().map(|term| term.term.as_str()));
        if is_same { Ok(()) } else { Err(mismatch("another query")) }
    }
}

fn terms_of(query: &Query) -> impl Iterator<Item = String> {
    query.scored.iter().map(|scored| scored.name.clone())
}

fn mismatch(what: &str) -> Error {
    Error::Invalid(format!(
        "option \"statistics\" has figures for {what}; give every shard the same definition, and \
         call inlay_statistics with this search's query and options"
    ))
}
