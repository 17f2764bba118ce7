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
    /// Each text that a prefix may start, and its value.
    starts: Vec<(String, usize)>,
}

impl Answers {
    /// `texts` are those of the rows from id 1 on.
    pub fn of_values<'a>(field: &'static str, texts: impl Iterator<Item = &'a str>) -> Self {
        Self::new(field, (1..).zip(texts.map(str::to_owned)), word_starts)
    }

    pub fn of_words<'a>(field: &'static str, texts: impl Iterator<Item = &'a str>) -> Self {
        let (analyzer, mut word, mut words) =
            (Analyzer::new(Language::None), Word::default(), Vec::new());
        for (id, text) in (1..).zip(texts) {
            analyzer.tokenize(text, |token| {
                analyzer.analyze(&text[token.start..token.end], &mut word);
                words.push((id, word.spelling.clone()));
            });
        }
        Self::new(field, words.into_iter(), |word| vec![fold(word)])
    }

    fn new(
        field: &'static str,
        held: impl Iterator<Item = (usize, String)>,
        starts_of: fn(&str) -> Vec<String>,
    ) -> Self {
        let mut holders = HashMap::<String, Vec<usize>>::default();
        held.for_each(|(id, value)| holders.entry(value).or_default().push(id));
        let mut values: Vec<_> = holders.into_iter().collect();
        values.iter_mut().for_each(|(_, ids)| ids.dedup());
        let each = values.iter().enumerate();
        let mut starts: Vec<_> = each
            .flat_map(|(at, (value, _))| starts_of(value).into_iter().map(move |start| (start, at)))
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
                .map(|start| start.1)
                .collect();
            matching.sort_unstable();
            matching.dedup();
            found.extend(
                matching
                    .into_iter()
                    .map(|at| (Reverse(values[at].1.len()), &values[at].0, *field, &values[at].1)),
            );
        }
        if found.len() > 10 {
            found.select_nth_unstable(10);
            found.truncate(10);
        }
        found.sort_unstable();
        let row = |(count, value, field, ids): (Reverse<usize>, &String, &str, &Vec<usize>)| {
            let keys = serde_json::json!(ids[..ids.len().min(5)]).to_string();
            vec![field.into(), value.into(), Value::Integer(count.0 as i64), keys.into()]
        };
        found.into_iter().map(row).collect()
    }
}

pub fn normal(text: &str) -> String {
    let folded = fold(text);
    let words = folded.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).flat_map(|word| [word, " "]).collect()
}

/// As docs/completion.md has it.
fn word_starts(value: &str) -> Vec<String> {
    let text = normal(value);
    let (mut offsets, mut spaced, mut next) = (vec![0], Vec::new(), 0);
    Analyzer::new(Language::None).tokenize(&text, |token| {
        if token.ordinal != next {
            return;
        }
        let piece = text[..token.start].rfind(' ');
        let is_first_of_piece = spaced.last() != Some(&piece);
        spaced.extend(is_first_of_piece.then_some(piece));
        next += 1;
        if next <= 8 || (is_first_of_piece && spaced.len() <= 8) {
            let elided = text[token.start..token.end].split_once('\'').map(|(_, rest)| rest);
            offsets.push(token.start);
            offsets.extend(
                elided.filter(|rest| rest.chars().count() > 2).map(|rest| token.end - rest.len()),
            );
        }
    });
    offsets.dedup();
    offsets.into_iter().map(|offset| text[offset..].to_owned()).collect()
}
