//! A set of segments in which each key is live at most once, with the statistics of their live rows.
//! It is what one statement searches.

mod failures;
mod keys;
mod restricted;
mod value_counts;

use std::cmp::Reverse;
use std::rc::Rc;

pub(crate) use failures::{due_for_retry, failed_rows, failure_sets};
pub(crate) use keys::{Keys, RowId};
pub(crate) use value_counts::{Holdings, ValueCounts};

use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::schema::Schema;
use crate::storage::file::Reader;
use crate::storage::segment::keys::KeyReader;
use crate::storage::segment::terms::{Term, failure};
use crate::storage::segment::words::{self, FieldCounts};
use crate::storage::segment::{Removed, Segment, SegmentReader};
use crate::{Key, Result};

/// [`LiveSegment::find`] first narrows more keys than this to the segment's range.
const MANY_KEYS: usize = 256;
/// Keys looked up between two checks for a cancel.
const KEYS_BETWEEN_CHECKS: usize = 4096;

/// A segment, and which of its rows are *live*: neither deleted nor hidden. Clones share the sets.
#[derive(Clone)]
pub(crate) struct LiveSegment {
    pub segment: Rc<Segment>,
    /// Rows that the manifest lists as deleted.
    pub deleted: Rc<Removed>,
    /// Other rows to leave out, because they have changed since or the reader may not see them.
    pub hidden: Rc<Removed>,
    /// The sum of each text field's lengths over the live rows.
    pub lengths: Rc<[u64]>,
}

impl LiveSegment {
    /// A segment with no row removed.
    pub fn whole(segment: Rc<Segment>) -> Self {
        let lengths = segment.meta.parts.total_lengths[..].into();
        Self { segment, deleted: Rc::default(), hidden: Rc::default(), lengths }
    }

    /// Its range covers the live rows.
    pub fn reader<'a>(&'a self, host: &'a dyn ReadHost) -> SegmentReader<'a> {
        let whole = self.segment.reader(host);
        SegmentReader { range: self.hidden.others().map_or(whole.range, |own| own.range), ..whole }
    }

    pub fn live_rows(&self) -> u32 {
        self.segment.meta.parts.rows - self.deleted.len() - self.hidden.len()
    }

    /// Whether every row is live.
    pub fn is_whole(&self) -> bool {
        self.deleted.len() + self.hidden.len() == 0
    }

    #[inline]
    pub fn is_live(&self, row: u32) -> bool {
        !self.deleted.contains(row) && !self.hidden.contains(row)
    }

    /// Removes the rows that are not live. The loop does not branch on a row, which is unpredictable.
    pub fn retain_live(&self, rows: &mut Vec<u32>) {
        for removed in [&self.deleted, &self.hidden].into_iter().filter(|removed| removed.len() > 0)
        {
            let mut kept = 0;
            for at in 0..rows.len() {
                let row = rows[at];
                rows[kept] = row;
                kept += usize::from(!removed.contains(row));
            }
            rows.truncate(kept);
        }
    }

    pub fn count_live(&self, rows: &RowSet) -> u64 {
        rows.len() - self.deleted.count_in(rows) - self.hidden.count_in(rows)
    }

    /// [`LiveSegment::retain_live`] for a set.
    pub fn keep_live(&self, rows: &mut RowSet) {
        self.deleted.remove_from(rows);
        self.hidden.remove_from(rows);
    }

    /// How many live rows hold the term `text`.
    pub fn holding(&self, host: &dyn ReadHost, text: &[u8], term: &Term) -> Result<u32> {
        let segment = self.reader(host);
        let gone = self.deleted.holding_term(&segment, text, term)?
            + self.hidden.holding_term(&segment, text, term)?;
        Ok(term.rows.saturating_sub(gone))
    }

    /// How many live rows hold the word with this entry in the word dictionary, in each field or
    /// `only` in one. It overwrites `term` with the word's.
    pub fn holding_word(
        &self,
        host: &dyn ReadHost,
        (key, payload): (&[u8], &[u8]),
        only: Option<u8>,
        term: &mut Vec<u8>,
    ) -> Result<FieldCounts> {
        let mut counts = words::parse(key, payload, term)?;
        counts.retain(|count| only.is_none_or(|field| count.0 == field));
        for removed in [&self.deleted, &self.hidden] {
            if removed.len() > 0 && !counts.is_empty() {
                words::subtract(&mut counts, &removed.holding_word(&self.reader(host), term, key)?);
            }
        }
        Ok(counts)
    }

