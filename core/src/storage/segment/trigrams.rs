//! The terms of a substring field: every three characters in a row, as written, with their positions.
//!
//! ```text
//! 05, the field's number, then each character in UTF-8, or FF for the start or the end of the text
//! ```
//!
//! The last term of a text is its last character and its end, so every character starts a term, and
//! one or two characters are found as the prefix of some. All postings are in text field 0.

pub(super) const FIRST_BYTE: u8 = 0x05;

/// A character, or [`EDGE`].
pub(crate) type Symbol = u32;
/// The start or the end of a text.
pub(crate) const EDGE: Symbol = char::MAX as Symbol + 1;
/// Fills up the last trigram of a text.
const NOTHING: Symbol = EDGE + 1;
const SYMBOL_BITS: u32 = 21;

/// Three symbols, with the first in the highest bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Trigram(u64);

impl Trigram {
    /// A text's trigrams, in order of position.
    pub fn all_of(text: &str) -> impl Iterator<Item = Self> {
        let mut symbols = text.chars().map(Symbol::from).chain([EDGE, NOTHING]);
        let mut last = Self(EDGE.into()).then(symbols.next().unwrap_or(EDGE));
        symbols.map(move |symbol| {
            last = last.then(symbol);
            last
        })
    }

    #[inline]
    fn then(self, symbol: Symbol) -> Self {
        Self((self.0 << SYMBOL_BITS | u64::from(symbol)) & !(u64::MAX << (3 * SYMBOL_BITS)))
    }

    pub fn term(self, field: u8) -> Vec<u8> {
        let mut term = start(field);
        for place in [2, 1, 0] {
            let symbol = self.0 >> (place * SYMBOL_BITS) & !(u64::MAX << SYMBOL_BITS);
            push(&mut term, symbol as Symbol);
        }
        term
    }
}

/// What all the terms of a field start with.
pub(crate) fn start(field: u8) -> Vec<u8> {
    let mut term = Vec::with_capacity(2 + 3 * char::MAX_LEN_UTF8);
    term.extend([FIRST_BYTE, field]);
    term
}

pub(crate) fn push(term: &mut Vec<u8>, symbol: Symbol) {
    match char::from_u32(symbol) {
        Some(character) => term.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        None if symbol == EDGE => term.push(0xFF),
        None => {}
    }
}

/// The term of the rows in which a host's `LIKE` may see other characters than the trigrams have.
pub(crate) fn differs_from_host(field: u8) -> Vec<u8> {
    start(field)
}
