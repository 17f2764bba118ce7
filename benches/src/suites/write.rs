//! Commits of one row, upkeep included. Each row written holds a marker word, which is counted.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inlay_tests::{Value, params};

use super::timed;
use crate::corpus::Passage;
use crate::engines::Engine::{self, Fts5, Gin, Postgres, Sqlite};
use crate::engines::SqlStore;
use crate::report::Target::{AtMost, Higher, Lower};
use crate::report::{Table, quantile};
use crate::workshop::Workshop;

const INSERT: &str = "INSERT INTO docs (title, body, id) VALUES ($1, $2, $3)";
pub const UPDATE: &str = "UPDATE docs SET title = $1, body = $2 WHERE id = $3";
const DELETE: &str = "DELETE FROM docs WHERE id = $1";
const MARKER: &str = "zqxmarker";
const SMALL_TABLE: usize = 10_000;
/// Enough for several of GIN's pending-list flushes and of everyone's merges.
const COMMITS: usize = 5_000;
const THROUGHPUT_TIME: Duration = Duration::from_secs(5);

pub fn latency(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("One-row commits");
    let passages = shop.passages()?;
    let mut sizes = vec![SMALL_TABLE.min(shop.rows()), shop.rows()];
    sizes.dedup();
    for rows in sizes {
        let commits = COMMITS.min(rows / 2);
        let mut rng = fastrand::Rng::with_seed(shop.options.seed);
        let mut old_ids = rng.choose_multiple(1..=rows as i64, 2 * commits);
        rng.shuffle(&mut old_ids);
        let (updated, deleted) = old_ids.split_at(commits);
        let mut row = |id: i64| marked(&passages[rng.usize(..passages.len())], id);
        let inserts: Vec<_> = (1..=commits).map(|n| row((rows + n) as i64)).collect();
        let updates: Vec<_> = updated.iter().map(|&id| row(id)).collect();
        let deletes: Vec<_> = deleted.iter().map(|&id| params![id].to_vec()).collect();
        let work =
            [("insert", INSERT, inserts), ("update", UPDATE, updates), ("delete", DELETE, deletes)];

        for engine in shop.engines(Engine::is_sql) {
            let store = shop.copy(engine, rows, "scratch")?;
            let mut worst: f64 = 0.0;
            for (name, sql, values) in &work {
                let mut write = store.prepare_write(sql)?;
                let times = values.iter().map(|values| Ok(timed(|| write(values))?.1));
                let times: Vec<f64> = times.collect::<Result<_>>()?;
                worst = worst.max(quantile(&times, 1.0));
                let row = table.row(&format!("{name} at {rows} rows, µs"));
                row.set(engine, crate::report::mean(&times));
                row.aim(&[Lower(Sqlite, Fts5, 2.0), Lower(Postgres, Gin, 2.0)]);
            }
            let row = table.row(&format!("worst stall at {rows} rows, ms"));
            row.set(engine, worst / 1e3).aim(&[AtMost(Sqlite, 50.0), AtMost(Postgres, 50.0)]);
            check(engine, &store, 2 * commits, rows)?;
        }
    }
    Ok(table)
}

pub fn throughput(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("One-row inserts a second");
    let passages = shop.passages()?;
    for engine in shop.engines(Engine::on_postgres) {
        let store = shop.copy(engine, shop.rows(), "scratch")?;
        let inserted = AtomicI64::new(0);
        for clients in [1, 2, 8] {
            let connections: Vec<SqlStore> = (0..clients).map(|_| store.connect()).collect();
            let (start, before) = (Instant::now(), inserted.load(Ordering::Relaxed));
            let client = |store: SqlStore| -> Result<()> {
                let mut insert = store.prepare_write(INSERT)?;
                while start.elapsed() < THROUGHPUT_TIME {
                    let n = inserted.fetch_add(1, Ordering::Relaxed);
                    let passage = &passages[n as usize % passages.len()];
                    insert(&marked(passage, passages.len() as i64 + 1 + n))?;
                }
                Ok(())
            };
            std::thread::scope(|scope| {
                let threads: Vec<_> =
                    connections.into_iter().map(|store| scope.spawn(|| client(store))).collect();
                threads.into_iter().try_for_each(|thread| thread.join().unwrap())
            })?;
            let commits = (inserted.load(Ordering::Relaxed) - before) as f64;
            let row = table.row(&format!("clients: {clients}"));
            row.set(engine, commits / start.elapsed().as_secs_f64());
            row.aim(&[Higher(Postgres, Gin, 2.0)]);
        }
        let inserted = inserted.into_inner() as usize;
        check(engine, &store, inserted, shop.rows() + inserted)?;
    }
    Ok(table)
}

fn marked(passage: &Passage, id: i64) -> Vec<Value> {
    params![&passage.title, format!("{} {MARKER}", passage.body), id].to_vec()
}

fn check(engine: Engine, store: &SqlStore, marked: usize, rows: usize) -> Result<()> {
    let found = store.count(MARKER)?;
    ensure!(found == marked, "{engine} finds {found} of the {marked} rows written");
    if engine.is_inlay() {
        let indexed = store.db.one("SELECT documents FROM inlay_status('docs_search')", &[]);
        ensure!(indexed.integer() as usize == rows, "{engine} has {indexed} rows, not {rows}");
    }
    Ok(())
}
