//! Turns a word into its term.
//!
//! Stemmers look for endings with their accents, so a word is stemmed as it is spelled, and the stem
//! is folded. Words that fold alike may so have different terms: see [`Analyzer::likely_terms`].

use std::borrow::Cow;

use super::chars::Class;
use super::{Analyzer, Language, guesses, scripts, snowball};

/// What English adds after an apostrophe to a word that stays itself: `Ann's`, `she'll`.
pub(super) const CLITICS: [&str; 6] = ["s", "d", "m", "ll", "re", "ve"];

impl Analyzer {
    /// Whether words that fold alike are sure to have the same term.
    pub fn has_one_term_per_word(&self) -> bool {
        !self.rules.stems_before_folding() || Accents::of(self.language) == Accents::None
    }

    /// What the stemmer is given: the folded word, but with the accents that it looks for.
    #[inline]
    pub(super) fn stemmer_input<'w>(&self, spelling: &str, folded: &'w str) -> Cow<'w, str> {
        if spelling.is_ascii() || self.has_one_term_per_word() {
            return folded.into();
        }
        let accents = Accents::of(self.language);
        let (mut input, mut others) = (String::with_capacity(spelling.len()), String::new());
        for piece in spelling.split_inclusive(|c| accents.has(c)) {
            let before = piece.strip_suffix(|c| accents.has(c)).unwrap_or(piece);
            self.fold_into(before, &mut others);
            input.extend([&others, &piece[before.len()..]]);
        }
        input.into()
    }

    /// Overwrites `term` with the term of a word as [the stemmer is given it](Self::stemmer_input).
    pub(super) fn term_into(&self, input: &str, term: &mut String) {
        input.clone_into(term);
        if input.bytes().any(|byte| matches!(byte, b'\'' | b',')) {
            term.truncate(self.before_suffix(input).len());
            term.retain(|c| !matches!(c, '\'' | ','));
        }
        // A code has no grammar: `3fae` is no form of `3fa`.
        let is_code = term.bytes().any(|byte| byte.is_ascii_digit());
        // Text in any language gets the default stemmer, which knows no ending in another script.
        let is_foreign =
            self.language == Language::English && term.bytes().all(|byte| !byte.is_ascii());
        let mut has_accents = !self.has_one_term_per_word();
        if !is_code && !is_foreign {
            if !self.rules.stems_before_folding() {
                return guesses::stem_by_rules_one(self.language, term);
            }
            if let Cow::Owned(stem) = snowball::stem(self.language, self.rules, term)
                && !stem.is_empty()
            {
                (*term, has_accents) = (stem, true);
            }
        }
        if has_accents && !term.is_ascii() {
            *term = self.fold(term);
        }
        // A long word's start and hash are its term, also when they are read as a word again.
        if self.rules.unifies_scripts() && !(is_code && term.contains('~')) {
            scripts::unify_nasals(term);
        }
    }

    /// A word without the suffix that an apostrophe sets off.
    fn before_suffix<'w>(&self, word: &'w str) -> &'w str {
        let cut = match self.language {
            Language::Turkish if self.rules.stems_before_folding() => word.split_once('\''),
            _ => word.rsplit_once('\'').filter(|(_, ending)| CLITICS.contains(ending)),
        };
        cut.map_or(word, |(word, _)| word)
    }
}

/// The letters that a language's stemmer tells from those that they fold to.
#[derive(Clone, Copy, PartialEq)]
enum Accents {
    None,
    Latin,
    Of(&'static str),
}

impl Accents {
    fn of(language: Language) -> Self {
        use Language::*;
        match language {
            Catalan | Czech | Danish | Dutch | Esperanto | Estonian | Finnish | French | German
            | Hungarian | Irish | Italian | Lithuanian | Norwegian | Polish | Portuguese
            | Romanian | Serbian | Spanish | Swedish | Turkish => Self::Latin,
            Arabic => Self::Of("ةىآأإ"),
            Persian => Self::Of("آ\u{200c}"),
            Hindi | Nepali => Self::Of("\u{901}"),
            None | Armenian | Basque | English | Greek | Indonesian | Russian | Sesotho | Tamil
            | Ukrainian | Yiddish => Self::None,
        }
    }

    fn has(self, c: char) -> bool {
        match self {
            Self::None => false,
            Self::Latin => ('ß'..='ț').contains(&c) && c != 'ĳ' && Class::of(c).is_letter(),
            Self::Of(letters) => letters.contains(c),
        }
    }
}

/// Whether the Arabic stemmer takes these prefix letters off a word.
pub(super) fn takes_arabic_prefix(front: &str) -> bool {
    matches!(front, "ال" | "لل" | "بال" | "كال" | "و" | "ب" | "وب" | "وبال" | "ولل")
}
