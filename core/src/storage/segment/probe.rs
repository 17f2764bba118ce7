//! Finds which of some ascending rows hold a term. It is the batched counterpart of calling
//! Lucene's `advance` for each row.
//!
//! A batch takes three passes: `plan` finds and prefetches the blocks that the rows fall in, `find`
//! searches those blocks, and the caller visits the hits. Within a pass no block depends on the one
//! before, so their cache misses overlap.

use multiversion::multiversion;

use super::Block;
use super::postings::{Blocks, Cursor};
use crate::Result;
use crate::common::remote::SideBySide;
use crate::common::simd::{BLOCK, Buffer, Hits, Wanted};

/// The most rows that one probe looks for.
pub(super) const BATCH: usize = 1024;

/// The result of the last probe. Its buffers are reused.
#[derive(Default)]
pub(super) struct Probe {
    visits: Buffer<Visit>,
    /// Each hit's index among the rows, and its slot.
    pub indexes: Buffer<u16>,
    slots: Buffer<u16>,
}

/// A block to visit. After `plan`, `start` and `count` are its range of the rows to look for. After
/// `find`, they are its range of the hits.
#[derive(Clone, Copy, Default)]
struct Visit {
    block: u32,
    start: u16,
    count: u16,
}

impl Probe {
    /// Finds those of up to [`BATCH`] rows that the term holds.
    #[inline]
    pub fn run(
        &mut self,
        cursor: &mut Cursor<'_>,
        blocks: Blocks<'_>,
        ascending: &[u32],
    ) -> Result<()> {
        debug_assert!(ascending.len() <= BATCH, "callers probe a batch at a time");
        plan(&mut self.visits, cursor, blocks, ascending)?;
        find(self, cursor, blocks, ascending)
    }

    /// Visits each block that holds some of the rows.
    #[inline(always)]
    pub fn for_each<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        blocks: Blocks<'_>,
        mut visit: impl FnMut(&mut Block<'a>, &Hits<'_>) -> Result<()>,
    ) -> Result<()> {
        let (indexes, slots) = (self.indexes.padded(0, BLOCK), self.slots.padded(0, BLOCK));
        for &Visit { block, start, count } in &*self.visits {
            let from_start = |all| <[u16]>::first_chunk(<[u16]>::get(all, usize::from(start)..)?);
            let (Some(wanted), Some(slots)) = (from_start(indexes), from_start(slots)) else {
                break;
            };
            visit(
                cursor.move_to(blocks, block as usize)?,
                &Hits { len: count.into(), wanted, slots },
            )?;
        }
        Ok(())
    }
}

/// Lists the blocks that the rows lie in, and starts to load them.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn plan(
    planned: &mut Buffer<Visit>,
    cursor: &Cursor<'_>,
    blocks: Blocks<'_>,
    ascending: &[u32],
) -> Result<()> {
    planned.set_len(0);
    let Some(&first) = ascending.first() else { return Ok(()) };
    let (mut block, mut prefetcher) =
        (blocks.last_rows.seek(cursor.current(), first), cursor.prefetcher());
    blocks.prefetch_entries(block);
    let (mut start, mut reads) = (0, SideBySide::default());
    while let Some(last) = blocks.last_rows.get(block) {
        let count = count_up_to(&ascending[start..], last).max(1);
        planned.push(Visit { block: block as u32, start: start as u16, count: count as u16 });
        if let Some(address) = blocks.address(block) {
            reads.note(prefetcher.prefetch(address))?;
        }
        start += count;
        let Some(&row) = ascending.get(start) else { break };
        block += usize::from(row > last);
        if blocks.last_rows.get(block).is_some_and(|last| last < row) {
            block = blocks.last_rows.seek(block + 1, row);
        }
    }
    reads.finish()
}

/// Searches each planned block, and keeps only the visits that have hits.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn find(
    probe: &mut Probe,
    cursor: &mut Cursor<'_>,
    blocks: Blocks<'_>,
    ascending: &[u32],
) -> Result<()> {
    probe.indexes.set_len(0);
    probe.slots.set_len(0);
    let room = ascending.len() + BLOCK;
    let (indexes, slots, visits) =
        (probe.indexes.room(room), probe.slots.room(room), &mut *probe.visits);
    let (mut hits, mut kept) = (0, 0);

    for at in 0..visits.len() {
        let Visit { block, start, count } = visits[at];
        let room = (indexes[hits..].first_chunk_mut(), slots[hits..].first_chunk_mut());
        let (Some(indexes), Some(slots)) = room else { break };
        let rows = &ascending[start.into()..][..count.into()];
        let last = blocks.last_rows.get(block as usize).unwrap_or(u32::MAX);
        let wanted = &mut Wanted { rows, first_index: start, indexes, slots };
        let found = cursor.move_to(blocks, block as usize)?.find(last, wanted)?;
        visits[kept] = Visit { block, start: hits as u16, count: found as u16 };
        (hits, kept) = (hits + found, kept + usize::from(found > 0));
    }
    probe.visits.set_len(kept);
    probe.indexes.set_len(hits);
    probe.slots.set_len(hits);
    Ok(())
}

/// How many of the first [`BLOCK`] of `ascending` are at most `last`.
#[inline(always)]
fn count_up_to(ascending: &[u32], last: u32) -> usize {
    let (groups, rest) = ascending[..ascending.len().min(BLOCK)].as_chunks::<32>();
    let count = |rows: &[u32]| rows.iter().map(|&row| u32::from(row <= last)).sum::<u32>() as usize;
    for (passed, group) in groups.iter().enumerate() {
        if let within @ ..32 = count(group) {
            return 32 * passed + within;
        }
    }
    32 * groups.len() + rest.partition_point(|&row| row <= last)
}
