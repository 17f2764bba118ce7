//! The `inlay` command. It only calls SQL: all that it does can be done from any other client.

mod database;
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
}

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::parse();
    let outcome = match command {
        Command::Work(options) => work::run(&options, json),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("inlay: {error:#}");
        if json {
            println!("{}", serde_json::json!({"error": format!("{error:#}")}));
        }
        ExitCode::FAILURE
    })
}
