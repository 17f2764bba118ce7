//! The tree that says which rows match.

use std::convert::Infallible;
use std::rc::Rc;

use super::{PatternId, SubstringFilter, ValueFilter};
use crate::Key;
use crate::common::rows::RowSet;
use crate::storage::searcher::RowId;

/// A set of text fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fields([u64; 4]);

impl Fields {
    pub const ALL: Self = Self([u64::MAX; 4]);
    pub const NONE: Self = Self([0; 4]);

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

    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn union(self, other: Self) -> Self {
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
    /// The rows with these keys, which ascend.
    Keys(Rc<[Key]>),
    /// The rows in a set for each of the searcher's segments.
    Within(Rc<[RowSet]>),
    /// At least the live rows. It changes no answer, but lets a searcher that hides most of its
    /// rows start from the others.
    Shown,
    /// With no children, every row.
    All(Vec<Node>),
    /// With no children, no row.
    Any(Vec<Node>),
    /// The rows that match so many children, which is more than one and fewer than all.
    AtLeast(usize, Vec<Node>),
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

impl Phrase {
    pub fn word(pattern: PatternId, fields: Fields) -> Self {
        Self { parts: vec![(0, pattern)], slop: 0, fields }
    }
}

impl Node {
    pub const EVERY: Self = Self::All(Vec::new());
    pub const NONE: Self = Self::Any(Vec::new());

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

    pub fn at_least(count: usize, children: Vec<Self>) -> Self {
        match count {
            _ if count >= children.len() => Self::all(children),
            ..=1 => Self::any(children),
            _ => Self::AtLeast(count, children),
        }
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

    /// Whether it tests value fields and nothing else.
    pub fn is_of_values(&self) -> bool {
        let Ok(is_of_values) = self.fold(|node, children: Vec<bool>| {
            let is_leaf = matches!(node, Self::Holds(..) | Self::Phrase(_));
            Ok::<_, Infallible>(!is_leaf && !children.contains(&false))
        });
        is_of_values
    }

    fn children(&self) -> &[Self] {
        match self {
            Self::All(children) | Self::Any(children) | Self::AtLeast(_, children) => children,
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
