//! A database connection.

use std::ffi::{CStr, c_int};
use std::iter::successors;
use std::ptr::{null, null_mut};

use inlay_core::{Error, Result};

use super::{OK, Prepared, Query, c_string, owned_string, sys};

#[derive(Debug, Clone, Copy)]
pub struct Connection(pub(super) *mut sys::sqlite3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    None,
    Read,
    Write,
}

impl Connection {
    /// Tells open connections apart.
    pub fn id(self) -> usize {
        self.0.addr()
    }

    /// A statement that is compiled at its first use, and kept.
    pub fn prepared(self, sql: impl Into<String>) -> Prepared {
        Prepared::new(self, sql.into())
    }

    /// Compiles a statement for one use.
    pub fn query(self, sql: &str) -> Result<Query> {
        self.prepared(sql).query(&[])
    }

    pub fn execute(self, sql: &str) -> Result<()> {
        self.prepared(sql).run(&[])
    }

    /// Runs a statement, and converts each of its rows.
    pub fn rows<T>(self, sql: &str, mut convert: impl FnMut(&Query) -> T) -> Result<Vec<T>> {
        let mut query = self.query(sql)?;
        let mut rows = Vec::new();
        while query.step()? {
            rows.push(convert(&query));
        }
        Ok(rows)
    }

    /// The connection's databases, in the order in which SQLite looks for a name.
    pub fn schemas(self) -> impl Iterator<Item = String> {
        // SAFETY: any number may be asked for, and the answer is null or a C string.
        let name = move |number| unsafe { owned_string(sqlite!(db_name(self.0, number))) };
        [1, 0].into_iter().chain(2..).map_while(name)
    }

    /// Whether the schema, as this connection last read it, has such a table. Takes no lock.
    pub fn knows_table(self, schema: &str, table: &str) -> bool {
        self.describe(schema, table, None).is_ok()
    }

    /// A column's declared type and its collation, from the same source.
    pub fn type_and_collation(
        self,
        schema: &str,
        table: &str,
        column: &str,
    ) -> Result<(String, String)> {
        self.describe(schema, table, Some(column))
    }

    fn describe(self, schema: &str, table: &str, column: Option<&str>) -> Result<(String, String)> {
        let (schema, table, column) = (c_string(schema), c_string(table), column.map(c_string));
        let (mut declared_type, mut collation) = (null(), null());
        // SAFETY: the names are C strings, and each output is null or writable.
        unsafe {
            self.check(sqlite!(table_column_metadata(
                self.0,
                schema.as_ptr(),
                table.as_ptr(),
                column.as_deref().map_or(null(), CStr::as_ptr),
                &raw mut declared_type,
                &raw mut collation,
                null_mut(),
                null_mut(),
                null_mut()
            )))?;
            let texts =
                [declared_type, collation].map(|text| owned_string(text).unwrap_or_default());
            Ok(texts.into())
        }
    }

    pub fn transaction(self, schema: &CStr) -> Transaction {
        // SAFETY: `schema` is a C string.
        match unsafe { sqlite!(txn_state(self.0, schema.as_ptr())) } as u32 {
            sys::SQLITE_TXN_READ => Transaction::Read,
            sys::SQLITE_TXN_WRITE => Transaction::Write,
            _ => Transaction::None,
        }
    }

    /// A number that changes with every commit to the database, by any connection. It is current
    /// only inside a transaction.
    pub fn data_version(self, schema: &CStr) -> Option<u32> {
        let mut version = 0u32;
        let operation = sys::SQLITE_FCNTL_DATA_VERSION as c_int;
        // SAFETY: this operation writes one unsigned integer.
        let code = unsafe {
            sqlite!(file_control(self.0, schema.as_ptr(), operation, (&raw mut version).cast()))
        };
        (code == OK).then_some(version)
    }

