//! Value fields over PostgreSQL's own types, and under row-level security.

use inlay_tests::Db;

use crate::support::*;

#[track_caller]
fn ids(db: &Db, options: &str) -> Vec<i64> {
    db.integers(&format!("SELECT id FROM docs_search('*', '{options}'::jsonb)"), &[])
}

#[test]
fn arrays_of_any_type_give_their_elements() {
    let db = db_with(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE docs(id int PRIMARY KEY, tags text[], sizes int[], days date[], moods mood[]);
         INSERT INTO docs VALUES (1, '{baking,\"a, b\",NULL}', '{{1,2},{3,10}}', '{2024-01-01}', '{sad,glad}'),
                                 (2, '{baking}', '{9}', '{}', '{glad}'), (3, '{}', NULL, NULL, NULL);
         SELECT inlay_create('docs_search', 'docs', 'tags value, sizes value, days value, moods value')",
    );
    let all = db.lines("SELECT value, keys FROM inlay_complete('docs_search', '')", &[]);
    assert_eq!(all, ["baking|[1,2]", "glad|[1,2]", "a, b|[1]", "sad|[1]"]);
    assert_eq!(ids(&db, r#"{"filter": {"sizes": {"$gt": 9}}}"#), [1]);
    assert_eq!(ids(&db, r#"{"filter": {"days": {"$lt": "2025"}}}"#), [1]);
    assert_eq!(ids(&db, r#"{"filter": {"tags": null}}"#), [0; 0]);
    assert_eq!(db.integers("SELECT id FROM docs_search('*') WHERE 'a, b' = ANY (tags)", &[]), [1]);
    assert_eq!(db.integers("SELECT id FROM docs_search('*') WHERE tags = '{}'", &[]), [3]);
}

#[test]
fn numerics_keep_every_digit_and_times_ignore_the_zone_setting() {
    let db = db_with(
        "CREATE TABLE docs(id int PRIMARY KEY, n numeric, at timestamptz);
         INSERT INTO docs VALUES (1, 1.00000000000000000002, '2024-03-01 00:00Z'), (2, 1.00000000000000000001, 'infinity'),
                                 (3, 1e40, '2024-03-01 12:00+13'), (4, '-Infinity', NULL), (5, 'NaN', NULL);
         SET TimeZone = 'Asia/Tokyo'; SELECT inlay_create('docs_search', 'docs', 'n value, at value')",
    );
    assert_eq!(ids(&db, r#"{"sort": "n"}"#), [4, 2, 1, 3, 5]);
    assert_eq!(ids(&db, r#"{"filter": {"n": "1.00000000000000000001"}}"#), [2]);
    assert_eq!(ids(&db, r#"{"filter": {"n": {"$gt": 1}}}"#), [1, 2, 3]);
    assert_eq!(ids(&db, r#"{"filter": {"at": {"$gte": "2024-03-01"}}}"#), [1, 2]);
    assert_eq!(ids(&db, r#"{"sort": "at"}"#), [3, 1, 2, 4, 5]);
}

#[test]
fn another_tenants_rows_change_no_completion_key_or_facet() {
    let db = db_with("");
    let ((_, owner), (role, tenant)) = (new_role(&db), new_role(&db));
    owner.run(&format!(
        "CREATE TABLE docs(id int PRIMARY KEY, body text, tag text, tenant int);
         INSERT INTO docs VALUES (500, 'merger memo', 'merger', 1), (501, 'menu', 'menu', 1), (502, 'menu', 'menu', 1),
                                 (503, 'fox', repeat('w', 300) || 'b', 1);
         SELECT inlay_create('docs_search', 'docs', 'body, tag value, tenant value');
         GRANT SELECT ON docs TO {role}; ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON docs USING (tenant = 1)"
    ));
    let answers = || {
        [
            "SELECT value, count, keys FROM inlay_complete('docs_search', 'me')",
            "SELECT * FROM inlay_complete('*', '', '{\"limit\": 1}')",
            "SELECT * FROM inlay_complete('docs_search', 'me', '{\"field\": \"body\"}')",
            "SELECT * FROM inlay_complete('docs_search', 'mergre', '{\"fuzzy\": true}')",
            "SELECT * FROM inlay_complete('docs_search', repeat('w', 290))",
            "SELECT * FROM inlay_complete('docs_search', '', '{\"filter\": {\"tenant\": 2}}')",
            "SELECT * FROM inlay_complete('docs_search', 'meltdown')",
            "SELECT * FROM inlay_complete('docs_search', 'me', '{\"sort\": \"-tenant\"}')",
            "SELECT * FROM inlay_complete('docs_search', 'me', '{\"sort\": \"-tenant\", \"field\": \"body\"}')",
            "SELECT * FROM inlay_complete('docs_search', 'me', '{\"query\": \"merger meltdown\"}')",
            "SELECT * FROM inlay_facets('docs_search', '*', 'tag')",
            "SELECT * FROM inlay_facets('docs_search', 'merger', 'tenant')",
            r#"SELECT inlay_search('docs_search', 'menu merger', '{"limit": 1, "group": "tag", "snippet": "body",
                "facets": {"tag": {"prefix": "me"}, "tenant": {"interval": 1}, "all": {"field": "tenant", "stats": true}}}')"#,
            r#"SELECT inlay_search('*', 'meltdwon mergre', '{"filter": {"tenant": [1, 2]}, "facets": ["tenant"]}')"#,
            "SELECT id FROM docs_search('tag:MERGER OR tenant:>1')",
            "SELECT id FROM docs_search('*', '{\"sort\": \"-tag\"}')",
            "SELECT id FROM docs_search('*') WHERE tag = 'merger'",
        ]
        .map(|sql| tenant.lines(sql, &[]))
    };
    let before = answers();
    assert_eq!(before[0], ["menu|2|[501,502]", "merger|1|[500]"]);
    for write in [
        "INSERT INTO docs SELECT n, 'merger mergers', 'merger', 2 FROM generate_series(1, 50) n",
        "INSERT INTO docs VALUES (60, 'meltdown', 'meltdown', 2), (61, '', repeat('w', 300) || 'a', 2)",
        "SELECT inlay_optimize('docs_search')",
    ] {
        owner.run(write);
        assert_eq!(answers(), before);
    }
    assert_eq!(
        owner.lines("SELECT count, keys FROM inlay_complete('docs_search', 'merg')", &[]),
        ["51|[1,2,3,4,5]"]
    );
}

#[test]
fn a_star_spans_only_the_indexes_that_the_caller_may_read() {
    let db = db_with(
        "CREATE TABLE open(id int PRIMARY KEY, tag text); INSERT INTO open VALUES (1, 'menu');
         CREATE TABLE secret(id int PRIMARY KEY, tag text); INSERT INTO secret VALUES (1, 'merger');
         SELECT inlay_create('open_search', 'open', 'tag value'), inlay_create('secret_search', 'secret', 'tag value')",
    );
    let (role, reader) = new_role(&db);
    db.run(&format!("GRANT SELECT ON open TO {role}; GRANT SELECT (id) ON secret TO {role}"));
    assert_eq!(reader.lines("SELECT value FROM inlay_complete('*', 'me')", &[]), ["menu"]);
    reader.fails("SELECT * FROM inlay_complete('secret_search', 'me')", &["permission denied"]);
    db.run(&format!("ALTER TABLE open ADD note text; REVOKE SELECT ON open FROM {role}; GRANT SELECT (id, tag) ON open TO {role}"));
    assert_eq!(reader.one("SELECT inlay_search('*', '*') ->> 'count'", &[]).text(), "1");
    reader.fails(
        r#"SELECT inlay_search('open_search', '*', '{"columns": ["note"]}')"#,
        &["permission denied"],
    );
    reader.fails("SELECT * FROM inlay_facets('secret_search', '*', 'tag')", &["permission denied"]);
}
