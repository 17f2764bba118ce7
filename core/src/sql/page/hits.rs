//! Reads the rows of a page's hits, and writes each as JSON.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde_json::value::RawValue;

use super::request::Request;
use super::writing::{self, Object, to_json};
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::remote::{IS_REMOTE, side_by_side};
use crate::host::{Bounds, Row};
use crate::reading::highlight::{Highlighter, Style};
use crate::reading::query::{SearchOptions, Statistics};
use crate::schema::definition::{Field, FieldKind, Markup, position_of};
use crate::sql::open_index::OpenIndex;
use crate::{Error, Key, Result, Value};

/// What the hits of one index show.
pub(super) struct Columns<'a> {
    index: &'a OpenIndex,
    query: &'a str,
    /// The index's name, if hits carry it.
    pub name: Option<String>,
    /// Positions among the definition's fields.
    fields: Vec<usize>,
    /// The source's columns that are not indexed.
    others: Vec<String>,
    /// The position of each field to mark, and its number among the text fields.
    marked: Vec<(usize, u8, &'a Style)>,
}

/// What has been read of one row.
#[derive(Default)]
struct Read {
    columns: Object,
    marked: Object,
}

impl<'a> Columns<'a> {
    /// Each name in the request must be known to at least one of the indexes.
    pub fn of_each(
        indexes: &'a [OpenIndex],
        request: &'a Request<'a>,
        is_list: bool,
    ) -> Result<Vec<Self>> {
        let start = |index: &'a OpenIndex| Self {
            index,
            query: request.query,
            name: is_list.then(|| index.host().name()),
            fields: Vec::new(),
            others: Vec::new(),
            marked: Vec::new(),
        };
        let mut all: Vec<Self> = indexes.iter().map(start).collect();
        let mut add = |add: &dyn Fn(&mut Self) -> Result<()>| {
            let outcomes: Vec<_> = all.iter_mut().map(add).collect();
            let is_known = outcomes.iter().any(Result::is_ok);
            outcomes
                .into_iter()
                .filter(|own| !is_known || !matches!(own, Err(Error::Invalid(_))))
                .collect::<Result<()>>()
        };
        match &request.columns {
            None => add(&|own| own.add_column("*"))?,
            Some(names) => {
                names.iter().try_for_each(|name| add(&|own| own.add_column(name.trim())))?
            }
        }
        for (name, style) in &request.marked {
            add(&|own| own.add_marked(name, style))?;
        }
        Ok(all)
    }

    /// `*` stands for all fields but the vectors.
    fn add_column(&mut self, name: &str) -> Result<()> {
        let definition = self.index.index().definition();
        let (shown, key) =
            (definition.shown_fields(), definition.key.iter().map(|column| column.name.as_str()));
        let own = key.clone().chain(shown.iter().map(|field| field.name.as_str()));
        let wanted: Vec<&Field> = match position_of(own.clone(), name) {
            Some(at) => Vec::from_iter(at.checked_sub(key.len()).map(|at| shown[at])),
            None if name == "_score" => Vec::new(),
            None if name == "*" => shown
                .iter()
                .copied()
                .filter(|own| !matches!(own.kind, FieldKind::Vector { .. }))
                .collect(),
            None => {
                let columns = self.index.host().columns()?;
                let others = columns.iter().map(|column| column.name.as_str());
                let unknown = || {
                    Error::unknown("column", name, BTreeSet::from_iter(own.chain(others.clone())))
                };
                let name = &columns[position_of(others.clone(), name).ok_or_else(unknown)?].name;
                self.others.extend((!self.others.contains(name)).then(|| name.clone()));
                Vec::new()
            }
        };
        for at in wanted
            .into_iter()
            .filter_map(|field| definition.fields.iter().position(|own| own == field))
        {
            self.fields.extend((!self.fields.contains(&at)).then_some(at));
        }
        Ok(())
    }

    fn add_marked(&mut self, name: &str, style: &'a Style) -> Result<()> {
        let definition = self.index.index().definition();
        let number = definition.require_text_field(name)?;
        let mut texts = definition
            .fields
            .iter()
            .enumerate()
            .filter(|(_, own)| matches!(own.kind, FieldKind::Text { .. }));
        let (at, field) = texts.nth(number.into()).expect("the field was just found");
        if field.is_left_out {
            return Err(field.left_out("highlighted"));
        }
        self.marked
            .extend(self.marked.iter().all(|own| own.0 != at).then_some((at, number, style)));
        Ok(())
    }

    /// What this shard adds to the statistics that choose snippets.
    pub fn statistics(&self, options: &SearchOptions) -> Result<Option<Statistics>> {
        let Some(&(_, _, style)) = self.marked.first() else { return Ok(None) };
        let reader = self.index.reader();
        Highlighter::with_style(reader, (self.query, options.clone()), None, style.clone())?
            .statistics(reader)
            .map(Some)
    }

    /// The JSON of each hit. It is `None` for a row that the statement under way has just removed.
    pub fn show(
        &self,
        hits: &[(Key, f64)],
        options: &SearchOptions,
    ) -> Result<Vec<Option<String>>> {
        let keys: Vec<Key> = hits.iter().map(|hit| hit.0.clone()).collect();
        let (mut rows, definition) = (self.read(&keys, options)?, self.index.index().definition());
        let show = |(key, score): &(Key, f64)| {
            let Some(Read { columns, marked }) = rows.remove(key) else { return Ok(None) };
            let mut hit = Object::default();
            for (column, part) in definition.key.iter().zip(key.parts()?) {
                hit.add_json(&column.name, writing::value(&part));
            }
            self.name.iter().for_each(|name| _ = hit.add("_index", name));
            hit.add("_score", score).append(columns);
            if !self.marked.is_empty() {
                hit.add("_marked", &marked);
            }
            Ok(Some(Box::<str>::from(to_json(&hit)).into()))
        };
        hits.iter().map(show).collect()
    }

    fn read(&self, keys: &[Key], options: &SearchOptions) -> Result<HashMap<Key, Read>> {
        let (host, reader) = (self.index.host(), self.index.reader());
        let (effort, mut rows) = (Effort::new(host), HashMap::new());
        if keys.is_empty() || (self.fields.is_empty() && self.marked.is_empty()) {
            rows.extend(keys.iter().map(|key| (key.clone(), Read::default())));
        } else {
            let highlighter = |&(_, field, style): &(usize, u8, &Style)| {
                Highlighter::with_style(
                    reader,
                    (self.query, options.clone()),
                    Some(field),
                    style.clone(),
                )
            };
            let highlighters = self.marked.iter().map(highlighter).collect::<Result<Vec<_>>>()?;
            side_by_side(keys.chunks(if IS_REMOTE { 1 } else { keys.len() }), |keys| {
                host.fetch(keys, &mut |row| {
                    budget::claim(8 * row.bytes())?;
                    rows.insert(row.key.clone(), self.read_fields(&row, &highlighters)?);
                    effort.spend(100 + row.bytes() / 4)
                })
            })?;
        }
        let names: Vec<&str> = self.others.iter().map(String::as_str).collect();
        side_by_side(rows.iter_mut().filter(|_| !names.is_empty()), |(key, read)| {
            let mut found = Vec::new();
            host.select(Bounds::only(key), &names, &mut |_, values| {
                budget::claim(8 * values.iter().map(Value::bytes).sum::<usize>())?;
                found.push(Vec::from_iter(values.iter().map(writing::value)));
                effort.spend(1000)
            })?;
            if found.len() > 1 {
                return Err(Error::Invalid(format!(
                    "the view has several rows with the key {}, so its other columns are ambiguous; \
                     move the option \"where\" into the view, or ask only for indexed columns",
                    key.to_json()?
                )));
            }
            names
                .iter()
                .zip(found.into_iter().flatten())
                .for_each(|(name, json)| _ = read.columns.add_json(name, json));
            Ok(())
        })?;
        Ok(rows)
    }

    fn read_fields(&self, row: &Row<'_>, highlighters: &[Highlighter]) -> Result<Read> {
        let (reader, mut read) = (self.index.reader(), Read::default());
        // A field that fails shows as NULL here, and with its error in inlay_failures.
        let value = |at: usize| {
            row.fields.get(at).and_then(|own| own.as_ref().ok()).unwrap_or(&Value::Null)
        };
        let fields = &reader.definition().fields;
        for &at in &self.fields {
            let mut same = fields.iter().filter(|other| other.name == fields[at].name);
            let json = same.find_map(|field| as_json(field, value(at)));
            read.columns
                .add_json(&fields[at].name, json.unwrap_or_else(|| writing::value(value(at))));
        }
        for (&(at, ..), highlighter) in self.marked.iter().zip(highlighters) {
            let text = value(at).to_text().map(|text| highlighter.show(reader, &text));
            read.marked.add(&fields[at].name, &text.transpose()?);
        }
        Ok(read)
    }
}

/// A text that the index reads as JSON. SQLite has it as text where PostgreSQL has an array or `jsonb`.
fn as_json(field: &Field, value: &Value<'_>) -> Option<Box<RawValue>> {
    let Value::Text(text) = value else { return None };
    let is_array = matches!(field.kind, FieldKind::Value | FieldKind::Vector { .. })
        && text.trim_ascii_start().starts_with(b"[");
    let is_json = is_array
        || matches!(field.markup, Some(Markup::Json | Markup::JsonHtml | Markup::JsonMarkdown));
    is_json.then(|| serde_json::from_slice(text).ok())?
}
