//! Immutable files of checksummed chunks, and the general structures laid out in them.
//!
//! A file is a run of bytes cut into chunks of [`CHUNK_DATA`]. Chunk `n` is stored under the id
//! `(file id >> 25 << 24) + n`, followed by its XXH3 hash seeded with `file id + n`. File ids are
//! random, so a cached chunk cannot go stale, even after a rollback.

mod ahead;
mod cache;
pub(crate) mod column;
mod derived;
pub(crate) mod fixed_size;
pub(crate) mod forward_cursor;
mod memory;
mod ranked;
pub(crate) mod tree;
mod tree_writer;
pub(crate) mod varint;
mod writer;

use std::ops::Range;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use cache::Cache;
pub(crate) use cache::{ReadGuard, Reader};
pub(crate) use derived::DerivedKey;
pub(crate) use memory::MemoryChunks;
pub(crate) use writer::FileWriter;

use crate::common::remote::IS_REMOTE;
use crate::common::simd::PADDING;
use crate::common::{budget, simd};
use crate::host::CHUNK_BYTES;
use crate::host::{ChunkReader, ChunkWriter};
pub(crate) use crate::storage::records::File;
use crate::{Error, Result};

pub(crate) const CHECKSUM_BYTES: usize = 8;
pub(crate) const CHUNK_DATA: usize = CHUNK_BYTES - CHECKSUM_BYTES;
const CHUNK_NUMBER_BITS: u32 = 24;
/// A span that crosses chunks is copied into one piece and cached under this number plus that of
/// its first chunk. No real chunk has so high a number.
const JOINED: u32 = 1 << CHUNK_NUMBER_BITS;

impl File {
    pub fn chunks(&self) -> u32 {
        self.bytes.div_ceil(CHUNK_DATA as u64) as u32
    }

    /// The bytes that the host stores for this file, checksums included.
    pub fn stored_bytes(&self) -> u64 {
        self.bytes + u64::from(self.chunks()) * CHECKSUM_BYTES as u64
    }

    /// The ids under which the host stores the chunks. They are consecutive.
    pub fn chunk_ids(&self) -> Range<i64> {
        self.chunk_id(0)..self.chunk_id(self.chunks())
    }

    pub fn chunk_id(&self, number: u32) -> i64 {
        (self.id >> (CHUNK_NUMBER_BITS + 1) << CHUNK_NUMBER_BITS | u64::from(number)) as i64
    }

    pub fn checksum(&self, number: u32, data: &[u8]) -> [u8; CHECKSUM_BYTES] {
        xxh3_64_with_seed(data, self.id.wrapping_add(number.into())).to_le_bytes()
    }
}

/// A slice of a cached chunk, cheap to clone. It keeps the chunk alive even after eviction, and is
/// always followed by [`PADDING`] readable bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Bytes {
    padded: Rc<[u8]>,
    start: usize,
    end: usize,
}

impl Bytes {
    /// The part at `range` of these bytes, if they hold it.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        let (start, end) = (self.start + range.start, self.start + range.end);
        Some(Self { padded: self.padded.clone(), start, end })
    }

    /// These bytes and at least [`PADDING`] more.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.padded[self.start..]
    }

    /// The offset of the file address `address` in this chunk, or `None` if it lies in another.
    /// `own` is the file address at which these bytes start.
    #[inline]
    fn offset_of(&self, address: u64, own: u64) -> Option<usize> {
        let offset = address.wrapping_sub(own).wrapping_add(self.start as u64);
        (offset < self.end as u64).then_some(offset as usize)
    }

    /// Wraps bytes that come from no chunk. It copies them.
    pub fn pad(mut bytes: Vec<u8>) -> Self {
        let end = bytes.len();
        bytes.resize(end + PADDING, 0);
        Self { padded: bytes.into(), start: 0, end }
    }
}

impl std::ops::Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.padded[self.start..self.end]
    }
}

/// Reads one file through the cache. A chunk's checksum is verified once, when it is loaded. An
/// *address* is an offset in the file's data.
#[derive(Clone, Copy)]
pub(crate) struct FileReader<'a> {
    pub file: File,
    pub chunks: &'a dyn ChunkReader,
    pub cache: &'a Cache,
}

