//! Counts a field's values among some rows of each segment, and finds the commonest of them all.
//!
//! Each segment numbers its values by itself, so adding counts across segments means reading the
//! values' keys. As few as possible are read, and the result is exact.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::{HashMap, HashSet};

use crate::Result;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::path_column::PathColumn;
use crate::storage::segment::value_dictionary::ValueDictionary;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;

/// Under one row for this many values, sorting the rows' ordinals beats a counter for each value.
pub(super) const SPARSE: u64 = 16;

/// Ordinals of one segment, ascending, each with a count above zero.
pub(crate) type Tally = Vec<(u32, u32)>;

/// Keys with their counts.
type Totals = Vec<(Vec<u8>, u64)>;

/// Leads from rows to their values.
pub(crate) trait Ordinals {
    fn of_rows(&mut self, ascending: &[u32], visit: impl FnMut(u32)) -> Result<()>;
}

impl Ordinals for ValuesReader<'_> {
    #[inline]
    fn of_rows(&mut self, ascending: &[u32], mut visit: impl FnMut(u32)) -> Result<()> {
        self.for_each_ordinal(ascending, |_, ordinal| visit(ordinal))
    }
}

impl Ordinals for PathColumn {
    #[inline]
    fn of_rows(&mut self, ascending: &[u32], visit: impl FnMut(u32)) -> Result<()> {
        self.for_each_ordinal(ascending, visit);
        Ok(())
    }
}

/// Counts the ordinals of one segment. The variant depends on how many rows there are for each
/// value.
pub(crate) enum Counter {
    /// A count for each ordinal.
    ByOrdinal(Vec<u32>),
    /// The same, with the set of ordinals that were met, for when most counts will stay zero.
    Marked(Vec<u32>, RowSet),
    /// Each ordinal as often as it was met, for very few rows.
    Listed(Vec<u32>),
}

impl Counter {
    /// A counter that suits up to about `rows` rows.
    pub fn new(values: &ValuesReader<'_>, rows: u64) -> Self {
        match values.dictionary.len() {
            distinct if rows * SPARSE < distinct.into() => Self::Listed(Vec::new()),
            distinct if rows < distinct.into() => {
                Self::Marked(vec![0; distinct as usize], RowSet::new(distinct))
            }
            distinct => Self::ByOrdinal(vec![0; distinct as usize]),
        }
    }

    pub fn add(&mut self, values: &mut impl Ordinals, ascending: &[u32]) -> Result<()> {
        match self {
            Self::Listed(listed) => values.of_rows(ascending, |ordinal| listed.push(ordinal)),
            Self::Marked(counts, met) => values.of_rows(ascending, |ordinal| {
                if let Some(count) = counts.get_mut(ordinal as usize) {
                    *count = count.wrapping_add(1);
                    met.insert(ordinal);
                }
            }),
            Self::ByOrdinal(counts) => {
                let counts = &mut counts[..];
                values.of_rows(ascending, |ordinal| {
                    if let Some(count) = counts.get_mut(ordinal as usize) {
                        *count = count.wrapping_add(1);
                    }
                })
            }
        }
    }

    /// Leaves out the ordinals below `first`.
    pub fn finish(self, first: u32) -> Tally {
        match self {
            Self::ByOrdinal(counts) => {
                let mut tally = vec![(0, 0); counts.iter().filter(|&&count| count > 0).count() + 1];
                let mut kept = 0;
                for (ordinal, count) in (0..).zip(counts).skip(first as usize) {
                    tally[kept] = (ordinal, count);
                    kept += usize::from(count > 0);
                }
                tally.truncate(kept);
                tally
            }
            Self::Marked(counts, met) => {
                let mut tally = Tally::with_capacity(met.len() as usize);
                let ordinals = met.iter().filter(|&ordinal| ordinal >= first);
                tally.extend(ordinals.map(|ordinal| (ordinal, counts[ordinal as usize])));
                tally
            }
            Self::Listed(mut listed) => {
                listed.sort_unstable();
                let alike = listed.chunk_by(u32::eq).filter(|alike| alike[0] >= first);
                alike.map(|alike| (alike[0], alike.len() as u32)).collect()
            }
        }
    }
}

