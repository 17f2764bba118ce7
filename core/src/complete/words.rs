//! Completes the words of one text field, as written.

use std::ops::ControlFlow;

use super::best::{self, Dictionary, Leaders, Source};
use super::{Candidate, Context, KEYS};
use crate::Result;
use crate::scalar::search_text;
use crate::search::typos::Target;
use crate::segment::{Postings, words};
use crate::store::tree::{BestFirst, Rank};
use crate::view::RowId;
use crate::view::SegmentView;

struct Words<'a> {
    context: Context<'a>,
    segments: &'a [SegmentView],
    field: u8,
    prefix: String,
}

pub(super) fn complete(context: Context<'_>, field: u8, leaders: &mut Leaders) -> Result<()> {
    let prefix = search_text::normalize(context.prefix).trim_end().to_owned();
    let typos = context.typos(&prefix);
    if context.is_near && typos == 0 {
        return Ok(());
    }
    let (segments, target) = (&context.index.view()?.segments, Target::new(&prefix, true, typos));
    let mut sources = Vec::new();
    for (segment, view) in segments.iter().enumerate() {
        let tree = view.reader(context.index.host()).words();
        let rank_of = |ordinal, key: &[u8], payload: &[u8], field| {
            let count = words::counts(payload)?.into_iter().find(|count| count.0 == field)?;
            Some((words::rank(key, count), ordinal))
        };
        let entries = BestFirst::new(tree, target.ranges(&tree, context.effort)?, field, rank_of);
        sources.push(Source { segment, is_counted: false, entries });
    }
    best::search(&mut Words { context, segments, field, prefix }, sources, leaders)
}

impl Dictionary for Words<'_> {
    fn key(&mut self, segment: usize, ordinal: u32) -> Result<Vec<u8>> {
        Ok(self.segments[segment]
            .reader(self.context.index.host())
            .words()
            .entry(ordinal)?
            .key()
            .to_vec())
    }

    fn least_spelling(&mut self, _: usize, rank: Rank) -> Result<Vec<u8>> {
        Ok(words::from_leading_bytes(rank.tie))
    }

    fn consider(&mut self, key: Vec<u8>, leaders: &mut Leaders) -> Result<()> {
        let (context, host) = (self.context, self.context.index.host());
        if context.is_near && key.starts_with(self.prefix.as_bytes()) {
            return Ok(());
        }
        let (mut count, mut term) = (0, Vec::new());
        for (segment, view) in self.segments.iter().enumerate() {
            context.effort.spend(100)?;
            let reader = view.reader(host);
            if context.among.is_some() {
                for_each_row(context, segment, self.field, &key, |_| {
                    count += 1;
                    ControlFlow::Continue(())
                })?;
            } else if let Some(payload) = reader.words().get(&key)? {
                let mut counts = words::parse(&key, &payload, &mut term)?;
                counts.retain(|count| count.0 == self.field);
                for removed in [&view.deleted, &view.hidden] {
                    if !counts.is_empty() {
                        words::subtract(&mut counts, &removed.holding_word(&reader, &term, &key)?);
                    }
                }
                count += counts.first().map_or(0, |count| u64::from(count.1));
            }
        }
        if leaders.could_take(count) {
            leaders.offer(Candidate { count, value: words::spelling(&key).to_vec(), key });
        }
        Ok(())
    }
}

/// Each segment's first rows with a word in a field.
pub(super) fn first_rows(context: Context<'_>, field: u8, key: &[u8]) -> Result<Vec<RowId>> {
    let mut ids = Vec::new();
    for segment in 0..context.index.view()?.segments.len() {
        let enough = ids.len() + KEYS;
        for_each_row(context, segment, field, key, |row| {
            ids.push(RowId { segment, row });
            if ids.len() < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
    }
    Ok(ids)
}

/// Visits in order the rows that count and have a word in a field.
fn for_each_row(
    context: Context<'_>,
    segment: usize,
    field: u8,
    key: &[u8],
    mut visit: impl FnMut(u32) -> ControlFlow<()>,
) -> Result<()> {
    let view = &context.index.view()?.segments[segment];
    let (reader, mut text) = (view.reader(context.index.host()), Vec::new());
    let Some(payload) = reader.words().get(key)? else { return Ok(()) };
    let counts = words::parse(key, &payload, &mut text)?;
    if counts.iter().all(|count| count.0 != field) {
        return Ok(());
    }
    let (term, form) = reader.term_of_word(&text, key)?;
    let mut postings = Postings::open(&reader, &term)?;
    for index in 0..postings.blocks() {
        let block = postings.block(index)?;
        let Some(column) = block.fields().position(|held| held == field) else { continue };
        for slot in 0..block.len() {
            let (row, mut is_there) = (block.rows()?[slot], false);
            if context.counts(segment, view, row) {
                block.places(column, slot, |place| is_there |= place.form == form)?;
            }
            if is_there && visit(row).is_break() {
                return Ok(());
            }
        }
        context.effort.spend(block.len())?;
    }
    Ok(())
}
