//! Follows which HTML elements are open, to know whether text is shown and where lines end.
//!
//! This is the part of the standard's tree construction that decides those two things: see
//! <https://html.spec.whatwg.org/multipage/parsing.html> and its page on rendering. Stray text in
//! a table stays in its place.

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

pub(super) fn is_block(name: &str) -> bool {
    matches!(display(name), Some(Display::Block | Display::Preformatted))
}

fn is_void(name: &str) -> bool {
    const VOID: [&str; 14] = [
        "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param",
        "source", "track", "wbr",
    ];
    VOID.contains(&name)
}

/// The elements that go on past the end of the one around them, until their own end tag.
const FORMATTING: [&str; 14] = [
    "a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u",
];
/// The elements that no formatting goes on past, and within which none from outside can be ended.
const MARKERS: [&str; 6] = ["caption", "marquee", "object", "td", "template", "th"];
const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];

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
        "button" => (&["button"], &MARKERS),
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
    display: Display,
    /// Whether it hides its content, whatever the elements around it do.
    hides: bool,
    style: Style,
}

impl Element {
    fn is_among(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.as_bytes() == &self.name[..])
    }

    /// What parts it from the text around it.
    fn separator(&self) -> Separator {
        match self.display {
            _ if self.style.is_hidden => Separator::None,
            Display::Inline | Display::Hidden => Separator::None,
            Display::Boxed => Separator::Space,
            Display::Block | Display::Preformatted => Separator::Line,
        }
    }
}

/// Takes tags and text in order, and writes what a browser would show.
pub(super) struct Page<'w> {
    out: &'w mut Writer,
    /// The innermost is last.
    open: Vec<Element>,
    /// The hidden formatting elements that another's end cut short, and that go on with the next
    /// text. Each has the number of markers that were open around it.
    cut_short: Vec<(Element, usize)>,
}

impl<'w> Page<'w> {
    pub fn new(out: &'w mut Writer) -> Self {
        Self { out, open: Vec::new(), cut_short: Vec::new() }
    }

    /// A tag costs time in proportion to this.
    pub fn depth(&self) -> usize {
        self.open.len() + self.cut_short.len()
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
        if HEADINGS.contains(&name) && self.open.last().is_some_and(|own| own.is_among(&HEADINGS)) {
            self.close(&HEADINGS, &[]);
        }
        if ["a", "nobr"].contains(&name) && !self.is_foreign() {
            self.end_formatting(name);
        }
        if (!is_block || name == "br") && !MARKERS.contains(&name) {
            self.resume_formatting();
        }
        // Pages hide their whole body only until a script has run.
        let hides = (attributes.is_hidden && !["html", "body"].contains(&name))
            || display == Display::Hidden
            || (self.is_foreign() && name == "title")
            || (name == "dialog" && !attributes.is_open);
        self.open(Element {
            name: name.as_bytes().into(),
            display,
            hides,
            style: Style::default(),
        });
        self.out.separate(self.open[self.open.len() - 1].separator());
        if is_void(name) || (self.is_foreign() && attributes.is_self_closing) {
            self.open.pop();
        }
    }

    /// Puts an element within the innermost, whose style it inherits.
    fn open(&mut self, mut element: Element) {
        self.open.truncate(MAX_DEPTH - 1);
        element.style = self.style();
        element.style.is_hidden |= element.hides;
        element.style.is_preformatted |= element.display == Display::Preformatted;
        element.style.is_foreign |= element.is_among(&["svg", "math"]);
        self.open.push(element);
    }

    pub fn end(&mut self, name: &str) {
        if FORMATTING.contains(&name) {
            return self.end_formatting(name);
        }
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
        self.cut_short.clear();
    }

    /// The place of the innermost of the elements `names`, unless one of `scope` lies within it.
    fn find(&self, names: &[&str], scope: &[&str]) -> Option<usize> {
        let at = self.open.iter().rposition(|own| own.is_among(names) || own.is_among(scope))?;
        self.open[at].is_among(names).then_some(at)
    }

    /// Ends the element that [`Page::find`] finds, and all within it. Tells whether there was one.
    fn close(&mut self, ended: &[&str], scope: &[&str]) -> bool {
        let Some(at) = self.find(ended, scope) else { return false };
        let mut markers = None;
        if !self.cut_short.is_empty() || self.style().is_hidden {
            let outside = markers_among(&self.open[..at]);
            self.cut_short.retain(|own| own.1 <= outside);
            markers = Some(outside);
        }
        for element in self.open.drain(at..) {
            self.out.separate(element.separator());
            markers = markers.filter(|_| !element.is_among(&MARKERS));
            if element.hides && element.is_among(&FORMATTING) && self.cut_short.len() < MAX_DEPTH {
                self.cut_short.extend(markers.map(|markers| (element, markers)));
            }
        }
        true
    }

    /// Ends a formatting element, but not the blocks and the other formatting within it. That is
    /// what the standard's adoption agency comes to for the text that follows.
    fn end_formatting(&mut self, name: &str) {
        self.resume_formatting();
        let Some(at) = self.find(&[name], &MARKERS) else { return };
        if self.open[at..].iter().any(|own| own.is_among(&["table"])) {
            return;
        }
        let within = self.open.split_off(at + 1);
        self.open.pop();
        for element in within {
            let is_block = matches!(element.display, Display::Block | Display::Preformatted);
            if !is_block && !element.is_among(&FORMATTING) {
                self.out.separate(element.separator());
                continue;
            }
            let was_hidden = element.style.is_hidden;
            self.open(element);
            if was_hidden {
                self.out.separate(self.open[self.open.len() - 1].separator());
            }
        }
    }

    /// Opens again what was cut short, unless a marker has opened since.
    #[inline]
    fn resume_formatting(&mut self) {
        if !self.cut_short.is_empty() {
            let markers = markers_among(&self.open);
            let first = self.cut_short.partition_point(|own| own.1 < markers);
            self.cut_short.split_off(first).into_iter().for_each(|(own, _)| self.open(own));
        }
    }

    /// `source` is where the text came from.
    pub fn text(&mut self, text: &[u8], source: Range<usize>) {
        // White space between the parts of a table is no text.
        if !self.cut_short.is_empty() && !text.trim_ascii().is_empty() {
            self.resume_formatting();
        }
        match self.style() {
            Style { is_hidden: true, .. } => {}
            Style { is_preformatted: true, .. } => self.out.push(text, source),
            _ => self.out.push_collapsed(text, source),
        }
    }
}

fn markers_among(elements: &[Element]) -> usize {
    elements.iter().filter(|own| own.is_among(&MARKERS)).count()
}
