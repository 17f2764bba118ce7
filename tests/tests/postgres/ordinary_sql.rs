//! The statements that an ORM writes: a join to the source table, and `inlay_score` on the table itself.

use fastrand::Rng;
use inlay_tests::Db;
use inlay_tests::history::seeds;

use crate::plans::{nodes, rows_pulled, scan};
use crate::support::*;

const SCORE: &str = "inlay_score('docs_search', 'fox', id)";

/// 20,000 rows, of which nine in ten hold `fox`, in 100 tenants. `owner` is in no field.
fn desk() -> Db {
    db_with(
        "CREATE TABLE docs(id int PRIMARY KEY, body text, tenant int, owner int, due date);
         INSERT INTO docs SELECT n, CASE WHEN n % 10 > 0 THEN 'fox' ELSE 'owl' END || repeat(' hen', n % 47),
             n / 3 % 100, n % 2003, date '2024-01-01' + n % 999 FROM generate_series(1, 20000) n;
         CREATE INDEX ON docs (owner); ANALYZE docs;
         SELECT inlay_create('docs_search', 'docs', 'body, tenant value, due value')",
    )
}

fn has_scan(db: &Db, query: &str) -> bool {
    nodes(db, query).iter().any(|node| node["Custom Plan Provider"] == "Inlay Search")
}

/// Asserts that `query` gives the same when the planner cannot see that it calls `inlay_score`.
#[track_caller]
fn assert_as_if_called(db: &Db, query: &str) {
    let hidden = query.replace("inlay_score('docs_search'", "inlay_score((SELECT 'docs_search')");
    assert!(!has_scan(db, &hidden));
    assert_eq!(db.lines(query, &[]), db.lines(&hidden, &[]), "{query}");
}

#[test]
fn conditions_on_the_joined_table_narrow_the_search() {
    let db = desk();
    let top = |from: &str| format!("SELECT d.* FROM {from} ORDER BY _score DESC, d.id LIMIT 10");
    for from in [
        "docs d JOIN docs_search('fox') s ON s.id = d.id WHERE d.tenant = 7",
        "docs_search('fox') s JOIN docs d USING (id) WHERE d.tenant IN (7, 8) AND d.due <= '2025-01-01'",
        "docs d, docs_search('fox') s WHERE s.id = d.id AND d.tenant = (SELECT 7)",
    ] {
        assert_eq!(rows_pulled(&db, &top(from)), 10.0, "{from}");
    }
    db.run(&format!(
        "SET plan_cache_mode = force_generic_plan; PREPARE top AS {}",
        top("docs d JOIN docs_search($1) s USING (id) WHERE d.tenant = $2")
    ));
    assert_eq!(rows_pulled(&db, "EXECUTE top('fox', 7)"), 10.0);
}

#[test]
fn the_table_leads_under_a_selective_condition_on_no_field() {
    let db = desk();
    let query = "SELECT d.id FROM docs d JOIN docs_search('fox') s USING (id)
                 WHERE d.owner = 5 ORDER BY _score DESC, d.id LIMIT 3";
    assert_eq!(scan(&db, query)["Actual Loops"], 10);
    let right =
        format!("SELECT id FROM docs WHERE owner = 5 ORDER BY {SCORE} DESC NULLS LAST, id LIMIT 3");
    assert_eq!(db.integers(query, &[]), db.integers(&right, &[]));
    let unsorted = query.replace("ORDER BY _score DESC, d.id", "");
    assert_eq!(db.integers(&unsorted, &[]), db.integers(&right, &[]));
}

#[test]
fn conditions_on_enums_and_domains_narrow_the_search() {
    let db = db_with(
        "CREATE TYPE state AS ENUM ('open', 'closed'); CREATE DOMAIN tenant AS int;
         CREATE TABLE docs(id int PRIMARY KEY, body text, state state, tenant tenant);
         INSERT INTO docs SELECT n, 'fox', (CASE WHEN n % 50 = 0 THEN 'open' ELSE 'closed' END)::state, n % 70
             FROM generate_series(1, 5000) n;
         ANALYZE docs; SELECT inlay_create('docs_search', 'docs', 'body, state value, tenant value')",
    );
    for condition in ["d.state = 'open'", "d.state = ANY ('{open}')", "d.tenant = 7"] {
        let query = format!(
            "SELECT d.id FROM docs d JOIN docs_search('fox') s USING (id) WHERE {condition}
             ORDER BY _score DESC, d.id LIMIT 10"
        );
        assert_eq!(rows_pulled(&db, &query), 10.0, "{condition}");
        let right = format!("SELECT id FROM docs d WHERE {condition} ORDER BY id LIMIT 10");
        assert_eq!(db.integers(&query, &[]), db.integers(&right, &[]));
    }
}

