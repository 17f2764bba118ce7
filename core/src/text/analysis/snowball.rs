//! Which stemmer each language has. They are Snowball's: see Porter, "Snowball: A language for
//! stemming algorithms" (2001).

use std::borrow::Cow;

use rust_stemmers::Algorithm as Older;
use snowball_stemmers_rs::{Algorithm, Stemmer};

use super::{Language, Rules};

/// The stem of a word in lower case.
pub(super) fn stem(language: Language, rules: Rules, word: &str) -> Cow<'_, str> {
    let older = older(language).filter(|_| !rules.stems_before_folding());
    match older {
        Some(algorithm) => rust_stemmers::Stemmer::create(algorithm).stem(word),
        None if language == Language::English && lacks_english_ending(word) => word.into(),
        None => current(language, word),
    }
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

/// The algorithm of rules 1, if it is not the current one.
fn older(language: Language) -> Option<Older> {
    Some(match language {
        Language::Arabic => Older::Arabic,
        Language::Danish => Older::Danish,
        Language::Dutch => Older::Dutch,
        Language::English => Older::English,
        Language::Finnish => Older::Finnish,
        Language::French => Older::French,
        Language::German => Older::German,
        Language::Hungarian => Older::Hungarian,
        Language::Italian => Older::Italian,
        Language::Norwegian => Older::Norwegian,
        Language::Portuguese => Older::Portuguese,
        Language::Romanian => Older::Romanian,
        Language::Russian => Older::Russian,
        Language::Spanish => Older::Spanish,
        Language::Swedish => Older::Swedish,
        Language::Tamil => Older::Tamil,
        Language::Turkish => Older::Turkish,
        _ => return None,
    })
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
