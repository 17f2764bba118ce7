//! The values of `value` fields, encoded so that comparing bytes compares values, on either host.
//!
//! ```text
//! 00                  NULL
//! 10, number          see `number`; booleans are 0 and 1, as on SQLite
//! 20, instant, text   text in ISO 8601 form: 12 sortable bytes of nanoseconds in UTC, then as written
//! 30, text            any other text; past 256 bytes, those and a 128-bit hash of the whole
//! ```

pub(crate) mod hangul;
mod number;
pub(crate) mod paths;
mod quantity;
pub(crate) mod search_text;

use std::borrow::Cow;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::quantity::Quantity;
use crate::Value;

pub(crate) const NULL: &[u8] = &[0x00];
pub(crate) const NUMBER: u8 = 0x10;
pub(crate) const DATE: u8 = 0x20;
pub(crate) const TEXT: u8 = 0x30;
/// The bytes kept of a text.
pub(crate) const STORED_BYTES: usize = 256;
const INSTANT_BYTES: usize = 12;
/// In nanoseconds.
pub(crate) const DAY: i128 = 86_400 * 1_000_000_000;
/// More than the widest gap between an instant and its spelling with an offset.
pub(crate) const MOST_OFFSET: i128 = 2 * DAY;

/// One value that is not NULL.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Scalar<'a> {
    /// In decimal digits, perhaps with an exponent.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
}

impl Scalar<'_> {
    pub fn from_json(json: &Json) -> Option<Scalar<'static>> {
        Some(match json {
            Json::Null => return None,
            Json::Bool(value) => Scalar::Number(u8::from(*value).to_string().into()),
            Json::Number(value) if value.is_f64() => Scalar::from_real(value.as_f64()?),
            Json::Number(value) => Scalar::Number(value.to_string().into()),
            Json::String(text) => Scalar::Text(text.clone().into()),
            Json::Array(_) | Json::Object(_) => Scalar::Text(json.to_string().into()),
        })
    }

    fn from_real(value: f64) -> Scalar<'static> {
        // The shortest digits make 0.1 equal the decimal 0.1, but would misplace 2^63 among integers.
        let is_large_integer = (9e15..2e19).contains(&value.abs());
        Scalar::Number(
            if is_large_integer { format!("{value:.0}") } else { format!("{value:e}") }.into(),
        )
    }

    pub fn text(&self) -> &str {
        let (Self::Number(text) | Self::Text(text)) = self;
        text
    }

    /// The value's encoding. A number that cannot be parsed, such as NaN, is encoded as text.
    pub fn key(&self) -> Vec<u8> {
        match self {
            Self::Number(digits) => number_key(digits),
            Self::Text(text) => {
                instant(text).map(|instant| [&date_key(instant), text.as_bytes()].concat())
            }
        }
        .unwrap_or_else(|| text_key(self.text()))
    }
}

