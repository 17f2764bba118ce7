//! The table function as the planner and the executor see it.

use inlay_tests::postgres::types::Type;
use inlay_tests::{Db, params};
use serde_json::Value as Json;

use crate::support::*;

/// 20,000 rows that all hold `fox`, with 50 different scores, in 10 tenants.
fn foxes() -> Db {
    db_with(&format!(
        "CREATE TABLE docs(id int PRIMARY KEY, body text, tenant int);
         INSERT INTO docs SELECT n, 'fox' || repeat(' hen', n % 50), n / 50 % 10 FROM generate_series(1, 20000) n;
         ANALYZE docs; {CREATE}"
    ))
}

/// Every node of the query's plan, once it has run.
pub fn nodes(db: &Db, query: &str) -> Vec<Json> {
    let mut nodes = vec![
        db.one(&format!("EXPLAIN (ANALYZE, FORMAT JSON) {query}"), &[]).json()[0]["Plan"].take(),
    ];
    let mut at = 0;
    while at < nodes.len() {
        nodes.extend(nodes[at]["Plans"].as_array().cloned().unwrap_or_default());
        at += 1;
    }
    nodes
}

pub fn scan(db: &Db, query: &str) -> Json {
    let is_ours = |node: &Json| node["Custom Plan Provider"] == "Inlay Search";
    nodes(db, query).into_iter().find(is_ours).unwrap_or_else(|| panic!("no scan in {query}"))
}

pub fn rows_pulled(db: &Db, query: &str) -> f64 {
    let scan = scan(db, query);
    scan["Actual Rows"].as_f64().unwrap() + scan["Rows Removed by Filter"].as_f64().unwrap_or(0.0)
}

/// Asserts that `query` gives the same when `hits` is a table of all the matches.
#[track_caller]
fn assert_as_if_stored(db: &Db, query: &str) {
    let with = |how| format!("WITH hits AS {how} (SELECT * FROM docs_search('fox')) {query}");
    assert_eq!(
        db.lines(&with("NOT MATERIALIZED"), &[]),
        db.lines(&with("MATERIALIZED"), &[]),
        "{query}"
    );
}

#[test]
fn the_first_query_of_a_connection_gets_the_scan() {
    let db = animals().connect();
    assert_eq!(scan(&db, "SELECT * FROM docs_search('fox')")["Index"], "docs_search");
}

#[test]
fn a_limit_stops_the_scan() {
    let db = foxes();
    for order in
        ["_score DESC", "_score DESC NULLS LAST", "_score DESC, id", "_score DESC, id NULLS FIRST"]
    {
        let query = format!("SELECT id, body FROM docs_search('fox') ORDER BY {order} LIMIT 10");
        assert_eq!(rows_pulled(&db, &query), 10.0, "{order}");
    }
    for options in ["'{}'", "'{}'::json", "'{}'::jsonb", "NULL"] {
        let query =
            format!("SELECT id FROM docs_search('fox', {options}) ORDER BY _score DESC LIMIT 10");
        assert_eq!(rows_pulled(&db, &query), 10.0, "{options}");
    }
}

#[test]
fn a_limit_stops_the_scan_under_a_join_and_a_filter() {
    let db = foxes();
    let query = "SELECT d.id FROM docs_search('fox') s JOIN docs d USING (id)
                 WHERE d.tenant = 3 ORDER BY _score DESC, id LIMIT 10";
    assert_eq!(db.integers(query, &[]), (0..10).map(|n| 150 + 500 * n).collect::<Vec<_>>());
    assert!(rows_pulled(&db, query) <= 100.0);
}

#[test]
fn text_keys_break_ties_only_in_a_collation_that_sorts_bytes() {
    let db = db_with(&format!(
        "CREATE TABLE docs(id varchar(9) PRIMARY KEY, body text);
         INSERT INTO docs SELECT unnest('{{b,B,a,A}}'::text[]), 'fox'; {CREATE}"
    ));
    let query = |collation| {
        format!(
            "SELECT id FROM docs_search('fox') ORDER BY _score DESC, id COLLATE \"{collation}\" LIMIT 3"
        )
    };
    assert_eq!(db.lines(&query("C"), &[]), ["A", "B", "a"]);
    assert_eq!(rows_pulled(&db, &query("C")), 3.0);
    assert_eq!(db.lines(&query("en-x-icu"), &[]), ["a", "A", "b"]);
}

