//! A field's numbers by ordinal, which a connection keeps so that `stats` need not read and parse
//! each of them from the dictionary again.

use std::ops::Range;
use std::rc::Rc;

use super::summary::MOST_DIGITS;
use crate::Result;
use crate::reading::search::matcher::SegmentContext;
use crate::schema::definition::ValueField;
use crate::storage::file::DerivedKey;
use crate::storage::segment::values::ValuesReader;
use crate::text::scalar::{self, DATE, NUMBER};

/// They are made only for a search that needs at least one in this many of them.
const LEAST_SHARE: usize = 4;
/// They take at most one part in this many of the cache.
const CACHE_SHARE: usize = 32;

/// Empty if the numbers are not all whole multiples of one power of ten, within 64 bits.
#[derive(Default)]
pub(super) struct Multiples {
    pub ordinals: Range<u32>,
    pub power: i64,
    factors: Vec<i64>,
}

impl Multiples {
    /// `None` if it does not pay to make them for a search that has `wanted` values.
    pub fn open(
        SegmentContext { segment, effort, .. }: SegmentContext<'_>,
        (field, values): (ValueField, &ValuesReader<'_>),
        wanted: usize,
    ) -> Result<Option<Rc<Self>>> {
        let ordinals = values.first_of(NUMBER)?..values.first_of(DATE)?;
        let path = values.dictionary.ordinals_of_path();
        let key = DerivedKey::new(segment.meta.id(), ("multiples", field.number, path));
        let (known, bytes) = (segment.cache.derived(key), 8 * ordinals.len());
        let pays = wanted >= ordinals.len() / LEAST_SHARE
            && bytes <= segment.cache.capacity() / CACHE_SHARE;
        if known.is_some() || !pays {
            return Ok(known);
        }
        let (mut cursor, mut numbers) = (values.dictionary.cursor(), Vec::new());
        for ordinal in ordinals.clone() {
            effort.spend(5)?;
            numbers.push(scalar::short_number(cursor.move_to(ordinal)?.key()));
        }
        let multiples = Self::of(ordinals, &numbers).unwrap_or_default();
        Ok(Some(segment.cache.keep_derived(key, multiples, bytes)))
    }

    /// Each number is a whole one and the power of ten that it multiplies.
    fn of(ordinals: Range<u32>, numbers: &[Option<(i64, i64)>]) -> Option<Self> {
        let power = numbers.iter().flatten().map(|number| number.1).min();
        let power = power.filter(|power| power.abs() <= MOST_DIGITS)?;
        let factor = |number: &Option<(i64, i64)>| {
            let (whole, own) = (*number)?;
            whole.checked_mul(10i64.checked_pow(own.checked_sub(power)?.try_into().ok()?)?)
        };
        Some(Self { ordinals, power, factors: numbers.iter().map(factor).collect::<Option<_>>()? })
    }

    /// The sum of the factors of some ordinals, each as often as it was counted.
    pub fn sum(&self, tally: &[(u32, u32)]) -> i128 {
        let product = |&(ordinal, count): &(u32, u32)| {
            let factor = self.factors.get(ordinal.wrapping_sub(self.ordinals.start) as usize)?;
            Some(i128::from(*factor) * i128::from(count))
        };
        tally.iter().filter_map(product).fold(0, i128::saturating_add)
    }
}
