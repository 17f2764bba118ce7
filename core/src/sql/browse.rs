//! The functions that list values: completions and facets.

use super::arguments::Arguments;
use super::{Output, page};
use crate::host::Access;
use crate::reading::complete::Request;
use crate::reading::search::facets::FacetKind;
use crate::text::scalar;
use crate::{Key, Result, Value};

pub(super) fn facets(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let field = index.index().definition().value_field(&arguments.required("field")?)?;
    let mut options = arguments.options()?;
    let kind = FacetKind::take(&mut options)?;
    options.take_text("after");
    let search = index.reader().prepare(arguments.text("query").as_deref(), options)?;
    let mut counts = page::survey_facet(index.reader(), &search, field, &kind)?;
    let rows: Vec<_> = match kind {
        FacetKind::Buckets(buckets) => {
            let buckets = buckets.list(&counts.totals(), counts.has_other_kind)?;
            buckets.into_iter().map(|bucket| (bucket.from, bucket.count)).collect()
        }
        FacetKind::Values { limit, .. } => {
            counts.commonest(limit).into_iter().map(|(key, count)| (Some(key), count)).collect()
        }
        FacetKind::Summary => unreachable!("only a page takes \"stats\""),
    };
    let spell = |key: Vec<u8>| Value::Text(scalar::whole_spelling(&key).into_owned().into());
    Ok(Output::rows(
        rows.into_iter().map(move |(key, count)| vec![key.map(spell).into(), count.into()]),
    ))
}

pub(super) fn complete(arguments: &Arguments<'_>) -> Result<Output> {
    let (request, (indexes, _)) = (Request::new(arguments.options()?)?, arguments.open_all()?);
    request
        .check_fields(&indexes.iter().map(|index| index.reader().clone()).collect::<Vec<_>>())?;
    let Some(prefix) = arguments.text("prefix") else { return Ok(Output::rows([])) };
    let names: Vec<String> = indexes.iter().map(|index| index.host().name()).collect();
    let mut completions = Vec::new();
    for (index, name) in indexes.iter().zip(&names) {
        completions.extend(
            request.run(index.reader(), &prefix)?.into_iter().map(|completion| (completion, name)),
        );
    }
    completions.sort_by(|a, b| a.0.order().cmp(&b.0.order()));
    let rows = completions.into_iter().take(request.limit).map(|(completion, name)| {
        Ok(vec![
            completion.field.into(),
            Value::Text(completion.value.into()),
            completion.count.into(),
            Value::Text(json_array(&completion.keys)?.into()),
            name.clone().into(),
        ])
    });
    Ok(Output::rows(rows.collect::<Result<Vec<_>>>()?))
}

fn json_array(keys: &[Key]) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(64);
    json.push(b'[');
    for (at, key) in keys.iter().enumerate() {
        if at > 0 {
            json.push(b',');
        }
        let written = match key.as_integer() {
            Some(number) => serde_json::to_writer(&mut json, &number),
            None => serde_json::to_writer(&mut json, &key.to_json()?),
        };
        written.expect("JSON values can be written");
    }
    json.push(b']');
    Ok(json)
}
