//! The languages that an index can be in.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

macro_rules! languages {
    ($($(#[$attribute:meta])* $variant:ident $name:literal $tag:literal $and:literal,)*) => {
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
    None "none" "und" "and",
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
}

impl Language {
    pub fn from_name(name: &str) -> Result<Self> {
        let mut all = Self::ALL.iter().copied();
        let names = all.clone().map(Self::name);
        all.find(|language| language.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| Error::unknown("language", name, names))
    }

    /// Whether a token that starts with an ASCII letter or digit is sure to have a term that starts
    /// with the same, in lower case.
    pub(crate) fn keeps_ascii_initials(self) -> bool {
        matches!(self, Self::None | Self::English)
    }

    /// Whether an apostrophe stands between two words (`l'école`, `İzmir'de`), not inside one.
    pub(super) fn apostrophe_separates(self) -> bool {
        matches!(self, Self::French | Self::Italian | Self::Turkish)
    }
}
