//! Collects one value field of a segment, and writes it.

use crate::common::effort::Effort;
use crate::common::interner::{Interner, leading_bytes};
use crate::host::ChunkWriter;
use crate::storage::file::FileWriter;
use crate::storage::file::column::ColumnWriter;
use crate::storage::file::tree::TreeWriter;
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::Files;
use crate::storage::segment::values::{Start, ValueEntry, ValuesMeta};
use crate::text::analysis::Rules;
use crate::text::json::{self, Tokens};
use crate::text::scalar::paths::{self, Path};
use crate::text::scalar::{self, Scalar, search_text};
use crate::{Result, Value};

#[derive(Default)]
pub(super) struct ValuesBuilder {
    rules: Rules,
    /// The distinct encoded values. Their ids become ordinals when they are sorted.
    keys: Interner,
    /// The ids of each row's values, with rows in order of arrival.
    ids: Vec<u32>,
    /// Where each row ends in `ids`.
    row_ends: Vec<u32>,
    /// The texts that complete to values, end to end, each with its `00`.
    start_text: Vec<u8>,
    /// For each of those texts: its offset, its length, and the id of its value.
    starts: Vec<(u32, u8, u32)>,
    differs_from_host: bool,
}

impl ValuesBuilder {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// The memory in use, plus what [`ValuesBuilder::finish`] will need.
    pub fn bytes(&self) -> usize {
        self.keys.bytes()
            + 24 * self.keys.len()
            + 12 * self.ids.len()
            + self.start_text.len()
            + 28 * self.starts.len()
    }

    /// Adds the next row's field: NULL, one value, or the distinct elements of an array. It must be
    /// called for every row.
    pub fn add(&mut self, value: &Value<'_>, effort: &Effort<'_>) -> Result<()> {
        let (first, mut outcome) = (self.ids.len(), Ok(()));
        if *value == Value::Null {
            self.ids.push(self.keys.intern(scalar::NULL));
        }
        let is_array = scalar::for_each(value, &mut |scalar| {
            if outcome.is_ok() {
                outcome = self.add_scalar(&scalar, effort);
            }
        });
        outcome?;
        self.differs_from_host |= is_array || value.has_invalid_text();
        self.end_row(first);
        Ok(())
    }

