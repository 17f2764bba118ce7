//! Every record that an index stores. Their behaviour is in the modules that use them.
//!
//! They are stored with bincode, by position: to add, remove, reorder or retype a field or a variant
//! is to change the format, and to rename one is not. Before such a change, copy the released shape
//! to the folder of its format, as [`format1`](super::format1) does, with a conversion.
//!
//! Two plain types of lower layers are stored inside them, [`Key`] and [`KeyRange`]. The definition
//! is JSON in the host's DDL, and the layouts within files are in `segment`. The state of a
//! pending merge is no part of the format: it has a version of its own.

use std::cell::Cell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Key;
use crate::host::KeyRange;
use crate::text::analysis::Rules;

/// The one mutable record of an index: which files make it up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The rules that built the index, and by which it is searched and added to. The header has them.
    #[serde(skip)]
    pub rules: Rules,
    pub layout: StoredLayout,
    pub segments: Vec<StoredSegment>,
    pub merges: Vec<PendingMerge>,
    /// Chunks that nothing names any more, which upkeep deletes a few at a time.
    pub garbage: Vec<Range<i64>>,
    /// The rows that have yet to be read for the first time.
    pub backfill: Option<Backfill>,
    pub journal: Journal,
}

/// The [`Layout`](crate::schema::layout::Layout) by which the segments were built.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredLayout {
    /// Its name, so that languages can be added anywhere in their list.
    pub language: String,
    pub is_minimal: bool,
    pub units: Vec<u32>,
    pub value_fields: usize,
    pub dimensions: Vec<usize>,
    pub tenant: Option<usize>,
}

/// A segment, as the manifest lists it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredSegment {
    pub meta: SegmentMeta,
    pub deletions: Deletions,
    /// Whether it was built from a part of a backlog, and so waits to be merged while one lasts.
    pub is_bulk: bool,
}

/// A merge that a later step will resume.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PendingMerge {
    /// The version of `state`. A release that writes another starts the merge over.
    pub version: u32,
    /// The ids of the segments that it merges.
    pub inputs: Vec<u64>,
    /// A record that only the merge reads.
    pub state: File,
    /// What it has written so far.
    pub files: Vec<File>,
}

/// The rows that an index built `"later"` has yet to read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Backfill {
    /// [`Source::key_order`](crate::host::Source::key_order) when the ranges were cut.
    pub order: String,
    /// Each is one worker's share at a time. The last reaches the end of the table, until read.
    pub(crate) parts: Vec<Part>,
    pub last_part: u64,
    pub rows_read: u64,
    pub rows_counted: u64,
    /// What has yet to be counted.
    pub uncounted: Option<KeyRange>,
}

/// One worker's share of a backfill.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub id: u64,
    pub range: KeyRange,
}

/// The keys that recent edits brought up to date.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Differs after each rebuild, which makes all earlier work void.
    pub epoch: u64,
    /// Counts the edits that brought keys up to date.
    pub turn: u64,
    /// The keys of the last few of them, oldest first.
    pub records: Vec<File>,
}

/// What the queue holds in the place of a [`Batch`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BatchEntry {
    /// Batches are applied in this order.
    pub turn: u64,
    pub record: File,
    /// The versions of the format and of the text rules, as in a manifest's header.
    pub versions: [u32; 2],
}

/// Segments that a large write built without the upkeep lock, for the next flush to adopt.
/// `upkeep/hand_over.rs` says why applying batches in order is right.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// The keys that it covers, deleted ones too, in order.
    pub keys: Vec<Key>,
    pub segments: Vec<SegmentMeta>,
}

/// A segment's deleted rows, as the manifest stores them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deletions {
    /// How many rows are deleted: those of `runs` and `recent` together.
    pub rows: u32,
    /// The sum of each text field's lengths over these rows; empty if there are none.
    pub lengths: Vec<u64>,
    /// Each run's number of rows and its file, largest first. The file is a record of the gaps
    /// between the run's ascending rows.
    pub runs: Vec<(u32, File)>,
    /// The rows that are in no run yet, in the order of their deletion.
    pub recent: Vec<u32>,
}

/// All that is needed to read a segment. The manifest stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SegmentMeta {
    /// The segment's three files. The id of the main one is the segment's.
    pub files: Files<File>,
    /// Where its structures lie in those files.
    pub parts: Parts,
}

