//! The engines, behind one interface. Each has a table `docs (id, title, body)`.

pub mod lucene;
mod meilisearch;
pub mod rows;
mod sql;
mod tantivy;

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use self::lucene::LuceneStore;
pub use self::meilisearch::Meilisearch;
pub use self::sql::{SqlStore, Write};
pub use self::tantivy::TantivyStore;
use crate::corpus::{Passage, Query, QueryKind};
use crate::workshop::Workshop;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
pub enum Engine {
    /// Inlay on SQLite
    Sqlite,
    /// Inlay on PostgreSQL
    Postgres,
    /// Lucene, in the suites that time ranked search and in `relevance`, given --peers
    Lucene,
    Tantivy,
    /// Whichever of those two is the faster, row by row
    #[value(skip)]
    FasterPeer,
    Fts5,
    Gin,
    /// pg_textsearch, in the suites `build` and `top10`, if the server has it
    Textsearch,
    /// The peers of completion, which only its suite times
    #[value(skip)]
    CountedSqlite,
    #[value(skip)]
    CountedPostgres,
    /// This and the next run only in the suite `vectors`, beside Inlay on their host.
    #[value(skip)]
    SqliteVec,
    #[value(skip)]
    Hnsw,
    /// It comes from --peers, and only its answers are measured.
    #[value(skip)]
    Meilisearch,
}

/// A row's id and score.
pub type Hit = (i64, f64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    Top(usize),
    /// Answered as one hit, whose id is the count.
    Count,
}

/// A query that is ready to be timed.
pub type Prepared<'a> = Box<dyn FnMut() -> Result<Vec<Hit>> + 'a>;

/// One engine's database.
pub enum Store {
    Sql(Box<SqlStore>),
    Tantivy(Box<TantivyStore>),
    Lucene(LuceneStore),
}

impl Engine {
    pub fn is_inlay(self) -> bool {
        matches!(self, Self::Sqlite | Self::Postgres)
    }

    /// pg_textsearch only ranks by any of a query's words.
    pub fn answers(self, kind: QueryKind) -> bool {
        self != Self::Textsearch || !matches!(kind, QueryKind::All | QueryKind::Phrase)
    }

    pub fn is_sql(self) -> bool {
        !matches!(self, Self::Tantivy | Self::Lucene)
    }

    pub fn on_postgres(self) -> bool {
        matches!(self, Self::Postgres | Self::Gin | Self::Textsearch)
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Sqlite => "Inlay/SQLite",
            Self::Postgres => "Inlay/PostgreSQL",
            Self::Tantivy => "Tantivy",
            Self::FasterPeer => "the faster",
            Self::Fts5 => "FTS5",
            Self::Gin => "GIN",
            Self::Textsearch => "pg_textsearch",
            Self::CountedSqlite => "table/SQLite",
            Self::CountedPostgres => "table/PostgreSQL",
            Self::SqliteVec => "sqlite-vec",
            Self::Hnsw => "pgvector HNSW",
            Self::Lucene => "Lucene",
            Self::Meilisearch => "Meilisearch",
        })
    }
}

impl From<SqlStore> for Store {
    fn from(store: SqlStore) -> Self {
        Self::Sql(store.into())
    }
}

impl Store {
    pub fn load(shop: &Workshop, engine: Engine, name: &str, passages: &[Passage]) -> Result<Self> {
        Ok(match engine {
            Engine::Tantivy => Self::Tantivy(TantivyStore::create(shop.path(name))?.into()),
            Engine::Lucene => {
                Self::Lucene(LuceneStore::load(shop.java()?, shop.path(name), passages)?)
            }
            _ => SqlStore::load(shop, engine, name, passages)?.into(),
        })
    }

    pub fn open(shop: &Workshop, engine: Engine, name: &str) -> Result<Self> {
        Ok(match engine {
            Engine::Tantivy => Self::Tantivy(TantivyStore::open(shop.path(name))?.into()),
            Engine::Lucene => Self::Lucene(LuceneStore::open(shop.java()?, shop.path(name))),
            _ => SqlStore::open(shop, engine, name).into(),
        })
    }

    /// Another connection, or for Tantivy the index opened anew.
    pub fn connect(&self) -> Result<Self> {
        Ok(match self {
            Self::Sql(store) => store.connect().into(),
            Self::Tantivy(store) => Self::Tantivy(TantivyStore::open(store.folder.clone())?.into()),
            Self::Lucene(_) => bail!("Lucene has no connections"),
        })
    }

    /// Builds the index. Tantivy has no table, so it is given the passages again.
    pub fn index(&mut self, passages: &[Passage], title_weight: f64) -> Result<()> {
        match self {
            Self::Sql(store) => store.index(title_weight),
            Self::Tantivy(store) => store.index(passages),
            Self::Lucene(store) => store.index(),
        }
    }

    /// Does now the host's housekeeping, which would otherwise run during a later timing.
    pub fn settle(&self) {
        if let Self::Sql(store) = self {
            store.settle();
        }
    }

    pub fn prepare(&self, query: &Query, ask: Ask) -> Result<Prepared<'_>> {
        match self {
            Self::Sql(store) => store.prepare(query, ask),
            Self::Tantivy(store) => store.prepare(query, ask),
            Self::Lucene(_) => bail!("Lucene is timed by its own clock"),
        }
    }

    /// The ids of the best rows. Tantivy is timed without fetching them.
    pub fn best_ids(&self, query: &Query, limit: usize) -> Result<Vec<i64>> {
        let ids = self.prepare(query, Ask::Top(limit))?()?.into_iter().map(|hit| hit.0);
        match self {
            Self::Tantivy(store) => ids.map(|document| store.id(document)).collect(),
            _ => Ok(ids.collect()),
        }
    }

    /// All that is stored, the table included.
    pub fn bytes(&self) -> Result<u64> {
        match self {
            Self::Sql(store) => Ok(store.bytes()),
            Self::Tantivy(store) => folder_bytes(&store.folder),
            Self::Lucene(store) => folder_bytes(&store.folder),
        }
    }

    /// The process that does the work.
    pub fn pid(&self) -> u32 {
        match self {
            Self::Sql(store) => store.pid(),
            Self::Tantivy(_) => std::process::id(),
            Self::Lucene(store) => store.pid(),
        }
    }

    pub fn as_sql(&self) -> Option<&SqlStore> {
        if let Self::Sql(store) = self { Some(store) } else { None }
    }

    pub fn into_sql(self) -> SqlStore {
        let Self::Sql(store) = self else { panic!("this engine has no SQL") };
        *store
    }
}

fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir(folder)?)
}

fn folder_bytes(folder: &Path) -> Result<u64> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}
