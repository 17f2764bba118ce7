//! A connection to either host.

mod postgres;
mod sqlite;

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// Has no `Debug` or `Display`, since an address may hold a password.
#[derive(Clone)]
pub enum Address {
    Sqlite(PathBuf),
    Postgres(String),
}

pub trait Connection: Send {
    /// Runs one statement, with `$1`, `$2`, … bound to texts.
    fn rows(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<Row>, Error>;

    /// The same for a statement that gives one value, which is bytes.
    fn bytes(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<u8>, Error>;

    /// The same for one that gives one value as text.
    fn text(&self, sql: &str, parameters: &[Option<&str>]) -> Result<String, Error> {
        Ok(self.rows(sql, parameters)?.concat().concat())
    }
}

/// Each value as text; NULL is empty.
pub type Row = Vec<String>;

#[derive(Debug)]
pub struct Error {
    message: String,
    pub kind: ErrorKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The same may succeed later, on a new connection.
    Transient,
    /// The role lacks a privilege.
    Denied,
    Other,
}

impl Address {
    pub fn connect(&self) -> Result<Box<dyn Connection>, Error> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(sqlite::open(path)?),
            Self::Postgres(address) => Box::new(postgres::connect(address)?),
        })
    }
}

impl FromStr for Address {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let is_postgres =
            ["postgres://", "postgresql://"].iter().any(|start| text.starts_with(start));
        Ok(if is_postgres { Self::Postgres(text.into()) } else { Self::Sqlite(text.into()) })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.message.trim_end())
    }
}

impl std::error::Error for Error {}
