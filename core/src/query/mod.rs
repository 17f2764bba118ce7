//! A query, from its text to a tree that says which rows match, and the terms that score them.

mod filter;
mod lexer;
mod options;
mod parser;
mod synonyms;

use hashbrown::HashMap;

pub use self::filter::{Comparison, Condition};
pub(crate) use self::filter::{Span, ValueFilter, parse as parse_filter};
pub(crate) use self::options::{SearchOptions, Sort};
pub(crate) use self::parser::allowed_typos;
use crate::Result;
use crate::index::Index;

/// Indexes [`Query::patterns`].
pub(crate) type PatternId = usize;

/// Terms at fixed distances, each with its ordinal from the first.
pub(crate) type Sequence = Vec<(u32, String)>;

/// Something that a text can hold, some number of times.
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
    /// Any of these synonyms.
    OneOf(Vec<Sequence>),
}

/// A set of text fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Node {
    Holds(PatternId, Fields),
    Phrase(Phrase),
    Values(ValueFilter),
    /// With no children, every row.
    All(Vec<Node>),
    /// With no children, no row.
    Any(Vec<Node>),
    Not(Box<Node>),
}

/// Patterns in order within one field, with up to `slop` other words between them in all.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Phrase {
    /// Each with its ordinal from the first.
    pub parts: Vec<(u32, PatternId)>,
    pub slop: u32,
    pub fields: Fields,
}

/// One summand of the score.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Scored {
    pub pattern: PatternId,
    pub fields: Fields,
    /// For a pattern that stands for many words: the one typed, which lifts a row above the rest.
    pub exact: Option<PatternId>,
}

#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub root: Node,
    pub patterns: Vec<Pattern>,
    /// Each pattern that is not negated, once. It scores wherever a matching row holds it.
    pub scored: Vec<Scored>,
    ids: HashMap<Pattern, PatternId>,
    /// By pattern: its place in `scored`.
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
            ids,
            scored_at,
        }
    }

    /// Fails only past a limit: what does not parse is searched as words.
    pub fn parse(index: &Index, text: &str, options: &SearchOptions) -> Result<Self> {
        let mut query = parser::parse(index, text, options)?;
        options.filters.iter().for_each(|filter| query.require(filter.clone()));
        Ok(query)
    }

    pub fn intern(&mut self, pattern: Pattern) -> PatternId {
        *self.ids.entry(pattern).or_insert_with_key(|pattern| {
            self.patterns.push(pattern.clone());
            self.patterns.len() - 1
        })
    }

    pub fn score(&mut self, scored: Scored) {
        let at = *self.scored_at.entry(scored.pattern).or_insert(self.scored.len());
        match self.scored.get_mut(at) {
            Some(earlier) => earlier.fields = earlier.fields.union(scored.fields),
            None => self.scored.push(scored),
        }
    }

    /// Narrows the matches to those of `node` too.
    pub fn require(&mut self, node: Node) {
        self.root = Node::all(vec![std::mem::replace(&mut self.root, Node::EVERY), node]);
    }
}

impl Node {
    pub const EVERY: Self = Self::All(Vec::new());

    pub fn all(children: Vec<Self>) -> Self {
        let flatten = |child| if let Self::All(inner) = child { inner } else { vec![child] };
        <[Self; 1]>::try_from(children.into_iter().flat_map(flatten).collect::<Vec<_>>())
            .map_or_else(Self::All, |[only]| only)
    }

    pub fn any(children: Vec<Self>) -> Self {
        let flatten = |child| if let Self::Any(inner) = child { inner } else { vec![child] };
        <[Self; 1]>::try_from(children.into_iter().flat_map(flatten).collect::<Vec<_>>())
            .map_or_else(Self::Any, |[only]| only)
    }

    pub fn not(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The nodes that must all match.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::All(children) = self { children } else { std::slice::from_ref(self) }
    }
}
