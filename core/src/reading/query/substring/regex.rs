//! Matches a regular expression in time linear in the text.
//!
//! The library's automata are stepped from here, since its own search loops could not notice a
//! cancel within one long text.

use std::cell::RefCell;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, State, WhichCaptures};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

use crate::common::effort::Effort;
use crate::common::options::excerpt;
use crate::common::{budget, limits};
use crate::{Error, Result};

const PIECE_BYTES: usize = 64;
/// At most what one byte of a pattern takes when parsed: `\w` lists 800 ranges.
const PARSED_BYTES: usize = 8 << 10;

pub(super) fn check_length(given: &str) -> Result<()> {
    if given.len() > limits::REGEX_BYTES {
        return Err(Error::Limit(format!(
            "in the option \"filter\", a pattern of {} bytes is over the limit of {}; shorten it",
            given.len(),
            limits::REGEX_BYTES
        )));
    }
    Ok(())
}

/// Parses a pattern or, if `is_caseless_text`, a text to be found as it is in any case.
pub(super) fn parse(given: &str, is_caseless_text: bool) -> Result<Hir> {
    budget::claim(given.len() * PARSED_BYTES)?;
    let pattern = if is_caseless_text { &regex_syntax::escape(given) } else { given };
    let mut parser = ParserBuilder::new();
    parser.case_insensitive(is_caseless_text).nest_limit(limits::REGEX_DEPTH);
    parser.build().parse(pattern).map_err(|error| {
        let cause = match &error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        };
        Error::Invalid(format!(
            "in the option \"filter\", $regex cannot read \"{}\": {cause}; mend it, or use \
             $contains for plain text",
            excerpt(given)
        ))
    })
}

#[derive(Debug)]
pub(crate) struct Regex {
    dfa: DFA,
    cache: RefCell<Cache>,
    /// For each state of the NFA, the last step of a simulation that reached it; and that step.
    reached: RefCell<(Vec<u64>, u64)>,
}

impl Regex {
    pub(super) fn new(pattern: &Hir) -> Result<Self> {
        budget::claim(4 * limits::COMPILED_REGEX_BYTES)?;
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(limits::COMPILED_REGEX_BYTES));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(pattern);
        let nfa = nfa.map_err(too_large)?;
        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let reached = RefCell::new((vec![0; nfa.states().len()], 0));
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).map_err(too_large)?;
        Ok(Self { cache: RefCell::new(dfa.create_cache()), dfa, reached })
    }

    pub(super) fn is_match(&self, text: &str, effort: &Effort<'_>) -> Result<bool> {
        let cache = &mut *self.cache.borrow_mut();
        let mut state =
            self.dfa.start_state_forward(cache, &Input::new(text)).map_err(too_large)?;
        for piece in text.as_bytes().chunks(PIECE_BYTES) {
            let known = cache.memory_usage();
            for &byte in piece {
                state = self.dfa.next_state(cache, state, byte).map_err(too_large)?;
                if state.is_quit() {
                    return self.simulate(text.as_bytes(), effort);
                }
                if state.is_match() || state.is_dead() {
                    return Ok(state.is_match());
                }
            }
            // A new state takes time in proportion to the pattern.
            let has_grown = cache.memory_usage() != known;
            effort.spend(16 + if has_grown { 4 * self.dfa.get_nfa().states().len() } else { 0 })?;
        }
        Ok(self.dfa.next_eoi_state(cache, state).map_err(too_large)?.is_match())
    }

    /// Thompson's simulation of the NFA, since no DFA can decide `\b` beside a character beyond
    /// ASCII.
    fn simulate(&self, text: &[u8], effort: &Effort<'_>) -> Result<bool> {
        let (nfa, (reached, step)) = (self.dfa.get_nfa(), &mut *self.reached.borrow_mut());
        let (mut states, mut next_states) = (vec![nfa.start_unanchored()], Vec::new());
        for at in 0..=text.len() {
            *step += 1;
            let mut visited = 0;
            while let Some(id) = states.pop() {
                if std::mem::replace(&mut reached[id], *step) == *step {
                    continue;
                }
                visited += 1;
                match nfa.state(id) {
                    State::Match { .. } => return Ok(true),
                    State::Fail => {}
                    State::ByteRange { trans } => {
                        next_states.extend(trans.matches(text, at).then_some(trans.next));
                    }
                    State::Sparse(ranges) => next_states.extend(ranges.matches(text, at)),
                    State::Dense(table) => next_states.extend(table.matches(text, at)),
                    State::Look { look, next } => {
                        states.extend(nfa.look_matcher().matches(*look, text, at).then_some(*next));
                    }
                    State::Union { alternates } => states.extend_from_slice(alternates),
                    State::BinaryUnion { alt1, alt2 } => states.extend([alt1, alt2]),
                    State::Capture { next, .. } => states.push(*next),
                }
            }
            std::mem::swap(&mut states, &mut next_states);
            effort.spend(visited)?;
        }
        Ok(false)
    }
}

fn too_large(error: impl std::fmt::Display) -> Error {
    Error::Limit(format!(
        "in the option \"filter\", the regular expression is too large ({error}); lower its counts \
         of repeats"
    ))
}
