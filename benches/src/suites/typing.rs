//! What a search box costs: each keystroke, a boost, and the natural ranking itself. Each is timed
//! beside the same engine's search without it.

use std::cell::OnceCell;
use std::convert::identity;

use anyhow::{Context, Result};
use inlay_tests::Value;

use super::browse::Source;
use super::timing::time_all;
use crate::corpus::{Query, QueryKind, SearchOptions, popularity};
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::{Hit, Prepared, SqlStore};
use crate::exact::{Concordance, Expected};
use crate::report::Target::AtMost;
use crate::report::{Table, mean};
use crate::workshop::Workshop;
use crate::{chosen, spelling};

const LIMIT: usize = 10;
const DEFAULT: SearchOptions = SearchOptions::DEFAULT;
const PREFIX: SearchOptions = SearchOptions { prefix: true, ..DEFAULT };
const FUZZY: SearchOptions = SearchOptions { fuzzy: true, ..PREFIX };
const SEARCH_BOX: SearchOptions = SearchOptions { boost: true, ..FUZZY };
const BOOST: SearchOptions = SearchOptions { boost: true, ..DEFAULT };
const TEXTBOOK: SearchOptions = SearchOptions { textbook: true, ..DEFAULT };

/// Times searches on one host.
struct Timer<'a> {
    shop: &'a Workshop<'a>,
    engine: Engine,
    store: SqlStore,
    /// Read only if some answers are not remembered.
    concordance: &'a OnceCell<Concordance>,
}

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    let mut keystrokes = Table::new("Typing two words, top 10, µs");
    let mut rankings = Table::new("Rankings and boosts, top 10, µs");
    let (queries, concordance) = (shop.queries()?, &OnceCell::new());
    for engine in shop.engines(Engine::is_inlay) {
        let timer = Timer { shop, engine, store: store(shop, engine)?, concordance };
        time_keystrokes(&mut keystrokes, &timer, &queries)?;
        time_rankings(&mut rankings, &timer, &queries)?;
    }
    if !keystrokes.is_empty() {
        keystrokes.note("Every keystroke has `prefix`. The finished words have no options.");
    }
    Ok(vec![keystrokes, rankings])
}

/// The passages, each with a popularity.
fn store(shop: &Workshop, engine: Engine) -> Result<SqlStore> {
    let row = |id: usize, _| {
        let passage = &shop.passages().expect("the corpus can be read")[id - 1];
        vec![Value::from(&passage.title), Value::from(&passage.body), popularity(id).into()]
    };
    let source = Source {
        name: "popular".to_owned(),
        rows: shop.rows(),
        columns: &[("popularity", "bigint")],
        fields: &format!("title^{}, body, popularity value", shop.options.title_weight),
        row: &row,
    };
    source.store(shop, engine, false)
}

fn time_keystrokes(table: &mut Table, timer: &Timer, queries: &[Query]) -> Result<()> {
    let of_any = queries.iter().filter(|query| query.kind == QueryKind::Any);
    let finished: Vec<Query> = of_any.map(|query| any(query.words[..2].to_vec())).collect();
    let typed: Vec<Query> = finished.iter().flat_map(keystrokes).collect();
    let ways = [
        ("`prefix`", PREFIX, Some(3.0)),
        ("`fuzzy`", FUZZY, Some(5.0)),
        ("`fuzzy` and `boost`", SEARCH_BOX, None),
    ];
    for (name, options, limit) in ways {
        let label = format!("keystroke with {name}");
        if !label.contains(&timer.shop.options.only) {
            continue;
        }
        let [times, finished_times] = timer.time([(&typed, options), (&finished, DEFAULT)])?;
        set_ratio(table, timer.engine, &label, "finished words", [&times, &finished_times], limit);
        for (word, letters) in [1, 2].into_iter().flat_map(|word| [1, 2, 3, 4].map(|n| (word, n))) {
            let is_at_stage = |query: &Query| {
                query.words.len() == word && query.words[word - 1].len().min(4) == letters
            };
            let times = typed.iter().zip(&times).filter(|(query, _)| is_at_stage(query));
            let more = if letters == 4 { " and later" } else { "" };
            let row = table.row(&format!("{name}: word {word}, letter {letters}{more}"));
            row.set_samples(timer.engine, times.map(|(_, time)| *time).collect());
        }
    }
    Ok(())
}

