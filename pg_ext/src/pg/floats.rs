//! Reads a vector's numbers as they are stored, which is far cheaper than printing them.

use std::borrow::Cow;

use half::f16;
use inlay_core::Value;
use pgrx::pg_sys::{self, Oid};

use super::Scalar;
use super::catalog::Function;
use super::scalar::varlena_bytes;

/// A type that holds a vector of a given length as a known header, then floats.
pub struct Floats {
    type_id: Oid,
    dimensions: usize,
    form: Form,
}

enum Form {
    /// `real[]`.
    Array,
    /// pgvector's `vector` and `halfvec`.
    Singles,
    Halves,
}

impl Floats {
    pub fn new(type_id: Oid, dimensions: usize) -> Option<Self> {
        let (mut output, mut is_varlena) = (Oid::INVALID, false);
        // SAFETY: catalogue look-ups, which raise an error for an unknown type.
        let base = unsafe {
            let base = pg_sys::getBaseType(type_id);
            pg_sys::getTypeOutputInfo(base, &mut output, &mut is_varlena);
            base
        };
        // Only a superuser can give a type its output function.
        let form = match Function::get(output)?.name.as_str() {
            _ if base == pg_sys::FLOAT4ARRAYOID => Form::Array,
            "vector_out" => Form::Singles,
            "halfvec_out" => Form::Halves,
            _ => return None,
        };
        (is_varlena && cfg!(target_endian = "little")).then_some(Self { type_id, dimensions, form })
    }

    /// A float32 blob. `None` for anything unusual, which is then converted like any value.
    pub fn read<'a>(&self, scalar: Scalar<'a>) -> Option<Value<'a>> {
        // SAFETY: the value has this type, which is a varlena.
        let stored =
            (scalar.type_id() == self.type_id).then(|| unsafe { varlena_bytes(scalar.datum()) })?;
        let length = self.dimensions as u32;
        let blob: Cow<'a, [u8]> = match self.form {
            // One dimension, no NULLs, the elements' type, the length, and then any lower bound.
            Form::Array => {
                let header = [1, 0, pg_sys::FLOAT4OID.to_u32(), length].map(u32::to_le_bytes);
                stored.strip_prefix(header.as_flattened())?.get(4..)?.into()
            }
            Form::Singles => stored.strip_prefix(&length.to_le_bytes())?.into(),
            Form::Halves => {
                let halves = stored.strip_prefix(&length.to_le_bytes())?.as_chunks().0.iter();
                halves.flat_map(|&half| f16::from_le_bytes(half).to_f32().to_le_bytes()).collect()
            }
        };
        (blob.len() == 4 * self.dimensions).then_some(Value::Bytes(blob))
    }
}