    /// Adds the next row's JSON document, in place of [`ValuesBuilder::add`]. Returns the problem
    /// if it is not JSON, and so has no values.
    pub fn add_paths(&mut self, value: &Value<'_>, effort: &Effort<'_>) -> Result<Option<String>> {
        let (first, text, mut key) = (self.ids.len(), value.to_text().unwrap_or_default(), vec![]);
        let mut add = |path: &Path, value: &[u8]| {
            path.as_bytes().clone_into(&mut key);
            key.extend_from_slice(value);
            self.ids.push(self.keys.intern(&key));
        };
        let mut is_null = true;
        let mut visit = |path: &Path, value: Option<Scalar<'_>>| {
            is_null = false;
            match value {
                Some(value) => add(path, &value.key()),
                // Nearly every document is an object, so it is cheaper to mark those that are NULL.
                None if path.is_document() => {}
                None => add(path, scalar::NULL),
            }
            effort.spend(20)
        };
        let problem = match Tokens::new(&text) {
            Ok(tokens) => paths::for_each(tokens, &mut visit).map(|()| None)?,
            Err(error) => Some(json::problem(&error)),
        };
        if is_null {
            add(&Path::default(), scalar::NULL);
        }
        self.end_row(first);
        Ok(problem)
    }

    /// Ends a row whose values start at `first` in `ids`.
    fn end_row(&mut self, first: usize) {
        if self.ids.len() > first + 1 {
            let mut ids = self.ids.split_off(first);
            ids.sort_unstable();
            ids.dedup();
            self.ids.append(&mut ids);
        }
        self.row_ends.push(self.ids.len() as u32);
    }

    fn add_scalar(&mut self, value: &Scalar<'_>, effort: &Effort<'_>) -> Result<()> {
        let (key, next) = (value.key(), self.keys.len() as u32);
        let id = *self.ids.push_mut(self.keys.intern(&key));
        if id < next {
            return effort.spend(10);
        }
        let spelling = scalar::spelling(&key);
        let text = if scalar::is_wide(&key) {
            value.text().into()
        } else {
            String::from_utf8_lossy(&spelling)
        };
        let starts = search_text::Starts::new(&text, scalar::is_text(&key), self.rules, effort)?;
        for (start, mark) in starts.stored() {
            let at = self.start_text.len();
            self.start_text.extend(start.bytes().chain(mark).chain([0]));
            let length = self.start_text.len() - at;
            debug_assert!(length <= usize::from(u8::MAX));
            self.starts.push((at as u32, length as u8, id));
        }
        effort.spend(50)
    }

    fn ids_of(&self, arrival: u32) -> &[u32] {
        let start = arrival.checked_sub(1).map_or(0, |before| self.row_ends[before as usize]);
        &self.ids[start as usize..self.row_ends[arrival as usize] as usize]
    }

    /// Each ordinal's id, and each id's ordinal.
    fn ordinals(&self, effort: &Effort<'_>) -> Result<(Vec<u32>, Vec<u32>)> {
        let sorted = self.keys.sorted(effort)?;
        let mut ordinal_of = vec![0; sorted.len()];
        (0..).zip(&sorted).for_each(|(ordinal, &id)| ordinal_of[id as usize] = ordinal);
        Ok((sorted, ordinal_of))
    }

    /// The ordinal of each row's least value, in order of arrival.
    pub fn least_ordinals(&self, effort: &Effort<'_>) -> Result<Vec<Option<u32>>> {
        let (_, ordinal_of) = self.ordinals(effort)?;
        let least = |arrival| self.ids_of(arrival).iter().map(|&id| ordinal_of[id as usize]).min();
        Ok((0..self.row_ends.len() as u32).map(least).collect())
    }

    /// Writes the field. `order` gives each row's arrival number. `value_counts` counts a value's rows in
    /// the rest of the index, for the bounds of its completions.
    pub fn finish(
        self,
        files: &mut Files<FileWriter>,
        order: &[u32],
        mut value_counts: ValueCounts<'_>,
        chunks: &dyn ChunkWriter,
        effort: &Effort<'_>,
    ) -> Result<ValuesMeta> {
        let (sorted, ordinal_of) = self.ordinals(effort)?;
        let ids_of = |arrival: u32| self.ids_of(arrival);
        let column = |file: &mut FileWriter, max: usize, values: &mut dyn Iterator<Item = u32>| {
            let mut writer = ColumnWriter::new(file, max as u64);
            for value in values {
                debug_assert!(value as usize <= max);
                writer.push(file, value.into());
            }
            effort.spend(writer.len as usize)?;
            file.spill(chunks).map(|()| writer.column())
        };

        // A counting sort of the rows by value.
        let mut ends = vec![0u32; sorted.len() + 1];
        self.ids.iter().for_each(|&id| ends[ordinal_of[id as usize] as usize + 1] += 1);
        (1..ends.len()).for_each(|ordinal| ends[ordinal] += ends[ordinal - 1]);
        let (mut rows, mut ordinals) =
            (vec![0; self.ids.len()], Vec::with_capacity(self.ids.len()));
        for (row, &arrival) in (0..).zip(order) {
            let first = ordinals.len();
            ordinals.extend(ids_of(arrival).iter().map(|&id| ordinal_of[id as usize]));
            ordinals[first..].sort_unstable();
            for &ordinal in &ordinals[first..] {
                rows[ends[ordinal as usize] as usize] = row;
                ends[ordinal as usize] += 1;
            }
        }
        let mut meta = ValuesMeta {
            rows: column(&mut files.postings, order.len(), &mut rows.into_iter())?,
            ordinals: column(&mut files.main, sorted.len(), &mut ordinals.into_iter())?,
            entries: self.ids.len() as u64,
            differs_from_host: self.differs_from_host,
            ..ValuesMeta::default()
        };
        if order.iter().any(|&arrival| ids_of(arrival).len() != 1) {
            let ends = order.iter().scan(0, |end, &arrival| {
                *end += ids_of(arrival).len() as u32;
                Some(*end)
            });
            meta.row_starts =
                Some(column(&mut files.main, self.ids.len(), &mut std::iter::once(0).chain(ends))?);
        }

        let (mut tree, mut bounds, mut start) =
            (TreeWriter::default(), Vec::with_capacity(sorted.len()), 0);
        for (ordinal, (&id, &end)) in (0..).zip(sorted.iter().zip(&ends)) {
            let value_entry = ValueEntry { ordinal, entries: start.into()..end.into() };
            value_entry.write(&mut tree, &mut files.main, self.keys.get(id));
            // Only completions have bounds, and a JSON field stores none.
            let elsewhere = match self.starts.is_empty() {
                true => effort.spend(10).map(|()| 0)?,
                false => value_counts.count(self.keys.get(id), effort)?,
            };
            bounds.push(u64::from(end - start) + elsewhere);
            start = end;
            files.main.spill(chunks)?;
        }
        meta.dictionary = tree.finish(&mut files.main);

        let text =
            |&(at, length, _): &(u32, u8, u32)| &self.start_text[at as usize..][..length.into()];
        let mut starts: Vec<_> =
            self.starts.iter().map(|start| (leading_bytes(text(start)), start)).collect();
        starts.sort_unstable_by(|(a_head, a), (b_head, b)| {
            let rest = |start: &(u32, u8, u32)| (text(start), ordinal_of[start.2 as usize]);
            a_head.cmp(b_head).then_with(|| rest(a).cmp(&rest(b)))
        });
        starts.dedup_by_key(|(_, start)| (start.2, text(start)));
        for (position, (_, start)) in (0..).zip(starts) {
            let ordinal = ordinal_of[start.2 as usize];
            Start::new(ordinal, self.keys.get(start.2), bounds[ordinal as usize]).write(
                &mut tree,
                &mut files.main,
                text(start),
                position,
            );
            files.main.spill(chunks)?;
            effort.spend(20)?;
        }
        meta.starts = tree.finish(&mut files.main);
        Ok(meta)
    }
}
