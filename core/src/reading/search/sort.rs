//! Orders a search's matches by a value field: by a row's least value, or if descending by its
//! greatest. Rows without a value come last either way, and ties go by ascending key.

use std::ops::ControlFlow;
use std::rc::Rc;

use super::Search;
use super::matcher::Matcher;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::Sort;
use crate::storage::searcher::{RowId, ValueCounts};
use crate::storage::segment::SegmentReader;
use crate::storage::segment::keys::KeyOrder;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;
use crate::{Key, Result};

/// The place of rows without a value. A row's *place* orders it within its segment: it is its
/// value's ordinal, or if descending the ordinal's distance from the last.
const LAST: u32 = u32::MAX;
/// When under one row in this many matches, a list of them beats a set.
const SPARSE: u32 = 512;

/// A row's comparable value, if it has one, then its key and its id.
type SortEntry = (Option<Rc<Vec<u8>>>, Key, RowId);

impl Search {
    /// The first `wanted` rows, in order, with their scores.
    pub(super) fn sorted(
        &self,
        host: &dyn ReadHost,
        sort: Sort,
        wanted: usize,
    ) -> Result<Vec<(RowId, f64)>> {
        let effort = Effort::new(host);
        let mut value_counts = ValueCounts::new(&self.searcher.segments, host, sort.field)?;
        let (mut rows, mut keys) = (Vec::new(), self.searcher.keys(host));
        let keep_first = |rows: &mut Vec<SortEntry>| {
            rows.sort_by(|a, b| {
                let by_value = if sort.is_descending { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) };
                a.0.is_none().cmp(&b.0.is_none()).then(by_value).then_with(|| a.1.cmp(&b.1))
            });
            rows.truncate(wanted);
        };
        for segment in 0..self.searcher.segments.len() {
            let context = self.matching(host, &effort, segment)?;
            let mut order = Order::new(&context.segment, sort)?;
            let mut matcher = Matcher::new(context, &self.query.root)?;
            let mut candidates = Vec::new();
            if matcher.max_matches <= context.segment.range.len() / SPARSE {
                matcher.for_each_batch(&mut |rows| {
                    context.live.retain_live(rows);
                    candidates.extend_from_slice(rows);
                    Ok(ControlFlow::Continue(()))
                })?;
            } else {
                let matches = matcher.collect_live()?;
                candidates =
                    order.walk(&matches, wanted)?.unwrap_or_else(|| matches.iter().collect());
            }
            effort.spend(candidates.len())?;
            for alike in order.leading(&candidates, wanted)?.chunk_by(|a, b| a.0 == b.0) {
                let key = order.key_at(alike[0].0)?;
                let has_rivals = order.values.meta.row_starts.is_some()
                    && key.as_deref().is_some_and(scalar::is_wide);
                let value = key
                    .map(|key| self.comparable(&mut value_counts, key))
                    .transpose()?
                    .map(Rc::new);
                for id in alike.iter().map(|&(_, row)| RowId { segment, row }) {
                    let mut value = value.clone();
                    if has_rivals {
                        value = self.extreme(&mut value_counts, &mut order, id.row)?.map(Rc::new);
                    }
                    rows.push((value, keys.of(id)?, id));
                    // Wide values that start alike must all be read, but need not all be kept.
                    if rows.len() / 2 > wanted {
                        keep_first(&mut rows);
                    }
                    effort.spend(50)?;
                }
            }
        }
        keep_first(&mut rows);
        let ids: Vec<RowId> = rows.into_iter().map(|row| row.2).collect();
        Ok(ids.iter().copied().zip(self.scores(host, &ids)?).collect())
    }

    /// The value that a row sorts by, for a row that may have several wide values whose stored keys
    /// do not give their order.
    fn extreme(
        &self,
        value_counts: &mut ValueCounts<'_>,
        order: &mut Order<'_>,
        row: u32,
    ) -> Result<Option<Vec<u8>>> {
        let (mut ordinals, mut values) = (Vec::new(), Vec::new());
        order.values.ordinals_of(row, |ordinal| ordinals.push(ordinal))?;
        for ordinal in ordinals.into_iter().filter(|&ordinal| ordinal >= order.first) {
            let key = order.values.dictionary.entry(ordinal)?.key().to_vec();
            values.push(self.comparable(value_counts, key)?);
        }
        Ok(if order.is_descending { values.into_iter().max() } else { values.into_iter().min() })
    }

    /// Bytes that compare as the value does, even where its key does not.
    fn comparable(&self, value_counts: &mut ValueCounts<'_>, key: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match scalar::shared_start(&key) {
            None => key,
            Some(_) if scalar::is_wide(&key) => [
                vec![scalar::TEXT],
                value_counts.spelling(&self.definition, &key)?.unwrap_or_default(),
            ]
            .concat(),
            Some(instant) => instant.to_vec(),
        })
    }
}

/// One segment's rows in the order of their stored keys.
struct Order<'a> {
    values: ValuesReader<'a>,
    by_key: KeyOrder<'a>,
    is_descending: bool,
    /// The first ordinal that is not NULL.
    first: u32,
}