#[test]
fn order_by_a_column_of_the_search_or_the_table_stops_early() {
    let db = desk();
    for query in [
        "SELECT id FROM docs_search('fox') ORDER BY due DESC LIMIT 10".to_owned(),
        "SELECT d.* FROM docs d JOIN docs_search('fox') s USING (id) ORDER BY d.due DESC LIMIT 10"
            .into(),
        format!("SELECT * FROM docs WHERE {SCORE} IS NOT NULL ORDER BY due DESC, id LIMIT 10"),
    ] {
        assert_eq!(rows_pulled(&db, &query), 10.0, "{query}");
    }
}

#[test]
fn a_subquery_as_an_argument_stays_lazy() {
    let db = desk();
    for arguments in
        ["(SELECT 'fox')", "'fox', (SELECT '{}'::jsonb)", "(SELECT min(body) FROM docs)"]
    {
        let query =
            format!("SELECT id FROM docs_search({arguments}) ORDER BY _score DESC LIMIT 10");
        assert_eq!(rows_pulled(&db, &query), 10.0, "{arguments}");
    }
    let (role, reader) = new_role(&db);
    db.run(&format!(
        "GRANT SELECT ON docs TO {role}; REVOKE ALL ON FUNCTION docs_search(text, text) FROM PUBLIC"
    ));
    reader.fails("SELECT id FROM docs_search((SELECT 'fox'))", &["permission denied"]);
}

#[test]
fn a_table_that_is_filtered_by_its_score_is_read_through_the_index() {
    let db = desk().connect();
    for condition in ["IS NOT NULL", "> 0", "IS NOT NULL AND tenant = 7"] {
        let query = format!(
            "SELECT id, body, owner, {SCORE} AS score FROM docs WHERE {SCORE} {condition} ORDER BY score DESC, id LIMIT 10"
        );
        assert_eq!(rows_pulled(&db, &query), 10.0, "{condition}");
        assert_as_if_called(&db, &query);
    }
    // Drivers send each argument as a parameter of its own.
    db.run(
        "PREPARE top AS SELECT id FROM docs WHERE inlay_score($1, $2, id, $3) IS NOT NULL
         ORDER BY inlay_score($4, $5, id, $6) DESC LIMIT 10",
    );
    for _ in 0..10 {
        let call = "EXECUTE top('docs_search', 'fox', '{}', 'docs_search', 'fox', '{}')";
        assert_eq!(rows_pulled(&db, call), 10.0);
    }
}

