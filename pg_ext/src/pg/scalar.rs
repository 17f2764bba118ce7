//! Datums that know their type, and the rows that they come from.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

/// A value that is not NULL. It borrows from a row or from the current memory context.
/// Each accessor gives `None` for a value of another type.
#[derive(Clone, Copy)]
pub struct Scalar<'a> {
    datum: Datum,
    type_id: Oid,
    borrowed: PhantomData<&'a ()>,
}

impl<'a> Scalar<'a> {
    /// # Safety
    /// `datum` is a value of this type that lives for `'a`.
    pub unsafe fn new(datum: Datum, type_id: Oid) -> Self {
        Self { datum, type_id, borrowed: PhantomData }
    }

    pub fn datum(self) -> Datum {
        self.datum
    }

    pub fn type_id(self) -> Oid {
        self.type_id
    }

    pub fn bigint(value: i64) -> Self {
        Self { datum: value.into(), type_id: pg_sys::INT8OID, borrowed: PhantomData }
    }

    pub fn double(value: f64) -> Self {
        Self { datum: value.to_bits().into(), type_id: pg_sys::FLOAT8OID, borrowed: PhantomData }
    }

    /// UUIDs sort as these numbers do.
    pub fn uuid(value: u128) -> Self {
        let datum = super::allocate(value.to_be_bytes()).into();
        Self { datum, type_id: pg_sys::UUIDOID, borrowed: PhantomData }
    }

    pub fn bytea(bytes: &[u8]) -> Self {
        Self { datum: varlena(bytes), type_id: pg_sys::BYTEAOID, borrowed: PhantomData }
    }

    pub fn text(text: &str) -> Self {
        // The server's text cannot hold NUL.
        let datum = varlena(text.replace('\0', "\u{FFFD}").as_bytes());
        Self { datum, type_id: pg_sys::TEXTOID, borrowed: PhantomData }
    }

    /// `text` must be JSON.
    pub fn json(text: &str) -> Self {
        Self { type_id: pg_sys::JSONOID, ..Self::text(text) }
    }

    pub fn as_integer(self) -> Option<i64> {
        let bits = self.datum.value();
        match self.type_id {
            pg_sys::CHAROID => Some((bits as u8).into()),
            pg_sys::INT2OID => Some((bits as i16).into()),
            pg_sys::INT4OID => Some((bits as i32).into()),
            pg_sys::INT8OID => Some(bits as i64),
            _ => None,
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.type_id == pg_sys::BOOLOID).then(|| self.datum.value() != 0)
    }

    pub fn as_oid(self) -> Option<Oid> {
        (self.type_id == pg_sys::OIDOID).then(|| Oid::from_u32(self.datum.value() as u32))
    }

    pub fn as_uuid(self) -> Option<u128> {
        // SAFETY: a UUID is a pointer to 16 bytes.
        let read = || u128::from_be_bytes(unsafe { *self.datum.cast_mut_ptr() });
        (self.type_id == pg_sys::UUIDOID).then(read)
    }

    pub fn as_bytes(self) -> Option<&'a [u8]> {
        let types = [pg_sys::BYTEAOID, pg_sys::TEXTOID, pg_sys::PG_NODE_TREEOID];
        // SAFETY: these types are varlenas.
        types.contains(&self.type_id).then(|| unsafe { varlena_bytes(self.datum) })
    }

    pub fn as_string(self) -> Option<String> {
        match self.type_id {
            // SAFETY: a name is a pointer to text that ends in NUL.
            pg_sys::NAMEOID => unsafe { super::owned_string(self.datum.cast_mut_ptr()) },
            _ => Some(String::from_utf8_lossy(self.as_bytes()?).into_owned()),
        }
    }

    pub(super) fn as_int2vector(self) -> Option<&'a [i16]> {
        // SAFETY: the type is stored plain, with `dim1` elements.
        (self.type_id == pg_sys::INT2VECTOROID).then(|| unsafe {
            let vector = &*self.datum.cast_mut_ptr::<pg_sys::int2vector>();
            vector.values.as_slice(vector.dim1 as usize)
        })
    }
}

