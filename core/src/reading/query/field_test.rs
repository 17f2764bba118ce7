//! Reads what follows a value field's name in a query: `status:open`, `price:<50`, `year:2020..2024`.
//!
//! People type these, so unlike in the option `filter` case and accents do not matter, and a day,
//! a month or a year stands for all of it.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use jiff::ToSpan;
use jiff::civil::Date;

use super::lexer::QUOTES;
use super::{Node, Span, ValueFilter, ValueList, Values, filter, prefix};
use crate::schema::definition::ValueField;
use crate::text::scalar::{self, DATE, Scalar};

/// The rows that pass any of `tests`.
pub(super) fn parse<'a>(field: ValueField, tests: impl Iterator<Item = &'a str>) -> Node {
    let (mut list, mut spans) = (ValueList::default(), Vec::new());
    for test in tests {
        if let Some((low, high)) = bounds(test) {
            spans.extend(between(low, high));
        } else if let Some(start) = test.strip_suffix('*') {
            spans.extend(prefix::spans(unquoted(start).to_owned()));
            spans.push(Span::TypedStart(unquoted(start).to_owned()));
        } else {
            let text = unquoted(test.strip_prefix('=').unwrap_or(test));
            list.add(&Scalar::Text(text.into()));
            list.add(&value_of(text));
            match text.to_lowercase().as_str() {
                "true" | "yes" => list.add_number("1"),
                "false" | "no" => list.add_number("0"),
                _ => {}
            }
            spans.push(Span::Typed(text.to_owned()));
            spans.extend(dates_between(Included(text), Included(text)));
        }
    }
    let nodes = [Values::Listed(list), Values::Within(spans)];
    Node::any(nodes.map(|values| ValueFilter::node(field, values, false)).into())
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix(QUOTES).map_or(text, |inside| inside.strip_suffix(QUOTES).unwrap_or(inside))
}

/// The bounds of a comparison or of a range, whose open end is left out or is `*`.
fn bounds(test: &str) -> Option<(Bound<&str>, Bound<&str>)> {
    let after = |signs: [&str; 2]| {
        signs.iter().find_map(|sign| test.strip_prefix(sign)).map(str::trim).map(unquoted)
    };
    if let Some(high) = after(["<=", "≤"]) {
        Some((Unbounded, Included(high)))
    } else if let Some(low) = after([">=", "≥"]) {
        Some((Included(low), Unbounded))
    } else if let Some(high) = after(["<", "＜"]) {
        Some((Unbounded, Excluded(high)))
    } else if let Some(low) = after([">", "＞"]) {
        Some((Excluded(low), Unbounded))
    } else {
        let (low, high) = test.split_once("..").filter(|_| !test.starts_with(QUOTES))?;
        let end = |text| if matches!(text, "" | "*") { Unbounded } else { Included(text) };
        Some((end(low), end(high)))
    }
}

/// Digits are a number, so that they meet text that spells one by its size and not by its bytes.
/// Those with a leading zero are a code.
fn value_of(text: &str) -> Scalar<'_> {
    let is_number = scalar::numeral_key(text.as_bytes()).is_some();
    if is_number { Scalar::Number(text.into()) } else { Scalar::Text(text.into()) }
}

fn between(low: Bound<&str>, high: Bound<&str>) -> Vec<Span> {
    let mut spans = filter::between(low.map(value_of).as_ref(), high.map(value_of).as_ref());
    spans.retain(|span| !matches!(span, Span::Keys(first, _) if first.starts_with(&[DATE])));
    spans.extend(dates_between(low, high));
    spans
}

fn dates_between(low: Bound<&str>, high: Bound<&str>) -> Option<Span> {
    let key = |bound: Bound<&str>, is_high: bool| match (bound, is_high) {
        (Unbounded, _) => Some(vec![DATE + u8::from(is_high)]),
        (Included(text), true) | (Excluded(text), false) => end_of(text).map(scalar::date_key),
        (Included(text) | Excluded(text), _) => scalar::first_instant(text).map(scalar::date_key),
    };
    Some(Span::Keys(key(low, false)?, key(high, true)?))
}

/// The first instant after a year, a month, a day or a time.
fn end_of(text: &str) -> Option<i128> {
    let (first, length) = match text.len() {
        4 => (format!("{text}-01-01"), 1.year()),
        7 => (format!("{text}-01"), 1.month()),
        10 => (text.to_owned(), 1.day()),
        _ => return Some(scalar::instant(text)? + 1),
    };
    let date: Date = first.parse().ok()?;
    let last = date.checked_add(length).and_then(Date::yesterday).unwrap_or(Date::MAX);
    Some(scalar::instant(&last.to_string())? + scalar::DAY)
}
