//! The languages that an index can be in.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

macro_rules! languages {
    ($($(#[$attribute:meta])* $variant:ident $name:literal $tag:literal $and:literal,)*) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

            /// The language's code in BCP 47.
            pub fn tag(self) -> &'static str {
                match self {
                    $(Self::$variant => $tag,)*
                }
            }

            /// The word that `&` stands for.
            pub(super) fn word_for_and(self) -> &'static str {
                match self {
                    $(Self::$variant => $and,)*
                }
            }
        }
    };
}

languages! {
    None "none" "zxx" "and",
    #[default]
    English "english" "en" "and",
    Arabic "arabic" "ar" "و",
    Danish "danish" "da" "og",
    Dutch "dutch" "nl" "en",
    Finnish "finnish" "fi" "ja",
    French "french" "fr" "et",
    German "german" "de" "und",
    Greek "greek" "el" "και",
    Hungarian "hungarian" "hu" "és",
    Italian "italian" "it" "e",
    Norwegian "norwegian" "no" "og",
    Portuguese "portuguese" "pt" "e",
    Romanian "romanian" "ro" "și",
    Russian "russian" "ru" "и",
    Spanish "spanish" "es" "y",
    Swedish "swedish" "sv" "och",
    Tamil "tamil" "ta" "மற்றும்",
    Turkish "turkish" "tr" "ve",
    Ukrainian "ukrainian" "uk" "і",
    // Rules 1 have only those above.
    Armenian "armenian" "hy" "և",
    Basque "basque" "eu" "eta",
    Catalan "catalan" "ca" "i",
    Czech "czech" "cs" "a",
    Esperanto "esperanto" "eo" "kaj",
    Estonian "estonian" "et" "ja",
    Hindi "hindi" "hi" "और",
    Indonesian "indonesian" "id" "dan",
    Irish "irish" "ga" "agus",
    Lithuanian "lithuanian" "lt" "ir",
    Nepali "nepali" "ne" "र",
    Persian "persian" "fa" "و",
    Polish "polish" "pl" "i",
    Serbian "serbian" "sr" "i",
    Sesotho "sesotho" "st" "le",
    Yiddish "yiddish" "yi" "און",
}

impl Language {
    pub fn from_name(name: &str) -> Result<Self> {
        let names = Self::ALL.iter().map(|language| language.name());
        Self::from_name_or_tag(name).ok_or_else(|| Error::unknown("language", name, names))
    }

    /// The inverse of [`Language::tag`].
    pub(crate) fn from_tag(tag: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|language| language.tag() == tag)
    }

    /// The language with this name, or with this tag in any region or script: `de`, `pt-BR`, `en_GB`.
    pub(crate) fn from_name_or_tag(text: &str) -> Option<Self> {
        let primary = text.trim().split(['-', '_']).next()?;
        let is = |name: &str| name.eq_ignore_ascii_case(primary);
        // Snowball has one stemmer for both written forms of Norwegian, and one for Serbo-Croatian.
        let others = [("nb", Self::Norwegian), ("nn", Self::Norwegian)]
            .into_iter()
            .chain(["bs", "hr"].map(|tag| (tag, Self::Serbian)));
        let own = Self::ALL.iter().flat_map(|&own| [(own.tag(), own), (own.name(), own)]);
        own.chain(others).find(|(name, _)| is(name)).map(|(_, language)| language)
    }

    /// Whether a token that starts with an ASCII letter or digit is sure to have a term that starts
    /// with the same, in lower case.
    pub(crate) fn keeps_ascii_initials(self) -> bool {
        matches!(self, Self::None | Self::English)
    }
}
