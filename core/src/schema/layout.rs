//! What a definition fixes about the stored bytes.

use crate::schema::definition::Definition;
use crate::text::analysis::Language;

/// The largest whole number that stands for a weight.
const MAX_UNIT: f64 = 100.0;

/// Text fields are numbered from 0 in the order of the definition, and so are the other kinds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    pub language: Language,
    pub is_minimal: bool,
    /// Each text field's weight as a small whole number. Stored lengths and bounds use these.
    pub units: Vec<u32>,
    pub value_fields: usize,
    /// The length of each vector field.
    pub dimensions: Vec<usize>,
    /// The value field by which a segment's rows are grouped.
    pub tenant: Option<usize>,
}

impl Layout {
    pub fn new(definition: &Definition) -> Self {
        let weights = definition.weights();
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let scale = whole_scale(&weights).unwrap_or(16.0 / heaviest);
        Self {
            language: definition.language,
            is_minimal: definition.is_minimal(),
            units: weights.iter().map(|weight| (weight * scale).round().max(1.0) as u32).collect(),
            value_fields: definition.value_fields().count(),
            dimensions: definition.vector_fields().map(|(_, dimensions)| dimensions).collect(),
            tenant: definition.tenant_value_field(),
        }
    }

    /// The bits kept of each row's hash.
    pub fn hash_bits(&self) -> u8 {
        if self.is_minimal { 16 } else { 24 }
    }

    /// The factor that turns `weights` into the units, if one does.
    pub fn scale_of(&self, weights: &[f64]) -> Option<f64> {
        let scale = f64::from(*self.units.first()?) / weights.first()?;
        let agrees = |(weight, &unit): (&f64, &u32)| is_near(weight * scale, unit.into());
        weights.iter().zip(&self.units).all(agrees).then_some(scale)
    }
}

/// The least factor that makes every weight a small whole number.
fn whole_scale(weights: &[f64]) -> Option<f64> {
    let lightest = weights.iter().copied().reduce(f64::min)?;
    let is_unit = |scaled: f64| scaled.round() <= MAX_UNIT && is_near(scaled, scaled.round());
    (1..=MAX_UNIT as u32)
        .map(|unit| f64::from(unit) / lightest)
        .find(|scale| weights.iter().all(|weight| is_unit(weight * scale)))
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-9
}
