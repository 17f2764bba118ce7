//! Writes terms and their postings, in the layouts that `segment` reads. Building and merging both
//! end here.
//!
//! For each term in order, call `start_term`, then `start_row` and `push_place` for each of its rows,
//! and then `finish_term`. Only about one block is held in memory, with the term's directory and candidate
//! champions. A pending merge stores the writer, which it may do between any two rows.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::champions::{ChampionSelector, Champions, FormSelectors};
use crate::common::simd::{BLOCK, pack, width_of};
use crate::storage::file::tree::{Tree, TreeWriter};
use crate::storage::file::{CHUNK_DATA, FileWriter, column, varint};
use crate::storage::segment::terms::{Location, Term};
use crate::storage::segment::{BlockSummary, Files, Parts, Place, hidden, interpolative};

const FLAG: u8 = 0x80;
/// A lone block this small goes in the dictionary, which saves its address and a read.
const INLINE_BYTES: usize = 32;
/// A block carries its rows' lengths if under one row in this many holds the term. Scoring it would
/// otherwise read lengths that are scattered over many chunks.
const SPARSE: usize = 16;
/// An upper bound on the bytes of a block besides its packed values and its fields' headers.
const HEADER_BYTES: usize = 32;
/// A block of long rows ends early once it has this many places, since they wait in memory.
const MOST_PLACES: usize = 1 << 19;
/// A full block of rows no longer than this stays within [`MOST_PLACES`], so their places need no
/// counting.
const LONG_ROW: u32 = (MOST_PLACES / BLOCK) as u32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TermWriter {
    /// Each text field's weight in units.
    units: Vec<u32>,
    is_minimal: bool,
    /// The segment's average row length in units, for which impacts and champions are tuned.
    typical_length: f32,
    dictionary: TreeWriter,
    /// How many rows the current term has so far.
    term_rows: u32,
    /// The directory entries of the current term's written blocks.
    blocks: Vec<BlockSummary>,
    champions: ChampionSelector,
    /// The buffered rows, which are not yet in a block. `lengths` and `fields` have the rest of
    /// their postings.
    rows: Vec<u32>,
    lengths: Vec<u32>,
    fields: Vec<FieldPostings>,
    /// The fields that hold the term in any buffered row.
    used: Vec<u8>,
    /// Without these, forms get no champions of their own. A merge stores them apart, since format 1
    /// has no place for them.
    #[serde(skip)]
    pub by_form: Option<FormSelectors>,
    #[serde(skip)]
    is_unscored: bool,
    #[serde(skip)]
    scratch: Scratch,
}

/// One field's part of the buffered postings: a count for each of [`BLOCK`] slots, and the places
/// of all the rows in order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct FieldPostings {
    counts: Vec<u32>,
    places: Vec<Place>,
}

#[derive(Debug, Default)]
struct Scratch {
    block: Vec<u8>,
    gaps: Vec<u32>,
    places: Vec<u64>,
    forms: Vec<u8>,
    entry: Vec<u8>,
}

impl TermWriter {
    pub fn new(units: &[u32], parts: &Parts) -> Self {
        let &Parts { ref total_lengths, rows, is_minimal, .. } = parts;
        let total: f32 =
            units.iter().zip(total_lengths).map(|(&unit, &sum)| unit as f32 * sum as f32).sum();
        // Failures are postings of field 0, even in an index without text.
        let units = if units.is_empty() { vec![1] } else { units.to_vec() };
        let fields =
            vec![FieldPostings { counts: vec![0; BLOCK], places: Vec::new() }; units.len()];
        let typical_length = total / rows.max(1) as f32;
        Self {
            units,
            is_minimal,
            typical_length,
            champions: ChampionSelector::new(typical_length),
            fields,
            ..Self::default()
        }
    }

    pub fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// Whether `row` is above the buffered rows, as [`TermWriter::start_row`] requires. A merge
    /// checks this, since its rows come from stored bytes.
    pub fn is_next(&self, row: u32) -> bool {
        self.rows.last().is_none_or(|&last| last < row)
    }

    /// Starts a term, or takes one up again. A minimal index needs no such call.
    pub fn start_term(&mut self, term: &[u8]) {
        self.is_unscored = hidden::is_unscored(term);
    }

