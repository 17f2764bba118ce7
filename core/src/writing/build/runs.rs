//! Indexes a row whose words do not fit in a builder, by an external sort in memory.
//!
//! A segment cannot be cut inside a row. So whenever the builder is full, it writes what it has as
//! a sorted, front-coded *run* and starts afresh, and the runs are merged into the segment's
//! dictionaries at the end. A run takes about a seventh of the memory that it frees.
//!
//! ```text
//! entry         the key relative to the one before, varint length, payload
//! term payload  varint forms, each relative to the term; then for each occurrence a u8 field, a
//!               varint form and a varint distance from the position before
//! word payload  its term relative to the word, then a u8 for each field that holds it
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::TermWriter;
use super::occurrences::Occurrences;
use super::vocabulary::Vocabulary;
use super::word_counts::WordCounts;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::interner::Interner;
use crate::host::ChunkWriter;
use crate::schema::layout::Layout;
use crate::storage::file::{FileWriter, varint};
use crate::storage::segment::words::WordWriter;
use crate::storage::segment::{Files, Parts, Place, hidden, minimal};

const WELL_FORMED: &str = "a run holds what was written to it";

/// The runs of one row, in the order of its text.
#[derive(Default)]
pub(super) struct Runs {
    terms: Vec<Box<[u8]>>,
    words: Vec<Box<[u8]>>,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Adds a run of terms and a run of words, with all that the builder now holds.
    pub fn add(
        &mut self,
        layout: &Layout,
        vocabulary: &Vocabulary,
        occurrences: &Occurrences,
        effort: &Effort<'_>,
    ) -> Result<()> {
        if layout.is_minimal {
            return self.add_minimal(vocabulary, effort);
        }
        let (first_forms, form_words) = vocabulary.words_by_term();
        let mut word_counts = WordCounts::new(layout.units.len().max(1), vocabulary.words.len());
        self.terms.push(sorted_run(&vocabulary.terms, effort, |term, text, payload| {
            let forms = &form_words[first_forms[term as usize] as usize..]
                [..vocabulary.form_counts[term as usize] as usize];
            varint::put(payload, forms.len() as u64);
            for &word in forms {
                varint::put_relative(payload, text, vocabulary.words.get(word));
            }
            word_counts.start_term(forms.len());
            let mut previous = 0;
            for found in occurrences.of(term) {
                payload.push(found.field);
                varint::put(payload, found.place.form.into());
                varint::put(payload, found.place.position.wrapping_sub(previous).into());
                previous = found.place.position;
                word_counts.count(found);
            }
            word_counts.finish_term(forms);
        })?);
        self.words.push(sorted_run(&vocabulary.words, effort, |word, text, payload| {
            let term = vocabulary.terms.get(vocabulary.term_forms[word as usize].term);
            varint::put_relative(payload, text, term);
            payload.extend(word_counts.counts_of(word).iter().map(|&(field, _)| field));
        })?);
        Ok(())
    }

    /// A minimal index's term has one form and no places, and its word has only a key.
    fn add_minimal(&mut self, vocabulary: &Vocabulary, effort: &Effort<'_>) -> Result<()> {
        self.terms.push(sorted_run(&vocabulary.terms, effort, |term, text, payload| {
            let is_own_stem = vocabulary.form_counts[term as usize] == 0;
            varint::put(payload, 1);
            varint::put_relative(payload, text, minimal::form_of(text, is_own_stem));
        })?);
        self.words.push(sorted_run(&vocabulary.words, effort, |_, _, _| {})?);
        Ok(())
    }

    /// Writes the term dictionary of a segment whose only row has this `length` in units.
    pub fn write_terms(
        &mut self,
        mut writer: TermWriter,
        length: u32,
        (files, parts): (&mut Files<FileWriter>, &mut Parts),
        chunks: &dyn ChunkWriter,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let (mut forms, mut own_forms, mut form) = (Interner::default(), Vec::new(), Vec::new());
        merge(&std::mem::take(&mut self.terms), |term, payloads| {
            if hidden::is_reversed(term) {
                writer.push_key(files, term);
                return effort.spend(30).and_then(|()| files.spill(chunks));
            }
            writer.start_term(term);
            writer.start_row(files, 0, length);
            forms.clear();
            for &(mut payload) in payloads {
                effort.spend(30 + payload.len())?;
                own_forms.clear();
                for _ in 0..varint::take(&mut payload).expect(WELL_FORMED) {
                    take_relative(&mut payload, term, &mut form);
                    own_forms.push(forms.intern(&form));
                }
                let mut position = 0u32;
                while let Some(&field) = payload.split_off_first() {
                    let own_form = varint::take(&mut payload).expect(WELL_FORMED);
                    let distance = varint::take_u32(&mut payload).expect(WELL_FORMED);
                    position = position.wrapping_add(distance);
                    // A term that marks a failure has no form.
                    let form = own_forms.get(own_form as usize).copied().unwrap_or(0);
                    writer.push_place(field, Place { position, form });
                }
            }
            writer.finish_term(files, term, (0..forms.len() as u32).map(|form| forms.get(form)));
            files.spill(chunks)
        })?;
        parts.terms = writer.finish(files);
        Ok(())
    }

