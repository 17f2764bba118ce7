//! npm's `sqlite-inlay`, and the recipe for better-sqlite3.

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

fn project_with(package: &str) -> TempDir {
    let project = scratch_folder();
    fs::write(project.path().join("package.json"), "{}").unwrap();
    build(npm(project.path()).args(["install", package, "--cache"]).arg(workshop().join("npm")));
    symlink(driver(), project.path().join("node_modules/better-sqlite3")).unwrap();
    fs::copy(repository().join("examples/node/search.mjs"), project.path().join("search.mjs"))
        .unwrap();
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
    assert_searches(&project_with(&format!("git+{}", git_address())));
}

#[test]
fn installs_from_a_tarball() {
    let clone = clone();
    build(npm(clone.path()).arg("pack"));
    let project = project_with(file_in(clone.path(), &format!("-{VERSION}.tgz")).to_str().unwrap());
    drop(clone);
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
