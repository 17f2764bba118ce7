//! What an expansion stands for in one segment: its *members*, which are terms, and its *runs* of
//! several terms. A *form* is one spelling of a term as written.

use std::cell::OnceCell;

use smallvec::{SmallVec, smallvec};

use super::matcher::SegmentContext;
use crate::Result;
use crate::common::remote::side_by_side;
use crate::common::rows::RowSet;
use crate::common::simd::BLOCK;
use crate::reading::query::Fields;
use crate::storage::segment::Postings;
use crate::storage::segment::terms::Term;

/// Fewer postings than this are read sooner than a sieve is made.
const SIEVED_POSTINGS: u64 = 4096;

#[derive(Default)]
pub(crate) struct Members {
    pub terms: Vec<Member>,
    pub runs: Vec<Run>,
    /// See [`Members::most_counts`].
    most_counts: OnceCell<SmallVec<[u32; 4]>>,
}

pub(crate) struct Member {
    pub text: SmallVec<[u8; 16]>,
    pub term: Term,
    /// The highest [grade](super::closeness) of its places, which is above 0.
    pub grade: f32,
    /// `None` if all its places have that grade.
    pub grades: Option<Box<Grades>>,
}

/// The grades of a member's places, where they differ.
pub(crate) struct Grades {
    pub of_forms: Vec<f32>,
    /// The hidden term for the places where it is only a part of a word, and their highest grade.
    pub parts: Option<(Term, f32)>,
}

/// Several terms in a row.
pub(crate) struct Run {
    pub name: String,
    /// The row and the field of each occurrence, ascending. There is at least one.
    pub places: Vec<(u32, u8)>,
}

impl Members {
    /// At least the number of rows that hold any.
    pub fn postings(&self) -> u64 {
        let terms = self.terms.iter().map(|member| u64::from(member.term.rows));
        terms.chain(self.runs.iter().map(|run| run.places.len() as u64)).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty() && self.runs.is_empty()
    }

    /// By text field, the most places that one member has there in one row. `None` if they are too
    /// many to read for that.
    pub fn most_counts(&self, context: SegmentContext<'_>) -> Result<Option<&[u32]>> {
        if self.most_counts.get().is_none() && self.postings() <= SIEVED_POSTINGS {
            // They serve every tenant.
            let segment = context.live.segment.reader(context.host);
            let mut most: SmallVec<[u32; 4]> = smallvec![0; context.searcher.lengths.len()];
            let mut raise = |field: u8, count: u32| {
                most.get_mut(usize::from(field))
                    .into_iter()
                    .for_each(|most| *most = count.max(*most));
            };
            for places in self.runs.iter().flat_map(|run| run.places.chunk_by(|a, b| a == b)) {
                raise(places[0].1, places.len() as u32);
            }
            for member in &self.terms {
                let mut postings = Postings::open(&segment, &member.term)?;
                (0..postings.blocks())
                    .try_for_each(|at| postings.block(at)?.most_counts(&mut raise))?;
            }
            context.effort.spend(self.postings() as usize)?;
            self.most_counts.get_or_init(|| most);
        }
        Ok(self.most_counts.get().map(|most| &most[..]))
    }

    /// Lets go of the chunks that the terms were found in, and returns about the memory in use.
    pub fn detach(&mut self) -> usize {
        let mut bytes = size_of::<Self>() + size_of::<Member>() * self.terms.capacity();
        for member in &mut self.terms {
            bytes += member.term.detach();
            if let Some(grades) = &mut member.grades {
                bytes += size_of::<Grades>() + size_of_val(&grades.of_forms[..]);
                bytes += grades.parts.as_mut().map_or(0, |parts| parts.0.detach());
            }
        }
        let of_run = |run: &Run| size_of::<Run>() + run.name.len() + 8 * run.places.capacity();
        bytes + self.runs.iter().map(of_run).sum::<usize>()
    }

    pub fn are_worth_sieving(&self) -> bool {
        self.terms.len() > 1 && self.postings() > SIEVED_POSTINGS
    }

