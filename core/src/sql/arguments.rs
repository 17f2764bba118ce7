//! A function's arguments, by name.

use std::borrow::Cow;

use super::{Database, Parameter};
use crate::common::options::Options;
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
