//! The search option `tenant`, under which a call answers as if the table held only that tenant's rows.

use serde_json::Value as Json;

use crate::common::options::Options;
use crate::host::{FieldTest, RowFilter};
use crate::schema::definition::Definition;
use crate::text::scalar::STORED_BYTES;
use crate::{Error, Result, Value};

/// JavaScript's drivers bind every number as a real, and those above this may have been rounded.
const MOST_EXACT_REAL: f64 = 9_007_199_254_740_991.0;

/// Takes the option, as the test that a tenant's rows pass.
pub(crate) fn take(definition: &Definition, options: &mut Options) -> Result<Option<RowFilter>> {
    if !options.is_given("tenant") {
        return Ok(None);
    }
    let field = definition.tenant_field().ok_or_else(|| {
        Error::Invalid(
            "option \"tenant\" needs an index that names its tenants' value field; pass \
             {\"tenant\": \"column\"} to inlay_ensure"
                .into(),
        )
    })?;
    let expected = format!("an integer, or a text of at most {STORED_BYTES} bytes");
    // Other options take null for absent, but here a variable that was never set would show every row.
    let text = options.take_as("tenant", &expected, spell)?.ok_or_else(|| {
        Error::Invalid(
            "option \"tenant\" is null; name a tenant, or leave it out to search them all".into(),
        )
    })?;
    // Addresses and forms turn numbers into text. Unlike in a filter, "07" and "7.0" are not 7.
    let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
    let values = number.map(Value::Integer).into_iter().chain([text.into()]);
    Ok(Some(RowFilter::Field(field, FieldTest::HasOneOf(values.collect()))))
}

fn spell(tenant: Json) -> Option<String> {
    match tenant {
        Json::String(text) => (text.len() <= STORED_BYTES).then_some(text),
        Json::Number(number) => {
            let is_whole = |real: &f64| real.fract() == 0.0 && real.abs() <= MOST_EXACT_REAL;
            let whole = || number.as_f64().filter(is_whole).map(|real| real as i64);
            number.as_i64().or_else(whole).map(|number| number.to_string())
        }
        _ => None,
    }
}
