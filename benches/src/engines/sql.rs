//! The SQL engines, each set up as its manual advises and asked through prepared statements.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use inlay_tests::postgres::Statement;
use inlay_tests::postgres::binary_copy::BinaryCopyInWriter;
use inlay_tests::postgres::types::{ToSql, Type};
use inlay_tests::rusqlite::params_from_iter;
use inlay_tests::{Db, Value};

use super::{Ask, Engine, Prepared};
use crate::corpus::{Passage, Query, QueryKind};
use crate::workshop::Workshop;

const FTS5: &str = "
    CREATE VIRTUAL TABLE docs_search USING fts5(
        title, body, content = docs, content_rowid = id, tokenize = 'porter unicode61');
    INSERT INTO docs_search (docs_search, rank) VALUES ('rank', 'bm25(WEIGHT, 1)');
    INSERT INTO docs_search (docs_search) VALUES ('rebuild');
    CREATE TRIGGER docs_insert AFTER INSERT ON docs BEGIN
        INSERT INTO docs_search (rowid, title, body) VALUES (new.id, new.title, new.body);
    END;
    CREATE TRIGGER docs_delete AFTER DELETE ON docs BEGIN
        INSERT INTO docs_search (docs_search, rowid, title, body)
        VALUES ('delete', old.id, old.title, old.body);
    END;
    CREATE TRIGGER docs_update AFTER UPDATE ON docs BEGIN
        INSERT INTO docs_search (docs_search, rowid, title, body)
        VALUES ('delete', old.id, old.title, old.body);
        INSERT INTO docs_search (rowid, title, body) VALUES (new.id, new.title, new.body);
    END";

const GIN: &str = "
    ALTER TABLE docs ADD words tsvector GENERATED ALWAYS AS (
        setweight(to_tsvector('english', title), 'A') || to_tsvector('english', body)) STORED;
    CREATE INDEX docs_search ON docs USING gin (words)";

const TEXTSEARCH: &str = "
    CREATE INDEX docs_search ON docs USING bm25 ((title || ' ' || body))
    WITH (text_config = 'english')";

/// A statement that returns no rows, ready to be timed. Its parameters must first appear in order.
pub type Write<'a> = Box<dyn FnMut(&[Value]) -> Result<()> + 'a>;

pub struct SqlStore {
    engine: Engine,
    pub db: Db,
    statements: RefCell<HashMap<String, Statement>>,
}

impl SqlStore {
    pub fn load(shop: &Workshop, engine: Engine, name: &str, passages: &[Passage]) -> Result<Self> {
        remove(shop, engine, name)?;
        if engine.on_postgres() {
            shop.server().connect("postgres").run(&format!("CREATE DATABASE {name}"));
        }
        let store = Self::open(shop, engine, name);
        let db = &store.db;
        let key = db.pick("integer", "bigint");
        db.run(&format!("CREATE TABLE docs (id {key} PRIMARY KEY, title text, body text)"));
        match engine {
            Engine::Postgres => db.run("CREATE EXTENSION inlay"),
            Engine::Textsearch => db.run("CREATE EXTENSION pg_textsearch"),
            _ => {}
        }
        let rows = (1i64..).zip(passages).map(|(id, passage)| (id, &passage.title, &passage.body));
        if engine.on_postgres() {
            let mut client = db.postgres();
            let sink = client.copy_in("COPY docs FROM STDIN BINARY")?;
            let mut copy = BinaryCopyInWriter::new(sink, &[Type::INT8, Type::TEXT, Type::TEXT]);
            rows.into_iter().try_for_each(|(id, title, body)| copy.write(&[&id, title, body]))?;
            copy.finish()?;
        } else {
            // A log would hold the whole table, and double the time and the disk.
            db.run("PRAGMA journal_mode = MEMORY; BEGIN");
            let mut insert = db.sqlite().prepare("INSERT INTO docs VALUES (?, ?, ?)")?;
            rows.into_iter().try_for_each(|row| insert.execute(row).map(drop))?;
            db.run("COMMIT; PRAGMA journal_mode = WAL");
        }
        store.settle();
        Ok(store)
    }

    pub fn open(shop: &Workshop, engine: Engine, name: &str) -> Self {
        let on_postgres = engine.on_postgres();
        let db = if on_postgres {
            shop.server().connect(name)
        } else {
            Db::open_sqlite(shop.path(name))
        };
        Self::on(engine, db)
    }

    pub fn connect(&self) -> Self {
        Self::on(self.engine, self.db.connect())
    }

    fn on(engine: Engine, db: Db) -> Self {
        if !engine.on_postgres() {
            db.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
        }
        Self::as_it_is(engine, db)
    }

    pub fn as_it_is(engine: Engine, db: Db) -> Self {
        Self { engine, db, statements: RefCell::default() }
    }

    pub fn copy(self, shop: &Workshop, name: &str) -> Result<Self> {
        let (engine, original) = (self.engine, self.db.name().to_owned());
        drop(self);
        remove(shop, engine, name)?;
        if engine.on_postgres() {
            let copy = format!("CREATE DATABASE {name} TEMPLATE {original} STRATEGY file_copy");
            shop.server().connect("postgres").run(&copy);
        } else {
            fs::copy(original, shop.path(name))?;
            // Or the first checkpoint would wait for the whole copy to reach the disk.
            fs::File::open(shop.path(name))?.sync_all()?;
        }
        Ok(Self::open(shop, engine, name))
    }

    /// Deletes the database.
    pub fn remove(self, shop: &Workshop) -> Result<()> {
        let (engine, name) = (self.engine, self.db.name().to_owned());
        drop(self);
        remove(shop, engine, &name)
    }

