//! The one mutable record of an index: which files make it up.

mod backfill;
mod journal;
mod versions;

pub(crate) use self::backfill::{Advance, Backfill, Part};
pub(crate) use self::journal::Journal;
pub use self::versions::FORMAT_VERSION;
use crate::host::CHUNK_BYTES;
use crate::schema::Schema;
use crate::schema::layout::Layout;
use crate::storage::file::File;
use crate::storage::records::StoredLayout;
pub(crate) use crate::storage::records::{Manifest, PendingMerge, StoredSegment};
use crate::storage::segment::{Deletions, SegmentMeta};
use crate::{Error, Result};

impl From<&Layout> for StoredLayout {
    fn from(layout: &Layout) -> Self {
        let Layout { language, is_minimal, units, value_fields, dimensions, tenant } =
            layout.clone();
        let language = language.name().to_owned();
        Self { language, is_minimal, units, value_fields, dimensions, tenant }
    }
}

impl Manifest {
    pub fn new(schema: &Schema) -> Self {
        let (rules, layout) = (schema.analyzer.rules(), (&schema.layout).into());
        let (segments, merges, garbage, backfill, journal) = Default::default();
        Self { rules, layout, segments, merges, garbage, backfill, journal }
    }

    /// Reads the manifest of an index with this layout.
    pub fn decode(bytes: &[u8], layout: &Layout) -> Result<Self> {
        let manifest = Self::decode_any(bytes)?;
        if manifest.layout != layout.into() {
            return Err(Error::damaged("it was built from another definition"));
        }
        manifest.segments.iter().try_for_each(|segment| segment.meta.check(layout))?;
        Ok(manifest)
    }

    /// Every file in use.
    pub fn files(&self) -> impl Iterator<Item = File> {
        let merges = self.merges.iter().flat_map(PendingMerge::all_files);
        let segments = self.segments.iter().flat_map(StoredSegment::files);
        segments.chain(merges).chain(self.journal.files())
    }

    pub fn discard(&mut self, files: impl IntoIterator<Item = File>) {
        self.garbage
            .extend(files.into_iter().map(|file| file.chunk_ids()).filter(|ids| !ids.is_empty()));
    }

    /// The most that the chunks which wait to be deleted can hold.
    pub fn garbage_bytes(&self) -> u64 {
        let chunks = self.garbage.iter().map(|ids| ids.end.abs_diff(ids.start));
        chunks.fold(0, u64::saturating_add).saturating_mul(CHUNK_BYTES as u64)
    }

    pub fn is_merging(&self, segment: u64) -> bool {
        self.merges.iter().any(|merge| merge.inputs.contains(&segment))
    }
}

impl StoredSegment {
    pub fn new(meta: SegmentMeta) -> Self {
        Self { meta, deletions: Deletions::default(), is_bulk: false }
    }

    pub fn files(&self) -> impl Iterator<Item = File> {
        self.meta.files.all().into_iter().chain(self.deletions.files())
    }

    pub fn live_rows(&self) -> u32 {
        self.meta.parts.rows.saturating_sub(self.deletions.rows)
    }

    /// The sum of each text field's lengths over the rows that are not deleted.
    pub fn live_lengths(&self) -> Vec<u64> {
        let mut lengths = self.meta.parts.total_lengths.clone();
        lengths
            .iter_mut()
            .zip(&self.deletions.lengths)
            .for_each(|(all, gone)| *all = all.saturating_sub(*gone));
        lengths
    }

    /// Roughly what a merge would keep.
    pub fn live_bytes(&self) -> u64 {
        let share = f64::from(self.live_rows()) / f64::from(self.meta.parts.rows);
        (self.meta.bytes() as f64 * share) as u64
    }
}

impl PendingMerge {
    pub fn all_files(&self) -> impl Iterator<Item = File> {
        self.files.iter().copied().chain([self.state])
    }
}