/// A segment's files, or their writers. Postings and positions have files of their own, so that
/// each term's are contiguous, and a query without phrases reads no positions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Files<T> {
    /// Keys, per-row columns, dictionaries and vectors.
    pub main: T,
    /// Each term's blocks, champions and directory, and each value's rows.
    pub postings: T,
    /// Each block's places.
    pub positions: T,
}

/// A segment's statistics, and where each of its structures lies: in the main file, unless stated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parts {
    /// The number of rows, including those deleted since.
    pub rows: u32,
    /// Maps between rows and their keys.
    pub keys: Keys,
    /// Columns with one value for each row: the hash of its content, its length in units, and then
    /// its length in each text field. See `HASH_COLUMN` and the constants after it. An index of
    /// tenants has two more, which `segment/keys.rs` describes.
    pub columns: Vec<Column>,
    /// For each text field, the sum of its lengths over all rows.
    pub total_lengths: Vec<u64>,
    /// The [term dictionary](super::segment::terms).
    pub terms: Tree,
    /// The [word dictionary](super::segment::words).
    pub words: Tree,
    /// One for each value field, in the order of the definition.
    pub values: Vec<ValuesMeta>,
    /// One for each vector field, in the order of the definition.
    pub vectors: Vec<VectorsMeta>,
    /// Whether the bounds of its [completions](super::segment::values::Start) count the rows of the whole index,
    /// and not only those of this segment.
    pub is_counted: bool,
    /// Whether any term is one of `terms::failure`.
    pub has_failures: bool,
    /// Whether its dictionaries and blocks are those of a minimal index.
    pub is_minimal: bool,
}

/// How a segment stores its keys.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Keys {
    /// The key with the ordinal `n` is `first + n + skipped[n]`, so keys without gaps take no space.
    Integers {
        /// The least key.
        first: i64,
        /// The greatest key.
        last: i64,
        /// For each key, how many integers between `first` and it are not keys of the segment.
        skipped: Column,
    },
    /// A tree of the encoded keys, with empty payloads.
    Any(Tree),
}

/// Where the structures of a value field lie. The top of `segment/values.rs` gives their layouts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValuesMeta {
    /// The distinct values, in order.
    pub dictionary: Tree,
    /// Each value's rows, ascending, one value after another. It is in the postings file.
    pub rows: Column,
    /// The length of `rows`, and of `ordinals`.
    pub entries: u64,
    /// The ordinals of each row's values, ascending, one row after another.
    pub ordinals: Column,
    /// Where each row starts in `ordinals`, and where the last one ends. `None` if every row has
    /// exactly one value.
    pub row_starts: Option<Column>,
    /// The completions: the texts that a prefix is matched against, each leading to a value.
    pub starts: Tree,
    /// Whether the host compares some row's field otherwise than its values here: it is an array,
    /// or text that is not UTF-8.
    pub differs_from_host: bool,
    /// A cache, which is not stored.
    #[serde(skip)]
    pub kinds: Kinds,
}

/// Where the records of a vector field lie in the main file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VectorsMeta {
    /// How many rows have a vector. If none has, only `groups` is an address.
    pub slots: u32,
    /// The address of the groups, which say which rows have a vector.
    pub groups: u64,
    /// The address of the vectors as `f16` numbers.
    pub halves: u64,
    /// The address of the vectors quantised to bytes.
    pub rounded: u64,
    /// The address of the sign sketches.
    pub sketches: u64,
}

/// Identifies an immutable file. The id and the length determine the ids of all its chunks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct File {
    /// Random, and never used again.
    pub id: u64,
    /// The length of the data, without checksums.
    pub bytes: u64,
}

/// Locates a column in a file. Its length is not stored: its owner knows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    /// Where the first value starts.
    pub address: u64,
    /// The bits per value: 0 to 57, or 64. With 0, every value is 0 and nothing is stored.
    pub width: u8,
}

/// Locates a tree in a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tree {
    /// The root node. An empty tree has one with no entries, which is never read.
    pub root: Child,
    /// The number of levels of inner nodes: 0 if the root is a leaf.
    pub height: u8,
}

/// A pointer to a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Child {
    /// Where the node starts in the tree's file.
    pub address: u64,
    /// The node's size in bytes.
    pub length: u32,
    /// How many entries all the leaves of its subtree hold.
    pub entries: u32,
}

/// Where the numbers, the dates and the texts start in a dictionary, once that has been looked up.
#[derive(Debug, Clone, Default)]
pub(crate) struct Kinds(pub [Cell<Option<u32>>; 3]);

/// A cache of what the dictionary determines must not make two segments differ.
impl PartialEq for Kinds {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
