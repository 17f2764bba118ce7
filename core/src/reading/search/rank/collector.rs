//! The top-k collector of one segment.
//!
//! It appends hits to a buffer, and cuts that back to k by selection from time to time, which takes
//! amortised constant time for each hit. A tie goes to the lower key.

use hashbrown::HashSet;

use crate::common::rows::RowSet;
use crate::storage::segment::SegmentReader;
use crate::storage::segment::keys::{KeyOrder, KeyReader};
use crate::{Key, Result};

/// Hashing the offered rows beats clearing a bit for each of a segment's, if it has so many more.
const ROWS_FOR_EACH_WANTED: usize = 4096;
/// A collector of up to this many rows is cut after every offer, which keeps its threshold tight.
const SHORT: usize = 16;

/// Leaves out the rows that score above a bookmark.
#[derive(Clone, Copy)]
pub(crate) struct Ceiling<'a> {
    pub score: f64,
    /// If given, a row with that very score needs a higher key, or if `true`, at least this one.
    pub key: Option<(&'a Key, bool)>,
    /// About how many rows it leaves out.
    pub passed: usize,
}

/// A [`Ceiling`] in one segment.
struct SegmentCeiling<'a> {
    score: f64,
    /// The least ordinal of a key with which a row may have that score.
    least_tied: u32,
    keys: KeyReader<'a>,
}

pub(super) struct TopKCollector<'a> {
    wanted: usize,
    /// About how many rows score at least as high as the last that is wanted.
    depth: usize,
    ceiling: Option<Box<SegmentCeiling<'a>>>,
    order: KeyOrder<'a>,
    entries: Vec<PackedHit>,
    /// The score's bits of the worst entry at the last cut, and the last row that may win a tie with
    /// it. `None` before the first cut.
    last: Option<(u64, u32)>,
    /// The threshold until the collector is full, from earlier segments.
    initial_threshold: f64,
    /// The rows that have been offered. Several lists may lead to the same row.
    offered: Offered,
    /// Whether a row may have several entries, of which the best counts.
    has_repeats: bool,
}

enum Offered {
    Few(HashSet<u32>),
    Many(RowSet),
}

impl<'a> TopKCollector<'a> {
    pub fn new(
        (wanted, initial_threshold): (usize, f64),
        ceiling: Option<Ceiling<'_>>,
        segment: &SegmentReader<'a>,
    ) -> Result<Self> {
        let (range, depth) =
            (segment.range, wanted.saturating_add(ceiling.map_or(0, |own| own.passed)));
        let in_segment = |Ceiling { score, key, .. }| {
            let mut keys = KeyReader::new(segment);
            let least_tied = key.map_or(Ok(0), |(key, is_kept)| keys.count_below(key, !is_kept));
            least_tied.map(|least_tied| Box::new(SegmentCeiling { score, least_tied, keys }))
        };
        // Out of key order, every row that ties is offered.
        let offered =
            if range.is_in_key_order && depth < range.len() as usize / ROWS_FOR_EACH_WANTED {
                Offered::Few(HashSet::with_capacity(4 * wanted))
            } else {
                Offered::Many(range.empty_set())
            };
        Ok(Self {
            wanted,
            depth,
            ceiling: ceiling.map(in_segment).transpose()?,
            order: KeyOrder::new(segment),
            entries: Vec::new(),
            last: None,
            initial_threshold,
            offered,
            has_repeats: false,
        })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn has_ceiling(&self) -> bool {
        self.ceiling.is_some()
    }

    #[inline]
    fn is_under_ceiling(&mut self, row: u32, score: f64) -> Result<bool> {
        let Some(ceiling) = &mut self.ceiling else { return Ok(true) };
        Ok(score < ceiling.score
            || (score == ceiling.score && ceiling.keys.ordinal_of(row)? >= ceiling.least_tied))
    }

    /// Lets every row be offered again, now that its score may have risen.
    pub fn start_over(&mut self) {
        match &mut self.offered {
            Offered::Few(rows) => rows.clear(),
            Offered::Many(rows) => rows.clear(),
        }
        self.has_repeats = !self.entries.is_empty();
    }

    #[inline]
    pub fn has_seen(&self, row: u32) -> bool {
        match &self.offered {
            Offered::Few(rows) => rows.contains(&row),
            Offered::Many(rows) => rows.contains(row),
        }
    }

    /// The least score with which a row numbered `first` or higher can still enter.
    #[inline]
    pub fn threshold(&self, first: u32) -> f64 {
        self.last.map_or(self.initial_threshold, |(bits, row)| {
            f64::from_bits(bits + u64::from(first > row))
        })
    }

    /// Takes the rows that reach the threshold, unless they have been offered before.
    #[inline]
    pub fn offer(&mut self, hits: impl Iterator<Item = (u32, f64)>) -> Result<()> {
        for (row, score) in hits {
            if score >= self.threshold(row)
                && !self.has_seen(row)
                && self.is_under_ceiling(row, score)?
            {
                self.entries.push(PackedHit::new(row, self.order.of(row)?, score));
            }
            match &mut self.offered {
                Offered::Few(rows) => drop(rows.insert(row)),
                Offered::Many(rows) => rows.insert(row),
            }
        }
        let surplus = if self.wanted <= SHORT { 0 } else { self.wanted / 4 };
        let is_due = self.last.is_none() || self.entries.len() - self.wanted > surplus;
        if is_due && self.entries.len() >= self.wanted {
            self.cut();
        }
        Ok(())
    }

    fn cut(&mut self) {
        if self.has_repeats {
            self.entries.sort_unstable_by_key(|hit| (hit.unpack().0, *hit));
            self.entries.dedup_by_key(|hit| hit.unpack().0);
        }
        if self.entries.len() >= self.wanted {
            let (row, score) = self.entries.select_nth_unstable(self.wanted - 1).1.unpack();
            self.last =
                Some((score.to_bits(), if self.order.is_row_order() { row } else { u32::MAX }));
            self.entries.truncate(self.wanted);
        }
    }

    /// At most `wanted` rows with their scores, best first.
    pub fn into_sorted(mut self) -> impl Iterator<Item = (u32, f64)> + use<> {
        self.cut();
        self.entries.sort_unstable();
        self.entries.into_iter().map(PackedHit::unpack)
    }
}

/// A row and its score in one integer, so that selecting and sorting, which are hot, compare
/// without branches. The better hit is the lower: the score's bits are inverted, and stand above the
/// row's place in key order and then the row. Scores are not negative, so their bits order as they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PackedHit(u128);

impl PackedHit {
    #[inline]
    fn new(row: u32, by_key: u32, score: f64) -> Self {
        Self(u128::from(!score.to_bits()) << 64 | u128::from(by_key) << 32 | u128::from(row))
    }

    #[inline]
    fn unpack(self) -> (u32, f64) {
        (self.0 as u32, f64::from_bits(!(self.0 >> 64) as u64))
    }
}
