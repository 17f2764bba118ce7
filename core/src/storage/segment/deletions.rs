//! A segment's deleted rows, and the corrections that keep its statistics exact without them.
//!
//! Stored deletions are a short list in the manifest, and sorted runs in files whose sizes at
//! least double, so a deletion costs the same in a segment of any size.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::terms::Term;
use super::values::{ValueEntry, ValuesReader};
use super::words::{self, FieldCounts};
use super::{Block, Postings, RowRange, SegmentReader};
use crate::common::rows::RowSet;
use crate::host::{ChunkReader, ChunkWriter};
use crate::schema::definition::ValueField;
use crate::storage::file::{File, read_record, write_record};
pub(crate) use crate::storage::records::Deletions;
use crate::{Error, Result};

/// The manifest lists up to this many deleted rows of a segment before they move to a file.
const MOST_RECENT: usize = 128;
const MOST_CACHED_TERMS: usize = 16_384;
/// Rarer terms are counted faster than they are cached.
const LEAST_CACHED_ROWS: u32 = 8;
/// Looking a row up costs about as much as walking this many postings.
const PROBE_COST: usize = 16;

impl Deletions {
    pub fn files(&self) -> impl Iterator<Item = File> {
        self.runs.iter().map(|run| run.1)
    }

    /// Stores the rows of `removed` in new files, without their lengths.
    pub fn copy(removed: &Removed, chunks: &dyn ChunkWriter) -> Result<Self> {
        let mut copy = Self::default();
        copy.add_rows(chunks, removed.rows(), &mut Vec::new())?;
        Ok(copy)
    }

    /// Adds rows that are not yet deleted. Files that this replaces go to `garbage`.
    pub fn add(
        &mut self,
        chunks: &dyn ChunkWriter,
        segment: &SegmentReader<'_>,
        rows: &[u32],
        garbage: &mut Vec<File>,
    ) -> Result<()> {
        let lengths = segment.lengths_of(rows)?;
        self.lengths.resize(lengths.len(), 0);
        self.lengths
            .iter_mut()
            .zip(lengths)
            .for_each(|(total, more)| *total = total.saturating_add(more));
        self.add_rows(chunks, rows, garbage)
    }

    fn add_rows(
        &mut self,
        chunks: &dyn ChunkWriter,
        rows: &[u32],
        garbage: &mut Vec<File>,
    ) -> Result<()> {
        self.rows += rows.len() as u32;
        self.recent.extend(rows);
        if self.recent.len() <= MOST_RECENT {
            return Ok(());
        }
        let mut run = std::mem::take(&mut self.recent);
        while let Some((_, file)) = self.runs.pop_if(|(rows, _)| (*rows as usize) < 2 * run.len()) {
            run.extend(read_run(chunks, file)?);
            garbage.push(file);
        }
        run.sort();
        let mut previous = 0;
        run.iter_mut().for_each(|row| *row -= std::mem::replace(&mut previous, *row));
        self.runs.push((run.len() as u32, write_record(chunks, &run)?));
        Ok(())
    }

    /// The deleted rows in memory. `earlier` is what an earlier state of this segment gave: if
    /// rows have only been added since, just those are read, and its cached counts stay useful.
    pub fn load(
        &self,
        chunks: &dyn ChunkReader,
        segment_rows: u32,
        earlier: Option<Rc<Removed>>,
    ) -> Result<Rc<Removed>> {
        for mut removed in earlier.into_iter().chain(std::iter::once_with(Rc::default)) {
            if removed.source == *self
                || self.read_into(chunks, segment_rows, Rc::make_mut(&mut removed))?
            {
                return Ok(removed);
            }
        }
        Err(Error::damaged("the deleted rows do not add up"))
    }

    /// Adds these rows to `removed`, skipping the runs that it has already read. Returns whether it
    /// now has exactly these rows. It has others too if it came from a transaction that rolled
    /// back.
    fn read_into(
        &self,
        chunks: &dyn ChunkReader,
        segment_rows: u32,
        removed: &mut Removed,
    ) -> Result<bool> {
        let known = std::mem::replace(&mut removed.source, self.clone()).runs;
        for &(_, file) in self.runs.iter().filter(|run| !known.contains(run)) {
            read_run(chunks, file)?.into_iter().for_each(|row| removed.insert(segment_rows, row));
        }
        self.recent.iter().for_each(|&row| removed.insert(segment_rows, row));
        Ok(removed.len() == self.rows)
    }
}

