//! The work folder: the corpus, the right answers, and databases kept from run to run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use inlay_tests::{Server, output_of, postgres_program, repository};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::corpus::{self, Passage, Query};
use crate::engines::lucene::Java;
use crate::engines::{Ask, Engine, SqlStore, Store};
use crate::exact::{self, Case, Expected};
use crate::{Options, chosen, spelling};

/// Commits do not wait for the disk, as with SQLite's `synchronous = NORMAL` in WAL mode.
/// Every engine builds on one thread.
const POSTGRES_SETTINGS: &[&str] = &[
    "fsync = on",
    "synchronous_commit = off",
    "shared_buffers = 2GB",
    "max_wal_size = 4GB",
    "work_mem = 64MB",
    "maintenance_work_mem = 512MB",
    "max_parallel_maintenance_workers = 0",
    "jit = off",
];

pub struct Workshop<'a> {
    pub options: &'a Options,
    corpus: PathBuf,
    /// Holds what was made from this corpus with this title weight.
    folder: PathBuf,
    passages: OnceCell<Vec<Passage>>,
    cases: OnceCell<Vec<Case>>,
    /// Changes with how right answers are worked out.
    fingerprint: DefaultHasher,
    server: OnceCell<Server>,
    java: OnceCell<Rc<Java>>,
    built_in_this_run: RefCell<HashSet<PathBuf>>,
    _lock: File,
}

