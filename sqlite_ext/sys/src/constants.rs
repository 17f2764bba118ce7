//! SQLite's constants, which are unsigned because sqlite-loadable expects that.

macro_rules! constants {
    ($($name:ident = $value:literal;)*) => {
        $(pub const $name: u32 = $value;)*

        #[cfg(test)]
        pub(crate) fn claims() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name)),*]
        }
    };
}

constants! {
    SQLITE_OK = 0;
    SQLITE_ERROR = 1;
    SQLITE_LOCKED = 6;
    SQLITE_NOMEM = 7;
    SQLITE_INTERRUPT = 9;
    SQLITE_TOOBIG = 18;
    SQLITE_CONSTRAINT = 19;
    SQLITE_MISMATCH = 20;
    SQLITE_AUTH = 23;
    SQLITE_WARNING = 28;
    SQLITE_ROW = 100;
    SQLITE_DONE = 101;

    SQLITE_INTEGER = 1;
    SQLITE_FLOAT = 2;
    SQLITE_TEXT = 3;
    SQLITE_BLOB = 4;
    SQLITE_NULL = 5;

    SQLITE_UTF8 = 1;
    SQLITE_UTF16LE = 2;
    SQLITE_UTF16BE = 3;
    SQLITE_UTF16 = 4;

    SQLITE_DETERMINISTIC = 0x800;
    SQLITE_DIRECTONLY = 0x80000;
    SQLITE_SUBTYPE = 0x100000;
    SQLITE_INNOCUOUS = 0x200000;

    SQLITE_INDEX_CONSTRAINT_EQ = 2;
    SQLITE_INDEX_CONSTRAINT_GT = 4;
    SQLITE_INDEX_CONSTRAINT_LE = 8;
    SQLITE_INDEX_CONSTRAINT_LT = 16;
    SQLITE_INDEX_CONSTRAINT_GE = 32;
    SQLITE_INDEX_CONSTRAINT_MATCH = 64;
    SQLITE_INDEX_CONSTRAINT_LIKE = 65;
    SQLITE_INDEX_CONSTRAINT_GLOB = 66;
    SQLITE_INDEX_CONSTRAINT_ISNOTNULL = 70;
    SQLITE_INDEX_CONSTRAINT_ISNULL = 71;
    SQLITE_INDEX_CONSTRAINT_LIMIT = 73;
    SQLITE_INDEX_CONSTRAINT_OFFSET = 74;

    SQLITE_FAIL = 3;
    SQLITE_REPLACE = 5;
    SQLITE_VTAB_INNOCUOUS = 2;

    SQLITE_FCNTL_HAS_MOVED = 20;
    SQLITE_FCNTL_DATA_VERSION = 35;
    SQLITE_PREPARE_PERSISTENT = 1;
    SQLITE_STMTSTATUS_REPREPARE = 5;
    SQLITE_TXN_READ = 1;
    SQLITE_TXN_WRITE = 2;
}
