//! Filters, sorting and facets beside Tantivy. Inlay's answers are checked against brute force.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use inlay_tests::Value;
use inlay_tests::oracle::agree;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::filters_tantivy::Peer;
use super::{Source, is_churned};
use crate::corpus::{Query, QueryKind, scatter};
use crate::engines::Engine::{self, Postgres, Sqlite, Tantivy};
use crate::engines::rows::{Rows, hits, prepare};
use crate::engines::{Hit, SqlStore};
use crate::exact::{self, Expected};
use crate::report::Table;
use crate::report::Target::{Lower, Near};
use crate::suites::timing::time_checked;
use crate::workshop::Workshop;

pub const COLUMNS: [(&str, &str); 5] = [
    ("serial", "bigint"),
    ("tenant", "bigint"),
    ("price", "bigint"),
    ("category", "text"),
    ("author", "text"),
];
const SERIAL: usize = 0;
pub const TENANT: usize = 1;
pub const PRICE: usize = 2;
pub const CATEGORY: usize = 3;
pub const AUTHOR: usize = 4;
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

#[derive(Debug, Clone, Serialize, Deserialize)]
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
    let worst = hits.iter().rev().min_by(|a, b| a.1.total_cmp(&b.1));
    let serial = attribute(worst.map_or(1, |hit| hit.0 as usize), SERIAL, false);
    serial..=serial
}

#[derive(Serialize, Deserialize)]
struct Question {
    query: String,
    work: Work,
    /// Before churn, and after.
    answers: [Answer; 2],
}

#[derive(Debug, Serialize, Deserialize)]
enum Answer {
    Ranked(Expected),
    /// In an order that no rounding of scores can change.
    Listed(Vec<Hit>),
    Counted(Vec<(String, i64)>),
}

/// For each query, its question for each of [`WORKS`].
type Questions = Vec<Vec<Question>>;

