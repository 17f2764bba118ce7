//! Writes a text with parts of it marked.

use std::ops::Range;

use unicode_segmentation::GraphemeCursor;

use crate::common::effort::Effort;
use crate::common::options::Options;
use crate::common::{budget, limits};
use crate::{Error, Result};

/// The strings that go around a match, and whether the text is escaped as HTML.
#[derive(Clone)]
pub(super) struct Markers {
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

impl Markers {
    pub fn parse(options: &mut Options) -> Result<Self> {
        Ok(Self {
            before: take_string(options, "before", "<mark>")?,
            after: take_string(options, "after", "</mark>")?,
            escapes: options.take_flag_or("escape", true)?,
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
        effort: &Effort<'_>,
    ) -> Result<()> {
        let shown = whole_characters(text, 0, shown);
        let text = &text[..shown.end];
        marks.retain(|mark| mark.start < shown.end && mark.end > shown.start);
        marks.sort_by_key(|mark| mark.start);
        let mut joined: Vec<Range<usize>> = Vec::new();
        for mark in marks {
            let done = joined.last().map_or(shown.start, |last| last.end);
            let mark = mark.start.max(done)..mark.end.clamp(done, shown.end);
            match (whole_characters(text, done, mark), joined.last_mut()) {
                (mark, Some(last)) if mark.start == done => last.end = mark.end,
                (mark, _) => joined.push(mark),
            }
            effort.spend(10)?;
        }
        let markers = joined.len().saturating_mul(self.before.len() + self.after.len());
        if markers > limits::MARKER_BYTES {
            return Err(Error::Limit(format!(
                "the markers would take {markers} bytes, over the limit of {}; shorten the \
                 options \"before\" and \"after\"",
                limits::MARKER_BYTES
            )));
        }
        let escapes = text[shown.clone()].bytes().filter(|&byte| self.entity(byte).is_some());
        let bytes = shown.len() + 5 * escapes.count() + markers + 16;
        budget::claim(bytes)?;
        out.reserve(bytes);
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

    #[inline]
    fn entity(&self, byte: u8) -> Option<&'static str> {
        match byte {
            _ if !self.escapes => None,
            b'&' => Some("&amp;"),
            b'<' => Some("&lt;"),
            b'>' => Some("&gt;"),
            b'"' => Some("&quot;"),
            b'\'' => Some("&#39;"),
            _ => None,
        }
    }

    fn copy(&self, text: &str, out: &mut String) {
        let mut done = 0;
        for (at, byte) in text.bytes().enumerate() {
            let Some(entity) = self.entity(byte) else { continue };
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
