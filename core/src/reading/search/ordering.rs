//! Yields a search's matches in the order of the option `sort`, from the start or behind a bookmark.
//!
//! Each sort key finds its own first rows quickly: `rank` by score, `sort` by value. Only the rows
//! that tie with the last of those, or with the bookmark, go on to the next key.

use std::rc::Rc;

use super::rank::Ceiling;
use super::{Search, sort};
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::bookmark::{self, Start, read_past};
use crate::reading::query::{After, Position, Sort, SortKey, SortValue};
use crate::storage::searcher::RowId;
use crate::storage::segment::keys::KeyReader;
use crate::{Key, Result};

/// Up to this many rows that tie are ordered by reading all their values.
const FEW_TIES: usize = 256;

/// Some of the live matches, as a set for each segment.
pub(super) type Among = Rc<[RowSet]>;

/// The part of a bookmark's position that some of the sort keys decide.
#[derive(Clone, Copy)]
pub(super) struct Boundary<'a> {
    values: &'a [SortValue],
    key: &'a Key,
    after: &'a After,
}

impl Boundary<'_> {
    fn rest(self) -> Self {
        Self { values: &self.values[1..], ..self }
    }

    fn precedes(self, position: &Position) -> bool {
        let (own, other) = ((self.values, self.key), (&position.values[..], &position.key));
        own < other || (self.after.is_inclusive && own == other)
    }
}

/// A search, while one statement orders its rows.
#[derive(Clone, Copy)]
pub(super) struct Ordering<'a> {
    pub search: &'a Search,
    pub host: &'a dyn ReadHost,
    pub effort: &'a Effort<'a>,
}

impl Search {
    /// The first `wanted` rows that the options yield, in order, with their scores.
    pub fn first(&self, host: &dyn ReadHost, wanted: usize) -> Result<Vec<(RowId, f64)>> {
        if !self.passes_rows_over() && self.sort == [SortKey::Score] {
            return self.top(host, wanted);
        }
        let ids = Ordering { search: self, host, effort: &Effort::new(host) }.yielded(wanted)?;
        debug_assert!(ids.len() <= wanted);
        Ok(ids.iter().copied().zip(self.scores(host, &ids)?).collect())
    }

    /// Where each of some matches stands in the order, given their scores.
    pub fn positions(&self, host: &dyn ReadHost, rows: &[(RowId, f64)]) -> Result<Vec<Position>> {
        let (ids, scores): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
        Ordering { search: self, host, effort: &Effort::new(host) }
            .positions(&ids, &self.sort, &scores)
    }

    /// Whether some matches are not yielded, being before a bookmark or behind another of their group.
    pub fn passes_rows_over(&self) -> bool {
        self.group.is_some() || self.after.is_some()
    }
}

