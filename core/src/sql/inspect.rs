//! The functions that show what an index holds and how it is doing.

use std::collections::BTreeMap;

use super::Output;
use super::arguments::Arguments;
use crate::analysis::Word;
use crate::host::{Access, Host, Scope};
use crate::segment::Postings;
use crate::segment::keys::KeyReader;
use crate::segment::terms::{Term, failure};
use crate::store::tree::Union;
use crate::view::{View, distinct_keys};
use crate::{Error, Key, OpenIndex, Result, Value, verify};

/// Terms are read this many at a time.
const TERMS_AT_ONCE: usize = 1024;

pub(super) fn tokens(arguments: &Arguments<'_>) -> Result<Output> {
    let analyzer = arguments.open(Access::Read)?.index().analyzer;
    let text = arguments.text("text").unwrap_or_default().into_owned();
    let (mut tokens, mut word) = (Vec::new(), Word::default());
    analyzer.tokenize(&text, |token| tokens.push(token));
    Ok(Output::rows(tokens.into_iter().map(move |token| {
        analyzer.analyze(&text[token.start..token.end], &mut word);
        let numbers = [token.ordinal.into(), token.start as u64, token.end as u64];
        std::iter::once(word.term.clone().into()).chain(numbers.map(Value::from)).collect()
    })))
}

pub(super) fn terms(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let first = |segment: &crate::view::SegmentView| {
        segment.reader(index.host()).terms().lower_bound(failure::END)
    };
    let mut ordinals = Some(index.view()?.segments.iter().map(first).collect::<Result<Vec<_>>>()?);
    let pages = std::iter::from_fn(move || {
        let from = ordinals.take()?;
        Some(match page_of_terms(&index, &from, &mut ordinals) {
            Ok(rows) => rows.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    });
    Ok(Output::Rows(Box::new(pages.flatten())))
}

/// The terms from an ordinal in each segment. `next` gets where the next page starts, if any does.
fn page_of_terms(
    index: &OpenIndex,
    from: &[u32],
    next: &mut Option<Vec<u32>>,
) -> Result<Vec<Vec<Value<'static>>>> {
    let (segments, host) = (&index.view()?.segments, index.host());
    host.check_interrupt()?;
    let cursors = segments
        .iter()
        .zip(from)
        .map(|(segment, &ordinal)| segment.reader(host).terms().cursor(ordinal));
    let (mut union, mut rows, mut read) = (Union::new(cursors.collect()), Vec::new(), 0);
    while union.advance()? {
        if read == TERMS_AT_ONCE {
            *next = Some(union.resume_at());
            break;
        }
        let mut count = 0u64;
        for &at in &union.current {
            let term = Term::parse(union.cursors[at].shared_payload())?;
            count += u64::from(segments[at].holding(host, union.key(), &term)?);
        }
        rows.extend(
            (count > 0).then(|| vec![Value::Text(union.key().to_vec().into()), count.into()]),
        );
        read += 1;
    }
    Ok(rows)
}

pub(super) fn status(arguments: &Arguments<'_>) -> Result<Output> {
    let database = arguments.database;
    let names = match arguments.text("index") {
        Some(name) => vec![name.into_owned()],
        None => database.index_names()?,
    };
    let row = |name: &String| status_of(&database.open(name, Access::Read)?);
    Ok(Output::rows(names.iter().map(row).collect::<Result<Vec<_>>>()?))
}

fn status_of(open: &OpenIndex) -> Result<Vec<Value<'static>>> {
    let (index, host) = (open.index(), open.host());
    let figures = || -> Result<[Value<'static>; 6]> {
        let (view, stored) = (open.view()?, index.views.stored(index, host)?.manifest);
        let pending = distinct_keys(&host.entries(Scope::All, None, usize::MAX)?).len() as u64;
        let bytes: u64 = stored.files().map(|file| file.stored_bytes()).sum();
        // These would tell a restricted reader about other people's rows.
        let whole = |figure: u64| Value::from((!host.hides_rows()).then_some(figure));
        let failed = failed_rows(view, host)?.len() as u64;
        Ok([
            view.rows.into(),
            whole(pending),
            failed.into(),
            whole(stored.segments.len() as u64),
            whole(bytes),
            1.0.into(),
        ])
    };
    let (figures, problem) = match figures() {
        Ok(figures) => (figures, None),
        Err(error @ (Error::Damaged(_) | Error::Detached(_) | Error::Version { .. })) => {
            ([const { Value::Null }; 6], Some(error.to_string()))
        }
        Err(error) => return Err(error),
    };
    let definition = index.definition();
    let described = [
        host.name(),
        host.source_name(),
        definition.fields_text(),
        definition.options_json().to_string(),
    ];
    Ok(described.map(Value::from).into_iter().chain(figures).chain([problem.into()]).collect())
}

pub(super) fn failures(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let row = |(key, errors): (Key, Vec<String>)| {
        Ok(vec![key.to_text()?.into(), errors.join("; ").into(), 1u64.into()])
    };
    Ok(Output::Rows(Box::new(failed_rows(index.view()?, index.host())?.into_iter().map(row))))
}

/// The errors of each row that is not indexed in full.
pub(super) fn failed_rows(view: &View, host: &dyn Host) -> Result<BTreeMap<Key, Vec<String>>> {
    let mut failed = BTreeMap::<Key, Vec<String>>::new();
    for segment in view.segments.iter().filter(|segment| segment.segment.meta.parts.has_failures) {
        let reader = segment.reader(host);
        let (mut keys, mut terms) = (
            KeyReader::new(&reader),
            reader.terms().cursor(reader.terms().lower_bound(failure::MESSAGE)?),
        );
        while terms.advance()?
            && let Some(message) = terms.key().strip_prefix(failure::MESSAGE)
        {
            let mut postings = Postings::open(&reader, &Term::parse(terms.shared_payload())?)?;
            for block in 0..postings.blocks() {
                for &row in
                    postings.block(block)?.rows()?.iter().filter(|&&row| segment.is_live(row))
                {
                    failed
                        .entry(keys.key(row)?)
                        .or_default()
                        .push(String::from_utf8_lossy(message).into_owned());
                }
            }
        }
    }
    Ok(failed)
}

pub(super) fn verify(arguments: &Arguments<'_>) -> Result<Output> {
    let mut options = arguments.options()?;
    let limit = options.take_limit(1000)?;
    options.finish()?;
    let index = arguments.open(Access::Read)?;
    if index.host().hides_rows() {
        let message =
            "row-level security hides rows from this role; verify as one that sees them all";
        return Err(Error::Invalid(message.into()));
    }
    let problems = verify::problems(index.index(), index.host(), limit)?;
    Ok(Output::rows(
        problems.into_iter().map(|(problem, detail)| vec![problem.into(), detail.into()]),
    ))
}
