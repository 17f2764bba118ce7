//! Lucene, from the jars that OpenSearch brings. `LuceneRanking.java` ranks with its defaults, and
//! `LuceneTiming.java` times it at its fastest.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use inlay_tests::{output_of, repository, scratch_folder};

use super::Ask;
use crate::corpus::{self, Passage, Query};
use crate::report::quantile;
use crate::spelling;

/// Java compiles what it runs often. Each kind of query runs so long before it is first timed, and
/// each set of queries a tenth of that.
const WARM_UP: Duration = Duration::from_secs(5);
const PASSES: usize = 7;

/// One process serves the whole run, so that Java compiles Lucene once.
pub struct Java {
    process: RefCell<(Child, BufReader<ChildStdout>)>,
    warm: RefCell<HashSet<String>>,
}

pub struct LuceneStore {
    java: Rc<Java>,
    pub(super) folder: PathBuf,
}

impl Java {
    pub fn start(peers: &Path) -> Result<Self> {
        let mut java = command(peers, "LuceneTiming.java")?;
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("Java has no output")?);
        Ok(Self { process: (child, output).into(), warm: RefCell::default() })
    }

    fn ask(&self, request: &str) -> Result<Vec<(f64, usize)>> {
        let (child, output) = &mut *self.process.borrow_mut();
        writeln!(child.stdin.as_ref().context("Java has no input")?, "{request}")?;
        let mut answer = String::new();
        output.read_line(&mut answer)?;
        serde_json::from_str(&answer).context("Lucene gave no answer")
    }
}

impl LuceneStore {
    pub fn open(java: Rc<Java>, folder: PathBuf) -> Self {
        Self { java, folder }
    }

    /// Writes the texts where [`LuceneStore::index`] reads them, as the others have theirs in a table.
    pub fn load(java: Rc<Java>, folder: PathBuf, passages: &[Passage]) -> Result<Self> {
        super::empty_folder(&folder)?;
        fs::write(folder.with_extension("texts"), lines_of(passages))?;
        Ok(Self { java, folder })
    }

    pub fn index(&self) -> Result<()> {
        let texts = self.folder.with_extension("texts");
        self.java.ask(&format!("index\t{}\t{}", self.folder.display(), texts.display()))?;
        Ok(fs::remove_file(texts)?)
    }

    /// Each query's median time by Lucene's own clock, and its number of hits.
    pub fn time(&self, queries: &[&Query], ask: Ask) -> Result<Vec<(f64, usize)>> {
        let limit = if let Ask::Top(limit) = ask { limit } else { 0 };
        let mut request = format!("search\t{}\t{limit}", self.folder.display());
        for query in queries {
            request += &format!("\t{}\t{}", spelling(&query.kind), query.words.join(" "));
        }
        let shape = format!("{:?} {}", queries.first().map(|query| query.kind), limit == 0);
        let is_new = self.java.warm.borrow_mut().insert(shape);
        let start = Instant::now();
        while start.elapsed() < if is_new { WARM_UP } else { WARM_UP / 10 } {
            self.java.ask(&request)?;
        }
        let passes = (0..PASSES).map(|_| self.java.ask(&request)).collect::<Result<Vec<_>>>()?;
        let median =
            |at: usize| quantile(&Vec::from_iter(passes.iter().map(|pass| pass[at].0)), 0.5);
        Ok((0..queries.len()).map(|at| (median(at), passes[0][at].1)).collect())
    }

    pub fn pid(&self) -> u32 {
        self.java.process.borrow().0.id()
    }
}

/// Runs one of the benchmark's Java programs. `peers` is the folder of `--peers`.
fn command(peers: &Path, program: &str) -> Result<Command> {
    let jars = peers.join("libexec/opensearch/lib");
    ensure!(jars.is_dir(), "{} is missing: see --peers in --help", jars.display());
    let mut java = Command::new(peers.join("bin/java"));
    java.args(["--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"]);
    java.args(crate::workshop::is_without_avx512().then_some("-XX:UseAVX=2"));
    java.arg("-cp").arg(jars.join("*")).arg(repository().join("benches").join(program));
    Ok(java)
}

fn line(text: &str) -> String {
    text.replace(['\n', '\r'], " ") + "\n"
}

fn lines_of(passages: &[Passage]) -> String {
    passages.iter().map(|Passage { title, body }| line(&format!("{title} {body}"))).collect()
}

/// The ids of each query's best passages.
pub fn best_ids(
    peers: &Path,
    passages: &[Passage],
    queries: &[&str],
    limit: usize,
) -> Result<Vec<Vec<i64>>> {
    let folder = scratch_folder();
    let [texts_file, queries_file] = ["texts", "queries"].map(|name| folder.path().join(name));
    fs::write(&texts_file, lines_of(passages))?;
    fs::write(&queries_file, queries.iter().copied().map(line).collect::<String>())?;
    let mut java = command(peers, "LuceneRanking.java")?;
    java.args([texts_file, queries_file]).arg(limit.to_string());
    let rankings = corpus::json_lines(output_of(&mut java).as_bytes(), usize::MAX)?;
    ensure!(rankings.len() == queries.len(), "Lucene answered {} queries", rankings.len());
    Ok(rankings)
}
