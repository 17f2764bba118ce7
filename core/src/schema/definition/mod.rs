//! What an index covers and how: the arguments of `inlay_create`, checked against the table.

mod fields;
mod key;
mod languages;
mod name;
mod table;
mod tenant;
pub mod tokens;
mod values;
pub mod view;
mod watch;
mod watch_query;

use serde::{Deserialize, Serialize};

pub(crate) use key::{key_from_json, key_from_value, key_part};
use languages::LanguageOption;
pub use name::{quote_name, schema_and_name, split_name};
pub use table::{Column, ColumnType, NameCase, Table};
pub(crate) use values::ValueField;
pub use watch::Watch;

use crate::common::effort::Effort;
use crate::common::options::{Defaults, OneOrMany, Options};
use crate::text::analysis::Language;
pub use crate::text::visible::Markup;
use crate::text::visible::VisibleText;
use crate::{Error, Result, Value};

/// A host keeps this in its DDL, as JSON, so that it outlives a dump without data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// [`Table::name`] at creation.
    pub source: String,
    /// For a view, how each table behind it leads to keys. Empty for a table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watch: Vec<Watch>,
    #[serde(default)]
    pub maintenance: Maintenance,
    pub key: Vec<KeyColumn>,
    pub fields: Vec<Field>,
    /// That of the text for which neither its field nor its row names one.
    pub language: Language,
    #[serde(default)]
    pub detail: Detail,
    pub k1: f64,
    pub b: f64,
    /// The option `where`: SQL over the source's columns.
    pub condition: Option<String>,
    /// Search options that apply unless a query overrides them.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub defaults: Defaults,
    /// Present for a snapshot, which never changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Build>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Maintenance {
    /// Commits flush the queue.
    #[default]
    Auto,
    /// Only `inlay_work` does.
    Manual,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    #[default]
    Full,
    /// Which rows hold a word, and no more.
    Minimal,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyColumn {
    pub name: String,
    pub column_type: ColumnType,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The column's name, or the name given to the expression.
    pub name: String,
    /// SQL over the source's columns, in its parentheses.
    pub expression: Option<String>,
    pub kind: FieldKind,
    /// How a text field is written, if not as plain text. JSON makes a value field one of paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub markup: Option<Markup>,
    /// A text field's own language, which holds in every row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// Whether this is the value field that names each row's language.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_language: bool,
    /// Whether this is the value field that names each row's tenant.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_tenant: bool,
    /// Whether this is a snapshot's field whose column was not kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_out: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    Text { weight: f64 },
    Value,
    Substring,
    Vector { dimensions: usize },
}

/// Which build a snapshot is. It is part of the definition, so that telling takes no reading.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// An id that sorts by time.
    pub build: String,
    pub channel: String,
    /// When the source was read, in RFC 3339.
    pub created: String,
    /// How far the source had come by then.
    pub watermark: String,
}

impl Definition {
    pub(crate) fn new(table: &Table, fields: &str, mut options: Options) -> Result<Self> {
        let key = options.take::<OneOrMany<String>>("key", "a column or a list of columns")?;
        let language = LanguageOption::take(&mut options)?;
        let (k1, b) = take_bm25_parameters(&mut options)?;
        let condition = options.take::<String>("where", "a SQL condition, as a string")?;
        let defaults = options.take("defaults", "an object of search options")?;
        let watch = options.take("watch", "an object of tables, each with a column or a query")?;
        let maintenance = options.take("maintenance", "\"auto\" or \"manual\"")?;
        let detail = options.take("detail", "\"full\" or \"minimal\"")?;
        let tenant = options.take("tenant", "the name of a value field")?;
        options.finish()?;
        let key = table.key(key.map(OneOrMany::into_vec))?;
        let mut fields = fields::parse(fields, table)?;
        let language = language.map(|option| option.apply(&mut fields, table)).transpose()?;
        let definition = Self {
            source: table.name.clone(),
            watch: watch::parse(watch.unwrap_or_default(), table, &key)?,
            maintenance: maintenance.unwrap_or_default(),
            key,
            fields,
            language: language.unwrap_or_default(),
            detail: detail.unwrap_or_default(),
            k1: k1.unwrap_or(1.2),
            b: b.unwrap_or(0.75),
            condition: condition.as_deref().map(fields::enclose_condition).transpose()?,
            defaults: defaults.unwrap_or_default(),
            snapshot: None,
        };
        definition.with_tenant(tenant)
    }

