//! What a connection costs: the time of its first searches, and its memory.

use std::convert::identity;

use anyhow::Result;

use super::search::{churned, of_kind, partner};
use super::timed;
use crate::corpus::QueryKind;
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::{Ask, SqlStore};
use crate::exact::Case;
use crate::report::Table;
use crate::report::Target::AtMost;
use crate::spelling;
use crate::usage::{extra_megabytes, megabytes};
use crate::workshop::Workshop;

const NEW_CONNECTIONS: usize = 30;
const OPEN_CONNECTIONS: usize = 50;
const SEARCHES_EACH: usize = 50;
/// The default bound of a connection's cache, and a small one, in MB.
const BOUNDS: [usize; 2] = [64, 8];
/// What a connection may hold beside its cache, in MB: the host's own caches, and one search's work.
const ALLOWANCE: f64 = 24.0;
/// Asks for more distinct terms than any cache of them should keep.
const MANY_TERMS: &str = "SELECT sum(inlay_count('docs_search', term))
    FROM (SELECT term FROM inlay_terms('docs_search') WHERE length(term) > 4 LIMIT 100000) AS terms";

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    Ok(vec![first_searches(shop)?, memory(shop)?])
}

fn first_searches(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("A new connection, top 10, µs");
    for engine in shop.inlay_and_tantivy() {
        // It keeps SQLite's log open, as the rest of an application would.
        let other = shop.fresh(engine, shop.rows())?;
        for kind in [QueryKind::Word, QueryKind::Any, QueryKind::All] {
            let cases = of_kind(shop.cases()?, kind);
            let mut times = [const { Vec::new() }; 3];
            for pair in cases.windows(2).take(NEW_CONNECTIONS) {
                for (query, _) in pair {
                    other.prepare(query, Ask::Top(10))?()?;
                }
                let (store, time) = timed(|| other.connect())?;
                times[0].push(time);
                for ((query, expected), times) in pair.iter().zip(&mut times[1..]) {
                    let (hits, time) = timed(|| store.prepare(query, Ask::Top(10))?())?;
                    if engine.is_inlay() {
                        expected.check(&hits, 10, identity)?;
                    }
                    times.push(time);
                }
            }
            let ([connecting, first, next], kind) = (times, spelling(&kind));
            table.row("connecting").set_samples(engine, connecting);
            table
                .row(&format!("{kind}, the first query"))
                .set_samples(engine, first)
                .aim(&[AtMost(Postgres, 2000.0)]);
            table.row(&format!("{kind}, another query")).set_samples(engine, next);
        }
    }
    table.note(
        "The data is in the system's or the server's cache. A first query is prepared in its time.",
    );
    Ok(table)
}

fn memory(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("A connection's own memory on the changed index, MB");
    let cases = shop.cases()?;
    for engine in shop.engines(Engine::is_inlay) {
        let store = churned(shop, engine)?.into_sql();
        let search = |store: &SqlStore, (query, expected): &Case| {
            expected.check(&store.prepare(query, Ask::Top(10))?()?, 10, partner(shop.rows()))
        };
        if engine == Postgres {
            let pool: Vec<SqlStore> = (0..OPEN_CONNECTIONS).map(|_| store.connect()).collect();
            let mut cases = cases.iter().cycle();
            for (label, searches) in
                [("idle", 0), ("after 1 search", 1), ("after 50 more", SEARCHES_EACH)]
            {
                for store in &pool {
                    cases.by_ref().take(searches).try_for_each(|case| search(store, case))?;
                }
                let each = pool.iter().map(|store| megabytes(store.pid())).collect();
                table
                    .row(&format!("each of {OPEN_CONNECTIONS}, {label}"))
                    .set_samples(engine, each);
            }
        }
        for bound in BOUNDS {
            let store = store.connect();
            store.db.run(&store.db.pick(
                format!("SELECT inlay_cache_size({})", bound << 20),
                // The server's default, since it holds all the rows of `inlay_terms` in that memory.
                format!("SET inlay.cache_size = '{bound}MB'; SET work_mem = '4MB'"),
            ));
            let (outcome, peak) = extra_megabytes(store.pid(), || {
                cases.iter().try_for_each(|case| search(&store, case))?;
                anyhow::Ok(store.db.try_run(MANY_TERMS)?)
            });
            outcome?;
            let limit = (bound << 20) as f64 / 1e6 + ALLOWANCE;
            let row = table.row(&format!("most growth with a cache of {bound} MB"));
            row.set(engine, peak).aim(&[AtMost(Sqlite, limit), AtMost(Postgres, limit)]);
        }
    }
    table.note("Growth is over every query, and a count of each of 100,000 terms.");
    Ok(table)
}
