//! `django-inlay` and `sqlalchemy-inlay`, on both hosts. Their own tests run on the wheels, and the
//! examples and the manual on what pip makes of a git address.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use inlay_tests::{Db, Host, Server, on_both_hosts, output_of, repository, scratch_folder};
use tempfile::TempDir;

use crate::python::{python, tools};
use crate::support::{VERSION, clone, file_in, git_address};

const PACKAGES: [&str; 2] = ["packages/django", "packages/sqlalchemy"];

/// Each wheel is built from its source distribution.
static FROM_WHEELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let clone = clone();
    environment_with(PACKAGES.map(|package| {
        let folder = clone.path().join(package);
        output_of(tools().args(["-m", "build"]).arg(&folder));
        let ending = format!("_inlay-{VERSION}-py3-none-any.whl");
        file_in(&folder.join("dist"), &ending).display().to_string()
    }))
});

static FROM_GIT: LazyLock<PathBuf> = LazyLock::new(|| {
    environment_with(PACKAGES.map(|folder| format!("git+{}#subdirectory={folder}", git_address())))
});

fn site_packages(python: &mut Command) -> String {
    output_of(python.args(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]))
}

/// The interpreter of a new environment that has these packages, and sees the frameworks.
fn environment_with(packages: [String; 2]) -> PathBuf {
    let folder = scratch_folder().keep();
    output_of(tools().args(["-m", "venv", "--without-pip"]).arg(&folder));
    let python = folder.join("bin/python");
    let installed = PathBuf::from(site_packages(&mut Command::new(&python)));
    fs::write(installed.join("tools.pth"), site_packages(&mut tools())).unwrap();
    let install = ["install", "--no-cache-dir"];
    output_of(tools().args(["-m", "pip", "--python"]).arg(&python).args(install).args(packages));
    assert!(installed.join("django_inlay/py.typed").exists());
    assert!(installed.join("sqlalchemy_inlay/py.typed").exists());
    assert!(!installed.join("sqlite_inlay").exists());
    python
}

/// Python in `folder`, aimed at the database. Only for SQLite does it see `sqlite-inlay`.
fn python_for(interpreter: &Path, db: &Db, folder: &TempDir) -> Command {
    let mut command = Command::new(interpreter);
    command.current_dir(folder).env_remove("PGDATABASE");
    match db.host() {
        Host::Sqlite => command.env("PYTHONPATH", site_packages(&mut python(folder))),
        Host::Postgres => Server::shared().aim(&mut command).env("PGDATABASE", db.name()),
    };
    command
}

fn copy_of(source: &str) -> TempDir {
    let folder = scratch_folder();
    let source = repository().join(source).join(".");
    output_of(Command::new("cp").arg("-r").arg(source).arg(folder.path()));
    folder
}

/// The packages must create it themselves.
fn without_extension(db: &Db) {
    db.run(db.pick("", "DROP EXTENSION inlay"));
}

