//! The languages of an index: its default, those of single fields, and a column that names each
//! row's own.

use std::borrow::Cow;

use serde::Deserialize;

use super::{Definition, Field, FieldKind, Table, fields, position_of, quote_name};
use crate::common::limits;
use crate::common::options::Options;
use crate::text::analysis::Language;
use crate::{Error, Result, Value};

/// The index option `language`.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum LanguageOption {
    Name(String),
    ByRow { column: String, default: Option<String> },
}

impl LanguageOption {
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let expected = r#"a language's name, or such as {"column": "lang", "default": "english"}"#;
        options.take("language", expected)
    }

    /// Returns the default language, and marks any column among `fields`. The column is a value
    /// field, which is added unless it is listed.
    pub fn apply(self, fields: &mut Vec<Field>, table: &Table) -> Result<Language> {
        let (column, default) = match self {
            Self::Name(name) => return Language::from_name(&name),
            Self::ByRow { column, default } => (column, default),
        };
        let column = table.column_in_json(&column).map_or(column.clone(), |own| own.name.clone());
        let is_value = |field: &Field| field.kind == FieldKind::Value && !field.has_paths();
        let names = fields.iter().map(|field| if is_value(field) { &*field.name } else { "" });
        let at = match position_of(names, &column).filter(|_| !column.is_empty()) {
            Some(at) => at,
            None if fields.len() == limits::FIELDS => {
                let limit = limits::FIELDS;
                return Err(Error::Limit(format!(
                    "an index takes {limit} fields, and its column of languages is one; list fewer"
                )));
            }
            None => {
                let name = quote_name(&table.column_in_json(&column)?.name);
                fields.extend(fields::parse(&format!("{name} value"), table)?);
                fields::check_names(fields, table)?;
                fields.len() - 1
            }
        };
        fields[at].names_language = true;
        Ok(default.as_deref().map(Language::from_name).transpose()?.unwrap_or_default())
    }
}

impl Definition {
    /// The place among all fields of the one that names each row's language.
    pub(crate) fn language_field(&self) -> Option<usize> {
        self.fields.iter().position(|field| field.names_language)
    }

    /// The language of a row with these fields, for the text fields that have none of their own.
    pub(crate) fn language_of_row(&self, fields: &[Result<Value<'_>, String>]) -> Language {
        self.named_by_row(fields, Language::from_name_or_tag).unwrap_or(self.language)
    }

    /// The tag by which the search option `language` finds a row with these fields.
    pub(crate) fn tag_of_row(&self, fields: &[Result<Value<'_>, String>]) -> Cow<'static, str> {
        self.named_by_row(fields, Language::tag_named_by).unwrap_or(self.language.tag().into())
    }

    fn named_by_row<T>(
        &self,
        fields: &[Result<Value<'_>, String>],
        read: fn(&str) -> Option<T>,
    ) -> Option<T> {
        read(&fields.get(self.language_field()?)?.as_ref().ok()?.to_text()?)
    }

    /// Each text field's own language, if it has one.
    pub(crate) fn field_languages(&self) -> impl Iterator<Item = Option<Language>> + Clone {
        let texts = self.fields.iter().filter(|field| matches!(field.kind, FieldKind::Text { .. }));
        texts.map(|field| field.language)
    }

    /// No row has its text in more languages than this.
    pub(crate) fn most_languages_of_row(&self) -> usize {
        let bit =
            |own: Option<Language>| 1u64 << own.map_or(Language::ALL.len(), |own| own as usize);
        self.field_languages().fold(0, |seen, own| seen | bit(own)).count_ones().max(1) as usize
    }

    /// Every language that a text can be in. Some may come twice.
    pub(crate) fn possible_languages(&self) -> impl Iterator<Item = Language> {
        let of_rows = if self.language_field().is_some() { Language::ALL } else { &[] };
        let of_fields = self.field_languages().map(|own| own.unwrap_or(self.language));
        of_fields.chain(of_rows.iter().copied())
    }

    /// Takes the option `language` of a search, or of a function on a text.
    /// Gives its language and, if a column names those of the rows, the tag of the rows that it means.
    pub(crate) fn take_language(
        &self,
        options: &mut Options,
    ) -> Result<(Option<Language>, Option<Cow<'static, str>>)> {
        let name = options.take::<String>("language", "a language's name or tag")?;
        // A form sends an empty text for a choice that was not made.
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else {
            return Ok((None, None));
        };
        if self.language_field().is_some() {
            let tag = match Language::tag_named_by(&name) {
                Some(tag) => tag,
                // A longer text is likelier a slip than what some row has.
                None if name.trim().len() > 3 => Language::from_name(&name)?.tag().into(),
                None => self.language.tag().into(),
            };
            return Ok((Language::from_name_or_tag(&tag).or(Some(self.language)), Some(tag)));
        }
        let language = Language::from_name(&name)?;
        if self.possible_languages().all(|own| own != language) {
            return Err(Error::Invalid(format!(
                "option \"language\" names {}, but no field of this index is in it; leave the option \
             out, or give a field that language",
                if language == Language::None { name.trim() } else { language.name() }
            )));
        }
        Ok((Some(language), None))
    }

    /// The option `language` that would create this index.
    pub(super) fn language_json(&self) -> serde_json::Value {
        match self.language_field() {
            Some(at) => {
                serde_json::json!({"column": self.fields[at].name, "default": self.language})
            }
            None => serde_json::json!(self.language),
        }
    }
}
