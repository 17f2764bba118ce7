//! The passages to index, and the queries to ask.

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
