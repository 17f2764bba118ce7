//! Finds the keys of a dictionary that equal a word, or start with it, within two typing errors.
//!
//! An error is a character added, left out or replaced, or two neighbours swapped: the optimal
//! string alignment distance. No error involves a digit, since `python2` is not a slip for
//! `python3`.
//!
//! This simulates a nondeterministic Levenshtein automaton with bit operations (Wu and Manber, "Fast
//! Text Searching Allowing Errors", CACM 1992), on a band of five positions around the diagonal, so
//! no automaton is built. The walk keeps a state for each character of the current key, and seeks
//! past every range of keys whose common prefix is already too far away.

use std::ops::Range;

use crate::Result;
use crate::common::effort::Effort;
use crate::storage::file::forward_cursor::ForwardCursor;
use crate::storage::file::tree::TreeReader;
use crate::storage::file::varint::shared_prefix;

/// A folded word or prefix, the *target*, with the number of errors that it allows.
pub(crate) struct FuzzyMatcher {
    text: String,
    /// Its characters, with [`MARGIN`] times [`NO_CHARACTER`] on both sides.
    padded: Vec<u32>,
    /// For each depth, the bits of the band whose [follower](Self::followers) is no digit.
    editable: Vec<Band>,
    is_prefix: bool,
    typos: u8,
}

const MARGIN: usize = 5;
const NO_CHARACTER: u32 = u32::MAX;

/// A set of the target's prefixes. Bit `i` is for its first `depth + i - 2` characters. All others
/// are more than two errors from a key's prefix of `depth` characters.
type Band = u8;
const BAND_BITS: usize = 5;

/// The automaton's state after a prefix of a key.
#[derive(Clone, Copy)]
struct State {
    /// The target's prefixes that are within 0, 1 and 2 errors of it.
    within: [Band; 3],
    /// Those that would be within 1 and 2, if the next character completes a swap.
    half_swapped: [Band; 2],
    /// The prefix's length in characters. `end` is its length in bytes, and `last` its last
    /// character.
    depth: usize,
    end: usize,
    last: char,
}

enum Outcome {
    /// This many bytes match, and so does every key that starts with them.
    StartMatches(usize),
    Matches,
    /// Not this key, but perhaps a longer one.
    TooShort,
    /// This character, which follows the last state, makes one error too many.
    Fails(char),
}

impl FuzzyMatcher {
    pub fn new(folded: &str, is_prefix: bool, typos: u8) -> Self {
        let margin = [NO_CHARACTER; MARGIN];
        let padded: Vec<u32> =
            margin.into_iter().chain(folded.chars().map(u32::from)).chain(margin).collect();
        let is_editable = |follower: u32| char::from_u32(follower).is_some_and(|c| !c.is_numeric());
        let band = |followers: &[u32]| {
            followers.iter().rfold(0, |bits, &next| bits << 1 | Band::from(is_editable(next)))
        };
        let editable = padded[MARGIN - 2..].windows(BAND_BITS).map(band).collect();
        Self { text: folded.to_owned(), padded, editable, is_prefix, typos: typos.min(2) }
    }

    /// How many errors it allows.
    pub fn typos(&self) -> u8 {
        self.typos
    }

