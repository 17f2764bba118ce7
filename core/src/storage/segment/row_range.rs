//! A range of a segment's rows. In an index of tenants each tenant's rows are one, so a search that
//! keeps to it costs what those rows cost, however many others there are.

use std::ops::Range;

use super::values::ValuesReader;
use super::{Parts, SegmentReader};
use crate::Result;
use crate::common::rows::RowSet;
use crate::schema::definition::ValueField;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct RowRange {
    start: u32,
    end: u32,
    /// Whether a lower row in it has the lower key, so that ties need no look at the keys.
    pub is_in_key_order: bool,
}

impl RowRange {
    pub fn whole(parts: &Parts) -> Self {
        Self { start: 0, end: parts.rows, is_in_key_order: parts.key_columns().is_none() }
    }

    pub fn rows(self) -> Range<u32> {
        self.start..self.end
    }

    pub fn len(self) -> u32 {
        self.end - self.start
    }

    pub fn empty_set(self) -> RowSet {
        RowSet::within(self.rows())
    }

    pub fn full_set(self) -> RowSet {
        RowSet::of_range(self.rows())
    }
}

impl SegmentReader<'_> {
    /// The part of its range that lies within `rows`. `tenant` is the layout's.
    pub fn range_within(&self, rows: Range<u32>, tenant: Option<usize>) -> Result<RowRange> {
        let end = rows.end.clamp(self.range.start, self.range.end);
        let mut range =
            RowRange { start: rows.start.clamp(self.range.start, end), end, ..self.range };
        if let Some(field) = tenant.filter(|_| !range.is_in_key_order && range.len() > 0) {
            let mut values = ValuesReader::new(self, ValueField::whole(field))?;
            range.is_in_key_order = values.least_of(range.start)? == values.least_of(end - 1)?;
        }
        Ok(range)
    }
}
