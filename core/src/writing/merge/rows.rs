//! The first stages of a merge: puts the rows in key order, then copies their columns.

use super::mapping::DROPPED;
use super::{Output, Step};
use crate::storage::file::column::{ColumnReader, ColumnWriter};
use crate::storage::segment::keys::{KeyReader, KeyWriter, Keys};
use crate::{Error, Key, Result};

/// Bounds on the inputs' keys, if all are integers.
pub(super) fn integer_range(step: &Step<'_>) -> Option<(i64, i64)> {
    step.inputs.iter().try_fold((i64::MAX, i64::MIN), |(least, most), input| {
        match input.meta.parts.keys {
            Keys::Integers { first, last, .. } => Some((least.min(first), most.max(last))),
            Keys::Any(_) => None,
        }
    })
}

/// Interleaves the inputs' keys, and fills `new_rows` and `origins` with the keys' ordinals. The
/// lengths of those columns say where to resume.
pub(super) fn merge_keys(
    step: &Step<'_>,
    output: &mut Output,
    writer: &mut KeyWriter,
) -> Result<bool> {
    let dropped = output.load_dropped(step)?;
    let mut readers: Vec<_> = step.inputs.iter().map(KeyReader::new).collect();
    // Passes over dropped rows, and gives the key of the input's next one.
    let mut next_key = |output: &mut Output, input: usize| -> Result<Option<Key>> {
        let new_rows = &mut output.new_rows[input];
        while let ordinal = new_rows.len() as u32
            && ordinal < step.inputs[input].rows()
        {
            if !dropped[input].contains(readers[input].row_at(ordinal)?) {
                return readers[input].sorted.key(ordinal).map(Some);
            }
            new_rows.push(step.scratch, DROPPED)?;
        }
        Ok(None)
    };
    let mut heads =
        (0..step.inputs.len()).map(|input| next_key(output, input)).collect::<Result<Vec<_>>>()?;
    while let Some((key, input)) =
        heads.iter().zip(0..).filter_map(|(key, input)| Some((key.as_ref()?, input))).min()
    {
        writer.push(&mut output.files.main, key);
        output.take_row(step, input)?;
        heads[input] = next_key(output, input)?;
        output.files.main.spill(step.host)?;
        step.effort.spend(8)?;
        if step.is_over() {
            return Ok(false);
        }
    }
    output.parts.keys = writer.finish(&mut output.files.main);
    output.finish_rows(step)
}

impl Output {
    /// Makes an input's next row the next of the output.
    pub(super) fn take_row(&mut self, step: &Step<'_>, input: usize) -> Result<()> {
        self.origins.push(step.scratch, (input as u64) << 32 | self.new_rows[input].len())?;
        self.new_rows[input].push(step.scratch, self.origins.len())
    }

    pub(super) fn finish_rows(&mut self, step: &Step<'_>) -> Result<bool> {
        if self.origins.len() != u64::from(self.parts.rows) {
            return Err(Error::damaged("the rows of a merge do not add up"));
        }
        let mut columns = self.new_rows.iter_mut().chain([&mut self.origins]);
        columns.try_for_each(|column| column.finish(step.scratch)).map(|()| true)
    }
}

/// Starts the next column that the output lacks.
pub(super) fn next_column(step: &Step<'_>, output: &Output) -> Option<ColumnWriter> {
    let columns = step
        .inputs
        .iter()
        .filter_map(|input| input.meta.parts.columns.get(output.parts.columns.len()));
    let width = columns.map(|column| column.width.min(32)).max()?;
    Some(ColumnWriter::new(&output.files.main, (1 << width) - 1))
}

/// Copies one per-row column, in the new order of the rows.
pub(super) fn merge_column(
    step: &Step<'_>,
    output: &mut Output,
    writer: &mut ColumnWriter,
) -> Result<bool> {
    let mut columns: Vec<_> =
        step.inputs.iter().map(|input| input.row_column(output.parts.columns.len())).collect();
    let origins = output.origins.reader(step.scratch, step.cache);
    write_column(step, output, (writer, origins), |input, row| columns[input].get(row.into()))
}

/// Writes a per-row column, with the value of each of `origins`.
pub(super) fn write_column(
    step: &Step<'_>,
    output: &mut Output,
    (writer, mut origins): (&mut ColumnWriter, ColumnReader<'_>),
    mut value_of: impl FnMut(usize, u32) -> Result<u64>,
) -> Result<bool> {
    while writer.len < output.parts.rows.into() {
        let (input, row) = origin(&mut origins, writer.len, step.inputs.len())?;
        writer.push(&mut output.files.main, value_of(input, row)?);
        output.files.main.spill(step.host)?;
        step.effort.spend(1)?;
        if step.is_over() {
            return Ok(false);
        }
    }
    output.parts.columns.push(writer.column());
    Ok(true)
}

/// The input that a new row comes from, which is checked to be below `inputs`, and its number
/// there.
pub(super) fn origin(
    origins: &mut ColumnReader<'_>,
    row: u64,
    inputs: usize,
) -> Result<(usize, u32)> {
    let origin = origins.get(row)?;
    match (origin >> 32) as usize {
        input if input < inputs => Ok((input, origin as u32)),
        _ => Err(Error::damaged("a merge has lost an input")),
    }
}
