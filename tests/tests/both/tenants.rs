//! The option `tenant`: each answer is that of an index over the tenant's rows alone.

use fastrand::Rng;
use inlay_tests::history::seeds;
use inlay_tests::oracle::{KeyPart, Oracle, Settings, Vocabulary};
use inlay_tests::{Db, on_both_hosts, params};
use serde_json::{Value as Json, json};

use crate::support::found_with;

const WORDS: Vocabulary = Vocabulary(300);
const COLUMNS: &str = "(id integer PRIMARY KEY, body text, org integer, state text, v text)";
const FIELDS: &str = "body, org value, state value, v vector(2)";
const CREATE: &str =
    r#"SELECT inlay_create('docs_search', 'docs', 'body, org value', '{"tenant": "org"}')"#;

/// Statements over a query and its options. `@` stands for an index, and `#` for a key.
const SEARCHES: [&str; 7] = [
    "SELECT id, body, _score FROM @($1, $2)",
    "SELECT id, _score FROM @($1, $2) ORDER BY _score DESC LIMIT 3",
    "SELECT _score FROM @($1, $2) WHERE id = #",
    "SELECT inlay_count('@', $1, $2), inlay_snippet('@', $1, $1, $2)",
    "SELECT inlay_score('@', $1, #, $2), inlay_explain('@', $1, #, $2)",
    "SELECT * FROM inlay_facets('@', $1, 'state', $2)",
    "SELECT inlay_bm25('@', $1, $1, $2), inlay_statistics('@', $1, $2)",
];
const COMPLETION: &str = "SELECT field, value, count, keys FROM inlay_complete('@', $1, $2)";

/// One tenant has most rows, one has few, and some rows have none.
fn write(db: &Db, rng: &mut Rng, rows: usize) {
    db.run("BEGIN");
    for _ in 0..rows {
        let id = rng.u32(..400);
        db.run(&format!("DELETE FROM docs WHERE id = {id}"));
        let org = rng.choice(["1", "1", "1", "1", "1", "1", "2", "2", "3", "NULL"]).unwrap();
        let (body, state) = (WORDS.text(rng, 8), WORDS.text(rng, 1));
        let (x, y) = (rng.i8(1..9), rng.i8(-9..9));
        if rng.u8(..8) > 0 {
            db.run(&format!(
                "INSERT INTO docs VALUES ({id}, '{body}', {org}, '{state}', '[{x}, {y}]')"
            ));
        }
    }
    db.run("COMMIT");
}

fn check(db: &Db, rng: &mut Rng, tenant: u8) {
    db.run(&format!("DELETE FROM own; INSERT INTO own SELECT * FROM docs WHERE org = {tenant}"));
    let settings = Settings::new(&[("body", 1.0)]);
    let (query, rows) = (WORDS.query(rng, &settings), db.rows("SELECT id, body FROM own", &[]));
    let key = rng.choice(&rows).filter(|_| rng.bool()).map_or(7, |row| row[0].integer());
    let (text, options) = (query.text(), serde_json::from_str::<Json>(&query.options()).unwrap());
    let within = |options: &Json| {
        let mut options = options.clone();
        options["tenant"] = tenant.into();
        options.to_string()
    };

    let mut oracle = Oracle::new(settings);
    for row in &rows {
        oracle.put(vec![KeyPart::Integer(row[0].integer())], &[Some(row[1].text())]);
    }
    let hits =
        db.rows("SELECT id, _score FROM docs_search($1, $2)", params![&*text, within(&options)]);
    let hits = hits.iter().map(|hit| (vec![KeyPart::Integer(hit[0].integer())], hit[1].real()));
    oracle.check(&query, &hits.collect::<Vec<_>>());

    let compare = |sql: &str, text: &str, options: &Json| {
        let sql = sql.replace('#', &key.to_string());
        assert_eq!(
            db.rows(&sql.replace('@', "docs_search"), params![text, within(options)]),
            db.rows(&sql.replace('@', "own_search"), params![text, options.to_string()]),
            "{sql} for {text:?} and {options} of tenant {tenant}"
        );
    };
    SEARCHES.iter().for_each(|sql| compare(sql, &text, &options));
    for (text, options) in [
        ("*", json!({})),
        ("", json!({"vector": [1, 2]})),
        ("", json!({"like": key})),
        (&text, json!({"vector": [3, -1], "depth": 5})),
        (&text, json!({"boost": {"field": "org", "half_life": 1}, "stale": false})),
    ] {
        SEARCHES[..6].iter().for_each(|sql| compare(sql, text, &options));
    }
    compare(SEARCHES[0], "*", &json!({"sort": "-state"}));
    for options in [json!({}), json!({"field": "body"}), json!({"query": text, "fuzzy": true})] {
        ["", "b", "bakk"].iter().for_each(|prefix| compare(COMPLETION, prefix, &options));
    }
}

