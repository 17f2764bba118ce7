//! Changes that fire no trigger: the index follows, or searches read the table until it does again.

use fastrand::Rng;
use inlay_tests::Db;
use inlay_tests::rusqlite::{Connection, StatementStatus};

use crate::support::*;

const REPAIR: &str = "SELECT inlay_repair('docs_search')";
const WRITE: &str = "INSERT INTO docs(id, body) VALUES (9, 'owl'); DELETE FROM docs WHERE id = 1";

fn triggers_on_docs(db: &Db) -> String {
    let select = "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = 'docs'";
    db.lines(select, &[]).join(";\n")
}

fn rebuild(columns: &str) -> String {
    format!(
        "CREATE TABLE new_docs({columns}); INSERT INTO new_docs SELECT id, 'owl' FROM docs;
         DROP TABLE docs; ALTER TABLE new_docs RENAME TO docs"
    )
}

/// Asserts that after `change` every connection can search and write, and the index recovers.
#[track_caller]
fn assert_recovers_from(db: &Db, change: &str, cause: &str) {
    let (warm, reader) = (db.connect(), read_only(db));
    [db, &warm, &reader].into_iter().for_each(assert_exact);
    db.run(change);
    assert_exact(&reader);
    assert!(!reader.rows("SELECT * FROM inlay_verify('docs_search')", &[]).is_empty());
    warm.run("INSERT INTO docs(id, body) VALUES (50, 'fox')");
    [db, &warm, &reader].into_iter().for_each(assert_exact);
    assert_recovers(db, cause);
    warm.run("INSERT INTO docs(id, body) VALUES (51, 'fox')");
    [db, &warm, &reader].into_iter().for_each(assert_sound);
}

#[test]
fn harmless_changes_go_unnoticed() {
    for change in [
        "ALTER TABLE docs ADD COLUMN extra DEFAULT 1",
        "ALTER TABLE docs ADD COLUMN extra; ALTER TABLE docs DROP COLUMN extra",
        "CREATE INDEX plain ON docs(body); ANALYZE; REINDEX",
        "CREATE UNIQUE INDEX once ON docs(body)",
        "CREATE TABLE other(a); ALTER TABLE other RENAME TO another",
        "ALTER TABLE docs RENAME TO old; ALTER TABLE old RENAME TO docs",
        "BEGIN; DROP TABLE docs; ROLLBACK",
        "BEGIN; DROP TRIGGER docs_search_after_insert; INSERT INTO docs VALUES (8, 'owl'); ROLLBACK",
        "VACUUM",
    ] {
        println!("{change}");
        let db = animals();
        let warm = db.connect();
        assert_exact(&warm);
        db.run(&format!("{change}; {WRITE}"));
        [&db, &warm].into_iter().for_each(assert_sound);
    }
}

#[test]
fn renamed_tables_and_columns_are_followed() {
    let db = db_with(&format!(
        r#"CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT, slug UNIQUE, shut); {ANIMALS};
           SELECT inlay_create('docs_search', 'docs', 'body', '{{"where": "docs.shut IS NULL"}}')"#
    ));
    let warm = db.connect();
    assert_exact(&warm);
    db.run(
        r#"ALTER TABLE docs RENAME TO "the posts";
           ALTER TABLE "the posts" RENAME id TO "post ""id""";
           ALTER TABLE "the posts" RENAME slug TO path;
           ALTER TABLE "the posts" RENAME body TO spare;
           ALTER TABLE "the posts" RENAME shut TO body;
           ALTER TABLE "the posts" RENAME spare TO shut;
           REPLACE INTO "the posts" VALUES (1, 'owl', 'a', NULL), (8, 'owl', 'a', NULL), (9, 'owl', 'b', 1)"#,
    );
    for step in ["", "SELECT inlay_reindex('docs_search')"] {
        db.run(step);
        for db in [&db, &warm] {
            assert_eq!(db.lines("SELECT id, body FROM docs_search('owl red')", &[]), ["8|owl"]);
            assert_eq!(db.lines("SELECT source FROM inlay_status", &[]), ["the posts"]);
        }
    }
}

#[test]
fn an_indexed_column_cannot_be_dropped() {
    let db = animals();
    db.fails("ALTER TABLE docs DROP COLUMN body", &["docs_search", "body"]);
    assert_sound(&db);
}

#[test]
fn a_rebuilt_table_loses_its_triggers() {
    assert_recovers_from(&animals(), &rebuild("id INTEGER PRIMARY KEY, body TEXT"), "is missing");
}

#[test]
fn a_rebuilt_table_whose_triggers_are_copied_may_still_have_changed() {
    let db = animals();
    let change =
        format!("{}; {}", rebuild("id INTEGER PRIMARY KEY, body TEXT"), triggers_on_docs(&db));
    assert_recovers_from(&db, &change, "made again");
}

