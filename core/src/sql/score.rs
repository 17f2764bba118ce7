//! The functions that count and score a query's matches.

use serde_json::json;

use super::Output;
use super::arguments::Arguments;
use crate::host::Access;
use crate::passage::Passage;
use crate::query::{Fields, Pattern};
use crate::{Result, Value};

pub(super) fn count(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let search = index.prepare(arguments.text("query").as_deref(), arguments.options()?)?;
    Ok(search.count(index.host())?.into())
}

pub(super) fn score(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let Some(key) = arguments.key(&index)? else { return Ok(Value::Null.into()) };
    Ok(index
        .score(arguments.text("query").as_deref(), arguments.text("options").as_deref(), &key)?
        .into())
}

/// Scores a text as the one field of a row: with that field's weight, or 1 if there are several.
pub(super) fn bm25(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let prepared = index.prepare_for_rows(
        arguments.text("query").as_deref(),
        arguments.text("options").as_deref(),
    )?;
    let (search, Some(text)) = (&prepared.search, arguments.text("text")) else {
        return Ok(Value::Null.into());
    };
    let (passage, scorer) =
        (Passage::new(&index.index().analyzer, &search.query, &text)?, &search.scorer);
    let weight = if let [only] = scorer.weights[..] { only } else { scorer.scale };
    let norm = scorer.norm(weight * f64::from(passage.words()));
    let share = |summand: &crate::search::Summand| {
        let tf = passage.count(summand.pattern) as f32 * weight as f32;
        summand.scorer.at_ratio(if tf > 0.0 && summand.scorer.is_constant() {
            0.0
        } else {
            norm / tf
        })
    };
    Ok(search.summands.iter().map(share).fold(0.0, |sum, share| sum + share).into())
}

pub(super) fn explain(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let search = index.prepare(arguments.text("query").as_deref(), arguments.options()?)?;
    let Some(key) = arguments.key(&index)? else { return Ok(Value::Null.into()) };
    let Some(id) = index.locate(&key)? else { return Ok(Value::Null.into()) };
    let (matches, shares) = search.examine(index.host(), id)?;
    let (scorer, definition) = (&search.scorer, index.index().definition());
    let weighted = |lengths: &[u64]| {
        lengths.iter().zip(&scorer.weights).map(|(&n, weight)| n as f64 * weight).sum::<f64>()
            / scorer.scale
    };
    let mut scores = vec![0.0; search.query.scored.len()];
    search
        .summands
        .iter()
        .zip(&shares)
        .for_each(|(summand, share)| scores[summand.scored] += share.1);
    let term = |(at, scored): (usize, &crate::query::Scored)| {
        let df = search.summands[at].df;
        let mut term = json!({
            "term": describe(&search.query.patterns[scored.pattern]),
            "tf": f64::from(shares[at].0) / scorer.scale,
            "df": df,
            "idf": scorer.idf(df),
            "score": scores[at],
        });
        if scored.fields != Fields::ALL {
            let fields = (0..=u8::MAX)
                .zip(definition.text_fields())
                .filter(|(field, _)| scored.fields.contains(*field));
            term["fields"] = fields.map(|(_, (name, _))| name).collect();
        }
        term
    };
    let explanation = json!({
        "key": key.to_json()?,
        "matches": matches,
        "score": matches.then(|| scores.iter().fold(0.0, |sum, score| sum + score)),
        "rows": search.view.rows,
        "length": weighted(&search.view.segments[id.segment].reader(index.host()).lengths_of(&[id.row])?),
        "average_length": weighted(&search.view.lengths) / search.view.rows as f64,
        "terms": search.query.scored.iter().enumerate().map(term).collect::<Vec<_>>(),
    });
    Ok(explanation.to_string().into())
}

/// A pattern as a query would spell it.
fn describe(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Term(term) => term.clone(),
        Pattern::Words { folded, is_prefix, typos, .. } => {
            let typos = if *typos > 0 { format!("~{typos}") } else { String::new() };
            format!("{folded}{}{typos}", if *is_prefix { "*" } else { "" })
        }
        Pattern::OneOf(members) => {
            let words = |member: &crate::query::Sequence| {
                member.iter().map(|part| part.1.as_str()).collect::<Vec<_>>().join(" ")
            };
            members.iter().map(words).collect::<Vec<_>>().join(" | ")
        }
    }
}
