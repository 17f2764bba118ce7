//! Builds the matcher for a filter on a substring field. A run of characters is a phrase of
//! trigrams, and what the trigrams cannot decide is checked in the source's rows.

use std::rc::Rc;

use hashbrown::HashMap;

use super::{BATCH, Kind, Matcher, SegmentContext};
use crate::Result;
use crate::common::limits;
use crate::common::rows::retain_marked;
use crate::reading::query::{Fields, Need, SubstringFilter, Symbols};
use crate::reading::search::phrase::{PhraseMatcher, Positions};
use crate::storage::segment::keys::KeyReader;
use crate::storage::segment::terms::Term;
use crate::storage::segment::{Postings, trigrams};

impl<'a> Matcher<'a> {
    pub(super) fn of_substring(
        context: SegmentContext<'a>,
        filter: &Rc<SubstringFilter>,
    ) -> Result<Self> {
        // The host sees the fields that could not be indexed too.
        if filter.is_hint && context.segment.meta.parts.has_failures {
            return Ok(Self::every(context));
        }
        let found = Self::of_need(context, filter.field, &filter.need)?;
        if filter.is_hint
            && let Some(term) = context.segment.term(&trigrams::differs_from_host(filter.field))?
        {
            return Ok(Self::any(context, vec![found, Self::of_terms(context, &[term])?]));
        }
        if filter.check.is_none() {
            return Ok(found);
        }
        let (kind, max_matches) = (Kind::Source(filter.clone()), context.segment.rows());
        Ok(Self::all(context, vec![found, Self { context, kind, max_matches, height: 0 }]))
    }

    fn of_need(context: SegmentContext<'a>, field: u8, need: &Need) -> Result<Self> {
        let each = |needs: &[Need]| {
            needs.iter().map(|need| Self::of_need(context, field, need)).collect::<Result<_>>()
        };
        let matcher = match need {
            Need::Run(run) if run.len() < 3 => Self::of_short_run(context, field, run)?,
            Need::Run(run) => Self::of_run(context, field, run)?,
            Need::All(needs) => Self::all(context, each(needs)?),
            Need::Any(needs) => Self::any(context, each(needs)?),
        };
        matcher.within_height()
    }

    /// The rows of all the trigrams that start with one or two symbols.
    fn of_short_run(context: SegmentContext<'a>, field: u8, run: &[Symbols]) -> Result<Self> {
        let (terms, mut rows) = (context.segment.terms(), context.segment.range.empty_set());
        for start in spellings(field, run) {
            let mut cursor = terms.cursor(0);
            for ordinal in terms.prefix_range(&start)? {
                let term = Term::parse(cursor.move_to(ordinal)?.shared_payload())?;
                Postings::open(&context.segment, &term)?.insert_into(&mut rows)?;
                context.effort.spend(30 + term.rows as usize / 4)?;
            }
        }
        Ok(Self::of_set(context, rows))
    }

    fn of_run(context: SegmentContext<'a>, field: u8, run: &[Symbols]) -> Result<Self> {
        // For each position, the terms that may start there.
        let mut choices: Vec<Vec<Term>> = Vec::new();
        for three in run.windows(3) {
            let terms = choices.push_mut(Vec::new());
            for text in spellings(field, three) {
                terms.extend(context.segment.term(&text)?);
                context.effort.spend(100)?;
            }
            if terms.is_empty() {
                return Ok(Self::any(context, Vec::new()));
            }
        }
        let rows_of = |terms: &Vec<Term>| terms.iter().map(|term| u64::from(term.rows)).sum();
        let rows: Vec<u64> = choices.iter().map(rows_of).collect();
        let rarest = (0..rows.len()).min_by_key(|&at| rows[at]).expect("a run has a trigram");
        let (mut children, cover) =
            (vec![Self::of_terms(context, &choices[rarest])?], cheapest_cover(&rows));
        if context.segment.meta.parts.is_minimal {
            for &at in cover.iter().filter(|&&at| at != rarest) {
                children.push(Self::of_terms(context, &choices[at])?);
            }
        } else if cover.len() > 1 {
            let positions = |&at: &usize| {
                let open = |term| Postings::open(&context.segment, term);
                let mut postings = choices[at].iter().map(open).collect::<Result<Vec<_>>>()?;
                context.effort.spend(50 * postings.len())?;
                Ok(match postings.len() {
                    1 => Positions::Stored(postings.remove(0)),
                    _ => Positions::AnyOf(postings.into_iter().map(|boxed| *boxed).collect()),
                })
            };
            let places = cover.iter().map(positions).collect::<Result<_>>()?;
            let parts = cover.iter().map(|&at| at as u32).zip(0..).collect();
            let phrase = PhraseMatcher::in_order(places, parts, 0, Fields::ALL, context.effort);
            let kind = Kind::Phrase(Box::new(phrase.for_rows()));
            children.push(Self { context, kind, max_matches: context.segment.rows(), height: 0 });
        }
        Ok(if children.len() == 1 { children.remove(0) } else { Self::all(context, children) })
    }

