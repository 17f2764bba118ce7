//! Text to words, and words to terms. `docs/languages.md` states the rules.
//!
//! Terms are part of the stored format, so no rule reads the standard library's Unicode tables,
//! which change with the compiler. All work is linear in the length of the text.

mod alphabets;
mod apostrophes;
mod ascii;
mod chars;
mod compounds;
mod fold;
mod guesses;
mod joined;
mod language;
mod needle;
mod parts;
mod proclitics;
mod query;
mod rules;
mod scan;
mod scripts;
mod signs;
mod snowball;
mod spellings;
mod stem;
mod stems;
mod stop_words;
#[cfg(test)]
mod tests;
mod unfinished;

use std::convert::Infallible;
use std::fmt::Write;

use apostrophes::Apostrophes;
pub(crate) use compounds::Constituent;
pub use fold::fold;
pub(crate) use fold::fold_in_pieces;
pub use joined::Joiner;
pub use language::Language;
pub(crate) use needle::{Forms, Needle};
pub(crate) use query::is_loosely_joined;
pub use rules::Rules;
use scan::{Role, Scanner};
pub(crate) use stems::Stems;
pub use unfinished::UnfinishedSplit;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Result;
use crate::common::effort::Effort;
use crate::common::limits;

/// A longer token is folded piece by piece.
const LONG_TOKEN_BYTES: usize = 4096;

/// Stands between a term and its language's tag. No word holds it.
const TAG_SIGN: char = '@';

/// Where a word stands in a text. Its [`Word`] depends on `text[start..end]` alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub start: usize,
    pub end: usize,
    /// Counts words from 0 and never falls. Tokens may share one, as a word and its parts do;
    /// those may overlap, and may even have the same term.
    pub ordinal: u32,
    /// Whether it is only a part of the word at its ordinal, as `Html` is of `parseHtml`.
    pub is_part: bool,
}

/// A token in the three forms that an index keeps. None is empty, longer than
/// [`limits::WORD_BYTES`], or holds a control character.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Word {
    /// As written, in lower case and with any `#` or `@`: what completion shows.
    pub spelling: String,
    /// [`Analyzer::fold`] of the spelling without its sign, or of the word that `&` stands for:
    /// what prefixes and typing errors are matched against.
    pub folded: String,
    /// The folded stem of the spelling: what is searched and scored.
    /// If the word has a `tag`, `@` and that follow, so that no term is in two languages.
    pub term: String,
    /// That of its language, unless this is the index's default.
    pub tag: Option<&'static str>,
    /// Whether it has Latin accents that cannot come of inflection, since its stemmer knows none.
    /// They then tell it from other words, as the tones of Vietnamese do.
    pub has_tones: bool,
}

impl Word {
    /// The term without its tag.
    pub fn stem(&self) -> &str {
        untagged(&self.term)
    }
}

pub(crate) fn has_latin_accents(spelling: &str) -> bool {
    spelling.contains(|c| matches!(c, 'à'..='ɏ' | 'ḁ'..='ỿ'))
}

/// A term without the tag of its language.
pub(crate) fn untagged(term: &str) -> &str {
    term.split_once(TAG_SIGN).map_or(term, |(stem, _)| stem)
}

