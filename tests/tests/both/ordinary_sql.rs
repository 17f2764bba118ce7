//! `ORDER BY` a value column, and joins to the source table: each means what it means for a table.

use fastrand::Rng;
use inlay_tests::history::seeds;
use inlay_tests::{Db, on_both_hosts};

use crate::support::numbers;

/// Asserts that `query` gives the same when `hits` is a table of all the matches.
#[track_caller]
fn assert_as_if_stored(db: &Db, query: &str) {
    let with = |how| format!("WITH hits AS {how} (SELECT * FROM docs_search('fox')) {query}");
    let stored = db.lines(&with("MATERIALIZED"), &[]);
    assert_eq!(db.lines(&with("NOT MATERIALIZED"), &[]), stored, "{query}");
}

fn sorts_by_itself(db: &Db, query: &str) -> bool {
    let plan = db.lines(&format!("{} {query}", db.pick("EXPLAIN QUERY PLAN", "EXPLAIN")), &[]);
    plan.iter().any(|line| line.contains("TEMP B-TREE") || line.contains("Sort Key"))
}

fn write(db: &Db, rng: &mut Rng, rows: usize, values: &[&str]) {
    db.run("BEGIN");
    for _ in 0..rows {
        let (id, value) = (rng.u32(..150), rng.choice(values).unwrap());
        let body = rng.choice(["fox", "fox fox", "red fox", "hen"]).unwrap();
        db.run(&format!(
            "DELETE FROM docs WHERE id = {id};
             INSERT INTO docs VALUES ({id}, '{body}', {value}, {}, {})",
            rng.u8(..4),
            rng.u8(..30)
        ));
    }
    db.run("COMMIT");
}

