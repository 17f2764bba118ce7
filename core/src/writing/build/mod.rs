//! Builds a segment in memory from source rows, which may arrive in any order.
//!
//! This is single-pass in-memory indexing: each term collects its compressed postings as rows
//! arrive, and the terms are sorted only when the segment is written. See Heinz and Zobel,
//! "Efficient Single-Pass Index Construction for Text Databases" (JASIST, 2003).
//!
//! `add` takes in rows, `memory` says when the builder is full, and `write` writes the segment.
//! Until then a row is known by its *arrival* number; the segment numbers rows by tenant and key.

mod add;
mod champions;
mod hidden;
mod memory;
mod minimal;
mod occurrences;
mod runs;
mod short_tokens;
mod substrings;
mod term_writer;
mod values;
mod vectors;
mod vocabulary;
mod word_counts;
mod write;

use std::cell::RefCell;

pub(crate) use self::add::content_hash;
pub(crate) use self::champions::FormSelectors;
use self::hidden::HiddenTerms;
use self::memory::LEAST_BYTES;
use self::occurrences::Occurrences;
use self::runs::Runs;
pub(crate) use self::term_writer::TermWriter;
use self::values::ValuesBuilder;
use self::vectors::VectorsBuilder;
pub(crate) use self::vectors::{VectorSource, VectorWriter};
use self::vocabulary::{TermForm, Vocabulary};
use crate::Key;
use crate::common::budget;
use crate::schema::Schema;
use crate::storage::segment::FIRST_FIELD_COLUMN;
use crate::text::analysis::{Analyzer, Stems, Token};

/// Tokens are looked up in batches of this size, so that their cache misses overlap.
const TOKENS_AT_ONCE: usize = 128;
/// The initial capacity of a builder's tables: about the words of one row, since a search after a
/// write often builds a segment of just one.
const FEW_WORDS: usize = 112;

/// Collects the rows of one segment. Before each [`Builder::add`], the caller checks
/// [`Builder::is_full`] and [`Builder::has_room_for`], and starts a new builder if need be.
pub(crate) struct Builder<'a> {
    schema: &'a Schema,
    /// That of the field that is being added.
    analyzer: Analyzer,
    stems: &'a RefCell<Stems>,
    /// The builder is full once it holds this many bytes.
    most_bytes: usize,
    /// The size up to which the system is known to have enough memory to build and write the
    /// segment.
    safe_bytes: usize,
    /// The words of a first row that was too large for the builder. If there are any, no other row
    /// can be added.
    runs: Runs,
    vocabulary: Vocabulary,
    occurrences: Occurrences,
    /// Each row's key, in order of arrival.
    keys: Vec<Key>,
    /// The memory of the keys that are too long to lie inline.
    long_key_bytes: usize,
    /// The values of [`Parts::columns`](crate::storage::segment::Parts::columns), in order of arrival.
    columns: Vec<Vec<u32>>,
    values: Vec<ValuesBuilder>,
    vectors: Vec<VectorsBuilder>,
    /// The last row that could not be indexed in full.
    last_failed: Option<u32>,
    /// How many times indexing the current rows has been tried, this time included. It is recorded
    /// with those that fail.
    pub attempt: u32,
    /// Buffers for the current batch of tokens, and for what they resolve to.
    tokens: Vec<Token>,
    term_forms: Vec<TermForm>,
    hidden: HiddenTerms,
}

impl<'a> Builder<'a> {
    /// It holds at most `most_bytes`, or less if the statement's budget says so.
    pub fn new(schema: &'a Schema, stems: &'a RefCell<Stems>, most_bytes: usize) -> Self {
        let fields = schema.layout.units.len();
        Self {
            schema,
            analyzer: schema.analyzer,
            stems,
            // The other three eighths are left for writing the segment.
            most_bytes: most_bytes.min(budget::build_bytes() / 8 * 5),
            safe_bytes: LEAST_BYTES,
            runs: Runs::default(),
            vocabulary: Vocabulary::new(schema.layout.is_minimal),
            occurrences: Occurrences::new(fields),
            keys: Vec::new(),
            long_key_bytes: 0,
            columns: vec![Vec::new(); FIRST_FIELD_COLUMN + fields],
            values: (0..schema.layout.value_fields)
                .map(|_| ValuesBuilder::new(schema.analyzer.rules()))
                .collect(),
            vectors: schema.layout.dimensions.iter().copied().map(VectorsBuilder::new).collect(),
            last_failed: None,
            attempt: 1,
            tokens: Vec::with_capacity(TOKENS_AT_ONCE),
            term_forms: Vec::with_capacity(TOKENS_AT_ONCE),
            hidden: HiddenTerms::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }
}
