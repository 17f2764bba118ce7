//! A summary of a value field in a segment: some dozens of ranges of ordinals, each with its least
//! and greatest number or date. It bounds a row's value by its ordinal alone, without the
//! dictionary. The ranges are narrow at both ends, where the values that stand out lie, and where
//! most rows of a skewed field do.

use std::ops::Range;
use std::rc::Rc;

use super::Segment;
use super::values::ValuesReader;
use crate::Result;
use crate::common::effort::Effort;
use crate::schema::definition::ValueField;
use crate::text::scalar::{self, Quantity};

pub(crate) struct ValueRange {
    pub ordinals: Range<u32>,
    /// Where its rows are in the field's column of rows.
    pub entries: Range<u64>,
    /// The least and the greatest, which are of one kind. `None` if it has no number or date.
    pub span: Option<[Quantity; 2]>,
}

impl Segment {
    /// Ascending, and covering every ordinal. They are read once, and kept with the segment.
    pub fn value_ranges(
        &self,
        field: ValueField,
        values: &ValuesReader<'_>,
        effort: &Effort<'_>,
    ) -> Result<Rc<[ValueRange]>> {
        // Callers may name any number of paths that no row has.
        if values.dictionary.len() == 0 {
            return Ok(Rc::default());
        }
        if let Some(known) = self.value_ranges.borrow().get(&field) {
            return Ok(known.clone());
        }
        let (count, first_text) = (values.dictionary.len(), values.first_of(scalar::TEXT)?);
        let mut edges =
            vec![0, values.first_value()?, values.first_of(scalar::DATE)?, first_text, count];
        let mut distance = 1;
        while distance < count / 2 {
            edges.extend([distance, count - distance]);
            distance += distance.div_ceil(2);
        }
        edges.sort_unstable();
        edges.dedup();
        let mut ranges = Vec::with_capacity(edges.len());
        for &[start, end] in edges.array_windows() {
            // Numbers that are stored as text do not sort as numbers, so each is read.
            let step = if start < first_text { (end - start - 1).max(1) } else { 1 };
            let (mut cursor, mut span) = (values.dictionary.cursor(), None::<[Quantity; 2]>);
            for ordinal in (start..end).step_by(step as usize) {
                if let Some(own) = Quantity::of(cursor.move_to(ordinal)?.key()) {
                    let [least, greatest] = span.get_or_insert([own; 2]);
                    least.amount = least.amount.min(own.amount);
                    greatest.amount = greatest.amount.max(own.amount);
                }
                effort.spend(20)?;
            }
            let entries = values.entries_of(start..end)?;
            ranges.push(ValueRange { ordinals: start..end, entries, span });
        }
        Ok(self.value_ranges.borrow_mut().entry(field).or_insert(ranges.into()).clone())
    }
}
