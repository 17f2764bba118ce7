//! The work folder: the corpus, the right answers, and databases kept from run to run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use inlay_tests::{Server, output_of, postgres_program, repository};

use crate::corpus::{self, Passage, Query, QueryKind};
use crate::engines::{Ask, Engine, SqlStore, Store};
use crate::exact::{self, Expected};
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
    cases: OnceCell<Vec<(Query, Expected)>>,
    server: OnceCell<Server>,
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
        let (passages, cases, server, built_in_this_run) = Default::default();
        Ok(Self {
            options,
            corpus,
            folder,
            passages,
            cases,
            server,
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
             kind, seed {seed}. Inlay {}, SQLite {}, PostgreSQL {}, {}. {} cores of {}.",
            inlay_core::VERSION,
            inlay_tests::rusqlite::version(),
            postgres_version(),
            tantivy::version_string().split(',').next().unwrap_or_default(),
            std::thread::available_parallelism()?,
            model.unwrap_or(std::env::consts::ARCH),
        ))
    }

    /// Those of the chosen engines that a suite can time.
    pub fn engines(&self, fit: impl Fn(Engine) -> bool) -> Vec<Engine> {
        chosen(&self.options.engine).into_iter().filter(|&engine| fit(engine)).collect()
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
    pub fn cases(&self) -> Result<&[(Query, Expected)]> {
        let cases = once(&self.cases, || {
            let Options { queries, seed, title_weight, .. } = self.options;
            let mut sample = script("make_queries.py");
            sample.arg(&self.corpus).args([format!("--each={queries}"), format!("--seed={seed}")]);
            let queries: Vec<Query> =
                corpus::json_lines(output_of(&mut sample).as_bytes(), usize::MAX)?;
            let first_passages = corpus::json_lines(corpus::open(&self.corpus)?, 1000)?;
            let mut inputs = DefaultHasher::new();
            (&queries, self.rows(), exact::sample_tokens(&first_passages)).hash(&mut inputs);
            include_str!("exact.rs").hash(&mut inputs);
            let path = self.folder.join(format!("answers-{:x}.json", inputs.finish()));
            if !path.exists() {
                eprintln!("scoring every row for the right answers");
                let answers = exact::answers(self.passages()?, &queries, *title_weight);
                fs::write(&path, serde_json::to_vec(&answers)?)?;
            }
            let answers: Vec<Expected> = serde_json::from_slice(&fs::read(path)?)?;
            Ok(queries.into_iter().zip(answers).collect())
        })?;
        Ok(cases)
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
        let original = self.fresh(engine, rows)?.into_sql();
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
            let probe = Query { kind: QueryKind::Word, words: vec!["system".to_owned()] };
            let failure = store.prepare(&probe, Ask::Top(1)).and_then(|mut search| search()).err();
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
        self.server.get_or_init(|| Server::keeping_data(&self.server_folder(), POSTGRES_SETTINGS))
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

fn database_name(engine: Engine, name: &str) -> String {
    format!("{}_{name}", spelling(&engine))
}

fn postgres_version() -> String {
    let line = output_of(Command::new(postgres_program("postgres")).arg("--version"));
    line.split(' ').nth(2).unwrap_or_default().to_owned()
}

fn script(name: &str) -> Command {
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
