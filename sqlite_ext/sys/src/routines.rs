//! The table of functions that SQLite hands to an extension. It only ever grows at its end.

use crate::types::*;

/// `[_name; 3]` passes over three entries that nothing calls, of which `name` is the first.
macro_rules! routines {
    ($([$gap:ident; $length:literal] $(fn $name:ident $arguments:tt $(-> $result:ident)?;)+)*) => {
        #[repr(C)]
        pub struct sqlite3_api_routines {$(
            $gap: [Bytes; $length],
            $(pub $name: Option<unsafe extern "C" fn $arguments $(-> $result)?>,)+
        )*}

        #[cfg(test)]
        pub(crate) fn claims() -> Vec<String> {
            vec![$($(field_claim!(sqlite3_api_routines, $name, fn $arguments $(-> $result)?),)+)*]
        }
    };
}

routines! {
    [_aggregate_context; 3]
    fn bind_double(Statement, c_int, f64) -> c_int;
    fn bind_int(Statement, c_int, c_int) -> c_int;
    fn bind_int64(Statement, c_int, i64) -> c_int;
    fn bind_null(Statement, c_int) -> c_int;
    [_bind_parameter_count; 3]
    fn bind_text(Statement, c_int, Text, c_int, Destructor) -> c_int;
    [_bind_text16; 9]
    fn column_bytes(Statement, c_int) -> c_int;
    [_column_bytes16; 8]
    fn column_int64(Statement, c_int) -> i64;
    [_column_name; 6]
    fn column_text(Statement, c_int) -> Utf8;
    [_column_text16; 2]
    fn column_value(Statement, c_int) -> Value;
    [_commit_hook; 10]
    fn declare_vtab(Db, Text) -> c_int;
    [_enable_shared_cache; 2]
    fn errmsg(Db) -> Text;
    [_errmsg16; 2]
    fn expired(Statement) -> c_int;
    fn finalize(Statement) -> c_int;
    fn free(Data);
    [_free_table; 1]
    fn get_autocommit(Db) -> c_int;
    fn get_auxdata(Context, c_int) -> Data;
    [_get_table; 3]
    fn last_insert_rowid(Db) -> i64;
    [_libversion; 1]
    fn libversion_number() -> c_int;
    [_malloc; 1]
    fn mprintf(Text, ...) -> OwnedText;
    [_open; 7]
    fn reset(Statement) -> c_int;
    fn result_blob(Context, Bytes, c_int, Destructor);
    fn result_double(Context, f64);
    fn result_error(Context, Text, c_int);
    [_result_error16; 1]
    fn result_int(Context, c_int);
    fn result_int64(Context, i64);
    fn result_null(Context);
    fn result_text(Context, Text, c_int, Destructor);
    [_result_text16; 6]
    fn set_auxdata(Context, c_int, Data, Destructor);
    [_xsnprintf; 1]
    fn step(Statement) -> c_int;
    fn table_column_metadata(Db, Text, Text, Text, TextOut, TextOut, IntOut, IntOut, IntOut) -> c_int;
    [_thread_cleanup; 5]
    fn user_data(Context) -> Data;
    fn value_blob(Value) -> Bytes;
    fn value_bytes(Value) -> c_int;
    [_value_bytes16; 1]
    fn value_double(Value) -> f64;
    fn value_int(Value) -> c_int;
    fn value_int64(Value) -> i64;
    [_value_numeric_type; 1]
    fn value_text(Value) -> Utf8;
    [_value_text16; 3]
    fn value_type(Value) -> c_int;
    [_vmprintf; 1]
    fn overload_function(Db, Text, c_int) -> c_int;
    fn prepare_v2(Db, Text, c_int, StatementOut, TextOut) -> c_int;
    [_prepare16_v2; 2]
    fn create_module_v2(Db, Text, Module, Data, Destructor) -> c_int;
    [_bind_zeroblob; 6]
    fn create_collation_v2(Db, Text, c_int, Data, Comparison, Destructor) -> c_int;
    fn file_control(Db, Text, c_int, Data) -> c_int;
    [_memory_highwater; 18]
    fn result_error_code(Context, c_int);
    [_test_control; 2]
    fn context_db_handle(Context) -> Db;
    [_extended_result_codes; 2]
    fn next_stmt(Db, Statement) -> Statement;
    fn sql(Statement) -> Text;
    [_status; 8]
    fn create_function_v2(Db, Text, c_int, c_int, Data, Function, Function, Final, Destructor) -> c_int;
    [_db_config; 3]
    fn extended_errcode(Db) -> c_int;
    fn log(c_int, Text, ...);
    [_soft_heap_limit64; 2]
    fn stmt_status(Statement, c_int, c_int) -> c_int;
    [_strnicmp; 6]
    fn vtab_config(Db, c_int, ...) -> c_int;
    fn vtab_on_conflict(Db) -> c_int;
    [_close_v2; 1]
    fn db_filename(Db, Text) -> Text;
    fn db_readonly(Db, Text) -> c_int;
    [_db_release_memory; 1]
    fn errstr(c_int) -> Text;
    fn stmt_busy(Statement) -> c_int;
    fn stmt_readonly(Statement) -> c_int;
    [_stricmp; 6]
    fn auto_extension(EntryPoint) -> c_int;
    fn bind_blob64(Statement, c_int, Bytes, u64, Destructor) -> c_int;
    fn bind_text64(Statement, c_int, Text, u64, Destructor, u8) -> c_int;
    [_cancel_auto_extension; 6]
    fn result_blob64(Context, Bytes, u64, Destructor);
    fn result_text64(Context, Text, u64, Destructor, u8);
    [_strglob; 5]
    fn value_subtype(Value) -> c_uint;
    fn result_subtype(Context, c_uint);
    [_status64; 6]
    fn set_last_insert_rowid(Db, i64);
    fn prepare_v3(Db, Text, c_int, c_uint, StatementOut, TextOut) -> c_int;
    [_prepare16_v3; 1]
    fn bind_pointer(Statement, c_int, Data, Text, Destructor) -> c_int;
    fn result_pointer(Context, Data, Text, Destructor);
    fn value_pointer(Value, Text) -> Data;
    [_vtab_nochange; 2]
    fn vtab_collation(Plan, c_int) -> Text;
    [_keyword_count; 27]
    fn txn_state(Db, Text) -> c_int;
    fn changes64(Db) -> i64;
    [_total_changes64; 4]
    fn vtab_distinct(Plan) -> c_int;
    fn vtab_in(Plan, c_int, c_int) -> c_int;
    fn vtab_in_first(Value, Values) -> c_int;
    fn vtab_in_next(Value, Values) -> c_int;
    [_deserialize; 2]
    fn db_name(Db, c_int) -> Text;
}
