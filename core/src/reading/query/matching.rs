//! The option `match`: how many of the words that stand side by side a row must have.

use serde_json::Value as Json;

use crate::Result;
use crate::common::options::Options;

const EXPECTED: &str =
    "\"any\", \"all\", \"keywords\", a number of words such as 2, or a share such as \"75%\"";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Matching {
    Any,
    All,
    /// All but the stop words.
    Keywords,
    Count(usize),
    Percent(f64),
}

impl Matching {
    pub fn take(options: &mut Options) -> Result<Self> {
        Ok(options.take_as("match", EXPECTED, Self::from_json)?.unwrap_or(Self::Any))
    }

    fn from_json(json: Json) -> Option<Self> {
        let count = |count: f64| {
            (count >= 1.0 && count.fract() == 0.0).then_some(Self::Count(count as usize))
        };
        match json.as_str().map(str::trim) {
            None => count(json.as_f64()?),
            Some("any") => Some(Self::Any),
            Some("all") => Some(Self::All),
            Some("keywords") => Some(Self::Keywords),
            Some(text) => match text.strip_suffix('%') {
                Some(percent) => {
                    let percent = percent.trim_end().parse().ok()?;
                    (0.0..=100.0).contains(&percent).then_some(Self::Percent(percent))
                }
                None => count(text.parse().ok()?),
            },
        }
    }

    /// How many of so many distinct words a row must have. A share is rounded down.
    pub fn needed_of(self, words: usize) -> usize {
        match self {
            Self::Any => 1,
            Self::All | Self::Keywords => words,
            Self::Count(count) => count,
            Self::Percent(percent) => (percent * words as f64 / 100.0) as usize,
        }
    }
}