/// Which of two values with one count comes first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ties {
    ByValue,
    BySpelling,
}

impl Ties {
    /// The bytes that break a tie. They are equal for wide values whose keys do not tell their
    /// order.
    fn order(self, key: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::ByValue => key[..key.len().min(1 + scalar::STORED_BYTES)].into(),
            Self::BySpelling => scalar::spelling(key),
        }
    }
}

/// The `limit` commonest values, in no order, given a tally for each segment. It also returns any
/// that cannot be told from the last without reading them whole.
pub(crate) fn commonest(
    value_counts: &ValueCounts<'_>,
    tallies: Vec<Tally>,
    limit: usize,
    ties: Ties,
    effort: &Effort<'_>,
) -> Result<Totals> {
    if limit == 0 || tallies.is_empty() {
        return Ok(Vec::new());
    }
    let mut totals = match contenders(&tallies, limit) {
        Some(contenders) => add_up(value_counts, &tallies, contenders, effort)?,
        None => add_up_all(value_counts, tallies, limit, ties, effort)?,
    };
    if totals.len() > limit {
        let (_, last, _) = totals.select_nth_unstable_by(limit - 1, |a, b| {
            b.1.cmp(&a.1).then_with(|| ties.order(&a.0).cmp(&ties.order(&b.0)))
        });
        let (least, last) = (last.1, ties.order(&last.0).into_owned());
        totals.retain(|(key, count)| {
            *count > least || (*count == least && *ties.order(key) <= *last)
        });
    }
    Ok(totals)
}

/// The `limit`th entry by descending count, then by ordinal.
fn last_of_best(tally: &[(u32, u32)], limit: usize) -> Option<(u32, u32)> {
    let (first, rest) = tally.split_at_checked(limit)?;
    let mut best: BinaryHeap<_> =
        first.iter().map(|&(ordinal, count)| (Reverse(count), ordinal)).collect();
    let mut least = best.peek()?.0.0;
    for &(ordinal, count) in rest {
        if count > least {
            *best.peek_mut()? = (Reverse(count), ordinal);
            least = best.peek()?.0.0;
        }
    }
    best.peek().map(|&(Reverse(count), ordinal)| (ordinal, count))
}

/// The segments and ordinals that could be among the best, if those are few enough to look up in
/// every segment. A count that the best are known to reach is divided among the segments, and a
/// value that exceeds its share in no segment must fall short of it.
fn contenders(tallies: &[Tally], limit: usize) -> Option<Vec<(usize, u32)>> {
    let lengths = || tallies.iter().map(Vec::len);
    let affordable = (lengths().sum::<usize>() - lengths().max()?) * 2 / tallies.len();
    if affordable < limit {
        return None;
    }
    let reached =
        tallies.iter().filter_map(|tally| last_of_best(tally, limit)).map(|last| last.1).max()?;
    // Counts in a small segment stray further from its share of the rows.
    let weight = |tally: &Tally| tally.iter().map(|entry| u64::from(entry.1)).sum::<u64>().isqrt();
    let weights: Vec<u64> = tallies.iter().map(weight).collect();
    let all: u64 = weights.iter().sum();
    let above = tallies.iter().zip(weights).enumerate().flat_map(|(segment, (tally, weight))| {
        let share = u64::from(reached - 1).saturating_mul(weight) / all;
        tally
            .iter()
            .filter(move |entry| u64::from(entry.1) > share)
            .map(move |entry| (segment, entry.0))
    });
    let contenders: Vec<_> = above.take(affordable + 1).collect();
    if contenders.len() <= affordable { Some(contenders) } else { None }
}

fn position(tally: &Tally, ordinal: u32) -> Option<usize> {
    tally.binary_search_by_key(&ordinal, |entry| entry.0).ok()
}

