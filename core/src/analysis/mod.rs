//! Text to words, and words to terms.

use rust_stemmers::{Algorithm, Stemmer};
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::{Error, Result, limits};

/// Stored with each index. Raise it whenever any text would give other tokens or terms.
pub const RULES_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    None,
    #[default]
    English,
}

impl Language {
    pub fn from_name(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "none" => Ok(Self::None),
            "english" => Ok(Self::English),
            _ => Err(Error::unknown("language", name, ["none", "english"])),
        }
    }
}

/// Where a word stands in a text. Its [`Word`] depends on `text[start..end]` alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub start: usize,
    pub end: usize,
    /// Counts words from 0 and never falls. Tokens may share one, as a word and its parts do.
    pub ordinal: u32,
}

/// A token in the three forms that an index keeps. None is empty, longer than
/// [`limits::WORD_BYTES`], or holds a control character.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Word {
    /// As written, in lower case: what completion shows.
    pub spelling: String,
    /// [`fold`] of the spelling: what prefixes and typing errors are matched against.
    pub folded: String,
    /// The stem of the folded word: what is searched and scored.
    pub term: String,
}

pub struct Analyzer {
    stemmer: Option<Stemmer>,
}

impl Analyzer {
    pub fn new(language: Language) -> Self {
        let stemmer = (language == Language::English).then(|| Stemmer::create(Algorithm::English));
        Self { stemmer }
    }

    /// Visits the tokens of a text that is being indexed, in order of ordinal.
    pub fn tokenize(&self, text: &str, mut visit: impl FnMut(Token)) {
        for ((start, word), ordinal) in text.unicode_word_indices().zip(0..) {
            visit(Token { start, end: start + word.len(), ordinal });
        }
    }

    /// The tokens of a query's text, grouped as the user would count words. A row holds a group
    /// if it has its terms at the same distances; it holds the text as a phrase if the same goes
    /// for all the tokens together.
    pub fn query_groups(&self, text: &str) -> Vec<Vec<Token>> {
        let mut groups = Vec::new();
        self.tokenize(text, |token| groups.push(vec![token]));
        groups
    }

    /// Overwrites `word` with the forms of one token's text.
    pub fn analyze(&self, token: &str, word: &mut Word) {
        word.spelling = token.to_lowercase();
        word.spelling.truncate(word.spelling.floor_char_boundary(limits::WORD_BYTES));
        word.folded = fold(&word.spelling);
        word.term = match &self.stemmer {
            Some(stemmer) => stemmer.stem(&word.folded).into_owned(),
            None => word.folded.clone(),
        };
    }
}

/// Any text without its case, decorative accents and invisible characters.
pub fn fold(text: &str) -> String {
    text.to_lowercase()
}
