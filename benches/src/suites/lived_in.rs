//! Searches of an index with many segments and deletions, while rows wait in its queue and while
//! another connection writes. Rows only trade texts, so the scores stay those of the fresh table.

use anyhow::Result;
use fastrand::Rng;
use inlay_tests::params;

use super::search::{churned, of_kind};
use super::statements::{TOP_TEN, time};
use super::timed;
use super::write::UPDATE;
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::rows::{Rows, hits};
use crate::engines::{Ask, SqlStore};
use crate::exact::Case;
use crate::report::Target::AtMost;
use crate::report::{Table, quantile, ratio};
use crate::workshop::Workshop;
use crate::{chosen, spelling};

/// Fewer entries than make a commit flush the queue.
const QUEUED_ROWS: f64 = 12.0;

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Top 10 in a lived-in index, µs");
    for engine in shop.engines(Engine::is_inlay) {
        let store = shop.copy_of(engine, churned(shop, engine)?.into_sql(), "scratch")?;
        let fresh = shop.fresh(engine, shop.rows())?.into_sql();
        let (writer, mut rng) = (store.connect(), Rng::with_seed(shop.options.seed));
        let mut trade = || trade_texts(&writer, [(); 2].map(|()| rng.i64(1..=shop.rows() as i64)));
        for _ in (0..100).take_while(|_| store.status("pending") < QUEUED_ROWS) {
            trade()?;
        }
        table.row("segments").set(engine, store.status("segments"));
        table.row("queued rows").set(engine, store.status("pending"));
        let kinds = chosen(&shop.options.kind);
        let mut fresh_times = Vec::new();
        for &kind in &kinds {
            let (cases, kind) = (of_kind(shop.cases()?, kind), spelling(&kind));
            let check = |at: usize, rows: &Rows| cases[at].1.check_scores(&hits(rows), 10);
            let before = time(shop, &fresh.db, TOP_TEN, &cases, check)?;
            let after = time(shop, &store.db, TOP_TEN, &cases, check)?;
            let slowdown = ratio(&after, &before);
            fresh_times.push(before);
            table.row(&kind).set_samples(engine, after);
            let targets = [AtMost(Sqlite, 1.5), AtMost(Postgres, 1.5)];
            table.row(&format!("{kind}, × fresh")).set(engine, slowdown).aim(&targets);
        }
        let mut all_times = Vec::new();
        for (&kind, fresh) in kinds.iter().zip(&fresh_times) {
            let cases = of_kind(shop.cases()?, kind);
            cases.iter().try_for_each(|case| search(&store, case).map(drop))?;
            let times = cases.iter().map(|case| trade().and_then(|()| search(&store, case)));
            let times: Vec<f64> = times.collect::<Result<_>>()?;
            all_times.extend(&times);
            let (label, slowdown) =
                (format!("{}, after a commit", spelling(&kind)), ratio(&times, fresh));
            table.row(&label).set_samples(engine, times);
            let targets = [AtMost(Sqlite, 2.0), AtMost(Postgres, 2.0)];
            table.row(&format!("{label}, × fresh")).set(engine, slowdown).aim(&targets);
        }
        table.row("any kind after a commit, p99").set(engine, quantile(&all_times, 0.99));
    }
    table.note(
        "Another connection commits a change of two rows before each search, which is timed once.",
    );
    Ok(table)
}

fn search(store: &SqlStore, (query, expected): &Case) -> Result<f64> {
    let (hits, time) = timed(store.prepare(query, Ask::Top(10))?)?;
    expected.check_scores(&hits, 10).map(|()| time)
}

fn trade_texts(store: &SqlStore, ids: [i64; 2]) -> Result<()> {
    let read = |id| store.db.rows("SELECT title, body FROM docs WHERE id = $1", params![id]);
    let texts = ids.map(|id| read(id).remove(0));
    let mut update = store.prepare_write(UPDATE)?;
    store.db.run("BEGIN");
    for (mut values, id) in texts.into_iter().rev().zip(ids) {
        values.push(id.into());
        update(&values)?;
    }
    Ok(store.db.try_run("COMMIT")?)
}
