//! `ALTER EXTENSION inlay UPDATE`.

use std::fs;

use inlay_tests::{extension_folder, repository};

use crate::support::*;

#[test]
fn every_shipped_version_has_a_path_to_this_one() {
    let db = animals();
    let installed = "SELECT extversion FROM pg_extension WHERE extname = 'inlay'";
    assert_eq!(db.lines(installed, &[]), [inlay_core::VERSION]);
    let stranded = "SELECT source FROM pg_extension_update_paths('inlay')
                    WHERE target = inlay_version() AND path IS NULL AND source <> 'next'";
    assert_eq!(db.lines(stranded, &[]), [""; 0]);
}

#[test]
fn an_update_declares_the_functions_anew_and_keeps_indexes_and_views() {
    let db = animals();
    db.run("CREATE VIEW foxes AS SELECT inlay_count('docs_search', 'fox') AS rows");
    db.run("ALTER EXTENSION inlay DROP FUNCTION inlay_version(); DROP FUNCTION inlay_version()");
    let install = fs::read_to_string(repository().join("sql/inlay--0.1.0.sql")).unwrap();
    let script = extension_folder().join(format!("inlay--{}--next.sql", inlay_core::VERSION));
    fs::write(script, install.lines().last().unwrap()).unwrap();

    db.run("ALTER EXTENSION inlay UPDATE TO next");
    assert_eq!(db.lines("SELECT inlay_version()", &[]), [inlay_core::VERSION]);
    assert_eq!(number(&db, "SELECT rows FROM foxes"), 2);
    assert_follows(&db);
}