/// The two blocks of Python on a page.
fn python_on(page: &str) -> [String; 2] {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```python\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    Vec::from_iter(blocks.map(str::to_owned)).try_into().expect(page)
}

fn address(db: &Db) -> String {
    db.pick(format!("sqlite:///{}", db.name()), "postgresql+psycopg://".into())
}

/// Runs tests of Python's `unittest`, which counts them on the standard error.
#[track_caller]
fn assert_passes(tests: &mut Command) {
    let output = tests.output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !report.contains("Ran 0 tests"), "{report}");
}

on_both_hosts! {
    fn django_package(db: &Db) {
        let tests = copy_of("packages/django/tests");
        // In parallel, the tests run in copies of the test database.
        let arguments = ["-m", "django", "test", "--settings", "settings", "--parallel", "2"];
        assert_passes(python_for(&FROM_WHEELS, db, &tests).args(arguments));
    }

    fn django_example(db: &Db) {
        without_extension(db);
        let project = copy_of("examples/django");
        let manage = |arguments: &[&str]| {
            output_of(python_for(&FROM_GIT, db, &project).arg("manage.py").args(arguments))
        };
        manage(&["makemigrations", "--check"]);
        assert!(manage(&["test"]).contains("Found 4 test(s)"));

        let [model, searches] = python_on("docs/django.md");
        fs::write(project.path().join("library/models.py"), model).unwrap();
        fs::remove_dir_all(project.path().join("library/migrations")).unwrap();
        manage(&["makemigrations", "library"]);
        manage(&["migrate"]);
        assert_eq!(
            manage(&["shell", "-v0", "-c", &searches]),
            "['The red fox']\n\
             1 [<Article: Article object (1)>] {'body': 'It hunts <mark>mice</mark>.'} \
             {'topic': [{'value': 'nature', 'count': 1}]}\n\
             ['nature']"
        );
    }

    fn sqlalchemy_package(db: &Db) {
        without_extension(db);
        let tests = copy_of("packages/sqlalchemy/tests");
        assert_passes(python_for(&FROM_WHEELS, db, &tests).args(["-m", "unittest", "--buffer"]));
    }

    fn sqlalchemy_example(db: &Db) {
        without_extension(db);
        let project = copy_of("examples/sqlalchemy");
        let search = |query| {
            output_of(python_for(&FROM_GIT, db, &project).args(["search.py", &address(db), query]))
        };
        assert_eq!(
            search("fox"),
            "The red fox: A <mark>fox</mark> hunts mice.\n\
             Fallen logs: One may hide <mark>foxes</mark>.\n\
             In nature: 2"
        );
        assert_eq!(search("cook"), "Try topic cooking (1)");
    }

    fn sqlalchemy_manual(db: &Db) {
        let (project, [program, configure]) = (scratch_folder(), python_on("docs/sqlalchemy.md"));
        let environment = format!(
            "from alembic import context\nfrom __main__ import Base, engine\n\
             connection = engine.connect()\n{configure}context.run_migrations()"
        );
        fs::write(project.path().join("env.py"), environment).unwrap();
        fs::write(project.path().join("alembic.ini"), "[alembic]\nscript_location = .").unwrap();
        let program = program.replace("sqlite://", &address(db))
            + "import alembic.config; alembic.config.main(['check'])";
        assert_eq!(
            output_of(python_for(&FROM_GIT, db, &project).args(["-c", &program])),
            "['Red fox']\n{'title': 'Red <mark>fox</mark>'}\n['fox']\n\
             No new upgrade operations detected."
        );
    }
}

#[test]
fn sqlite_without_its_extension_names_the_package() {
    let code = "import sqlalchemy as sa, sqlalchemy_inlay\n\
                sqlalchemy_inlay.load(sa.create_engine('sqlite://')).connect()";
    let output = Command::new(&*FROM_WHEELS).args(["-c", code]).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(complaint.contains(r#"install the package "sqlite-inlay""#), "{complaint}");
}

#[test]
fn django_migrates_under_forced_row_security_with_no_tenant_set() {
    let (db, project) = (Db::new(Host::Postgres), copy_of("examples/django"));
    db.run("CREATE ROLE django_owner LOGIN; GRANT CREATE ON SCHEMA public TO django_owner");
    let manage = |arguments: &[&str]| {
        output_of(
            python_for(&FROM_WHEELS, &db, &project)
                .env("PGUSER", "django_owner")
                .arg("manage.py")
                .args(arguments),
        )
    };
    manage(&["migrate", "library", "0001"]);
    let owner = db.connect_as("django_owner");
    owner.run(
        "INSERT INTO library_article VALUES (1, 'fox', 'a', '', true), (2, 'fox', 'b', '', true);
         CREATE POLICY own ON library_article USING (topic = current_setting('app.tenant'));
         ALTER TABLE library_article ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    manage(&["migrate"]);
    // The rebuild must see the rows of every tenant.
    owner.run("ALTER TABLE library_article ALTER title TYPE text USING title || ' owl'");
    owner.run("SET app.tenant = 'a'");
    assert_eq!(owner.integers("SELECT id FROM article_search('owl')", &[]), [1]);
}
