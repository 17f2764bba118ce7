//! Queries that people typed into a web search engine, which nothing was tuned on.

use std::convert::identity;

use anyhow::Result;
use serde::Deserialize;

use super::search::time;
use crate::corpus::{self, Query, QueryKind};
use crate::engines::Ask;
use crate::engines::Engine::{FasterPeer, Postgres, Sqlite};
use crate::report::Table;
use crate::report::Target::{Lower, Near};
use crate::workshop::Workshop;

const FILE: &str = "web-queries.jsonl";
/// A query's first tag, its label, and its kind.
const SHAPES: [(&str, &str, QueryKind); 6] = [
    ("term", "`the`", QueryKind::Word),
    ("union", "any", QueryKind::Any),
    ("intersection", "all", QueryKind::All),
    ("phrase", "phrase", QueryKind::Phrase),
    ("intersection_union", "`a +b`", QueryKind::Any),
    ("negated", "`+a -b`", QueryKind::Any),
];

#[derive(Deserialize)]
struct Record {
    query: String,
    tags: Vec<String>,
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Web queries, top 10, µs");
    let Some(data) = &shop.options.data else {
        table.note(format!("Not measured: pass `--data` a folder with `{FILE}`."));
        return Ok(table);
    };
    let records: Vec<Record> = corpus::json_lines(corpus::open(&data.join(FILE))?, usize::MAX)?;
    let (labels, queries): (Vec<_>, Vec<_>) = records.iter().filter_map(labelled).unzip();
    let cases = shop.answer_first(shop.rows(), queries)?;
    for engine in shop.inlay_and_libraries() {
        let store = shop.fresh(engine, shop.rows())?;
        for (_, label, _) in SHAPES {
            let cases = cases.iter().zip(&labels).filter(|(_, other)| **other == label);
            let cases: Vec<_> = cases.map(|(case, _)| case).collect();
            let times = time(shop, engine, &store, &cases, Ask::Top(10), identity)?;
            let targets = [Lower(Sqlite, FasterPeer, 2.0), Near(Postgres, Sqlite, 1.2, 50.0)];
            table.row(label).set_samples(engine, times).add_faster_peer().aim(&targets);
        }
    }
    table.add_geometric_mean(&[Lower(Sqlite, FasterPeer, 2.0)]);
    let unmatched = cases.iter().filter(|(_, expected)| expected.count == 0).count();
    table.note(format!("{unmatched} of the {} queries match no row.", cases.len()));
    Ok(table)
}

fn labelled(record: &Record) -> Option<(&'static str, Query)> {
    let &(_, label, kind) =
        SHAPES.iter().find(|shape| record.tags.first().is_some_and(|tag| tag == shape.0))?;
    let implied: &[char] = if kind == QueryKind::Any { &[] } else { &['+', '"'] };
    let words = record.query.split_whitespace().map(|word| word.trim_matches(implied).to_owned());
    Some((label, Query { kind, words: words.collect() }))
}
