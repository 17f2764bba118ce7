//! `inlay work`: calls `inlay_work` until nothing is left.

mod progress;
mod worker;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;

use self::progress::Progress;
use self::worker::Worker;
use crate::database::Address;
use crate::stop;

/// Does the backfill, queued changes and merging that indexes have waiting
#[derive(clap::Args)]
pub struct Options {
    /// A SQLite file, or a postgres:// address. PG* variables fill in what it leaves out
    db: Address,
    /// The index [default: all, in turn]
    index: Option<String>,
    /// Connections that share the work, on PostgreSQL
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Goes on to wait for more work, until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// Rows in each step, and so in each transaction [default: inlay_work's]
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
}

pub fn run(options: &Options, json: bool) -> Result<ExitCode> {
    stop::listen()?;
    let progress = Progress::new();
    let jobs = match options.db {
        Address::Sqlite(_) if options.jobs.get() > 1 => {
            progress.log("SQLite takes one writer at a time, so one job runs");
            1
        }
        _ => options.jobs.get(),
    };
    // A first connection that fails is a wrong address, and is not tried again.
    let workers =
        (0..jobs).map(|_| Worker::connect(options, &progress)).collect::<Result<Vec<_>>>()?;
    let outcome = std::thread::scope(|scope| {
        let threads: Vec<_> =
            workers.into_iter().map(|worker| scope.spawn(|| worker.run())).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a worker does not panic"))
    });
    let report = progress.finish();
    outcome?;
    if json {
        println!("{}", serde_json::json!({"indexes": report}));
    }
    Ok(if report.values().any(|index| index.error.is_some()) {
        ExitCode::FAILURE
    } else if stop::is_requested() && !options.follow {
        stop::INTERRUPTED.into()
    } else {
        ExitCode::SUCCESS
    })
}
