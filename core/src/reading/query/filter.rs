//! Parses the JSON option `filter` into a node of a query.
//!
//! A field's operators are listed in [`OPERATORS`] and read in [`parse_field`].

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::prefix;
use super::substring::SubstringField;
use super::{Names, Node, Span, ValueFilter, ValueList, Values};
use crate::common::effort::Effort;
use crate::common::options::excerpt;
use crate::common::{budget, json, limits};
use crate::schema::definition::{Definition, ValueField, key_from_json};
use crate::text::scalar::{self, DATE, NUMBER, Scalar, TEXT};
use crate::{Error, Result};

const OPERATORS: [&str; 12] = [
    "$eq",
    "$ne",
    "$in",
    "$nin",
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$prefix",
    "$contains",
    "$icontains",
    "$regex",
];

pub(super) fn parse(names: Names<'_>, filter: &RawValue, effort: &Effort<'_>) -> Result<Node> {
    let conditions = parse_conditions(names, filter, effort)?;
    Ok(Node::all(conditions.into_iter().map(|(node, _)| node).collect()))
}

/// Each entry of a filter, with the value field that it names, if any. It never holds a long list
/// as parsed JSON.
pub(super) fn parse_conditions(
    names: Names<'_>,
    filter: &RawValue,
    effort: &Effort<'_>,
) -> Result<Vec<(Node, Option<ValueField>)>> {
    // The innermost is last. Recursion would need more stack than some hosts' threads have.
    let mut open = vec![Group::of_filter(filter, 1, effort)?];
    let field = |(name, _): &(Option<String>, _)| names.own.value_field(name.as_deref()?).ok();
    let fields: Vec<_> = open[0].rest.as_slice().iter().map(field).collect();
    loop {
        let group = open.last_mut().expect("the loop ends with the outermost");
        let depth = group.depth + 1;
        let Some((name, json)) = group.rest.next() else {
            let group = open.pop().expect("it was just borrowed");
            match open.last_mut() {
                Some(outer) => outer.nodes.push(group.into_node()),
                None => return Ok(group.nodes.into_iter().zip(fields).collect()),
            }
            continue;
        };
        match name.as_deref() {
            None => open.push(Group::of_filter(json, depth, effort)?),
            Some("$not") => {
                open.push(Group { join: Join::None, ..Group::of_filter(json, depth, effort)? })
            }
            Some(name @ "$and") => open.push(Group::of_list(name, json, Join::All, depth, effort)?),
            Some(name @ "$or") => open.push(Group::of_list(name, json, Join::Any, depth, effort)?),
            Some("$keys") => group.nodes.push(parse_keys(names.own, json, effort)?),
            Some(name) => group.nodes.push(parse_tests(names, name, json, effort)?),
        }
    }
}

/// One test of a field, or a list of objects of operators, of which any may hold.
fn parse_tests(names: Names<'_>, name: &str, json: &RawValue, effort: &Effort<'_>) -> Result<Node> {
    let parse = |test| match names.is_elsewhere(name) {
        true => parse_absent(test, effort),
        false => parse_field(names.own, name, test, effort),
    };
    if !json.get().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
        return parse(json);
    }
    let mut nodes = Vec::new();
    for_each_element(json, &mut |test| parse(test).map(|node| nodes.push(node)))?;
    Ok(Node::any(nodes))
}

/// The rows that have one of a list of keys.
fn parse_keys(definition: &Definition, list: &RawValue, effort: &Effort<'_>) -> Result<Node> {
    if !is_list(list) {
        return Err(invalid("$keys takes a list of keys", list));
    }
    let mut keys = Vec::new();
    for_each_element(list, &mut |text| {
        let key = json::parse(text.get())?.ok_or_else(|| invalid("$keys takes keys", text))?;
        keys.push(key_from_json(&definition.key, &key)?);
        effort.spend(30)
    })?;
    keys.sort();
    Ok(Node::Keys(keys.into()))
}

/// The test of a field in which no row has a value. The indexes that have it check its syntax.
fn parse_absent(json: &RawValue, effort: &Effort<'_>) -> Result<Node> {
    let has_null = |json: &RawValue| {
        let mut found = json.get() == "null";
        if is_list(json) {
            for_each_element(json, &mut |element| {
                found |= element.get() == "null";
                effort.spend(5)
            })?;
        }
        Ok::<_, Error>(found)
    };
    let mut passes = true;
    for (operator, json) in entries_of(json, effort)?.unwrap_or([("$eq".into(), json)].into()) {
        passes &= match operator.as_str() {
            "$eq" | "$in" => has_null(json)?,
            "$ne" | "$nin" => !has_null(json)?,
            _ => false,
        };
    }
    Ok(if passes { Node::EVERY } else { Node::NONE })
}

