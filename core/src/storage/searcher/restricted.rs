//! Searchers over some of another's rows, whose statistics come from those rows alone.

use std::rc::Rc;

use super::{LiveSegment, Searcher};
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::interner::Interner;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::storage::segment::Removed;
use crate::storage::segment::keys::KeyReader;

/// Listed keys are sorted and looked up once they take this much memory.
const LISTED_BYTES: usize = 4 << 20;

impl Searcher {
    /// The live rows among `shown`, which has a set for each segment. Besides a few passes over
    /// those sets, it takes time in proportion to the rows in them.
    pub fn restricted(&self, host: &dyn ReadHost, shown: Vec<RowSet>) -> Result<Self> {
        debug_assert_eq!(shown.len(), self.segments.len());
        let mut segments = Vec::new();
        for (live, mut shown) in self.segments.iter().zip(shown) {
            live.keep_live(&mut shown);
            let hidden = Removed::all_but(&shown, &live.reader(host), self.schema.layout.tenant)?;
            let rows = hidden.others().map_or(&[][..], |others| &others.rows);
            if rows.len() == live.live_rows() as usize {
                segments.push(live.clone());
                continue;
            }
            segments.push(LiveSegment {
                segment: live.segment.clone(),
                lengths: live.reader(host).lengths_of(rows)?.into(),
                // The deleted rows are among the hidden ones.
                deleted: Rc::default(),
                hidden: Rc::new(hidden),
            });
            host.check_interrupt()?;
        }
        Ok(Self { is_restricted: true, ..Self::new(self.schema.clone(), segments, host)? })
    }

    /// For each segment, the rows whose keys the host lists as visible.
    pub fn listed_rows(&self, host: &dyn ReadHost) -> Result<Vec<RowSet>> {
        let mut sets = self.empty_sets();
        let (mut keys, mut waiting) = (self.keys(host), Interner::default());
        host.visible_keys(&mut |key| {
            // An integer leads almost straight to its row.
            if key.as_integer().is_some() {
                keys.find(&key)?.into_iter().for_each(|id| sets[id.segment].insert(id.row));
                return Ok(());
            }
            waiting.intern(key.as_bytes());
            if waiting.bytes() > LISTED_BYTES.min(budget::limit() / 8) {
                self.insert_rows(host, &std::mem::take(&mut waiting), &mut sets)?;
            }
            Ok(())
        })?;
        self.insert_rows(host, &waiting, &mut sets)?;
        Ok(sets)
    }

    pub fn empty_sets(&self) -> Vec<RowSet> {
        self.segments.iter().map(|live| RowSet::new(live.segment.meta.parts.rows)).collect()
    }

    /// Adds the live rows with these keys, in one pass over each segment's.
    fn insert_rows(&self, host: &dyn ReadHost, keys: &Interner, sets: &mut [RowSet]) -> Result<()> {
        let effort = Effort::new(host);
        let mut missing: Vec<_> =
            keys.sorted(&effort)?.into_iter().map(|id| keys.get(id)).collect();
        for (live, set) in self.segments.iter().zip(sets) {
            effort.spend(5 * missing.len())?;
            let mut rows = KeyReader::new(&live.reader(host)).find_each(&missing)?.into_iter();
            missing.retain(|_| {
                let row = rows.next().flatten().filter(|&row| live.is_live(row));
                row.inspect(|&row| set.insert(row)).is_none()
            });
        }
        Ok(())
    }
}
