//! Cases that hold on SQLite and PostgreSQL alike, through SQL.

mod harness;
mod histories;
