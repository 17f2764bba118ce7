//! The log on standard error.

use std::time::Duration;

/// How often the log tells what a bar would show.
pub const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub fn log(message: &str) {
    eprintln!("{:.0} {message}", jiff::Timestamp::now());
}