/// Visits what a field holds: a value, or each element of an array or of a text that is a JSON
/// array. Returns whether it was an array.
pub(crate) fn for_each(value: &Value<'_>, visit: &mut dyn FnMut(Scalar<'_>)) -> bool {
    fn each_element(json: &Json, visit: &mut dyn FnMut(Scalar<'_>)) {
        match json {
            Json::Array(items) => items.iter().for_each(|item| each_element(item, visit)),
            item => {
                if let Some(scalar) = Scalar::from_json(item) {
                    visit(scalar);
                }
            }
        }
    }
    match value {
        Value::List(items) => items.iter().for_each(|item| _ = for_each(item, visit)),
        Value::Text(bytes)
            if bytes.trim_ascii_start().starts_with(b"[")
                && let Ok(json) = serde_json::from_slice(bytes) =>
        {
            each_element(&json, visit);
        }
        other => {
            if let Some(scalar) = one(other) {
                visit(scalar);
            }
            return false;
        }
    }
    true
}

/// A binary value is indexed as text: this prefix, then its hexadecimal digits.
pub(crate) const BYTES_START: &str = "\\x";

/// A value as one scalar, without splitting an array; `None` for NULL.
pub(crate) fn one<'v>(value: &'v Value<'_>) -> Option<Scalar<'v>> {
    Some(match value {
        Value::Real(value) => Scalar::from_real(*value),
        Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => {
            Scalar::Number(value.to_text()?)
        }
        Value::Bytes(bytes) => Scalar::Text(format!("{BYTES_START}{}", hex::encode(bytes)).into()),
        Value::Null | Value::Text(_) | Value::List(_) => Scalar::Text(value.to_text()?),
    })
}

pub(crate) fn number_key(digits: &str) -> Option<Vec<u8>> {
    let mut key = vec![NUMBER];
    number::put(&mut key, digits).map(|()| key)
}

/// For the numbers with the sign and the exponent of the one with this `key`: what all their keys
/// start with, and what those of the ones whose spelling can begin with `start` do.
pub(crate) fn magnitude_of(key: &[u8], start: &str) -> (Vec<u8>, Vec<u8>) {
    let all = key[..key.len().min(1 + number::MAGNITUDE_BYTES)].to_vec();
    let mut some = all.clone();
    number::put_first_digits(&mut some, key.get(1..).unwrap_or_default(), start);
    (all, some)
}

/// The number that a text spells in plain decimal digits, as in a CSV file. Digits with a leading
/// zero are a code, not a number.
pub(crate) fn numeral_key(text: &[u8]) -> Option<Vec<u8>> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let is_plain = matches!(unsigned, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..])
        && unsigned.last() != Some(&b'.')
        && unsigned.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
    if !is_plain {
        return None;
    }
    number_key(str::from_utf8(text).ok()?)
}

pub(crate) fn text_key(text: &str) -> Vec<u8> {
    match text.as_bytes().split_at_checked(STORED_BYTES) {
        Some((stored, [_, ..])) => {
            [&[TEXT], stored, &xxh3_128(text.as_bytes()).to_be_bytes()].concat()
        }
        _ => [&[TEXT], text.as_bytes()].concat(),
    }
}

/// What the keys of every spelling of an instant start with.
pub(crate) fn date_key(nanoseconds: i128) -> Vec<u8> {
    let sortable = (nanoseconds + (1 << (8 * INSTANT_BYTES - 1))).to_be_bytes();
    [&[DATE], &sortable[sortable.len() - INSTANT_BYTES..]].concat()
}

/// Nanoseconds since 1970 of a date with an optional time and offset; without one it is in UTC.
pub(crate) fn instant(text: &str) -> Option<i128> {
    let has_shape = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, rest @ ..] if rest.len() < 32 && !rest.contains(&b'['));
    if !has_shape {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let since_epoch = civil.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0));
    Some(
        (since_epoch
            - pieces.to_numeric_offset().unwrap_or(Offset::UTC).duration_since(Offset::UTC))
        .as_nanos(),
    )
}

/// The instant of a bound, for which a year or a month stands for its first day.
pub(crate) fn first_instant(text: &str) -> Option<i128> {
    match text.len() {
        4 => instant(&format!("{text}-01-01")),
        7 => instant(&format!("{text}-01")),
        _ => instant(text),
    }
}

/// The inverse of [`date_key`], for any key of a date.
pub(crate) fn instant_of(key: &[u8]) -> Option<i128> {
    let sortable = key.strip_prefix(&[DATE])?.get(..INSTANT_BYTES)?.iter();
    let sortable = sortable.fold(0, |sum, &byte| sum << 8 | i128::from(byte));
    Some(sortable - (1 << (8 * INSTANT_BYTES - 1)))
}

/// The key of the number that a stored value is, or that it spells.
pub(crate) fn as_number(key: &[u8]) -> Option<Cow<'_, [u8]>> {
    match key {
        [NUMBER, ..] => Some(key.into()),
        [TEXT, text @ ..] => numeral_key(text).map(Cow::Owned),
        _ => None,
    }
}

