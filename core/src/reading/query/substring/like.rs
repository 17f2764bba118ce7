//! Reads the patterns of the hosts' `LIKE` and `GLOB`. What is not sure becomes a gap.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use smallvec::smallvec;

use super::needs::{Need, Needs};
use crate::storage::segment::trigrams::EDGE;

/// The syntax of a host's pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wildcards {
    /// `%` and `_`.
    Like,
    /// The same, and a backslash takes the next character as it is.
    LikeWithBackslash,
    /// `*`, `?` and `[…]`.
    Glob,
}

/// Which letters a host's pattern matches in either case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Sensitive,
    Ascii,
    /// All of them, by the rules of any language.
    Unicode,
}

/// What every text that matches meets. `None` if that would leave out too few rows to be worth it.
pub(super) fn need_of(pattern: &str, wildcards: Wildcards, case: Case) -> Option<Need> {
    // SQLite ends a pattern at NUL.
    let mut characters = pattern.split('\0').next()?.chars();
    let mut needs = Needs::default();
    needs.push(smallvec![EDGE]);
    while let Some(character) = characters.next() {
        match (wildcards, character) {
            _ if needs.is_full() => break,
            (Wildcards::Glob, '*' | '?') => needs.gap(),
            (Wildcards::Glob, '[') => {
                // A `]` that comes first, or after `^`, is a member.
                if characters.next() == Some('^') {
                    characters.next();
                }
                characters.find(|&member| member == ']');
                needs.gap();
            }
            (Wildcards::Like | Wildcards::LikeWithBackslash, '%' | '_') => needs.gap(),
            (Wildcards::LikeWithBackslash, '\\') => push(&mut needs, characters.next()?, case),
            _ => push(&mut needs, character, case),
        }
    }
    needs.push(smallvec![EDGE]);
    Some(needs.finish().0).filter(|need| need.strength() > 1)
}

fn push(needs: &mut Needs, character: char, case: Case) {
    let class = |members: &[char]| {
        ClassUnicode::new(members.iter().map(|&member| ClassUnicodeRange::new(member, member)))
    };
    // Languages differ in which of these are one letter.
    const I: [char; 4] = ['i', 'I', 'ı', 'İ'];
    match (case, character) {
        // SQLite reads all three as the first.
        (_, '\u{fffd}'..='\u{ffff}') => needs.gap(),
        (Case::Sensitive, _) => needs.push(smallvec![character.into()]),
        (Case::Ascii, _) => needs
            .push_class(&class(&[character.to_ascii_lowercase(), character.to_ascii_uppercase()])),
        // Putting a text in lower case may add these marks.
        (Case::Unicode, '\u{300}'..='\u{307}') => needs.gap(),
        (Case::Unicode, _) if I.contains(&character) => needs.push_class(&class(&I)),
        (Case::Unicode, _) => {
            let mut cases = class(&[character]);
            cases.case_fold_simple();
            needs.push_class(&cases);
        }
    }
}
