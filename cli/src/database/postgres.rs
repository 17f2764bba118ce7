use libpq::result::ErrorField;
use libpq::{Format, Status};

use super::{Connection, Error, ErrorKind, Row};

const INSUFFICIENT_PRIVILEGE: &str = "42501";
const UNDEFINED_FUNCTION: &str = "42883";
/// Lost connections, conflicts with other transactions, lock time-outs, and shutdowns.
const TRANSIENT_STATES: [&str; 4] = ["08", "40", "55P03", "57P0"];

pub fn connect(address: &str) -> Result<libpq::Connection, Error> {
    let failed = |error: libpq::errors::Error| Error {
        message: error.to_string(),
        kind: ErrorKind::Transient,
    };
    let parameters =
        [("dbname", address), ("fallback_application_name", "inlay"), ("client_encoding", "UTF8")];
    libpq::Connection::with_params(&parameters.into(), true).map_err(failed)
}

impl Connection for libpq::Connection {
    fn rows(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<Row>, Error> {
        let result = execute(self, sql, parameters, Format::Text)?;
        let text =
            |row, column| String::from_utf8_lossy(result.value(row, column).unwrap_or_default());
        let row =
            |row| (0..result.nfields()).map(|column| text(row, column).into_owned()).collect();
        Ok((0..result.ntuples()).map(row).collect())
    }

    fn bytes(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<u8>, Error> {
        Ok(execute(self, sql, parameters, Format::Binary)?.value(0, 0).unwrap_or_default().to_vec())
    }
}

fn execute(
    connection: &libpq::Connection,
    sql: &str,
    parameters: &[Option<&str>],
    format: Format,
) -> Result<libpq::PQResult, Error> {
    // libpq reads a parameter in text form up to a NUL.
    let texts: Vec<_> =
        parameters.iter().map(|text| text.map(|text| format!("{text}\0"))).collect();
    let values: Vec<_> = texts.iter().map(|text| text.as_deref().map(str::as_bytes)).collect();
    let result = connection.exec_params(sql, &[], &values, &[], format);
    if !matches!(result.status(), Status::TuplesOk | Status::CommandOk) {
        return Err(error(connection, &result));
    }
    Ok(result)
}

fn error(connection: &libpq::Connection, result: &libpq::PQResult) -> Error {
    let field = |field| result.error_field(field).ok().flatten();
    let message =
        field(ErrorField::MessagePrimary).or(connection.error_message()).unwrap_or_default();
    let state = field(ErrorField::Sqlstate);
    let remedy = if state == Some(UNDEFINED_FUNCTION) {
        "; run CREATE EXTENSION inlay in this database, and have its schema on the search_path"
    } else {
        ""
    };
    // An error with no state is libpq's own, about the connection.
    let is_transient =
        state.is_none_or(|state| TRANSIENT_STATES.iter().any(|start| state.starts_with(start)));
    let kind = match state {
        _ if is_transient => ErrorKind::Transient,
        Some(INSUFFICIENT_PRIVILEGE) => ErrorKind::Denied,
        _ => ErrorKind::Other,
    };
    Error { message: format!("{message}{remedy}"), kind }
}
