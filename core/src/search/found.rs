//! Where each pattern of a query occurs in a segment.

use std::rc::Rc;

use super::phrase::{PhraseMatcher, Places};
use super::typos;
use crate::Result;
use crate::effort::Effort;
use crate::host::Host;
use crate::query::{Fields, Pattern, Sequence};
use crate::rows::RowSet;
use crate::segment::terms::Term;
use crate::segment::{Postings, SegmentReader, words};
use crate::simd::BLOCK;
use crate::view::SegmentView;

#[derive(Clone)]
pub(crate) enum Found {
    Nowhere,
    /// As one term's stored postings.
    Term(Rc<[u8]>, Term),
    Many(Rc<Many>),
}

/// Several terms, or only some forms of them, or phrases.
pub(crate) struct Many {
    pub members: Vec<Member>,
    phrases: Vec<Vec<(u32, Term)>>,
    /// The rows that hold any, deleted ones included.
    pub rows: RowSet,
}

pub(crate) struct Member {
    pub term: Term,
    /// The forms that count, in order; `None` if all do.
    pub forms: Option<Vec<u32>>,
}

impl Found {
    /// An expansion that comes to one term may stand as that term only with `whole_weights`:
    /// otherwise its `tf` would round differently from one segment to the next.
    pub fn new(
        pattern: &Pattern,
        segment: &SegmentReader<'_>,
        whole_weights: bool,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let (mut members, mut phrases) = (Vec::new(), Vec::new());
        match pattern {
            Pattern::Term(text) => {
                let term = segment.term(text.as_bytes())?;
                return Ok(
                    term.map_or(Self::Nowhere, |term| Self::Term(text.as_bytes().into(), term))
                );
            }
            Pattern::Words { folded, is_prefix, typos, term } => {
                members =
                    near_words(segment, (folded, *is_prefix, *typos), term.as_deref(), effort)?;
            }
            Pattern::OneOf(sequences) => {
                for sequence in sequences {
                    match terms_of(segment, sequence)? {
                        Some(mut terms) if terms.len() == 1 => {
                            members.push((
                                sequence[0].1.as_bytes().to_vec(),
                                Member { term: terms.remove(0).1, forms: None },
                            ));
                        }
                        terms => phrases.extend(terms),
                    }
                }
            }
        }
        Ok(match (&members[..], &phrases[..]) {
            ([], []) => Self::Nowhere,
            ([(text, Member { term, forms: None })], []) if whole_weights => {
                Self::Term(text[..].into(), term.clone())
            }
            _ => {
                let members = members.into_iter().map(|(_, member)| member).collect();
                let mut many = Many { members, phrases, rows: RowSet::default() };
                many.rows = many.rows_in(segment, Fields::ALL, effort)?;
                Self::Many(Rc::new(many))
            }
        })
    }

    /// How many live rows hold the pattern.
    pub fn live_rows(&self, segment: &SegmentView, host: &dyn Host) -> Result<u64> {
        Ok(match self {
            Self::Nowhere => 0,
            Self::Term(text, term) => segment.holding(host, text, term)?.into(),
            Self::Many(many) => segment.count_live(&many.rows),
        })
    }
}

impl Many {
    pub fn rows_in(
        &self,
        segment: &SegmentReader<'_>,
        fields: Fields,
        effort: &Effort<'_>,
    ) -> Result<RowSet> {
        let mut rows = RowSet::new(segment.rows());
        let is_whole = |member: &&Member| member.forms.is_none() && fields == Fields::ALL;
        for_each_postings(segment, self.members.iter().filter(is_whole), effort, |_, postings| {
            postings.insert_into(&mut rows)
        })?;
        let partial = self.members.iter().filter(|member| !is_whole(member));
        self.visit_counts(segment, partial, effort, |row, field, _| {
            if fields.contains(field) {
                rows.insert(row);
            }
        })?;
        Ok(rows)
    }

    /// Visits a row, a field and a count above zero, for each member and phrase that is there.
    pub fn for_each_count(
        &self,
        segment: &SegmentReader<'_>,
        effort: &Effort<'_>,
        visit: impl FnMut(u32, u8, u32),
    ) -> Result<()> {
        self.visit_counts(segment, self.members.iter(), effort, visit)
    }

