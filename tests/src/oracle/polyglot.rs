//! Which rows one word of a query matches in an index of several languages, by the rules of
//! `docs/languages.md`: accents, compounds, and words with a `*` before or after them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use snowball_stemmers_rs::{Algorithm, Stemmer};

/// The index of the table `(id, lang, body, titel, code)`.
pub const FIELDS: &str = "body, titel german, code none";
pub const LANGUAGE: &str = r#"{"column": "lang", "default": "english"}"#;

/// What rows have in `lang`, the language of their text, and what the option `language` tells apart.
const TAGS: [(Option<&str>, &str, &str); 9] = [
    (Some("de"), "german", "de"),
    (Some("de-AT"), "german", "de"),
    (Some("Polish"), "polish", "pl"),
    (Some("pl_PL"), "polish", "pl"),
    (Some("da"), "danish", "da"),
    (Some("en"), "english", "en"),
    (Some("tlh"), "english", "tlh"),
    (Some("Korean"), "english", "ko"),
    (None, "english", "en"),
];
const ROOTS: [&str; 10] = [
    "hos",
    "strom",
    "rechnung",
    "książk",
    "trådløs",
    "häus",
    "haus",
    "gift",
    "pracuj",
    "kartoffel",
];
const ENDINGS: [&str; 14] =
    ["", "", "", "", "a", "ą", "ę", "ów", "ąc", "e", "en", "er", "s", "ing"];

pub struct Row {
    pub tag: Option<&'static str>,
    /// The words of each field, with their language.
    fields: [(&'static str, Vec<String>); 3],
}

#[derive(Default)]
pub struct Polyglot(pub BTreeMap<i64, Row>);

/// A word, at times a compound or without its accents.
pub fn word(rng: &mut Rng) -> String {
    let front = if rng.u8(..4) == 0 { rng.choice(ROOTS).unwrap() } else { "" };
    let word = [front, rng.choice(ROOTS).unwrap(), rng.choice(ENDINGS).unwrap()].concat();
    if rng.u8(..4) == 0 { fold(&word) } else { word }
}

/// The name or tag of a language.
pub fn tag(rng: &mut Rng) -> &'static str {
    rng.choice(TAGS).unwrap().0.unwrap_or("english")
}

impl Row {
    pub fn random(rng: &mut Rng) -> Self {
        let (tag, language, _) = rng.choice(TAGS).unwrap();
        let field = |language| (language, (0..rng.usize(..4)).map(|_| word(rng)).collect());
        Self { tag, fields: [language, "german", "none"].map(field) }
    }

    /// No two of its words stand side by side, so none are one word split in two.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|(_, words)| words.join(" x "))
    }

    fn words(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.fields
            .iter()
            .flat_map(|(language, words)| words.iter().map(|word| (*language, &**word)))
    }
}

impl Polyglot {
    /// The ids of the matches of a word with any stars, given the option `language` and whether
    /// compounds are found.
    pub fn matches(&self, query: &str, named: Option<&str>, has_compounds: bool) -> Vec<i64> {
        let meant = |tag| TAGS.iter().find(|own| own.0 == tag).map_or("en", |own| own.2);
        let (typed, mut stems) = (query.trim_matches('*'), BTreeMap::new());
        let text = fold(typed);
        let mut finds = |(language, word): (&'static str, &str)| match (
            query.starts_with('*'),
            query.ends_with('*'),
        ) {
            (true, true) => fold(word).contains(&text),
            (true, false) => fold(word).ends_with(&text),
            (false, true) => fold(word).starts_with(&text) || respells(typed, word),
            (false, false) => {
                let (stems, likeliest) =
                    &*stems.entry(language).or_insert_with(|| self.stems(language, typed));
                stems.contains(&stem(language, word))
                    || (has_compounds && is_compound(language, (typed, likeliest), word))
            }
        };
        let rows =
            self.0.iter().filter(|(_, row)| named.is_none() || meant(named) == meant(row.tag));
        rows.filter(|(_, row)| row.words().any(&mut finds)).map(|(&id, _)| id).collect()
    }

