//! Adds rows to a builder: analyses their text, and collects their values and vectors.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::hidden::HiddenTerms;
use super::memory::RUN_BYTES;
use super::occurrences::Occurrences;
use super::vocabulary::{TermForm, Vocabulary};
use super::{Builder, TOKENS_AT_ONCE};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::host::Row;
use crate::schema::definition::{Field, FieldKind};
use crate::schema::layout::Layout;
use crate::storage::segment::terms::failure;
use crate::storage::segment::{
    FIRST_FIELD_COLUMN, HASH_COLUMN, LENGTH_COLUMN, MAX_STORED_LENGTH, hidden,
};
use crate::text::analysis::{Joiner, Token};
use crate::text::visible::VisibleText;
use crate::{Result, Value};

/// The message of a failed row is cut to this length, which is enough to act on.
const MESSAGE_BYTES: usize = 400;
const NOT_UTF8: &str = "its text is not UTF-8, so words with other bytes cannot be found; convert \
                        it, as with iconv -f windows-1252 -t utf-8";

impl Builder<'_> {
    /// Adds a row, whose [`content_hash`] is `hash`. A bad key or field is no error: it is recorded
    /// as a [`failure`] of the row, and a bad field leaves the others indexed. After an error, such
    /// as an interrupt, the builder must be dropped.
    pub fn add(&mut self, row: &Row<'_>, hash: u32, effort: &Effort<'_>) -> Result<()> {
        let number = self.keys.len() as u32;
        debug_assert!(self.runs.is_empty(), "a full builder takes no row");
        self.allow_for(row)?;
        self.columns.iter_mut().for_each(|column| column.push(0));
        self.columns[HASH_COLUMN][number as usize] = hash;
        // A longer key has an allocation of its own.
        let key_bytes = row.key.as_bytes().len();
        self.long_key_bytes += if key_bytes > 16 { key_bytes + 16 } else { 0 };
        self.keys.push(row.key.clone());
        if let Some(problem) = row.key.problem().or(row.rejection.map(str::to_owned)) {
            self.mark(number, failure::UNKEYED);
            self.fail(number, &problem);
            return self.values.iter_mut().try_for_each(|values| values.add(&Value::Null, effort));
        }
        let language = self.schema.definition().language_of_row(row.fields);
        if self.schema.definition().language_field().is_some() {
            let tag = self.schema.definition().tag_of_row(row.fields);
            self.mark(number, hidden::of_language(&tag).as_bytes());
        }
        let (mut text_field, mut value_field, mut vector_field, mut length) = (0, 0, 0, 0);
        let mut substring_field = 0;
        for (field, value) in self.schema.definition().fields.iter().zip(row.fields) {
            let value = within_limit(value).unwrap_or_else(|error| {
                self.fail(number, &format!("field \"{}\": {error}", field.name));
                &Value::Null
            });
            match field.kind {
                FieldKind::Text { .. } => {
                    let text = field.visible_text(value, effort)?;
                    // Valid bytes are borrowed, so most values need not be checked again.
                    let is_invalid = match (&text.text, value) {
                        (Cow::Borrowed(_), _) => false,
                        (_, Value::Bytes(bytes)) => str::from_utf8(bytes).is_err(),
                        _ => value.has_invalid_text(),
                    };
                    if is_invalid {
                        self.fail(number, &format!("field \"{}\": {NOT_UTF8}", field.name));
                    }
                    if let Some(problem) = &text.problem {
                        self.fail(number, &format!("field \"{}\": {problem}", field.name));
                    }
                    self.analyzer = self.schema.analyzer_of(field, language);
                    let words = self.add_text(number, text_field as u8, &text, effort)?;
                    self.columns[FIRST_FIELD_COLUMN + text_field][number as usize] = words;
                    length += u64::from(words) * u64::from(self.schema.layout.units[text_field]);
                    text_field += 1;
                }
                FieldKind::Value => {
                    self.check_encoding(number, field, value);
                    let values = &mut self.values[value_field];
                    if !field.has_paths() {
                        values.add(value, effort)?;
                    } else if let Some(problem) = values.add_paths(value, effort)? {
                        self.fail(number, &format!("field \"{}\": {problem}", field.name));
                    }
                    value_field += 1;
                }
                FieldKind::Substring => {
                    self.check_encoding(number, field, value);
                    self.add_substrings(number, substring_field, value, effort)?;
                    substring_field += 1;
                }
                FieldKind::Vector { .. } => {
                    if let Err(problem) = self.vectors[vector_field].add(number, value) {
                        self.fail(
                            number,
                            &format!("field \"{}\": the vector {problem}", field.name),
                        );
                    }
                    vector_field += 1;
                }
            }
            effort.spend(20)?;
        }
        self.columns[LENGTH_COLUMN][number as usize] = length.min(MAX_STORED_LENGTH.into()) as u32;
        effort.spend(50)
    }

    /// Indexes one text field, and returns its length in words, or 0 in a minimal index.
    fn add_text(
        &mut self,
        row: u32,
        field: u8,
        visible: &VisibleText<'_>,
        effort: &Effort<'_>,
    ) -> Result<u32> {
        let (analyzer, mut tokens) = (self.analyzer, std::mem::take(&mut self.tokens));
        let (text, mut joiner) = (&*visible.text, Joiner::default());
        analyzer.try_tokenize(text, |token| {
            if tokens.len() == TOKENS_AT_ONCE {
                self.add_tokens((row, field), visible, &mut tokens, &mut joiner, effort)?;
                tokens.clear();
                self.write_run_if_due(row, effort)?;
            }
            tokens.push(token);
            Ok(())
        })?;
        let length = tokens.last().map_or(0, |token| token.ordinal + 1);
        self.add_tokens((row, field), visible, &mut tokens, &mut joiner, effort)?;
        if hidden::are_kept(self.schema) {
            if let Some(run) = joiner.finish() {
                self.add_joined(row, field, text, run);
            }
            self.add_whole_field(row, field, text, length);
        }
        tokens.clear();
        self.tokens = tokens;
        Ok(if self.schema.layout.is_minimal { 0 } else { length })
    }

    /// Adds one batch of tokens. Between prefetching their slots and reading them, it stores
    /// earlier occurrences, so that the wait for memory is not idle.
    #[inline(never)]
    fn add_tokens(
        &mut self,
        (row, field): (u32, u8),
        visible: &VisibleText<'_>,
        tokens: &mut [Token],
        joiner: &mut Joiner,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let text = &*visible.text;
        if visible.gaps_before(text.len()) > 0 {
            tokens.iter_mut().for_each(|token| token.ordinal += visible.gaps_before(token.start));
        }
        debug_assert!(tokens.len() <= TOKENS_AT_ONCE);
        debug_assert!(tokens.is_sorted_by_key(|token| token.ordinal), "positions never fall");
        self.vocabulary.prefetch_tokens(self.analyzer.language(), text, tokens, effort)?;
        self.occurrences.advance();
        self.term_forms.clear();
        self.vocabulary.term_forms(
            (self.analyzer, &mut self.stems.borrow_mut()),
            text,
            tokens,
            &mut self.term_forms,
            effort,
        )?;
        let positions = tokens.iter().map(|token| token.ordinal);
        self.occurrences.extend(
            self.vocabulary.terms.len(),
            row,
            field,
            &self.term_forms,
            positions,
        );
        if hidden::are_kept(self.schema) {
            self.add_parts(row, field, tokens);
            self.add_runs((row, field), text, tokens, joiner);
        }
        effort.spend(6 * tokens.len())
    }

    /// A segment cannot be cut within its first row, so that one goes to runs when it is large.
    pub(super) fn write_run_if_due(&mut self, row: u32, effort: &Effort<'_>) -> Result<()> {
        let is_due = row == 0 && self.bytes() > self.most_bytes.min(RUN_BYTES);
        if is_due { self.write_run(effort) } else { Ok(()) }
    }

    /// Moves the words so far, which are all of the first row, to a run, and frees their memory.
    #[cold]
    pub(super) fn write_run(&mut self, effort: &Effort<'_>) -> Result<()> {
        let layout = &self.schema.layout;
        self.settle();
        self.runs.add(layout, &self.vocabulary, &self.occurrences, effort)?;
        self.vocabulary = Vocabulary::new(layout.is_minimal);
        self.occurrences = Occurrences::new(layout.units.len());
        Ok(())
    }

    /// Stores every occurrence that is still on its way, and frees what only adding rows needs.
    pub(super) fn settle(&mut self) {
        self.add_waiting();
        self.occurrences.drain_pending();
        self.vocabulary.forget_tokens();
        self.hidden = HiddenTerms::default();
    }

    /// Lists a row whose field is not UTF-8, unless another kind of that field does.
    fn check_encoding(&mut self, row: u32, field: &Field, value: &Value<'_>) {
        if value.has_invalid_text() {
            let fields = &self.schema.definition().fields;
            let first = fields.iter().find(|other| other.name == field.name);
            if first == Some(field) && self.schema.definition().text_field(&field.name).is_none() {
                self.fail(row, &format!("field \"{}\": {NOT_UTF8}", field.name));
            }
        }
    }

    /// Records why a row could not be indexed in full, and once for each row the number of
    /// attempts.
    fn fail(&mut self, row: u32, message: &str) {
        let message = &message[..message.floor_char_boundary(MESSAGE_BYTES)];
        self.mark(row, &[failure::MESSAGE, message.as_bytes()].concat());
        if self.last_failed.replace(row) != Some(row) {
            self.mark(row, &failure::attempts(self.attempt));
        }
    }

    /// Gives `row` a posting of a term that no word leads to, such as a [`failure`].
    pub(super) fn mark(&mut self, row: u32, term: &[u8]) {
        let term = self.vocabulary.bare_term(term);
        self.occurrences.extend(
            self.vocabulary.terms.len(),
            row,
            0,
            &[TermForm { term, form: 0 }],
            0..1,
        );
        self.occurrences.drain_pending();
    }
}

/// The field's value, or a message if the host could not read it or it is too large.
fn within_limit<'v>(field: &'v Result<Value<'v>, String>) -> Result<&'v Value<'v>, String> {
    let (value, limit) = (field.as_ref().map_err(String::clone)?, limits::FIELD_BYTES);
    match value.bytes() {
        bytes if bytes > limit => {
            Err(format!("its {bytes} bytes are over the limit of {limit}; shorten or split it"))
        }
        _ => Ok(value),
    }
}

/// A short hash of a row's indexed content. Comparing it with the stored one finds changes that
/// bypassed the triggers.
pub(crate) fn content_hash(layout: &Layout, row: &Row<'_>) -> u32 {
    let hash = row.fields.iter().fold(0u64, |seed, value| match value {
        // As text, much of a vector's blob would be lost.
        Ok(Value::Bytes(bytes) | Value::Text(bytes)) => xxh3_64_with_seed(bytes, seed),
        _ => match value.as_ref().map(Value::to_text) {
            Ok(Some(text)) => xxh3_64_with_seed(text.as_bytes(), seed),
            Ok(None) | Err(_) => xxh3_64_with_seed(&[value.is_ok().into()], !seed),
        },
    });
    (hash >> (64 - layout.hash_bits())) as u32
}
