//! The filter `$prefix` on a value field: the values whose spelling starts with a text.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use super::Span;
use crate::text::scalar::{self, DATE, DAY, MOST_OFFSET};

pub(super) fn spans(start: String) -> Vec<Span> {
    let end = text_after(&start).map_or(Unbounded, Excluded);
    let mut spans = vec![Span::Texts(Included(start.clone()), end)];
    spans.extend(dates(&start).map(|keys| Span::DatesStarting(keys, start.clone())));
    if start.bytes().all(|byte| byte.is_ascii_digit() || b"-.eInfinity".contains(&byte)) {
        spans.push(Span::NumbersStarting(start));
    }
    spans
}

/// The least text above all that start with `start`, if there is one.
fn text_after(start: &str) -> Option<String> {
    let mut text = start.trim_end_matches(char::MAX).to_owned();
    let last = text.pop()?;
    text.extend((last..=char::MAX).nth(1));
    Some(text)
}

/// Keys that cover every date whose spelling starts so, if any can.
fn dates(start: &str) -> Option<Range<Vec<u8>>> {
    let (first_day, days) = match start.len() {
        0..4 if start.bytes().all(|byte| byte.is_ascii_digit()) => {
            return Some(vec![DATE]..vec![DATE + 1]);
        }
        0..7 => (format!("{}-01-01", start.get(..4)?), 366),
        7..10 => (format!("{}-01", start.get(..7)?), 31),
        _ => (start.get(..10)?.to_owned(), 1),
    };
    let first = scalar::instant(&first_day)?;
    Some(scalar::date_key(first - MOST_OFFSET)..scalar::date_key(first + days * DAY + MOST_OFFSET))
}
