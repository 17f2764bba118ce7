//! npm's `sqlite-inlay`, and the recipe for better-sqlite3.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use inlay_tests::{output_of, repository, scratch_folder};
use tempfile::TempDir;

use crate::support::*;

const DRIVER_VERSION: &str = "12.4.1";

pub fn npm(folder: &Path) -> Command {
    let mut npm = Command::new("npm");
    npm.current_dir(folder).args(["--no-audit", "--no-fund", "--no-update-notifier"]);
    npm
}

fn node(project: &TempDir) -> Command {
    let mut node = Command::new("node");
    node.current_dir(project);
    node
}

/// better-sqlite3, compiled once against this Node's own headers, so that only npm is needed.
pub fn driver() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let node = |script| output_of(Command::new("node").args(["--print", script]));
        let folder =
            cached(&format!("better-sqlite3-{DRIVER_VERSION}-{}", node("process.version")));
        if !folder.join("ready").exists() {
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("package.json"), "{}").unwrap();
            let mut install = npm(&folder);
            install.env("npm_config_nodedir", node("path.resolve(process.execPath, '../..')"));
            install.env("npm_config_build_from_source", "true");
            install.env("CFLAGS", "-O0").env("CXXFLAGS", "-O0");
            output_of(install.arg("install").arg(format!("better-sqlite3@{DRIVER_VERSION}")));
            fs::write(folder.join("ready"), "").unwrap();
        }
        folder.join("node_modules/better-sqlite3")
    });
    &FOLDER
}

/// Installs the package in a new project, and returns the package's folder there.
fn install(package: impl AsRef<OsStr>) -> PathBuf {
    let project = scratch_folder().keep();
    fs::write(project.join("package.json"), "{}").unwrap();
    build(npm(&project).arg("install").arg(package).arg("--cache").arg(workshop().join("npm")));
    project.join("node_modules/sqlite-inlay")
}

pub fn installed_from_git() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| install(format!("git+{}", git_address())));
    &FOLDER
}

pub fn installed_from_a_tarball() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let clone = clone();
        build(npm(clone.path()).arg("pack"));
        install(file_in(clone.path(), &format!("-{VERSION}.tgz")))
    });
    &FOLDER
}

/// Packed as docs/drizzle.md says for PostgreSQL, where calling Cargo would fail.
pub fn installed_without_rust() -> PathBuf {
    let clone = clone();
    fs::remove_file(clone.path().join("Cargo.toml")).unwrap();
    output_of(npm(clone.path()).args(["pack", "--ignore-scripts"]));
    install(file_in(clone.path(), &format!("-{VERSION}.tgz")))
}

/// A copy of a folder of `examples`, with better-sqlite3 and its own copy of an installed package.
pub fn project_with(example: &str, installed: &Path) -> TempDir {
    let project = scratch_folder();
    let example = repository().join("examples").join(example).join(".");
    let modules = project.path().join("node_modules");
    fs::create_dir(&modules).unwrap();
    output_of(Command::new("cp").arg("-r").arg(example).arg(project.path()));
    output_of(Command::new("cp").arg("-r").arg(installed).arg(&modules));
    symlink(driver(), modules.join("better-sqlite3")).unwrap();
    project
}

#[track_caller]
fn assert_searches(project: &TempDir) {
    let search = |typed| output_of(node(project).args(["search.mjs", typed]));
    let foxes = "The red fox: A <mark>fox</mark> hunts mice.\n\
                 Fallen logs: One may hide <mark>foxes</mark>.";
    assert_eq!(search("red fo"), foxes);
    assert_eq!(search("nat"), "topic nature (2)");
    assert_eq!(search("'); DROP TABLE notes; --"), "");
}

#[test]
fn installs_from_git() {
    assert_searches(&project_with("node", installed_from_git()));
}

#[test]
fn installs_from_a_tarball() {
    let project = project_with("node", installed_from_a_tarball());
    assert_searches(&project);

    let commonjs = "const db = require('better-sqlite3')(':memory:');
                    require('sqlite-inlay').load(db);
                    db.prepare('SELECT inlay_version()').pluck().get()";
    assert_eq!(output_of(node(&project).args(["--print", commonjs])), VERSION);

    let by_name = "require('sqlite-inlay').load('notes.db')";
    let refused = node(&project).args(["--eval", by_name]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("TypeError: load takes an open"));

    let installed = project.path().join("node_modules/sqlite-inlay/packages/node");
    assert!(installed.join("index.d.ts").exists());
    fs::remove_dir_all(installed.join("native")).unwrap();
    let elsewhere = node(&project).arg("search.mjs").output().unwrap();
    assert!(String::from_utf8_lossy(&elsewhere.stderr).contains("has no extension for linux-"));
}
