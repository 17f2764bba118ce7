//! A store and a served file in a scratch folder, worked through the `inlay` command.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tempfile::TempDir;

use crate::{Db, inlay_command, scratch_folder};

/// Publishes `docs_search` to the channel `staging`.
pub struct Site {
    pub store: PathBuf,
    pub file: PathBuf,
    _folder: TempDir,
}

impl Default for Site {
    fn default() -> Self {
        let folder = scratch_folder();
        Self {
            store: folder.path().join("store"),
            file: folder.path().join("served.db"),
            _folder: folder,
        }
    }
}

impl Site {
    pub fn build(&self, db: &Db, arguments: &[&str]) -> Command {
        let mut command = snapshot_command("build");
        command.args([&db.address(), "docs_search"]).arg(&self.store).args(arguments);
        command
    }

    pub fn pull(&self, arguments: &[&str]) -> Command {
        self.pull_from(self.store.to_str().unwrap(), arguments)
    }

    pub fn pull_from(&self, store: &str, arguments: &[&str]) -> Command {
        let mut command = snapshot_command("pull");
        command.arg(store).arg(&self.file).args(["--channel", "staging"]).args(arguments);
        command
    }

    /// `status`, `rollback` or `suppress`.
    pub fn on_file(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = snapshot_command(name);
        command.arg(&self.file).args(arguments);
        command
    }

    /// Builds and pulls, and returns the manifest.
    #[track_caller]
    pub fn release(&self, db: &Db, arguments: &[&str]) -> Json {
        let manifest = succeeds(self.build(db, arguments));
        assert_eq!(succeeds(self.pull(&[]))["outcome"], "adopted");
        manifest
    }

    pub fn reader(&self) -> Db {
        Db::open_sqlite(format!("file:{}?mode=ro", self.file.display()))
    }

    /// The id of the build that a new reader gets.
    pub fn served(&self) -> String {
        self.reader().one("SELECT build FROM inlay_snapshot()", &[]).to_string()
    }
}

pub fn snapshot_command(name: &str) -> Command {
    let mut command = inlay_command();
    command.args(["snapshot", name, "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What the command printed.
#[track_caller]
pub fn succeeds(mut command: Command) -> Json {
    serde_json::from_str(&crate::output_of(&mut command)).unwrap()
}

#[track_caller]
pub fn fails(mut command: Command, message: &str) {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && log.contains(message), "no {message:?} in: {log}");
}
