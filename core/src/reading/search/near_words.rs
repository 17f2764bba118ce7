//! Finds the words that a mistyped one may stand for, among a search's matches.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::Search;
use super::matcher::{Matcher, SegmentContext, in_batches_of_set};
use super::members::{Member, MemberReader};
use super::typos::FuzzyMatcher;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::remote::side_by_side;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::{Expansion, Fields};
use crate::storage::segment::terms::{FIRST_WORD, Term};
use crate::storage::segment::{Postings, words};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NearWord {
    pub spelling: String,
    pub errors: u8,
    /// In how many fields of the matches it stands.
    pub count: u64,
}

impl Search {
    /// The number of matches, but no more than `most`.
    pub fn count_up_to(&self, host: &dyn ReadHost, most: u64) -> Result<u64> {
        let (effort, mut count) = (Effort::new(host), 0);
        for segment in 0..self.searcher.segments.len() {
            let context = self.matching(host, &effort, segment)?;
            Matcher::new(context, &self.query.root)?.for_each_batch(&mut |rows| {
                context.live.retain_live(rows);
                count += rows.len() as u64;
                Ok(if count < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            if count >= most {
                break;
            }
        }
        Ok(count.min(most))
    }

    /// The words of the matches that are one to `typos` typing errors from a folded one.
    pub fn near_words(
        &self,
        host: &dyn ReadHost,
        folded: &str,
        typos: u8,
    ) -> Result<Vec<NearWord>> {
        let (effort, target) = (Effort::new(host), FuzzyMatcher::new(folded, false, typos));
        let mut found = BTreeMap::<(Vec<u8>, u8), u64>::new();
        for segment in 0..self.searcher.segments.len() {
            let context = self.context(host, &effort, segment);
            let is_minimal = context.segment.meta.parts.is_minimal;
            let tree = if is_minimal { context.segment.terms() } else { context.segment.words() };
            let ordinals: Vec<u32> = target.ranges(&tree, &effort)?.into_iter().flatten().collect();
            let is_narrowed = !self.query.root.is_every() && !ordinals.is_empty();
            let among = is_narrowed.then(|| self.matches(host, &effort, segment)).transpose()?;
            side_by_side(ordinals, |ordinal| {
                let entry = tree.entry(ordinal)?;
                let errors = target.errors(words::folded(entry.key()));
                let Some(errors @ 1..) = errors.filter(|_| entry.key() >= FIRST_WORD) else {
                    return Ok(());
                };
                let count = match is_minimal {
                    true => rows_of_term(
                        context,
                        entry.key(),
                        Term::parse(entry.shared_payload())?,
                        among.as_ref(),
                    )?,
                    false => {
                        fields_of_word(context, (entry.key(), entry.payload()), among.as_ref())?
                    }
                };
                if count > 0 {
                    *found.entry((words::spelling(entry.key()).to_vec(), errors)).or_default() +=
                        count;
                }
                effort.spend(100)
            })?;
        }
        let word = |((spelling, errors), count): ((Vec<u8>, u8), u64)| NearWord {
            spelling: String::from_utf8_lossy(&spelling).into_owned(),
            errors,
            count,
        };
        Ok(found.into_iter().map(word).collect())
    }
}

/// A minimal index has postings for each word, and knows no fields.
fn rows_of_term(
    context: SegmentContext<'_>,
    text: &[u8],
    term: Term,
    among: Option<&RowSet>,
) -> Result<u64> {
    let Some(among) = among else { return Member::whole(text, term).live_rows(context) };
    let mut rows = context.segment.range.empty_set();
    Postings::open(&context.segment, &term)?.insert_into(&mut rows)?;
    Ok(rows.count_common(among))
}

/// In how many fields of the live rows, or of those `among`, an entry of the word dictionary stands.
fn fields_of_word(
    context: SegmentContext<'_>,
    entry: (&[u8], &[u8]),
    among: Option<&RowSet>,
) -> Result<u64> {
    let mut text = Vec::new();
    let Some(among) = among else {
        let counts = context.live.holding_word(context.host, entry, None, &mut text)?;
        return Ok(counts.iter().map(|count| u64::from(count.1)).sum());
    };
    words::parse(entry.0, entry.1, &mut text)?;
    let Some(term) = context.segment.term(&text)? else { return Ok(0) };
    let mut rows = context.segment.range.empty_set();
    Postings::open(&context.segment, &term)?.insert_into(&mut rows)?;
    rows.retain_all(among);
    let grade = |form: &[u8]| f32::from(form == entry.0);
    let Some(member) = context.graded(&Expansion::Term(String::new()), &text, term, grade)? else {
        return Ok(0);
    };
    let (mut reader, mut count) = (MemberReader::new(context), 0);
    in_batches_of_set(&rows, context.effort, &mut |rows| {
        let mut fields = Vec::new();
        reader.places(&member, rows, Fields::ALL, |(at, field, _), _| fields.push((at, field)))?;
        fields.sort_unstable();
        fields.dedup();
        count += fields.len() as u64;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(count)
}