impl<'a> Workshop<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        fs::create_dir_all(&options.work)?;
        let work = options.work.canonicalize()?;
        let lock = File::create(work.join("lock"))?;
        lock.try_lock().context("another benchmark uses the work folder; wait, or pass --work")?;
        let corpus = options.corpus.clone().unwrap_or(work.join("corpus.jsonl"));
        if options.corpus.is_none() && !corpus.exists() {
            eprintln!("building the corpus from Debian packages");
            let partial = work.join("partial.jsonl");
            let mut build = script("build_corpus.py");
            output_of(build.arg("--cache").arg(work.join("debs")).arg("--output").arg(&partial));
            fs::rename(partial, &corpus)?;
        }
        let bytes = corpus.metadata().with_context(|| corpus.display().to_string())?.len();
        let folder = work.join(format!("corpus-{bytes}-title-{}", options.title_weight));
        fs::create_dir_all(&folder)?;
        let mut fingerprint = DefaultHasher::new();
        let first_passages = corpus::json_lines(corpus::open(&corpus)?, 1000)?;
        (exact::sample_tokens(&first_passages), exact::SOURCES).hash(&mut fingerprint);
        let (passages, cases, server, java, built_in_this_run) = Default::default();
        Ok(Self {
            options,
            corpus,
            folder,
            passages,
            cases,
            fingerprint,
            server,
            java,
            built_in_this_run,
            _lock: lock,
        })
    }

    /// The data, software and hardware.
    pub fn describe(&self) -> Result<String> {
        let Options { rows, queries, seed, title_weight, .. } = self.options;
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
        Ok(format!(
            "{rows} passages indexed as `title^{title_weight}, body`; {queries} queries of each \
             kind, seed {seed}. Inlay {}, SQLite {}, PostgreSQL {}, {}. {} cores of {}{}.",
            inlay_core::VERSION,
            inlay_tests::rusqlite::version(),
            postgres_version(),
            tantivy::version_string().split(',').next().unwrap_or_default(),
            std::thread::available_parallelism()?,
            model.unwrap_or(std::env::consts::ARCH),
            if is_without_avx512() { ", with AVX-512 off" } else { "" },
        ))
    }

    /// The chosen engines that are installed.
    pub fn every_engine(&self) -> Vec<Engine> {
        let is_installed = |engine: &Engine| match engine {
            Engine::Textsearch => has_textsearch(),
            Engine::Lucene => self.options.peers.is_some(),
            _ => true,
        };
        chosen(&self.options.engine).into_iter().filter(is_installed).collect()
    }

    /// Those of the chosen engines that a suite can time, but for pg_textsearch and Lucene.
    pub fn engines(&self, fit: impl Fn(Engine) -> bool) -> Vec<Engine> {
        let fits = |&engine: &Engine| {
            !matches!(engine, Engine::Textsearch | Engine::Lucene) && fit(engine)
        };
        chosen(&self.options.engine).into_iter().filter(fits).collect()
    }

    /// Inlay, Lucene and Tantivy, of those that are chosen and installed.
    pub fn inlay_and_libraries(&self) -> Vec<Engine> {
        self.every_engine()
            .into_iter()
            .filter(|engine| engine.is_inlay() || !engine.is_sql())
            .collect()
    }

    pub fn inlay_and_tantivy(&self) -> Vec<Engine> {
        self.engines(|engine| engine.is_inlay() || engine == Engine::Tantivy)
    }

    /// Whether `--only` leaves a state of the table, and if so the text that a label must have.
    pub fn wanted(&self, after_churn: bool) -> Option<&str> {
        match self.options.only.split_once(':') {
            Some((state, text)) => (after_churn == (state == "changed")).then_some(text),
            None => Some(&self.options.only),
        }
    }

    pub fn rows(&self) -> usize {
        self.options.rows as usize
    }

    pub fn passages(&self) -> Result<&[Passage]> {
        let passages = once(&self.passages, || {
            let passages = corpus::json_lines(corpus::open(&self.corpus)?, self.rows())?;
            ensure!(passages.len() == self.rows(), "the corpus has {} rows", passages.len());
            Ok(passages)
        })?;
        Ok(passages)
    }

    /// The queries of every kind, with their right answers.
    pub fn cases(&self) -> Result<&[Case]> {
        let cases = once(&self.cases, || self.answer_first(self.rows(), self.queries()?))?;
        Ok(cases)
    }

    pub fn queries(&self) -> Result<Vec<Query>> {
        self.sample_queries(&self.corpus, "a-z")
    }

    /// Queries of every kind, in words of these letters, from a file of passages.
    pub fn sample_queries(&self, passages: &Path, letters: &str) -> Result<Vec<Query>> {
        let Options { queries, seed, .. } = self.options;
        let mut sample = script("make_queries.py");
        sample.arg(passages).args([format!("--each={queries}"), format!("--seed={seed}")]);
        corpus::json_lines(output_of(sample.args(["--letters", letters])).as_bytes(), usize::MAX)
    }

    /// The right answers in a table of the first `rows` passages.
    pub fn answer_first(&self, rows: usize, queries: Vec<Query>) -> Result<Vec<Case>> {
        self.answer(rows, || Ok(&self.passages()?[..rows]), queries)
    }

    /// The right answers in a table of any passages, which `identity` tells from all others.
    pub fn answer<'p>(
        &self,
        identity: impl Hash,
        passages: impl FnOnce() -> Result<&'p [Passage]>,
        queries: Vec<Query>,
    ) -> Result<Vec<Case>> {
        let answers: Vec<Expected> = self.remembered((identity, &queries), || {
            eprintln!("scoring every row for the right answers");
            let weight = self.options.title_weight;
            Ok(exact::answers(passages()?, &queries, weight, |_, hits| Expected::new(hits)))
        })?;
        Ok(queries.into_iter().zip(answers).collect())
    }

    /// Right answers, from an earlier run with the same inputs if there was one.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        inputs: impl Hash,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut hasher = self.fingerprint.clone();
        inputs.hash(&mut hasher);
        let path = self.path(&format!("answers-{:x}.json", hasher.finish()));
        if !path.exists() {
            fs::write(path.with_extension("partial"), serde_json::to_vec(&work_out()?)?)?;
            fs::rename(path.with_extension("partial"), &path)?;
        }
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    /// An index of the first `rows` passages, from an earlier run if there is one.
    pub fn fresh(&self, engine: Engine, rows: usize) -> Result<Store> {
        self.kept(engine, &format!("fresh{rows}"), |name| {
            let mut store = self.load(engine, name, &self.passages()?[..rows])?;
            store.index(&self.passages()?[..rows], self.options.title_weight)?;
            store.settle();
            Ok(store)
        })
    }

    /// A copy of [`Workshop::fresh`] to write to, which replaces any other of that name.
    pub fn copy(&self, engine: Engine, rows: usize, name: &str) -> Result<SqlStore> {
        self.copy_of(engine, self.fresh(engine, rows)?.into_sql(), name)
    }

    pub fn copy_of(&self, engine: Engine, original: SqlStore, name: &str) -> Result<SqlStore> {
        original.copy(self, &database_name(engine, name))
    }

    /// The store `name`, made by `build` unless a finished one that still answers is at hand.
    pub fn kept(
        &self,
        engine: Engine,
        name: &str,
        build: impl FnOnce(&str) -> Result<Store>,
    ) -> Result<Store> {
        let marker = self.marker(engine, name);
        let outdated = self.options.rebuild && !self.built_in_this_run.borrow().contains(&marker);
        if marker.exists() && !(outdated && engine.is_inlay()) {
            let store = Store::open(self, engine, &database_name(engine, name))?;
            if engine == Engine::Lucene {
                return Ok(store);
            }
            let probe = Query::word("system");
            let failure = store.prepare(&probe, Ask::Count).and_then(|mut search| search()).err();
            match failure {
                None => return Ok(store),
                Some(error) => eprintln!("{engine}: the kept database fails: {error:#}"),
            }
        }
        self.build_and_keep(engine, name, build)
    }

    pub fn build_and_keep(
        &self,
        engine: Engine,
        name: &str,
        build: impl FnOnce(&str) -> Result<Store>,
    ) -> Result<Store> {
        eprintln!("{engine}: building {name}");
        let marker = self.marker(engine, name);
        if marker.exists() {
            fs::remove_file(&marker)?;
        }
        let store = build(name)?;
        File::create(&marker)?;
        self.built_in_this_run.borrow_mut().insert(marker);
        Ok(store)
    }

    /// A table of these passages with no index yet, which replaces any other of that name.
    pub fn load(&self, engine: Engine, name: &str, passages: &[Passage]) -> Result<Store> {
        Store::load(self, engine, &database_name(engine, name), passages)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn server(&self) -> &Server {
        self.server.get_or_init(|| {
            let libraries = [(has_textsearch(), "pg_textsearch"), (self.options.preload, "inlay")];
            let libraries = Vec::from_iter(libraries.iter().filter(|own| own.0).map(|own| own.1));
            let libraries = libraries.join(", ");
            let preload = format!("shared_preload_libraries = '{libraries}'");
            Server::keeping_data(&self.server_folder(), &[POSTGRES_SETTINGS, &[&preload]].concat())
        })
    }

    pub fn java(&self) -> Result<Rc<Java>> {
        let peers = self.options.peers.as_ref().context("Lucene needs --peers")?;
        once(&self.java, || Java::start(peers).map(Rc::new)).cloned()
    }

    fn server_folder(&self) -> PathBuf {
        self.path(&format!("postgres-{}", postgres_version()))
    }

    /// Exists once a kept store is finished.
    fn marker(&self, engine: Engine, name: &str) -> PathBuf {
        let version = if engine.on_postgres() { postgres_version() } else { String::new() };
        self.path(&format!("{}.ready{version}", database_name(engine, name)))
    }
}

/// The same variable turns Inlay's own AVX-512 kernels off, here and in the server.
pub fn is_without_avx512() -> bool {
    std::env::var_os("INLAY_NO_AVX512").is_some()
}

fn database_name(engine: Engine, name: &str) -> String {
    format!("{}_{name}", spelling(&engine))
}

fn postgres_version() -> String {
    let line = output_of(Command::new(postgres_program("postgres")).arg("--version"));
    line.split(' ').nth(2).unwrap_or_default().to_owned()
}

fn has_textsearch() -> bool {
    let shared = output_of(Command::new(postgres_program("pg_config")).arg("--sharedir"));
    Path::new(&shared).join("extension/pg_textsearch.control").exists()
}

/// One of the benchmark's Python programs.
pub fn script(name: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(repository().join("benches").join(name));
    command
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
