//! The leaf of a query that tests the characters of a substring field.
//!
//! Every test becomes a [`Need`], which the field's trigrams can decide. Where that is not the whole
//! test, the rows that meet it are read from the source and checked.

mod like;
mod needs;
mod regex;
mod sharp_s;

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
    /// The same, once the text has `ss` for each `ß`.
    MatchesSpelledOut(Box<Regex>),
}

impl Check {
    pub fn passes(&self, text: &str, effort: &Effort<'_>) -> Result<bool> {
        effort.spend(text.len() / 16)?;
        match self {
            Self::Contains(part) => Ok(text.contains(part)),
            Self::StartsWith(start) => Ok(text.starts_with(start)),
            Self::Matches(regex) => regex.is_match(text, effort),
            Self::MatchesSpelledOut(regex) => regex.is_match(&sharp_s::spelled_out(text), effort),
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
        self.node(Need::of(&Hir::literal(part.as_bytes())), || Ok(Check::Contains(part)))
    }

    pub fn starts_with(self, start: String) -> Result<Node> {
        let pattern = Hir::concat(vec![Hir::look(Look::Start), Hir::literal(start.as_bytes())]);
        self.node(Need::of(&pattern), || Ok(Check::StartsWith(start)))
    }

    pub fn contains_in_any_case(self, part: &str) -> Result<Node> {
        regex::check_length(part)?;
        let part = sharp_s::spelled_out(part);
        let pattern = regex::parse(&part, true)?;
        let need = match sharp_s::spellings(&part) {
            Some(spellings) => {
                let parsed = spellings.iter().map(|text| regex::parse(text, true));
                Need::of_any(&parsed.collect::<Result<Vec<_>>>()?)
            }
            None => (Need::of(&regex::parse(&sharp_s::rough_pattern(&part), false)?).0, false),
        };
        self.node(need, || Ok(Check::MatchesSpelledOut(Box::new(Regex::new(&pattern)?))))
    }

    pub fn matches(self, pattern: &str) -> Result<Node> {
        regex::check_length(pattern)?;
        let pattern = regex::parse(pattern, false)?;
        self.node(Need::of(&pattern), || Ok(Check::Matches(Box::new(Regex::new(&pattern)?))))
    }

    /// `check` is made only if the need is not exact.
    fn node(
        self,
        (need, is_exact): (Need, bool),
        check: impl FnOnce() -> Result<Check>,
    ) -> Result<Node> {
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