impl Ordering<'_> {
    fn yielded(self, wanted: usize) -> Result<Vec<RowId>> {
        let first = |boundary, wanted| match self.search.group {
            Some(field) => self.leaders(field, None, boundary, wanted),
            None => self.in_order(None, &self.search.sort, boundary, wanted),
        };
        let Some(after) = &self.search.after else { return first(None, wanted) };
        match &after.start {
            Start::Behind(Position { values, key }) => {
                first(Some(Boundary { values, key, after }), wanted)
            }
            Start::Besides(given) => read_past(
                (given.len(), wanted),
                |asked| first(None, asked),
                |ids| {
                    let (mut keys, mut new) = (self.search.searcher.keys(self.host), Vec::new());
                    for (&id, group) in ids.iter().zip(self.search.groups_of(self.host, &ids)?) {
                        let identity =
                            bookmark::identity(after.source, &keys.of(id)?, group.as_deref());
                        new.extend(given.binary_search(&identity).is_err().then_some(id));
                    }
                    Ok(new)
                },
            ),
        }
    }

    /// The first `wanted` rows by `keys` that lie behind `boundary`. They are `among` some of the
    /// matches, or else all. It recurses once for each key.
    pub fn in_order(
        self,
        among: Option<&Among>,
        keys: &[SortKey],
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let shared = match keys {
            _ if wanted == 0 => return Ok(Vec::new()),
            [] => return self.by_key(&self.sets(among)?, boundary, wanted),
            [SortKey::Value(sort), ..] => {
                return self.by_value(among, *sort, keys, boundary, wanted);
            }
            [SortKey::Score, ..] if self.search.has_scores() => {
                return self.by_score(among, keys, boundary, wanted);
            }
            [SortKey::Score, ..] => SortValue::of_score(0.0),
            [SortKey::Absent, ..] => SortValue::Missing,
        };
        if boundary.is_some_and(|boundary| boundary.values[0] > shared) {
            return Ok(Vec::new());
        }
        let tied = boundary.filter(|boundary| boundary.values[0] == shared);
        self.in_order(among, &keys[1..], tied.map(Boundary::rest), wanted)
    }

    fn by_key(
        self,
        among: &Among,
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let mut first = Vec::new();
        for (segment, (live, rows)) in
            self.search.searcher.segments.iter().zip(&**among).enumerate()
        {
            let reader = live.reader(self.host);
            let (mut keys, mut ordinals) = (KeyReader::new(&reader), Vec::new());
            let least =
                boundary.map_or(Ok(0), |own| keys.count_below(own.key, !own.after.is_inclusive))?;
            for row in rows.iter() {
                let ordinal = keys.ordinal_of(row)?;
                ordinals.extend((ordinal >= least).then_some((ordinal, row)));
                if reader.range.is_in_key_order && ordinals.len() == wanted {
                    break;
                }
                self.effort.spend(1)?;
            }
            if ordinals.len() > wanted {
                ordinals.select_nth_unstable(wanted);
                ordinals.truncate(wanted);
            }
            first.extend(ordinals.into_iter().map(|(_, row)| RowId { segment, row }));
        }
        self.sort_rows(&first, &[], None, wanted)
    }

    /// `keys` starts with `sort`.
    fn by_value(
        self,
        among: Option<&Among>,
        sort: Sort,
        keys: &[SortKey],
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let (mut rows, mut among, rest) = (Vec::new(), among.cloned(), &keys[1..]);
        if let Some(boundary) = boundary {
            let (tied, later) = self.split(among.as_ref(), sort, &boundary.values[0])?;
            rows = self.in_order(Some(&tied), rest, Some(boundary.rest()), wanted)?;
            among = Some(later);
        }
        let left = wanted - rows.len();
        if left == 0 {
            return Ok(rows);
        }
        let leading = self.search.sorted((self.host, self.effort), among.as_deref(), sort, left)?;
        if rest.is_empty() {
            rows.extend(leading.into_iter().map(|(_, id)| id));
            return Ok(rows);
        }
        // The last value may have more rows, and the next key decides which of those come first.
        let last = leading.get(left - 1).map(|(value, _)| value);
        let sure = leading.iter().take_while(|(value, _)| Some(value) != last).map(|(_, id)| *id);
        rows.extend(self.sort_rows(&sure.collect::<Vec<_>>(), keys, None, left)?);
        if let Some(last) = last {
            let (tied, _) = self.split(among.as_ref(), sort, last)?;
            rows.extend(self.in_order(Some(&tied), rest, None, wanted - rows.len())?);
        }
        Ok(rows)
    }

    fn split(self, among: Option<&Among>, sort: Sort, value: &SortValue) -> Result<(Among, Among)> {
        let sets = self.sets(among)?;
        let split = |(segment, rows)| {
            sort::split(self.search.matching(self.host, self.effort, segment)?, rows, sort, value)
        };
        let (tied, later): (Vec<_>, Vec<_>) =
            sets.iter().enumerate().map(split).collect::<Result<_>>()?;
        Ok((tied.into(), later.into()))
    }

    /// `keys` starts with the score.
    fn by_score(
        self,
        among: Option<&Among>,
        keys: &[SortKey],
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let narrowed = among.map(|among| self.search.narrowed(among.clone()));
        let (search, rest) = (narrowed.as_ref().unwrap_or(self.search), &keys[1..]);
        let ceiling = boundary.and_then(|own| {
            let key = rest.is_empty().then_some((own.key, own.after.is_inclusive));
            Some(Ceiling { score: own.values[0].score()?, key, passed: own.after.passed })
        });
        if rest.is_empty() {
            return Ok(search
                .top_below(self.host, ceiling, wanted)?
                .into_iter()
                .map(|row| row.0)
                .collect());
        }
        let mut asked = wanted.saturating_add(1);
        loop {
            let (ranked, mut rows) = (search.top_below(self.host, ceiling, asked)?, Vec::new());
            let mut ties = ranked.chunk_by(|a, b| a.1 == b.1);
            // More rows may have the last score.
            let is_all = ranked.len() < asked || ties.next_back().is_none();
            for tied in ties {
                let boundary = boundary.filter(|own| own.values[0].score() == Some(tied[0].1));
                let ids: Vec<RowId> = tied.iter().map(|row| row.0).collect();
                rows.extend(self.break_ties(
                    &ids,
                    rest,
                    boundary.map(Boundary::rest),
                    wanted - rows.len(),
                )?);
                if rows.len() == wanted {
                    return Ok(rows);
                }
            }
            if is_all {
                return Ok(rows);
            }
            asked = asked.saturating_mul(8);
        }
    }

    fn break_ties(
        self,
        ids: &[RowId],
        keys: &[SortKey],
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        match ids.len() {
            1 if boundary.is_none() => Ok(ids.to_vec()),
            ..=FEW_TIES => self.sort_rows(ids, keys, boundary, wanted),
            _ => self.in_order(Some(&self.sets_of(ids).into()), keys, boundary, wanted),
        }
    }

    /// Orders a few rows by reading all that they sort by.
    fn sort_rows(
        self,
        ids: &[RowId],
        keys: &[SortKey],
        boundary: Option<Boundary<'_>>,
        wanted: usize,
    ) -> Result<Vec<RowId>> {
        let scored = if keys.contains(&SortKey::Score) { ids } else { &[] };
        let positions = self.positions(ids, keys, &self.search.scores(self.host, scored)?)?;
        let mut rows: Vec<_> = positions.into_iter().zip(ids.iter().copied()).collect();
        rows.retain(|(position, _)| boundary.is_none_or(|boundary| boundary.precedes(position)));
        rows.sort_unstable();
        Ok(rows.into_iter().take(wanted).map(|(_, id)| id).collect())
    }

    /// `scores` are the rows', if `keys` has the score.
    fn positions(self, ids: &[RowId], keys: &[SortKey], scores: &[f64]) -> Result<Vec<Position>> {
        let mut reader = self.search.searcher.keys(self.host);
        let start = |&id| {
            self.effort.spend(20)?;
            Ok(Position { values: Vec::with_capacity(keys.len()), key: reader.of(id)? })
        };
        let mut positions = ids.iter().map(start).collect::<Result<Vec<_>>>()?;
        for &key in keys {
            let values = match key {
                SortKey::Score => scores.iter().copied().map(SortValue::of_score).collect(),
                SortKey::Absent => vec![SortValue::Missing; ids.len()],
                SortKey::Value(sort) => super::by_segment(ids, |segment, ascending| {
                    sort::values_of(
                        self.search.context(self.host, self.effort, segment),
                        sort,
                        ascending,
                    )
                })?,
            };
            positions.iter_mut().zip(values).for_each(|(own, value)| own.values.push(value));
        }
        Ok(positions)
    }

    pub fn sets(self, among: Option<&Among>) -> Result<Among> {
        among.cloned().map_or_else(|| self.search.all_matches(self.host, self.effort), Ok)
    }

    pub fn sets_of(self, ids: &[RowId]) -> Vec<RowSet> {
        let segments = self.search.searcher.segments.iter();
        let mut sets: Vec<_> =
            segments.map(|live| live.reader(self.host).range.empty_set()).collect();
        ids.iter().for_each(|id| sets[id.segment].insert(id.row));
        sets
    }
}