on_both_hosts! {
    fn order_by_a_value_column_is_the_hosts_order(db: &Db) {
        let on_sqlite: &[(&str, &[&str])] = &[
            ("integer", &["1", "2", "-3", "9007199254740993", "9007199254740992"]),
            ("integer", &["1", "2", "NULL"]),
            ("integer", &["1", "2.5", "NULL", "'a'", "'B'", "'2024-01-01'", "'[1]'", "'[3, 0]'", "x'00'", "''"]),
            ("real", &["0.1", "-0.0", "0", "1e999", "-1e999", "NULL"]),
        ];
        let on_postgres: &[(&str, &[&str])] = &[
            ("bigint", &["1", "2", "-3", "9007199254740993", "9007199254740992"]),
            ("int", &["1", "2", "NULL"]),
            ("float8", &["0.1", "'-0'", "0", "'Infinity'", "'-Infinity'", "'NaN'", "NULL"]),
            ("real", &["0.1", "16777216", "-1", "NULL"]),
            ("numeric", &["0.1", "0.10", "0.10000000000000000000001", "1e400", "1e401", "1e-400", "0", "'NaN'", "'Infinity'", "NULL"]),
            ("date", &["'2024-02-03'", "'1999-12-31'", "NULL"]),
            ("date", &["'2024-02-03'", "'infinity'", "'-infinity'", "'0044-03-15 BC'", "'0044-01-01 BC'", "'0001-01-01 BC'", "'12000-01-01'", "NULL"]),
            ("timestamptz", &["'2024-02-03Z'", "'2024-02-03 00:00:00.5Z'", "'2024-02-03 00:00:00.000001Z'", "'2024-02-03 01:00+02'", "NULL"]),
            ("timestamptz", &["'2024-02-03Z'", "'2024-02-03 00:00:00.5Z'", "'2024-02-03 00:00:00.25Z'", "'infinity'", "'0044-03-15 00:00Z BC'", "'0044-03-15 00:00:00.5Z BC'"]),
            ("timestamp", &["'2024-02-03'", "'2024-02-03 00:00:00.5'", "'-infinity'", "'0044-03-15 BC'", "'0044-03-15 00:00:00.5 BC'", "NULL"]),
        ];
        let rng = &mut Rng::with_seed(1);
        for (kind, values) in db.pick(on_sqlite, on_postgres) {
            db.run(&format!(
                "CREATE TABLE docs (id integer PRIMARY KEY, body text, v {kind}, org integer, other integer);
                 SELECT inlay_create('docs_search', 'docs', 'body, v value, org value')"
            ));
            // Many rows are flushed, and a few stay in the queue.
            for rows in [100, 5] {
                write(db, rng, rows, values);
                for order in ["v", "v DESC", "v NULLS FIRST", "v NULLS LAST", "v DESC NULLS FIRST", "v DESC NULLS LAST"] {
                    for rest in ["id", "id LIMIT 7 OFFSET 2", "id DESC LIMIT 9", "_score DESC, id LIMIT 9"] {
                        assert_as_if_stored(db, &format!("SELECT id FROM hits /* {kind} */ ORDER BY {order}, {rest}"));
                    }
                }
            }
            db.run("SELECT inlay_drop('docs_search'); DROP TABLE docs");
        }
    }

    fn order_by_a_value_column_needs_no_sort(db: &Db) {
        db.run(&format!(
            "CREATE TABLE docs (id integer PRIMARY KEY, body text, v integer);
             INSERT INTO docs SELECT n, 'fox', nullif(n % 100, 50) FROM {};
             SELECT inlay_create('docs_search', 'docs', 'body, v value')",
            numbers(1, 2000)
        ));
        for (order, best) in [("v", db.pick([50, 150], [100, 200])), ("v DESC", db.pick([99, 199], [50, 150]))] {
            let query = format!("SELECT id FROM docs_search('fox') ORDER BY {order}, id LIMIT 2");
            assert_eq!(db.integers(&query, &[]), best);
            assert!(!sorts_by_itself(db, &query), "{query}");
        }
        assert!(sorts_by_itself(db, "SELECT id FROM docs_search('fox') ORDER BY body LIMIT 2"));
    }

    fn two_orders_for_one_search_are_refused(db: &Db) {
        db.run(
            r#"CREATE TABLE docs (id integer PRIMARY KEY, body text, v integer);
               INSERT INTO docs VALUES (1, 'red fox', 1), (2, 'fox', 2);
               SELECT inlay_create('docs_search', 'docs', 'body, v value', '{"defaults": {"sort": "v"}}')"#,
        );
        db.fails(
            r#"SELECT id FROM docs_search('fox', '{"sort": "-v"}') ORDER BY _score DESC LIMIT 5"#,
            &["\"sort\"", "ORDER BY _score"],
        );
        assert_eq!(db.integers("SELECT id FROM docs_search('fox')", &[]), [1, 2]);
        for options in ["{}", r#"{"sort": null}"#] {
            let query = format!("SELECT id FROM docs_search('fox', '{options}') ORDER BY _score DESC");
            assert_eq!(db.integers(&query, &[]), [2, 1]);
        }
    }

    fn a_join_to_the_source_keeps_its_meaning(db: &Db) {
        db.run(
            "CREATE TABLE docs (id integer PRIMARY KEY, body text, v integer, org integer, other integer);
             CREATE INDEX by_other ON docs (other);
             SELECT inlay_create('docs_search', 'docs', 'body, v value, org value')",
        );
        let conditions = [
            "d.org = 1", "d.org IN (0, 2)", "d.org <> 1", "d.v IS NULL", "d.v > 1", "d.other = 7", "d.other < 3",
            "(d.org = 1 OR d.v = 2)", "d.org = (SELECT min(org) FROM docs)", "h.org = 2", "d.org = h.v", "d.id = 7",
            "d.id < 40", "d.org IS NULL", "d.org = NULL",
        ];
        let joins = [
            "hits h JOIN docs d ON d.id = h.id WHERE @",
            "docs d JOIN hits h ON d.id = h.id AND @",
            "hits h LEFT JOIN docs d ON d.id = h.id AND @",
            "hits h LEFT JOIN docs d ON d.id = h.id WHERE @",
            "docs d LEFT JOIN hits h ON d.id = h.id WHERE @",
            "docs d LEFT JOIN hits h ON d.id = h.id AND @",
            "hits h JOIN docs d ON d.other = h.id WHERE @",
            "hits h JOIN docs e ON e.id = h.id JOIN docs d ON d.id = e.other WHERE @",
            "docs e LEFT JOIN (hits h JOIN docs d ON d.id = h.id AND @) ON d.id = e.other",
        ];
        for seed in seeds(3) {
            let rng = &mut Rng::with_seed(seed);
            write(db, rng, 100, &["1", "2", "3", "NULL"]);
            write(db, rng, 3, &["1"]);
            db.run("ANALYZE docs");
            for _ in 0..60 {
                let condition = Vec::from_iter((0..rng.u8(1..3)).map(|_| rng.choice(conditions).unwrap())).join(" AND ");
                let from = rng.choice(joins).unwrap().replace('@', &condition);
                let order = rng.choice(["_score DESC", "d.v DESC", "h.v", "1"]).unwrap();
                let limit = rng.choice(["", "LIMIT 5"]).unwrap();
                assert_as_if_stored(db, &format!("SELECT h.id, d.id, _score FROM {from} ORDER BY {order}, 1, 2 {limit}"));
                let within = |test| format!("FROM docs d WHERE d.id = h.id AND {test}");
                let quantifier = rng.choice(["EXISTS", "NOT EXISTS"]).unwrap();
                assert_as_if_stored(db, &format!("SELECT id FROM hits h WHERE {quantifier} (SELECT 1 {}) ORDER BY 1", within(&condition)));
            }
        }
    }
}