fn have_one_language(term: &str, other: &str) -> bool {
    term[untagged(term).len()..] == other[untagged(other).len()..]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Analyzer {
    language: Language,
    rules: Rules,
    /// The index's default language, whose terms have no tag.
    default: Language,
    apostrophes: Apostrophes,
}

impl Analyzer {
    /// The most memory that [`Analyzer::query_groups`] takes for each byte of its text.
    pub(crate) const GROUP_BYTES_PER_BYTE: usize = 100;

    /// An analyzer with the current rules. That of a stored index is in its schema.
    pub fn new(language: Language) -> Self {
        Self::with_rules(language, Rules::CURRENT)
    }

    pub(crate) fn with_rules(language: Language, rules: Rules) -> Self {
        Self::of_index(language, std::iter::empty(), rules)
    }

    /// The analyzer of the `default` language of an index that may also hold `others`.
    pub(crate) fn of_index(
        default: Language,
        others: impl Iterator<Item = Language>,
        rules: Rules,
    ) -> Self {
        let apostrophes = Apostrophes::of(others.chain([default]));
        Self { language: default, rules, default, apostrophes }
    }

    /// The analyzer of another language of the same index. It finds the same words in a text,
    /// though not always the same parts.
    pub(crate) fn in_language(self, language: Language) -> Self {
        Self { language, ..self }
    }

    /// The [tag](Word::tag) of its words.
    #[inline]
    pub(crate) fn tag(&self) -> Option<&'static str> {
        (self.language != self.default).then(|| self.language.tag())
    }

    /// The analyzer that gave a word with this [tag](Word::tag).
    pub(crate) fn of_tag(self, tag: Option<&str>) -> Self {
        self.in_language(tag.and_then(Language::from_tag).unwrap_or(self.default))
    }

    pub(crate) fn rules(&self) -> Rules {
        self.rules
    }

    pub(crate) fn language(&self) -> Language {
        self.language
    }

    /// Visits the tokens of a text that is being indexed, in order of ordinal. No ordinal is
    /// skipped.
    pub fn tokenize(&self, text: &str, mut visit: impl FnMut(Token)) {
        let visit = |token, _| {
            visit(token);
            true
        };
        Scanner::new(text, *self, visit).run();
    }

    /// The same, until `visit` fails.
    #[inline]
    pub(crate) fn try_tokenize(
        &self,
        text: &str,
        mut visit: impl FnMut(Token) -> Result<()>,
    ) -> Result<()> {
        let (mut error, mut goes_on) = (None, true);
        let visit = |token, _| {
            if goes_on && let Err(stop) = visit(token) {
                (error, goes_on) = (Some(stop), false);
            }
            goes_on
        };
        Scanner::new(text, *self, visit).run();
        error.map_or(Ok(()), Err)
    }

    /// The tokens of a query's text, grouped as the user would count words. A row holds a group
    /// if it has its terms at the same distances; it holds the text as a phrase if the same goes
    /// for all the tokens together. No group is empty, and a distance may be 0 or more than 1.
    pub fn query_groups(&self, text: &str) -> Vec<Vec<Token>> {
        let mut tokens = Vec::new();
        let keep = |token, role| {
            if role != Role::Part {
                tokens.push((token, role));
            }
            true
        };
        Scanner::new(text, *self, keep).run();
        query::group(text, &tokens)
    }

    /// Whether a word is among the commonest of the language, which say little about a text. Such
    /// words are indexed like any other. The cost is that of one lookup in a hash table.
    pub fn is_stop_word(&self, word: &Word) -> bool {
        signs::is_ampersand(&word.spelling) || stop_words::contains(self.language, word)
    }

    /// Whether a word that is still being typed may become a stop word. It reads the whole list.
    pub(crate) fn starts_stop_word(&self, word: &Word) -> bool {
        stop_words::has_start(self.language, word)
    }

    /// Any text as the folded words of this index would have it. [`fold`] alone is for values, which
    /// are folded alike under all rules.
    pub fn fold(&self, text: &str) -> String {
        let mut folded = String::with_capacity(text.len());
        self.fold_into(text, &mut folded);
        folded
    }

    #[inline]
    fn fold_into(&self, text: &str, folded: &mut String) {
        fold::fold_into(text, folded);
        if !folded.is_ascii() && self.rules.unifies_scripts() {
            scripts::unify(folded);
        }
    }

    /// The other terms that a word of a query may have in a row that writes it with accents, or
    /// without, as far as its own letters tell. The words that rows hold tell the rest.
    pub fn likely_terms(&self, word: &Word) -> Vec<String> {
        let (mut terms, mut other) = (Vec::new(), Word::default());
        if self.has_one_term_per_word() || signs::is_ampersand(&word.spelling) {
            return terms;
        }
        let spellings = if signs::unsigned(&word.spelling) == word.folded {
            guesses::spellings(self.language, &word.folded)
        } else {
            vec![word.folded.clone()]
        };
        for spelling in spellings.into_iter().chain(self.with_other_aa(&word.spelling)) {
            self.analyze(&spelling, &mut other);
            if other.term != word.term && !terms.contains(&other.term) {
                terms.push(other.term.clone());
            }
        }
        terms
    }

    /// Whether two short tokens have the same term.
    fn have_one_term(&self, token: &str, other: &str) -> bool {
        let (mut word, mut other_word) = Default::default();
        self.analyze(token, &mut word);
        self.analyze(other, &mut other_word);
        word.term == other_word.term
    }

    /// Whether what follows these Hebrew or Arabic prefix letters must be a part to be found.
    fn needs_part_after(&self, front: &str) -> bool {
        self.language != Language::Arabic || !stem::takes_arabic_prefix(&fold(front))
    }

    /// The text of a token that is folded.
    #[inline]
    fn letters<'t>(&self, token: &'t str) -> &'t str {
        match token {
            _ if !self.rules.reads_signs() => token,
            _ if signs::is_ampersand(token) => self.language.word_for_and(),
            _ => signs::unsigned(token),
        }
    }

    /// Overwrites `word` with the forms of one token's text.
    pub fn analyze(&self, token: &str, word: &mut Word) {
        if token.len() > LONG_TOKEN_BYTES {
            let Ok(()) = self.analyze_long(token, word, &mut |_| Ok::<_, Infallible>(()));
        } else {
            self.analyze_short(token, word, None);
        }
    }

    /// The same, but a token of megabytes can be interrupted.
    pub(crate) fn try_analyze(
        &self,
        token: &str,
        word: &mut Word,
        effort: &Effort<'_>,
    ) -> Result<()> {
        self.analyze_remembering(token, word, None, effort)
    }

    /// Like [`Analyzer::try_analyze`], with a cache of stems that speeds up many calls.
    #[inline]
    pub(crate) fn analyze_remembering(
        &self,
        token: &str,
        word: &mut Word,
        stems: Option<&mut Stems>,
        effort: &Effort<'_>,
    ) -> Result<()> {
        if token.len() > LONG_TOKEN_BYTES {
            return self.analyze_long(token, word, &mut |units| effort.spend(units));
        }
        self.analyze_short(token, word, stems);
        // Folding can expand one character to eighteen, so a long token is charged for.
        if token.len() > limits::WORD_BYTES { effort.spend(10 * token.len()) } else { Ok(()) }
    }

    /// Analyses a very long token in pieces. It never holds the whole folded token, which may be
    /// eleven times as long.
    #[cold]
    fn analyze_long<E>(
        &self,
        token: &str,
        word: &mut Word,
        spend: &mut dyn FnMut(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut start, mut hash) = (String::new(), Xxh3::new());
        fold::fold_in_pieces(self.letters(token), |piece| {
            let mut piece = piece.to_owned();
            if self.rules.unifies_scripts() {
                scripts::unify(&mut piece);
            }
            if start.len() <= limits::WORD_BYTES {
                start.push_str(&piece);
            }
            hash.update(piece.as_bytes());
            spend(4 * piece.len().max(LONG_TOKEN_BYTES))
        })?;
        if start.len() > limits::WORD_BYTES {
            abbreviate(&mut start, hash.digest(), word);
        } else {
            // It is nearly all marks or invisible characters.
            word.folded = start;
            self.spell_and_stem(token, word, None);
        }
        self.set_language(word);
        Ok(())
    }

    #[inline]
    fn analyze_short(&self, token: &str, word: &mut Word, stems: Option<&mut Stems>) {
        self.fold_into(self.letters(token), &mut word.folded);
        if word.folded.len() > limits::WORD_BYTES {
            let hash = xxh3_64(word.folded.as_bytes());
            abbreviate(&mut std::mem::take(&mut word.folded), hash, word);
        } else {
            self.spell_and_stem(token, word, stems);
        }
        self.set_language(word);
    }

    #[inline]
    fn set_language(&self, word: &mut Word) {
        word.has_tones = !word.spelling.is_ascii()
            && matches!(self.language, Language::None | Language::English)
            && has_latin_accents(&word.spelling);
        word.tag = self.tag();
        if let Some(tag) = word.tag {
            word.term.push(TAG_SIGN);
            word.term.push_str(tag);
        }
    }

    /// Sets the other forms of a word that has been folded.
    #[inline]
    fn spell_and_stem(&self, token: &str, word: &mut Word, stems: Option<&mut Stems>) {
        fold::spell_into(token, &mut word.spelling);
        let is_unfit = |form: &str| form.is_empty() || form.len() > limits::WORD_BYTES;
        if is_unfit(&word.spelling) {
            word.spelling.clone_from(&word.folded);
        }
        let input = self.stemmer_input(self.letters(&word.spelling), &word.folded);
        match stems {
            Some(stems) => stems.term_into(self, &input, &mut word.term),
            None => self.term_into(&input, &mut word.term),
        }
        if is_unfit(&word.term) {
            word.term.clone_from(&word.folded);
        }
    }
}

/// Sets each form of `word` to the `start` of a long word and the `hash` of the whole, so that
/// different long words stay distinct.
fn abbreviate(start: &mut String, hash: u64, word: &mut Word) {
    const SUFFIX_BYTES: usize = "~".len() + 16;
    start.truncate(start.floor_char_boundary(limits::WORD_BYTES - SUFFIX_BYTES));
    write!(start, "~{hash:016x}").expect("writing to a string cannot fail");
    for form in [&mut word.spelling, &mut word.folded, &mut word.term] {
        form.clone_from(start);
    }
}