    /// Adds the rows that hold any in one of `fields`.
    pub fn insert_into(
        &self,
        context: SegmentContext<'_>,
        fields: Fields,
        set: &mut RowSet,
    ) -> Result<()> {
        let mut reader = MemberReader::new(context);
        side_by_side(&self.terms, |member| {
            if fields == Fields::ALL && member.takes_all() {
                context.effort.spend(member.term.rows as usize / 4)?;
                reader.turn_to(member)?.insert_into(set)
            } else {
                reader.read(member, fields, |_| 1.0, |row, _, _| set.insert(row))
            }
        })?;
        for run in &self.runs {
            run.for_each(|field| fields.contains(field).into(), |row, _| set.insert(row));
        }
        Ok(())
    }
}

impl Member {
    /// One whose places all have grade 1.
    pub fn whole(text: &[u8], term: Term) -> Self {
        Self { text: text.into(), term, grade: 1.0, grades: None }
    }

    /// Whether every place of the term has a grade above 0.
    pub fn takes_all(&self) -> bool {
        self.grades.as_ref().is_none_or(|grades| {
            !grades.of_forms.contains(&0.0) && grades.parts.as_ref().is_none_or(|part| part.1 > 0.0)
        })
    }

    /// How many live rows hold it.
    pub fn live_rows(&self, context: SegmentContext<'_>) -> Result<u64> {
        context.effort.spend(if context.live.is_whole() { 1 } else { 2000 })?;
        if self.takes_all() {
            return Ok(context.live.holding(context.host, &self.text, &self.term)?.into());
        }
        let mut rows = 0;
        let count = |row, _, _| rows += u64::from(context.live.is_live(row));
        MemberReader::new(context).read(self, Fields::ALL, |_| 1.0, count)?;
        Ok(rows)
    }
}

impl Run {
    /// Visits each row that has it in a field of some weight, with its `tf`.
    pub fn for_each(&self, weight: impl Fn(u8) -> f32, mut visit: impl FnMut(u32, f32)) {
        for places in self.places.chunk_by(|a, b| a.0 == b.0) {
            let tf = weighted_count(places, &weight);
            if tf > 0.0 {
                visit(places[0].0, tf);
            }
        }
    }
}

/// The `tf` of one row's places, given in order of field.
pub(super) fn weighted_count(places: &[(u32, u8)], weight: impl Fn(u8) -> f32) -> f32 {
    let fields = places.chunk_by(|a, b| a.1 == b.1);
    fields.fold(0.0, |tf, places| tf + weight(places[0].1) * places.len() as f32)
}

/// Reads the postings and places of one member after another, into the same buffers.
pub(super) struct MemberReader<'a> {
    context: SegmentContext<'a>,
    member: Option<&'a Member>,
    postings: Option<Box<Postings<'a>>>,
    parts: Option<Box<Postings<'a>>>,
}

impl<'a> MemberReader<'a> {
    pub fn new(context: SegmentContext<'a>) -> Self {
        Self { context, member: None, postings: None, parts: None }
    }

