//! The leaf of a query that tests the characters of a substring field.
//!
//! Every test becomes a [`Need`], which the field's trigrams can decide. Where that is not the whole
//! test, the rows that meet it are read from the source and checked.

mod like;
mod needs;
mod regex;

use std::rc::Rc;

use regex_syntax::hir::{Hir, Look};

pub use self::like::{Case, Wildcards};
pub(crate) use self::needs::{Need, Symbols};
use self::regex::Regex;
use super::Node;
use crate::Result;
use crate::common::effort::Effort;
use crate::schema::definition::Definition;

#[derive(Debug)]
pub(crate) struct SubstringFilter {
    /// The field's number among the substring fields.
    pub field: u8,
    pub need: Need,
    /// What is left to check in the text of a row that meets the need.
    pub check: Option<Check>,
    /// The host checks these rows again, so it is right to pass more: see
    /// [`Condition`](super::Condition).
    pub is_hint: bool,
}

#[derive(Debug)]
pub(crate) enum Check {
    Contains(String),
    StartsWith(String),
    Matches(Box<Regex>),
}

impl Check {
    pub fn passes(&self, text: &str, effort: &Effort<'_>) -> Result<bool> {
        effort.spend(text.len() / 16)?;
        match self {
            Self::Contains(part) => Ok(text.contains(part)),
            Self::StartsWith(start) => Ok(text.starts_with(start)),
            Self::Matches(regex) => regex.is_match(text, effort),
        }
    }
}

/// Makes the filters of one substring field.
#[derive(Clone, Copy)]
pub(super) struct SubstringField<'a> {
    pub definition: &'a Definition,
    pub number: u8,
}

impl SubstringField<'_> {
    pub fn contains(self, part: String) -> Result<Node> {
        self.node(&Hir::literal(part.as_bytes()), || Ok(Check::Contains(part)))
    }

    pub fn starts_with(self, start: String) -> Result<Node> {
        let pattern = Hir::concat(vec![Hir::look(Look::Start), Hir::literal(start.as_bytes())]);
        self.node(&pattern, || Ok(Check::StartsWith(start)))
    }

    pub fn contains_in_any_case(self, part: &str) -> Result<Node> {
        self.regex(&regex::parse(part, true)?)
    }

    pub fn matches(self, pattern: &str) -> Result<Node> {
        self.regex(&regex::parse(pattern, false)?)
    }

    fn regex(self, pattern: &Hir) -> Result<Node> {
        self.node(pattern, || Ok(Check::Matches(Box::new(Regex::new(pattern)?))))
    }

    fn node(self, pattern: &Hir, check: impl FnOnce() -> Result<Check>) -> Result<Node> {
        let (need, is_exact) = Need::of(pattern);
        let is_exact = is_exact && !(self.definition.is_minimal() && need.compares_positions());
        let field = self.definition.substring_fields().nth(self.number.into());
        if let Some((_, field)) = field.filter(|(_, field)| field.is_left_out && !is_exact) {
            return Err(field.left_out("checked against this pattern"));
        }
        let check = if is_exact { None } else { Some(check()?) };
        Ok(Node::Substring(Rc::new(SubstringFilter {
            field: self.number,
            need,
            check,
            is_hint: false,
        })))
    }

    /// A filter that passes at least the rows that the host's pattern does, if it can leave any out.
    pub fn hint(self, pattern: &str, wildcards: Wildcards, case: Case) -> Option<Node> {
        let need = like::need_of(pattern, wildcards, case)?;
        let filter = SubstringFilter { field: self.number, need, check: None, is_hint: true };
        Some(Node::Substring(Rc::new(filter)))
    }
}
