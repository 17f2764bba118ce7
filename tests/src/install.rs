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

/// A `postgres` that has this checkout's extension. It finds its libraries and scripts relative
/// to its own path, so a copy in a tree of links leaves the real installation untouched.
pub(crate) fn private_postgres() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = make("install-postgres", "DESTDIR");
        let private = |path: &Path| root.join(path.strip_prefix("/").unwrap());
        for folder in [pg_config("--pkglibdir"), pg_config("--sharedir")] {
            link_missing(&folder, &private(&folder));
        }
        let program = postgres_program("postgres");
        let copy = private(&program);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        // Were this process to write the file, a concurrent fork could hold it open: ETXTBSY.
        output_of(Command::new("cp").arg(&program).arg(&copy));
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(&root));
        copy
    });
    &PATH
}

/// Settings that lead [`private_postgres`] to its own files. conda-forge's server needs them, since
/// it does not look beside itself; only PostgreSQL 18 and later have them.
pub(crate) fn private_paths() -> Vec<String> {
    let version = output_of(Command::new(postgres_program("postgres")).arg("--version"));
    let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|part| part.parse().ok());
    if major < Some(18) {
        return Vec::new();
    }
    let root = private_root();
    [("extension_control_path", "--sharedir"), ("dynamic_library_path", "--pkglibdir")]
        .map(|(setting, folder)| format!("{setting} = '{root}{}'", pg_config(folder).display()))
        .into()
}

/// Where the servers under test find the extension's scripts.
pub fn extension_folder() -> PathBuf {
    format!("{}{}/extension", private_root(), pg_config("--sharedir").display()).into()
}

fn private_root() -> impl std::fmt::Display {
    let depth = postgres_program("postgres").components().count() - 1;
    private_postgres().ancestors().nth(depth).unwrap().display()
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
fn make(target: &str, variable: &str) -> PathBuf {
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
