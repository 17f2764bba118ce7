//! The recipes for Django and SQLAlchemy, on both hosts.

use std::fs;
use std::process::Command;

use inlay_tests::{Db, Host, Server, on_both_hosts, output_of, repository, scratch_folder};
use tempfile::TempDir;

use crate::python::python;
use crate::support::code_on;

fn copy_of(example: &str) -> TempDir {
    let folder = scratch_folder();
    let example = repository().join("examples").join(example).join(".");
    output_of(Command::new("cp").arg("-r").arg(example).arg(folder.path()));
    folder
}

/// Python in `folder`, with libpq aimed at the database if it is PostgreSQL's. That lacks the
/// extension, which a recipe must create.
fn python_for(db: &Db, folder: &TempDir) -> Command {
    let mut python = python(folder);
    python.env_remove("PGDATABASE");
    if db.host() == Host::Postgres {
        Server::shared().aim(&mut python).env("PGDATABASE", db.name());
    }
    python
}

fn without_extension(db: &Db) {
    db.run(db.pick("", "DROP EXTENSION inlay"));
}

on_both_hosts! {
    fn django(db: &Db) {
        without_extension(db);
        let project = copy_of("django");
        let manage = |arguments: &[&str]| {
            output_of(python_for(db, &project).arg("manage.py").args(arguments))
        };
        manage(&["migrate", "library", "0001"]);
        manage(&["migrate"]);
        manage(&["makemigrations", "--check"]);
        let code = code_on("docs/django.md", "python");
        assert_eq!(manage(&["shell", "-v0", "-c", &code]), "['The red fox']\n['nature']");
        // In parallel, the tests run in copies of the test database.
        for processes in ["1", "2"] {
            let printed = manage(&["test", "--parallel", processes]);
            assert!(printed.contains("Found 15 test(s)"), "{printed}");
        }
    }

    fn sqlalchemy(db: &Db) {
        without_extension(db);
        let project = copy_of("sqlalchemy");
        let address = db.pick(format!("sqlite:///{}", db.name()), "postgresql+psycopg://".into());
        let run = |arguments: &[&str]| output_of(python_for(db, &project).args(arguments));
        let search = |query, page| run(&["search.py", &address, query, "--page", page]);
        let foxes = "The red fox: A <mark>fox</mark> hunts mice.\n\
                     Fallen logs: One may hide <mark>foxes</mark>.";
        assert_eq!(search("fox", "1"), foxes);
        assert_eq!(search("fox", "2"), "");
        assert_eq!(search("nat", "1"), "topic nature (2)");
        assert_eq!(search("'); DROP TABLE notes; -- %s :x", "1"), "");
        assert_eq!(run(&["-c", OPTIONS, &address]), "['Flatbread', 'Fallen logs', 'The red fox']\n['Flatbread']\n[2]");

        fs::write(project.path().join("env.py"), code_on("docs/sqlalchemy.md", "python") + ALEMBIC).unwrap();
        assert_eq!(run(&["env.py", &address]), "[]");
        assert_eq!(search("fox", "1"), foxes);
    }
}

#[test]
fn django_migrates_under_forced_row_security_with_no_tenant_set() {
    let (db, project) = (Db::new(Host::Postgres), copy_of("django"));
    db.run("CREATE ROLE django_owner LOGIN; GRANT CREATE ON SCHEMA public TO django_owner");
    let manage = |arguments: &[&str]| {
        output_of(
            python_for(&db, &project)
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

/// Prints what Alembic would generate, then migrates in the way that rebuilds a SQLite table.
const ALEMBIC: &str = r#"
import sys
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Text
from search import Base, connect

with connect(sys.argv[1]).begin() as connection:
    context = MigrationContext.configure(connection, opts={"include_name": include_name})
    print(compare_metadata(context, Base.metadata))
    with Operations(context).batch_alter_table("notes") as batch:
        batch.alter_column("title", type_=Text())
"#;

/// Searches with a sort, and with a filter on values that JSON lacks, as SQLAlchemy stores them.
const OPTIONS: &str = r#"
import sys, uuid
from datetime import date, datetime
from decimal import Decimal
from sqlalchemy import Column, Date, DateTime, Integer, MetaData, Numeric, Table, Uuid, func, select
from sqlalchemy.orm import Session
from search import connect, search, to_json

with Session(connect(sys.argv[1])) as session:
    print([note.title for note, _ in search(session, "fox\0yeast", 1, sort="topic")])
    print([note.title for note, _ in search(session, "fox yeast", 1, filter={"topic": "cooking"})])
    types = {"reader": Uuid, "day": Date, "taken": DateTime, "fee": Numeric(6, 2)}
    loans = Table("loans", MetaData(), Column("id", Integer, primary_key=True), *(Column(*each) for each in types.items()))
    loans.create(session.connection())
    rows = [dict(zip(types, [uuid.uuid4(), date(2024, 3, n), datetime(2024, 3, 1, n), Decimal("9.50") * n])) for n in (1, 2)]
    session.execute(loans.insert(), rows)
    session.scalar(select(func.inlay_create("loans_search", "loans", ", ".join(f"{name} value" for name in types))))
    hits = func.loans_search("*", to_json(session, {"filter": rows[1]})).table_valued("id")
    print(session.scalars(select(hits.c.id)).all())
    session.scalar(select(func.inlay_drop("loans_search")))
    loans.drop(session.connection())
    session.commit()
"#;