/// An object or a list of filters, while it is read.
struct Group<'a> {
    join: Join,
    depth: usize,
    /// The entries that are left. Those of a list have no name.
    rest: std::vec::IntoIter<(Option<String>, &'a RawValue)>,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
enum Join {
    All,
    Any,
    /// Not all.
    None,
}

impl<'a> Group<'a> {
    fn of_filter(filter: &'a RawValue, depth: usize, effort: &Effort<'_>) -> Result<Self> {
        let entries = entries_of(filter, effort)?
            .ok_or_else(|| invalid("a filter must be an object of fields and values", filter))?;
        Self::new(
            Join::All,
            depth,
            entries.into_iter().map(|(name, json)| (Some(name), json)).collect(),
        )
    }

    fn of_list(
        name: &str,
        list: &'a RawValue,
        join: Join,
        depth: usize,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        if !is_list(list) {
            return Err(invalid(&format!("{name} takes a list of filters"), list));
        }
        let mut filters = Vec::new();
        for_each_element(list, &mut |filter| {
            filters.push((None, filter));
            effort.spend(10 + filter.get().len() / 8)
        })?;
        Self::new(join, depth, filters)
    }

    fn new(join: Join, depth: usize, rest: Vec<(Option<String>, &'a RawValue)>) -> Result<Self> {
        if depth > limits::FILTER_DEPTH {
            return Err(Error::Limit(format!(
                "the option \"filter\" is over the limit of {} levels of JSON; flatten it",
                limits::FILTER_DEPTH
            )));
        }
        Ok(Self { join, depth, rest: rest.into_iter(), nodes: Vec::new() })
    }

    fn into_node(self) -> Node {
        match self.join {
            Join::All => Node::all(self.nodes),
            Join::Any => Node::any(self.nodes),
            Join::None => Node::all(self.nodes).not(),
        }
    }
}

fn is_list(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

/// The entries of an object, with their values unparsed, or `None` if it is no object.
fn entries_of<'a>(
    json: &'a RawValue,
    effort: &Effort<'_>,
) -> Result<Option<BTreeMap<String, &'a RawValue>>> {
    if !json.get().starts_with('{') {
        return Ok(None);
    }
    effort.spend(20 + json.get().len() / 8)?;
    budget::claim(160 * json.get().matches(':').count())?;
    Ok(serde_json::from_str(json.get()).ok())
}

/// Visits the elements of a list one by one.
fn for_each_element<'a>(
    list: &'a RawValue,
    visit: &mut dyn FnMut(&'a RawValue) -> Result<()>,
) -> Result<()> {
    struct Elements<'a, 'v> {
        visit: &'v mut dyn FnMut(&'a RawValue) -> Result<()>,
        outcome: Result<()>,
    }
    impl<'a> Visitor<'a> for &mut Elements<'a, '_> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
            while self.outcome.is_ok()
                && let Some(element) = list.next_element()?
            {
                self.outcome = (self.visit)(element);
            }
            Ok(())
        }
    }
    let mut elements = Elements { visit, outcome: Ok(()) };
    let read = list.deserialize_seq(&mut elements);
    elements.outcome.and_then(|()| read.map_err(|_| invalid("a list is expected", list)))
}

fn invalid(rule: &str, found: &RawValue) -> Error {
    Error::Invalid(format!("in the option \"filter\", {rule}, not {}", excerpt(found.get())))
}

/// Parses the test of one field: a value, a list of values, or an object of operators.
fn parse_field(
    definition: &Definition,
    name: &str,
    json: &RawValue,
    effort: &Effort<'_>,
) -> Result<Node> {
    let field = || match definition.value_field(name) {
        Err(_) if name.starts_with('$') => {
            Err(Error::unknown("operator", name, ["$and", "$or", "$not", "$keys"]))
        }
        field => field,
    };
    let Some(operators) = entries_of(json, effort)? else { return any_of(field()?, json, effort) };
    if operators.is_empty() && definition.substring_field(name).is_none() {
        field()?;
    }
    let (mut nodes, mut lows, mut highs) = (Vec::new(), Vec::new(), Vec::new());
    for (operator, json) in operators {
        let bound = || {
            let value = single_value(json).and_then(|json| Scalar::from_json(&json));
            value.ok_or_else(|| invalid(&format!("{operator} takes a number or a string"), json))
        };
        match operator.as_str() {
            "$eq" | "$in" => nodes.push(any_of(field()?, json, effort)?),
            "$ne" | "$nin" => nodes.push(any_of(field()?, json, effort)?.not()),
            "$gt" => lows.push(Excluded(bound()?)),
            "$gte" => lows.push(Included(bound()?)),
            "$lt" => highs.push(Excluded(bound()?)),
            "$lte" => highs.push(Included(bound()?)),
            "$prefix" | "$contains" | "$icontains" | "$regex" => {
                nodes.push(parse_text_test(definition, name, &operator, json)?);
                effort.spend(100 * json.get().len().min(limits::REGEX_BYTES))?;
            }
            _ if !operator.starts_with('$') && field().is_ok_and(|field| field.path.is_some()) => {
                return Err(Error::Invalid(format!(
                    "in the option \"filter\", the keys of a path have dots between them; write \
                     \"{}.{}\"",
                    excerpt(name),
                    excerpt(&operator)
                )));
            }
            _ => return Err(Error::unknown("operator", &operator, OPERATORS)),
        }
    }
    // A lower and an upper bound go together, so that one element of an array must meet both.
    while !lows.is_empty() || !highs.is_empty() {
        let (low, high) = (lows.pop().unwrap_or(Unbounded), highs.pop().unwrap_or(Unbounded));
        let spans = between(low.as_ref(), high.as_ref());
        nodes.push(ValueFilter::node(field()?, Values::Within(spans), false));
    }
    Ok(Node::all(nodes))
}

