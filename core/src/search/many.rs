//! A pattern of several terms, or of some forms of them, as if it were one term of a segment.
//!
//! A row's `tf` is summed member by member in single precision. Members come in the same order in
//! every segment, so the sum has the same bits wherever the row lies.

use std::ops::Range;
use std::rc::Rc;

use multiversion::multiversion;

use super::phrase::{PhraseMatcher, Places};
use super::scorer::{TermScorer, add_weighted};
use crate::Result;
use crate::effort::Effort;
use crate::query::Fields;
use crate::rows::RowSet;
use crate::segment::terms::Term;
use crate::segment::{Postings, SegmentReader, seek};
use crate::simd::{BLOCK, Lanes};
use crate::view::SegmentView;

/// With under one posting to this many of the segment's rows, sorting them beats a set of rows.
const SPARSE: u64 = 256;
/// Opening a term with up to this many rows costs more than keeping them.
const SHORT: u32 = 64;

pub(crate) struct Many {
    members: Vec<Member>,
    phrases: Vec<Vec<(u32, Term)>>,
    weights: TermScorer,
    /// How many rows hold any member or phrase, deleted ones included.
    pub rows: u32,
    holders: Holders,
}

pub(crate) struct Member {
    pub term: Term,
    /// Whether each of its forms counts; `None` if all do.
    pub forms: Option<Vec<bool>>,
}

enum Holders {
    /// Ascending, each row once.
    Listed(Rc<Tfs>),
    /// Long terms are read again only if their counts are needed.
    Set {
        set: RowSet,
        /// The postings of the other members, one after another.
        kept: Tfs,
        /// Each long member, and how many of `kept` come before it.
        long: Vec<(usize, usize)>,
    },
}

/// Rows, each with a `tf`.
#[derive(Clone, Default)]
pub(super) struct Tfs {
    pub rows: Vec<u32>,
    pub tfs: Vec<f32>,
}

impl Many {
    pub(super) fn new(
        segment: &SegmentReader<'_>,
        members: Vec<Member>,
        phrases: Vec<Vec<(u32, Term)>>,
        weights: TermScorer,
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let postings: u64 = members.iter().map(|member| u64::from(member.term.rows)).sum();
        if members.len() > 1 && postings >= segment.rows().into() && !weights.leaves_fields_out() {
            let all = Reader::new(segment, effort).sum_densely(&members, &phrases, &weights)?;
            let (rows, holders) = (all.rows.len() as u32, Holders::Listed(all.into()));
            return Ok(Self { members, phrases, weights, rows, holders });
        }
        let is_listed = members.len() <= 1 || postings * SPARSE < segment.rows().into();
        let mut set = RowSet::new(if is_listed { 0 } else { segment.rows() });
        let (mut reader, mut kept, mut long) =
            (Reader::new(segment, effort), Tfs::default(), Vec::new());
        let weight = |field| weights.weight(field);
        for (at, member) in members.iter().enumerate() {
            if is_listed || member.forms.is_some() || member.term.rows <= SHORT {
                reader.read(member, weight, |rows, tfs| kept.append(rows, tfs))?;
            } else {
                reader.open(&member.term)?.insert_into(&mut set)?;
                long.push((at, kept.rows.len()));
            }
        }
        for phrase in &phrases {
            reader.read_phrase(phrase, |row, field| kept.append(&[row], &[weight(field)]))?;
        }
        let (rows, holders) = if is_listed {
            let listed = kept.summed();
            (listed.rows.len() as u32, Holders::Listed(listed.into()))
        } else {
            set.insert_all(&kept.rows);
            (set.len() as u32, Holders::Set { set, kept, long })
        };
        Ok(Self { members, phrases, weights, rows, holders })
    }

    pub(super) fn live_rows(&self, segment: &SegmentView) -> u64 {
        match &self.holders {
            _ if segment.is_whole() => self.rows.into(),
            Holders::Listed(all) => {
                all.rows.iter().filter(|&&row| segment.is_live(row)).count() as u64
            }
            Holders::Set { set, .. } => segment.count_live(set),
        }
    }

    /// Keeps the holders among `ascending`.
    pub(super) fn retain(&self, ascending: &mut Vec<u32>) {
        let mut slot = 0;
        match &self.holders {
            Holders::Listed(all) => ascending.retain(|&row| {
                slot = seek(&all.rows, slot, row);
                all.rows.get(slot) == Some(&row)
            }),
            Holders::Set { set, .. } => ascending.retain(|&row| set.contains(row)),
        }
    }

    pub(super) fn insert_into(&self, rows: &mut RowSet) {
        match &self.holders {
            Holders::Listed(all) => rows.insert_all(&all.rows),
            Holders::Set { set, .. } => rows.insert_set(set),
        }
    }

