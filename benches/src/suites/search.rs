//! Searches on a warm connection. Each answer of Inlay's is checked against brute force.

use std::convert::identity;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use inlay_tests::params;

use super::{FEWEST_QUERIES, median_times, timed};
use crate::corpus::{Query, QueryKind};
use crate::engines::Engine::{self, Fts5, Gin, Postgres, Sqlite, Tantivy};
use crate::engines::{Ask, Hit, Store};
use crate::exact::Expected;
use crate::report::Target::{AtMost, Lower, Near};
use crate::report::{Table, mean, quantile};
use crate::workshop::Workshop;
use crate::{chosen, spelling};

pub fn run(shop: &Workshop, ask: Ask) -> Result<Table> {
    let mut table = Table::new(match ask {
        Ask::Top(limit) => format!("Top {limit}, µs"),
        Ask::Count => "Count, µs".to_owned(),
    });
    let targets = [
        Lower(Sqlite, Tantivy, 2.0),
        Lower(Sqlite, Fts5, 30.0),
        Lower(Postgres, Gin, 30.0),
        Near(Postgres, Sqlite, 1.2, 50.0),
    ];
    let is_headline = ask == Ask::Top(10);
    let targets = if is_headline { &targets[..] } else { &targets[..1] };
    let engines = shop.engines(|_| true).into_iter();
    let stores: Vec<_> = engines
        .map(|engine| Ok((engine, shop.fresh(engine, shop.rows())?)))
        .collect::<Result<_>>()?;
    for kind in chosen(&shop.options.kind) {
        for (engine, store) in &stores {
            let samples = time(shop, *engine, store, kind, ask, identity)?;
            table.row(&spelling(&kind)).set_samples(*engine, samples).aim(targets);
        }
    }
    table.add_geometric_mean(&[Lower(Sqlite, Tantivy, if is_headline { 4.0 } else { 2.0 })]);
    for (engine, store) in stores.into_iter().filter(|(engine, _)| is_headline && engine.is_inlay())
    {
        let store = store.into_sql();
        let sql = "SELECT CAST(length(CAST($1 AS text)) AS bigint)";
        let mut nothing = store.prepare_sql(sql.to_owned(), String::new())?;
        let times: Vec<f64> =
            (0..2000).map(|_| Ok(timed(&mut nothing)?.1)).collect::<Result<_>>()?;
        table.row("a statement that does nothing").set(engine, quantile(&times, 0.5));
    }
    Ok(table)
}

/// Rows trade texts in pairs, which changes the index but none of the scores.
pub fn after_churn(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Top 10 after a tenth of the rows changed, 10 to a commit, µs");
    let (rows, half) = (shop.rows(), shop.rows() as i64 / 2);
    let partner = move |id: i64| match id {
        _ if id <= half && id % 10 == 0 => id + half,
        _ if id > half && id <= 2 * half && (id - half) % 10 == 0 => id - half,
        _ => id,
    };
    for engine in shop.engines(Engine::is_inlay) {
        let churned = shop.kept(engine, &format!("churned{rows}"), |name| {
            let store = shop.copy(engine, rows, name)?;
            let mut ids: Vec<i64> = (1..=rows as i64).filter(|&id| partner(id) != id).collect();
            fastrand::Rng::with_seed(1).shuffle(&mut ids);
            let mut update = store.prepare_write(super::write::UPDATE)?;
            for commit in ids.chunks(10) {
                store.db.run("BEGIN");
                for &id in commit {
                    let passage = &shop.passages()?[partner(id) as usize - 1];
                    update(params![&passage.title, &passage.body, id])?;
                }
                store.db.run("COMMIT");
            }
            drop(update);
            store.settle();
            Ok(store.into())
        })?;
        let fresh = shop.fresh(engine, rows)?;
        for kind in chosen(&shop.options.kind) {
            let before = time(shop, engine, &fresh, kind, Ask::Top(10), identity)?;
            let after = time(shop, engine, &churned, kind, Ask::Top(10), partner)?;
            let shared = before.len().min(after.len());
            let slowdown = mean(&after[..shared]) / mean(&before[..shared]);
            let kind = spelling(&kind);
            table.row(&kind).set_samples(engine, after);
            let targets = [AtMost(Sqlite, 1.5), AtMost(Postgres, 1.5)];
            table.row(&format!("{kind}, × fresh")).set(engine, slowdown).aim(&targets);
        }
    }
    Ok(table)
}

/// Checks one of Inlay's fresh indexes with a few queries of each kind.
pub fn check_some(shop: &Workshop, store: &Store) -> Result<()> {
    shop.cases()?.iter().take(50).try_for_each(|(query, expected)| {
        let hits = store.prepare(query, Ask::Top(10))?()?;
        check(query, expected, Ask::Top(10), &hits, identity)
    })
}

/// Each query's median time. A first pass warms the caches and finds how many queries fit the budget.
fn time(
    shop: &Workshop,
    engine: Engine,
    store: &Store,
    kind: QueryKind,
    ask: Ask,
    holder: impl Fn(i64) -> i64,
) -> Result<Vec<f64>> {
    let mut searches = Vec::new();
    let (mut answered, mut answerable) = (0, 0);
    let (cases, start) = (shop.cases()?, Instant::now());
    for (query, expected) in cases.iter().filter(|(query, _)| query.kind == kind) {
        if searches.len() >= FEWEST_QUERIES && start.elapsed().as_secs_f64() > shop.options.budget {
            break;
        }
        let mut search = store.prepare(query, ask)?;
        let hits = search()?;
        if engine.is_inlay() {
            check(query, expected, ask, &hits, &holder).with_context(|| engine.to_string())?;
        }
        answerable += usize::from(expected.count > 0);
        answered += usize::from(hits.first().is_some_and(|hit| ask != Ask::Count || hit.0 > 0));
        searches.push((search, hits));
    }
    // Peers have other tokens and scores, and GIN drops stop words: only their silence can be caught.
    ensure!(
        answered * 2 >= answerable,
        "{engine} found rows for {answered} of {answerable} queries"
    );

    median_times(
        &mut searches,
        shop.options.budget / 2.0,
        |(search, _)| search(),
        |(_, first), hits| {
            ensure!(!engine.is_inlay() || hits == *first, "{engine} changed its answer");
            Ok(())
        },
    )
}

fn check(
    query: &Query,
    expected: &Expected,
    ask: Ask,
    hits: &[Hit],
    holder: impl Fn(i64) -> i64,
) -> Result<()> {
    let outcome = match ask {
        Ask::Top(limit) => expected.check(hits, limit, holder),
        Ask::Count if hits[0].0 as usize == expected.count => Ok(()),
        Ask::Count => Err(anyhow::anyhow!("counted {}, not {}", hits[0].0, expected.count)),
    };
    outcome.with_context(|| format!("a wrong answer to {}", query.web_syntax()))
}
