//! The fast path: finds plain ASCII words 64 bytes at a time, and stops at anything else.
//!
//! A word is *plain* if it gives exactly one token: it has no parts, apostrophe, decimal point or
//! sign.

use wide::i8x16;

const BLOCK: usize = 64;

/// Visits the words from `at`, which is not inside one, for as long as they are plain. Returns
/// where the general path must go on, which is not inside a word either.
#[inline]
pub(super) fn plain_words(
    text: &[u8],
    mut at: usize,
    mut visit: impl FnMut(usize, usize),
) -> usize {
    while at < text.len() {
        let (word, special) = match text[at..].first_chunk() {
            Some(block) => classify(block),
            None => classify(&padded(&text[at..])),
        };
        let mut starts = word & !(word << 1);
        let before_special = special.wrapping_sub(1) & !special;
        let mut ends = !word & (word << 1) & before_special;
        while ends != 0 {
            visit(at + starts.trailing_zeros() as usize, at + ends.trailing_zeros() as usize);
            starts &= starts - 1;
            ends &= ends - 1;
        }
        // The next block starts with the first word that is left, so nothing carries over.
        let done = (starts | special).trailing_zeros() as usize;
        at += done;
        if special != 0 || done == 0 {
            break;
        }
    }
    at.min(text.len())
}

fn padded(rest: &[u8]) -> [u8; BLOCK] {
    let mut block = [b' '; BLOCK];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// Two masks with a bit for each byte. The first has the letters and digits. The second has the
/// bytes that may keep the word that holds or precedes them from being plain.
#[inline(always)]
fn classify(block: &[u8; BLOCK]) -> (u64, u64) {
    let lanes: [i8x16; 4] = bytemuck::cast(*block);
    let splat = |byte: u8| i8x16::splat(byte.cast_signed());
    let within = |first: u8, last: u8| {
        bits(lanes.map(|lane| lane.simd_gt(splat(first - 1)) & splat(last + 1).simd_gt(lane)))
    };
    let either = |lane: i8x16, [a, b]: [u8; 2]| lane.simd_eq(splat(a)) | lane.simd_eq(splat(b));
    let (lower, upper, digit) = (within(b'a', b'z'), within(b'A', b'Z'), within(b'0', b'9'));
    let not_ascii = bits(lanes);
    let attaching = bits(lanes.map(|lane| either(lane, *b"'`") | either(lane, *b"#+")));
    let leading = bits(lanes.map(|lane| either(lane, *b"#@")));
    let ampersand = bits(lanes.map(|lane| lane.simd_eq(splat(b'&'))));
    let point = bits(lanes.map(|lane| either(lane, *b".,")));

    let letter = lower | upper;
    let word = letter | digit;
    let changes_case = (lower << 1 & upper) | (upper << 2 & upper << 1 & lower);
    let mixes = (letter << 1 & digit) | (digit << 1 & letter);
    // What follows the block may be a digit too.
    let before_digit = (digit | not_ascii) >> 1 | 1 << (BLOCK - 1);
    let in_number = digit << 1 & point & before_digit;
    let signs = (word << 1 & attaching) | (!(word << 1) & leading) | ampersand;
    (word, not_ascii | changes_case | mixes | signs | in_number)
}

/// The top bit of each byte.
#[inline(always)]
fn bits(lanes: [i8x16; 4]) -> u64 {
    lanes.iter().rev().fold(0, |bits, lane| bits << 16 | u64::from(lane.to_bitmask()))
}
