//! Reads HTML with a tokenizer that follows the standard, and so takes any text as a browser does.

use std::ops::Range;

use html5gum::{Emitter, State, Tokenizer};

use super::elements::{self, Attributes, Page};
use super::writer::Writer;
use crate::Result;
use crate::common::effort::Effort;

/// The longest character reference, `&CounterClockwiseContourIntegral;`.
const REFERENCE_BYTES: usize = 33;

pub(super) fn read_page(source: &str, out: &mut Writer, effort: &Effort<'_>) -> Result<()> {
    read(source, 0, &mut Page::new(out), effort)
}

/// Adds a fragment to a page. `offset` is where the fragment starts in the source.
pub(super) fn read(
    fragment: &str,
    offset: usize,
    page: &mut Page<'_>,
    effort: &Effort<'_>,
) -> Result<()> {
    let reader = Reader {
        fragment: fragment.as_bytes(),
        offset,
        position: 0,
        page,
        tag: Tag::default(),
        last_start_tag: Vec::new(),
        work: 0,
    };
    for Ok(work) in Tokenizer::new_with_emitter(fragment, reader) {
        effort.spend(work)?;
    }
    Ok(())
}

/// Whether a text has an end tag, a comment or a character reference, or a start tag that has
/// an attribute, breaks a line or opens the text with a block. `a < b`, `Vec<String>` and `the <select> tag` have none.
/// What lies between backticks is Markdown's code.
pub(super) fn has_markup(text: &str) -> bool {
    let name_length = |rest: &str| rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
    let opening = text.trim_start().strip_prefix('<');
    let is_tag = |rest: &str| {
        let (name, after) = rest.split_at(name_length(rest));
        let (name, inside) = (name.to_ascii_lowercase(), after.split_once('>').map(|tag| tag.0));
        let is_first = opening.is_some_and(|all| all.starts_with(rest));
        let is_meant = |inside: &str| {
            inside.contains('=')
                || ["br", "hr", "wbr"].contains(&&*name)
                || (is_first && elements::is_block(&name))
        };
        rest.starts_with(['/', '!'])
            || (elements::is_standard(&name) && inside.is_some_and(is_meant))
    };
    let is_reference = |rest: &str| {
        let rest = rest.strip_prefix('#').unwrap_or(rest);
        name_length(rest) > 1 && rest[name_length(rest)..].starts_with(';')
    };
    text.split('`').step_by(2).any(|text| {
        text.split('<').skip(1).any(is_tag) || text.split('&').skip(1).any(is_reference)
    })
}

/// The tag that is being read.
#[derive(Default)]
struct Tag {
    is_end: bool,
    name: Vec<u8>,
    attributes: Attributes,
    attribute_name: Vec<u8>,
    attribute_value: Vec<u8>,
}

impl Tag {
    fn restart(&mut self, is_end: bool) {
        self.finish_attribute();
        self.name.clear();
        (self.is_end, self.attributes) = (is_end, Attributes::default());
    }

    fn finish_attribute(&mut self) {
        let value = &mut self.attribute_value;
        value.retain(|byte| !byte.is_ascii_whitespace());
        value.make_ascii_lowercase();
        self.attributes.is_hidden |= match &self.attribute_name[..] {
            // Browsers search such an element, and then show it.
            b"hidden" => value != b"until-found",
            b"style" => {
                let mut rules = value.split(|&byte| byte == b';');
                let display = rules.rfind(|rule| rule.starts_with(b"display:"));
                display.is_some_and(|rule| rule.starts_with(b"display:none"))
            }
            _ => false,
        };
        self.attributes.is_open |= self.attribute_name == b"open";
        self.attribute_name.clear();
        self.attribute_value.clear();
    }
}

/// Passes the tokenizer's tags and text to a page. Its tokens are amounts of work done.
struct Reader<'a, 'w> {
    fragment: &'a [u8],
    offset: usize,
    /// How much of the fragment has been read.
    position: usize,
    page: &'a mut Page<'w>,
    tag: Tag,
    last_start_tag: Vec<u8>,
    work: usize,
}

impl Reader<'_, '_> {
    /// The bytes of the fragment that have just given `text`.
    fn origin(&self, text: &[u8]) -> Range<usize> {
        let end = self.position.min(self.fragment.len());
        // The tokenizer may have looked one byte ahead.
        for end in [end, end.saturating_sub(1)] {
            if self.fragment[..end].ends_with(text) {
                return end - text.len()..end;
            }
        }
        let earliest = end.saturating_sub(REFERENCE_BYTES);
        match self.fragment[earliest..end].iter().rposition(|&byte| byte == b'&') {
            Some(at) => earliest + at..end,
            None => end.saturating_sub(1)..end,
        }
    }
}

impl Emitter for Reader<'_, '_> {
    type Token = usize;

    fn pop_token(&mut self) -> Option<usize> {
        if self.work == 0 { None } else { Some(std::mem::take(&mut self.work)) }
    }

    fn move_position(&mut self, offset: isize) {
        self.position = self.position.saturating_add_signed(offset);
    }

    fn emit_string(&mut self, text: &[u8]) {
        // Browsers drop NUL.
        if text != b"\0" {
            let origin = self.origin(text);
            self.page.text(text, self.offset + origin.start..self.offset + origin.end);
        }
        self.work += 3 + text.len() / 4;
    }

    fn init_start_tag(&mut self) {
        self.tag.restart(false);
    }

    fn init_end_tag(&mut self) {
        self.tag.restart(true);
    }

    fn push_tag_name(&mut self, part: &[u8]) {
        self.tag.name.extend_from_slice(part);
    }

    fn set_self_closing(&mut self) {
        self.tag.attributes.is_self_closing = true;
    }

    fn init_attribute(&mut self) {
        self.tag.finish_attribute();
        self.work += 5;
    }

    fn push_attribute_name(&mut self, part: &[u8]) {
        self.tag.attribute_name.extend_from_slice(part);
    }

    fn push_attribute_value(&mut self, part: &[u8]) {
        if matches!(&self.tag.attribute_name[..], b"hidden" | b"style") {
            self.tag.attribute_value.extend_from_slice(part);
        }
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.tag.finish_attribute();
        self.work += 10 + self.page.depth();
        let name = String::from_utf8_lossy(&self.tag.name);
        if self.tag.is_end {
            self.page.end(&name);
            return None;
        }
        let is_foreign = self.page.is_foreign();
        self.page.start(&name, self.tag.attributes);
        self.last_start_tag.clone_from(&self.tag.name);
        match &*name {
            _ if is_foreign && self.tag.attributes.is_self_closing => None,
            "noframes" => Some(State::RawText),
            _ => html5gum::naive_next_state(&self.tag.name),
        }
    }

    fn set_last_start_tag(&mut self, name: Option<&[u8]>) {
        name.unwrap_or_default().clone_into(&mut self.last_start_tag);
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.tag.is_end && self.tag.name == self.last_start_tag
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.page.is_foreign()
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn init_comment(&mut self) {
        self.work += 5;
    }

    // Nothing below is shown.
    fn emit_eof(&mut self) {}
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn set_force_quirks(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}
