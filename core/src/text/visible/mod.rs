//! What a reader sees of a text with markup. Only that is indexed, highlighted and cut into snippets.
//!
//! The terms of a field follow from it, so a change here needs new [`Rules`](super::analysis::Rules).

mod elements;
mod html;
mod markdown;
mod strings;
mod writer;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::writer::{Origin, Writer};
use super::json;
use crate::common::effort::Effort;
use crate::common::{budget, limits};
use crate::{Error, Result};

/// How a text field is written, if not as plain text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Markup {
    Html,
    Markdown,
    Json,
    /// JSON whose strings are HTML.
    JsonHtml,
    JsonMarkdown,
}

impl Markup {
    /// Its keywords in a list of fields.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Markdown => "markdown",
            Self::Json => "json",
            Self::JsonHtml => "json html",
            Self::JsonMarkdown => "json markdown",
        }
    }

    /// JSON whose strings have this markup.
    pub(crate) fn within_json(self) -> Self {
        match self {
            Self::Html => Self::JsonHtml,
            Self::Markdown => Self::JsonMarkdown,
            json => json,
        }
    }

    /// At most the memory that reading `source` takes.
    pub(crate) fn reading_bytes(self, source: &[u8]) -> usize {
        let has_tree = matches!(self, Self::Markdown | Self::JsonMarkdown);
        let tree = if has_tree { markdown::tree_bytes(source) } else { 0 };
        source.len().saturating_mul(4).saturating_add(tree)
    }

    /// Whether a text that may belong to any field looks as if it had this markup.
    pub(crate) fn resembles(self, source: &str) -> bool {
        match self {
            Self::Html => html::has_markup(source),
            Self::Markdown => markdown::has_markup(source),
            Self::Json | Self::JsonHtml | Self::JsonMarkdown => {
                source
                    .trim_start_matches(json::BYTE_ORDER_MARK)
                    .trim_start()
                    .starts_with(['{', '['])
                    && json::Tokens::new(source).is_ok()
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct VisibleText<'a> {
    pub text: Cow<'a, str>,
    /// Why the source could not be read as its markup, in which case `text` is the source.
    pub problem: Option<String>,
    /// The offsets in `text` that no phrase may cross, ascending.
    breaks: Vec<u32>,
    /// Empty unless they were asked for, and `text` differs from the source.
    origins: Vec<Origin>,
}

impl<'a> VisibleText<'a> {
    /// Takes time linear in the source. Plain text is not copied.
    pub fn new(markup: Option<Markup>, source: Cow<'a, str>, effort: &Effort<'_>) -> Result<Self> {
        Self::read(markup, source, Writer::default(), effort)
    }

    /// The same, for a caller that needs [`VisibleText::in_source`].
    pub fn with_origins(
        markup: Option<Markup>,
        source: &'a str,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        Self::read(markup, source.into(), Writer::with_origins(), effort)
    }

    fn read(
        markup: Option<Markup>,
        source: Cow<'a, str>,
        mut out: Writer,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let Some(markup) = markup else { return Ok(Self { text: source, ..Self::default() }) };
        if source.len() > limits::FIELD_BYTES {
            let (bytes, limit) = (source.len(), limits::FIELD_BYTES);
            return Err(Error::Limit(format!(
                "the text's {bytes} bytes are over the limit of {limit}; pass a part of it"
            )));
        }
        budget::claim(markup.reading_bytes(source.as_bytes()))?;
        match markup {
            Markup::Html => html::read_page(&source, &mut out, effort)?,
            Markup::Markdown => markdown::read(&source, &mut out, effort)?,
            Markup::Json | Markup::JsonHtml | Markup::JsonMarkdown => {
                match json::Tokens::new(&source) {
                    Ok(tokens) => strings::read(&source, tokens, markup, &mut out, effort)?,
                    Err(error) => {
                        let problem = Some(json::problem(&error));
                        return Ok(Self { text: source, problem, ..Self::default() });
                    }
                }
            }
        }
        Ok(out.finish())
    }

    /// How many positions stay empty before the word at `offset`: one for each break so far. So a
    /// phrase never joins two strings of a JSON text, whose order a host need not keep.
    #[inline]
    pub fn gaps_before(&self, offset: usize) -> u32 {
        self.breaks.partition_point(|&at| at as usize <= offset) as u32
    }

    pub fn has_break_in(&self, bytes: Range<usize>) -> bool {
        self.gaps_before(bytes.start) < self.gaps_before(bytes.end.saturating_sub(1))
    }

    /// The bytes of `source` from which the non-empty range `bytes` of the text came.
    pub fn in_source(&self, bytes: Range<usize>, source: &str) -> Range<usize> {
        let origin_of = |offset: usize| {
            let after = self.origins.partition_point(|origin| origin.text.start <= offset);
            self.origins.get(after.checked_sub(1)?)
        };
        let (Some(first), Some(last)) = (origin_of(bytes.start), origin_of(bytes.end - 1)) else {
            return bytes;
        };
        let start = first.locate(bytes.start).unwrap_or(first.source.start);
        let end = last.locate(bytes.end).unwrap_or(last.source.end);
        source.floor_char_boundary(start)..source.ceil_char_boundary(end.max(start + 1))
    }
}