    /// Starts the posting of a row above all before it, with its length in units. In a full index,
    /// at least one place must follow.
    #[inline]
    pub fn start_row(&mut self, files: &mut Files<FileWriter>, row: u32, length: u32) {
        // Trigrams are in field 0, and add nothing to a row's length.
        let may_be_full = length > LONG_ROW || self.fields[0].places.len() > MOST_PLACES;
        if self.rows.len() == BLOCK || (may_be_full && self.waiting_places() > MOST_PLACES) {
            self.write_blocks(files);
        }
        self.rows.push(row);
        self.lengths.push(length);
        self.term_rows += 1;
    }

    fn waiting_places(&self) -> usize {
        self.fields.iter().map(|postings| postings.places.len()).sum()
    }

    #[inline]
    pub fn push_place(&mut self, field: u8, place: Place) {
        let postings = &mut self.fields[usize::from(field)];
        if postings.places.is_empty() {
            self.used.push(field);
        }
        postings.counts[self.rows.len() - 1] += 1;
        postings.places.push(place);
    }

    /// Ends a term, which must sort above all before it. `forms` are its words, in order of the
    /// numbers that its places use. A term without rows is not written.
    pub fn finish_term<'f>(
        &mut self,
        files: &mut Files<FileWriter>,
        term: &[u8],
        forms: impl ExactSizeIterator<Item = &'f [u8]>,
    ) {
        if self.term_rows == 0 {
            return;
        }
        self.used.sort_unstable();
        let mut by_form = None;
        let location = if self.blocks.is_empty() && self.fitting_rows() == self.rows.len() {
            self.encode_block(&mut files.positions, self.rows.len(), false);
            self.discard_written(self.rows.len());
            match &self.scratch.block[..] {
                block if block.len() <= INLINE_BYTES => Location::Inline(block),
                block => Location::Block(files.postings.append_whole(block)),
            }
        } else {
            self.write_blocks(files);
            let champions = self.champions.finish(self.term_rows);
            let champions =
                champions.and_then(|own| self.write_champions(&mut files.postings, own));
            let of_forms = self.by_form.as_mut().map(FormSelectors::finish).unwrap_or_default();
            let write = |own| self.write_champions(&mut files.postings, own);
            by_form = of_forms.into_iter().map(write).collect::<Option<Vec<u64>>>();
            let encode =
                if self.is_minimal { BlockSummary::encode_minimal } else { BlockSummary::encode };
            let directory = encode(&self.blocks);
            let address = files.postings.append(&directory);
            Location::Directory {
                size: if self.is_minimal { directory.len() } else { self.blocks.len() } as u32,
                first_address: self.blocks[0].address,
                address,
                champions,
            }
        };
        let (listed, entry) = (&mut self.scratch.forms, &mut self.scratch.entry);
        listed.clear();
        entry.clear();
        let is_lone = forms.len() == 1;
        forms
            .filter(|form| !(is_lone && *form == term))
            .for_each(|form| varint::put_relative(listed, term, form));
        Term::put(
            entry,
            std::mem::take(&mut self.term_rows),
            listed,
            location,
            &by_form.unwrap_or_default(),
        );
        self.dictionary.push(&mut files.main, term, entry, &[]);
        self.blocks.clear();
    }

    /// Adds a key that only leads to another term, in the place of a term.
    pub fn push_key(&mut self, files: &mut Files<FileWriter>, key: &[u8]) {
        debug_assert_eq!(self.term_rows, 0, "no term is under way");
        self.dictionary.push(&mut files.main, key, &[], &[]);
    }

    pub fn finish(&mut self, files: &mut Files<FileWriter>) -> Tree {
        self.dictionary.finish(&mut files.main)
    }

    /// Writes all buffered rows as blocks of a term that has a directory.
    fn write_blocks(&mut self, files: &mut Files<FileWriter>) {
        self.used.sort_unstable();
        while !self.rows.is_empty() {
            let count = self.fitting_rows();
            self.encode_block(&mut files.positions, count, true);
            let address = files.postings.append_whole(&self.scratch.block);
            let (rows, lengths) = (&self.rows[..count], &self.lengths[..count]);
            let counts = |field: u8| &self.fields[usize::from(field)].counts;
            let mut weighted = [0.0; BLOCK];
            for &field in &self.used {
                let unit = self.units[usize::from(field)] as f32;
                weighted
                    .iter_mut()
                    .zip(counts(field))
                    .for_each(|(sum, &count)| *sum += unit * count as i32 as f32);
            }
            if !self.is_minimal && !self.is_unscored {
                let by_field = |slot: usize| {
                    let mut held = SmallVec::new();
                    for &field in self.used.iter().filter(|&&field| counts(field)[slot] > 0) {
                        held.push((field, counts(field)[slot]));
                    }
                    held
                };
                let block = (rows, lengths, &weighted[..]);
                if let Some(by_form) = &mut self.by_form {
                    let fields = self.used.iter().map(|&field| &self.fields[usize::from(field)]);
                    let places = fields.map(|own| (&own.counts[..], &own.places[..]));
                    by_form.add_block(&self.champions, block, places, by_field);
                }
                self.champions.add_block(block, by_field);
            }
            let impacts =
                weighted.into_iter().map(|count| count as u32).zip(lengths.iter().copied());
            self.blocks.push(BlockSummary::new(
                rows[count - 1],
                address,
                impacts,
                self.typical_length,
            ));
            self.discard_written(count);
        }
    }

    /// Writes some champions and returns their address, unless they exceed a
    /// chunk. It borrows the buffers, so no row may be buffered.
    fn write_champions(
        &mut self,
        postings: &mut FileWriter,
        (champions, cutoff): Champions,
    ) -> Option<u64> {
        for (slot, champion) in champions.iter().enumerate() {
            self.rows.push(champion.row);
            self.lengths.push(champion.length);
            for &(field, count) in &champion.counts {
                self.fields[usize::from(field)].counts[slot] = count;
                if !self.used.contains(&field) {
                    self.used.push(field);
                }
            }
        }
        self.used.sort_unstable();
        self.scratch.block.clear();
        cutoff.put(&mut self.scratch.block);
        self.encode_postings(champions.len(), true);
        self.discard_written(champions.len());
        if self.scratch.block.len() > CHUNK_DATA {
            return None;
        }
        Some(postings.append_whole(&self.scratch.block))
    }

    /// How many of the buffered rows surely fit a chunk: all, unless very many fields hold the
    /// term.
    fn fitting_rows(&self) -> usize {
        if self.used.len() <= 4 {
            return self.rows.len();
        }
        let widths = self.used.iter().map(|&field| {
            usize::from(width_of(
                self.fields[usize::from(field)].counts.iter().copied().max().unwrap_or(0).into(),
            ))
        });
        let room = CHUNK_DATA - HEADER_BYTES - 3 * self.used.len();
        self.rows.len().min(room * 8 / (64 + widths.sum::<usize>()))
    }

    /// Encodes the first `count` rows into the scratch block, and writes their places.
    fn encode_block(&mut self, positions: &mut FileWriter, count: usize, has_directory: bool) {
        let rows = &self.rows[..count];
        if self.is_minimal {
            let start = self.blocks.last().map_or(0, |before| before.last_row + 1);
            return encode_minimal_block(rows, start, has_directory, &mut self.scratch.block);
        }
        let is_sparse = (rows[count - 1] - rows[0]) as usize >= SPARSE * count || count == 1;
        self.scratch.block.clear();
        self.encode_postings(count, is_sparse && !self.is_unscored);
        self.encode_places(positions, count);
    }

    /// Appends the rows, counts and perhaps lengths of the first `count` postings to the scratch
    /// block.
    fn encode_postings(&mut self, count: usize, carries_lengths: bool) {
        let (rows, lengths) = (&self.rows[..count], &self.lengths[..count]);
        let fields = || self.used.iter().map(|&field| (field, &self.fields[usize::from(field)]));
        let span = (rows[count - 1] - rows[0]) as usize + 1;
        let gaps = &mut self.scratch.gaps;
        gaps.clear();
        gaps.push(0);
        gaps.extend(rows.array_windows().map(|[before, row]| row - before - 1));
        let gap_width = width_of(gaps.iter().fold(0, |all, gap| all | gap).into());
        // A bitmap is probed without being decoded, which is worth a few bytes.
        let is_bitmap = count > 1 && span <= 8 * count && gap_width > 0;

        let block = &mut self.scratch.block;
        block.push((count - 1) as u8 | if carries_lengths { FLAG } else { 0 });
        varint::put(block, rows[0].into());
        if is_bitmap {
            put_bitmap(rows, block);
        } else {
            if count > 1 {
                block.push(gap_width);
            }
            pack(block, gap_width, gaps, u64::from);
        }
        block.push(self.used.len() as u8);
        for (field, postings) in fields() {
            let (least, most) = extremes(&postings.counts[..count]);
            let (least, width) = (least.min(1), width_of((most - least.min(1)).into()));
            block.extend([field, width | (least as u8) << 7]);
            pack(block, width, &postings.counts[..count], |count| (count - least).into());
        }
        if carries_lengths {
            let (shortest, longest) = extremes(lengths);
            let width = width_of((longest - shortest).into());
            varint::put(block, shortest.into());
            block.push(width);
            pack(block, width, lengths, |length| (length - shortest).into());
        }
    }

    /// Writes the places of the first `count` postings, and ends the scratch block with their
    /// location.
    fn encode_places(&mut self, positions: &mut FileWriter, count: usize) {
        let fields = || self.used.iter().map(|&field| &self.fields[usize::from(field)]);
        let is_all = count == self.rows.len();
        let places = || {
            fields().map(|postings| match is_all {
                true => &postings.places[..],
                false => &postings.places[..postings.places_of(count)],
            })
        };
        let (mut all_positions, mut all_forms) = (0, 0);
        for places in places() {
            for place in places {
                all_positions |= place.position;
                all_forms |= place.form;
            }
        }
        // A column of width 0 may hold only one place for each row and field.
        if all_positions == 0 {
            all_positions =
                fields().any(|postings| extremes(&postings.counts[..count]).1 > 1).into();
        }
        let form_bits = width_of(all_forms.into());
        let packed = &mut self.scratch.places;
        packed.clear();
        for places in places() {
            packed.extend(
                places
                    .iter()
                    .map(|place| u64::from(place.position) << form_bits | u64::from(place.form)),
            );
        }
        let column = column::append(positions, width_of(all_positions.into()) + form_bits, packed);
        let block = &mut self.scratch.block;
        varint::put(block, if column.width == 0 { 0 } else { column.address });
        block.extend([column.width, form_bits]);
    }

    /// Removes the first `count` postings from the buffers.
    fn discard_written(&mut self, count: usize) {
        let waiting = self.rows.len();
        if count == waiting {
            self.rows.clear();
            self.lengths.clear();
            for &field in &self.used {
                let postings = &mut self.fields[usize::from(field)];
                postings.places.clear();
                postings.counts[..count].fill(0);
            }
            return self.used.clear();
        }
        self.rows.drain(..count);
        self.lengths.drain(..count);
        self.used.retain(|&field| {
            let postings = &mut self.fields[usize::from(field)];
            postings.places.drain(..postings.places_of(count));
            postings.counts.copy_within(count..waiting, 0);
            postings.counts[waiting - count..waiting].fill(0);
            !postings.places.is_empty()
        });
    }
}

