//! DDL does to an index what it does to a native one.

use std::io::Write;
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
fn changes_behind_the_triggers_back_rebuild_the_index() {
    let rename = "ALTER TABLE docs RENAME id TO number";
    let (retype, undo) = (
        "ALTER TABLE docs ALTER body TYPE text USING 'owl'",
        "ALTER TABLE docs RENAME number TO id",
    );
    for change in [
        retype,
        "ALTER TABLE docs ALTER id TYPE bigint",
        "ALTER TABLE docs ALTER body TYPE text COLLATE \"C\"",
        &format!("{rename}; {retype}; {undo}"),
        &format!("{retype}; {rename}; {undo}"),
        &format!(
            "ALTER TABLE docs DROP CONSTRAINT docs_pkey; {retype}; {rename}; {undo}; ALTER TABLE docs ADD PRIMARY KEY (id)"
        ),
        "ALTER TABLE docs SET UNLOGGED",
        "ALTER TABLE docs SET UNLOGGED; ALTER TABLE docs SET LOGGED",
        &format!("BEGIN; {retype}; ROLLBACK"),
    ] {
        println!("{change}");
        let db = animals();
        let other = db.connect();
        assert_sound(&other);
        db.run(change);
        assert_follows(&other);
    }
}

#[test]
fn a_key_may_become_another_kind_of_value() {
    let db = animals();
    db.run("ALTER TABLE docs ALTER id TYPE text USING 'no. ' || id; INSERT INTO docs VALUES ('x', 'hen')");
    assert_eq!(db.lines("SELECT id FROM docs_search('hen') ORDER BY id", &[]), ["no. 2", "x"]);
    assert_eq!(number(&db, "SELECT count(inlay_score('docs_search', 'hen', 'x'))"), 1);
}

#[test]
fn disabling_triggers_does_not_stop_the_index() {
    let db = animals();
    let trigger = format!("\"00_inlay_{}\"", storage_name(&db));
    let everywhere = |action: &str| {
        let tables = storage_tables(&db).into_iter().chain(["docs".to_owned()]);
        String::from_iter(tables.map(|table| format!("ALTER TABLE {table} {action} TRIGGER ALL;")))
    };
    let modes =
        || db.lines("SELECT tgname::text, tgenabled::text FROM pg_trigger ORDER BY 1, 2", &[]);
    let before = modes();
    for change in [
        everywhere("DISABLE"),
        everywhere("ENABLE"),
        "ALTER TABLE docs DISABLE TRIGGER USER".to_owned(),
        format!("ALTER TABLE docs DISABLE TRIGGER {trigger}"),
    ] {
        db.run(&format!("{change}; UPDATE docs SET body = body || ' owl'"));
        assert_eq!(modes(), before);
        assert_follows(&db);
    }
}

#[test]
fn a_trigger_that_is_dropped_by_name_needs_a_repair() {
    let storage = storage_name(&animals());
    for suffix in ["", "_truncate"] {
        let db = animals();
        db.run(&format!("DROP TRIGGER \"00_inlay_{storage}{suffix}\" ON docs; TRUNCATE docs"));
        db.run("INSERT INTO docs VALUES (7, 'fox')");
        assert_refuses(&db, "was dropped");
        assert_eq!(number(&db, "SELECT count(problem) FROM inlay_status()"), 1);
        db.run(REPAIR);
        assert_follows(&db);
    }
}

#[test]
fn a_cleaner_may_empty_every_table_of_every_schema() {
    let db = filled(300);
    let mut tables = Vec::from_iter(storage_tables(&db).into_iter().chain(["docs".to_owned()]));
    for _ in 0..2 {
        tables.reverse();
        let each = |verb| String::from_iter(tables.iter().map(|table| format!("{verb} {table};")));
        for clean in [
            format!("TRUNCATE {} CASCADE", tables.join(", ")),
            each("TRUNCATE"),
            each("DELETE FROM"),
        ] {
            db.run(&clean);
            assert_follows(&db.connect());
        }
    }
}