    /// The rows that hold the pattern in one of `fields`.
    pub(super) fn rows_in(
        &self,
        segment: &SegmentReader<'_>,
        fields: Fields,
        effort: &Effort<'_>,
    ) -> Result<RowSet> {
        let (mut reader, mut set) = (Reader::new(segment, effort), RowSet::new(segment.rows()));
        for member in &self.members {
            reader.read(
                member,
                |field| fields.contains(field).into(),
                |rows, tfs| {
                    rows.iter()
                        .zip(tfs)
                        .filter(|(_, tf)| **tf > 0.0)
                        .for_each(|(&row, _)| set.insert(row));
                },
            )?;
        }
        for phrase in &self.phrases {
            reader.read_phrase(phrase, |row, field| {
                if fields.contains(field) {
                    set.insert(row);
                }
            })?;
        }
        Ok(set)
    }

    /// The rows that hold the pattern in a field that scores, ascending, and their `tf` over all of it.
    pub(super) fn sums(&self, segment: &SegmentReader<'_>, effort: &Effort<'_>) -> Result<Rc<Tfs>> {
        let mut sums = match &self.holders {
            Holders::Listed(all) => all.clone(),
            Holders::Set { set, kept, long } => {
                let (ranks, count) = (set.ranks(), self.rows as usize);
                let mut sums = Tfs { rows: vec![0; count], tfs: vec![0.0; count] };
                let mut add =
                    |rows: &[u32], tfs: &[f32]| add_by_rank(set, &ranks, rows, tfs, &mut sums);
                let (mut reader, mut done) = (Reader::new(segment, effort), 0);
                for &(member, before) in long {
                    let (rows, tfs) = kept.part(std::mem::replace(&mut done, before)..before);
                    add(rows, tfs);
                    reader.read(
                        &self.members[member],
                        |field| self.weights.weight(field),
                        &mut add,
                    )?;
                }
                let (rows, tfs) = kept.part(done..kept.rows.len());
                add(rows, tfs);
                Rc::new(sums)
            }
        };
        if self.weights.leaves_fields_out() {
            let sums = Rc::make_mut(&mut sums);
            let mut tfs = sums.tfs.iter();
            sums.rows.retain(|_| tfs.next() != Some(&0.0));
            sums.tfs.retain(|&tf| tf != 0.0);
        }
        effort.spend(sums.rows.len() / 4).map(|()| sums)
    }

    /// The row, field and position of each occurrence in the rows `within`, in order.
    pub(super) fn places(
        &self,
        segment: &SegmentReader<'_>,
        within: &RowSet,
        effort: &Effort<'_>,
    ) -> Result<Vec<(u32, u8, u32)>> {
        let (mut reader, mut places) = (Reader::new(segment, effort), Vec::new());
        for Member { term, forms } in &self.members {
            let counts = |form: u32| {
                forms.as_ref().is_none_or(|forms| forms.get(form as usize) == Some(&true))
            };
            reader.open(term)?.for_each_in(within, |block, slot| {
                let row = block.rows()?[slot];
                for column in 0..block.columns() {
                    let field = block.field(column);
                    block.places(column, slot, |place| {
                        places.extend(counts(place.form).then_some((row, field, place.position)));
                    })?;
                }
                effort.spend(5)
            })?;
        }
        places.sort();
        Ok(places)
    }
}

impl Tfs {
    #[inline]
    fn append(&mut self, rows: &[u32], tfs: &[f32]) {
        self.rows.extend_from_slice(rows);
        self.tfs.extend_from_slice(tfs);
    }

    fn part(&self, range: Range<usize>) -> (&[u32], &[f32]) {
        (&self.rows[range.clone()], &self.tfs[range])
    }

    /// Each row once, ascending.
    fn summed(self) -> Self {
        if self.rows.is_sorted_by(|a, b| a < b) {
            return self;
        }
        let mut postings: Vec<(u32, f32)> = self.rows.into_iter().zip(self.tfs).collect();
        postings.sort_by_key(|posting| posting.0);
        let sum = |alike: &[(u32, f32)]| (alike[0].0, alike.iter().map(|one| one.1).sum::<f32>());
        let (rows, tfs) = postings.chunk_by(|a, b| a.0 == b.0).map(sum).unzip();
        Self { rows, tfs }
    }
}

/// `sums` has an entry for each row of `set`.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn add_by_rank(set: &RowSet, ranks: &[u32], rows: &[u32], tfs: &[f32], sums: &mut Tfs) {
    let (own_rows, own_tfs) = (&mut sums.rows[..], &mut sums.tfs[..]);
    for (&row, tf) in rows.iter().zip(tfs) {
        let at = set.rank(ranks, row);
        if let (Some(own_row), Some(sum)) = (own_rows.get_mut(at), own_tfs.get_mut(at)) {
            *own_row = row;
            *sum += tf;
        }
    }
}

