//! Keeps a builder within its limit on memory, and within what the system can spare.

use super::Builder;
use super::values::ValuesBuilder;
use super::vectors::VectorsBuilder;
use crate::common::{budget, json, limits};
use crate::host::Row;
use crate::schema::definition::FieldKind;
use crate::text::scalar::paths;
use crate::{Key, Result, Value};

/// The most that a builder grows for each byte of text, as when all words differ.
const GROWTH_PER_BYTE: usize = 64;
/// The most memory that a byte of a row needs in [runs](super::runs) or in a value field, including
/// what writing it takes.
const NEED_PER_BYTE: usize = 24;
/// A row of at most this size is always added to the current builder.
const SMALL_ROW_BYTES: usize = 64 << 10;
/// While it adds its first row, a builder writes a run whenever it holds this much.
pub(super) const RUN_BYTES: usize = 8 << 20;
/// Up to this size a builder does not ask whether the system has memory to spare: a smaller segment
/// would not help.
pub(super) const LEAST_BYTES: usize = 1 << 20;

impl Builder<'_> {
    /// Whether `row` could be added without passing the limit by much, whatever its words are.
    pub fn has_room_for(&self, row: &Row<'_>) -> bool {
        let bytes = row.bytes();
        bytes <= SMALL_ROW_BYTES
            || self.is_empty()
            || bytes.saturating_mul(GROWTH_PER_BYTE).saturating_add(self.bytes())
                <= self.most_bytes / 4 * 5
    }

    /// Whether it must be finished before another row is added: it has reached its limit, or the
    /// system could not spare what growing further and then finishing would take.
    pub fn is_full(&mut self) -> bool {
        let bytes = self.bytes();
        if bytes >= self.most_bytes || !self.runs.is_empty() {
            return true;
        }
        if bytes > self.safe_bytes {
            if !budget::can_spare(
                budget::used().saturating_add(bytes.saturating_mul(4)).saturating_mul(2),
            ) {
                return true;
            }
            self.safe_bytes = bytes + bytes / 8;
        }
        false
    }

    /// Raises the statement's memory budget by what adding `row` and writing the segment may take,
    /// since a builder keeps to a limit of its own. Fails if the row's temporary copies do not fit.
    pub(super) fn allow_for(&mut self, row: &Row<'_>) -> Result<()> {
        self.occurrences.make_room(self.most_bytes);
        let mut parsed = 0;
        let row_bytes = row.bytes();
        if row_bytes > SMALL_ROW_BYTES / GROWTH_PER_BYTE {
            for (field, value) in self.schema.definition().fields.iter().zip(row.fields) {
                if let (true, Ok(value)) = (field.has_paths(), value)
                    && value.bytes() <= limits::FIELD_BYTES
                {
                    parsed += paths::indexing_bytes(value.to_text().unwrap_or_default().as_bytes());
                    continue;
                }
                if let (FieldKind::Value | FieldKind::Vector { .. }, Ok(Value::Text(text))) =
                    (&field.kind, value)
                    && text.trim_ascii_start().starts_with(b"[")
                {
                    parsed += json::parsed_bytes(text);
                }
                if let (Some(markup), Ok(value)) = (field.markup, value)
                    && value.bytes() <= limits::FIELD_BYTES
                {
                    parsed += markup.reading_bytes(value.to_text().unwrap_or_default().as_bytes());
                }
            }
        }
        let growth = row_bytes.saturating_mul(GROWTH_PER_BYTE).min(self.most_bytes.max(RUN_BYTES));
        let own = 3 * (self.bytes() + growth) + self.occurrences.capacity();
        budget::allow(row_bytes.saturating_mul(NEED_PER_BYTE).saturating_add(own + parsed));
        // A text may be copied to make it UTF-8.
        budget::claim(row_bytes.saturating_mul(3).saturating_add(parsed))
    }

    /// Roughly the memory in use.
    pub(super) fn bytes(&self) -> usize {
        let per_row = size_of::<Key>() + 4 * self.columns.len() + 16;
        self.vocabulary.bytes()
            + self.occurrences.bytes()
            + self.hidden.bytes()
            + self.keys.len() * per_row
            + self.long_key_bytes
            + self.values.iter().map(ValuesBuilder::bytes).sum::<usize>()
            + self.vectors.iter().map(VectorsBuilder::bytes).sum::<usize>()
    }
}
