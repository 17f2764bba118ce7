//! Scalar functions.

use std::ffi::c_int;

use inlay_core::sql::Effect;
use inlay_core::{Result, Value};

use super::{Argument, Connection, Reply, c_string, catch_panic, drop_box, sys};

impl Connection {
    pub fn create_function<F>(self, name: &str, arity: usize, effect: Effect, body: F) -> Result<()>
    where
        F: Fn(&[Value<'_>]) -> Result<Value<'static>> + 'static,
    {
        let flags = sys::SQLITE_UTF8
            | match effect {
                Effect::Pure => sys::SQLITE_INNOCUOUS | sys::SQLITE_DETERMINISTIC,
                Effect::Reads => sys::SQLITE_INNOCUOUS,
                Effect::Writes => sys::SQLITE_DIRECTONLY,
            };
        let name = c_string(name);
        // SAFETY: `call` and `drop_box` both take the user data for the `F` that it is.
        self.check(unsafe {
            sqlite!(create_function_v2(
                self.0,
                name.as_ptr(),
                arity as c_int,
                flags as c_int,
                Box::into_raw(Box::new(body)).cast(),
                Some(call::<F>),
                None,
                None,
                Some(drop_box::<F>)
            ))
        })
    }
}

unsafe extern "C" fn call<F: Fn(&[Value<'_>]) -> Result<Value<'static>>>(
    context: *mut sys::sqlite3_context,
    count: c_int,
    values: *mut *mut sys::sqlite3_value,
) {
    // SAFETY: SQLite passes back the user data of `create_function`, and the call's arguments.
    let (body, arguments) =
        unsafe { (&*sqlite!(user_data(context)).cast::<F>(), Argument::list(values, count)) };
    let result =
        catch_panic(|| body(&arguments.iter().map(Argument::get).collect::<Result<Vec<_>>>()?));
    match result {
        Ok(value) => Reply(context).set(&value),
        Err(error) => Reply(context).fail(&error),
    }
}
