//! The leaf of a query that tests one value field, whether a JSON filter or the host asked for it.

use std::ops::{Bound, Range};
use std::rc::Rc;

use super::{Node, ValueList};
use crate::schema::definition::ValueField;
use crate::text::scalar::{self, DATE};

/// Matches the rows that have any of some values in one value field.
#[derive(Debug, Clone)]
pub(crate) struct ValueFilter {
    pub field: ValueField,
    pub values: Rc<Values>,
    /// The host checks these rows again, so it is right to pass more: see
    /// [`Condition`](super::Condition).
    pub is_hint: bool,
}

#[derive(Debug)]
pub(crate) enum Values {
    Listed(ValueList),
    Within(Vec<Span>),
}

impl ValueFilter {
    pub(super) fn node(field: ValueField, values: Values, is_hint: bool) -> Node {
        Node::Values(Self { field, values: Rc::new(values), is_hint })
    }
}

/// A set of values, in terms of the keys of a field's dictionary.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Span {
    Key(Vec<u8>),
    /// The keys from the first, inclusive, to the second, exclusive.
    Keys(Vec<u8>, Vec<u8>),
    /// Texts between bounds that may be wider than what is stored of them.
    Texts(Bound<String>, Bound<String>),
    /// Texts with keys in the first range that spell a number with a key in the second.
    Numerals(Range<Vec<u8>>, Range<Vec<u8>>),
    /// Texts that are this one as people type it: in any case, with or without accents, and with
    /// spaces, hyphens or underscores between its words.
    Typed(String),
    /// Texts that start with this one, in the same sense.
    TypedStart(String),
    /// Numbers whose spelling starts so.
    NumbersStarting(String),
    /// Dates with keys in the range whose spelling starts so.
    DatesStarting(Range<Vec<u8>>, String),
}

impl Span {
    pub fn may_hold_numbers_or_null(&self) -> bool {
        match self {
            Self::Key(first) | Self::Keys(first, _) => first[..] < [DATE][..],
            Self::NumbersStarting(_) => true,
            Self::Texts(..) | Self::Typed(_) | Self::TypedStart(_) => false,
            Self::Numerals(..) | Self::DatesStarting(..) => false,
        }
    }

    /// Whether this is the key of a text that a `Key` or `Numerals` holds.
    pub fn has_text(&self, key: &[u8]) -> bool {
        match self {
            Self::Key(own) => own == key,
            Self::Numerals(texts, numbers) => {
                (&texts.start[..]..&texts.end[..]).contains(&key)
                    && scalar::numeral_key(&key[1..]).is_some_and(|key| numbers.contains(&key))
            }
            _ => false,
        }
    }
}
