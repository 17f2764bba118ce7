//! The languages that an index can be in.

use std::borrow::Cow;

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

/// Snowball has one stemmer for both written forms of Norwegian, and one for Serbo-Croatian.
const OTHER_TAGS: [(&str, Language); 4] = [
    ("nb", Language::Norwegian),
    ("nn", Language::Norwegian),
    ("bs", Language::Serbian),
    ("hr", Language::Serbian),
];
/// The names and tags of common languages that need no stemmer, or have none.
const UNSTEMMED: [[&str; 2]; 6] = [
    ["chinese", "zh"],
    ["hebrew", "he"],
    ["japanese", "ja"],
    ["korean", "ko"],
    ["thai", "th"],
    ["vietnamese", "vi"],
];

impl Language {
    /// The language that an index or a field is given, by its name or tag.
    pub fn from_name(name: &str) -> Result<Self> {
        let names = Self::ALL.iter().map(|language| language.name());
        let known = Self::from_name_or_tag(name).or(unstemmed_tag(name).map(|_| Self::None));
        known.ok_or_else(|| Error::unknown("language", name, names))
    }

    /// The inverse of [`Language::tag`].
    pub(crate) fn from_tag(tag: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|language| language.tag() == tag)
    }

    /// The language with this name, or with this tag in any region or script: `de`, `pt-BR`, `en_GB`.
    pub(crate) fn from_name_or_tag(text: &str) -> Option<Self> {
        let primary = primary_subtag(text);
        let own = Self::ALL.iter().flat_map(|&own| [(own.tag(), own), (own.name(), own)]);
        own.chain(OTHER_TAGS).find(|(name, _)| name.eq_ignore_ascii_case(primary)).map(|own| own.1)
    }

    /// Every tag that leads to this language.
    pub(crate) fn tags(self) -> impl Iterator<Item = &'static str> {
        let others = OTHER_TAGS.into_iter().filter(move |other| other.1 == self);
        std::iter::once(self.tag()).chain(others.map(|other| other.0))
    }

    /// The tag of the language that a text names, whether or not that has a stemmer.
    pub(crate) fn tag_named_by(text: &str) -> Option<Cow<'static, str>> {
        let primary = primary_subtag(text);
        match Self::from_name_or_tag(text) {
            // Bosnian and Croatian share only their stemmer with it.
            Some(Self::Serbian) if primary.len() == 2 => {}
            Some(known) => return Some(known.tag().into()),
            None => {}
        }
        let is_tag = (2..=3).contains(&primary.len())
            && primary.bytes().all(|byte| byte.is_ascii_alphabetic())
            // That is the tag for "undetermined".
            && !primary.eq_ignore_ascii_case("und");
        unstemmed_tag(text).map(Cow::from).or(is_tag.then(|| primary.to_ascii_lowercase().into()))
    }

    /// Whether a token that starts with an ASCII letter or digit is sure to have a term that starts
    /// with the same, in lower case.
    pub(crate) fn keeps_ascii_initials(self) -> bool {
        matches!(self, Self::None | Self::English)
    }
}

fn primary_subtag(text: &str) -> &str {
    text.trim().split(['-', '_']).next().unwrap_or_default()
}

fn unstemmed_tag(text: &str) -> Option<&'static str> {
    let is = |name: &&str| name.eq_ignore_ascii_case(primary_subtag(text));
    UNSTEMMED.iter().find(|names| names.iter().any(is)).map(|[_, tag]| *tag)
}
