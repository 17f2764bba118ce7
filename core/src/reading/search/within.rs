//! Finds the terms of the words that have a [`Needle`] inside them.

use super::closeness;
use super::matcher::SegmentContext;
use super::members::Member;
use crate::Result;
use crate::reading::query::Expansion;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::TreeReader;
use crate::storage::segment::terms::{FIRST_WORD, Term};
use crate::storage::segment::{hidden, words};
use crate::text::analysis::{Forms, Needle};

impl<'a> SegmentContext<'a> {
    pub(super) fn within(self, expansion: &Expansion, needle: &Needle) -> Result<Vec<Member>> {
        let mut texts = Vec::new();
        if let Needle::Constituent(constituent) = needle {
            self.for_each_entry(self.segment.terms(), &constituent.start, |entry| {
                let starts = str::from_utf8(entry.key()).is_ok_and(|term| constituent.starts(term));
                texts.extend(starts.then(|| entry.key().to_vec()));
                Ok(())
            })?;
            for ending in &constituent.endings {
                self.for_each_entry(self.segment.terms(), &hidden::reversed(ending), |entry| {
                    texts.push(hidden::unreversed(entry.key()));
                    Ok(())
                })?;
            }
        } else {
            self.for_each_word(self.segment.words(), needle, |word| {
                texts.push(words::term(word.key(), word.payload())?.concat());
                Ok(())
            })?;
        }
        texts.sort();
        texts.dedup();
        let (mut terms, mut members) = (ForwardCursor::new(self.segment.terms())?, Vec::new());
        for text in texts {
            if terms.find(&text)? {
                let (term, grade) =
                    (Term::parse(terms.shared_payload())?, |key: &[u8]| grade(needle, &text, key));
                members.extend(self.graded(expansion, &text, term, grade)?);
            }
            self.effort.spend(100)?;
        }
        Ok(members)
    }

    /// The same in a minimal index, whose terms are its words. It knows no compounds.
    pub(super) fn within_minimal(self, needle: &Needle) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        self.for_each_word(self.segment.terms(), needle, |word| {
            if word.key() >= FIRST_WORD && grade(needle, &[], word.key()) > 0.0 {
                members.push(Member::whole(word.key(), Term::parse(word.shared_payload())?));
            }
            Ok(())
        })?;
        Ok(members)
    }

    /// Visits at least those entries of a dictionary of words that have the needle. One that can be
    /// anywhere in a word takes a reading of the whole dictionary.
    fn for_each_word(
        self,
        words: TreeReader<'a>,
        needle: &Needle,
        mut visit: impl FnMut(&ForwardCursor<'a>) -> Result<()>,
    ) -> Result<()> {
        match needle {
            Needle::Start { folded, .. } => self.for_each_entry(words, folded, visit),
            Needle::Inside(text) | Needle::End(text) | Needle::Later { folded: text, .. } => {
                let (first, text) = (text.as_bytes().first(), text.as_bytes());
                self.for_each_entry(words, "", |word| {
                    let is_text = |piece: &[u8]| piece.first() == first && piece == text;
                    let has_text = word.key().windows(text.len().max(1)).any(is_text);
                    if has_text { visit(word) } else { Ok(()) }
                })
            }
            Needle::Constituent(_) => Ok(()),
        }
    }

    pub(super) fn for_each_entry(
        self,
        tree: TreeReader<'a>,
        prefix: &str,
        mut visit: impl FnMut(&ForwardCursor<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = ForwardCursor::new(tree)?;
        let mut has_entry = cursor.seek(prefix.as_bytes())?;
        while has_entry && cursor.key().starts_with(prefix.as_bytes()) {
            visit(&cursor)?;
            self.effort.spend(3)?;
            has_entry = cursor.advance()?;
        }
        Ok(())
    }
}

/// The grade of the word with this term and this key in the dictionary.
fn grade(needle: &Needle, term: &[u8], key: &[u8]) -> f32 {
    match [term, words::folded(key), words::spelling(key)].map(str::from_utf8) {
        [Ok(term), Ok(folded), Ok(spelling)] => {
            closeness::within(needle, Forms { term, folded, spelling })
        }
        _ => 0.0,
    }
}
