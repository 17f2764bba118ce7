//! Checks the positions of a phrase's words, a batch of rows at a time.
//!
//! A *position key* is 32 bits: a row's index in its batch, and below it a position. The keys of
//! one word in one field ascend over the whole batch. So an exact phrase is one SIMD intersection
//! of its words' keys, each shifted by its distance from the last word. A phrase with slop is a
//! merge, in the order of its words, that keeps the fewest gaps for each possible end.

use multiversion::multiversion;

use super::members::{Member, MemberReader};
use crate::Result;
use crate::common::effort::Effort;
use crate::common::simd::{self, Buffer};
use crate::reading::query::Fields;
use crate::storage::segment::Postings;

/// The bits of a key for its position, with one to spare for shifting it. If a position needs more,
/// each row of that batch is matched alone, with [`LONE_POSITION_BITS`].
const POSITION_BITS: u8 = 21;
const BATCH_ROWS: usize = 1 << (32 - POSITION_BITS);
const LONE_POSITION_BITS: u8 = 32;

/// Where one part of a phrase occurs.
pub(super) enum Positions<'a> {
    Stored(Box<Postings<'a>>),
    /// Several terms, of which only one stands at any position.
    AnyOf(Vec<Postings<'a>>),
    /// A few members, of which only some places may count.
    Members(Vec<(&'a Member, MemberReader<'a>)>),
    Listed(ListedPositions),
}

/// A row, a field and a position.
type Occurrence = (u32, u8, u32);

/// Occurrences in order, in buckets of neighbouring rows.
#[derive(Default)]
pub(super) struct ListedPositions {
    places: Vec<Occurrence>,
    /// Where each bucket starts, and where the last ends.
    starts: Vec<usize>,
    first_row: u32,
    /// A bucket has two to this power rows.
    shift: u32,
}

impl ListedPositions {
    /// A counting sort into about as many buckets as there are places, each then sorted by itself.
    pub fn new(unsorted: Vec<Occurrence>) -> Self {
        let rows = || unsorted.iter().map(|place| place.0);
        let Some((first_row, last_row)) = rows().min().zip(rows().max()) else {
            return Self::default();
        };
        let shift = ((last_row - first_row) as usize / unsorted.len())
            .checked_ilog2()
            .map_or(0, |bits| bits + 1);
        let bucket = |row: u32| (row - first_row).unbounded_shr(shift) as usize;
        let mut starts = vec![0; bucket(last_row) + 2];
        rows().for_each(|row| starts[bucket(row)] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut places = vec![Occurrence::default(); unsorted.len()];
        for &place in unsorted.iter().rev() {
            let start = &mut starts[bucket(place.0)];
            *start -= 1;
            places[*start] = place;
        }
        starts.windows(2).for_each(|bucket| places[bucket[0]..bucket[1]].sort_unstable());
        Self { places, starts, first_row, shift }
    }

    fn of_row(&self, row: u32) -> impl Iterator<Item = &Occurrence> {
        let bucket = row.wrapping_sub(self.first_row).unbounded_shr(self.shift) as usize;
        let near = match self.starts.get(bucket..) {
            Some(&[start, end, ..]) => &self.places[start..end],
            _ => &[],
        };
        near[near.partition_point(|place| place.0 < row)..]
            .iter()
            .take_while(move |place| place.0 == row)
    }
}

/// Ascending position keys, indexed by field.
#[derive(Default)]
struct PositionKeys(Vec<Buffer<u32>>);

impl PositionKeys {
    fn clear(&mut self) {
        self.0.iter_mut().for_each(|keys| keys.set_len(0));
    }

    #[inline]
    fn of(&mut self, field: u8) -> &mut Buffer<u32> {
        if self.0.len() <= field.into() {
            self.0.resize_with(usize::from(field) + 1, Buffer::default);
        }
        &mut self.0[usize::from(field)]
    }

    fn fields(&self) -> impl Iterator<Item = (u8, &[u32])> {
        (0..=u8::MAX).zip(self.0.iter().map(|keys| &**keys)).filter(|(_, keys)| !keys.is_empty())
    }
}

impl Positions<'_> {
    fn rows(&self) -> usize {
        match self {
            Self::Stored(postings) => postings.rows as usize,
            Self::AnyOf(all) => all.iter().map(|postings| postings.rows as usize).sum(),
            Self::Members(members) => members.iter().map(|own| own.0.term.rows as usize).sum(),
            Self::Listed(listed) => listed.places.len(),
        }
    }

    /// Overwrites `keys` with the positions in `rows`, each plus its row's tag. A tag is the row's
    /// part of a key, plus the word's shift. Returns how many bits the highest position may take.
    fn list(
        &mut self,
        rows: &[u32],
        tags: &[u32],
        fields: Fields,
        keys: &mut PositionKeys,
    ) -> Result<u8> {
        keys.clear();
        let mut all = 0u32;
        let mut push = |at: usize, field: u8, position: u32| {
            keys.of(field).push(position.wrapping_add(tags[at]));
            all |= position;
        };
        match self {
            Self::Stored(postings) => return list_stored(postings, rows, tags, fields, keys),
            Self::AnyOf(all) => {
                let mut bits = 0;
                for postings in all {
                    bits = list_stored(postings, rows, tags, fields, keys)?.max(bits);
                }
                // This sort merges the runs that are in order already.
                keys.0.iter_mut().for_each(|keys| keys.sort());
                return Ok(bits);
            }
            Self::Members(members) => {
                for (member, reader) in &mut *members {
                    reader.places(member, rows, fields, |(at, field, position), _| {
                        push(at, field, position)
                    })?;
                }
                if members.len() > 1 {
                    keys.0.iter_mut().for_each(|keys| keys.sort_unstable());
                }
            }
            Self::Listed(listed) => {
                for (at, &row) in rows.iter().enumerate() {
                    let places = listed.of_row(row).filter(|place| fields.contains(place.1));
                    places.for_each(|&(_, field, position)| push(at, field, position));
                }
            }
        }
        Ok((u32::BITS - all.leading_zeros()) as u8)
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn list_stored(
    postings: &mut Postings<'_>,
    rows: &[u32],
    tags: &[u32],
    fields: Fields,
    keys: &mut PositionKeys,
) -> Result<u8> {
    let mut bits = 0;
    postings.probe_places(rows, |places, start, hits| {
        bits = places.position_bits().max(bits);
        (0..places.columns()).try_for_each(|column| match places.field(column) {
            field if fields.contains(field) => {
                places.list(column, hits, &tags[start..], keys.of(field))
            }
            _ => Ok(()),
        })
    })?;
    Ok(bits)
}

/// Matches one phrase in one segment. Its buffers are reused from batch to batch.
pub(super) struct PhraseMatcher<'a> {
    /// One for each distinct pattern.
    places: Vec<Positions<'a>>,
    /// Each part's ordinal, and its index in `places`.
    parts: Vec<(u32, usize)>,
    effort: &'a Effort<'a>,
    /// If set, the parts are taken in order, and this many other words may stand between them.
    /// Otherwise the phrase is exact, the rarest part comes first, and each ordinal is a shift.
    slop: Option<u32>,
    fields: Fields,
    /// The keys at which the parts so far can end. `gaps` has the fewest skipped words for each.
    ends: PositionKeys,
    gaps: PositionKeys,
    next_ends: PositionKeys,
    next_gaps: PositionKeys,
    keys: PositionKeys,
    /// The rows that still have an end, their indexes in the batch, and what they add to positions.
    rows: Vec<u32>,
    indexes: Vec<u32>,
    tags: Vec<u32>,
    has_end: Vec<bool>,
}

impl<'a> PhraseMatcher<'a> {
    /// A matcher that takes the parts in order, and so can [visit each
    /// end](PhraseMatcher::for_each_end).
    pub fn in_order(
        places: Vec<Positions<'a>>,
        parts: Vec<(u32, usize)>,
        slop: u32,
        fields: Fields,
        effort: &'a Effort<'a>,
    ) -> Self {
        let (ends, gaps, next_ends, next_gaps, keys, rows, indexes, tags, has_end) =
            Default::default();
        let slop = Some(slop);
        Self {
            places,
            parts,
            effort,
            slop,
            fields,
            ends,
            gaps,
            next_ends,
            next_gaps,
            keys,
            rows,
            indexes,
            tags,
            has_end,
        }
    }

    /// Lets an exact phrase start from its rarest word, which is faster but tells only which rows
    /// match.
    pub fn for_rows(mut self) -> Self {
        let last = self.parts.last().map_or(0, |part| part.0);
        if self.slop == Some(0) && last >> (POSITION_BITS - 1) == 0 {
            self.slop = None;
            self.parts.iter_mut().for_each(|(ordinal, _)| *ordinal = last - *ordinal);
            self.parts.sort_by_key(|&(_, at)| self.places[at].rows());
        }
        self
    }

    pub fn retain(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        let mut kept = Vec::new();
        self.for_each_batch(rows, &mut |own, _, _| kept.extend_from_slice(&own.rows))?;
        *rows = kept;
        Ok(())
    }

    /// Visits the row and field of each place where the phrase ends.
    pub fn for_each_end(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(u32, u8),
    ) -> Result<()> {
        self.for_each_batch(ascending, &mut |own, batch, bits| {
            for (field, ends) in own.ends.fields() {
                let ends = ends.chunk_by(|a, b| a == b);
                let rows = ends.filter_map(|same| batch.get(index_of(same[0], bits)));
                rows.for_each(|&row| visit(row, field));
            }
        })
    }

    /// Matches each batch, then calls `visit` with it and the number of position bits in its keys.
    fn for_each_batch(
        &mut self,
        ascending: &[u32],
        visit: &mut dyn FnMut(&Self, &[u32], u8),
    ) -> Result<()> {
        for batch in ascending.chunks(BATCH_ROWS) {
            if self.find_ends(batch, POSITION_BITS)? {
                visit(self, batch, POSITION_BITS);
                continue;
            }
            for row in batch.chunks(1) {
                self.find_ends(row, LONE_POSITION_BITS)?;
                visit(self, row, LONE_POSITION_BITS);
            }
        }
        Ok(())
    }

    /// Leaves the matching rows in `self.rows`, and their ends in `self.ends`. Returns false if a
    /// position does not fit in `bits`.
    fn find_ends(&mut self, batch: &[u32], bits: u8) -> Result<bool> {
        batch.clone_into(&mut self.rows);
        self.indexes.clear();
        self.indexes.extend(0..batch.len() as u32);
        for part in 0..self.parts.len() {
            let (ordinal, at) = self.parts[part];
            let moved = if self.slop.is_none() { ordinal } else { 0 };
            self.tags.clear();
            self.tags
                .extend(self.indexes.iter().map(|index| index.unbounded_shl(bits.into()) + moved));
            let needed =
                self.places[at].list(&self.rows, &self.tags, self.fields, &mut self.keys)?;
            if needed >= bits && bits < LONE_POSITION_BITS {
                return Ok(false);
            }
            self.effort.spend(self.keys.fields().map(|(_, keys)| keys.len()).sum())?;
            if part == 0 {
                std::mem::swap(&mut self.ends, &mut self.keys);
                self.gaps.clear();
            } else {
                self.follow(ordinal.wrapping_sub(self.parts[part - 1].0), bits);
            }
            if part > 0 || self.parts.len() == 1 {
                self.keep_rows_with_ends(batch.len(), bits);
            }
            if self.rows.is_empty() {
                break;
            }
        }
        Ok(true)
    }

    /// Replaces the ends by those keys of the current part that can follow one.
    fn follow(&mut self, distance: u32, bits: u8) {
        self.next_ends.clear();
        self.next_gaps.clear();
        for (field, ends) in self.ends.fields() {
            let (keys, next) = (&**self.keys.of(field), self.next_ends.of(field));
            if let Some(slop) = self.slop {
                let next_gaps = self.next_gaps.of(field);
                extend(
                    (ends, self.gaps.of(field)),
                    keys,
                    (distance, slop),
                    bits,
                    (next, next_gaps),
                );
            } else {
                let kept = simd::intersect(ends, keys, next.room(ends.len() + keys.len()));
                next.set_len(kept);
            }
        }
        std::mem::swap(&mut self.ends, &mut self.next_ends);
        std::mem::swap(&mut self.gaps, &mut self.next_gaps);
    }

    fn keep_rows_with_ends(&mut self, batch_rows: usize, bits: u8) {
        self.has_end.clear();
        self.has_end.resize(batch_rows, false);
        let (has_end, rows, indexes) =
            (&mut self.has_end[..], &mut self.rows[..], &mut self.indexes[..]);
        for &end in self.ends.fields().flat_map(|(_, ends)| ends) {
            if let Some(mark) = has_end.get_mut(index_of(end, bits)) {
                *mark = true;
            }
        }
        let mut kept = 0;
        for at in 0..indexes.len() {
            let index = indexes[at];
            (rows[kept], indexes[kept]) = (rows[at], index);
            kept += usize::from(has_end[index as usize]);
        }
        self.rows.truncate(kept);
        self.indexes.truncate(kept);
    }
}

#[inline]
fn index_of(key: u32, bits: u8) -> usize {
    (u64::from(key) >> bits) as usize
}

/// Appends the `keys` that lie `distance` after one of `ends`, with at most `slop` gaps in the
/// phrase so far. An end that has no entry in `gaps` has no gap.
fn extend(
    (ends, gaps): (&[u32], &[u32]),
    keys: &[u32],
    (distance, slop): (u32, u32),
    bits: u8,
    (next_ends, next_gaps): (&mut Buffer<u32>, &mut Buffer<u32>),
) {
    // Puts the keys of different rows too far apart for any slop.
    let widen = |key: u32| ((index_of(key, bits) as u64) << 34) + u64::from(key);
    // The key at which the next part would make a phrase without gaps, for the best end so far.
    let (mut gapless, mut next) = (None, 0);
    for &key in keys {
        let followed = |end: &u32| widen(*end) + u64::from(distance);
        while let Some(end) = ends.get(next).map(followed).filter(|&end| end <= widen(key)) {
            gapless = gapless
                .max(Some(end.saturating_sub(gaps.get(next).map_or(0, |&gaps| gaps.into()))));
            next += 1;
        }
        let gaps = gapless.and_then(|gapless| widen(key).checked_sub(gapless));
        if let Some(gaps) = gaps.filter(|&gaps| gaps <= slop.into()) {
            next_ends.push(key);
            next_gaps.push(gaps as u32);
        }
    }
}
