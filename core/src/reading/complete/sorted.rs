//! Finds the entries that come first under the option `sort`: by the best sort value of their rows.
//!
//! Each field gives a *stream* for each segment: its matching entries, by the best of their rows
//! there. The streams are merged, so an entry is first met at its best value, and is then counted
//! over all segments.
//!
//! A stream starts by *walking* the segment's rows in order of the sort field, which soon finds
//! enough when many rows match. Once that has cost as much as *listing* every matching entry with
//! its rows would, it lists them. So it takes at most about twice as long as the better way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hashbrown::HashSet;

use super::Context;
use super::best::{Candidate, Dictionary};
use crate::Result;
use crate::reading::query::{Sort, SortValue};
use crate::storage::searcher::RowId;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar;

/// The place of rows without a value. A row's *place* orders it within its segment: it is its best
/// value's ordinal, or if descending the ordinal's distance from the last.
pub(super) const LAST: u32 = u32::MAX;
/// The effort of passing one row in a walk.
const STEP_COST: usize = 3;

/// The sort field in one segment.
pub(super) struct RowOrder<'a> {
    values: ValuesReader<'a>,
    is_descending: bool,
    /// The first ordinal that is not NULL.
    first: u32,
}

impl RowOrder<'_> {
    /// Turns an ordinal into a place, and back.
    fn flip(&self, number: u32) -> u32 {
        let last = self.values.dictionary.len().wrapping_sub(1);
        if self.is_descending { last.wrapping_sub(number) } else { number }
    }

    /// Overwrites `places` with those of these rows.
    pub fn places(&mut self, ascending: &[u32], places: &mut Vec<u32>) -> Result<()> {
        let (first, last) = (self.first, self.is_descending.then(|| self.flip(0)));
        places.clear();
        places.resize(ascending.len(), LAST);
        self.values.for_each_ordinal(ascending, |at, ordinal| {
            if ordinal >= first {
                places[at] =
                    places[at].min(last.map_or(ordinal, |last| last.wrapping_sub(ordinal)));
            }
        })
    }

    /// All spellings of an instant are equal, and so are texts that differ only past their stored
    /// start.
    fn value_at(&self, place: u32) -> Result<SortValue> {
        if place == LAST {
            return Ok(SortValue::Missing);
        }
        let entry = self.values.dictionary.entry(self.flip(place))?;
        let bytes = scalar::shared_start(entry.key()).unwrap_or(entry.key()).to_vec();
        Ok(SortValue::of_bytes(Some(bytes), self.is_descending))
    }
}

/// The entries of one field and segment that match a pass. It may give others too, which
/// [`Dictionary::offer_at`] then leaves out.
pub(super) trait Matches {
    /// There are no more than this many.
    fn most(&self) -> usize;

    /// Appends the ordinals of those that a row holds.
    fn of_row(&mut self, row: u32, ordinals: &mut Vec<u32>) -> Result<()>;

    /// Roughly the effort of [`Matches::list`], or 0 if [`Matches::of_row`] cannot be used.
    fn cost_of_list(&self) -> Result<u64>;

    /// The ordinal of each that a row which counts holds, after the place of the best such row. It
    /// may come again with worse places.
    fn list(&mut self, order: &mut RowOrder<'_>) -> Result<Vec<(u32, u32)>>;
}

/// A place, and the ascending ordinals of the entries at it.
type Group = (u32, Vec<u32>);

struct Stream<'a> {
    context: Context<'a>,
    field: usize,
    segment: usize,
    matches: Box<dyn Matches + 'a>,
    order: RowOrder<'a>,
    /// The part of the sort field's list of rows that has not been walked.
    ahead: Range<u64>,
    /// The effort that walking may still take.
    allowance: u64,
    /// The ordinals that the walk has met.
    met: HashSet<u32>,
    /// Places and ordinals, once the walk has been given up.
    listed: Option<BinaryHeap<Reverse<(u32, u32)>>>,
}

impl<'a> Stream<'a> {
    fn new(
        context: Context<'a>,
        (field, segment): (usize, usize),
        matches: Box<dyn Matches + 'a>,
        sort: Sort,
    ) -> Result<Self> {
        let reader = context.searcher.segments[segment].reader(context.index.host());
        let values = ValuesReader::new(&reader, sort.field)?;
        let first = values.first_value()?;
        Ok(Self {
            context,
            field,
            segment,
            ahead: values.entries_of(first..values.dictionary.len())?,
            allowance: matches.cost_of_list()?,
            matches,
            order: RowOrder { values, is_descending: sort.is_descending, first },
            met: HashSet::new(),
            listed: None,
        })
    }

