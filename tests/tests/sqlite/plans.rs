//! The search table under SQLite's planner.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use inlay_tests::rusqlite::functions::{Context, FunctionFlags};
use inlay_tests::{Db, params};

use crate::support::*;

/// 10,000 matches in 20 tenants.
fn tenants(key: &str) -> Db {
    db_with(&format!(
        "CREATE TABLE docs(id {key} PRIMARY KEY, body TEXT, tenant INTEGER);
         CREATE INDEX by_tenant ON docs(tenant);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
         INSERT INTO docs SELECT i, 'fox ' || substr('hen hen hen', 1, i % 3 * 4), i % 20 FROM n;
         {CREATE}"
    ))
}

#[test]
fn a_top_ten_stops_early_under_a_join_and_a_filter() {
    for (key, statistics) in [("INTEGER", ""), ("TEXT", ""), ("BIGINT", ""), ("INTEGER", "ANALYZE")]
    {
        let db = tenants(key);
        db.run(statistics);
        let pulled = Arc::new(AtomicUsize::new(0));
        let counter = pulled.clone();
        let count = move |_: &Context<'_>| Ok(counter.fetch_add(1, Ordering::Relaxed) < usize::MAX);
        db.sqlite().create_scalar_function("seen", 1, FunctionFlags::empty(), count).unwrap();
        for from in ["docs_search('fox') s JOIN docs d", "docs d JOIN docs_search('fox') s"] {
            for order in ["_score DESC", "_score DESC NULLS LAST", "_score DESC, s.id"] {
                let rows = format!("SELECT s.id FROM {from} ON d.id = s.id WHERE d.tenant = 7");
                pulled.store(0, Ordering::Relaxed);
                let top =
                    db.lines(&format!("{rows} AND seen(_score) ORDER BY {order} LIMIT 10"), &[]);
                let pulled = pulled.load(Ordering::Relaxed);
                assert!(pulled <= 400, "{key}, {from}, {order}: {pulled} rows");
                assert_eq!(
                    top,
                    db.lines(&format!("{rows} ORDER BY +_score DESC, s.id LIMIT 10"), &[])
                );
            }
        }
    }
}

#[test]
fn every_order_limit_and_offset_gives_what_sorting_gives() {
    let db = filled(300);
    db.run("CREATE TABLE hits AS SELECT id, body, _score FROM docs_search('bak dak')");
    for order in
        ["_score DESC, id", "_score, id", "_score DESC, id DESC", "id", "_score DESC, body, id"]
    {
        for limit in ["0", "5", "5 OFFSET 7", "-1 OFFSET 3", "9223372036854775807 OFFSET 2", "'3'"]
        {
            for filter in ["1", "id % 2", "id IN (5, 9, 200, 17, 31, 44)", "id = 5 OR id > 250"] {
                let tail = format!("WHERE {filter} ORDER BY {order} LIMIT {limit}");
                let ids = |from| db.lines(&format!("SELECT id FROM {from} {tail}"), &[]);
                assert_eq!(ids("docs_search('bak dak')"), ids("hits"), "{tail}");
            }
        }
    }
}

