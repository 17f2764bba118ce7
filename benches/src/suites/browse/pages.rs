//! `inlay_search` beside Tantivy's collectors, and a deep page beside the first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::filters::{self, AUTHOR, CATEGORY, COLUMNS, PRICE, TENANT, attribute, spell};
use super::filters_tantivy::Peer;
use crate::engines::Engine::{self, Postgres, Sqlite, Tantivy};
use crate::engines::rows::{Rows, prepare};
use crate::engines::{Hit, SqlStore};
use crate::exact::Expected;
use crate::report::Table;
use crate::report::Target::{Lower, Near};
use crate::suites::timing::time_checked;
use crate::workshop::Workshop;

const BOUNDS: [i64; 3] = [100, 1000, 5000];
const INTERVAL: i64 = 500;
/// The rows before page 500.
const PASSED: usize = 4990;

#[derive(Clone, Copy)]
enum Facet {
    Values(usize),
    Ranges,
    Histogram,
    Stats,
}

const SIDEBARS: [(&str, [Facet; 4]); 2] = [
    (
        "few values",
        [Facet::Values(CATEGORY), Facet::Values(TENANT), Facet::Ranges, Facet::Histogram],
    ),
    (
        "100,000 values, stats",
        [Facet::Values(CATEGORY), Facet::Values(AUTHOR), Facet::Ranges, Facet::Stats],
    ),
];

#[derive(Serialize, Deserialize)]
struct Question {
    query: String,
    best: Expected,
    /// For each of [`SIDEBARS`], as JSON.
    facets: Vec<String>,
}

impl Facet {
    fn option(self) -> Json {
        let price = COLUMNS[PRICE].0;
        match self {
            Self::Values(column) => json!({"field": COLUMNS[column].0}),
            Self::Ranges => json!({"field": price, "ranges": BOUNDS}),
            Self::Histogram => json!({"field": price, "interval": INTERVAL}),
            Self::Stats => json!({"field": price, "stats": true}),
        }
    }

    fn aggregation(self) -> Json {
        let (price, [low, middle, high]) = (COLUMNS[PRICE].0, BOUNDS);
        let ranges = json!([{"to": low}, {"from": low, "to": middle}, {"from": middle, "to": high}, {"from": high}]);
        match self {
            Self::Values(column) => json!({"terms": {"field": COLUMNS[column].0, "size": 10}}),
            Self::Ranges => json!({"range": {"field": price, "ranges": ranges}}),
            Self::Histogram => json!({"histogram": {"field": price, "interval": INTERVAL}}),
            Self::Stats => json!({"stats": {"field": price}}),
        }
    }

    fn answer(self, hits: &[Hit]) -> Json {
        let column = if let Self::Values(column) = self { column } else { PRICE };
        let values: Vec<i64> =
            hits.iter().map(|hit| attribute(hit.0 as usize, column, false)).collect();
        let bucket = |(from, to): (Option<i64>, Option<i64>)| {
            let within = from.unwrap_or(i64::MIN)..to.unwrap_or(i64::MAX);
            json!({"from": from, "to": to, "count": values.iter().filter(|own| within.contains(own)).count()})
        };
        let (least, most) = (values.iter().min(), values.iter().max());
        match self {
            Self::Values(_) => {
                let mut counts = BTreeMap::<i64, i64>::new();
                values.iter().for_each(|&value| *counts.entry(value).or_default() += 1);
                let mut counts = Vec::from_iter(counts);
                counts.sort_by_key(|(_, count)| Reverse(*count));
                let shown = |value| {
                    if column == TENANT { json!(value) } else { json!(spell(column, value).text()) }
                };
                counts
                    .iter()
                    .take(10)
                    .map(|&(value, count)| json!({"value": shown(value), "count": count}))
                    .collect()
            }
            Self::Ranges => {
                let bounds = BOUNDS.map(Some);
                [None]
                    .into_iter()
                    .chain(bounds)
                    .zip(bounds.into_iter().chain([None]))
                    .map(bucket)
                    .collect()
            }
            Self::Histogram => {
                let steps = least
                    .zip(most)
                    .into_iter()
                    .flat_map(|(least, most)| least / INTERVAL..=most / INTERVAL);
                steps
                    .map(|step| bucket((Some(step * INTERVAL), Some((step + 1) * INTERVAL))))
                    .collect()
            }
            Self::Stats => {
                json!({"count": values.len(), "min": least, "max": most, "sum": least.map(|_| values.iter().sum::<i64>())})
            }
        }
    }
}

