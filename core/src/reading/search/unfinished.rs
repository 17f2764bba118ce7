//! Finds where a word stands before any that starts in some way.

use super::matcher::SegmentContext;
use super::members::{Member, MemberReader, Run};
use crate::Result;
use crate::common::remote::{IS_REMOTE, side_by_side};
use crate::reading::query::Fields;
use crate::storage::segment::terms::Term;
use crate::text::analysis::UnfinishedSplit;

impl SegmentContext<'_> {
    /// `None` if no row has it.
    pub(super) fn unfinished_run(self, split: &UnfinishedSplit) -> Result<Option<Run>> {
        let Some(term) = self.segment.term(split.first.as_bytes())? else { return Ok(None) };
        let (first, mut seconds) = (Member::whole(split.first.as_bytes(), term), Vec::new());
        self.segment.terms().read_prefix_ahead(split.start.as_bytes())?;
        self.for_each_entry(self.segment.terms(), &split.start, |entry| {
            if str::from_utf8(entry.key()).is_ok_and(|term| split.may_end_in(term)) {
                seconds.push(Member::whole(entry.key(), Term::parse(entry.shared_payload())?));
            }
            Ok(())
        })?;
        if seconds.is_empty() {
            return Ok(None);
        }
        if IS_REMOTE {
            seconds
                .iter()
                .chain([&first])
                .for_each(|own| self.segment.ask_for_postings(&own.term, u64::MAX));
        }
        let (mut reader, mut with_first) =
            (MemberReader::new(self), self.segment.range.empty_set());
        reader.turn_to(&first)?.insert_into(&mut with_first)?;

        // The places that come just before a second word.
        let (mut wanted, mut rows) = (Vec::new(), Vec::new());
        side_by_side(&seconds, |second| {
            rows.clear();
            let postings = reader.turn_to(second)?;
            for index in 0..postings.blocks() {
                let block = postings.block(index)?.rows()?;
                rows.extend(block.iter().filter(|&&row| with_first.contains(row)));
            }
            if rows.is_empty() {
                return Ok(());
            }
            reader.places(second, &rows, Fields::ALL, |(at, field, position), _| {
                wanted.extend(position.checked_sub(1).map(|before| (rows[at], field, before)));
            })
        })?;
        wanted.sort_unstable();
        let rows = Vec::from_iter(wanted.chunk_by(|a, b| a.0 == b.0).map(|places| places[0].0));
        let mut found = Vec::new();
        reader.places(&first, &rows, Fields::ALL, |(at, field, position), _| {
            let place = (rows[at], field, position);
            found.extend(wanted.binary_search(&place).is_ok().then_some(place));
        })?;
        found.sort_unstable();
        found.dedup();
        let places = Vec::from_iter(found.into_iter().map(|(row, field, _)| (row, field)));
        let name = format!("{} {}*", split.first, split.start);
        Ok((!places.is_empty()).then_some(Run { name, places }))
    }
}
