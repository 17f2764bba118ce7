//! A value as a real number, for arithmetic on it.

use super::{DATE, as_number, instant_of, number};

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
        let amount = match instant_of(key) {
            Some(nanoseconds) => nanoseconds as f64 / 1e9,
            None => number::spell(&as_number(key)?[1..])?.parse::<f64>().ok()?,
        };
        Some(Self { amount: amount.clamp(-MOST, MOST), is_date: key[0] == DATE })
    }
}