    /// The live rows with these sorted keys.
    pub fn find(&self, host: &dyn ReadHost, mut keys: &[Key]) -> Result<Vec<u32>> {
        debug_assert!(keys.is_sorted());
        let (mut reader, mut rows) = (KeyReader::new(&self.reader(host)), Vec::new());
        // A backfill's segments do not overlap, so most of them lie outside these keys' range.
        if keys.len() > MANY_KEYS
            && let Some(last) = self.segment.meta.parts.rows.checked_sub(1)
        {
            let (first, last) = (reader.sorted.key(0)?, reader.sorted.key(last)?);
            keys = &keys[..keys.partition_point(|key| *key <= last)];
            keys = &keys[keys.partition_point(|key| *key < first)..];
        }
        for batch in keys.chunks(KEYS_BETWEEN_CHECKS) {
            for key in batch {
                rows.extend(reader.find(key)?.filter(|&row| self.is_live(row)));
            }
            if batch.len() == KEYS_BETWEEN_CHECKS {
                host.check_interrupt()?;
            }
        }
        Ok(rows)
    }

    /// Hides rows, which must be live and distinct. After an error nothing has changed.
    pub fn hide(&mut self, host: &dyn ReadHost, rows: &[u32]) -> Result<()> {
        debug_assert!(rows.iter().all(|&row| self.is_live(row)));
        if rows.is_empty() {
            return Ok(());
        }
        let gone = self.reader(host).lengths_of(rows)?;
        self.lengths =
            self.lengths.iter().zip(gone).map(|(all, gone)| all.saturating_sub(gone)).collect();
        let hidden = Rc::make_mut(&mut self.hidden);
        rows.iter().for_each(|&row| hidden.insert(self.segment.meta.parts.rows, row));
        Ok(())
    }
}

/// Hides the rows with these sorted keys in every segment. Doing so twice is harmless.
pub(crate) fn hide_keys(
    segments: &mut [LiveSegment],
    host: &dyn ReadHost,
    keys: &[Key],
) -> Result<()> {
    segments.iter_mut().try_for_each(|segment| segment.hide(host, &segment.find(host, keys)?))
}

/// The rows that one statement searches, and their statistics. It never changes.
pub(crate) struct Searcher {
    pub schema: Rc<Schema>,
    /// Largest first, so that a search's threshold rises early. Each key is live in at most one.
    pub segments: Vec<LiveSegment>,
    /// `N` in the formula.
    pub rows: u64,
    /// Rows that stand only for a failure, and are not among `rows`.
    pub unkeyed_rows: u64,
    /// The sum of each text field's lengths.
    pub lengths: Vec<u64>,
    /// Whether it is some of another searcher's rows, and so may hide most of a segment.
    pub is_restricted: bool,
}

impl Reader for Searcher {
    fn reads(&self, chunk: i64) -> bool {
        let mut files = self.segments.iter().flat_map(|live| live.segment.meta.files.all());
        files.any(|file| file.chunk_ids().contains(&chunk))
    }
}

impl Searcher {
    pub fn new(
        schema: Rc<Schema>,
        mut segments: Vec<LiveSegment>,
        host: &dyn ReadHost,
    ) -> Result<Self> {
        segments.retain(|segment| segment.live_rows() > 0);
        segments.sort_by_key(|segment| Reverse(segment.live_rows()));
        let (mut rows, mut unkeyed_rows, mut lengths) =
            (0, 0, vec![0u64; schema.layout.units.len()]);
        for segment in &segments {
            rows += u64::from(segment.live_rows());
            lengths
                .iter_mut()
                .zip(&*segment.lengths)
                .for_each(|(sum, more)| *sum = sum.saturating_add(*more));
            if segment.segment.meta.parts.has_failures
                && let Some(term) = segment.reader(host).term(failure::UNKEYED)?
            {
                unkeyed_rows += u64::from(segment.holding(host, failure::UNKEYED, &term)?);
            }
        }
        Ok(Self {
            schema,
            segments,
            rows: rows.saturating_sub(unkeyed_rows),
            unkeyed_rows,
            lengths,
            is_restricted: false,
        })
    }
}
