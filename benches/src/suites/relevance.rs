//! nDCG@10 with linear gain on judged collections: any word matches, and fields weigh the same.

use std::collections::{BTreeMap, HashMap};
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use inlay_tests::{Db, params};
use serde::Deserialize;

use crate::corpus::{self, Passage, Query, QueryKind};
use crate::engines::Engine::{self, Lucene, Postgres, Sqlite};
use crate::engines::{SqlStore, lucene};
use crate::report::Table;
use crate::report::Target::Higher;
use crate::workshop::Workshop;

const DEPTH: usize = 10;
/// The queries are prose, whose quotes, dashes and parentheses are no operators.
const DEFAULT: &str = r#"{"syntax": "plain"}"#;
const TEXTBOOK: &str = r#"{"syntax": "plain", "ranking": "bm25"}"#;

#[derive(Deserialize)]
struct Record {
    id: String,
    #[serde(default)]
    title: String,
    text: String,
}

/// The grade of each judged row, by id.
type Grades = HashMap<i64, f64>;

pub(super) struct JudgedQuery {
    pub text: String,
    pub grades: Grades,
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("Relevance, nDCG@10");
    let Some(data) = &shop.options.data else {
        table.note("Not measured: pass `--data` a folder with judged collections in `relevance/`.");
        return Ok(table);
    };
    let mut means: BTreeMap<Engine, Vec<f64>> = BTreeMap::new();
    for collection in collections(data)? {
        let name = collection.file_name().unwrap_or_default().to_string_lossy();
        if !name.contains(&shop.options.only) {
            continue;
        }
        let (passages, queries) = read(&collection)?;
        let gains = |rankings: Vec<Vec<i64>>| -> Vec<f64> {
            rankings.iter().zip(&queries).map(|(ids, query)| ndcg(ids, &query.grades)).collect()
        };
        for engine in shop.engines(|_| true) {
            let mut store = shop.load(engine, "scratch", &passages)?;
            store.index(&passages, 1.0)?;
            match store.as_sql().filter(|_| engine.is_inlay()) {
                Some(SqlStore { db, .. }) => {
                    table.row(&name).set_samples(engine, gains(on_inlay(db, &queries, DEFAULT)));
                    let textbook = gains(on_inlay(db, &queries, TEXTBOOK));
                    table.row(&format!("{name}, `bm25`")).set_samples(engine, textbook);
                }
                None => {
                    let best = queries.iter().map(|query| store.best_ids(&query.words(), DEPTH));
                    table.row(&name).set_samples(engine, gains(best.collect::<Result<_>>()?));
                }
            }
        }
        if let Some(peers) = &shop.options.peers {
            let texts: Vec<&str> = queries.iter().map(|query| query.text.as_str()).collect();
            let rankings = lucene::best_ids(peers, &passages, &texts, DEPTH)?;
            table.row(&name).set_samples(Lucene, gains(rankings));
        }
        table.row(&name).aim(&[Higher(Sqlite, Lucene, 0.97), Higher(Postgres, Lucene, 0.97)]);
        for (engine, figure) in table.figures(&name) {
            means.entry(engine).or_default().push(figure);
        }
    }
    for (engine, figures) in means {
        let targets = [Higher(Sqlite, Lucene, 1.0), Higher(Postgres, Lucene, 1.0)];
        table.row("mean").set_samples(engine, figures).aim(&targets);
    }
    table.note(
        "Inlay and Lucene are given each query as it is written, and the others its words. Rows \
         marked `bm25` have that `ranking`, and do not count in the mean.",
    );
    Ok(table)
}

fn on_inlay(db: &Db, queries: &[JudgedQuery], options: &str) -> Vec<Vec<i64>> {
    let sql = format!("SELECT id FROM docs_search($1, $2) ORDER BY _score DESC LIMIT {DEPTH}");
    queries.iter().map(|query| db.integers(&sql, params![&query.text, options])).collect()
}

impl JudgedQuery {
    /// Without the punctuation, which most engines would read as operators.
    pub fn words(&self) -> Query {
        let words = self.text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Query { kind: QueryKind::Any, words: words.map(str::to_lowercase).collect() }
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
        Some(JudgedQuery { grades: judged.remove(&query.id)?, text: query.text })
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
