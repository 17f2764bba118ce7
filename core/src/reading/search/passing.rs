//! Lists the rows that pass a filter, for callers that have no query.

use super::matcher::{Matcher, SegmentContext};
use super::resolved::Resolved;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::host::ReadHost;
use crate::reading::query::{Node, Query};
use crate::storage::searcher::Searcher;

/// Each segment's live rows that match a node with no words in it.
pub(crate) fn passing(
    searcher: &Searcher,
    host: &dyn ReadHost,
    node: &Node,
) -> Result<Vec<RowSet>> {
    let (query, effort) = (&Query::empty(), &Effort::new(host));
    let (definition, resolved) = (searcher.schema.definition(), &Resolved::new(searcher, query));
    let mut sets = Vec::new();
    for (number, live) in searcher.segments.iter().enumerate() {
        let segment = live.reader(host);
        let context = SegmentContext {
            definition,
            host,
            live,
            number,
            segment,
            searcher,
            query,
            resolved,
            effort,
        };
        sets.push(Matcher::new(context, node)?.collect_live()?);
    }
    Ok(sets)
}