impl FileReader<'_> {
    /// The bytes from `address` to the end of its chunk.
    #[inline]
    pub fn at(&self, address: u64) -> Result<Bytes> {
        let (number, start) = (address / CHUNK_DATA as u64, (address % CHUNK_DATA as u64) as usize);
        if address >= self.file.bytes {
            return Err(Error::damaged("an address is past the end of its file"));
        }
        let padded = match self.cache.get(self.file.id, number as u32) {
            Some(padded) => padded,
            None => self.load(number as u32)?,
        };
        let end = padded.len() - PADDING;
        Ok(Bytes { padded, start: start.min(end), end })
    }

    /// Repoints `bytes`, which start at the address `previous`, to `address`. Within one chunk this
    /// saves the cache lookup of [`FileReader::at`].
    #[inline]
    pub fn move_to(&self, address: u64, previous: u64, bytes: &mut Bytes) -> Result<()> {
        match bytes.offset_of(address, previous) {
            Some(start) => bytes.start = start,
            None => *bytes = self.at(address)?,
        }
        Ok(())
    }

    /// Like [`FileReader::move_to`], for a sequential reader that keeps its address and bytes in
    /// `current`. On entering a chunk, it prefetches the next one.
    #[inline(always)]
    pub fn follow<'b>(
        &self,
        address: u64,
        current: &'b mut Option<(u64, Bytes)>,
    ) -> Result<&'b Bytes> {
        let (previous, bytes) = match current {
            Some(current) => current,
            none => none.insert((address, self.at(address)?)),
        };
        if bytes.offset_of(address, *previous).is_none() {
            // A reader that moves on mostly needs the next chunk too, and its first touch is slow.
            self.cache.prefetch(self.file.id, (address / CHUNK_DATA as u64 + 1) as u32, 0);
        }
        self.move_to(address, *previous, bytes)?;
        *previous = address;
        Ok(bytes)
    }

    /// Prefetches the bytes at `address` into the processor's cache, if their chunk is already in
    /// memory; a browser asks for the chunk itself. `current` is the caller's address and bytes, which
    /// may save a cache lookup.
    #[inline]
    pub fn prefetch(&self, address: u64, current: Option<(u64, &Bytes)>) {
        if IS_REMOTE {
            // The read that needs these bytes reports any failure.
            return drop(self.at(address));
        }
        match current.and_then(|(own, bytes)| Some((bytes, bytes.offset_of(address, own)?))) {
            Some((bytes, start)) => simd::prefetch_run(&bytes.padded, start),
            None => self.cache.prefetch(
                self.file.id,
                (address / CHUNK_DATA as u64) as u32,
                (address % CHUNK_DATA as u64) as usize,
            ),
        }
    }

    /// Exactly `length` bytes from `address`. A span that crosses chunks is copied into one piece,
    /// which is cached too.
    pub fn span(&self, address: u64, length: usize) -> Result<Bytes> {
        let mut first = self.at(address).inspect_err(|_| self.ask_for(address, length))?;
        if length <= first.len() {
            first.end = first.start + length;
            return Ok(first);
        }
        // Only one span crosses the end of any chunk.
        let number = JOINED + (address / CHUNK_DATA as u64) as u32;
        if let Some(padded) =
            self.cache.get(self.file.id, number).filter(|joined| joined.len() == length + PADDING)
        {
            return Ok(Bytes { padded, start: 0, end: length });
        }
        let room = length.min(self.file.bytes as usize) + PADDING;
        budget::claim(room.saturating_mul(2))?;
        self.ask_for(address, length);
        let mut bytes = Vec::with_capacity(room);
        self.copy(address, length, &mut bytes)?;
        let joined = Bytes::pad(bytes);
        self.cache.insert(self.file.id, number, joined.padded.clone());
        Ok(joined)
    }

    /// Appends exactly `length` bytes from `address`.
    pub fn copy(&self, address: u64, length: usize, into: &mut Vec<u8>) -> Result<()> {
        let mut done = 0;
        while done < length {
            let part = self.at(address.saturating_add(done as u64))?;
            let part = &part[..part.len().min(length - done)];
            into.extend_from_slice(part);
            done += part.len();
        }
        Ok(())
    }

    /// In a browser, asks for all the chunks of a span at once.
    pub fn ask_for(&self, address: u64, length: usize) {
        if IS_REMOTE {
            let end = address.saturating_add(length as u64).min(self.file.bytes);
            let starts = (address - address % CHUNK_DATA as u64..end).step_by(CHUNK_DATA);
            starts.for_each(|start| self.prefetch(start, None));
        }
    }

    #[cold]
    fn load(&self, number: u32) -> Result<Rc<[u8]>> {
        let mut data = Vec::with_capacity(CHUNK_BYTES + PADDING);
        read_chunk(self.chunks, self.file, number, &mut data)?;
        let padded = Bytes::pad(data).padded;
        self.cache.insert(self.file.id, number, padded.clone());
        Ok(padded)
    }
}

/// Appends the data of one chunk to `into`, straight from the host, and checks it.
pub(crate) fn read_chunk(
    chunks: &dyn ChunkReader,
    file: File,
    number: u32,
    into: &mut Vec<u8>,
) -> Result<()> {
    let (id, start) = (file.chunk_id(number), into.len());
    if !chunks.read_chunk(id, into)? {
        return Err(Error::Damaged(format!("chunk {id} is missing")));
    }
    let expected = (file.bytes - u64::from(number) * CHUNK_DATA as u64).min(CHUNK_DATA as u64);
    match into[start..].split_last_chunk() {
        Some((data, sum))
            if data.len() as u64 == expected && *sum == file.checksum(number, data) =>
        {
            into.truncate(into.len() - CHECKSUM_BYTES);
            Ok(())
        }
        _ => Err(Error::Damaged(format!("chunk {id} fails its checksum"))),
    }
}

/// Stores metadata as a file of its own.
pub(crate) fn write_record(chunks: &dyn ChunkWriter, record: &impl Serialize) -> Result<File> {
    let mut writer = FileWriter::new()?;
    writer.append(&encode(record)?);
    writer.finish(chunks)
}

/// Reads a file that [`write_record`] wrote, bypassing the cache.
pub(crate) fn read_record<T: DeserializeOwned>(chunks: &dyn ChunkReader, file: File) -> Result<T> {
    let mut bytes = Vec::new();
    for number in 0..file.chunks() {
        read_chunk(chunks, file, number, &mut bytes)?;
        budget::check()?;
    }
    // A list of small keys takes a few times its stored bytes.
    budget::claim(bytes.len().saturating_mul(8))?;
    decode(&bytes)
}

/// Serialises with bincode, which stores fields and variants by position. Reordering or retyping
/// those of a stored type changes the format; renaming them does not.
pub(crate) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(record, bincode::config::standard())
        .map_err(|error| Error::Damaged(format!("metadata cannot be written: {error}")))
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    bincode::serde::borrow_decode_from_slice(bytes, bincode::config::standard())
        .map(|(record, _)| record)
        .map_err(|error| Error::Damaged(format!("metadata cannot be read: {error}")))
}