    /// Whether the database's name no longer leads to the file that is open.
    pub fn has_moved(self, schema: &CStr) -> bool {
        let (mut has_moved, operation): (c_int, _) = (0, sys::SQLITE_FCNTL_HAS_MOVED as c_int);
        // SAFETY: this operation writes one integer, or nothing.
        unsafe {
            sqlite!(file_control(self.0, schema.as_ptr(), operation, (&raw mut has_moved).cast()))
        };
        has_moved != 0
    }

    /// A database's absolute path; `None` for one in memory.
    pub fn path(self, schema: &CStr) -> Option<String> {
        // SAFETY: `schema` is a C string, and the answer is null or one too.
        unsafe { owned_string(sqlite!(db_filename(self.0, schema.as_ptr()))) }
            .filter(|path| !path.is_empty())
    }

    pub fn is_read_only(self, schema: &CStr) -> bool {
        // SAFETY: `schema` is a C string.
        unsafe { sqlite!(db_readonly(self.0, schema.as_ptr())) != 0 }
    }

    pub fn is_autocommit(self) -> bool {
        // SAFETY: needs only the connection.
        unsafe { sqlite!(get_autocommit(self.0)) != 0 }
    }

    /// Whether a statement that writes has started and not finished.
    pub fn is_mid_write(self) -> bool {
        // SAFETY: the statement was just listed.
        self.running().any(|statement| unsafe { sqlite!(stmt_readonly(statement)) } == 0)
    }

    /// The text of each statement that has started and not finished.
    pub fn running_sql(self) -> Vec<String> {
        // SAFETY: the statement was just listed, and its text is null or a C string.
        let sql = |statement| unsafe { owned_string(sqlite!(sql(statement))) };
        self.running().filter_map(sql).collect()
    }

    /// The caller must finalize no statement while it iterates.
    fn running(self) -> impl Iterator<Item = *mut sys::sqlite3_stmt> {
        let next = move |statement: &*mut sys::sqlite3_stmt| {
            // SAFETY: `statement` is null or was just listed.
            let next = unsafe { sqlite!(next_stmt(self.0, *statement)) };
            (!next.is_null()).then_some(next)
        };
        // SAFETY: the statement was just listed.
        successors(next(&null_mut()), next).filter(|&s| unsafe { sqlite!(stmt_busy(s)) } != 0)
    }

    pub fn changes(self) -> i64 {
        // SAFETY: needs only the connection.
        unsafe { sqlite!(changes64(self.0)) }
    }

    /// Runs `body`, hiding its inserts from `last_insert_rowid()`.
    pub fn keeping_last_rowid<T>(self, body: impl FnOnce() -> T) -> T {
        // SAFETY: needs only the connection.
        let rowid = unsafe { sqlite!(last_insert_rowid(self.0)) };
        let result = body();
        // SAFETY: as above.
        unsafe { sqlite!(set_last_insert_rowid(self.0, rowid)) };
        result
    }

    /// Sends a warning to the application's `SQLITE_CONFIG_LOG` callback.
    pub fn warn(self, message: &str) {
        let message = c_string(message);
        // SAFETY: the format takes one C string.
        unsafe { sqlite!(log(sys::SQLITE_WARNING as c_int, c"%s".as_ptr(), message.as_ptr())) }
    }

    /// The error for the result code of the latest call, if it failed.
    pub(super) fn check(self, code: c_int) -> Result<()> {
        match code as u32 {
            sys::SQLITE_OK | sys::SQLITE_ROW | sys::SQLITE_DONE => Ok(()),
            sys::SQLITE_INTERRUPT => Err(Error::Interrupted),
            _ => {
                // SAFETY: both need only the connection, and the message is a C string.
                let (extended, message) = unsafe {
                    (sqlite!(extended_errcode(self.0)), owned_string(sqlite!(errmsg(self.0))))
                };
                let code = if extended & 0xFF == code { extended } else { code };
                Err(Error::Host { code, message: message.unwrap_or_default() })
            }
        }
    }
}