    /// The next group's ordinals, with their sort value.
    fn next(&mut self) -> Result<Option<(SortValue, Vec<u32>)>> {
        let mut group = None;
        if self.listed.is_none() {
            if self.met.len() >= self.matches.most() {
                return Ok(None);
            }
            group = self.walk()?;
            if group.is_none() {
                let listed = self.matches.list(&mut self.order)?.into_iter();
                let new = listed.filter(|(_, ordinal)| !self.met.contains(ordinal));
                self.listed = Some(new.map(Reverse).collect());
            }
        }
        if let Some(listed) = &mut self.listed
            && let Some(&Reverse((place, _))) = listed.peek()
        {
            let ordinals = &mut group.insert((place, Vec::new())).1;
            while let Some(Reverse((_, ordinal))) = listed.peek().filter(|next| next.0.0 == place) {
                if self.met.insert(*ordinal) {
                    ordinals.push(*ordinal);
                }
                listed.pop();
                self.context.effort.spend(10)?;
            }
        }
        group.map(|(place, ordinals)| Ok((self.order.value_at(place)?, ordinals))).transpose()
    }

    /// Walks to the next row with a new entry, and on through the rows that tie with it. Returns
    /// `None` when the allowance is spent, or only rows without a value are left.
    fn walk(&mut self) -> Result<Option<Group>> {
        let effort = self.context.effort;
        let deadline = effort.spent().saturating_add(self.allowance);
        let (mut ordinals, mut place, mut rows) = (Vec::new(), Vec::new(), self.ahead.clone());
        let (is_descending, mut held) = (self.order.is_descending, Vec::new());
        while let Some(entry) = if is_descending { rows.next_back() } else { rows.next() } {
            if effort.spent() >= deadline {
                return Ok(None);
            }
            effort.spend(STEP_COST)?;
            let row = self.order.values.rows.get(entry)? as u32;
            if self.context.counts(RowId { segment: self.segment, row }) {
                self.matches.of_row(row, &mut held)?;
                ordinals.extend(held.drain(..).filter(|ordinal| !self.met.contains(ordinal)));
            }
            if place.is_empty() && !ordinals.is_empty() {
                self.order.places(&[row], &mut place)?;
                let ordinal = self.order.flip(place[0]);
                let tied = self.order.values.entries_of(ordinal..ordinal.saturating_add(1))?;
                if !tied.contains(&entry) {
                    // The row was passed at a better value, so these entries do not truly match.
                    ordinals.clear();
                    place.clear();
                    continue;
                }
                if is_descending {
                    (rows.start, self.ahead.end) = (tied.start, tied.start);
                } else {
                    (rows.end, self.ahead.start) = (tied.end, tied.end);
                }
                effort.spend(100)?;
            }
        }
        self.allowance = deadline.saturating_sub(effort.spent());
        ordinals.sort_unstable();
        ordinals.dedup();
        self.met.extend(&ordinals);
        Ok(place.first().map(|&place| (place, ordinals)))
    }
}

/// The first `wanted` entries of all `fields`, in order. Those that tie go by their counts.
pub(super) fn search<'a>(
    context: Context<'a>,
    fields: &mut [Box<dyn Dictionary<'a> + 'a>],
    sort: Sort,
    wanted: usize,
) -> Result<Vec<(SortValue, Candidate)>> {
    let (mut streams, mut heads) = (Vec::new(), BinaryHeap::new());
    for (field, dictionary) in fields.iter().enumerate() {
        for &segment in context.in_use {
            let matches = dictionary.matches(segment, wanted)?;
            if matches.most() > 0 {
                let mut stream = Stream::new(context, (field, segment), matches, sort)?;
                heads.extend(stream.next()?.map(|group| Reverse((group, streams.len()))));
                streams.push(stream);
            }
        }
    }
    let mut found = Vec::new();
    while found.len() < wanted
        && let Some(Reverse(((value, _), _))) = heads.peek()
    {
        let (value, mut top) = (value.clone(), context.top(wanted - found.len()));
        while heads.peek().is_some_and(|Reverse(((next, _), _))| *next == value)
            && let Some(Reverse(((_, ordinals), at))) = heads.pop()
        {
            let stream = &mut streams[at];
            fields[stream.field].offer_at(stream.segment, &ordinals, &mut top)?;
            heads.extend(stream.next()?.map(|group| Reverse((group, at))));
        }
        found.extend(top.into_sorted().into_iter().map(|candidate| (value.clone(), candidate)));
    }
    Ok(found)
}
