//! Writes a builder's rows as a segment, renumbered by tenant and key.

use std::borrow::Cow;

use super::occurrences::Occurrence;
use super::word_counts::WordCounts;
use super::{Builder, TermWriter};
use crate::common::effort::Effort;
use crate::common::simd;
use crate::common::simd::width_of;
use crate::host::{ChunkWriter, ReadHost};
use crate::schema::definition::ValueField;
use crate::storage::file::FileWriter;
use crate::storage::file::column::{self, Column};
use crate::storage::searcher::{LiveSegment, ValueCounts};
use crate::storage::segment::keys::{KeyWriter, Keys};
use crate::storage::segment::words::WordWriter;
use crate::storage::segment::{
    FIRST_FIELD_COLUMN, Files, HASH_COLUMN, LENGTH_COLUMN, Parts, SegmentMeta, hidden,
};
use crate::{Error, Result};

/// Occurrences are written in batches of this size, so that the cache misses on their rows' lengths
/// overlap.
const OCCURRENCES_AT_ONCE: usize = 128;

impl Builder<'_> {
    /// Writes the segment to `chunks`. `others` is the rest of the index, read through `host`: each
    /// value's completion is ranked by its count there and here. Fails if two rows have the same
    /// key.
    pub fn finish(
        mut self,
        chunks: &dyn ChunkWriter,
        host: &dyn ReadHost,
        others: Option<&[LiveSegment]>,
        effort: &Effort<'_>,
    ) -> Result<SegmentMeta> {
        self.settle();
        let mut files = Files::new()?;
        let by_key = self.key_order()?;
        let mut order = by_key.clone();
        if let Some(tenant) = self.schema.layout.tenant {
            let tenants = self.values[tenant].least_ordinals(effort)?;
            order.sort_by_key(|&arrival| tenants[arrival as usize]);
        }
        let sum = |lengths: &Vec<u32>| lengths.iter().map(|&length| u64::from(length)).sum();
        let mut parts = Parts {
            rows: order.len() as u32,
            total_lengths: self.columns[FIRST_FIELD_COLUMN..].iter().map(sum).collect(),
            has_failures: self.last_failed.is_some(),
            is_counted: others.is_some(),
            is_minimal: self.schema.layout.is_minimal,
            ..Parts::default()
        };
        parts.keys = self.write_keys(&mut files.main, &by_key);
        for (index, values) in self.columns.iter().enumerate() {
            let values: Vec<u64> =
                order.iter().map(|&arrival| values[arrival as usize].into()).collect();
            let width = if index == HASH_COLUMN {
                self.schema.layout.hash_bits()
            } else {
                width_of(values.iter().fold(0, |all, value| all | value))
            };
            parts.columns.push(column::append(&mut files.main, width, &values));
            files.spill(chunks)?;
            effort.spend(values.len())?;
        }
        let mut row_of = vec![0; order.len()];
        (0..).zip(&order).for_each(|(row, &arrival)| row_of[arrival as usize] = row);
        if self.schema.layout.tenant.is_some() {
            parts.columns.extend(write_key_columns(&mut files.main, &by_key, &row_of));
            files.spill(chunks)?;
        }
        if !self.runs.is_empty() {
            debug_assert_eq!(parts.rows, 1, "runs hold a single row");
            self.write_run(effort)?;
            let mut runs = std::mem::take(&mut self.runs);
            let writer = TermWriter::new(&self.schema.layout.units, &parts);
            let length = self.columns[LENGTH_COLUMN][0];
            runs.write_terms(writer, length, (&mut files, &mut parts), chunks, effort)?;
            runs.write_words((&mut files, &mut parts), chunks, effort)?;
        } else if parts.is_minimal {
            self.write_minimal_dictionaries(&mut files, &mut parts, &row_of, chunks, effort)?;
        } else {
            let renumbered = if order.is_sorted() { None } else { Some(&row_of[..]) };
            self.write_dictionaries(&mut files, &mut parts, renumbered, chunks, effort)?;
        }
        for (field, values) in self.values.into_iter().enumerate() {
            parts.values.push(values.finish(
                &mut files,
                &order,
                ValueCounts::new(others.unwrap_or_default(), host, ValueField::whole(field))?,
                chunks,
                effort,
            )?);
        }
        for vectors in self.vectors {
            parts.vectors.push(vectors.finish(&mut files.main, &order, chunks, effort)?);
        }
        Ok(SegmentMeta { files: files.finish(chunks)?, parts })
    }

    /// The arrival numbers of the rows, in key order.
    fn key_order(&self) -> Result<Vec<u32>> {
        let mut order: Vec<u32> = (0..self.keys.len() as u32).collect();
        let key = |arrival: u32| &self.keys[arrival as usize];
        order.sort_unstable_by_key(|&arrival| key(arrival));
        match order.windows(2).find(|pair| key(pair[0]) == key(pair[1])) {
            Some(pair) => Err(Error::Invalid(format!(
                "two rows have the key {}; choose a key that is unique",
                key(pair[0]).to_json()?
            ))),
            None => Ok(order),
        }
    }

    fn write_keys(&mut self, file: &mut FileWriter, order: &[u32]) -> Keys {
        let keys = std::mem::take(&mut self.keys);
        let integers = keys.iter().try_fold((i64::MAX, i64::MIN), |(least, most), key| {
            key.as_integer().map(|key| (least.min(key), most.max(key)))
        });
        let mut writer = KeyWriter::new(file, integers, order.len() as u32);
        order.iter().for_each(|&arrival| writer.push(file, &keys[arrival as usize]));
        writer.finish(file)
    }

    /// Writes the postings, the term dictionary and the word dictionary of a full index.
    /// `renumbered` maps arrival numbers to rows, and is `None` if the rows arrived in that order.
    fn write_dictionaries(
        &self,
        files: &mut Files<FileWriter>,
        parts: &mut Parts,
        renumbered: Option<&[u32]>,
        chunks: &dyn ChunkWriter,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let vocabulary = &self.vocabulary;
        let (first_forms, form_words) = vocabulary.words_by_term();
        let mut writer = TermWriter::new(&self.schema.layout.units, parts);
        writer.by_form = hidden::are_kept(self.schema).then(Default::default);
        let mut word_counts = WordCounts::new(writer.field_count(), vocabulary.words.len());
        let mut in_order = [Occurrence::default(); OCCURRENCES_AT_ONCE];
        let (mut lengths, mut reordered, mut rows) =
            (Cow::Borrowed(&self.columns[LENGTH_COLUMN][..]), Vec::new(), Vec::new());
        if let Some(row_of) = renumbered {
            for (&row, &length) in row_of.iter().zip(&self.columns[LENGTH_COLUMN]) {
                lengths.to_mut()[row as usize] = length;
            }
        }
        let (lengths, terms) = (&lengths[..], vocabulary.terms.sorted(effort)?);
        for (at, &term) in terms.iter().enumerate() {
            self.occurrences.prefetch_upcoming(&terms[at..]);
            vocabulary.terms.prefetch_upcoming(&terms[at..]);
            if hidden::is_reversed(vocabulary.terms.get(term)) {
                writer.push_key(files, vocabulary.terms.get(term));
                files.spill(chunks)?;
                effort.spend(15)?;
                continue;
            }
            let forms = &form_words[first_forms[term as usize] as usize..]
                [..vocabulary.form_counts[term as usize] as usize];
            writer.start_term(vocabulary.terms.get(term));
            word_counts.start_term(forms.len());
            let (mut last_row, mut chain) = (u32::MAX, self.occurrences.of(term));
            if let Some(row_of) = renumbered {
                rows.clear();
                chain.clone().for_each_row(|arrival, address| {
                    rows.push((arrival, address));
                });
                rows.iter_mut().for_each(|(row, _)| *row = row_of[*row as usize]);
                rows.sort_by_key(|(row, _)| *row);
            }
            // Rows that arrived in order are read straight from the chain. Otherwise `rows` has
            // the address of each one's occurrences, in the new order.
            let mut rows = rows.chunks(OCCURRENCES_AT_ONCE);
            loop {
                let batch = if renumbered.is_none() {
                    let count = chain.read(&mut in_order);
                    &in_order[..count]
                } else {
                    reordered.clear();
                    for &(row, address) in rows.next().unwrap_or_default() {
                        chain.row_at(address, |field, place| {
                            reordered.push(Occurrence { row, field, place })
                        });
                    }
                    &reordered[..]
                };
                if batch.is_empty() {
                    break;
                }
                effort.spend(30 + 2 * batch.len())?;
                batch.iter().for_each(|found| simd::prefetch(lengths.get(found.row as usize)));
                for &found in batch {
                    if std::mem::replace(&mut last_row, found.row) != found.row {
                        debug_assert!(writer.is_next(found.row), "a term's rows ascend");
                        writer.start_row(files, found.row, lengths[found.row as usize]);
                    }
                    writer.push_place(found.field, found.place);
                    word_counts.count(found);
                }
                files.spill(chunks)?;
            }
            writer.finish_term(
                files,
                vocabulary.terms.get(term),
                forms.iter().map(|&word| vocabulary.words.get(word)),
            );
            word_counts.finish_term(forms);
        }
        parts.terms = writer.finish(files);

        let mut writer = WordWriter::default();
        let words = vocabulary.words.sorted(effort)?;
        for (at, &word) in words.iter().enumerate() {
            vocabulary.prefetch_words(&words[at..]);
            word_counts.prefetch_upcoming(&words[at..]);
            let term = vocabulary.terms.get(vocabulary.term_forms[word as usize].term);
            writer.push(
                &mut files.main,
                vocabulary.words.get(word),
                term,
                word_counts.counts_of(word),
            );
            files.spill(chunks)?;
            effort.spend(15)?;
        }
        parts.words = writer.finish(&mut files.main);
        Ok(())
    }
}

/// Writes [`Parts::key_columns`], given the arrival numbers in key order and each one's row.
fn write_key_columns(file: &mut FileWriter, by_key: &[u32], row_of: &[u32]) -> [Column; 2] {
    let rows: Vec<u64> = by_key.iter().map(|&arrival| row_of[arrival as usize].into()).collect();
    let mut ordinals = vec![0; rows.len()];
    (0..).zip(&rows).for_each(|(ordinal, &row)| ordinals[row as usize] = ordinal);
    let width = width_of(rows.len() as u64);
    [ordinals, rows].map(|values| column::append(file, width, &values))
}
