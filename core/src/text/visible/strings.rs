//! The visible text of JSON: its strings, one to a line, without its keys.

use std::ops::Range;

use super::writer::{Separator, Writer};
use super::{Markup, html, markdown};
use crate::Result;
use crate::common::budget;
use crate::common::effort::Effort;
use crate::text::json::{self, Token, Tokens};

pub(super) fn read(
    source: &str,
    tokens: Tokens<'_>,
    markup: Markup,
    out: &mut Writer,
    effort: &Effort<'_>,
) -> Result<()> {
    let read_markup = match markup {
        Markup::JsonHtml => html::read_page,
        _ => markdown::read,
    };
    for token in tokens {
        effort.spend(3)?;
        let Token::String(string) = token else { continue };
        out.separate(Separator::Break);
        if markup == Markup::Json {
            unescape(source, string, out, effort)?;
            continue;
        }
        // Each string is a page of its own, so a tag that one leaves open hides no other.
        let (mut page, first) = (out.fresh(), out.origins().len());
        unescape(source, string, &mut page, effort)?;
        let page = page.finish();
        budget::claim(markup.reading_bytes(page.text.as_bytes()))?;
        read_markup(&page.text, out, effort)?;
        out.trace_back(first, &page, source);
    }
    Ok(())
}

/// Escapes are decoded apart from the text between them, which so keeps its offsets.
fn unescape(
    source: &str,
    mut rest: Range<usize>,
    out: &mut Writer,
    effort: &Effort<'_>,
) -> Result<()> {
    while !rest.is_empty() {
        let content = &source[rest.clone()];
        let length = match content.find('\\') {
            Some(0) => leading_escapes(content.as_bytes()),
            Some(plain) => plain,
            None => content.len(),
        };
        out.push(json::unescape(&content[..length]).as_bytes(), rest.start..rest.start + length);
        rest.start += length;
        effort.spend(10 + length / 8)?;
    }
    Ok(())
}

/// The length of the first escape, with the second half of a surrogate pair.
fn leading_escapes(content: &[u8]) -> usize {
    match content {
        [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _, b'\\', b'u', ..] => {
            12
        }
        [_, b'u', ..] => 6,
        _ => 2,
    }
}
