//! Which stemmer each language has. They are Snowball's: see Porter, "Snowball: A language for
//! stemming algorithms" (2001).

use std::borrow::Cow;

use rust_stemmers::Algorithm as Older;
use snowball_stemmers_rs::{Algorithm, Stemmer};

use super::{Language, Rules};

/// The stem of a word in lower case.
pub(super) fn stem(language: Language, rules: Rules, word: &str) -> Cow<'_, str> {
    if !rules.stems_before_folding()
        && let Some(stem) = older(language, word)
    {
        return stem;
    }
    let is_kept = language == Language::English && lacks_english_ending(word);
    if is_kept { word.into() } else { current(language, word) }
}

/// Whether a word's last letters end none of the suffixes that the English stemmer knows. Half of
/// the rare words of a text are such, and stemming is most of what a new word costs.
fn lacks_english_ending(word: &str) -> bool {
    let &[.., before, last] = word.as_bytes() else { return false };
    let is_ending = matches!(last, b'e' | b's' | b'y')
        || matches!(
            &[before, last],
            b"al"
                | b"ci"
                | b"ed"
                | b"er"
                | b"gi"
                | b"ic"
                | b"li"
                | b"ll"
                | b"ng"
                | b"nt"
                | b"on"
                | b"or"
                | b"sm"
                | b"st"
                | b"ti"
                | b"ul"
        );
    !is_ending && word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// The stem by the algorithm of rules 1, if that is not the current one.
fn older(language: Language, word: &str) -> Option<Cow<'_, str>> {
    // As in `current`, the constants let the linker drop the other algorithms.
    macro_rules! stem_in {
        ($($name:ident)*) => {
            match language {
                $(Language::$name => Some(rust_stemmers::Stemmer::create(Older::$name).stem(word)),)*
                _ => None,
            }
        };
    }
    stem_in! {
        Arabic Danish Dutch English Finnish French German Hungarian Italian Norwegian Portuguese
        Romanian Russian Spanish Swedish Tamil Turkish
    }
}

fn current(language: Language, word: &str) -> Cow<'_, str> {
    // Each arm names its algorithm as a constant, so that the linker can drop the unused ones.
    macro_rules! stem_in {
        ($($name:ident)*) => {
            match language {
                Language::None => word.into(),
                $(Language::$name => Stemmer::create(Algorithm::$name).stem(word),)*
            }
        };
    }
    stem_in! {
        Arabic Armenian Basque Catalan Czech Danish Dutch English Esperanto Estonian Finnish French
        German Greek Hindi Hungarian Indonesian Irish Italian Lithuanian Nepali Norwegian Persian
        Polish Portuguese Romanian Russian Serbian Sesotho Spanish Swedish Tamil Turkish Ukrainian
        Yiddish
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_english_stemmer_keeps_the_words_that_are_not_shown_to_it() {
        let letters = || 'a'..='z';
        for front in ["", "yo", "generaliza", "communica", "sensationa", "helpless", "technolog"] {
            for (a, b) in letters().flat_map(|a| letters().map(move |b| (a, b))) {
                for word in letters().map(|c| format!("{front}{a}{b}{c}")) {
                    let is_kept = || current(Language::English, &word) == word;
                    assert!(!lacks_english_ending(&word) || is_kept(), "{word}");
                }
            }
        }
    }
}
