//! Searches on a warm connection. Each answer of Inlay's is checked against brute force.

use std::convert::identity;

use anyhow::{Context, Result};
use inlay_tests::params;

use super::timed;
use super::timing::{check_silence, time_searches};
use crate::corpus::QueryKind;
use crate::engines::Engine::{self, FasterPeer, Fts5, Gin, Postgres, Sqlite, Textsearch};
use crate::engines::{Ask, Store};
use crate::exact::Case;
use crate::report::Target::{AtMost, Lower, Near};
use crate::report::{Table, quantile, ratio};
use crate::workshop::Workshop;
use crate::{chosen, spelling};

pub fn title(ask: Ask) -> String {
    match ask {
        Ask::Top(limit) => format!("Top {limit}, µs"),
        Ask::Count => "Count, µs".to_owned(),
    }
}

/// The slow peers take part only in the top 10, where they have targets.
pub fn run(shop: &Workshop, ask: Ask) -> Result<Table> {
    let mut table = Table::new(title(ask));
    let targets = [
        Lower(Sqlite, FasterPeer, 2.0),
        Lower(Sqlite, Fts5, 30.0),
        Lower(Postgres, Gin, 30.0),
        Lower(Postgres, Textsearch, 4.0),
        Near(Postgres, Sqlite, 1.2, 50.0),
    ];
    let is_headline = ask == Ask::Top(10);
    let targets = if is_headline { &targets[..] } else { &targets[..1] };
    let engines = if is_headline { shop.every_engine() } else { shop.inlay_and_libraries() };
    let stores: Vec<_> = engines
        .into_iter()
        .map(|engine| Ok((engine, shop.fresh(engine, shop.rows())?)))
        .collect::<Result<_>>()?;
    for kind in chosen(&shop.options.kind) {
        for (engine, store) in stores.iter().filter(|(engine, _)| engine.answers(kind)) {
            let samples = time(shop, *engine, store, &of_kind(shop.cases()?, kind), ask, identity)?;
            table
                .row(&spelling(&kind))
                .set_samples(*engine, samples)
                .add_faster_peer()
                .aim(targets);
        }
    }
    table.add_geometric_mean(&[Lower(Sqlite, FasterPeer, if is_headline { 3.0 } else { 2.0 })]);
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

pub fn after_churn(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Top 10 after a tenth of the rows changed, 10 to a commit, µs");
    for engine in shop.engines(Engine::is_inlay) {
        let (churned, fresh) = (churned(shop, engine)?, shop.fresh(engine, shop.rows())?);
        for kind in chosen(&shop.options.kind) {
            let cases = of_kind(shop.cases()?, kind);
            let before = time(shop, engine, &fresh, &cases, Ask::Top(10), identity)?;
            let after = time(shop, engine, &churned, &cases, Ask::Top(10), partner(shop.rows()))?;
            let (kind, slowdown) = (spelling(&kind), ratio(&after, &before));
            table.row(&kind).set_samples(engine, after);
            let targets = [AtMost(Sqlite, 1.5), AtMost(Postgres, 1.5)];
            table.row(&format!("{kind}, × fresh")).set(engine, slowdown).aim(&targets);
        }
        table.row("segments").set(engine, churned.into_sql().status("segments"));
    }
    Ok(table)
}

/// A tenth of the rows have traded texts in pairs, which changes the index but none of the scores.
pub fn churned(shop: &Workshop, engine: Engine) -> Result<Store> {
    let (rows, partner) = (shop.rows(), partner(shop.rows()));
    shop.kept(engine, &format!("churned{rows}"), |name| {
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
    })
}

/// The row that each has traded its text with in [`churned`], or itself.
pub fn partner(rows: usize) -> impl Fn(i64) -> i64 + Copy {
    let half = rows as i64 / 2;
    move |id| match id {
        _ if id <= half && id % 10 == 0 => id + half,
        _ if id > half && id <= 2 * half && (id - half) % 10 == 0 => id - half,
        _ => id,
    }
}

/// Checks one of Inlay's fresh indexes with a few queries of each kind.
pub fn check_some(shop: &Workshop, store: &Store) -> Result<()> {
    shop.cases()?.iter().take(50).try_for_each(|(query, expected)| {
        let hits = store.prepare(query, Ask::Top(10))?()?;
        let outcome = expected.check(&hits, 10, identity);
        outcome.with_context(|| format!("a wrong answer to {}", query.web_syntax()))
    })
}

pub fn of_kind(cases: &[Case], kind: QueryKind) -> Vec<&Case> {
    cases.iter().filter(|(query, _)| query.kind == kind).collect()
}

/// Each query's median time.
pub fn time(
    shop: &Workshop,
    engine: Engine,
    store: &Store,
    cases: &[&Case],
    ask: Ask,
    holder: impl Fn(i64) -> i64,
) -> Result<Vec<f64>> {
    if let Store::Lucene(lucene) = store {
        let answers = lucene.time(&Vec::from_iter(cases.iter().map(|case| &case.0)), ask)?;
        let silent = answers.iter().zip(cases).filter(|(own, case)| own.1 == 0 && case.1.count > 0);
        check_silence(silent.count(), cases.len())?;
        return Ok(answers.into_iter().map(|answer| answer.0).collect());
    }
    let searches = cases.iter().map(|(query, expected)| Ok((store.prepare(query, ask)?, expected)));
    time_searches(shop, engine, searches.collect::<Result<_>>()?, ask, holder)
        .with_context(|| format!("{engine}: {}", spelling(&cases[0].0.kind)))
}
