//! The `fields` argument: `title^3, body html, (meta->>'project') AS project value, * value,
//! doc json value, sku substring, embedding vector(384)`.

use std::mem::discriminant;

use super::name::take_name;
use super::{ColumnType, Field, FieldKind, Markup, NameCase, Table, quote_name};
use crate::common::limits;
use crate::common::options::excerpt;
use crate::text::analysis::Language;
use crate::{Error, Result};

/// The table function's own columns.
const RESERVED_NAMES: [&str; 3] = ["_score", "_query", "_options"];

pub(super) fn parse(text: &str, table: &Table) -> Result<Vec<Field>> {
    // Each field, and whether `*` brought it: a field spelled out overrides the star's.
    let mut fields: Vec<(Field, bool)> = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let from_star = rest.starts_with('*');
        for field in take_item(&mut rest, table)? {
            let same = |(other, _): &&mut (Field, bool)| {
                other.name == field.name && discriminant(&other.kind) == discriminant(&field.kind)
            };
            match fields.iter_mut().find(same) {
                None => fields.push((field, from_star)),
                Some(_) if from_star => {}
                Some(starred @ (_, true)) => *starred = (field, false),
                Some(_) => return Err(invalid(&field.name, "appears twice; list it once")),
            }
            if fields.len() > limits::FIELDS {
                let limit = limits::FIELDS;
                return Err(Error::Limit(format!("an index takes {limit} fields; list fewer")));
            }
        }
    }
    // A vector kept as JSON is in a text column, but is no text for `*` to index.
    let vectors = fields.iter().filter(|(field, _)| matches!(field.kind, FieldKind::Vector { .. }));
    let vectors: Vec<String> = vectors.map(|(field, _)| field.name.clone()).collect();
    fields.retain(|(field, from_star)| {
        !from_star
            || !vectors.contains(&field.name)
            || matches!(field.kind, FieldKind::Vector { .. })
    });
    let fields: Vec<Field> = fields.into_iter().map(|(field, _)| field).collect();
    check_names(&fields, table)?;
    Ok(fields)
}

/// The inverse of [`parse`] for one field.
pub(super) fn spell(field: &Field) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let name =
        if field.name.chars().all(is_plain) { field.name.clone() } else { quote_name(&field.name) };
    let expression = field.expression.as_ref().map(|sql| format!("{sql} AS ")).unwrap_or_default();
    let markup = field.markup.map(|markup| format!(" {}", markup.name())).unwrap_or_default();
    let language = field.language.map(|own| format!(" {}", own.name())).unwrap_or_default();
    match field.kind {
        FieldKind::Text { weight: 1.0 } => format!("{expression}{name}{markup}{language}"),
        FieldKind::Text { weight } => format!("{expression}{name}^{weight}{markup}{language}"),
        FieldKind::Value => format!("{expression}{name}{markup} value"),
        FieldKind::Substring => format!("{expression}{name} substring"),
        FieldKind::Vector { dimensions } => format!("{expression}{name} vector({dimensions})"),
    }
}

/// Puts a condition in parentheses that it cannot close itself.
pub(super) fn enclose_condition(condition: &str) -> Result<String> {
    let is_enclosed = |sql: &str| take_expression(&mut &*sql).is_some_and(|all| all == sql);
    [condition.trim().to_owned(), format!("({})", condition.trim())]
        .into_iter()
        .find(|sql| is_enclosed(sql))
        .ok_or_else(|| {
            Error::Invalid(format!(
                "option \"where\" must be one SQL condition with no comment, and with its quotes \
                 and parentheses closed, not {}",
                excerpt(condition)
            ))
        })
}

fn take_item(rest: &mut &str, table: &Table) -> Result<Vec<Field>> {
    let item = *rest;
    let malformed = || {
        Error::Invalid(format!(
            "cannot read the fields at \"{}\"; write a list such as title^3, body html, titel german, tags value, \
             embedding vector(384), (lower(city)) AS town, with double quotes around a name that has spaces",
            excerpt(item)
        ))
    };
    let mut names = Vec::new();
    let (mut expression, mut is_json) = (None, false);
    if let Some(after) = rest.strip_prefix('*') {
        *rest = after;
        let text_columns = table
            .columns
            .iter()
            .filter(|c| matches!(c.column_type, ColumnType::Text | ColumnType::Untyped));
        names.extend(text_columns.map(|column| column.name.clone()));
    } else if rest.starts_with('(') {
        expression = Some(take_expression(rest).ok_or_else(malformed)?.to_owned());
        take_keyword(rest, "as").ok_or_else(malformed)?;
        let (name, quoted) = take_name(rest).ok_or_else(malformed)?;
        let folds = !quoted && table.name_case == NameCase::FoldedUnlessQuoted;
        names.push(if folds { name.to_ascii_lowercase() } else { name });
    } else {
        let (name, quoted) = take_name(rest).ok_or_else(malformed)?;
        // Such as a JSON array, `title:3`, or a call without its own parentheses.
        let is_other_syntax = rest.starts_with('(') || name.contains(['{', ':', ';', '"', '\'']);
        let column = table.column(&name, quoted);
        let column = column.map_err(|error| if is_other_syntax { malformed() } else { error })?;
        names.push(column.name.clone());
        is_json = column.column_type == ColumnType::Json;
    }
    let has_paths = take_keywords(rest, ["json", "value"]).is_some();
    let kind = if has_paths { FieldKind::Value } else { take_kind(rest)? };
    let is_text = matches!(kind, FieldKind::Text { .. });
    // The language may stand on either side of the markup.
    let language = if is_text { take_language(rest, table, &names)? } else { None };
    let markup = match kind {
        FieldKind::Value if has_paths => Some(Markup::Json),
        FieldKind::Text { .. } => take_markup(rest, is_json),
        _ => None,
    };
    let language = match language {
        None if is_text => take_language(rest, table, &names)?,
        given => given,
    };
    *rest = match rest.trim_start() {
        "" => "",
        more => more.strip_prefix(',').ok_or_else(malformed)?.trim_start(),
    };
    let field = |name| Field {
        name,
        expression: expression.clone(),
        kind,
        markup,
        language,
        names_language: false,
        names_tenant: false,
        is_left_out: false,
    };
    Ok(names.into_iter().map(field).collect())
}

