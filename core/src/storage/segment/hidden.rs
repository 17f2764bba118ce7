//! Terms that serve ranking and variants, and that no word gives. Each is a control character and
//! then a text. They have postings and places as other terms do, but no forms, and add to no length.

use xxhash_rust::xxh3::xxh3_64;

use super::trigrams;
use crate::schema::Schema;
use crate::text::analysis::Rules;

/// A whole field that is [short](is_short_field), squashed.
pub(crate) const WHOLE_FIELD: char = '\x02';
/// The term of words that punctuation joins, written as one, at the place of the first. If
/// stemming changes it, it is there unstemmed too, for prefixes and typing errors.
pub(crate) const JOINED: char = '\x03';
/// A term, at the places where it is only a part of a word.
pub(crate) const PART: char = '\x04';
/// The tag of a row's language, in an index that has a column of them. Minimal indexes have it too.
pub(crate) const LANGUAGE: char = '\x07';
/// The term of a possible compound, backwards, so that it is found by its end. It only leads to that
/// term, and its entry is empty.
pub(crate) const REVERSED: char = '\x08';

const WHOLE_FIELD_WORDS: usize = 16;
/// A field of so few words and more bytes is no name or title.
pub(crate) const MOST_FIELD_BYTES: usize = 1024;
/// The term of a longer field ends in a hash.
const WHOLE_FIELD_BYTES: usize = 48;

/// Whether an index has these terms.
pub(crate) fn are_kept(schema: &Schema) -> bool {
    schema.analyzer.rules() >= Rules::Two && !schema.layout.is_minimal
}

/// Whether a field with this text and so many words has a [`WHOLE_FIELD`] term.
pub(crate) fn is_short_field(text: &str, words: usize) -> bool {
    (1..=WHOLE_FIELD_WORDS).contains(&words) && text.len() <= MOST_FIELD_BYTES
}

/// What the term of a whole field keeps of its squashed text.
pub(crate) fn of_field(squashed: &str) -> String {
    let mut kept = squashed.to_owned();
    shorten_field(&mut kept, 0);
    kept
}

/// Replaces the squashed text of a field, which is `text` from `start` on, with what its term keeps.
pub(crate) fn shorten_field(text: &mut String, start: usize) {
    if text.len() - start > WHOLE_FIELD_BYTES {
        let hash = xxh3_64(&text.as_bytes()[start..]) as u32;
        text.truncate(text.floor_char_boundary(start + WHOLE_FIELD_BYTES));
        text.push(' ');
        text.extend((0..8).rev().filter_map(|at| char::from_digit(hash >> (4 * at) & 15, 16)));
    }
}

/// The length of the field that has this [`WHOLE_FIELD`] term, as far as the term keeps it.
pub(crate) fn field_bytes(term: &[u8]) -> usize {
    term.len().saturating_sub(1).clamp(1, WHOLE_FIELD_BYTES)
}

pub(crate) fn of_language(tag: &str) -> String {
    String::from(LANGUAGE) + tag
}

/// The [`REVERSED`] key of a term. That of a term's end is the start of it.
pub(crate) fn reversed(term: &str) -> String {
    std::iter::once(REVERSED).chain(term.chars().rev()).collect()
}

/// Whether a term only ever selects rows or places, and so needs no lengths or champions.
pub(crate) fn is_unscored(term: &[u8]) -> bool {
    let kinds = [PART as u8, LANGUAGE as u8, trigrams::FIRST_BYTE];
    term.first().is_some_and(|kind| kinds.contains(kind))
}

#[inline]
pub(crate) fn is_reversed(key: &[u8]) -> bool {
    key.first() == Some(&(REVERSED as u8))
}

/// The term that a [`REVERSED`] key leads to. The terms of compounds are in ASCII.
pub(crate) fn unreversed(key: &[u8]) -> Vec<u8> {
    key.iter().skip(1).rev().copied().collect()
}

/// The term for the places where another is only a part of a word.
pub(crate) fn of_part(term: &[u8]) -> Vec<u8> {
    [&[PART as u8], term].concat()
}
