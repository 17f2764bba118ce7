//! The postings of a prefix that many rows hold, merged once and kept in the connection's cache.
//!
//! A search box asks for the same few of these all day, and each stands for thousands of terms. The
//! list takes less room than the chunks that it spares, and holds nothing that depends on the other
//! segments or on deletions.

use std::rc::Rc;

use super::candidates::ProbeHits;
use super::matcher::SegmentContext;
use super::members::{MemberReader, Members};
use super::merged::Ranks;
use super::scorer::{Scorer, TermScorer};
use crate::Result;
use crate::common::budget;
use crate::common::rows::{RowSet, list_bits};
use crate::common::simd::BLOCK;
use crate::reading::query::{ExpansionId, Fields, Reach};
use crate::storage::file::DerivedKey;
use crate::storage::segment::{LENGTH_COLUMN, LastRows};

/// A list is kept if it has a posting for one row in this many, from at least so many terms.
const ONE_IN: u64 = 32;
const LEAST_MEMBERS: usize = 8;
/// Stands for a `tf` that is no lower whole number.
const LISTED: u8 = u8::MAX;

/// Each row's highest `tf` among the members, in units. All members have the same grade.
pub(super) struct KeptList {
    rows: Ranks,
    tfs: Vec<u8>,
    /// By index, ascending.
    listed_tfs: Vec<(u32, f32)>,
    last_rows: Vec<[u8; 4]>,
    offset: f32,
    least: Vec<f32>,
}

/// Where the cache has, or could have, an expansion's list.
#[derive(Clone, Copy)]
pub(super) struct KeptSlot<'a> {
    context: SegmentContext<'a>,
    expansion: ExpansionId,
    fields: Fields,
    key: DerivedKey,
}

impl<'a> KeptSlot<'a> {
    /// `None` if such a list is never kept.
    pub fn new(
        (context, scorer): (SegmentContext<'a>, &Scorer),
        expansion: ExpansionId,
        fields: Fields,
    ) -> Option<Self> {
        let wanted = &context.query.expansions[expansion];
        (wanted.reach() == Reach::Longer && scorer.is_in_units).then(|| {
            let key = DerivedKey::new(context.segment.meta.id(), ("prefix", wanted, fields));
            Self { context, expansion, fields, key }
        })
    }

    pub fn get(self) -> Option<Rc<KeptList>> {
        self.context.segment.cache.derived(self.key)
    }

    /// Also merges the list, if it is worth keeping and has been wanted before.
    pub fn get_or_merge(self, scorer: &TermScorer) -> Result<Option<Rc<KeptList>>> {
        if let Some(list) = self.get() {
            return Ok(Some(list));
        }
        let (segment, members) = (self.context.segment, self.context.members(self.expansion)?);
        let rows = segment.rows() as usize;
        if members.terms.len() < LEAST_MEMBERS
            || members.postings() * ONE_IN < rows as u64
            || rows > segment.cache.capacity() / 8
            || !segment.cache.is_wanted_again(self.key)
        {
            return Ok(None);
        }
        // The list serves every tenant.
        let whole = SegmentContext {
            segment: self.context.live.segment.reader(self.context.host),
            ..self.context
        };
        let list = KeptList::new(whole, members, self.fields, scorer)?;
        let bytes = list.bytes();
        Ok(Some(segment.cache.keep_derived(self.key, list, bytes)))
    }
}

impl KeptList {
    fn new<'a>(
        context: SegmentContext<'a>,
        members: &'a Members,
        fields: Fields,
        scorer: &TermScorer,
    ) -> Result<Self> {
        let rows = context.segment.rows();
        budget::claim(3 * rows as usize)?;
        let (mut by_row, mut others) = (vec![0u8; rows as usize], Vec::new());
        let mut reader = MemberReader::new(context);
        for member in &members.terms {
            let add = |row: u32, tf: f32, _| match by_row.get_mut(row as usize) {
                Some(best) if f32::from(tf as u8) == tf && tf < f32::from(LISTED) => {
                    *best = (*best).max(tf as u8);
                }
                Some(_) => others.push((row, tf)),
                None => {}
            };
            reader.read(member, fields, |field| scorer.weight(field), add)?;
        }
        others.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        others.dedup_by_key(|other| other.0);
        for (row, tf) in &mut others {
            *tf = tf.max(std::mem::replace(&mut by_row[*row as usize], LISTED).into());
        }

        let word = |tfs: &[u8]| tfs.iter().rfold(0, |bits, &tf| bits << 1 | u64::from(tf > 0));
        let set = RowSet::of_words(by_row.chunks(64).map(word).collect(), rows);
        let mut tfs = Vec::with_capacity(set.len() as usize);
        tfs.extend(set.iter().map(|row| by_row[row as usize]));
        let rows = Ranks::new(set);
        others.iter_mut().for_each(|(row, _)| *row = rows.index_of(*row) as u32);
        let (last_rows, offset, least) = Default::default();
        let mut list = Self { rows, tfs, listed_tfs: others, last_rows, offset, least };
        list.summarise_blocks(context)?;
        Ok(list)
    }

