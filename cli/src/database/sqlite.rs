use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, params_from_iter};

use super::{Connection, Error, ErrorKind, Row};

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens a file that exists: a mistyped name must not leave an empty database behind.
pub fn open(path: &Path) -> Result<rusqlite::Connection, Error> {
    inlay_sqlite_linked::load_into_every_connection();
    let open = || {
        let connection =
            rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        match connection.query_row("PRAGMA schema_version", [], |_| Ok(())) {
            Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => Err(error),
            _ => Ok(connection),
        }
    };
    open().map_err(|error| {
        // A connection string of keywords is taken for a path, and may hold a password.
        let name = Some(path.to_string_lossy())
            .filter(|name| !name.contains("password=") && !name.contains("://"));
        let cause =
            error.sqlite_error().map(|error| rusqlite::ffi::code_to_str(error.extended_code));
        let (name, cause) = (name.unwrap_or("DB".into()), cause.unwrap_or_default());
        let message =
            format!("{name}: {cause}; give a SQLite file that exists, or a postgres:// address");
        Error { message, kind: ErrorKind::Other }
    })
}

impl Connection for rusqlite::Connection {
    fn rows(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<Row>, Error> {
        let mut statement = self.prepare(sql)?;
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(parameters), |row| {
            (0..columns).map(|column| row.get_ref(column).map(text)).collect()
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn bytes(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<u8>, Error> {
        Ok(self.query_row(sql, params_from_iter(parameters), |row| row.get(0))?)
    }
}

fn text(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            String::from_utf8_lossy(bytes).into_owned()
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        Self {
            message: error.to_string(),
            kind: if is_busy { ErrorKind::Transient } else { ErrorKind::Other },
        }
    }
}
