//! What is particular to SQLite. The shell `sqlite3` must be the version of the library under test.

mod browsing;
mod conditions;
mod connections;
mod damage;
mod dumps;
mod faults;
mod fields;
mod keys;
mod manual;
mod migrations;
mod names;
mod other_programs;
mod ownership;
mod plans;
mod processes;
mod pulling;
mod redefinitions;
mod schema_changes;
mod serving;
mod serving_faults;
mod support;
mod writes;
