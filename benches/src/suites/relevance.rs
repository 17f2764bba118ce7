//! nDCG@10 with linear gain on judged collections: any word matches, and fields weigh the same.

use std::collections::HashMap;
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::corpus::{self, Passage, Query, QueryKind};
use crate::engines::Engine::{self, Fts5, Postgres, Sqlite};
use crate::engines::Store;
use crate::report::Table;
use crate::report::Target::Higher;
use crate::workshop::Workshop;

const DEPTH: usize = 10;

#[derive(Deserialize)]
struct Record {
    id: String,
    #[serde(default)]
    title: String,
    text: String,
}

/// The grade of each judged row, by id.
type Grades = HashMap<i64, f64>;
type JudgedQuery = (Query, Grades);

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Relevance, nDCG@10");
    let Some(data) = &shop.options.data else {
        table.note("Not measured: pass `--data` a folder with judged collections in `relevance/`.");
        return Ok(table);
    };
    for collection in collections(data)? {
        let (passages, queries) = read(&collection)?;
        for engine in shop.engines(|_| true) {
            let mut store = shop.load(engine, "scratch", &passages)?;
            store.index(&passages, 1.0)?;
            let name = collection.file_name().unwrap_or_default().to_string_lossy();
            for (suffix, repeats) in [("", false), (", `repeats`", true)] {
                let gains = queries.iter().map(|(query, grades)| {
                    Ok(ndcg(&best_ids(&store, engine, query, repeats)?, grades))
                });
                let row = table.row(&format!("{name}{suffix}"));
                row.set_samples(engine, gains.collect::<Result<_>>()?);
                row.aim(&[Higher(Sqlite, Fts5, 0.97), Higher(Postgres, Fts5, 0.97)]);
            }
        }
    }
    table.note("FTS5 always scores a word once for each time that a query has it. Inlay does with `repeats`.");
    Ok(table)
}

fn best_ids(store: &Store, engine: Engine, query: &Query, repeats: bool) -> Result<Vec<i64>> {
    match store {
        Store::Sql(store) if repeats && engine.is_inlay() => {
            let sql = format!(
                r#"SELECT id, _score FROM docs_search($1, '{{"repeats": true}}') ORDER BY _score DESC LIMIT {DEPTH}"#
            );
            Ok(store.prepare_sql(sql, query.web_syntax())?()?
                .into_iter()
                .map(|hit| hit.0)
                .collect())
        }
        _ => store.best_ids(query, DEPTH),
    }
}

/// The folder of each.
pub(super) fn collections(data: &Path) -> Result<Vec<PathBuf>> {
    let folder = data.join("relevance");
    let entries = folder.read_dir().with_context(|| folder.display().to_string())?;
    let mut collections: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    collections.sort();
    Ok(collections)
}

/// The documents, and the queries that have a relevant one.
pub(super) fn read(folder: &Path) -> Result<(Vec<Passage>, Vec<JudgedQuery>)> {
    let records =
        |name| corpus::json_lines::<Record>(corpus::open(&folder.join(name))?, usize::MAX);
    let documents = records("docs.jsonl.gz")?;
    let ids: HashMap<&str, i64> = documents.iter().map(|d| d.id.as_str()).zip(1..).collect();
    let mut judged: HashMap<String, Grades> = HashMap::new();
    for line in read_to_string(corpus::open(&folder.join("qrels.tsv.gz"))?)?.lines() {
        let [query, document, grade] = line.split('\t').collect::<Vec<_>>()[..] else {
            bail!("a judgment is query, document and grade, not {line:?}")
        };
        let id = *ids.get(document).with_context(|| format!("no document {document}"))?;
        let grade: f64 = grade.parse()?;
        if grade > 0.0 {
            judged.entry(query.to_owned()).or_default().insert(id, grade);
        }
    }
    let queries = records("queries.jsonl.gz")?.into_iter().filter_map(|query| {
        let words =
            query.text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let words = words.map(str::to_lowercase).collect();
        Some((Query { kind: QueryKind::Any, words }, judged.remove(&query.id)?))
    });
    let queries = queries.collect();
    Ok((documents.into_iter().map(|d| Passage { title: d.title, body: d.text }).collect(), queries))
}

pub(super) fn ndcg(ranking: &[i64], grades: &Grades) -> f64 {
    let discounted = |gains: Vec<f64>| -> f64 {
        gains.iter().take(DEPTH).zip(2..).map(|(gain, rank)| gain / f64::from(rank).log2()).sum()
    };
    let mut ideal: Vec<f64> = grades.values().copied().collect();
    ideal.sort_by(|a, b| b.total_cmp(a));
    discounted(ranking.iter().map(|id| grades.get(id).copied().unwrap_or(0.0)).collect())
        / discounted(ideal)
}
