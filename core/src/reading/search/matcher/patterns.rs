//! Builds the matcher for a pattern, from the members of its expansions.

use super::{FEW_MEMBERS, Kind, Matcher, SegmentContext};
use crate::Result;
use crate::common::simd::BLOCK;
use crate::reading::query::{Fields, PatternId};
use crate::reading::search::members::Member;
use crate::storage::segment::Postings;
use crate::storage::segment::terms::Term;

/// A term is counted from its dictionary entry if it has this many times the rows of all else in
/// its pattern.
const DOMINANT: u64 = 16;

impl<'a> Matcher<'a> {
    pub(super) fn of_pattern(
        context: SegmentContext<'a>,
        pattern: PatternId,
        fields: Fields,
    ) -> Result<Self> {
        Self::of_members_but(context, pattern, fields, None)
    }

    /// How many live rows hold a pattern. It does not read the postings of a term that has nearly all
    /// of them.
    pub fn count_pattern(context: SegmentContext<'a>, pattern: PatternId) -> Result<u64> {
        let (mut largest, mut postings) = (None::<&Member>, 0);
        for alternative in &context.query.patterns[pattern] {
            let members = context.members(alternative.expansion)?;
            largest = members.terms.iter().chain(largest).max_by_key(|member| member.term.rows);
            postings += members.postings();
        }
        let others = |member: &Member| postings - u64::from(member.term.rows);
        let is_dominant = |member: &&Member| others(member) * DOMINANT <= postings;
        let Some(largest) = largest.filter(is_dominant).filter(|member| member.takes_all()) else {
            return Self::of_pattern(context, pattern, Fields::ALL)?.count();
        };
        let mut count = largest.live_rows(context)?;
        if others(largest) > 0 {
            let lacking = Self::of_term(context, &largest.term, Fields::ALL)?.not();
            let holding = Self::of_members_but(context, pattern, Fields::ALL, Some(largest))?;
            count += Self::all(context, vec![holding, lacking]).count()?;
        }
        Ok(count)
    }

    pub(super) fn of_term(
        context: SegmentContext<'a>,
        term: &Term,
        fields: Fields,
    ) -> Result<Self> {
        context.effort.spend(10 + term.rows as usize / BLOCK)?;
        let postings = Postings::open(&context.segment, term)?;
        Ok(Self {
            context,
            max_matches: postings.rows,
            kind: Kind::Term(postings, fields),
            height: 0,
        })
    }

    /// The rows that hold any member of a pattern. It may leave out the member `except`.
    fn of_members_but(
        context: SegmentContext<'a>,
        pattern: PatternId,
        fields: Fields,
        except: Option<&Member>,
    ) -> Result<Self> {
        let (mut children, mut set) = (Vec::new(), None);
        for alternative in &context.query.patterns[pattern] {
            let members = context.members(alternative.expansion)?;
            if children.len() + members.terms.len() > FEW_MEMBERS || !members.runs.is_empty() {
                let set = set.get_or_insert_with(|| context.segment.range.empty_set());
                members.insert_into(context, fields, set)?;
                continue;
            }
            let is_wanted = |own: &&Member| except.is_none_or(|other| !std::ptr::eq(*own, other));
            for member in members.terms.iter().filter(is_wanted) {
                let mut matcher = Self::of_term(context, &member.term, fields)?;
                if !member.takes_all() {
                    let places = Self::of_places(context, member, fields);
                    matcher = Self::all(context, vec![matcher, places]);
                }
                children.push(matcher);
            }
        }
        children.extend(set.map(|set| Self::of_set(context, set)));
        Ok(Self::any(context, children))
    }
}
