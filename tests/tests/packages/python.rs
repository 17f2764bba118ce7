//! PyPI's `sqlite-inlay`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use inlay_tests::{output_of, scratch_folder};

use crate::support::*;

/// The environment that has `tests/requirements.txt`.
pub fn tools() -> Command {
    let folder = env::var_os("INLAY_PYTHON_TOOLS").expect("run this with `make test-packages`");
    Command::new(Path::new(&folder).join("bin/python"))
}

/// The interpreter of a new environment that has only this package.
fn environment_with(package: &str) -> PathBuf {
    let folder = scratch_folder().keep();
    output_of(tools().args(["-m", "venv", "--without-pip"]).arg(&folder));
    let python = folder.join("bin/python");
    let mut pip = tools();
    build(pip.args(["-m", "pip", "--python"]).arg(&python).args([
        "install",
        "--no-cache-dir",
        package,
    ]));
    python
}

/// The wheel, built from the source distribution, in an environment that also sees the [`tools`].
fn with_wheel() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        let clone = clone();
        build(tools().current_dir(&clone).args(["-m", "build"]));
        let wheel = file_in(&clone.path().join("dist"), ".whl");
        let wheel = wheel.to_str().unwrap();
        assert!(wheel.contains(&format!("sqlite_inlay-{VERSION}-cp310-abi3-")), "{wheel}");
        let python = environment_with(wheel);
        let packages = ["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"];
        let link = output_of(Command::new(&python).args(packages)) + "/tools.pth";
        fs::write(link, output_of(tools().args(packages))).unwrap();
        python
    });
    &PYTHON
}

/// A Python that has the wheel and the frameworks, working in `folder`.
pub fn python(folder: impl AsRef<Path>) -> Command {
    let mut python = Command::new(with_wheel());
    python.current_dir(folder);
    python
}

#[track_caller]
fn assert_searches(python: &Path) {
    let run = |code: &str| output_of(Command::new(python).current_dir("/").args(["-c", code]));
    assert_eq!(run(&code_on("packages/python/README.md", "python")), "[('red foxes',)]");
    let library = run("import sqlite_inlay; print(sqlite_inlay.loadable_path())");
    assert!(Path::new(&library).starts_with(python.ancestors().nth(2).unwrap()), "{library}");
    let load = format!(".load '{library}'");
    let shell = [":memory:", &load, "SELECT inlay_version()"];
    assert_eq!(output_of(Command::new("sqlite3").args(shell)), VERSION);
}

#[test]
fn installs_from_git() {
    assert_searches(&environment_with(&format!("git+{}", git_address())));
}

#[test]
fn installs_from_a_wheel() {
    assert_searches(with_wheel());
}

#[test]
fn load_lets_no_sql_load_more_and_explains_a_python_that_cannot() {
    let complaint = |code: &str| {
        let code = format!("import sqlite3, sqlite_inlay\n{code}");
        String::from_utf8(python("/").args(["-c", &code]).output().unwrap().stderr).unwrap()
    };
    let refused = complaint(
        "db = sqlite3.connect(':memory:'); sqlite_inlay.load(db)\n\
         db.execute('SELECT load_extension(?)', [sqlite_inlay.loadable_path()])",
    );
    assert!(refused.contains("not authorized"), "{refused}");
    assert!(
        complaint("sqlite_inlay.load(object())").contains("--enable-loadable-sqlite-extensions")
    );
}

#[test]
fn is_typed() {
    let folder = scratch_folder();
    let code = code_on("packages/python/README.md", "python") + "sqlite_inlay.load('notes.db')\n";
    let checked = python(&folder).args(["-m", "mypy", "--strict", "-c", &code]).output().unwrap();
    let report = String::from_utf8(checked.stdout).unwrap();
    assert!(report.contains(r#"incompatible type "str"; expected "Connection""#), "{report}");
    assert!(report.contains("Found 1 error"), "{report}");
}