/// Reads one member after another.
struct Reader<'a> {
    segment: &'a SegmentReader<'a>,
    effort: &'a Effort<'a>,
    postings: Option<Box<Postings<'a>>>,
    counts: Lanes<u32>,
    tfs: [f32; BLOCK],
}

impl<'a> Reader<'a> {
    fn new(segment: &'a SegmentReader<'a>, effort: &'a Effort<'a>) -> Self {
        Self { segment, effort, postings: None, counts: [0; _], tfs: [0.0; _] }
    }

    fn open(&mut self, term: &Term) -> Result<&mut Postings<'a>> {
        self.effort.spend(10 + term.rows as usize / 4)?;
        match &mut self.postings {
            Some(postings) => postings.turn_to(term).map(|()| &mut **postings),
            none => Ok(none.insert(Postings::open(self.segment, term)?)),
        }
    }

    /// Visits the member's rows in any field, a block at a time, with their `tf`.
    #[inline]
    fn read(
        &mut self,
        member: &Member,
        weight: impl Fn(u8) -> f32,
        mut visit: impl FnMut(&[u32], &[f32]),
    ) -> Result<()> {
        self.open(&member.term)?;
        let Self { postings: Some(postings), counts, tfs, effort, .. } = self else {
            return Ok(());
        };
        for index in 0..postings.blocks() {
            let block = postings.block(index)?;
            let tfs = &mut tfs[..block.len()];
            tfs.fill(0.0);
            let Some(forms) = &member.forms else {
                for column in 0..block.columns() {
                    block.counts(column, counts);
                    add_weighted(weight(block.field(column)), counts, tfs);
                }
                visit(block.rows()?, tfs);
                continue;
            };
            let (mut held, mut rows, mut kept) = ([0; BLOCK], [0; BLOCK], 0);
            for column in 0..block.columns() {
                block.counts_of_forms(column, forms, counts)?;
                add_weighted(weight(block.field(column)), counts, tfs);
                held.iter_mut().zip(&*counts).for_each(|(held, count)| *held |= count);
            }
            for (slot, &row) in block.rows()?.iter().enumerate() {
                (rows[kept], tfs[kept]) = (row, tfs[slot]);
                kept += usize::from(held[slot] > 0);
            }
            visit(&rows[..kept], &tfs[..kept]);
            effort.spend(BLOCK)?;
        }
        Ok(())
    }

    /// Sums in one pass, with a place for every row. No weight may be 0.
    fn sum_densely(
        &mut self,
        members: &[Member],
        phrases: &[Vec<(u32, Term)>],
        weights: &TermScorer,
    ) -> Result<Tfs> {
        let mut sums = vec![0.0; self.segment.rows() as usize];
        let places = &mut sums[..];
        let mut add = |rows: &[u32], tfs: &[f32]| {
            for (&row, tf) in rows.iter().zip(tfs) {
                if let Some(sum) = places.get_mut(row as usize) {
                    *sum += tf;
                }
            }
        };
        for member in members {
            self.read(member, |field| weights.weight(field), &mut add)?;
        }
        for phrase in phrases {
            self.read_phrase(phrase, |row, field| add(&[row], &[weights.weight(field)]))?;
        }
        let (mut rows, mut kept) = (vec![0; sums.len()], 0);
        for row in 0..sums.len() {
            let tf = sums[row];
            (rows[kept], sums[kept]) = (row as u32, tf);
            kept += usize::from(tf > 0.0);
        }
        rows.truncate(kept);
        sums.truncate(kept);
        Ok(Tfs { rows, tfs: sums })
    }

    /// Visits the row and field of each occurrence.
    fn read_phrase(&mut self, terms: &[(u32, Term)], mut visit: impl FnMut(u32, u8)) -> Result<()> {
        let Some((_, rarest)) = terms.iter().min_by_key(|(_, term)| term.rows) else {
            return Ok(());
        };
        let open = |(_, term): &(u32, Term)| {
            self.effort.spend(20 + term.rows as usize / BLOCK)?;
            Postings::open(self.segment, term).map(Places::Stored)
        };
        let places = terms.iter().map(open).collect::<Result<_>>()?;
        let parts = terms.iter().map(|(ordinal, _)| *ordinal).zip(0..).collect();
        let mut phrase = PhraseMatcher::new(places, parts, 0, Fields::ALL, self.effort);
        let lead = self.open(rarest)?;
        (0..lead.blocks())
            .try_for_each(|index| phrase.for_each_end(lead.block(index)?.rows()?, &mut visit))
    }
}
