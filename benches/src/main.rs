//! Times Inlay through SQL on both hosts beside its peers, and checks the answers that it times.

mod chart;
mod corpus;
mod engines;
mod exact;
mod report;
mod suites;
mod usage;
mod workshop;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use corpus::QueryKind;
use engines::Engine;
use report::Run;
use suites::Suite;
use workshop::Workshop;

/// Measures Inlay beside its peers. Prints Markdown; progress goes to standard error.
#[derive(Debug, Parser)]
pub struct Options {
    /// The suites to run [default: all]
    #[arg(long, value_delimiter = ',')]
    suite: Vec<Suite>,
    /// The engines to time [default: all]
    #[arg(long, value_delimiter = ',')]
    engine: Vec<Engine>,
    /// The kinds of query to time [default: all]
    #[arg(long, value_delimiter = ',')]
    kind: Vec<QueryKind>,
    /// In `complete`, `filter`, `language`, `typing` and `relevance`, measures only the rows whose
    /// label has this text, and in the first two only "fresh" or "changed" if it starts with that
    /// word and a colon
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// Passages to index
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1000..))]
    rows: u32,
    /// The numbers of generated rows that the suite `scale` indexes
    #[arg(long, value_delimiter = ',', default_value = "1000,100000,1000000,10000000")]
    sizes: Vec<usize>,
    /// The numbers of generated rows in the suite `tenants`
    #[arg(long, value_delimiter = ',', default_value = "250000,2500000")]
    tickets: Vec<usize>,
    /// Queries of each kind
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    queries: u32,
    /// Chooses the queries: tune on one seed, report on another
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Seconds that one engine may spend on one row of a table; a slow one gets fewer queries
    #[arg(long, default_value_t = 2.0)]
    budget: f64,
    /// Seconds of each soak
    #[arg(long, default_value_t = 600)]
    soak_seconds: u64,
    /// The numbers of clients that write in the suite `overload`
    #[arg(long, value_delimiter = ',', default_value = "1,32")]
    writers: Vec<usize>,
    /// Seconds of each load in the suites `overload` and `mixed`
    #[arg(long, default_value_t = 60)]
    load_seconds: u64,
    /// The weight of titles. Tantivy has one field, its fastest set-up
    #[arg(long, default_value_t = 3.0)]
    title_weight: f64,
    /// The folder of outside data: relevance/NAME/{docs.jsonl,queries.jsonl,qrels.tsv}.gz, ukrainian.jsonl.gz,
    /// places.csv.gz, web-queries.jsonl, typed-queries.jsonl
    #[arg(long)]
    data: Option<PathBuf>,
    /// Lucene and Meilisearch, from `micromamba create -p FOLDER -c conda-forge opensearch meilisearch`
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    /// The folder of embed.py's output: {corpus,web-queries,scifact-docs,scifact-queries}.f32
    #[arg(long)]
    embeddings: Option<PathBuf>,
    /// sqlite-vec's library, to time beside Inlay
    #[arg(long, value_name = "FILE")]
    sqlite_vec: Option<PathBuf>,
    /// The output of build_corpus.py [default: built into the work folder]
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// Where databases are kept between runs (up to 20 GB)
    #[arg(long, default_value = "/var/tmp/inlay-bench")]
    work: PathBuf,
    /// Has PostgreSQL load Inlay when it starts, and not in each connection
    #[arg(long)]
    preload: bool,
    /// Builds Inlay's kept databases anew, as after a change to how they are written
    #[arg(long)]
    rebuild: bool,
    /// Saves the run as JSON
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compares two saved runs, and times nothing
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"])]
    compare: Vec<PathBuf>,
    /// Draws the suite `top10` of a saved run, and times nothing
    #[arg(long, num_args = 2, value_names = ["RUN", "SVG"])]
    chart: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [before, after] = &options.compare[..] {
        print!("{}", report::compare(&Run::load(before)?, &Run::load(after)?));
        return Ok(());
    }
    if let [run, picture] = &options.chart[..] {
        return chart::draw(&Run::load(run)?, picture);
    }
    let workshop = Workshop::open(&options)?;
    let mut run = Run { about: workshop.describe()?, tables: Vec::new() };
    println!("{}\n", run.about);
    for suite in chosen(&options.suite) {
        let start = Instant::now();
        for table in suite.run(&workshop)?.into_iter().filter(|table| !table.is_empty()) {
            println!("{table}");
            run.tables.push(table);
        }
        eprintln!("suite {} took {} s", spelling(&suite), start.elapsed().as_secs());
        // After each suite, so that a failure an hour in loses nothing.
        options.save.as_deref().map(|path| run.save(path)).transpose()?;
    }
    Ok(())
}

/// What the user named, in the usual order; or everything.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|v| named.is_empty() || named.contains(v)).cloned().collect()
}

/// A value as the command line spells it.
fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
