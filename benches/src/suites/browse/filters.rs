//! Filters, sorting and facets beside Tantivy. Inlay's answers are checked against its whole
//! unfiltered ranking, narrowed here; that ranking is checked against brute force.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use inlay_tests::Value;

use super::filters_tantivy::Peer;
use super::{Rows, Source, is_churned, prepare, scatter, time};
use crate::corpus::QueryKind;
use crate::engines::Engine::{self, Postgres, Sqlite, Tantivy};
use crate::engines::{Hit, SqlStore};
use crate::report::Table;
use crate::report::Target::{Lower, Near};
use crate::workshop::Workshop;

pub const COLUMNS: [(&str, &str); 5] = [
    ("serial", "bigint"),
    ("tenant", "bigint"),
    ("price", "bigint"),
    ("category", "text"),
    ("author", "text"),
];
const SERIAL: usize = 0;
const TENANT: usize = 1;
const PRICE: usize = 2;
const CATEGORY: usize = 3;
const AUTHOR: usize = 4;
const QUERIES: usize = 30;

/// A row's number in each of [`COLUMNS`]. Categories (250) and authors (100,000) are skewed.
pub fn attribute(id: usize, column: usize, after_churn: bool) -> i64 {
    let random = scatter(id, 2 * column as u64 + u64::from(after_churn && is_churned(id)));
    let skewed = |values: f64| (values + 1.0).powf((random % 1_000_000) as f64 / 1e6) as usize;
    (match column {
        SERIAL => id * 7,
        TENANT => random % 1000,
        PRICE => random % 10_000,
        CATEGORY => skewed(250.0),
        _ => skewed(100_000.0),
    }) as i64
}

pub fn spell(column: usize, number: i64) -> Value {
    match COLUMNS[column] {
        (name, "text") => format!("{name} {number:06}").into(),
        _ => number.into(),
    }
}

#[derive(Debug, Clone)]
pub enum Work {
    /// The best ten whose column is in a range.
    Filter(usize, RangeInclusive<i64>),
    /// The same, asked in `WHERE`.
    Where(usize, RangeInclusive<i64>),
    /// The ten with the highest values.
    Sort(usize),
    Facets(usize),
}

/// Makes the work for a query from its number and its matches.
type Maker = fn(usize, &[Hit]) -> Work;

const WORKS: [(&str, Maker); 9] = [
    ("filter keeps one row", |_, hits| Work::Filter(SERIAL, last_serial(hits))),
    ("filter keeps 0.1%", |at, _| Work::Filter(TENANT, at as i64..=at as i64)),
    ("the same in WHERE", |at, _| Work::Where(TENANT, at as i64..=at as i64)),
    ("range keeps 1%", |at, _| Work::Filter(PRICE, 100 * at as i64..=100 * at as i64 + 99)),
    ("filter keeps 12%", |_, _| Work::Filter(CATEGORY, 1..=1)),
    ("range keeps 50%", |at, _| Work::Filter(PRICE, 100 * at as i64..=100 * at as i64 + 4999)),
    ("sort", |_, _| Work::Sort(PRICE)),
    ("facets of 250 values", |_, _| Work::Facets(CATEGORY)),
    ("facets of 100,000 values", |_, _| Work::Facets(AUTHOR)),
];

fn last_serial(hits: &[Hit]) -> RangeInclusive<i64> {
    let serial = attribute(hits.last().map_or(1, |hit| hit.0 as usize), SERIAL, false);
    serial..=serial
}

/// A query, and all its matches in order.
type Ranking = (String, Vec<Hit>);

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let passages = shop.passages()?;
    let row = |id: usize, after_churn| {
        let texts = [&passages[id - 1].title, &passages[id - 1].body].map(Value::from);
        let values =
            (0..COLUMNS.len()).map(|column| spell(column, attribute(id, column, after_churn)));
        texts.into_iter().chain(values).collect()
    };
    let values: String = COLUMNS.iter().map(|(name, _)| format!(", {name} value")).collect();
    let fields = &format!("title^{}, body{values}", shop.options.title_weight);
    let source = Source {
        name: "valued".to_owned(),
        rows: shop.rows(),
        columns: &COLUMNS,
        fields,
        row: &row,
    };
    let kinds = rankings(shop, &source.store(shop, Sqlite, false)?)?;
    let peer =
        shop.engines(|engine| engine == Tantivy).first().map(|_| Peer::open(shop)).transpose()?;
    let (mut tables, mut peer_times) = (Vec::new(), BTreeMap::new());
    for after_churn in [false, true] {
        let state =
            if after_churn { "after a tenth of the rows changed (Tantivy fresh)" } else { "fresh" };
        let mut table = Table::new(format!("Filters, sorting and facets, {state}, µs"));
        let engines = shop.engines(Engine::is_inlay).into_iter();
        let stores: Vec<_> = engines
            .map(|engine| Ok((engine, source.store(shop, engine, after_churn)?)))
            .collect::<Result<_>>()?;
        for (work, make) in WORKS {
            for (kind, rankings) in &kinds {
                let questions: Vec<_> = rankings
                    .iter()
                    .enumerate()
                    .map(|(at, ranking)| (ranking, make(at, &ranking.1)))
                    .collect();
                let right: Vec<Rows> = questions
                    .iter()
                    .map(|(ranking, work)| work.answer(&ranking.1, after_churn))
                    .collect();
                let label = format!("{kind}, {work}");
                let row = table
                    .row(&label)
                    .aim(&[Lower(Sqlite, Tantivy, 2.0), Near(Postgres, Sqlite, 1.2, 50.0)]);
                for (engine, store) in &stores {
                    row.set_samples(*engine, time_inlay(shop, store, &questions, &right)?);
                }
                if let Some(peer) = peer.as_ref().filter(|_| !after_churn) {
                    peer_times.insert(label.clone(), time_peer(shop, peer, &questions, &right)?);
                }
                if let Some(times) = peer_times.get(&label) {
                    row.set_samples(Tantivy, times.clone());
                }
            }
        }
        table.add_geometric_mean(&[Lower(Sqlite, Tantivy, 2.0)]);
        tables.push(table);
    }
    Ok(tables)
}