#[test]
fn every_shape_of_query_keeps_its_meaning() {
    let db = foxes();
    for query in [
        "SELECT count(*) FROM hits",
        "SELECT id FROM hits ORDER BY _score, id LIMIT 5",
        "SELECT id FROM hits ORDER BY _score DESC, id DESC LIMIT 5",
        "SELECT id FROM hits ORDER BY id LIMIT 5 OFFSET 70",
        "SELECT id, length(body) FROM hits WHERE body LIKE '%hen hen' AND id % 7 = 0 ORDER BY _score DESC, id LIMIT 5",
        "SELECT to_json(hits)::text FROM hits ORDER BY _score DESC, id LIMIT 5",
        "SELECT _score, count(*) FROM hits GROUP BY 1 ORDER BY 1 DESC LIMIT 5",
        "SELECT id, rank() OVER (ORDER BY _score DESC) FROM hits ORDER BY 2, 1 LIMIT 5 OFFSET 398",
        "SELECT d.id, h.one FROM docs d LEFT JOIN (SELECT id, coalesce(length(body), 1) AS one FROM hits WHERE id > 2) h
             USING (id) ORDER BY 1 LIMIT 5",
        "SELECT id, _score FROM hits UNION ALL SELECT id, _score FROM hits ORDER BY 2 DESC, 1 LIMIT 5",
        "SELECT id FROM docs WHERE id IN (SELECT id FROM hits WHERE id < 4) ORDER BY 1",
        "SELECT id FROM hits WHERE false",
        "SELECT id, _score FROM hits WHERE id = 77",
        "SELECT id FROM hits WHERE id = 5000000000",
        "SELECT id FROM hits WHERE id = 7.0",
        "SELECT id FROM hits WHERE id = (SELECT NULL::int)",
        "SELECT n, (SELECT _score FROM hits WHERE id = n) FROM generate_series(-1, 2) n",
    ] {
        assert_as_if_stored(&db, query);
    }
}

#[test]
fn an_equal_key_scores_one_row() {
    let db = foxes();
    for query in [
        "SELECT _score FROM docs_search('fox') WHERE id = 77",
        "SELECT _score FROM docs_search('fox') s JOIN docs d USING (id) WHERE d.id = 77::bigint",
    ] {
        assert_eq!(rows_pulled(&db, query), 1.0);
    }
}

#[test]
fn conditions_on_value_fields_narrow_the_search_and_keep_their_meaning() {
    let columns = [
        ("bigint", "-1|0|9007199254740992|9007199254740993"),
        ("real", "-Infinity|-0|0|0.1|16777216|Infinity|NaN"),
        ("float8", "-Infinity|-0|0|0.1|9.1e15|1e300|Infinity|NaN"),
        ("numeric", "-Infinity|0|0.10|0.1|1e400|1e-400|Infinity|NaN"),
        (
            "date",
            "-infinity|0044-03-15 BC|0001-01-01 BC|0001-01-01|2024-02-03|9999-12-31|12000-01-01|infinity",
        ),
        (
            "timestamptz",
            "-infinity|0044-03-15 BC|2024-02-03|2024-02-03 00:00:00.5|9999-12-31 23:00|infinity",
        ),
        ("varchar", "|a|A|1|1.0|[\"a\"]|[]|2024-02-03|2024-02-03T00:00Z"),
        ("boolean", "true|false"),
        ("uuid", "00000000-0000-0000-0000-000000000001|ffffffff-0000-0000-0000-000000000000"),
    ];
    let db = db_with("");
    for (kind, values) in columns {
        db.run(&format!(
            "DROP TABLE IF EXISTS docs; CREATE TABLE docs(id serial PRIMARY KEY, v {kind});
             INSERT INTO docs(v) SELECT unnest(string_to_array('{values}', '|') || NULL::text)::{kind};
             SELECT inlay_create('docs_search', 'docs', 'v value')"
        ));
        let mut conditions = vec!["v IS NULL".to_owned(), "v IS NOT NULL".to_owned()];
        for value in values.split('|') {
            conditions.extend(
                ["=", "<", "<=", ">", ">=", "<>"].map(|operator| format!("v {operator} '{value}'")),
            );
            conditions
                .extend([format!("'{value}' < v"), format!("v IN ('{value}', NULL, '{value}')")]);
        }
        for condition in conditions {
            let ids = |from| {
                db.integers(&format!("SELECT id FROM {from} WHERE {condition} ORDER BY 1"), &[])
            };
            assert_eq!(ids("docs_search('*')"), ids("docs"), "{kind}: {condition}");
        }
    }

    let db = foxes();
    db.run("SELECT inlay_create('by_value', 'docs', 'body, tenant value, id value, (id = 7) AS lucky value')");
    for (condition, most) in [
        ("tenant = 3 AND id <= 160", 11.0),
        ("id IN (5, 6)", 2.0),
        ("lucky", 1.0),
        ("tenant IS NULL", 0.0),
    ] {
        assert_eq!(
            rows_pulled(&db, &format!("SELECT id FROM by_value('fox') WHERE {condition}")),
            most
        );
    }
}

