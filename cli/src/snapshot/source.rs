//! One consistent state of an index in a database, read page by page.

use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use inlay_core::snapshot::{Description, Progress};
use serde_json::json;

use crate::database::{Address, Connection, ErrorKind};
use crate::log::{LOG_INTERVAL, log};

const TEMPLATE: &str = "{wide_bar} {human_pos}/{human_len} rows, {eta} left";
const POSITION: &str = "SELECT CASE WHEN pg_catalog.pg_is_in_recovery() \
    THEN pg_catalog.pg_last_wal_replay_lsn() ELSE pg_catalog.pg_current_wal_insert_lsn() END";

/// Holds its transaction until it is dropped.
pub struct Source<'a> {
    connection: Box<dyn Connection>,
    index: &'a str,
    columns: Option<&'a [String]>,
    pub description: Description,
    pub watermark: String,
}

impl<'a> Source<'a> {
    pub fn open(
        address: &Address,
        index: &'a str,
        columns: Option<&'a [String]>,
        sentinel: Option<&str>,
    ) -> Result<Self> {
        let connection = address.connect()?;
        let position = match address {
            Address::Sqlite(_) => connection.rows("BEGIN", &[]).map(|_| None)?,
            Address::Postgres(_) => {
                connection.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
                Some(connection.text(POSITION, &[])?)
            }
        };
        let description = describe(&*connection, index, columns, sentinel)?;
        let watermark = position.unwrap_or_else(|| description.state.clone());
        Ok(Self { connection, index, columns, description, watermark })
    }

    /// Sends every page, or stops when no one takes them.
    pub fn send_pages(self, rows: u64, pause: Duration, pages: &SyncSender<Vec<u8>>) -> Result<()> {
        let bar = ProgressBar::new(self.description.rows)
            .with_style(ProgressStyle::with_template(TEMPLATE)?);
        let (mut after, mut last_logged) = (None, Instant::now());
        loop {
            let options =
                json!({"columns": self.columns, "after": after, "rows": rows}).to_string();
            let page = match self.connection.bytes("SELECT inlay_export($1, $2)", &[Some(self.index), Some(&options)]) {
                Err(error) if error.kind == ErrorKind::Transient => Err(error).context(
                    "the source stopped answering; build again, and on a standby set hot_standby_feedback = on",
                )?,
                page => page?,
            };
            let progress = Progress::of(&page)?;
            bar.inc(progress.rows);
            if pages.send(page).is_err() || progress.next.is_none() {
                bar.finish_and_clear();
                return Ok(());
            }
            if bar.is_hidden() && last_logged.elapsed() > LOG_INTERVAL {
                let (read, all) = (HumanCount(bar.position()), HumanCount(self.description.rows));
                log(&format!("read {read} of {all} rows"));
                last_logged = Instant::now();
            }
            after = progress.next;
            std::thread::sleep(pause);
        }
    }
}

pub fn describe(
    connection: &dyn Connection,
    index: &str,
    columns: Option<&[String]>,
    sentinel: Option<&str>,
) -> Result<Description> {
    let options = json!({"columns": columns, "sentinel": sentinel}).to_string();
    let json = connection.text("SELECT inlay_describe($1, $2)", &[Some(index), Some(&options)])?;
    Ok(Description::from_json(&json)?)
}
