//! The stages of a merge for one value field.

use serde::{Deserialize, Serialize};

use super::mapping::{DROPPED, ScratchColumn};
use super::{Output, Step};
use crate::schema::definition::ValueField;
use crate::storage::file::File;
use crate::storage::file::column::{ColumnReader, ColumnWriter};
use crate::storage::file::tree::{TreeCursor, TreeWriter, Union};
use crate::storage::searcher::ValueCounts;
use crate::storage::segment::values::{Start, ValueEntry, ValuesMeta, ValuesReader};
use crate::{Error, Result};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    meta: ValuesMeta,
    /// For each input, each value's new ordinal plus one, or [`DROPPED`].
    new_ordinals: Vec<ScratchColumn>,
    /// By new ordinal: the count over the whole index.
    bounds: ScratchColumn,
    tree: TreeWriter,
    /// The column that the current stage writes.
    column: ColumnWriter,
    stage: Stage,
}

#[derive(Debug, Serialize, Deserialize)]
enum Stage {
    /// Writes the dictionary and each value's rows. `done` says how many of the current value's
    /// rows each input has given, and `start` is where they begin in the output.
    Dictionary { done: Vec<u64>, start: u64 },
    /// Writes `row_starts`, if any input has them. It holds the number of values of the rows so
    /// far.
    RowStarts(u64),
    /// Writes each row's ordinals. It holds the next row.
    Ordinals(u64),
    /// Writes the completions. It holds each input's next entry, and how many have been written.
    Starts(Vec<u32>, u32),
}

impl Progress {
    /// Starts the next field that the output lacks.
    pub fn next_field(step: &Step<'_>, output: &Output) -> Result<Option<Self>> {
        if output.parts.values.len() >= step.layout.value_fields {
            return Ok(None);
        }
        let inputs = readers(step, output)?;
        let values = inputs.iter().map(|input| u64::from(input.dictionary.len())).sum();
        Ok(Some(Self {
            meta: ValuesMeta {
                differs_from_host: inputs.iter().any(|input| input.meta.differs_from_host),
                ..ValuesMeta::default()
            },
            new_ordinals: inputs
                .iter()
                .map(|_| ScratchColumn::new(values))
                .collect::<Result<_>>()?,
            bounds: ScratchColumn::new(u32::MAX.into())?,
            tree: TreeWriter::default(),
            column: ColumnWriter::new(&output.files.postings, output.parts.rows.into()),
            stage: Stage::Dictionary { done: vec![0; inputs.len()], start: 0 },
        }))
    }

    pub fn scratch_files(&self) -> impl Iterator<Item = File> {
        self.new_ordinals.iter().chain([&self.bounds]).map(ScratchColumn::file)
    }

    pub fn merge(&mut self, step: &Step<'_>, output: &mut Output) -> Result<bool> {
        let places = match &self.stage {
            Stage::Dictionary { done, .. } => done.len(),
            Stage::Starts(next, _) => next.len(),
            Stage::RowStarts(_) | Stage::Ordinals(_) => step.inputs.len(),
        };
        if [places, self.new_ordinals.len()] != [step.inputs.len(); 2]
            || output.parts.values.len() >= step.layout.value_fields
        {
            return Err(Error::damaged("a merge has lost its place among the values"));
        }
        let mut inputs = readers(step, output)?;
        loop {
            let is_done = match self.stage {
                Stage::Dictionary { .. } => self.merge_dictionary(step, output, &mut inputs)?,
                Stage::RowStarts(_) | Stage::Ordinals(_) => {
                    self.merge_rows(step, output, &mut inputs)?
                }
                Stage::Starts(..) => self.merge_starts(step, output, &inputs)?,
            };
            if !is_done {
                return Ok(false);
            }
            let (column, main) = (self.column.column(), &mut output.files.main);
            let ordinals = |main| (ColumnWriter::new(main, self.bounds.len()), Stage::Ordinals(0));
            match self.stage {
                Stage::Dictionary { .. } => {
                    (self.meta.rows, self.meta.entries) = (column, self.column.len);
                    self.meta.dictionary = self.tree.finish(main);
                    (self.column, self.stage) = ordinals(main);
                    if inputs.iter().any(|input| input.meta.row_starts.is_some()) {
                        (self.column, self.stage) =
                            (ColumnWriter::new(main, self.meta.entries), Stage::RowStarts(0));
                        self.column.push(main, 0);
                    }
                    self.new_ordinals
                        .iter_mut()
                        .chain([&mut self.bounds])
                        .try_for_each(|column| column.finish(step.scratch))?;
                }
                Stage::RowStarts(_) => {
                    self.meta.row_starts = Some(column);
                    (self.column, self.stage) = ordinals(main);
                }
                Stage::Ordinals(_) => {
                    (self.meta.ordinals, self.stage) =
                        (column, Stage::Starts(vec![0; inputs.len()], 0))
                }
                Stage::Starts(..) => {
                    self.meta.starts = self.tree.finish(main);
                    output.parts.values.push(self.meta.clone());
                    output.used_scratch.extend(self.scratch_files());
                    return Ok(true);
                }
            }
        }
    }

