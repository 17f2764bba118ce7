//! A query, from its text to a tree that says which rows match, and the patterns that score them.
//!
//! `lexer` and `parser` read the text, `filter` the JSON option, and `condition` the host's
//! `WHERE`. All give [`Node`]s. Nothing here reads a segment.

mod condition;
mod filter;
mod fuzzy;
mod lexer;
mod options;
mod parser;
mod prefix;
mod statistics;
mod substring;
mod synonyms;
mod value_filter;
mod value_list;
mod vectors;

use std::convert::Infallible;
use std::fmt;
use std::rc::Rc;

use hashbrown::HashMap;

pub use self::condition::{Comparison, Condition};
pub(crate) use self::filter::parse as parse_filter;
pub(crate) use self::fuzzy::Fuzzy;
pub(crate) use self::options::{SearchOptions, Sort};
pub(crate) use self::statistics::Statistics;
pub use self::substring::{Case, Wildcards};
pub(crate) use self::substring::{Need, SubstringFilter, Symbols};
pub(crate) use self::synonyms::SynonymCache;
pub(crate) use self::value_filter::{Span, ValueFilter, Values};
use self::value_list::ValueList;
pub(crate) use self::vectors::VectorQuery;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::rows::RowSet;
use crate::schema::Schema;
use crate::storage::searcher::RowId;

/// Indexes [`Query::patterns`].
pub(crate) type PatternId = usize;

/// Terms at fixed distances, each with its ordinal from the first.
pub(crate) type Sequence = Vec<(u32, String)>;

/// What one word of a query looks for: a term, or an expansion to several. A text holds it some
/// number of times.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Term(String),
    /// Words as written that are near `folded`, and every word with the stem `term`.
    Words {
        folded: String,
        is_prefix: bool,
        typos: u8,
        term: Option<String>,
    },
    /// Any of these synonyms. The first is the one typed.
    OneOf(Vec<Sequence>),
}

/// As a query would spell it.
impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Term(term) => out.write_str(term),
            Self::Words { folded, is_prefix, typos, .. } => {
                let typos = if *typos > 0 { format!("~{typos}") } else { String::new() };
                write!(out, "{folded}{}{typos}", if *is_prefix { "*" } else { "" })
            }
            Self::OneOf(members) => {
                let words = |member: &Sequence| {
                    member.iter().map(|part| part.1.as_str()).collect::<Vec<_>>().join(" ")
                };
                out.write_str(&members.iter().map(words).collect::<Vec<_>>().join(" | "))
            }
        }
    }
}

/// A set of text fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fields([u64; 4]);

impl Fields {
    pub const ALL: Self = Self([u64::MAX; 4]);

    pub fn only(field: u8) -> Self {
        Self(std::array::from_fn(|word| u64::from(usize::from(field / 64) == word) << (field % 64)))
    }

    #[inline]
    pub fn contains(&self, field: u8) -> bool {
        self.0[usize::from(field / 64)] >> (field % 64) & 1 == 1
    }

    pub fn covers(self, other: Self) -> bool {
        self.union(other) == self
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

/// A condition on rows. It says nothing of scores.
#[derive(Debug, Clone)]
pub(crate) enum Node {
    /// The rows in which the pattern occurs in one of the fields.
    Holds(PatternId, Fields),
    Phrase(Phrase),
    Values(ValueFilter),
    Substring(Rc<SubstringFilter>),
    Rows(Rc<[RowId]>),
    /// The rows in a set for each of the searcher's segments.
    Within(Rc<[RowSet]>),
    /// With no children, every row.
    All(Vec<Node>),
    /// With no children, no row.
    Any(Vec<Node>),
    Not(Rc<Node>),
}

/// Patterns in order within one field, with up to `slop` other words between them in all.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Phrase {
    /// Each with its ordinal from the first.
    pub parts: Vec<(u32, PatternId)>,
    pub slop: u32,
    pub fields: Fields,
}

/// A pattern that adds to the score, and the fields in which it does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Scored {
    pub pattern: PatternId,
    pub fields: Fields,
    /// For an expansion, the word as typed, which lifts the rows that hold it above the rest.
    pub exact: Option<PatternId>,
    /// How often the query asks for it.
    pub mentions: u32,
}

