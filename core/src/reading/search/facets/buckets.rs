//! The buckets of a facet with `ranges` or an `interval`. A bucket has its `from` and not its `to`,
//! and a filter with `$gte` and `$lt` on those finds just its rows.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Signed};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde::Deserialize;
use serde_json::Value as Json;

use super::request::several_kinds;
use super::summary::{decimal_key, decimal_of};
use crate::common::limits;
use crate::common::options::{Options, excerpt};
use crate::text::scalar::{self, DATE, NUMBER, Scalar, TEXT};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Buckets {
    Ranges(Ranges),
    /// Each starts at a multiple of this.
    Multiples(BigDecimal),
    /// Without a zone, periods are those of UTC, and a day is shown without a time.
    Periods(Unit, Option<TimeZone>),
}

#[derive(Debug)]
pub(crate) struct Ranges {
    /// The key of each bound as it was written.
    written: Vec<Vec<u8>>,
    /// Their keys as numbers and as dates, if all can be read so.
    numbers: Option<Vec<Vec<u8>>>,
    dates: Option<Vec<Vec<u8>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unit {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

/// Its bounds are keys of values.
pub(crate) struct Bucket {
    pub from: Option<Vec<u8>>,
    pub to: Option<Vec<u8>>,
    pub count: u64,
}

/// Where a stored value belongs.
#[derive(Default)]
pub(super) struct Found {
    /// That of its bucket, if it has one.
    pub id: Option<Vec<u8>>,
    /// The same holds of all later keys that are below this one.
    pub end: Option<Vec<u8>>,
    pub is_other_kind: bool,
}

/// What one segment has seen of a histogram, so that it can refuse a long one early.
#[derive(Default)]
pub(super) struct Span {
    first: Option<BigDecimal>,
    periods: usize,
}

impl Buckets {
    pub(super) fn take(options: &mut Options) -> Result<Option<Self>> {
        let ranges = options.take::<Vec<Json>>("ranges", "a list of numbers or of dates")?;
        let expected = "a number above 0, or \"minute\", \"hour\", \"day\", \"week\", \"month\", \"quarter\" or \"year\"";
        let interval = options.take_as("interval", expected, |json: Json| {
            let text = Scalar::from_json(&json)
                .filter(|_| !json.is_boolean())?
                .text()
                .trim()
                .to_lowercase();
            if let Ok(unit) = Unit::deserialize(Json::from(text.as_str())) {
                return Some(Self::Periods(unit, None));
            }
            // A string could spell a number of any size, which would take any time to divide by.
            text.parse::<f64>().ok().filter(|size| size.is_normal() && text.len() < 100)?;
            text.parse().ok().filter(BigDecimal::is_positive).map(Self::Multiples)
        })?;
        let zone = options.take::<String>("time_zone", "a name such as \"Europe/Paris\"")?;
        match (ranges, interval, zone) {
            (Some(_), Some(_), _) => Err(several_kinds()),
            (None, Some(Self::Periods(unit, _)), Some(zone)) => Ok(Some(Self::Periods(unit, Some(time_zone(zone.trim())?)))),
            (_, _, Some(_)) => Err(Error::Invalid(
                "option \"time_zone\" needs an \"interval\" such as \"day\"; in \"ranges\", write each bound's offset".into(),
            )),
            (Some(bounds), None, None) => Ranges::new(&bounds).map(Self::Ranges).map(Some),
            (None, interval, None) => Ok(interval),
        }
    }

    pub(super) fn find(&self, key: &[u8], span: &mut Span) -> Result<Found> {
        let (number, kind) = (scalar::as_number(key), key.first().copied().unwrap_or(TEXT));
        // Texts that spell numbers are not in the order of those.
        let within_kind =
            |end: Option<Vec<u8>>| (kind != TEXT).then(|| end.unwrap_or(vec![kind + 1]));
        let found = match (self, &number, scalar::instant_of(key)) {
            (_, None, None) => return Ok(Found::default()),
            (Self::Ranges(Ranges { numbers: Some(bounds), .. }), Some(key), _) => {
                Some(among(bounds, key))
            }
            (Self::Ranges(Ranges { dates: Some(bounds), .. }), _, Some(_)) => {
                Some(among(bounds, key))
            }
            (Self::Multiples(size), Some(key), _) => {
                // An infinite number is in no bucket.
                let Some(number) = decimal_of(key) else { return Ok(Found::default()) };
                let from = multiple_below(&number, size);
                let first = span.first.get_or_insert_with(|| from.clone());
                if (&from - &*first).abs() >= size * BigDecimal::from(limits::BUCKETS as u64) {
                    return Err(too_many());
                }
                Some((decimal_key(&from), Some(decimal_key(&(from + size)))))
            }
            (Self::Periods(unit, zone), _, Some(instant)) => {
                span.periods += 1;
                if span.periods > limits::BUCKETS {
                    return Err(too_many());
                }
                // The last day of 9999 often stands for "never", and has no period after it.
                let Some((from, to)) = unit.period(instant, zone.as_ref()) else {
                    return Ok(Found::default());
                };
                Some((
                    scalar::date_key(from.as_nanosecond()),
                    Some(scalar::date_key(to.as_nanosecond())),
                ))
            }
            _ => None,
        };
        Ok(match found {
            Some((id, end)) => Found { id: Some(id), end: within_kind(end), is_other_kind: false },
            None => Found { id: None, end: within_kind(None), is_other_kind: true },
        })
    }

    /// All the buckets in order, the empty ones too, given the counts by id.
    pub fn list(
        &self,
        counts: &BTreeMap<Vec<u8>, u64>,
        has_other_kind: bool,
    ) -> Result<Vec<Bucket>> {
        if has_other_kind && counts.is_empty() {
            return Err(Error::Invalid(
                match self {
                    Self::Multiples(_) => {
                        "the field holds dates; give an \"interval\" such as \"month\""
                    }
                    Self::Periods(..) => {
                        "the field holds numbers; give a number as the \"interval\""
                    }
                    Self::Ranges(Ranges { dates: None, .. }) => {
                        "the field holds dates; give dates as the \"ranges\""
                    }
                    Self::Ranges(_) => "the field holds numbers; give numbers as the \"ranges\"",
                }
                .into(),
            ));
        }
        let count = |id: &[u8]| counts.get(id).copied().unwrap_or(0);
        if let Self::Ranges(Ranges { written, .. }) = self {
            let bucket = |at: usize| Bucket {
                from: at.checked_sub(1).map(|before| written[before].clone()),
                to: written.get(at).cloned(),
                count: count(&range_id(at)),
            };
            return Ok((0..=written.len()).map(bucket).collect());
        }
        let (mut buckets, mut next) = (Vec::new(), counts.keys().next().cloned());
        let (last, mut span) = (counts.keys().next_back(), Span::default());
        while let Some(from) = next.take().filter(|from| Some(from) <= last) {
            next = self.find(&from, &mut span)?.end;
            buckets.push(Bucket {
                count: count(&from),
                from: Some(self.show(from)),
                to: next.clone().map(|to| self.show(to)),
            });
        }
        Ok(buckets)
    }

    /// Adds its spelling to the key of an instant.
    fn show(&self, key: Vec<u8>) -> Vec<u8> {
        let (Self::Periods(unit, zone), Some(instant)) = (self, scalar::instant_of(&key)) else {
            return key;
        };
        let time = Timestamp::from_nanosecond(instant).unwrap_or_default();
        let text = match zone {
            Some(zone) => time.display_with_offset(zone.to_offset(time)).to_string(),
            None if *unit >= Unit::Day => TimeZone::UTC.to_datetime(time).date().to_string(),
            None => time.to_string(),
        };
        [key, text.into_bytes()].concat()
    }
}

impl Ranges {
    fn new(bounds: &[Json]) -> Result<Self> {
        if bounds.len() >= limits::BUCKETS {
            return Err(too_many());
        }
        let values: Vec<_> = bounds.iter().filter_map(Scalar::from_json).collect();
        let all = |key_of: &dyn Fn(&str) -> Option<Vec<u8>>| {
            let keys = values.iter().map(|value| key_of(value.text())).collect::<Option<Vec<_>>>();
            keys.filter(|keys| keys.len() == bounds.len() && keys.is_sorted_by(|a, b| a < b))
        };
        let numbers = all(&scalar::number_key);
        let dates = all(&|text| scalar::first_instant(text).map(scalar::date_key));
        if numbers.is_none() && dates.is_none() {
            return Err(Error::Invalid(format!(
                "option \"ranges\" must be ascending numbers or ascending dates, such as [10, 50], not {}",
                excerpt(&Json::from(bounds).to_string())
            )));
        }
        Ok(Self { written: values.iter().map(Scalar::key).collect(), numbers, dates })
    }
}

/// The id of the range that has a key, and the bound above it.
fn among(bounds: &[Vec<u8>], key: &[u8]) -> (Vec<u8>, Option<Vec<u8>>) {
    debug_assert!(matches!(key[0], NUMBER | DATE));
    let at = bounds.partition_point(|bound| bound[..] <= *key);
    (range_id(at), bounds.get(at).cloned())
}

fn range_id(at: usize) -> Vec<u8> {
    (at as u32).to_be_bytes().into()
}

fn multiple_below(number: &BigDecimal, size: &BigDecimal) -> BigDecimal {
    let rest = number % size;
    if rest.is_negative() { number - rest - size } else { number - rest }
}

impl Unit {
    /// The start of the period that has an instant, and of the next. `None` at the ends of time.
    fn period(self, nanoseconds: i128, zone: Option<&TimeZone>) -> Option<(Timestamp, Timestamp)> {
        let (time, zone) =
            (Timestamp::from_nanosecond(nanoseconds).ok()?, zone.cloned().unwrap_or(TimeZone::UTC));
        let (date, clock) = (zone.to_datetime(time).date(), zone.to_datetime(time).time());
        let (first, length) = match self {
            Self::Minute | Self::Hour => {
                let minute = if self == Self::Minute { clock.minute() } else { 0 };
                let past = clock.duration_since(Time::new(clock.hour(), minute, 0, 0).ok()?);
                let length = SignedDuration::from_mins(if self == Self::Minute { 1 } else { 60 });
                let from = time.checked_sub(past).ok()?;
                return Some(cut_at_transitions(
                    (from, from.checked_add(length).ok()?),
                    time,
                    &zone,
                ));
            }
            Self::Day => (date, 1.day()),
            Self::Week => {
                (date.checked_sub(date.weekday().to_monday_zero_offset().days()).ok()?, 1.week())
            }
            Self::Month => (date.first_of_month(), 1.month()),
            Self::Quarter => {
                (Date::new(date.year(), (date.month() - 1) / 3 * 3 + 1, 1).ok()?, 3.months())
            }
            Self::Year => (date.first_of_year(), 1.year()),
        };
        let start = |date: Date| zone.to_timestamp(date.into()).ok();
        let next = first.checked_add(length).ok()?;
        // Where clocks went back past midnight, the last hour of a day came after the next began.
        match start(next)? {
            to if to <= time => Some((to, start(next.checked_add(length).ok()?)?)),
            to => Some((start(first)?, to)),
        }
    }
}

/// Some zones move their clocks by half an hour, which cuts an hour short.
fn cut_at_transitions(
    (from, to): (Timestamp, Timestamp),
    time: Timestamp,
    zone: &TimeZone,
) -> (Timestamp, Timestamp) {
    let changes = zone.following(from).map(|change| change.timestamp()).take_while(|&at| at < to);
    changes
        .fold((from, to), |(from, to), at| if at <= time { (at, to) } else { (from, at.min(to)) })
}

/// The zones are compiled in, so that every host has the same.
fn time_zone(name: &str) -> Result<TimeZone> {
    let known = jiff::tz::TimeZoneDatabase::bundled().get(&name.replace(' ', "_"));
    known.ok().or_else(|| zone_of_offset(name)).ok_or_else(|| {
        Error::Invalid(format!(
            "unknown time zone \"{}\"; give a name such as \"Europe/Paris\", or an offset such as \"+05:30\"",
            excerpt(name)
        ))
    })
}

/// Reads `UTC+2` as people mean it. POSIX would read it as two hours behind.
fn zone_of_offset(name: &str) -> Option<TimeZone> {
    let name = name.to_uppercase().replace(' ', "");
    let offset = name.trim_start_matches("UTC").trim_start_matches("GMT");
    let time = offset.strip_prefix(['+', '-'])?;
    let zero = if time.split(':').next()?.len() == 1 { "0" } else { "" };
    let padded = [&offset[..1], zero, time].concat();
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(padded).ok()
}

fn too_many() -> Error {
    Error::Limit(format!(
        "there would be more than the limit of {} buckets; take wider ones, or narrow the values with a filter in \"$and\"",
        limits::BUCKETS
    ))
}
