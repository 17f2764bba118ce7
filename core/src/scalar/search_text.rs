//! What a completion's prefix is compared with: a value's text from each of its first words on.

use crate::analysis::{Analyzer, Language, fold};

const WORDS: u32 = 8;
/// The bytes stored of each start. A longer prefix is checked against the value itself.
pub(crate) const STORED_BYTES: usize = 48;

/// Folds text, and turns each run of spaces and control characters into one space.
pub(crate) fn normalize(text: &str) -> String {
    let mut normal = String::with_capacity(text.len() + 1);
    for c in fold(text).chars() {
        if !c.is_whitespace() && !c.is_control() {
            normal.push(c);
        } else if !normal.is_empty() && !normal.ends_with(' ') {
            normal.push(' ');
        }
    }
    normal
}

/// The normal text from the value's start and from each of its first words, cut to `most` bytes.
/// Each ends in a space, so that `colin ` still finds `Colin`.
pub(crate) fn starts(value: &str, most: usize) -> Vec<String> {
    let mut normal = normalize(value);
    if !normal.ends_with(' ') {
        normal.push(' ');
    }
    let (mut offsets, mut words) = (vec![0], 0);
    Analyzer::new(Language::None).tokenize(&normal, |token| {
        if token.ordinal == words && words < WORDS {
            offsets.extend((token.start > 0).then_some(token.start));
            words += 1;
        }
    });
    let cut =
        |&offset: &usize| normal[offset..][..normal[offset..].floor_char_boundary(most)].to_owned();
    offsets.iter().map(cut).collect()
}
