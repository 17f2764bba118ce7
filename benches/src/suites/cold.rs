//! What a new connection reads for the top 10 with titles, and then for another query. Over HTTP,
//! each page is at most one request.

use std::convert::identity;
use std::path::{Path, PathBuf};

use anyhow::Result;
use inlay_tests::rusqlite::ffi;
use inlay_tests::{Db, params};

use super::snapshot::{open_read_only, publish};
use crate::corpus::{Query, QueryKind};
use crate::engines::Engine::{self, Fts5, Sqlite};
use crate::engines::SqlStore;
use crate::report::Target::{self, AtMost, Lower};
use crate::report::{Table, mean, quantile};
use crate::workshop::Workshop;

const PAGE_SIZES: [usize; 2] = [4096, 32768];

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let table_for = |page_size: usize| {
        let mut table = Table::new(format!("Cold reads at {} kB pages, medians", page_size / 1024));
        for engine in shop.engines(|engine| matches!(engine, Sqlite | Fts5)) {
            let path = compact_file(shop, engine, page_size)?;
            for kind in [QueryKind::Word, QueryKind::Any, QueryKind::All] {
                let [first, following] = pages_read(shop, engine, &path, kind)?;
                let (kilobytes, quarter) = (page_size as f64 / 1e3, Lower(Sqlite, Fts5, 4.0));
                let mut set = |label: &str, figure: f64, targets: &[Target]| {
                    table
                        .row(&format!("{}, {label}", crate::spelling(&kind)))
                        .set(engine, figure)
                        .aim(targets);
                };
                set("first, mean kB", mean(&first) * kilobytes, &[quarter]);
                set(
                    "first, kB",
                    quantile(&first, 0.5) * kilobytes,
                    &[quarter, AtMost(Sqlite, 400.0)],
                );
                set("first, requests", quantile(&first, 0.5), &[]);
                set("following, kB", quantile(&following, 0.5) * kilobytes, &[]);
                set("following, requests", quantile(&following, 0.5), &[]);
            }
        }
        Ok(table)
    };
    PAGE_SIZES.into_iter().map(table_for).collect()
}

fn compact_file(shop: &Workshop, engine: Engine, page_size: usize) -> Result<PathBuf> {
    if engine == Sqlite {
        let source = shop.fresh(engine, shop.rows())?.into_sql();
        return Ok(publish(shop, &source.db, &["--page-size", &page_size.to_string()]));
    }
    let store = shop.copy(engine, shop.rows(), "scratch")?;
    store.db.run(&format!(
        "PRAGMA journal_mode = OFF; INSERT INTO docs_search (docs_search) VALUES ('optimize');
         PRAGMA page_size = {page_size}; VACUUM"
    ));
    Ok(store.db.name().into())
}

/// For each first query, and for each next.
fn pages_read(
    shop: &Workshop,
    engine: Engine,
    path: &Path,
    kind: QueryKind,
) -> Result<[Vec<f64>; 2]> {
    let cases: Vec<_> = shop.cases()?.iter().filter(|(query, _)| query.kind == kind).collect();
    let mut samples = [Vec::new(), Vec::new()];
    for first in 0..cases.len() {
        let (store, mut before) = (open_read_only(engine, path), 0);
        store.db.run("PRAGMA cache_size = 1000000");
        for (at, samples) in (first..).zip(&mut samples) {
            let (query, expected) = cases[at % cases.len()];
            let hits = top_with_titles(&store, engine, query);
            if engine.is_inlay() {
                expected.check(&hits, 10, identity)?;
            }
            let read = pages_so_far(&store.db);
            samples.push(f64::from(read - std::mem::replace(&mut before, read)));
        }
    }
    Ok(samples)
}

fn top_with_titles(store: &SqlStore, engine: Engine, query: &Query) -> Vec<(i64, f64)> {
    let (sql, text) = match engine {
        Fts5 => (
            "SELECT rowid, rank, title FROM docs_search($1) ORDER BY rank LIMIT 10",
            query.words.join(if query.kind == QueryKind::All { " AND " } else { " OR " }),
        ),
        _ => (
            "SELECT id, _score, title FROM docs_search($1) ORDER BY _score DESC LIMIT 10",
            query.web_syntax(),
        ),
    };
    store.db.rows(sql, params![text]).iter().map(|row| (row[0].integer(), row[1].real())).collect()
}

fn pages_so_far(db: &Db) -> i32 {
    let (mut pages, mut unused) = (0, 0);
    // SAFETY: the connection is open, and both outputs are writable.
    unsafe {
        ffi::sqlite3_db_status(
            db.sqlite().handle(),
            ffi::SQLITE_DBSTATUS_CACHE_MISS,
            &raw mut pages,
            &raw mut unused,
            0,
        )
    };
    pages
}
