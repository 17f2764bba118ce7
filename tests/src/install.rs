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
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| pg_config("--bindir"));
    FOLDER.join(name)
}

/// A Python whose `sqlite3` module loads extensions, which pyenv's by default does not.
pub fn python() -> Command {
    let loads_extensions = |python: &&str| {
        let probe = "import sqlite3; sqlite3.Connection.load_extension";
        Command::new(python).args(["-c", probe]).output().is_ok_and(|run| run.status.success())
    };
    let python = ["/usr/bin/python3", "python3"].into_iter().find(loads_extensions);
    Command::new(python.expect("a Python that loads SQLite extensions"))
}

/// A PostgreSQL under a root of its own. The server finds its libraries and scripts relative to its
/// own path, so a copy in a tree of links leaves the real installation untouched.
#[derive(Clone)]
pub(crate) struct Installation {
    root: PathBuf,
}

impl Installation {
    /// One that has this checkout's extension.
    pub fn of_checkout() -> Self {
        static SHARED: LazyLock<Installation> =
            LazyLock::new(|| Installation::complete(&make("install-postgres", "DESTDIR")));
        SHARED.clone()
    }

    /// Adds the server to a root that holds the extension's files.
    pub fn complete(root: &Path) -> Self {
        let installation = Self { root: root.to_owned() };
        for folder in [pg_config("--pkglibdir"), pg_config("--sharedir")] {
            link_missing(&folder, &installation.private(&folder));
        }
        let copy = installation.program();
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        // Were this process to write the file, a concurrent fork could hold it open: ETXTBSY.
        output_of(Command::new("cp").arg(postgres_program("postgres")).arg(&copy));
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(root));
        installation
    }

    pub fn program(&self) -> PathBuf {
        self.private(&postgres_program("postgres"))
    }

    /// Settings that lead the server to its own files. conda-forge's needs them, since it does not
    /// look beside itself; only PostgreSQL 18 and later have them.
    pub fn settings(&self) -> Vec<String> {
        let version = output_of(Command::new(postgres_program("postgres")).arg("--version"));
        let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|part| part.parse().ok());
        if major < Some(18) {
            return Vec::new();
        }
        let path = |folder| self.private(&pg_config(folder));
        [("extension_control_path", "--sharedir"), ("dynamic_library_path", "--pkglibdir")]
            .map(|(setting, folder)| format!("{setting} = '{}'", path(folder).display()))
            .into()
    }

    fn private(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap())
    }
}

/// Where the servers under test find the extension's scripts.
pub fn extension_folder() -> PathBuf {
    Installation::of_checkout().private(&pg_config("--sharedir")).join("extension")
}

/// Links each entry of `from` into `to`, but for Inlay's own files from some other build.
fn link_missing(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let link = to.join(entry.file_name());
        if link.is_dir() {
            link_missing(&entry.path(), &link);
        } else if !entry.file_name().to_string_lossy().starts_with("inlay") {
            symlink(entry.path(), link).unwrap();
        }
    }
}

fn pg_config(option: &str) -> PathBuf {
    let program = env::var_os("PG_CONFIG").unwrap_or_else(|| "pg_config".into());
    output_of(Command::new(program).arg(option)).into()
}

/// Makes `target` with `variable` set to a new folder, and returns the folder.
pub fn make(target: &str, variable: &str) -> PathBuf {
    let folder = scratch_folder().keep();
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    output_of(
        Command::new("make")
            .current_dir(repository())
            .env_remove("MAKEFLAGS")
            .arg(target)
            .arg(format!("PROFILE={profile}"))
            .arg(format!("{variable}={}", folder.display())),
    );
    folder
}
