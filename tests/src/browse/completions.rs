//! Completions by brute force, sharing no code with the engine.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::model::{Id, Row, Scalar, TEXT_FIELDS, VALUE_FIELDS, fold};

/// The bytes of a text that decide how it sorts a completion.
const SORTED_BYTES: usize = 256;

pub struct Question<'a> {
    pub prefix: &'a str,
    /// None means the default ones.
    pub fields: &'a [&'a str],
    /// The value field that is not among those.
    pub tenant: Option<&'a str>,
    pub fuzzy: bool,
    /// A value field, and whether it descends.
    pub sort: Option<(usize, bool)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    TypedInFull,
    Starts,
    Nearly,
}

/// Folded, with single spaces, and with one at its end if it had any.
fn written(text: &str) -> String {
    let words = fold(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if !words.is_empty() && text.ends_with(char::is_whitespace) { words + " " } else { words }
}

fn is_gap(c: char) -> bool {
    !c.is_alphanumeric()
}

/// The text's words, each with what stands before it.
fn gaps_and_words(mut text: &str) -> Vec<(&str, &str)> {
    let mut pairs = Vec::new();
    while let Some(start) = text.find(char::is_alphanumeric) {
        let end = text[start..].find(is_gap).map_or(text.len(), |length| start + length);
        pairs.push((&text[..start], &text[start..end]));
        text = &text[end..];
    }
    pairs
}

/// The text with its punctuation as spaces; the same without apostrophes; and without any punctuation
/// within words. Each is a list of words that end in their space, and says which of them follow an
/// apostrophe.
fn readings(text: &str) -> Vec<Vec<(String, bool)>> {
    let pairs = gaps_and_words(text);
    if pairs.is_empty() {
        return vec![vec![(text.to_owned(), false)]];
    }
    let read = |level: u8| {
        let mut words: Vec<(String, bool)> = Vec::new();
        for &(gap, word) in &pairs {
            let Some((last, _)) = words.last_mut() else {
                words.push((word.to_owned(), false));
                continue;
            };
            let in_number = last.ends_with(char::is_numeric) && word.starts_with(char::is_numeric);
            let joins_from = match gap {
                "'" => 1,
                _ if gap.contains(' ') || (in_number && gap != "-") => 3,
                _ => 2,
            };
            if level >= joins_from {
                last.push_str(word);
            } else {
                last.push(' ');
                words.push((word.to_owned(), gap == "'"));
            }
        }
        if text.ends_with(is_gap) {
            words.last_mut().unwrap().0.push(' ');
        }
        words
    };
    (0..3).map(read).collect()
}

fn spell(words: &[(String, bool)]) -> String {
    words.iter().map(|word| &word.0[..]).collect()
}

/// A text value's readings, and all else that a prefix may start.
fn starts(value: &str) -> (Vec<String>, Vec<String>) {
    let text = written(value).trim_end().to_owned() + " ";
    let (mut whole, mut later) = (Vec::new(), Vec::new());
    for words in readings(&text) {
        whole.push(spell(&words));
        for (at, (word, is_elided)) in words.iter().enumerate().take(8).skip(1) {
            if !is_elided || word.trim_end().chars().count() >= 3 {
                later.push(spell(&words[at..]));
            }
        }
    }
    later.extend(gaps_and_words(&text).first().map(|(lead, _)| (*lead).to_owned()));
    (whole, later)
}

/// Whether some start of `text` is `prefix` but for `allowed` typing errors, none in a digit.
fn starts_nearly(text: &str, prefix: &str, allowed: usize) -> bool {
    const NEVER: usize = 100;
    let cost = |c: char| if c.is_numeric() { NEVER } else { 1 };
    let typed: Vec<char> = prefix.trim_end().chars().collect();
    let text: Vec<char> = text.chars().take(typed.len() + allowed).collect();
    let added = |length: usize| text[..length].iter().copied().map(cost).sum();
    let mut table: Vec<Vec<usize>> = vec![(0..=text.len()).map(added).collect()];
    for i in 1..=typed.len() {
        let mut row = vec![table[i - 1][0] + cost(typed[i - 1])];
        for j in 1..=text.len() {
            let (mine, theirs) = (typed[i - 1], text[j - 1]);
            let changed = if mine == theirs { 0 } else { cost(mine).max(cost(theirs)) };
            let is_swap = i > 1 && j > 1 && mine == text[j - 2] && typed[i - 2] == theirs;
            let swapped = if is_swap { table[i - 2][j - 2] + changed } else { NEVER };
            let skipped = (table[i - 1][j] + cost(mine)).min(row[j - 1] + cost(theirs));
            row.push((table[i - 1][j - 1] + changed).min(swapped).min(skipped));
        }
        if row.iter().all(|&distance| distance > allowed) {
            return false;
        }
        table.push(row);
    }
    true
}

/// How well any of the `typed` readings matches an entry, if it does.
fn closeness(
    typed: &[String],
    whole: &[String],
    later: &[String],
    typos: usize,
) -> Option<Closeness> {
    let any = |texts: &[String], matches: &dyn Fn(&str, &str) -> bool| {
        texts.iter().any(|text| typed.iter().any(|typed| matches(text, typed)))
    };
    let all = [whole, later].concat();
    if any(whole, &|text, typed| !typed.is_empty() && text.trim_end() == typed.trim_end()) {
        Some(Closeness::TypedInFull)
    } else if any(&all, &|text, typed| text.starts_with(typed)) {
        Some(Closeness::Starts)
    } else {
        let is_near = typos > 0 && any(&all, &|text, typed| starts_nearly(text, typed, typos));
        is_near.then_some(Closeness::Nearly)
    }
}

/// What a value sorts by: its kind, and its size or its first bytes.
fn comparable(value: &Scalar) -> (u8, i128, &[u8]) {
    match value {
        Scalar::Number(number) => (0, *number, &[]),
        Scalar::Date(at, _) => (1, (*at).into(), &[]),
        Scalar::Text(text) => (2, 0, &text.as_bytes()[..text.len().min(SORTED_BYTES)]),
    }
}

/// The rows of each value and word in the `fields`.
fn holders<'a>(
    rows: &[(&'a Id, &'a Row)],
    &Question { fields, tenant, .. }: &Question<'_>,
) -> BTreeMap<(&'static str, Scalar), BTreeMap<&'a Id, &'a Row>> {
    let mut holders = BTreeMap::<_, BTreeMap<_, _>>::new();
    for &(id, row) in rows {
        let mut hold = |name, value| _ = holders.entry((name, value)).or_default().insert(id, row);
        for (field, name) in VALUE_FIELDS.into_iter().enumerate() {
            let is_wanted = |value: &&Scalar| {
                let is_default = Some(name) != tenant && matches!(value, Scalar::Text(_));
                fields.contains(&name) || (fields.is_empty() && is_default)
            };
            row.values(field).iter().filter(is_wanted).for_each(|value| hold(name, value.clone()));
        }
        for (text, name) in
            row.texts.iter().zip(TEXT_FIELDS).filter(|(_, name)| fields.contains(name))
        {
            text.split_whitespace().for_each(|word| hold(name, Scalar::Text(word.to_lowercase())));
        }
    }
    holders
}

