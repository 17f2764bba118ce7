//! Converts between SQLite's values and the core's.

use std::ffi::{c_char, c_int, c_void};

use inlay_core::{Error, Result, Value};

use super::{OK, c_string, owned_string, result_code, slice, sys};

pub(super) const UTF8: u8 = sys::SQLITE_UTF8 as u8;

/// A value that SQLite passes to a callback.
#[repr(transparent)]
pub struct Argument(*mut sys::sqlite3_value);

impl Argument {
    /// # Safety
    /// `values` must point to `count` values, which outlive `'a`.
    pub(super) unsafe fn list<'a>(
        values: *mut *mut sys::sqlite3_value,
        count: c_int,
    ) -> &'a [Self] {
        // SAFETY: the caller's promise, and `Self` is transparent.
        unsafe { slice(values.cast(), count) }
    }

    pub fn get(&self) -> Result<Value<'_>> {
        // SAFETY: an argument is only ever borrowed for the length of its callback.
        unsafe { read(self.0) }
    }

    /// The items of an argument that [`Plan::pass_whole_list`](super::Plan::pass_whole_list) chose.
    pub fn items(&self) -> Result<Vec<Value<'static>>> {
        let (mut items, mut item) = (Vec::new(), std::ptr::null_mut());
        // SAFETY: both calls check that the value is a list, and each item is copied before the next.
        unsafe {
            let mut code = sqlite!(vtab_in_first(self.0, &raw mut item));
            while code == OK && !item.is_null() {
                items.push(read(item)?.into_owned());
                code = sqlite!(vtab_in_next(self.0, &raw mut item));
            }
            if code == OK || code == sys::SQLITE_DONE as c_int {
                return Ok(items);
            }
            Err(Error::Host {
                code,
                message: owned_string(sqlite!(errstr(code))).unwrap_or_default(),
            })
        }
    }
}

/// Where a function's result or a column's value goes.
pub struct Reply(pub(super) *mut sys::sqlite3_context);

impl Reply {
    pub fn set(&self, value: &Value<'_>) {
        // SAFETY: a reply lasts no longer than its callback, and SQLite copies the bytes.
        with_stored(value, |stored| unsafe {
            match stored {
                Stored::Null => sqlite!(result_null(self.0)),
                Stored::Integer(value) => sqlite!(result_int64(self.0, value)),
                Stored::Real(value) => sqlite!(result_double(self.0, value)),
                Stored::Text(start, length) => {
                    sqlite!(result_text64(self.0, start, length, transient(), UTF8));
                }
                Stored::Blob(start, length) => {
                    sqlite!(result_blob64(self.0, start, length, transient()));
                }
            }
        });
    }

    pub(super) fn fail(&self, error: &Error) {
        let message = c_string(&error.to_string());
        // SAFETY: as in `set`.
        unsafe {
            sqlite!(result_error(self.0, message.as_ptr(), -1));
            sqlite!(result_error_code(self.0, result_code(error)));
        }
    }
}

/// # Safety
/// `value` must stay alive for `'a`, and be read by nothing but this function meanwhile.
pub(super) unsafe fn read<'a>(value: *mut sys::sqlite3_value) -> Result<Value<'a>> {
    // SAFETY: the caller's promise. Each value is read as its own type, so its bytes move only
    // once, from UTF-16, and before their length is taken.
    unsafe {
        let bytes = |start: *const u8| {
            let length = sqlite!(value_bytes(value));
            if start.is_null() && length > 0 {
                let code = sys::SQLITE_NOMEM as c_int;
                return Err(Error::Host { code, message: "out of memory".into() });
            }
            Ok(slice(start, length).into())
        };
        Ok(match sqlite!(value_type(value)) as u32 {
            sys::SQLITE_INTEGER => Value::Integer(sqlite!(value_int64(value))),
            sys::SQLITE_FLOAT => Value::Real(sqlite!(value_double(value))),
            sys::SQLITE_TEXT => Value::Text(bytes(sqlite!(value_text(value)))?),
            sys::SQLITE_BLOB => Value::Bytes(bytes(sqlite!(value_blob(value)).cast())?),
            _ => Value::Null,
        })
    }
}

/// A value in one of SQLite's storage classes.
pub(super) enum Stored {
    Null,
    Integer(i64),
    Real(f64),
    Text(*const c_char, u64),
    Blob(*const c_void, u64),
}

pub(super) fn with_stored<T>(value: &Value<'_>, take: impl FnOnce(Stored) -> T) -> T {
    // An empty slice dangles, and SQLite may look at the first byte.
    let start = |bytes: &[u8]| if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() };
    match value {
        Value::Null => take(Stored::Null),
        Value::Boolean(value) => take(Stored::Integer(i64::from(*value))),
        Value::Integer(value) => take(Stored::Integer(*value)),
        Value::Real(value) => take(Stored::Real(*value)),
        Value::Text(bytes) => take(Stored::Text(start(bytes), bytes.len() as u64)),
        Value::Bytes(bytes) => take(Stored::Blob(start(bytes).cast(), bytes.len() as u64)),
        Value::Decimal(_) | Value::List(_) => {
            let text = value.to_text().unwrap_or_default();
            take(Stored::Text(start(text.as_bytes()), text.len() as u64))
        }
    }
}

/// `SQLITE_TRANSIENT`: the destructor that tells SQLite to make its own copy.
pub(super) fn transient() -> sys::sqlite3_destructor_type {
    // SAFETY: this is how sqlite3.h defines it. SQLite compares it and never calls it.
    unsafe { std::mem::transmute::<isize, sys::sqlite3_destructor_type>(-1) }
}
