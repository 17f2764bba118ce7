//! Real tools take an indexed table through its life: they create it, write to it, add, retype and
//! rename columns, and reset it. Only the step that creates the index knows of Inlay. Django does the
//! same in its package's tests.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use inlay_tests::{Db, Host, Server, on_both_hosts, output_of, scratch_folder, sqlite_extension};

use crate::node::{driver, npm};
use crate::python::tools;
use crate::support::cached;

const CREATE: &str = "SELECT inlay_ensure('notes_search', 'notes', 'title, body')";
const DRIZZLE: [&str; 3] = ["drizzle-kit@0.31.11", "drizzle-orm@0.45.4", "pg@8.16.3"];

/// Runs a tool in `folder`, and tells it of the database in its environment.
#[track_caller]
fn run(db: &Db, folder: impl AsRef<Path>, command: &mut Command) -> String {
    match db.host() {
        Host::Sqlite => command.env("SQLITE_FILE", db.name()),
        Host::Postgres => Server::shared().aim(command).env("PGDATABASE", db.name()),
    };
    output_of(command.current_dir(folder).env("INLAY", sqlite_extension()))
}

/// Searches on a new connection, as an application does after a deployment, and on one that has
/// been open all along.
#[track_caller]
fn assert_foxes(db: &Db, ids: &[i64]) {
    for db in [&db.connect(), db] {
        assert_eq!(db.integers("SELECT id FROM notes_search('fox') ORDER BY id", &[]), ids);
        assert_eq!(db.lines("SELECT * FROM inlay_verify('notes_search')", &[]), [""; 0]);
    }
}

