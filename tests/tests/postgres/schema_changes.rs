//! After any DDL the index is right, or names its repair.

use std::thread;

use crate::support::*;

#[test]
fn harmless_changes_need_no_repair() {
    let db = animals();
    let other = db.connect();
    for change in [
        "ALTER TABLE docs ADD extra int; ALTER TABLE docs DROP extra",
        "ALTER TABLE docs ADD luck float8 DEFAULT random()",
        "ALTER TABLE docs ALTER luck TYPE real",
        "ALTER TABLE docs ALTER body TYPE varchar USING body::varchar",
        "CREATE UNIQUE INDEX by_id ON docs(id); ALTER TABLE docs DROP CONSTRAINT docs_pkey",
        "CLUSTER docs USING by_id",
        "VACUUM FULL",
        "CREATE TRIGGER same BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
         ALTER TABLE docs DISABLE TRIGGER same; DROP TRIGGER same ON docs",
        "BEGIN; ALTER TABLE docs DISABLE TRIGGER ALL; DROP TABLE docs; ROLLBACK",
        "DROP FUNCTION docs_search(text, json)",
    ] {
        db.run(change);
        assert_follows(&other);
    }
}

#[test]
fn the_index_follows_renames() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id int PRIMARY KEY, body text, other text); {ANIMALS};
         SELECT inlay_create('docs_search', 'docs', 'body, (upper(body)) AS loud', '{{\"where\": \"id <> 3\"}}')"
    ));
    let other = db.connect();
    assert_eq!(found(&other, "fox"), [1]);
    db.run(
        "ALTER TABLE docs RENAME body TO spare; ALTER TABLE docs RENAME other TO body;
         ALTER TABLE docs RENAME id TO \"No.\"; ALTER TABLE docs RENAME TO papers;
         CREATE SCHEMA archive; ALTER TABLE papers SET SCHEMA archive",
    );
    other.run("INSERT INTO archive.papers VALUES (4, 'fox cub', 'hen')");
    for step in ["", "SELECT inlay_reindex('docs_search')"] {
        db.run(step);
        let shown = other.lines("SELECT id, body, loud FROM docs_search('fox')", &[]);
        assert_eq!(shown, ["1|red fox|RED FOX", "4|fox cub|FOX CUB"]);
    }
    assert_eq!(db.lines("SELECT source FROM inlay_status()", &[]), ["archive.papers"]);
}

#[test]
fn changes_behind_the_triggers_back_are_refused_until_repaired() {
    let storage = storage_name(&animals());
    let [trigger, for_truncate] =
        ["", "_truncate"].map(|end| format!("\"00_inlay_{storage}{end}\""));
    let rebuild = "CREATE TABLE fresh (LIKE docs INCLUDING ALL); INSERT INTO fresh SELECT id, 'owl' FROM docs";
    for (change, cause) in [
        ("ALTER TABLE docs ALTER body TYPE text USING 'owl'", "changed its type"),
        ("ALTER TABLE docs ALTER id TYPE bigint", "changed its type"),
        ("ALTER TABLE docs DROP body; ALTER TABLE docs ADD body text DEFAULT 'owl'", "was dropped"),
        (
            "ALTER TABLE docs RENAME body TO old; ALTER TABLE docs ADD body text DEFAULT 'owl'; ALTER TABLE docs DROP old",
            "was dropped",
        ),
        (
            "ALTER TABLE docs DISABLE TRIGGER ALL; UPDATE docs SET body = 'owl'; ALTER TABLE docs ENABLE TRIGGER ALL",
            "disabled",
        ),
        (
            &format!(
                "ALTER TABLE docs DISABLE TRIGGER {trigger}; UPDATE docs SET body = 'owl';
                 ALTER TABLE docs ENABLE ALWAYS TRIGGER {trigger}"
            ),
            "disabled",
        ),
        (&format!("DROP TRIGGER {trigger} ON docs"), "was dropped"),
        (
            &format!(
                "SET session_replication_role = replica; DROP TRIGGER {for_truncate} ON docs; TRUNCATE docs"
            ),
            "was dropped",
        ),
        (&format!("{rebuild}; DROP TABLE docs; ALTER TABLE fresh RENAME TO docs"), "was dropped"),
        (
            &format!(
                "{rebuild}; ALTER TABLE docs RENAME TO old; ALTER TABLE fresh RENAME TO docs; DROP TABLE old"
            ),
            "was dropped",
        ),
        ("ALTER TABLE docs SET UNLOGGED", "unlogged"),
    ] {
        let db = animals();
        let other = db.connect();
        assert_sound(&other);
        db.run(change);
        other.run("INSERT INTO docs(id, body) VALUES (7, 'fox')");
        assert_refuses(&other, cause);
        assert_eq!(number(&db, "SELECT count(problem) FROM inlay_status()"), 1, "{change}");
        db.run(REPAIR);
        assert_follows(&other);
    }
}

#[test]
fn the_index_waits_out_a_table_that_it_cannot_read() {
    for (change, cause, undo) in [
        (
            "ALTER TABLE docs DROP CONSTRAINT docs_pkey",
            "unique index",
            "ALTER TABLE docs ADD PRIMARY KEY (id)",
        ),
        ("CREATE TABLE child () INHERITS (docs)", "inherit", "DROP TABLE child"),
    ] {
        let db = animals();
        db.run(change);
        db.run("INSERT INTO docs SELECT n, 'fox' FROM generate_series(4, 60) n");
        assert_refuses(&db, cause);
        db.fails(REPAIR, &[cause]);
        db.run(undo);
        assert_follows(&db);
    }
}

