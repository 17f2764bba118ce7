//! Writes a text with parts of it marked.

use std::ops::Range;

use unicode_segmentation::GraphemeCursor;

use crate::options::Options;
use crate::{Error, Result, limits};

pub(super) struct Markup {
    before: String,
    after: String,
    escapes: bool,
}

/// An option that is copied into the result as it is.
pub(super) fn take_string(
    options: &mut Options,
    name: &'static str,
    default: &str,
) -> Result<String> {
    let given =
        options.take_if(name, "a string with no NUL", |text: &String| !text.contains('\0'))?;
    Ok(given.unwrap_or_else(|| default.to_owned()))
}

impl Markup {
    pub fn parse(options: &mut Options) -> Result<Self> {
        Ok(Self {
            before: take_string(options, "before", "<mark>")?,
            after: take_string(options, "after", "</mark>")?,
            escapes: options.take("escape", "true or false")?.unwrap_or(true),
        })
    }

    /// Appends the bytes `shown` of `text`. Marks that touch become one, and all grow to whole
    /// characters as a reader would count them.
    pub fn write(
        &self,
        text: &str,
        shown: Range<usize>,
        mut marks: Vec<Range<usize>>,
        out: &mut String,
    ) -> Result<()> {
        let shown = whole_characters(text, 0, shown);
        let text = &text[..shown.end];
        marks.retain(|mark| mark.start < shown.end && mark.end > shown.start);
        marks.sort_by_cached_key(|mark| mark.start as u64);
        let mut joined: Vec<Range<usize>> = Vec::new();
        for mark in marks {
            let done = joined.last().map_or(shown.start, |last| last.end);
            let mark = mark.start.max(done)..mark.end.clamp(done, shown.end);
            match (whole_characters(text, done, mark), joined.last_mut()) {
                (mark, Some(last)) if mark.start == done => last.end = mark.end,
                (mark, _) => joined.push(mark),
            }
        }
        let markers = joined.len().saturating_mul(self.before.len() + self.after.len());
        if markers > limits::MARKER_BYTES {
            return Err(Error::Limit(format!(
                "the markers would take {markers} bytes, over the limit of {}; shorten the \
                 options \"before\" and \"after\"",
                limits::MARKER_BYTES
            )));
        }
        out.reserve(shown.len() + markers + 16);
        let mut done = shown.start;
        for mark in joined {
            self.copy(&text[done..mark.start], out);
            out.push_str(&self.before);
            self.copy(&text[mark.clone()], out);
            out.push_str(&self.after);
            done = mark.end;
        }
        self.copy(&text[done..], out);
        Ok(())
    }

    fn copy(&self, text: &str, out: &mut String) {
        let mut done = 0;
        for (at, byte) in text.bytes().enumerate().filter(|_| self.escapes) {
            let entity = match byte {
                b'&' => "&amp;",
                b'<' => "&lt;",
                b'>' => "&gt;",
                b'"' => "&quot;",
                b'\'' => "&#39;",
                _ => continue,
            };
            out.push_str(&text[done..at]);
            out.push_str(entity);
            done = at + 1;
        }
        out.push_str(&text[done..]);
    }
}

/// Widens `range` to grapheme boundaries. Looks back no further than `from`, which is one, so
/// that a long run of flags is read once.
fn whole_characters(text: &str, from: usize, range: Range<usize>) -> Range<usize> {
    let text = &text[from..];
    let widen = |at: usize, is_end: bool| {
        let mut cursor = GraphemeCursor::new(at - from, text.len(), true);
        let moved = match (cursor.is_boundary(text, 0), is_end) {
            (Ok(false), true) => cursor.next_boundary(text, 0),
            (Ok(false), false) => cursor.prev_boundary(text, 0),
            _ => Ok(None),
        };
        moved.ok().flatten().map_or(at, |moved| from + moved)
    };
    widen(range.start, false)..widen(range.end, true)
}
