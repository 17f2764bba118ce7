//! A SQL value that is the same whichever host it came from.

use std::error::Error;
use std::fmt::{self, Write};

use bytes::BytesMut;
use postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use rusqlite::types::{ToSqlOutput, ValueRef};

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// Booleans are 0 and 1; JSON and UUIDs are text.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    #[track_caller]
    pub fn integer(&self) -> i64 {
        let Self::Integer(value) = self else { panic!("{self:?} is not an integer") };
        *value
    }

    #[track_caller]
    pub fn real(&self) -> f64 {
        let Self::Real(value) = self else { panic!("{self:?} is not a real") };
        *value
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        let Self::Text(value) = self else { panic!("{self:?} is not text") };
        value
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("NULL"),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Real(value) => write!(out, "{value:?}"),
            Self::Text(value) => out.write_str(value),
            Self::Bytes(value) => write!(out, "\\x{}", hex::encode(value)),
        }
    }
}

macro_rules! convert {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

convert!(i32 => Integer, i64 => Integer, f64 => Real, Vec<u8> => Bytes, &[u8] => Bytes);
convert!(&str => Text, &String => Text, String => Text);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(value) => Self::Integer(value),
            ValueRef::Real(value) => Self::Real(value),
            ValueRef::Text(bytes) => Self::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => Self::Bytes(bytes.to_vec()),
        }
    }
}

impl rusqlite::ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(value) => ValueRef::Integer(*value),
            Self::Real(value) => ValueRef::Real(*value),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

/// Sent as text, which the server reads as whatever type the parameter has.
impl ToSql for Value {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        if *self == Self::Null {
            return Ok(IsNull::Yes);
        }
        write!(out, "{self}")?;
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value {
    fn from_sql(column: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(match *column {
            Type::VOID => Self::Null,
            Type::BOOL => Self::Integer(bool::from_sql(column, raw)?.into()),
            Type::INT2 => Self::Integer(i16::from_sql(column, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(column, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(column, raw)?),
            Type::OID => Self::Integer(u32::from_sql(column, raw)?.into()),
            Type::FLOAT4 => Self::Real(f32::from_sql(column, raw)?.into()),
            Type::FLOAT8 => Self::Real(f64::from_sql(column, raw)?),
            Type::NUMERIC => numeric(raw)?,
            Type::BYTEA => raw.into(),
            Type::JSONB => str::from_utf8(&raw[1..])?.into(),
            Type::JSON | Type::CHAR => str::from_utf8(raw)?.into(),
            Type::UUID => [0..4, 4..6, 6..8, 8..10, 10..16]
                .map(|part| hex::encode(&raw[part]))
                .join("-")
                .into(),
            _ if <&str as FromSql>::accepts(column) => str::from_utf8(raw)?.into(),
            _ => return Err(format!("cast the {column} to text").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// An integer if it has no decimal places, as SQLite would give.
fn numeric(raw: &[u8]) -> Converted<Value> {
    let words: Vec<i16> = raw.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect();
    let [_, weight, sign, places, ref digits @ ..] = words[..] else {
        return Err("a short numeric".into());
    };
    let digits: String = digits.iter().map(|digit| format!("{digit:04}")).collect();
    let sign = if sign == 0 { "" } else { "-" };
    let value: f64 = format!("{sign}0.{digits}0e{}", 4 * (weight + 1)).parse()?;
    Ok(if places == 0 { Value::Integer(value as i64) } else { Value::Real(value) })
}
