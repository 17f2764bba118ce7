//! A reader's policies, as a test of the value fields.

use crate::Value;

/// Which rows pass. Unlike a condition in SQL it is never unknown: a row passes or it does not.
#[derive(Debug, Clone, PartialEq)]
pub enum RowFilter {
    /// With no parts, every row.
    All(Vec<RowFilter>),
    /// With no parts, no row.
    Any(Vec<RowFilter>),
    Not(Box<RowFilter>),
    /// A value field, by its position among all of the definition's fields.
    Field(usize, FieldTest),
}

/// Values are given as the field's own are, and none is NULL. Texts are equal only if their bytes
/// are, and no text equals a number.
#[derive(Debug, Clone, PartialEq)]
pub enum FieldTest {
    IsNull,
    /// The field as a whole is one of these.
    IsOneOf(Vec<Value<'static>>),
    /// The field, or an element of it if it is an array, is one of these.
    HasOneOf(Vec<Value<'static>>),
    /// The field holds only numbers or only times, and is less than the bound.
    IsBelow {
        bound: Value<'static>,
        or_equal: bool,
    },
}

impl RowFilter {
    pub fn constant(passes: bool) -> Self {
        if passes { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    pub fn all(parts: Vec<Self>) -> Self {
        Self::join(parts, Self::All, false)
    }

    pub fn any(parts: Vec<Self>) -> Self {
        Self::join(parts, Self::Any, true)
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            Self::All(parts) if parts.is_empty() => Self::constant(false),
            Self::Any(parts) if parts.is_empty() => Self::constant(true),
            other => Self::Not(Box::new(other)),
        }
    }

    /// One part that is the `deciding` constant makes the others needless.
    fn join(mut parts: Vec<Self>, make: fn(Vec<Self>) -> Self, deciding: bool) -> Self {
        if parts.contains(&Self::constant(deciding)) {
            return Self::constant(deciding);
        }
        parts.retain(|part| *part != Self::constant(!deciding));
        <[Self; 1]>::try_from(parts).map_or_else(make, |[only]| only)
    }
}

/// What a host can tell of the caller's policies.
#[derive(Debug)]
pub enum Policy {
    /// Just the rows that pass are visible, each as its owner sees it. The filter is at most a
    /// hundred levels deep.
    Filter(RowFilter),
    /// Why no filter is known to equal them.
    Opaque(String),
}