/// Lines of field, value, count and keys.
pub fn complete(rows: &[(&Id, &Row)], question: &Question<'_>) -> Vec<String> {
    let typed = written(question.prefix);
    let for_texts: Vec<String> = readings(&typed).iter().map(|words| spell(words)).collect();
    let joined = for_texts[for_texts.len() - 1].trim_end();
    let mut for_words = vec![typed.trim_end().to_owned(), joined.to_owned()];
    for_words.extend(Some(typed.trim_matches(is_gap).to_owned()).filter(|word| !word.is_empty()));
    let letters = joined.chars().filter(|&c| c != ' ' && !c.is_numeric()).count();
    let typos = [4, 9].iter().filter(|&&least| question.fuzzy && letters >= least).count();
    let as_written = [typed];

    let mut found = Vec::new();
    for ((field, value), rows) in holders(rows, question) {
        let closeness = match &value {
            Scalar::Text(word) if TEXT_FIELDS.contains(&field) => {
                closeness(&for_words, &[fold(word)], &[], typos)
            }
            Scalar::Text(text) => {
                let (whole, later) = starts(text);
                closeness(&for_texts, &whole, &later, typos)
            }
            other => closeness(&as_written, &[written(&other.spelling()) + " "], &[], 0),
        };
        let Some(closeness) = closeness else { continue };
        let sorted = question.sort.map(|(field, is_descending)| {
            let values = || rows.values().flat_map(|row| row.values(field)).map(comparable);
            let (least, most) = (values().min(), values().max());
            (
                least.is_none(),
                least.filter(|_| !is_descending),
                Reverse(most.filter(|_| is_descending)),
            )
        });
        let keys: Json = rows.keys().take(5).map(|id| id.json()).collect();
        let (count, spelling) = (Reverse(rows.len()), value.spelling());
        found.push((closeness, sorted, count, spelling, field, value, keys.to_string()));
    }
    found.sort();
    found
        .iter()
        .map(|(_, _, count, value, field, _, keys)| format!("{field}|{value}|{}|{keys}", count.0))
        .collect()
}
