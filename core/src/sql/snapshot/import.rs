//! Indexes exported rows as the source holds them, and turns them into values that SQLite can show.

use serde_json::Value as Json;

use super::export::{Column, Progress, Row};
use crate::schema::definition::{Field, FieldKind};
use crate::sql::open_index::OpenIndex;
use crate::storage::file;
use crate::text::analysis::{Language, Rules};
use crate::text::scalar::{self, Scalar};
use crate::writing::build::content_hash;
use crate::writing::indexer::{Cutter, Indexer, Sink};
use crate::writing::upkeep;
use crate::{Key, Result, Value, host};

/// Where a snapshot's rows go.
pub trait Store {
    /// `values` follow the description's columns.
    fn insert(&mut self, values: &[Value<'_>]) -> Result<()>;

    /// Keeps what the index needs of a field, where its column does not tell. The snapshot's
    /// [`Source`](host::Source) must give this in the column's place.
    fn insert_original(&mut self, key: &Key, field: usize, value: &Value<'_>) -> Result<()>;
}

/// Fills an empty index from what `inlay_export` returned, leaving one segment.
pub fn fill(
    open: &OpenIndex,
    rules: Rules,
    columns: &[Column],
    pages: &mut dyn Iterator<Item = Result<Vec<u8>>>,
    store: &mut dyn Store,
) -> Result<()> {
    open.index().cache.budget.run(|| import(open, rules, columns, pages, store))
}

fn import(
    open: &OpenIndex,
    rules: Rules,
    columns: &[Column],
    pages: &mut dyn Iterator<Item = Result<Vec<u8>>>,
    store: &mut dyn Store,
) -> Result<()> {
    let (index, host) = (open.index(), open.host());
    let schema = index.schema(rules);
    let mut cutter = Cutter::new((index, schema), host, Some(&[]), Sink::Stored(host));
    for page in pages {
        let page = page?;
        for mut row in file::decode::<(Progress, Vec<Row<'_>>)>(&page)?.1 {
            let hash = keep(index, columns, &row, store)?;
            mark_unlike_their_columns(&index.definition().fields, &mut row);
            cutter.add_with_hash(&host::Row::new(row.key, &row.fields), hash)?;
        }
    }
    upkeep::publish_compact(index, host, schema, &cutter.finish()?)
}

/// Stores a row, and gives the hash of what the snapshot will read back for it.
fn keep(index: &Indexer, columns: &[Column], row: &Row<'_>, store: &mut dyn Store) -> Result<u32> {
    let mut values: Vec<Value<'_>> = row.key.parts()?;
    let (fields, mut others) = (&index.definition().fields, row.others.iter());
    for column in &columns[values.len()..] {
        let value = match column.field {
            Some(field) => row.fields.get(field).and_then(|value| value.as_ref().ok()),
            None => others.next(),
        };
        values.push(value.map_or(Value::Null, shown));
    }
    store.insert(&values)?;
    let mut read_back = Vec::with_capacity(fields.len());
    for (number, (field, value)) in fields.iter().zip(&row.fields).enumerate() {
        let column = columns.iter().position(|column| column.name == field.name);
        let column = column.map(|at| shown(&values[at]));
        let original =
            value.as_ref().ok().and_then(|value| original(field, value, column.as_ref()));
        if let Some(original) = &original {
            store.insert_original(&row.key, number, original)?;
        }
        read_back.push(Ok(original.or(column).unwrap_or(Value::Null)));
    }
    Ok(content_hash(index.layout(), &host::Row::new(row.key.clone(), &read_back)))
}

/// A value as one of SQLite's. A number that would be rounded stays text.
fn shown<'a>(value: &'a Value<'_>) -> Value<'a> {
    match value {
        Value::Null => Value::Null,
        Value::Boolean(flag) => i64::from(*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Real(number) if number.is_nan() => "NaN".into(),
        Value::Real(number) => (*number).into(),
        Value::Text(bytes) => Value::Text(bytes[..].into()),
        Value::Bytes(bytes) => Value::Bytes(bytes[..].into()),
        Value::List(items) => Json::from_iter(items.iter().map(element)).to_string().into(),
        Value::Decimal(digits) => {
            let real = || digits.parse().ok().filter(|real: &f64| !real.is_nan()).map(Value::Real);
            let key = |value: &Value<'_>| scalar::one(value).map(|scalar| scalar.key());
            let number = digits.parse().ok().map(Value::Integer).or_else(real);
            number.filter(|number| key(number) == key(value)).unwrap_or(digits[..].into())
        }
    }
}

fn element(value: &Value<'_>) -> Json {
    match shown(value) {
        Value::Integer(number) => number.into(),
        Value::Real(number) if number.is_finite() => number.into(),
        other => scalar::one(&other).map(|scalar| scalar.text().to_owned()).into(),
    }
}

/// `like` and `$regex` read a row's text again, and a value too wide for the index is read whole.
fn original(
    field: &Field,
    value: &Value<'_>,
    column: Option<&Value<'_>>,
) -> Option<Value<'static>> {
    let is_same = column == Some(value);
    match field.kind {
        FieldKind::Text { .. } | FieldKind::Substring
            if !is_same && column?.to_text() != value.to_text() =>
        {
            Some(value.to_text()?.into_owned().into())
        }
        FieldKind::Value if !is_same && 2 * value.bytes() + 2 > scalar::STORED_BYTES => {
            let mut wide = Vec::new();
            field.for_each_scalar(value, &mut |value: Scalar<'_>| {
                if scalar::is_wide(&value.key()) {
                    wide.push(value.text().to_owned());
                }
            });
            (!wide.is_empty()).then(|| Json::from(wide).to_string().into())
        }
        // Whatever reads a row's text again needs its language.
        FieldKind::Value if field.names_language && column.is_none() => {
            Some(Language::tag_named_by(&value.to_text()?)?.into_owned().into())
        }
        _ => None,
    }
}

/// A number that is shown as text compares otherwise in a `WHERE`. In a list it is indexed the
/// same, and tells the index not to answer for the column.
fn mark_unlike_their_columns(fields: &[Field], row: &mut Row<'_>) {
    for (field, value) in fields.iter().zip(&mut row.fields) {
        if let Ok(value @ Value::Decimal(_)) = value
            && field.kind == FieldKind::Value
            && matches!(shown(value), Value::Text(_))
        {
            *value = Value::List(vec![value.clone()]);
        }
    }
}
