//! The types that hold a vector, and who may find one.

use inlay_tests::Db;

use crate::support::*;

const NEAREST: &str = r#"SELECT id, _score FROM docs_search('', '{"vector": [1, 0, 0]}')"#;

/// `rows` spell (0.3, 0.4, 0), (4, 0, 3), and a vector of another length.
fn check_type(db: &Db, column: &str, field: &str, rows: [&str; 3]) -> Vec<String> {
    let [first, second, wrong] = rows;
    db.run(&format!(
        "DROP TABLE IF EXISTS docs CASCADE; CREATE TABLE docs (id int PRIMARY KEY, e {column});
         INSERT INTO docs VALUES (1, '{first}'), (3, NULL);
         SELECT inlay_create('docs_search', 'docs', '{field} vector(3)');
         INSERT INTO docs VALUES (2, '{second}'), (4, '{wrong}')"
    ));
    let failures = db.lines("SELECT key, error FROM inlay_failures('docs_search')", &[]);
    assert!(
        matches!(&failures[..], [only] if only.starts_with("4|") && only.contains("2 numbers")),
        "{column}: {failures:?}"
    );
    assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
    let hits = db.lines(NEAREST, &[]);
    db.run("SELECT inlay_drop('docs_search')");
    hits
}

#[test]
fn every_type_gives_the_same_scores() {
    let db = db_with("CREATE DOMAIN embedding AS real[]");
    let (json, array) =
        (["[0.3, 0.4, 0]", "[4, 0, 3]", "[1, 2]"], ["{0.3, 0.4, 0}", "[0:2]={4, 0, 3}", "{1, 2}"]);
    let expected = check_type(&db, "text", "e", json);
    assert!(
        expected.len() == 2 && expected[0] == "2|0.8" && expected[1].starts_with("1|0.600"),
        "{expected:?}"
    );
    let mut cases =
        vec![("json", "e", json), ("jsonb", "e", json), ("float8[]", "(e::real[]) AS v", array)];
    cases.extend(
        ["real[]", "embedding", "float8[]", "numeric[]"].map(|column| (column, "e", array)),
    );
    // Debian's PostgreSQL comes without pgvector, and conda-forge's is tested with it.
    let sparse = ["{1:0.3,2:0.4}/3", "{1:4,3:3}/3", "{1:1}/2"];
    cases.push(("text", "e", sparse));
    if number(&db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'") == 1 {
        db.run("CREATE EXTENSION vector");
        cases.extend([("vector", "e", json), ("halfvec", "e", json), ("sparsevec", "e", sparse)]);
    }
    for (column, field, rows) in cases {
        assert_eq!(check_type(&db, column, field, rows), expected, "{column}");
    }
}

#[test]
fn arrays_with_odd_elements_are_failures() {
    let db = db_with(
        "CREATE TABLE docs (id int PRIMARY KEY, e real[]);
         INSERT INTO docs VALUES (1, '{1, NULL, 0}'), (2, '{1, NaN, 0}'), (3, '{}'), (4, '{{1, 0, 0}}');
         SELECT inlay_create('docs_search', 'docs', 'e vector(3)')",
    );
    let failures = db.lines("SELECT error FROM inlay_failures('docs_search') ORDER BY key", &[]);
    assert_eq!(failures.len(), 3);
    for (failure, cause) in failures.iter().zip(["NULL", "NaN", "0 numbers"]) {
        assert!(failure.contains(cause), "{failure}");
    }
    assert_eq!(db.lines(NEAREST, &[]), ["4|1.0"]);
}

#[test]
fn hidden_rows_take_no_rank_and_lend_no_vector() {
    let db = db_with("");
    let (role, tenant) = new_role(&db);
    db.run(&format!(
        "CREATE TABLE docs (id int PRIMARY KEY, body text, e real[]);
         INSERT INTO docs VALUES (1, 'fox', '{{3, 4, 0}}'), (2, 'hen', '{{0, 1, 0}}'), (9, 'fox', '{{1, 0, 0}}');
         SELECT inlay_create('docs_search', 'docs', 'body, e vector(3)');
         GRANT SELECT ON docs TO {role}; ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
         CREATE POLICY low ON docs USING (id < 9)"
    ));
    assert_eq!(tenant.lines(NEAREST, &[]), ["1|0.6", "2|0.0"]);
    let ids = |query: &str, options: &str| {
        tenant.integers(&format!("SELECT id FROM docs_search('{query}', '{options}')"), &[])
    };
    assert_eq!(ids("hen", r#"{"vector": [1, 0, 0], "depth": 1, "fusion": {"vector": 2}}"#), [1, 2]);
    assert_eq!(ids("", r#"{"like": 9}"#), [0; 0]);
    db.run(&format!(
        "REVOKE SELECT ON docs FROM {role}; GRANT SELECT (id, body) ON docs TO {role}"
    ));
    tenant.fails(NEAREST, &["permission denied"]);
}
