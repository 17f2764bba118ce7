//! Chooses by their [sketches](crate::storage::vector::sketch) which rows to look at.
//!
//! A sketch is the signs of a randomly rotated vector, and is compared with a query that keeps its
//! magnitudes. RaBitQ (Gao and Long, SIGMOD 2024) builds on the same idea, but the margin here is a
//! likely one and no guarantee.
//!
//! The rows with the highest estimates show what cosine the best have at least. Then every row is
//! looked at whose estimate is within a margin of that. So the work adapts to the query and the
//! data, and the choice depends only on which rows match.

use super::Scan;
use super::shortlist::Shortlist;
use crate::Result;
use crate::common::rows::RowSet;
use crate::common::simd::signs::ROWS;
use crate::storage::searcher::RowId;
use crate::storage::segment::vectors::GROUP_ROWS;
use crate::storage::vector::Vector;
use crate::storage::vector::rounded::RoundedQuery;
use crate::storage::vector::sketch::SketchQuery;

/// How many rows are looked at first, for each one wanted.
const SEEDS: usize = 4;
/// An exact search costs about as much as looking at one in this many matches out of order.
const EXACT_SHARE: usize = 8;
/// With no more matches than this for each row wanted, an exact search is as fast.
const EXACT_MATCHES: usize = 400;

/// An estimate of every match's cosine, as an integer sum that orders as the estimate does.
pub(super) struct Estimates {
    query: SketchQuery,
    matches: usize,
    /// For each group that has a match: its first row, and its highest sum.
    groups: Vec<(RowId, u16)>,
    /// By group, then by row: 0, or for a match its sum plus 1.
    sums: Vec<[u16; ROWS]>,
}

impl Estimates {
    /// `None` if an exact search for `wanted` rows is as fast.
    pub fn new(
        scan: &mut Scan<'_>,
        query: &Vector,
        matches: &[RowSet],
        wanted: usize,
    ) -> Result<Option<Self>> {
        let count = matches.iter().map(RowSet::len).sum::<u64>() as usize;
        if are_few(count, wanted) {
            return Ok(None);
        }
        let most = matches.iter().map(|rows| rows.words().len()).sum::<usize>().min(count);
        let (mut groups, mut sums) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let query = SketchQuery::new(query);
        for (segment, (reader, rows)) in scan.readers.iter_mut().zip(matches).enumerate() {
            let all = (rows.first_row() / GROUP_ROWS..).zip(rows.words());
            for (group, &members) in all.filter(|(_, members)| **members != 0) {
                let sums = sums.push_mut([1; ROWS]);
                reader
                    .sketches
                    .for_each_part(group, |offset, lines| query.add(offset, lines, sums))?;
                groups.push((RowId { segment, row: group * GROUP_ROWS }, keep(sums, members)));
                scan.effort.spend(10 + scan.dimensions / 4)?;
            }
        }
        Ok(Some(Self { query, matches: count, groups, sums }))
    }

    /// Rows that are likely to include the best `wanted`, in order. `None` if an exact search is
    /// as fast.
    pub fn shortlist(
        &self,
        scan: &mut Scan<'_>,
        rounded: &RoundedQuery,
        wanted: usize,
    ) -> Result<Option<Vec<RowId>>> {
        if are_few(self.matches, wanted) {
            return Ok(None);
        }
        let highest = self.groups.iter().map(|group| group.1).collect();
        let seeds = self.at_least(nth_highest(highest, SEEDS * wanted));
        let first = nth_highest(seeds.map(|(_, sum)| sum).collect(), SEEDS * wanted);
        let mut shortlist = Shortlist::new(wanted);
        let mut look_at = |sums: std::ops::Range<u16>, shortlist: &mut Shortlist| {
            let most = self.matches / EXACT_SHARE;
            let rows = self.at_least(sums.start).filter(|(_, sum)| *sum < sums.end);
            let ids: Vec<RowId> = rows.map(|(id, _)| id).take(most + 1).collect();
            if ids.len() > most {
                return Ok(None);
            }
            scan.offer(rounded, ids.into_iter(), shortlist).map(Some)
        };
        if look_at(first..u16::MAX, &mut shortlist)?.is_none() {
            return Ok(None);
        }
        let least = self.query.likely_least(shortlist.threshold()).saturating_add(1);
        Ok(look_at(least..first, &mut shortlist)?.map(|()| shortlist.finish()))
    }

    /// The matches whose sum is at least `least`, which must not be 0.
    fn at_least(&self, least: u16) -> impl Iterator<Item = (RowId, u16)> {
        let groups = self.groups.iter().zip(&self.sums).filter(move |(group, _)| group.1 >= least);
        groups.flat_map(move |(&(first, _), sums)| {
            let rows = (first.row..).zip(sums).filter(move |(_, sum)| **sum >= least);
            rows.map(move |(row, &sum)| (RowId { row, ..first }, sum))
        })
    }
}

fn are_few(matches: usize, wanted: usize) -> bool {
    matches <= wanted.saturating_mul(EXACT_MATCHES)
}

/// The `n`th highest sum, counting from 1. With fewer sums, the least that a match can have.
fn nth_highest(mut sums: Vec<u16>, n: usize) -> u16 {
    sums.len().checked_sub(n).map_or(1, |at| *sums.select_nth_unstable(at).1)
}

/// Zeroes the sums of all but `members`, and returns the highest.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn keep(sums: &mut [u16; ROWS], members: u64) -> u16 {
    for (part, sums) in sums.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let members = (members >> (16 * part)) as u16;
        *sums = std::array::from_fn(|at| if members & 1 << at == 0 { 0 } else { sums[at] });
    }
    sums.iter().fold(0, |highest, &sum| sum.max(highest))
}