#[test]
fn like_on_a_substring_field_narrows_the_search() {
    let db = db_with(
        "CREATE TABLE docs(id integer PRIMARY KEY, sku varchar(20));
         INSERT INTO docs SELECT n, 'XR-' || n FROM generate_series(1, 5000) n;
         SELECT inlay_create('docs_search', 'docs', 'sku substring')",
    );
    for (condition, most) in
        [("LIKE '%R-2040%'", 1.0), ("ILIKE 'xr-204_'", 11.0), ("LIKE 'XR#-20' ESCAPE '#'", 1.0)]
    {
        let search = format!("SELECT id FROM docs_search('*') WHERE sku {condition}");
        assert_eq!(rows_pulled(&db, &search), most, "{condition}");
    }
}

#[test]
fn arguments_may_come_from_anywhere() {
    let db = animals();
    let lateral = "SELECT q, id FROM unnest('{hen,owl,fox,NULL}'::text[]) q,
                   LATERAL (SELECT id FROM docs_search(q) ORDER BY _score DESC LIMIT 1) best";
    assert_eq!(db.lines(lateral, &[]), ["hen|2", "fox|3"]);
    let joined = "SELECT d.id, s.id FROM docs d, docs_search(d.body) s ORDER BY 1, 2";
    assert_eq!(db.lines(joined, &[]), ["1|1", "1|3", "2|2", "3|1", "3|3"]);
    for unplanned in [
        "SELECT id FROM docs_search((SELECT 'fox'))",
        "SELECT id FROM docs_search('fox' || left('', random()::int))",
        "SELECT id FROM docs_search('fox') WITH ORDINALITY",
        "SELECT (docs_search('fox')).id",
        "SELECT id FROM docs_search(query => 'fox', options => '{}')",
    ] {
        assert_eq!(db.integers(unplanned, &[]), [3, 1], "{unplanned}");
    }
}

#[test]
fn a_generic_plan_sees_each_write() {
    let db = animals();
    db.run("SET plan_cache_mode = force_generic_plan");
    db.run("PREPARE search AS SELECT id FROM docs_search($1) ORDER BY _score DESC, id LIMIT $2");
    for id in 4..14 {
        db.run(&format!("INSERT INTO docs VALUES ({id}, 'owl')"));
        assert_eq!(db.integers("EXECUTE search('owl', 100)", &[]), (4..=id).collect::<Vec<_>>());
    }
}

#[test]
fn a_cursor_keeps_its_snapshot_and_its_table() {
    let db = filled(100);
    let all = db.lines("SELECT * FROM docs_search('bak')", &[]);
    db.run("BEGIN; DECLARE hits SCROLL CURSOR FOR SELECT * FROM docs_search('bak')");
    let mut read = db.lines("FETCH 3 FROM hits", &[]);
    db.run("DELETE FROM docs; SELECT inlay_optimize('docs_search'); SAVEPOINT s");
    db.fails("TRUNCATE docs", &["being used"]);
    db.run("ROLLBACK TO s");
    read.extend(db.lines("FETCH ALL FROM hits", &[]));
    assert_eq!(read, all);
    assert_eq!(db.lines("FETCH FIRST FROM hits", &[]), all[..1]);
    db.run("COMMIT");
}

