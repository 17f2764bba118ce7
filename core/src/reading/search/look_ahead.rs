//! Asks at the start of a search for what it is nearly sure to read, so that a browser walks down
//! the dictionary for all words at once.

use super::matcher::SegmentContext;
use crate::Result;
use crate::common::remote::{SideBySide, side_by_side};
use crate::reading::query::{Expansion, ExpansionId};
use crate::storage::segment::{Postings, hidden};

impl SegmentContext<'_> {
    pub fn look_ahead(self) -> Result<()> {
        side_by_side(self.query.expansions.iter().enumerate(), |(id, expansion)| match expansion {
            Expansion::Split(folded, analyzer) => side_by_side(analyzer.splits(folded), |halves| {
                self.open_run(halves.iter().map(String::as_str).collect())
            }),
            Expansion::Run(terms) => self.open_run(terms.iter().map(|term| &term.1[..]).collect()),
            _ if expansion.is_costly() => Ok(()),
            _ => self.open_members(id),
        })
    }

    fn open_members(self, id: ExpansionId) -> Result<()> {
        let mut reads = SideBySide::default();
        if let Expansion::Forms(word) = &self.query.expansions[id] {
            let of_parts = [&[hidden::PART as u8], word.term.as_bytes()].concat();
            reads.note(self.segment.term(&of_parts).map(drop))?;
        }
        reads.note(self.members(id).and_then(|members| {
            // One word alone is mostly answered by its champions.
            side_by_side(&members.terms, |member| match self.query.scored.len() {
                1 if !self.segment.meta.parts.is_minimal => {
                    self.segment.best_block(&member.term).map(drop)
                }
                _ => Postings::open(&self.segment, &member.term).map(drop),
            })
        }))?;
        reads.finish()
    }

    /// The longest text is the likeliest to be missing, and then the others are not needed.
    fn open_run(self, mut texts: Vec<&str>) -> Result<()> {
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        let terms = texts.iter().map(|text| self.segment.term(text.as_bytes()).transpose());
        let Some(terms) = terms.collect::<Option<Result<Vec<_>>>>() else { return Ok(()) };
        side_by_side(terms?, |term| Postings::open(&self.segment, &term).map(drop))
    }
}
