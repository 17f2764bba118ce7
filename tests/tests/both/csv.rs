//! The recipes in `examples/csv`, which start from a file with no key, in each host's own shell.

use std::fs::File;
use std::process::Command;

use inlay_tests::{Db, Server, output_of, repository, scratch_folder, sqlite_extension};

const PRINTED: &str = "\
indexed
8
title
Twenty Thousand Leagues Under the Sea
Moby-Dick
Frankenstein
title|published
Kidnapped|1886
value|count
Robert Louis Stevenson|2
title
Typhoon";

#[test]
fn in_sqlite3() {
    let (recipe, folder) = (repository().join("examples/csv"), scratch_folder());
    let file = folder.path().join("books.db");
    let mut shell = Command::new("sqlite3");
    shell.args(["-cmd", &format!(".load '{}'", sqlite_extension().display())]).arg(&file);
    shell.current_dir(&recipe).stdin(File::open(recipe.join("sqlite.sql")).unwrap());
    assert_eq!(output_of(&mut shell), PRINTED);
    let again = shell.stdin(File::open(recipe.join("sqlite.sql")).unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&again.stderr).contains("books_search already exists"));
    assert_follows(&Db::open_sqlite(file));
}

#[test]
fn in_psql() {
    let db = Server::shared().new_bare_db("");
    let mut shell = Server::shared().client("psql");
    shell.current_dir(repository().join("examples/csv")).args(["-XqAf", "postgres.sql", db.name()]);
    assert_eq!(output_of(&mut shell), PRINTED);
    assert_follows(&db);
}

/// With no key of its own, a row could be renumbered.
fn assert_follows(db: &Db) {
    db.run("DELETE FROM books WHERE title = 'Moby-Dick'");
    db.run(db.pick("VACUUM", "VACUUM FULL"));
    assert_eq!(db.lines("SELECT title FROM books_search('captain')", &[]), ["Typhoon"]);
    assert_eq!(db.lines("SELECT title FROM books_search('bronte')", &[]), ["Wuthering Heights"]);
}