impl<'a> Order<'a> {
    fn new(segment: &SegmentReader<'a>, sort: Sort) -> Result<Self> {
        let values = ValuesReader::new(segment, sort.field)?;
        let (first, by_key) = (values.first_value()?, KeyOrder::new(segment));
        Ok(Self { values, by_key, is_descending: sort.is_descending, first })
    }

    /// Turns an ordinal into a place, and back.
    fn flip(&self, number: u32) -> u32 {
        if self.is_descending {
            self.values.dictionary.len().wrapping_sub(number).wrapping_sub(1)
        } else {
            number
        }
    }

    fn key_at(&self, place: u32) -> Result<Option<Vec<u8>>> {
        if place == LAST {
            return Ok(None);
        }
        Ok(Some(self.values.dictionary.entry(self.flip(place))?.key().to_vec()))
    }

    /// Each row with its place.
    fn place(&mut self, ascending: &[u32]) -> Result<Vec<(u32, u32)>> {
        let mut placed: Vec<(u32, u32)> = ascending.iter().map(|&row| (LAST, row)).collect();
        let (first, last) = (self.first, self.is_descending.then(|| self.flip(0)));
        self.values.for_each_ordinal(ascending, |at, ordinal| {
            let place = if ordinal < first {
                LAST
            } else {
                last.map_or(ordinal, |last| last.wrapping_sub(ordinal))
            };
            placed[at].0 = placed[at].0.min(place);
        })?;
        Ok(placed)
    }

    /// The places and rows, in order, of all that could be among the first `wanted`.
    fn leading(&mut self, ascending: &[u32], wanted: usize) -> Result<Vec<(u32, u32)>> {
        let mut placed = self.place(ascending)?;
        if placed.len() > wanted {
            let cut = *placed.select_nth_unstable(wanted - 1).1;
            let unsure = self.unsure_around(cut.0)?;
            let is_unsure = |place: u32| {
                unsure.len() > 1 && place != LAST && unsure.contains(&self.flip(place))
            };
            if self.by_key.is_row_order() || is_unsure(cut.0) {
                placed.retain(|&entry| entry <= cut || is_unsure(entry.0));
            } else {
                self.cut_ties(&mut placed, cut.0, wanted)?;
            }
        }
        placed.sort_unstable();
        Ok(placed)
    }

    /// Keeps the `wanted` first of `placed`, the last of which has the place `last`.
    fn cut_ties(&mut self, placed: &mut Vec<(u32, u32)>, last: u32, wanted: usize) -> Result<()> {
        let mut tied: Vec<u32> =
            placed.iter().filter(|own| own.0 == last).map(|own| own.1).collect();
        tied.sort_unstable();
        let by_key = |&row: &u32| Ok((self.by_key.of(row)?, row));
        let mut tied = tied.iter().map(by_key).collect::<Result<Vec<_>>>()?;
        placed.retain(|own| own.0 < last);
        let room = wanted - placed.len();
        tied.select_nth_unstable(room - 1);
        placed.extend(tied[..room].iter().map(|&(_, row)| (last, row)));
        Ok(())
    }

    /// The ordinals whose stored keys do not tell how they compare with the value at `place`, which
    /// is among them.
    fn unsure_around(&self, place: u32) -> Result<std::ops::Range<u32>> {
        let Some(key) = self.key_at(place)? else { return Ok(0..0) };
        let ordinal = self.flip(place);
        scalar::shared_start(&key)
            .map_or(Ok(ordinal..ordinal + 1), |start| self.values.dictionary.prefix_range(start))
    }

    /// Finds the leading rows by going through the values in order, which is quick when many rows
    /// match. Gives up once it has cost as much as looking at every match would.
    fn walk(&mut self, matches: &RowSet, wanted: usize) -> Result<Option<Vec<u32>>> {
        let all = self.values.entries_of(self.first..self.values.dictionary.len())?;
        let (mut rows, mut seen) = (Vec::new(), hashbrown::HashSet::new());
        let (entries, matching) = (all.end.saturating_sub(all.start), matches.len());
        let steps = entries.min(matching);
        if (wanted as u64).saturating_mul(8.max(entries / matching.max(1))) > steps {
            return Ok(None);
        }
        for step in 0..steps {
            let row = self.values.rows.get(if self.is_descending {
                all.end - 1 - step
            } else {
                all.start + step
            })? as u32;
            if matches.contains(row) && seen.insert(row) {
                rows.push(row);
            }
            if rows.len() == wanted {
                // The last value reached may have lower rows, or equals, that the walk has not met.
                let place = self.place(&[row])?[0].0;
                let unsure = self.unsure_around(place)?;
                let is_sure = unsure.len() == 1 && self.by_key.is_row_order();
                let most = if is_sure { wanted } else { usize::MAX };
                rows.extend(self.values.first_rows(
                    self.values.entries_of(unsure)?,
                    most,
                    |row| matches.contains(row),
                )?);
                rows.sort_unstable();
                rows.dedup();
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}
