//! What the catalogue says of Inlay's functions, and that they behave as it says.

use std::fs;

use inlay_tests::{Db, repository};

use crate::support::*;

/// All that are not PostgreSQL's own.
const OURS: &str = "FROM pg_proc WHERE oid > 16383";

/// A call of each function that is declared STABLE.
const READS: &[&str] = &[
    "docs_search('fox')",
    "inlay_bm25('docs_search', 'fox', 'a fox')",
    "inlay_complete('docs_search', 'f')",
    "inlay_count('docs_search', 'fox')",
    "inlay_describe('docs_search')",
    "inlay_explain('docs_search', 'fox', 1)",
    "inlay_export('docs_search')",
    "inlay_facets('docs_search', 'fox', 'kind')",
    "inlay_failures('docs_search')",
    "inlay_highlight('docs_search', 'fox', 'a fox')",
    "inlay_score('docs_search', 'fox', 1)",
    "inlay_search('docs_search', 'fox')",
    "inlay_shard('docs_search', 'fox', inlay_gather('fox', '[]') ->> 'question', 1)",
    "inlay_snapshot()",
    "inlay_snippet('docs_search', 'fox', 'a fox')",
    "inlay_statistics('docs_search', 'fox')",
    "inlay_status()",
    "inlay_terms('docs_search')",
    "inlay_tokens('docs_search', 'a fox')",
    "inlay_verify('docs_search')",
];

fn public_functions(db: &Db, condition: &str) -> Vec<String> {
    let public = "pronamespace = 'public'::regnamespace";
    db.lines(
        &format!("SELECT DISTINCT proname::text {OURS} AND {public} AND {condition} ORDER BY 1"),
        &[],
    )
}

#[test]
fn every_function_has_a_comment() {
    let db = animals();
    db.run(&fs::read_to_string(repository().join("sql/shards.sql")).unwrap());
    let bare = format!(
        "SELECT oid::regprocedure::text {OURS} AND obj_description(oid, 'pg_proc') IS NULL"
    );
    assert_eq!(db.lines(&bare, &[]), [""; 0]);
    assert!(number(&db, &format!("SELECT count(*) {OURS}")) > 50);
}

#[test]
fn only_writers_are_volatile_and_only_pure_functions_are_parallel_safe() {
    let db = animals();
    let writers = ["create", "drop", "ensure", "optimize", "reindex", "repair", "work"];
    assert_eq!(
        public_functions(&db, "provolatile = 'v'"),
        writers.map(|name| format!("inlay_{name}"))
    );
    let readers: Vec<_> = READS.iter().map(|call| call.split('(').next().unwrap()).collect();
    assert_eq!(public_functions(&db, "provolatile = 's'"), readers);
    assert_eq!(public_functions(&db, "provolatile = 'i'"), ["inlay_gather", "inlay_version"]);
    let parallel =
        format!("SELECT DISTINCT proname::text {OURS} AND proparallel <> 'u' ORDER BY 1");
    assert_eq!(db.lines(&parallel, &[]), ["inlay_gather", "inlay_version"]);
    db.fails("CREATE INDEX ON docs (inlay_bm25('docs_search', 'fox', body))", &["IMMUTABLE"]);
}

#[test]
fn stable_functions_write_nothing_and_run_where_parallel_plans_are_forced() {
    let db = db_with(
        "CREATE TABLE docs (id int PRIMARY KEY, body text, kind text);
         SELECT inlay_create('docs_search', 'docs', 'body, kind value')",
    );
    // This row waits in the queue, which a reader might be tempted to flush.
    db.run("INSERT INTO docs VALUES (1, 'red fox', 'wild')");
    db.run(
        "SELECT set_config(name, 'on', false) FROM pg_settings
         WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
    );
    assert!(db.lines("EXPLAIN SELECT inlay_version() FROM docs", &[])[0].starts_with("Gather"));
    for call in READS {
        let sql = format!("SELECT answer::text FROM docs, {call} AS answer");
        assert_eq!(db.lines(&sql, &[]), db.lines(&sql, &[]), "{call}");
        db.run(&format!("BEGIN READ ONLY; {sql}"));
        assert_eq!(number(&db, "SELECT count(pg_current_xact_id_if_assigned())"), 0, "{call}");
        db.run("COMMIT");
    }
    assert_eq!(queued(&db), 1);
}