#[test]
fn a_table_that_is_renamed_reindexed_and_then_rebuilt() {
    let db = db_with(&format!(
        "CREATE TABLE old(id INTEGER PRIMARY KEY, body TEXT);
         SELECT inlay_create('docs_search', 'old', '(main.old.body) AS words');
         ALTER TABLE old RENAME TO docs; {ANIMALS}; SELECT inlay_reindex('docs_search')"
    ));
    assert_recovers_from(&db, &rebuild("id INTEGER PRIMARY KEY, body TEXT"), "is missing");
}

#[test]
fn the_seal_cannot_be_lost_unnoticed() {
    assert_recovers_from(&animals(), "DROP VIEW docs_search_seal", "docs_search_seal");
}

#[test]
fn the_search_table_takes_up_new_types_and_collations() {
    let db = animals();
    assert_recovers_from(
        &db,
        &rebuild("id TEXT PRIMARY KEY, body TEXT COLLATE NOCASE"),
        "is missing",
    );
    let search = "SELECT typeof(id) FROM docs_search('owl') WHERE body = 'OWL' AND id = 1";
    assert_eq!(db.lines(search, &[]), ["text"]);
}

#[test]
fn a_type_edited_in_place() {
    let db = animals();
    let version = db.one("PRAGMA schema_version", &[]).integer() + 1;
    let edit = format!(
        "PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(sql, 'TEXT', 'BLOB') WHERE name = 'docs';
         PRAGMA schema_version = {version}; PRAGMA writable_schema = RESET"
    );
    assert_recovers_from(&db, &edit, "another type");
}

#[test]
fn each_trigger_lost_altered_or_put_back() {
    for suffix in
        ["after_insert", "after_update", "before_delete", "before_insert", "before_update"]
    {
        let db = animals();
        let name = format!("docs_search_{suffix}");
        let sql = db.lines(&format!("SELECT sql FROM sqlite_schema WHERE name = '{name}'"), &[]);
        let drop = format!("DROP TRIGGER {name}");
        let altered = sql[0].replace("SELECT", "SELECT DISTINCT");
        assert_recovers_from(&db, &drop, &name);
        assert_recovers_from(&animals(), &format!("{drop}; {altered}"), &name);
        assert_recovers_from(&animals(), &format!("{drop}; {WRITE}; {}", sql[0]), &name);
    }
}

#[test]
fn replace_through_a_new_unique_index() {
    let evict = "CREATE UNIQUE INDEX once ON docs(slug); UPDATE OR REPLACE docs SET slug = 'same'";
    for change in [evict, &format!("BEGIN; {evict}; DROP INDEX once; COMMIT")] {
        let table = "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT, slug)";
        let [with, without] = [(); 2].map(|()| db_with(&format!("{table}; {ANIMALS}; {CREATE}")));
        with.run(change);
        assert_eq!(problem(&read_only(&with)), None, "its own commit settles the doubt");
        Connection::open(without.name()).unwrap().execute_batch(change).unwrap();
        assert_recovers(&without, "unique index");
        for db in [with, without] {
            db.run("REPLACE INTO docs VALUES (60, 'owl', 'same')");
            assert_sound(&db);
        }
    }
}

#[test]
fn a_unique_index_is_dropped_and_then_its_column() {
    for unique in ["slug", "slug, body", "lower(slug)"] {
        let db = db_with(&format!(
            "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT, slug);
             CREATE UNIQUE INDEX once ON docs({unique}); {} {CREATE}",
            put(&mut Rng::with_seed(1), 1..2000)
        ));
        let plain = Connection::open(db.name()).unwrap();
        plain.execute_batch("DROP INDEX once").unwrap();
        let mut insert = plain.prepare("INSERT INTO docs VALUES (5000, 'owl', 'a')").unwrap();
        insert.execute([]).unwrap();
        assert!(insert.get_status(StatementStatus::VmStep) < 1000, "it scans the table");
        plain
            .execute_batch(&format!("ALTER TABLE docs DROP slug; {}", WRITE.replace('9', "9000")))
            .unwrap();
        assert_sound(&read_only(&db));
    }
}

#[test]
fn renames_are_followed_through_a_later_rebuild() {
    let db = animals();
    Connection::open(db.name())
        .unwrap()
        .execute_batch(
            "ALTER TABLE docs RENAME body TO words; ALTER TABLE docs RENAME TO posts;
             CREATE TABLE new(extra, words, id INTEGER PRIMARY KEY); INSERT INTO new SELECT 'hen', words, id FROM posts;
             DROP TABLE posts; ALTER TABLE new RENAME TO posts",
        )
        .unwrap();
    assert_recovers(&db, "is missing");
    assert_eq!(db.lines("SELECT id, body FROM docs_search('hen')", &[]), ["2|brown hen"]);
}

