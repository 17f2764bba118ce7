//! Starts, resumes and completes merges.

use super::edit::Edit;
use super::policy::{self, Pace};
use crate::common::budget;
use crate::common::effort::Effort;
use crate::host::ChunkWriter;
use crate::storage::file::{self, Cache, MemoryChunks};
use crate::storage::manifest::{PendingMerge, StoredSegment};
use crate::storage::segment::{SegmentReader, hidden};
use crate::writing::merge::{self, Merge, Step};
use crate::{Error, Result};

/// Merges read through a cache of their own, so that they evict nothing that searches use.
const CACHE_BYTES: usize = 32 << 20;

/// Spends about `budget` on merging. Small merges come first: they keep the segments few.
/// A pending merge whose state has another version is given up, and chosen again in its turn.
pub(super) fn advance(edit: &mut Edit<'_>, budget: u64, pace: Pace) -> Result<()> {
    let has_other_version = |pending: &mut PendingMerge| pending.version != merge::VERSION;
    for pending in Vec::from_iter(edit.manifest.merges.extract_if(.., has_other_version)) {
        edit.manifest.discard(pending.all_files());
    }
    drop_empty(edit);
    let effort = Effort::new(edit.host);
    while effort.spent() < budget {
        let (inputs, pending) = match policy::choose(&edit.manifest, pace) {
            Some(inputs) => (inputs, None),
            None => match edit.manifest.merges.pop() {
                Some(pending) => (pending.inputs.clone(), Some(pending)),
                None => break,
            },
        };
        run(edit, inputs, pending, &effort, budget)?;
    }
    Ok(())
}

/// Abandons the merges under way, and merges all segments into one, at any cost.
pub(super) fn merge_all(edit: &mut Edit<'_>) -> Result<()> {
    for pending in std::mem::take(&mut edit.manifest.merges) {
        edit.manifest.discard(pending.all_files());
    }
    drop_empty(edit);
    let segments = &edit.manifest.segments;
    if segments.len() > 1 || segments.iter().any(|segment| segment.deletions.rows > 0) {
        let inputs = segments.iter().map(|segment| segment.meta.id()).collect();
        run(edit, inputs, None, &Effort::new(edit.host), u64::MAX)?;
    }
    Ok(())
}

/// Merges the segments of a new build into ones of the size that ample memory would have given.
pub(super) fn merge_neighbours(edit: &mut Edit<'_>) -> Result<()> {
    budget::allow_for_upkeep();
    while budget::can_spare(2 * CACHE_BYTES)
        && let Some(inputs) = policy::neighbours(&edit.manifest)
    {
        run(edit, inputs, None, &Effort::new(edit.host), u64::MAX)?;
    }
    Ok(())
}

/// Removes the segments that have no live row, unless a pending merge reads them.
fn drop_empty(edit: &mut Edit<'_>) {
    let empty = edit.manifest.segments.iter().filter(|segment| segment.live_rows() == 0);
    let ids: Vec<u64> = empty
        .map(|segment| segment.meta.id())
        .filter(|&id| !edit.manifest.is_merging(id))
        .collect();
    ids.into_iter().for_each(|id| edit.remove(id));
}

/// One step of one merge. It either replaces the inputs or goes back among the pending merges.
fn run(
    edit: &mut Edit<'_>,
    ids: Vec<u64>,
    pending: Option<PendingMerge>,
    effort: &Effort<'_>,
    budget: u64,
) -> Result<()> {
    let host = edit.host;
    let find = |id: &u64| edit.manifest.segments.iter().find(|segment| segment.meta.id() == *id);
    let inputs: Vec<&StoredSegment> = ids
        .iter()
        .map(find)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::damaged("a merge has lost an input"))?;
    let deleted =
        || inputs.iter().map(|input| edit.deleted_rows(input)).collect::<Result<Vec<_>>>();
    let size: u64 = inputs.iter().map(|input| input.meta.bytes()).sum();
    let runs_to_the_end = pending.is_none() && size <= budget.saturating_sub(effort.spent());
    let (cache, memory) = (Cache::with_capacity(CACHE_BYTES), MemoryChunks::default());
    let scratch: &dyn ChunkWriter = if runs_to_the_end { &memory } else { host };
    let step = Step {
        layout: edit.index.layout(),
        has_form_champions: hidden::are_kept(edit.index.schema(edit.manifest.rules)),
        inputs: inputs.iter().map(|input| SegmentReader::new(&input.meta, host, &cache)).collect(),
        host,
        value_counts: &edit.segments,
        scratch,
        cache: &cache,
        effort,
        deadline: if runs_to_the_end { u64::MAX } else { budget },
    };
    let mut merge: Merge = match &pending {
        Some(pending) => file::read_record(host, pending.state)?,
        None => Merge::start(&step, &inputs, &deleted()?)?,
    };
    let mut garbage: Vec<_> = pending.iter().map(|pending| pending.state).collect();
    let Some(meta) = merge.advance(&step)? else {
        let files = merge.scratch_files().into_iter().chain(merge.output_files()).collect();
        let state = file::write_record(host, &merge)?;
        edit.manifest.merges.push(PendingMerge {
            version: merge::VERSION,
            inputs: ids,
            state,
            files,
        });
        edit.manifest.discard(garbage);
        return Ok(());
    };

    let is_bulk = inputs.iter().all(|input| input.is_bulk);
    let mut merged = StoredSegment { is_bulk, ..StoredSegment::new(meta) };
    if pending.is_some() {
        let mut deleted_since = Vec::new();
        for (input, rows) in deleted()?.iter().enumerate() {
            deleted_since.extend(merge.renumber(&step, input, rows.rows())?);
        }
        let reader = SegmentReader::new(&merged.meta, host, &cache);
        merged.deletions.add(host, &reader, &deleted_since, &mut garbage)?;
    }
    if !runs_to_the_end {
        garbage.extend(merge.scratch_files());
    }
    edit.manifest.discard(garbage);
    ids.into_iter().for_each(|id| edit.remove(id));
    edit.manifest.segments.push(merged);
    drop_empty(edit);
    Ok(())
}