    fn summarise_blocks(&mut self, context: SegmentContext<'_>) -> Result<()> {
        let parts = &context.segment.meta.parts;
        let units = parts.total_lengths.iter().zip(&context.searcher.schema.layout.units);
        let total: f32 = units.map(|(&length, &unit)| length as f32 * unit as f32).sum();
        // At the usual `b`, a norm is in proportion to a third of the average length plus the row's.
        let offset = (total / parts.rows as f32 / 3.0).max(1.0);
        self.offset = offset;
        let mut column = context.segment.row_column(LENGTH_COLUMN);
        let (mut rows, mut tfs, mut lengths) = ([0; BLOCK], [0.0; BLOCK], [0; BLOCK]);
        for block in 0..self.tfs.len().div_ceil(BLOCK) {
            context.effort.spend(BLOCK)?;
            let count = self.read_block(block, &mut rows, &mut tfs);
            column.gather(&rows[..count], &mut lengths)?;
            let ratios =
                lengths.iter().zip(&tfs[..count]).map(|(&own, tf)| (offset + own as f32) / tf);
            self.least.push(ratios.fold(f32::MAX, f32::min));
            self.last_rows.push(rows[count - 1].to_le_bytes());
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.rows.bytes()
            + self.tfs.len()
            + size_of_val(&self.listed_tfs[..])
            + size_of_val(&self.last_rows[..])
            + size_of_val(&self.least[..])
    }

    pub fn rows(&self) -> u32 {
        self.tfs.len() as u32
    }

    pub fn last_rows(&self) -> LastRows<'_> {
        LastRows(&self.last_rows)
    }

    /// The offset, and each block's least, of a [bound](crate::storage::segment::champions::Cutoff)
    /// on the block's rows.
    pub fn cutoffs(&self) -> (f32, &[f32]) {
        (self.offset, &self.least)
    }

    /// Writes a block's rows and their `tf`, and returns their number.
    pub fn read_block(&self, block: usize, rows: &mut [u32], tfs: &mut [f32]) -> usize {
        let indexes = block * BLOCK..self.tfs.len().min((block + 1) * BLOCK);
        let word = self.last_rows().start(block) / 64;
        let earlier = indexes.start - self.rows.index_of(word * 64);
        let mut found = [0; BLOCK + 2 * 64];
        list_bits(&self.rows.set().words()[word as usize..], word * 64, &mut found);
        rows[..indexes.len()].copy_from_slice(&found[earlier..][..indexes.len()]);
        tfs.iter_mut().zip(indexes.clone()).for_each(|(tf, index)| *tf = self.tf(index));
        indexes.len()
    }

    /// Appends to `probed` those of `ascending` that it has.
    pub fn probe(&self, ascending: &[u32], probed: &mut ProbeHits) {
        for (at, &row) in (0..).zip(ascending).filter(|(_, row)| self.rows.set().contains(**row)) {
            probed.indexes.push(at);
            probed.tfs.push(self.tf(self.rows.index_of(row)));
        }
    }

    #[inline]
    fn tf(&self, index: usize) -> f32 {
        match self.tfs[index] {
            LISTED => {
                let at = self.listed_tfs.partition_point(|listed| (listed.0 as usize) < index);
                self.listed_tfs[at].1
            }
            tf => tf.into(),
        }
    }
}
