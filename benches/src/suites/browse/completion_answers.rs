//! The right completions, from a sorted list of every place at which a value can match.

use std::cmp::Reverse;

use foldhash::HashMap;
use inlay_core::analysis::{Analyzer, Language, Word, fold};
use inlay_tests::Value;

use crate::engines::rows::Rows;

pub struct Answers {
    field: &'static str,
    /// Each value, with the ids of its rows in order.
    pub values: Vec<(String, Vec<usize>)>,
    /// Each text that a prefix may start, its value, and whether it is all of that value.
    starts: Vec<(String, usize, bool)>,
}

impl Answers {
    /// `texts` are those of the rows from id 1 on.
    pub fn of_values<'a>(field: &'static str, texts: impl Iterator<Item = &'a str>) -> Self {
        Self::new(field, (1..).zip(texts.map(str::to_owned)), word_starts)
    }

    pub fn of_words<'a>(field: &'static str, texts: impl Iterator<Item = &'a str>) -> Self {
        let (analyzer, mut word, mut words) =
            (Analyzer::new(Language::English), Word::default(), Vec::new());
        for (id, text) in (1..).zip(texts) {
            analyzer.tokenize(text, |token| {
                analyzer.analyze(&text[token.start..token.end], &mut word);
                words.push((id, word.spelling.clone()));
            });
        }
        Self::new(field, words.into_iter(), |spelling| {
            let mut word = Word::default();
            analyzer.analyze(spelling, &mut word);
            vec![(word.folded, true)]
        })
    }

    fn new(
        field: &'static str,
        held: impl Iterator<Item = (usize, String)>,
        starts_of: impl Fn(&str) -> Vec<(String, bool)>,
    ) -> Self {
        let mut holders = HashMap::<String, Vec<usize>>::default();
        held.for_each(|(id, value)| holders.entry(value).or_default().push(id));
        let mut values: Vec<_> = holders.into_iter().collect();
        values.iter_mut().for_each(|(_, ids)| ids.dedup());
        let each = values.iter().enumerate();
        let mut starts: Vec<_> = each
            .flat_map(|(at, (value, _))| {
                starts_of(value).into_iter().map(move |(start, is_whole)| (start, at, is_whole))
            })
            .collect();
        starts.sort_unstable();
        Self { field, values, starts }
    }

    /// The best ten of several fields for a folded prefix that is empty or starts with a letter.
    pub fn complete(fields: &[&Self], prefix: &str) -> Rows {
        let mut found = Vec::new();
        for Self { field, values, starts } in fields {
            let from = &starts[starts.partition_point(|start| start.0[..] < *prefix)..];
            let mut matching: Vec<_> = from
                [..from.partition_point(|start| start.0.starts_with(prefix))]
                .iter()
                .map(|(start, at, is_whole)| {
                    let is_typed_in_full =
                        *is_whole && !prefix.is_empty() && start.trim_end() == prefix.trim_end();
                    (*at, !is_typed_in_full)
                })
                .collect();
            matching.sort_unstable();
            matching.dedup_by_key(|(at, _)| *at);
            found.extend(matching.into_iter().map(|(at, is_partial)| {
                let (value, ids) = &values[at];
                ((is_partial, Reverse(ids.len())), value, *field, ids)
            }));
        }
        if found.len() > 10 {
            found.select_nth_unstable(10);
            found.truncate(10);
        }
        found.sort_unstable();
        let row = |(_, value, field, ids): (_, &String, &str, &Vec<usize>)| {
            let keys = serde_json::json!(ids[..ids.len().min(5)]).to_string();
            vec![field.into(), value.into(), Value::Integer(ids.len() as i64), keys.into()]
        };
        found.into_iter().map(row).collect()
    }
}

pub fn normal(text: &str) -> String {
    let folded = fold(text);
    let words = folded.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).flat_map(|word| [word, " "]).collect()
}

/// As docs/completion.md has it, with whether each is the whole value.
fn word_starts(value: &str) -> Vec<(String, bool)> {
    let mut starts = Vec::new();
    for reading in readings(&normal(value)) {
        let (text, mut next) = (reading.replace('\'', " "), 0);
        Analyzer::new(Language::None).tokenize(&text, |token| {
            if token.ordinal != next {
                return;
            }
            next += 1;
            let is_short = text[token.start..].chars().take_while(|&c| c != ' ').count() < 3;
            if next <= 8 && !(is_short && reading[..token.start].ends_with('\'')) {
                starts.push((text[token.start..].to_owned(), token.start == 0));
            }
        });
        starts.push((text, true));
    }
    starts
}

/// The text with its punctuation as spaces, though a lone apostrophe stays to mark its place; then
/// without those apostrophes; then without any punctuation inside words.
fn readings(text: &str) -> [String; 3] {
    let mut readings = [const { String::new() }; 3];
    let (mut gap, mut last) = (String::new(), None::<char>);
    for c in text.chars() {
        let is_in_name = "+#".contains(c)
            && gap.is_empty()
            && last.is_some_and(|last| last.is_ascii_lowercase() || last == c);
        if (c == ' ' || c.is_ascii_punctuation() || "–—·«»°№".contains(c)) && !is_in_name
        {
            gap.push(c);
            continue;
        }
        let in_number = c.is_ascii_digit() && last.is_some_and(|last| last.is_ascii_digit());
        let between = match &gap[..] {
            _ if gap.is_empty() || last.is_none() => ["", "", ""],
            "'" => ["'", "", ""],
            _ if gap.contains(' ') || (in_number && gap != "-") => [" ", " ", " "],
            _ => [" ", " ", ""],
        };
        for (reading, between) in readings.iter_mut().zip(between) {
            reading.push_str(between);
            reading.push(c);
        }
        (gap, last) = (String::new(), Some(c));
    }
    readings.map(|reading| reading + " ")
}
