//! A function's arguments, by name.

use std::borrow::Cow;

use super::{Database, Parameter};
use crate::common::options::{Options, excerpt};
use crate::common::{budget, json};
use crate::host::Access;
use crate::schema::definition::key_from_value;
use crate::sql::open_index::OpenIndex;
use crate::{Error, Key, Result, Value};

pub(super) struct Arguments<'a> {
    pub database: &'a dyn Database,
    pub parameters: &'static [Parameter],
    pub values: &'a [Value<'a>],
}

impl Arguments<'_> {
    fn value(&self, name: &str) -> &Value<'_> {
        let at = self.parameters.iter().position(|parameter| parameter.name == name);
        at.and_then(|at| self.values.get(at)).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.value(name).to_text()
    }

    pub fn required(&self, name: &str) -> Result<Cow<'_, str>> {
        self.text(name).ok_or_else(|| {
            Error::Invalid(format!("the argument \"{name}\" is NULL; give it a value"))
        })
    }

    pub fn options(&self) -> Result<Options> {
        Options::parse(self.text("options").as_deref())
    }

    pub fn open(&self, access: Access) -> Result<OpenIndex> {
        let name = self.required("index")?;
        if access == Access::Read { self.read(&name) } else { self.database.open(&name, access) }
    }

    /// Opens the indexes that the argument `index` names, in order of name: one, a JSON list, or with
    /// `*` all. It also tells whether there might have been several.
    pub fn open_all(&self) -> Result<(Vec<OpenIndex>, bool)> {
        let named = self.required("index")?;
        let is_all = named.trim() == "*";
        let names: Vec<String> = match named.trim() {
            "*" => self.database.index_names()?,
            list if list.starts_with('[') && (list.contains('"') || list == "[]") => {
                budget::claim(json::parsed_bytes(list.as_bytes()))?;
                serde_json::from_str(list).map_err(|error| {
                    Error::Invalid(format!(
                        "several indexes are named by a JSON list of strings, not {}: {error}",
                        excerpt(list)
                    ))
                })?
            }
            _ => return Ok((vec![self.read(&named)?], false)),
        };
        // Everyone is told of an index that has lost its storage, though it may not be theirs.
        let is_wanted = |index: &Result<_>| !(is_all && matches!(index, Err(Error::Lost(_))));
        let indexes = names.iter().map(|name| self.read(name)).filter(is_wanted);
        let mut indexes = indexes.collect::<Result<Vec<_>>>()?;
        indexes.sort_by_cached_key(|index| index.host().name());
        indexes.dedup_by_key(|index| index.host().name());
        Ok((indexes, true))
    }

    /// Opens an index as the options ask to see it.
    pub fn read(&self, name: &str) -> Result<OpenIndex> {
        self.database.open(name, Access::Read)?.for_options(self.text("options").as_deref())
    }

    /// The argument `key`; `None` if it is NULL.
    pub fn key(&self, index: &OpenIndex) -> Result<Option<Key>> {
        let value = Some(self.value("key")).filter(|value| **value != Value::Null);
        value.map(|value| key_from_value(&index.index().definition().key, value)).transpose()
    }
}
