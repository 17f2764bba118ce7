//! Reads the JSON object that ends most functions' arguments.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use crate::{Error, Result, limits};

/// Options not yet taken. Whatever is left at [`Options::finish`] is unknown.
#[derive(Debug, Default)]
pub(crate) struct Options {
    given: Map<String, Json>,
    defaults: Option<Defaults>,
    known: Vec<&'static str>,
}

/// The index option `defaults`.
pub(crate) type Defaults = Arc<Map<String, Json>>;

impl From<Map<String, Json>> for Options {
    fn from(given: Map<String, Json>) -> Self {
        Self { given, ..Self::default() }
    }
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
        let given: Map<_, _> = serde_json::from_str(text).map_err(|error| {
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
        Ok(given.into())
    }

    /// From here on, an option that is not given has its value in `defaults`. A `null` unsets it.
    pub fn fall_back_on(&mut self, defaults: &Defaults) {
        self.defaults = (!defaults.is_empty()).then(|| defaults.clone());
    }

    pub fn is_given(&mut self, name: &'static str) -> bool {
        self.known.extend((!self.given.is_empty()).then_some(name));
        self.given.contains_key(name)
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
        if self.given.is_empty() && self.defaults.is_none() {
            return Ok(None);
        }
        self.known.push(name);
        let given = self.given.remove(name);
        let json = given.as_ref().or_else(|| self.defaults.as_ref()?.get(name));
        let Some(json) = json.filter(|json| !json.is_null()) else {
            return Ok(None);
        };
        T::deserialize(json).ok().filter(valid).map(Some).ok_or_else(|| {
            let found = excerpt(&json.to_string());
            Error::Invalid(format!("option \"{name}\" must be {expected}, not {found}"))
        })
    }

    pub fn take_flag(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.take(name, "true or false")?.unwrap_or(false))
    }

    /// The option `limit`.
    pub fn take_limit(&mut self, default: usize) -> Result<usize> {
        Ok(self.take_count("limit", 0)?.unwrap_or(default))
    }

    /// A whole number from `least`, which is 0 or 1. One that a 32-bit machine cannot hold is as good as its most.
    pub fn take_count(&mut self, name: &'static str, least: u64) -> Result<Option<usize>> {
        let expected =
            if least == 0 { "a whole number, 0 or more" } else { "a whole number, 1 or more" };
        let count = self.take_if(name, expected, |&count: &u64| count >= least)?;
        Ok(count.map(|count| count.try_into().unwrap_or(usize::MAX)))
    }

    pub fn finish(self) -> Result<()> {
        let Some(name) = self.given.keys().next() else { return Ok(()) };
        let takes = |option| self.known.contains(&option);
        let place = match name.as_str() {
            "limit" | "offset" if takes("sort") && !takes("limit") => {
                "to page through a search, write LIMIT and OFFSET in the SQL"
            }
            "language" if takes("match") => "it is the index's, so give it to inlay_ensure",
            "match" | "syntax" | "prefix" | "fuzzy" | "synonyms" | "weights"
                if takes("defaults") =>
            {
                "give it to a search, or put it in the option \"defaults\""
            }
            _ => return Err(Error::unknown("option", name, self.known)),
        };
        Err(Error::Invalid(format!("unknown option \"{name}\" here; {place}")))
    }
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
