//! Collects visible text, and where each piece of it came from.

use std::ops::Range;

use super::VisibleText;

/// A piece of the visible text, and the bytes of the source that gave it.
pub(super) struct Origin {
    pub text: Range<usize>,
    pub source: Range<usize>,
}

impl Origin {
    /// The source's offset for one within this piece, unless the piece was decoded.
    pub fn locate(&self, offset: usize) -> Option<usize> {
        if self.text.len() != self.source.len() {
            return None;
        }
        Some(self.source.start + offset.min(self.text.end) - self.text.start)
    }
}

/// What stands between two pieces. Of several in a row, the greatest is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Separator {
    #[default]
    None,
    Space,
    Line,
    /// A new line that no phrase may cross.
    Break,
}

#[derive(Default)]
pub(super) struct Writer {
    /// UTF-8 once it is whole. The HTML tokenizer may hand over a character in two parts.
    bytes: Vec<u8>,
    /// Written only if more text follows, so the text neither starts nor ends with one.
    pending: Separator,
    breaks: Vec<u32>,
    origins: Option<Vec<Origin>>,
}

impl Writer {
    pub fn with_origins() -> Self {
        Self { origins: Some(Vec::new()), ..Self::default() }
    }

    /// An empty one that keeps origins if this one does.
    pub fn fresh(&self) -> Self {
        Self { origins: self.origins.as_ref().map(|_| Vec::new()), ..Self::default() }
    }

    pub fn origins(&self) -> &[Origin] {
        self.origins.as_deref().unwrap_or_default()
    }

    /// The origins from the `first` on lie in `between`, which came from `source`. Makes them lie
    /// there.
    pub fn trace_back(&mut self, first: usize, between: &VisibleText<'_>, source: &str) {
        for origin in self.origins.iter_mut().flat_map(|origins| &mut origins[first..]) {
            let Range { start, end } = origin.source;
            origin.source = between.in_source(start..end.max(start + 1), source);
        }
    }

    pub fn separate(&mut self, separator: Separator) {
        self.pending = self.pending.max(separator);
    }

    /// Appends text as it is.
    pub fn push(&mut self, text: &[u8], source: Range<usize>) {
        if text.is_empty() {
            return;
        }
        match std::mem::take(&mut self.pending) {
            _ if self.bytes.is_empty() => {}
            Separator::None => {}
            Separator::Space => self.bytes.push(b' '),
            Separator::Line if self.bytes.ends_with(b"\n") => {}
            Separator::Line => self.bytes.push(b'\n'),
            Separator::Break => {
                self.bytes.push(b'\n');
                self.breaks.push(self.bytes.len() as u32);
            }
        }
        if let Some(origins) = &mut self.origins {
            origins.push(Origin { text: self.bytes.len()..self.bytes.len() + text.len(), source });
        }
        self.bytes.extend_from_slice(text);
    }

    /// Appends text in which each run of white space counts as one space.
    pub fn push_collapsed(&mut self, text: &[u8], source: Range<usize>) {
        let (origin, mut start) = (Origin { text: 0..text.len(), source }, 0);
        for word in text.split(u8::is_ascii_whitespace) {
            if start > 0 {
                self.separate(Separator::Space);
            }
            let end = start + word.len();
            match (origin.locate(start), origin.locate(end)) {
                (Some(from), Some(to)) => self.push(word, from..to),
                _ => self.push(word, origin.source.clone()),
            }
            start = end + 1;
        }
    }

    pub fn finish(self) -> VisibleText<'static> {
        VisibleText {
            text: String::from_utf8(self.bytes).expect("parsers keep characters whole").into(),
            problem: None,
            breaks: self.breaks,
            origins: self.origins.unwrap_or_default(),
        }
    }
}
