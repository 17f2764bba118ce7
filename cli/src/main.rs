//! The `inlay` command: workers, and the making and serving of snapshots.

mod database;
mod log;
mod snapshot;
mod stop;
mod work;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Looks after Inlay's indexes in SQLite and PostgreSQL.
#[derive(Parser)]
#[command(name = "inlay", version)]
struct Arguments {
    /// Prints the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Work(work::Options),
    /// Publishes read-only copies of an index, and serves them from SQLite files
    #[command(subcommand)]
    Snapshot(snapshot::Command),
}

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::parse();
    let outcome = match command {
        Command::Work(options) => work::run(&options, json),
        Command::Snapshot(command) => snapshot::run(&command, json),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("inlay: {error:#}");
        if json {
            println!("{}", serde_json::json!({"error": format!("{error:#}")}));
        }
        ExitCode::FAILURE
    })
}
