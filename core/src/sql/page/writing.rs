//! Writes a page's values as JSON. Numbers keep all their digits, and objects their order.

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::reading::search::facets::{Facet, FacetCounts, FacetKind, within};
use crate::text::scalar::{self, NUMBER, Scalar};
use crate::{Result, Value};

#[derive(Default)]
pub(super) struct Object(Vec<(String, Box<RawValue>)>);

impl Object {
    pub fn add(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        self.add_json(name, to_json(value))
    }

    pub fn add_json(&mut self, name: &str, json: Box<RawValue>) -> &mut Self {
        self.0.push((name.to_owned(), json));
        self
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, json)| (name, json)))
    }
}

pub(super) fn to_json(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    to_raw_value(value).expect("JSON values can be written")
}

/// A column's value, as a facet would show it.
pub(super) fn value(value: &Value<'_>) -> Box<RawValue> {
    match (value, scalar::one(value)) {
        (Value::List(items), _) => to_json(&Vec::from_iter(items.iter().map(self::value))),
        (Value::Integer(number), _) => to_json(number),
        (_, Some(number @ Scalar::Number(_))) => of_key(&number.key()),
        (_, text) => to_json(&text.as_ref().map(Scalar::text)),
    }
}

/// The value with this whole key, or null if that is empty. JSON has no infinite number, so that
/// is a string.
fn of_key(key: &[u8]) -> Box<RawValue> {
    let text = String::from_utf8_lossy(&scalar::whole_spelling(key)).into_owned();
    match key.first() {
        None => to_json(&()),
        Some(&NUMBER) => RawValue::from_string(text.clone()).unwrap_or_else(|_| to_json(&text)),
        Some(_) => to_json(&text),
    }
}

pub(super) fn facets(facets: &[Facet], counts: Vec<FacetCounts>) -> Result<Object> {
    let (mut all, mut counts) = (Object::default(), counts.into_iter());
    for Facet { name, kind, .. } in facets {
        all.add_json(
            name,
            facet(kind, counts.next().unwrap_or_default()).map_err(|error| within(name, error))?,
        );
    }
    Ok(all)
}

fn facet(kind: &FacetKind, mut counts: FacetCounts) -> Result<Box<RawValue>> {
    let entry = |keys: &[(&str, &[u8])], count: u64| {
        let mut entry = Object::default();
        keys.iter().for_each(|(name, key)| _ = entry.add_json(name, of_key(key)));
        entry.add("count", &count);
        entry
    };
    Ok(match kind {
        FacetKind::Values { limit, .. } => {
            let values = counts.commonest(*limit).into_iter();
            to_json(&Vec::from_iter(values.map(|(key, count)| entry(&[("value", &key)], count))))
        }
        FacetKind::Buckets(buckets) => {
            let buckets = buckets.list(&counts.totals(), counts.has_other_kind)?.into_iter();
            to_json(&Vec::from_iter(buckets.map(|bucket| {
                let (from, to) = (bucket.from.unwrap_or_default(), bucket.to.unwrap_or_default());
                entry(&[("from", &from), ("to", &to)], bucket.count)
            })))
        }
        FacetKind::Summary => {
            let groups = counts.totals();
            let ((extent, kind, sum), mut summary) = (counts.summary.figures(), Object::default());
            summary.add("count", groups.get(&[kind][..]).unwrap_or(&extent.count));
            summary
                .add_json("min", of_key(&extent.least))
                .add_json("max", of_key(&extent.greatest));
            to_json(summary.add_json("sum", of_key(sum)))
        }
    })
}
