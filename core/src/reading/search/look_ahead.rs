//! Asks at the start of a search for what it is nearly sure to read, so that a browser walks down
//! the dictionary for all words at once, and need not come back for each batch of rows.

use super::Search;
use super::matcher::SegmentContext;
use super::members::Member;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::remote::{SideBySide, side_by_side};
use crate::host::ReadHost;
use crate::reading::query::{Expansion, ExpansionId};
use crate::storage::segment::{Postings, hidden};

/// A list that is probed gets touched in most of its chunks, if it has no more bytes than this.
const WHOLE_LIST_BYTES: u64 = 160 << 10;

/// A run whose rarest term has no more rows than this is found beside the ranking, which mostly needs it.
const FEW_ROWS: u32 = 2048;

impl Search {
    /// With `takes_all`, it asks for what a count needs too. The search goes on meanwhile, and the read
    /// that needs any of this reports a failure.
    pub fn look_ahead(&self, (host, effort): (&dyn ReadHost, &Effort<'_>), takes_all: bool) {
        for segment in 0..self.searcher.segments.len() {
            let context = self.context(host, effort, segment);
            for (id, expansion) in self.query.expansions.iter().enumerate() {
                let is_needed = takes_all || self.query.whole_field.contains(&id);
                drop(if is_needed && expansion.is_costly() {
                    context.members(id).map(drop)
                } else {
                    context.open(id)
                });
            }
        }
    }
}

impl SegmentContext<'_> {
    fn open(self, id: ExpansionId) -> Result<()> {
        let mut rows = 0;
        match &self.query.expansions[id] {
            Expansion::Split(folded, analyzer) => {
                side_by_side(analyzer.splits(folded), |halves| {
                    self.open_run((0..).zip(halves.iter().map(String::as_str)), &mut rows)
                })?
            }
            Expansion::Run(terms) => {
                self.open_run(terms.iter().map(|(at, term)| (*at, &term[..])), &mut rows)?
            }
            expansion if expansion.is_costly() => return Ok(()),
            _ => return self.open_members(id),
        }
        if rows <= FEW_ROWS { self.members(id).map(drop) } else { Ok(()) }
    }

    fn open_members(self, id: ExpansionId) -> Result<()> {
        let mut reads = SideBySide::default();
        if let Expansion::Forms(word) = &self.query.expansions[id] {
            reads.note(self.segment.term(&hidden::of_part(word.term.as_bytes())).map(drop))?;
        }
        let open = |member| self.open_member(member);
        reads.note(self.members(id).and_then(|members| side_by_side(&members.terms, open)))?;
        reads.finish()
    }

    fn open_member(self, member: &Member) -> Result<()> {
        let (segment, mut reads) = (self.segment, SideBySide::default());
        let grades = member.grades.as_deref();
        // One word alone is mostly answered by its champions.
        if self.query.scored.len() == 1 && !segment.meta.parts.is_minimal {
            reads.note(segment.best_block(&member.term).map(drop))?;
            let forms = grades.iter().flat_map(|grades| grades.of_forms.iter().enumerate());
            for (form, _) in forms.filter(|(_, grade)| **grade == member.grade) {
                reads.note(segment.form_champions(&member.term, form).map(drop))?;
            }
        } else {
            segment.ask_for_postings(&member.term, WHOLE_LIST_BYTES);
        }
        if let Some((parts, _)) = grades.and_then(|grades| grades.parts.as_ref()) {
            segment.ask_for_postings(parts, WHOLE_LIST_BYTES / 8);
            reads.note(Postings::open(&segment, parts).map(drop))?;
        }
        reads.note(Postings::open(&segment, &member.term).map(drop))?;
        reads.finish()
    }

    /// Raises `rows` to those of its rarest term.
    fn open_run<'t>(
        self,
        texts: impl Iterator<Item = (u32, &'t str)>,
        rows: &mut u32,
    ) -> Result<()> {
        let terms = self.terms_of_run(texts)?.unwrap_or_default();
        *rows = terms.iter().map(|(_, term)| term.rows).min().unwrap_or(0).max(*rows);
        side_by_side(terms, |(_, term)| Postings::open(&self.segment, &term).map(drop))
    }
}
