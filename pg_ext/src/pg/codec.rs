//! Converts between the server's values and the core's.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ptr::null_mut;

use inlay_core::Value;
use inlay_core::definition::ColumnType;
use pgrx::pg_sys::{self, Datum, Oid};

use super::Scalar;
use super::scalar::{varlena, varlena_bytes};

/// How the values of one type cross.
#[derive(Debug, Clone)]
pub struct Codec {
    type_id: Oid,
    /// The type beneath any domains.
    base: Oid,
    form: Form,
}

#[derive(Debug, Clone)]
enum Form {
    Boolean,
    Integer,
    Float4,
    Float8,
    Numeric,
    Text,
    /// `char(n)`, whose trailing spaces mean nothing.
    Padded,
    Bytes,
    Uuid,
    Time,
    Array(Box<Codec>),
    /// Any other type, as its output function prints it.
    Printed,
}

impl Codec {
    pub fn new(type_id: Oid) -> Self {
        // SAFETY: catalogue look-ups, which raise an error for an unknown type.
        let (base, element) = unsafe {
            let base = pg_sys::getBaseType(type_id);
            (base, pg_sys::get_element_type(base))
        };
        let form = match base {
            pg_sys::BOOLOID => Form::Boolean,
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => Form::Integer,
            pg_sys::FLOAT4OID => Form::Float4,
            pg_sys::FLOAT8OID => Form::Float8,
            pg_sys::NUMERICOID => Form::Numeric,
            pg_sys::BPCHAROID => Form::Padded,
            pg_sys::BYTEAOID => Form::Bytes,
            pg_sys::UUIDOID => Form::Uuid,
            pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Form::Time,
            _ if element != Oid::INVALID => Form::Array(Box::new(Self::new(element))),
            _ if is_stored_as(base, pg_sys::TEXTOID) && is_string(base) => Form::Text,
            _ => Form::Printed,
        };
        Self { type_id, base, form }
    }

    /// A codec whose values [`Codec::restore`] takes back: any that is no key's crosses as its text.
    pub fn lossless(type_id: Oid) -> Self {
        let codec = Self::new(type_id);
        if codec.is_key() { codec } else { Self { form: Form::Printed, ..codec } }
    }

    /// The inverse of [`Codec::value`], for a [lossless](Codec::lossless) codec.
    pub fn restore(&self, value: &Value<'_>) -> Option<Scalar<'static>> {
        if self.is_key() {
            return self.scalar(value);
        }
        self.parse(value)
    }

    fn parse(&self, value: &Value<'_>) -> Option<Scalar<'static>> {
        let (text, mut function, mut element) =
            (super::c_string(&value.to_text()?), Oid::INVALID, Oid::INVALID);
        // SAFETY: the type's own input function makes the datum, or raises an error.
        Some(unsafe {
            pg_sys::getTypeInputInfo(self.base, &mut function, &mut element);
            Scalar::new(
                pg_sys::OidInputFunctionCall(function, text.as_ptr().cast_mut(), element, -1),
                self.type_id,
            )
        })
    }

    pub fn type_id(&self) -> Oid {
        self.type_id
    }

    pub fn column_type(&self) -> ColumnType {
        match self.form {
            Form::Integer => ColumnType::Integer,
            Form::Text | Form::Padded => ColumnType::Text,
            Form::Uuid => ColumnType::Uuid,
            Form::Bytes => ColumnType::Bytes,
            Form::Time if self.base == pg_sys::DATEOID => ColumnType::Date,
            Form::Time if self.base == pg_sys::TIMESTAMPOID => ColumnType::Timestamp,
            Form::Time => ColumnType::Instant,
            _ if matches!(self.innermost_type(), pg_sys::JSONOID | pg_sys::JSONBOID) => {
                ColumnType::Json
            }
            _ => ColumnType::Other,
        }
    }

    pub fn is_key(&self) -> bool {
        !matches!(self.column_type(), ColumnType::Json | ColumnType::Other)
    }

    /// The type of the values that cross, beneath any domains and arrays.
    pub fn innermost_type(&self) -> Oid {
        if let Form::Array(element) = &self.form { element.innermost_type() } else { self.base }
    }

    /// Whether values of `type_id` can show in what crosses, at any depth.
    pub fn holds(&self, type_id: Oid) -> bool {
        let own = self.innermost_type();
        // SAFETY: catalogue look-ups, which give no id for another kind of type.
        let (row, bound, range) = unsafe {
            (
                pg_sys::get_typ_typrelid(own),
                pg_sys::get_range_subtype(own),
                pg_sys::get_multirange_range(own),
            )
        };
        let columns = super::catalog::Table::get(row).map(|row| row.columns()).unwrap_or_default();
        let parts = columns.iter().map(|column| column.type_id).chain([bound, range]);
        own == type_id
            || parts.filter(|&part| part != Oid::INVALID).any(|part| Self::new(part).holds(type_id))
    }

    /// Whether the bytes of keys sort as the server sorts the values, given a bytewise collation.
    pub fn sorts_as_key(&self) -> bool {
        !matches!(self.form, Form::Time)
    }

    /// A number that survives a dump, and that changes if the same bytes would cross differently.
    pub fn fingerprint(&self) -> u32 {
        match (&self.form, self.innermost_type().to_u32()) {
            (Form::Text, _) => pg_sys::TEXTOID.to_u32(),
            (_, built_in @ ..pg_sys::FirstNormalObjectId) => built_in,
            _ => 0,
        }
    }

    /// Whether converting calls an output function, which may read settings or fail.
    pub fn prints(&self) -> bool {
        match &self.form {
            Form::Array(element) => element.prints(),
            form => matches!(form, Form::Printed),
        }
    }

    /// Whether [`Codec::scalar`] gives back exactly what was stored.
    pub fn is_reversible(&self) -> bool {
        matches!(self.form, Form::Integer | Form::Text | Form::Bytes | Form::Uuid | Form::Time)
    }

    /// Whether a value of this type is also a value of `other`.
    pub fn fits(&self, other: Oid) -> bool {
        is_stored_as(self.type_id, other)
    }

    pub fn value<'a>(&self, scalar: Option<Scalar<'a>>) -> Value<'a> {
        let Some(scalar) = scalar else { return Value::Null };
        assert_eq!(scalar.type_id(), self.type_id, "a column changed its type during a statement");
        let datum = scalar.datum();
        // SAFETY: the datum has this codec's type, whose representation the form describes.
        unsafe {
            let base = Scalar::new(datum, self.base);
            match &self.form {
                Form::Boolean => Value::Boolean(datum.value() != 0),
                Form::Integer => base.as_integer().into(),
                // By way of its digits, so that 0.1 stays 0.1.
                Form::Float4 => {
                    f32::from_bits(datum.value() as u32).to_string().parse::<f64>().ok().into()
                }
                Form::Float8 => Value::Real(f64::from_bits(datum.value() as u64)),
                Form::Numeric => Value::Decimal(String::from_utf8_lossy(self.print(datum))),
                Form::Text => Value::Text(varlena_bytes(datum).into()),
                Form::Padded => {
                    let text = varlena_bytes(datum);
                    let padding = text.iter().rev().take_while(|&&byte| byte == b' ').count();
                    Value::Text(text[..text.len() - padding].into())
                }
                Form::Bytes => Value::Bytes(varlena_bytes(datum).into()),
                Form::Time => {
                    let utc = 0;
                    let iso = pg_sys::JsonEncodeDateTime(null_mut(), datum, self.base, &utc);
                    Value::Text(CStr::from_ptr(iso).to_bytes().into())
                }
                Form::Array(element) => Value::List(element.elements(datum)),
                Form::Uuid => base.as_uuid().map(spell_uuid).into(),
                Form::Printed => Value::Text(Cow::Borrowed(self.print(datum))),
            }
        }
    }

