//! Decides which rows of a segment match a node of a query, without scoring them.
//!
//! Matchers work on batches of ascending rows, and not on one row at a time. Each can list its
//! matches, or keep those among given rows; a conjunction lists its most selective child and lets
//! the others filter. Deleted and hidden rows match too, unless a method speaks of live rows.
//!
//! A matcher is right only for the rows in the range of the segment's reader. Every other row is
//! hidden, or fails a filter that the whole query requires.

mod patterns;
mod phrases;
mod substrings;

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::rc::Rc;

use super::phrase::PhraseMatcher;
use super::resolved::Resolved;
use super::values::ValueMatcher;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::remote::IS_REMOTE;
use crate::common::rows::RowSet;
use crate::common::simd::BLOCK;
use crate::host::ReadHost;
use crate::reading::query::{Fields, Node, Query, SubstringFilter};
use crate::schema::definition::Definition;
use crate::storage::searcher::{LiveSegment, Searcher};
use crate::storage::segment::{Block, Others, Postings, SegmentReader};

/// Rows are handed on about this many at a time.
const BATCH: usize = 512;
/// Matching recurses, and a host's thread may have 128 kB of stack. So the matches of a subtree of
/// this height are collected at once, and it becomes a leaf.
const MAX_HEIGHT: u8 = 12;
/// Up to this many members of a pattern are probed one by one. More are read in full, once.
const FEW_MEMBERS: usize = 8;

/// One segment as a search sees it, with all that is needed to read it.
#[derive(Clone, Copy)]
pub(crate) struct SegmentContext<'a> {
    pub definition: &'a Definition,
    pub host: &'a dyn ReadHost,
    pub live: &'a LiveSegment,
    /// The segment's index among the searcher's.
    pub number: usize,
    pub segment: SegmentReader<'a>,
    pub searcher: &'a Searcher,
    pub query: &'a Query,
    pub resolved: &'a Resolved,
    pub effort: &'a Effort<'a>,
}

/// Receives ascending rows, which it may change. A batch may be empty.
pub(crate) type BatchVisitor<'v> = &'v mut dyn FnMut(&mut Vec<u32>) -> Result<ControlFlow<()>>;

/// A node of a query, opened on one segment.
pub(crate) struct Matcher<'a> {
    context: SegmentContext<'a>,
    kind: Kind<'a>,
    /// At most this many rows match.
    pub max_matches: u32,
    /// How many levels of matchers are beneath it.
    height: u8,
}

