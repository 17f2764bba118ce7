//! What an index adds to a one-row write on PostgreSQL: time and WAL, over the same table without it.

use anyhow::{Result, ensure};
use fastrand::Rng;
use inlay_tests::{Value, params};

use super::timed;
use crate::engines::Engine::{self, Gin, Postgres};
use crate::engines::SqlStore;
use crate::report::Table;
use crate::report::Target::Lower;
use crate::workshop::Workshop;

const MOST_ROWS: usize = 100_000;
const COMMITS: usize = 5_000;
const WRITES: [(&str, &str); 3] = [
    ("insert", "INSERT INTO docs (id, title, body, views) VALUES ($1, $2, $3, 0)"),
    ("text update", "UPDATE docs SET title = $2, body = $3 WHERE id = $1"),
    ("value update", "UPDATE docs SET views = views + 1 WHERE id = $1"),
];

pub fn run(shop: &Workshop) -> Result<Table> {
    let (mut table, engines) =
        (Table::new("What an index adds to a one-row commit"), shop.engines(Engine::on_postgres));
    if engines.is_empty() {
        return Ok(table);
    }
    let plain = measure(shop, None)?;
    for engine in engines {
        for (((name, _), own), plain) in WRITES.iter().zip(measure(shop, Some(engine))?).zip(&plain)
        {
            for (unit, added) in [("µs", own.0 - plain.0), ("bytes of WAL", own.1 - plain.1)] {
                table
                    .row(&format!("{name}, {unit}"))
                    .set(engine, added)
                    .aim(&[Lower(Postgres, Gin, 1.0)]);
            }
        }
    }
    table.note(
        "Each kind of write follows a checkpoint, and GIN's ends by emptying its pending list.",
    );
    Ok(table)
}

/// The mean time and WAL of each of [`WRITES`]. The counter is a value field, and is in a B-tree beside GIN.
fn measure(shop: &Workshop, engine: Option<Engine>) -> Result<Vec<(f64, f64)>> {
    let passages = &shop.passages()?[..MOST_ROWS.min(shop.rows())];
    let store = shop.load(engine.unwrap_or(Gin), "scratch", passages)?.into_sql();
    let db = &store.db;
    db.run("ALTER TABLE docs ADD views bigint DEFAULT 0");
    match engine {
        Some(Gin) => {
            store.index(3.0).and_then(|()| Ok(db.try_run("CREATE INDEX ON docs (views)")?))?
        }
        Some(_) => {
            db.run("SELECT inlay_create('docs_search', 'docs', 'title^3, body, views value')")
        }
        None => {}
    }
    let (mut rng, rows, mut figures) =
        (Rng::with_seed(shop.options.seed), passages.len() as i64, Vec::new());
    for (kind, (_, sql)) in WRITES.iter().enumerate() {
        let values = |number: i64| {
            let (passage, id) = (&passages[rng.usize(..passages.len())], rng.i64(1..=rows));
            let all =
                params![if kind == 0 { rows + number } else { id }, &passage.title, &passage.body]
                    .to_vec();
            all[..if sql.contains("$2") { 3 } else { 1 }].to_vec()
        };
        let all: Vec<Vec<Value>> = (1..=COMMITS as i64).map(values).collect();
        store.settle();
        let (mut write, before) = (store.prepare_write(sql)?, wal_bytes(&store));
        let ((), time) = timed(|| {
            all.iter().try_for_each(|values| write(values))?;
            let clean = "SELECT gin_clean_pending_list('docs_search')";
            Ok(if engine == Some(Gin) { db.try_run(clean) } else { Ok(()) }?)
        })?;
        figures.push((time / COMMITS as f64, (wal_bytes(&store) - before) / COMMITS as f64));
    }
    if engine == Some(Postgres) {
        let problems = db.rows("SELECT * FROM inlay_verify('docs_search')", &[]);
        ensure!(problems.is_empty(), "{problems:?}");
    }
    store.remove(shop)?;
    Ok(figures)
}

fn wal_bytes(store: &SqlStore) -> f64 {
    store.db.one("SELECT (pg_current_wal_insert_lsn() - '0/0')::float8", &[]).real()
}