on_both_hosts! {
    fn alembic(db: &Db) {
        let project = scratch_folder();
        let versions = project.path().join("versions");
        fs::create_dir(&versions).unwrap();
        fs::write(project.path().join("alembic.ini"), "[alembic]\nscript_location = .").unwrap();
        fs::write(project.path().join("env.py"), ALEMBIC_ENVIRONMENT).unwrap();
        let insert = |id, column| format!(r#"op.execute("INSERT INTO notes (id, {column}) VALUES ({id}, 'fox')")"#);
        let alter = |change| format!("with op.batch_alter_table('notes') as batch: batch.{change}");
        let table = "op.create_table('notes', sa.Column('id', sa.Integer, primary_key=True), \
                     sa.Column('title', sa.String(20)), sa.Column('body', sa.Text))";
        let steps = [
            [format!(r#"{table}; op.execute("{CREATE}")"#), insert(1, "title")],
            [alter("add_column(sa.Column('slug', sa.Text)); batch.create_unique_constraint('one', ['slug'])"), insert(2, "body")],
            [alter("alter_column('title', type_=sa.Text())"), insert(3, "title")],
            [alter("alter_column('body', new_column_name='text')"), insert(4, "text")],
            [alter("alter_column('id', type_=sa.BigInteger()); batch.drop_column('slug')"), insert(5, "text")],
        ];
        for (number, [change, write]) in (1..).zip(&steps) {
            let (before, undo) = match number {
                1 => ("None".to_owned(), r#"op.execute("SELECT inlay_drop('notes_search')"); op.drop_table('notes')"#),
                _ => (format!("'r{}'", number - 1), "pass"),
            };
            let revision = format!(
                "import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = 'r{number}', {before}\n\
                 def upgrade():\n    {change}\n    {write}\ndef downgrade():\n    {undo}\n"
            );
            fs::write(versions.join(format!("r{number}.py")), revision).unwrap();
        }
        let alembic = |loads: &str, arguments: [&str; 2]| {
            run(db, &project, tools().env("LOADS", loads).args(["-m", "alembic"]).args(arguments))
        };
        for last in 1..=5 {
            alembic(if last == 1 { "yes" } else { "" }, ["upgrade", "+1"]);
            assert_foxes(db, &Vec::from_iter(1..=last));
        }
        alembic("yes", ["downgrade", "base"]);
        alembic("yes", ["upgrade", "head"]);
        assert_foxes(db, &[1, 2, 3, 4, 5]);
    }

    fn active_record(db: &Db) {
        let project = scratch_folder();
        fs::write(project.path().join("notes.yml"), "a: {id: 7, title: fox}\nb: {id: 8, title: hen}").unwrap();
        let ruby = |db: &Db, code: &str| {
            run(db, &project, Command::new("ruby").arg("-e").arg([ACTIVE_RECORD, code].concat()))
        };
        ruby(db, &format!(
            r#"load_inlay; db.create_table(:notes) {{ |t| t.string :title; t.text :body }}; db.execute("{CREATE}")"#
        ));
        for (last, (change, column)) in (1..).zip([
            ("", "title"),
            ("db.add_column :notes, :views, :integer, null: false, default: 0", "body"),
            ("db.change_column :notes, :title, :text", "title"),
            ("db.rename_column :notes, :body, :text", "text"),
            ("db.add_index :notes, :views; db.remove_column :notes, :views", "text"),
        ]) {
            ruby(db, &format!("db.transaction {{ {change} }}; Note.create!({column}: 'fox')"));
            assert_foxes(db, &Vec::from_iter(1..=last));
        }

        // Rails makes its test database from a dump of the schema, and fills it with fixtures.
        ruby(db, "Tasks.structure_dump(CONFIG, 'structure.sql')");
        let test = &Db::new(db.host());
        ruby(test, "Tasks.structure_load(CONFIG, 'structure.sql')");
        for _ in 0..2 {
            ruby(test, "ActiveRecord::FixtureSet.create_fixtures('.', 'notes')");
            assert_foxes(test, &[7]);
            ruby(test, "load_inlay; db.truncate_tables(*db.tables)");
            assert_foxes(test, &[]);
        }
    }

    fn drizzle(db: &Db) {
        let project = scratch_folder();
        let write = |name: &str, text: &str| fs::write(project.path().join(name), text).unwrap();
        symlink(drizzle_modules(), project.path().join("node_modules")).unwrap();
        write("drizzle.config.js", DRIZZLE_CONFIG);
        let kit = |arguments: &[&str]| {
            run(db, &project, Command::new("node").arg("node_modules/drizzle-kit/bin.cjs").args(arguments))
        };
        let declare = |columns: &str| {
            let dialect = db.pick("sqlite", "pg");
            write("schema.js", &format!(
                "const {{ {dialect}Table, integer, text }} = require('drizzle-orm/{dialect}-core');
                 exports.notes = {dialect}Table('notes', {{ id: integer().primaryKey(), {columns} }});"
            ));
        };
        let orm = |code: &str| run(db, &project, Command::new("node").arg("-e").arg(DRIZZLE_CLIENT.replace("CODE", code)));
        let insert = |id| orm(&format!("db.insert(notes).values({{ id: {id}, title: '1', body: 'fox' }})"));

        for (last, columns) in (1..).zip([
            "title: integer(), body: text()",
            "title: integer(), body: text(), slug: text().unique()",
            "title: text().notNull(), body: text(), slug: text().unique()",
        ]) {
            declare(columns);
            kit(&["generate"]);
            kit(&["migrate"]);
            if last == 1 {
                db.run(CREATE);
            }
            insert(last);
            assert_foxes(db, &Vec::from_iter(1..=last));
        }
        // Drizzle asks at a terminal whether a column is renamed, and then writes this.
        kit(&["generate", "--custom", "--name=rename"]);
        write("drizzle/0003_rename.sql", r#"ALTER TABLE "notes" RENAME COLUMN "body" TO "text";"#);
        kit(&["migrate"]);
        declare("title: text().notNull(), body: text('text'), slug: text().unique()");
        insert(4);
        assert_foxes(db, &[1, 2, 3, 4]);
        orm("db.delete(notes)");
        insert(5);
        assert_foxes(db, &[5]);
    }
}

#[test]
fn sqlite_utils() {
    let (db, folder) = (&Db::new(Host::Sqlite), scratch_folder());
    let utils = |command: &str, arguments: &[&str]| {
        let start = ["-m", "sqlite_utils", command, db.name(), "notes"];
        run(db, &folder, tools().args(start).args(arguments))
    };
    let insert = |id: i64, column: &str, options: &[&str]| {
        let row = format!(r#"{{"id": {id}, "{column}": "fox"}}"#);
        fs::write(folder.path().join("row.json"), row).unwrap();
        utils("insert", &[&["row.json"], options].concat());
    };
    utils("create-table", &["id", "integer", "title", "integer", "body", "text", "--pk", "id"]);
    db.run(CREATE);
    for (last, (command, arguments, column)) in (1..).zip([
        ("add-column", &["slug"][..], "body"),
        ("transform", &["--type", "title", "text"], "title"),
        ("transform", &["--rename", "body", "text"], "text"),
        ("transform", &["--drop", "slug", "--rename", "title", "name"], "name"),
    ]) {
        utils(command, arguments);
        insert(last, column, &[]);
        assert_foxes(db, &Vec::from_iter(1..=last));
    }
    insert(9, "text", &["--truncate"]);
    assert_foxes(db, &[9]);
}

/// Drizzle and its drivers, installed once.
pub fn drizzle_modules() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = cached(&DRIZZLE.join("-"));
        if !folder.join("ready").exists() {
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("package.json"), "{}").unwrap();
            output_of(npm(&folder).arg("install").args(DRIZZLE));
            fs::write(folder.join("ready"), "").unwrap();
        }
        let link = folder.join("node_modules/better-sqlite3");
        _ = fs::remove_file(&link);
        symlink(driver(), link).unwrap();
        folder.join("node_modules")
    });
    &FOLDER
}

const ALEMBIC_ENVIRONMENT: &str = r#"
import os
from alembic import context
from sqlalchemy import create_engine

file = os.getenv("SQLITE_FILE")
with create_engine(f"sqlite:///{file}" if file else "postgresql+psycopg://").connect() as connection:
    if file and os.environ["LOADS"]:
        connection.connection.enable_load_extension(True)
        connection.connection.load_extension(os.environ["INLAY"])
    context.configure(connection)
    with context.begin_transaction():
        context.run_migrations()
"#;

const ACTIVE_RECORD: &str = r#"
require "active_record"
require "active_record/fixtures"
FILE = ENV["SQLITE_FILE"]
CONFIG = FILE ? {adapter: "sqlite3", database: FILE} : {adapter: "postgresql", database: ENV["PGDATABASE"]}
Tasks = ActiveRecord::Tasks::DatabaseTasks
Tasks.root = "."
Tasks.env = "test"
Tasks.structure_load_flags = ["-cmd", "'.load #{ENV["INLAY"]}'"] if FILE
ActiveRecord::Base.establish_connection(CONFIG)
class Note < ActiveRecord::Base; end
def db = ActiveRecord::Base.connection
def load_inlay
  return unless FILE
  db.raw_connection.enable_load_extension(true)
  db.raw_connection.load_extension(ENV["INLAY"])
end
"#;

const DRIZZLE_CONFIG: &str = "
const { SQLITE_FILE: url, PGHOST: host, PGDATABASE: database } = process.env;
module.exports = {
  schema: './schema.js',
  dialect: url ? 'sqlite' : 'postgresql',
  dbCredentials: url ? { url } : { host, database, ssl: false },
};";

const DRIZZLE_CLIENT: &str = "
const file = process.env.SQLITE_FILE, { notes } = require('./schema.js');
const db = require(`drizzle-orm/${file ? 'better-sqlite3' : 'node-postgres'}`).drizzle(file ?? { connection: {} });
CODE.then(() => process.exit());";
