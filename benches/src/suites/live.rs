//! Keeping a live table indexed: a backfill, its workers, and a mass delete beside searches.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inlay_tests::rusqlite::Connection;

use super::timed;
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::{Ask, SqlStore};
use crate::exact::Expected;
use crate::report::Target::AtMost;
use crate::report::{Table, mean, quantile};
use crate::workshop::Workshop;

const DELETE: &str = "DELETE FROM docs WHERE id % 100 < 44";

pub fn backfill(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Backfill");
    for engine in shop.engines(Engine::is_inlay) {
        let sql = &shop.load(engine, "scratch", shop.passages()?)?.into_sql();
        let mut seconds = Vec::new();
        for workers in 1..=sql.db.pick(1, 2) {
            let start = timed(|| ensure_later(shop, sql, "auto"))?.1;
            let Work { steps, time, locked } = Work::off(sql, workers)?;
            seconds.push((start + time) / 1e6);
            let search = mean_search(shop, sql)?;
            if workers == 1 {
                let segments = sql.db.one("SELECT segments FROM inlay_status()", &[]).integer();
                table.row("inlay_create with \"later\", ms").set(engine, start / 1e3);
                table.row("steps").set(engine, steps.len() as f64);
                table.row("longest step, ms").set(engine, quantile(&steps, 1.0) / 1e3);
                set_lock(&mut table, "a backfill", locked);
                table.row("segments left").set(engine, segments as f64);
                table.row("mean search after it, µs").set(engine, search);
            }
            sql.db.run("SELECT inlay_drop('docs_search')");
            sql.settle();
        }
        let direct = timed(|| sql.index(shop.options.title_weight))?.1 / 1e6;
        table.row("mean search after a direct build, µs").set(engine, mean_search(shop, sql)?);
        table.row("direct build, s").set(engine, direct);
        table.row("one worker, s").set(engine, seconds[0]);
        let near = [AtMost(Sqlite, 1.5), AtMost(Postgres, 1.5)];
        table.row("one worker over direct").set(engine, seconds[0] / direct).aim(&near);
        if engine == Sqlite {
            ensure_later(shop, sql, "manual")?;
            set_lock(&mut table, "a new generation", Work::off(sql, 1)?.locked);
            sql.db.run("REPLACE INTO docs SELECT * FROM docs WHERE id % 5 = 0");
            set_lock(&mut table, "a queue of a fifth of the rows", Work::off(sql, 1)?.locked);
            mean_search(shop, sql)?;
        }
        if let [one, two] = seconds[..] {
            table.row("two workers, s").set(engine, two);
            table
                .row("two workers over one")
                .set(engine, two / one)
                .aim(&[AtMost(Postgres, 1.0 / 1.6)]);
        }
    }
    table.note(
        "A worker calls `inlay_work` until it returns 0. Another connection tries for SQLite's write \
         lock every millisecond.",
    );
    Ok(table)
}

