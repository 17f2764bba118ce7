//! The repository that packages are built from, and how they are built quickly.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use inlay_tests::{output_of, repository, scratch_folder, sqlite_extension};
use tempfile::TempDir;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A folder that lasts from run to run.
pub fn cached(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A `file://` address of the working tree, committed or not. The address and the commit's date are
/// fixed, since Cargo keeps a checkout and a build for each that it meets.
pub fn git_address() -> &'static str {
    static ADDRESS: LazyLock<String> = LazyLock::new(|| {
        let bare = cached("inlay.git");
        _ = fs::remove_dir_all(&bare);
        output_of(Command::new("git").args(["init", "--bare", "-b", "main"]).arg(&bare));
        for arguments in [&["add", "--all"][..], &["commit", "--no-gpg-sign", "-nm", "Test"]] {
            let mut git = Command::new("git");
            git.current_dir(repository()).env("GIT_DIR", &bare).env("GIT_WORK_TREE", ".");
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
            git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@0 +0000")));
            output_of(git.args(arguments));
        }
        format!("file://{}", bare.display())
    });
    &ADDRESS
}

pub fn clone() -> TempDir {
    let folder = tempfile::tempdir_in(workshop()).unwrap();
    output_of(Command::new("git").args(["clone", git_address()]).arg(folder.path()));
    folder
}

/// Every clone compiles our own crates again, so under this folder Cargo does not optimise them.
pub fn workshop() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch_folder().keep();
        let settings = ["core", "sqlite", "sqlite-linked", "cli"].map(|name| {
            format!("profile.dev.package.inlay-{name} = {{ opt-level = 0, debug = false }}\n")
        });
        fs::create_dir(folder.join(".cargo")).unwrap();
        fs::write(folder.join(".cargo/config.toml"), settings.concat()).unwrap();
        folder
    });
    &FOLDER
}

/// Runs a command that calls Cargo, with the dependencies that the other tests have compiled. One at
/// a time, or a build would replace the library that another is about to copy.
#[track_caller]
pub fn build(command: &mut Command) -> String {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(|poison| poison.into_inner());
    // The harness builds the same library when it first needs it.
    sqlite_extension();
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    command.env("CARGO_INCREMENTAL", "0").env("TMPDIR", workshop());
    output_of(command.env("SETUPTOOLS_RUST_CARGO_PROFILE", "dev").env("INLAY_PROFILE", "dev"))
}

/// The one file in `folder` whose name ends so.
#[track_caller]
pub fn file_in(folder: &Path, ending: &str) -> PathBuf {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    let [path] = &found[..] else { panic!("{found:?} end in {ending}") };
    path.clone()
}

/// The first block of code in this language on a page.
#[track_caller]
pub fn code_on(page: &str, language: &str) -> String {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let (_, rest) = text.split_once(&format!("```{language}\n")).expect(page);
    rest.split_once("```").expect(page).0.to_owned()
}
