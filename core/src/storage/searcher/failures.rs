//! The rows that could not be indexed in full, as their [`failure`] terms tell.

use std::collections::BTreeMap;

use super::{LiveSegment, Searcher};
use crate::common::limits;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::storage::segment::Postings;
use crate::storage::segment::keys::KeyReader;
use crate::storage::segment::terms::{Term, failure};
use crate::{Key, Result};

#[derive(Default)]
pub(crate) struct Failure {
    pub errors: Vec<String>,
    pub attempts: u32,
}

/// Every live row that has failed. It reads only the segments that have failures.
pub(crate) fn failed_rows(
    segments: &[LiveSegment],
    host: &dyn ReadHost,
) -> Result<BTreeMap<Key, Failure>> {
    let mut failed = BTreeMap::<Key, Failure>::new();
    for segment in segments.iter().filter(|segment| segment.segment.meta.parts.has_failures) {
        let mut terms = segment.reader(host).terms().cursor(0);
        while terms.advance()? && terms.key() < failure::END {
            let (kind, text) = terms.key().split_at_checked(1).unwrap_or_default();
            let text = String::from_utf8_lossy(text);
            each_key(segment, host, &Term::parse(terms.shared_payload())?, |key| {
                let failure = failed.entry(key).or_default();
                match text.parse() {
                    _ if kind == failure::MESSAGE => failure.errors.push(text.to_string()),
                    Ok(attempts) => failure.attempts = attempts,
                    Err(_) => {}
                }
                true
            })?;
        }
    }
    Ok(failed)
}

/// For each segment, the rows that have failed, live or not; and those of them that are left out whole.
pub(crate) fn failure_sets(
    searcher: &Searcher,
    host: &dyn ReadHost,
) -> Result<(Vec<RowSet>, Vec<RowSet>)> {
    let (mut failed, mut unkeyed) = (searcher.empty_sets(), searcher.empty_sets());
    for (at, segment) in searcher.segments.iter().enumerate() {
        let reader = segment.reader(host);
        let mut terms = reader.terms().cursor(0);
        // Each failed row has a count of attempts, and those sort before the messages.
        while reader.meta.parts.has_failures && terms.advance()? && terms.key() < failure::MESSAGE {
            let sets = if terms.key() == failure::UNKEYED { &mut unkeyed } else { &mut failed };
            let term = Term::parse(terms.shared_payload())?;
            Postings::open(&reader, &term)?.insert_into(&mut sets[at])?;
        }
    }
    Ok((failed, unkeyed))
}

/// Up to `limit` of the rows that have tries left, each with the number of its next.
pub(crate) fn due_for_retry(
    segments: &[LiveSegment],
    host: &dyn ReadHost,
    limit: usize,
) -> Result<BTreeMap<Key, u32>> {
    let mut due = BTreeMap::new();
    for segment in segments.iter().filter(|segment| segment.segment.meta.parts.has_failures) {
        for attempts in 1..limits::ATTEMPTS {
            if due.len() < limit
                && let Some(term) = segment.reader(host).term(&failure::attempts(attempts))?
            {
                each_key(segment, host, &term, |key| {
                    due.insert(key, attempts + 1);
                    due.len() < limit
                })?;
            }
        }
    }
    Ok(due)
}

/// Visits the live rows that hold a term, until `visit` gives false.
fn each_key(
    segment: &LiveSegment,
    host: &dyn ReadHost,
    term: &Term,
    mut visit: impl FnMut(Key) -> bool,
) -> Result<()> {
    let reader = segment.reader(host);
    let (mut keys, mut postings) = (KeyReader::new(&reader), Postings::open(&reader, term)?);
    for block in 0..postings.blocks() {
        for &row in postings.block(block)?.rows()?.iter().filter(|&&row| segment.is_live(row)) {
            if !visit(keys.key(row)?) {
                return Ok(());
            }
        }
    }
    Ok(())
}
