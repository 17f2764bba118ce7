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
        None => current(language, word),
    }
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
