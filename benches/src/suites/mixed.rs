//! Many searchers beside a steady stream of writes, on PostgreSQL. Rows only trade texts, so each of
//! Inlay's answers can be checked.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use super::soak::Swapper;
use super::timed;
use crate::corpus::Passage;
use crate::engines::Engine::{self, Gin, Postgres};
use crate::engines::{Ask, SqlStore};
use crate::exact::Case;
use crate::report::Target::{AtMost, Lower};
use crate::report::{Table, quantile};
use crate::workshop::Workshop;

const SEARCHERS: usize = 16;
/// After each answer, as an application has its own work to do.
const PAUSE: Duration = Duration::from_millis(20);
const WRITERS: usize = 4;
/// Each commit updates two rows.
const ROWS_A_SECOND: f64 = 500.0;
/// Figures are taken only after this much of the load, once the caches are full.
const WARM_UP: Duration = Duration::from_secs(8);
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(250);

pub fn run(shop: &Workshop) -> Result<Table> {
    let seconds = shop.options.load_seconds;
    let mut table = Table::new(format!(
        "{SEARCHERS} searchers beside {ROWS_A_SECOND} updated rows a second, for {seconds} s"
    ));
    let (passages, cases) = (shop.passages()?, shop.cases()?);
    for engine in shop.engines(Engine::on_postgres) {
        let store = shop.copy(engine, shop.rows(), "scratch")?;
        let load = &Load { engine, from: Instant::now() + WARM_UP, stop: AtomicBool::new(false) };
        let (searches, commits, firsts) = std::thread::scope(|scope| {
            let searcher = |seed| {
                let store = store.connect();
                scope.spawn(move || load.search(&store, cases, seed as u64))
            };
            let writer = |share| {
                let store = store.connect();
                scope.spawn(move || load.write(&store, passages, share))
            };
            let searchers = Vec::from_iter((0..SEARCHERS).map(searcher));
            let writers = Vec::from_iter((0..WRITERS).map(writer));
            let firsts = load.connect(&store, cases, Duration::from_secs(seconds));
            load.stop.store(true, Relaxed);
            let [searches, commits] = [searchers, writers].map(|threads| {
                let each = threads.into_iter().map(|thread| thread.join().unwrap());
                anyhow::Ok(each.collect::<Result<Vec<_>>>()?.concat())
            });
            anyhow::Ok((searches?, commits?, firsts?))
        })?;
        let elapsed = load.from.elapsed().as_secs_f64();
        table.row("searches a second").set(engine, searches.len() as f64 / elapsed);
        table.row("rows updated a second").set(engine, 2.0 * commits.len() as f64 / elapsed);
        for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
            let row = table.row(&format!("search {name}, ms"));
            row.set(engine, quantile(&searches, share) / 1e3).aim(&[Lower(Postgres, Gin, 30.0)]);
            table.row(&format!("commit {name}, ms")).set(engine, quantile(&commits, share) / 1e3);
        }
        let row = table.row("a new connection's first search, p50, ms");
        row.set(engine, quantile(&firsts, 0.5) / 1e3).aim(&[AtMost(Postgres, 2.0)]);
    }
    table.note(format!(
        "Each searcher draws from all kinds of query, and pauses {PAUSE:?} after each."
    ));
    Ok(table)
}

/// Each of its clients returns its times, in microseconds.
struct Load {
    engine: Engine,
    /// When the warm-up ends.
    from: Instant,
    stop: AtomicBool,
}

impl Load {
    fn time(&self, store: &SqlStore, (query, expected): &Case, times: &mut Vec<f64>) -> Result<()> {
        let (hits, time) = timed(|| store.prepare(query, Ask::Top(10))?())?;
        times.extend((Instant::now() > self.from).then_some(time));
        let outcome =
            if self.engine.is_inlay() { expected.check_scores(&hits, 10) } else { Ok(()) };
        outcome.with_context(|| format!("a wrong answer to {}", query.web_syntax()))
    }

    fn search(&self, store: &SqlStore, cases: &[Case], seed: u64) -> Result<Vec<f64>> {
        let (mut rng, mut times) = (Rng::with_seed(seed), Vec::new());
        while !self.stop.load(Relaxed) {
            self.time(store, &cases[rng.usize(..cases.len())], &mut times)?;
            std::thread::sleep(PAUSE);
        }
        Ok(times)
    }

    fn write(&self, store: &SqlStore, passages: &[Passage], share: usize) -> Result<Vec<f64>> {
        let (mut swapper, mut times) = (Swapper::new(store, passages, share, WRITERS)?, Vec::new());
        let mut due = Instant::now();
        while !self.stop.load(Relaxed) {
            let time = timed(|| swapper.swap())?.1;
            times.extend((Instant::now() > self.from).then_some(time));
            due += Duration::from_secs_f64(2.0 * WRITERS as f64 / ROWS_A_SECOND);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        Ok(times)
    }

    /// Searches once on one new connection after another, for as long as the load lasts.
    fn connect(&self, store: &SqlStore, cases: &[Case], length: Duration) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for case in cases.iter().cycle().take_while(|_| Instant::now() < self.from + length) {
            self.time(&store.connect(), case, &mut times)?;
            std::thread::sleep(BETWEEN_CONNECTIONS);
        }
        Ok(times)
    }
}
