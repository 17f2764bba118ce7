//! What was typed, and what each pass of a completion looks for.

use std::ops::Range;

use super::umlauts;
use crate::Result;
use crate::common::effort::Effort;
use crate::reading::query::Fuzzy;
use crate::reading::search::typos::FuzzyMatcher;
use crate::text::analysis::{Analyzer, Rules};
use crate::text::scalar::{hangul, search_text};

/// How well an entry matches the prefix. Each has a pass of its own, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    /// The prefix is all of it.
    Whole,
    /// It, or one of its words, starts with the prefix.
    Start,
    /// It would but for typing errors.
    Near,
}

/// The readings of a prefix for each kind of entry.
pub(super) struct Prefix {
    texts: Readings,
    /// Their punctuation is a part of them, so this is the prefix as written.
    numbers_and_dates: Readings,
    /// A text field's dictionary holds words with their punctuation, and Korean in syllables and
    /// not in keystrokes.
    words: Readings,
    fuzzy: Option<Fuzzy>,
    rules: Rules,
}

/// An entry may match any of `all`.
struct Readings {
    all: Vec<String>,
    /// So many come first that are as typed. The others guess at [umlauts], and an entry that only
    /// they find must also match one of `spelled_out`.
    typed: usize,
    spelled_out: Vec<String>,
}

/// What one pass looks for in one kind of entry.
pub(super) struct Pattern<'a> {
    pub closeness: Closeness,
    /// None if no entry can match.
    pub readings: &'a [String],
    /// The readings with their typing errors, if the closeness is [`Closeness::Near`].
    pub near: Vec<FuzzyMatcher>,
    /// See [`Pattern::without_guesses`].
    sure: Option<[&'a [String]; 2]>,
}

impl Readings {
    fn new(all: Vec<String>) -> Self {
        Self { typed: all.len(), all, spelled_out: Vec::new() }
    }

    fn guess_umlauts(&mut self, spelled_out: Vec<String>) {
        for guess in spelled_out.iter().flat_map(|reading| umlauts::foldings(reading)) {
            if !self.all.contains(&guess) {
                self.all.push(guess);
            }
        }
        self.spelled_out = spelled_out;
    }
}

impl Prefix {
    pub fn new(
        typed: &str,
        fuzzy: Option<Fuzzy>,
        analyzer: Analyzer,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let written = search_text::normalize(typed, effort)?;
        let mut texts = search_text::readings(&written, effort)?;
        let mut words = vec![written.trim_end().to_owned()];
        let inner = written
            .trim_start_matches(search_text::is_gap)
            .trim_end_matches(|c| search_text::is_gap(c) && !matches!(c, '+' | '#'));
        let joined = texts.last().map_or("", |joined| joined.trim_end());
        for word in [inner, joined] {
            if !word.is_empty() && words.iter().all(|other| other != word) {
                words.push(word.to_owned());
            }
        }
        for word in words.iter_mut().filter(|word| !word.is_ascii()) {
            *word = analyzer.fold(word);
        }
        let rules = analyzer.rules();
        if !rules.completes_without_punctuation() {
            texts = vec![written.clone()];
        }
        for text in texts.iter_mut().filter(|text| !text.is_ascii()) {
            *text = hangul::keystrokes(text);
        }
        let [texts, numbers_and_dates, words] = [texts, vec![written], words].map(Readings::new);
        Ok(Self { texts, numbers_and_dates, words, fuzzy, rules })
    }

    /// Also matches what `spelled_out` does, which is this prefix with its [umlauts] so.
    pub fn guess_umlauts(&mut self, spelled_out: Self) {
        self.texts.guess_umlauts(spelled_out.texts.all);
        self.words.guess_umlauts(spelled_out.words.all);
    }

    pub fn in_texts(&self, closeness: Closeness) -> Pattern<'_> {
        // Older starts cannot tell a whole value from its last word, which millions may share.
        let is_known = closeness != Closeness::Whole || self.rules.completes_without_punctuation();
        if is_known { self.pattern(closeness, &self.texts) } else { Pattern::of(closeness, &[]) }
    }

    pub fn in_numbers_and_dates(&self, closeness: Closeness) -> Pattern<'_> {
        match closeness {
            Closeness::Near => Pattern::of(closeness, &[]),
            _ => self.pattern(closeness, &self.numbers_and_dates),
        }
    }

    pub fn in_words(&self, closeness: Closeness) -> Pattern<'_> {
        self.pattern(closeness, &self.words)
    }

    fn pattern<'a>(&self, closeness: Closeness, readings: &'a Readings) -> Pattern<'a> {
        let typed = &readings.all[..readings.typed];
        match closeness {
            Closeness::Whole if typed.iter().any(String::is_empty) => Pattern::of(closeness, &[]),
            Closeness::Whole | Closeness::Start => {
                let has_guesses = typed.len() < readings.all.len();
                let sure = has_guesses.then_some([typed, &readings.spelled_out]);
                Pattern { sure, ..Pattern::of(closeness, &readings.all) }
            }
            Closeness::Near => {
                // Punctuation does not count towards the length.
                let allowed = typed.iter().filter_map(|text| Some(self.fuzzy?.typos(text)));
                let Some(typos @ 1..) = allowed.min() else { return Pattern::of(closeness, &[]) };
                let matcher = |text: &String| FuzzyMatcher::new(text.trim_end(), true, typos);
                Pattern {
                    near: typed.iter().map(matcher).collect(),
                    ..Pattern::of(closeness, typed)
                }
            }
        }
    }
}

impl<'a> Pattern<'a> {
    fn of(closeness: Closeness, readings: &'a [String]) -> Self {
        Self { closeness, readings, near: Vec::new(), sure: None }
    }

    /// If some readings guess at [umlauts], an entry that matches must also match the first of
    /// these patterns, or the second once it is spelled out.
    pub fn without_guesses(&self) -> Option<[Self; 2]> {
        self.sure.map(|both| both.map(|readings| Self::of(self.closeness, readings)))
    }

    /// Whether a word, or one of a value's starts, matches.
    pub fn matches(&self, text: &str) -> bool {
        let mut readings = self.readings.iter();
        match self.closeness {
            Closeness::Whole => readings.any(|reading| reading.trim_end() == text.trim_end()),
            Closeness::Start => readings.any(|reading| text.starts_with(reading)),
            Closeness::Near => self.near.iter().any(|near| near.matches(text.as_bytes())),
        }
    }

    /// The bytes that all matches start with, if there is no more to the pattern.
    pub fn plain_prefix(&self) -> Option<&'a str> {
        match (self.closeness, self.readings) {
            (Closeness::Start, [only]) => Some(only),
            _ => None,
        }
    }
}

/// The same ordinals as ranges that ascend, and are neither empty nor overlap.
pub(super) fn union(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let touches = next.start <= joined.end;
        if touches {
            joined.end = joined.end.max(next.end);
        }
        touches
    });
    ranges
}
