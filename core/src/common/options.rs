//! Reads the JSON object that ends most functions' arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Number, Value as Json};

use crate::common::{budget, json, limits};
use crate::{Error, Result};

/// The options that have not been taken yet, each still as JSON text. Any that is left at
/// [`Options::finish`] is unknown.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    given: BTreeMap<String, Box<RawValue>>,
    defaults: Option<Defaults>,
    /// The names that have been asked for, from which an error suggests one.
    known: Vec<&'static str>,
}

/// The index option `defaults`.
pub(crate) type Defaults = Arc<Map<String, Json>>;

impl From<&Defaults> for Options {
    fn from(defaults: &Defaults) -> Self {
        let given = defaults.iter().map(|(name, json)| (name.clone(), text_of(json)));
        Self { given: given.collect(), ..Self::default() }
    }
}

fn text_of(json: &Json) -> Box<RawValue> {
    to_raw_value(json).expect("JSON values can be written")
}

impl Options {
    /// NULL and blank text mean no options.
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let text = text.unwrap_or_default().trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        if text.len() > limits::OPTIONS_BYTES {
            return Err(Error::Limit(format!(
                "options take {} bytes, over the limit of {}; pass fewer",
                text.len(),
                limits::OPTIONS_BYTES
            )));
        }
        // The values are copied, and each name takes an entry of a map.
        budget::claim(text.len() + 160 * text.matches(':').count())?;
        let given = serde_json::from_str(text).map_err(|error| {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
            if rest.starts_with("NaN") || rest.starts_with("Infinity") {
                return Error::Invalid(format!(
                    "JSON has no such number as the options' {}; give finite numbers",
                    excerpt(rest)
                ));
            }
            Error::Invalid(format!(
                "options must be a JSON object with straight double quotes, such as \
                 {{\"match\": \"all\"}}, but {} is not: {error}",
                excerpt(text)
            ))
        })?;
        Ok(Self { given, ..Self::default() })
    }

    /// From here on, an option that is not given has its value in `defaults`. A `null` unsets it.
    pub fn fall_back_on(&mut self, defaults: &Defaults) {
        self.defaults = if defaults.is_empty() { None } else { Some(defaults.clone()) };
    }

    /// Keeps the index's default for an option from applying.
    pub fn ignore_default(&mut self, name: &str) {
        self.given.entry(name.to_owned()).or_insert_with(|| text_of(&Json::Null));
    }

    /// Whether the caller gave the option itself, even as `null`. Defaults do not count.
    pub fn is_given(&mut self, name: &'static str) -> bool {
        if !self.given.is_empty() {
            self.known.push(name);
        }
        self.given.contains_key(name)
    }

    /// The options that are given and not `null`, but for those of `names`.
    pub fn given_but(&self, names: &[&str]) -> Result<Map<String, Json>> {
        let mut given = Map::new();
        for (name, text) in self.given.iter().filter(|(name, _)| !names.contains(&name.as_str())) {
            let value = json::parse(text.get())?.unwrap_or_else(|| Json::from(text.get()));
            given.extend((!value.is_null()).then(|| (name.clone(), value)));
        }
        Ok(given)
    }

    /// Moves those of `names` that are given to options of their own.
    pub fn split_off(&mut self, names: &[&'static str]) -> Self {
        self.known.extend(names);
        let given = names.iter().filter_map(|&name| self.given.remove_entry(name)).collect();
        Self { given, ..Self::default() }
    }

    /// The JSON text of the option `name`. `null` counts as absent.
    pub fn take_text(&mut self, name: &'static str) -> Option<Box<RawValue>> {
        if self.given.is_empty() && self.defaults.is_none() {
            return None;
        }
        self.known.push(name);
        let default = || self.defaults.as_ref()?.get(name).map(text_of);
        self.given.remove(name).or_else(default).filter(|text| text.get() != "null")
    }

    /// The option `name`, which should be what `expected` says. `null` counts as absent.
    pub fn take<T: DeserializeOwned>(
        &mut self,
        name: &'static str,
        expected: &str,
    ) -> Result<Option<T>> {
        self.take_if(name, expected, |_| true)
    }

    /// Like [`Options::take`], for a value that must also be `valid`.
    pub fn take_if<T: DeserializeOwned>(
        &mut self,
        name: &'static str,
        expected: &str,
        valid: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>> {
        self.take_as(name, expected, |value| Some(value).filter(valid))
    }

    /// Like [`Options::take`], for a value that `convert` must accept.
    pub fn take_as<T: DeserializeOwned, U>(
        &mut self,
        name: &'static str,
        expected: &str,
        convert: impl FnOnce(T) -> Option<U>,
    ) -> Result<Option<U>> {
        let Some(text) = self.take_text(name) else { return Ok(None) };
        match json::parse(text.get())?.and_then(convert) {
            Some(value) => Ok(Some(value)),
            None => Err(Error::Invalid(format!(
                "option \"{name}\" must be {expected}, not {}",
                excerpt(text.get())
            ))),
        }
    }

    pub fn take_flag(&mut self, name: &'static str) -> Result<bool> {
        self.take_flag_or(name, false)
    }

    /// SQLite has no booleans, so its JSON functions write `true` as 1.
    pub fn take_flag_or(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let flag = self.take_as(name, "true or false", |json| match json {
            Json::Bool(flag) => Some(flag),
            Json::Number(number) => whole_number(&number).filter(|&n| n <= 1).map(|n| n == 1),
            _ => None,
        })?;
        Ok(flag.unwrap_or(default))
    }

    /// The option `limit`.
    pub fn take_limit(&mut self, default: usize) -> Result<usize> {
        Ok(self.take_count("limit", 0)?.unwrap_or(default))
    }

    /// A whole number of at least `least`, which is 0 or 1. One that is too large for `usize`
    /// becomes `usize::MAX`.
    pub fn take_count(&mut self, name: &'static str, least: u64) -> Result<Option<usize>> {
        let expected =
            if least == 0 { "a whole number, 0 or more" } else { "a whole number, 1 or more" };
        let count =
            self.take_as(name, expected, |number| whole_number(&number).filter(|&n| n >= least))?;
        Ok(count.map(|count| count.try_into().unwrap_or(usize::MAX)))
    }

    /// Fails if an option was given but never taken. Where it can, the error says where that
    /// belongs.
    pub fn finish(self) -> Result<()> {
        let Some(name) = self.given.keys().next() else { return Ok(()) };
        let takes = |option| self.known.contains(&option);
        let place = match name.as_str() {
            "limit" | "offset" if takes("sort") && !takes("limit") => {
                "to page through a search, write LIMIT and OFFSET in the SQL"
            }
            "offset" | "page" if takes("facets") => {
                "for the next page, pass this one's \"next\" as the option \"after\""
            }
            "match" | "syntax" | "prefix" | "fuzzy" | "synonyms" | "weights" | "ranking"
            | "boost" | "variants" | "fusion"
                if takes("defaults") =>
            {
                "give it to a search, or put it in the option \"defaults\""
            }
            _ => return Err(Error::unknown("option", name, self.known)),
        };
        Err(Error::Invalid(format!("unknown option \"{name}\" here; {place}")))
    }
}

/// JavaScript's drivers bind every number as a real, so 5 may arrive as 5.0.
fn whole_number(number: &Number) -> Option<u64> {
    let real = number.as_f64().filter(|real| *real >= 0.0 && real.fract() == 0.0);
    number.as_u64().or(real.map(|real| real as u64))
}

/// A value, or a list of them.
#[derive(Debug, serde::Deserialize)]
#[serde(untagged)]
pub(crate) enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::Many(items) => items,
            Self::One(item) => vec![item],
        }
    }
}

/// Enough of a user's text to recognise it in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
