//! The letters that Hebrew and Arabic join to the front of a word, for "the", "and", "in" and "to".
//!
//! A word may also start with one of those letters by chance, so the word stays, and what follows
//! them is a part of it.

use smallvec::SmallVec;

use super::chars::Cluster;

/// The most letters that come before a word, as in `וכשה`.
const LONGEST: usize = 4;
/// The fewest letters that are left of a word, and the fewest after a Hebrew article.
const LEAST_LEFT: usize = 3;
const LEAST_AFTER_ARTICLE: usize = 2;

/// Where a word may start once the letters before it are gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub at: usize,
    /// Whether those letters end in the article, which seldom happens by chance.
    pub is_after_article: bool,
}

/// Whether a word is in the Hebrew or the Arabic script, by its first byte.
#[inline]
pub(super) fn may_have(word: &str) -> bool {
    matches!(word.as_bytes().first(), Some(0xd7..=0xd9))
}

pub(super) fn cuts(word: &str) -> SmallVec<[Cut; LONGEST]> {
    let next = |cluster: &Cluster| Some(cluster.next(word));
    let letters: SmallVec<[Cluster; LONGEST + LEAST_LEFT]> =
        std::iter::successors(Some(Cluster::at(word, 0)), next)
            .take_while(|cluster| cluster.class.is_letter())
            .take(LONGEST + LEAST_LEFT)
            .collect();
    let bases: SmallVec<[char; LONGEST + LEAST_LEFT]> = letters.iter().map(|c| c.base).collect();
    let cut = |length: usize| {
        let front = &bases[..length];
        let is_after_article = hebrew(front).or_else(|| arabic(front))?;
        let least = if is_after_article { LEAST_AFTER_ARTICLE } else { LEAST_LEFT };
        (length + least <= bases.len()).then(|| Cut { at: letters[length].start, is_after_article })
    };
    (1..=LONGEST.min(bases.len())).filter_map(cut).collect()
}

/// If these letters can precede a word, whether they end in the article. They come in this order:
/// "and", "that" or "when", a preposition, "the".
fn hebrew(front: &[char]) -> Option<bool> {
    let front = front.strip_prefix(&['ו']).unwrap_or(front);
    let front = match front {
        ['ש', rest @ ..] | ['כ', 'ש', rest @ ..] => rest,
        _ => front,
    };
    match front {
        [] | ['ב' | 'כ' | 'ל' | 'מ'] => Some(false),
        ['ה'] | ['מ', 'ה'] => Some(true),
        _ => None,
    }
}

/// The same for Arabic. Many words start with `ف` or `ك`, so those count only before the article.
fn arabic(front: &[char]) -> Option<bool> {
    match front {
        ['و'] | ['ب' | 'ل'] | ['و', 'ب' | 'ل'] => Some(false),
        _ => match front.strip_prefix(&['و']).or(front.strip_prefix(&['ف'])).unwrap_or(front) {
            ['ا' | 'ٱ' | 'ل', 'ل'] | ['ب' | 'ك', 'ا' | 'ٱ', 'ل'] => Some(true),
            _ => None,
        },
    }
}
