//! Reads CommonMark with GitHub's tables, task lists, strikethrough and footnotes. Its blocks go to
//! the page as the HTML elements that they stand for, so they nest with any HTML in the text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, TagEnd};

use super::elements::{Attributes, Page};
use super::html;
use super::writer::Writer;
use crate::Result;
use crate::common::effort::Effort;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_FOOTNOTES);

/// At most the size of the parser's tree, which nothing can stop it from building. Each line and
/// each sign can add two nodes of 48 bytes, to a vector that may have twice the room it needs.
pub(super) fn tree_bytes(source: &[u8]) -> usize {
    let signs = source.iter().filter(|byte| b"\n\r!&#*+-<>[\\]_`|~)".contains(byte)).count();
    signs.saturating_mul(4 * 48).saturating_add(2 * source.len())
}

pub(super) fn read(source: &str, out: &mut Writer, effort: &Effort<'_>) -> Result<()> {
    let mut page = Page::new(out);
    // The lines of an HTML block so far, and where the first starts. A tag may span them.
    let (mut block, mut block_start) = (String::new(), 0);
    for (event, range) in Parser::new_ext(source, EXTENSIONS).into_offset_iter() {
        effort.spend(20 + page.depth())?;
        match event {
            Event::Text(text) | Event::Code(text) => {
                page.text(text.as_bytes(), origin(source, range, &text));
                effort.spend(text.len() / 4)?;
            }
            Event::Html(line) => {
                if block.is_empty() {
                    block_start = range.start;
                }
                block.push_str(&line);
            }
            Event::End(TagEnd::HtmlBlock) => {
                html::read(&std::mem::take(&mut block), block_start, &mut page, effort)?;
            }
            Event::InlineHtml(tag) => html::read(&tag, range.start, &mut page, effort)?,
            Event::Start(tag) => {
                if let Some(name) = element(tag.to_end()) {
                    page.start(name, Attributes::default());
                }
            }
            Event::End(tag) => {
                if let Some(name) = element(tag) {
                    page.end(name);
                }
            }
            Event::HardBreak | Event::Rule => page.start("br", Attributes::default()),
            Event::SoftBreak => page.text(b" ", range),
            _ => {}
        }
    }
    Ok(())
}

/// The bytes of `range` that hold `text`, which leaves out the marks around code.
fn origin(source: &str, range: Range<usize>, text: &str) -> Range<usize> {
    let within = source.get(range.clone()).unwrap_or_default();
    match within.find(text) {
        Some(at) => range.start + at..range.start + at + text.len(),
        None => range,
    }
}

/// The element that shows its content as this one of Markdown does. Inline styles need none.
fn element(tag: TagEnd) -> Option<&'static str> {
    Some(match tag {
        TagEnd::Paragraph => "p",
        TagEnd::Heading(_) => "h1",
        TagEnd::BlockQuote(_) | TagEnd::FootnoteDefinition => "blockquote",
        TagEnd::CodeBlock => "pre",
        TagEnd::List(_) => "ul",
        TagEnd::Item => "li",
        TagEnd::Table => "table",
        TagEnd::TableHead | TagEnd::TableRow => "tr",
        TagEnd::TableCell => "td",
        // Its content is the description that a reader does not see.
        TagEnd::Image => "canvas",
        _ => return None,
    })
}
