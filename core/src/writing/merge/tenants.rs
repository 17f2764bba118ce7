//! The stage of a merge that groups rows by tenant, once their keys are merged. It also writes the
//! per-row columns, since the last two of those need the order of the keys.

use serde::{Deserialize, Serialize};

use super::mapping::{DROPPED, ScratchColumn};
use super::{Output, Step, rows};
use crate::schema::definition::ValueField;
use crate::storage::file::File;
use crate::storage::file::column::{ColumnReader, ColumnWriter};
use crate::storage::segment::FIRST_FIELD_COLUMN;
use crate::storage::segment::keys::KeyReader;
use crate::storage::segment::values::ValuesReader;
use crate::{Error, Result};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    /// What [`Output::new_rows`] and [`Output::origins`] are to rows, these are to the keys' ordinals.
    new_ordinals: Vec<ScratchColumn>,
    origins: ScratchColumn,
    /// `None` until the rows are numbered.
    column: Option<ColumnWriter>,
}

/// One input's rows, as they sort in the output.
struct Input<'a> {
    keys: KeyReader<'a>,
    new_ordinals: ColumnReader<'a>,
    values: ValuesReader<'a>,
    /// The ordinal and the key of the last row's tenant.
    tenant: Option<(u32, Vec<u8>)>,
    /// The new ordinal of the next row's key, or `None` after the last row.
    next: Option<u64>,
}

impl Progress {
    /// Takes over the mappings that merging the keys has filled, and leaves empty ones.
    pub fn new(output: &mut Output) -> Result<Self> {
        let (new_rows, origins) = Output::mappings(output.new_rows.len(), output.parts.rows)?;
        Ok(Self {
            new_ordinals: std::mem::replace(&mut output.new_rows, new_rows),
            origins: std::mem::replace(&mut output.origins, origins),
            column: None,
        })
    }

    pub fn scratch_files(&self) -> impl Iterator<Item = File> {
        self.new_ordinals.iter().chain([&self.origins]).map(ScratchColumn::file)
    }

    pub fn merge(&mut self, step: &Step<'_>, output: &mut Output) -> Result<bool> {
        let field = step.layout.tenant.filter(|_| self.new_ordinals.len() == step.inputs.len());
        let field = field.ok_or_else(|| Error::damaged("a merge has lost its tenants"))?;
        let open = |(segment, new_ordinals): (_, &ScratchColumn)| {
            Ok(Input {
                keys: KeyReader::new(segment),
                new_ordinals: new_ordinals.reader(step.scratch, step.cache),
                values: ValuesReader::new(segment, ValueField::whole(field))?,
                tenant: None,
                next: None,
            })
        };
        let inputs = step.inputs.iter().zip(&self.new_ordinals).map(open);
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        if self.column.is_none() {
            if !number_rows(step, output, &mut inputs)? {
                return Ok(false);
            }
            self.column = rows::next_column(step, output);
        }
        let first = FIRST_FIELD_COLUMN + step.layout.units.len();
        while let Some(writer) = &mut self.column {
            let is_done = if output.parts.columns.len() < first {
                rows::merge_column(step, output, writer)?
            } else if output.parts.columns.len() == first {
                let by_row = output.origins.reader(step.scratch, step.cache);
                rows::write_column(step, output, (writer, by_row), |input, row| {
                    Ok(inputs[input].new_ordinal(row)?.saturating_sub(1))
                })?
            } else {
                let mut new_rows: Vec<_> =
                    (0..inputs.len()).map(|at| output.new_rows(step, at)).collect();
                let by_key = self.origins.reader(step.scratch, step.cache);
                rows::write_column(step, output, (writer, by_key), |input, ordinal| {
                    let row = inputs[input].keys.row_at(ordinal)?;
                    Ok(new_rows[input].get(row.into())?.saturating_sub(1))
                })?
            };
            if !is_done {
                return Ok(false);
            }
            self.column = match output.parts.columns.len().checked_sub(first) {
                None => rows::next_column(step, output),
                Some(0 | 1) => {
                    Some(ColumnWriter::new(&output.files.main, output.parts.rows.into()))
                }
                Some(_) => None,
            };
        }
        output.used_scratch.extend(self.scratch_files());
        Ok(true)
    }
}

/// Interleaves the inputs' rows by tenant and then by key, and fills `new_rows` and `origins`.
fn number_rows(step: &Step<'_>, output: &mut Output, inputs: &mut [Input<'_>]) -> Result<bool> {
    for (at, input) in inputs.iter_mut().enumerate() {
        input.advance(step, &mut output.new_rows[at], step.inputs[at].rows())?;
    }
    while let Some((_, _, at)) = (inputs.iter().zip(0..))
        .filter_map(|(input, at)| Some((input.tenant.as_ref().map(|own| &own.1), input.next?, at)))
        .min()
    {
        output.take_row(step, at)?;
        inputs[at].advance(step, &mut output.new_rows[at], step.inputs[at].rows())?;
        step.effort.spend(12)?;
        if step.is_over() {
            return Ok(false);
        }
    }
    output.finish_rows(step)
}

impl Input<'_> {
    /// The new ordinal of a row's key plus one, or [`DROPPED`].
    fn new_ordinal(&mut self, row: u32) -> Result<u64> {
        self.new_ordinals.get(self.keys.ordinal_of(row)?.into())
    }

    /// Passes over dropped rows, and looks at the next one. `new_rows` has those before it.
    fn advance(&mut self, step: &Step<'_>, new_rows: &mut ScratchColumn, rows: u32) -> Result<()> {
        self.next = None;
        for row in new_rows.len() as u32..rows {
            self.next = self.new_ordinal(row)?.checked_sub(1);
            if self.next.is_none() {
                new_rows.push(step.scratch, DROPPED)?;
                continue;
            }
            let least = self.values.least_of(row)?;
            if least != self.tenant.as_ref().map(|known| known.0) {
                let key = |ordinal| {
                    Ok::<_, Error>((ordinal, self.values.dictionary.entry(ordinal)?.key().to_vec()))
                };
                self.tenant = least.map(key).transpose()?;
            }
            break;
        }
        Ok(())
    }
}
