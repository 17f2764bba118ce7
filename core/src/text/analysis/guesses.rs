//! Guesses the accents of a folded word's ending, without which a stemmer does not know it.
//!
//! Rules 1 stem every word so. A wrong guess parts `contrat` from `contrats`, so later rules stem
//! a word as it is spelled, and guess only to give a query one more term.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::fold::fold;
use super::{Language, Rules, snowball};

/// Replaces a folded word with its folded stem, as rules 1 have it.
pub(super) fn stem_by_rules_one(language: Language, term: &mut String) {
    if language == Language::German {
        *term = without_umlaut_e(term);
    }
    let stem_of = |word: &str| match snowball::stem(language, Rules::One, word) {
        Cow::Owned(stem) if !stem.is_empty() => {
            Some(if stem.is_ascii() { stem } else { fold(&stem) })
        }
        _ => None,
    };
    // The shortest stem comes from the guess whose ending the stemmer recognised.
    let guesses = accented_guesses(language, term);
    let stems = stem_of(term).into_iter().chain(guesses.iter().filter_map(|guess| stem_of(guess)));
    if let Some(stem) = stems.min_by_key(String::len) {
        term.clear();
        term.push_str(&stem);
    }
    // What is left of `-ió` and `-ía`. Nouns lose it too, but in all their forms alike.
    if language == Language::Spanish && term.len() > 4 && term.ends_with('i') {
        term.pop();
    }
}

/// The likely spellings of a word that a query has without accents.
pub(super) fn spellings(language: Language, word: &str) -> Vec<String> {
    let mut guesses = accented_guesses(language, word);
    match language {
        // These tenses are rarer than the nouns that end alike: `contrat`, `crimes`, `limites`.
        Language::French => guesses.retain(|guess| !guess.contains(['â', 'î'])),
        // A final `k` softens before a suffix: `köpek`, `köpeği`.
        Language::Turkish => guesses.iter_mut().for_each(|guess| *guess = guess.replace('g', "ğ")),
        _ => {}
    }
    guesses.retain(|guess| guess != word);
    guesses
}

/// German without umlauts writes `Müller` as `Mueller`. The `ue` of `neue` and `Quelle` is not one.
fn without_umlaut_e(word: &str) -> String {
    let is_umlaut = |before: &str| match before.strip_suffix('u') {
        Some(earlier) => !earlier.ends_with(['a', 'e', 'q']),
        None => before.ends_with(['a', 'o']),
    };
    word.char_indices()
        .filter(|&(at, c)| c != 'e' || !is_umlaut(&word[..at]))
        .map(|(_, c)| c)
        .collect()
}

/// How a word may have been spelled before folding, as far as its stemmer cares.
fn accented_guesses(language: Language, word: &str) -> Vec<String> {
    if language == Language::Turkish {
        // The vowels of a word are all front or all back.
        let word = word.replace("mis", "miş").replace("mus", "muş");
        return vec![word.replace('u', "ü").replace('o', "ö"), word.replace('i', "ı")];
    }
    let restore = |(plain, accented): &(String, &str)| {
        Some([word.strip_suffix(plain.as_str())?, accented].concat())
    };
    accented_endings(language).iter().filter_map(restore).collect()
}

/// The endings that a stemmer would miss without their accents: folded, and as it knows them.
/// Verb endings that fold to the ends of nouns, as `-erò` does to that of `numero`, are left out.
pub(super) fn accented_endings(language: Language) -> &'static [(String, &'static str)] {
    const COUNT: usize = Language::ALL.len();
    static TABLES: [OnceLock<Vec<(String, &str)>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let endings = match language {
        Language::Arabic => "ة",
        Language::French => "ée ées èrent ère ères èrement ité ités ât âmes âtes ît îmes îtes",
        Language::Hungarian => {
            "ból ből ról ről tól től nál nél ért ként ánként képp képpen vá vé ját jét jának jének"
        }
        Language::Italian => "ità",
        Language::Portuguese => {
            "ação ações ável áveis ível íveis ância ência ências arão erão irão ávamos íamos \
             ássemos êssemos íssemos"
        }
        Language::Romanian => {
            "ează ească eşte eşti ând ându ăm aţi eţi iţi aţie aţia aţiei aţii aţiile aţiilor \
             aţiune aseră iseră"
        }
        Language::Spanish => "ación ución ían íais íamos ábamos áis éis arán erán irán aré iré",
        _ => return &[],
    };
    TABLES[language as usize]
        .get_or_init(|| endings.split(' ').map(|ending| (fold(ending), ending)).collect())
}