/// For the key of a finite number of up to 18 digits: a whole number, and the power of ten that
/// multiplies it.
pub(crate) fn short_number(key: &[u8]) -> Option<(i64, i64)> {
    number::short(key.get(1..)?)
}

pub(crate) fn is_text(key: &[u8]) -> bool {
    key.first() == Some(&TEXT)
}

/// Whether the key is of a *wide* text: one over [`STORED_BYTES`], of which it holds only the start
/// and a hash.
pub(crate) fn is_wide(key: &[u8]) -> bool {
    is_text(key) && key.len() > 1 + STORED_BYTES
}

/// The prefix that decides where a key sorts, if other keys can have the same one. All spellings of
/// an instant share it and are equal. Wide texts can share it, and their hashes do not order them.
pub(crate) fn shared_start(key: &[u8]) -> Option<&[u8]> {
    match key.first() {
        Some(&DATE) => key.get(..1 + INSTANT_BYTES),
        _ => is_wide(key).then(|| &key[..1 + STORED_BYTES]),
    }
}

/// The text of an encoded value. For a wide text, it is only the stored start.
pub(crate) fn spelling(key: &[u8]) -> Cow<'_, [u8]> {
    match key {
        [NUMBER, number @ ..] => number::spell(number).unwrap_or_default().into_bytes().into(),
        [DATE, rest @ ..] => rest.get(INSTANT_BYTES..).unwrap_or_default().into(),
        [_, text @ ..] => text[..text.len().min(STORED_BYTES)].into(),
        [] => Cow::default(),
    }
}

/// The same of a key that has all of its text.
pub(crate) fn whole_spelling(key: &[u8]) -> Cow<'_, [u8]> {
    key.strip_prefix(&[TEXT]).map_or_else(|| spelling(key), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_values_and_spell_them() {
        let decimal = |digits: &'static str| Value::Decimal(digits.into());
        let ascending: Vec<(Value, &str)> = vec![
            (f64::NEG_INFINITY.into(), "-Infinity"),
            ((-1e300).into(), "-1e300"),
            (i64::MIN.into(), "-9223372036854775808"),
            (decimal("-10.010"), "-10.01"),
            ((-10i64).into(), "-10"),
            ((-0.5).into(), "-0.5"),
            ((-0.0).into(), "0"),
            (1e-30.into(), "1e-30"),
            (0.001.into(), "0.001"),
            (Value::Boolean(true), "1"),
            (decimal("1.00000000000000000000001"), "1.00000000000000000000001"),
            (100.0.into(), "100"),
            (9007199254740992i64.into(), "9007199254740992"),
            (9007199254740993i64.into(), "9007199254740993"),
            (i64::MAX.into(), "9223372036854775807"),
            (9223372036854775808.0.into(), "9223372036854775808"),
            (decimal("Infinity"), "Infinity"),
            ("0001-01-01".into(), "0001-01-01"),
            ("2024-03-01T00:30:00+01:00".into(), "2024-03-01T00:30:00+01:00"),
            ("2024-03-01".into(), "2024-03-01"),
            ("2024-03-01 00:00:00.5".into(), "2024-03-01 00:00:00.5"),
            ("9999-12-31 23:59:59-10".into(), "9999-12-31 23:59:59-10"),
            ("".into(), ""),
            ("10".into(), "10"),
            ("2024-13-01".into(), "2024-13-01"),
            (decimal("NaN"), "NaN"),
        ];
        let keys: Vec<Vec<u8>> =
            ascending.iter().map(|(value, _)| one(value).unwrap().key()).collect();
        for (at, (key, (_, spelled))) in keys.iter().zip(&ascending).enumerate() {
            assert_eq!(str::from_utf8(&spelling(key)).unwrap(), *spelled);
            assert!(at == 0 || keys[at - 1] < *key, "{spelled} is out of order");
        }
        assert_eq!(one(&0.1.into()).unwrap().key(), one(&decimal("0.100")).unwrap().key());
    }
}