    /// Part of a key as a value of this type, if it can be one.
    pub fn scalar(&self, part: &Value<'_>) -> Option<Scalar<'static>> {
        let datum = match (&self.form, part) {
            (Form::Integer, &Value::Integer(value)) => match self.base {
                pg_sys::INT2OID => i16::try_from(value).ok()?.into(),
                pg_sys::INT4OID => i32::try_from(value).ok()?.into(),
                _ => value.into(),
            },
            (Form::Text | Form::Padded, Value::Text(bytes))
            | (Form::Bytes, Value::Bytes(bytes)) => varlena(bytes),
            (Form::Uuid, Value::Text(text)) => {
                let digits = str::from_utf8(text).ok()?.replace('-', "");
                Scalar::uuid(u128::from_str_radix(&digits, 16).ok()?).datum()
            }
            (Form::Time, Value::Text(_)) => return self.parse(part),
            _ => return None,
        };
        // SAFETY: each arm builds the representation of its form.
        Some(unsafe { Scalar::new(datum, self.type_id) })
    }

    /// # Safety
    /// `datum` has this type, and the current memory context lives for `'a`.
    unsafe fn print<'a>(&self, datum: Datum) -> &'a [u8] {
        let (mut function, mut is_varlena) = (Oid::INVALID, false);
        // SAFETY: the caller's promise.
        unsafe {
            pg_sys::getTypeOutputInfo(self.base, &mut function, &mut is_varlena);
            CStr::from_ptr(pg_sys::OidOutputFunctionCall(function, datum)).to_bytes()
        }
    }

    /// # Safety
    /// `array` is an array of this type that lives for `'a`, as does the current memory context.
    unsafe fn elements<'a>(&self, array: Datum) -> Vec<Value<'a>> {
        let (mut length, mut by_value, mut alignment) = (0, false, 0);
        let (mut datums, mut nulls, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: the caller's promise; the server fills both vectors with `count` elements.
        unsafe {
            pg_sys::get_typlenbyvalalign(self.type_id, &mut length, &mut by_value, &mut alignment);
            pg_sys::deconstruct_array(
                pg_sys::pg_detoast_datum(array.cast_mut_ptr()).cast(),
                self.type_id,
                length.into(),
                by_value,
                alignment,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            let element =
                |at| (!*nulls.add(at)).then(|| Scalar::new(*datums.add(at), self.type_id));
            (0..count as usize).map(|at| self.value(element(at))).collect()
        }
    }
}

/// As the server prints it, at a fraction of the cost.
fn spell_uuid(value: u128) -> String {
    let mut text = String::with_capacity(36);
    for (at, byte) in value.to_be_bytes().into_iter().enumerate() {
        text.extend(matches!(at, 4 | 6 | 8 | 10).then_some('-'));
        text.extend(
            [byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[digit as usize])),
        );
    }
    text
}

fn is_stored_as(type_id: Oid, other: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    type_id == other || unsafe { pg_sys::IsBinaryCoercible(type_id, other) }
}

fn is_string(type_id: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    unsafe { pg_sys::TypeCategory(type_id) as u8 == pg_sys::TYPCATEGORY_STRING }
}