    pub fn is_view(&self) -> bool {
        !self.watch.is_empty()
    }

    pub fn is_manual(&self) -> bool {
        self.maintenance == Maintenance::Manual
    }

    pub(crate) fn is_minimal(&self) -> bool {
        self.detail == Detail::Minimal
    }

    /// Fails on a minimal index, which keeps none of what `purpose` needs.
    pub(crate) fn require_full(&self, purpose: &str, needs: &str) -> Result<()> {
        if !self.is_minimal() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{purpose} needs {needs}, but this index has \"detail\": \"minimal\", and keeps only \
             which rows hold a word; do without, or build it with \"full\""
        )))
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| {
            Error::Invalid(format!(
                "the index's definition cannot be read ({error}); upgrade Inlay, \
                 or drop the index and create it again"
            ))
        })
    }

    /// The fields that the table function shows between the key and `_score`: each name once,
    /// less those of the key.
    pub fn shown_fields(&self) -> Vec<&Field> {
        let mut shown: Vec<&Field> = Vec::new();
        for field in &self.fields {
            let in_key = self.key.iter().any(|column| column.name == field.name);
            if !in_key && !field.is_left_out && shown.iter().all(|other| other.name != field.name) {
                shown.push(field);
            }
        }
        shown
    }

    /// The text fields' names and weights, in order.
    pub(crate) fn text_fields(&self) -> impl Iterator<Item = (&str, f64)> + Clone {
        self.fields.iter().filter_map(|field| match field.kind {
            FieldKind::Text { weight } => Some((field.name.as_str(), weight)),
            _ => None,
        })
    }

    /// A text field whose text cannot be read again.
    pub(crate) fn text_left_out(&self) -> Option<&Field> {
        self.fields.iter().find(|f| f.is_left_out && matches!(f.kind, FieldKind::Text { .. }))
    }

    /// The number of the text field called `name`, in any case if none is called exactly that.
    pub(crate) fn text_field(&self, name: &str) -> Option<u8> {
        position_of(self.text_fields().map(|field| field.0), name).map(|field| field as u8)
    }

    /// Takes the option `field` of a function that is given a text: the text field that it is from.
    pub(crate) fn take_text_field(&self, options: &mut Options) -> Result<Option<u8>> {
        let name = options.take::<String>("field", "the name of a text field")?;
        name.map(|name| self.require_text_field(&name)).transpose()
    }

    pub(crate) fn require_text_field(&self, name: &str) -> Result<u8> {
        let unknown = || Error::unknown("text field", name, self.text_fields().map(|f| f.0));
        self.text_field(name).ok_or_else(unknown)
    }

    /// How to read a text that a function is given: as the text field `field`. If that is not known,
    /// and the fields differ, it is the markup of the field that the text resembles most.
    pub(crate) fn markup_of(&self, field: Option<u8>, text: &str) -> Option<Markup> {
        let texts = self.fields.iter().filter(|field| matches!(field.kind, FieldKind::Text { .. }));
        let mut markups = texts.map(|field| field.markup);
        if let Some(field) = field {
            return markups.nth(field.into())?;
        }
        let first = markups.clone().next()?;
        if markups.clone().all(|markup| markup == first) {
            return first;
        }
        let has = |markup: &Option<Markup>| markups.clone().any(|own| own == *markup);
        // Markdown comes last, since it may hold HTML.
        let json = [Markup::JsonHtml, Markup::JsonMarkdown, Markup::Json];
        let kinds = json.into_iter().chain([Markup::Html, Markup::Markdown]);
        let resembled = kinds.filter(|&kind| has(&Some(kind))).find(|kind| kind.resembles(text));
        // A text without marks is Markdown too, unless a plain field may have it.
        resembled.or_else(|| [None, Some(Markup::Markdown)].into_iter().find(has)?)
    }

    /// The substring fields, each with its place among all the fields.
    pub(crate) fn substring_fields(&self) -> impl Iterator<Item = (usize, &Field)> + Clone {
        self.fields.iter().enumerate().filter(|(_, field)| field.kind == FieldKind::Substring)
    }

    /// The number of the substring field called `name`, found as by [`Definition::text_field`].
    pub(crate) fn substring_field(&self, name: &str) -> Option<u8> {
        let names = self.substring_fields().map(|(_, field)| field.name.as_str());
        position_of(names, name).map(|field| field as u8)
    }

    /// The vector fields' names and lengths, in order.
    pub(crate) fn vector_fields(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        self.fields.iter().filter_map(|field| match field.kind {
            FieldKind::Vector { dimensions } => Some((field.name.as_str(), dimensions)),
            _ => None,
        })
    }

    /// The number of the vector field called `name`, found as by [`Definition::text_field`].
    pub(crate) fn vector_field(&self, name: &str) -> Result<usize> {
        let names = self.vector_fields().map(|field| field.0);
        position_of(names.clone(), name).ok_or_else(|| Error::unknown("vector field", name, names))
    }

    pub(crate) fn weights(&self) -> Vec<f64> {
        self.text_fields().map(|(_, weight)| weight).collect()
    }

    /// The `fields` argument that would create these fields.
    pub(crate) fn fields_text(&self) -> String {
        self.fields.iter().map(fields::spell).collect::<Vec<_>>().join(", ")
    }

    /// The `options` argument that would create this index.
    pub(crate) fn options_json(&self) -> serde_json::Value {
        let key: Vec<&str> = self.key.iter().map(|column| column.name.as_str()).collect();
        let mut options = serde_json::json!({"key": key, "language": self.language_json(), "k1": self.k1, "b": self.b});
        if self.is_view() {
            options["watch"] = watch::spell(&self.watch);
        }
        if self.is_manual() {
            options["maintenance"] = serde_json::json!(self.maintenance);
        }
        if self.is_minimal() {
            options["detail"] = serde_json::json!(self.detail);
        }
        if let Some(at) = self.tenant_field() {
            options["tenant"] = self.fields[at].name.as_str().into();
        }
        if let Some(condition) = &self.condition {
            options["where"] = condition.as_str().into();
        }
        if !self.defaults.is_empty() {
            options["defaults"] = (*self.defaults).clone().into();
        }
        options
    }
}