    /// Merges the distinct values and their rows, and fills `new_ordinals` and `bounds`. A value
    /// whose rows are all dropped is left out.
    fn merge_dictionary(
        &mut self,
        step: &Step<'_>,
        output: &mut Output,
        inputs: &mut [ValuesReader<'_>],
    ) -> Result<bool> {
        let Stage::Dictionary { done, start } = &mut self.stage else { return Ok(true) };
        let cursors = inputs
            .iter()
            .zip(&self.new_ordinals)
            .map(|(input, mapped)| input.dictionary.stored.cursor(mapped.len() as u32));
        let mut union = Union::new(cursors.collect());
        let mut new_rows: Vec<_> =
            (0..inputs.len()).map(|input| output.new_rows(step, input)).collect();
        // Only completions have bounds, and a JSON field stores none.
        let has_starts = inputs.iter().any(|input| input.meta.starts.len() > 0);
        let counted = if has_starts { step.value_counts } else { &[] };
        let field = ValueField::whole(output.parts.values.len());
        let mut value_counts = ValueCounts::new(counted, step.host, field)?;
        let mut heads = Vec::new();
        while union.advance()? {
            // The input's next kept row of this value.
            let mut next_row = |input: usize, done: &mut u64| -> Result<Option<u64>> {
                let entries = ValueEntry::parse(union.cursors[input].payload())?.entries;
                for entry in entries.start.saturating_add(*done)..entries.end {
                    match new_rows[input].get(inputs[input].rows.get(entry)?)? {
                        DROPPED => *done += 1,
                        row => return Ok(Some(row - 1)),
                    }
                }
                Ok(None)
            };
            for &input in &union.current {
                if let Some(row) = next_row(input, &mut done[input])? {
                    heads.push((row, input));
                }
            }
            while let Some((at, &(row, input))) =
                heads.iter().enumerate().min_by_key(|(_, head)| **head)
            {
                self.column.push(&mut output.files.postings, row);
                done[input] += 1;
                heads.swap_remove(at);
                if let Some(row) = next_row(input, &mut done[input])? {
                    heads.push((row, input));
                }
                output.files.spill(step.host)?;
                step.effort.spend(5)?;
                if step.is_over() {
                    return Ok(false);
                }
            }
            let rows = std::mem::replace(start, self.column.len)..self.column.len;
            let is_kept = !rows.is_empty();
            if is_kept {
                let value_entry = ValueEntry { ordinal: self.bounds.len() as u32, entries: rows };
                value_entry.write(&mut self.tree, &mut output.files.main, union.key());
                self.bounds.push(
                    step.scratch,
                    value_counts.count(union.key(), step.effort)?.min(u32::MAX.into()),
                )?;
            }
            for &input in &union.current {
                self.new_ordinals[input]
                    .push(step.scratch, if is_kept { self.bounds.len() } else { DROPPED })?;
                done[input] = 0;
            }
        }
        Ok(true)
    }

    /// Writes `row_starts` or `ordinals`, whichever the stage is.
    fn merge_rows(
        &mut self,
        step: &Step<'_>,
        output: &mut Output,
        inputs: &mut [ValuesReader<'_>],
    ) -> Result<bool> {
        let mut origins = output.origins.reader(step.scratch, step.cache);
        let mut new_ordinals = self.new_ordinal_readers(step);
        let (main, mut ordinals) = (&mut output.files.main, Vec::new());
        let first = if let Stage::Ordinals(next) = self.stage { next } else { self.column.len - 1 };
        for row in first..output.origins.len() {
            let (input, old_row) = super::rows::origin(&mut origins, row, inputs.len())?;
            ordinals.clear();
            inputs[input].ordinals_of(old_row, |ordinal| ordinals.push(ordinal))?;
            match &mut self.stage {
                Stage::RowStarts(total) => {
                    *total += ordinals.len() as u64;
                    self.column.push(main, *total);
                }
                stage => {
                    for &ordinal in &ordinals {
                        self.column
                            .push(main, new_ordinals[input].get(ordinal.into())?.saturating_sub(1));
                    }
                    *stage = Stage::Ordinals(row + 1);
                }
            }
            main.spill(step.host)?;
            step.effort.spend(2 + 2 * ordinals.len())?;
            if step.is_over() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Merges the completions of the kept values, with their new ordinals and bounds.
    fn merge_starts(
        &mut self,
        step: &Step<'_>,
        output: &mut Output,
        inputs: &[ValuesReader<'_>],
    ) -> Result<bool> {
        let mut new_ordinals = self.new_ordinal_readers(step);
        let mut bounds = self.bounds.reader(step.scratch, step.cache);
        let Stage::Starts(next, written) = &mut self.stage else { return Ok(true) };
        // The input's next entry whose value is kept, with that value's new ordinal.
        let mut advance = |cursor: &mut TreeCursor<'_>,
                           input: usize|
         -> Result<Option<(u32, Start)>> {
            while cursor.advance()? {
                let start = Start::parse(cursor.payload())
                    .ok_or_else(|| Error::damaged("a malformed completion"))?;
                if let Some(ordinal) = new_ordinals[input].get(start.ordinal.into())?.checked_sub(1)
                {
                    return Ok(Some((ordinal as u32, start)));
                }
            }
            Ok(None)
        };
        let mut heads = Vec::new();
        for (input, (segment, values)) in step.inputs.iter().zip(inputs).enumerate() {
            let mut cursor = segment.tree(values.meta.starts).cursor(next[input]);
            heads.push((advance(&mut cursor, input)?, cursor));
        }
        let mut key = Vec::new();
        while let Some((text, ordinal, start)) = heads
            .iter()
            .filter_map(|(head, cursor)| head.map(|head| (cursor.key(), head.0, head.1)))
            .min_by_key(|head| (head.0, head.1))
        {
            text.clone_into(&mut key);
            Start { ordinal, bound: bounds.get(ordinal.into())?, ..start }.write(
                &mut self.tree,
                &mut output.files.main,
                &key,
                *written,
            );
            *written += 1;
            for (input, (head, cursor)) in heads.iter_mut().enumerate() {
                if head.is_some_and(|head| head.0 == ordinal) && cursor.key() == key {
                    next[input] = cursor.ordinal() + 1;
                    *head = advance(cursor, input)?;
                }
            }
            output.files.main.spill(step.host)?;
            step.effort.spend(20)?;
            if step.is_over() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn new_ordinal_readers<'a>(&self, step: &Step<'a>) -> Vec<ColumnReader<'a>> {
        self.new_ordinals.iter().map(|column| column.reader(step.scratch, step.cache)).collect()
    }
}

fn readers<'a>(step: &Step<'a>, output: &Output) -> Result<Vec<ValuesReader<'a>>> {
    let field = ValueField::whole(output.parts.values.len());
    step.inputs.iter().map(|input| ValuesReader::new(input, field)).collect()
}