#[test]
fn a_column_that_a_copy_renames_is_told_from_one_that_takes_its_place() {
    let copy = |values: &str| {
        format!(
            "CREATE TABLE new(id INTEGER PRIMARY KEY, other TEXT); INSERT INTO new SELECT id, {values} FROM docs;
             DROP TABLE docs; ALTER TABLE new RENAME TO docs"
        )
    };
    // The rows are stored in one, and queued in the other.
    for setup in [format!("{DOCS}; {ANIMALS}; {CREATE}"), format!("{DOCS}; {CREATE}; {ANIMALS}")] {
        let db = db_with(&format!("{setup}; {}", copy("body")));
        assert_recovers(&db, "no column \"body\"");
        assert_eq!(db.lines("SELECT id, body FROM docs_search('hen')", &[]), ["2|brown hen"]);
        for values in ["NULL", "'a secret'"] {
            let db = db_with(&format!("{setup}; {}", copy(values)));
            assert_refuses(&db, "no column \"body\"");
            db.fails(REPAIR, &["no column \"body\"", "inlay_ensure"]);
        }
    }
}

#[test]
fn a_key_that_stops_being_unique_for_a_while() {
    let db = db_with(&format!(
        r#"CREATE TABLE docs(id, body); CREATE UNIQUE INDEX once ON docs(id); {ANIMALS};
           SELECT inlay_create('docs_search', 'docs', 'body', '{{"key": "id"}}'); DROP INDEX once"#
    ));
    assert_refuses(&db, "no longer unique");
    db.fails(REPAIR, &["no longer unique", "inlay_drop"]);
    db.run(&format!("{WRITE}; CREATE UNIQUE INDEX once ON docs(id)"));
    assert_sound(&db);
}

#[test]
fn a_dropped_source() {
    let db = animals();
    db.run("DROP TABLE docs");
    assert_refuses(&db.connect(), "is gone");
    db.fails(REPAIR, &["docs", "inlay_drop"]);
    db.run(&format!("{DOCS}; {WRITE}"));
    assert_recovers(&db, "is missing");
    assert_sound(&db);
    db.run("DROP TABLE docs; SELECT inlay_drop('docs_search')");
    assert_eq!(schema(&db), [""; 0]);
}

#[test]
fn another_connection_defines_the_index_anew() {
    let db = animals();
    let warm = db.connect();
    let count = || warm.one("SELECT inlay_count('docs_search', 'foxes')", &[]).integer();
    assert_eq!((count(), found(&warm, "foxes").len()), (2, 2));
    db.run("SELECT inlay_drop('docs_search')");
    warm.fails("SELECT inlay_count('docs_search', 'fox')", &["no index"]);
    db.run(r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"language": "none"}')"#);
    assert_eq!((count(), found(&warm, "foxes").len()), (0, 0));
}

#[test]
fn a_renamed_table_is_not_mistaken_for_one_that_takes_its_first_name() {
    let db = animals();
    let columns = "(id INTEGER PRIMARY KEY, body TEXT)";
    db.run(&format!("ALTER TABLE docs RENAME TO posts; CREATE TABLE docs{columns}; INSERT INTO docs VALUES (7, 'fox')"));
    assert_eq!(found(&db, "fox"), ["1", "3"]);
    db.run(&format!(
        "ALTER TABLE posts RENAME TO old; CREATE TABLE posts{columns};
         INSERT INTO posts SELECT * FROM old WHERE id > 1; DROP TABLE old"
    ));
    assert_eq!(found(&db, "fox"), ["3"]);
    db.run("DROP TABLE posts");
    db.fails("SELECT * FROM docs_search('fox')", &["posts", "gone"]);
}

#[test]
fn a_column_is_taken_for_renamed_only_on_evidence_or_with_the_same_place_and_type() {
    let copy = |columns: &str| {
        format!(
            "CREATE TABLE new({columns}); INSERT INTO new (id, words) SELECT id, body FROM docs;
             DROP TABLE docs; ALTER TABLE new RENAME TO docs; INSERT INTO docs (id, words) VALUES (9, 'yak')"
        )
    };
    let db = animals();
    db.run(&copy("words TEXT, id INTEGER PRIMARY KEY"));
    assert_eq!(found(&db, "yak"), ["9"]);
    for (columns, is_followed) in [
        ("id INTEGER PRIMARY KEY, words TEXT", true),
        ("id INTEGER PRIMARY KEY, words BLOB", false),
        ("words TEXT, id INTEGER PRIMARY KEY", false),
    ] {
        let db = db_with(&format!(
            "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT); {CREATE}; {}",
            copy(columns)
        ));
        assert_eq!(
            db.try_run("SELECT * FROM docs_search('yak')").is_ok(),
            is_followed,
            "{columns}"
        );
    }
}
