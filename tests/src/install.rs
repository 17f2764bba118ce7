//! Builds the extensions with the Makefile's own recipes, into folders of this process.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::{output_of, scratch_folder};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The loadable extension. Setting `INLAY_SQLITE_EXTENSION` to it spares a child process the build.
pub fn sqlite_extension() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("INLAY_SQLITE_EXTENSION")
            .map_or_else(|| make("sqlite", "DIST").join("inlay.so"), PathBuf::from)
    });
    &PATH
}

/// The `inlay` command, without the user's `PG*` variables.
pub fn inlay_command() -> Command {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| make("cli", "DIST").join("bin/inlay"));
    let mut command = Command::new(&*PATH);
    crate::server::without_postgres_variables(&mut command);
    command
}

/// The path of one of PostgreSQL's programs, such as `pg_dump`.
pub fn postgres_program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| ask(&default_pg_config(), "--bindir"));
    FOLDER.join(name)
}

/// A Python whose `sqlite3` module loads extensions, which pyenv's by default does not.
pub fn python() -> Command {
    let loads_extensions = |python: &&str| {
        let probe = "import sqlite3; sqlite3.Connection.load_extension";
        Command::new(python).args(["-c", probe]).output().is_ok_and(|run| run.status.success())
    };
    let chosen = env::var("PYTHON").unwrap_or_else(|_| "/usr/bin/python3".into());
    let python = [&chosen, "python3"].into_iter().find(loads_extensions);
    Command::new(python.expect("a Python that loads SQLite extensions"))
}

/// A PostgreSQL under a root of its own. The server finds its libraries and scripts relative to its
/// own path, so a copy in a tree of links leaves the real installation untouched.
#[derive(Clone)]
pub(crate) struct Installation {
    root: PathBuf,
    /// These three are the real installation's.
    programs: PathBuf,
    libraries: PathBuf,
    shared: PathBuf,
}

impl Installation {
    /// The PostgreSQL under test, with this checkout's extension or the one that
    /// `INLAY_POSTGRES_EXTENSION` names.
    pub fn of_checkout() -> Self {
        static SHARED: LazyLock<Installation> =
            LazyLock::new(|| match env::var_os("INLAY_POSTGRES_EXTENSION") {
                Some(built) => Installation::with_extension_under(built.as_ref()),
                None => Installation::build(&default_pg_config()),
            });
        SHARED.clone()
    }

    /// Any PostgreSQL. One of the same major release as that under test shares its build.
    pub fn of(pg_config: &Path) -> Self {
        let major = |pg_config: &Path| {
            let version = output_of(Command::new(pg_config).arg("--version"));
            version.split('.').next().map(str::to_owned)
        };
        if major(pg_config) == major(&default_pg_config()) {
            Self::copying(pg_config, &Self::of_checkout().root)
        } else {
            Self::build(pg_config)
        }
    }

    /// The PostgreSQL under test, with none of the extension's files.
    pub fn without_inlay() -> Self {
        Self::new(&default_pg_config(), scratch_folder().keep()).complete()
    }

    fn build(pg_config: &Path) -> Self {
        let built = make_for(pg_config, "install-postgres", "DESTDIR");
        Self::new(pg_config, built).complete()
    }

    /// The PostgreSQL under test, with the files that an install has put under `built`. They may
    /// have been meant for another installation of the same major release.
    pub fn with_extension_under(built: &Path) -> Self {
        Self::copying(&default_pg_config(), built)
    }

    fn copying(pg_config: &Path, built: &Path) -> Self {
        let installation = Self::new(pg_config, scratch_folder().keep());
        let libraries = installation.private(&installation.libraries);
        let scripts = installation.extension_folder();
        for (pattern, folder) in
            [("inlay.so", &libraries), ("inlay.control", &scripts), ("inlay--*.sql", &scripts)]
        {
            fs::create_dir_all(folder).unwrap();
            let files = output_of(Command::new("find").arg(built).args(["-name", pattern]));
            assert!(!files.is_empty(), "no {pattern} under {}", built.display());
            output_of(Command::new("cp").args(files.lines()).arg(folder));
        }
        installation.complete()
    }