    /// Writes the word dictionary.
    pub fn write_words(
        self,
        (files, parts): (&mut Files<FileWriter>, &mut Parts),
        chunks: &dyn ChunkWriter,
        effort: &Effort<'_>,
    ) -> Result<()> {
        let (mut writer, mut term, mut counts) = (WordWriter::default(), Vec::new(), Vec::new());
        merge(&self.words, |word, payloads| {
            if parts.is_minimal {
                writer.push_key(&mut files.main, word);
            } else {
                counts.clear();
                for &(mut payload) in payloads {
                    take_relative(&mut payload, word, &mut term);
                    counts.extend(payload.iter().map(|&field| (field, 1)));
                }
                counts.dedup();
                debug_assert!(counts.is_sorted(), "fields are read in order");
                writer.push(&mut files.main, word, &term, &counts);
            }
            effort.spend(30 * payloads.len())?;
            files.spill(chunks)
        })?;
        parts.words = writer.finish(&mut files.main);
        Ok(())
    }
}

/// A run of all `keys`. `put_payload` is given each one's id and text.
fn sorted_run(
    keys: &Interner,
    effort: &Effort<'_>,
    mut put_payload: impl FnMut(u32, &[u8], &mut Vec<u8>),
) -> Result<Box<[u8]>> {
    let (mut run, mut payload, mut previous) = (Vec::new(), Vec::new(), &[][..]);
    for id in keys.sorted(effort)? {
        let key = keys.get(id);
        payload.clear();
        put_payload(id, key, &mut payload);
        varint::put_relative(&mut run, previous, key);
        varint::put(&mut run, payload.len() as u64);
        run.extend_from_slice(&payload);
        previous = key;
        effort.spend(20 + payload.len())?;
    }
    Ok(run.into())
}

/// Visits each key of any of `runs` in order, with its payloads in the order of the runs.
fn merge<'r>(
    runs: &'r [Box<[u8]>],
    mut visit: impl FnMut(&[u8], &[&'r [u8]]) -> Result<()>,
) -> Result<()> {
    let start = |number: usize| {
        Head { key: Vec::new(), number, payload: &[], rest: &runs[number] }.next().map(Reverse)
    };
    let mut heads: BinaryHeap<_> = (0..runs.len()).filter_map(start).collect();
    let (mut key, mut payloads) = (Vec::new(), Vec::new());
    while let Some(Reverse(head)) = heads.pop() {
        key.clone_from(&head.key);
        payloads.push(head.payload);
        if let Some(next) = head.next() {
            heads.push(Reverse(next));
        }
        if heads.peek().is_none_or(|Reverse(next)| next.key != key) {
            visit(&key, &payloads)?;
            payloads.clear();
        }
    }
    Ok(())
}

/// The entry at which a run stands. Heads are ordered by key, and then by the number of their run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head<'r> {
    key: Vec<u8>,
    number: usize,
    payload: &'r [u8],
    rest: &'r [u8],
}

impl Head<'_> {
    fn next(mut self) -> Option<Self> {
        let (shared, own) = varint::take_relative(&mut self.rest)?;
        self.key.truncate(shared);
        self.key.extend_from_slice(own);
        let length = varint::take(&mut self.rest).expect(WELL_FORMED);
        (self.payload, self.rest) = self.rest.split_at(length as usize);
        Some(self)
    }
}

/// Overwrites `text` with what `payload` has next, relative to `base`.
fn take_relative(payload: &mut &[u8], base: &[u8], text: &mut Vec<u8>) {
    let (shared, own) = varint::take_relative(payload).expect(WELL_FORMED);
    base[..shared].clone_into(text);
    text.extend_from_slice(own);
}
