//! Every term's occurrences while a segment is built, at about three bytes each.
//!
//! Each term appends to a chain of slices of one arena. An occurrence is up to three varints: the
//! gap in rows with the low bits of its *variant* (its form and field), the position, and the rest
//! of the variant if it has more. A zero byte and an address lead to the next slice.

use super::vocabulary::Target;
use crate::segment::Place;
use crate::simd;
use crate::store::varint;

const FIRST_SLICE: u32 = 16;
const LARGEST_SLICE: u32 = 2048;
const LINK_BYTES: u32 = 5;
const ESCAPE: u64 = 3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Occurrence {
    pub row: u32,
    pub field: u8,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, Default)]
struct Chain {
    start: u32,
    end: u32,
    last_row: u32,
    room: u16,
    slice: u16,
}

pub(super) struct Occurrences {
    arena: Vec<u8>,
    chains: Vec<Chain>,
    field_bits: u32,
    record: Vec<u8>,
}

impl Occurrences {
    pub fn new(fields: usize) -> Self {
        let field_bits = fields.next_power_of_two().trailing_zeros();
        Self { arena: Vec::new(), chains: Vec::new(), field_bits, record: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() + size_of_val(&self.chains[..])
    }

    /// Adds occurrences in one field of a row, each target with its position. As with tokens, all
    /// the memory is asked for before any is used.
    pub fn extend(
        &mut self,
        terms: usize,
        row: u32,
        field: u8,
        targets: &[Target],
        positions: impl Iterator<Item = u32>,
    ) {
        self.chains.resize(terms, Chain::default());
        targets.iter().for_each(|target| simd::prefetch(self.chains.get(target.term as usize)));
        targets.iter().for_each(|target| {
            simd::prefetch(self.arena.get(self.chains[target.term as usize].end as usize))
        });
        targets
            .iter()
            .zip(positions)
            .for_each(|(&target, position)| self.push(target, row, field, position));
    }

    #[inline]
    fn push(&mut self, target: Target, row: u32, field: u8, position: u32) {
        let chain = &mut self.chains[target.term as usize];
        let variant = u64::from(target.form) << self.field_bits | u64::from(field);
        let head = (u64::from(row - chain.last_row) + 1) << 2 | variant.min(ESCAPE);
        chain.last_row = row;
        if head >= 1 << 28 || position >= 1 << 21 || variant >= 1 << 7 {
            return self.push_wide(target.term, head, position, variant);
        }
        let (mut record, mut length) = short_varint(head as u32);
        let (packed, more) = short_varint(position);
        record |= packed << (8 * length);
        length += more;
        record |= (variant * u64::from(variant >= ESCAPE)) << (8 * length);
        length += u32::from(variant >= ESCAPE);
        let at = chain.reserve(&mut self.arena, length);
        self.arena[at..at + 8].copy_from_slice(&record.to_le_bytes());
    }

    #[cold]
    fn push_wide(&mut self, term: u32, head: u64, position: u32, variant: u64) {
        self.record.clear();
        varint::put(&mut self.record, head);
        varint::put(&mut self.record, position.into());
        if variant >= ESCAPE {
            varint::put(&mut self.record, variant);
        }
        let at = self.chains[term as usize].reserve(&mut self.arena, self.record.len() as u32);
        self.arena[at..][..self.record.len()].copy_from_slice(&self.record);
    }

    /// A term's occurrences, in the order pushed.
    pub fn of(&self, term: u32) -> impl Iterator<Item = Occurrence> {
        let chain = self.chains[term as usize];
        let (mut rest, mut row) = (&self.arena[chain.start as usize..], 0);
        let left_at_end = self.arena.len() - chain.end as usize;
        std::iter::from_fn(move || {
            if rest.len() == left_at_end {
                return None;
            }
            if let [0, link @ ..] = rest {
                rest = &self.arena[u32::from_le_bytes(*link.first_chunk()?) as usize..];
                [64, 128, 192].into_iter().for_each(|ahead| simd::prefetch(rest.get(ahead)));
            }
            let (head, position, variant) =
                take_short(&mut rest).or_else(|| take_wide(&mut rest))?;
            row += (head >> 2) as u32 - 1;
            let field = (variant & !(u64::MAX << self.field_bits)) as u8;
            Some(Occurrence {
                row,
                field,
                place: Place { position, form: (variant >> self.field_bits) as u32 },
            })
        })
    }
}

impl Chain {
    /// Takes `length` bytes, behind which there is room for a link, and for a whole word to be stored.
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

/// The varint of a value under 2^28, and its length, without a branch.
#[inline]
fn short_varint(value: u32) -> (u64, u32) {
    let length = (((value | 1).ilog2() * 37) >> 8) + 1;
    let spread = value & 0x7F
        | (value << 1) & 0x7F00
        | (value << 2) & 0x7F_0000
        | (value << 3) & 0x7F00_0000;
    (u64::from(spread | 0x0080_8080 >> (32 - 8 * length)), length)
}

/// Takes a record that lies within eight bytes. Its varints' lengths follow no pattern, so this
/// has no branch on them.
#[inline]
fn take_short(rest: &mut &[u8]) -> Option<(u64, u32, u64)> {
    let word = u64::from_le_bytes(*rest.first_chunk()?);
    let ends = !word & 0x8080_8080_8080_8080;
    let [head_bits, both_bits] =
        [ends, ends & ends.wrapping_sub(1)].map(|ends| ends.trailing_zeros() + 1);
    let field = |from: u32, to: u32| {
        let bytes = word.unbounded_shr(from) & !u64::MAX.unbounded_shl(to - from);
        bytes & 0x7F | bytes >> 1 & 0x3F80 | bytes >> 2 & 0x1F_C000 | bytes >> 3 & 0xFE0_0000
    };
    let (head, escaped) = (field(0, head_bits), word.unbounded_shr(both_bits) & 0xFF);
    let has_escape = head & ESCAPE == ESCAPE;
    if (head_bits > 32)
        | (both_bits - head_bits > 24)
        | (both_bits > 56)
        | (has_escape & (escaped >= 0x80))
    {
        return None;
    }
    *rest = &rest[(both_bits / 8 + u32::from(has_escape)) as usize..];
    Some((
        head,
        field(head_bits, both_bits) as u32,
        std::hint::select_unpredictable(has_escape, escaped, head & ESCAPE),
    ))
}

#[cold]
fn take_wide(rest: &mut &[u8]) -> Option<(u64, u32, u64)> {
    let (head, position) = (varint::take(rest)?, varint::take_u32(rest)?);
    Some((
        head,
        position,
        if head & ESCAPE == ESCAPE { varint::take(rest)? } else { head & ESCAPE },
    ))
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
            let (target, field, position) =
                (Target { term: any(3), form: any(20) }, any(2) as u8, any(26));
            occurrences.extend(8, row, field, &[target], [position].into_iter());
            pushed.push((target.term, (row, field, Place { position, form: target.form })));
        }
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