/// A parsed query. Matching (`root`) and scoring (`scored`) are separate, and share `patterns`.
#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub root: Node,
    pub patterns: Vec<Pattern>,
    /// Each pattern that is not negated, once. It scores wherever a matching row holds it.
    pub scored: Vec<Scored>,
    /// Each word and phrase that is not negated: what a highlight marks.
    pub sought: Vec<Phrase>,
    /// The text's required words, phrases and exclusions, even if it asks for nothing else. They
    /// apply to every ranking of a fused search.
    constraints: Vec<Node>,
    ids: HashMap<Pattern, PatternId>,
    /// The index in `scored` of each pattern that has one.
    scored_at: HashMap<PatternId, usize>,
}

impl Query {
    /// A query that matches nothing.
    pub fn empty() -> Self {
        let (ids, scored_at) = Default::default();
        Self {
            root: Node::Any(Vec::new()),
            patterns: Vec::new(),
            scored: Vec::new(),
            sought: Vec::new(),
            constraints: Vec::new(),
            ids,
            scored_at,
        }
    }

    /// The query `text`, then those of the option `also`, each within the option `filter`.
    /// Fails only past a limit: what does not parse is searched as words.
    pub fn parse_all(
        schema: &Schema,
        text: &str,
        options: &SearchOptions,
        effort: &Effort<'_>,
    ) -> Result<Vec<Self>> {
        let mut used = parser::Used::default();
        let parse = |text| {
            let mut query = parser::parse(schema, text, options, &mut used, effort)?;
            for filter in &options.filters {
                query.require(filter.clone());
            }
            Ok(query)
        };
        std::iter::once(text).chain(options.also.iter().map(String::as_str)).map(parse).collect()
    }

    /// Whether it ranks rows, and does not just list or exclude them.
    pub fn has_words(&self) -> bool {
        !self.scored.is_empty()
    }

    /// A query for every row that meets this one's constraints and the option `filter`.
    pub fn unranked(&self, options: &SearchOptions) -> Self {
        let mut query = Self::empty();
        query.root = Node::all(options.filters.clone());
        query.constrain_by(self);
        query
    }

    /// Narrows the matches to those that meet the constraints of `other`, which add to no score.
    pub fn constrain_by(&mut self, other: &Self) {
        for node in &other.constraints {
            let node = self.adopt(node, &other.patterns);
            self.require(node);
        }
    }

    /// Narrows the matches to the rows that hold any of `terms`, and scores those.
    pub fn with_any_of(mut self, terms: Vec<String>) -> Self {
        let holds = |term| {
            let pattern = self.score_term(term);
            self.sought.push(Phrase::word(pattern, Fields::ALL));
            Node::Holds(pattern, Fields::ALL)
        };
        let any = Node::any(terms.into_iter().map(holds).collect());
        self.require(any);
        self
    }

    pub fn score_term(&mut self, term: String) -> PatternId {
        let pattern = self.intern(Pattern::Term(term));
        self.score(pattern, Fields::ALL, None);
        pattern
    }

    /// Copies a node of another query, which has these patterns.
    fn adopt(&mut self, node: &Node, patterns: &[Pattern]) -> Node {
        let copy = |node: &Node, mut children: Vec<Node>| {
            Ok::<_, Infallible>(match node {
                Node::All(_) => Node::All(children),
                Node::Any(_) => Node::Any(children),
                Node::Not(_) => children.remove(0).not(),
                Node::Holds(id, fields) => Node::Holds(self.intern(patterns[*id].clone()), *fields),
                Node::Phrase(phrase) => Node::Phrase(self.adopt_phrase(phrase, patterns)),
                other => other.clone(),
            })
        };
        let Ok(copy) = node.fold(copy);
        copy
    }

    pub fn adopt_phrase(&mut self, phrase: &Phrase, patterns: &[Pattern]) -> Phrase {
        let parts = phrase.parts.iter().map(|&(at, id)| (at, self.intern(patterns[id].clone())));
        Phrase { parts: parts.collect(), ..*phrase }
    }

