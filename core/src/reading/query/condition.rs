//! Turns conditions from the host's `WHERE` into nodes of a query.
//!
//! The host checks each row again, so a node may pass too many rows but never too few.

use super::substring::{Case, SubstringField, Wildcards};
use super::{Node, Span, ValueFilter, ValueList, Values};
use crate::common::budget;
use crate::common::effort::Effort;
use crate::schema::definition::{Definition, Field, ValueField};
use crate::text::scalar::{self, MOST_OFFSET, NUMBER, TEXT};
use crate::{Result, Value};

/// A condition in the host's `WHERE` on a value field or a substring field, which the host goes on
/// checking. The search may then leave out rows that cannot meet it.
///
/// A host passes one only if its comparison is by number, by instant or by bytes, and has
/// converted the operands as it would the column's own values.
#[derive(Debug, Clone)]
pub struct Condition {
    /// The name of the field.
    pub field: String,
    pub comparison: Comparison,
}

/// What a [`Condition`] asks of its field. Bounds are inclusive.
#[derive(Debug, Clone)]
pub enum Comparison {
    IsNull,
    In(Vec<Value<'static>>),
    AtLeast(Value<'static>),
    AtMost(Value<'static>),
    /// The whole text matches a pattern. Only this one is for a substring field.
    Like(String, Wildcards, Case),
}

impl Condition {
    /// A filter that passes at least the rows that meet the condition, or `None` if no row can
    /// safely be left out.
    pub(crate) fn to_node(
        &self,
        definition: &Definition,
        effort: &Effort<'_>,
    ) -> Result<Option<Node>> {
        if let Comparison::Like(pattern, wildcards, case) = &self.comparison {
            let mut fields = definition.substring_fields();
            let number = fields.position(|(_, field)| field.name == self.field);
            let field = number.map(|number| SubstringField { definition, number: number as u8 });
            return Ok(field.and_then(|field| field.hint(pattern, *wildcards, *case)));
        }
        let is_compared = |field: &Field| field.name == self.field && !field.has_paths();
        let Some(field) = definition.value_fields().position(is_compared).map(ValueField::whole)
        else {
            return Ok(None);
        };
        let values = match &self.comparison {
            Comparison::IsNull => Some(Values::Within(vec![Span::Key(scalar::NULL.to_vec())])),
            Comparison::In(values) => list_of(values, effort)?.map(Values::Listed),
            Comparison::AtLeast(value) => beyond(value, true).map(Values::Within),
            Comparison::AtMost(value) => beyond(value, false).map(Values::Within),
            Comparison::Like(..) => None,
        };
        Ok(values.map(|values| ValueFilter::node(field, values, true)))
    }
}

/// Returns `None` if any value is an array, which the index holds by its elements and the host
/// compares whole.
fn list_of(values: &[Value<'_>], effort: &Effort<'_>) -> Result<Option<ValueList>> {
    let mut list = ValueList::default();
    for value in values {
        budget::claim(100 * value.bytes())?;
        if scalar::for_each(value, &mut |value| list.add(&value)) {
            return Ok(None);
        }
        effort.spend(30)?;
    }
    Ok(Some(list))
}

/// Spans that cover every value that a host may take to be at least `value`, if `is_least`, or else
/// at most `value`.
fn beyond(value: &Value<'_>, is_least: bool) -> Option<Vec<Span>> {
    if matches!(value, Value::Bytes(_)) {
        return None;
    }
    let value = scalar::one(value)?;
    let margin = if is_least { -MOST_OFFSET } else { MOST_OFFSET };
    let mut key = scalar::instant(value.text())
        .map_or_else(|| value.key(), |at| scalar::date_key(at + margin));
    key.truncate(1 + scalar::STORED_BYTES);
    // Hosts order values of other kinds in their own ways, so all of those pass.
    let (kind, after) = (key[0], vec![TEXT + 1]);
    Some(if is_least {
        // SQLite puts bytes above all text.
        let bytes = scalar::text_key(scalar::BYTES_START);
        let after_bytes = [&bytes[..], &[0xFF]].concat();
        vec![
            Span::Keys(vec![NUMBER], vec![kind]),
            Span::Keys(key, after),
            Span::Keys(bytes, after_bytes),
        ]
    } else {
        vec![
            Span::Keys(vec![NUMBER], [&key[..], &[0xFF; 17]].concat()),
            Span::Keys(vec![kind + 1], after),
            // SQLite may read '999' as a number, which is below all text.
            Span::Keys(vec![TEXT], vec![TEXT, b'9' + 1]),
        ]
    })
}
