//! The option `group`: yields only the first row of each group, its *leader*, and counts groups.
//!
//! A row's group is its least value in the field. A row without one is a group of its own.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Search;
use super::ordering::{Among, Boundary, Ordering};
use super::sort::{LAST, Order};
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::Sort;
use crate::schema::definition::ValueField;
use crate::storage::searcher::{RowId, Searcher};
use crate::storage::segment::values::ValueEntry;

/// Numbers that are further apart than this are sorted faster than they are put in a set.
const SPARSE: usize = 512;

/// The stored key of a group's value.
pub(crate) type Group = Vec<u8>;

fn open<'a>(
    searcher: &'a Searcher,
    host: &'a dyn ReadHost,
    segment: usize,
    field: ValueField,
) -> Result<Order<'a>> {
    Order::new(&searcher.segments[segment].reader(host), Sort { field, is_descending: false })
}

impl Search {
    /// Each row's group, if it has one.
    pub fn groups_of(&self, host: &dyn ReadHost, ids: &[RowId]) -> Result<Vec<Option<Group>>> {
        let Some(field) = self.group else { return Ok(vec![None; ids.len()]) };
        let effort = Effort::new(host);
        super::by_segment(ids, |segment, ascending| {
            let mut order = open(&self.searcher, host, segment, field)?;
            let placed = order.place(ascending)?.into_iter();
            placed.map(|(place, _)| effort.spend(30).and_then(|()| order.key_at(place))).collect()
        })
    }
}

impl Ordering<'_> {
    /// The first `wanted` leaders behind `boundary`. Each round leaves out the rows of the groups
    /// that it has met, so that a few large groups do not make it read them all.
    pub fn leaders(
        self,
        field: ValueField,
        mut among: Option<Among>,
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let (mut leaders, mut asked) = (Vec::new(), wanted.saturating_mul(2));
        loop {
            let rows = self.in_order(among.as_ref(), &self.search.sort, boundary, asked)?;
            let (mut groups, mut firsts) = (HashSet::new(), Vec::new());
            for (&id, group) in rows.iter().zip(self.search.groups_of(self.host, &rows)?) {
                firsts.extend(group.is_none_or(|group| groups.insert(group)).then_some(id));
            }
            let is_last = |found: usize| rows.len() < asked || found >= wanted;
            let mut members = None;
            if boundary.is_some() {
                // A group that has a row before the boundary has been given.
                let all = members.insert(self.members(field, &mut among, &groups, &rows)?);
                let best = self.leaders(field, Some(all.clone()), None, firsts.len())?;
                let best: HashSet<RowId> = best.into_iter().collect();
                firsts.retain(|id| best.contains(id));
            }
            leaders.append(&mut firsts);
            if is_last(leaders.len()) {
                leaders.truncate(wanted);
                return Ok(leaders);
            }
            if members.is_none() {
                self.members(field, &mut among, &groups, &rows)?;
            }
            asked = asked.saturating_mul(2);
        }
    }

    /// Takes `rows` and all the rows of `groups` out of `among`, and returns them.
    fn members(
        self,
        field: ValueField,
        among: &mut Option<Among>,
        groups: &HashSet<Group>,
        rows: &[RowId],
    ) -> Result<Among> {
        let (mut members, mut others) = (self.sets_of(rows), self.sets(among.as_ref())?.to_vec());
        for (segment, (members, others)) in members.iter_mut().zip(&mut others).enumerate() {
            let mut order = open(&self.search.searcher, self.host, segment, field)?;
            for group in groups {
                self.effort.spend(50)?;
                let Some(value) = order.values.find(group)? else { continue };
                let mut holders = Vec::new();
                order.values.rows.for_range(value.entries, |row| holders.push(row as u32))?;
                self.effort.spend(holders.len())?;
                holders.retain(|&row| others.contains(row));
                if !order.values.has_one_each() {
                    let own =
                        order.place(&holders)?.into_iter().filter(|own| own.0 == value.ordinal);
                    holders = own.map(|(_, row)| row).collect();
                }
                members.insert_all(&holders);
            }
            others.remove_all(members);
        }
        *among = Some(others.into());
        Ok(members.into())
    }
}

/// A number of rows or of groups, to which that of other rows can be added.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Count {
    /// Those that are in no group.
    rows: u64,
    /// The numbers of the others' groups, perhaps repeated.
    groups: Vec<u32>,
}

impl Count {
    pub fn of_rows(rows: u64) -> Self {
        Self { rows, groups: Vec::new() }
    }

    pub fn add(&mut self, mut other: Self) {
        self.rows = self.rows.saturating_add(other.rows);
        self.groups.append(&mut other.groups);
    }

    /// Gives its groups other numbers, which `numbers` has for each of theirs.
    pub fn renumber(&mut self, numbers: &[u32]) {
        self.groups =
            self.groups.iter().filter_map(|&own| numbers.get(own as usize).copied()).collect();
    }

