//! What a process uses. Its memory is its own: not mapped files, nor PostgreSQL's shared buffers.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

pub fn megabytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("the process runs");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let kilobytes = line.and_then(|line| line.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kilobytes.expect("Linux reports RssAnon") * 1024.0 / 1e6
}

/// Unlike the clock's time, this does not count waiting for the disk or for a core.
pub fn processor_seconds(pid: u32) -> f64 {
    let statistics = std::fs::read_to_string(format!("/proc/{pid}/schedstat"));
    let nanoseconds = statistics.ok().and_then(|text| text.split(' ').next()?.parse::<f64>().ok());
    nanoseconds.expect("Linux reports a process's time") / 1e9
}

/// Does some work, and tells by how much it raised a process's memory at the most.
pub fn extra_megabytes<T>(pid: u32, work: impl FnOnce() -> T) -> (T, f64) {
    // Memory that an earlier engine freed would otherwise be reused unseen.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free pages to the system.
    unsafe {
        libc::malloc_trim(0);
    }
    let before = megabytes(pid);
    let (working, done) = channel::<()>();
    let watcher = std::thread::spawn(move || {
        let mut peak = before;
        while done.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(megabytes(pid));
        }
        peak
    });
    let result = work();
    drop(working);
    (result, watcher.join().unwrap() - before)
}
