//! Brings a stored index up to date with changes that no trigger recorded.

use hashbrown::HashSet;

use super::edit::Edit;
use crate::common::effort::Effort;
use crate::host::{ReadHost, Scope, WriteHost};
use crate::storage::manifest::Journal;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::HASH_COLUMN;
use crate::storage::segment::keys::KeyReader;
use crate::writing::build::content_hash;
use crate::writing::changes::distinct_keys;
use crate::writing::indexer::Indexer;
use crate::{Key, Result};

/// Stored keys that are looked up in the source at a time.
const KEYS_AT_ONCE: usize = 4096;
/// The rows of each segment that a comparison samples.
const SAMPLED_ROWS: usize = 32;

/// Queues the key of each stored row that the source no longer has.
pub(crate) fn queue_vanished(index: &Indexer, host: &dyn WriteHost) -> Result<()> {
    let (mut edit, effort) = (Edit::begin(index, host)?, Effort::new(host));
    for segment in &edit.segments {
        let mut keys = KeyReader::new(&segment.reader(host));
        for rows in live_rows(segment).collect::<Vec<_>>().chunks(KEYS_AT_ONCE) {
            let stored = rows.iter().map(|&row| keys.key(row)).collect::<Result<Vec<_>>>()?;
            let mut vanished: HashSet<&Key> = stored.iter().collect();
            host.fetch(&stored, &mut |row| {
                vanished.remove(&row.key);
                effort.spend(100)
            })?;
            host.enqueue(&vanished.into_iter().cloned().collect::<Vec<_>>())?;
        }
    }
    // Connections may hold such rows in memory too. A new journal has them read theirs again.
    let old = std::mem::replace(&mut edit.manifest.journal, Journal::new()?);
    edit.manifest.discard(old.files());
    edit.publish(false, 0)
}

/// The keys of some stored rows that have no change queued, and whether the source has each as it was
/// indexed.
pub(crate) fn compare_sample(index: &Indexer, host: &dyn ReadHost) -> Result<Vec<(Key, bool)>> {
    let entries = host.entries(Scope::All, None, usize::MAX)?;
    let (queued, mut verdicts) = (distinct_keys(index.definition(), host, &entries)?, Vec::new());
    for segment in &index.stored(host)?.segments {
        let reader = segment.reader(host);
        let (mut keys, mut hashes) = (KeyReader::new(&reader), reader.row_column(HASH_COLUMN));
        let step = (segment.live_rows() as usize).div_ceil(SAMPLED_ROWS).max(1);
        for row in live_rows(segment).step_by(step) {
            let (key, hash) = (keys.key(row)?, hashes.get(row.into())?);
            if queued.binary_search(&key).is_err() {
                host.fetch(&[key], &mut |row| {
                    let is_same = u64::from(content_hash(index.layout(), &row)) == hash;
                    verdicts.push((row.key, is_same));
                    Ok(())
                })?;
            }
        }
    }
    Ok(verdicts)
}

fn live_rows(segment: &LiveSegment) -> impl Iterator<Item = u32> {
    (0..segment.segment.meta.parts.rows).filter(|&row| segment.is_live(row))
}
