//! Text to words, and words to terms. `docs/languages.md` states the rules.
//!
//! Terms are part of the stored format, so no rule reads the standard library's Unicode tables,
//! which change with the compiler. All work is linear in the length of the text.

mod alphabets;
mod ascii;
mod chars;
mod fold;
mod language;
mod parts;
mod query;
mod scan;
mod stem;
mod stems;
#[cfg(test)]
mod tests;

use std::fmt::Write;

pub use fold::fold;
pub use language::Language;
use scan::{Role, Scanner};
pub(crate) use stems::Stems;
use xxhash_rust::xxh3::xxh3_64;

use crate::limits;

/// Stored with each index. Raise it whenever any text would give other tokens or terms.
pub const RULES_VERSION: u32 = 1;

/// Where a word stands in a text. Its [`Word`] depends on `text[start..end]` alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub start: usize,
    pub end: usize,
    /// Counts words from 0 and never falls. Tokens may share one, as a word and its parts do;
    /// those may overlap, and may even have the same term.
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

#[derive(Debug, Clone, Copy)]
pub struct Analyzer {
    language: Language,
}

impl Analyzer {
    pub fn new(language: Language) -> Self {
        Self { language }
    }

    /// Visits the tokens of a text that is being indexed, in order of ordinal. No ordinal is
    /// skipped.
    pub fn tokenize(&self, text: &str, mut visit: impl FnMut(Token)) {
        Scanner::new(text, self.language.apostrophe_separates(), |token, _| visit(token)).run();
    }

    /// The tokens of a query's text, grouped as the user would count words. A row holds a group
    /// if it has its terms at the same distances; it holds the text as a phrase if the same goes
    /// for all the tokens together. No group is empty, and a distance may be 0 or more than 1.
    pub fn query_groups(&self, text: &str) -> Vec<Vec<Token>> {
        let mut tokens = Vec::new();
        let keep = |token, role| tokens.extend((role != Role::Part).then_some((token, role)));
        Scanner::new(text, self.language.apostrophe_separates(), keep).run();
        query::group(text, &tokens)
    }

    /// Overwrites `word` with the forms of one token's text.
    pub fn analyze(&self, token: &str, word: &mut Word) {
        self.analyze_remembering(token, word, None);
    }

    /// The same, faster for many words.
    #[inline]
    pub(crate) fn analyze_remembering(
        &self,
        token: &str,
        word: &mut Word,
        stems: Option<&mut Stems>,
    ) {
        fold::fold_into(token, &mut word.folded);
        if word.folded.len() > limits::WORD_BYTES {
            abbreviate(&mut word.folded);
            word.spelling.clone_from(&word.folded);
            word.term.clone_from(&word.folded);
            return;
        }
        fold::spell_into(token, &mut word.spelling);
        match stems {
            Some(stems) => stems.term_into(self.language, &word.folded, &mut word.term),
            None => stem::term_into(self.language, &word.folded, &mut word.term),
        }
        for form in [&mut word.spelling, &mut word.term] {
            if form.is_empty() || form.len() > limits::WORD_BYTES {
                form.clone_from(&word.folded);
            }
        }
    }
}

/// Replaces the end of a long word by a hash of the whole, so that it stays distinct.
fn abbreviate(word: &mut String) {
    const SUFFIX_BYTES: usize = "~".len() + 16;
    let hash = xxh3_64(word.as_bytes());
    word.truncate(word.floor_char_boundary(limits::WORD_BYTES - SUFFIX_BYTES));
    write!(word, "~{hash:016x}").expect("writing to a string cannot fail");
}
