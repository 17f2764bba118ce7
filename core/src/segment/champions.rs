//! A long term's *champions*: a copy of its best postings, which mostly answers a search for it alone.
//!
//! ```text
//! f32 offset, f32 least, then a block that carries its lengths and has no places
//! ```
//!
//! Every other row has `(offset + length) / count ≥ least`, in units. That bounds their scores under
//! any parameters, and tightly near the usual `b` and the segment's average length.

use super::terms::{Location, Term};
use super::{Block, SegmentReader};
use crate::{Error, Result};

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
    /// One block with the term's best rows, if it has one: its champions, or else its only block.
    pub fn best_block(&self, term: &Term) -> Result<Option<(Block<'a>, Option<Cutoff>)>> {
        let file = self.file(self.meta.files.postings);
        let (bytes, cutoff) = match term.location {
            Location::Directory { champions: Some(address), .. } => {
                let bytes = file.at(address)?;
                let block = bytes
                    .slice(8..bytes.len())
                    .ok_or_else(|| Error::damaged("malformed champions"))?;
                let number = |at: usize| f32::from_le_bytes(bytes.as_chunks().0[at]);
                (block, Some(Cutoff { offset: number(0), least: number(1) }))
            }
            Location::Directory { .. } => return Ok(None),
            Location::Block(address) => (file.at(address)?, None),
            Location::Inline(at) => (term.inline(at), None),
        };
        let mut block = Block::new(self, bytes);
        block.parse().map(|()| Some((block, cutoff)))
    }
}
