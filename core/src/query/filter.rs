//! The option `filter`, and the conditions that a host passes down, as nodes of a query.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::Range;

use serde_json::{Map, Value as Json};

use super::Node;
use crate::definition::Definition;
use crate::options::excerpt;
use crate::scalar::{self, DATE, NUMBER, Scalar, TEXT};
use crate::{Error, Result, Value};

const OPERATORS: [&str; 8] = ["$eq", "$ne", "$in", "$nin", "$gt", "$gte", "$lt", "$lte"];
/// More than the widest gap between an instant and its spelling with an offset.
const TWO_DAYS: i128 = 2 * 86_400 * 1_000_000_000;

/// Rows with a value in any of `spans`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ValueFilter {
    pub field: usize,
    pub spans: Vec<Span>,
    /// The host checks these rows again, so it is right to pass more: see [`Condition`].
    pub is_hint: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Span {
    Key(Vec<u8>),
    /// From a key up to, but without, another.
    Keys(Vec<u8>, Vec<u8>),
    /// Texts between bounds that may be wider than what is stored of them.
    Texts(Bound<String>, Bound<String>),
    /// Texts with keys in the first range that spell a number with a key in the second.
    Numerals(Range<Vec<u8>>, Range<Vec<u8>>),
}

impl Span {
    pub fn may_hold_numbers_or_null(&self) -> bool {
        matches!(self, Self::Key(first) | Self::Keys(first, _) if first[..] < [DATE][..])
    }
}

/// A condition in the host's `WHERE` on a column that is a value field, which the host goes on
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

