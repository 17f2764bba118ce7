//! A source table as its host describes it.

use serde::{Deserialize, Serialize};

use super::KeyColumn;
use super::name::{quote_name, split_name, take_name};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Table {
    /// A name that finds this table again in any session.
    pub name: String,
    pub columns: Vec<Column>,
    /// Column lists that the host keeps unique and can look rows up by. The default key is first.
    pub unique_keys: Vec<Vec<String>>,
    /// Whether the first of `unique_keys` is the primary key (or SQLite's rowid).
    pub has_default_key: bool,
    pub name_case: NameCase,
    /// For a view, the tables that it reads, through other views too. It has no unique keys.
    pub reads: Option<Vec<Table>>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub column_type: ColumnType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Integer,
    Text,
    Uuid,
    Bytes,
    /// PostgreSQL's `date`, `timestamp` and `timestamptz`, which tables are partitioned by.
    Date,
    Timestamp,
    Instant,
    /// A SQLite column whose declared type says nothing sure about its values.
    Any,
    /// A SQLite column with no declared type, where people mostly keep text.
    Untyped,
    /// PostgreSQL's `json` and `jsonb`, and arrays of them.
    Json,
    /// Numbers with fractions, dates, arrays and the like: fit for a field, but not for a key.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameCase {
    /// SQLite: ASCII case never matters.
    Ignored,
    /// PostgreSQL: a name without quotes is read in lower case.
    FoldedUnlessQuoted,
}

impl Table {
    /// The column that `name` means. A name without quotes may also be spelled exactly as stored.
    pub(super) fn column(&self, name: &str, quoted: bool) -> Result<&Column> {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name);
        let found = match self.name_case {
            NameCase::Ignored => self.columns.iter().find(|c| c.name.eq_ignore_ascii_case(name)),
            NameCase::FoldedUnlessQuoted if quoted => named(name),
            NameCase::FoldedUnlessQuoted => named(&name.to_ascii_lowercase()).or(named(name)),
        };
        found.ok_or_else(|| Error::unknown("column", name, self.columns.iter().map(|c| &c.name)))
    }

    /// The key that the option `key` names, or the default one.
    pub(super) fn key(&self, names: Option<Vec<String>>) -> Result<Vec<KeyColumn>> {
        let table = &self.name;
        if self.reads.is_some() {
            let names = names.filter(|names| !names.is_empty()).ok_or_else(|| {
                Error::Invalid(format!(
                    "{table} is a view, and so has no primary key; name the column that tells its \
                     rows apart in the option \"key\""
                ))
            })?;
            return names.iter().map(|name| self.key_column(name)).collect();
        }
        let default = if self.has_default_key { self.unique_keys.first().cloned() } else { None };
        let names = names.or(default).filter(|names| !names.is_empty()).ok_or_else(|| {
            Error::Invalid(format!(
                "table {table} has no primary key; add one, or name a unique column in the \
                 option \"key\""
            ))
        })?;
        let key = names.iter().map(|name| self.key_column(name)).collect::<Result<Vec<_>>>()?;
        let is_this_key = |unique: &Vec<String>| {
            unique.len() == key.len()
                && unique.iter().all(|name| key.iter().any(|c| c.name == *name))
        };
        if !self.unique_keys.iter().any(is_this_key) {
            let columns = key.iter().map(|c| quote_name(&c.name)).collect::<Vec<_>>().join(", ");
            return Err(Error::Invalid(format!(
                "the key ({columns}) is not known to be unique; create a unique index on \
                 {table} ({columns}), or choose another key"
            )));
        }
        Ok(key)
    }

    /// The column that an option names.
    pub(super) fn column_in_json(&self, name: &str) -> Result<&Column> {
        // A JSON string is quoted already, but users also write names as they would in SQL.
        self.column(name, true).or_else(|error| match take_name(&mut &*name) {
            Some((bare, quoted)) if quoted || bare == name => self.column(&bare, quoted),
            _ => Err(error),
        })
    }

    /// Whether `text`, with or without a schema, can mean this table.
    pub(super) fn is_called(&self, text: &str) -> bool {
        let (Some(own), Some(given)) = (split_name(&self.name), split_name(text)) else {
            return false;
        };
        own.iter().rev().zip(given.iter().rev()).all(|((own, _), (given, quoted))| {
            match self.name_case {
                NameCase::Ignored => own.eq_ignore_ascii_case(given),
                NameCase::FoldedUnlessQuoted => {
                    own == given || (!quoted && *own == given.to_ascii_lowercase())
                }
            }
        })
    }

    fn key_column(&self, name: &str) -> Result<KeyColumn> {
        let column = self.column_in_json(name)?;
        if matches!(column.column_type, ColumnType::Json | ColumnType::Other) {
            return Err(Error::Invalid(format!(
                "column \"{}\" cannot be part of a key, which takes integers, text, UUIDs, \
                 bytes and times; name another unique column in the option \"key\"",
                column.name
            )));
        }
        Ok(KeyColumn { name: column.name.clone(), column_type: column.column_type })
    }
}
