//! The passages to index, and the queries to ask.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Row `n` of a table, counting from 0, has the id `n + 1`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Passage {
    pub title: String,
    #[serde(alias = "text")]
    pub body: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueryKind {
    Word,
    Any,
    All,
    Phrase,
    Sentence,
}

/// Its words are lower-case letters and digits, which no engine's syntax needs escaped. Among any
/// words, only Inlay and Tantivy understand a leading `+` or `-`.
#[derive(Debug, Clone, Hash, Deserialize)]
pub struct Query {
    pub kind: QueryKind,
    pub words: Vec<String>,
}

impl Query {
    pub fn word(word: &str) -> Self {
        Self { kind: QueryKind::Word, words: vec![word.to_owned()] }
    }

    /// In the syntax that Inlay and Tantivy share.
    pub fn web_syntax(&self) -> String {
        match self.kind {
            QueryKind::All => format!("+{}", self.words.join(" +")),
            QueryKind::Phrase => format!("\"{}\"", self.words.join(" ")),
            _ => self.words.join(" "),
        }
    }
}

/// The search options that the benchmark knows the right answers for. It displays as JSON.
#[derive(Debug, Clone, Copy, Hash)]
pub struct SearchOptions {
    pub prefix: bool,
    pub fuzzy: bool,
    /// By [`popularity`].
    pub boost: bool,
    /// `"ranking": "bm25"`
    pub textbook: bool,
}

impl SearchOptions {
    pub const DEFAULT: Self = Self { prefix: false, fuzzy: false, boost: false, textbook: false };
}

impl fmt::Display for SearchOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.prefix, r#""prefix": true"#),
            (self.fuzzy, r#""fuzzy": true"#),
            (self.boost, r#""boost": "popularity""#),
            (self.textbook, r#""ranking": "bm25""#),
        ];
        let given: Vec<&str> = options.iter().filter(|it| it.0).map(|it| it.1).collect();
        write!(out, "{{{}}}", given.join(", "))
    }
}

/// A number with a long tail, as counts of views have, and no relation to the row's text or place.
/// Half of the rows have 0, and one row in `n + 1` has `n` or more.
pub fn popularity(id: usize) -> i64 {
    const MOST: usize = 1_000_000;
    (MOST / (scatter(id, 200) % MOST + 1) - 1) as i64
}

/// Opens a file, and decompresses it if its name ends in `.gz`.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let compressed = path.extension().is_some_and(|extension| extension == "gz");
    Ok(if compressed { Box::new(flate2::read::GzDecoder::new(file)) } else { Box::new(file) })
}

/// Up to `limit` lines of JSON.
pub fn json_lines<T: DeserializeOwned>(input: impl Read, limit: usize) -> Result<Vec<T>> {
    let lines = std::io::BufRead::lines(BufReader::new(input)).take(limit);
    lines.map(|line| Ok(serde_json::from_str(&line?)?)).collect()
}

/// The same unrelated number for the same arguments.
pub fn scatter(id: usize, salt: u64) -> usize {
    fastrand::Rng::with_seed((id as u64) << 8 | salt).usize(..)
}