#[test]
fn a_repair_that_cannot_work_says_why() {
    for (change, cause) in [
        ("ALTER TABLE docs DROP body", "\"body\" does not exist"),
        ("ALTER TABLE docs ALTER id TYPE text", "another kind of value"),
        ("DROP TABLE docs", "inlay_drop"),
    ] {
        let db = animals();
        db.run(change);
        db.fails(REPAIR, &[cause]);
        db.run("SELECT inlay_drop('docs_search')");
        assert_eq!(objects(&db), [""; 0]);
    }
}

#[test]
fn a_renamed_enum_label_and_a_dropped_function_are_noticed() {
    let db = db_with(
        "CREATE TYPE animal AS ENUM ('fox'); CREATE TABLE docs(id int PRIMARY KEY, kinds animal[]);
         CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
         INSERT INTO docs VALUES (1, '{fox}'); SELECT inlay_create('docs_search', 'docs', 'kinds, (twice(id)) AS double')",
    );
    db.run("ALTER TYPE animal ADD VALUE 'hen'");
    assert_eq!(found(&db, "fox"), [1]);
    db.run("ALTER TYPE animal RENAME VALUE 'fox' TO 'owl'");
    assert_refuses(&db, "enum");
    db.run(REPAIR);
    assert_eq!(found(&db, "owl"), [1]);
    db.run("DROP FUNCTION twice; INSERT INTO docs SELECT n, '{hen}' FROM generate_series(2, 60) n");
    assert_refuses(&db, "twice");
}

#[test]
fn a_rewrite_hides_the_index_from_older_snapshots_as_it_does_the_table() {
    let db = animals();
    let old = db.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("ALTER TABLE docs ADD luck float8 DEFAULT random()");
    assert_eq!(old.fails("SELECT inlay_count('docs_search', 'fox')", &[]).code, "40001");
}

#[test]
fn a_search_that_waits_for_a_migration_sees_its_result() {
    let db = animals();
    let reader = db.connect();
    let waiter = backend(&reader);
    db.run("BEGIN; ALTER TABLE docs ADD luck float8 DEFAULT random()");
    thread::scope(|scope| {
        let count =
            scope.spawn(move || number(&reader, "SELECT inlay_count('docs_search', 'fox')"));
        wait_until_blocked(&db, waiter);
        db.run("ALTER TABLE docs RENAME body TO words; DELETE FROM docs WHERE id = 1; COMMIT");
        assert_eq!(count.join().unwrap(), 1);
    });
}

#[test]
fn dropping_the_table_erases_its_words_and_frees_the_name() {
    let db = animals();
    db.run("DROP TABLE docs");
    assert_eq!(number(&db, &format!("SELECT count(*) FROM {}", storage(&db, "_chunks"))), 0);
    assert_refuses(&db, "was dropped");
    db.run(&format!("{DOCS}; {CREATE}"));
    assert_follows(&db);
}

#[test]
fn every_way_of_dropping_an_index_removes_all_of_it() {
    for drop in [
        "SELECT inlay_drop('app.docs_search')",
        "DROP FUNCTION app.docs_search(text, text), app.docs_search(text, json), app.docs_search(text, jsonb)",
        "DROP SCHEMA app CASCADE",
        "DROP EXTENSION inlay CASCADE",
    ] {
        let db = db_with(&format!(
            "{DOCS}; CREATE SCHEMA app; SELECT inlay_create('app.docs_search', 'docs', 'body')"
        ));
        let writer = db.connect();
        writer.run(ANIMALS);
        db.run(&format!("UPDATE docs SET body = 'owl'; {drop}"));
        assert_eq!(objects(&db), [""; 0], "{drop}");
        writer.run("UPDATE docs SET body = 'hen'");
    }
}

#[test]
fn what_depends_on_an_index_is_not_dropped_silently() {
    let db = animals();
    db.fails("DROP EXTENSION inlay", &["docs_search"]);
    db.run("CREATE VIEW foxes AS SELECT id FROM docs_search('fox')");
    db.fails("SELECT inlay_drop('docs_search')", &["foxes"]);
    db.run("SELECT inlay_reindex('docs_search')");
    assert_eq!(db.integers("TABLE foxes", &[]), [3, 1]);
}

#[test]
fn the_index_goes_with_its_table_to_a_new_owner() {
    let db = animals();
    let ((first, as_first), (second, as_second)) = (new_role(&db), new_role(&db));
    db.run(&format!("ALTER TABLE docs OWNER TO {first}"));
    as_first.run("SELECT inlay_optimize('docs_search')");
    assert_follows(&as_first);
    db.run(&format!("REASSIGN OWNED BY {first} TO {second}"));
    as_first.fails("SELECT inlay_drop('docs_search')", &["must be owner"]);
    assert_follows(&as_second);
    db.run(&format!("DROP OWNED BY {second}; DROP ROLE {second}"));
    assert_eq!(objects(&db), [""; 0]);
}
