//! Highlights and snippets: where a query's patterns occur in a text, and how to show that.
//!
//! The text is analysed afresh and no stored position is read, so it need not be in the index.

mod finder;
mod highlighter;
mod markers;
mod phrases;
mod snippet;
mod text_score;

use std::ops::Range;

pub(crate) use self::finder::Finder;
pub(crate) use self::highlighter::{Extent, Highlighter, Style};

/// One occurrence of a pattern or a phrase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Run {
    /// The position of its first word in the text.
    pub ordinal: u32,
    /// Its start and end, in bytes.
    pub start: u32,
    pub end: u32,
}

impl Run {
    fn bytes(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// An analysed text, with the occurrences of each pattern.
pub(crate) struct Passage {
    /// The bytes of each word, by ordinal.
    words: Vec<Range<u32>>,
    /// By pattern, in order of ordinal.
    runs: Vec<Vec<Run>>,
}

impl Passage {
    /// The text's length in words.
    pub fn words(&self) -> usize {
        self.words.len()
    }
}
