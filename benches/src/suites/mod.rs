//! What is measured. A suite fills tables, and states its targets beside its figures.

mod browse;
mod build;
mod cancel;
mod cold;
mod collections;
mod connections;
mod fields;
mod functions;
mod hybrid;
mod known_items;
mod language;
mod live;
mod lived_in;
mod mixed;
mod overload;
mod relevance;
pub mod search;
mod snapshot;
mod soak;
mod statements;
mod substrings;
mod tenants;
mod timing;
mod typing;
mod ukrainian;
mod vectors;
mod web;
mod write;
mod write_cost;

use anyhow::Result;

use self::timing::timed;
use crate::engines::Ask;
use crate::report::Table;
use crate::workshop::Workshop;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// Time, extra memory and size; always builds anew
    Build,
    /// Five kinds of query, the best 10 rows
    Top10,
    /// The same, the best 100 rows
    Top100,
    /// The same, counting matches
    Count,
    /// The best 10 after a tenth of the rows changed in small commits
    Churn,
    /// The same with rows still queued, and right after each commit of another connection
    LivedIn,
    /// The best 10 for queries that people typed; needs --data
    Web,
    /// Unprepared, joined, with snippets, and page 50
    Statements,
    /// Row-level security, the option `tenant` and joins, in a table of each of --tickets
    Tenants,
    /// Every SQL function, on 100,000 rows
    Functions,
    /// The first query of a connection, and the memory of 50 connections
    Connections,
    /// Long documents, and text and UUID keys; with --data, abstracts and Ukrainian too
    Corpora,
    /// Generated tables of each of --sizes, built anew and then deleted
    Scale,
    /// Completion beside a counted table, fresh and after churn; with --data, of places too
    Complete,
    /// Filters, sorting and facets, fresh and after churn
    Filter,
    /// `inlay_search` beside Tantivy's collectors, and page 500 beside page 1
    Page,
    /// Prefixes, typing errors, operators, likeness and snippets
    Language,
    /// Markup, JSON and a language for each row, beside plain columns
    Fields,
    /// `$contains` beside FTS5's trigrams and pg_trgm, on up to 200,000 rows
    Substrings,
    /// Each keystroke beside the finished words, `boost` beside none, and the two rankings
    Typing,
    /// Indexing Ukrainian, and finding each word of it; needs --data
    Ukrainian,
    /// One-row inserts, updates and deletes
    Write,
    /// The time and the WAL that an index adds to a write on PostgreSQL
    WriteCost,
    /// 16 searchers beside 500 updated rows a second on PostgreSQL, against GIN
    Mixed,
    /// Commits a second at 1, 2 and 8 PostgreSQL clients
    Throughput,
    /// Searches beside each number of --writers, who update text flat out on PostgreSQL
    Overload,
    /// `inlay_work` beside a direct build, with one and two workers
    Backfill,
    /// Searches while one statement deletes 44% of the rows
    MassDelete,
    /// `inlay snapshot build` beside a direct build, and the size of a minimal index
    Snapshot,
    /// Bytes and pages that a new connection reads of a snapshot, beside FTS5
    Cold,
    /// nDCG@10 on judged collections; needs --data, and --peers for Lucene
    Relevance,
    /// How often the row that a person means comes first; needs --data, and --peers for Meilisearch
    KnownItems,
    /// Nearest vectors, exact and approximate; needs --embeddings
    Vectors,
    /// nDCG@10 by words, vectors and both; needs --data and --embeddings
    Hybrid,
    /// How soon a build and a long search answer a cancel
    Cancel,
    /// Searches beside continuous writes
    Soak,
    /// The same, with an old transaction held open
    OldSoak,
}

impl Suite {
    pub fn run(self, shop: &Workshop) -> Result<Vec<Table>> {
        let table = match self {
            Self::Build => build::run(shop),
            Self::Top10 => search::run(shop, Ask::Top(10)),
            Self::Top100 => search::run(shop, Ask::Top(100)),
            Self::Count => search::run(shop, Ask::Count),
            Self::Churn => search::after_churn(shop),
            Self::LivedIn => lived_in::run(shop),
            Self::Web => web::run(shop),
            Self::Statements => statements::run(shop),
            Self::Tenants => return tenants::run(shop),
            Self::Functions => functions::run(shop),
            Self::Connections => return connections::run(shop),
            Self::Corpora => return collections::corpora(shop),
            Self::Scale => return collections::scale(shop),
            Self::Complete => return browse::completion::run(shop),
            Self::Filter => return browse::filters::run(shop),
            Self::Page => return browse::pages::run(shop),
            Self::Language => language::run(shop),
            Self::Fields => return fields::run(shop),
            Self::Substrings => substrings::run(shop),
            Self::Typing => return typing::run(shop),
            Self::Ukrainian => ukrainian::run(shop),
            Self::Write => write::latency(shop),
            Self::WriteCost => write_cost::run(shop),
            Self::Mixed => mixed::run(shop),
            Self::Throughput => write::throughput(shop),
            Self::Overload => overload::run(shop),
            Self::Backfill => live::backfill(shop),
            Self::MassDelete => live::mass_delete(shop),
            Self::Snapshot => return snapshot::run(shop),
            Self::Cold => return cold::run(shop),
            Self::Relevance => relevance::run(shop),
            Self::KnownItems => known_items::run(shop),
            Self::Vectors => vectors::run(shop),
            Self::Hybrid => hybrid::run(shop),
            Self::Cancel => cancel::run(shop),
            Self::Soak => soak::run(shop, false),
            Self::OldSoak => soak::run(shop, true),
        };
        Ok(vec![table?])
    }
}
