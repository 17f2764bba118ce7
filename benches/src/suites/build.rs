//! Indexing a table that is already loaded.

use anyhow::Result;

use super::timed;
use crate::engines::Engine::{Fts5, Gin, Lucene, Postgres, Sqlite};
use crate::report::Table;
use crate::report::Target::{AtMost, Lower, Near};
use crate::usage::extra_megabytes;
use crate::workshop::Workshop;

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Build");
    let passages = shop.passages()?;
    for engine in shop.every_engine() {
        let store = shop.build_and_keep(engine, &format!("fresh{}", shop.rows()), |name| {
            let mut store = shop.load(engine, name, passages)?;
            let bytes_before = store.bytes()?;
            let (timing, memory) = extra_megabytes(store.pid(), || {
                timed(|| store.index(passages, shop.options.title_weight))
            });
            let seconds = timing?.1 / 1e6;
            store.settle();
            let size = (store.bytes()? - bytes_before) as f64 / 1e6;
            let faster = [Lower(Sqlite, Fts5, 3.0), Lower(Postgres, Gin, 8.0)];
            table.row("time, s").set(engine, seconds).aim(&faster);
            let bounded = [AtMost(Sqlite, 512.0), AtMost(Postgres, 512.0)];
            table.row("extra memory, MB").set(engine, memory).aim(&bounded);
            table.row("size, MB").set(engine, size).aim(&[Near(Sqlite, Lucene, 1.4, 0.0)]);
            Ok(store)
        })?;
        if engine.is_inlay() {
            super::search::check_some(shop, &store)?;
        }
    }
    table.note("Size is what the database grew by: GIN's includes its stored `tsvector` column.");
    Ok(table)
}
