//! Turns a folded word into its term.
//!
//! The term depends on the folded word alone, so typing without accents finds the same rows. But
//! stemmers look for endings with their accents, so those are put back first, by guessing.
//!
//! The stemmers are Snowball's: see Porter, "Snowball: A language for stemming algorithms" (2001).

use std::borrow::Cow;
use std::sync::OnceLock;

use rust_stemmers::Algorithm;
use snowball_stemmers_rs::{Algorithm as Newer, Stemmer as NewerStemmer};

use super::Language;
use super::fold::fold;

/// What English adds after an apostrophe to a word that stays itself: `Ann's`, `she'll`.
pub(super) const CLITICS: [&str; 6] = ["s", "d", "m", "ll", "re", "ve"];

/// Overwrites `term` with the term of a folded word.
pub(super) fn term_into(language: Language, folded: &str, term: &mut String) {
    folded.clone_into(term);
    if folded.bytes().any(|byte| matches!(byte, b'\'' | b',')) {
        let clitic = folded.rsplit_once('\'').filter(|(_, ending)| CLITICS.contains(ending));
        term.truncate(clitic.map_or(folded, |(word, _)| word).len());
        term.retain(|c| !matches!(c, '\'' | ','));
    }
    // A code has no grammar: `3fae` is no form of `3fa`.
    if term.bytes().any(|byte| byte.is_ascii_digit()) {
        return;
    }
    // Text in any language gets the default stemmer, which knows no ending in another script.
    if language == Language::English && term.bytes().all(|byte| !byte.is_ascii()) {
        return;
    }
    if language == Language::German {
        *term = without_umlaut_e(term);
    }
    let stem_of = |word: &str| match snowball(language, word) {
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

/// Whether the Arabic stemmer takes these prefix letters off a word.
pub(super) fn takes_arabic_prefix(front: &str) -> bool {
    matches!(front, "ال" | "لل" | "بال" | "كال" | "و" | "ب" | "وب" | "وبال" | "ولل")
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

fn snowball(language: Language, word: &str) -> Cow<'_, str> {
    let algorithm = match language {
        Language::None => return word.into(),
        Language::Ukrainian => return NewerStemmer::create(Newer::Ukrainian).stem(word),
        // The Greek of `rust_stemmers` panics on words such as `ίσαισε`.
        Language::Greek => return NewerStemmer::create(Newer::Greek).stem(word),
        Language::English => Algorithm::English,
        Language::Arabic => Algorithm::Arabic,
        Language::Danish => Algorithm::Danish,
        Language::Dutch => Algorithm::Dutch,
        Language::Finnish => Algorithm::Finnish,
        Language::French => Algorithm::French,
        Language::German => Algorithm::German,
        Language::Hungarian => Algorithm::Hungarian,
        Language::Italian => Algorithm::Italian,
        Language::Norwegian => Algorithm::Norwegian,
        Language::Portuguese => Algorithm::Portuguese,
        Language::Romanian => Algorithm::Romanian,
        Language::Russian => Algorithm::Russian,
        Language::Spanish => Algorithm::Spanish,
        Language::Swedish => Algorithm::Swedish,
        Language::Tamil => Algorithm::Tamil,
        Language::Turkish => Algorithm::Turkish,
    };
    rust_stemmers::Stemmer::create(algorithm).stem(word)
}
