//! Which segments to merge.

use crate::manifest::{Manifest, StoredSegment};

/// Upkeep leaves larger segments apart: merging them would gain searches little.
const MOST_ROWS: u64 = 8 << 20;
const MOST_BYTES: u64 = 2 << 30;
/// The most inputs of one merge.
const MOST_INPUTS: usize = 32;

/// The inputs of a merge that is worth starting.
///
/// Segments fall into tiers by size, and the smallest merge as soon as together they outweigh the
/// next tier. So sizes at least double from one segment to the next, a search meets about half as
/// many segments as there are tiers, and a row is rewritten about as often.
pub(super) fn choose(manifest: &Manifest) -> Option<Vec<u64>> {
    let mut idle: Vec<&StoredSegment> = manifest
        .segments
        .iter()
        .filter(|segment| !manifest.is_merging(segment.meta.id()))
        .collect();
    idle.sort_by_key(|segment| segment.live_bytes());
    let (mut bytes, mut rows, mut chosen) = (0, 0, 0);
    for (at, segment) in idle.iter().enumerate().take(MOST_INPUTS) {
        let is_outweighed = at > 0 && segment.live_bytes() <= bytes;
        bytes += segment.live_bytes();
        rows += u64::from(segment.live_rows());
        if is_outweighed && rows <= MOST_ROWS && bytes <= MOST_BYTES {
            chosen = at + 1;
        }
    }
    if chosen > 0 {
        return Some(idle[..chosen].iter().map(|segment| segment.meta.id()).collect());
    }
    let is_wasteful = |segment: &&StoredSegment| {
        let parts = &segment.meta.parts;
        segment.deletions.rows > parts.rows / 4 || !(parts.is_counted || parts.values.is_empty())
    };
    idle.into_iter().find(is_wasteful).map(|segment| vec![segment.meta.id()])
}