    pub fn text(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// The target's bytes, if it is a prefix that allows no errors.
    pub fn plain_prefix(&self) -> Option<&[u8]> {
        (self.is_prefix && self.typos == 0).then_some(self.text.as_bytes())
    }

    pub fn matches(&self, folded: &[u8]) -> bool {
        match (self.typos, self.is_prefix) {
            (0, true) => folded.starts_with(self.text.as_bytes()),
            (0, false) => folded == self.text.as_bytes(),
            _ => {
                matches!(
                    self.run(folded, self.start(), drop),
                    Outcome::Matches | Outcome::StartMatches(_)
                )
            }
        }
    }

    /// The fewest errors with which a word matches or, if the target is a prefix, some start of it
    /// does. Returns `None` if that takes more than are allowed.
    pub fn errors(&self, folded: &[u8]) -> Option<u8> {
        let (mut state, mut fewest) = (self.start(), u8::MAX);
        while self.reached(&state) != 0 {
            let next = first_character(&folded[state.end..]);
            if self.is_prefix || next.is_none() {
                let whole = self.whole(&state);
                if let Some(errors) = state.within.iter().position(|band| band & whole != 0) {
                    fewest = fewest.min(errors as u8);
                }
            }
            let Some(next) = next else { break };
            state = self.step(&state, next);
        }
        (fewest <= self.typos).then_some(fewest)
    }

    /// The ordinals of the keys that match, where a key's text ends at its first zero byte. A
    /// control character at the start of the target marks a kind of hidden term, and must match.
    pub fn ranges(&self, tree: &TreeReader<'_>, effort: &Effort<'_>) -> Result<Vec<Range<u32>>> {
        let text = self.text.as_bytes();
        match (self.typos, self.is_prefix) {
            (0, true) => return Ok(vec![tree.prefix_range(text)?]),
            (0, false) => {
                let spellings =
                    tree.lower_bound(text)?..tree.lower_bound(&[text, &[1]].concat())?;
                return Ok(vec![spellings]);
            }
            _ => {}
        }
        let (mut ranges, mut states) = (Vec::new(), vec![self.start()]);
        let (mut forward, mut path) = (ForwardCursor::new(*tree)?, Vec::new());
        let kind = &text[..usize::from(text.first().is_some_and(u8::is_ascii_control))];
        tree.read_ahead(|first, next| self.may_match_between(kind, first, next))?;
        let mut has_key = forward.seek(kind)?;
        while has_key && forward.key().starts_with(kind) {
            let (key, first) = (forward.key(), forward.ordinal());
            let shared = shared_prefix(&path, key);
            while states.pop_if(|state| state.end > shared).is_some() {}
            key.clone_into(&mut path);
            let known = states[states.len() - 1];
            has_key = match self.run(&path, known, |state| states.push(state)) {
                Outcome::TooShort => forward.advance()?,
                Outcome::Matches => {
                    ranges.push(first..first.saturating_add(1));
                    forward.advance()?
                }
                Outcome::StartMatches(bytes) => {
                    // No UTF-8 holds this byte, so it sorts after every key with that start.
                    path.truncate(bytes);
                    path.push(0xFF);
                    let has_key = forward.seek(&path)?;
                    ranges.push(first..if has_key { forward.ordinal() } else { tree.tree.len() });
                    has_key
                }
                Outcome::Fails(at) => {
                    self.next_start(&mut states, at, &mut path) && forward.seek(&path)?
                }
            };
            // Only damaged keys could stall the walk.
            if has_key && forward.ordinal() == first {
                has_key = forward.advance()?;
            }
            effort.spend(15)?;
        }
        Ok(ranges)
    }

    /// Whether the walk may stop at a key of this `kind` from `first` on and before `next`.
    fn may_match_between(&self, kind: &[u8], first: &[u8], next: Option<&[u8]>) -> bool {
        let (mut path, mut states) = (first.max(kind).to_vec(), vec![self.start()]);
        let is_open = match self.run(&path, self.start(), |state| states.push(state)) {
            Outcome::Fails(at) => self.next_start(&mut states, at, &mut path),
            _ => true,
        };
        is_open && path.starts_with(kind) && next.is_none_or(|next| *path < *next)
    }

    /// Runs the automaton over `key`, from the state of one of its prefixes, and shows `visit` each
    /// new state.
    #[inline]
    fn run(&self, key: &[u8], mut state: State, mut visit: impl FnMut(State)) -> Outcome {
        loop {
            let is_near = self.reached(&state) & self.whole(&state) != 0;
            let next = match first_character(&key[state.end..]) {
                _ if is_near && self.is_prefix => return Outcome::StartMatches(state.end),
                None if is_near => return Outcome::Matches,
                None => return Outcome::TooShort,
                Some(next) => next,
            };
            state = self.step(&state, next);
            if self.reached(&state) == 0 {
                return Outcome::Fails(next);
            }
            visit(state);
        }
    }

    fn len(&self) -> usize {
        self.padded.len() - 2 * MARGIN
    }

    /// The state before a key's first character.
    fn start(&self) -> State {
        let leave_out = |band: Band| band | (band & self.editable(0)) << 1;
        let empty = 0b00100;
        State {
            within: [empty, leave_out(empty), leave_out(leave_out(empty))],
            half_swapped: [0; 2],
            depth: 0,
            end: 0,
            last: '\0',
        }
    }

    /// The bit of a state's band that is for the whole target, or 0 if none is.
    #[inline]
    fn whole(&self, state: &State) -> Band {
        match (self.len() + 2).checked_sub(state.depth) {
            Some(bit @ ..BAND_BITS) => 1 << bit,
            _ => 0,
        }
    }

    #[inline]
    fn editable(&self, depth: usize) -> Band {
        self.editable.get(depth).copied().unwrap_or(0)
    }

    /// The target's prefixes that are within the allowed errors.
    #[inline]
    fn reached(&self, state: &State) -> Band {
        state.within[usize::from(self.typos)]
    }

    /// For each bit of a state's band, the character of the target that follows that start.
    #[inline]
    fn followers(&self, state: &State) -> &[u32; BAND_BITS] {
        let from = self.padded.get(MARGIN + state.depth - 2..);
        from.and_then(<[u32]>::first_chunk).unwrap_or(&[NO_CHARACTER; BAND_BITS])
    }

    #[inline]
    fn step(&self, state: &State, next: char) -> State {
        let is_next = |(bit, &follower): (u8, &u32)| Band::from(follower == u32::from(next)) << bit;
        let same = (0..).zip(self.followers(state)).map(is_next).fold(0, |bits, bit| bits | bit);
        let unless_digit = if next.is_numeric() { 0 } else { Band::MAX };
        let real_starts: Band =
            (1 << (self.len() + 2).saturating_sub(state.depth).min(BAND_BITS)) - 1;
        let (before, mut within) = (state.within, [state.within[0] & same; 3]);
        for errors in 1..3 {
            let replaced = before[errors - 1] & self.editable(state.depth);
            let added = before[errors - 1] >> 1;
            let swapped = state.half_swapped[errors - 1] & same << 1;
            let left_out = (within[errors - 1] & self.editable(state.depth + 1)) << 1;
            let mistyped = (replaced | added | swapped) & unless_digit;
            within[errors] = (before[errors] & same | mistyped | left_out) & real_starts;
        }
        let half_swapped = [0, 1].map(|errors| before[errors] & same >> 1 & unless_digit);
        State {
            within,
            half_swapped,
            depth: state.depth + 1,
            end: state.end + next.len_utf8(),
            last: next,
        }
    }

    /// Sets `path` to the least prefix that could still match and that sorts after the last state's
    /// prefix followed by `failed`, popping states as needed. Returns false if there is none.
    fn next_start(&self, states: &mut Vec<State>, mut failed: char, path: &mut Vec<u8>) -> bool {
        while let Some(state) = states.last() {
            let next = if state.within[usize::from(self.typos) - 1] != 0 {
                (failed..=char::MAX).nth(1)
            } else {
                // With no error to spare, only a character of the target can follow.
                let fits = |&(bit, &follower): &(u8, &u32)| {
                    self.reached(state) >> bit & 1 == 1 && follower > failed.into()
                };
                (0..)
                    .zip(self.followers(state))
                    .filter(fits)
                    .map(|(_, &follower)| follower)
                    .min()
                    .and_then(char::from_u32)
            };
            if let Some(next) = next {
                path.truncate(state.end);
                path.extend_from_slice(next.encode_utf8(&mut [0; 4]).as_bytes());
                return true;
            }
            failed = state.last;
            states.pop();
        }
        false
    }
}

/// `None` at the end of a key's text.
#[inline]
fn first_character(key: &[u8]) -> Option<char> {
    match *key.first()? {
        0 => None,
        ascii @ ..0x80 => Some(ascii.into()),
        first_byte => {
            str::from_utf8(key.get(..first_byte.leading_ones() as usize)?).ok()?.chars().next()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No error involves a digit, so both texts must have the same digits, and the errors are those
    /// of the parts between them.
    fn distance(typed: &str, word: &str) -> Option<usize> {
        if !typed.matches(char::is_numeric).eq(word.matches(char::is_numeric)) {
            return None;
        }
        let parts = typed.split(char::is_numeric).zip(word.split(char::is_numeric));
        Some(parts.map(|(typed, word)| strsim::osa_distance(typed, word)).sum())
    }

    #[test]
    fn matches_are_those_of_the_edit_distance() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut word = |alphabet: &[char]| -> String {
            (0..random.usize(1..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
        };
        let alphabets: [&[char]; 3] = [&['a', 'b', 'ж', '北'], &['a', 'b', '1'], &['a', '1', '٢']];
        for alphabet in alphabets.into_iter().cycle().take(45_000) {
            let (typed, word) = (word(alphabet), word(alphabet));
            let starts = word.char_indices().map(|(at, _)| &word[..at]).chain([&word[..]]);
            let to_start = starts.filter_map(|start| distance(&typed, start)).min();
            for (is_prefix, distance) in [(false, distance(&typed, &word)), (true, to_start)] {
                for typos in 0..3 {
                    let matcher = FuzzyMatcher::new(&typed, is_prefix, typos);
                    let errors = distance.map(|errors| errors as u8).filter(|&n| n <= typos);
                    assert_eq!(
                        (matcher.matches(word.as_bytes()), matcher.errors(word.as_bytes())),
                        (errors.is_some(), errors),
                        "{typed} {word} {is_prefix} {typos}"
                    );
                }
            }
        }
    }
}
