//! Adds a substring field to a builder, as [trigrams](crate::storage::segment::trigrams).

use super::vocabulary::TermForm;
use super::{Builder, TOKENS_AT_ONCE};
use crate::common::effort::Effort;
use crate::storage::segment::trigrams::{self, Trigram};
use crate::{Result, Value};

/// SQLite's `LIKE` ends a text at NUL. For `ILIKE`, Turkish and Lithuanian add or drop a dot above
/// when they put the others in lower case.
const IRREGULAR: [char; 5] = ['\0', '\u{307}', 'Ì', 'Í', 'Ĩ'];

impl Builder<'_> {
    pub(super) fn add_substrings(
        &mut self,
        row: u32,
        field: u8,
        value: &Value<'_>,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let Some(text) = value.to_text() else { return Ok(()) };
        // Each host spells fractions, bytes and arrays in its own way.
        if !matches!(value, Value::Text(_) | Value::Integer(_)) || text.contains(IRREGULAR) {
            self.mark(row, &trigrams::differs_from_host(field));
        }
        let (mut trigrams, mut position) = (Trigram::all_of(&text), 0);
        loop {
            self.term_forms.clear();
            for trigram in trigrams.by_ref().take(TOKENS_AT_ONCE) {
                let term = self.vocabulary.trigram_term(field, trigram);
                self.term_forms.push(TermForm { term, form: 0 });
            }
            self.occurrences.advance();
            let terms = self.vocabulary.terms.len();
            self.occurrences.extend(terms, row, 0, &self.term_forms, position..);
            effort.spend(3 * self.term_forms.len())?;
            if self.term_forms.len() < TOKENS_AT_ONCE {
                return Ok(());
            }
            position += TOKENS_AT_ONCE as u32;
            self.write_run_if_due(row, effort)?;
        }
    }
}
