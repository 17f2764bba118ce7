//! An entry of the term dictionary.
//!
//! ```text
//! varint  rows that hold the term × 8, plus 4 if it lists forms, plus where its postings are:
//!           0  in one block, at the end of this entry
//!           1  in one block, at a varint address
//!           2  in several: varints for their number (in a minimal index, the directory's bytes), the
//!              first one's address, and the directory's
//!           3  likewise, then how far before the directory its [champions](super::champions) are
//! varint  if it lists forms: their bytes, then each relative to the term
//! varints after a directory's, if each form has champions of its own: how far before it they are
//! ```
//!
//! A form is the key of a word in the [word dictionary](super::words). A term that lists none is
//! its own only form.

use crate::storage::file::{Bytes, varint};
use crate::{Error, Result};

const HAS_FORMS: u64 = 4;

/// The terms of words sort from here on. Those that start with a control character are the index's
/// own, such as failures and trigrams.
pub(crate) const FIRST_WORD: &[u8] = b" ";

/// Terms that no text gives, since words hold no control characters. They mark the rows that could
/// not be indexed in full, so that failures follow their rows through merges and deletions.
pub(crate) mod failure {
    /// Marks a row that is left out whole, as for an unusable key. Such a row does not count in the
    /// statistics.
    pub const UNKEYED: &[u8] = b"\x00";
    /// The start of a term whose rest is an error message.
    pub const MESSAGE: &[u8] = b"\x01";
    /// All other terms sort from here on.
    pub const END: &[u8] = b"\x02";

    /// The term of a row that has failed this many times in a row: [`UNKEYED`], then digits.
    pub fn attempts(count: u32) -> Vec<u8> {
        [UNKEYED, count.to_string().as_bytes()].concat()
    }
}

/// Where a term's postings are. `Inline` holds the block's bytes for a writer, and their offset in
/// the entry for a reader.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Location<Inline> {
    Inline(Inline),
    Block(u64),
    /// `size` is the number of blocks, or in a minimal index the directory's length in bytes.
    Directory {
        size: u32,
        first_address: u64,
        address: u64,
        champions: Option<u64>,
    },
}

/// A parsed entry of the term dictionary. It does not hold the term's text.
#[derive(Debug, Clone)]
pub(crate) struct Term {
    /// The term's document frequency in this segment, deleted rows included.
    pub rows: u32,
    pub(super) payload: Bytes,
    forms: std::ops::Range<usize>,
    /// Where the entry says where its forms' champions are.
    by_form: usize,
    pub(super) location: Location<usize>,
}

impl Term {
    pub fn parse(payload: Bytes) -> Result<Self> {
        Self::take(payload).ok_or_else(|| Error::damaged("a malformed term"))
    }

    fn take(payload: Bytes) -> Option<Self> {
        let rest = &mut &payload[..];
        let head = varint::take(rest)?;
        let form_bytes = if head & HAS_FORMS == 0 { 0 } else { varint::take_u32(rest)? as usize };
        let start = payload.len() - rest.len();
        rest.split_off(..form_bytes)?;
        let location = match head % HAS_FORMS {
            0 => Location::Inline(start + form_bytes),
            1 => Location::Block(varint::take(rest)?),
            kind => {
                let size = varint::take_u32(rest).filter(|&size| size > 0)?;
                let (first_address, address) = (varint::take(rest)?, varint::take(rest)?);
                let champions =
                    if kind == 3 { Some(address.checked_sub(varint::take(rest)?)?) } else { None };
                Location::Directory { size, first_address, address, champions }
            }
        };
        Some(Self {
            rows: (head / 8).try_into().ok()?,
            by_form: payload.len() - rest.len(),
            payload,
            forms: start..start + form_bytes,
            location,
        })
    }

    /// Gives it a copy of its entry, so that it no longer keeps a chunk alive. Returns its size.
    pub fn detach(&mut self) -> usize {
        self.payload = Bytes::pad(self.payload.to_vec());
        self.payload.padded().len()
    }

    /// The block that the entry holds from `at` on.
    pub(super) fn inline(&self, at: usize) -> Bytes {
        self.payload.slice(at..self.payload.len()).unwrap_or_default()
    }

    /// The forms in order of their numbers, each as the prefix that it shares with `term` and the
    /// rest.
    pub fn forms<'t>(&'t self, term: &'t [u8]) -> impl Iterator<Item = [&'t [u8]; 2]> {
        let mut rest = &self.payload[self.forms.clone()];
        let own = rest.is_empty().then_some([term, &[]]);
        own.into_iter().chain(std::iter::from_fn(move || {
            let (shared, own) = varint::take_relative(&mut rest)?;
            Some([term.get(..shared)?, own])
        }))
    }

    /// The address of one form's own champions, if its forms have any.
    pub(super) fn champions_of(&self, form: usize) -> Option<u64> {
        let Location::Directory { address, .. } = self.location else { return None };
        let mut rest = &self.payload[self.by_form..];
        address.checked_sub(std::iter::from_fn(|| varint::take(&mut rest)).nth(form)?)
    }

    /// Writes an entry. `forms` are already relative to the term, and `by_form` has the addresses of
    /// their champions.
    pub fn put(
        out: &mut Vec<u8>,
        rows: u32,
        forms: &[u8],
        location: Location<&[u8]>,
        by_form: &[u64],
    ) {
        let kind = match location {
            Location::Inline(_) => 0,
            Location::Block(_) => 1,
            Location::Directory { champions, .. } => 2 + u64::from(champions.is_some()),
        };
        varint::put(out, u64::from(rows) * 8 + if forms.is_empty() { 0 } else { HAS_FORMS } + kind);
        if !forms.is_empty() {
            varint::put(out, forms.len() as u64);
            out.extend_from_slice(forms);
        }
        match location {
            Location::Inline(block) => out.extend_from_slice(block),
            Location::Block(address) => varint::put(out, address),
            Location::Directory { size, first_address, address, champions } => {
                let numbers = [size.into(), first_address, address].into_iter();
                let distances = champions.iter().chain(by_form).map(|at| address - at);
                numbers.chain(distances).for_each(|n| varint::put(out, n));
            }
        }
    }
}

impl super::SegmentReader<'_> {
    /// Looks up the term `text`, and the number of its form `word`. The two come from the word
    /// dictionary, so it is damage if either is missing.
    pub fn term_of_word(&self, text: &[u8], word: &[u8]) -> Result<(Term, u32)> {
        let term = self.term(text)?;
        let is_word = |[shared, own]: [&[u8]; 2]| word.strip_prefix(shared) == Some(own);
        let form = term.as_ref().and_then(|term| term.forms(text).position(is_word));
        term.zip(form.map(|form| form as u32)).ok_or_else(|| Error::damaged("a word has no term"))
    }

    pub fn term(&self, term: &[u8]) -> Result<Option<Term>> {
        self.terms().get(term)?.map(Term::parse).transpose()
    }
}
