//! Merges segments into one, leaving out deleted rows. A merge can stop after any small piece of
//! work, be stored, and go on in another transaction.
//!
//! The stages run in the order of `Stage`. The first interleaves the inputs' keys, and records each
//! row's new number in scratch files; in an index of tenants, a second then regroups the rows. The others copy one structure each through that mapping, with
//! the writers that a build uses. A merge leaves out the rows that were deleted when it began; the
//! caller carries later deletions over with [`Merge::renumber`].

mod mapping;
mod rows;
mod tenants;
mod terms;
mod values;
mod vectors;
mod words;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use self::mapping::{DROPPED, ScratchColumn};
use crate::common::effort::Effort;
use crate::host::{ChunkWriter, WriteHost};
use crate::schema::layout::Layout;
use crate::storage::file::column::{ColumnReader, ColumnWriter};
use crate::storage::file::{Cache, File, FileWriter};
use crate::storage::manifest::StoredSegment;
use crate::storage::searcher::LiveSegment;
use crate::storage::segment::keys::KeyWriter;
use crate::storage::segment::words::WordWriter;
use crate::storage::segment::{Deletions, Files, Parts, Removed, SegmentMeta, SegmentReader};
use crate::writing::build::{FormSelectors, TermWriter, VectorWriter};
use crate::{Error, Result};

/// The version of a stored [`Merge`]. Raise it with any change to the fields of that, or of a writer
/// in it, or to their meaning. A pending merge of another version then starts over.
pub(crate) const VERSION: u32 = 1;

/// The context of one step: the part of a merge that runs in one transaction.
pub(crate) struct Step<'a> {
    pub layout: &'a Layout,
    pub has_form_champions: bool,
    /// The segments to merge, in the same order at every step.
    pub inputs: Vec<SegmentReader<'a>>,
    pub host: &'a dyn WriteHost,
    /// The segments of the whole index, in which each value's rows are counted for its completions.
    pub value_counts: &'a [LiveSegment],
    /// Where the mappings go: the output's storage, unless the merge ends in this step.
    pub scratch: &'a dyn ChunkWriter,
    pub cache: &'a Cache,
    pub effort: &'a Effort<'a>,
    /// The step ends once `effort` has spent this much in total. It is no time of day.
    pub deadline: u64,
}

impl Step<'_> {
    fn is_over(&self) -> bool {
        self.effort.spent() >= self.deadline
    }
}

/// The whole state of a merge between two steps. It is stored by position, with all the writers
/// that it holds, under [`VERSION`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Merge {
    output: Output,
    stage: Stage,
}

/// The segment so far, and the mappings between its rows and those of the inputs.
#[derive(Debug, Serialize, Deserialize)]
struct Output {
    files: Files<FileWriter>,
    parts: Parts,
    /// For each input, the rows that were deleted when the merge began.
    dropped: Vec<Deletions>,
    /// For each input, each row's new number plus one, or [`DROPPED`].
    new_rows: Vec<ScratchColumn>,
    /// For each new row, its input times 2^32 plus its old number.
    origins: ScratchColumn,
    /// The scratch files of stages that are over.
    used_scratch: Vec<File>,
}

/// The current stage, with its progress. Each stage's function returns true when the stage is done,
/// and false when the step has ended first.
#[derive(Debug, Serialize, Deserialize)]
enum Stage {
    Keys(KeyWriter),
    /// Repeated for each per-row column, as `Values` and `Vectors` are for each field.
    Column(ColumnWriter),
    Terms(Box<terms::Progress>),
    /// Also holds, for each input, the ordinal of its next word.
    Words(WordWriter, Vec<u32>),
    Values(Box<values::Progress>),
    Vectors(VectorWriter),
    Done,
    /// In an index of tenants, it takes the place of `Column`.
    Tenants(Box<tenants::Progress>),
    /// Takes the place of `Terms` where forms have champions.
    TermsByForm(Box<terms::Progress>, FormSelectors),
}

impl Merge {
    /// Prepares a merge of `inputs`, whose loaded deletions are `deleted`.
    pub fn start(
        step: &Step<'_>,
        inputs: &[&StoredSegment],
        deleted: &[Rc<Removed>],
    ) -> Result<Self> {
        let rows = inputs.iter().map(|input| u64::from(input.live_rows())).sum::<u64>();
        let rows = u32::try_from(rows).ok().filter(|&rows| rows < 1 << 31).ok_or_else(|| {
            Error::Limit(
                "a segment holds at most two billion rows; leave the index in parts".into(),
            )
        })?;
        let mut total_lengths = vec![0u64; step.layout.units.len()];
        let mut dropped = Vec::new();
        for ((input, segment), deleted) in inputs.iter().zip(&step.inputs).zip(deleted) {
            total_lengths
                .iter_mut()
                .zip(input.live_lengths())
                .for_each(|(sum, more)| *sum = sum.saturating_add(more));
            // A copy, since the input's own files change as more rows are deleted.
            dropped.push(Deletions::copy(deleted, step.scratch)?);
            step.effort.spend(segment.rows().min(deleted.len()) as usize)?;
        }
        let files = Files::new()?;
        let stage = Stage::Keys(KeyWriter::new(&files.main, rows::integer_range(step), rows));
        let (new_rows, origins) = Output::mappings(inputs.len(), rows)?;
        let output = Output {
            files,
            parts: Parts {
                rows,
                total_lengths,
                is_counted: true,
                is_minimal: step.layout.is_minimal,
                ..Parts::default()
            },
            used_scratch: Vec::new(),
            dropped,
            new_rows,
            origins,
        };
        Ok(Self { output, stage })
    }

