//! Whether an apostrophe stands inside a word (`don't`, `м'ята`) or between two (`l'école`).

use super::Language;
use super::chars::Cluster;
use super::fold::fold;

/// The French, Italian, Catalan and Irish words that lose their vowel before another.
const ELIDED: &str = "b c d j l m n s t v gl qu un all dall dell nell sull tutt quell quest jusqu \
                      lorsqu puisqu quoiqu";
const LONGEST_ELIDED_BYTES: usize = 24;

/// All languages of an index share one rule, so that a query has the same words in each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Apostrophes {
    Join,
    Separate,
    /// For languages that disagree: only an elided word stands apart.
    SeparateElided,
}

impl Apostrophes {
    pub fn of(languages: impl Iterator<Item = Language>) -> Self {
        let own = |language| {
            use Language::{Catalan, French, Irish, Italian, Turkish};
            let separates = matches!(language, Catalan | French | Irish | Italian | Turkish);
            if separates { Self::Separate } else { Self::Join }
        };
        let rules = languages.filter(|&language| language != Language::None).map(own);
        let both = |one, other| if one == other { one } else { Self::SeparateElided };
        rules.reduce(both).unwrap_or(Self::Join)
    }

    /// Whether an apostrophe joins the start of a word, `before`, to the `next` letter.
    pub fn join(self, before: &str, next: Cluster) -> bool {
        match self {
            Self::Join => true,
            Self::Separate => false,
            Self::SeparateElided if before.len() > LONGEST_ELIDED_BYTES => true,
            Self::SeparateElided => {
                let (before, next) = (fold(before), fold(next.base.encode_utf8(&mut [0; 4])));
                !next.starts_with(['a', 'e', 'h', 'i', 'o', 'u', 'y'])
                    || ELIDED.split(' ').all(|word| word != before)
            }
        }
    }
}
