//! The orders that a host may promise its planner, so that a `LIMIT` stops a search.
//!
//! The host does not sort these rows again, so the order must be just its own. The index sorts
//! numbers and ordinary times as every host does. If a field has held anything else, the matches'
//! values are read from the source and sorted in memory.

use std::rc::Rc;

use hashbrown::HashMap;

use super::query::{Node, SearchOptions, Sort, SortKey, Span, ValueFilter, Values};
use super::reader::IndexReader;
use super::search::{Cursor, Hit, Search};
use crate::common::effort::Effort;
use crate::schema::definition::{Field, FieldKind, ValueField};
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar::{self, DATE, NUMBER, TEXT};
use crate::{Error, Key, Result, Value};

/// Rows are read from the source this many at a time.
const FETCHED_AT_ONCE: usize = 1024;

/// Under each but the first, ties go by ascending key.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Order {
    /// Whichever the options ask for.
    #[default]
    Unpromised,
    /// `ORDER BY _score DESC`.
    ByScore,
    /// By descending `inlay_score`, on which the options `sort` and `approximate` have no effect.
    ByScoreFunction,
    ByValue(ValueOrder),
}

/// `ORDER BY` a value field. Numbers come before texts, which go by their bytes, and blobs last.
#[derive(Debug, Clone, PartialEq)]
pub struct ValueOrder {
    /// The name of the field.
    pub field: String,
    /// Whether it holds only times, spelled as PostgreSQL's JSON spells them.
    pub is_of_times: bool,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl IndexReader {
    /// Opens a search in this order. `conditions` are as for [`IndexReader::compose`].
    pub(crate) fn ordered(
        &self,
        (text, mut options): (&str, SearchOptions),
        mut conditions: Vec<Node>,
        order: &Order,
        expected_rows: Option<usize>,
    ) -> Result<Cursor> {
        options.is_approximate &= matches!(order, Order::Unpromised | Order::ByScore);
        let is_reordered = match order {
            Order::Unpromised => false,
            Order::ByScore | Order::ByScoreFunction => !options.is_by_score(),
            Order::ByValue(_) => true,
        };
        if is_reordered && options.passes_rows_over() {
            // Which rows are yielded depends on the options' own order.
            let rows = self.compose(text, &options, Vec::new())?.first(self.host(), usize::MAX)?;
            conditions.push(Node::rows(rows.into_iter().map(|(id, _)| id)));
            (options.group, options.after) = (None, None);
        } else if options.group.is_some() {
            // They would make another row its group's leader. The host checks them anyway.
            conditions.clear();
        }
        if is_reordered {
            options.sort = vec![SortKey::Score];
        }
        let open = |options: &SearchOptions, conditions| {
            let search = self.compose(text, options, conditions)?;
            Ok::<_, Error>(Cursor::new(self.clone(), Rc::new(search), expected_rows))
        };
        let Order::ByValue(order) = order else { return open(&options, conditions) };
        let field = self.definition().value_field(&order.field)?;
        let Some(has_nulls) = self.has_nulls_if_in_order(field, order)? else {
            return self.sorted_in_memory(&self.compose(text, &options, conditions)?, field, order);
        };
        options.sort = vec![SortKey::Value(Sort { field, is_descending: order.is_descending })];
        if !(has_nulls && order.has_nulls_first) {
            return open(&options, conditions);
        }
        let values = Rc::new(Values::Within(vec![Span::Key(scalar::NULL.to_vec())]));
        let null = Node::Values(ValueFilter { field, values, is_hint: false });
        let among = |rows: Node| open(&options, [&conditions[..], &[rows]].concat());
        Ok(among(null.clone())?.followed_by(among(null.not())?))
    }

    /// Whether any segment holds a NULL in the field, or `None` if one holds a value that it sorts
    /// otherwise than the host.
    fn has_nulls_if_in_order(&self, field: ValueField, order: &ValueOrder) -> Result<Option<bool>> {
        let (own, next) = if order.is_of_times { (DATE, TEXT) } else { (NUMBER, DATE) };
        let mut has_nulls = false;
        for live in &self.searcher()?.segments {
            let values = ValuesReader::new(&live.reader(self.host()), field)?;
            let first = values.first_value()?;
            if live.segment.meta.parts.has_failures
                || values.meta.differs_from_host
                || (values.first_of(own)?, values.first_of(next)?)
                    != (first, values.dictionary.len())
            {
                return Ok(None);
            }
            has_nulls |= first > 0;
        }
        Ok(Some(has_nulls))
    }

    fn sorted_in_memory(
        &self,
        search: &Search,
        field: ValueField,
        order: &ValueOrder,
    ) -> Result<Cursor> {
        let (host, effort) = (self.host(), Effort::new(self.host()));
        let is_value = |(_, own): &(usize, &Field)| own.kind == FieldKind::Value;
        let position =
            self.definition().fields.iter().enumerate().filter(is_value).nth(field.number);
        let position = position.expect("the field is the definition's").0;
        let (mut keys, mut rows) = (search.searcher.keys(host), Vec::new());
        for batch in search.first(host, usize::MAX)?.chunks(FETCHED_AT_ONCE) {
            let wanted: Vec<Key> =
                batch.iter().map(|&(id, _)| keys.of(id)).collect::<Result<_>>()?;
            let mut values = HashMap::new();
            host.fetch(&wanted, &mut |row| {
                // A field that fails shows as NULL.
                let value = row.fields.get(position).and_then(|field| field.as_ref().ok());
                values.insert(row.key, value.and_then(|value| order.comparable(value)));
                effort.spend(100)
            })?;
            for (key, &(_, score)) in wanted.into_iter().zip(batch) {
                rows.push((values.remove(&key).flatten(), Hit { key, score }));
            }
        }
        rows.sort_unstable_by(|(a, a_hit), (b, b_hit)| {
            let is_late = |value: &Option<_>| value.is_some() == order.has_nulls_first;
            let by_value = if order.is_descending { b.cmp(a) } else { a.cmp(b) };
            is_late(a).cmp(&is_late(b)).then(by_value).then_with(|| a_hit.key.cmp(&b_hit.key))
        });
        Ok(Cursor::of_hits(rows.into_iter().map(|(_, hit)| hit)))
    }
}

impl ValueOrder {
    /// Bytes that compare as the value does, or `None` for NULL.
    fn comparable(&self, value: &Value<'_>) -> Option<Vec<u8>> {
        match value {
            Value::Text(_) if self.is_of_times => Some(comparable_time(&value.to_text()?)),
            Value::Text(bytes) => Some([&[TEXT], &bytes[..]].concat()),
            Value::Bytes(bytes) => Some([&[TEXT + 1], &bytes[..]].concat()),
            // NaN has the key of a text, and so is above all numbers, as it is on PostgreSQL.
            number => scalar::one(number).map(|number| number.key()),
        }
    }
}

/// The year as a number, and then the rest, whose parts have fixed widths but for the last.
fn comparable_time(time: &str) -> Vec<u8> {
    let (year, rest) = match time.split_once('-') {
        None => (i64::MAX, ""),
        Some(("", _)) => (i64::MIN, ""),
        Some((year, rest)) => {
            let year: i64 = year.parse().unwrap_or_default();
            (if rest.ends_with("BC") { -year } else { year }, rest)
        }
    };
    [&(year ^ i64::MIN).to_be_bytes(), rest.as_bytes()].concat()
}
