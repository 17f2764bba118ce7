//! A common term's *champion list*: a copy of its best postings, which usually answers a search for
//! that term alone without reading its blocks.
//!
//! ```text
//! f32 offset, f32 least, then a block that carries its lengths and has no places
//! ```
//!
//! Every other row has `(offset + length) / count ≥ least`, in units. That bounds their scores under
//! any parameters, and tightly near the usual `b` and the segment's average length.
//!
//! From text rules 2 on, each form of a common term has such a list too, of the rows that have that
//! form. A word ranks highest as it was typed, and the term's own champions may all be of other forms.
//!
//! Champion lists are described in Manning, Raghavan and Schütze, "Introduction to Information
//! Retrieval" (2008), section 7.1.3. There they give approximate results. Here the cutoff tells
//! when a search must go on to the other postings, so results are exact.

use super::terms::{Location, Term};
use super::{Block, SegmentReader};
use crate::{Error, Result};

/// The bound on the rows that are not champions: each has `(offset + length) / count ≥ least`.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cutoff {
    pub offset: f32,
    pub least: f32,
}

impl Cutoff {
    pub fn put(self, out: &mut Vec<u8>) {
        out.extend([self.offset, self.least].into_iter().flat_map(f32::to_le_bytes));
    }
}

impl<'a> SegmentReader<'a> {
    /// One block with the term's best rows: its champions with their cutoff, or else its only
    /// block. `None` if it has several blocks and no champions. Not for a minimal index.
    pub fn best_block(&self, term: &Term) -> Result<Option<(Block<'a>, Option<Cutoff>)>> {
        let file = self.file(self.meta.files.postings);
        let bytes = match term.location {
            Location::Directory { champions, .. } => {
                let read = |address| {
                    self.champions_at(address).map(|(block, cutoff)| (block, Some(cutoff)))
                };
                return champions.map(read).transpose();
            }
            Location::Block(address) => file.at(address)?,
            Location::Inline(at) => term.inline(at),
        };
        let mut block = Block::new(self, bytes);
        block.parse()?;
        Ok(Some((block, None)))
    }

    /// The best of the rows that have one form of a term, with a cutoff for the others that have it.
    pub fn form_champions(&self, term: &Term, form: usize) -> Result<Option<(Block<'a>, Cutoff)>> {
        term.champions_of(form).map(|address| self.champions_at(address)).transpose()
    }

    fn champions_at(&self, address: u64) -> Result<(Block<'a>, Cutoff)> {
        let bytes = self.file(self.meta.files.postings).at(address)?;
        let postings =
            bytes.slice(8..bytes.len()).ok_or_else(|| Error::damaged("malformed champions"))?;
        let (number, mut block) =
            (|at: usize| f32::from_le_bytes(bytes.as_chunks().0[at]), Block::new(self, postings));
        block.parse()?;
        Ok((block, Cutoff { offset: number(0), least: number(1) }))
    }
}
