//! What a release stored still opens, gives that release's answers, and takes writes.
//!
//! For a new release, copy the scripts to a folder named for its version, and with the oldest
//! supported PostgreSQL run `cargo run -p inlay-tests --example write_fixtures`.

use std::fs;
use std::path::PathBuf;

use inlay_tests::{Db, Host, Server, output_of, params, repository, scratch_folder};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const RELEASE: &str = "0.1.0";

const ENGLISH: [&str; 6] = ["backfill", "generation", "manual", "merge", "minimal", "view"];

const READS: [&str; 8] = [
    "SELECT * FROM NAME('the')",
    r#"SELECT * FROM NAME('', '{"vector": [1, 2, 3]}')"#,
    "SELECT * FROM NAME('fox owl word7 creme 北京')",
    "SELECT * FROM NAME('\"hens are\" runni* -title:red')",
    r#"SELECT * FROM NAME('*', '{"filter": {"tags": "tag 2"}, "sort": "-price"}')"#,
    "SELECT field, value, count, CAST(keys AS text) FROM inlay_complete('NAME', '')",
    "SELECT * FROM inlay_facets('NAME', 'the', 'price')",
    "SELECT * FROM inlay_terms('NAME')",
];

/// The signs of a query whose words score otherwise than in 0.1.0, so that only its matches are the
/// same.
const EXPANDED: [&str; 5] = ["i*", "n*", "t~", "prefix", "synonyms"];

/// Makes the tests of each fixture. Beside its name stands the state in which it was stored: its
/// index's `documents`, `segments` and `progress`.
macro_rules! fixtures {
    ($($name:ident: $state:literal,)*) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::check_release(super::Host::Sqlite, stringify!($name), $state);
            }

            #[test]
            fn postgres() {
                super::check_release(super::Host::Postgres, stringify!($name), $state);
            }
        }
    )*};
}

fixtures! {
    backfill: "80|2|0.4",
    generation: "136|2|0.4",
    languages: "136|2|1.0",
    manual: "94|1|1.0",
    merge: "1290|1|1.0",
    minimal: "136|2|1.0",
    view: "136|2|1.0",
}

fn check_release(host: Host, name: &str, state: &str) {
    let (db, _folder) = open_release(host, name);
    let status = "SELECT documents, segments, progress FROM inlay_status('docs_search')";
    assert_eq!(db.lines(status, &[]), [state], "the stored index is the one that answers");
    assert_answers(&db, name, "stored");

    let writes = fs::read_to_string(fixture(&format!("{RELEASE}/writes.sql"))).unwrap();
    writes.split(";\n").for_each(|statement| db.run(statement));
    assert_answers(&db, name, "written");

    let indexes = db.lines("SELECT name FROM inlay_status()", &[]);
    for step in ["inlay_work($1)", "0 * inlay_optimize($1)"] {
        for index in &indexes {
            let left = || db.one(&format!("SELECT {step}"), params![index]).integer();
            assert!((0..100).any(|_| left() == 0), "the work does not end");
            assert_eq!(db.lines("SELECT * FROM inlay_verify($1)", params![index]), [""; 0]);
        }
        assert_answers(&db, name, "finished");
    }
    if host == Host::Sqlite {
        let versions =
            "SELECT hex(substr(value, 5, 8)) FROM docs_search_state WHERE name = 'manifest'";
        assert_eq!(db.lines(versions, &[]), ["0100000001000000"], "only a rebuild changes them");
    }
}

/// The text rules of an English index, on which its answers and `inlay_status` must agree.
fn rules_in_use(db: &Db) -> u32 {
    let advice = db.lines("SELECT advice FROM inlay_status('docs_search')", &[]).concat();
    let is_older = advice.contains("a rebuild would bring rules 2");
    let count = r#"SELECT inlay_count('docs_search', $1, '{"variants": false}')"#;
    let count = |query| db.one(count, params![query]).integer();
    assert!(count("pdfs") > 0);
    assert_eq!(count("pdf"), if is_older { 0 } else { count("pdfs") });
    if is_older { 1 } else { 2 }
}

#[test]
fn a_rebuild_on_sqlite_brings_the_current_rules() {
    ENGLISH.iter().for_each(|name| check_rebuilds(Host::Sqlite, name));
}

#[test]
fn a_rebuild_on_postgres_brings_the_current_rules() {
    ENGLISH.iter().for_each(|name| check_rebuilds(Host::Postgres, name));
}

#[test]
fn an_index_in_any_language_is_told_of_the_current_rules() {
    for host in [Host::Sqlite, Host::Postgres] {
        let (db, _folder) = open_release(host, "languages");
        let advice = db.lines("SELECT advice FROM inlay_status('german')", &[]).concat();
        assert!(advice.contains("a rebuild would bring rules 2"), "{advice}");
    }
}

