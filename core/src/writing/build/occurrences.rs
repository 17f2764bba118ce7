//! Every term's occurrences while a segment is built, at about three bytes each.
//!
//! Each term appends to a chain of slices of one arena. A zero byte and an address lead to the next
//! slice. An occurrence is a record of two to eight bytes, which takes no branch to write or read:
//!
//! ```text
//! 3 bits  its bytes − 1
//! 2 bits  which of the `SHAPES` it has
//! then    its variant (its form and field), its position, and in the rest the gap in rows
//! ```
//!
//! One that fits no shape is the byte `WIDE`, and varints for those three numbers.
//!
//! Consecutive tokens belong to unrelated terms, so each append would miss the processor's cache
//! twice. Appends are therefore pipelined: `extend` prefetches a term's chain, the next `advance`
//! prefetches the chain's end, and the one after that writes.

use super::FEW_WORDS;
use super::vocabulary::TermForm;
use crate::common::{budget, simd};
use crate::storage::file::varint;
use crate::storage::segment::Place;

const FIRST_SLICE: u32 = 16;
/// Past this size, the arena reserves all that it may need; see [`Occurrences::make_room`].
const LARGE_ARENA: usize = 16 << 20;
const LARGEST_SLICE: u32 = 2048;
/// The zero byte and the `u32` address that end a slice.
const LINK_BYTES: u32 = 5;
/// Each shape is wider than the one before.
const SHAPES: [Shape; 4] =
    [Shape::new(2, 6), Shape::new(3, 8), Shape::new(4, 13), Shape::new(8, 19)];
/// By the logarithm of a variant, and by that of a position: the first shape that it fits, or else
/// the number of shapes.
const FITTING: [[u8; 64]; 2] = {
    let (mut fitting, mut at) = ([[0; 64]; 2], 0);
    while at < 64 * SHAPES.len() {
        let (shape, bit) = (&SHAPES[at / 64], at % 64);
        fitting[0][bit] += (shape.variant_mask >> bit == 0) as u8;
        fitting[1][bit] += (shape.position_mask >> bit == 0) as u8;
        at += 1;
    }
    fitting
};
/// The bits of a record's length and shape.
const HEAD_BITS: u32 = 5;
/// Neither this byte nor a link's can start another record, which is at least two bytes long.
const WIDE: u8 = 8;

/// Where a record has its numbers.
struct Shape {
    variant_mask: u64,
    position_mask: u64,
    position_shift: u32,
    gap_shift: u32,
}