    /// The postings of the member that it was last turned to.
    #[inline]
    pub fn postings(&self) -> Option<&Postings<'a>> {
        self.postings.as_deref()
    }

    /// Opens a member's postings, unless they are the open ones.
    #[inline]
    pub fn turn_to(&mut self, member: &'a Member) -> Result<&mut Postings<'a>> {
        let is_open = self.member.is_some_and(|open| std::ptr::eq(open, member));
        if !is_open {
            self.context.effort.spend(10 + member.term.rows as usize / BLOCK)?;
            // In a browser it is used again after a failure, and must not take this one for open.
            (self.member, self.parts) = (None, None);
        }
        let postings = match &mut self.postings {
            Some(postings) => {
                if !is_open {
                    postings.turn_to(&member.term)?;
                }
                postings
            }
            none => none.insert(Postings::open(&self.context.segment, &member.term)?),
        };
        self.member = Some(member);
        Ok(postings)
    }

    /// Visits each row that holds the member in one of `fields`, with the whole term's `tf` there and
    /// its best grade.
    #[inline]
    pub fn read(
        &mut self,
        member: &'a Member,
        fields: Fields,
        weight: impl Fn(u8) -> f32,
        mut visit: impl FnMut(u32, f32, f32),
    ) -> Result<()> {
        let weight = |field| if fields.contains(field) { weight(field) } else { 0.0 };
        let (mut tfs, mut grades) = ([0.0; _], Vec::new());
        self.turn_to(member)?.ask_for_all();
        for index in 0..self.turn_to(member)?.blocks() {
            self.context.effort.spend(BLOCK / 4)?;
            let postings = self.turn_to(member)?;
            postings.prefetch(index + 2);
            let block = postings.block(index)?;
            block.tfs(weight, &mut tfs)?;
            if member.grades.is_none() {
                let rows = block.rows()?.iter().zip(&tfs).filter(|(_, tf)| **tf > 0.0);
                rows.for_each(|(&row, &tf)| visit(row, tf, member.grade));
                continue;
            }
            let rows = block.rows()?.to_vec();
            self.best_grades(member, &rows, fields, &mut grades)?;
            let rows = rows.iter().zip(&tfs).zip(&grades).filter(|(_, grade)| **grade > 0.0);
            rows.for_each(|((&row, &tf), &grade)| visit(row, tf, grade));
        }
        Ok(())
    }

    /// Overwrites `best` with each row's highest grade in one of `fields`, or 0.
    pub fn best_grades(
        &mut self,
        member: &'a Member,
        ascending: &[u32],
        fields: Fields,
        best: &mut Vec<f32>,
    ) -> Result<()> {
        best.clear();
        best.resize(ascending.len(), 0.0);
        self.places(member, ascending, fields, |(at, _, _), grade| best[at] = best[at].max(grade))
    }

    /// Visits each place with a grade above 0 that the rows have in one of `fields`: the row's index
    /// in `ascending`, the field and the position.
    #[inline]
    pub fn places(
        &mut self,
        member: &'a Member,
        ascending: &[u32],
        fields: Fields,
        mut visit: impl FnMut((usize, u8, u32), f32),
    ) -> Result<()> {
        self.turn_to(member)?;
        let (mut parts, mut most_of_part, mut work) = (Vec::new(), 1.0, ascending.len());
        if let Some((term, most)) = member.grades.as_ref().and_then(|grades| grades.parts.as_ref())
        {
            let postings = match &mut self.parts {
                Some(postings) => postings,
                none => none.insert(Postings::open(&self.context.segment, term)?),
            };
            for_each_place(postings, ascending, fields, |place, _| parts.push(place))?;
            parts.sort_unstable();
            most_of_part = *most;
        }
        for_each_place(self.turn_to(member)?, ascending, fields, |place, form| {
            let mut grade = match &member.grades {
                Some(grades) => grades.of_forms.get(form as usize).copied().unwrap_or(0.0),
                None => member.grade,
            };
            if parts.binary_search(&place).is_ok() {
                grade = grade.min(most_of_part);
            }
            if grade > 0.0 {
                visit(place, grade);
            }
            work += 1;
        })?;
        self.context.effort.spend(work)
    }
}

/// Visits the index of a row, the field and the position of each place, and its form.
#[inline]
fn for_each_place(
    postings: &mut Postings<'_>,
    ascending: &[u32],
    fields: Fields,
    mut visit: impl FnMut((usize, u8, u32), u32),
) -> Result<()> {
    postings.probe_places(ascending, |places, start, hits| {
        for column in 0..places.columns() {
            let field = places.field(column);
            for (wanted, slot) in hits.iter().filter(|_| fields.contains(field)) {
                let at = start + wanted;
                places.for_each(column, slot, |place| {
                    visit((at, field, place.position), place.form)
                })?;
            }
        }
        Ok(())
    })
}