#[derive(Debug, Clone)]
pub enum Comparison {
    IsNull,
    In(Vec<Value<'static>>),
    AtLeast(Value<'static>),
    AtMost(Value<'static>),
}

pub(crate) fn parse(definition: &Definition, filter: &Json) -> Result<Node> {
    let entries = filter
        .as_object()
        .ok_or_else(|| invalid("a filter must be an object of fields and values", filter))?;
    let each = |name: &str, filters: &Json| {
        let filters = filters
            .as_array()
            .ok_or_else(|| invalid(&format!("{name} takes a list of filters"), filters))?;
        filters.iter().map(|filter| parse(definition, filter)).collect::<Result<Vec<_>>>()
    };
    let node = |(name, json): (&String, &Json)| match name.as_str() {
        "$not" => Ok(parse(definition, json)?.not()),
        "$and" => each(name, json).map(Node::all),
        "$or" => each(name, json).map(Node::any),
        _ if name.starts_with('$') && definition.value_field(name).is_err() => {
            Err(Error::unknown("operator", name, ["$and", "$or", "$not"]))
        }
        _ => match (definition.value_field(name)?, json) {
            (field, Json::Object(operators)) => parse_operators(field, operators),
            (field, values) => any_of(field, values),
        },
    };
    entries.iter().map(node).collect::<Result<_>>().map(Node::all)
}

fn invalid(rule: &str, found: &Json) -> Error {
    Error::Invalid(format!("in the option \"filter\", {rule}, not {}", excerpt(&found.to_string())))
}

fn parse_operators(field: usize, operators: &Map<String, Json>) -> Result<Node> {
    let (mut nodes, mut lows, mut highs) = (Vec::new(), Vec::new(), Vec::new());
    for (operator, json) in operators {
        let bound = || {
            let value = Scalar::from_json(json).filter(|_| !json.is_array() && !json.is_object());
            value.ok_or_else(|| invalid(&format!("{operator} takes a number or a string"), json))
        };
        match operator.as_str() {
            "$eq" | "$in" => nodes.push(any_of(field, json)?),
            "$ne" | "$nin" => nodes.push(any_of(field, json)?.not()),
            "$gt" => lows.push(Excluded(bound()?)),
            "$gte" => lows.push(Included(bound()?)),
            "$lt" => highs.push(Excluded(bound()?)),
            "$lte" => highs.push(Included(bound()?)),
            _ => return Err(Error::unknown("operator", operator, OPERATORS)),
        }
    }
    // A lower and an upper bound go together, so that one element of an array must meet both.
    while !lows.is_empty() || !highs.is_empty() {
        let (low, high) = (lows.pop().unwrap_or(Unbounded), highs.pop().unwrap_or(Unbounded));
        nodes.push(Node::Values(ValueFilter {
            field,
            spans: between(low.as_ref(), high.as_ref()),
            is_hint: false,
        }));
    }
    Ok(Node::all(nodes))
}

fn any_of(field: usize, values: &Json) -> Result<Node> {
    let mut spans = Vec::new();
    for json in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
        match Scalar::from_json(json) {
            None => spans.push(Span::Key(scalar::NULL.to_vec())),
            Some(_) if json.is_array() || json.is_object() => {
                return Err(invalid(
                    "a list of values holds numbers, strings, booleans and null",
                    json,
                ));
            }
            Some(value) => {
                spans.extend(equal_to(&value));
                // PostgreSQL's `->>` and CSV files spell booleans out.
                spans.extend(
                    json.as_bool().map(|flag| Span::Key(scalar::text_key(&flag.to_string()))),
                );
                // And so do forms.
                let flag = json.as_str().and_then(|text| text.parse::<bool>().ok());
                spans.extend(
                    flag.and_then(|flag| scalar::number_key(&u8::from(flag).to_string()))
                        .map(Span::Key),
                );
            }
        }
    }
    Ok(Node::Values(ValueFilter { field, spans, is_hint: false }))
}

/// Numbers and their digits as text are equal, since forms and CSV files turn one into the other.
fn equal_to(value: &Scalar<'_>) -> Vec<Span> {
    let number = scalar::number_key(value.text());
    let mut spans = Vec::new();
    match (value, &number) {
        (Scalar::Number(_), Some(key)) => {
            let digits = String::from_utf8_lossy(&scalar::spelling(key)).into_owned();
            let padded = format!("{digits}{}", if digits.contains('.') { "0" } else { ".0" });
            spans.push(Span::Key(scalar::text_key(&digits)));
            let texts = scalar::text_key(&padded)..scalar::text_key(&(padded + "1"));
            spans.push(Span::Numerals(texts, key.clone()..[key, &[0][..]].concat()));
        }
        _ => spans.push(Span::Key(scalar::text_key(value.text()))),
    }
    spans.extend(number.map(Span::Key));
    let date = scalar::instant(value.text());
    spans.extend(date.map(|at| Span::Keys(scalar::date_key(at), scalar::date_key(at + 1))));
    spans
}

/// A span for each kind of value that both bounds can be read as.
fn between(low: Bound<&Scalar<'_>>, high: Bound<&Scalar<'_>>) -> Vec<Span> {
    let span = |kind: u8, key_of: &dyn Fn(&Scalar<'_>) -> Option<Vec<u8>>| {
        // No key goes on with this byte, so it sorts behind all that start alike.
        let behind = |value| key_of(value).map(|key| [&key[..], &[0xFF]].concat());
        let end = |bound, is_high: bool| match bound {
            Unbounded => Some(vec![kind + u8::from(is_high)]),
            Included(value) if is_high => behind(value),
            Excluded(value) if !is_high => behind(value),
            Included(value) | Excluded(value) => key_of(value),
        };
        Some(end(low, false)?..end(high, true)?)
    };
    let text = |bound: Bound<&Scalar<'_>>| match bound {
        Included(Scalar::Number(_)) | Excluded(Scalar::Number(_)) => None,
        _ => Some(bound.map(|value| value.text().to_owned())),
    };
    let texts = text(low).zip(text(high)).map(|(low, high)| Span::Texts(low, high));
    let numbers = span(NUMBER, &|value| scalar::number_key(value.text()));
    // A year or a month stands for its first day.
    let instant = |text: &str| match text.len() {
        4 => scalar::instant(&format!("{text}-01-01")),
        7 => scalar::instant(&format!("{text}-01")),
        _ => scalar::instant(text),
    };
    let dates = span(DATE, &|value| instant(value.text()).map(scalar::date_key));
    // Bounds that are strings compare with text by bytes, even if they are digits.
    let numerals = numbers.clone().filter(|_| texts.is_none());
    let numerals =
        numerals.map(|keys| Span::Numerals(vec![TEXT, b'-']..vec![TEXT, b'9' + 1], keys));
    let typed = numbers.into_iter().chain(dates).map(|keys| Span::Keys(keys.start, keys.end));
    typed.chain(numerals).chain(texts).collect()
}

impl Condition {
    /// A filter that passes at least the rows that meet the condition; `None` if that takes all.
    pub(crate) fn to_node(&self, definition: &Definition) -> Option<Node> {
        let field = definition.value_fields().position(|name| name == self.field)?;
        let spans = match &self.comparison {
            Comparison::IsNull => vec![Span::Key(scalar::NULL.to_vec())],
            Comparison::In(values) => {
                let mut spans = Vec::new();
                let is_array = values.iter().any(|value| {
                    scalar::for_each(value, &mut |value| spans.extend(equal_to(&value)))
                });
                return (!is_array).then_some(Node::Values(ValueFilter {
                    field,
                    spans,
                    is_hint: true,
                }));
            }
            Comparison::AtLeast(value) | Comparison::AtMost(value) => {
                let (value, is_least) = (
                    scalar::one(value).filter(|_| !matches!(value, Value::Bytes(_)))?,
                    matches!(self.comparison, Comparison::AtLeast(_)),
                );
                let margin = if is_least { -TWO_DAYS } else { TWO_DAYS };
                let mut key = scalar::instant(value.text())
                    .map_or_else(|| value.key(), |at| scalar::date_key(at + margin));
                key.truncate(1 + scalar::STORED_BYTES);
                // Hosts order values of other kinds in their own ways, so all of those pass.
                let (kind, after) = (key[0], vec![TEXT + 1]);
                match is_least {
                    true => {
                        // SQLite puts bytes above all text.
                        let bytes = scalar::text_key(scalar::BYTES_START);
                        let behind_bytes = [&bytes[..], &[0xFF]].concat();
                        vec![
                            Span::Keys(vec![NUMBER], vec![kind]),
                            Span::Keys(key, after),
                            Span::Keys(bytes, behind_bytes),
                        ]
                    }
                    false => vec![
                        Span::Keys(vec![NUMBER], [&key[..], &[0xFF; 17]].concat()),
                        Span::Keys(vec![kind + 1], after),
                        // SQLite may read '999' as a number, which is below all text.
                        Span::Keys(vec![TEXT], vec![TEXT, b'9' + 1]),
                    ],
                }
            }
        };
        Some(Node::Values(ValueFilter { field, spans, is_hint: true }))
    }
}
