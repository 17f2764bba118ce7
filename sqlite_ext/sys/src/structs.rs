//! SQLite's handles, and the structures of a virtual table.

use crate::types::*;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

handles! { sqlite3 sqlite3_context sqlite3_stmt sqlite3_value }

/// Each structure has its fields of data, and then its methods.
macro_rules! structs {
    ($($name:ident {
        $($field:ident: $type:ident),*;
        $(fn $method:ident $arguments:tt -> $result:ident;)*
    })*) => {
        $(
            #[repr(C)]
            #[derive(Debug, Clone, Copy)]
            pub struct $name {
                $(pub $field: $type,)*
                $(pub $method: Option<unsafe extern "C" fn $arguments -> $result>,)*
            }
        )*

        #[cfg(test)]
        pub(crate) fn claims() -> Vec<String> {
            vec![$(
                size_claim!($name),
                $(field_claim!($name, $field, $type),)*
                $(field_claim!($name, $method, fn $arguments -> $result),)*
            )*]
        }
    };
}

structs! {
    sqlite3_vtab { pModule: Module, nRef: c_int, zErrMsg: OwnedText; }
    sqlite3_vtab_cursor { pVtab: Table; }
    sqlite3_index_constraint { iColumn: c_int, op: u8, usable: u8, iTermOffset: c_int; }
    sqlite3_index_orderby { iColumn: c_int, desc: u8; }
    sqlite3_index_constraint_usage { argvIndex: c_int, omit: u8; }

    sqlite3_index_info {
        nConstraint: c_int,
        aConstraint: Constraints,
        nOrderBy: c_int,
        aOrderBy: Orders,
        aConstraintUsage: Usages,
        idxNum: c_int,
        idxStr: OwnedText,
        needToFreeIdxStr: c_int,
        orderByConsumed: c_int,
        estimatedCost: f64,
        estimatedRows: i64,
        idxFlags: c_int,
        colUsed: u64;
    }

    // Version 3. SQLite reads no later method of a module that says so in `iVersion`.
    sqlite3_module {
        iVersion: c_int;
        fn xCreate(Db, Data, c_int, Texts, TableOut, OwnedTextOut) -> c_int;
        fn xConnect(Db, Data, c_int, Texts, TableOut, OwnedTextOut) -> c_int;
        fn xBestIndex(Table, Plan) -> c_int;
        fn xDisconnect(Table) -> c_int;
        fn xDestroy(Table) -> c_int;
        fn xOpen(Table, CursorOut) -> c_int;
        fn xClose(Cursor) -> c_int;
        fn xFilter(Cursor, c_int, Text, c_int, Values) -> c_int;
        fn xNext(Cursor) -> c_int;
        fn xEof(Cursor) -> c_int;
        fn xColumn(Cursor, Context, c_int) -> c_int;
        fn xRowid(Cursor, RowidOut) -> c_int;
        fn xUpdate(Table, c_int, Values, RowidOut) -> c_int;
        fn xBegin(Table) -> c_int;
        fn xSync(Table) -> c_int;
        fn xCommit(Table) -> c_int;
        fn xRollback(Table) -> c_int;
        fn xFindFunction(Table, c_int, Text, FunctionOut, DataOut) -> c_int;
        fn xRename(Table, Text) -> c_int;
        fn xSavepoint(Table, c_int) -> c_int;
        fn xRelease(Table, c_int) -> c_int;
        fn xRollbackTo(Table, c_int) -> c_int;
        fn xShadowName(Text) -> c_int;
    }
}

// The names by which sqlite-loadable knows the structures that C declares within another.
pub type sqlite3_index_info_sqlite3_index_constraint = sqlite3_index_constraint;
pub type sqlite3_index_info_sqlite3_index_constraint_usage = sqlite3_index_constraint_usage;
pub type sqlite3_index_info_sqlite3_index_orderby = sqlite3_index_orderby;
