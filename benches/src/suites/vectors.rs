//! Nearest vectors beside sqlite-vec and pgvector's HNSW, on embeddings from `embed.py`.
//! Each answer of Inlay's is checked against brute force.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use inlay_tests::postgres::binary_copy::BinaryCopyInWriter;
use inlay_tests::postgres::types::Type;
use inlay_tests::rusqlite::LoadExtensionGuard;
use inlay_tests::{Value, params};
use serde_json::json;

use super::timed;
use crate::engines::Engine::{self, Hnsw, Postgres, Sqlite, SqliteVec};
use crate::engines::{Hit, SqlStore};
use crate::report::Target::{AtMost, Lower};
use crate::report::{Table, mean, quantile};
use crate::workshop::Workshop;

const DIMENSIONS: usize = 384;
const TOP: usize = 10;
/// The last embeddings are not indexed. They are the queries, and the rows to insert.
const HELD_OUT: usize = 1000;
const WARM_UP_QUERIES: usize = 100;
/// How far storing a vector as f16 may move a cosine.
const ROUNDING: f32 = 2e-4;
/// A row's `shelf` is its id modulo this.
const SHELVES: usize = 10;
const EF_SEARCH: [u32; 14] = [10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 1000];

pub type Embedding = [f32; DIMENSIONS];

pub fn read_embeddings(path: &Path) -> Result<Vec<Embedding>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let embedding = |bytes: &[u8; 4 * DIMENSIONS]| {
        std::array::from_fn(|at| f32::from_le_bytes(bytes.as_chunks().0[at]))
    };
    Ok(bytes.as_chunks().0.iter().map(embedding).collect())
}

