//! Decides how to rank a segment, from facts alone. Every strategy gives the same rows.

/// A matcher supplies the candidates if the postings would supply over this many times as many.
const SELECTIVE: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub(super) struct SegmentFacts {
    /// Those in the range of its reader.
    pub rows: u32,
    /// Whether every match holds a scoring clause, so that the postings lead to all matches.
    pub is_scored: bool,
    /// At most this many rows pass the residual matcher.
    pub residual_matches: u32,
}

/// What the opened posting lists show.
#[derive(Debug, Clone, Copy)]
pub(super) struct ListFacts {
    pub is_empty: bool,
    pub lacks_required: bool,
    /// The length of the required list that would drive.
    pub first_required_rows: Option<u32>,
    pub total_rows: u32,
}

/// Where the candidates come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    Skip,
    /// The posting lists, pruned by their bounds.
    WalkPostings,
    /// The residual matcher. Probing the required lists checks the rest of the query.
    WalkResidual,
    /// A matcher for the whole query, since no required list would reject the other rows.
    WalkQuery,
}

pub(super) fn choose(facts: SegmentFacts, lists: ListFacts) -> Strategy {
    if lists.lacks_required || facts.residual_matches == 0 || (lists.is_empty && facts.is_scored) {
        Strategy::Skip
    } else if prefers_postings(facts, lists.first_required_rows.unwrap_or(lists.total_rows)) {
        Strategy::WalkPostings
    } else if facts.is_scored && lists.first_required_rows.is_some() {
        Strategy::WalkResidual
    } else {
        Strategy::WalkQuery
    }
}

/// Whether walking this many postings finds every match, and beats walking a matcher.
fn prefers_postings(facts: SegmentFacts, postings: u32) -> bool {
    facts.is_scored && facts.residual_matches.saturating_mul(SELECTIVE) >= postings.min(facts.rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(is_scored: bool, residual_matches: u32) -> SegmentFacts {
        SegmentFacts { rows: 1000, is_scored, residual_matches }
    }

    fn lists(first_required_rows: Option<u32>, total_rows: u32) -> ListFacts {
        ListFacts {
            is_empty: total_rows == 0,
            lacks_required: false,
            first_required_rows,
            total_rows,
        }
    }

    #[test]
    fn candidates_come_from_the_cheapest_source_that_has_every_match() {
        let lacking = ListFacts { lacks_required: true, ..lists(None, 400) };
        for (facts, lists, expected) in [
            (facts(true, 1000), lacking, Strategy::Skip),
            (facts(true, 0), lists(None, 400), Strategy::Skip),
            (facts(true, 1000), lists(None, 0), Strategy::Skip),
            (facts(false, 1000), lists(None, 0), Strategy::WalkQuery),
            (facts(false, 1000), lists(Some(400), 400), Strategy::WalkQuery),
            (facts(true, 100), lists(Some(400), 900), Strategy::WalkPostings),
            (facts(true, 99), lists(Some(400), 900), Strategy::WalkResidual),
            (facts(true, 100), lists(None, 900), Strategy::WalkQuery),
            (facts(true, 250), lists(None, 5000), Strategy::WalkPostings),
        ] {
            assert_eq!(choose(facts, lists), expected, "{facts:?} {lists:?}");
        }
    }
}