fn ensure_later(shop: &Workshop, store: &SqlStore, maintenance: &str) -> Result<()> {
    let options = format!(r#"{{"build": "later", "maintenance": "{maintenance}"}}"#);
    let fields = format!("title^{}, body", shop.options.title_weight);
    Ok(store
        .db
        .try_run(&format!("SELECT inlay_ensure('docs_search', 'docs', '{fields}', '{options}')"))?)
}

fn set_lock(table: &mut Table, work: &str, locked: Option<Duration>) {
    if let Some(locked) = locked {
        let row = table.row(&format!("longest hold of the write lock in {work}, ms"));
        row.set(Sqlite, locked.as_secs_f64() * 1e3).aim(&[AtMost(Sqlite, 100.0)]);
    }
}

/// Calls of `inlay_work` until nothing is left. Times are in microseconds.
struct Work {
    steps: Vec<f64>,
    time: f64,
    /// The longest hold of SQLite's write lock.
    locked: Option<Duration>,
}

impl Work {
    fn off(store: &SqlStore, workers: usize) -> Result<Self> {
        let (path, is_done) = (store.db.name(), &AtomicBool::new(false));
        std::thread::scope(|scope| {
            let probe =
                store.db.pick(true, false).then(|| scope.spawn(|| longest_lock(path, is_done)));
            let work = timed(|| work_off(store, workers));
            is_done.store(true, Relaxed);
            let locked = probe.map(|probe| probe.join().unwrap()).transpose()?;
            work.map(|(steps, time)| Self { steps, time, locked })
        })
    }
}

fn work_off(store: &SqlStore, workers: usize) -> Result<Vec<f64>> {
    let work = |store: SqlStore| {
        let mut steps = Vec::new();
        loop {
            let (left, time) =
                timed(|| Ok(store.db.try_rows("SELECT inlay_work('docs_search')", &[])?))?;
            steps.push(time);
            if left[0][0].integer() == 0 {
                return Ok(steps);
            }
        }
    };
    std::thread::scope(|scope| {
        let connections = (0..workers).map(|_| store.connect());
        let threads: Vec<_> = connections.map(|store| scope.spawn(move || work(store))).collect();
        let steps: Result<Vec<_>> =
            threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        Ok(steps?.concat())
    })
}

fn longest_lock(path: &str, is_done: &AtomicBool) -> Result<Duration> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::ZERO)?;
    let (mut longest, mut last_free) = (Duration::ZERO, Instant::now());
    while !is_done.load(Relaxed) {
        let is_free = connection.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_ok();
        longest = longest.max(last_free.elapsed());
        if is_free {
            last_free = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(longest)
}

/// Over the second of two passes through the queries.
fn mean_search(shop: &Workshop, store: &SqlStore) -> Result<f64> {
    let time = |(query, expected): &(_, Expected)| {
        let (hits, time) = timed(store.prepare(query, Ask::Top(10))?)?;
        expected.check_scores(&hits, 10).map(|()| time)
    };
    let pass = || shop.cases()?.iter().map(time).collect::<Result<Vec<_>>>();
    pass().and_then(|_| pass()).map(|times| mean(&times))
}

pub fn mass_delete(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Deleting 44% of the rows in one statement");
    let cases = shop.cases()?;
    for engine in shop.engines(Engine::is_inlay) {
        let store = shop.copy(engine, shop.rows(), "scratch")?;
        // The kinds of query take turns.
        let mut order: Vec<usize> = (0..cases.len()).collect();
        fastrand::Rng::with_seed(shop.options.seed).shuffle(&mut order);
        let (mut turns, mut answers) = (order.iter().cycle(), Vec::new());
        let mut search_while = |goes_on: &dyn Fn(usize) -> bool| -> Result<Vec<f64>> {
            let mut times = Vec::new();
            while let Some(&case) = turns.next().filter(|_| goes_on(times.len())) {
                let (hits, time) = timed(store.prepare(&cases[case].0, Ask::Top(10))?)?;
                answers.push((case, hits));
                times.push(time);
                // Leaves the writer a core, so that the figure is not the scheduler's.
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(times)
        };
        let one_pass = |done: usize| done < cases.len();
        let usual = search_while(&one_pass).and_then(|_| search_while(&one_pass))?;
        let writer = store.connect();
        let (during, delete) = std::thread::scope(|scope| {
            let delete = scope.spawn(move || timed(|| Ok(writer.db.try_run(DELETE)?)));
            (search_while(&|_| !delete.is_finished()), delete.join().unwrap())
        });
        let (during, after) = (during?, search_while(&one_pass)?);

        // An answer is either the whole table's, or that of a new index of what is left.
        store.db.run("SELECT inlay_reindex('docs_search')");
        let left = cases.iter().map(|(query, _)| store.prepare(query, Ask::Top(10))?());
        let left = left.collect::<Result<Vec<_>>>()?;
        for (case, hits) in &answers {
            let is_right = *hits == left[*case] || cases[*case].1.check_scores(hits, 10).is_ok();
            ensure!(is_right, "a wrong answer to {}", cases[*case].0.web_syntax());
        }
        let p99 = |times: &[f64]| quantile(times, 0.99);
        let near = [AtMost(Sqlite, 2.0), AtMost(Postgres, 2.0)];
        table.row("the statement and its commit, s").set(engine, delete?.1 / 1e6);
        table.row("usual search p99, µs").set(engine, p99(&usual));
        table.row("p99 during it, over usual").set(engine, p99(&during) / p99(&usual)).aim(&near);
        table
            .row("p99 of the next pass, over usual")
            .set(engine, p99(&after) / p99(&usual))
            .aim(&near);
        table.row("slowest search, ms").set(engine, quantile(&[during, after].concat(), 1.0) / 1e3);
    }
    Ok(table)
}