/// Parses an operator that looks at a field's characters.
fn parse_text_test(
    definition: &Definition,
    name: &str,
    operator: &str,
    json: &RawValue,
) -> Result<Node> {
    budget::claim(8 * json.get().len())?;
    let text = match single_value(json) {
        Some(Json::String(text)) => text,
        // A form or a driver may have turned digits into a number.
        Some(Json::Number(_)) => json.get().to_owned(),
        _ => return Err(invalid(&format!("{operator} takes a string"), json)),
    };
    let substrings = definition.substring_field(name);
    let substrings = substrings.map(|number| SubstringField { definition, number });
    match (operator, definition.value_field(name), substrings) {
        ("$prefix", Ok(field), _) => {
            Ok(ValueFilter::node(field, Values::Within(prefix::spans(text)), false))
        }
        ("$prefix", _, Some(field)) => field.starts_with(text),
        ("$prefix", Err(error), None) => Err(error),
        ("$contains", _, Some(field)) => field.contains(text),
        ("$icontains", _, Some(field)) => field.contains_in_any_case(&text),
        (_, _, Some(field)) => field.matches(&text),
        (_, Ok(ValueField { path: Some(_), .. }), None) => Err(Error::Invalid(format!(
            "{operator} needs a substring field, which the path \"{}\" is not; add one to the \
             index's fields, such as (doc->>'sku') AS sku substring",
            excerpt(name)
        ))),
        (_, _, None) => Err(Error::Invalid(format!(
            "{operator} needs a substring field, which \"{name}\" is not; add \"{name} substring\" \
             to the index's fields",
            name = excerpt(name)
        ))),
    }
}

/// Parses one value. Returns `None` for a list, an object, or a number out of range.
fn single_value(json: &RawValue) -> Option<Json> {
    if json.get().starts_with(['[', '{']) { None } else { serde_json::from_str(json.get()).ok() }
}

/// The rows that have a value, or any of a list of values.
fn any_of(field: ValueField, values: &RawValue, effort: &Effort<'_>) -> Result<Node> {
    let (mut list, mut takes_missing) = (ValueList::default(), false);
    let mut add = |text: &RawValue| {
        budget::claim(3 * text.get().len())?;
        let json = single_value(text).ok_or_else(|| {
            invalid("a list of values holds numbers, strings, booleans and null", text)
        })?;
        match Scalar::from_json(&json) {
            Some(value) => list.add(&value),
            None if field.path.is_some_and(|path| !path.is_document()) => takes_missing = true,
            None => list.add_null(),
        }
        // PostgreSQL's `->>` and CSV files spell booleans out, and so do forms.
        match &json {
            Json::Bool(flag) => list.add_text(&flag.to_string()),
            Json::String(text) if text == "true" => list.add_number("1"),
            Json::String(text) if text == "false" => list.add_number("0"),
            _ => {}
        }
        effort.spend(30)
    };
    if is_list(values) {
        for_each_element(values, &mut add)?;
    } else {
        add(values)?;
    }
    let listed = ValueFilter::node(field, Values::Listed(list), false);
    if !takes_missing {
        return Ok(listed);
    }
    // A document stores nothing for a path that it lacks, or that is null.
    let anything = Values::Within(vec![Span::Keys(Vec::new(), vec![TEXT + 1])]);
    Ok(Node::any(vec![listed, ValueFilter::node(field, anything, false).not()]))
}

/// A span for each kind of value that both bounds can be read as.
pub(super) fn between(low: Bound<&Scalar<'_>>, high: Bound<&Scalar<'_>>) -> Vec<Span> {
    let span = |kind: u8, key_of: &dyn Fn(&Scalar<'_>) -> Option<Vec<u8>>| {
        // No key goes on with this byte, so it sorts after all that start alike.
        let after = |value| key_of(value).map(|key| [&key[..], &[0xFF]].concat());
        let end = |bound, is_high: bool| match bound {
            Unbounded => Some(vec![kind + u8::from(is_high)]),
            Included(value) if is_high => after(value),
            Excluded(value) if !is_high => after(value),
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
    let dates = span(DATE, &|value| scalar::first_instant(value.text()).map(scalar::date_key));
    // Bounds that are strings compare with text by bytes, even if they are digits.
    let numerals = if texts.is_none() { numbers.clone() } else { None };
    let numerals =
        numerals.map(|keys| Span::Numerals(vec![TEXT, b'-']..vec![TEXT, b'9' + 1], keys));
    let typed = numbers.into_iter().chain(dates).map(|keys| Span::Keys(keys.start, keys.end));
    typed.chain(numerals).chain(texts).collect()
}
