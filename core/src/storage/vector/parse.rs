//! Parses the forms in which a vector arrives. An error is the rest of a sentence that starts with
//! "the vector".

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::{Vector, wrong_length};
use crate::Value;
use crate::common::options::excerpt;
use crate::text::scalar::BYTES_START;

impl Vector {
    /// A column's value; `None` for NULL.
    pub fn from_value(value: &Value<'_>, dimensions: usize) -> Result<Option<Self>, String> {
        let numbers = match value {
            Value::Null => return Ok(None),
            Value::Bytes(bytes) => from_blob(bytes, dimensions)?,
            Value::List(items) => items.iter().map(from_element).collect::<Result<_, _>>()?,
            _ => match value.to_text().unwrap_or_default().trim_start_matches('\u{feff}').trim() {
                "null" => return Ok(None),
                text => from_text(text, dimensions)?,
            },
        };
        Self::new(&numbers, dimensions).map(Some)
    }

    /// An option's value: an array, or a string that holds one, as a column put into JSON is. JSON
    /// has no blobs, so a string may also spell one in hexadecimal digits or in Base64.
    pub fn from_json(json: &Json, dimensions: usize) -> Result<Self, String> {
        let numbers = match json {
            Json::String(text) => match blob_in(text.trim(), dimensions) {
                Some(bytes) => from_blob(&bytes, dimensions)?,
                None => from_text(text.trim(), dimensions)?,
            },
            Json::Array(items) => {
                let number = |(item, at): (&Json, usize)| {
                    item.as_f64().ok_or_else(|| no_number(at, &item.to_string()))
                };
                items.iter().zip(1..).map(number).collect::<Result<_, _>>()?
            }
            _ => return Err(malformed(&json.to_string())),
        };
        Self::new(&numbers, dimensions)
    }
}

fn blob_in(text: &str, dimensions: usize) -> Option<Vec<u8>> {
    // PostgreSQL breaks Base64 into lines. That of zeros is all `A`, which is a digit too.
    let of_base64 = STANDARD.decode(text.replace('\n', "")).ok().filter(|bytes| !bytes.is_empty());
    let of_digits = hex::decode(text.strip_prefix(BYTES_START).unwrap_or(text)).ok();
    match of_base64 {
        Some(bytes) if bytes.len() == 4 * dimensions => Some(bytes),
        other => of_digits
            .filter(|bytes| !bytes.is_empty())
            .or(other.filter(|bytes| bytes.len() % 4 == 0)),
    }
}

fn from_blob(bytes: &[u8], dimensions: usize) -> Result<Vec<f64>, String> {
    if bytes.len() == 8 * dimensions {
        return Err(format!("has {} bytes, as float64 would; convert it to float32", bytes.len()));
    }
    if bytes.len() != 4 * dimensions {
        return Err(format!(
            "has {} bytes, but its field is vector({dimensions}); give 4 bytes of float32 for each \
             number",
            bytes.len()
        ));
    }
    Ok(bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number).into()).collect())
}

fn from_element(element: &Value<'_>) -> Result<f64, String> {
    let number = match element {
        Value::Real(number) => Some(*number),
        Value::Integer(number) => Some(*number as f64),
        Value::Decimal(digits) => digits.parse().ok(),
        _ => None,
    };
    number.ok_or_else(|| {
        let found = element.to_text().map_or("NULL".into(), |text| excerpt(&text));
        format!("has {found} among its numbers; give only numbers")
    })
}

fn from_text(text: &str, dimensions: usize) -> Result<Vec<f64>, String> {
    let Some((entries, length)) = text.strip_prefix('{').and_then(|rest| rest.split_once("}/"))
    else {
        return serde_json::from_str(text).or_else(|_| from_printed(text));
    };
    // pgvector's `sparsevec`: `{1:0.5,3:2}/5`, counting from 1.
    match length.parse().map_err(|_| malformed(text))? {
        length if length == dimensions => {}
        length => return Err(wrong_length(length, dimensions)),
    }
    let mut numbers = vec![0.0; dimensions];
    let mut set = |entry: &str| {
        let (at, number) = entry.split_once(':')?;
        let at = at.trim().parse::<usize>().ok()?.checked_sub(1)?;
        *numbers.get_mut(at)? = number.trim().parse().ok()?;
        Some(())
    };
    entries.split_terminator(',').try_for_each(&mut set).ok_or_else(|| malformed(text))?;
    Ok(numbers)
}

/// PostgreSQL's `{1,2}` and NumPy's `[1. 2.]`. It also finds what is wrong with a JSON array.
fn from_printed(text: &str) -> Result<Vec<f64>, String> {
    let inside = text.strip_prefix(['[', '{']).and_then(|rest| rest.strip_suffix([']', '}']));
    let inside = inside.ok_or_else(|| malformed(text))?;
    let items: Vec<&str> = if inside.contains(',') {
        inside.split(',').map(str::trim).collect()
    } else {
        inside.split_whitespace().collect()
    };
    items
        .into_iter()
        .zip(1..)
        .map(|(item, at)| item.parse().map_err(|_| no_number(at, item)))
        .collect()
}

fn no_number(at: usize, found: &str) -> String {
    format!("must be one flat array of finite numbers, but has '{}' as number {at}", excerpt(found))
}

fn malformed(text: &str) -> String {
    format!("must be an array of finite numbers, such as [0.5, -1], not '{}'", excerpt(text))
}
