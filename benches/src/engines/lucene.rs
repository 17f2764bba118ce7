//! Lucene's ranking, from `LuceneRanking.java` and the jars that OpenSearch brings.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use inlay_tests::{output_of, repository, scratch_folder};

use crate::corpus::{self, Passage};

/// The ids of each query's best passages. `peers` is the folder of `--peers`.
pub fn best_ids(
    peers: &Path,
    passages: &[Passage],
    queries: &[&str],
    limit: usize,
) -> Result<Vec<Vec<i64>>> {
    let jars = peers.join("libexec/opensearch/lib");
    ensure!(jars.is_dir(), "{} is missing: see --peers in --help", jars.display());
    let folder = scratch_folder();
    let [texts_file, queries_file] = ["texts", "queries"].map(|name| folder.path().join(name));
    let line = |text: &str| text.replace(['\n', '\r'], " ") + "\n";
    let texts = passages.iter().map(|Passage { title, body }| line(&format!("{title} {body}")));
    fs::write(&texts_file, texts.collect::<String>())?;
    fs::write(&queries_file, queries.iter().copied().map(line).collect::<String>())?;
    let mut java = Command::new(peers.join("bin/java"));
    java.arg("-cp").arg(jars.join("*")).arg(repository().join("benches/LuceneRanking.java"));
    java.args([texts_file, queries_file]).arg(limit.to_string());
    let rankings = corpus::json_lines(output_of(&mut java).as_bytes(), usize::MAX)?;
    ensure!(rankings.len() == queries.len(), "Lucene answered {} queries", rankings.len());
    Ok(rankings)
}
