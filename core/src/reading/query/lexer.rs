//! Cuts a query's text into operators and the pieces between them.

use smallvec::SmallVec;

use super::Names;
use crate::schema::definition::Definition;

/// Straight quotes, and those that keyboards and word processors put in their place.
pub(super) const QUOTES: [char; 8] = ['"', '“', '”', '„', '‟', '«', '»', '＂'];
const OPENING: [char; 2] = ['(', '（'];
const CLOSING: [char; 2] = [')', '）'];
const COMPARISONS: [char; 7] = ['<', '>', '=', '≤', '≥', '＜', '＞'];
/// More unclosed parentheses than this are noise, and must not reach the limit on nesting.
const MAX_UNCLOSED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Lexeme<'a> {
    Item(Modifiers, Item<'a>),
    Open(Modifiers),
    Close,
    And,
    Or,
    Not,
}

/// The `+` or `-`, and the `field:`, before an item or a parenthesis.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Modifiers {
    pub sign: Option<Sign>,
    pub field: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Required,
    Excluded,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Item<'a> {
    Every,
    Words(&'a str, Suffix),
    Phrase(&'a str, Suffix),
    /// A value field's name, and the [`tests`] after its colon.
    Values(&'a str, &'a str),
}

/// `*`, `~` or `~N` after words or a phrase.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Suffix {
    None,
    Prefix,
    Tilde(Option<u32>),
}

/// Never fails: what is not valid syntax is read as words. `is_typing` says that more may follow.
pub(super) fn lex<'a>(text: &'a str, names: Names<'_>, is_typing: bool) -> Vec<Lexeme<'a>> {
    let mut lexemes = Vec::new();
    let mut rest = text.trim_start();
    // Once one search for a closing quote has failed, all later ones would.
    let mut may_close = true;
    while !rest.is_empty() {
        let modifiers =
            Modifiers { sign: take_sign(&mut rest), field: take_field(&mut rest, names.own) };
        if modifiers.field.is_none()
            && let Some(item) = take_values(&mut rest, names, is_typing)
        {
            lexemes.extend(item.map(|item| Lexeme::Item(modifiers, item)));
            rest = rest.trim_start();
            continue;
        }
        let quoted = if may_close {
            rest.strip_prefix(QUOTES).map(|inside| inside.split_once(QUOTES))
        } else {
            None
        };
        may_close &= quoted != Some(None);
        lexemes.push(if let Some(digits) = take_area_code(&mut rest) {
            Lexeme::Item(modifiers, Item::Words(digits, Suffix::None))
        } else if let Some(after) = rest.strip_prefix(OPENING) {
            rest = after;
            Lexeme::Open(modifiers)
        } else if let Some(after) = rest.strip_prefix(CLOSING) {
            rest = after;
            Lexeme::Close
        } else if let Some((phrase, after)) = quoted.flatten() {
            rest = after;
            Lexeme::Item(modifiers, Item::Phrase(phrase, take_suffix(&mut rest)))
        } else {
            match (take_run(&mut rest), modifiers == Modifiers::default()) {
                ("AND", true) => Lexeme::And,
                ("OR", true) => Lexeme::Or,
                ("NOT", true) => Lexeme::Not,
                ("*", _) => Lexeme::Item(modifiers, Item::Every),
                (run, _) => {
                    let (words, suffix) = split_suffix(run);
                    Lexeme::Item(modifiers, Item::Words(words, suffix))
                }
            }
        });
        rest = rest.trim_start();
    }
    drop_unpaired(&mut lexemes);
    if is_typing {
        drop_last_operators(&mut lexemes);
    }
    spell_out_lone_operators(&mut lexemes);
    lexemes
}

