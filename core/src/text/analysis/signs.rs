//! The signs that mean something beside words: `#` and `@` before one, and `&` between two.

use icu_properties::props::GeneralCategory;

use super::chars::{Class, Cluster, category};

/// How an ampersand is used.
pub(super) enum Ampersand {
    /// As a word between spaces.
    Word,
    /// Inside a name, as in `R&D`.
    Joint,
}

/// Whether this is the sign of a hashtag or a mention, and not one inside an address.
pub(super) fn starts_word(text: &str, sign: Cluster) -> bool {
    (sign.is('#') || sign.is('@'))
        && sign.next(text).class.is_alphanumeric()
        && before(text, sign).is_none_or(|c| !Class::of(c).is_alphanumeric() && c != '&')
}

/// A token or a spelling without the sign of a hashtag or a mention.
#[inline]
pub(super) fn unsigned(word: &str) -> &str {
    if word.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric) {
        return word;
    }
    let first = Cluster::at(word, 0);
    if (first.is('#') || first.is('@')) && first.end < word.len() {
        &word[first.end..]
    } else {
        word
    }
}

#[inline]
pub(super) fn is_ampersand(token: &str) -> bool {
    matches!(token, "&" | "＆")
}

/// `None` unless the sign says "and", as it does not in `&&`, `&amp;` and `?a=b&c=d`.
pub(super) fn ampersand(text: &str, sign: Cluster) -> Option<Ampersand> {
    if !sign.is('&') {
        return None;
    }
    let (previous, mut next) = (before(text, sign).unwrap_or(' '), sign.next(text));
    if is_space(previous) && is_space(next.base) {
        return Some(Ampersand::Word);
    }
    if !Class::of(previous).is_letter() || !next.class.is_letter() {
        return None;
    }
    while next.class.is_alphanumeric() || next.is('_') {
        next = next.next(text);
    }
    (!next.is('=') && !next.is(';')).then_some(Ampersand::Joint)
}

fn before(text: &str, sign: Cluster) -> Option<char> {
    text[..sign.start].chars().rfind(|&c| Class::of(c) != Class::Extension)
}

fn is_space(c: char) -> bool {
    use GeneralCategory::{Control, LineSeparator, ParagraphSeparator, SpaceSeparator};
    matches!(category(c), Control | SpaceSeparator | LineSeparator | ParagraphSeparator)
}
