//! Building snapshots, full and minimal.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inlay_tests::snapshot::{snapshot_command, succeeds};
use inlay_tests::{Db, Host, scratch_folder};

use super::timed;
use crate::corpus::QueryKind;
use crate::engines::Engine::{self, Fts5, Sqlite};
use crate::engines::{Ask, SqlStore, Store};
use crate::exact;
use crate::report::Target::{AtMost, Lower};
use crate::report::{Table, mean};
use crate::workshop::Workshop;

/// FTS5 at its smallest: no text, no lengths, one segment.
const FTS5_WITHOUT_DETAIL: &str = "
    CREATE VIRTUAL TABLE small USING fts5(
        title, body, content = docs, content_rowid = id, tokenize = 'porter unicode61', detail = none, columnsize = 0);
    INSERT INTO small (small) VALUES ('rebuild');
    INSERT INTO small (small) VALUES ('optimize')";

pub fn run(shop: &Workshop) -> Result<Vec<Table>> {
    Ok(vec![build_times(shop)?, minimal(shop)?])
}

/// Publishes a snapshot of `docs_search` in the work folder, in place of the last.
pub fn publish(shop: &Workshop, db: &Db, arguments: &[&str]) -> PathBuf {
    let mut build = snapshot_command("build");
    build
        .args([&db.address(), "docs_search"])
        .arg(shop.path("store"))
        .args(["--keep", "1"])
        .args(arguments);
    succeeds(build)["path"].as_str().unwrap_or_default().into()
}

pub fn open_read_only(engine: Engine, path: &std::path::Path) -> SqlStore {
    SqlStore::as_it_is(engine, Db::open_sqlite(format!("file:{}?mode=ro", path.display())))
}

fn build_times(shop: &Workshop) -> Result<Table> {
    let (mut table, mut limits) = (Table::new("Building a snapshot, s"), Vec::new());
    // The command is compiled at its first use.
    snapshot_command("build");
    for engine in shop.engines(Engine::is_inlay) {
        let store = shop.load(engine, "scratch", shop.passages()?)?.into_sql();
        let direct = timed(|| store.index(shop.options.title_weight))?.1 / 1e6;
        store.settle();
        let copy = timed(|| copy_rows(&store.db))?.1 / 1e6;
        let (path, whole) = timed(|| Ok(publish(shop, &store.db, &[])))?;
        super::search::check_some(shop, &open_read_only(Sqlite, &path).into())?;
        limits.push(AtMost(engine, 2.0 * direct + copy));
        table.row("a direct build").set(engine, direct);
        table.row("copying the rows to a SQLite file").set(engine, copy);
        table.row("the snapshot, with its gates").set(engine, whole / 1e6).aim(&limits);
    }
    Ok(table)
}

fn copy_rows(db: &Db) -> Result<()> {
    let folder = scratch_folder();
    let path = folder.path().join("copy");
    let copy = Db::open_sqlite(&path);
    copy.run("PRAGMA journal_mode = OFF; CREATE TABLE docs (id integer PRIMARY KEY, title text, body text)");
    if db.host() == Host::Sqlite {
        copy.rows("ATTACH $1 AS source", inlay_tests::params![db.name()]);
        copy.run("INSERT INTO docs SELECT * FROM source.docs");
    } else {
        use inlay_tests::postgres::fallible_iterator::FallibleIterator;
        let (mut client, mut insert) =
            (db.postgres(), copy.sqlite().prepare("INSERT INTO docs VALUES (?, ?, ?)")?);
        let mut rows = client.query_raw("SELECT id, title, body FROM docs", [0; 0])?;
        copy.run("BEGIN");
        while let Some(row) = rows.next()? {
            insert.execute((row.get::<_, i64>(0), row.get::<_, &str>(1), row.get::<_, &str>(2)))?;
        }
        copy.run("COMMIT");
    }
    Ok(std::fs::File::open(path)?.sync_all()?)
}

fn minimal(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("A minimal index, beside FTS5 with `detail = none`");
    let store = shop.load(Sqlite, "scratch", shop.passages()?)?.into_sql();
    let grown = |build: &dyn Fn() -> Result<()>| -> Result<[f64; 2]> {
        let (before, ((), time)) = (store.bytes(), timed(build)?);
        Ok([(store.bytes() - before) as f64 / 1e6, time / 1e6])
    };
    let full = grown(&|| store.index(shop.options.title_weight))?;
    store.db.run("SELECT inlay_drop('docs_search')");
    let create =
        r#"SELECT inlay_create('docs_search', 'docs', 'title, body', '{"detail": "minimal"}')"#;
    let ours = grown(&|| Ok(store.db.try_run(create)?))?;
    let theirs = grown(&|| Ok(store.db.try_run(FTS5_WITHOUT_DETAIL)?))?;
    table
        .row("size, MB")
        .set(Sqlite, ours[0])
        .set(Fts5, theirs[0])
        .aim(&[Lower(Sqlite, Fts5, 1.0)]);
    table.row("over a full index's").set(Sqlite, ours[0] / full[0]).aim(&[AtMost(Sqlite, 0.25)]);
    table.row("build, s").set(Sqlite, ours[1]).set(Fts5, theirs[1]);
    let store = Store::from(store);
    let (kinds, mut queries) = ([QueryKind::Word, QueryKind::Any, QueryKind::All], shop.queries()?);
    queries.retain(|query| kinds.contains(&query.kind));
    let counts: Vec<usize> = shop.remembered(("minimal", &queries, shop.rows()), || {
        Ok(exact::counts_in_minimal(shop.passages()?, &queries))
    })?;
    for kind in kinds {
        let mut times = Vec::new();
        for (query, &count) in queries.iter().zip(&counts).filter(|(query, _)| query.kind == kind) {
            ensure!(
                store.prepare(query, Ask::Count)?()?[0].0 as usize == count,
                "a wrong count for {query:?}"
            );
            times.push(timed(store.prepare(query, Ask::Top(10))?)?.1);
        }
        table.row(&format!("first 10, {}, µs", crate::spelling(&kind))).set(Sqlite, mean(&times));
    }
    Ok(table)
}
