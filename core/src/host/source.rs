//! The rows of the indexed table or view.

use serde::{Deserialize, Serialize};

use super::policy::Policy;
use crate::schema::definition::ColumnType;
use crate::{Key, Result, Value};

/// A source row that the index's `where` admits.
#[derive(Debug)]
pub struct Row<'a> {
    pub key: Key,
    /// One for each of `Definition::fields`, or why it could not be computed.
    pub fields: &'a [Result<Value<'a>, String>],
    /// Why the row as a whole is left out, as when `where` fails. It then has no fields.
    pub rejection: Option<&'a str>,
}

impl<'a> Row<'a> {
    pub fn new(key: Key, fields: &'a [Result<Value<'a>, String>]) -> Self {
        Self { key, fields, rejection: None }
    }

    pub fn rejected(key: Key, reason: &'a str) -> Self {
        Self { key, fields: &[], rejection: Some(reason) }
    }

    /// Roughly the size of its fields as text.
    pub(crate) fn bytes(&self) -> usize {
        self.fields.iter().flatten().map(Value::bytes).sum()
    }

    pub fn to_owned(&self) -> OwnedRow {
        let own = |field: &Result<Value<'_>, String>| field.clone().map(Value::into_owned);
        OwnedRow {
            key: self.key.clone(),
            fields: self.fields.iter().map(own).collect(),
            rejection: self.rejection.map(str::to_owned),
        }
    }
}

/// A [`Row`] that outlives the statement that read it.
#[derive(Debug)]
pub struct OwnedRow {
    pub key: Key,
    pub fields: Vec<Result<Value<'static>, String>>,
    pub rejection: Option<String>,
}

impl OwnedRow {
    pub fn as_row(&self) -> Row<'_> {
        Row { key: self.key.clone(), fields: &self.fields, rejection: self.rejection.as_deref() }
    }
}

/// Keys in the host's own order, which only the host can compare. The default is all of them.
/// A backfill stores it, so its fields are part of the format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub after: Option<Key>,
    pub through: Option<Key>,
}

/// The lower and the upper bound on some keys, each with its SQL operator.
#[derive(Debug, Clone, Copy)]
pub struct Bounds<'a>(pub [(Option<&'a Key>, &'static str); 2]);

impl<'a> Bounds<'a> {
    pub fn only(key: &'a Key) -> Self {
        Self([(Some(key), ">="), (Some(key), "<=")])
    }
}

impl<'a> From<&'a KeyRange> for Bounds<'a> {
    fn from(range: &'a KeyRange) -> Self {
        Self([(range.after.as_ref(), ">"), (range.through.as_ref(), "<=")])
    }
}

/// The start of a [`KeyRange`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stretch {
    pub rows: u64,
    /// The key of its last row, or `None` if it is all of the range and short of the limit.
    pub last: Option<Key>,
}

#[derive(Debug, Clone)]
pub struct SourceColumn {
    pub name: String,
    pub column_type: ColumnType,
    /// One that every SQLite has, other than `BINARY`.
    pub collation: Option<String>,
}

pub type ColumnsVisitor<'v> = &'v mut dyn FnMut(Key, Vec<Value<'_>>) -> Result<()>;
pub type RowVisitor<'v> = &'v mut dyn FnMut(Row<'_>) -> Result<()>;

/// The indexed table or view, read as its owner sees it: row-level security does not apply.
/// But where it may hide rows behind a view, and so change that view's rows, `scan` and `fetch`
/// read as the caller.
/// A visitor may call the other methods of its host.
pub trait Source {
    /// Visits every row, in any order.
    fn scan(&self, visit: RowVisitor<'_>) -> Result<()>;

    /// Visits the rows with these keys, in any order. A row comes with its key as stored, which
    /// differs from the one asked for where the host's equality is wider than that of bytes.
    fn fetch(&self, keys: &[Key], visit: RowVisitor<'_>) -> Result<()>;

    /// Visits the rows in a range, in the host's order of keys. Keys with a NULL in them have no
    /// place in that order: they come first, in the range that starts after no key.
    fn scan_range(&self, range: &KeyRange, visit: RowVisitor<'_>) -> Result<()>;

    /// Counts up to `limit` rows from the start of a range, whether or not `where` admits them.
    fn count_range(&self, range: &KeyRange, limit: u64) -> Result<Stretch>;

    /// Text that changes whenever the host's order of keys may, as with another collation.
    fn key_order(&self) -> String;

    /// Visits the keys that the query of an entry of `Definition::watch` gives for `values`.
    fn resolve(&self, _watch: usize, _values: &Key, _visit: &mut dyn FnMut(Key)) -> Result<()> {
        Err(crate::Error::damaged("the queue has an entry that no watch explains"))
    }

    /// False while rows may have changed whose triggers have yet to fire, as in the middle of a
    /// statement that writes. What the core reads then is provisional: see
    /// [`QueueChanges::is_forward`](super::QueueChanges::is_forward).
    fn is_settled(&self) -> bool;
}

/// Which of the source's rows the caller may see. The defaults hide none.
pub trait Visibility: Source {
    /// Whether row-level security may hide rows from the caller.
    fn hides_rows(&self) -> bool {
        false
    }

    /// The caller's policies as they stand now. Called only if `hides_rows`.
    fn policy(&self) -> Result<Policy> {
        Ok(Policy::Opaque("this host gives no filter".into()))
    }

    /// Learns why the policies are not run inside the index, so that it can tell the user.
    fn note_fallback(&self, _reason: &str) {}

    /// Whether the caller may see the row with this key. Called only for a table, if `hides_rows`.
    fn is_visible(&self, key: &Key) -> Result<bool> {
        let mut is_listed = false;
        self.visible_keys(&mut |listed| {
            is_listed |= listed == *key;
            Ok(())
        })?;
        Ok(is_listed)
    }

    /// Visits the key of each row that the caller may see. Called only for a table, if `hides_rows`.
    fn visible_keys(&self, visit: &mut dyn FnMut(Key) -> Result<()>) -> Result<()> {
        self.scan(&mut |row| visit(row.key))
    }

    /// For a snapshot, the keys of the rows that no answer may have, in order. The stamp
    /// covers them.
    fn suppressed(&self) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }
}
