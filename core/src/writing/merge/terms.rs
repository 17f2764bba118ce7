//! The stage of a merge that interleaves each term's postings.

use serde::{Deserialize, Serialize};

use super::mapping::DROPPED;
use super::{Output, Step};
use crate::common::simd::BlockArray;
use crate::storage::file::column::ColumnReader;
use crate::storage::file::tree::Union;
use crate::storage::segment::terms::{Term, failure};
use crate::storage::segment::{LENGTH_COLUMN, Place, Postings, SegmentReader, hidden};
use crate::writing::build::TermWriter;
use crate::{Error, Result};

/// Stands for the next row of an input that has no more postings.
const END: u32 = u32::MAX;
/// In [`Input::new_forms`], a form that no kept row has used yet.
const UNMAPPED: u32 = u32::MAX;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    pub writer: TermWriter,
    /// For each input, the ordinal of its next term.
    ordinals: Vec<u32>,
    /// For each input, its block and slot within the current term.
    positions: Vec<(usize, usize)>,
    /// The current term's forms, end to end. They are numbered as the kept rows first use them, so
    /// a form that only deleted rows had disappears.
    forms: Vec<u8>,
    form_ends: Vec<usize>,
}

impl Progress {
    pub fn new(writer: TermWriter, inputs: usize) -> Self {
        let (ordinals, positions) = (vec![0; inputs], vec![(0, 0); inputs]);
        Self { writer, ordinals, positions, forms: Vec::new(), form_ends: Vec::new() }
    }
}

fn each_form<'f>(forms: &'f [u8], ends: &'f [usize]) -> impl ExactSizeIterator<Item = &'f [u8]> {
    (0..ends.len())
        .map(|form| &forms[form.checked_sub(1).map_or(0, |before| ends[before])..ends[form]])
}

/// Merges the postings of each term of any input, by new row. It can stop after any posting.
pub(super) fn merge(step: &Step<'_>, output: &mut Output, progress: &mut Progress) -> Result<bool> {
    let cursors = step
        .inputs
        .iter()
        .zip(&progress.ordinals)
        .map(|(input, &ordinal)| input.terms().cursor(ordinal));
    let mut union = Union::new(cursors.collect());
    let mut inputs: Vec<Option<Input<'_>>> = step.inputs.iter().map(|_| None).collect();
    let (mut heads, mut has_worked) = (Vec::new(), false);
    while union.advance()? {
        // Terms whose rows are all deleted never reach the check below.
        if std::mem::replace(&mut has_worked, true) && step.is_over() {
            progress.ordinals = union.resume_at();
            return Ok(false);
        }
        if hidden::is_reversed(union.key()) {
            if keeps_term(step, output, &union.current, &hidden::unreversed(union.key()))? {
                progress.writer.push_key(&mut output.files, union.key());
                output.files.spill(step.host)?;
            }
            continue;
        }
        heads.clear();
        progress.writer.start_term(union.key());
        for &number in &union.current {
            let term = Term::parse(union.cursors[number].shared_payload())?;
            if progress.positions[number] == (0, 0) {
                step.effort.spend(term.rows as usize / 8)?;
            }
            let input = match &mut inputs[number] {
                Some(input) => input.turn_to(term)?,
                empty => empty.insert(Input::new(
                    &step.inputs[number],
                    output.new_rows(step, number),
                    term,
                )?),
            };
            heads.push((input.start(std::mem::take(&mut progress.positions[number]))?, number));
        }
        step.effort.spend(20 * heads.len())?;
        while let Some(head) = heads.iter_mut().min().filter(|head| head.0 != END) {
            let Some(input) = &mut inputs[head.1] else { break };
            if !progress.writer.is_next(head.0) {
                return Err(Error::damaged("a term's rows are out of order"));
            }
            progress.writer.start_row(&mut output.files, head.0, input.lengths[input.slot]);
            let places = input.copy_places(union.key(), progress)?;
            head.0 = input.advance()?;
            output.files.spill(step.host)?;
            step.effort.spend(2 + places)?;
            if step.is_over() {
                for &number in &union.current {
                    progress.positions[number] =
                        inputs[number].as_ref().map_or((0, 0), |input| (input.block, input.slot));
                }
                progress.ordinals = union.resume_at();
                return Ok(false);
            }
        }
        output.parts.has_failures |= union.key() < failure::END && !progress.form_ends.is_empty();
        progress.writer.finish_term(
            &mut output.files,
            union.key(),
            each_form(&progress.forms, &progress.form_ends),
        );
        progress.forms.clear();
        progress.form_ends.clear();
    }
    output.parts.terms = progress.writer.finish(&mut output.files);
    Ok(true)
}

