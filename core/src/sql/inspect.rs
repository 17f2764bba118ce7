//! The functions that show what an index holds.

use super::Output;
use super::arguments::Arguments;
use crate::common::effort::Effort;
use crate::host::Access;
use crate::sql::open_index::OpenIndex;
use crate::sql::verify;
use crate::storage::file::tree::Union;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::terms::{FIRST_WORD, Term};
use crate::storage::segment::words::spelling;
use crate::text::analysis::Word;
use crate::text::visible::VisibleText;
use crate::{Error, Result, Value};

/// Terms are read this many at a time.
const TERMS_AT_ONCE: usize = 1024;

pub(super) fn tokens(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let effort = Effort::new(index.host());
    let (definition, mut options) = (index.index().definition(), arguments.options()?);
    let source = arguments.text("text").unwrap_or_default();
    let name = options.take::<String>("field", "the name of a text or substring field")?;
    let (language, _) = definition.take_language(&mut options)?;
    options.finish()?;
    let field = match name.map(|name| (definition.require_text_field(&name), name)) {
        Some((Err(_), name)) if definition.substring_field(&name).is_some() => {
            return Ok(trigrams(source.into_owned()));
        }
        named => named.map(|(field, _)| field).transpose()?,
    };
    let analyzer = index.reader().schema()?.analyzer_of_text(field, language);
    let visible =
        VisibleText::with_origins(definition.markup_of(field, &source), &source, &effort)?;
    let (mut tokens, mut word) = (Vec::new(), Word::default());
    analyzer.try_tokenize(&visible.text, |mut token| {
        token.ordinal += visible.gaps_before(token.start);
        tokens.push((token, visible.in_source(token.start..token.end, &source)));
        effort.spend(2)
    })?;
    let text = visible.text.into_owned();
    Ok(Output::Rows(Box::new(tokens.into_iter().map(move |(token, bytes)| {
        analyzer.try_analyze(
            &text[token.start..token.end],
            &mut word,
            &Effort::new(index.host()),
        )?;
        let numbers = [token.ordinal.into(), bytes.start as u64, bytes.end as u64];
        Ok(std::iter::once(word.term.clone().into()).chain(numbers.map(Value::from)).collect())
    }))))
}

/// What a substring field keeps of a text: the three characters from each one on, or those left.
fn trigrams(text: String) -> Output {
    let mut start = 0;
    Output::Rows(Box::new((0u64..).map_while(move |ordinal| {
        let term: String = text[start..].chars().take(3).collect();
        let numbers = [ordinal, start as u64, (start + term.len()) as u64];
        start += term.chars().next()?.len_utf8();
        Some(Ok(std::iter::once(term.into()).chain(numbers.map(Value::from)).collect()))
    })))
}

pub(super) fn terms(arguments: &Arguments<'_>) -> Result<Output> {
    let index = arguments.open(Access::Read)?;
    let first =
        |segment: &LiveSegment| segment.reader(index.host()).terms().lower_bound(FIRST_WORD);
    let mut ordinals =
        Some(index.reader().searcher()?.segments.iter().map(first).collect::<Result<Vec<_>>>()?);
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
    let (segments, host) = (&index.reader().searcher()?.segments, index.host());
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
            (count > 0)
                .then(|| vec![Value::Text(spelling(union.key()).to_vec().into()), count.into()]),
        );
        read += 1;
    }
    Ok(rows)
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
    let problems = verify::problems(&index, limit)?;
    Ok(Output::rows(
        problems.into_iter().map(|(problem, detail)| vec![problem.into(), detail.into()]),
    ))
}