fn time_rankings(table: &mut Table, timer: &Timer, queries: &[Query]) -> Result<()> {
    for kind in chosen(&timer.shop.options.kind) {
        let queries: Vec<Query> = queries.iter().filter(|it| it.kind == kind).cloned().collect();
        let comparisons = [
            ("natural", DEFAULT, "`bm25`", TEXTBOOK, 1.3),
            ("`boost`", BOOST, "no boost", DEFAULT, 2.0),
        ];
        for (name, options, other_name, other, limit) in comparisons {
            let label = format!("{}, {name}", spelling(&kind));
            if label.contains(&timer.shop.options.only) {
                let [times, others] = timer.time([(&queries, options), (&queries, other)])?;
                set_ratio(table, timer.engine, &label, other_name, [&times, &others], Some(limit));
            }
        }
    }
    Ok(())
}

/// Sets rows for some times, for the others that they are compared with, and for the ratio.
fn set_ratio(
    table: &mut Table,
    engine: Engine,
    label: &str,
    other_name: &str,
    [times, others]: [&[f64]; 2],
    limit: Option<f64>,
) {
    table.row(label).set_samples(engine, times.to_vec());
    table.row(&format!("{label}: {other_name}")).set_samples(engine, others.to_vec());
    let row = table.row(&format!("{label}, × {other_name}"));
    row.set(engine, mean(times) / mean(others));
    if let Some(limit) = limit {
        row.aim(&[AtMost(Sqlite, limit), AtMost(Postgres, limit)]);
    }
}

/// What the box holds after each letter.
fn keystrokes(query: &Query) -> Vec<Query> {
    let mut typed = Vec::new();
    for (at, word) in query.words.iter().enumerate() {
        for letters in 1..=word.len() {
            typed.push(any([&query.words[..at], &[word[..letters].to_owned()]].concat()));
        }
    }
    typed
}

fn any(words: Vec<String>) -> Query {
    Query { kind: QueryKind::Any, words }
}

impl Timer<'_> {
    /// Each query's median time, in two series. Every pass asks both, so that a slow spell of the
    /// machine does not fall on one alone.
    fn time(&self, series: [(&[Query], SearchOptions); 2]) -> Result<[Vec<f64>; 2]> {
        let asked: Vec<(&Query, SearchOptions)> = series
            .iter()
            .flat_map(|&(queries, options)| queries.iter().map(move |query| (query, options)))
            .collect();
        let mut expected: Vec<Expected> = Vec::new();
        for (queries, options) in series {
            expected.extend(self.answers(queries, options)?);
        }
        let searches = asked.iter().map(|&(query, options)| self.prepare(query, options));
        let check = |at: usize, hits: &Vec<Hit>| {
            let (query, options) = asked[at];
            let outcome = expected[at].check(hits, LIMIT, identity);
            outcome.with_context(|| {
                format!("{}: a wrong answer to {} {options}", self.engine, query.web_syntax())
            })
        };
        let searches: Vec<Prepared> = searches.collect::<Result<_>>()?;
        let mut times = time_all(self.shop, searches, |search| search(), check)?;
        let others = times.split_off(series[0].0.len());
        Ok([times, others])
    }

    fn answers(&self, queries: &[Query], options: SearchOptions) -> Result<Vec<Expected>> {
        let shop = self.shop;
        shop.remembered((queries, options, shop.rows(), include_str!("../corpus.rs")), || {
            eprintln!("scoring every row for the right answers under {options}");
            let (passages, weight) = (shop.passages()?, shop.options.title_weight);
            let all = self.concordance.get_or_init(|| Concordance::new(passages, weight, None));
            Ok(queries.iter().map(|query| Expected::new(all.matches(query, options))).collect())
        })
    }

    fn prepare(&self, query: &Query, options: SearchOptions) -> Result<Prepared<'_>> {
        let sql = format!(
            "SELECT id, _score FROM docs_search($1, '{options}') ORDER BY _score DESC LIMIT {LIMIT}"
        );
        self.store.prepare_sql(sql, query.web_syntax())
    }
}
