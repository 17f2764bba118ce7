//! `sqlite-inlay/drizzle`, in the project of `examples/drizzle`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use inlay_tests::{Db, Host, Server, on_both_hosts, output_of};
use tempfile::TempDir;

use crate::migrations::drizzle_modules;
use crate::node::*;
use crate::support::code_on;

struct Project<'a> {
    db: &'a Db,
    folder: TempDir,
}

impl<'a> Project<'a> {
    /// On PostgreSQL the database lacks the extension, which the package must create.
    fn new(db: &'a Db, installed: &Path) -> Self {
        db.run(db.pick("", "DROP EXTENSION inlay"));
        let folder = project_with("drizzle", installed);
        for module in [".bin", "drizzle-kit", "drizzle-orm", "pg"] {
            let link = folder.path().join("node_modules").join(module);
            symlink(drizzle_modules().join(module), link).unwrap();
        }
        Self { db, folder }
    }

    #[track_caller]
    fn run(&self, command: &mut Command) -> String {
        command.current_dir(&self.folder).env_remove("PGDATABASE");
        if self.db.host() == Host::Postgres {
            Server::shared().aim(command).env("PGDATABASE", self.db.name());
            command.env("NODE_OPTIONS", "--conditions=postgres");
        }
        output_of(command)
    }

    #[track_caller]
    fn script(&self, name: &str) -> String {
        self.run(npm(self.folder.path()).args(["run", name]))
    }

    #[track_caller]
    fn evaluate(&self, code: &str) -> String {
        fs::write(self.folder.path().join("main.ts"), code).unwrap();
        self.run(Command::new(drizzle_modules().join(".bin/tsx")).arg("main.ts"))
    }

    #[track_caller]
    fn kit(&self, command: &str) {
        self.run(Command::new(drizzle_modules().join(".bin/drizzle-kit")).arg(command));
    }

    fn schema(&self) -> PathBuf {
        self.folder.path().join(self.db.pick("sqlite", "postgres")).join("schema.ts")
    }

    #[track_caller]
    fn edit_schema(&self, old: &str, new: &str) {
        let schema = fs::read_to_string(self.schema()).unwrap();
        assert!(schema.contains(old), "{schema}");
        fs::write(self.schema(), schema.replace(old, new)).unwrap();
    }

    #[track_caller]
    fn assert_follows_the_manual(&self) {
        let printed = self.evaluate(&code_on("docs/drizzle.md", "js"));
        let expected = "1 Trail <mark>shoe</mark> Nordlys\nNordlys\n<mark>Trail</mark> shoe";
        assert_eq!(printed, expected);
    }
}

on_both_hosts! {
    fn from_a_tarball(db: &Db) {
        let project = Project::new(db, installed_from_a_tarball());
        let schema = fs::read_to_string(project.schema()).unwrap();
        let declaration = code_on("docs/drizzle.md", "ts");
        assert!(declaration.split("\n\n").all(|part| schema.contains(part)), "{declaration}");
        project.script("migrate");
        let printed = project.script("test");
        assert!(printed.contains(" pass 16\n"), "{printed}");

        // SQLite rebuilds the table for this. The index must answer before `ensure` is called again.
        project.edit_schema("brand: text()", "brand: text().notNull()");
        project.kit("generate");
        project.kit("migrate");
        assert_eq!(project.evaluate(SEARCH), "5");
    }

    fn from_git(db: &Db) {
        let project = Project::new(db, installed_from_git());
        project.script("push");
        project.assert_follows_the_manual();

        project.edit_schema("about: text(),", "about: text(), colour: text().default('red'),");
        project.edit_schema("about: {}", "about: {}, colour: {}");
        match db.host() {
            Host::Sqlite => project.script("push"),
            Host::Postgres => {
                project.kit("push");
                assert_eq!(db.integers("SELECT id FROM products_search('shoe')", &[]), [1]);
                project.evaluate("import './ensure.ts';")
            }
        };
        assert_eq!(project.evaluate(&SEARCH.replace("shoe", "red")), "2");
    }
}

#[test]
fn on_postgres_without_rust() {
    let (db, installed) = (Db::new(Host::Postgres), installed_without_rust());
    assert!(!installed.join("packages/node/native").exists());
    assert!(installed.join("packages/node/drizzle/options.d.ts").exists());
    let project = Project::new(&db, &installed);
    project.script("push");
    project.assert_follows_the_manual();
}

/// Adds a row, and prints the number of matches.
const SEARCH: &str = r##"
import { db } from "#host/database";
import { products, productsSearch } from "#host/schema";

await db.insert(products).values({ id: 9, name: "Snow shoe", brand: "Nordlys" });
console.log((await productsSearch.page(db, "shoe")).count);
"##;
