//! Follows which HTML elements are open, to know whether text is shown and where lines end.
//!
//! This is the part of the standard's tree construction that decides those two things: see
//! <https://html.spec.whatwg.org/multipage/parsing.html> and its page on rendering. Misnested
//! formatting elements are not reopened, and stray text in a table stays in its place.

use std::ops::Range;

use smallvec::SmallVec;

use super::writer::{Separator, Writer};

/// An element deeper than this takes the place of its parent, which bounds the cost of each tag.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Display {
    Inline,
    /// A cell, an image, a control or a superscript, which parts words but not lines.
    Boxed,
    Block,
    Preformatted,
    Hidden,
}

/// How a browser shows an element by default; `None` if the standard has none of this name.
fn display(name: &str) -> Option<Display> {
    Some(match name {
        "address" | "article" | "aside" | "blockquote" | "body" | "br" | "caption" | "center"
        | "dd" | "details" | "dialog" | "dir" | "div" | "dl" | "dt" | "fieldset" | "figcaption"
        | "figure" | "footer" | "form" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "header"
        | "hgroup" | "hr" | "html" | "legend" | "li" | "main" | "menu" | "nav" | "ol"
        | "optgroup" | "option" | "p" | "search" | "section" | "summary" | "table" | "tbody"
        | "tfoot" | "thead" | "title" | "tr" | "ul" => Display::Block,
        "listing" | "plaintext" | "pre" | "textarea" | "xmp" => Display::Preformatted,
        "button" | "embed" | "img" | "input" | "math" | "object" | "select" | "sup" | "svg"
        | "td" | "text" | "th" => Display::Boxed,
        // A ruby annotation is shown, but would split the word that it annotates.
        "annotation" | "audio" | "canvas" | "datalist" | "desc" | "iframe" | "metadata"
        | "noembed" | "noframes" | "noscript" | "rp" | "rt" | "script" | "style" | "template"
        | "video" => Display::Hidden,
        "a" | "abbr" | "b" | "bdi" | "bdo" | "big" | "cite" | "code" | "del" | "dfn" | "em"
        | "font" | "head" | "i" | "ins" | "kbd" | "label" | "link" | "mark" | "meta" | "q"
        | "ruby" | "s" | "samp" | "small" | "span" | "strike" | "strong" | "sub" | "time"
        | "tt" | "u" | "var" | "wbr" => Display::Inline,
        _ => return None,
    })
}

pub(super) fn is_standard(name: &str) -> bool {
    display(name).is_some()
}

fn is_void(name: &str) -> bool {
    const VOID: [&str; 14] = [
        "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param",
        "source", "track", "wbr",
    ];
    VOID.contains(&name)
}

/// The open elements that a start tag ends, and those beyond which it does not look for them.
fn implied_ends(name: &str) -> Option<(&'static [&'static str], &'static [&'static str])> {
    Some(match name {
        "li" => (&["li"], &["ul", "ol", "menu", "table", "template"]),
        "dd" | "dt" => (&["dd", "dt"], &["dl", "table", "template"]),
        "td" | "th" => (&["td", "th", "caption"], &["table", "template"]),
        "tr" => (&["tr", "caption"], &["table", "template"]),
        "tbody" | "tfoot" | "thead" => {
            (&["tbody", "tfoot", "thead", "caption"], &["table", "template"])
        }
        "option" | "optgroup" => (&["option"], &["select", "datalist", "template"]),
        "rb" | "rp" | "rt" => (&["rb", "rp", "rt"], &["ruby", "template"]),
        _ => return None,
    })
}

/// What a start tag says besides its name.
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    pub is_hidden: bool,
    pub is_open: bool,
    pub is_self_closing: bool,
}

/// How the text within an element is shown. Its descendants inherit each of these.
#[derive(Clone, Copy, Default)]
struct Style {
    is_hidden: bool,
    is_preformatted: bool,
    /// Within SVG or MathML, where `/>` ends an element.
    is_foreign: bool,
}

struct Element {
    name: SmallVec<[u8; 16]>,
    style: Style,
    /// What parts it from the text around it.
    separator: Separator,
}

/// Takes tags and text in order, and writes what a browser would show.
pub(super) struct Page<'w> {
    out: &'w mut Writer,
    /// The innermost is last.
    open: Vec<Element>,
}

impl<'w> Page<'w> {
    pub fn new(out: &'w mut Writer) -> Self {
        Self { out, open: Vec::new() }
    }

    /// A tag costs time in proportion to this.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    fn style(&self) -> Style {
        self.open.last().map(|element| element.style).unwrap_or_default()
    }

    pub fn is_foreign(&self) -> bool {
        self.style().is_foreign
    }

    /// `name` is in lower case.
    pub fn start(&mut self, name: &str, attributes: Attributes) {
        let display = display(name).unwrap_or(Display::Inline);
        if let Some((ended, scope)) = implied_ends(name) {
            self.close(ended, scope);
        }
        let is_block = matches!(display, Display::Block | Display::Preformatted);
        if is_block && !["br", "option", "optgroup", "textarea", "title"].contains(&name) {
            self.close(&["p"], &["button", "object", "table", "template"]);
        }
        self.open.truncate(MAX_DEPTH - 1);
        let mut style = self.style();
        // Pages hide their whole body only until a script has run.
        style.is_hidden |= attributes.is_hidden && !["html", "body"].contains(&name);
        style.is_hidden |= display == Display::Hidden || (style.is_foreign && name == "title");
        style.is_hidden |= name == "dialog" && !attributes.is_open;
        style.is_preformatted |= display == Display::Preformatted;
        style.is_foreign |= ["svg", "math"].contains(&name);
        let separator = match display {
            _ if style.is_hidden => Separator::None,
            Display::Inline | Display::Hidden => Separator::None,
            Display::Boxed => Separator::Space,
            Display::Block | Display::Preformatted => Separator::Line,
        };
        self.out.separate(separator);
        let is_ended = is_void(name) || (style.is_foreign && attributes.is_self_closing);
        if !is_ended {
            self.open.push(Element { name: name.as_bytes().into(), style, separator });
        }
    }

    pub fn end(&mut self, name: &str) {
        const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];
        let ended = if HEADINGS.contains(&name) { &HEADINGS[..] } else { &[name] };
        // With no start tag, browsers make an empty paragraph of `</p>`, and `<br>` of `</br>`.
        if !self.close(ended, &["template"]) && ["p", "br"].contains(&name) {
            self.start("br", Attributes::default());
        }
    }

    /// Ends a block of Markdown, with any tag that is left open in it, even a `<template>`.
    pub fn end_block(&mut self, name: &str) {
        if !self.close(&[name], &[]) {
            self.end(name);
        }
    }

    /// Ends the innermost of the elements `ended`, and all within it, unless one of `scope` lies
    /// between. Tells whether it did.
    fn close(&mut self, ended: &[&str], scope: &[&str]) -> bool {
        let is_among = |element: &Element, names: &[&str]| {
            names.iter().any(|name| name.as_bytes() == &element.name[..])
        };
        let found = self.open.iter().rposition(|e| is_among(e, ended) || is_among(e, scope));
        match found {
            Some(at) if is_among(&self.open[at], ended) => {
                self.open.drain(at..).for_each(|element| self.out.separate(element.separator));
                true
            }
            _ => false,
        }
    }

    /// `source` is where the text came from.
    pub fn text(&mut self, text: &[u8], source: Range<usize>) {
        match self.style() {
            Style { is_hidden: true, .. } => {}
            Style { is_preformatted: true, .. } => self.out.push(text, source),
            _ => self.out.push_collapsed(text, source),
        }
    }
}
