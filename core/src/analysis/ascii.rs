//! The fast path: finds plain ASCII words 64 bytes at a time, and stops at anything else.

const BLOCK: usize = 64;
/// A block with the two bytes before it and the one after.
type Window = [u8; BLOCK + 3];

/// Visits the words from `at`, which is not inside one, for as long as they are plain. Returns
/// where the general path must go on, which is not inside a word either.
#[inline]
pub(super) fn plain_words(
    text: &[u8],
    mut at: usize,
    mut visit: impl FnMut(usize, usize),
) -> usize {
    while at < text.len() {
        let (word, special) = match at.checked_sub(2).and_then(|from| text[from..].first_chunk()) {
            Some(window) => classify(window),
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

fn padded(rest: &[u8]) -> Window {
    let mut window = [b' '; BLOCK + 3];
    let length = rest.len().min(BLOCK + 1);
    window[2..2 + length].copy_from_slice(&rest[..length]);
    window
}

/// A bit for each letter or digit, and a bit for each byte that may give the word that holds or
/// precedes it more than the plain token. Free of branches, so that the compiler vectorises it.
fn classify(window: &Window) -> (u64, u64) {
    let lower = |byte: u8| byte.wrapping_sub(b'a') < 26;
    let upper = |byte: u8| byte.wrapping_sub(b'A') < 26;
    let letter = |byte: u8| lower(byte | 0x20);
    let digit = |byte: u8| byte.wrapping_sub(b'0') < 10;
    let (mut word, mut special) = ([0; BLOCK], [0; BLOCK]);
    for i in 0..BLOCK {
        let (earlier, before, byte, after) =
            (window[i], window[i + 1], window[i + 2], window[i + 3]);
        let changes_case =
            (lower(before) & upper(byte)) | (upper(earlier) & upper(before) & lower(byte));
        let mixes = (letter(before) & digit(byte)) | (digit(before) & letter(byte));
        let may_attach = (letter(before) | digit(before))
            & ((byte == b'\'') | (byte == b'`') | (byte == b'#') | (byte == b'+'));
        let in_number =
            digit(before) & ((byte == b'.') | (byte == b',')) & (digit(after) | (after >= 0x80));
        word[i] = u8::from(letter(byte) | digit(byte));
        special[i] = u8::from((byte >= 0x80) | changes_case | mixes | may_attach | in_number);
    }
    (to_bits(&word), to_bits(&special))
}

/// Packs bytes that are 0 or 1. The product gathers eight of them in its top byte.
fn to_bits(flags: &[u8; BLOCK]) -> u64 {
    flags.as_chunks().0.iter().rev().fold(0, |bits, &eight| {
        bits << 8 | u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}
