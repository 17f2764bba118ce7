//! Counts how many of one segment's matches hold each of a field's values, by ordinal.

use crate::Result;
use crate::common::rows::RowSet;
use crate::reading::search::matcher::SegmentContext;
use crate::reading::search::tally::{Counter, SPARSE, Tally};
use crate::schema::definition::ValueField;
use crate::storage::segment::path_column::PathColumn;
use crate::storage::segment::values::ValuesReader;

/// Reading a value's listing costs about as much as counting this many rows.
const LISTING_COST: u32 = 8;

/// A field that some facets count.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub field: ValueField,
    /// Whether one of them puts several values into a bucket.
    pub has_buckets: bool,
}

/// One field, while the matches go by.
pub(super) struct Tallying<'a> {
    values: ValuesReader<'a>,
    /// The first ordinal that is not NULL.
    first: u32,
    method: Method,
}

enum Method {
    /// Every row matches, and the dictionary has given the counts.
    Known(Tally),
    Counting(Counter, Option<PathColumn>),
    /// Gathers the matches, to go through each value's rows afterwards.
    Listing(RowSet),
    /// Keeps each ordinal with its row, since counts of different values cannot just be added.
    Pairing(Vec<(u32, u32)>),
}

/// The result, without NULL.
#[derive(Clone, Default)]
pub(super) struct Tallied {
    pub tally: Tally,
    /// If they were kept, the rows of each of the tally's entries in turn.
    rows: Vec<u32>,
}

impl<'a> Tallying<'a> {
    /// It will be given at most `most` rows. With `takes_all` those are all the live ones.
    pub fn new(
        context: SegmentContext<'a>,
        Counted { field, has_buckets }: Counted,
        (most, takes_all): (u32, bool),
        is_grouped: bool,
    ) -> Result<Self> {
        let mut values = ValuesReader::new(&context.segment, field)?;
        let first = values.first_value()?;
        let may_overlap = has_buckets && !values.has_one_each();
        let method = if is_grouped {
            Method::Pairing(Vec::new())
        } else if takes_all && !may_overlap && values.dictionary.len() < most / LISTING_COST {
            Method::Known(tally_all(context, field, &mut values, first)?)
        } else {
            let most = u64::from(most);
            match PathColumn::open(&context.segment, (field, &mut values), most, context.effort)? {
                None if may_overlap => Method::Pairing(Vec::new()),
                None if field.path.is_some() && prefers_listing(&values, first, most)? => {
                    Method::Listing(context.segment.range.empty_set())
                }
                column => Method::Counting(Counter::new(&values, most), column),
            }
        };
        Ok(Self { values, first, method })
    }

    pub fn needs_rows(&self) -> bool {
        !matches!(self.method, Method::Known(_))
    }

    pub fn add(&mut self, ascending: &[u32]) -> Result<()> {
        match &mut self.method {
            Method::Known(_) => {}
            Method::Counting(counter, Some(column)) => counter.add(column, ascending)?,
            Method::Counting(counter, None) => counter.add(&mut self.values, ascending)?,
            Method::Listing(matches) => matches.insert_all(ascending),
            Method::Pairing(pairs) => {
                self.values.for_each_ordinal(ascending, |at, ordinal| {
                    pairs.push((ordinal, ascending[at]))
                })?;
            }
        }
        Ok(())
    }

    pub fn finish(self, context: SegmentContext<'_>) -> Result<Tallied> {
        let tally = match self.method {
            Method::Known(tally) => tally,
            Method::Counting(counter, _) => counter.finish(self.first),
            Method::Listing(matches) => tally_listed(context, self.values, self.first, &matches)?,
            Method::Pairing(mut pairs) => {
                context.effort.spend(3 * pairs.len())?;
                pairs.retain(|pair| pair.0 >= self.first);
                return Ok(Tallied::of_pairs(pairs, self.values.dictionary.len()));
            }
        };
        Ok(Tallied { tally, rows: Vec::new() })
    }
}

