//! A request to stop, by Ctrl-C or SIGTERM.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

/// The exit status of a command that was stopped before it was done, as shells report it.
pub const INTERRUPTED: u8 = 130;
/// How long the work in hand may take to end. The host rolls back whatever is cut short.
const GRACE: Duration = Duration::from_secs(5);

static IS_REQUESTED: Mutex<bool> = Mutex::new(false);
static REQUEST: Condvar = Condvar::new();

pub fn listen() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        *IS_REQUESTED.lock().unwrap_or_else(PoisonError::into_inner) = true;
        REQUEST.notify_all();
        std::thread::sleep(GRACE);
        eprintln!("inlay: the step in hand did not end, and is rolled back");
        std::process::exit(INTERRUPTED.into());
    })?)
}

pub fn is_requested() -> bool {
    *IS_REQUESTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sleeps until the time is up or a stop is requested.
pub fn sleep(time: Duration) {
    let is_requested = IS_REQUESTED.lock().unwrap_or_else(PoisonError::into_inner);
    drop(REQUEST.wait_timeout_while(is_requested, time, |is_requested| !*is_requested));
}
