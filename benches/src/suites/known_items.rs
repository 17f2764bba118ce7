//! Searches for one row that a person has in mind: how often is it not the first?

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};
use inlay_tests::{output_of, params};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::corpus;
use crate::engines::Engine::{self, Postgres, Sqlite};
use crate::engines::Meilisearch;
use crate::engines::rows::fill;
use crate::report::Table;
use crate::report::Target::Near;
use crate::workshop::{Workshop, script};

const CATALOGUES: [&str; 2] = ["places", "packages"];
const TYPED_FILE: &str = "typed-queries.jsonl";
/// The kind of the searches in [`TYPED_FILE`]. `known_items.py` names the kinds that it samples.
const TYPED: &str = "typed";
const OPTIONS: &str = r#"{"prefix": true, "fuzzy": true, "boost": "popularity"}"#;
/// The rows that a search box shows.
const SHOWN: usize = 5;

#[derive(Deserialize)]
struct Item {
    id: i64,
    name: String,
    detail: String,
    popularity: i64,
}

#[derive(Deserialize)]
struct Sampled {
    kind: String,
    query: String,
    answer: i64,
}

#[derive(Deserialize)]
struct Typed {
    catalogue: String,
    query: String,
    /// Ids or names.
    answers: Vec<Json>,
}

struct Search {
    kind: String,
    query: String,
    /// Any of these rows is right.
    answers: Vec<i64>,
}

/// Where an engine put the row that one search meant.
struct Outcome {
    catalogue: &'static str,
    kind: String,
    rank: Option<usize>,
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Known items: searches that miss the first place");
    let Some(data) = &shop.options.data else {
        table.note(format!("Not measured: pass `--data` a folder with places and `{TYPED_FILE}`."));
        return Ok(table);
    };
    let start = |peers| Meilisearch::start(peers, &shop.path("meilisearch"));
    let peer = shop.options.peers.as_deref().map(start).transpose()?;
    let mut outcomes: BTreeMap<Engine, Vec<Outcome>> = BTreeMap::new();
    for catalogue in CATALOGUES {
        let lines = known_items(catalogue, data, "--rows");
        let items: Vec<Item> = corpus::json_lines(lines.as_bytes(), usize::MAX)?;
        let searches = searches(catalogue, data, &items, shop.options.seed)?;
        let mut rankings = Vec::new();
        for engine in shop.engines(Engine::is_inlay) {
            rankings.push((engine, on_inlay(shop, engine, &items, &searches)?));
        }
        ensure!(rankings.is_sorted_by(|a, b| a.1 == b.1), "the hosts rank {catalogue} differently");
        if let Some(peer) = &peer {
            rankings.push((Engine::Meilisearch, on_meilisearch(peer, &lines, &searches)?));
        }
        for (engine, rankings) in rankings {
            let outcome = |(search, ids): (&Search, Vec<i64>)| Outcome {
                catalogue,
                kind: search.kind.clone(),
                rank: ids.iter().position(|id| search.answers.contains(id)),
            };
            outcomes.entry(engine).or_default().extend(searches.iter().zip(rankings).map(outcome));
        }
        table.note(format!("There are {} {catalogue}.", items.len()));
    }
    for (engine, outcomes) in &outcomes {
        count_misses(&mut table, *engine, outcomes);
    }
    table.note(format!("Inlay indexes `name^3, detail`, and is given `{OPTIONS}`."));
    if let Some(peer) = &peer {
        let version = peer.version()?;
        table.note(format!("Meilisearch {version} has its default rules, then `popularity:desc`."));
    }
    Ok(table)
}

fn known_items(catalogue: &str, data: &Path, argument: &str) -> String {
    output_of(script("known_items.py").args([catalogue, argument, "--data"]).arg(data))
}

fn searches(catalogue: &str, data: &Path, items: &[Item], seed: u64) -> Result<Vec<Search>> {
    let sampled = known_items(catalogue, data, &format!("--seed={seed}"));
    let mut searches: Vec<Search> = corpus::json_lines(sampled.as_bytes(), usize::MAX)?
        .into_iter()
        .map(|Sampled { kind, query, answer }| Search { kind, query, answers: vec![answer] })
        .collect();
    let typed: Vec<Typed> = corpus::json_lines(corpus::open(&data.join(TYPED_FILE))?, usize::MAX)?;
    for Typed { query, answers, .. } in typed.into_iter().filter(|it| it.catalogue == catalogue) {
        let is_right = |item: &&Item| answers.iter().any(|it| *it == item.id || *it == item.name);
        let answers: Vec<i64> = items.iter().filter(is_right).map(|item| item.id).collect();
        ensure!(!answers.is_empty(), "the answer to {query:?} is not among the {catalogue}");
        searches.push(Search { kind: TYPED.to_owned(), query, answers });
    }
    Ok(searches)
}

fn on_inlay(
    shop: &Workshop,
    engine: Engine,
    items: &[Item],
    searches: &[Search],
) -> Result<Vec<Vec<i64>>> {
    let db = &shop.load(engine, "scratch", &[])?.into_sql().db;
    let key = db.pick("integer", "bigint");
    db.run(&format!(
        "CREATE TABLE items (id {key} PRIMARY KEY, name text, detail text, popularity bigint)"
    ));
    let rows = items.iter().map(|it| params![it.id, &it.name, &it.detail, it.popularity].to_vec());
    fill(db, "items", 4, rows)?;
    db.run("SELECT inlay_create('items_search', 'items', 'name^3, detail, popularity value')");
    let sql = format!("SELECT id FROM items_search($1, $2) ORDER BY _score DESC LIMIT {SHOWN}");
    Ok(searches.iter().map(|search| db.integers(&sql, params![&search.query, OPTIONS])).collect())
}

fn on_meilisearch(peer: &Meilisearch, rows: &str, searches: &[Search]) -> Result<Vec<Vec<i64>>> {
    // An index is kept for later runs, and Debian's list of packages changes.
    let mut hasher = DefaultHasher::new();
    rows.hash(&mut hasher);
    let name = format!("items-{:x}", hasher.finish());
    peer.index(&name, rows, &["name", "detail"], "popularity:desc")?;
    searches.iter().map(|search| peer.best_ids(&name, &search.query, SHOWN)).collect()
}

fn count_misses(table: &mut Table, engine: Engine, outcomes: &[Outcome]) {
    let misses = |outcomes: &[&Outcome], places: usize| {
        outcomes.iter().filter(|it| it.rank.is_none_or(|rank| rank >= places)).count() as f64
    };
    let (typed, sampled): (Vec<_>, Vec<_>) = outcomes.iter().partition(|it| it.kind == TYPED);
    for group in sampled.chunk_by(|a, b| (a.catalogue, &a.kind) == (b.catalogue, &b.kind)) {
        let label = format!("{}, {}, of {}", group[0].catalogue, group[0].kind, group.len());
        table.row(&label).set(engine, misses(group, 1));
    }
    let targets = [Sqlite, Postgres].map(|host| Near(host, Engine::Meilisearch, 0.5, 0.0));
    for (name, group, targets) in [("sampled", sampled, &targets[..]), (TYPED, typed, &[])] {
        let label = format!("all {} {name}", group.len());
        table.row(&label).set(engine, misses(&group, 1)).aim(targets);
        table.row(&format!("{label}, not in the first {SHOWN}")).set(engine, misses(&group, SHOWN));
    }
}
