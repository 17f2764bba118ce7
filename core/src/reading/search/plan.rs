//! Splits a query into what walking its posting lists ensures, and the *residual*: whatever must be
//! checked besides, such as exclusions, filters and the positions of phrases.

use std::convert::Infallible;

use smallvec::{SmallVec, smallvec};

use super::matcher::{Matcher, SegmentContext};
use crate::Result;
use crate::reading::query::{Node, Phrase, Query};

#[derive(Debug, Clone)]
pub(super) struct Plan {
    /// For each of [`Query::scored`], whether every match holds it.
    pub required: SmallVec<[bool; 16]>,
    /// Whether every match holds at least one scoring clause.
    pub is_scored: bool,
    /// Phrases whose words are all required, so that only their order is left to check.
    phrases: Vec<Phrase>,
    /// The conjuncts that the posting lists do not ensure.
    others: Vec<Node>,
}

/// What every match of a node holds.
#[derive(Default)]
struct Held {
    /// Scoring clauses, ascending.
    clauses: SmallVec<[usize; 4]>,
    /// Whether it holds at least one, though perhaps not always the same.
    is_any: bool,
}

impl Plan {
    pub fn new(query: &Query) -> Self {
        let held = held_by(query, &query.root);
        let mut plan = Self {
            required: smallvec![false; query.scored.len()],
            is_scored: held.is_any,
            phrases: Vec::new(),
            others: Vec::new(),
        };
        held.clauses.into_iter().for_each(|clause| plan.required[clause] = true);
        for node in query.root.conjuncts() {
            match node {
                Node::Holds(..) if clause_of(query, node).is_some() => {}
                Node::Phrase(phrase) => plan.phrases.push(phrase.clone()),
                Node::Any(children) if plan.is_scored && names_every_clause(query, children) => {}
                _ => plan.others.push(node.clone()),
            }
        }
        plan
    }

    /// The matcher for the residual. It is right only for rows that hold every required clause, and
    /// at least one clause.
    pub fn residual<'a>(&self, context: SegmentContext<'a>) -> Result<Matcher<'a>> {
        if self.phrases.is_empty() && self.others.is_empty() {
            return Ok(Matcher::every(context));
        }
        let phrases = self.phrases.iter().map(|phrase| Matcher::order_of(context, phrase));
        let others = self.others.iter().map(|node| Matcher::new(context, node));
        Ok(Matcher::all(context, others.chain(phrases).collect::<Result<_>>()?))
    }
}

/// The scoring clause that just the matches of `node` hold.
fn clause_of(query: &Query, node: &Node) -> Option<usize> {
    let &Node::Holds(pattern, fields) = node else { return None };
    query.implied_by(pattern, fields).find(|&clause| {
        let scored = &query.scored[clause];
        scored.fields == fields && scored.pattern == query.patterns[pattern]
    })
}

fn names_every_clause(query: &Query, nodes: &[Node]) -> bool {
    let mut is_named: SmallVec<[bool; 16]> = smallvec![false; query.scored.len()];
    nodes.iter().filter_map(|node| clause_of(query, node)).for_each(|at| is_named[at] = true);
    !is_named.is_empty() && !is_named.contains(&false)
}

fn held_by(query: &Query, node: &Node) -> Held {
    let Ok(held) = node.fold(|node, children: Vec<Held>| {
        let (mut clauses, mut is_any) = (SmallVec::<[usize; 4]>::new(), false);
        match node {
            Node::Holds(pattern, fields) => clauses.extend(query.implied_by(*pattern, *fields)),
            Node::Phrase(Phrase { parts, fields, .. }) => {
                clauses.extend(parts.iter().flat_map(|part| query.implied_by(part.1, *fields)));
            }
            Node::All(_) => {
                is_any = children.iter().any(|child| child.is_any);
                clauses.extend(children.into_iter().flat_map(|child| child.clauses));
            }
            Node::Any(_) | Node::AtLeast(..) => {
                is_any = children.iter().all(|child| child.is_any);
                clauses.extend(children.iter().take(1).flat_map(|first| first.clauses.clone()));
                clauses
                    .retain(|at| children.iter().all(|own| own.clauses.binary_search(at).is_ok()));
            }
            _ => {}
        }
        clauses.sort_unstable();
        clauses.dedup();
        Ok::<_, Infallible>(Held { is_any: is_any || !clauses.is_empty(), clauses })
    });
    held
}
