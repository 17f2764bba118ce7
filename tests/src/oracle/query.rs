//! A query as a structure, which is written out for the engine and never parsed.
//! A new operator is an [`Atom`] or an option, its spelling here, and its meaning in `meaning.rs`.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value as Json, json};

use super::{Key, KeyPart};

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub clauses: Vec<Clause>,
    pub matching: Matching,
    /// The option `ranking: "bm25"`.
    pub textbook: bool,
    /// The option `variants: false`.
    pub no_variants: bool,
    /// The option `syntax: "plain"`.
    pub plain: bool,
    pub prefix: bool,
    pub fuzzy: bool,
    /// Groups of phrases.
    pub synonyms: Vec<Vec<Vec<String>>>,
    pub weights: BTreeMap<&'static str, f64>,
    pub k1: Option<f64>,
    pub b: Option<f64>,
    /// The oracle itself ranks by one query: by `like` only if no clause has words to score.
    pub like: Option<Key>,
    pub also: Vec<Vec<Clause>>,
    pub depth: Option<usize>,
}

/// The option `match`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Matching {
    #[default]
    Any,
    All,
    Keywords,
    Count(usize),
    Percent(usize),
}

pub type Clause = (Occur, Atom);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occur {
    Bare,
    /// `+`
    Required,
    /// `-`
    Excluded,
    /// `NOT`
    Not,
}

#[derive(Debug, Clone)]
pub enum Atom {
    Word(String),
    /// `word*`
    Prefix(String),
    /// `*word`, or `*word*` if the flag is set.
    Within(String, bool),
    /// `word~` or `word~N`
    Typos(String, Option<usize>),
    /// `built-in`
    Joined(Vec<String>),
    /// `max_size`
    Name(Vec<String>),
    Phrase(Vec<String>),
    /// `"red fox"~N`
    Near(Vec<String>, usize),
    /// `"red fo"*`
    PhrasePrefix(Vec<String>),
    /// `*`
    Every,
    /// `title:` before any other atom.
    Field(&'static str, Box<Atom>),
    /// In parentheses: lists joined by `AND`, and those by `OR`.
    Group(Vec<Vec<Vec<Clause>>>),
}

impl Query {
    /// Any of these words.
    pub fn any<S: AsRef<str>>(words: &[S]) -> Self {
        let clause = |word: &S| (Occur::Bare, Atom::Word(word.as_ref().to_owned()));
        Self { clauses: words.iter().map(clause).collect(), ..Self::default() }
    }

    pub fn text(&self) -> String {
        spell(&self.clauses)
    }

    pub fn options(&self) -> String {
        let phrases =
            |group: &Vec<Vec<String>>| group.iter().map(|words| words.join(" ")).collect::<Json>();
        let matching = match self.matching {
            Matching::Any => None,
            Matching::All => Some(json!("all")),
            Matching::Keywords => Some(json!("keywords")),
            Matching::Count(count) => Some(json!(count)),
            Matching::Percent(percent) => Some(json!(format!("{percent}%"))),
        };
        let options = [
            ("match", matching),
            ("ranking", self.textbook.then(|| json!("bm25"))),
            ("variants", self.no_variants.then_some(Json::Bool(false))),
            ("syntax", self.plain.then(|| json!("plain"))),
            ("prefix", self.prefix.then_some(Json::Bool(true))),
            ("fuzzy", self.fuzzy.then_some(Json::Bool(true))),
            (
                "synonyms",
                (!self.synonyms.is_empty()).then(|| self.synonyms.iter().map(phrases).collect()),
            ),
            ("weights", (!self.weights.is_empty()).then(|| json!(self.weights))),
            ("k1", self.k1.map(Json::from)),
            ("b", self.b.map(Json::from)),
            ("like", self.like.as_ref().map(|key| key.iter().map(to_json).collect())),
            (
                "also",
                (!self.also.is_empty())
                    .then(|| self.also.iter().map(|other| spell(other)).collect()),
            ),
            ("depth", self.depth.map(Json::from)),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Json::Object(given.collect::<Map<_, _>>()).to_string()
    }
}

fn to_json(part: &KeyPart) -> Json {
    match part {
        KeyPart::Integer(number) => json!(number),
        KeyPart::Text(text) => json!(text),
        KeyPart::Bytes(bytes) => {
            json!(bytes.iter().fold("\\x".to_owned(), |hex, byte| format!("{hex}{byte:02x}")))
        }
    }
}

fn spell(clauses: &[Clause]) -> String {
    match clauses {
        [(Occur::Bare, Atom::Group(branches))] => spell_group(branches),
        _ => spell_list(clauses),
    }
}

fn spell_group(branches: &[Vec<Vec<Clause>>]) -> String {
    let branch = |lists: &Vec<Vec<Clause>>| {
        lists.iter().map(|list| spell_list(list)).collect::<Vec<_>>().join(" AND ")
    };
    branches.iter().map(branch).collect::<Vec<_>>().join(" OR ")
}

fn spell_list(clauses: &[Clause]) -> String {
    let spell = |(occur, atom): &Clause| match occur {
        Occur::Bare => atom.to_string(),
        Occur::Required => format!("+{atom}"),
        Occur::Excluded => format!("-{atom}"),
        Occur::Not => format!("NOT {atom}"),
    };
    clauses.iter().map(spell).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Atom {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(out, "{word}"),
            Self::Prefix(word) => write!(out, "{word}*"),
            Self::Within(word, false) => write!(out, "*{word}"),
            Self::Within(word, true) => write!(out, "*{word}*"),
            Self::Typos(word, None) => write!(out, "{word}~"),
            Self::Typos(word, Some(typos)) => write!(out, "{word}~{typos}"),
            Self::Joined(words) => write!(out, "{}", words.join("-")),
            Self::Name(words) => write!(out, "{}", words.join("_")),
            Self::Phrase(words) => write!(out, "\"{}\"", words.join(" ")),
            Self::Near(words, slop) => write!(out, "\"{}\"~{slop}", words.join(" ")),
            Self::PhrasePrefix(words) => write!(out, "\"{}\"*", words.join(" ")),
            Self::Every => write!(out, "*"),
            Self::Field(name, atom) => write!(out, "{name}:{atom}"),
            Self::Group(branches) => write!(out, "({})", spell_group(branches)),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "('{}', '{}')", self.text(), self.options())
    }
}