fn check_rebuilds(host: Host, name: &str) {
    const NEW_ROW: &str = "INSERT INTO docs (id, title, body) VALUES (9000, 'Scans', 'More PDFs')";
    let ensure = |db: &Db, build: &str| {
        let status =
            "SELECT source, fields, CAST(options AS text) FROM inlay_status('docs_search')";
        let [source, fields, options] = [0, 1, 2].map(|at| db.rows(status, &[])[0][at].to_string());
        let mut options: Json = serde_json::from_str(&options).unwrap();
        options["build"] = build.into();
        let arguments = params![source.as_str(), fields.as_str(), options.to_string()];
        db.one("SELECT inlay_ensure('docs_search', $1, $2, $3)", arguments).integer()
    };
    for (function, build) in
        [("reindex", "now"), ("reindex", "later"), ("ensure", "now"), ("ensure", "later")]
    {
        let (db, _folder) = open_release(host, name);
        db.run(NEW_ROW);
        assert_eq!(rules_in_use(&db), 1, "a new row follows the rules of its index");
        if function == "ensure" {
            assert_eq!(ensure(&db, build), 1);
        } else {
            db.run(&format!(r#"SELECT inlay_reindex('docs_search', '{{"build": "{build}"}}')"#));
        }
        if build == "later" {
            assert_eq!(rules_in_use(&db), 1, "the old generation answers meanwhile");
            let step = r#"SELECT inlay_work('docs_search', '{"rows": 100}')"#;
            assert!((0..200).any(|_| db.one(step, &[]).integer() == 0), "the work does not end");
        }
        assert_eq!(rules_in_use(&db), 2, "{function}, {build}");
        assert_eq!(ensure(&db, build), 0);
        if host == Host::Sqlite && function == "ensure" {
            let without_extension = inlay_tests::rusqlite::Connection::open(db.name()).unwrap();
            without_extension.execute_batch("DELETE FROM docs WHERE id = 9000").unwrap();
        }
        assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
    }
}

#[test]
fn completion_heeds_punctuation_until_a_rebuild() {
    for host in [Host::Sqlite, Host::Postgres] {
        let (db, _folder) = open_release(host, "merge");
        let tags = |id, list: &str| {
            db.run(&format!("INSERT INTO docs (id, title, tags) VALUES ({id}, 'New', '[{list}]')"));
        };
        tags(9000, r#""Dr. Finch", "Acid Jazz", "Jazz""#);
        tags(9001, r#""Acid Jazz""#);
        let complete = |prefix, options| {
            let sql = "SELECT value FROM inlay_complete('docs_search', $1, $2)";
            db.lines(sql, params![prefix, options])
        };
        for options in ["{}", r#"{"sort": "-price", "query": "new"}"#] {
            assert_eq!(complete("dr. f", options), ["Dr. Finch"]);
            assert_eq!(complete("dr f", options), [""; 0]);
            assert_eq!(complete("jazz", options), ["Acid Jazz", "Jazz"]);
        }
        db.run("SELECT inlay_reindex('docs_search')");
        assert_eq!(complete("dr f", "{}"), ["Dr. Finch"]);
        assert_eq!(complete("jazz", "{}"), ["Jazz", "Acid Jazz"]);
    }
}

#[test]
fn a_rebuild_that_is_rolled_back_leaves_the_old_rules() {
    for host in [Host::Sqlite, Host::Postgres] {
        let (db, _folder) = open_release(host, "merge");
        db.run("BEGIN");
        db.run("SELECT inlay_reindex('docs_search')");
        assert_eq!(rules_in_use(&db), 2);
        db.run("ROLLBACK");
        assert_eq!(rules_in_use(&db), 1);
        assert_answers(&db, "merge", "stored");
    }
}

#[test]
fn a_database_that_is_only_read_answers() {
    let read_only = [
        (Host::Sqlite, "PRAGMA query_only = 1"),
        (Host::Postgres, "SET default_transaction_read_only = on"),
    ];
    for (host, setting) in read_only {
        for name in ["backfill", "generation", "merge"] {
            let (db, _folder) = open_release(host, name);
            db.run(setting);
            assert_answers(&db, name, "stored");
            assert_eq!(rules_in_use(&db), 1);
        }
    }
}

#[test]
fn snapshots() {
    for name in ["snapshot", "snapshot-no-columns"] {
        for source in ["sqlite", "postgres"] {
            let (db, _folder) = open(&format!("{RELEASE}/{name}-from-{source}.db"));
            assert_answers(&db, name, "stored");
            assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
            assert_eq!(rules_in_use(&db), 1);
            db.fails("DELETE FROM docs", &["a snapshot cannot be written"]);
        }
    }
}

#[test]
fn sqlite_file_with_text_keys() {
    let (db, _folder) = open("sqlite-1.db");
    check_against_a_fresh_index(&db);
}

#[test]
fn postgres_dump_with_text_keys() {
    let (db, _folder) = open("postgres-1.dump");
    check_against_a_fresh_index(&db);
}

fn fixture(path: &str) -> PathBuf {
    repository().join("tests/fixtures").join(path)
}

fn open_release(host: Host, name: &str) -> (Db, TempDir) {
    let extension = if host == Host::Sqlite { "db" } else { "dump" };
    open(&format!("{RELEASE}/{name}.{extension}"))
}

/// A database with a copy of a fixture, and the folder that a SQLite file's copy is in.
fn open(path: &str) -> (Db, TempDir) {
    let folder = scratch_folder();
    if path.ends_with(".db") {
        let copy = folder.path().join("db");
        fs::write(&copy, fs::read(fixture(path)).unwrap()).unwrap();
        return (Db::open_sqlite(copy), folder);
    }
    let server = Server::shared();
    let (db, mut restore) = (server.new_bare_db(""), server.client("pg_restore"));
    output_of(restore.args(["--exit-on-error", "--dbname", db.name()]).arg(fixture(path)));
    (db, folder)
}

/// Compares with the answers that the release gave at a `stage`: as `stored`, once `written` to, or
/// when its work had `finished`. The last is recorded only where it differs from the one before, and
/// `null` stands for a query that the index refuses.
fn assert_answers(db: &Db, name: &str, stage: &str) {
    let recorded = fs::read_to_string(fixture(&format!("{RELEASE}/{name}.answers.jsonl"))).unwrap();
    assert!(!recorded.is_empty());
    for line in recorded.lines() {
        let answer: Json = serde_json::from_str(line).unwrap();
        let sql = &upgraded(answer["sql"].as_str().unwrap());
        let expected = answer.get(stage).unwrap_or(&answer["written"]);
        if expected.is_null() {
            db.fails(sql, &[]);
        } else if sql.contains("_score") && EXPANDED.iter().any(|sign| sql.contains(sign)) {
            let all = db.integers(sql.trim_end_matches(" LIMIT 3"), &[]);
            let id = |row: &Json| row.as_str()?.split('|').next()?.parse().ok();
            let recorded: Vec<i64> = expected.as_array().unwrap().iter().filter_map(id).collect();
            let is_same =
                all.len().min(3) == recorded.len() && recorded.iter().all(|id| all.contains(id));
            assert!(is_same, "{name}, {stage}: {sql} gives {all:?}, without {recorded:?}");
        } else {
            assert_eq!(json!(db.lines(sql, &[])), *expected, "{name}, {stage}: {sql}");
        }
    }
}

/// A recorded statement, with the changelog's steps for getting the answers of 0.1.0.
fn upgraded(sql: &str) -> String {
    const OPTIONS: &str = r#"'{"ranking": "bm25", "variants": false"#;
    if sql.contains("inlay_complete") || sql.contains("inlay_terms") || sql.contains("inlay_tokens")
    {
        return sql.to_owned();
    }
    let sql = sql.replace(r#"example"')"#, r#"example"~0')"#).replace(r#"are" "#, r#"are"~0 "#);
    let sql = sql.replace("'the lazy dog'", "'+the lazy dog'");
    let sql = sql.replace(", 31)", &format!(", 31, {OPTIONS}}}')"));
    if sql.contains("inlay_score") {
        return sql.replace("Fi')", &format!("Fi', {OPTIONS}}}')"));
    }
    if sql.contains("'{") {
        return sql.replace("'{", &format!("{OPTIONS}, "));
    }
    sql.replace("')", &format!("', {OPTIONS}}}')"))
}

fn check_against_a_fresh_index(db: &Db) {
    let status = "SELECT documents, pending, segments FROM inlay_status('docs_search')";
    assert_eq!(db.lines(status, &[]), ["364|1|2"], "the stored index is the one that answers");
    db.run(
        "SELECT inlay_create('fresh', 'docs', fields, options) FROM inlay_status('docs_search')",
    );
    for write in
        ["", "UPDATE docs SET body = 'owl' WHERE price = 2", "SELECT inlay_optimize('docs_search')"]
    {
        db.run(write);
        assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
        for sql in READS {
            let [stored, fresh] = ["docs_search", "fresh"]
                .map(|name| db.rows(&upgraded(&sql.replace("NAME", name)), &[]));
            assert!(!stored.is_empty() && stored == fresh, "{sql} after {write:?}");
        }
    }
}