impl Shape {
    const fn new(variant_bits: u32, position_bits: u32) -> Self {
        Self {
            variant_mask: (1 << variant_bits) - 1,
            position_mask: (1 << position_bits) - 1,
            position_shift: HEAD_BITS + variant_bits,
            gap_shift: HEAD_BITS + variant_bits + position_bits,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Occurrence {
    pub row: u32,
    pub field: u8,
    pub place: Place,
}

/// One term's linked slices. Each slice is half as large again as the one before, up to a limit.
#[derive(Debug, Clone, Copy, Default)]
struct Chain {
    /// The address of the first record.
    start: u32,
    /// The address at which the next record goes.
    end: u32,
    last_row: u32,
    /// The bytes left in the last slice.
    room: u16,
    /// The size of the last slice, or 0 if there is none yet.
    slice: u16,
}

#[derive(Default)]
pub(super) struct Occurrences {
    arena: Vec<u8>,
    chains: Vec<Chain>,
    field_bits: u32,
    record: Vec<u8>,
    /// The occurrences, each with its term, that are not yet in a chain.
    pending: Vec<(u32, Occurrence)>,
    /// For this many at the front of `pending`, the end of the chain has been prefetched.
    ready: usize,
    has_made_room: bool,
}

impl Occurrences {
    pub fn new(fields: usize) -> Self {
        let field_bits = fields.next_power_of_two().trailing_zeros();
        let (chains, pending) = (Vec::with_capacity(FEW_WORDS), Vec::with_capacity(FEW_WORDS));
        let arena = Vec::with_capacity(FEW_WORDS * FIRST_SLICE as usize);
        Self { arena, chains, field_bits, pending, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() + size_of_val(&self.chains[..])
    }

    /// The bytes that the arena has allocated, used or not.
    pub fn capacity(&self) -> usize {
        self.arena.capacity()
    }

    /// Once the arena is large, reserves `most` more bytes in one step. Growing by doubling may
    /// copy the arena, and a host's allocator then keeps the old copies, whereas untouched pages
    /// cost nothing. It reserves nothing if address space is scarce.
    pub fn make_room(&mut self, most: usize) {
        if self.arena.len() > LARGE_ARENA
            && !std::mem::replace(&mut self.has_made_room, true)
            && budget::can_spare(most.saturating_mul(12))
        {
            self.arena.reserve_exact(most);
        }
    }

    /// Adds occurrences in one field of a row, given the term, form and position of each. `terms`
    /// is the number of terms so far. Rows must come in ascending order.
    pub fn extend(
        &mut self,
        terms: usize,
        row: u32,
        field: u8,
        term_forms: &[TermForm],
        positions: impl Iterator<Item = u32>,
    ) {
        self.chains.resize(terms, Chain::default());
        self.pending.extend(term_forms.iter().zip(positions).map(|(term_form, position)| {
            simd::prefetch(self.chains.get(term_form.term as usize));
            (
                term_form.term,
                Occurrence { row, field, place: Place { position, form: term_form.form } },
            )
        }));
    }

    /// Moves the pending occurrences one stage through the pipeline. The caller does other work
    /// between calls, while the prefetches complete.
    pub fn advance(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        let (ready, rest) = pending.split_at(self.ready);
        let mut ready = ready.iter();
        // Prefetches and writes alternate, since too many loads at once stall the processor.
        for &(term, _) in rest {
            simd::prefetch(self.arena.get(self.chains[term as usize].end as usize));
            if let Some(&(term, found)) = ready.next() {
                self.push(term, found);
            }
        }
        ready.for_each(|&(term, found)| self.push(term, found));
        pending.drain(..self.ready);
        (self.ready, self.pending) = (pending.len(), pending);
    }

    /// Writes all pending occurrences to their chains. Call it before [`Occurrences::of`].
    pub fn drain_pending(&mut self) {
        while !self.pending.is_empty() {
            self.advance();
        }
    }

    /// Appends one record to a term's chain. Nearly all fit eight bytes, and take a single store.
    #[inline(always)]
    fn push(&mut self, term: u32, Occurrence { row, field, place }: Occurrence) {
        let (chain, position) = (&mut self.chains[term as usize], place.position);
        debug_assert!(row >= chain.last_row, "rows arrive in ascending order");
        let variant = u64::from(place.form) << self.field_bits | u64::from(field);
        let gap = row - std::mem::replace(&mut chain.last_row, row);
        let (position, gap) = (u64::from(position), u64::from(gap));
        let fitting = |which: usize, number: u64| FITTING[which][(number | 1).ilog2() as usize];
        let number = fitting(0, variant).max(fitting(1, position));
        let Some(shape) = SHAPES.get(usize::from(number)) else {
            return self.push_wide(term, variant, position, gap);
        };
        let record = gap << shape.gap_shift
            | position << shape.position_shift
            | variant << HEAD_BITS
            | u64::from(number) << 3;
        let last_byte = (record | 1 << 8).ilog2() / 8;
        let at = chain.reserve(&mut self.arena, last_byte + 1);
        self.arena[at..at + 8].copy_from_slice(&(record | u64::from(last_byte)).to_le_bytes());
    }

    #[cold]
    fn push_wide(&mut self, term: u32, variant: u64, position: u64, gap: u64) {
        self.record.clear();
        self.record.push(WIDE);
        [variant, position, gap]
            .into_iter()
            .for_each(|number| varint::put(&mut self.record, number));
        let at = self.chains[term as usize].reserve(&mut self.arena, self.record.len() as u32);
        self.arena[at..][..self.record.len()].copy_from_slice(&self.record);
    }

    /// A term's occurrences, in the order added.
    pub fn of(&self, term: u32) -> ChainReader<'_> {
        debug_assert!(self.pending.is_empty(), "pending occurrences are drained before a read");
        let chain = self.chains[term as usize];
        let (arena, field_bits) = (&self.arena[..], self.field_bits);
        let left_at_end = arena.len() - chain.end as usize;
        ChainReader { arena, rest: &arena[chain.start as usize..], left_at_end, field_bits, row: 0 }
    }

    /// Prefetches for a loop over `later_terms`: the chain of the term eight steps ahead, and the
    /// first slice of the one four steps ahead.
    pub fn prefetch_upcoming(&self, later_terms: &[u32]) {
        let chain = |ahead| self.chains.get(*later_terms.get(ahead).unwrap_or(&0) as usize);
        simd::prefetch(chain(8usize));
        simd::prefetch(chain(4).and_then(|chain| self.arena.get(chain.start as usize)));
    }
}

/// Iterates over one term's occurrences.
#[derive(Clone)]
pub(super) struct ChainReader<'a> {
    arena: &'a [u8],
    rest: &'a [u8],
    /// The length that `rest` has at the end of the chain.
    left_at_end: usize,
    field_bits: u32,
    row: u32,
}

impl ChainReader<'_> {
    /// Fills the front of `batch` with the next occurrences, and returns their number.
    #[inline(never)]
    pub fn read(&mut self, batch: &mut [Occurrence]) -> usize {
        // A copy can stay in registers.
        let (mut own, mut count) = (self.clone(), 0);
        while let Some(slot) = batch.get_mut(count)
            && let Some(found) = own.next()
        {
            (*slot, count) = (found, count + 1);
        }
        *self = own;
        count
    }

    /// Visits each row, with an address for [`ChainReader::row_at`].
    #[inline]
    pub fn for_each_row(mut self, mut visit: impl FnMut(u32, u32)) {
        let mut last_row = None;
        while let (left, Some(found)) = (self.rest.len(), self.next()) {
            if last_row.replace(found.row) != Some(found.row) {
                visit(found.row, (self.arena.len() - left) as u32);
            }
        }
    }

    /// Visits the fields and places of the row at an address.
    #[inline]
    pub fn row_at(&self, address: u32, mut visit: impl FnMut(u8, Place)) {
        let (chain, mut row) = (Self { rest: &self.arena[address as usize..], ..*self }, None);
        for found in chain {
            if *row.get_or_insert(found.row) != found.row {
                break;
            }
            visit(found.field, found.place);
        }
    }
}

impl Iterator for ChainReader<'_> {
    type Item = Occurrence;