/// Whether a row that the merge keeps holds a term, which each of these inputs has.
fn keeps_term(step: &Step<'_>, output: &Output, inputs: &[usize], text: &[u8]) -> Result<bool> {
    for &number in inputs {
        step.effort.spend(60)?;
        let (segment, new_rows) = (&step.inputs[number], output.new_rows(step, number));
        let Some(term) = segment.term(text)? else { continue };
        if Input::new(segment, new_rows, term)?.start((0, 0))? != END {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One input's postings of the current term, on a row that the merge keeps.
struct Input<'a> {
    term: Term,
    postings: Box<Postings<'a>>,
    new_row_column: ColumnReader<'a>,
    length_column: ColumnReader<'a>,
    block: usize,
    slot: usize,
    count: usize,
    /// For each slot of the current block, its new row plus one, or [`DROPPED`].
    new_rows: BlockArray<u32>,
    lengths: BlockArray<u32>,
    /// For each of this input's forms of the term, its number in the output.
    new_forms: Vec<u32>,
}

impl<'a> Input<'a> {
    fn new(
        segment: &SegmentReader<'a>,
        new_row_column: ColumnReader<'a>,
        term: Term,
    ) -> Result<Self> {
        Ok(Self {
            postings: Postings::open(segment, &term)?,
            term,
            new_row_column,
            length_column: segment.row_column(LENGTH_COLUMN),
            block: 0,
            slot: 0,
            count: 0,
            new_rows: [0; _],
            lengths: [0; _],
            new_forms: Vec::new(),
        })
    }

    fn turn_to(&mut self, term: Term) -> Result<&mut Self> {
        self.postings.turn_to(&term)?;
        self.term = term;
        self.new_forms.clear();
        Ok(self)
    }

    /// Goes to a block and slot, and returns the first new row from there on.
    fn start(&mut self, (block, slot): (usize, usize)) -> Result<u32> {
        self.load(block)?;
        self.slot = slot;
        self.skip_dropped()
    }

    #[inline]
    fn advance(&mut self) -> Result<u32> {
        self.slot += 1;
        self.skip_dropped()
    }

    /// Moves to the first kept posting from the current slot on, and returns its new row, or
    /// [`END`].
    #[inline]
    fn skip_dropped(&mut self) -> Result<u32> {
        while self.count > 0 {
            if self.slot >= self.count {
                self.load(self.block + 1)?;
            } else if u64::from(self.new_rows[self.slot]) == DROPPED {
                self.slot += 1;
            } else {
                return Ok(self.new_rows[self.slot] - 1);
            }
        }
        Ok(END)
    }

    fn load(&mut self, index: usize) -> Result<()> {
        (self.block, self.slot, self.count) = (index, 0, 0);
        if index < self.postings.blocks() {
            let block = self.postings.block(index)?;
            self.new_row_column.gather(block.rows()?, &mut self.new_rows)?;
            if !block.lengths(&mut self.lengths)? {
                self.length_column.gather(block.rows()?, &mut self.lengths)?;
            }
            self.count = block.len();
        }
        Ok(())
    }

    /// Writes the current row's places, and returns their number.
    #[inline]
    fn copy_places(&mut self, text: &[u8], progress: &mut Progress) -> Result<usize> {
        let places = self.postings.block(self.block)?.places()?;
        let (mut copied, mut is_sound) = (0, true);
        for column in 0..places.columns() {
            let field = places.field(column);
            places.for_each(column, self.slot, |place| {
                let known = self
                    .new_forms
                    .get(place.form as usize)
                    .copied()
                    .filter(|&form| form != UNMAPPED);
                match known.or_else(|| {
                    map_form(&self.term, text, place.form, &mut self.new_forms, progress)
                }) {
                    Some(form) if usize::from(field) < progress.writer.field_count() => {
                        progress.writer.push_place(field, Place { form, ..place });
                    }
                    _ => is_sound = false,
                }
                copied += 1;
            })?;
        }
        if is_sound && copied > 0 {
            Ok(copied)
        } else {
            Err(Error::damaged("a posting has no place in its term"))
        }
    }
}

/// Finds or adds an input's `form` among the output's, and records its number in `new_forms`.
/// `None` if the term lists no such form, which is damage.
fn map_form(
    term: &Term,
    text: &[u8],
    form: u32,
    new_forms: &mut Vec<u32>,
    progress: &mut Progress,
) -> Option<u32> {
    let [shared, own] = term.forms(text).nth(form as usize)?;
    let known = each_form(&progress.forms, &progress.form_ends)
        .position(|word| word.strip_prefix(shared) == Some(own));
    let new_form = known.unwrap_or_else(|| {
        progress.forms.extend(shared.iter().chain(own));
        progress.form_ends.push(progress.forms.len());
        progress.form_ends.len() - 1
    }) as u32;
    new_forms.resize(new_forms.len().max(form as usize + 1), UNMAPPED);
    new_forms[form as usize] = new_form;
    Some(new_form)
}