#[test]
fn a_score_in_any_place_keeps_its_meaning() {
    let db = db_with(
        r#"CREATE TABLE docs(id int PRIMARY KEY, body text, tenant int, gone int, owner int);
           ALTER TABLE docs DROP gone; SET enable_seqscan = off;
           SELECT inlay_create('docs_search', 'docs', 'body, tenant value', '{"where": "id % 9 > 0", "defaults": {"sort": "-tenant"}}')"#,
    );
    let other = "inlay_score('docs_search', 'hen', id)";
    let conditions = [
        "@ IS NOT NULL",
        "@ > 0.3",
        "0.5 >= @",
        "@ IS NULL",
        "NOT (@ IS NULL)",
        "coalesce(@, 0) < 0.4",
        "(@ > 0 OR tenant = 1)",
        "@ IS DISTINCT FROM 0",
        "# IS NOT NULL",
        "tenant = 1",
        "tenant > 0",
        "owner = 2",
        "id = 8",
        "id < 30",
        "inlay_score('docs_search', 'fox', owner) IS NOT NULL",
        "inlay_score('docs_search', body, id) IS NOT NULL",
        "inlay_score('docs_search', NULL, id) > 0",
    ];
    let shapes = [
        "SELECT *, @, # FROM docs WHERE ? ORDER BY @ DESC, id",
        "SELECT id, 2 * @ FROM docs WHERE ? ORDER BY # DESC, id LIMIT 4",
        "SELECT id FROM docs WHERE ? ORDER BY @, id LIMIT 4",
        "SELECT id, ctid::text FROM docs WHERE ? ORDER BY tenant DESC, id LIMIT 4",
        "SELECT to_json(docs)::text FROM docs WHERE ? ORDER BY @ DESC, id LIMIT 4",
        "SELECT tenant, max(@), count(*) FROM docs WHERE ? GROUP BY 1 ORDER BY 1",
        "SELECT n, id, @ FROM generate_series(0, 3) n LEFT JOIN docs ON tenant = n AND ? ORDER BY 1, 2",
        "SELECT n, id, @ FROM docs LEFT JOIN generate_series(0, 1) n ON tenant = n AND ? ORDER BY 1, 2",
        "SELECT n, (SELECT id FROM docs WHERE owner = n AND ? ORDER BY @ DESC, id LIMIT 1) FROM generate_series(0, 3) n",
    ];
    for seed in seeds(3) {
        let rng = &mut Rng::with_seed(seed);
        for _ in 0..40 {
            let (id, tenant, owner) = (rng.u8(..60), rng.u8(..3), rng.u8(..4));
            let body = rng.choice(["fox", "fox fox hen", "red fox", "hen", "owl"]).unwrap();
            db.run(&format!(
                "DELETE FROM docs WHERE id = {id}; INSERT INTO docs VALUES ({id}, '{body}', {tenant}, {owner})"
            ));
        }
        for _ in 0..80 {
            let first = rng.choice(&conditions[..8]).unwrap();
            let condition = format!("{first} AND {}", rng.choice(conditions).unwrap());
            let query = rng.choice(shapes).unwrap().replace('?', &condition);
            assert_as_if_called(&db, &query.replace('@', SCORE).replace('#', other));
        }
    }
}

#[test]
fn the_scan_of_a_table_asks_for_what_reading_it_does() {
    let db = desk();
    let (role, reader) = new_role(&db);
    let top = |columns: &str| {
        format!(
            "SELECT {columns} FROM docs WHERE {SCORE} IS NOT NULL ORDER BY {SCORE} DESC LIMIT 3"
        )
    };
    reader.fails(&top("id"), &["permission denied"]);
    db.run(&format!("GRANT SELECT (id, body, tenant, due) ON docs TO {role}"));
    assert!(has_scan(&reader, &top("id")));
    reader.fails(&top("owner"), &["permission denied"]);

    for policy in ["tenant = 7", "id % 100 = 7"] {
        db.run(&format!(
            "DROP POLICY IF EXISTS own ON docs; CREATE POLICY own ON docs USING ({policy});
             ALTER TABLE docs ENABLE ROW LEVEL SECURITY"
        ));
        let query = top(&format!("id, {SCORE}"));
        assert_as_if_called(&reader, &query.replace("DESC", "DESC, id"));
        let hidden =
            format!("SELECT count(*) FROM docs WHERE {SCORE} IS NOT NULL AND NOT ({policy})");
        assert_eq!(number(&reader, &hidden), 0);
    }
    db.run("ALTER POLICY own ON docs USING (tenant = 7)");
    assert_eq!(rows_pulled(&reader, &top("id")), 3.0);

    // The view's owner sees every row of the table, but the function is called by the reader.
    db.run(&format!(
        "CREATE VIEW foxes AS SELECT id, tenant FROM docs WHERE {SCORE} IS NOT NULL; GRANT SELECT ON foxes TO {role}"
    ));
    assert_eq!(reader.integers("SELECT DISTINCT tenant FROM foxes", &[]), [7]);
}

#[test]
fn a_kept_plan_follows_the_index_that_has_the_name() {
    let db = desk();
    db.run(&format!(
        "PREPARE top AS SELECT id FROM docs WHERE {SCORE} IS NOT NULL ORDER BY {SCORE} DESC, id LIMIT 1"
    ));
    assert_eq!(db.integers("EXECUTE top", &[]), [47]);
    db.run(r#"SELECT inlay_ensure('docs_search', 'docs', 'body', '{"where": "id > 50"}')"#);
    assert_eq!(db.integers("EXECUTE top", &[]), [94]);
    db.run("SELECT inlay_drop('docs_search')");
    db.fails("EXECUTE top", &["docs_search"]);
}
