//! What is measured. A suite fills tables, and states its targets beside its figures.

mod browse;
mod build;
mod cancel;
mod cold;
mod hybrid;
mod language;
mod live;
mod relevance;
mod search;
mod snapshot;
mod soak;
mod ukrainian;
mod vectors;
mod write;

use std::time::Instant;

use anyhow::Result;

use crate::engines::Ask;
use crate::report::{Table, quantile};
use crate::workshop::Workshop;

/// A first pass takes this many queries, whatever the budget.
const FEWEST_QUERIES: usize = 5;
const MOST_PASSES: usize = 7;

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
    /// Completion beside a counted table, fresh and after churn; with --data, of places too
    Complete,
    /// Filters, sorting and facets, fresh and after churn
    Filter,
    /// Prefixes, typing errors, operators, likeness and snippets
    Language,
    /// Indexing Ukrainian, and finding each word of it; needs --data
    Ukrainian,
    /// One-row inserts, updates and deletes
    Write,
    /// Commits a second at 1, 2 and 8 PostgreSQL clients
    Throughput,
    /// `inlay_work` beside a direct build, with one and two workers
    Backfill,
    /// Searches while one statement deletes 44% of the rows
    MassDelete,
    /// `inlay snapshot build` beside a direct build, and the size of a minimal index
    Snapshot,
    /// Bytes and pages that a new connection reads of a snapshot, beside FTS5
    Cold,
    /// nDCG@10; needs --data
    Relevance,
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
        eprintln!("suite {}", crate::spelling(&self));
        let table = match self {
            Self::Build => build::run(shop),
            Self::Top10 => search::run(shop, Ask::Top(10)),
            Self::Top100 => search::run(shop, Ask::Top(100)),
            Self::Count => search::run(shop, Ask::Count),
            Self::Churn => search::after_churn(shop),
            Self::Complete => return browse::completion::run(shop),
            Self::Filter => return browse::filters::run(shop),
            Self::Language => language::run(shop),
            Self::Ukrainian => ukrainian::run(shop),
            Self::Write => write::latency(shop),
            Self::Throughput => write::throughput(shop),
            Self::Backfill => live::backfill(shop),
            Self::MassDelete => live::mass_delete(shop),
            Self::Snapshot => return snapshot::run(shop),
            Self::Cold => return cold::run(shop),
            Self::Relevance => relevance::run(shop),
            Self::Vectors => vectors::run(shop),
            Self::Hybrid => hybrid::run(shop),
            Self::Cancel => cancel::run(shop),
            Self::Soak => soak::run(shop, false),
            Self::OldSoak => soak::run(shop, true),
        };
        Ok(vec![table?])
    }
}

/// A result, and the microseconds that it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64() * 1e6))
}

/// Each question's median time, over passes that end once `seconds` are spent. `check` sees every
/// answer, outside the time.
fn median_times<Q, A>(
    questions: &mut [Q],
    seconds: f64,
    ask: impl Fn(&mut Q) -> Result<A>,
    check: impl Fn(&Q, A) -> Result<()>,
) -> Result<Vec<f64>> {
    let (start, mut times) = (Instant::now(), vec![Vec::new(); questions.len()]);
    for _ in 0..MOST_PASSES {
        for (question, times) in questions.iter_mut().zip(&mut times) {
            let (answer, time) = timed(|| ask(question))?;
            check(question, answer)?;
            times.push(time);
        }
        if start.elapsed().as_secs_f64() > seconds {
            break;
        }
    }
    Ok(times.iter().map(|times| quantile(times, 0.5)).collect())
}
