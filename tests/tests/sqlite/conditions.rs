//! `WHERE` on value fields runs inside the index, and keeps SQLite's meaning.

use inlay_tests::Db;

use crate::support::*;

const VALUES: &str = "NULL; 0; -0.0; 1; 1.0; 1.5; -7; 10; 0.1; 9e999; -9e999; 4611686018427387904; \
    4611686018427387904.0; 9007199254740993; ''; '1'; '01'; ' 1'; '999'; '#'; 'a'; 'A'; 'a '; 'é'; \
    'z'; '😀'; 'ｚ'; 'a' || char(0); x''; x'61'; x'ff'; '[1, \"a\"]'; '[]'; '2024-01-05'; \
    '2024-01-05 10:00:00'; '2024-01-05T23:00:00-05:00'; '2024-03-01'; '2024-02'; '2024-99-99'; \
    printf('%.500c', 'm'); printf('%.500cn', 'm')";

#[test]
fn a_condition_means_what_it_means_on_the_table() {
    agrees_with_the_table(VALUES.split(';'));
    // An array keeps every condition out of its segment.
    agrees_with_the_table(VALUES.split(';').filter(|value| !value.contains('[')));
}

fn agrees_with_the_table<'a>(values: impl Iterator<Item = &'a str>) {
    let rows = values.map(|value| format!("({value})")).collect::<Vec<_>>().join(", ");
    for (column, field, encoding) in [
        ("v INTEGER", "v", "UTF-8"),
        ("v REAL", "v", "UTF-8"),
        ("v DATETIME", "v", "UTF-8"),
        ("v TEXT", "v", "UTF-8"),
        ("v TEXT", "v", "UTF-16le"),
        ("v TEXT COLLATE NOCASE", "v", "UTF-8"),
        ("v", "v", "UTF-8"),
        ("v", "(+v) AS v", "UTF-8"),
    ] {
        let db = Db::open_sqlite(":memory:");
        db.run(&format!(
            "PRAGMA encoding = '{encoding}';
             CREATE TABLE docs(id INTEGER PRIMARY KEY, {column}); INSERT INTO docs(v) VALUES {rows};
             CREATE TABLE other(n NUMERIC, t TEXT, u);
             INSERT INTO other SELECT column1, column1, column1 FROM (VALUES {rows});
             SELECT inlay_create('docs_search', 'docs', '{field} value')"
        ));
        let mut conditions = vec!["v IS NULL".to_owned(), "v IN (SELECT n FROM other)".to_owned()];
        for operand in ["n", "t", "u", "+u", "t COLLATE RTRIM", "t COLLATE BINARY"] {
            conditions
                .extend(["=", "<", "<=", ">", ">="].map(|sign| format!("v {sign} {operand}")));
            conditions.push(format!("v IN ({operand}, 10, NULL)"));
            conditions.push(format!("v IN ({operand}, 'z') AND v BETWEEN 0 AND 'z'"));
        }
        for condition in conditions {
            let pairs = |from: &str| {
                let select = format!("SELECT quote(u), quote(v) FROM other CROSS JOIN {from}");
                db.lines(&format!("{select} WHERE {condition} ORDER BY other.rowid, id"), &[])
            };
            let (searched, scanned) = (pairs("docs_search('*')"), pairs("docs NOT INDEXED"));
            let missed: Vec<_> = scanned.iter().filter(|pair| !searched.contains(pair)).collect();
            assert!(searched == scanned, "{column}, {field}: {condition} missed {missed:?}");
        }
    }
}

#[test]
fn a_rare_value_is_found_without_reading_the_other_rows() {
    let db = db_with(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT, tag TEXT, price REAL);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
         INSERT INTO docs SELECT i, 'fox fox', 'common', i FROM n;
         INSERT INTO docs VALUES (9000, 'fox hen cow', 'rare', NULL), (9001, 'fox hen', 'odd', -1);
         SELECT inlay_create('docs_search', 'docs', 'body, tag value, price value')",
    );
    for (condition, ids) in [
        ("tag = 'rare'", vec![9000]),
        ("tag IN ('rare', 'odd')", vec![9001, 9000]),
        ("tag > 'p'", vec![9000]),
        ("price IS NULL", vec![9000]),
        ("price > 4998 AND price < 5000", vec![4999]),
    ] {
        let search =
            format!("SELECT id FROM docs_search('fox') WHERE {condition} ORDER BY _score DESC");
        let steps = db.sqlite_steps(|| assert_eq!(db.integers(&search, &[]), ids));
        assert!(steps < 5000, "{condition}");
    }
}

#[test]
fn a_pattern_means_what_it_means_on_the_table() {
    let values = VALUES.split(';').chain(["'ab' || char(0) || 'c'", "1e20", "'a' || char(65535)"]);
    let rows = values.map(|value| format!("({value})")).collect::<Vec<_>>().join(", ");
    for setting in ["", "PRAGMA encoding = 'UTF-16le'", "PRAGMA case_sensitive_like = ON"] {
        let db = Db::open_sqlite(":memory:");
        db.run(&format!(
            "{setting}; CREATE TABLE docs(id INTEGER PRIMARY KEY, v); INSERT INTO docs(v) VALUES {rows};
             SELECT inlay_create('docs_search', 'docs', 'v substring');
             CREATE TABLE patterns AS SELECT v AS p FROM docs UNION ALL SELECT '%' || v FROM docs
             UNION ALL SELECT upper(v) || '%' FROM docs UNION ALL SELECT 'a' || char(65533)"
        ));
        for operator in ["LIKE", "GLOB"] {
            let pairs = |from: &str| {
                let select = format!("SELECT patterns.rowid, id FROM patterns CROSS JOIN {from}");
                db.lines(&format!("{select} WHERE v {operator} p ORDER BY 1, 2"), &[])
            };
            assert_eq!(pairs("docs_search('*')"), pairs("docs"), "{setting}: {operator}");
        }
    }
}

#[test]
fn a_rare_substring_is_found_without_reading_the_other_rows_unless_like_is_replaced() {
    let db = db_with(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, sku TEXT);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
         INSERT INTO docs SELECT i, 'XR-' || i FROM n;
         SELECT inlay_create('docs_search', 'docs', 'sku substring')",
    );
    let search = |condition| format!("SELECT id FROM docs_search('*') WHERE sku {condition}");
    for condition in ["LIKE '%r-2040%'", "GLOB '*2040'"] {
        let steps = db.sqlite_steps(|| assert_eq!(db.integers(&search(condition), &[]), [2040]));
        assert!(steps < 5000, "{condition}");
    }
    let flags = inlay_tests::rusqlite::functions::FunctionFlags::SQLITE_UTF8;
    db.sqlite().create_scalar_function("like", 2, flags, |_| Ok(true)).unwrap();
    assert_eq!(db.integers(&search("LIKE '%r-2040%'"), &[]).len(), 5000);
}
