//! *Closeness*: the factor, from 0 to 1, by which a word of a row scores for a word of a query.
//!
//! It is the product of a factor for the reason why an expansion stands for the query's word, and
//! the *grade* of the row's word within that expansion. Grade 0 means that the word is not in it.

use super::typos::FuzzyMatcher;
use crate::reading::query::{Alternative, Expansion, Query, Reach, Relation};
use crate::text::analysis::{Forms, Needle, Word, has_latin_accents};

const SYNONYM_OR_VARIANT: f32 = 0.9;
/// The grade of a word that only starts with the query's, and the most that a part of a word has.
const PARTIAL: f32 = 0.8;
/// Where an unfinished word is cut is only a guess. So low, ranking can mostly do without making it.
const UNFINISHED_VARIANT: f32 = 0.4;
/// By the number of typing errors.
const MISTYPED: [f32; 3] = [0.0, 0.5, 0.3];
/// Few people type accents, so a row that has them loses little. Whoever does type them means them.
const ACCENTS_LEFT_OUT: f32 = 0.98;
const OTHER_ACCENTS: f32 = 0.8;
/// `má` and `mà` are different words, and `ma` may be either.
const OTHER_TONES: f32 = 0.2;
const TONES_LEFT_OUT: f32 = 0.5;
/// What another form loses in a query of one word. More words say more of what is meant, so they
/// share the loss.
const OTHER_FORM_LOSS: f32 = 0.1;
/// A form that differs in its last letter alone, as a plural does, has at least this grade.
const OTHER_ENDING: f32 = 0.95;

pub(crate) fn of_relation(relation: Relation) -> f32 {
    match relation {
        Relation::Typed | Relation::Mistyped => 1.0,
        Relation::Synonym | Relation::Variant => SYNONYM_OR_VARIANT,
        Relation::SynonymOfLonger => SYNONYM_OR_VARIANT * PARTIAL,
        Relation::UnfinishedVariant => UNFINISHED_VARIANT,
    }
}

/// No word is closer by this alternative, unless a closer one of its pattern has it too.
pub(super) fn highest(query: &Query, alternative: Alternative) -> f32 {
    let grade = match query.expansions[alternative.expansion].reach() {
        Reach::Same => 1.0,
        Reach::Longer => PARTIAL,
        Reach::Mistyped { typos, .. } => MISTYPED[usize::from(typos)],
    };
    of_relation(alternative.relation) * grade
}

/// Grades words by their distance from a text.
pub(crate) struct Distance {
    pub matcher: FuzzyMatcher,
    reach: Reach,
    /// For a mistyped prefix, the matcher of whole words.
    whole: Option<FuzzyMatcher>,
}

impl Distance {
    pub fn new(folded: &str, reach: Reach) -> Self {
        let (is_prefix, typos) = match reach {
            Reach::Same => (false, 0),
            Reach::Longer => (true, 0),
            Reach::Mistyped { typos, is_prefix } => (is_prefix, typos),
        };
        let whole = (is_prefix && typos > 0).then(|| FuzzyMatcher::new(folded, false, typos));
        Self { matcher: FuzzyMatcher::new(folded, is_prefix, typos), reach, whole }
    }

    pub fn grade(&self, folded: &[u8]) -> f32 {
        let mistyped = |errors: Option<u8>| MISTYPED[usize::from(errors.unwrap_or(0))];
        match (self.reach, &self.whole) {
            (Reach::Same, _) => self.matcher.matches(folded).into(),
            (Reach::Longer, _) => match folded.strip_prefix(self.matcher.text()) {
                None | Some([]) => 0.0,
                Some(_) => PARTIAL,
            },
            (Reach::Mistyped { .. }, None) => mistyped(self.matcher.errors(folded)),
            (Reach::Mistyped { .. }, Some(whole)) => match mistyped(self.matcher.errors(folded)) {
                0.0 => 0.0,
                as_prefix => mistyped(whole.errors(folded)).max(as_prefix * PARTIAL),
            },
        }
    }
}

/// The grade of a word that may have `needle` inside it.
pub(crate) fn within(needle: &Needle, word: Forms<'_>) -> f32 {
    match needle.is_in(word) {
        true if needle.whole() == Some(word.folded) => 1.0,
        true => PARTIAL,
        false => 0.0,
    }
}

/// The grade of a form of `word`'s term, in a query with so many scoring clauses.
pub(super) fn of_form(word: &Word, (folded, spelling): (&[u8], &[u8]), clauses: usize) -> f32 {
    if spelling == word.spelling.as_bytes() {
        return 1.0;
    }
    if folded == word.folded.as_bytes() {
        return match word.has_tones {
            true if str::from_utf8(spelling).is_ok_and(has_latin_accents) => OTHER_TONES,
            true => TONES_LEFT_OUT,
            false if word.spelling == word.folded => ACCENTS_LEFT_OUT,
            false => OTHER_ACCENTS,
        };
    }
    let other_form = 1.0 - OTHER_FORM_LOSS / clauses.max(1) as f32;
    let [typed, found] = [word.folded.as_bytes(), folded].map(without_last_letter);
    let is_ending = typed == found || typed == folded || found == word.folded.as_bytes();
    if is_ending { other_form.max(OTHER_ENDING) } else { other_form }
}

/// No form of a word's own term has a lower grade.
pub(super) fn least_of_forms(expansion: &Expansion) -> f32 {
    match expansion {
        Expansion::Forms(word) if word.has_tones => OTHER_TONES,
        _ => OTHER_ACCENTS.min(1.0 - OTHER_FORM_LOSS),
    }
}

fn without_last_letter(utf8: &[u8]) -> &[u8] {
    &utf8[..utf8.iter().rposition(|byte| byte & 0xC0 != 0x80).unwrap_or(0)]
}

/// The highest grade of a part of a word, such as `profile` in `loadUserProfile`.
pub(crate) fn most_of_part(expansion: &Expansion) -> f32 {
    match expansion {
        Expansion::Words(words) if words.is_whole => 0.0,
        Expansion::Words(_) | Expansion::Forms(_) | Expansion::Within(_) => PARTIAL,
        _ => 1.0,
    }
}
