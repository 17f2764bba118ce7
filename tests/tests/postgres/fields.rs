//! Types, expressions, and the tables that can be indexed.

use inlay_tests::{Db, Server, params};

use crate::support::*;

fn values(db: &Db, field: &str) -> Vec<String> {
    db.lines("SELECT value FROM inlay_facets('docs_search', '*', $1) ORDER BY 1", params![field])
}

#[test]
fn values_cross_the_same_under_any_settings() {
    let cases = [
        ("smallint", "-7", "-7"),
        ("bigint", "9007199254740993", "9007199254740993"),
        ("real", "0.1", "0.1"),
        ("float8", "0.30000000000000004", "0.30000000000000004"),
        ("numeric", "12345678901234567890.25", "12345678901234567890.25"),
        ("boolean", "true", "1"),
        ("char(9)", "ab", "ab"),
        ("date", "2024-02-03", "2024-02-03"),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("interval", "1 day 2 hours", "1 day 02:00:00"),
        ("tstzrange", "[2024-02-03 04:05+02,)", "[\"2024-02-03 02:05:00+00\",)"),
        ("mood", "glad", "glad"),
        ("short", "abc", "abc"),
        ("mood[]", "{{glad},{NULL}}", "glad"),
        ("jsonb", "[\"tag\"]", "tag"),
    ];
    let list =
        |item: &dyn Fn(usize) -> String| (0..cases.len()).map(item).collect::<Vec<_>>().join(", ");
    let db = db_with(&format!(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN short AS varchar(3);
         SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; SET IntervalStyle = iso_8601; SET extra_float_digits = -3;
         CREATE TABLE docs(id int PRIMARY KEY, moment timestamptz, {});
         SELECT inlay_create('docs_search', 'docs', '(moment) AS at value, {}');
         INSERT INTO docs VALUES (1, '2024-02-03 04:05:06+02', {})",
        list(&|at| format!("c{at} {}", cases[at].0)),
        list(&|at| format!("c{at} value")),
        list(&|at| format!("'{}'", cases[at].1)),
    ));
    for step in ["", "SELECT inlay_optimize('docs_search')"] {
        db.run(step);
        for (at, (column_type, _, indexed)) in cases.iter().enumerate() {
            assert_eq!(values(&db, &format!("c{at}")), [*indexed], "{column_type}");
        }
        assert_eq!(values(&db, "at"), ["2024-02-03T02:05:06+00:00"]);
    }
    let shown = "SELECT (to_jsonb(s) - '_score' - 'at') = (to_jsonb(d) - 'moment') FROM docs_search('*') s, docs d";
    assert_eq!(number(&db, shown), 1);
    assert_eq!(db.connect().lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
}

#[test]
fn keys_come_back_as_they_are_stored() {
    for (key_type, first, second) in [
        ("smallint", "-32768", "32767"),
        ("char(4)", "a", "bb"),
        ("uuid", "00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000000"),
        ("bytea", "\\x00", "\\x00ff"),
        ("code", "x", "y"),
        ("citext", "Ann", "ANN"),
        ("text COLLATE caseless", "Ann", "ANN"),
    ] {
        let db = db_with(&format!(
            "CREATE EXTENSION citext; CREATE DOMAIN code AS text CHECK (VALUE <> '');
             CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
             CREATE TABLE docs(body text, id {key_type} PRIMARY KEY);
             INSERT INTO docs VALUES ('fox', '{first}'); {CREATE}"
        ));
        for step in
            [&format!("UPDATE docs SET id = '{second}'"), "SELECT inlay_optimize('docs_search')"]
        {
            db.run(step);
            let stored = db.lines("SELECT format('%s', id), body FROM docs", &[]);
            assert_eq!(
                db.lines("SELECT format('%s', id), body FROM docs_search('fox')", &[]),
                stored
            );
            assert_eq!(
                number(&db, "SELECT count(inlay_score('docs_search', 'fox', id)) FROM docs"),
                1
            );
        }
    }
}

#[test]
fn a_key_may_list_its_columns_in_another_order_than_its_index() {
    let db = db_with(
        "CREATE TABLE docs(a text NOT NULL, b int NOT NULL, body text, UNIQUE (a, b) INCLUDE (body));
         SELECT inlay_create('docs_search', 'docs', 'body', '{\"key\": [\"b\", \"a\"]}');
         INSERT INTO docs VALUES ('y', 1, 'fox'), ('x', 2, 'fox')",
    );
    assert_eq!(db.lines("SELECT b, a, body FROM docs_search('fox')", &[]), ["1|y|fox", "2|x|fox"]);
    assert_eq!(
        db.lines("SELECT body FROM docs_search('fox') WHERE a = 'x' AND b = 2", &[]),
        ["fox"]
    );
}

#[test]
fn an_expression_runs_as_the_owner_whatever_the_session() {
    let db = db_with("");
    let ((owner, as_owner), (writer, as_writer)) = (new_role(&db), new_role(&db));
    as_owner.run(&format!(
        "{DOCS}; GRANT ALL ON docs TO {writer};
         CREATE FUNCTION whose(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN RETURN $1 || ' ' || current_user; END $$;
         REVOKE ALL ON FUNCTION whose FROM PUBLIC;
         SELECT inlay_create('docs_search', 'docs', '(whose(body)) AS words')"
    ));
    as_writer.run("SET search_path = ''; INSERT INTO public.docs SELECT n, 'fox' FROM generate_series(1, 40) n");
    as_writer.run("INSERT INTO public.docs VALUES (41, 'fox')");
    let shown =
        format!("SELECT count(*) FROM public.docs_search('{owner}') WHERE words = 'fox {owner}'");
    assert_eq!((number(&as_writer, &shown), queued(&db)), (41, 1));
    assert_eq!(
        as_writer.lines("SELECT current_user::text, current_setting('search_path')", &[]),
        [format!("{writer}|\"\"")]
    );
}

#[test]
fn an_expression_that_fails_costs_only_its_field() {
    let db = db_with(&format!(
        "{DOCS}; SELECT inlay_create('docs_search', 'docs', 'body, (100 / (id % 20)) AS share')"
    ));
    db.run("INSERT INTO docs SELECT n, 'fox' FROM generate_series(1, 50) n");
    db.run("INSERT INTO docs VALUES (60, 'fox')");
    assert_eq!(found(&db, "fox").len(), 51);
    assert_eq!(
        db.integers("SELECT id FROM docs_search('fox') WHERE share IS NULL", &[]),
        [20, 40, 60]
    );
    let failures = db.lines("SELECT error FROM inlay_failures('docs_search')", &[]);
    assert!(failures.len() == 3 && failures.iter().all(|error| error.contains("division by zero")));
}

#[test]
fn an_update_that_touches_nothing_indexed_queues_nothing() {
    let db = db_with(
        "CREATE TABLE docs(id int PRIMARY KEY, body text, views int, hidden bool, loud text GENERATED ALWAYS AS (upper(body)) STORED);
         INSERT INTO docs SELECT 1, string_agg(md5(n::text), ' ') || ' fox', 0, false FROM generate_series(1, 2000) n;
         SELECT inlay_create('docs_search', 'docs', 'body', '{\"where\": \"NOT hidden\"}')",
    );
    db.run("UPDATE docs SET views = 1, id = id");
    assert_eq!((queued(&db), found(&db, "fox")), (0, vec![1]));
    db.run("UPDATE docs SET hidden = true");
    assert_eq!(found(&db, "fox"), [0; 0]);
}

#[test]
fn generated_columns_follow_what_they_are_made_of() {
    let db = db_with("");
    let has_virtual = number(&db, "SELECT current_setting('server_version_num')::int") >= 180_000;
    let kind = if has_virtual { "VIRTUAL" } else { "STORED" };
    db.run(&format!(
        "CREATE TABLE docs(id int PRIMARY KEY, raw text, body text GENERATED ALWAYS AS (raw || ' hen') {kind});
         INSERT INTO docs VALUES (1, 'fox'); {CREATE}; UPDATE docs SET raw = 'owl'"
    ));
    assert_eq!(db.lines("SELECT id, body FROM docs_search('+owl +hen')", &[]), ["1|owl hen"]);
    if has_virtual {
        db.run("ALTER TABLE docs ALTER body SET EXPRESSION AS (raw || ' red')");
        assert_eq!(found(&db, "+owl +red"), [1]);
    }
    assert_sound(&db);
}

#[test]
fn what_cannot_be_followed_is_refused_and_leaves_nothing() {
    let db = db_with(&format!(
        "{DOCS}; CREATE VIEW a_view AS TABLE docs; CREATE MATERIALIZED VIEW a_copy AS TABLE docs;
         CREATE TEMP TABLE scratch (LIKE docs INCLUDING ALL);
         CREATE TABLE parent (LIKE docs INCLUDING ALL); CREATE TABLE child () INHERITS (parent);
         CREATE TABLE loose(id int UNIQUE, body text); CREATE TABLE late(id int PRIMARY KEY DEFERRABLE, body text);
         CREATE FUNCTION taken(int) RETURNS int LANGUAGE sql AS 'SELECT 1'"
    ));
    for (arguments, cause) in [
        ("'s', 'a_view', 'body'", "is a view, and so has no primary key"),
        ("'s', 'a_copy', 'body'", "materialized view"),
        ("'s', 'scratch', 'body'", "temporary"),
        ("'s', 'parent', 'body'", "inherit"),
        ("'s', 'loose', 'body', '{\"key\": \"id\"}'", "SET NOT NULL"),
        ("'s', 'late', 'body', '{\"key\": \"id\"}'", "unique"),
        ("'s', 'docs', '(now()) AS at'", "IMMUTABLE"),
        ("'s', 'docs', '((SELECT 1)) AS one'", "subquery"),
        ("'s', 'docs', '(docs IS NULL) AS whole'", "whole row"),
        ("'s', 'docs', 'body', '{\"where\": \"id\"}'", "boolean"),
        ("'pg_temp.s', 'docs', 'body'", "temporary"),
        ("'nowhere.s', 'docs', 'body'", "nowhere"),
        ("'taken', 'docs', 'body'", "function named taken"),
        ("'strpos', 'docs', 'body'", "function named strpos"),
        ("repeat('s', 64), 'docs', 'body'", "63 bytes"),
    ] {
        db.fails(&format!("SELECT inlay_create({arguments})"), &[cause]);
    }
    assert_eq!(objects(&db), [""; 0]);
}

#[test]
fn a_database_in_another_encoding_is_refused() {
    let create = |encoding| {
        let db = Server::shared()
            .new_bare_db(&format!("ENCODING {encoding} LOCALE 'C' TEMPLATE template0"));
        db.run(&format!("CREATE EXTENSION inlay; {DOCS}"));
        db
    };
    create("LATIN1").fails(CREATE, &["UTF8"]);
    let raw = create("SQL_ASCII");
    raw.run(&format!("{CREATE}; INSERT INTO docs VALUES (1, 'École'), (2, E'\\xff fox')"));
    assert_eq!(raw.integers("SELECT id FROM docs_search('ecole fox') ORDER BY 1", &[]), [1, 2]);
}

#[test]
fn names_follow_the_search_path() {
    let db = db_with(&format!(
        "{DOCS}; {ANIMALS}; CREATE SCHEMA \"My App\"; SELECT inlay_create('\"My App\".Docs_Search', 'DOCS', 'body')"
    ));
    db.fails(
        "SELECT inlay_count('docs_search', 'fox')",
        &["did you mean", "\"My App\".docs_search"],
    );
    db.run("SET search_path = \"My App\", public");
    assert_eq!(db.lines("SELECT name, source FROM inlay_status()", &[]), ["docs_search|docs"]);
    db.run("ALTER SCHEMA \"My App\" RENAME TO app; SET search_path = app, public");
    assert_follows(&db);
}

#[test]
fn ilike_keeps_its_meaning_in_every_language() {
    let db = db_with(
        "CREATE TABLE docs (id serial PRIMARY KEY, body text);
         INSERT INTO docs (body) SELECT 'x' || letters || 'y' FROM unnest(
             '{i,I,ı,İ,i\u{307},I\u{307},Ì,ì,i\u{307}\u{300},I\u{301},J\u{301},j\u{307}\u{301},Σ,σ,ς,ß,ẞ,ss,K,k,ǅ,ǆ}'::text[]
         ) letters;
         SELECT inlay_create('docs_search', 'docs', 'body substring')",
    );
    for language in ["C", "und-x-icu", "tr-x-icu", "lt-x-icu"] {
        for pattern in ["p.body", "left(p.body, 2) || '%'", "'%' || right(p.body, 2)"] {
            let pairs = |from: &str| {
                let condition = format!("d.body ILIKE ({pattern}) COLLATE \"{language}\"");
                let ids = format!("SELECT d.id FROM {from} d WHERE {condition} ORDER BY 1");
                db.lines(&format!("SELECT p.id, ARRAY({ids})::text FROM docs p ORDER BY 1"), &[])
            };
            assert_eq!(pairs("docs_search('*')"), pairs("docs"), "{language}: {pattern}");
        }
    }
}
