//! Finds what a name in a filter, a sort or a facet stands for: a value field, or a path of one.

use super::{Definition, Field, FieldKind, Markup, position_of};
use crate::common::options::excerpt;
use crate::text::json::Tokens;
use crate::text::scalar::paths::{self, Path};
use crate::text::scalar::{self, Scalar};
use crate::{Error, Result, Value};

/// A value field, or one path of a `json value` field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ValueField {
    /// Its number among the value fields.
    pub number: usize,
    pub path: Option<Path>,
}

impl ValueField {
    /// All that a field stores.
    pub fn whole(number: usize) -> Self {
        Self { number, path: None }
    }
}

impl Definition {
    /// The value fields, those of JSON among them, in the order of their numbers.
    pub(crate) fn value_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.fields.iter().filter(|field| field.kind == FieldKind::Value)
    }

    /// The value field called `name`, found as by [`Definition::text_field`]. Failing that, it is a
    /// path of the JSON one with the longest name that comes before a dot.
    pub(crate) fn value_field(&self, name: &str) -> Result<ValueField> {
        let names = self.value_fields().map(|field| field.name.as_str());
        let find = |name: &str| {
            let number = position_of(names.clone(), name)?;
            let path = self.value_fields().nth(number)?.has_paths().then(Path::default);
            Some(ValueField { number, path })
        };
        let at_path = || {
            let most_dots = names.clone().map(|name| name.matches('.').count()).max()?;
            let ends = name.match_indices('.').take(most_dots + 1);
            let found = ends.filter_map(|(end, _)| {
                let field = find(&name[..end])?;
                Some(ValueField { path: Some(field.path?.join(&name[end + 1..])), ..field })
            });
            found.last()
        };
        find(name).or_else(at_path).ok_or_else(|| self.no_value_field(name))
    }

    fn no_value_field(&self, name: &str) -> Error {
        if self.vector_field(name).is_ok() {
            return Error::Invalid(format!(
                "\"{name}\" is a vector field, which only ranks; use the option \"vector\""
            ));
        }
        let names = self.fields.iter().map(|field| field.name.as_str());
        let is_known = |name| position_of(names.clone(), name).is_some();
        let (shown, first) = (excerpt(name), name.split('.').next().unwrap_or(name));
        if !is_known(name) && is_known(first) {
            return Error::Invalid(format!(
                "\"{shown}\" is not a value field; for the paths of JSON, list \"{first} json \
                 value\" in the index's fields"
            ));
        }
        let is_key =
            position_of(self.key.iter().map(|column| column.name.as_str()), name).is_some();
        if !is_known(name) && !is_key && self.value_fields().next().is_some() {
            return Error::unknown("value field", name, self.value_fields().map(|f| &f.name));
        }
        Error::Invalid(format!(
            "\"{shown}\" is not a value field; add \"{shown} value\" to the index's fields"
        ))
    }
}

impl Field {
    /// Whether it is a `json value` field, whose values are those within the column's.
    pub fn has_paths(&self) -> bool {
        self.kind == FieldKind::Value && self.markup == Some(Markup::Json)
    }

    /// Visits what this value field holds in one row, at any path.
    pub(crate) fn for_each_scalar(&self, value: &Value<'_>, visit: &mut dyn FnMut(Scalar<'_>)) {
        if !self.has_paths() {
            scalar::for_each(value, visit);
        } else if let Ok(tokens) = Tokens::new(&value.to_text().unwrap_or_default()) {
            // The visitor never fails.
            _ = paths::for_each(tokens, &mut |_, scalar| {
                scalar.into_iter().for_each(&mut *visit);
                Ok(())
            });
        }
    }
}
