//! What the kernels of several processors share: checked loads and stores, and tables of shuffles.

use bytemuck::{Pod, pod_read_unaligned};

/// The widest value that four bytes hold at any bit offset.
pub const WIDEST: u8 = 25;
/// Likewise in a run that may itself start at any bit.
pub const WIDEST_IN_RUN: u8 = WIDEST - 7;

/// For each byte, the indexes of its set bits.
pub static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1usize << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        at += 1;
    }
    table
};

#[inline(always)]
pub fn load<T: Pod, V: Pod>(values: &[T], at: usize) -> V {
    pod_read_unaligned(bytemuck::cast_slice(&values[at..][..size_of::<V>() / size_of::<T>()]))
}

#[inline(always)]
pub fn store<T: Pod, V: Pod>(values: &mut [T], at: usize, vector: V) {
    let lanes = &mut values[at..][..size_of::<V>() / size_of::<T>()];
    bytemuck::cast_slice_mut(lanes).copy_from_slice(bytemuck::bytes_of(&vector));
}

/// For each width, the bytes that each of eight values takes from its half of the source, and how
/// far it must then be shifted.
pub static UNPACKING: [[[u32; 8]; 2]; WIDEST as usize + 1] = {
    let mut table = [[[0; 8]; 2]; WIDEST as usize + 1];
    let mut at = 0;
    while at < table.len() * 8 {
        let (width, lane) = (at / 8, at % 8);
        let first_byte = lane * width / 8 - lane / 4 * (width / 2);
        table[width][0][lane] = first_byte as u32 * 0x0101_0101 + 0x0302_0100;
        table[width][1][lane] = (lane * width % 8) as u32;
        at += 1;
    }
    table
};