on_both_hosts! {
    fn a_tenant_is_answered_as_if_alone(db: &Db) {
        db.run(&format!(
            r#"CREATE TABLE docs {COLUMNS}; CREATE TABLE own {COLUMNS};
               SELECT inlay_create('docs_search', 'docs', '{FIELDS}', '{{"tenant": "org"}}');
               SELECT inlay_create('own_search', 'own', '{FIELDS}')"#
        ));
        for seed in seeds(6) {
            let rng = &mut Rng::with_seed(seed);
            // Many rows are flushed, and a few stay in the queue.
            for rows in [100, 3] {
                write(db, rng, rows);
                let tenant = rng.u8(1..=4);
                check(db, rng, tenant);
            }
        }
    }

    fn a_tenant_is_one_exact_value(db: &Db) {
        db.run(&format!(
            "CREATE TABLE docs (id integer PRIMARY KEY, body text, org text);
             INSERT INTO docs VALUES (1, 'fox', '7'), (2, 'fox', '07'), (3, 'fox', '7.0'), (4, 'fox', 'A'),
                 (5, 'fox', ''), (6, 'fox', NULL), (7, 'fox', '2024-01-01'), (8, 'fox', '2024-01-01T00:00:00');
             {CREATE}"
        ));
        for (tenant, ids) in [
            ("7", &[1][..]), ("7.0", &[1]), (r#""7""#, &[1]), (r#""07""#, &[2]), (r#""7.0""#, &[3]),
            (r#""a""#, &[]), (r#""""#, &[5]), (r#""2024-01-01""#, &[7]),
        ] {
            assert_eq!(found_with(db, "fox", &format!(r#"{{"tenant": {tenant}}}"#)), ids, "{tenant}");
        }
        assert_eq!(found_with(db, "fox", r#"{"t\u0065nant": "A"}"#), [4]);
        let both = r#"SELECT inlay_count('docs_search', 'fox', '{"tenant": 7}'),
                             inlay_count('docs_search', 'fox', '{"tenant": 8}'), inlay_count('docs_search', 'fox')"#;
        assert_eq!(db.lines(both, &[]), ["1|0|8"]);
    }

    fn a_tenants_name_is_completed_only_when_its_field_is_named(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, org text); INSERT INTO docs VALUES (1, 'account', 'acme')");
        db.run(CREATE);
        let complete = |options: &str| db.lines("SELECT value FROM inlay_complete('docs_search', 'ac', $1)", params![options]);
        assert_eq!(complete(r#"{"tenant": "acme"}"#), ["account"]);
        assert_eq!(complete(r#"{"field": "org"}"#), ["acme"]);
    }

    fn the_tenant_moves_to_another_field_only_at_once(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, org integer, team integer)");
        db.run("INSERT INTO docs VALUES (1, 'fox', 1, 2), (2, 'fox', 2, 1)");
        db.run(CREATE);
        let ensure = |build: &str| {
            format!(r#"SELECT inlay_ensure('docs_search', 'docs', 'body, team value', '{{"tenant": "team", "build": "{build}"}}')"#)
        };
        db.fails(&ensure("later"), &["tenant", "another field"]);
        assert_eq!(found_with(db, "fox", r#"{"tenant": 1}"#), [1]);
        db.run(&ensure("now"));
        assert_eq!(found_with(db, "fox", r#"{"tenant": 1}"#), [2]);
    }

    fn a_tenant_that_is_not_clear_is_refused(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, org integer, doc text)");
        for (fields, options, named) in [
            ("body", r#"{"tenant": "org"}"#, "org value"),
            ("body, doc json value", r#"{"tenant": "doc.org"}"#, "expression"),
            ("body, org value", r#"{"tenant": "org", "defaults": {"tenant": 1}}"#, "one search"),
        ] {
            db.fails(&format!("SELECT inlay_create('docs_search', 'docs', '{fields}', '{options}')"), &["tenant", named]);
        }
        db.run("INSERT INTO docs VALUES (1, 'fox', 7, NULL); SELECT inlay_create('docs_search', 'docs', 'body, org value')");
        let search = |tenant: &str| format!(r#"SELECT * FROM docs_search('fox', '{{"tenant": {tenant}}}')"#);
        db.fails(&search("7"), &["tenant", "inlay_ensure"]);
        db.fails(r#"SELECT * FROM inlay_complete('*', '', '{"tenant": 7}')"#, &["tenant", "inlay_ensure"]);
        let ensure = CREATE.replace("create", "ensure");
        assert_eq!([db.integers(&ensure, &[]), db.integers(&ensure, &[])], [[1], [0]]);
        assert_eq!(db.one("SELECT options FROM inlay_status('docs_search')", &[]).json()["tenant"], "org");
        assert_eq!(found_with(db, "fox", r#"{"tenant": "7"}"#), [1]);
        for tenant in ["null", "[7]", "{}", "true", "7.5", "1e17", &format!("\"{}\"", "x".repeat(257))] {
            db.fails(&search(tenant), &["option \"tenant\""]);
        }
    }
}