    fn visit_counts<'m>(
        &self,
        segment: &SegmentReader<'_>,
        members: impl Iterator<Item = &'m Member>,
        effort: &Effort<'_>,
        mut visit: impl FnMut(u32, u8, u32),
    ) -> Result<()> {
        let mut counts = [0; BLOCK + 8];
        for_each_postings(segment, members, effort, |member, postings| {
            for index in 0..postings.blocks() {
                let block = postings.block(index)?;
                for column in 0..block.columns() {
                    match &member.forms {
                        None => block.counts(column, &mut counts),
                        Some(forms) => block.counts_of_forms(column, forms, &mut counts)?,
                    }
                    let field = block.field(column);
                    let held = block.rows()?.iter().zip(counts).filter(|(_, count)| *count > 0);
                    held.for_each(|(&row, count)| visit(row, field, count));
                }
            }
            Ok(())
        })?;
        for terms in &self.phrases {
            let open = |(ordinal, term): &(u32, Term)| {
                Ok((*ordinal, Places::Stored(Postings::open(segment, term)?)))
            };
            let mut phrase =
                PhraseMatcher::new(terms.iter().map(open).collect::<Result<_>>()?, 0, Fields::ALL);
            let Some((_, rarest)) = terms.iter().min_by_key(|(_, term)| term.rows) else {
                continue;
            };
            let mut lead = Postings::open(segment, rarest)?;
            for index in 0..lead.blocks() {
                phrase
                    .for_each_end(lead.block(index)?.rows()?, |row, field| visit(row, field, 1))?;
                effort.spend(4 * BLOCK * terms.len())?;
            }
        }
        Ok(())
    }
}

pub(super) fn for_each_postings<'a, 'm>(
    segment: &SegmentReader<'a>,
    members: impl Iterator<Item = &'m Member>,
    effort: &Effort<'_>,
    mut visit: impl FnMut(&Member, &mut Postings<'a>) -> Result<()>,
) -> Result<()> {
    let mut cursor: Option<Box<Postings<'a>>> = None;
    for member in members {
        let postings = match &mut cursor {
            Some(postings) => postings.turn_to(&member.term).map(|()| postings)?,
            none => none.insert(Postings::open(segment, &member.term)?),
        };
        visit(member, postings)?;
        effort.spend(10 + member.term.rows as usize)?;
    }
    Ok(())
}

fn terms_of(segment: &SegmentReader<'_>, sequence: &Sequence) -> Result<Option<Vec<(u32, Term)>>> {
    let find = |(ordinal, text): &(u32, String)| {
        Ok(segment.term(text.as_bytes())?.map(|term| (*ordinal, term)))
    };
    sequence.iter().map(find).collect()
}

/// The terms that have words near the one given, each with its text, and all of `whole_term`.
fn near_words(
    segment: &SegmentReader<'_>,
    (folded, is_prefix, typos): (&str, bool, u8),
    whole_term: Option<&str>,
    effort: &Effort<'_>,
) -> Result<Vec<(Vec<u8>, Member)>> {
    let target = typos::Target::new(folded, is_prefix, typos);
    let (mut texts, mut text) =
        (Vec::from_iter(whole_term.map(|term| term.as_bytes().to_vec())), Vec::new());
    for range in target.ranges(&segment.words(), effort)? {
        let mut cursor = segment.words().cursor(range.start);
        for _ in range {
            cursor.advance()?;
            words::parse(cursor.key(), cursor.payload(), &mut text)?;
            if texts.last() != Some(&text) {
                texts.push(text.clone());
            }
            effort.spend(5)?;
        }
    }
    texts.sort();
    texts.dedup();
    let (mut members, mut terms) = (Vec::new(), segment.terms().cursor(0));
    for text in texts {
        if !terms.seek(&text)? || terms.key() != text {
            continue;
        }
        let term = Term::parse(terms.shared_payload())?;
        let is_whole = whole_term.is_some_and(|whole| whole.as_bytes() == text);
        let is_near = |form: &[&[u8]; 2]| target.matches(words::folded(&form.concat()));
        let listed = term.forms(&text).count();
        let forms = (!is_whole && listed > 1).then(|| {
            (0..).zip(term.forms(&text)).filter(|(_, form)| is_near(form)).map(|(number, _)| number)
        });
        let forms = forms.map(Vec::from_iter).filter(|forms| forms.len() < listed);
        members.push((text, Member { term, forms }));
        effort.spend(30)?;
    }
    Ok(members)
}
