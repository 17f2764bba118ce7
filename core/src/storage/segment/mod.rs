//! A segment: an immutable index of some rows, which are numbered from 0 in key order, or in an index
//! of tenants by tenant and then by key. A row's number is what Lucene calls a doc id. `docs/format.md` has the whole picture, and each file here
//! starts with the layout that it reads.
//!
//! Counts and lengths are often in *units*: each field's count or length times the field's weight,
//! as a small whole number ([`crate::schema::layout`]), summed over the text fields.

mod block;
pub(crate) mod champions;
mod deletions;
mod directory;
pub(crate) mod hidden;
pub(crate) mod interpolative;
pub(crate) mod keys;
pub(crate) mod minimal;
pub(crate) mod path_column;
mod places;
mod postings;
mod probe;
mod row_range;
pub(crate) mod terms;
pub(crate) mod trigrams;
pub(crate) mod value_dictionary;
pub(crate) mod value_ranges;
pub(crate) mod values;
pub(crate) mod vectors;
pub(crate) mod words;

use std::cell::RefCell;
use std::rc::Rc;

pub(crate) use block::Block;
pub(crate) use deletions::{Deletions, Others, Removed};
pub(crate) use directory::{BlockSummary, IMPACTS_PER_BLOCK, Impacts, LastRows};
use hashbrown::HashMap;
pub(crate) use places::Place;
pub(crate) use postings::Postings;
pub(crate) use row_range::RowRange;
use value_ranges::ValueRange;

use crate::host::{ChunkReader, ChunkWriter};
use crate::schema::definition::ValueField;
use crate::storage::file::column::{Column, ColumnReader};
use crate::storage::file::tree::{Tree, TreeReader};
use crate::storage::file::{Cache, File, FileReader, FileWriter, MemoryChunks};
pub(crate) use crate::storage::records::{Files, Parts, SegmentMeta};
use crate::{Error, Result};

/// Stored lengths stop here, which keeps them within the signed lanes of SIMD conversions.
pub(crate) const MAX_STORED_LENGTH: u32 = i32::MAX as u32;

/// Indexes into [`Parts::columns`].
pub(crate) const HASH_COLUMN: usize = 0;
pub(crate) const LENGTH_COLUMN: usize = 1;
pub(crate) const FIRST_FIELD_COLUMN: usize = 2;

impl Files<File> {
    pub fn all(&self) -> [File; 3] {
        [self.main, self.postings, self.positions]
    }
}

impl Files<FileWriter> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            main: FileWriter::new()?,
            postings: FileWriter::new()?,
            positions: FileWriter::new()?,
        })
    }

    pub fn stored(&self) -> [File; 3] {
        [&self.main, &self.postings, &self.positions].map(FileWriter::stored)
    }

    #[inline]
    pub fn spill(&mut self, chunks: &dyn ChunkWriter) -> Result<()> {
        self.main.spill(chunks)?;
        self.postings.spill(chunks)?;
        self.positions.spill(chunks)
    }

    pub fn finish(&mut self, chunks: &dyn ChunkWriter) -> Result<Files<File>> {
        Ok(Files {
            main: self.main.finish(chunks)?,
            postings: self.postings.finish(chunks)?,
            positions: self.positions.finish(chunks)?,
        })
    }
}

impl SegmentMeta {
    pub fn id(&self) -> u64 {
        self.files.main.id
    }

    pub fn bytes(&self) -> u64 {
        self.files.all().iter().map(File::stored_bytes).sum()
    }

    /// Refuses metadata that does not fit the index, so that readers can index into it.
    pub fn check(&self, layout: &crate::schema::layout::Layout) -> Result<()> {
        let fields = layout.units.len();
        // Every row has a hash, which bounds what a damaged count could make us allocate.
        let fits = self.parts.total_lengths.len() == fields
            && self.parts.is_minimal == layout.is_minimal
            && self.parts.values.len() == layout.value_fields
            && self
                .parts
                .values
                .iter()
                .all(|values| u64::from(values.dictionary.len()) <= self.files.main.bytes)
            && self.parts.vectors.len() == layout.dimensions.len()
            && self.parts.columns.len()
                == FIRST_FIELD_COLUMN + fields + 2 * usize::from(layout.tenant.is_some())
            && u64::from(self.parts.rows) <= self.files.main.bytes;
        if fits { Ok(()) } else { Err(Error::damaged("a segment does not fit the definition")) }
    }
}

/// A segment as one connection holds it. Dropping it evicts its chunks from the cache.
pub(crate) struct Segment {
    pub meta: SegmentMeta,
    /// Its chunks, if it belongs to the overlay and so is not stored in the database.
    pub memory: Option<MemoryChunks>,
    cache: Rc<Cache>,
    /// By value field, for those that have been asked for.
    value_ranges: RefCell<HashMap<ValueField, Rc<[ValueRange]>>>,
}

impl Segment {
    pub fn new(meta: SegmentMeta, memory: Option<MemoryChunks>, cache: &Rc<Cache>) -> Rc<Self> {
        Rc::new(Self { meta, memory, cache: cache.clone(), value_ranges: RefCell::default() })
    }

    pub fn reader<'a>(&'a self, host: &'a dyn ChunkReader) -> SegmentReader<'a> {
        let chunks = self.memory.as_ref().map_or(host, |memory| memory);
        SegmentReader::new(&self.meta, chunks, &self.cache)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.meta.files.all().into_iter().for_each(|file| self.cache.forget(file));
    }
}

/// Opens the structures of a segment. It knows nothing of deletions.
#[derive(Clone, Copy)]
pub(crate) struct SegmentReader<'a> {
    pub meta: &'a SegmentMeta,
    pub chunks: &'a dyn ChunkReader,
    pub cache: &'a Cache,
    /// The rows that matter to the caller. Postings may leave out any others.
    pub range: RowRange,
}

impl<'a> SegmentReader<'a> {
    pub fn new(meta: &'a SegmentMeta, chunks: &'a dyn ChunkReader, cache: &'a Cache) -> Self {
        Self { meta, chunks, cache, range: RowRange::whole(&meta.parts) }
    }

    pub fn rows(&self) -> u32 {
        self.meta.parts.rows
    }

    pub fn file(&self, file: File) -> FileReader<'a> {
        FileReader { file, chunks: self.chunks, cache: self.cache }
    }

    pub fn tree(&self, tree: Tree) -> TreeReader<'a> {
        TreeReader { file: self.file(self.meta.files.main), tree }
    }

    pub fn column(&self, column: Column) -> ColumnReader<'a> {
        ColumnReader::new(self.file(self.meta.files.main), column)
    }

    pub fn row_column(&self, index: usize) -> ColumnReader<'a> {
        self.column(self.meta.parts.columns[index])
    }

    pub fn terms(&self) -> TreeReader<'a> {
        self.tree(self.meta.parts.terms)
    }

    pub fn words(&self) -> TreeReader<'a> {
        self.tree(self.meta.parts.words)
    }

    /// The sum of each text field's lengths over `rows`.
    pub fn lengths_of(&self, rows: &[u32]) -> Result<Vec<u64>> {
        let sum = |field| {
            let mut lengths = self.row_column(FIRST_FIELD_COLUMN + field);
            rows.iter().try_fold(0u64, |sum, &row| Ok(sum.saturating_add(lengths.get(row.into())?)))
        };
        (0..self.meta.parts.total_lengths.len()).map(sum).collect()
    }
}
