//! Builds the matcher for a phrase. [`PhraseMatcher`] compares the positions.

use super::{FEW_MEMBERS, Kind, Matcher, SegmentContext};
use crate::Result;
use crate::common::rows::RowSet;
use crate::reading::query::{Fields, PatternId, Phrase};
use crate::reading::search::members::{Member, MemberReader};
use crate::reading::search::phrase::{ListedPositions, PhraseMatcher, Positions};
use crate::storage::segment::{Block, Postings};

/// A word is common if one row in this many holds it.
const COMMON: u32 = 4;

/// A phrase's distinct patterns, ascending, each with its members.
type Words<'a> = Vec<(PatternId, Vec<&'a Member>)>;

impl<'a> Matcher<'a> {
    /// Intersects the phrase's rarer words, and checks positions only in the rows that remain.
    pub(super) fn of_phrase(context: SegmentContext<'a>, phrase: &Phrase) -> Result<Self> {
        let words = words_of(context, phrase)?;
        if words.iter().any(|word| word.1.len() > FEW_MEMBERS) {
            return Self::order_of(context, phrase);
        }
        let mut children = Self::holding_each(context, &words)?;
        if children.iter().all(|child| child.max_matches > 0) {
            // Checking the order finds the rows that lack a word too, and few lack a common one.
            children.sort_by_key(|child| child.max_matches);
            let rare = children
                .partition_point(|child| child.max_matches < context.segment.rows() / COMMON);
            children.truncate(rare.max(1));
            children.push(Self::order_of(context, phrase)?);
        }
        Ok(Self::all(context, children))
    }

    /// Checks a phrase by the positions of its words, which suits rows that are likely to hold them
    /// all.
    pub fn order_of(context: SegmentContext<'a>, phrase: &Phrase) -> Result<Self> {
        let words = words_of(context, phrase)?;
        if words.iter().any(|word| word.1.len() > FEW_MEMBERS) {
            let candidates = Self::all(context, Self::holding_each(context, &words)?).collect()?;
            return Ok(Self::of_set(context, wide_phrase(context, phrase, &words, &candidates)?));
        }
        let check = |positions: Result<_>| {
            positions.map(|all| Self::of_positions(context, matcher(context, phrase, &words, all)))
        };
        let mut checks = Vec::new();
        // Telling forms apart is slow, so it waits for the rows that have the terms in order.
        if words.iter().any(|word| matches!(word.1[..], [only] if !only.takes_all())) {
            checks.push(check(words.iter().map(|word| of_terms(context, &word.1)).collect())?);
        }
        checks.push(check(words.iter().map(|word| of_members(context, &word.1)).collect())?);
        Ok(Self::all(context, checks))
    }

    /// Keeps the rows in which a place of the member counts.
    pub(super) fn of_places(
        context: SegmentContext<'a>,
        member: &'a Member,
        fields: Fields,
    ) -> Self {
        let positions = vec![Positions::Members(vec![(member, MemberReader::new(context))])];
        let phrase = PhraseMatcher::in_order(positions, vec![(0, 0)], 0, fields, context.effort);
        Self::of_positions(context, phrase)
    }

    fn of_positions(context: SegmentContext<'a>, phrase: PhraseMatcher<'a>) -> Self {
        let kind = Kind::Phrase(Box::new(phrase));
        Self { context, kind, max_matches: context.segment.rows(), height: 0 }
    }

    /// For each word, a matcher of the rows that hold any of its terms, in whatever form.
    fn holding_each(context: SegmentContext<'a>, words: &Words<'a>) -> Result<Vec<Self>> {
        let holding = |(_, members): &(_, Vec<&'a Member>)| {
            if let [only] = members[..] {
                return Self::of_term(context, &only.term, Fields::ALL);
            }
            let (mut reader, mut set) =
                (MemberReader::new(context), context.segment.range.empty_set());
            members.iter().try_for_each(|member| reader.turn_to(member)?.insert_into(&mut set))?;
            Ok(Self::of_set(context, set))
        };
        words.iter().map(holding).collect()
    }
}