fn take_kind(rest: &mut &str) -> Result<FieldKind> {
    if take_keyword(rest, "value").is_some() {
        return Ok(FieldKind::Value);
    }
    if take_keyword(rest, "substring").is_some() {
        return Ok(FieldKind::Substring);
    }
    if take_keyword(rest, "vector").is_some() {
        return take_dimensions(rest).map(|dimensions| FieldKind::Vector { dimensions });
    }
    let Some(after) = rest.trim_start().strip_prefix('^').map(str::trim_start) else {
        return Ok(FieldKind::Text { weight: 1.0 });
    };
    let (number, after) =
        after.split_at(after.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(after.len()));
    *rest = after;
    match number.parse() {
        Ok(weight) if (0.001..=1e6).contains(&weight) => Ok(FieldKind::Text { weight }),
        _ => Err(Error::Invalid(format!(
            "a field's weight must be a number from 0.001 to 1000000, not \"{}\"",
            excerpt(number)
        ))),
    }
}

/// `is_json` says that the column is JSON whether or not the field says so.
fn take_markup(rest: &mut &str, is_json: bool) -> Option<Markup> {
    let mut take = |markup: &Markup| take_keyword(rest, markup.name()).is_some();
    let is_json = take(&Markup::Json) || is_json;
    let of_text = [Markup::Html, Markup::Markdown].into_iter().find(take);
    if is_json { Some(of_text.map_or(Markup::Json, Markup::within_json)) } else { of_text }
}

/// Takes the name or the tag of a language. `names` are those of the fields that it is for.
fn take_language(rest: &mut &str, table: &Table, names: &[String]) -> Result<Option<Language>> {
    let mut after = rest.trim_start();
    let Some((word, false)) = take_name(&mut after) else { return Ok(None) };
    let Ok(language) = Language::from_name(&word) else { return Ok(None) };
    // In `title id`, a missing comma is likelier than Indonesian.
    if let Ok(column) = table.column(&word, false)
        && !names.contains(&column.name)
        && !word.eq_ignore_ascii_case(language.name())
    {
        return Err(Error::Invalid(format!(
            "in the fields, \"{word}\" is both a column and a language's tag; put a comma before the \
             column, or write the language as {}",
            language.name()
        )));
    }
    *rest = after.trim_start();
    Ok(Some(language))
}

fn take_dimensions(rest: &mut &str) -> Result<usize> {
    let given = rest.strip_prefix('(').and_then(|inner| inner.split_once(')'));
    match given.map(|(number, after)| (number.trim().parse(), after)) {
        Some((Ok(dimensions @ 1..=limits::DIMENSIONS), after)) => {
            *rest = after;
            Ok(dimensions)
        }
        _ => Err(Error::Invalid(format!(
            "a vector field needs its length, from 1 to {}, as in vector(384), not \"vector{}\"",
            limits::DIMENSIONS,
            excerpt(rest.split(',').next().unwrap_or_default())
        ))),
    }
}

fn take_keyword(rest: &mut &str, keyword: &str) -> Option<()> {
    let mut after = rest.trim_start();
    let (word, quoted) = take_name(&mut after)?;
    (!quoted && word.eq_ignore_ascii_case(keyword)).then(|| *rest = after.trim_start())
}

/// Takes both keywords, or neither.
fn take_keywords(rest: &mut &str, [first, second]: [&str; 2]) -> Option<()> {
    let mut after = *rest;
    take_keyword(&mut after, first)?;
    take_keyword(&mut after, second).map(|()| *rest = after)
}

/// Takes `(…)` off the front of `rest`. Comments and semicolons could hide its end, so they are
/// refused; the host parses what is inside.
fn take_expression<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = Some(*rest).filter(|text| text.starts_with('('))?;
    let mut depth = 0usize;
    let mut quote = None;
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) => quote = (c != open).then_some(open),
            (None, '\'' | '"' | '`') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') if depth == 1 => {
                *rest = &text[at + 1..];
                return Some(&text[..=at]);
            }
            (None, ')') => depth -= 1,
            (None, _) if [";", "--", "/*"].iter().any(|s| text[at..].starts_with(s)) => break,
            (None, _) => {}
        }
    }
    None
}

pub(super) fn check_names(fields: &[Field], table: &Table) -> Result<()> {
    if fields.is_empty() {
        return Err(Error::Invalid(format!(
            "there is no field to index; list columns of {}, such as 'title^3, body'",
            table.name
        )));
    }
    for field in fields {
        if RESERVED_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&field.name)) {
            return Err(invalid(&field.name, "has a reserved name; write (column) AS other_name"));
        }
        let differs =
            |other: &Field| other.name == field.name && other.expression != field.expression;
        let hides_key = field.expression.is_some()
            && table
                .unique_keys
                .iter()
                .flatten()
                .any(|name| name.eq_ignore_ascii_case(&field.name));
        if hides_key || fields.iter().any(differs) {
            return Err(invalid(&field.name, "names two things; give the expression another name"));
        }
    }
    Ok(())
}

fn invalid(field: &str, problem: &str) -> Error {
    Error::Invalid(format!("field \"{field}\" {problem}"))
}
