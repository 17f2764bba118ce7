//! Splits a word like `parseHtml`, `2040B` or `O'Brien` into the parts that also find it.

use std::ops::Range;

use smallvec::SmallVec;

use super::Analyzer;
use super::chars::{Class, Cluster};
use super::stem::CLITICS;
use crate::common::limits;

/// A word that switches between letters and digits more often is a hash: its parts mean nothing.
const MOST_SWITCHES: usize = 3;
/// A run of up to this many parts also finds a name, as `UserProfile` does `loadUserProfile`.
const LONGEST_RUN: usize = 5;
/// A word with more parts is encoded data, and has no runs.
const MOST_PARTS_WITH_RUNS: usize = 10;
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// Persian writes it between the pieces of a word. Elsewhere it only prevents a ligature.
const HALF_SPACE: char = '\u{200c}';

/// Visits the parts of a word, if it has several.
pub(super) fn split(word: &str, analyzer: Analyzer, mut visit: impl FnMut(Range<usize>)) {
    let mut clusters = SmallVec::<[Cluster; 32]>::new();
    let mut next = Cluster::at(word, 0);
    while next.start < word.len() {
        if clusters.len() == limits::WORD_BYTES {
            return;
        }
        clusters.push(next);
        next = next.next(word);
    }
    let clusters = without_clitic(&clusters);
    let is_digit = |cluster: &Cluster| cluster.class == Class::Digit;
    let is_grouped_number = clusters.iter().any(|cluster| cluster.base == ',');
    let switches = clusters.windows(2).filter(|two| is_digit(&two[0]) != is_digit(&two[1])).count();
    // In `p53` and `B12` the number is no more a word than the letter is.
    let is_numbered_letter = clusters[1..].iter().all(is_digit);
    if !is_grouped_number && (switches > MOST_SWITCHES || is_numbered_letter) {
        return;
    }

    let finds_more = analyzer.rules.finds_more_parts();
    let mut bounds = SmallVec::<[usize; 16]>::from_slice(&[0]);
    bounds.extend((1..clusters.len()).filter(|&at| starts_part(word, clusters, at, finds_more)));
    bounds.push(clusters.len());
    let has_runs = finds_more
        && !is_grouped_number
        && bounds.len() <= MOST_PARTS_WITH_RUNS + 1
        && clusters.iter().all(|cluster| cluster.class != Class::Apostrophe);
    let span = |part: &[Cluster]| part[0].start..part[part.len() - 1].end;
    for (at, &from) in bounds.iter().enumerate() {
        for &to in bounds[at + 1..].iter().take(if has_runs { LONGEST_RUN } else { 1 }) {
            let part = &clusters[from..to];
            let is_worth_finding = part.len() > 1 || (is_grouped_number && is_digit(&part[0]));
            // A stemmer may take what follows a half-space or an apostrophe for an ending.
            let is_set_off = word[span(part)].ends_with(HALF_SPACE)
                || clusters.get(to).is_some_and(|next| next.class == Class::Apostrophe);
            let is_stem = finds_more
                && from == 0
                && is_set_off
                && analyzer.have_one_term(&word[span(part)], word);
            if is_worth_finding && part.len() < clusters.len() && !is_stem {
                visit(span(part));
            }
            // Where the stemmer takes the `s`, the singular must not count as a second occurrence.
            if finds_more
                && let Some(singular) = acronym_in_plural(part)
                && !analyzer.have_one_term(&word[span(singular)], &word[span(part)])
            {
                visit(span(singular));
            }
        }
    }
}

/// The `PDF` of `PDFs`.
fn acronym_in_plural(clusters: &[Cluster]) -> Option<&[Cluster]> {
    let (ending, acronym) = clusters.split_last()?;
    let is_acronym = acronym.len() > 1 && acronym.iter().all(|c| c.class == Class::Upper);
    (ending.is('s') && is_acronym).then_some(acronym)
}

fn without_clitic(clusters: &[Cluster]) -> &[Cluster] {
    let Some(apostrophe) = clusters.iter().rposition(|c| c.class == Class::Apostrophe) else {
        return clusters;
    };
    let ending = || clusters[apostrophe + 1..].iter().map(|c| c.base.to_ascii_lowercase());
    let is_clitic = CLITICS.iter().chain(&["t"]).any(|clitic| ending().eq(clitic.chars()));
    if is_clitic { &clusters[..apostrophe] } else { clusters }
}

fn starts_part(word: &str, clusters: &[Cluster], at: usize, at_half_space: bool) -> bool {
    let before = clusters[at - 1];
    let is_lower = |at: usize| clusters.get(at).is_some_and(|c| c.class == Class::Lower);
    let is_cyrillic = |cluster: Cluster| matches!(cluster.base, '\u{400}'..='\u{52f}');
    let is_arabic = matches!(before.base, '\u{620}'..='\u{6ff}');
    match (before.class, clusters[at].class) {
        _ if word[before.start..before.end].ends_with(ZERO_WIDTH_SPACE) => true,
        _ if at_half_space && is_arabic && word[before.start..before.end].ends_with(HALF_SPACE) => {
            true
        }
        // Ukrainian and Belarusian write an apostrophe inside roots.
        (_, Class::Apostrophe) => !is_cyrillic(before),
        (Class::Apostrophe, _) => !is_cyrillic(clusters[at]),
        // `HTMLParser`, but not `URLs`.
        (Class::Upper, Class::Upper) => is_lower(at + 1) && is_lower(at + 2),
        (Class::Upper, Class::Lower) => false,
        (before, here) => before != here,
    }
}
