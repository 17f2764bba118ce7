//! Corrects a query's mistyped words. Only the rows that the caller may see and the filter allows
//! have a say, so a suggestion never tells of another row's words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::{Ask, Question};
use crate::Result;
use crate::reading::query::SearchOptions;
use crate::reading::search::facets::Survey;

/// A word that so many rows have is taken as right. Rows have typing errors too.
pub(super) const ENOUGH_ROWS: u64 = 3;
/// A word that some rows have gives way only to one that is this many times as common.
const COMMONER: u64 = 20;
/// A longer query was pasted, not typed.
const MOST_BYTES: usize = 256;

/// A search by vectors or by another row finds the same rows whatever its words.
pub(super) fn applies(query: &str, options: &SearchOptions) -> bool {
    query.len() <= MOST_BYTES && options.vectors.is_empty() && options.like.is_none()
}

/// The options with which to look for one word as it was typed.
pub(super) fn of_words(options: &SearchOptions) -> SearchOptions {
    let mut options = options.clone();
    (options.fuzzy, options.group, options.statistics) = (None, None, None);
    (options.is_natural, options.is_plain, options.prefix) = (false, false, false);
    options.also.clear();
    options.boosts.clear();
    options
}

/// It allows more than the option `fuzzy`, since it is only an offer.
pub(super) fn typos(folded: &str) -> u8 {
    let letters = folded.chars().filter(|c| c.is_alphabetic()).count();
    u8::from(letters >= 3) + u8::from(letters >= 6)
}

/// The query with its rare words replaced, if that finds more than `count`. `words` are each source's.
pub(super) fn find(
    query: &str,
    words: Vec<Vec<(Range<usize>, u64)>>,
    count: u64,
    ask: Ask<'_>,
) -> Result<Option<String>> {
    let mut rare = BTreeMap::<_, u64>::new();
    for (bytes, rows) in words.into_iter().flatten() {
        let sum = rare.entry((bytes.start, bytes.end)).or_default();
        *sum = sum.saturating_add(rows);
    }
    rare.retain(|_, rows| *rows < ENOUGH_ROWS);
    if rare.is_empty() {
        return Ok(None);
    }
    let answers = ask(Question::NearWords(rare.keys().map(|&(start, end)| start..end).collect()))?;
    let (mut corrected, mut copied) = (String::new(), 0);
    for (at, ((start, end), rows)) in rare.into_iter().enumerate() {
        let mut near = BTreeMap::<_, u64>::new();
        for word in answers.iter().filter_map(|answer| answer.near_words.get(at)).flatten() {
            let sum = near.entry((word.errors, word.spelling.as_str())).or_default();
            *sum = sum.saturating_add(word.count);
        }
        near.retain(|_, count| *count > rows * COMMONER);
        let best = near.into_iter().min_by_key(|&((errors, _), count)| (errors, Reverse(count)));
        if let Some((((_, spelling), _), before)) = best.zip(query.get(copied..start)) {
            corrected.extend([before, spelling]);
            copied = end;
        }
    }
    if copied == 0 {
        return Ok(None);
    }
    corrected.push_str(query.get(copied..).unwrap_or_default());
    let surveys = ask(Question::Count(corrected.clone()))?.into_iter().map(|answer| answer.survey);
    Ok((Survey::sum(surveys.collect()).count.total() > count).then_some(corrected))
}