enum Kind<'a> {
    Term(Box<Postings<'a>>, Fields),
    Set(RowSet),
    Shown(&'a Others),
    Values(Box<ValueMatcher<'a>>),
    /// Lists rows only by trying each, so it is paired with a matcher for one of its words.
    Phrase(Box<PhraseMatcher<'a>>),
    /// Reads each row from the source, so it comes last in a conjunction.
    Source(Rc<SubstringFilter>),
    /// Most selective first.
    All(Vec<Matcher<'a>>),
    Any(Vec<Matcher<'a>>),
    AtLeast(usize, Vec<Matcher<'a>>),
    Not(Box<Matcher<'a>>),
}

impl<'a> Matcher<'a> {
    pub fn new(context: SegmentContext<'a>, node: &Node) -> Result<Self> {
        node.fold(|node, children| Self::with_children(context, node, children)?.within_height())
    }

    fn within_height(mut self) -> Result<Self> {
        if self.height < MAX_HEIGHT {
            Ok(self)
        } else {
            Ok(Self::of_set(self.context, self.collect()?))
        }
    }

    /// `children` are the matchers for those of `node`.
    fn with_children(
        context: SegmentContext<'a>,
        node: &Node,
        mut children: Vec<Self>,
    ) -> Result<Self> {
        context.effort.spend(10)?;
        let height = Self::height_above(&children);
        let (kind, max_matches) = match node {
            Node::Holds(pattern, fields) => return Self::of_pattern(context, *pattern, *fields),
            Node::Phrase(phrase) => return Self::of_phrase(context, phrase),
            Node::Values(filter) => match ValueMatcher::new(context, filter)? {
                None => return Ok(Self::every(context)),
                Some(values) => {
                    let max_matches =
                        values.max_matches().min(context.segment.rows().into()) as u32;
                    (Kind::Values(Box::new(values)), max_matches)
                }
            },
            Node::Substring(filter) => return Self::of_substring(context, filter),
            Node::Within(sets) => return Ok(Self::of_set(context, sets[context.number].clone())),
            Node::Shown => match context.live.hidden.others() {
                None => return Ok(Self::every(context)),
                Some(shown) => (Kind::Shown(shown), shown.rows.len() as u32),
            },
            Node::Rows(ids) => {
                let mut set = context.segment.range.empty_set();
                let here = ids.iter().filter(|id| id.segment == context.number);
                here.for_each(|id| set.insert(id.row));
                return Ok(Self::of_set(context, set));
            }
            Node::Keys(keys) => {
                let mut set = context.segment.range.empty_set();
                set.insert_all(&context.live.find(context.host, keys)?);
                return Ok(Self::of_set(context, set));
            }
            Node::All(_) => return Ok(Self::all(context, children)),
            Node::Any(_) => return Ok(Self::any(context, children)),
            Node::AtLeast(count, _) => {
                // A match is missed by fewer than `count` children, so it is in one of the rest.
                children.sort_by_key(|child| child.max_matches);
                let max_matches = Self::most_of_any(context, &children[..=children.len() - count]);
                (Kind::AtLeast(*count, children), max_matches)
            }
            Node::Not(_) => return Ok(children.remove(0).not()),
        };
        Ok(Self { context, kind, max_matches, height })
    }

    fn any(context: SegmentContext<'a>, mut children: Vec<Self>) -> Self {
        children.retain(|child| child.max_matches > 0);
        if children.len() == 1 {
            return children.remove(0);
        }
        children.sort_by_key(|child| Reverse(child.max_matches));
        let (max_matches, height) =
            (Self::most_of_any(context, &children), Self::height_above(&children));
        Self { context, kind: Kind::Any(children), max_matches, height }
    }

    fn not(self) -> Self {
        let (context, height) = (self.context, self.height + 1);
        Self {
            context,
            kind: Kind::Not(Box::new(self)),
            max_matches: context.segment.rows(),
            height,
        }
    }

    fn most_of_any(context: SegmentContext<'_>, children: &[Self]) -> u32 {
        let sum = children.iter().fold(0u32, |sum, child| sum.saturating_add(child.max_matches));
        sum.min(context.segment.rows())
    }

    fn height_above(children: &[Self]) -> u8 {
        children.iter().map(|child| child.height + 1).max().unwrap_or(0)
    }

    pub fn of_set(context: SegmentContext<'a>, set: RowSet) -> Self {
        Self { context, max_matches: set.len() as u32, kind: Kind::Set(set), height: 0 }
    }

    pub fn every(context: SegmentContext<'a>) -> Self {
        Self {
            context,
            kind: Kind::All(Vec::new()),
            max_matches: context.segment.rows(),
            height: 0,
        }
    }

    /// The conjunction of `children`, which are checked most selective first, and phrases last.
    pub fn all(context: SegmentContext<'a>, children: Vec<Self>) -> Self {
        let flatten =
            |child: Self| if let Kind::All(inner) = child.kind { inner } else { vec![child] };
        let mut children: Vec<Self> = children.into_iter().flat_map(flatten).collect();
        children.sort_by_key(|child| {
            let kind = &child.kind;
            (matches!(kind, Kind::Source(_)), matches!(kind, Kind::Phrase(_)), child.max_matches)
        });
        let max_matches =
            children.first().map_or(context.segment.rows(), |child| child.max_matches);
        Self {
            context,
            height: Self::height_above(&children),
            kind: Kind::All(children),
            max_matches,
        }
    }

    pub fn matches_all(&self) -> bool {
        matches!(&self.kind, Kind::All(children) if children.is_empty())
    }

    /// Whether this is a conjunction that checks positions.
    pub fn has_phrase(&self) -> bool {
        let is_phrase = |child: &Self| matches!(child.kind, Kind::Phrase(_));
        matches!(&self.kind, Kind::All(children) if children.iter().any(is_phrase))
    }

    /// Keeps the rows that match. They must ascend.
    pub fn retain(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.context.effort.spend(10 + 2 * rows.len())?;
        match &mut self.kind {
            Kind::Term(postings, fields) => retain_in_postings(postings, *fields, rows)?,
            Kind::Set(set) => rows.retain(|&row| set.contains(row)),
            Kind::Shown(_) => self.context.live.retain_live(rows),
            Kind::Values(values) => values.retain(rows)?,
            Kind::Phrase(phrase) => phrase.retain(rows)?,
            Kind::Source(filter) => substrings::retain_checked(self.context, filter, rows)?,
            Kind::All(children) => children.iter_mut().try_for_each(|child| child.retain(rows))?,
            Kind::Any(children) => {
                let mut unmatched = rows.clone();
                children.iter_mut().try_for_each(|child| child.remove(&mut unmatched))?;
                subtract(rows, &unmatched);
            }
            Kind::AtLeast(count, children) => retain_in_enough(*count, children, rows)?,
            Kind::Not(child) => child.remove(rows)?,
        }
        Ok(())
    }

    /// Removes the rows that match. They must ascend.
    fn remove(&mut self, rows: &mut Vec<u32>) -> Result<()> {
        let mut matched = rows.clone();
        self.retain(&mut matched)?;
        subtract(rows, &matched);
        Ok(())
    }

    /// Every match, as a set with room for the range of the segment's reader.
    pub fn collect(&mut self) -> Result<RowSet> {
        let range = self.context.segment.range;
        match &mut self.kind {
            Kind::Set(set) => return Ok(set.clone()),
            Kind::Shown(shown) => return Ok(shown.set.clone()),
            Kind::All(children) if children.is_empty() => return Ok(range.full_set()),
            Kind::Not(child) => {
                let mut set = range.full_set();
                set.remove_all(&child.collect()?);
                return Ok(set);
            }
            _ => {}
        }
        let mut set = range.empty_set();
        self.insert_into(&mut set)?;
        Ok(set)
    }

    fn insert_into(&mut self, set: &mut RowSet) -> Result<()> {
        match &mut self.kind {
            Kind::Term(postings, Fields::ALL) => {
                self.context.effort.spend(postings.rows as usize / 4)?;
                postings.insert_into(set)
            }
            Kind::Set(own) => {
                set.insert_set(own);
                Ok(())
            }
            Kind::Values(values) => values.insert_into(set),
            Kind::Any(children) => children.iter_mut().try_for_each(|child| child.insert_into(set)),
            _ => self.for_each_batch(&mut |rows| {
                set.insert_all(rows);
                Ok(ControlFlow::Continue(()))
            }),
        }
    }

    /// [`Matcher::collect`], less the rows that are deleted or hidden.
    pub fn collect_live(&mut self) -> Result<RowSet> {
        let mut rows = self.collect()?;
        self.context.live.keep_live(&mut rows);
        Ok(rows)
    }

    /// How many live rows match.
    pub fn count(&mut self) -> Result<u64> {
        let (live, mut count) = (self.context.live, 0);
        if self.matches_all() {
            return Ok(live.live_rows().into());
        }
        self.ask_for_all();
        if self.collects() {
            return Ok(live.count_live(&self.collect()?));
        }
        self.for_each_batch(&mut |rows| {
            live.retain_live(rows);
            count += rows.len() as u64;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(count)
    }

    /// In a browser, asks at once for the lists that going through every match will read whole.
    pub fn ask_for_all(&self) {
        match &self.kind {
            _ if !IS_REMOTE => {}
            Kind::Term(postings, _) => postings.ask_for_all(),
            Kind::Any(children) => children.iter().for_each(Self::ask_for_all),
            Kind::All(children) => children.iter().take(1).for_each(Self::ask_for_all),
            _ => {}
        }
    }

    /// Whether [`Matcher::for_each_batch`] starts by collecting every match.
    pub fn collects(&self) -> bool {
        matches!(self.kind, Kind::Any(_) | Kind::Not(_) | Kind::Set(_) | Kind::Values(_))
    }

    /// Visits the matching rows in ascending order, until `visit` breaks.
    pub fn for_each_batch(&mut self, visit: BatchVisitor<'_>) -> Result<()> {
        let (effort, range) = (self.context.effort, self.context.segment.range);
        match &mut self.kind {
            Kind::Term(postings, fields) => {
                let mut batch = Vec::with_capacity(BATCH + BLOCK);
                for index in 0..postings.blocks() {
                    postings.prefetch(index + 2);
                    append_rows_in_fields(postings.block(index)?, *fields, &mut batch)?;
                    if batch.len() >= BATCH || index + 1 == postings.blocks() {
                        effort.spend(BATCH)?;
                        if visit(&mut batch)?.is_break() {
                            break;
                        }
                        batch.clear();
                    }
                }
                Ok(())
            }
            Kind::All(children) => match children.split_first_mut() {
                Some((first, others)) if !matches!(first.kind, Kind::Phrase(_) | Kind::Not(_)) => {
                    first.for_each_batch(&mut |rows| {
                        others.iter_mut().try_for_each(|other| other.retain(rows))?;
                        visit(rows)
                    })
                }
                _ => in_batches(range.rows(), effort, &mut |rows| {
                    children.iter_mut().try_for_each(|child| child.retain(rows))?;
                    visit(rows)
                }),
            },
            Kind::Phrase(_) | Kind::Source(_) => in_batches(range.rows(), effort, &mut |rows| {
                self.retain(rows).and_then(|()| visit(rows))
            }),
            Kind::AtLeast(count, children) => {
                let (mut possible, rarest) = (range.empty_set(), children.len() - *count);
                children[..=rarest]
                    .iter_mut()
                    .try_for_each(|own| own.insert_into(&mut possible))?;
                in_batches_of_set(&possible, effort, &mut |rows| {
                    retain_in_enough(*count, children, rows).and_then(|()| visit(rows))
                })
            }
            Kind::Shown(shown) => in_batches(shown.rows.iter().copied(), effort, visit),
            Kind::Values(values) => values.for_each_batch(visit),
            _ => in_batches_of_set(&self.collect()?, effort, visit),
        }
    }
}

/// Hands `rows` to `visit` in batches, until it breaks.
pub(super) fn in_batches(
    mut rows: impl Iterator<Item = u32>,
    effort: &Effort<'_>,
    visit: BatchVisitor<'_>,
) -> Result<()> {
    let mut batch = Vec::with_capacity(BATCH);
    loop {
        batch.clear();
        batch.extend(rows.by_ref().take(BATCH));
        effort.spend(BATCH)?;
        if batch.is_empty() || visit(&mut batch)?.is_break() {
            return Ok(());
        }
    }
}

pub(super) fn in_batches_of_set(
    set: &RowSet,
    effort: &Effort<'_>,
    visit: BatchVisitor<'_>,
) -> Result<()> {
    let (mut batch, mut word) = (Vec::new(), 0);
    loop {
        set.next_rows(&mut word, BATCH, &mut batch);
        effort.spend(BATCH)?;
        if batch.is_empty() || visit(&mut batch)?.is_break() {
            return Ok(());
        }
    }
}

/// Keeps the rows that at least `count` of `children` match.
fn retain_in_enough(count: usize, children: &mut [Matcher<'_>], rows: &mut Vec<u32>) -> Result<()> {
    let (mut counts, mut matched) = (vec![0; rows.len()], Vec::new());
    for child in children {
        matched.clone_from(rows);
        child.retain(&mut matched)?;
        let mut next = 0;
        for (row, count) in rows.iter().zip(&mut counts) {
            let is_match = usize::from(matched.get(next) == Some(row));
            (next, *count) = (next + is_match, *count + is_match);
        }
    }
    let mut counts = counts.into_iter();
    rows.retain(|_| counts.next() >= Some(count));
    Ok(())
}

/// Removes `part`, which must be a subsequence of `rows`, in one pass without branches.
fn subtract(rows: &mut Vec<u32>, part: &[u32]) {
    let (all, mut next, mut kept) = (&mut rows[..], 0, 0);
    for at in 0..all.len() {
        let is_in_part = part.get(next) == Some(&all[at]);
        all[kept] = all[at];
        (next, kept) = (next + usize::from(is_in_part), kept + usize::from(!is_in_part));
    }
    rows.truncate(kept);
}

/// Keeps the rows that hold the term in one of `fields`.
fn retain_in_postings(
    postings: &mut Postings<'_>,
    fields: Fields,
    rows: &mut Vec<u32>,
) -> Result<()> {
    if fields == Fields::ALL {
        return postings.retain(rows);
    }
    let (mut held, mut tfs) = (Vec::new(), [0.0; _]);
    postings.probe(rows, |block, start, hits| {
        block.tfs_of(hits, |field| fields.contains(field).into(), &mut tfs)?;
        let in_fields = hits.iter().zip(&tfs).filter(|(_, tf)| **tf > 0.0);
        held.extend(in_fields.map(|((wanted, _), _)| rows[start + wanted]));
        Ok(())
    })?;
    *rows = held;
    Ok(())
}

fn append_rows_in_fields(block: &mut Block<'_>, fields: Fields, rows: &mut Vec<u32>) -> Result<()> {
    if fields == Fields::ALL {
        rows.extend_from_slice(block.rows()?);
        return Ok(());
    }
    let mut tfs = [0.0; _];
    block.tfs(|field| fields.contains(field).into(), &mut tfs)?;
    rows.extend(block.rows()?.iter().zip(tfs).filter(|(_, tf)| *tf > 0.0).map(|(row, _)| *row));
    Ok(())
}
