//! `inlay snapshot status`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use humantime::format_duration;
use serde_json::{Value as Json, json};

use super::serving::Serving;
use super::{Report, duration};

/// Tells which build a file is, and how old
#[derive(clap::Args)]
pub struct Options {
    /// The file that is served
    file: PathBuf,
    /// Fails if the source was read longer ago than this, such as 3h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_age: Option<Duration>,
}

pub fn run(options: &Options) -> Result<Report> {
    let serving = Serving::at(&options.file)?;
    let file = serving.open()?;
    let age = jiff::Timestamp::now().duration_since(file.build.created.parse()?);
    let age = Duration::try_from(age).unwrap_or_default();
    let exceeded = options.max_age.filter(|&most| age > most);
    let previous = serving.previous().inspect_err(|error| eprintln!("inlay: {error:#}")).ok();
    let facts: [(&str, Json); _] = [
        ("index", json!(file.index)),
        ("build", json!(file.build.build)),
        ("channel", json!(file.build.channel)),
        ("created", json!(file.build.created)),
        ("age_seconds", json!(age.as_secs())),
        ("stale", json!(exceeded.is_some())),
        ("watermark", json!(file.build.watermark)),
        ("rows", json!(file.counts()?[0])),
        ("suppressed", json!(serving.suppressed()?.0.len())),
        ("previous", json!(previous.flatten().map(|previous| previous.build.build))),
        ("rolled_back", json!(serving.rolled_back()?)),
    ];
    if let Some(most) = exceeded {
        let (age, most) =
            (format_duration(Duration::from_secs(age.as_secs())), format_duration(most));
        eprintln!(
            "inlay: the snapshot is stale: {age} old, over {most}; check that builds and pulls run"
        );
    }
    let line = |(name, fact): &(&str, Json)| {
        format!("{name:12}{}", fact.as_str().map_or(fact.to_string(), Into::into))
    };
    let lines: Vec<String> = facts.iter().filter(|(_, fact)| !fact.is_null()).map(line).collect();
    Ok(Report {
        text: lines.join("\n"),
        json: Json::from_iter(facts),
        is_success: exceeded.is_none(),
    })
}
