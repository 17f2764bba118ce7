//! The versions of the text rules.
//!
//! An index keeps the rules that built it until it is rebuilt, for new rows and for queries alike.
//! So a released version never changes: a new rule asks [`Rules`] whether it applies.

use super::Language;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Rules {
    One = 1,
    Two = 2,
}

impl Default for Rules {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl Rules {
    /// In order of version, with no gaps.
    pub(crate) const ALL: [Self; 2] = [Self::One, Self::Two];
    /// The rules of an index that this release builds.
    pub const CURRENT: Self = Self::ALL[Self::ALL.len() - 1];

    /// The number that an index stores.
    pub fn version(self) -> u32 {
        self as u32
    }

    pub(crate) fn from_version(found: u32) -> Result<Self> {
        let supported = Self::CURRENT.version();
        let known = Self::ALL.into_iter().find(|rules| rules.version() == found);
        known.ok_or(Error::Version { what: "text rules", found, supported })
    }

    /// Whether the current rules give other terms in this language, so that a rebuild is worth it.
    /// Rules 2 changed what a word is in all of them.
    pub(crate) fn is_outdated_for(self, _: Language) -> bool {
        self < Self::Two
    }

    /// The place in [`Rules::ALL`].
    pub(crate) fn ordinal(self) -> usize {
        self as usize - 1
    }

    /// Whether a word also has these parts: runs of its parts, `PDF` in `PDFs`, the sides of a
    /// Persian half-space, and what follows Hebrew and Arabic prefix letters.
    pub(super) fn finds_more_parts(self) -> bool {
        self >= Self::Two
    }

    /// Whether a word is stemmed with its accents, and by Snowball 3.
    pub(super) fn stems_before_folding(self) -> bool {
        self >= Self::Two
    }

    /// Whether `&` is a word, and a word keeps the `#` or `@` before it in its spelling.
    pub(super) fn reads_signs(self) -> bool {
        self >= Self::Two
    }

    /// Whether the variants within a script, such as the two kana, fold to one.
    pub(super) fn unifies_scripts(self) -> bool {
        self >= Self::Two
    }

    /// Whether the stored starts of a text value leave out its punctuation, and mark the whole
    /// value.
    pub(crate) fn completes_without_punctuation(self) -> bool {
        self >= Self::Two
    }
}
