//! A name of one word for each type, so that a list of arguments reads the same in Rust and in C.

use std::ffi::{c_char, c_void};
pub use std::ffi::{c_int, c_uint};

use crate::structs::*;

macro_rules! types {
    ($($name:ident = $rust:ty, $c:literal;)*) => {
        $(pub type $name = $rust;)*

        #[cfg(test)]
        pub const IN_C: &str = concat!($("typedef __typeof__(", $c, ") ", stringify!($name), ";\n"),*);
    };
}

types! {
    Bytes = *const c_void, "const void *";
    Data = *mut c_void, "void *";
    DataOut = *mut Data, "Data *";
    IntOut = *mut c_int, "int *";
    RowidOut = *mut i64, "sqlite3_int64 *";
    Utf8 = *const u8, "const unsigned char *";
    Text = *const c_char, "const char *";
    Texts = *const Text, "const Text *";
    TextOut = *mut Text, "Text *";
    OwnedText = *mut c_char, "char *";
    OwnedTextOut = *mut OwnedText, "OwnedText *";

    Db = *mut sqlite3, "sqlite3 *";
    Context = *mut sqlite3_context, "sqlite3_context *";
    Statement = *mut sqlite3_stmt, "sqlite3_stmt *";
    StatementOut = *mut Statement, "Statement *";
    Value = *mut sqlite3_value, "sqlite3_value *";
    Values = *mut Value, "Value *";

    Module = *const sqlite3_module, "const sqlite3_module *";
    Table = *mut sqlite3_vtab, "sqlite3_vtab *";
    TableOut = *mut Table, "Table *";
    Cursor = *mut sqlite3_vtab_cursor, "sqlite3_vtab_cursor *";
    CursorOut = *mut Cursor, "Cursor *";
    Plan = *mut sqlite3_index_info, "sqlite3_index_info *";
    Constraints = *mut sqlite3_index_constraint, "sqlite3_index_constraint *";
    Orders = *mut sqlite3_index_orderby, "sqlite3_index_orderby *";
    Usages = *mut sqlite3_index_constraint_usage, "sqlite3_index_constraint_usage *";

    Destructor = Option<unsafe extern "C" fn(Data)>, "void (*)(Data)";
    EntryPoint = Option<unsafe extern "C" fn()>, "void (*)(void)";
    Function = Option<unsafe extern "C" fn(Context, c_int, Values)>, "void (*)(Context, int, Values)";
    FunctionOut = *mut Function, "Function *";
    Final = Option<unsafe extern "C" fn(Context)>, "void (*)(Context)";
    Comparison = Option<unsafe extern "C" fn(Data, c_int, Bytes, c_int, Bytes) -> c_int>,
        "int (*)(Data, int, Bytes, int, Bytes)";
}