    /// The words of `body` that start with a prefix shorter than any word, each with its number of
    /// rows, commonest first.
    pub fn completions(&self, prefix: &str) -> Vec<(String, u64)> {
        let mut counts = BTreeMap::<String, u64>::new();
        for body in self.0.values().filter_map(|row| row.texts().next()) {
            for word in BTreeSet::from_iter(body.split_whitespace()) {
                let spelled_out = |text: &str| {
                    fold(&text.replace('ä', "ae").replace('ö', "oe").replace('ü', "ue"))
                };
                if fold(word).starts_with(&fold(prefix))
                    || spelled_out(word).starts_with(&spelled_out(prefix))
                {
                    *counts.entry(word.to_owned()).or_default() += 1;
                }
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }

    /// The stems of a word as typed, without its accents, and as any row spells it; and the likeliest.
    fn stems(&self, language: &str, typed: &str) -> (Vec<String>, String) {
        let words = self.0.values().flat_map(Row::words);
        let alike = words.filter(|own| own.0 == language && fold(own.1) == fold(typed));
        let mut spellings: Vec<&str> = alike.map(|own| own.1).collect();
        spellings.sort_by_key(|word| (*word != fold(word), *word));
        let (own, mut stems) = (stem(language, typed), Vec::new());
        stems.extend(spellings.into_iter().map(|word| stem(language, word)));
        let likeliest = stems.first().filter(|_| !stems.contains(&own)).unwrap_or(&own).clone();
        stems.extend([own, stem(language, &fold(typed))]);
        (stems, likeliest)
    }
}

fn respells(prefix: &str, word: &str) -> bool {
    prefix.contains('ä') && word.starts_with(&prefix.replace('ä', "ae"))
}

fn is_compound(language: &str, (typed, own): (&str, &str), word: &str) -> bool {
    let (whole, folded) = (stem(language, word), fold(typed));
    let is_vowel = |c| "aeiouy".contains(c);
    let is_long = folded.len() >= 4 && own.len() >= if own.starts_with(is_vowel) { 4 } else { 3 };
    if !matches!(language, "german" | "danish") || !is_long || whole.len() < 6 {
        return false;
    }
    let is_word = |text: &str| text.len() >= 3 && text.contains(is_vowel);
    let start = if own.len() >= 6 && folded.starts_with(own) { own } else { &folded };
    let rest =
        whole.strip_prefix(start).filter(|rest| rest.len() > 3 || !rest.starts_with(is_vowel));
    let in_compound = stem(language, &format!("lagtorm{typed}")).split_off(7);
    let ends_so = |end: &str| whole.strip_suffix(end).is_some_and(is_word);
    let mut cuts = word
        .char_indices()
        .map(|(at, _)| at)
        .filter(|&at| at >= 3 && word[at..].chars().count() >= 4);
    let has_form =
        fold(word).ends_with(&folded) || cuts.any(|at| stem(language, &word[at..]) == own);
    rest.is_some_and(is_word)
        || ((ends_so(own) || (in_compound.len() >= 4 && ends_so(&in_compound))) && has_form)
}

fn stem(language: &str, word: &str) -> String {
    let (algorithm, word) = match language {
        "german" => (Algorithm::German, word.to_owned()),
        "polish" => (Algorithm::Polish, word.to_owned()),
        "danish" => (Algorithm::Danish, word.to_owned()),
        "english" => (Algorithm::English, fold(word)),
        _ => return fold(word),
    };
    fold(&Stemmer::create(algorithm).stem(&word))
}

fn fold(word: &str) -> String {
    let plain = |c| "ąaåaäaęeóoøożz".chars().skip_while(|&own| own != c).nth(1);
    word.chars().map(|c| plain(c).filter(|_| !c.is_ascii()).unwrap_or(c)).collect()
}