impl Tallied {
    /// Orders pairs of an ordinal and a row. If they are many for so many values, it counts to do so.
    fn of_pairs(mut pairs: Vec<(u32, u32)>, values: u32) -> Self {
        pairs.retain(|pair| pair.0 < values);
        if (pairs.len() as u64) * SPARSE < values.into() {
            pairs.sort_unstable();
            let alike = pairs.chunk_by(|a, b| a.0 == b.0);
            let tally = alike.map(|own| (own[0].0, own.len() as u32)).collect();
            return Self { tally, rows: pairs.into_iter().map(|pair| pair.1).collect() };
        }
        let (mut starts, mut tally, mut start) = (vec![0u32; values as usize], Tally::new(), 0);
        pairs.iter().for_each(|pair| starts[pair.0 as usize] += 1);
        for (ordinal, own) in (0..).zip(&mut starts).filter(|(_, count)| **count > 0) {
            tally.push((ordinal, *own));
            start += std::mem::replace(own, start);
        }
        let mut rows = vec![0; pairs.len()];
        for (ordinal, row) in pairs {
            let at = &mut starts[ordinal as usize];
            rows[*at as usize] = row;
            *at += 1;
        }
        Self { tally, rows }
    }

    pub fn parts(&self) -> Parts<'_> {
        Parts { tally: &self.tally, rows: &self.rows }
    }

    pub fn retain(&mut self, is_kept: impl Fn(u32) -> bool) {
        let (mut parts, mut rows) = (self.parts(), Vec::new());
        while let Some(ordinal) = parts.next_ordinal() {
            let (_, own) = parts.take_below(ordinal + 1);
            rows.extend_from_slice(if is_kept(ordinal) { own } else { &[] });
        }
        self.rows = rows;
        self.tally.retain(|entry| is_kept(entry.0));
    }
}

/// What is left of a [`Tallied`], as it is read in order.
pub(super) struct Parts<'t> {
    tally: &'t [(u32, u32)],
    rows: &'t [u32],
}

impl<'t> Parts<'t> {
    pub fn next_ordinal(&self) -> Option<u32> {
        self.tally.first().map(|entry| entry.0)
    }

    /// The entries below `end`, but for the last of those. It is for a tally without rows.
    pub fn take_all_but_last(&mut self, end: u32) -> &'t [(u32, u32)] {
        let below = self.tally.partition_point(|entry| entry.0 < end);
        self.tally.split_off(..below.saturating_sub(1)).unwrap_or_default()
    }

    /// The sum of the counts of the ordinals below `end`, and their rows if those were kept.
    #[inline]
    pub fn take_below(&mut self, end: u32) -> (u64, &'t [u32]) {
        let (mut taken, mut count) = (0, 0);
        for entry in self.tally.iter().take_while(|entry| entry.0 < end) {
            (taken, count) = (taken + 1, count + u64::from(entry.1));
        }
        self.tally = &self.tally[taken..];
        (count, self.rows.split_off(..count as usize).unwrap_or_default())
    }
}

fn prefers_listing(values: &ValuesReader<'_>, first: u32, rows: u64) -> Result<bool> {
    let entries = values.entries_of(first..values.dictionary.len())?;
    let listings = u64::from(LISTING_COST) * u64::from(values.dictionary.len());
    Ok(values
        .prefers_listing(entries.end.saturating_sub(entries.start).saturating_add(listings), rows))
}

/// Counts each value's rows that are among the `matches`.
fn tally_listed(
    context: SegmentContext<'_>,
    mut values: ValuesReader<'_>,
    first: u32,
    matches: &RowSet,
) -> Result<Tally> {
    let (mut tally, mut cursor) = (Tally::new(), values.dictionary.cursor());
    for ordinal in first..values.dictionary.len() {
        let (value, mut count) = (cursor.move_to(ordinal)?.value()?, 0);
        context.effort.spend(3 + value.rows() as usize / 4)?;
        values
            .rows
            .for_range(value.entries, |row| count += u32::from(matches.contains(row as u32)))?;
        if count > 0 {
            tally.push((ordinal, count));
        }
    }
    Ok(tally)
}

/// The tally of a query that matches every row. It takes the counts from the dictionary, less the
/// deleted and hidden rows, and looks at no live row.
fn tally_all(
    context: SegmentContext<'_>,
    field: ValueField,
    values: &mut ValuesReader<'_>,
    first: u32,
) -> Result<Tally> {
    let (mut tally, mut cursor) = (Tally::new(), values.dictionary.cursor());
    for ordinal in first..values.dictionary.len() {
        let value = cursor.move_to(ordinal)?.value()?;
        let mut count = value.rows() as u32;
        for removed in [&context.live.deleted, &context.live.hidden] {
            count = count.saturating_sub(removed.holding_value(values, field, &value)?);
        }
        if count > 0 {
            tally.push((ordinal, count));
        }
        context.effort.spend(3)?;
    }
    Ok(tally)
}
