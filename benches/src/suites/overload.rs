//! Searches beside PostgreSQL clients that update text as fast as they can. The writers are those of
//! the [soak](super::soak), without their pauses, so every answer can be checked.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inlay_tests::params;

use super::soak::Swapper;
use super::timed;
use crate::engines::Engine::{self, Postgres};
use crate::engines::{Ask, SqlStore};
use crate::report::Target::AtMost;
use crate::report::{Table, quantile};
use crate::workshop::Workshop;

/// A statement that Inlay has no part in. Its time shows how long a backend waits for a core.
const PROBE: &str = "SELECT id FROM docs WHERE id = $1::text::bigint";
const BETWEEN_SEARCHES: Duration = Duration::from_millis(2);
/// Reading the status costs about as much as a search.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);

pub fn run(shop: &Workshop) -> Result<Table> {
    let seconds = shop.options.load_seconds;
    let mut table = Table::new(format!("{seconds} s of updates, flat out"));
    for engine in shop.engines(|engine| engine == Engine::Postgres) {
        let mut usual_p99 = None;
        for &writers in &shop.options.writers {
            let store = shop.copy(engine, shop.rows(), "scratch")?;
            // The first pass fills the searcher's cache.
            for (query, _) in shop.cases()? {
                store.prepare(query, Ask::Top(10))?()?;
            }
            let load = Load::measure(shop, &store, writers)?;
            let p99 = quantile(&load.searches, 0.99);
            let figures = [
                ("commits a second", load.commits.len() as f64 / seconds as f64),
                ("commit p99, µs", quantile(&load.commits, 0.99)),
                ("longest commit, µs", quantile(&load.commits, 1.0)),
                ("most rows in the queue", load.most_pending as f64),
                ("most segments", load.most_segments as f64),
                ("search p50, µs", quantile(&load.searches, 0.5)),
                ("search p99, µs", p99),
                ("plain SELECT p50, µs", quantile(&load.probes, 0.5)),
                ("plain SELECT p99, µs", quantile(&load.probes, 0.99)),
            ];
            for (name, figure) in figures {
                table.row(&format!("writers: {writers}, {name}")).set(engine, figure);
            }
            if writers == 1 {
                usual_p99 = Some(p99);
            } else if let Some(usual) = usual_p99 {
                let row =
                    table.row(&format!("writers: {writers}, search p99 over that beside one"));
                row.set(engine, p99 / usual).aim(&[AtMost(Postgres, 10.0)]);
            }
        }
    }
    table.note(
        "Each commit updates two rows. One connection alternates a search with a SELECT by primary \
         key, 2 ms apart, and another reads `inlay_status` ten times a second.",
    );
    Ok(table)
}

/// What was seen under one number of writers. Times are in microseconds.
struct Load {
    commits: Vec<f64>,
    searches: Vec<f64>,
    probes: Vec<f64>,
    most_pending: i64,
    most_segments: i64,
}

impl Load {
    fn measure(shop: &Workshop, store: &SqlStore, writers: usize) -> Result<Self> {
        let (passages, stop) = (shop.passages()?, &AtomicBool::new(false));
        let connections: Vec<SqlStore> = (0..writers).map(|_| store.connect()).collect();
        let monitor = store.connect();
        std::thread::scope(|scope| {
            let write = move |share: usize, store: SqlStore| -> Result<Vec<f64>> {
                let (mut swapper, mut times) =
                    (Swapper::new(&store, passages, share, writers)?, Vec::new());
                while !stop.load(Relaxed) {
                    times.push(timed(|| swapper.swap())?.1);
                }
                Ok(times)
            };
            let spawn = |(share, store)| scope.spawn(move || write(share, store));
            let threads: Vec<_> = connections.into_iter().enumerate().map(spawn).collect();
            let sampler = scope.spawn(move || sample(&monitor, stop));
            let searched = search(shop, store);
            stop.store(true, Relaxed);
            let commits = threads.into_iter().map(|thread| thread.join().unwrap());
            let commits = commits.collect::<Result<Vec<_>>>()?.concat();
            let (most_pending, most_segments) = sampler.join().unwrap()?;
            let (searches, probes) = searched?;
            Ok(Self { commits, searches, probes, most_pending, most_segments })
        })
    }
}

/// The times of the searches, and of the probes.
fn search(shop: &Workshop, store: &SqlStore) -> Result<(Vec<f64>, Vec<f64>)> {
    let cases = shop.cases()?;
    let mut rng = fastrand::Rng::with_seed(shop.options.seed);
    let (mut searches, mut probes) = (Vec::new(), Vec::new());
    let start = Instant::now();
    while start.elapsed().as_secs() < shop.options.load_seconds {
        let (query, expected) = &cases[rng.usize(..cases.len())];
        let (hits, time) = timed(store.prepare(query, Ask::Top(10))?)?;
        let wrong = || format!("a wrong answer to {}", query.web_syntax());
        expected.check_scores(&hits, 10).with_context(wrong)?;
        searches.push(time);
        std::thread::sleep(BETWEEN_SEARCHES);
        let id = rng.usize(1..=shop.rows()).to_string();
        probes.push(timed(store.prepare_sql(PROBE.to_owned(), id)?)?.1);
        std::thread::sleep(BETWEEN_SEARCHES);
    }
    Ok((searches, probes))
}

/// The most pending rows, and the most segments, that the status shows until `stop`.
fn sample(store: &SqlStore, stop: &AtomicBool) -> Result<(i64, i64)> {
    let (mut pending, mut segments) = (0, 0);
    while !stop.load(Relaxed) {
        let sql = "SELECT pending, segments FROM inlay_status($1)";
        let status = store.db.try_rows(sql, params!["docs_search"])?.remove(0);
        pending = pending.max(status[0].integer());
        segments = segments.max(status[1].integer());
        std::thread::sleep(BETWEEN_SAMPLES);
    }
    Ok((pending, segments))
}
