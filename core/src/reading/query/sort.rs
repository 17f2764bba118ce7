//! The option `sort`, and a row's position in the order that it gives.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Names;
use crate::common::limits;
use crate::common::options::{OneOrMany, Options, excerpt};
use crate::schema::definition::ValueField;
use crate::{Error, Key, Result};

/// One entry of the option. Each breaks the ties of those before it, and the key those of the last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SortKey {
    /// Highest first.
    Score,
    Value(Sort),
    /// A field of another index in the same search, in which no row of this one has a value.
    Absent,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Sort {
    pub field: ValueField,
    pub is_descending: bool,
}

/// What a row has for one [`SortKey`]. The least comes first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum SortValue {
    /// See [`SortValue::of_score`].
    Score(u64),
    /// Bytes that compare as the value does.
    Ascending(Vec<u8>),
    Descending(Reverse<Vec<u8>>),
    Missing,
}

/// A row's place in an order. It can be compared without the row or its index.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub values: Vec<SortValue>,
    pub key: Key,
}

impl SortValue {
    /// The higher score gives the lower number. A cosine may be negative.
    pub fn of_score(score: f64) -> Self {
        Self::Score(turn_around(score.to_bits()))
    }

    pub fn score(&self) -> Option<f64> {
        if let &Self::Score(bits) = self { Some(f64::from_bits(turn_around(bits))) } else { None }
    }

    pub fn of_bytes(bytes: Option<Vec<u8>>, is_descending: bool) -> Self {
        match bytes {
            None => Self::Missing,
            Some(bytes) if is_descending => Self::Descending(Reverse(bytes)),
            Some(bytes) => Self::Ascending(bytes),
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Ascending(bytes) | Self::Descending(Reverse(bytes)) => Some(bytes),
            Self::Score(_) | Self::Missing => None,
        }
    }
}

/// The bits of negative floats already rise as the floats fall. This is its own inverse.
fn turn_around(bits: u64) -> u64 {
    if bits >> 63 == 0 { bits ^ (u64::MAX >> 1) } else { bits }
}

impl SortKey {
    /// Whether a row could have this value for it.
    pub fn admits(self, value: &SortValue) -> bool {
        match (self, value) {
            (Self::Score, _) => value.score().is_some_and(f64::is_finite),
            (_, SortValue::Score(_)) => false,
            (Self::Value(sort), SortValue::Ascending(_)) => !sort.is_descending,
            (Self::Value(sort), SortValue::Descending(_)) => sort.is_descending,
            _ => true,
        }
    }
}

/// Takes the option. Without it, rows come by score.
pub(super) fn take(names: Names<'_>, options: &mut Options) -> Result<Vec<SortKey>> {
    let given = options.take("sort", "a value field's name, or - and one, or a list of those")?;
    let mut given: Vec<String> = given.map_or_else(Vec::new, OneOrMany::into_vec);
    // A form sends an empty text for no choice.
    given.retain(|name| !name.trim().is_empty());
    if given.len() > limits::SORT_KEYS {
        return Err(Error::Limit(format!(
            "option \"sort\" has {} entries, over the limit of {}; pass fewer",
            given.len(),
            limits::SORT_KEYS
        )));
    }
    if given.is_empty() {
        return Ok(vec![SortKey::Score]);
    }
    given.iter().map(|name| parse(names, name.trim())).collect()
}

fn parse(names: Names<'_>, name: &str) -> Result<SortKey> {
    let descending = name.strip_prefix('-').filter(|_| names.value_field(name).is_err());
    let bare = descending.unwrap_or(name).trim();
    match names.value_field(bare) {
        Ok(Some(field)) => Ok(SortKey::Value(Sort { field, is_descending: descending.is_some() })),
        Ok(None) => Ok(SortKey::Absent),
        Err(_) if bare == "_score" && descending.is_some() => Ok(SortKey::Score),
        Err(_) if bare.contains([' ', ',']) || bare == "_score" => Err(Error::Invalid(format!(
            "option \"sort\" takes \"field\", \"-field\" or \"-_score\", not \"{}\"; for several, \
             write a list such as [\"country\", \"-_score\"]",
            excerpt(name)
        ))),
        Err(error) => Err(error),
    }
}
