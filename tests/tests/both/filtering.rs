//! The options `filter` and `sort`, the query `*`, facets, and `WHERE` on value fields.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

/// A table `docs` whose row `n` holds the `n`th of `values` in `v`, and `fox` in `body`.
fn column(db: &Db, declared: &str, values: &[&str]) {
    let rows = (1..).zip(values).map(|(id, value)| format!("({id}, 'fox', {value})"));
    db.run(&format!(
        "CREATE TABLE docs (id integer PRIMARY KEY, body text, v {declared});
         INSERT INTO docs VALUES {};
         SELECT inlay_create('docs_search', 'docs', 'body, v value')",
        rows.collect::<Vec<_>>().join(", ")
    ));
}

/// Each filter on `v` keeps its ids.
#[track_caller]
fn assert_filters(db: &Db, cases: &[(&str, &[i64])]) {
    for (filter, ids) in cases {
        for query in ["*", "fox"] {
            assert_eq!(
                found_with(db, query, &format!(r#"{{"filter": {{"v": {filter}}}}}"#)),
                *ids,
                "{filter}"
            );
        }
    }
}

#[track_caller]
fn sorted(db: &Db, by: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search('fox', $1)", params![format!(r#"{{"sort": "{by}"}}"#)])
}

#[track_caller]
fn facets(db: &Db, query: &str, options: &str) -> Vec<String> {
    db.lines(
        "SELECT value, count FROM inlay_facets('docs_search', $1, 'v', $2)",
        params![query, options],
    )
}

/// `WHERE` keeps of a search the rows that it keeps of the table.
#[track_caller]
fn assert_where_agrees(db: &Db, values: &[&str]) {
    let mut conditions = vec!["v IS NULL".to_owned(), "v IS NOT NULL".to_owned()];
    for (value, other) in values.iter().zip(values.iter().cycle().skip(2)) {
        conditions
            .extend(["=", "<>", "<", "<=", ">", ">="].map(|sign| format!("v {sign} {value}")));
        conditions.push(format!("{value} > v"));
        conditions.push(format!("v IN ({value}, {other})"));
        conditions.push(format!("v BETWEEN {value} AND {other}"));
    }
    for condition in conditions {
        let ids = |from| {
            db.integers(&format!("SELECT id FROM {from} WHERE {condition} ORDER BY id"), &[])
        };
        assert_eq!(ids("docs_search('fox')"), ids("docs"), "{condition}");
    }
}

on_both_hosts! {
    fn integers_compare_exactly(db: &Db) {
        let values = ["9007199254740993", "9007199254740992", "-5", "0", "NULL", "9223372036854775807", "-9223372036854775807", "10", "9"];
        column(db, "bigint", &values);
        assert_filters(db, &[
            ("9007199254740993", &[1]),
            (r#""9007199254740993""#, &[1]),
            (r#"{"$gt": 9007199254740992}"#, &[1, 6]),
            (r#"{"$lt": 0}"#, &[3, 7]),
            (r#"{"$gte": -5, "$lt": 9.5}"#, &[3, 4, 9]),
            (r#"{"$gte": "9", "$lte": "10"}"#, &[8, 9]),
            (r#"{"$gt": 9223372036854775807}"#, &[]),
            (r#"{"$gt": 10, "$lt": 9}"#, &[]),
            ("[10.0, -0.0, null]", &[4, 5, 8]),
            ("null", &[5]),
            ("[]", &[]),
            (r#"{"$ne": null, "$nin": [0, 9, 10], "$lte": 10}"#, &[3, 7]),
        ]);
        assert_eq!(sorted(db, "v"), [7, 3, 4, 9, 8, 2, 1, 6, 5]);
        assert_eq!(sorted(db, "-v"), [6, 1, 2, 8, 9, 4, 3, 7, 5]);
        assert_where_agrees(db, &values);
    }

    fn decimals_compare_as_numbers(db: &Db) {
        let values = ["0.1", "19.90", "-0.25", "2", "19.9", "1e-7", "NULL"];
        for declared in ["numeric", "double precision", "real"] {
            column(db, declared, &values);
            assert_filters(db, &[("0.1", &[1]), ("19.9", &[2, 5]), (r#"{"$gt": 0, "$lte": 0.1}"#, &[1, 6]), (r#"{"$lt": -0.2}"#, &[3])]);
            assert_eq!(sorted(db, "-v"), [2, 5, 4, 1, 6, 3, 7]);
            assert_eq!(facets(db, "*", ""), ["19.9|2", "-0.25|1", "0.0000001|1", "0.1|1", "2|1"]);
            assert_where_agrees(db, &values);
            db.run("SELECT inlay_drop('docs_search'); DROP TABLE docs");
        }
    }

    fn timestamps_compare_as_instants(db: &Db) {
        let values = ["'2024-03-01T00:30:00+01:00'", "'2024-02-29 23:45:00Z'", "'2024-03-01T00:00:00.000001Z'", "'1969-07-20T20:17:00Z'", "NULL", "'2024-02-29T19:00:00-05:00'"];
        column(db, db.pick("text", "timestamptz"), &values);
        assert_filters(db, &[
            (r#""2024-02-29T23:30:00Z""#, &[1]),
            (r#""2024-03-01""#, &[6]),
            (r#"{"$gt": "2024-03-01"}"#, &[3]),
            (r#"{"$gte": "2024-02", "$lt": "2024-03"}"#, &[1, 2]),
            (r#"{"$lt": "1970"}"#, &[4]),
            (r#"{"$lte": "2024-03-01 01:40:00+02"}"#, &[1, 4]),
        ]);
        assert_eq!(sorted(db, "v"), [4, 1, 2, 6, 3, 5]);
        assert_where_agrees(db, &values);
    }

    fn booleans_are_one_and_zero(db: &Db) {
        let values = ["true", "false", "NULL", "true"];
        column(db, "boolean", &values);
        assert_filters(db, &[("true", &[1, 4]), ("0", &[2]), ("[false, null]", &[2, 3]), (r#"{"$ne": true}"#, &[2, 3])]);
        assert_eq!(facets(db, "fox", ""), ["1|2", "0|1"]);
        assert_eq!(sorted(db, "-v"), [1, 4, 2, 3]);
        assert_where_agrees(db, &values);
    }

    fn a_boolean_from_a_form_is_text(db: &Db) {
        column(db, "boolean", &["true", "false"]);
        assert_filters(db, &[("\"true\"", &[1]), ("\"false\"", &[2])]);
    }

    fn text_compares_by_bytes(db: &Db) {
        let values = ["'Peru'", "'peru'", "'Perú'", "''", "'it''s \"x\"'", "NULL", "'2024-01-05'", "'[1]'", "'10'"];
        column(db, "text", &values);
        assert_filters(db, &[(r#""Peru""#, &[1]), (r#""""#, &[4]), (r#""it's \"x\"""#, &[5]), (r#"{"$gt": "Peru", "$lt": "p"}"#, &[3, 5])]);
        assert_where_agrees(db, &values);
        db.run("DELETE FROM docs WHERE id = 8; SELECT inlay_optimize('docs_search')");
        assert_where_agrees(db, &values);
    }

    fn numbers_held_as_text_meet_numeric_filters(db: &Db) {
        column(db, "text", &["'1266'", "'999'", "'7.50'", "'-3'", "''", "'0042'", "'12b'", "'true'", "'999.0'"]);
        assert_filters(db, &[
            (r#"{"$gte": 1000}"#, &[1]),
            (r#"{"$lt": 1000}"#, &[2, 3, 4, 9]),
            ("[7.5, 999, 42]", &[2, 3, 9]),
            (r#"["0042", "999"]"#, &[2, 6]),
            ("true", &[8]),
            (r#"{"$gte": "7", "$lt": "a"}"#, &[2, 3, 9]),
        ]);
    }

    fn each_element_of_an_array_is_a_value(db: &Db) {
        column(db, db.pick("text", "jsonb"), &[r#"'["a", "b", "a"]'"#, "'[1, 9]'", "'[]'", "NULL", r#"' [5, "b", null, [true]]'"#]);
        assert_filters(db, &[
            (r#""b""#, &[1, 5]),
            ("null", &[4]),
            ("1", &[2, 5]),
            (r#"{"$gt": 1, "$lt": 9}"#, &[5]),
            (r#"{"$ne": "b"}"#, &[2, 3, 4]),
        ]);
        assert_eq!(found_with(db, "*", r#"{"filter": {"$and": [{"v": "a"}, {"v": "b"}]}}"#), [1]);
        assert_eq!(facets(db, "*", ""), ["1|2", "b|2", "5|1", "9|1", "a|1"]);
        assert_eq!(sorted(db, "v"), [2, 5, 1, 3, 4]);
        assert_eq!(sorted(db, "-v"), [1, 5, 2, 3, 4]);
    }

    fn filters_combine_and_change_no_score(db: &Db) {
        column(db, "integer", &["1", "2", "3", "NULL"]);
        db.run("UPDATE docs SET body = 'fox fox hen' WHERE id = 2");
        for (filter, ids) in [
            (r#"{"$or": [{"v": 1}, {"v": {"$gt": 2}}]}"#, &[1, 3][..]),
            (r#"{"$not": {"v": [1, 3]}}"#, &[2, 4]),
            (r#"{"v": {"$lt": 3}, "$not": {"v": 1}}"#, &[2]),
            (r#"{"$or": []}"#, &[]),
            (r#"{"$and": []}"#, &[1, 2, 3, 4]),
            ("{}", &[1, 2, 3, 4]),
        ] {
            let options = format!(r#"{{"filter": {filter}}}"#);
            let mut right = ranked(db, "fox");
            right.retain(|hit| ids.contains(&hit[0].integer()));
            assert_eq!(db.rows("SELECT id, _score FROM docs_search('fox', $1) ORDER BY _score DESC", params![&options]), right);
            assert_eq!(db.one("SELECT inlay_count('docs_search', 'fox', $1)", params![&options]).integer(), ids.len() as i64);
        }
        assert_eq!(db.lines(r#"SELECT id, _score FROM docs_search('* -hen', '{"filter": {"v": [3, 2, 1]}}')"#, &[]), ["1|0.0", "3|0.0"]);
        assert_eq!(found_with(db, "", r#"{"filter": {"v": 1}}"#), [0; 0]);
    }

    fn a_filter_finds_the_one_row_that_ranks_last(db: &Db) {
        db.run(&format!(
            "CREATE TABLE docs (id integer PRIMARY KEY, body text, v integer);
             INSERT INTO docs SELECT n, 'fox fox', 0 FROM {}; INSERT INTO docs VALUES (30000, 'fox hen cow pig', 1);
             SELECT inlay_create('docs_search', 'docs', 'body, v value')",
            numbers(1, 20_000)
        ));
        for from in [r#"docs_search('fox', '{"filter": {"v": 1}}')"#, "docs_search('fox') WHERE v = 1", "docs_search('fox') WHERE v > 0"] {
            assert_eq!(db.integers(&format!("SELECT id FROM {from} ORDER BY _score DESC LIMIT 10"), &[]), [30_000]);
        }
    }

    fn a_sorted_search_reads_in_pages_and_yields_to_order_by(db: &Db) {
        column(db, "integer", &["NULL"]);
        db.run(&format!("INSERT INTO docs SELECT n, 'fox hen', n % 7 FROM {}", numbers(2, 300)));
        let search = r#"docs_search('fox', '{"sort": "-v"}')"#;
        let page = |number| db.integers(&format!("SELECT id FROM {search} LIMIT 25 OFFSET {}", 25 * number), &[]);
        let right = db.integers("SELECT id FROM docs ORDER BY v DESC NULLS LAST, id", &[]);
        assert_eq!((0..13).flat_map(page).collect::<Vec<_>>(), right);
        assert_eq!(db.integers(&format!("SELECT id FROM {search} WHERE v < 6 LIMIT 2"), &[]), [5, 12]);
        assert_eq!(db.integers(&format!("SELECT id FROM {search} ORDER BY v NULLS LAST, id LIMIT 1"), &[]), [7]);
    }

    fn facets_count_all_matches(db: &Db) {
        column(db, "integer", &["NULL"]);
        db.run(&format!("INSERT INTO docs SELECT n, CASE WHEN n > 113 THEN 'hen' ELSE 'fox' END, n % 12 FROM {}", numbers(2, 200)));
        let foxes = facets(db, "fox", "");
        assert_eq!((foxes.len(), &foxes[0][..], &foxes[3][..], &foxes[4][..], &foxes[9][..]), (10, "2|10", "5|10", "0|9", "9|9"));
        assert_eq!(facets(db, "fox", r#"{"limit": 2, "filter": {"v": {"$gt": 8}}}"#), ["9|9", "10|9"]);
        assert_eq!(facets(db, "fox hen", r#"{"match": "all"}"#), [""; 0]);
        assert_eq!(facets(db, "*", r#"{"limit": 0}"#), [""; 0]);
    }

    fn bad_filters_are_named(db: &Db) {
        column(db, "integer", &["1"]);
        for (options, parts) in [
            (r#"{"filter": {"body": "fox"}}"#, &["body", "value"][..]),
            (r#"{"filter": {"v": {"$gtee": 1}}}"#, &["$gtee", "$gte"]),
            (r#"{"filter": {"$nott": {}}}"#, &["$nott", "$not"]),
            (r#"{"filter": {"v": {"$gt": null}}}"#, &["$gt", "a number or a string"]),
            (r#"{"filter": {"v": [[1]]}}"#, &["a list of values"]),
            (r#"{"filter": {"$or": {"v": 1}}}"#, &["$or", "list"]),
            (r#"{"filter": "v = 1"}"#, &["filter", "object"]),
            (r#"{"sort": "-w"}"#, &["\"w\""]),
        ] {
            db.fails(&format!("SELECT id FROM docs_search('fox', '{options}')"), parts);
        }
        let deep = format!(r#"{{"filter": {}{{}}{}}}"#, r#"{"$not": "#.repeat(10_000), "}".repeat(10_000));
        db.fails(&format!("SELECT id FROM docs_search('fox', '{deep}')"), &["128 levels"]);
        db.fails("SELECT * FROM inlay_facets('docs_search', 'fox', 'body')", &["body", "value"]);
    }
}
