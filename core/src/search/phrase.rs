//! Checks that patterns stand in order, a batch of rows at a time.

use crate::Result;
use crate::effort::Effort;
use crate::query::Fields;
use crate::segment::Postings;

/// Where one part of a phrase occurs.
pub(super) enum Places<'a> {
    Stored(Box<Postings<'a>>),
    /// Rows, fields and positions, in order.
    Listed(Vec<(u32, u8, u32)>),
}

/// A row's index in its batch, a field and a position, in that order of significance.
type Spot = u64;
const BATCH_ROWS: usize = 1 << 16;

fn spot(index: usize, field: u8, position: u32) -> Spot {
    (index as u64) << 41 | u64::from(field) << 33 | u64::from(position)
}

impl Places<'_> {
    /// Appends the spots in `rows`, in order.
    fn list(
        &mut self,
        rows: &[u32],
        indexes: &[u32],
        fields: Fields,
        spots: &mut Vec<Spot>,
    ) -> Result<()> {
        match self {
            Self::Stored(postings) => postings.probe(rows, |block, start, hits| {
                for hit in hits {
                    let (index, slot) = (indexes[start + usize::from(hit.wanted)], hit.slot);
                    for column in 0..block.columns() {
                        let field = block.field(column);
                        if fields.contains(field) {
                            let base = spot(index as usize, field, 0);
                            block.places(column, slot as usize, |place| {
                                spots.push(base | u64::from(place.position))
                            })?;
                        }
                    }
                }
                Ok(())
            }),
            Self::Listed(places) => {
                for (&row, &index) in rows.iter().zip(indexes) {
                    let from = &places[places.partition_point(|place| place.0 < row)..];
                    let here = from
                        .iter()
                        .take_while(|place| place.0 == row)
                        .filter(|place| fields.contains(place.1));
                    spots.extend(
                        here.map(|&(_, field, position)| spot(index as usize, field, position)),
                    );
                }
                Ok(())
            }
        }
    }
}

pub(super) struct PhraseMatcher<'a> {
    /// One for each distinct pattern.
    places: Vec<Places<'a>>,
    /// Each part's ordinal, and its index in `places`.
    parts: Vec<(u32, usize)>,
    effort: &'a Effort<'a>,
    slop: u32,
    fields: Fields,
    /// Where the parts so far can end, each with the fewest other words that lie between them.
    ends: Vec<(Spot, u32)>,
    next_ends: Vec<(Spot, u32)>,
    spots: Vec<Spot>,
    /// The rows that still have an end, and their indexes in the batch.
    rows: Vec<u32>,
    indexes: Vec<u32>,
}

impl<'a> PhraseMatcher<'a> {
    pub fn new(
        places: Vec<Places<'a>>,
        parts: Vec<(u32, usize)>,
        slop: u32,
        fields: Fields,
        effort: &'a Effort<'a>,
    ) -> Self {
        let (ends, next_ends, spots, rows, indexes) = Default::default();
        Self { places, parts, effort, slop, fields, ends, next_ends, spots, rows, indexes }
    }

    pub fn retain(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        let mut kept = Vec::new();
        self.for_each_end(rows, |row, _| kept.extend((kept.last() != Some(&row)).then_some(row)))?;
        *rows = kept;
        Ok(())
    }

    /// Visits the row and field of each place where the phrase ends.
    pub fn for_each_end(
        &mut self,
        ascending: &[u32],
        mut visit: impl FnMut(u32, u8),
    ) -> Result<()> {
        for batch in ascending.chunks(BATCH_ROWS) {
            batch.clone_into(&mut self.rows);
            self.indexes.clear();
            self.indexes.extend(0..batch.len() as u32);
            let mut previous = None;
            for (ordinal, at) in &self.parts {
                if self.rows.is_empty() {
                    break;
                }
                self.spots.clear();
                self.places[*at].list(&self.rows, &self.indexes, self.fields, &mut self.spots)?;
                self.effort.spend(self.spots.len())?;
                self.next_ends.clear();
                match previous.replace(*ordinal) {
                    None => self.next_ends.extend(self.spots.iter().map(|&spot| (spot, 0))),
                    Some(before) => extend(
                        &self.ends,
                        &self.spots,
                        *ordinal - before,
                        self.slop,
                        &mut self.next_ends,
                    ),
                }
                std::mem::swap(&mut self.ends, &mut self.next_ends);
                self.indexes.clear();
                self.indexes.extend(self.ends.iter().map(|end| (end.0 >> 41) as u32));
                self.indexes.dedup();
                self.rows.clear();
                self.rows.extend(self.indexes.iter().map(|&index| batch[index as usize]));
            }
            self.ends
                .iter()
                .for_each(|end| visit(batch[(end.0 >> 41) as usize], (end.0 >> 33) as u8));
        }
        Ok(())
    }
}

/// Appends the `spots` that lie `distance` behind one of `ends`, or up to `slop` further in all.
/// Spots of different fields are too far apart for any slop.
fn extend(
    ends: &[(Spot, u32)],
    spots: &[Spot],
    distance: u32,
    slop: u32,
    out: &mut Vec<(Spot, u32)>,
) {
    // The spot at which the next part would make a phrase without gaps, for the best end so far.
    let (mut gapless, mut next) = (None, 0);
    for &spot in spots {
        while let Some(&(end, gaps)) =
            ends.get(next).filter(|end| end.0 + u64::from(distance) <= spot)
        {
            gapless = gapless.max(Some((end + u64::from(distance)).saturating_sub(gaps.into())));
            next += 1;
        }
        if let Some(gaps) = gapless
            .and_then(|gapless| spot.checked_sub(gapless))
            .filter(|&gaps| gaps <= slop.into())
        {
            out.push((spot, gaps as u32));
        }
    }
}
