//! How a trigger in plain SQL tells the extension of a write, if the extension is there.
//!
//! It calls `printf` with one argument, which names the index. Without the extension that only gives
//! the text back. The extension takes over that form of the function, which is of no other use, and
//! passes any other text on to SQLite's own.
//!
//! A temporary trigger could not do this. Creating one ends the connection's running statements, and
//! a connection would lack one for each index that another has created since it was opened.

use inlay_core::{Result, Value};

use crate::ffi::Connection;
use crate::schema::{Name, quote_text};

pub const FUNCTION: &str = "printf";
const PREFIX: &str = "inlay: ";

/// An expression that is NULL if the extension is loaded, and finds the index's triggers up to date.
pub fn call(index: &Name) -> String {
    format!("{FUNCTION}({})", quote_text(&format!("{PREFIX}{}", index.object.replace('%', "%%"))))
}

/// The name of the index that a call's argument stands for, if it stands for one.
pub fn index_in(argument: &Value<'_>) -> Option<String> {
    let Value::Text(text) = argument else { return None };
    Some(str::from_utf8(text).ok()?.strip_prefix(PREFIX)?.replace("%%", "%"))
}

/// What SQLite's own function gives, for which an argument that is missing is NULL.
pub fn pass_on(db: Connection, argument: &Value<'_>) -> Result<Value<'static>> {
    let select = db.prepared(format!("SELECT {FUNCTION}(?, NULL)"));
    let row = select.first(std::slice::from_ref(argument))?;
    row.map_or(Ok(Value::Null), |row| Ok(row.value(0)?.into_owned()))
}
