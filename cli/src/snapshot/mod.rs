//! `inlay snapshot`: builds go from a database to a store, and from there to the machines that serve.

mod build;
mod channel;
mod fetch;
mod file;
mod files;
mod manifest;
mod pull;
mod serving;
mod source;
mod status;
mod suppress;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value as Json, json};

use self::serving::Serving;

#[derive(clap::Subcommand)]
pub enum Command {
    Build(build::Options),
    Pull(pull::Options),
    Status(status::Options),
    /// Goes back to the build that was served before, and keeps pulls from undoing that
    Rollback {
        /// The file that is served
        file: PathBuf,
    },
    Suppress(suppress::Options),
}

/// What a command has done, for people and for programs.
struct Report {
    text: String,
    json: Json,
    is_success: bool,
}

impl Report {
    fn new(text: String, json: Json) -> Self {
        Self { text, json, is_success: true }
    }

    fn print(&self, json: bool) {
        let text = if json { &self.json.to_string() } else { &self.text };
        if !text.is_empty() {
            println!("{text}");
        }
    }
}

pub fn run(command: &Command, json: bool) -> Result<ExitCode> {
    let report = match command {
        Command::Build(options) => build::run(options)?,
        Command::Pull(options) => match options.watch {
            Some(interval) => return pull::watch(options, interval, json),
            None => pull::once(options)?,
        },
        Command::Status(options) => status::run(options)?,
        Command::Rollback { file } => {
            let (from, to) = Serving::at(file)?.roll_back()?;
            let text = format!(
                "serving {to}; {} is rolled back",
                from.as_deref().unwrap_or("an unreadable file")
            );
            Report::new(text, json!({"build": to, "rolled_back": from}))
        }
        Command::Suppress(options) => suppress::run(options)?,
    };
    report.print(json);
    Ok(if report.is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A time such as `3h` or `20ms`; a bare number is seconds.
fn duration(text: &str) -> Result<std::time::Duration> {
    Ok(match text.trim().parse() {
        Ok(seconds) => std::time::Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}