    fn new(pg_config: &Path, root: PathBuf) -> Self {
        let [programs, libraries, shared] =
            ["--bindir", "--pkglibdir", "--sharedir"].map(|option| ask(pg_config, option));
        Self { root, programs, libraries, shared }
    }

    /// Adds the server to a root that holds the extension's files.
    fn complete(self) -> Self {
        for folder in [&self.programs, &self.libraries, &self.shared.join("extension")] {
            fs::create_dir_all(self.private(folder)).unwrap();
        }
        let mut server = fs::read(self.programs.join("postgres")).unwrap();
        if self.programs.with_file_name("conda-meta").exists() {
            for folder in [&self.libraries, &self.shared] {
                relocate(&mut server, folder, &self.private(folder));
            }
        }
        // Were this process to write the program, a concurrent fork could hold it open: ETXTBSY.
        let draft = self.root.join("postgres");
        fs::write(&draft, server).unwrap();
        // `pg_ctl` starts the server that lies beside it, once links are resolved.
        let copies = [draft, self.programs.join("pg_ctl")];
        output_of(Command::new("install").args(copies).arg(self.program_folder()));
        for folder in [&self.programs, &self.libraries, &self.shared] {
            link_missing(folder, &self.private(folder));
        }
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(&self.root));
        self
    }

    /// Holds all of PostgreSQL's programs, and a server that finds the extension.
    pub fn program_folder(&self) -> PathBuf {
        self.private(&self.programs)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.program_folder().join(program));
        crate::server::without_postgres_variables(&mut command);
        command
    }

    fn extension_folder(&self) -> PathBuf {
        self.private(&self.shared).join("extension")
    }

    fn private(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap())
    }
}

/// Where the servers under test find the extension's scripts.
pub fn extension_folder() -> PathBuf {
    Installation::of_checkout().extension_folder()
}

/// Changes a path that is compiled into a program of conda-forge's, whose server does not look
/// beside itself. conda installs it in the same way, and leaves NULs after the path as room.
fn relocate(program: &mut [u8], from: &Path, to: &Path) {
    let new = to.as_os_str().as_encoded_bytes();
    let mut old = from.as_os_str().as_encoded_bytes().to_vec();
    old.resize(new.len() + 1, 0);
    let places: Vec<usize> =
        (0..program.len()).filter(|&at| program[at..].starts_with(&old)).collect();
    assert!(!places.is_empty(), "the server has no room for the path {}", to.display());
    for at in places {
        program[at..at + new.len()].copy_from_slice(new);
    }
}

/// Links each entry of `from` into `to`, but for Inlay's own files from some other build.
fn link_missing(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let link = to.join(entry.file_name());
        if link.is_dir() {
            link_missing(&entry.path(), &link);
        } else if !link.exists() && !entry.file_name().to_string_lossy().starts_with("inlay") {
            symlink(entry.path(), link).unwrap();
        }
    }
}

fn default_pg_config() -> PathBuf {
    env::var_os("PG_CONFIG").map_or_else(|| "pg_config".into(), PathBuf::from)
}

fn ask(pg_config: &Path, option: &str) -> PathBuf {
    output_of(Command::new(pg_config).arg(option)).into()
}

/// Makes `target` with `variable` set to a new folder, and returns the folder.
pub fn make(target: &str, variable: &str) -> PathBuf {
    make_for(&default_pg_config(), target, variable)
}

fn make_for(pg_config: &Path, target: &str, variable: &str) -> PathBuf {
    let folder = scratch_folder().keep();
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    output_of(
        Command::new("make")
            .current_dir(repository())
            .env_remove("MAKEFLAGS")
            .env("PG_CONFIG", pg_config)
            .arg(target)
            .arg(format!("PROFILE={profile}"))
            .arg(format!("{variable}={}", folder.display())),
    );
    folder
}