#[test]
fn a_search_that_fails_half_way_leaves_the_connection_sound() {
    let db = filled(100);
    db.run("BEGIN; DECLARE hits CURSOR FOR SELECT body, 1 / (id - id) FROM docs_search('bak'); SAVEPOINT s");
    db.fails("FETCH hits", &["division by zero"]);
    db.run("ROLLBACK TO s; CLOSE hits; COMMIT");
    db.fails("SELECT body, 1 / (id - id) FROM docs_search('bak')", &["division by zero"]);
    assert_sound(&db);
}

#[test]
fn a_search_can_drive_a_write_that_meets_another() {
    for write in [
        "UPDATE docs SET body = docs.body || ' owl' FROM docs_search('fox') s WHERE s.id = docs.id",
        "UPDATE docs SET body = body || ' owl' WHERE (SELECT count(*) FROM docs_search('fox') s WHERE s.id = docs.id) = 1",
    ] {
        let (db, other) = {
            let db = animals();
            let other = db.connect();
            (db, other)
        };
        let waiter = backend(&other);
        db.run("BEGIN; UPDATE docs SET body = 'fox cub' WHERE id = 3");
        std::thread::scope(|scope| {
            scope.spawn(move || other.run(write));
            wait_until_blocked(&db, waiter);
            db.run("COMMIT");
        });
        assert_eq!(found(&db, "owl"), [1, 3]);
    }
}

#[test]
fn a_search_runs_where_parallel_plans_are_preferred() {
    let db = foxes();
    db.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    assert_eq!(number(&db, "SELECT count(*) FROM docs JOIN docs_search('hen') USING (id)"), 19_600);
    assert_eq!(
        number(&db, "SELECT count(inlay_score('docs_search', 'hen', id)) FROM docs"),
        19_600
    );
}

#[test]
fn arguments_of_any_likely_type_resolve() {
    let db = animals();
    let score = db.one("SELECT _score FROM docs_search('hen')", &[]);
    for key in ["2", "2::bigint", "2::smallint", "'2'", "'2'::varchar"] {
        for options in
            ["", ", NULL", ", '{}'", ", '{}'::json", ", '{}'::jsonb", ", options => '{}'::varchar"]
        {
            let call = format!("SELECT inlay_score('docs_search', 'hen', {key}{options})");
            assert_eq!(db.one(&call, &[]), score, "{call}");
        }
    }
    let untyped = "SELECT inlay_score($1, $2, $3, $4)";
    assert_eq!(db.postgres().prepare(untyped).unwrap().params(), [Type::TEXT; 4]);
    assert_eq!(db.one(untyped, params!["docs_search", "hen", "2", "{}"]), score);
}

#[test]
fn errors_have_fitting_codes() {
    let db = animals();
    let code = |sql| db.fails(sql, &[]).code;
    assert_eq!(code("SELECT inlay_count('docs_serch', 'fox')"), "42704");
    assert_eq!(code("SELECT * FROM docs_search('fox', '{\"nope\": 1}')"), "22023");
    assert_eq!(code("SELECT inlay_create('other', 'dogs', 'body')"), "42P01");
    assert_eq!(code(CREATE), "42710");
    assert_eq!(code("SELECT inlay_count('docs_search', repeat('a ', 1000000))"), "54000");
    assert_eq!(code("SET TRANSACTION READ ONLY; SELECT inlay_optimize('docs_search')"), "25006");
    assert_eq!(
        code("ALTER TABLE docs DROP CONSTRAINT docs_pkey; SELECT * FROM docs_search('fox')"),
        "55000"
    );
}

#[test]
fn a_warm_search_reads_no_storage_table() {
    let db = filled(1000);
    db.run("INSERT INTO docs VALUES (0, 'bak')");
    let blocks_read = || {
        let scan = &db
            .one("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT id FROM docs_search('bak')", &[])
            .json()[0]["Plan"];
        scan["Shared Hit Blocks"].as_i64().unwrap() + scan["Shared Read Blocks"].as_i64().unwrap()
    };
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert!(blocks_read() > 0);
    assert_eq!(blocks_read(), 0);
    db.run("COMMIT; SET inlay.cache_size = 0");
    assert_sound(&db);
}
