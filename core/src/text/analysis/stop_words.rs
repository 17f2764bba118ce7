//! The words that say little about what a text is about. They are indexed like any other, so the
//! lists are no part of the stored format.

use std::sync::OnceLock;

use hashbrown::HashSet;

use super::chars::plain_punctuation;
use super::{Language, Word, fold};

/// A line for each language that has a list: its tag and then its words. See `build.rs`.
const LISTS: &str = include_str!(concat!(env!("OUT_DIR"), "/stop_words.txt"));

/// Whether the word is spelled as in the language's list, or so but for leaving out all accents.
/// Other accents make another word: French `mais` is a stop word, and `maïs` is not.
pub(super) fn contains(language: Language, word: &Word) -> bool {
    let spellings = spellings(language);
    if word.spelling.is_ascii() {
        return spellings.contains(&word.spelling);
    }
    let spelling: String = word.spelling.chars().map(plain_punctuation).collect();
    spellings.contains(&spelling)
}

/// Whether some word of the language's list starts with this one.
pub(super) fn has_start(language: Language, word: &Word) -> bool {
    spellings(language).iter().any(|spelling| spelling.starts_with(&word.spelling))
}

fn spellings(language: Language) -> &'static HashSet<String> {
    const COUNT: usize = Language::ALL.len();
    static SETS: [OnceLock<HashSet<String>>; COUNT] = [const { OnceLock::new() }; COUNT];
    SETS[language as usize].get_or_init(|| {
        let mut spellings = HashSet::new();
        let mut lists = LISTS.lines().filter_map(|line| line.split_once(' '));
        if let Some((_, list)) = lists.find(|(tag, _)| *tag == language.tag()) {
            for word in list.split(' ') {
                spellings.insert(fold(word));
                spellings.insert(word.to_owned());
            }
        }
        spellings
    })
}