    #[inline(always)]
    fn next(&mut self) -> Option<Occurrence> {
        if self.rest.len() == self.left_at_end {
            return None;
        }
        let mut word = u64::from_le_bytes(*self.rest.first_chunk()?);
        if word as u8 == 0 {
            self.rest = &self.arena[(word >> 8) as u32 as usize..];
            [64, 128, 192].into_iter().for_each(|ahead| simd::prefetch(self.rest.get(ahead)));
            word = u64::from_le_bytes(*self.rest.first_chunk()?);
        }
        let ([variant, position, gap], length) =
            if word as u8 == WIDE { decode_wide(self.rest)? } else { decode(word) };
        self.rest = &self.rest[length..];
        self.row += gap as u32;
        let field = (variant & !(u64::MAX << self.field_bits)) as u8;
        let form = (variant >> self.field_bits) as u32;
        Some(Occurrence { row: self.row, field, place: Place { position: position as u32, form } })
    }
}

impl Chain {
    /// Allocates `length` bytes at the end of the chain, and returns their address. There is always
    /// room for a link after them, and for an eight-byte store at that address.
    #[inline]
    fn reserve(&mut self, arena: &mut Vec<u8>, length: u32) -> usize {
        if u32::from(self.room) < (length + LINK_BYTES).max(8) {
            self.grow(arena, length);
        }
        self.room -= length as u16;
        self.end += length;
        (self.end - length) as usize
    }

    #[inline(never)]
    fn grow(&mut self, arena: &mut Vec<u8>, length: u32) {
        let size = (u32::from(self.slice) * 3 / 2)
            .clamp(FIRST_SLICE, LARGEST_SLICE)
            .max(length + LINK_BYTES);
        let next = arena.len() as u32;
        arena.resize((next + size) as usize, 0);
        match self.slice {
            0 => self.start = next,
            _ => arena[self.end as usize + 1..][..4].copy_from_slice(&next.to_le_bytes()),
        }
        (self.end, self.room, self.slice) = (next, size as u16, size as u16);
    }
}

/// The numbers of the record that `word` starts with, and its length.
#[inline(always)]
fn decode(word: u64) -> ([u64; 3], usize) {
    let (last_byte, shape) = (word & 7, &SHAPES[(word >> 3 & 3) as usize]);
    let record = word & u64::MAX >> (56 - 8 * last_byte);
    let variant = record >> HEAD_BITS & shape.variant_mask;
    let position = record >> shape.position_shift & shape.position_mask;
    ([variant, position, record >> shape.gap_shift], last_byte as usize + 1)
}

#[cold]
fn decode_wide(bytes: &[u8]) -> Option<([u64; 3], usize)> {
    let rest = &mut &bytes[1..];
    let numbers = [varint::take(rest)?, varint::take(rest)?, varint::take(rest)?];
    Some((numbers, bytes.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occurrences_of_any_size_come_back_in_order() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut any = |bits: u32| random.u32(..) >> (32 - random.u32(1..=bits));
        let (mut occurrences, mut row, mut pushed) = (Occurrences::new(5), 0, Vec::new());
        for _ in 0..5000 {
            row += any(if pushed.len() < 40 { 28 } else { 12 });
            let (term_form, field, position) =
                (TermForm { term: any(3), form: any(20) }, any(2) as u8, any(26));
            occurrences.extend(8, row, field, &[term_form], [position].into_iter());
            pushed.push((term_form.term, (row, field, Place { position, form: term_form.form })));
            if position % 3 == 0 {
                occurrences.advance();
            }
        }
        occurrences.drain_pending();
        for term in 0..8 {
            let expected = pushed.iter().filter(|entry| entry.0 == term).map(|entry| entry.1);
            assert!(
                occurrences
                    .of(term)
                    .map(|found| (found.row, found.field, found.place))
                    .eq(expected)
            );
        }
    }
}