    /// Works until the step ends, or returns the finished segment.
    pub fn advance(&mut self, step: &Step<'_>) -> Result<Option<SegmentMeta>> {
        let output = &mut self.output;
        if [output.dropped.len(), output.new_rows.len()] != [step.inputs.len(); 2] {
            return Err(Error::damaged("a merge has lost an input"));
        }
        loop {
            let is_done = match &mut self.stage {
                Stage::Keys(writer) => rows::merge_keys(step, output, writer)?,
                Stage::Column(writer) => rows::merge_column(step, output, writer)?,
                Stage::Tenants(progress) => progress.merge(step, output)?,
                Stage::Terms(progress) => terms::merge(step, output, progress)?,
                Stage::TermsByForm(progress, by_form) => {
                    progress.writer.by_form = Some(std::mem::take(by_form));
                    let is_done = terms::merge(step, output, progress)?;
                    *by_form = progress.writer.by_form.take().unwrap_or_default();
                    is_done
                }
                Stage::Words(writer, ordinals) => words::merge(step, output, writer, ordinals)?,
                Stage::Values(progress) => progress.merge(step, output)?,
                Stage::Vectors(writer) => vectors::merge(step, output, writer)?,
                Stage::Done => {
                    let files = output.files.finish(step.host)?;
                    return Ok(Some(SegmentMeta { files, parts: output.parts.clone() }));
                }
            };
            if !is_done {
                return Ok(None);
            }
            self.stage = match self.stage {
                Stage::Keys(_) if step.layout.tenant.is_some() => {
                    Stage::Tenants(Box::new(tenants::Progress::new(output)?))
                }
                Stage::Keys(_) | Stage::Column(_) | Stage::Tenants(_) => {
                    match rows::next_column(step, output) {
                        Some(writer) => Stage::Column(writer),
                        None => {
                            let writer = TermWriter::new(&step.layout.units, &output.parts);
                            let progress =
                                Box::new(terms::Progress::new(writer, step.inputs.len()));
                            match step.has_form_champions {
                                true => Stage::TermsByForm(progress, FormSelectors::default()),
                                false => Stage::Terms(progress),
                            }
                        }
                    }
                }
                Stage::Terms(_) | Stage::TermsByForm(..) => {
                    Stage::Words(WordWriter::default(), vec![0; step.inputs.len()])
                }
                Stage::Words(..) | Stage::Values(_) | Stage::Vectors(_) | Stage::Done => {
                    match values::Progress::next_field(step, output)? {
                        Some(progress) => Stage::Values(Box::new(progress)),
                        None => {
                            vectors::next_field(step, output).map_or(Stage::Done, Stage::Vectors)
                        }
                    }
                }
            };
        }
    }

    /// The new numbers of those of an input's `rows` that the merge has kept.
    pub fn renumber(&self, step: &Step<'_>, input: usize, rows: &[u32]) -> Result<Vec<u32>> {
        let mut new_rows = self.output.new_rows(step, input);
        let mut kept = Vec::new();
        for &row in rows {
            let new_row = new_rows.get(row.into())?;
            if new_row != DROPPED {
                kept.push((new_row - 1) as u32);
            }
        }
        Ok(kept)
    }

    /// What the new segment has stored so far, to be deleted if the merge is abandoned.
    pub fn output_files(&self) -> [File; 3] {
        self.output.files.stored()
    }

    /// The files to delete when the merge ends, finished or not.
    pub fn scratch_files(&self) -> Vec<File> {
        let Output { dropped, new_rows, origins, used_scratch, .. } = &self.output;
        let mut files = used_scratch.clone();
        files.extend(dropped.iter().flat_map(Deletions::files));
        files.extend(new_rows.iter().chain([origins]).map(ScratchColumn::file));
        match &self.stage {
            Stage::Values(progress) => files.extend(progress.scratch_files()),
            Stage::Tenants(progress) => files.extend(progress.scratch_files()),
            _ => {}
        }
        files
    }
}

impl Output {
    /// Empty columns for `new_rows` and `origins`.
    fn mappings(inputs: usize, rows: u32) -> Result<(Vec<ScratchColumn>, ScratchColumn)> {
        let new_rows = (0..inputs).map(|_| ScratchColumn::new(rows.into()));
        Ok((new_rows.collect::<Result<_>>()?, ScratchColumn::new((inputs as u64) << 32)?))
    }

    fn new_rows<'a>(&self, step: &Step<'a>, input: usize) -> ColumnReader<'a> {
        self.new_rows[input].reader(step.scratch, step.cache)
    }

    fn load_dropped(&self, step: &Step<'_>) -> Result<Vec<Rc<Removed>>> {
        let load = |(dropped, input): (&Deletions, &SegmentReader<'_>)| {
            dropped.load(step.scratch, input.rows(), None)
        };
        self.dropped.iter().zip(&step.inputs).map(load).collect()
    }
}