fn read_run(chunks: &dyn ChunkReader, file: File) -> Result<Vec<u32>> {
    let mut rows: Vec<u32> = read_record(chunks, file)?;
    let mut total = 0u32;
    for row in &mut rows {
        total = total.wrapping_add(*row);
        *row = total;
    }
    Ok(rows)
}

/// A set of rows in memory that a search leaves out, such as the deleted ones. It caches how many
/// of them hold each term, word and value, which are subtracted from the segment's statistics. Rows
/// are only ever added, so a cached count is updated from the new rows alone.
#[derive(Debug, Clone, Default)]
pub(crate) struct Removed {
    set: RowSet,
    /// The same rows, in the order added.
    log: Vec<u32>,
    /// In place of those, for a set that is made by [`Removed::all_but`]. It never grows.
    others: Option<Others>,
    /// The stored deletions that were last read into the set.
    source: Deletions,
    terms: Counted<u32>,
    words: Counted<Vec<FieldCounts>>,
    /// By value field.
    values: RefCell<HashMap<ValueField, ValueCounts>>,
}

/// The rows of a segment that are not in a [`Removed`]. They may be far fewer, so the cached counts
/// are theirs.
#[derive(Debug, Clone)]
pub(crate) struct Others {
    /// Ascending.
    pub rows: Vec<u32>,
    pub set: RowSet,
    pub range: RowRange,
    /// How many rows of the segment are not among them.
    removed: u32,
}

/// How many rows the set had when these counts were taken, and the count for each value's ordinal.
type ValueCounts = (u32, HashMap<u32, u32>);

/// For each term: how many rows the set had when its count was taken, and the count.
type Counted<T> = RefCell<HashMap<Box<[u8]>, (u32, T)>>;

impl Removed {
    /// All of a segment's rows but those of `others` that are in its reader's range. `tenant` is the
    /// layout's.
    pub fn all_but(
        others: &RowSet,
        segment: &SegmentReader<'_>,
        tenant: Option<usize>,
    ) -> Result<Self> {
        let rows: Vec<u32> =
            others.iter().filter(|row| segment.range.rows().contains(row)).collect();
        let ends = rows.first().zip(rows.last());
        let range =
            segment.range_within(ends.map_or(0..0, |(&first, &last)| first..last + 1), tenant)?;
        let (mut set, removed) = (range.full_set(), segment.rows() - rows.len() as u32);
        set.retain_all(others);
        Ok(Self { others: Some(Others { rows, set, range, removed }), ..Self::default() })
    }

    pub fn others(&self) -> Option<&Others> {
        self.others.as_ref()
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.others.as_ref().map_or(self.log.len() as u32, |others| others.removed)
    }

    /// All the rows, in no particular order. Not for a set that is made by [`Removed::all_but`].
    pub fn rows(&self) -> &[u32] {
        debug_assert!(self.others.is_none());
        &self.log
    }

    /// The rows that a count does not cover, if it was taken at the [`Removed::len`] `seen`.
    fn uncounted(&self, seen: u32) -> &[u32] {
        self.others.as_ref().map_or_else(|| &self.log[seen as usize..], |others| &others.rows)
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.others.as_ref().map_or_else(|| self.set.contains(row), |own| !own.set.contains(row))
    }

    /// Takes these rows out of `rows`.
    pub fn remove_from(&self, rows: &mut RowSet) {
        match &self.others {
            Some(others) => rows.retain_all(&others.set),
            None => rows.remove_all(&self.set),
        }
    }

    /// How many of these rows are among `rows`.
    pub fn count_in(&self, rows: &RowSet) -> u64 {
        match &self.others {
            Some(others) => rows.len() - rows.count_common(&others.set),
            None => rows.count_common(&self.set),
        }
    }

    pub fn insert(&mut self, segment_rows: u32, row: u32) {
        debug_assert!(self.others.is_none());
        if self.len() == 0 {
            self.set = RowSet::new(segment_rows);
        }
        if row < segment_rows && !self.contains(row) {
            self.set.insert(row);
            self.log.push(row);
        }
    }

