//! A facet's `stats`. Numbers are summed as decimals, so the sum is exact in any order.

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::multiples::Multiples;
use crate::text::scalar::{self, DATE, NUMBER};

/// PostgreSQL's `numeric` has fewer digits than this on either side of its point.
pub(super) const MOST_DIGITS: i64 = 1 << 18;

/// Of a field's finite numbers, and apart from those of its dates.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    numbers: Extent,
    dates: Extent,
    /// The key of the numbers' sum, or empty if there are none.
    sum: Vec<u8>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub count: u64,
    /// Keys, or empty if the count is 0.
    pub least: Vec<u8>,
    pub greatest: Vec<u8>,
}

impl Extent {
    #[inline]
    fn add(&mut self, (least, greatest): (&[u8], &[u8]), count: u64) {
        if count > 0 && (self.count == 0 || *least < *self.least) {
            least.clone_into(&mut self.least);
        }
        if count > 0 && *greatest > *self.greatest {
            greatest.clone_into(&mut self.greatest);
        }
        self.count = self.count.saturating_add(count);
    }
}

impl Summary {
    pub fn add(&mut self, other: Self) {
        for (own, other) in [(&mut self.numbers, &other.numbers), (&mut self.dates, &other.dates)] {
            own.add((&other.least, &other.greatest), other.count);
        }
        match decimal_of(&self.sum).zip(decimal_of(&other.sum)) {
            Some((own, other)) => self.sum = decimal_key(&(own + other)),
            None if self.sum.is_empty() => self.sum = other.sum,
            None => {}
        }
    }

    /// The numbers, or if there are none the dates; their kind; and the key of their sum.
    pub fn figures(&self) -> (&Extent, u8, &[u8]) {
        match self.numbers.count {
            0 => (&self.dates, DATE, &[]),
            _ => (&self.numbers, NUMBER, &self.sum),
        }
    }
}

/// Makes the summary of one segment.
#[derive(Default)]
pub(super) struct Adder {
    summary: Summary,
    /// For each power of ten, the sum of the short numbers that it multiplies. Most are short, and
    /// are added many times faster so.
    short: SmallVec<[(i64, i128); 8]>,
    long: BigDecimal,
}

impl Adder {
    /// Adds a stored value `count` times. Returns its kind, if it is a finite number or a date.
    #[inline]
    pub fn add(&mut self, key: &[u8], count: u64) -> Option<u8> {
        if key.first() == Some(&DATE) {
            self.summary.dates.add((key, key), count);
            return Some(DATE);
        }
        let key = scalar::as_number(key)?;
        let short = scalar::short_number(&key).filter(|(_, power)| power.abs() <= MOST_DIGITS);
        if let Some((whole, power)) = short {
            let product = i128::from(whole) * i128::from(count);
            // Numbers come in order of size, so the latest powers are the likeliest.
            match self.short.iter_mut().rev().take(32).find(|own| own.0 == power) {
                Some((_, sum)) => *sum = sum.saturating_add(product),
                None => self.short.push((power, product)),
            }
        } else {
            self.long += decimal_of(&key)? * BigDecimal::from(count);
        }
        self.summary.numbers.add((&key, &key), count);
        Some(NUMBER)
    }

    /// Adds numbers that lie between two which are added by their keys.
    pub fn add_inner(&mut self, multiples: &Multiples, tally: &[(u32, u32)]) {
        self.summary.numbers.count += tally.iter().map(|entry| u64::from(entry.1)).sum::<u64>();
        self.short.push((multiples.power, multiples.sum(tally)));
    }

    pub fn finish(mut self) -> Summary {
        if self.summary.numbers.count > 0 {
            let parts = self.short.iter().map(|&(power, sum)| BigDecimal::new(sum.into(), -power));
            self.summary.sum = decimal_key(&parts.fold(self.long, |sum, part| sum + part));
        }
        self.summary
    }
}

/// `None` for an infinite number, and for one beyond what a host can store, which only a damaged
/// key could be.
pub(super) fn decimal_of(key: &[u8]) -> Option<BigDecimal> {
    let number: BigDecimal = str::from_utf8(&scalar::spelling(key)).ok()?.parse().ok()?;
    (number.fractional_digit_count().abs() <= MOST_DIGITS).then_some(number)
}

pub(super) fn decimal_key(number: &BigDecimal) -> Vec<u8> {
    let (whole, scale) = number.as_bigint_and_exponent();
    scalar::number_key(&format!("{whole}e{}", -scale)).unwrap_or_default()
}
