//! The word dictionary: words as written, for prefixes, typing errors and completion.
//!
//! The key is the folded word, then `00` and its spelling if that differs. A word outside the
//! index's default language always has its spelling, after `00` and its language's tag. The payload is the
//! word's term relative to the key, then a u8 field and a varint count of rows for each field
//! that holds the word. Each field is a category of the tree, ranked by that count.

use smallvec::SmallVec;

use crate::common::interner::leading_bytes;
use crate::storage::file::FileWriter;
use crate::storage::file::tree::{Rank, Ranking, Tree, TreeWriter};
use crate::storage::file::varint;
use crate::text::analysis::Word;
use crate::{Error, Result};

/// For each field that holds a word, in order, the number of rows.
pub(crate) type FieldCounts = SmallVec<[(u8, u32); 4]>;

/// Appends the word's key in the dictionary.
pub(crate) fn put_key(out: &mut Vec<u8>, word: &Word) {
    put_key_of(out, word.folded.as_bytes(), word.tag, word.spelling.as_bytes());
}

#[inline]
pub(crate) fn put_key_of(out: &mut Vec<u8>, folded: &[u8], tag: Option<&str>, spelling: &[u8]) {
    out.extend_from_slice(folded);
    if let Some(tag) = tag {
        out.push(0);
        out.extend_from_slice(tag.as_bytes());
    }
    if tag.is_some() || spelling != folded {
        out.push(0);
        out.extend_from_slice(spelling);
    }
}

pub(crate) fn folded(key: &[u8]) -> &[u8] {
    key.split(|&byte| byte == 0).next().unwrap_or(key)
}

pub(crate) fn spelling(key: &[u8]) -> &[u8] {
    key.rsplit(|&byte| byte == 0).next().unwrap_or(key)
}

/// The [tag](Word::tag) of the word's language.
pub(crate) fn tag(key: &[u8]) -> Option<&str> {
    let mut pieces = key.split(|&byte| byte == 0);
    pieces.nth(1).filter(|_| pieces.next().is_some()).and_then(|tag| str::from_utf8(tag).ok())
}

/// The inverse of [`leading_bytes`]: up to the first eight bytes of a word.
pub(crate) fn from_leading_bytes(number: u64) -> Vec<u8> {
    number.to_be_bytes().into_iter().take_while(|&byte| byte != 0).collect()
}

/// A word's rank in one field: more rows are better, and ties go by the start of its spelling.
pub(crate) fn rank(key: &[u8], (field, rows): (u8, u32)) -> Rank {
    Rank { category: field, count: rows.into(), tie: leading_bytes(spelling(key)) }
}

/// Ranks the words of one field by their counts, and gives their ordinals.
pub(crate) struct ByCount;

impl Ranking for ByCount {
    const READS_KEYS: bool = true;

    #[inline]
    fn rank(ordinal: u32, key: &[u8], payload: &[u8], field: u8) -> Option<(Rank, u32)> {
        let count = counts(payload)?.iter().copied().find(|count| count.0 == field)?;
        Some((rank(key, count), ordinal))
    }
}

/// The word's term: the part that it shares with the key, and the rest.
#[inline]
pub(crate) fn term<'a>(key: &'a [u8], mut payload: &'a [u8]) -> Result<[&'a [u8]; 2]> {
    let term = varint::take_relative(&mut payload)
        .and_then(|(shared, own)| Some([key.get(..shared)?, own]));
    term.ok_or_else(|| Error::damaged("a malformed word"))
}

/// Overwrites `term` with the word's term, and returns its counts.
pub(crate) fn parse(key: &[u8], payload: &[u8], term: &mut Vec<u8>) -> Result<FieldCounts> {
    let mut take = || {
        let (shared, own) = varint::take_relative(&mut &*payload)?;
        key.get(..shared)?.clone_into(term);
        term.extend_from_slice(own);
        counts(payload)
    };
    take().ok_or_else(|| Error::damaged("a malformed word"))
}

pub(crate) fn counts(mut payload: &[u8]) -> Option<FieldCounts> {
    varint::take_relative(&mut payload)?;
    let mut counts = FieldCounts::new();
    while let Some(&field) = payload.split_off_first() {
        counts.push((field, varint::take_u32(&mut payload)?));
    }
    Some(counts)
}

/// Adds `rows` to a field's count.
pub(crate) fn add_count(counts: &mut FieldCounts, field: u8, rows: u32) {
    match counts.binary_search_by_key(&field, |count| count.0) {
        Ok(at) => counts[at].1 = counts[at].1.saturating_add(rows),
        Err(at) => counts.insert(at, (field, rows)),
    }
}

/// Takes away the counts of removed rows, and the fields that have none left.
pub(crate) fn subtract(counts: &mut FieldCounts, removed: &FieldCounts) {
    counts.retain(|(field, rows)| {
        *rows = rows
            .saturating_sub(removed.iter().find(|gone| gone.0 == *field).map_or(0, |gone| gone.1));
        *rows > 0
    });
}

/// Writes the word dictionary. Keys must be pushed in ascending order.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct WordWriter {
    tree: TreeWriter,
    #[serde(skip)]
    payload: Vec<u8>,
}

impl WordWriter {
    pub fn push(&mut self, file: &mut FileWriter, key: &[u8], term: &[u8], counts: &[(u8, u32)]) {
        self.payload.clear();
        varint::put_relative(&mut self.payload, key, term);
        let mut ranks = SmallVec::<[Rank; 4]>::new();
        for &(field, rows) in counts {
            ranks.push(rank(key, (field, rows)));
            self.payload.push(field);
            varint::put(&mut self.payload, rows.into());
        }
        self.tree.push(file, key, &self.payload, &ranks);
    }

    /// Adds a key with no payload, as a [minimal](super::minimal) index has.
    pub fn push_key(&mut self, file: &mut FileWriter, key: &[u8]) {
        self.tree.push(file, key, &[], &[]);
    }

    pub fn finish(&mut self, file: &mut FileWriter) -> Tree {
        self.tree.finish(file)
    }
}
