//! The languages, and how each turns a folded word into its term.

use std::borrow::Cow;

use rust_stemmers::Algorithm;
use serde::{Deserialize, Serialize};

use super::fold::fold;
use crate::{Error, Result};

/// What English adds after an apostrophe to a word that stays itself: `Ann's`, `she'll`.
pub(super) const CLITICS: [&str; 6] = ["s", "d", "m", "ll", "re", "ve"];

macro_rules! languages {
    ($($(#[$attribute:meta])* $variant:ident $name:literal,)*) => {
        /// Stored by position: add new ones at the end.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Language {
            $($(#[$attribute])* #[serde(rename = $name)] $variant,)*
        }

        impl Language {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

languages! {
    None "none",
    #[default]
    English "english",
    Arabic "arabic",
    Danish "danish",
    Dutch "dutch",
    Finnish "finnish",
    French "french",
    German "german",
    Greek "greek",
    Hungarian "hungarian",
    Italian "italian",
    Norwegian "norwegian",
    Portuguese "portuguese",
    Romanian "romanian",
    Russian "russian",
    Spanish "spanish",
    Swedish "swedish",
    Tamil "tamil",
    Turkish "turkish",
    Ukrainian "ukrainian",
}

impl Language {
    pub fn from_name(name: &str) -> Result<Self> {
        let mut all = Self::ALL.iter().copied();
        let names = all.clone().map(Self::name);
        all.find(|language| language.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| Error::unknown("language", name, names))
    }

    /// Whether an apostrophe stands between two words (`l'école`, `İzmir'de`), not inside one.
    pub(super) fn apostrophe_separates(self) -> bool {
        matches!(self, Self::French | Self::Italian | Self::Turkish)
    }

    fn snowball(self, word: &str) -> Cow<'_, str> {
        let newer = |algorithm| snowball_stemmers_rs::Stemmer::create(algorithm);
        let algorithm = match self {
            Self::None => return word.into(),
            Self::Ukrainian => return newer(snowball_stemmers_rs::Algorithm::Ukrainian).stem(word),
            Self::English => Algorithm::English,
            Self::Arabic => Algorithm::Arabic,
            Self::Danish => Algorithm::Danish,
            Self::Dutch => Algorithm::Dutch,
            Self::Finnish => Algorithm::Finnish,
            Self::French => Algorithm::French,
            Self::German => Algorithm::German,
            Self::Greek => Algorithm::Greek,
            Self::Hungarian => Algorithm::Hungarian,
            Self::Italian => Algorithm::Italian,
            Self::Norwegian => Algorithm::Norwegian,
            Self::Portuguese => Algorithm::Portuguese,
            Self::Romanian => Algorithm::Romanian,
            Self::Russian => Algorithm::Russian,
            Self::Spanish => Algorithm::Spanish,
            Self::Swedish => Algorithm::Swedish,
            Self::Tamil => Algorithm::Tamil,
            Self::Turkish => Algorithm::Turkish,
        };
        rust_stemmers::Stemmer::create(algorithm).stem(word)
    }

    /// Overwrites `term` with the term of a folded word.
    pub(super) fn term_into(self, folded: &str, term: &mut String) {
        let word = match folded.rsplit_once('\'') {
            Some((word, ending)) if !word.is_empty() && CLITICS.contains(&ending) => word,
            _ => folded,
        };
        term.clear();
        term.extend(word.chars().filter(|c| !matches!(c, '\'' | ',')));
        // A code has no grammar: `3fae` is no form of `3fa`.
        if term.bytes().any(|byte| byte.is_ascii_digit()) {
            return;
        }
        if let Cow::Owned(stem) = self.snowball(term) {
            let stem = if stem.is_ascii() { stem } else { fold(&stem) };
            if !stem.is_empty() {
                term.clear();
                term.push_str(&stem);
            }
        }
    }
}