/// The patterns of a phrase have no synonyms or variants, and so no runs.
fn words_of<'a>(context: SegmentContext<'a>, phrase: &Phrase) -> Result<Words<'a>> {
    let mut words: Words<'a> = phrase.parts.iter().map(|part| (part.1, Vec::new())).collect();
    words.sort_unstable_by_key(|word| word.0);
    words.dedup_by_key(|word| word.0);
    for (pattern, members) in &mut words {
        for alternative in &context.query.patterns[*pattern] {
            members.extend(&context.members(alternative.expansion)?.terms);
        }
    }
    Ok(words)
}

/// The positions of some members, and perhaps of other forms of their terms.
fn of_terms<'a>(context: SegmentContext<'a>, members: &[&'a Member]) -> Result<Positions<'a>> {
    match members {
        [only] => Postings::open(&context.segment, &only.term).map(Positions::Stored),
        _ => of_members(context, members),
    }
}

fn of_members<'a>(context: SegmentContext<'a>, members: &[&'a Member]) -> Result<Positions<'a>> {
    context.effort.spend(20)?;
    let with_reader = |&member: &&'a Member| (member, MemberReader::new(context));
    match members {
        [only] if only.takes_all() => of_terms(context, members),
        _ => Ok(Positions::Members(members.iter().map(with_reader).collect())),
    }
}

/// `positions` are those of `words`.
fn matcher<'a>(
    context: SegmentContext<'a>,
    phrase: &Phrase,
    words: &Words<'a>,
    positions: Vec<Positions<'a>>,
) -> PhraseMatcher<'a> {
    let part =
        |&(ordinal, own): &(u32, PatternId)| (ordinal, words.partition_point(|word| word.0 < own));
    let parts = phrase.parts.iter().map(part).collect();
    PhraseMatcher::in_order(positions, parts, phrase.slop, phrase.fields, context.effort).for_rows()
}

/// Those of `candidates` that hold a phrase with a prefix or another wide expansion in it.
///
/// That may have thousands of terms, too many to probe for each batch of rows. So its positions are
/// listed, for one window of rows after another, and only the answer is kept: a bit for each row.
fn wide_phrase<'a>(
    context: SegmentContext<'a>,
    phrase: &Phrase,
    words: &Words<'a>,
    candidates: &RowSet,
) -> Result<RowSet> {
    /// About this many postings are listed at a time.
    const WINDOW_POSTINGS: u64 = 1 << 19;
    let (rows, mut matches) = (context.segment.rows(), context.segment.range.empty_set());
    // Only the positions in rows that hold the other parts are listed.
    let listed = |(_, members): &(_, Vec<&Member>)| {
        let postings: u64 = members.iter().map(|member| u64::from(member.term.rows)).sum();
        postings * candidates.len() / postings.min(rows.into()).max(1)
    };
    let wide = words.iter().filter(|word| word.1.len() > FEW_MEMBERS);
    let windows = wide.map(listed).sum::<u64>().div_ceil(WINDOW_POSTINGS).max(1);
    let (mut left, window_rows) = (candidates.iter(), candidates.len().div_ceil(windows) as usize);
    loop {
        let mut window: Vec<u32> = left.by_ref().take(window_rows).collect();
        let (Some(&first), Some(&last)) = (window.first(), window.last()) else {
            return Ok(matches);
        };
        let positions = |(_, members): &(_, Vec<&'a Member>)| {
            if members.len() <= FEW_MEMBERS {
                return of_members(context, members);
            }
            let (mut reader, mut held, mut places) =
                (MemberReader::new(context), Vec::new(), Vec::new());
            for member in members {
                held.clear();
                let hold = |block: &mut Block<'_>, slot: usize| {
                    block.rows().map(|rows| held.push(rows[slot]))
                };
                context.effort.spend(member.term.rows as usize / 4)?;
                reader.turn_to(member)?.for_each_within(candidates, first..=last, hold)?;
                reader.places(member, &held, phrase.fields, |(at, field, position), _| {
                    places.push((held[at], field, position))
                })?;
            }
            context.effort.spend(4 * places.len())?;
            Ok(Positions::Listed(ListedPositions::new(places)))
        };
        let positions = words.iter().map(positions).collect::<Result<_>>()?;
        matcher(context, phrase, words, positions).retain(&mut window)?;
        matches.insert_all(&window);
    }
}