    /// The rows that hold any of `terms`.
    fn of_terms(context: SegmentContext<'a>, terms: &[Term]) -> Result<Self> {
        let mut each = Vec::new();
        for term in terms {
            let kind = Kind::Term(Postings::open(&context.segment, term)?, Fields::ALL);
            each.push(Self { context, kind, max_matches: term.rows, height: 0 });
        }
        Ok(if each.len() == 1 { each.remove(0) } else { Self::any(context, each) })
    }
}

/// The term, or the start of one, for each way to choose one symbol at each position.
fn spellings(field: u8, run: &[Symbols]) -> Vec<Vec<u8>> {
    let mut texts = vec![trigrams::start(field)];
    for symbols in run {
        let mut longer = Vec::with_capacity(texts.len() * symbols.len());
        for text in &texts {
            for &symbol in symbols {
                trigrams::push(longer.push_mut(text.clone()), symbol);
            }
        }
        texts = longer;
    }
    texts
}

/// The positions, ascending, of trigrams that hold every symbol of a run between them, and have the
/// fewest rows in all. `rows` has a number for each position.
fn cheapest_cover(rows: &[u64]) -> Vec<usize> {
    // For each position: the least cost of a cover that ends there, and the position before.
    let mut best: Vec<(u64, usize)> = Vec::with_capacity(rows.len());
    for (at, &own) in rows.iter().enumerate() {
        let before = (at.saturating_sub(3)..at).map(|before| (best[before].0, before)).min();
        let (cost, before) = before.unwrap_or_default();
        best.push((cost + own, before));
    }
    let earlier = |&at: &usize| (at > 0).then(|| best[at].1);
    let mut cover: Vec<usize> = std::iter::successors(rows.len().checked_sub(1), earlier).collect();
    cover.reverse();
    cover
}

/// Keeps the live rows whose text in the source passes the filter's check.
pub(super) fn retain_checked(
    context: SegmentContext<'_>,
    filter: &SubstringFilter,
    rows: &mut Vec<u32>,
) -> Result<()> {
    let field = context.definition.substring_fields().nth(filter.field.into());
    let Some(((field, _), check)) = field.zip(filter.check.as_ref()) else { return Ok(()) };
    context.live.retain_live(rows);
    let (mut reader, mut passes) = (KeyReader::new(&context.segment), vec![false; rows.len()]);
    for (rows, passes) in rows.chunks(BATCH).zip(passes.chunks_mut(BATCH)) {
        let keys = rows.iter().map(|&row| reader.key(row)).collect::<Result<Vec<_>>>()?;
        let places: HashMap<_, usize> = keys.iter().zip(0..).collect();
        context.host.fetch(&keys, &mut |row| {
            if let (Some(&at), Some(Ok(value))) = (places.get(&row.key), row.fields.get(field))
                && value.bytes() <= limits::FIELD_BYTES
                && let Some(text) = value.to_text()
            {
                passes[at] = check.passes(&text, context.effort)?;
            }
            context.effort.spend(200)
        })?;
    }
    retain_marked(rows, &passes);
    Ok(())
}
