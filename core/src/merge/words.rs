//! The stage of a merge that adds up each word's counts, less those of the dropped rows.

use super::{Output, Step};
use crate::Result;
use crate::segment::words::{self, FieldCounts, WordWriter};
use crate::store::tree::Union;

pub(super) fn merge(
    step: &Step<'_>,
    output: &mut Output,
    writer: &mut WordWriter,
    ordinals: &mut Vec<u32>,
) -> Result<bool> {
    let dropped = output.load_dropped(step)?;
    let cursors =
        step.inputs.iter().zip(&*ordinals).map(|(input, &ordinal)| input.words().cursor(ordinal));
    let mut union = Union::new(cursors.collect());
    let (mut term, mut has_worked) = (Vec::new(), false);
    while union.advance()? {
        if std::mem::replace(&mut has_worked, true) && step.is_over() {
            *ordinals = union.resume_at();
            return Ok(false);
        }
        let mut total = FieldCounts::new();
        for &input in &union.current {
            let mut counts = words::parse(union.key(), union.cursors[input].payload(), &mut term)?;
            if dropped[input].len() > 0 {
                step.effort
                    .spend(60 + counts.iter().map(|count| count.1 as usize / 4).sum::<usize>())?;
                words::subtract(
                    &mut counts,
                    &dropped[input].holding_word(&step.inputs[input], &term, union.key())?,
                );
            }
            counts.into_iter().for_each(|(field, rows)| words::add_count(&mut total, field, rows));
        }
        if !total.is_empty() {
            writer.push(&mut output.files.main, union.key(), &term, &total);
        }
        output.files.main.spill(step.host)?;
        step.effort.spend(10 * union.current.len())?;
    }
    output.parts.words = writer.finish(&mut output.files.main);
    Ok(true)
}
