//! Finds the values of a JSON path that may match, by reading all of them: a path has no stored
//! starts. A quick test on their bytes rules most out, and the rest are checked only if they could win.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::prefix::{Closeness, Pattern};
use crate::Result;
use crate::common::effort::Effort;
use crate::storage::file::tree::Rank;
use crate::storage::segment::values::{TEXT_CATEGORY, ValuesReader};
use crate::text::scalar;

/// Some values of one category and segment, with those that have the most rows first.
pub(super) struct Scanned {
    category: u8,
    /// Each one's number of rows and ordinal.
    values: BinaryHeap<(u32, Reverse<u32>)>,
}

impl Scanned {
    /// The values that may match `pattern`, which is that of their `category`.
    pub fn new(
        values: &ValuesReader<'_>,
        (category, pattern): (u8, &Pattern<'_>),
        effort: &Effort<'_>,
    ) -> Result<Self> {
        let first_text = values.first_of(scalar::TEXT)?;
        let ordinals = match category {
            _ if pattern.readings.is_empty() => 0..0,
            TEXT_CATEGORY => first_text..values.dictionary.len(),
            _ => values.first_value()?..first_text,
        };
        let (sieve, mut cursor, mut kept) =
            (Sieve::new(pattern), values.dictionary.cursor(), Vec::new());
        for ordinal in ordinals {
            let entry = cursor.move_to(ordinal)?;
            // The key of a wide value does not tell.
            if scalar::is_wide(entry.key()) || sieve.passes(&scalar::spelling(entry.key())) {
                kept.push((entry.value()?.rows() as u32, Reverse(ordinal)));
            }
            effort.spend(5)?;
        }
        Ok(Self { category, values: kept.into() })
    }

    pub fn peek(&self) -> Option<Rank> {
        let &(rows, Reverse(ordinal)) = self.values.peek()?;
        Some(Rank { category: self.category, count: rows.into(), tie: ordinal.into() })
    }

    /// Takes the best one's ordinal.
    pub fn step(&mut self) -> Option<u32> {
        self.values.pop().map(|(_, Reverse(ordinal))| ordinal)
    }

    pub fn ordinals(&self) -> impl Iterator<Item = u32> {
        self.values.iter().map(|&(_, Reverse(ordinal))| ordinal)
    }
}

/// A test that every text which matches a pattern passes. It looks only at texts in ASCII, and only
/// at letters and digits, which all readings keep.
struct Sieve {
    closeness: Closeness,
    /// The letters and digits of each reading.
    readings: Vec<Vec<u8>>,
    typos: u32,
}

impl Sieve {
    fn new(pattern: &Pattern<'_>) -> Self {
        let readings = pattern.readings.iter().map(|text| letters(text.as_bytes()).collect());
        let typos = pattern.near.first().map_or(0, |near| near.typos().into());
        Self { closeness: pattern.closeness, readings: readings.collect(), typos }
    }

    fn passes(&self, text: &[u8]) -> bool {
        !text.is_ascii() || self.readings.iter().any(|reading| self.may_match(reading, text))
    }

    fn may_match(&self, reading: &[u8], text: &[u8]) -> bool {
        let own = || reading.iter().copied();
        match self.closeness {
            Closeness::Whole => letters(text).eq(own()),
            Closeness::Start => reading.first().is_none_or(|&first| {
                let starts_at = |at: usize| {
                    !text[..at].last().is_some_and(u8::is_ascii_alphanumeric)
                        && letters(&text[at..]).take(reading.len()).eq(own())
                };
                (0..text.len()).any(|at| text[at].to_ascii_lowercase() == first && starts_at(at))
            }),
            // Each letter that the text lacks takes a typing error.
            Closeness::Near => {
                let add = |set: u128, letter: u8| set | 1 << letter;
                (own().fold(0, add) & !letters(text).fold(0, add)).count_ones() <= self.typos
            }
        }
    }
}

/// A text's ASCII letters and digits, in lower case.
fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
}
