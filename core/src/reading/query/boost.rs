//! The option `boost`: factors by which a row's values multiply its score.

use jiff::{Span, SpanRelativeTo};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{Names, Node, parse_filter};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::common::options::{Options, excerpt};
use crate::schema::definition::ValueField;
use crate::text::scalar::{Quantity, Scalar};
use crate::{Error, Result};

/// A value's exponent at weight 1. A thousand times the popularity doubles the score.
const EXPONENT: f64 = 0.1;
const DEFAULT_FLOOR: f64 = 0.2;
const SECONDS_IN_DAY: f64 = 86_400.0;

#[derive(Debug, Clone)]
pub(crate) enum Boost {
    /// By the best of a row's values in a value field.
    Value { field: ValueField, curve: Curve },
    /// For the rows that pass.
    Filter { filter: Node, by: f64 },
}

/// A factor as a function of a value.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Curve {
    Power {
        exponent: f64,
    },
    Decay {
        half_life: f64,
        /// How many seconds of a date make one unit of `half_life` and `origin`.
        date_unit: f64,
        floor: f64,
        /// `None` until the greatest visible value is known, or if there is none.
        origin: Option<f64>,
    },
}

impl Curve {
    /// Some curve on whose axis dates lie.
    pub const OF_DATES: Self =
        Self::Decay { half_life: 1.0, date_unit: 1.0, floor: 0.0, origin: None };

    /// Where a value lies on the curve's axis. `None` if it counts as NULL does.
    pub fn position(self, value: Quantity) -> Option<f64> {
        match self {
            _ if !value.is_date => Some(value.amount),
            Self::Power { .. } => None,
            Self::Decay { date_unit, .. } => Some(value.amount / date_unit),
        }
    }

    /// The highest factor from one position to another, or that of NULL.
    pub fn highest(self, span: Option<[f64; 2]>) -> f64 {
        match (self, span) {
            (Self::Power { exponent }, Some([_, greatest])) => {
                libm::pow(1.0 + greatest.max(0.0), exponent)
            }
            (Self::Power { .. }, None) => 1.0,
            (Self::Decay { half_life, floor, origin: Some(origin), .. }, Some([from, to])) => {
                let distance = (from - origin).max(origin - to).max(0.0);
                floor + (1.0 - floor) * libm::exp2(-distance / half_life)
            }
            (Self::Decay { floor, .. }, _) => floor,
        }
    }
}

pub(super) fn take(
    names: Names<'_>,
    options: &mut Options,
    effort: &Effort<'_>,
) -> Result<Vec<Boost>> {
    let Some(json) = options.take_text("boost") else { return Ok(Vec::new()) };
    let list = serde_json::from_str::<Vec<&RawValue>>(json.get()).unwrap_or_else(|_| vec![&json]);
    if list.len() > limits::BOOSTS {
        return Err(Error::Limit(format!(
            "option \"boost\" has {} boosts, over the limit of {}; pass fewer",
            list.len(),
            limits::BOOSTS
        )));
    }
    match list.into_iter().filter_map(|json| parse(names, json.get(), effort).transpose()).collect()
    {
        Err(Error::Invalid(error)) => {
            Err(Error::Invalid(format!("in the option \"boost\": {error}")))
        }
        outcome => outcome,
    }
}

/// `None` if it is by a field that only other indexes have.
fn parse(names: Names<'_>, json: &str, effort: &Effort<'_>) -> Result<Option<Boost>> {
    let malformed = || {
        Error::Invalid(format!(
            "a boost is a value field's name, {{\"field\": …, \"weight\": 2}}, {{\"field\": …, \
             \"half_life\": \"30 days\"}} or {{\"filter\": …, \"by\": 1.5}}, not {}",
            excerpt(json)
        ))
    };
    if !json.starts_with('{') {
        let name: String = serde_json::from_str(json).map_err(|_| malformed())?;
        let curve = Curve::Power { exponent: EXPONENT };
        return Ok(names.value_field(name.trim())?.map(|field| Boost::Value { field, curve }));
    }
    let mut options = Options::parse(Some(json))?;
    let boost = if let Some(name) = options.take::<String>("field", "a value field's name")? {
        let (field, curve) = (names.value_field(name.trim())?, curve(&mut options)?);
        field.map(|field| Boost::Value { field, curve })
    } else {
        let filter = options.take_text("filter").ok_or_else(malformed)?;
        let is_factor = |by: &f64| (0.0..=1e6).contains(by);
        let by = options.take_if("by", "a number from 0 to 1000000", is_factor)?;
        let by = by.ok_or_else(malformed)?.abs();
        Some(Boost::Filter { filter: parse_filter(names, &filter, effort)?, by })
    };
    options.finish().map(|()| boost)
}

fn curve(options: &mut Options) -> Result<Curve> {
    let expected =
        "a number above 0, or a time in whole units, such as \"30 days\" or \"12 hours\"";
    let Some((half_life, date_unit)) = options.take_as("half_life", expected, half_life)? else {
        let is_weight = |weight: &f64| (0.0..=10.0).contains(weight);
        let weight = options.take_if("weight", "a number from 0 to 10", is_weight)?;
        return Ok(Curve::Power { exponent: EXPONENT * weight.unwrap_or(1.0) });
    };
    let is_share = |floor: &f64| (0.0..=1.0).contains(floor);
    let floor = options.take_if("floor", "a number from 0 to 1", is_share)?;
    let floor = floor.unwrap_or(DEFAULT_FLOOR).abs();
    let origin = options.take_as("origin", "a number or a date in ISO 8601 form", |json| {
        let origin = Quantity::of(&Scalar::from_json(&json)?.key())?;
        Curve::Decay { half_life, date_unit, floor, origin: None }.position(origin)
    })?;
    Ok(Curve::Decay { half_life, date_unit, floor, origin })
}

/// A half-life and its unit in seconds. A time is in seconds, so it also suits Unix timestamps. A
/// bare number is in the field's own unit, which for dates is days.
fn half_life(json: Json) -> Option<(f64, f64)> {
    let (half_life, date_unit) = match json.as_str() {
        None => (json.as_f64()?, SECONDS_IN_DAY),
        Some(time) => {
            let span: Span = time.trim().to_lowercase().parse().ok()?;
            // A month or a year has its average length, since no calendar date is given.
            let days = 365.25 * (f64::from(span.get_years()) + f64::from(span.get_months()) / 12.0);
            let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours());
            (days * SECONDS_IN_DAY + rest.ok()?.as_secs_f64(), 1.0)
        }
    };
    (half_life > 0.0).then_some((half_life, date_unit))
}