/// The words and phrases that are not excluded, and have no `*` or `~`. Each is a part of the text.
pub(super) fn sought_texts<'a>(lexemes: &[Lexeme<'a>]) -> impl Iterator<Item = &'a str> {
    lexemes.iter().enumerate().filter_map(|(at, lexeme)| match *lexeme {
        Lexeme::Item(Modifiers { sign: Some(Sign::Excluded), .. }, _) => None,
        _ if at > 0 && lexemes[at - 1] == Lexeme::Not => None,
        Lexeme::Item(_, Item::Words("AND" | "OR" | "NOT", _)) => None,
        Lexeme::Item(_, Item::Words(text, Suffix::None) | Item::Phrase(text, Suffix::None)) => {
            Some(text).filter(|text| !text.starts_with(['*', '＊']))
        }
        _ => None,
    })
}

/// A sign counts alone and directly before something: `--force` and `a - b` have none.
fn take_sign(rest: &mut &str) -> Option<Sign> {
    let sign_of = |c| match c {
        '+' | '＋' => Some(Sign::Required),
        '-' | '−' | '－' | '‐' | '‑' => Some(Sign::Excluded),
        _ => None,
    };
    let mut chars = rest.chars();
    let sign = sign_of(chars.next()?)?;
    chars.clone().next().filter(|&next| !next.is_whitespace() && sign_of(next).is_none())?;
    *rest = chars.as_str();
    Some(sign)
}

/// What stands before a single colon, and what follows it.
fn split_name(rest: &str) -> Option<(&str, &str)> {
    let end = rest.find(|c: char| c == ':' || ends_run(c) || QUOTES.contains(&c))?;
    let after = rest[end..].strip_prefix(':').filter(|after| !after.starts_with(':'))?;
    Some((&rest[..end], after.trim_start()))
}

fn take_field(rest: &mut &str, definition: &Definition) -> Option<u8> {
    let (name, after) = split_name(rest).filter(|(_, after)| !after.is_empty())?;
    let field = definition.text_field(name)?;
    *rest = after;
    Some(field)
}

/// Takes a value field's name and its test, or several in parentheses. It gives no item for one
/// whose value is still to be typed.
fn take_values<'a>(
    rest: &mut &'a str,
    names: Names<'_>,
    is_typing: bool,
) -> Option<Option<Item<'a>>> {
    let (name, after) =
        split_name(rest).filter(|(name, _)| names.own.text_field(name).is_none())?;
    names.value_field(name).ok()?;
    let (own, later) = match after.strip_prefix(OPENING) {
        Some(inside) => {
            let mut is_quoted = false;
            let closes = |c| {
                is_quoted ^= QUOTES.contains(&c);
                !is_quoted && CLOSING.contains(&c)
            };
            inside.split_once(closes).unwrap_or((inside, ""))
        }
        None => after.split_at(test_length(after)),
    };
    let item = tests(own).next().map(|_| Item::Values(name, own));
    (item.is_some() || is_typing).then(|| {
        *rest = later;
        item
    })
}

/// A test may have a space after its sign, and its value may be in quotes.
fn test_length(text: &str) -> usize {
    let value = text.trim_start_matches(COMPARISONS).trim_start();
    let after = match value.strip_prefix(QUOTES) {
        Some(inside) => inside.split_once(QUOTES).map_or("", |(_, after)| after),
        None => value,
    };
    text.len() - after.len() + after.find(ends_run).unwrap_or(after.len())
}

/// The tests of an [`Item::Values`], any of which a row may pass.
pub(super) fn tests(mut rest: &str) -> impl Iterator<Item = &str> {
    let next = move || {
        rest = rest.trim_start_matches(ends_run);
        let test;
        (test, rest) = rest.split_at(test_length(rest));
        // A comma or question mark after it belongs to the sentence.
        (!test.is_empty()).then(|| test.trim_end_matches([',', ';', '?']))
    };
    let has_value = |test: &&str| !test.trim_start_matches(COMPARISONS).trim().is_empty();
    std::iter::from_fn(next).filter(has_value).filter(|&test| test != "OR")
}

