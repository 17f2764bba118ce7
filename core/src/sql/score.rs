//! The functions that count and score a query's matches.

use std::rc::Rc;

use super::Output;
use super::arguments::Arguments;
use crate::common::effort::Effort;
use crate::host::Access;
use crate::reading::highlight::Finder;
use crate::reading::search::Search;
use crate::text::visible::VisibleText;
use crate::{Result, Value};

pub(super) fn count(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let search =
        index.reader().prepare(arguments.text("query").as_deref(), arguments.options()?)?;
    Ok(search.count(index.host())?.into())
}

pub(super) fn score(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let Some(key) = arguments.key(&index)? else { return Ok(Value::Null.into()) };
    Ok(index
        .score([arguments.text("query").as_deref(), arguments.text("options").as_deref()], &key)?
        .into())
}

/// Scores a text as the one field of a row: with that field's weight, or 1 if there are several.
pub(super) fn bm25(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    index.index().definition().require_full("inlay_bm25", "the lengths of rows")?;
    let (query, options, reader) =
        (arguments.text("query"), arguments.text("options"), index.reader());
    let make = || {
        let mut options = arguments.options()?;
        let field = reader.definition().take_text_field(&mut options)?;
        let mut options = reader.search_options(options)?;
        options.is_natural = false;
        let mut queries = reader.queries(query.as_deref().unwrap_or_default(), &options)?;
        let analyzer = reader.schema()?.analyzer_of_text(field, options.language);
        let finder = Finder::new([analyzer].into_iter().collect(), &queries[0]);
        Ok((reader.start(queries.remove(0), &options)?, finder, field))
    };
    let searcher = reader.searcher()?;
    let is_current = |(kept, ..): &(Search, Finder, _)| Rc::ptr_eq(&kept.searcher, searcher);
    let prepared = index.caches().text_scores.get_or_make(
        [query.as_deref(), options.as_deref()],
        is_current,
        make,
    )?;
    let Some(text) = arguments.text("text") else {
        return Ok(Value::Null.into());
    };
    let ((search, finder, field), effort) = (&*prepared, Effort::new(index.host()));
    let text = VisibleText::new(reader.definition().markup_of(*field, &text), text, &effort)?.text;
    Ok(finder.score(search, &text, &effort)?.into())
}

pub(super) fn explain(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let scores = index
        .row_scores([arguments.text("query").as_deref(), arguments.text("options").as_deref()])?;
    let Some(key) = arguments.key(&index)? else { return Ok(Value::Null.into()) };
    let Some(id) = index.reader().locate(&key)? else { return Ok(Value::Null.into()) };
    let mut facts = scores.search.explain(index.host(), id)?;
    facts.insert("key".into(), key.to_json()?);
    Ok(serde_json::Value::Object(facts).to_string().into())
}

pub(super) fn statistics(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let search =
        index.reader().prepare(arguments.text("query").as_deref(), arguments.options()?)?;
    Ok(serde_json::json!(search.statistics(index.host())?).to_string().into())
}