    /// The id of `pattern`, which is added if it is new.
    pub fn intern(&mut self, pattern: Pattern) -> PatternId {
        *self.ids.entry(pattern).or_insert_with_key(|pattern| {
            self.patterns.push(pattern.clone());
            self.patterns.len() - 1
        })
    }

    /// Makes a pattern score, or widens its fields if it does already. `exact` must be the same
    /// whenever the pattern is.
    fn score(&mut self, pattern: PatternId, fields: Fields, exact: Option<Pattern>) {
        let at = *self.scored_at.entry(pattern).or_insert(self.scored.len());
        if let Some(earlier) = self.scored.get_mut(at) {
            earlier.fields = earlier.fields.union(fields);
            earlier.mentions += 1;
            return;
        }
        let exact = exact.map(|exact| match exact {
            Pattern::Term(_) => self.intern(exact),
            // A search sums such a pattern with one clause's weights, so no other may share it.
            _ => {
                self.scored_at.insert(self.patterns.len(), at);
                self.patterns.push(exact);
                self.patterns.len() - 1
            }
        });
        self.scored.push(Scored { pattern, fields, exact, mentions: 1 });
    }

    /// The entry of `scored` for an expansion, or the one whose exact word it is.
    pub fn scoring(&self, pattern: PatternId) -> Option<&Scored> {
        self.scored_at.get(&pattern).map(|&at| &self.scored[at])
    }

    /// Makes every match score 0.
    pub fn stop_ranking(&mut self) {
        (self.scored, self.scored_at) = Default::default();
    }

    /// Narrows the matches to those of `node` too.
    pub fn require(&mut self, node: Node) {
        self.root = Node::all(vec![std::mem::replace(&mut self.root, Node::EVERY), node]);
    }
}

impl Phrase {
    fn word(pattern: PatternId, fields: Fields) -> Self {
        Self { parts: vec![(0, pattern)], slop: 0, fields }
    }
}

impl Node {
    pub const EVERY: Self = Self::All(Vec::new());

    pub fn all(children: Vec<Self>) -> Self {
        Self::join(children, Self::All, |child| {
            if let Self::All(inner) = child { Some(inner) } else { None }
        })
    }

    pub fn any(children: Vec<Self>) -> Self {
        Self::join(children, Self::Any, |child| {
            if let Self::Any(inner) = child { Some(inner) } else { None }
        })
    }

    /// Joins `children` with `make`, flattening those of the same kind. A single child stands for
    /// itself.
    fn join(
        mut children: Vec<Self>,
        make: fn(Vec<Self>) -> Self,
        alike: fn(&mut Self) -> Option<&mut Vec<Self>>,
    ) -> Self {
        if children.len() > 1 && children.iter_mut().any(|child| alike(child).is_some()) {
            let flatten =
                |mut child| alike(&mut child).map(std::mem::take).unwrap_or_else(|| vec![child]);
            children = children.into_iter().flat_map(flatten).collect();
        }
        <[Self; 1]>::try_from(children).map_or_else(make, |[only]| only)
    }

    pub fn rows(ids: impl IntoIterator<Item = RowId>) -> Self {
        Self::Rows(ids.into_iter().collect())
    }

    pub fn not(self) -> Self {
        Self::Not(Rc::new(self))
    }

    pub fn is_every(&self) -> bool {
        matches!(self, Self::All(children) if children.is_empty())
    }

    fn children(&self) -> &[Self] {
        match self {
            Self::All(children) | Self::Any(children) => children,
            Self::Not(child) => std::slice::from_ref(child),
            _ => &[],
        }
    }

    /// Combines each node with the results for its children, from the leaves up. It does not
    /// recurse: a tree can be 260 levels deep, and a host's thread may have 128 kB of stack.
    pub fn fold<T, E>(
        &self,
        mut combine: impl FnMut(&Self, Vec<T>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut node, mut results, mut above) = (self, Vec::new(), Vec::new());
        loop {
            if let Some(child) = node.children().get(results.len()) {
                above.push((node, std::mem::take(&mut results)));
                node = child;
                continue;
            }
            let result = combine(node, results)?;
            let Some(parent) = above.pop() else { return Ok(result) };
            (node, results) = parent;
            results.push(result);
        }
    }

    /// The nodes that must all match.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::All(children) = self { children } else { std::slice::from_ref(self) }
    }
}