impl Field {
    /// What a reader sees of this text field's value.
    pub(crate) fn visible_text<'v>(
        &self,
        value: &'v Value<'_>,
        effort: &Effort<'_>,
    ) -> Result<VisibleText<'v>> {
        VisibleText::new(self.markup, value.to_text().unwrap_or_default(), effort)
    }

    /// SQL that computes the field from a source row.
    pub fn sql(&self) -> String {
        let column = || if self.is_left_out { "NULL".to_owned() } else { quote_name(&self.name) };
        self.expression.clone().unwrap_or_else(column)
    }

    /// The error for what cannot be `done` with this field's rows.
    pub(crate) fn left_out(&self, done: &str) -> Error {
        Error::Invalid(format!(
            "rows cannot be {done}, since this snapshot leaves out the column \"{}\"; build one \
             with it in --columns",
            self.name
        ))
    }
}

pub(crate) fn position_of<'a>(
    mut names: impl Iterator<Item = &'a str> + Clone,
    name: &str,
) -> Option<usize> {
    let exact = names.clone().position(|other| other == name);
    exact.or_else(|| names.position(|other| other.to_lowercase() == name.to_lowercase()))
}

/// The options `k1` and `b`, which an index and a query share.
pub(crate) fn take_bm25_parameters(options: &mut Options) -> Result<(Option<f64>, Option<f64>)> {
    let k1 = options.take_if("k1", "a number from 0 to 1000", |k1| (0.0..=1000.0).contains(k1))?;
    let b = options.take_if("b", "a number from 0 to 1", |b| (0.0..=1.0).contains(b))?;
    Ok((k1, b))
}
