//! `.dump`, `.schema` and `VACUUM`.

use fastrand::Rng;
use inlay_tests::{Db, Host, output_of, params, scratch_folder};

use crate::support::*;

/// A new database made from what the shell's `command` prints.
fn restored(db: &Db, command: &str) -> Db {
    let copy = Db::new(Host::Sqlite);
    let script = output_of(&mut shell(db.name(), command));
    let replay = shell(copy.name(), &format!(".bail off\n{script}")).output().unwrap();
    // Newer shells print shadow tables without IF NOT EXISTS, as they do FTS5's.
    for line in String::from_utf8_lossy(&replay.stderr).lines().filter(|l| !l.starts_with(' ')) {
        let is_harmless = line.contains("already exists") || line.contains("reserved");
        assert!(command.starts_with(".schema") && is_harmless, "{line}");
    }
    copy.connect()
}

fn scores(db: &Db) -> Vec<String> {
    db.lines("SELECT * FROM docs_search('bak dak fox')", &[])
}

#[test]
fn a_dump_or_a_vacuum_keeps_every_answer() {
    let db = filled(300);
    db.run(&format!("DELETE FROM docs WHERE id % 5 = 0; {}", put(&mut Rng::with_seed(2), 1..5)));
    let (before, folder) = (scores(&db), scratch_folder());
    let file = folder.path().join("copy.db");
    db.rows("VACUUM INTO $1", params![file.to_str()]);
    let dumped = restored(&db, ".dump");
    db.run("VACUUM");
    for copy in [dumped, restored(&db, ".dump"), Db::open_sqlite(file), db] {
        assert_eq!(scores(&copy), before);
        copy.run("INSERT INTO docs VALUES (999, 'owl')");
        assert_eq!(found(&copy, "owl"), ["999"]);
        assert_sound(&copy);
    }
}

#[test]
fn a_schema_alone_gives_an_empty_index_that_works() {
    for (before, command) in [("", ".schema"), ("VACUUM", ".schema"), ("", ".schema --indent")] {
        let db = animals();
        db.run(before);
        let copy = restored(&db, command);
        assert_eq!(found(&copy, "fox"), [""; 0]);
        copy.run("INSERT INTO docs VALUES (1, 'owl')");
        assert_eq!(found(&copy, "owl"), ["1"]);
        copy.run(&put(&mut Rng::with_seed(1), 2..100));
        assert_sound(&copy);
    }
}

#[test]
fn rows_restored_without_the_indexs_data_are_not_silently_missing() {
    let db = animals();
    db.run("DELETE FROM docs_search_chunks; DELETE FROM docs_search_state");
    let copy = restored(&db, ".dump");
    assert_recovers(&copy, "no manifest");
    assert_sound(&copy);
}

/// A table with no primary key, as an imported CSV file gives.
fn keyless(before: &str, after: &str) -> Db {
    db_with(&format!("CREATE TABLE docs(id, body); {ANIMALS}; {before}; {CREATE}; {after}"))
}

#[track_caller]
fn assert_exact_by_rowid(db: &Db) {
    assert_exact_on(db, "docs_search", "rowid", "docs");
}

#[test]
fn implicit_rowids_survive_a_vacuum() {
    let db =
        keyless("", "DELETE FROM docs WHERE id = 1; SELECT inlay_optimize('docs_search'); VACUUM");
    assert_exact_by_rowid(&db);
    assert_eq!(
        db.lines("SELECT id FROM docs, docs_search('hen') s WHERE s.rowid = docs.rowid", &[]),
        ["2"]
    );
    db.run("DROP INDEX docs_search_rowids; VACUUM");
    assert_recovers(&db, "docs_search_rowids");
    assert_exact_by_rowid(&db);
}

#[test]
fn a_table_that_takes_the_sources_name_keeps_its_rowids_too() {
    let db = keyless("", "ALTER TABLE docs RENAME TO old; CREATE TABLE docs AS SELECT * FROM old");
    for name in db.lines("SELECT name FROM sqlite_schema WHERE type = 'trigger'", &[]) {
        db.run(&format!("DROP TRIGGER {name}"));
    }
    db.run("DROP VIEW docs_search_seal; SELECT inlay_repair('docs_search'); DELETE FROM docs WHERE id = 1; VACUUM");
    assert_exact_by_rowid(&db);
}

#[test]
fn implicit_rowids_that_a_dump_renumbers() {
    let delete = "DELETE FROM docs WHERE id = 1";
    for db in [
        keyless(delete, ""),
        keyless("", delete),
        keyless("", "UPDATE docs SET rowid = 9 WHERE id = 1"),
        keyless("", "INSERT INTO docs(rowid, body) VALUES (9, 'owl')"),
        keyless("", "INSERT INTO docs(rowid, body) VALUES (0, 'owl')"),
        keyless("CREATE UNIQUE INDEX once ON docs(id)", "REPLACE INTO docs VALUES (1, 'owl')"),
    ] {
        assert_exact_by_rowid(&restored(&db, ".dump --preserve-rowids"));
        let copy = restored(&db, ".dump");
        copy.run("INSERT INTO docs VALUES (20, 'owl'); DELETE FROM docs WHERE id = 2");
        assert_recovers(&copy, "renumbered");
        assert_exact_by_rowid(&copy);
    }
}

#[test]
fn implicit_rowids_without_gaps_survive_a_dump() {
    let db = keyless(
        "",
        "INSERT INTO docs VALUES (4, 'owl'); UPDATE docs SET body = 'hen' WHERE id = 1",
    );
    assert_exact_by_rowid(&restored(&db, ".dump"));
}

#[test]
fn a_view_and_a_half_built_generation_are_restored() {
    let db = db_with(
        r#"CREATE TABLE posts(id INTEGER PRIMARY KEY, title); CREATE TABLE notes(id, words);
           INSERT INTO posts VALUES (1, 'fox'), (2, 'fox'), (3, 'red'); INSERT INTO notes VALUES (1, 'hen');
           CREATE VIEW docs AS SELECT id, title || ifnull(' ' || max(words), '') AS body FROM posts LEFT JOIN notes USING (id) GROUP BY id;
           SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id", "watch": {"posts": "id", "notes": "SELECT :id"}}');
           SELECT inlay_reindex('docs_search', '{"build": "later"}'); SELECT inlay_work('docs_search', '{"rows": 2}'); VACUUM"#,
    );
    for copy in [restored(&db, ".dump"), restored(&db, ".schema"), db] {
        copy.run("INSERT INTO posts VALUES (10, 'red'); INSERT INTO notes VALUES (2, 'owl'), (10, 'owl')");
        assert_sound(&copy);
        while copy.one("SELECT inlay_work('docs_search')", &[]).integer() > 0 {}
        assert_sound(&copy);
    }
}
