//! Reads CommonMark with GitHub's tables, task lists, strikethrough, footnotes and alerts. Its
//! blocks go to the page as the HTML elements that they stand for, so they nest with any HTML in the
//! text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::elements::{Attributes, Page};
use super::html;
use super::writer::Writer;
use crate::Result;
use crate::common::effort::Effort;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_GFM);

/// At most the size of the parser's tree, which nothing can stop it from building. Each line and
/// each sign can add two nodes of 48 bytes, to a vector that may have twice the room it needs.
pub(super) fn tree_bytes(source: &[u8]) -> usize {
    let signs = source.iter().filter(|byte| b"\n\r!&#*+-<>[\\]_`|~)".contains(byte)).count();
    signs.saturating_mul(4 * 48).saturating_add(2 * source.len())
}

/// Whether a text has marks that plain text seldom has, as `2*3*4`, `snake_case` and `__init__` have not.
pub(super) fn has_markup(text: &str) -> bool {
    const LINE_STARTS: [&str; 10] =
        ["# ", "## ", "### ", "####", "> ", "- ", "* ", "| ", "~~~", "---"];
    let has_emphasis = |mark: char| {
        let is_start = |word: &str| {
            word.starts_with(mark)
                && !word.starts_with("__")
                && word.contains(char::is_alphanumeric)
        };
        let is_end =
            |word: &str| word.trim_end_matches(['.', ',', ':', ';', '!', '?']).ends_with(mark);
        text.split_whitespace().skip_while(|word| !is_start(word)).any(is_end)
    };
    text.lines().any(|line| LINE_STARTS.iter().any(|start| line.trim_start().starts_with(start)))
        || ["`", "**", "~~"].iter().any(|mark| text.matches(mark).nth(1).is_some())
        || text.contains("](")
        || ['*', '_'].into_iter().any(has_emphasis)
        || html::has_markup(text)
}

/// The length of the YAML between two lines of `---` that starts a text. The parser's own option
/// would hide such a block anywhere, and one that has no keys.
fn front_matter_bytes(source: &str) -> Option<usize> {
    let mut lines = source.split_inclusive('\n');
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut length = lines.next().filter(|line| is_fence(line))?.len();
    // A blank line after the first makes that a rule.
    lines.clone().next().filter(|line| !line.trim().is_empty())?;
    let mut has_key = false;
    for line in lines {
        length += line.len();
        if is_fence(line) {
            return has_key.then_some(length);
        }
        has_key |= line.split_whitespace().next().is_some_and(|word| word.ends_with(':'));
    }
    None
}

/// Where the `{#anchor}` that ends a heading starts in its source. The parser's own option would
/// hide any braces there, as those of `GET /users/{id}`.
fn anchor_start(heading: &str) -> Option<usize> {
    let (before, rest) = heading.rsplit_once('{')?;
    let (inside, after) = rest.split_once('}')?;
    let mut words = inside.trim_start_matches(':').split_whitespace();
    let is_anchor = words.next().is_some_and(|id| id.len() > 1 && id.starts_with('#'))
        && words.all(|word| word.starts_with('.') || word.contains('='))
        && after.chars().all(|c| c.is_whitespace() || "#=->".contains(c));
    is_anchor.then_some(before.len())
}

pub(super) fn read(source: &str, out: &mut Writer, effort: &Effort<'_>) -> Result<()> {
    let mut page = Page::new(out);
    // The lines of an HTML block so far, and where the first starts. A tag may span them.
    let (mut block, mut block_start) = (String::new(), 0);
    // The anchor of the last heading, up to that heading's end.
    let mut anchor = 0..0;
    let text = source.trim_start_matches('\u{feff}');
    let start = source.len() - text.len() + front_matter_bytes(text).unwrap_or(0);
    for (event, range) in Parser::new_ext(&source[start..], EXTENSIONS).into_offset_iter() {
        let range = start + range.start..start + range.end;
        effort.spend(20 + page.depth())?;
        if let Event::Start(Tag::Heading { .. }) = event
            && let Some(at) = source.get(range.clone()).and_then(anchor_start)
        {
            anchor = range.start + at..range.end;
        }
        match event {
            Event::Text(_) if anchor.contains(&range.start) => {}
            Event::Text(text) if range.contains(&anchor.start) && !anchor.is_empty() => {
                let text = text.rsplit_once('{').map_or(&*text, |(before, _)| before);
                page.text(text.as_bytes(), origin(source, range, text));
            }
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
                    page.end_block(name);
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
