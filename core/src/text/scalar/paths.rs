//! The paths of a JSON document, and the values at them.
//!
//! A `json value` field is one dictionary, in which each key is a [`Path`] and then a value. So the
//! values of a path are neighbours, and a new key costs what a new value does.
//!
//! ```text
//! a byte for the length, then each key after a dot; past 62 bytes, 47 of those and a 128-bit hash
//! ```

use xxhash_rust::xxh3::xxh3_128;

use super::Scalar;
use crate::Result;
use crate::text::json::{self, Token, Tokens};

const PATH_BYTES: usize = 64;
/// Where the hash of a long path starts.
const HASH_START: usize = PATH_BYTES - size_of::<u128>();
/// At most the memory that one value takes until its segment is written, beyond its own text.
const VALUE_BYTES: usize = 5 * PATH_BYTES;

/// The keys that lead to a value. Arrays add nothing to it. The default is the document itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Path([u8; PATH_BYTES]);

impl Default for Path {
    fn default() -> Self {
        Self([0; PATH_BYTES])
    }
}

impl Path {
    /// The path beneath this one by some keys, with dots between them.
    pub fn join(self, keys: &str) -> Self {
        keys.split('.').fold(self, Self::child)
    }

    fn child(mut self, key: &str) -> Self {
        let start = self.as_bytes().len();
        let end = start + 1 + key.len();
        if end < PATH_BYTES {
            self.0[start] = b'.';
            self.0[start + 1..end].copy_from_slice(key.as_bytes());
        } else {
            let whole = [self.as_bytes(), b".", key.as_bytes()].concat();
            self.0[..HASH_START].copy_from_slice(&whole[..HASH_START]);
            self.0[HASH_START..].copy_from_slice(&xxh3_128(&whole).to_be_bytes());
        }
        self.0[0] = (end.min(PATH_BYTES) - 1) as u8;
        self
    }

    pub fn is_document(&self) -> bool {
        self.0[0] == 0
    }

    /// No path's bytes start with another's.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..=usize::from(self.0[0])]
    }
}

/// Visits each value of a document with its path, and `None` for each object and array. It passes
/// over nulls.
pub(crate) fn for_each<'a>(
    tokens: Tokens<'a>,
    visit: &mut dyn FnMut(&Path, Option<Scalar<'a>>) -> Result<()>,
) -> Result<()> {
    let (text, mut path, mut objects) = (tokens.text(), Path::default(), Vec::new());
    for token in tokens {
        match token {
            Token::OpenObject => visit(objects.push_mut(path), None)?,
            Token::CloseObject => path = objects.pop().unwrap_or_default(),
            Token::OpenArray => visit(&path, None)?,
            Token::CloseArray => {}
            Token::Key(key) => {
                path = objects.last().copied().unwrap_or_default();
                // A key with dots stands for objects within objects.
                for (dots, key) in json::unescape(&text[key]).split('.').enumerate() {
                    if dots > 0 {
                        visit(&path, None)?;
                    }
                    path = path.child(key);
                }
            }
            Token::String(content) => {
                visit(&path, Some(Scalar::Text(json::unescape(&text[content]))))?;
            }
            Token::Literal(literal) => match &text[literal] {
                "null" => {}
                literal => visit(&path, Some(number_of(literal)))?,
            },
        }
    }
    Ok(())
}

/// A fraction is rounded to a float, as a filter's is, so that the same digits are the same value.
fn number_of(literal: &str) -> Scalar<'_> {
    let is_whole = literal.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let parsed = || Scalar::from_json(&serde_json::from_str(literal).ok()?);
    (if is_whole { None } else { parsed() }).unwrap_or(Scalar::Number(literal.into()))
}

/// At most the memory that indexing a document's paths takes.
pub(crate) fn indexing_bytes(text: &[u8]) -> usize {
    // A dot in a key, which may be an escape, makes a path too.
    text.iter().filter(|byte| b",{[.\\".contains(byte)).count().saturating_mul(VALUE_BYTES)
}