pub fn blob(embedding: &Embedding) -> Vec<u8> {
    embedding.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// With the digits of an f32, as a client would send them.
pub fn array(embedding: &Embedding) -> String {
    serde_json::to_string(&embedding[..]).unwrap_or_default()
}

/// Queries, and the rows that they search.
struct Cases<'a> {
    name: &'static str,
    rows: &'a [Embedding],
    warm_up: &'a [Embedding],
    /// Each with the cosine of its tenth best row.
    queries: Vec<(&'a Embedding, f32)>,
    shelf: Option<usize>,
}

/// Each query's microseconds, and the mean recall.
type Outcome = (Vec<f64>, f64);

pub fn run(shop: &Workshop) -> Result<Table> {
    let Some(folder) = &shop.options.embeddings else {
        let mut table = Table::new("Vectors");
        table.note("Not measured: pass `--embeddings` a folder made as docs/vectors.md shows.");
        return Ok(table);
    };
    let corpus = read_embeddings(&folder.join("corpus.f32"))?;
    ensure!(corpus.len() >= 2 * HELD_OUT, "embed at least {} passages", 2 * HELD_OUT);
    let (rows, held_out) = corpus.split_at(corpus.len() - HELD_OUT);
    let (rows, (warm_up, passages)) =
        (&rows[..rows.len().min(shop.rows())], held_out.split_at(WARM_UP_QUERIES));
    let web = folder.join("web-queries.f32");
    let web = if web.exists() { read_embeddings(&web)? } else { Vec::new() };
    let count = shop.options.queries as usize;
    let [passages, web, shelved] = [
        ("passages", passages, None),
        ("web queries", &web[..], None),
        ("passages, filter keeps a tenth", passages, Some(3)),
    ]
    .map(|(name, queries, shelf)| {
        let spread = queries.iter().step_by((queries.len() / count).max(1)).take(count);
        let queries = spread.map(|query| (query, tenth_best(rows, query, shelf))).collect();
        Cases { name, rows, warm_up, queries, shelf }
    });

    let mut unfiltered = vec![&passages, &web];
    unfiltered.retain(|cases| !cases.queries.is_empty());

    let mut table = Table::new(format!("Top {TOP} of {} vectors", rows.len()));
    for engine in shop.engines(Engine::is_inlay) {
        let store = load(shop, engine, rows)?;
        let fields = format!("embedding vector({DIMENSIONS}), shelf value");
        let create = format!("SELECT inlay_create('items_search', 'items', '{fields}')");
        build(&mut table, &store, engine, &create)?;
        let targets = [Lower(Sqlite, SqliteVec, 3.0)];
        for cases in [&passages, &shelved] {
            let row = table.row(&format!("exact, {}, µs", cases.name));
            row.set_samples(engine, cases.ask_inlay(&store, false)?.0).aim(&targets);
        }
        let mut recalls = Vec::new();
        for cases in unfiltered.iter().copied().chain([&shelved]) {
            let outcome = cases.ask_inlay(&store, true)?;
            recalls.push(outcome.1);
            record(&mut table, engine, cases.name, outcome);
        }
        store.db.run(store.db.pick("SELECT inlay_cache_size(0)", "SET inlay.cache_size = 0"));
        for (name, is_approximate) in [("exact", false), ("approximate", true)] {
            let few = Cases {
                queries: passages.queries.iter().take(30).copied().collect(),
                warm_up: &[],
                ..passages
            };
            let row = table.row(&format!("{name}, passages, nothing cached, µs"));
            row.set(engine, mean(&few.ask_inlay(&store, is_approximate)?.0));
        }
        let store = store.connect();
        insert(&mut table, &store, engine, rows.len(), held_out)?;
        store.db.run(&format!(
            "SELECT inlay_drop('items_search'); DELETE FROM items WHERE id >= {}",
            rows.len()
        ));
        store.settle();
        match engine {
            Sqlite => sqlite_vec(&mut table, shop, &store, &passages)?,
            _ => hnsw(&mut table, &store, unfiltered.iter().copied().zip(recalls), held_out)?,
        }
    }
    Ok(table)
}

/// A table `items`, whose ids count from 0.
fn load(shop: &Workshop, engine: Engine, rows: &[Embedding]) -> Result<SqlStore> {
    let store =
        SqlStore::load(shop, engine, &format!("vectors_{}", crate::spelling(&engine)), &[])?;
    let (db, numbered) = (&store.db, (0i64..).zip(rows));
    if engine == Sqlite {
        db.run("CREATE TABLE items (id integer PRIMARY KEY, shelf integer, embedding blob); BEGIN");
        let mut insert = db.sqlite().prepare("INSERT INTO items VALUES (?, ?, ?)")?;
        for (id, row) in numbered {
            insert.execute((id, id % SHELVES as i64, blob(row)))?;
        }
        db.run("COMMIT");
    } else {
        db.run("CREATE TABLE items (id bigint PRIMARY KEY, shelf bigint, embedding real[])");
        let mut client = db.postgres();
        let sink = client.copy_in("COPY items FROM STDIN BINARY")?;
        let mut copy = BinaryCopyInWriter::new(sink, &[Type::INT8, Type::INT8, Type::FLOAT4_ARRAY]);
        for (id, row) in numbered {
            copy.write(&[&id, &(id % SHELVES as i64), &&row[..]])?;
        }
        copy.finish()?;
        drop(client);
        if has_pgvector(&store) {
            db.run(&format!("CREATE EXTENSION vector; ALTER TABLE items ALTER embedding TYPE vector({DIMENSIONS})"));
        }
    }
    store.settle();
    Ok(store)
}

fn has_pgvector(store: &SqlStore) -> bool {
    !store.db.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'", &[]).is_empty()
}

fn build(table: &mut Table, store: &SqlStore, engine: Engine, sql: &str) -> Result<()> {
    let before = store.bytes();
    let ((), microseconds) = timed(|| Ok(store.db.try_run(sql)?))?;
    store.settle();
    table.row("build, s").set(engine, microseconds / 1e6).aim(&[Lower(Postgres, Hnsw, 5.0)]);
    table.row("size, MB").set(engine, (store.bytes() - before) as f64 / 1e6);
    Ok(())
}

/// Each row in a transaction of its own.
fn insert(
    table: &mut Table,
    store: &SqlStore,
    engine: Engine,
    first_id: usize,
    rows: &[Embedding],
) -> Result<()> {
    let sql = "INSERT INTO items VALUES ($1, 0, $2)";
    let (mut insert, mut times) = (store.prepare_write(sql)?, Vec::new());
    let is_array = engine != Sqlite && !has_pgvector(store);
    for (id, row) in (first_id as i64..).zip(rows) {
        let embedding: Value = match engine {
            Sqlite => blob(row).into(),
            _ if is_array => array(row).replace('[', "{").replace(']', "}").into(),
            _ => array(row).into(),
        };
        times.push(timed(|| insert(params![id, embedding.clone()]))?.1);
    }
    table.row("one-row insert, µs").set(engine, mean(&times));
    let stalls = [AtMost(Sqlite, 50.0), AtMost(Postgres, 50.0)];
    table.row("slowest insert, ms").set(engine, quantile(&times, 1.0) / 1e3).aim(&stalls);
    Ok(())
}

fn record(table: &mut Table, engine: Engine, name: &str, (times, recall): Outcome) {
    let row = table.row(&format!("approximate, {name}, µs"));
    row.set_samples(engine, times).aim(&[Lower(Postgres, Hnsw, 1.0)]);
    table.row(&format!("approximate, {name}, recall %")).set(engine, 100.0 * recall);
}

fn sqlite_vec(table: &mut Table, shop: &Workshop, store: &SqlStore, cases: &Cases) -> Result<()> {
    let Some(library) = &shop.options.sqlite_vec else {
        table.note("sqlite-vec was not measured: pass `--sqlite-vec` its library.");
        return Ok(());
    };
    // SAFETY: the user named this library, and no other SQL runs meanwhile.
    unsafe {
        let _loading = LoadExtensionGuard::new(store.db.sqlite())?;
        store.db.sqlite().load_extension(library, None::<&str>)?;
    }
    // Its default distance is its fastest, and orders vectors of length 1 as the cosine does.
    let create = format!(
        "CREATE VIRTUAL TABLE peer USING vec0(embedding float[{DIMENSIONS}]);
         INSERT INTO peer (rowid, embedding) SELECT id, embedding FROM items"
    );
    build(table, store, SqliteVec, &create)?;
    let sql = format!("SELECT rowid FROM peer WHERE embedding MATCH $1 AND k = {TOP}");
    let queries = cases.queries.iter().take(50).copied().collect();
    let few = Cases { queries, warm_up: &cases.warm_up[..3], ..*cases };
    let (times, recall) = few.ask(store, &sql, array, |_, _| Ok(()))?;
    ensure!(recall > 0.99, "sqlite-vec has a recall of {recall}");
    table.row(&format!("exact, {}, µs", cases.name)).set_samples(SqliteVec, times);
    Ok(())
}

/// With its default build, and the least `ef_search` that reaches Inlay's recall.
fn hnsw<'a>(
    table: &mut Table,
    store: &SqlStore,
    cases: impl Iterator<Item = (&'a Cases<'a>, f64)>,
    new_rows: &[Embedding],
) -> Result<()> {
    if !has_pgvector(store) {
        table.note("pgvector was not measured: this PostgreSQL does not have it.");
        return Ok(());
    }
    build(table, store, Hnsw, "CREATE INDEX ON items USING hnsw (embedding vector_cosine_ops)")?;
    store.db.run("SET enable_seqscan = off");
    // In a subquery, the text is parsed once and not for each row.
    let sql = format!(
        "SELECT id FROM items ORDER BY embedding <=> (SELECT $1::text::vector) LIMIT {TOP}"
    );
    let mut rows = 0;
    for (cases, wanted) in cases {
        let mut curve = Vec::new();
        for ef_search in EF_SEARCH {
            store.db.run(&format!("SET hnsw.ef_search = {ef_search}"));
            let (times, recall) = cases.ask(store, &sql, array, |_, _| Ok(()))?;
            curve.push(format!("{ef_search}: {:.1}% in {:.0} µs", 100.0 * recall, mean(&times)));
            record(table, Hnsw, cases.name, (times, recall));
            if recall >= wanted {
                break;
            }
        }
        table.note(format!("HNSW on {} by `ef_search`. {}.", cases.name, curve.join("; ")));
        rows = cases.rows.len();
    }
    insert(table, store, Hnsw, rows, new_rows)
}

