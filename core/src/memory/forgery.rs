//! Damages a stored index and mends its checksums, so that tests and fuzzers reach the readers
//! behind them.

use std::rc::Rc;

use super::Storage;
use crate::manifest::Manifest;
use crate::store::{CHECKSUM_BYTES, CHUNK_DATA, File, decode};

/// Overwrites bytes at these offsets, which run through the manifest and then each of its files,
/// and wrap around.
///
/// # Panics
/// If `storage` is not sound to begin with.
pub fn forge(storage: &mut Storage, edits: &[(u32, u8)]) {
    let sealed = storage.manifest.take().expect("the index has a manifest");
    let mut manifest = Manifest::unseal(&sealed).expect("the manifest is sound").to_vec();
    let files: Vec<File> = decode::<Manifest>(&manifest).expect("as above").files().collect();
    let total = manifest.len() as u64 + files.iter().map(|file| file.bytes).sum::<u64>();
    for &(offset, byte) in edits {
        let offset = u64::from(offset) % total;
        match offset.checked_sub(manifest.len() as u64) {
            None => manifest[offset as usize] = byte,
            Some(offset) => forge_chunk(storage, &files, offset, byte),
        }
    }
    storage.manifest = Some(Manifest::seal(&manifest));
}

fn forge_chunk(storage: &mut Storage, files: &[File], mut offset: u64, byte: u8) {
    let holds_offset =
        |file: &&File| offset.checked_sub(file.bytes).map(|rest| offset = rest).is_none();
    let file = files.iter().find(holds_offset).expect("the offset is within the total");
    let (number, at) = (offset as usize / CHUNK_DATA, offset as usize % CHUNK_DATA);
    let id = file.chunk_id(number as u32);
    let mut data = storage.chunks[&id].to_vec();
    data.truncate(data.len() - CHECKSUM_BYTES);
    data[at] = byte;
    data.extend(file.checksum(number as u32, &data));
    Rc::make_mut(&mut storage.chunks).insert(id, data.into());
}