fn named(sidebar: [Facet; 4], each: impl Fn(Facet) -> Json) -> Json {
    ["a", "b", "c", "d"].into_iter().zip(sidebar.map(each)).collect()
}

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let kinds = filters::ask_each(shop, include_str!("pages.rs"), |query, _, hits| Question {
        query,
        best: Expected::new(hits.to_vec()),
        facets: SIDEBARS
            .map(|(_, sidebar)| named(sidebar, |facet| facet.answer(hits)).to_string())
            .into(),
    })?;
    let peer =
        shop.engines(|engine| engine == Tantivy).first().map(|_| Peer::open(shop)).transpose()?;
    let engines = shop.engines(Engine::is_inlay).into_iter();
    let stores: Vec<_> = engines
        .map(|engine| Ok((engine, filters::store(shop, engine, false)?)))
        .collect::<Result<_>>()?;

    let mut first = Table::new("Ten hits, a count and four facets, µs");
    for (at, (name, sidebar)) in SIDEBARS.into_iter().enumerate() {
        for (kind, questions) in &kinds {
            let row = first
                .row(&format!("{kind}, {name}"))
                .aim(&[Lower(Sqlite, Tantivy, 2.0), Near(Postgres, Sqlite, 1.2, 50.0)]);
            let options = json!({"columns": [], "facets": named(sidebar, Facet::option)});
            for (engine, store) in &stores {
                let asked =
                    questions.iter().map(|question| [question.query.clone(), options.to_string()]);
                row.set_samples(
                    *engine,
                    time_pages(shop, store, asked.collect(), |number, page| {
                        check(&questions[number], at, page)
                    })?,
                );
            }
            if let Some(peer) = &peer {
                let aggregations = serde_json::from_value(named(sidebar, Facet::aggregation))?;
                let ask = |question: &mut &Question| peer.page(&question.query, &aggregations);
                row.set_samples(Tantivy, time_checked(shop, questions, ask, |_, _| Ok(()))?);
            }
        }
    }
    first.add_geometric_mean(&[Lower(Sqlite, Tantivy, 2.0)]);

    let mut deep = Table::new("Page 1 and page 500, with titles, a count and four facets, µs");
    for (order, options) in [
        ("score", json!({})),
        ("two values", json!({"sort": ["category", "-price"]})),
        ("group", json!({"group": "author"})),
    ] {
        for (kind, questions) in &kinds {
            for (engine, store) in &stores {
                for (page, times) in ["1", "500"].into_iter().zip(time_deep(
                    shop,
                    store,
                    questions,
                    options.clone(),
                )?) {
                    deep.row(&format!("{kind} by {order}, page {page}"))
                        .set_samples(*engine, times);
                }
            }
        }
    }
    Ok(vec![first, deep])
}

fn check(question: &Question, sidebar: usize, page: &Json) -> Result<()> {
    let hits = page["hits"].as_array().into_iter().flatten();
    let hits: Vec<Hit> =
        hits.filter_map(|hit| hit["id"].as_i64().zip(hit["_score"].as_f64())).collect();
    question.best.check(&hits, 10, |id| id)?;
    let facets: Json = serde_json::from_str(&question.facets[sidebar])?;
    ensure!(
        page["count"] == question.best.count && page["facets"] == facets,
        "{}: {page}",
        question.query
    );
    Ok(())
}

fn time_pages(
    shop: &Workshop,
    store: &SqlStore,
    asked: Vec<[String; 2]>,
    check: impl Fn(usize, &Json) -> Result<()>,
) -> Result<Vec<f64>> {
    let statement = prepare(&store.db, "SELECT CAST(inlay_search('docs_search', $1, $2) AS text)")?;
    time_checked(
        shop,
        &asked,
        |texts| statement(*texts),
        |at, rows: &Rows| check(at, &rows[0][0].json()),
    )
}

/// The times of both pages, for the queries that have so many. Each is checked against one long page.
fn time_deep(
    shop: &Workshop,
    store: &SqlStore,
    questions: &[Question],
    mut options: Json,
) -> Result<[Vec<f64>; 2]> {
    (options["columns"], options["facets"]) =
        (json!(["title"]), named(SIDEBARS[0].1, Facet::option));
    let (mut asked, mut right) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for Question { query, .. } in questions {
        let with = |name: &str, value: Json| {
            let mut options = options.clone();
            options[name] = value;
            [query.clone(), options.to_string()]
        };
        let long = |limit: usize| {
            store
                .db
                .one(
                    "SELECT inlay_search('docs_search', $1, $2)",
                    &with("limit", limit.into()).map(Into::into),
                )
                .json()
        };
        let hits = long(PASSED + 10)["hits"].as_array().cloned().unwrap_or_default();
        if hits.len() == PASSED + 10 {
            for (page, (after, hits)) in
                [(Json::Null, &hits[..10]), (long(PASSED)["next"].take(), &hits[PASSED..])]
                    .into_iter()
                    .enumerate()
            {
                asked[page].push(with("after", after));
                right[page].push(Json::from(hits));
            }
        }
    }
    let time = |page: usize| {
        time_pages(shop, store, asked[page].clone(), |at, found| {
            ensure!(found["hits"] == right[page][at], "a wrong answer to {:?}", asked[page][at]);
            Ok(())
        })
    };
    Ok([time(0)?, time(1)?])
}
