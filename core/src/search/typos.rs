//! Finds the keys of a dictionary that are a word, or start with it, give or take typing errors.
//!
//! An error is a character added, left out or replaced, or two neighbours swapped. The walk keeps
//! one row of the edit-distance table per character of the current key, and leaps over every range
//! of keys whose common start is already too far away.

use std::ops::Range;

use crate::Result;
use crate::effort::Effort;
use crate::store::tree::TreeReader;
use crate::store::varint::shared_prefix;

pub(crate) struct Target {
    text: String,
    chars: Vec<char>,
    /// Its characters, sorted.
    alphabet: Vec<char>,
    is_prefix: bool,
    typos: u8,
}

/// Distances from a key's start to the target's starts of about that length: cell `i` is for the
/// target's first `depth + i - 2` characters. Others are further than two errors.
type Band = [u8; 5];
const FAR: u8 = 3;

#[derive(Clone, Copy)]
struct State {
    band: Band,
    /// The character that led here, and where it ends in the key.
    last: char,
    end: usize,
}

enum Verdict {
    /// This many bytes match, and so does every key that starts with them.
    StartMatches(usize),
    Matches,
    /// Not this key, but perhaps a longer one.
    TooShort,
    /// The character behind the last state is one too many errors.
    Fails(char),
}

impl Target {
    pub fn new(folded: &str, is_prefix: bool, typos: u8) -> Self {
        let chars: Vec<char> = folded.chars().collect();
        let mut alphabet = chars.clone();
        alphabet.sort_unstable();
        alphabet.dedup();
        Self { text: folded.to_owned(), chars, alphabet, is_prefix, typos: typos.min(2) }
    }

    /// The bytes that every match starts with, if they are all that it takes.
    pub fn plain_prefix(&self) -> Option<&[u8]> {
        (self.is_prefix && self.typos == 0).then_some(self.text.as_bytes())
    }

    pub fn matches(&self, folded: &[u8]) -> bool {
        match (self.typos, self.is_prefix) {
            (0, true) => folded.starts_with(self.text.as_bytes()),
            (0, false) => folded == self.text.as_bytes(),
            // A character has at most four bytes.
            (typos, _) if folded.len() + 4 * usize::from(typos) < self.text.len() => false,
            _ => matches!(
                self.judge(folded, &mut vec![self.start()]),
                Verdict::Matches | Verdict::StartMatches(_)
            ),
        }
    }

    /// The ordinals of the keys that match, where a key's text ends at its first zero byte.
    pub fn ranges(&self, tree: &TreeReader<'_>, effort: &Effort<'_>) -> Result<Vec<Range<u32>>> {
        let text = self.text.as_bytes();
        match (self.typos, self.is_prefix) {
            (0, true) => return Ok(vec![tree.prefix_range(text)?]),
            (0, false) => {
                return Ok(vec![
                    tree.lower_bound(text)?..tree.lower_bound(&[text, &[1]].concat())?,
                ]);
            }
            _ => {}
        }
        let (mut ranges, mut states) = (Vec::new(), vec![self.start()]);
        let (mut cursor, mut path) = (tree.cursor(0), Vec::new());
        let mut has_key = cursor.advance()?;
        while has_key {
            let key = crate::segment::words::folded(cursor.key());
            let shared = shared_prefix(&path, key);
            states.truncate(states.partition_point(|state| state.end <= shared));
            key.clone_into(&mut path);
            let first = cursor.ordinal();
            has_key = match self.judge(&path, &mut states) {
                Verdict::TooShort => cursor.advance()?,
                Verdict::Matches => {
                    ranges.push(first..first + 1);
                    cursor.advance()?
                }
                Verdict::StartMatches(bytes) => {
                    // No UTF-8 holds this byte, so it sorts behind every key with that start.
                    let has_key = cursor.seek(&[&path[..bytes], &[0xFF]].concat())?;
                    ranges.push(first..if has_key { cursor.ordinal() } else { tree.tree.len() });
                    has_key
                }
                Verdict::Fails(at) => match self.next_start(&mut states, at) {
                    Some(next) => {
                        path.truncate(states[states.len() - 1].end);
                        let known = path.len();
                        path.extend(next.encode_utf8(&mut [0; 4]).bytes());
                        let has_key = cursor.seek(&path)?;
                        path.truncate(known);
                        has_key
                    }
                    None => false,
                },
            };
            if has_key && cursor.ordinal() == first {
                has_key = cursor.advance()?;
            }
            effort.spend(15)?;
        }
        Ok(ranges)
    }

    fn start(&self) -> State {
        let band = std::array::from_fn(|cell| {
            cell.checked_sub(2).filter(|&n| n <= self.chars.len()).map_or(FAR, |n| n as u8)
        });
        State { band, last: '\0', end: 0 }
    }

    /// Follows `key` on from the last of `states`, which are those of its start.
    fn judge(&self, key: &[u8], states: &mut Vec<State>) -> Verdict {
        let mut rest =
            str::from_utf8(&key[states[states.len() - 1].end..]).unwrap_or_default().chars();
        loop {
            let (depth, state) = (states.len() - 1, states[states.len() - 1]);
            let cell =
                (self.chars.len() + 2).checked_sub(depth).and_then(|cell| state.band.get(cell));
            let is_near = cell.is_some_and(|&distance| distance <= self.typos);
            let next = match rest.next() {
                _ if is_near && self.is_prefix => return Verdict::StartMatches(state.end),
                None if is_near => return Verdict::Matches,
                None => return Verdict::TooShort,
                Some(next) => next,
            };
            match self.step(states, next) {
                Some(band) => {
                    states.push(State { band, last: next, end: state.end + next.len_utf8() })
                }
                None => return Verdict::Fails(next),
            }
        }
    }

    /// The band after one more character, unless all of it is too far.
    #[inline]
    fn step(&self, states: &[State], next: char) -> Option<Band> {
        let (depth, above) = (states.len(), &states[states.len() - 1]);
        let mut band = [FAR; 5];
        for cell in 0..5 {
            let Some(length) =
                (depth + cell).checked_sub(2).filter(|&length| length <= self.chars.len())
            else {
                continue;
            };
            let target = |back: usize| length.checked_sub(back).map(|at| self.chars[at]);
            let mut distance = above.band[cell] + u8::from(target(1) != Some(next));
            distance = distance.min(above.band.get(cell + 1).unwrap_or(&FAR) + 1);
            distance = distance.min(cell.checked_sub(1).map_or(FAR, |left| band[left]) + 1);
            if depth >= 2 && target(2) == Some(next) && target(1) == Some(above.last) {
                distance = distance.min(states[depth - 2].band[cell] + 1);
            }
            band[cell] = distance.min(FAR);
        }
        band.iter().any(|&distance| distance <= self.typos).then_some(band)
    }

    /// The least character above `failed` that can follow the last state, backing up through the
    /// states as far as it takes to find one.
    fn next_start(&self, states: &mut Vec<State>, mut failed: char) -> Option<char> {
        loop {
            // All characters outside the target fare alike, so the one just above stands for them.
            let successor = (failed..=char::MAX).nth(1);
            let above = self.alphabet.iter().copied().filter(|&c| c > failed);
            if let Some(next) =
                successor.into_iter().chain(above).find(|&c| self.step(states, c).is_some())
            {
                return Some(next);
            }
            failed = states.pop_if(|state| state.end > 0)?.last;
        }
    }
}