/// The parentheses of `(555) 010-0199` group nothing, and would keep its digits from being joined.
fn take_area_code<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let is_digit = |c: char| c.is_ascii_digit();
    let inside = rest.strip_prefix(OPENING)?;
    let (digits, after) = inside.split_at(inside.find(|c| !is_digit(c)).filter(|&end| end > 0)?);
    let after = after.strip_prefix(CLOSING)?;
    let after = after.strip_prefix('-').unwrap_or(after.trim_start());
    after.starts_with(is_digit).then(|| {
        *rest = after;
        digits
    })
}

fn ends_run(c: char) -> bool {
    c.is_whitespace() || OPENING.contains(&c) || CLOSING.contains(&c)
}

fn take_run<'a>(rest: &mut &'a str) -> &'a str {
    let run;
    (run, *rest) = rest.split_at(rest.find(ends_run).unwrap_or(rest.len()));
    run
}

/// The suffix directly after a closing quote.
fn take_suffix(rest: &mut &str) -> Suffix {
    let end = rest.find(|c| ends_run(c) || QUOTES.contains(&c)).unwrap_or(rest.len());
    let ("", suffix) = split_suffix(&rest[..end]) else { return Suffix::None };
    *rest = &rest[end..];
    suffix
}

fn split_suffix(run: &str) -> (&str, Suffix) {
    // A comma or question mark after the suffix belongs to the sentence.
    let bare = run.trim_end_matches([',', '.', ';', '?', '!']);
    if bare.ends_with(['*', '＊']) {
        return (bare.trim_end_matches(['*', '＊']), Suffix::Prefix);
    }
    match bare.rsplit_once(['~', '～']) {
        Some((before, "")) => (before, Suffix::Tilde(None)),
        Some((before, digits)) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            (before, Suffix::Tilde(Some(digits.parse().unwrap_or(u32::MAX))))
        }
        _ => (run, Suffix::None),
    }
}

/// Drops parentheses that have no partner.
fn drop_unpaired(lexemes: &mut Vec<Lexeme<'_>>) {
    let (mut open, mut is_unpaired) =
        (Vec::new(), SmallVec::<[bool; 16]>::from_elem(false, lexemes.len()));
    for (at, lexeme) in lexemes.iter().enumerate() {
        match lexeme {
            Lexeme::Open(_) => open.push(at),
            Lexeme::Close => is_unpaired[at] = open.pop().is_none(),
            _ => {}
        }
    }
    // One with a sign or a field runs to the end, since `-(red` must not ask for red.
    let mut allowed = 0..MAX_UNCLOSED;
    for at in open {
        is_unpaired[at] =
            lexemes[at] == Lexeme::Open(Modifiers::default()) || allowed.next().is_none();
    }
    let mut unpaired = is_unpaired.into_iter();
    lexemes.retain(|_| unpaired.next() != Some(true));
}

/// Drops the operators whose right operand is still to be typed.
fn drop_last_operators(lexemes: &mut Vec<Lexeme<'_>>) {
    let Some(last) = lexemes.iter().rposition(|own| *own != Lexeme::Close) else { return };
    let is_operator = |own: &Lexeme<'_>| matches!(own, Lexeme::And | Lexeme::Or | Lexeme::Not);
    if let Some(left) = lexemes[..=last].iter().rposition(|own| !is_operator(own))
        && matches!(lexemes[left], Lexeme::Item(..) | Lexeme::Close)
    {
        lexemes.drain(left + 1..last + 1);
    }
}

/// Turns the operators that lack an operand into words.
fn spell_out_lone_operators(lexemes: &mut [Lexeme<'_>]) {
    for at in (0..lexemes.len()).rev() {
        let has_right =
            matches!(lexemes.get(at + 1), Some(Lexeme::Item(..) | Lexeme::Open(_) | Lexeme::Not));
        let has_left = at > 0 && matches!(lexemes[at - 1], Lexeme::Item(..) | Lexeme::Close);
        let word = match lexemes[at] {
            Lexeme::And if !(has_left && has_right) => "AND",
            Lexeme::Or if !(has_left && has_right) => "OR",
            Lexeme::Not if !has_right => "NOT",
            _ => continue,
        };
        lexemes[at] = Lexeme::Item(Modifiers::default(), Item::Words(word, Suffix::None));
    }
}
