//! A text that is not in the index: where a query's patterns occur in it, and how to show that.

mod finder;
mod highlighter;
mod markup;
mod snippet;

use std::ops::Range;

pub(crate) use self::finder::Finder;
pub(crate) use self::highlighter::{Extent, Highlighter};
use crate::query::PatternId;

/// One occurrence of a pattern or a phrase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Run {
    /// Of its first word.
    pub ordinal: u32,
    /// In bytes.
    pub start: u32,
    pub end: u32,
}

pub(crate) struct Passage {
    /// The bytes of each word, by ordinal.
    words: Vec<Range<u32>>,
    /// By pattern, in order of ordinal.
    runs: Vec<Vec<Run>>,
}

impl Passage {
    /// The text's length.
    pub fn words(&self) -> usize {
        self.words.len()
    }

    pub fn count(&self, pattern: PatternId) -> usize {
        self.runs[pattern].len()
    }
}

/// Follows a phrase on from its `first` word, taking the nearest occurrence of each later one at
/// its distance from the first, with up to `slop` other words between them in all. Leaves the
/// indexes of the occurrences in `path`, and returns the run over them all.
fn follow<'a>(
    first: Run,
    later: impl Iterator<Item = (u32, &'a [Run])>,
    slop: u32,
    path: &mut Vec<usize>,
) -> Option<Run> {
    let (mut whole, mut gaps) = (first, 0);
    path.clear();
    for (distance, runs) in later {
        let gapless = first.ordinal + distance;
        let at = runs.partition_point(|run| run.ordinal < gapless + gaps);
        let run = runs.get(at).filter(|run| run.ordinal - gapless <= slop)?;
        (gaps, whole.end) = (run.ordinal - gapless, whole.end.max(run.end));
        path.push(at);
    }
    Some(whole)
}
