//! A long term's *champions*: a copy of its best postings, which mostly answers a search for it alone.
//!
//! ```text
//! f32 offset, f32 least, then a block that carries its lengths and has no places
//! ```
//!
//! Every other row has `(offset + length) / count ≥ least`, in units. That bounds their scores under
//! any parameters, and tightly near the usual `b` and the segment's average length.

use crate::store::Bytes;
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

    /// Gives the bytes that follow as well.
    pub(super) fn take(bytes: &Bytes) -> Result<(Self, Bytes)> {
        let block =
            bytes.slice(8..bytes.len()).ok_or_else(|| Error::damaged("malformed champions"))?;
        let number = |at: usize| f32::from_le_bytes(bytes.as_chunks().0[at]);
        Ok((Self { offset: number(0), least: number(1) }, block))
    }
}
