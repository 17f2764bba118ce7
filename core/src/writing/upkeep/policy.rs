//! Which segments to merge.

use crate::storage::manifest::{Manifest, StoredSegment};

/// Upkeep leaves larger segments apart: merging them would gain searches little.
const MOST_ROWS: u64 = 8 << 20;
const MOST_BYTES: u64 = 2 << 30;
/// About the segment that a build with the default memory makes.
const BUILT_BYTES: u64 = 128 << 20;
/// With more segments than this, a flush merges more than usual.
const FEW_SEGMENTS: u64 = 8;
/// The most inputs of one merge.
const MOST_INPUTS: usize = 32;
/// How many times the smaller segments must outweigh one for [`Pace::Sparing`] to merge them.
const SPARING_FACTOR: u64 = 7;
/// How many bulk segments of about one size wait for each other.
const BULK_INPUTS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Merges whatever is due.
    Eager,
    /// Leaves bulk segments alone until they are many. Merging them as they come would rewrite
    /// each row several times, and cost a backfill more than indexing the rows does.
    Patient,
    /// Merges many segments at a time, and so rewrites each row less often. Searches meet about twice
    /// as many segments.
    Sparing,
}

/// The inputs of a merge that is worth starting.
///
/// Segments fall into tiers by size, and the smallest merge as soon as together they outweigh the
/// next tier. So sizes at least double from one segment to the next, a search meets about half as
/// many segments as there are tiers, and a row is rewritten about as often.
pub(super) fn choose(manifest: &Manifest, pace: Pace) -> Option<Vec<u64>> {
    let mut idle: Vec<&StoredSegment> = manifest
        .segments
        .iter()
        .filter(|segment| !manifest.is_merging(segment.meta.id()))
        .collect();
    idle.sort_by_key(|segment| segment.live_bytes());
    let waits = |segment: &mut &StoredSegment| {
        pace == Pace::Patient && segment.is_bulk && !has_many_deleted(segment)
    };
    if pace == Pace::Sparing && idle.len() < MOST_INPUTS {
        return outweighed(&idle, SPARING_FACTOR);
    }
    let bulk: Vec<_> = idle.extract_if(.., waits).collect();
    outweighed(&idle, 1).or_else(|| wasteful(&idle)).or_else(|| {
        let is_due = |group: &&[&StoredSegment]| {
            let total =
                |size: fn(&StoredSegment) -> u64| group.iter().map(|s| size(s)).sum::<u64>();
            group[BULK_INPUTS - 1].live_bytes() <= 8 * group[0].live_bytes()
                && total(|segment| segment.live_rows().into()) <= MOST_ROWS
                && total(StoredSegment::live_bytes) <= MOST_BYTES
        };
        bulk.windows(BULK_INPUTS).find(is_due).map(ids)
    })
}

/// The first run of a build's segments that fits in one of [`BUILT_BYTES`]. Neighbours tend to hold
/// ranges of keys that do not overlap, which merge fastest.
pub(super) fn neighbours(manifest: &Manifest) -> Option<Vec<u64>> {
    let segments: Vec<_> = manifest.segments.iter().collect();
    (0..segments.len()).find_map(|first| {
        let (mut bytes, mut rows) = (0, 0);
        let fits = |segment: &&&StoredSegment| {
            (bytes, rows) = (bytes + segment.live_bytes(), rows + u64::from(segment.live_rows()));
            bytes <= BUILT_BYTES && rows <= MOST_ROWS
        };
        let count = segments[first..].iter().take(MOST_INPUTS).take_while(fits).count();
        (count > 1).then(|| ids(&segments[first..first + count]))
    })
}

/// The share of its usual merging that a flush does, in percent. What merging a byte costs varies
/// with the fields, so no fixed share keeps up with every index.
pub(super) fn urgency(manifest: &Manifest) -> u64 {
    let segments = manifest.segments.iter().filter(|segment| !segment.is_bulk).count() as u64;
    (100 + 25 * segments.saturating_sub(FEW_SEGMENTS)).min(400)
}

/// The smallest segments up to the last that those before it outweigh `factor` times. `idle` is in
/// order of size.
fn outweighed(idle: &[&StoredSegment], factor: u64) -> Option<Vec<u64>> {
    debug_assert!(idle.is_sorted_by_key(|segment| segment.live_bytes()));
    let (mut bytes, mut rows, mut chosen) = (0, 0, 0);
    for (at, segment) in idle.iter().enumerate().take(MOST_INPUTS) {
        let is_outweighed = at > 0 && factor * segment.live_bytes() <= bytes;
        bytes += segment.live_bytes();
        rows += u64::from(segment.live_rows());
        if is_outweighed && rows <= MOST_ROWS && bytes <= MOST_BYTES {
            chosen = at + 1;
        }
    }
    (chosen > 0).then(|| ids(&idle[..chosen]))
}

/// One segment that is worth rewriting by itself.
fn wasteful(idle: &[&StoredSegment]) -> Option<Vec<u64>> {
    let is_wasteful = |segment: &&&StoredSegment| {
        let parts = &segment.meta.parts;
        has_many_deleted(segment) || !(parts.is_counted || parts.values.is_empty())
    };
    idle.iter().find(is_wasteful).map(|segment| vec![segment.meta.id()])
}

fn has_many_deleted(segment: &StoredSegment) -> bool {
    segment.deletions.rows > segment.meta.parts.rows / 3
}

fn ids(segments: &[&StoredSegment]) -> Vec<u64> {
    segments.iter().map(|segment| segment.meta.id()).collect()
}
