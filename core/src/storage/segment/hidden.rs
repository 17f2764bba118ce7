//! Terms that serve ranking and variants, and that no word gives. Each is a control character and
//! then a text. They have postings and places as other terms do, but no forms, and add to no length.

use crate::schema::Schema;
use crate::text::analysis::Rules;

/// A whole field of up to [`WHOLE_FIELD_WORDS`] words, squashed.
pub(crate) const WHOLE_FIELD: char = '\x02';
/// The term of words that punctuation joins, written as one, at the place of the first.
pub(crate) const JOINED: char = '\x03';
/// A term, at the places where it is only a part of a word.
pub(crate) const PART: char = '\x04';

pub(crate) const WHOLE_FIELD_WORDS: u32 = 16;
/// A field of so few words and more bytes is no name or title.
pub(crate) const MOST_FIELD_BYTES: usize = 1024;
/// Fields that start with the same bytes, and so many, count as equal.
const WHOLE_FIELD_BYTES: usize = 48;

/// Whether an index has these terms.
pub(crate) fn are_kept(schema: &Schema) -> bool {
    schema.analyzer.rules() >= Rules::Two && !schema.layout.is_minimal
}

/// What the term of a whole field keeps of its squashed text.
pub(crate) fn start_of_field(squashed: &str) -> &str {
    &squashed[..squashed.floor_char_boundary(WHOLE_FIELD_BYTES)]
}