pub(super) fn varlena(bytes: &[u8]) -> Datum {
    let length = i32::try_from(bytes.len()).unwrap_or(i32::MAX - pg_sys::VARHDRSZ as i32);
    // SAFETY: copies at most the slice; the server refuses a length past its limit.
    unsafe { pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), length) }.into()
}

/// # Safety
/// `datum` is a varlena that lives for `'a`, as does the current memory context.
pub(super) unsafe fn varlena_bytes<'a>(datum: Datum) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(datum.cast_mut_ptr())) }
}

/// # Safety
/// `descriptor` is valid for `'a`.
pub(super) unsafe fn attribute<'a>(
    descriptor: pg_sys::TupleDesc,
    number: i16,
) -> Option<&'a pg_sys::FormData_pg_attribute> {
    // SAFETY: the caller's promise, and the position is checked first.
    unsafe {
        let at = (1..=(*descriptor).natts).contains(&number.into()).then(|| number as usize - 1)?;
        #[cfg(feature = "pg18")]
        let attribute = &*pg_sys::TupleDescAttr(descriptor, at as i32);
        #[cfg(not(feature = "pg18"))]
        let attribute = &*(*descriptor).attrs.as_ptr().add(at);
        (!attribute.attisdropped).then_some(attribute)
    }
}

/// A row. Columns are numbered from 1, and one that does not exist reads as NULL.
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    pub(super) slot: *mut pg_sys::TupleTableSlot,
    borrowed: PhantomData<&'a ()>,
}

impl<'a> Tuple<'a> {
    /// # Safety
    /// `slot` holds one row for all of `'a`.
    pub(super) unsafe fn new(slot: *mut pg_sys::TupleTableSlot) -> Self {
        Self { slot, borrowed: PhantomData }
    }

    fn attribute(self, column: i16) -> Option<&'a pg_sys::FormData_pg_attribute> {
        // SAFETY: a slot pins its descriptor.
        unsafe { attribute((*self.slot).tts_tupleDescriptor, column) }
    }

    pub fn get(self, column: i16) -> Option<Scalar<'a>> {
        let type_id = self.attribute(column)?.atttypid;
        let mut is_null = false;
        // SAFETY: the slot holds a row with this column, of this type.
        unsafe {
            let datum = pg_sys::slot_getattr(self.slot, column.into(), &mut is_null);
            (!is_null).then(|| Scalar::new(datum, type_id))
        }
    }

    pub fn named(self, column: &std::ffi::CStr) -> Option<Scalar<'a>> {
        // SAFETY: a slot pins its descriptor.
        let number =
            unsafe { pg_sys::SPI_fnumber((*self.slot).tts_tupleDescriptor, column.as_ptr()) };
        self.get(number as i16)
    }

    /// The size of a column's value once it is decompressed, without decompressing it.
    pub fn size(self, column: i16) -> usize {
        let Some((attribute, value)) = self.attribute(column).zip(self.get(column)) else {
            return 0;
        };
        // SAFETY: a column of variable length is a varlena.
        let varlena_size = |_| unsafe { pg_sys::toast_raw_datum_size(value.datum) };
        usize::try_from(attribute.attlen).unwrap_or_else(varlena_size)
    }

    /// Whether two versions of a row store the same bytes in a column. Long values are compared
    /// by their TOAST pointers, so equal ones may count as different.
    pub fn stores_same(self, other: Tuple<'_>, column: i16) -> bool {
        let Some(attribute) = self.attribute(column) else { return false };
        let stored = |value: Scalar<'_>| {
            let start = value.datum.cast_mut_ptr::<u8>();
            // SAFETY: a value passed by reference has its type's length, or is a varlena.
            unsafe {
                let varlena_size = |_| pgrx::varsize_any(start.cast());
                let length = usize::try_from(attribute.attlen).unwrap_or_else(varlena_size);
                std::slice::from_raw_parts(start, length)
            }
        };
        match (self.get(column), other.get(column)) {
            (Some(a), Some(b)) if a.type_id != b.type_id => false,
            (Some(a), Some(b)) if attribute.attbyval => a.datum == b.datum,
            (Some(a), Some(b)) => stored(a) == stored(b),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}
