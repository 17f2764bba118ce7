//! Walks a stored JSON text, at any depth and without building a tree.
//!
//! `serde_json` checks the text and decodes its escapes. It cannot say where a string lies, keep a
//! number's digits or go deeper than 128 levels, so the checked text is cut into tokens here.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::IgnoredAny;

/// Files that were saved on Windows often start with it.
pub(crate) const BYTE_ORDER_MARK: char = '\u{feff}';

/// Ranges are bytes of the text. Those of a key or a string lie within its quotes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Token {
    OpenObject,
    CloseObject,
    OpenArray,
    CloseArray,
    Key(Range<usize>),
    String(Range<usize>),
    /// A number, `true`, `false` or `null`.
    Literal(Range<usize>),
}

pub(crate) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    /// The text may hold any number of JSON values, as the lines of an array's elements do.
    pub fn new(text: &'a str) -> Result<Self, serde_json::Error> {
        let values = text.trim_start_matches(BYTE_ORDER_MARK);
        for value in serde_json::Deserializer::from_str(values).into_iter::<IgnoredAny>() {
            value?;
        }
        Ok(Self { text, at: text.len() - values.len() })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Moves to the first byte that `is_wanted`, and returns it.
    fn seek(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let rest = self.text.as_bytes().get(self.at..)?;
        self.at += rest.iter().position(|&byte| is_wanted(byte)).unwrap_or(rest.len());
        self.text.as_bytes().get(self.at).copied()
    }

    /// Reads on from just after an opening quote.
    fn string(&mut self) -> Token {
        let start = self.at;
        while self.seek(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
            self.at += 2;
        }
        let content = start..self.at;
        self.at += 1;
        match self.seek(|byte| !byte.is_ascii_whitespace()) {
            Some(b':') => Token::Key(content),
            _ => Token::String(content),
        }
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        let first = self.seek(|byte| !byte.is_ascii_whitespace() && !b",:".contains(&byte))?;
        let start = self.at;
        self.at += 1;
        Some(match first {
            b'{' => Token::OpenObject,
            b'}' => Token::CloseObject,
            b'[' => Token::OpenArray,
            b']' => Token::CloseArray,
            b'"' => self.string(),
            _ => {
                self.seek(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(&byte));
                Token::Literal(start..self.at)
            }
        })
    }
}

/// The text that the content of a checked string stands for. What a host cannot hold as text, which
/// is NUL and half of a surrogate pair, becomes U+FFFD.
pub(crate) fn unescape(content: &str) -> Cow<'_, str> {
    if !content.contains('\\') {
        return content.into();
    }
    // Only as bytes does `serde_json` accept half of a pair.
    let bytes: serde_bytes::ByteBuf =
        serde_json::from_str(&format!("\"{content}\"")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', "\u{fffd}").into()
}

/// The message for a row whose field is not JSON.
pub(crate) fn problem(error: &serde_json::Error) -> String {
    format!("it is not JSON text ({error}); mend the row, or for SQLite's JSONB index json(column)")
}