impl Cases<'_> {
    fn ask_inlay(&self, store: &SqlStore, is_approximate: bool) -> Result<Outcome> {
        let sql =
            format!("SELECT id, _score FROM items_search('', $1) ORDER BY _score DESC LIMIT {TOP}");
        let filter = json!(self.shelf.map(|shelf| json!({"shelf": shelf})));
        let options = |query: &Embedding| {
            let vector = array(query);
            format!(
                r#"{{"vector": {vector}, "approximate": {is_approximate}, "filter": {filter}}}"#
            )
        };
        self.ask(store, &sql, options, |(query, tenth), hits| {
            ensure!(hits.len() == TOP && hits.is_sorted_by(|a, b| a.1 >= b.1), "{hits:?}");
            for &(id, score) in hits {
                let cosine = cosine(query, &self.rows[id as usize]);
                ensure!((cosine - score as f32).abs() < ROUNDING, "row {id} scores {score}");
                ensure!(
                    is_approximate || cosine > tenth - ROUNDING,
                    "row {id} is not among the best"
                );
                ensure!(is_on(self.shelf, id as usize), "row {id} fails the filter");
            }
            Ok(())
        })
    }

    /// Each query is asked once, after others have warmed the caches.
    fn ask(
        &self,
        store: &SqlStore,
        sql: &str,
        argument: impl Fn(&Embedding) -> String,
        check: impl Fn((&Embedding, f32), &[Hit]) -> Result<()>,
    ) -> Result<Outcome> {
        let ask = |query| timed(store.prepare_sql(sql.to_owned(), argument(query))?);
        self.warm_up.iter().try_for_each(|query| ask(query).map(drop))?;
        let (mut times, mut found) = (Vec::new(), 0);
        for &(query, tenth) in &self.queries {
            let (hits, time) = ask(query)?;
            check((query, tenth), &hits)?;
            found += hits
                .iter()
                .filter(|hit| cosine(query, &self.rows[hit.0 as usize]) >= tenth)
                .count();
            times.push(time);
        }
        Ok((times, found as f64 / (TOP * self.queries.len()) as f64))
    }
}

fn is_on(shelf: Option<usize>, id: usize) -> bool {
    shelf.is_none_or(|shelf| id % SHELVES == shelf)
}

fn tenth_best(rows: &[Embedding], query: &Embedding, shelf: Option<usize>) -> f32 {
    let kept = rows.iter().enumerate().filter(|(id, _)| is_on(shelf, *id));
    let mut cosines: Vec<f32> = kept.map(|(_, row)| cosine(query, row)).collect();
    *cosines.select_nth_unstable_by(TOP - 1, |a, b| b.total_cmp(a)).1
}

/// Of vectors of length 1.
fn cosine(left: &Embedding, right: &Embedding) -> f32 {
    let mut sums = [0.0; 16];
    for (left, right) in left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    sums.iter().sum()
}
