//! Chooses the tokens of a query, and groups them as its author would count words.

use super::Token;
use super::chars::{Class, is_invisible, plain_punctuation};
use super::scan::Role;

/// Up to this many syllables without a space are taken for one word.
const SYLLABLES_IN_WORD: usize = 3;
/// Likewise for the letters of Thai, Katakana and the like.
const LETTERS_IN_WORD: usize = 8;

/// `tokens` are those of `text` but for parts, which depend on case.
pub(super) fn group(text: &str, tokens: &[(Token, Role)]) -> Vec<Vec<Token>> {
    let mut groups = Vec::new();
    let belong_together =
        |&(left, before): &(Token, Role), &(right, role): &(Token, Role)| match (before, role) {
            (Role::Character, Role::Pair) | (Role::Pair, Role::Character) => true,
            (Role::Word | Role::Decimal, Role::Word | Role::Decimal) => {
                right.start <= left.end || is_joint(&text[left.end..right.start])
            }
            _ => false,
        };
    for run in tokens.chunk_by(belong_together) {
        match run {
            [(token, _)] => groups.push(vec![*token]),
            [(_, Role::Character), ..] => group_pairs(text, run, &mut groups),
            _ => groups.push(compound(run)),
        }
    }
    groups
}

/// Whether the text between two words makes one name of them, as in `built-in` and `std::vec`.
fn is_joint(between: &str) -> bool {
    let marks: String =
        between.chars().filter(|&c| !is_invisible(c)).map(plain_punctuation).collect();
    let is_pause = marks.starts_with("--") || marks.starts_with("...");
    !is_pause && marks.chars().all(|mark| "-_.:/\\@&=?#+%~>·".contains(mark))
}

/// Whether a group is ordinary words that a row may as well have apart, as `password-reset` and
/// `wine/red` are. Codes, addresses and names in programs have digits or other marks.
pub(crate) fn is_loosely_joined(text: &str, group: &[Token]) -> bool {
    let is_loose = |two: &[Token]| {
        let mut marks = text.get(two[0].end..two[1].start).unwrap_or_default().chars();
        marks.next().is_some_and(|mark| "-/&+".contains(plain_punctuation(mark)))
            && marks.next().is_none()
    };
    let has_digit =
        |token: &Token| text[token.start..token.end].chars().any(|c| Class::of(c) == Class::Digit);
    group.len() > 1 && group.windows(2).all(is_loose) && !group.iter().any(has_digit)
}

/// The words of a compound, leaving out the numbers that a decimal covers: the decimal is rarer,
/// and as the last token it lets `3.1*` find `3.11`.
fn compound(run: &[(Token, Role)]) -> Vec<Token> {
    let is_covered = |at: usize| {
        let (word, role) = run[at];
        role == Role::Word
            && run[at.saturating_sub(1)..run.len().min(at + 2)].iter().any(|&(other, role)| {
                role == Role::Decimal && other.start <= word.start && word.end <= other.end
            })
    };
    (0..run.len()).filter(|&at| !is_covered(at)).map(|at| run[at].0).collect()
}

/// Groups a run without spaces. A short one is a word, and must be found whole. A long one holds
/// words at unknown places, so its pieces are found separately and rows with more rank higher.
fn group_pairs(text: &str, run: &[(Token, Role)], groups: &mut Vec<Vec<Token>>) {
    let pairs: Vec<Token> =
        run.iter().filter(|(_, role)| *role == Role::Pair).map(|&(pair, _)| pair).collect();
    if pairs.len() < SYLLABLES_IN_WORD {
        return groups.push(pairs);
    }
    let is_letters =
        |pair: &Token| text[pair.start..pair.end].chars().all(|c| Class::of(c) != Class::Syllable);
    for stretch in pairs.chunk_by(|left, right| is_letters(left) && is_letters(right)) {
        if stretch.len() < LETTERS_IN_WORD {
            groups.push(stretch.to_vec());
        } else {
            // Two letters alone are in nearly every row, so a piece has three, and the last may
            // have four.
            let (most, last) = stretch.split_at(stretch.len() - 2 - stretch.len() % 2);
            groups.extend(most.chunks(2).chain([last]).map(<[Token]>::to_vec));
        }
    }
}