fn rankings(shop: &Workshop, store: &SqlStore) -> Result<Vec<(&'static str, Vec<Ranking>)>> {
    let mut kinds = Vec::new();
    for (name, kind) in [("word", QueryKind::Word), ("any", QueryKind::Any)] {
        let mut rankings = Vec::new();
        for (query, expected) in
            shop.cases()?.iter().filter(|case| case.0.kind == kind).take(QUERIES)
        {
            let sql =
                "SELECT id, _score FROM docs_search($1) ORDER BY _score DESC LIMIT 1000000000";
            let hits = store.prepare_sql(sql.to_owned(), query.web_syntax())?()?;
            ensure!(
                hits.len() == expected.count,
                "{} rows match {}",
                hits.len(),
                query.web_syntax()
            );
            expected.check(&hits[..hits.len().min(100)], 100, |id| id)?;
            rankings.push((query.web_syntax(), hits));
        }
        kinds.push((name, rankings));
    }
    let every = ("*".to_owned(), (1..=shop.rows() as i64).map(|id| (id, 0.0)).collect());
    kinds.push(("*", vec![every; 3]));
    Ok(kinds)
}

impl Work {
    fn answer(&self, hits: &[Hit], after_churn: bool) -> Rows {
        let of = |hit: &Hit, column| attribute(hit.0 as usize, column, after_churn);
        let row = |hit: &Hit| vec![hit.0.into(), hit.1.into()];
        match self {
            Self::Filter(column, range) | Self::Where(column, range) => hits
                .iter()
                .filter(|hit| range.contains(&of(hit, *column)))
                .take(10)
                .map(row)
                .collect(),
            Self::Sort(column) => {
                let mut hits = hits.to_vec();
                hits.sort_by_cached_key(|hit| (Reverse(of(hit, *column)), hit.0));
                hits.iter().take(10).map(row).collect()
            }
            Self::Facets(column) => {
                let mut counts = BTreeMap::<i64, i64>::new();
                hits.iter().for_each(|hit| *counts.entry(of(hit, *column)).or_default() += 1);
                let mut counts = Vec::from_iter(counts);
                counts.sort_by_key(|(_, count)| Reverse(*count));
                counts
                    .iter()
                    .take(10)
                    .map(|&(value, count)| vec![spell(*column, value), count.into()])
                    .collect()
            }
        }
    }

    /// A statement whose parameters are the query and this text.
    fn sql(&self) -> (String, String) {
        let search = "SELECT id, _score FROM docs_search";
        match self {
            Self::Filter(column, range) => {
                let (low, high) = (range.start(), range.end());
                let test = match spell(*column, *low) {
                    Value::Text(text) => format!("\"{text}\""),
                    _ if low == high => low.to_string(),
                    _ => format!(r#"{{"$gte": {low}, "$lte": {high}}}"#),
                };
                let options = format!(r#"{{"filter": {{"{}": {test}}}}}"#, COLUMNS[*column].0);
                (format!("{search}($1, $2) ORDER BY _score DESC LIMIT 10"), options)
            }
            Self::Where(column, range) => {
                let condition = format!("{} = CAST($2 AS bigint)", COLUMNS[*column].0);
                (
                    format!("{search}($1) WHERE {condition} ORDER BY _score DESC LIMIT 10"),
                    range.start().to_string(),
                )
            }
            Self::Sort(column) => (
                format!("{search}($1, $2) LIMIT 10"),
                format!(r#"{{"sort": "-{}"}}"#, COLUMNS[*column].0),
            ),
            Self::Facets(column) => (
                "SELECT value, count FROM inlay_facets('docs_search', $1, $2)".to_owned(),
                COLUMNS[*column].0.to_owned(),
            ),
        }
    }
}

fn time_inlay(
    shop: &Workshop,
    store: &SqlStore,
    questions: &[(&Ranking, Work)],
    right: &[Rows],
) -> Result<Vec<f64>> {
    let statement = prepare(&store.db, &questions[0].1.sql().0)?;
    let texts: Vec<_> =
        questions.iter().map(|(ranking, work)| [ranking.0.clone(), work.sql().1]).collect();
    time(
        shop,
        &texts,
        |texts| statement(texts),
        |at, rows| {
            ensure!(*rows == right[at], "{:?} gave {rows:?}, not {:?}", texts[at], right[at]);
            Ok(())
        },
    )
}

/// Tantivy has other tokens and scores, so only its silence can be caught.
fn time_peer(
    shop: &Workshop,
    peer: &Peer,
    questions: &[(&Ranking, Work)],
    right: &[Rows],
) -> Result<Vec<f64>> {
    let ask = |(ranking, work): &(&Ranking, Work)| peer.rows_found(&ranking.0, work);
    let found = questions.iter().map(ask).sum::<Result<usize>>()?;
    ensure!(
        2 * found >= right.iter().map(Vec::len).sum(),
        "Tantivy found {found} rows for {:?}",
        questions[0].1
    );
    time(shop, questions, ask, |_, _| Ok(()))
}