    pub fn index(&self, title_weight: f64) -> Result<()> {
        let sql = match self.engine {
            Engine::Fts5 => format!("BEGIN; {FTS5}; COMMIT"),
            Engine::Gin => GIN.to_owned(),
            Engine::Textsearch => TEXTSEARCH.to_owned(),
            _ => "SELECT inlay_create('docs_search', 'docs', 'title^WEIGHT, body')".to_owned(),
        };
        Ok(self.db.try_run(&sql.replace("WEIGHT", &title_weight.to_string()))?)
    }

    pub fn settle(&self) {
        let sqlite = ["PRAGMA wal_checkpoint(TRUNCATE)"].as_slice();
        self.db
            .pick(sqlite, &["VACUUM ANALYZE", "CHECKPOINT"])
            .iter()
            .for_each(|sql| self.db.run(sql));
    }

    pub fn prepare(&self, query: &Query, ask: Ask) -> Result<Prepared<'_>> {
        let joined = |all, phrase, any| match query.kind {
            QueryKind::All => query.words.join(all),
            QueryKind::Phrase => query.words.join(phrase),
            _ => query.words.join(any),
        };
        let (text, ranked, count) = match self.engine {
            Engine::Fts5 => (
                joined(" AND ", " + ", " OR "),
                "SELECT rowid, rank FROM docs_search($1) ORDER BY rank",
                "SELECT count(*) FROM docs_search($1)",
            ),
            Engine::Gin => (
                joined(" & ", " <-> ", " | "),
                "SELECT id, ts_rank(words, to_tsquery('english', $1))::float8 FROM docs
                 WHERE words @@ to_tsquery('english', $1) ORDER BY 2 DESC",
                "SELECT count(*) FROM docs WHERE words @@ to_tsquery('english', $1)",
            ),
            Engine::Textsearch => (
                query.words.join(" "),
                "SELECT id FROM docs ORDER BY (title || ' ' || body) <@> to_bm25query($1, 'docs_search')",
                "",
            ),
            _ => (
                query.web_syntax(),
                "SELECT id, _score FROM docs_search($1) ORDER BY _score DESC",
                "SELECT inlay_count('docs_search', $1)",
            ),
        };
        match ask {
            Ask::Top(limit) => self.prepare_sql(format!("{ranked} LIMIT {limit}"), text),
            Ask::Count => self.prepare_sql(count.to_owned(), text),
        }
    }

    /// A statement of one text parameter, whose rows are an integer and perhaps a score.
    pub fn prepare_sql(&self, sql: String, text: String) -> Result<Prepared<'_>> {
        if !self.engine.on_postgres() {
            return Ok(Box::new(move || {
                let mut statement = self.db.sqlite().prepare_cached(&sql)?;
                let scored = statement.column_count() > 1;
                let hits = statement.query_map([&text], |row| {
                    Ok((row.get(0)?, if scored { row.get(1)? } else { 0.0 }))
                })?;
                Ok(hits.collect::<Result<_, _>>()?)
            }));
        }
        let statement = self.statement(&sql)?;
        Ok(Box::new(move || {
            let rows = self.db.postgres().query(&statement, &[&text])?;
            Ok(rows.iter().map(|r| (r.get(0), if r.len() > 1 { r.get(1) } else { 0.0 })).collect())
        }))
    }

    pub fn prepare_write(&self, sql: &str) -> Result<Write<'_>> {
        if !self.engine.on_postgres() {
            let mut statement = self.db.sqlite().prepare(sql)?;
            return Ok(Box::new(move |values| {
                Ok(statement.execute(params_from_iter(values)).map(drop)?)
            }));
        }
        let statement = self.statement(sql)?;
        Ok(Box::new(move |values| {
            let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| value as _).collect();
            Ok(self.db.postgres().execute(&statement, &values).map(drop)?)
        }))
    }

    /// One statement for all the queries of a shape, as an application would have.
    fn statement(&self, sql: &str) -> Result<Statement> {
        let mut statements = self.statements.borrow_mut();
        if !statements.contains_key(sql) {
            statements.insert(sql.to_owned(), self.db.postgres().prepare(sql)?);
        }
        Ok(statements[sql].clone())
    }

    /// How many rows hold a word.
    pub fn count(&self, word: &str) -> Result<usize> {
        Ok(self.prepare(&Query::word(word), Ask::Count)?()?[0].0 as usize)
    }

    /// A column of `inlay_status`.
    pub fn status(&self, column: &str) -> f64 {
        let sql = format!("SELECT {column} FROM inlay_status('docs_search')");
        self.db.one(&sql, &[]).integer() as f64
    }

    pub fn bytes(&self) -> u64 {
        let sql = self.db.pick(
            "SELECT (page_count - freelist_count) * page_size
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
            "SELECT pg_database_size(current_database())",
        );
        self.db.one(sql, &[]).integer() as u64
    }

    pub fn pid(&self) -> u32 {
        if !self.engine.on_postgres() {
            return std::process::id();
        }
        self.db.one("SELECT pg_backend_pid()", &[]).integer() as u32
    }
}

fn remove(shop: &Workshop, engine: Engine, name: &str) -> Result<()> {
    if engine.on_postgres() {
        shop.server().connect("postgres").run(&format!("DROP DATABASE IF EXISTS {name} (FORCE)"));
        return Ok(());
    }
    let files = ["", "-wal", "-shm"].map(|suffix| shop.path(&format!("{name}{suffix}")));
    Ok(files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?)
}
