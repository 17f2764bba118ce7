//! A value as a real number, for arithmetic on it.

use super::{DATE, INSTANT_BYTES, NUMBER, TEXT, number, numeral_key};

/// Larger amounts count as this, so that no arithmetic on them overflows.
const MOST: f64 = 1e19;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Quantity {
    /// For a date, the seconds since 1970.
    pub amount: f64,
    pub is_date: bool,
}

impl Quantity {
    /// Reads the key of a number, of a date, or of a text that spells a number, as in a CSV file.
    pub fn of(key: &[u8]) -> Option<Self> {
        let amount = match key.split_first()? {
            (&NUMBER, number) => number::spell(number)?.parse::<f64>().ok()?,
            (&TEXT, text) => number::spell(&numeral_key(text)?[1..])?.parse().ok()?,
            (&DATE, rest) => {
                let sortable = rest.get(..INSTANT_BYTES)?.iter();
                let sortable = sortable.fold(0, |sum, &byte| sum << 8 | i128::from(byte));
                (sortable - (1 << (8 * INSTANT_BYTES - 1))) as f64 / 1e9
            }
            _ => return None,
        };
        Some(Self { amount: amount.clamp(-MOST, MOST), is_date: key[0] == DATE })
    }
}
