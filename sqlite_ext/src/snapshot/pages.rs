//! Which page of a snapshot holds each chunk, so that a browser need not first fetch the interior pages
//! of the chunks' table. Those would double its round trips.
//!
//! It is only a hint: a page that turns out to lack its chunk, as after a `VACUUM`, is passed over.

use serde::{Deserialize, Serialize};

/// The map's name in the table `_state`.
pub const PAGES: &str = "pages";
/// Larger pages have few interior pages above them, and get no map.
pub const PAGE_BYTES: usize = 4096;
/// In SQLite's file format: what a table's leaf starts with, and the most that a cell keeps in it.
const TABLE_LEAF: u8 = 0x0D;
const MOST_LOCAL_BYTES: usize = PAGE_BYTES - 35;

/// For each run of consecutive ids: the first id, and its stretches of consecutive pages. Each of those
/// is its distance from the end of the one before, and its length.
#[derive(Default, Serialize, Deserialize)]
pub struct PageMap(Vec<(i64, Vec<(i64, i64)>)>);

impl PageMap {
    /// `leaves` are pages with their numbers from 0, in order.
    pub fn of(
        leaves: impl Iterator<Item = std::io::Result<(i64, [u8; PAGE_BYTES])>>,
    ) -> std::io::Result<Self> {
        let (mut map, mut next_id, mut next_page) = (Self::default(), None, 0);
        for leaf in leaves {
            let (number, page) = leaf?;
            for (id, _) in cells(&page) {
                if next_id != Some(id) {
                    map.0.push((id, vec![(number, 0)]));
                }
                let (_, stretches) = map.0.last_mut().expect("a run has been started");
                if next_id == Some(id) && next_page != number {
                    stretches.push((number - next_page, 0));
                }
                stretches.last_mut().expect("every run has a stretch").1 += 1;
                (next_id, next_page) = (id.checked_add(1), number + 1);
            }
        }
        Ok(map)
    }

    /// Appends a chunk to `into`, and tells whether it was where the map says.
    #[cfg(target_family = "wasm")]
    pub fn read_chunk(&self, id: i64, into: &mut Vec<u8>) -> inlay_core::Result<bool> {
        let mut page = [0; PAGE_BYTES];
        let Some(number) = self.page_of(id) else { return Ok(false) };
        crate::ffi::read_remote(&mut page, number as f64 * PAGE_BYTES as f64)?;
        let chunk = cells(&page).find(|cell| cell.0 == id);
        Ok(chunk.inspect(|(_, bytes)| into.extend_from_slice(bytes)).is_some())
    }

    #[cfg(target_family = "wasm")]
    fn page_of(&self, id: i64) -> Option<i64> {
        let (first, stretches) = self.0.iter().filter(|run| run.0 <= id).max_by_key(|run| run.0)?;
        let (mut later, mut page) = (id.checked_sub(*first)?, 0i64);
        for &(distance, length) in stretches {
            page = page.checked_add(distance)?.checked_add(later.min(length))?;
            if later < length {
                return Some(page);
            }
            later = later.checked_sub(length)?;
        }
        None
    }
}

/// The rowid of each row that lies wholly in a table's leaf, and the bytes of its columns.
fn cells(page: &[u8; PAGE_BYTES]) -> impl Iterator<Item = (i64, &[u8])> {
    let count = if page[0] == TABLE_LEAF { u16::from_be_bytes([page[3], page[4]]) } else { 0 };
    page[8..].as_chunks().0.iter().take(count.into()).filter_map(|&offset| {
        let mut cell = page.get(u16::from_be_bytes(offset).into()..)?;
        let (length, rowid) = (take_varint(&mut cell)? as usize, take_varint(&mut cell)?);
        let record = cell.get(..length).filter(|_| length <= MOST_LOCAL_BYTES)?;
        Some((rowid as i64, record.get(take_varint(&mut &*record)? as usize..)?))
    })
}

/// SQLite's varints are big-endian, and a ninth byte gives all its bits.
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7F);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}