#[test]
fn arguments_may_come_from_other_tables() {
    let db = animals();
    db.run("CREATE TABLE asked(q, o); INSERT INTO asked VALUES ('fox', NULL), ('owl', '{}'), (NULL, NULL)");
    db.run(r#"INSERT INTO asked VALUES ('red fox', '{"match": "all"}')"#);
    let joined = "SELECT q, id FROM asked LEFT JOIN docs_search(q, o) ORDER BY 1, 2";
    assert_eq!(db.lines(joined, &[]), ["NULL|NULL", "fox|1", "fox|3", "owl|NULL", "red fox|1"]);
    let twice = "SELECT a.id FROM docs_search('fox') a JOIN docs_search('red hen') b USING (id)";
    assert_eq!(db.lines(twice, &[]), ["1"]);
    let right = "SELECT d.id, s.id FROM docs d RIGHT JOIN docs_search('fox') s ON s.id = d.id + 1";
    match db.try_run(right) {
        Ok(()) => assert_eq!(db.lines(&format!("{right} ORDER BY 2"), &[]), ["NULL|1", "2|3"]),
        Err(error) => assert!(error.message.contains("LEFT JOIN"), "{error}"),
    }
    let by_where = "SELECT id, _query FROM docs_search WHERE _query IN ('hen', 'red') ORDER BY 1";
    assert_eq!(db.lines(by_where, &[]), ["1|red", "2|hen"]);
    let tokens = "SELECT count(*) FROM docs, inlay_tokens('docs_search', body)";
    assert_eq!(db.integers(tokens, &[]), [7]);
}

#[test]
fn missing_arguments() {
    let db = animals();
    assert_eq!(db.lines("SELECT * FROM docs_search", &[]), [""; 0]);
    db.fails("SELECT * FROM docs_search WHERE _query LIKE 'fox'", &["docs_search", "query"]);
    db.fails("SELECT * FROM docs_search WHERE _query = 'fox' OR id = 2", &["name('query')"]);
    db.fails("SELECT * FROM inlay_tokens('docs_search')", &["inlay_tokens", "text"]);
    db.fails("SELECT inlay_status()", &["SELECT * FROM inlay_status("]);
}

#[test]
fn selecting_the_hidden_columns_gives_no_query() {
    let db = animals();
    for sql in [
        "SELECT rowid, id, _query, _options FROM docs_search ORDER BY rowid LIMIT 101",
        "SELECT _query, count(*) FROM docs_search WHERE _query IS NOT NULL GROUP BY 1",
    ] {
        assert_eq!(db.lines(sql, &[]), [""; 0]);
    }
    db.run(
        "CREATE VIEW outer_hits AS
         SELECT s.id, s._query FROM docs d FULL JOIN docs_search('hen') s ON s.id = d.id",
    );
    let hits = "SELECT id, _query FROM outer_hits ORDER BY 1";
    match db.try_run(hits) {
        Ok(()) => assert_eq!(db.lines(hits, &[]), ["NULL|NULL", "NULL|NULL", "2|hen"]),
        Err(error) => assert!(error.message.contains("LEFT JOIN"), "{error}"),
    }
}

#[test]
fn columns_compare_as_the_sources_do() {
    let db = db_with(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, body VARCHAR(9) COLLATE NOCASE, n DECIMAL(5, 2));
         INSERT INTO docs VALUES (1, 'Fox', 10), (2, '7', 7);
         SELECT inlay_create('docs_search', 'docs', 'body, n')",
    );
    let types = db.lines("SELECT name, type FROM pragma_table_info('docs_search')", &[]);
    assert_eq!(types, ["id|INTEGER", "body|VARCHAR(9)", "n|DECIMAL(5, 2)", "_score|REAL"]);
    for (condition, id) in [("body = 'FOX'", 1), ("body = 7", 2), ("n > '9'", 1)] {
        let search = format!("SELECT id FROM docs_search($1) WHERE {condition}");
        assert_eq!(db.integers(&search, params!["fox 7"]), [id]);
    }
}

#[test]
fn an_analysed_table_leads_only_if_the_search_is_not_narrowed_and_the_rows_are_sorted() {
    let db = tenants("INTEGER");
    db.run(
        "UPDATE docs SET tenant = id % 330; ANALYZE;
         SELECT inlay_ensure('docs_search', 'docs', 'body, tenant value')",
    );
    for (on, order, leader) in [
        ("id", "ORDER BY _score DESC", "by_tenant"),
        ("id", "", "VIRTUAL TABLE"),
        ("id, tenant", "ORDER BY _score DESC", "VIRTUAL TABLE"),
    ] {
        let query = format!(
            "SELECT id FROM docs JOIN docs_search('fox') USING ({on}) WHERE docs.tenant = 7 {order}"
        );
        let plan = db.lines(&format!("EXPLAIN QUERY PLAN {query}"), &[]);
        assert!(plan[0].contains(leader), "{query}: {plan:?}");
    }
}
