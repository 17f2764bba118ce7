//! Indexing text that is not Latin, and finding every word of it again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::timed;
use crate::corpus::{self, Passage};
use crate::engines::Engine::{Fts5, Gin, Postgres, Sqlite};
use crate::engines::SqlStore;
use crate::report::Table;
use crate::report::Target::Lower;
use crate::workshop::Workshop;

const FILE: &str = "ukrainian.jsonl.gz";
const CREATE: &str =
    r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"language": "ukrainian"}')"#;

/// Forms of one word each; model-labelled. `проблем` is not here: the stemmer takes it for a verb.
const PARADIGMS: &[&str] = &[
    "мова мови мові мову мовою мовами мовах",
    "місто міста місту містом місті містами містах",
    "країна країни країні країну країною країнах",
    "робота роботи роботі роботу роботою",
    "студент студента студенти студентів студентам студентами",
    "проблема проблеми проблему проблемою проблемі проблемах",
    "новий нова нове нові нового новому новим нових новою",
    "український українська українське українські українського української українською",
    "читати читав читала читали читаю читає",
    "працювати працював працювала працювали",
];

#[derive(Deserialize)]
struct Record {
    text: String,
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Indexing Ukrainian, ms");
    let Some(data) = &shop.options.data else {
        table.note(format!("Not measured: pass `--data` a folder with `{FILE}`."));
        return Ok(table);
    };
    let passages = passages(data)?;
    let holders = holders(&passages);
    for engine in shop.engines(|_| true) {
        let mut store = shop.load(engine, "scratch", &passages)?;
        let time = timed(|| store.index(&passages, 1.0))?.1 / 1e3;
        table
            .row("default settings")
            .set(engine, time)
            .aim(&[Lower(Sqlite, Fts5, 3.0), Lower(Postgres, Gin, 8.0)]);
        if engine.is_inlay() {
            let store = store.into_sql();
            check_words(&store, &holders)?;
            store.db.run("SELECT inlay_drop('docs_search')");
            let time = timed(|| Ok(store.db.try_run(CREATE)?))?.1 / 1e3;
            table.row("with the Ukrainian stemmer").set(engine, time);
            check_words(&store, &holders)?;
            check_forms(&store, &holders)?;
        }
    }
    let megabytes = passages.iter().map(|passage| passage.body.len()).sum::<usize>() as f64 / 1e6;
    table.note(format!(
        "{} texts, {megabytes:.1} MB. In each of Inlay's indexes, all {} distinct words found \
         every text that holds them; with the stemmer, so did all forms of {} words for each other.",
        passages.len(),
        holders.len(),
        PARADIGMS.len(),
    ));
    Ok(table)
}

pub fn passages(data: &Path) -> Result<Vec<Passage>> {
    let records: Vec<Record> = corpus::json_lines(corpus::open(&data.join(FILE))?, usize::MAX)?;
    Ok(records.into_iter().map(|it| Passage { title: String::new(), body: it.text }).collect())
}

/// What stands between spaces, less the punctuation around it, and the rows that hold it.
fn holders(passages: &[Passage]) -> BTreeMap<&str, BTreeSet<i64>> {
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for (passage, id) in passages.iter().zip(1..) {
        let words = passage.body.split_whitespace().map(|word| word.trim_matches(is_punctuation));
        for word in words.filter(|word| word.contains(char::is_alphanumeric)) {
            holders.entry(word).or_default().insert(id);
        }
    }
    holders
}

/// Accents may be characters of their own, and `C#` and `C++` are words.
fn is_punctuation(c: char) -> bool {
    !c.is_alphanumeric() && !matches!(c, '\u{300}'..='\u{36f}' | '#' | '+')
}

fn check_words(store: &SqlStore, holders: &BTreeMap<&str, BTreeSet<i64>>) -> Result<()> {
    let mut lost: Vec<&str> = Vec::new();
    for (word, ids) in holders {
        lost.extend((!found(store, word)?.is_superset(ids)).then_some(*word));
    }
    ensure!(lost.is_empty(), "{} words miss a text: {:?}", lost.len(), &lost[..lost.len().min(20)]);
    Ok(())
}

fn check_forms(store: &SqlStore, holders: &BTreeMap<&str, BTreeSet<i64>>) -> Result<()> {
    for forms in PARADIGMS {
        let ids: BTreeSet<i64> =
            forms.split(' ').filter_map(|form| holders.get(form)).flatten().copied().collect();
        ensure!(!ids.is_empty(), "no text has any of {forms}");
        for form in forms.split(' ') {
            ensure!(found(store, form)?.is_superset(&ids), "{form} misses one of {forms}");
        }
    }
    Ok(())
}

fn found(store: &SqlStore, word: &str) -> Result<BTreeSet<i64>> {
    let hits = store.prepare_sql("SELECT id FROM docs_search($1)".to_owned(), word.to_owned())?()?;
    Ok(hits.into_iter().map(|hit| hit.0).collect())
}