/// Sums each contender's counts over all segments.
fn add_up(
    value_counts: &ValueCounts<'_>,
    tallies: &[Tally],
    contenders: Vec<(usize, u32)>,
    effort: &Effort<'_>,
) -> Result<Totals> {
    let (mut totals, mut seen) = (Totals::new(), HashSet::new());
    let all = Vec::from_iter(0..tallies.len());
    for together in contenders.chunk_by(|a, b| a.0 == b.0) {
        let unseen = together.iter().filter(|contender| !seen.contains(*contender));
        let ordinals: Vec<u32> = unseen.map(|contender| contender.1).collect();
        for (key, holdings) in value_counts.holdings_at(together[0].0, &ordinals, &all)? {
            let mut total = 0;
            for (segment, entry) in holdings {
                let tally = &tallies[segment];
                total += position(tally, entry.ordinal).map_or(0, |at| u64::from(tally[at].1));
                seen.insert((segment, entry.ordinal));
            }
            totals.push((key, total));
            effort.spend(50 * tallies.len())?;
        }
    }
    Ok(totals)
}

/// Adds the other tallies into the longest, which stays in ordinals: only its best need keys.
fn add_up_all(
    value_counts: &ValueCounts<'_>,
    mut tallies: Vec<Tally>,
    limit: usize,
    ties: Ties,
    effort: &Effort<'_>,
) -> Result<Totals> {
    let longest = (0..tallies.len()).max_by_key(|&at| tallies[at].len()).unwrap_or_default();
    let (mut main, values) =
        (std::mem::take(&mut tallies[longest]), &value_counts.segments[longest].1);
    // The values that the longest has not counted.
    let mut others = HashMap::<Vec<u8>, u64>::new();
    for (segment, tally) in tallies.iter().enumerate() {
        // Both tallies are in the order of the values, so one pass over each finds their common ones.
        let mut at = 0;
        for part in tally.chunks(1024) {
            let ordinals: Vec<u32> = part.iter().map(|entry| entry.0).collect();
            let found = value_counts.holdings_at(segment, &ordinals, &[longest])?;
            for ((key, holdings), &(_, count)) in found.into_iter().zip(part) {
                let in_main = holdings.get(1).map(|(_, entry)| entry.ordinal);
                at += main[at..].iter().take_while(|entry| Some(entry.0) < in_main).count();
                match main.get_mut(at).filter(|entry| Some(entry.0) == in_main) {
                    Some(entry) => entry.1 = entry.1.saturating_add(count),
                    None => *others.entry(key).or_default() += u64::from(count),
                }
            }
            effort.spend(50 * part.len())?;
        }
    }
    let mut totals = Totals::from_iter(others);
    keep_best(&mut main, values.dictionary, limit, ties)?;
    let mut cursor = values.dictionary.cursor();
    for (ordinal, count) in main {
        totals.push((cursor.move_to(ordinal)?.key().to_vec(), count.into()));
        effort.spend(20)?;
    }
    Ok(totals)
}

/// Drops the entries that `limit` others are sure to beat.
fn keep_best(
    tally: &mut Tally,
    dictionary: ValueDictionary<'_>,
    limit: usize,
    ties: Ties,
) -> Result<()> {
    let Some((_, least)) = last_of_best(tally, limit) else { return Ok(()) };
    tally.retain(|entry| entry.1 >= least);
    // Numbers and dates are not in order of spelling, so they cannot be cut by ordinal.
    let first_ordered =
        if ties == Ties::BySpelling { dictionary.lower_bound(&[scalar::TEXT])? } else { 0 };
    let ordered = &tally[tally.partition_point(|entry| entry.0 < first_ordered)..];
    let Some((mut last, least)) = last_of_best(ordered, limit) else { return Ok(()) };
    if let Some(start) = scalar::shared_start(dictionary.entry(last)?.key()) {
        last = dictionary.prefix_range(start)?.end.saturating_sub(1);
    }
    tally.retain(|&(ordinal, count)| ordinal <= last || count > least);
    Ok(())
}
