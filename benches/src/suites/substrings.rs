//! `$contains` on a substring field, beside FTS5's trigram tokenizer and pg_trgm.

use anyhow::{Result, ensure};
use serde_json::json;

use super::timed;
use super::timing::time_checked;
use crate::corpus::Passage;
use crate::engines::Engine::{self, Fts5, Gin, Postgres, Sqlite};
use crate::engines::{Hit, SqlStore};
use crate::report::Table;
use crate::report::Target::{self, Lower};
use crate::workshop::Workshop;

/// The peers take minutes to index more.
const MOST_ROWS: usize = 200_000;
const LENGTHS: [usize; 4] = [3, 6, 12, 30];
const TWICE_AS_FAST: [Target; 2] = [Lower(Sqlite, Fts5, 2.0), Lower(Postgres, Gin, 2.0)];

/// A piece of some passage, and the ids of all that hold it.
struct Case {
    part: String,
    ids: Vec<i64>,
}

pub fn run(shop: &Workshop) -> Result<Table> {
    let passages = &shop.passages()?[..shop.rows().min(MOST_ROWS)];
    let mut table = Table::new(format!("Substrings of {} passages", passages.len()));
    let mut rng = fastrand::Rng::with_seed(shop.options.seed);
    let cases = LENGTHS.map(|length| {
        Vec::from_iter((0..shop.options.queries).map(|_| sample(passages, length, &mut rng)))
    });
    for engine in shop.engines(|engine| matches!(engine, Sqlite | Postgres | Fts5 | Gin)) {
        let name = format!("{}_substrings", crate::spelling(&engine));
        let store = SqlStore::load(shop, engine, &name, passages)?;
        let bytes_before = store.bytes();
        let ((), time) = timed(|| Ok(store.db.try_run(index_sql(engine))?))?;
        store.settle();
        table.row("build, s").set(engine, time / 1e6).aim(&TWICE_AS_FAST);
        table.row("size, MB").set(engine, (store.bytes() - bytes_before) as f64 / 1e6);
        for (length, cases) in LENGTHS.iter().zip(&cases) {
            for (label, is_count) in [("count", true), ("first 10", false)] {
                let prepare = |case: &Case| {
                    store.prepare_sql(search_sql(engine, is_count), argument(engine, &case.part))
                };
                let check = |at: usize, hits: &Vec<Hit>| {
                    let Case { part, ids } = &cases[at];
                    let right =
                        if is_count { &[ids.len() as i64] } else { &ids[..ids.len().min(10)] };
                    ensure!(
                        hits.iter().map(|hit| &hit.0).eq(right),
                        "{engine} is wrong for {part:?}"
                    );
                    Ok(())
                };
                let searches = cases.iter().map(prepare).collect::<Result<Vec<_>>>()?;
                let times = time_checked(shop, searches, |search| search(), check)?;
                let row = table.row(&format!("{label}, {length} characters, µs"));
                row.set_samples(engine, times).aim(&TWICE_AS_FAST);
            }
        }
        store.remove(shop)?;
    }
    table.note("GIN has pg_trgm's operator class. All match case, and give the first rows by key.");
    Ok(table)
}

/// A piece that starts a word, as what people look for mostly does.
fn sample(passages: &[Passage], length: usize, rng: &mut fastrand::Rng) -> Case {
    loop {
        let body = &passages[rng.usize(..passages.len())].body;
        let rest = body[body.floor_char_boundary(rng.usize(..=body.len()))..].split_once(' ');
        let part: String = rest.unwrap_or_default().1.chars().take(length).collect();
        // pg_trgm has trigrams only of letters and digits, and without one reads every row.
        if part.chars().count() == length && part.chars().take(3).all(char::is_alphanumeric) {
            let holders = (1..).zip(passages).filter(|(_, passage)| passage.body.contains(&part));
            return Case { ids: holders.map(|(id, _)| id).collect(), part };
        }
    }
}

fn index_sql(engine: Engine) -> &'static str {
    match engine {
        Fts5 => {
            "BEGIN;
             CREATE VIRTUAL TABLE docs_search USING fts5(
                 body, content = docs, content_rowid = id, tokenize = 'trigram case_sensitive 1');
             INSERT INTO docs_search (docs_search) VALUES ('rebuild');
             COMMIT"
        }
        Gin => "CREATE EXTENSION pg_trgm; CREATE INDEX ON docs USING gin (body gin_trgm_ops)",
        _ => "SELECT inlay_create('docs_search', 'docs', 'body substring')",
    }
}

fn search_sql(engine: Engine, is_count: bool) -> String {
    let sql = match (engine, is_count) {
        (Fts5, true) => "SELECT count(*) FROM docs_search($1)",
        (Fts5, false) => "SELECT rowid FROM docs_search($1) ORDER BY rowid LIMIT 10",
        (Gin, true) => "SELECT count(*) FROM docs WHERE body LIKE $1",
        (Gin, false) => "SELECT id FROM docs WHERE body LIKE $1 ORDER BY id LIMIT 10",
        (_, true) => "SELECT inlay_count('docs_search', '*', $1)",
        (_, false) => "SELECT id FROM docs_search('*', $1) LIMIT 10",
    };
    sql.to_owned()
}

fn argument(engine: Engine, part: &str) -> String {
    match engine {
        Fts5 => format!("\"{}\"", part.replace('"', "\"\"")),
        Gin => format!("%{}%", part.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_")),
        _ => json!({"filter": {"body": {"$contains": part}}}).to_string(),
    }
}
