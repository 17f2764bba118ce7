//! What the workers have done: a bar on a terminal, and a log on standard error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::log::{LOG_INTERVAL, log};

const TEMPLATE: &str = "{msg} {wide_bar} {human_pos}/{human_len} rows, {per_sec:0}, {eta} left";

#[derive(Default, Serialize)]
pub struct IndexReport {
    pub steps: u64,
    pub left: u64,
    pub error: Option<String>,
}

pub struct Progress {
    bar: ProgressBar,
    state: Mutex<State>,
}

struct State {
    indexes: BTreeMap<String, IndexReport>,
    skipped: BTreeSet<String>,
    last_logged: Instant,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let state = State {
            indexes: BTreeMap::new(),
            skipped: BTreeSet::new(),
            last_logged: Instant::now(),
        };
        Self { bar: ProgressBar::new(0).with_style(style), state: state.into() }
    }

    pub fn log(&self, message: &str) {
        self.bar.suspend(|| log(message));
    }

    pub fn has_begun(&self) -> bool {
        !self.state().indexes.is_empty()
    }

    /// Records a step, and tells whether less is left than before it.
    pub fn note(&self, index: &str, left: u64) -> bool {
        let state = &mut *self.state();
        let report = state.indexes.entry(index.to_owned()).or_default();
        let (before, had_failed) =
            (std::mem::replace(&mut report.left, left), report.error.take().is_some());
        report.steps += 1;
        if before == 0 && left > 1 {
            self.log(&format!("{index}: {} rows to go", HumanCount(left)));
        } else if left == 0 && (before > 0 || had_failed || report.steps == 1) {
            self.log(&format!("{index}: up to date"));
        }
        if before > 0 || left > 0 {
            self.show(state, index, before.saturating_sub(left));
        }
        left < before
    }

    fn show(&self, state: &mut State, index: &str, gained: u64) {
        let (bar, left) = (&self.bar, state.indexes.values().map(|index| index.left).sum::<u64>());
        if bar.length() == Some(bar.position()) {
            bar.reset();
        }
        bar.set_length((bar.position() + gained + left).max(1));
        bar.set_message(index.to_owned());
        bar.inc(gained);
        if bar.is_hidden() && left > 0 && state.last_logged.elapsed() > LOG_INTERVAL {
            state.last_logged = Instant::now();
            let (rate, time) = (bar.per_sec(), HumanDuration(bar.eta()));
            self.log(&match left {
                1 => format!(
                    "{index}: merging, or waiting for open transactions on its table to end"
                ),
                _ => format!("{} rows to go, at {rate:.0} a second: {time}", HumanCount(left)),
            });
        }
    }

    /// Records an error, and logs it unless the index's last step had the same.
    pub fn fail(&self, index: &str, error: &anyhow::Error) {
        let (mut state, message) = (self.state(), format!("{error:#}"));
        let report = state.indexes.entry(index.to_owned()).or_default();
        if report.error.replace(message.clone()).as_ref() != Some(&message) {
            self.log(&format!("{index}: {message}"));
        }
    }

    /// Logs, once, that an index is another role's to look after.
    pub fn skip(&self, index: &str, error: &anyhow::Error) {
        if self.state().skipped.insert(index.to_owned()) {
            self.log(&format!("{index}: skipped: {error:#}"));
        }
    }

    pub fn finish(&self) -> BTreeMap<String, IndexReport> {
        self.bar.finish_and_clear();
        std::mem::take(&mut self.state().indexes)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