/// The corpus with [`COLUMNS`].
pub fn store(shop: &Workshop, engine: Engine, after_churn: bool) -> Result<SqlStore> {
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
    source.store(shop, engine, after_churn)
}

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let kinds = questions(shop)?;
    let peer =
        shop.engines(|engine| engine == Tantivy).first().map(|_| Peer::open(shop)).transpose()?;
    let (mut tables, mut peer_times) = (Vec::new(), BTreeMap::new());
    for after_churn in [false, true] {
        let Some(wanted) = shop.wanted(after_churn) else { continue };
        let state =
            if after_churn { "after a tenth of the rows changed (Tantivy fresh)" } else { "fresh" };
        let mut table = Table::new(format!("Filters, sorting and facets, {state}, µs"));
        let engines = shop.engines(Engine::is_inlay).into_iter();
        let stores: Vec<_> = engines
            .map(|engine| Ok((engine, store(shop, engine, after_churn)?)))
            .collect::<Result<_>>()?;
        for (at, (work, _)) in WORKS.iter().enumerate() {
            for (kind, questions) in &kinds {
                let questions: Vec<&Question> = questions.iter().map(|works| &works[at]).collect();
                let label = format!("{kind}, {work}");
                if !label.contains(wanted) {
                    continue;
                }
                let row = table
                    .row(&label)
                    .aim(&[Lower(Sqlite, Tantivy, 2.0), Near(Postgres, Sqlite, 1.2, 50.0)]);
                for (engine, store) in &stores {
                    row.set_samples(*engine, time_inlay(shop, store, &questions, after_churn)?);
                }
                if let Some(peer) = peer.as_ref().filter(|_| !peer_times.contains_key(&label)) {
                    peer_times.insert(label.clone(), time_peer(shop, peer, &questions)?);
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

fn questions(shop: &Workshop) -> Result<Vec<(String, Questions)>> {
    let ask = |query: String, at: usize, hits: &[Hit]| {
        let question = |(_, make): (&str, Maker)| {
            let work = make(at, hits);
            let answers = [false, true].map(|after_churn| work.answer(hits, after_churn));
            Question { query: query.clone(), work, answers }
        };
        Vec::from(WORKS.map(question))
    };
    ask_each(shop, include_str!("filters.rs"), ask)
}

/// For each kind of query, what `ask` makes of each query, its number and its matches. That is kept
/// from run to run until the `code` changes.
pub fn ask_each<T: Serialize + DeserializeOwned + Send>(
    shop: &Workshop,
    code: &str,
    ask: impl Fn(String, usize, &[Hit]) -> T + Sync,
) -> Result<Vec<(String, Vec<T>)>> {
    let cases = shop.cases()?.iter().map(|(query, _)| query);
    let is_asked = |query: &&Query| matches!(query.kind, QueryKind::Word | QueryKind::Any);
    let queries: Vec<Query> = cases.filter(is_asked).take(2 * QUERIES).cloned().collect();
    shop.remembered((&queries, shop.rows(), code), || {
        // The two kinds alternate.
        let digest = |at: usize, hits: Vec<Hit>| ask(queries[at].web_syntax(), at / 2, &hits);
        let asked = exact::answers(shop.passages()?, &queries, shop.options.title_weight, digest);
        let mut kinds = ["word", "any", "*"].map(|kind| (kind.to_owned(), Vec::new()));
        asked.into_iter().enumerate().for_each(|(at, questions)| kinds[at % 2].1.push(questions));
        let every: Vec<Hit> = (1..=shop.rows() as i64).map(|id| (id, 0.0)).collect();
        kinds[2].1.extend((0..3).map(|at| ask("*".to_owned(), at, &every)));
        Ok(kinds.into())
    })
}

impl Answer {
    fn check(&self, rows: &Rows) -> Result<()> {
        let is_right = match self {
            Self::Ranked(expected) => return expected.check(&hits(rows), 10, |id| id),
            Self::Listed(right) => {
                let same = |(a, b): (&Hit, &Hit)| a.0 == b.0 && agree(a.1, b.1);
                rows.len() == right.len() && hits(rows).iter().zip(right).all(same)
            }
            Self::Counted(right) => {
                let counts = rows.iter().map(|row| (row[0].text().to_owned(), row[1].integer()));
                counts.eq(right.iter().cloned())
            }
        };
        ensure!(is_right, "{rows:?}, not {self:?}");
        Ok(())
    }

    fn rows(&self) -> usize {
        match self {
            Self::Ranked(expected) => expected.count.min(10),
            Self::Listed(hits) => hits.len(),
            Self::Counted(counts) => counts.len(),
        }
    }
}

impl Work {
    /// From all the query's matches, in order of id.
    fn answer(&self, hits: &[Hit], after_churn: bool) -> Answer {
        let of = |hit: &Hit, column| attribute(hit.0 as usize, column, after_churn);
        match self {
            Self::Filter(column, range) | Self::Where(column, range) => {
                let kept = hits.iter().filter(|hit| range.contains(&of(hit, *column))).copied();
                match hits.first() {
                    Some((_, 0.0)) => Answer::Listed(kept.take(10).collect()),
                    _ => Answer::Ranked(Expected::new(kept.collect())),
                }
            }
            Self::Sort(column) => {
                let mut hits = hits.to_vec();
                hits.sort_by_cached_key(|hit| (Reverse(of(hit, *column)), hit.0));
                Answer::Listed(hits.iter().take(10).copied().collect())
            }
            Self::Facets(column) => {
                let mut counts = BTreeMap::<i64, i64>::new();
                hits.iter().for_each(|hit| *counts.entry(of(hit, *column)).or_default() += 1);
                let mut counts = Vec::from_iter(counts);
                counts.sort_by_key(|(_, count)| Reverse(*count));
                let spelled = |&(value, count): &_| (spell(*column, value).to_string(), count);
                Answer::Counted(counts.iter().take(10).map(spelled).collect())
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
    questions: &[&Question],
    after_churn: bool,
) -> Result<Vec<f64>> {
    let statement = prepare(&store.db, &questions[0].work.sql().0)?;
    let texts: Vec<_> = questions.iter().map(|it| [it.query.clone(), it.work.sql().1]).collect();
    let check = |at: usize, rows: &Rows| {
        let right = &questions[at].answers[usize::from(after_churn)];
        right.check(rows).with_context(|| format!("a wrong answer to {:?}", texts[at]))
    };
    time_checked(shop, &texts, |texts| statement(*texts), check)
}

/// Tantivy has other tokens and scores, so only its silence can be caught.
fn time_peer(shop: &Workshop, peer: &Peer, questions: &[&Question]) -> Result<Vec<f64>> {
    let (mut found, mut right) = (0, 0);
    let tally = |at: usize, rows: &usize| {
        found += rows;
        right += questions[at].answers[0].rows();
        Ok(())
    };
    let times = time_checked(shop, questions, |it| peer.rows_found(&it.query, &it.work), tally)?;
    ensure!(2 * found >= right, "Tantivy found {found} rows for {:?}", questions[0].work);
    Ok(times)
}
