//! `inlay snapshot suppress`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use inlay_core::snapshot::Suppressed;
use serde_json::json;

use super::Report;
use super::serving::Serving;
use crate::log::log;

/// Takes rows out of every answer, in this build and in all that follow
#[derive(clap::Args)]
pub struct Options {
    /// The file that is served
    file: PathBuf,
    /// An integer or a text, or a JSON array for a composite key
    #[arg(value_name = "KEY", required_unless_present = "list", allow_negative_numbers = true)]
    keys: Vec<String>,
    /// Brings the rows back
    #[arg(long)]
    undo: bool,
    /// Lists the suppressed keys
    #[arg(long, conflicts_with_all = ["keys", "undo"])]
    list: bool,
}

pub fn run(options: &Options) -> Result<Report> {
    let serving = Serving::at(&options.file)?;
    serving.open()?;
    if options.list {
        let list = serving.suppressed()?;
        let text = Vec::from_iter(list.0.iter().cloned()).join("\n");
        return Ok(Report::new(text, json!({"suppressed": list})));
    }
    let _lock = serving.lock()?;
    let (file, mut list, mut unknown) = (serving.open()?, serving.suppressed()?, Vec::new());
    let before = file.describe("")?;
    let keys = options.keys.iter().map(|key| Suppressed::spelling(&before.definition.key, key));
    let (keys, listed) = (keys.collect::<Result<BTreeSet<_>, _>>()?, list.0.len());
    for key in keys {
        if options.undo {
            ensure!(
                list.0.remove(&key),
                "{key} is not suppressed, so nothing is undone; see --list"
            );
        } else if list.0.insert(key.clone()) && !file.has_row(&key)? {
            unknown.push(key);
        }
    }
    serving.set_suppressed(&list)?;
    let rows = file.counts()?[0].abs_diff(before.rows);
    if !unknown.is_empty() && rows < (list.0.len() - listed) as u64 {
        log(&format!(
            "this build has no row with the key {}; it is kept for later builds",
            unknown.join(", ")
        ));
    }
    let done = if options.undo { "brought back" } else { "taken out" };
    let text = format!("rows {done}: {rows}; keys suppressed in all: {}", list.0.len());
    Ok(Report::new(text, json!({"rows": rows, "suppressed": list})))
}