    pub fn total(mut self) -> u64 {
        drop_repeats(&mut self.groups);
        self.rows.saturating_add(self.groups.len() as u64)
    }
}

/// Leaves each number once, in order.
pub(super) fn drop_repeats(numbers: &mut Vec<u32>) {
    let end = numbers.iter().max().map_or(0, |last| last.saturating_add(1));
    if numbers.len() <= end as usize / SPARSE || end == u32::MAX {
        numbers.sort_unstable();
        numbers.dedup();
    } else {
        let mut set = RowSet::new(end);
        numbers.drain(..).for_each(|number| set.insert(number));
        numbers.extend(set.iter());
    }
}

/// Gives each group one number in all segments.
pub(super) struct Numbering<'a> {
    orders: Vec<Order<'a>>,
    /// The groups of the first segment, which is the largest, have their ordinals there as numbers,
    /// and need not be read. This is how many it has, or 0 if all groups are to be named.
    unnamed: u32,
    /// The other groups, and their numbers less `unnamed`.
    named: HashMap<Group, u32>,
    /// The first of the rows that were last read.
    first_row: u32,
    /// From that row on, one more than the number of each one's group, or 0 if it has none.
    of_rows: Vec<u32>,
}

impl<'a> Numbering<'a> {
    /// With `names_all`, [`Numbering::into_groups`] can say what each number stands for.
    pub fn new(
        searcher: &'a Searcher,
        host: &'a dyn ReadHost,
        field: ValueField,
        names_all: bool,
    ) -> Result<Self> {
        let segments = 0..searcher.segments.len();
        let orders =
            segments.map(|at| open(searcher, host, at, field)).collect::<Result<Vec<_>>>()?;
        let first = orders.first().filter(|_| !names_all);
        let unnamed = first.map_or(0, |order| order.values.dictionary.len());
        Ok(Self { orders, unnamed, named: HashMap::new(), first_row: 0, of_rows: Vec::new() })
    }

    /// Finds the groups of one segment's rows, so that any of those can be counted.
    pub fn read(&mut self, segment: usize, ascending: &[u32], effort: &Effort<'_>) -> Result<()> {
        effort.spend(10 + 2 * ascending.len())?;
        let mut placed = self.orders[segment].place(ascending)?;
        placed.retain(|own| own.0 != LAST);
        if segment > 0 || self.unnamed == 0 {
            let mut ordinals: Vec<u32> = placed.iter().map(|own| own.0).collect();
            drop_repeats(&mut ordinals);
            let mut numbers = HashMap::with_capacity(ordinals.len());
            for ordinals in ordinals.chunks(4096) {
                effort.spend(40 * ordinals.len())?;
                numbers.extend(ordinals.iter().copied().zip(self.number(segment, ordinals)?));
            }
            placed.iter_mut().for_each(|own| own.0 = numbers[&own.0]);
        }
        self.first_row = placed.first().map_or(0, |own| own.1);
        let rows = placed.last().map_or(0, |own| own.1.saturating_sub(self.first_row) as usize + 1);
        budget::claim(4 * rows)?;
        self.of_rows = vec![0; rows];
        for (number, row) in placed {
            if let Some(own) = self.of_rows.get_mut(row.wrapping_sub(self.first_row) as usize) {
                *own = number.saturating_add(1);
            }
        }
        Ok(())
    }

    /// Counts distinct rows among those that were last read.
    pub fn count(&self, rows: &[u32]) -> Count {
        let number =
            |row: &u32| self.of_rows.get(row.wrapping_sub(self.first_row) as usize)?.checked_sub(1);
        let mut groups: Vec<u32> = rows.iter().filter_map(number).collect();
        let rows = (rows.len() - groups.len()) as u64;
        drop_repeats(&mut groups);
        Count { rows, groups }
    }

    fn number(&mut self, segment: usize, ascending: &[u32]) -> Result<Vec<u32>> {
        let mut groups = Vec::with_capacity(ascending.len());
        self.orders[segment].values.dictionary.each_at(ascending, |key, _| {
            groups.push(key.to_vec());
            Ok(())
        })?;
        let in_first = match self.unnamed {
            0 => vec![None; groups.len()],
            _ => self.orders[0].values.dictionary.find_each(groups.iter().map(Vec::as_slice))?,
        };
        let number = |(group, in_first): (Group, Option<ValueEntry>)| {
            let next = self.named.len() as u32;
            let named = || self.unnamed.saturating_add(*self.named.entry(group).or_insert(next));
            in_first.map_or_else(named, |value| value.ordinal)
        };
        Ok(groups.into_iter().zip(in_first).map(number).collect())
    }

    /// The groups that have been named, in the order of their numbers.
    pub fn into_groups(self) -> Vec<Group> {
        let mut groups = vec![Group::new(); self.named.len()];
        self.named.into_iter().for_each(|(group, number)| groups[number as usize] = group);
        groups
    }
}
