//! The option `group`: yields only the first row of each group, its *leader*, and counts groups.
//!
//! A row's group is its least value in the field. A row without one is a group of its own.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Search;
use super::ordering::{Among, Boundary, Ordering};
use super::sort::{LAST, Order};
use crate::Result;
use crate::common::effort::Effort;
use crate::host::ReadHost;
use crate::reading::query::Sort;
use crate::schema::definition::ValueField;
use crate::storage::searcher::{RowId, Searcher};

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
        self.drop_repeats();
        self.rows.saturating_add(self.groups.len() as u64)
    }

    fn drop_repeats(&mut self) {
        self.groups.sort_unstable();
        self.groups.dedup();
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
    /// For each segment, the number of each ordinal that has been met.
    numbers: Vec<HashMap<u32, u32>>,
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
        Ok(Self {
            numbers: vec![HashMap::new(); orders.len()],
            orders,
            unnamed,
            named: HashMap::new(),
        })
    }

    pub fn count(
        &mut self,
        segment: usize,
        ascending: &[u32],
        effort: &Effort<'_>,
    ) -> Result<Count> {
        effort.spend(10 + 2 * ascending.len())?;
        let placed = self.orders[segment].place(ascending)?.into_iter();
        let groups: Vec<u32> = placed.map(|own| own.0).filter(|&place| place != LAST).collect();
        let mut count = Count { rows: (ascending.len() - groups.len()) as u64, groups };
        count.drop_repeats();
        if segment > 0 || self.unnamed == 0 {
            let mut new = count.groups.clone();
            new.retain(|ordinal| !self.numbers[segment].contains_key(ordinal));
            for ordinals in new.chunks(4096) {
                effort.spend(40 * ordinals.len())?;
                self.number(segment, ordinals)?;
            }
            let numbers = &self.numbers[segment];
            count.groups =
                count.groups.iter().filter_map(|own| numbers.get(own).copied()).collect();
        }
        Ok(count)
    }

    fn number(&mut self, segment: usize, ascending: &[u32]) -> Result<()> {
        let mut groups = Vec::with_capacity(ascending.len());
        self.orders[segment].values.dictionary.each_at(ascending, |key, _| {
            groups.push(key.to_vec());
            Ok(())
        })?;
        let in_first = match self.unnamed {
            0 => vec![None; groups.len()],
            _ => self.orders[0].values.dictionary.find_each(groups.iter().map(Vec::as_slice))?,
        };
        for ((&ordinal, group), in_first) in ascending.iter().zip(groups).zip(in_first) {
            let next = self.named.len() as u32;
            let named = || self.unnamed.saturating_add(*self.named.entry(group).or_insert(next));
            let number = in_first.map_or_else(named, |value| value.ordinal);
            self.numbers[segment].insert(ordinal, number);
        }
        Ok(())
    }

    /// The groups that have been named, in the order of their numbers.
    pub fn into_groups(self) -> Vec<Group> {
        let mut groups = vec![Group::new(); self.named.len()];
        self.named.into_iter().for_each(|(group, number)| groups[number as usize] = group);
        groups
    }
}