impl FieldPostings {
    /// How many places the first `rows` rows have.
    fn places_of(&self, rows: usize) -> usize {
        self.counts[..rows].iter().sum::<u32>() as usize
    }
}

/// Overwrites `block` with a minimal index's block, in the shorter of its two codings. `start` is
/// the row after the previous block's last.
fn encode_minimal_block(rows: &[u32], start: u32, has_directory: bool, block: &mut Vec<u8>) {
    block.clear();
    block.push((rows.len() - 1) as u8);
    varint::put(block, (rows[0] - start).into());
    let &[first, .., last] = rows else { return };
    let (header, span) = (block.len(), (last - first) as usize + 1);
    if !has_directory {
        varint::put(block, (span - rows.len()) as u64);
    }
    interpolative::encode(rows, block);
    if span.div_ceil(8) < (block.len() - header).min(BLOCK) {
        block.truncate(header);
        block[0] |= FLAG;
        put_bitmap(rows, block);
    }
}

fn put_bitmap(rows: &[u32], block: &mut Vec<u8>) {
    let last_byte = (rows[rows.len() - 1] - rows[0]) as usize / 8;
    block.push(FLAG | last_byte as u8);
    let start = block.len();
    block.resize(start + last_byte + 1, 0);
    for bit in rows.iter().map(|row| (row - rows[0]) as usize) {
        block[start + bit / 8] |= 1 << (bit % 8);
    }
}

fn extremes(values: &[u32]) -> (u32, u32) {
    values.iter().fold((u32::MAX, 0), |(least, most), &value| (least.min(value), most.max(value)))
}
