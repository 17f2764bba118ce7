//! What a query looks for inside words.

use super::{Analyzer, Constituent, Language, Word, compounds, have_one_language};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Needle {
    /// A folded text anywhere in a word: `*sync*`.
    Inside(String),
    /// A folded text at its end: `*sync`.
    End(String),
    /// The start of a word with just these accents, which the query spelled in another way.
    Start {
        folded: String,
        spelling: String,
    },
    Constituent(Constituent),
    /// The start of a later constituent: `rechn` in `Stromrechnung`. Its term tells its language.
    Later {
        folded: String,
        term: String,
    },
}

/// The three forms of a [`Word`] of a row.
#[derive(Clone, Copy)]
pub(crate) struct Forms<'a> {
    pub term: &'a str,
    pub folded: &'a str,
    pub spelling: &'a str,
}

impl<'a> From<&'a Word> for Forms<'a> {
    fn from(word: &'a Word) -> Self {
        Self { term: &word.term, folded: &word.folded, spelling: &word.spelling }
    }
}

impl Needle {
    pub fn is_in(&self, word: Forms<'_>) -> bool {
        match self {
            Self::Inside(text) => word.folded.contains(text.as_str()),
            Self::End(text) => word.folded.ends_with(text.as_str()),
            Self::Start { spelling, .. } => word.spelling.starts_with(spelling.as_str()),
            Self::Constituent(own) => own.starts(word.term) || own.ends(word),
            Self::Later { folded, term } => {
                have_one_language(word.term, term) && compounds::has_later(word.folded, folded)
            }
        }
    }

    pub fn folded(&self) -> &String {
        match self {
            Self::Inside(folded)
            | Self::End(folded)
            | Self::Start { folded, .. }
            | Self::Later { folded, .. } => folded,
            Self::Constituent(own) => &own.folded,
        }
    }

    /// The folded text, if a word that is just that has it too.
    pub fn whole(&self) -> Option<&str> {
        match self {
            Self::Inside(text) | Self::End(text) => Some(text),
            Self::Start { .. } | Self::Constituent(_) | Self::Later { .. } => None,
        }
    }
}

impl Analyzer {
    /// The other way to write a prefix: German `muen` for `mün`, Danish `aar` for `år`, and the reverse.
    pub(crate) fn respelled(&self, prefix: &Word) -> Option<Needle> {
        let spelling = match self.language {
            _ if !self.rules.stems_before_folding() => None,
            Language::German => with_other_umlauts(prefix),
            _ => self.with_other_aa(&prefix.spelling),
        }?;
        Some(Needle::Start { folded: self.fold(&spelling), spelling })
    }
}

fn with_other_umlauts(prefix: &Word) -> Option<String> {
    let mut spelling = String::new();
    for c in prefix.spelling.chars() {
        // The `ue` of `neue` and `Quelle` is no umlaut.
        let is_plain_u = ["au", "eu", "qu"].iter().any(|pair| spelling.ends_with(pair));
        let umlaut = match (spelling.chars().last(), c) {
            (Some('a'), 'e') => Some('ä'),
            (Some('o'), 'e') => Some('ö'),
            (Some('u'), 'e') if !is_plain_u => Some('ü'),
            _ => None,
        };
        match (umlaut, c) {
            (Some(umlaut), _) => spelling.replace_range(spelling.len() - 1.., &umlaut.to_string()),
            (_, 'ä') => spelling.push_str("ae"),
            (_, 'ö') => spelling.push_str("oe"),
            (_, 'ü') => spelling.push_str("ue"),
            _ => spelling.push(c),
        }
    }
    (spelling != prefix.spelling).then_some(spelling)
}