#[test]
fn an_old_snapshot_cannot_search_rows_that_were_frozen_after_a_truncate() {
    let db = animals();
    let old = db.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("BEGIN; TRUNCATE docs");
    let mut client = db.postgres();
    let mut rows = client.copy_in("COPY docs FROM STDIN (FREEZE)").unwrap();
    rows.write_all(b"1\tfox\n").unwrap();
    rows.finish().unwrap();
    client.batch_execute("COMMIT").unwrap();
    assert_eq!(old.fails("SELECT inlay_count('docs_search', 'fox')", &[]).code, "40001");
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
fn an_index_that_cannot_be_rebuilt_says_why_and_waits() {
    for (setup, change, cause, undo) in [
        (
            "CREATE VIEW foxes AS SELECT id FROM docs_search('fox')",
            "ALTER TABLE docs ALTER id TYPE bigint",
            "foxes",
            "DROP VIEW foxes",
        ),
        (
            "",
            "ALTER TABLE docs ALTER id TYPE float8",
            "another kind of value",
            "ALTER TABLE docs ALTER id TYPE int",
        ),
    ] {
        let db = animals();
        db.run(&format!("{setup}; {change}; UPDATE docs SET body = 'owl' WHERE id = 1"));
        assert_refuses(&db, "changed its type");
        db.fails(REPAIR, &[cause]);
        db.run(undo);
        assert_follows(&db);
    }
}

const WITH_EXPRESSION: &str = "
    CREATE SCHEMA zoo; CREATE TYPE zoo.animal AS ENUM ('fox', 'cat');
    CREATE TABLE docs(id int PRIMARY KEY, kinds zoo.animal[]); INSERT INTO docs VALUES (1, '{fox}');
    CREATE FUNCTION zoo.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
    SELECT inlay_create('docs_search', 'docs', 'kinds, (zoo.twice(id)) AS double',
        '{\"where\": \"kinds <> ''{cat}''::zoo.animal[]\"}')";

#[test]
fn renamed_labels_functions_types_and_schemas_are_followed() {
    let db = db_with(WITH_EXPRESSION);
    db.run("ALTER TYPE zoo.animal RENAME VALUE 'fox' TO 'owl'");
    for (id, change) in (10..).zip([
        "ALTER TYPE zoo.animal RENAME VALUE 'cat' TO 'lion'",
        "ALTER FUNCTION zoo.twice RENAME TO doubled",
        "ALTER TYPE zoo.animal RENAME TO beast",
        "ALTER SCHEMA zoo RENAME TO park",
        "ALTER FUNCTION park.doubled SET SCHEMA public",
    ]) {
        db.run(&format!(
            "{change}; INSERT INTO docs VALUES ({id}, '{{owl}}'), (-{id}, '{{lion}}')"
        ));
        assert_eq!(found(&db.connect(), &format!("+owl +{}", 2 * id)), [id], "{change}");
    }
    assert_eq!(found(&db, "owl lion"), [1, 10, 11, 12, 13, 14]);
}

#[test]
fn what_an_expression_uses_is_dropped_only_with_the_index() {
    let db = db_with(WITH_EXPRESSION);
    db.fails("DROP FUNCTION zoo.twice", &["docs_search", "CASCADE"]);
    db.run("CREATE FUNCTION unused() RETURNS int RETURN 1; DROP FUNCTION unused CASCADE");
    assert_eq!(found(&db, "fox"), [1]);
    db.run("DROP FUNCTION zoo.twice CASCADE");
    assert_eq!(objects(&db), [""; 0]);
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
fn the_index_is_dropped_with_its_table_or_a_column_that_it_reads() {
    for drop in ["DROP TABLE docs", "ALTER TABLE docs DROP body", "ALTER TABLE docs DROP id"] {
        let db = animals();
        db.run(drop);
        assert_eq!(objects(&db), [""; 0], "{drop}");

        let db = animals();
        db.run("CREATE VIEW foxes AS SELECT id FROM docs_search('fox')");
        db.fails(drop, &["foxes"]);
        assert_sound(&db);
        db.run(&format!("{drop} CASCADE"));
        assert_eq!(objects(&db), [""; 0], "{drop}");
    }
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

#[test]
fn inlay_can_be_removed_when_its_library_is_gone() {
    let page = std::fs::read_to_string(inlay_tests::repository().join("docs/postgres.md")).unwrap();
    let (_, steps) = page.split_once("## Removing Inlay without its library").unwrap();
    let db = animals();
    db.run("UPDATE pg_proc SET probin = '$libdir/gone' WHERE probin LIKE '%inlay%'");
    let db = db.connect();
    db.fails("CREATE TABLE other()", &["gone"]);
    db.run(steps.split("```").nth(1).unwrap().trim_start_matches("text\n"));
    db.run("CREATE TABLE other(); INSERT INTO docs VALUES (4, 'owl')");
    assert_eq!(objects(&db), [""; 0]);
}

#[test]
fn a_cleaner_may_delete_from_every_table_of_every_schema() {
    let db = animals();
    assert_eq!(found(&db, "fox"), [1, 3]);
    db.run("DELETE FROM docs");
    for part in ["", "_chunks", "_manifest", "_queue"] {
        db.run(&format!("DELETE FROM {}", storage(&db, part)));
    }
    assert_eq!(found(&db, "fox"), [0; 0]);
    assert_follows(&db);
}

#[test]
fn a_key_that_is_retyped_without_its_unique_index_is_followed_once_that_is_back() {
    let db = animals();
    db.run("ALTER TABLE docs DROP CONSTRAINT docs_pkey; ALTER TABLE docs ALTER id TYPE bigint");
    db.run("CREATE UNIQUE INDEX ON docs (id)");
    assert_follows(&db);
}

#[test]
fn unrelated_commands_do_not_wait_for_a_table_whose_expressions_are_built_in() {
    let db = db_with(&format!(
        "{DOCS}; SELECT inlay_create('docs_search', 'docs', '(lower(body)) AS words'); CREATE SCHEMA other"
    ));
    let holder = db.connect();
    holder.run("BEGIN; LOCK docs");
    db.run("SET lock_timeout = '5s'; ALTER SCHEMA other RENAME TO another; DROP SCHEMA another");
    assert_eq!(number(&db, "SELECT count(*) FROM pg_namespace WHERE nspname LIKE '%other'"), 0);
}