    /// How many of these rows hold the term `text`.
    pub fn holding_term(
        &self,
        segment: &SegmentReader<'_>,
        text: &[u8],
        term: &Term,
    ) -> Result<u32> {
        let add = |count: &mut u32, _: &mut Block<'_>, _| {
            *count += 1;
            Ok(())
        };
        let count = self.counted(&self.terms, segment, (text, term), |count| *count, add)?;
        Ok(if self.others.is_some() { term.rows.saturating_sub(count) } else { count })
    }

    /// How many of these rows hold `word`, a form of the term `text`, in each field.
    pub fn holding_word(
        &self,
        segment: &SegmentReader<'_>,
        text: &[u8],
        word: &[u8],
    ) -> Result<FieldCounts> {
        if self.len() == 0 {
            return Ok(FieldCounts::new());
        }
        let (term, form) = segment.term_of_word(text, word)?;
        let (mut seen, listed) = (Vec::new(), term.forms(text).count());
        let of_form =
            |forms: &Vec<FieldCounts>| forms.get(form as usize).cloned().unwrap_or_default();
        let add = |forms: &mut Vec<FieldCounts>, block: &mut Block<'_>, slot| {
            forms.resize(listed, FieldCounts::new());
            let places = block.places()?;
            for column in 0..places.columns() {
                places.for_each(column, slot, |place| seen.push(place.form as usize))?;
                seen.sort_unstable();
                seen.dedup();
                for form in seen.drain(..).filter(|&form| form < listed) {
                    words::add_count(&mut forms[form], places.field(column), 1);
                }
            }
            Ok(())
        };
        let counts = self.counted(&self.words, segment, (text, &term), of_form, add)?;
        if self.others.is_none() {
            return Ok(counts);
        }
        let of_all = segment.words().get(word)?.and_then(|payload| words::counts(&payload));
        let mut of_all = of_all.ok_or_else(|| Error::damaged("a malformed word"))?;
        words::subtract(&mut of_all, &counts);
        Ok(of_all)
    }

    /// How many of these rows hold a value.
    pub fn holding_value(
        &self,
        values: &mut ValuesReader<'_>,
        field: ValueField,
        value: &ValueEntry,
    ) -> Result<u32> {
        if self.len() == 0 {
            return Ok(0);
        }
        if let Some((_, counts)) =
            self.values.borrow().get(&field).filter(|(seen, _)| *seen == self.len())
        {
            let count = counts.get(&value.ordinal).copied().unwrap_or(0);
            let is_of_others = self.others.is_some();
            return Ok(if is_of_others {
                (value.rows() as u32).saturating_sub(count)
            } else {
                count
            });
        }
        let (seen, mut counts) = self.values.borrow_mut().remove(&field).unwrap_or_default();
        let mut ascending = self.uncounted(seen).to_vec();
        ascending.sort();
        values
            .for_each_ordinal(&ascending, |_, ordinal| *counts.entry(ordinal).or_default() += 1)?;
        self.values.borrow_mut().insert(field, (self.len(), counts));
        self.holding_value(values, field, value)
    }

    /// Returns `read` of a term's cached count, after calling `add` for each posting of a row that
    /// the count does not cover yet. It probes for the new rows if they are few, and otherwise
    /// recounts in one scan of the postings.
    fn counted<T: Default, R>(
        &self,
        cache: &Counted<T>,
        segment: &SegmentReader<'_>,
        (text, term): (&[u8], &Term),
        read: impl Fn(&T) -> R,
        mut add: impl FnMut(&mut T, &mut Block<'_>, usize) -> Result<()>,
    ) -> Result<R> {
        if self.len() == 0 && self.others.is_none() {
            return Ok(read(&T::default()));
        }
        if let Some((_, count)) = cache.borrow().get(text).filter(|(seen, _)| *seen == self.len()) {
            return Ok(read(count));
        }
        let (seen, mut count) = cache.borrow_mut().remove(text).unwrap_or_default();
        let mut postings = Postings::open(segment, term)?;
        let new = self.uncounted(seen);
        if new.len() * PROBE_COST < postings.rows as usize {
            postings.for_each_of(new.to_vec(), |block, slot| add(&mut count, block, slot))?;
        } else {
            count = T::default();
            let set = self.others().map_or(&self.set, |others| &others.set);
            postings.for_each_in(set, |block, slot| add(&mut count, block, slot))?;
        }
        let result = read(&count);
        if term.rows >= LEAST_CACHED_ROWS {
            let mut cache = cache.borrow_mut();
            if cache.len() >= MOST_CACHED_TERMS {
                cache.clear();
            }
            cache.insert(text.into(), (self.len(), count));
        }
        Ok(result)
    }
}
