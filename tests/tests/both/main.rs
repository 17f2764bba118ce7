//! Cases that hold on SQLite and PostgreSQL alike, through SQL.

mod backfill;
mod command;
mod completing;
mod defaults;
mod defining;
mod docs;
mod filtering;
mod functions;
mod fusion;
mod generations;
mod harness;
mod highlighting;
mod histories;
mod joined;
mod language;
mod limits;
mod manual;
mod operating;
mod reads;
mod searching;
mod support;
mod text;
mod triggers;
mod vectors;
mod workers;
mod writes;
