//! Names, schemas, and what creating and dropping leave behind.

use inlay_tests::{Db, params};

use crate::support::*;

#[test]
fn odd_names_stay_names() {
    let db = db_with(
        r#"CREATE TABLE "My ""docs"".%s'"("the id" TEXT PRIMARY KEY, "new", "a""b" UNIQUE, query, score);
           INSERT INTO "My ""docs"".%s'" VALUES ('k', 'fox', 'hen', 'owl', 'cow')"#,
    );
    let (index, table) = (r#""it's.an ""index""""#, r#""MY ""docs"".%s'""#);
    let fields = r#"NEW, "a""b", query, score"#;
    db.rows("SELECT inlay_create($1, $2, $3)", params![index, table, fields]);
    db.run(&format!("REPLACE INTO {table} VALUES ('l', 'fox', 'hen', 'pig', 'cow')"));
    let search = format!(r#"SELECT "the id", "a""b", query FROM {index}('fox')"#);
    assert_eq!(db.connect().lines(&search, &[]), ["l|hen|pig"]);
    assert_eq!(db.lines("SELECT name FROM inlay_status", &[]), [index]);
    db.rows("SELECT inlay_drop($1)", params![index.to_uppercase()]);
    assert_eq!(schema(&db).len(), 3);
}

#[test]
fn an_index_lives_in_its_tables_database() {
    let (db, other) = (animals(), db_with(&format!("{DOCS}; INSERT INTO docs VALUES (7, 'fox')")));
    db.rows("ATTACH $1 AS \"the other\"", params![other.name()]);
    db.run("CREATE TEMP TABLE docs(id INTEGER PRIMARY KEY, body TEXT)");
    db.fails("SELECT inlay_create('main.s', 'the other.docs', 'body')", &["same database"]);
    db.fails("SELECT inlay_create('s', 'the otter.docs', 'body')", &["the otter", "the other"]);
    db.run(&format!("SELECT inlay_create('docs_search', 'the other.docs', 'body'); {CREATE}"));
    let names = db.lines("SELECT name FROM inlay_status", &[]);
    assert_eq!(names, ["main.docs_search", "temp.docs_search", "the other.docs_search"]);

    db.run("BEGIN");
    for schema in ["main", "temp", "\"the other\""] {
        let rows = put(&mut fastrand::Rng::with_seed(schema.len() as u64), 10..60);
        db.run(&rows.replace("docs(", &format!("{schema}.docs(")));
    }
    db.run("COMMIT");
    for (schema, foxes) in [("main", 2), ("temp", 0), ("\"the other\"", 1)] {
        let index = format!("{schema}.docs_search");
        assert_exact_on(&db, &index, "id", &format!("{schema}.docs"));
        assert_eq!(db.one("SELECT inlay_count($1, 'fox')", params![index]).integer(), foxes);
    }
    assert_eq!(db.one("SELECT inlay_count('docs_search', 'fox')", &[]).integer(), 0);
    assert_sound(&other);
}

#[test]
fn another_file_under_the_same_schema_name_is_another_index() {
    let db = Db::open_sqlite(":memory:");
    for foxes in 1..4 {
        let file = db_with(&format!("{DOCS}; {CREATE}"));
        (0..foxes).for_each(|_| file.run("INSERT INTO docs(body) VALUES ('fox')"));
        db.rows("ATTACH $1 AS shard", params![file.name()]);
        assert_eq!(db.one("SELECT inlay_count('shard.docs_search', 'fox')", &[]).integer(), foxes);
        assert_eq!(found(&db, "fox").len() as i64, foxes);
        db.run("DETACH shard");
    }
}

#[test]
fn a_refused_create_leaves_nothing() {
    let db =
        db_with(&format!("{DOCS}; CREATE VIEW v AS SELECT * FROM docs; CREATE TABLE s_queue(a)"));
    let before = schema(&db);
    for (call, parts) in [
        ("'i', 'dogs', 'body'", ["dogs", "docs"]),
        ("'i', 'v', 'body'", ["view", "\"key\""]),
        ("'docs', 'docs', 'body'", ["docs", "already exists"]),
        ("'s', 'docs', 'body'", ["s_queue", "already exists"]),
        ("'a.b.c', 'docs', 'body'", ["a.b.c", "not a name"]),
        ("'sqlite_i', 'docs', 'body'", ["sqlite_i", "reserved"]),
        ("'i' || char(0), 'docs', 'body'", ["NUL", "remove"]),
    ] {
        db.fails(&format!("SELECT inlay_create({call})"), &parts);
        assert!(db.sqlite().is_autocommit());
        assert_eq!(schema(&db), before);
    }
    db.fails(&format!("INSERT INTO s_queue {CREATE}"), &["SELECT of its own"]);
}

#[test]
fn dropping_in_either_way_removes_everything() {
    for drop in ["SELECT inlay_drop('docs_search')", "DROP TABLE docs_search"] {
        for vacuum in ["NONE", "FULL"] {
            let db = Db::open_sqlite(":memory:");
            db.run(&format!(
                "PRAGMA auto_vacuum = {vacuum}; CREATE TABLE docs(id, body); {CREATE}"
            ));
            db.run(&format!("BEGIN; {ANIMALS}; {drop}; {ANIMALS}; COMMIT; {ANIMALS}"));
            assert_eq!(schema(&db), ["docs"]);
            db.fails("SELECT inlay_count('docs_search', 'fox')", &["no index", "docs_search"]);
        }
    }
}

#[test]
fn create_and_drop_roll_back() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}; BEGIN; {CREATE}"));
    assert_exact(&db);
    db.run("ROLLBACK");
    assert_eq!(schema(&db), ["docs"]);
    db.run(&format!(
        "{CREATE}; BEGIN; SELECT inlay_drop('docs_search'); DELETE FROM docs; ROLLBACK"
    ));
    assert_sound(&db);
}

#[test]
fn a_drop_under_an_open_cursor_says_what_to_do_and_changes_nothing() {
    let db = animals();
    let before = schema(&db);
    db.fails("SELECT inlay_drop('docs_search') FROM docs", &["docs_search", "no FROM"]);
    assert_eq!(schema(&db), before);
    assert_sound(&db);
}

#[test]
fn an_index_is_not_renamed() {
    let db = animals();
    db.fails("ALTER TABLE docs_search RENAME TO s", &["inlay_drop", "inlay_create"]);
    assert_sound(&db);
}

#[test]
fn functions_that_write_can_be_called_for_each_row_of_a_query() {
    let db = db_with(&format!("{DOCS}; {ANIMALS}"));
    db.run(
        "SELECT inlay_create('s' || id, 'docs', 'body') FROM docs; DELETE FROM docs WHERE id = 1",
    );
    let rebuilt = "SELECT inlay_reindex(name) + inlay_optimize(name) FROM inlay_status";
    assert_eq!(db.integers(rebuilt, &[]), [4, 4, 4]);
    assert_exact_on(&db.connect(), "s3", "id", "docs");
}

#[test]
fn two_indexes_share_a_table() {
    let db = animals();
    db.run("SELECT inlay_create('second', 'docs', 'body')");
    db.run(&put(&mut fastrand::Rng::with_seed(1), 3..90));
    assert_exact_on(&db, "second", "id", "docs");
    db.run("SELECT inlay_drop('second'); DELETE FROM docs WHERE id = 1");
    assert_sound(&db);
}
