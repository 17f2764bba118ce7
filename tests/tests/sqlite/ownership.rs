//! Inlay never drops or alters an object that it did not create, whatever that is called.

use inlay_tests::Db;

use crate::support::*;

/// The tables of the three kinds of index, and a table of the user's for triggers and indexes to be on.
const TABLES: &str = "
    CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT); INSERT INTO docs VALUES (1, 'fox');
    CREATE TABLE keyless(body TEXT); INSERT INTO keyless VALUES ('fox');
    CREATE VIEW shown AS SELECT * FROM docs; CREATE TABLE mine(a)";
const DEFINITIONS: [&str; 3] = [
    "'s', 'docs', 'body', '{BUILD}'",
    "'s', 'keyless', 'body', '{BUILD}'",
    r#"'s', 'shown', 'body', '{"key": "id", "watch": {"docs": "id"}, BUILD}'"#,
];
const SUFFIXES: [&str; 17] = [
    "chunks",
    "queue",
    "state",
    "pending",
    "originals",
    "seal",
    "rowids",
    "after_insert",
    "before_delete",
    "watch0_after_insert",
    "watch7_before_update",
    "next_generation",
    "NEXT_GENERATION",
    "next_generation_chunks",
    "next_generation_state",
    "next_generation_seal",
    "next_generation_after_update",
];

fn call(function: &str, definition: &str, build: &str) -> String {
    format!("SELECT {function}({})", definition.replace("BUILD", &format!(r#""build": "{build}""#)))
}

/// Makes an object of each kind under `name`, as far as SQLite lets them share it. A table has the
/// columns that come closest to Inlay's own.
fn users_objects(name: &str) -> [String; 3] {
    let trigger = format!("CREATE TRIGGER {name} AFTER INSERT ON mine BEGIN SELECT new.a; END");
    [
        format!(
            "CREATE TABLE {name}(name TEXT PRIMARY KEY, value TEXT); INSERT INTO {name} VALUES ('a', 'b')"
        ),
        format!("CREATE VIEW {name} AS SELECT 'a', 'b'; {trigger}"),
        format!("CREATE INDEX {name} ON mine(a)"),
    ]
}

/// The DDL of what has this name, and its rows if it has any.
fn contents(db: &Db, name: &str) -> (Vec<String>, bool) {
    let ddl = db
        .lines(&format!("SELECT sql FROM sqlite_schema WHERE name = '{name}' ORDER BY type"), &[]);
    let rows = db.try_rows(&format!("SELECT * FROM {name}"), &[]);
    (ddl, rows.is_ok_and(|rows| rows == [["a".into(), "b".into()]]))
}

/// Takes an index through its life. Each step may be refused, with the name that is in its way.
fn assert_survives(db: &Db, definition: &str, name: &str, steps: &[String]) {
    let users = contents(db, name);
    for step in steps {
        if let Err(error) = db.try_run(step) {
            let is_clear = error.message.to_lowercase().contains(&name.to_lowercase());
            assert!(
                is_clear || error.message.contains("no index"),
                "{step} beside {name}: {error}"
            );
        }
        let (ddl, has_rows) = contents(db, name);
        let is_whole = users.0.iter().all(|sql| ddl.contains(sql)) && has_rows == users.1;
        assert!(is_whole, "{step} on {definition} has changed {users:?} to {ddl:?}");
    }
    let left = schema(db);
    let is_users = |own: &String| !own.starts_with("s_") || own == name;
    assert!(left.iter().all(is_users) && !left.contains(&"s".to_owned()), "{left:?} beside {name}");
}

fn life(definition: &str) -> Vec<String> {
    let changed = definition.replace("'body'", "'body^2'");
    vec![
        call("inlay_ensure", definition, "now"),
        "INSERT INTO docs(body) VALUES ('hen'); INSERT INTO keyless VALUES ('hen')".into(),
        "SELECT inlay_repair('s'); SELECT inlay_reindex('s')".into(),
        call("inlay_ensure", &changed, "later"),
        "SELECT inlay_work('s'); SELECT inlay_work('s'); SELECT * FROM inlay_status('s')".into(),
        r#"SELECT inlay_reindex('s', '{"build": "later"}')"#.into(),
        "SELECT inlay_drop('s')".into(),
    ]
}

/// Runs `check` with each definition, each name that an index derives, and each kind of object.
fn for_each_case(check: impl Fn(&Db, &str, &str, &str)) {
    for definition in DEFINITIONS {
        for suffix in SUFFIXES {
            let name = format!("s_{suffix}");
            for objects in users_objects(&name) {
                let db = Db::open_sqlite(":memory:");
                db.run(TABLES);
                check(&db, definition, &name, &objects);
            }
        }
    }
}

#[test]
fn objects_that_were_there_first() {
    for_each_case(|db, definition, name, objects| {
        db.run(objects);
        assert_survives(db, definition, name, &life(definition));
    });
}

#[test]
fn objects_that_take_a_free_name_or_a_dropped_parts() {
    for_each_case(|db, definition, name, objects| {
        db.run(&call("inlay_create", definition, "now"));
        let parts = db.lines(&format!("SELECT type FROM sqlite_schema WHERE name = '{name}'"), &[]);
        parts.iter().for_each(|kind| db.run(&format!("DROP {kind} IF EXISTS {name}")));
        db.run(objects);
        let mut steps = life(definition);
        // Plain triggers cannot write without their queue.
        if name != "s_pending" {
            steps.swap(0, 1);
        } else {
            steps.remove(1);
        }
        assert_survives(db, definition, name, &steps);
    });
}

#[test]
fn a_table_with_the_next_generations_name_stops_only_a_next_generation() {
    let db = db_with(&format!(
        "{DOCS}; {ANIMALS}; CREATE TABLE docs_search_next_generation AS SELECT 7; {CREATE}"
    ));
    db.run(
        "SELECT inlay_reindex('docs_search'); SELECT inlay_ensure('docs_search', 'docs', 'body^2')",
    );
    let later = r#"SELECT inlay_reindex('docs_search', '{"build": "later"}')"#;
    db.fails(later, &["docs_search_next_generation", "another name"]);
    db.run("DROP TABLE docs_search");
    assert_eq!(db.integers("SELECT * FROM docs_search_next_generation", &[]), [7]);
}

#[test]
fn indexes_whose_names_look_like_each_others_parts() {
    let db = animals();
    for name in ["docs_search_watch0", "docs_search_after", "docs_search_originals"] {
        db.run(&format!("SELECT inlay_create('{name}', 'docs', 'body')"));
    }
    db.fails(
        "SELECT inlay_create('docs_search_Next_Generation', 'docs', 'body')",
        &["next generation"],
    );
    db.run("SELECT inlay_reindex('docs_search'); SELECT inlay_drop('docs_search'); DELETE FROM docs WHERE id = 1");
    let counts = db.integers("SELECT inlay_count(name, 'fox') FROM inlay_status", &[]);
    assert_eq!(counts, [1, 1, 1]);
}

#[test]
fn a_replayed_schema_does_not_adopt_a_users_table() {
    let ddl = animals().lines("SELECT sql FROM sqlite_schema WHERE name = 'docs_search'", &[]);
    let db =
        db_with(&format!("{DOCS}; CREATE TABLE docs_search_chunks(id INTEGER PRIMARY KEY, note)"));
    db.fails(&ddl[0], &["docs_search_chunks", "another name"]);
}
