//! Tables as teams really have them: partitioned by time, with collations, views, grants and
//! monitoring roles.

use crate::support::*;

#[test]
fn a_table_partitioned_by_time_has_it_in_its_key() {
    for (kind, stored) in [
        ("timestamptz", "2024-03-01 12:30:00.25+01"),
        ("timestamp", "2024-03-01 11:30"),
        ("date", "2024-03-01"),
    ] {
        let db = db_with(&format!(
            "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German';
             CREATE TABLE docs(id int, at {kind}, body text, PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
             CREATE TABLE old PARTITION OF docs FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
             CREATE TABLE new PARTITION OF docs DEFAULT;
             INSERT INTO docs VALUES (1, '{stored}', 'fox'), (2, '0044-03-15 BC', 'fox'), (3, 'infinity', 'fox');
             {CREATE};
             INSERT INTO docs SELECT n, '1999-12-31', 'hen' FROM generate_series(4, 60) n;
             UPDATE docs SET at = '2030-01-01', body = 'fox' WHERE id = 4"
        ));
        let ordered = "SELECT id FROM docs_search('fox') s JOIN docs USING (at, id, body) ORDER BY _score DESC, s.at";
        assert_eq!(db.integers(ordered, &[]), [2, 1, 4, 3], "{kind}");
        let scored = "SELECT count(inlay_score('docs_search', 'fox', json_build_array(at, id))) FROM docs WHERE id <> 2";
        assert_eq!(number(&db, scored), 3, "{kind}");
        assert_eq!(
            number(
                &db,
                &format!("SELECT id FROM docs_search('fox') WHERE at = '{stored}' AND id = 1")
            ),
            1
        );
        db.fails(
            r#"SELECT inlay_score('docs_search', 'fox', '["today", 1]')"#,
            &["\"at\"", "a time"],
        );
        assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
    }
}

#[test]
fn columns_keep_their_collations() {
    let db = db_with(
        r#"CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
           CREATE TABLE docs(id text COLLATE any_case PRIMARY KEY, body text, author text COLLATE any_case,
               name text COLLATE "en-x-icu");
           INSERT INTO docs VALUES ('Ab', 'fox', 'Ann', 'a'), ('b', 'fox', 'ann', 'B');
           SELECT inlay_create('docs_search', 'docs', 'body, author value, name value')"#,
    );
    let agrees = || {
        for condition in ["author = 'ann'", "id = 'ab'", "name < 'B'"] {
            let count =
                |from| number(&db, &format!("SELECT count(*) FROM {from} WHERE {condition}"));
            assert_eq!(count("docs_search('fox')"), count("docs"), "{condition}");
        }
    };
    agrees();
    let plan =
        db.lines("EXPLAIN SELECT * FROM docs_search('fox') ORDER BY _score DESC LIMIT 1", &[]);
    assert!(plan[1].contains("Inlay Search"), "{plan:?}");
    db.run(r#"ALTER TABLE docs ALTER name TYPE text COLLATE "C""#);
    db.run(&format!("ALTER TABLE docs OWNER TO {}", new_role(&db).0));
    agrees();
    db.run("SELECT inlay_drop('docs_search')");
    assert_eq!(objects(&db), [""; 0]);
}

#[test]
fn an_enum_inside_a_composite_is_followed() {
    let db = db_with(&format!(
        "CREATE TYPE state AS ENUM ('draft'); CREATE TYPE pair AS (states state[], n int);
         CREATE TABLE docs(id int PRIMARY KEY, body pair); INSERT INTO docs VALUES (1, '({{draft}},1)'); {CREATE}"
    ));
    db.run("ALTER TYPE state RENAME VALUE 'draft' TO 'pending'");
    assert_eq!((found(&db, "pending"), found(&db, "draft")), (vec![1], vec![]));
}

#[test]
fn a_monitor_sees_every_kind_of_problem() {
    let problem = "SELECT problem FROM inlay_status()";
    for (change, cause) in [
        ("ALTER TABLE docs DROP CONSTRAINT docs_pkey", "unique"),
        ("TRUNCATE STORAGE_manifest", "manifest"),
        ("DROP TABLE STORAGE", "inlay_drop"),
    ] {
        let db = db_with(&format!(
            "{DOCS}; {ANIMALS}; CREATE FUNCTION same(text) RETURNS text IMMUTABLE RETURN $1;
             SELECT inlay_create('docs_search', 'docs', '(same(body)) AS words')"
        ));
        let (role, monitor) = new_role(&db);
        db.run(&format!("GRANT SELECT ON docs TO {role}"));
        assert_eq!(monitor.lines(problem, &[]), ["NULL"]);
        db.run(&change.replace("STORAGE", &storage(&db, "")));
        assert!(monitor.one(problem, &[]).text().contains(cause), "{change}");
    }
}

#[test]
fn a_repair_names_the_views_in_its_way_and_keeps_grants() {
    let db = animals();
    let ((role, reader), (_, stranger)) = (new_role(&db), new_role(&db));
    db.run(&format!(
        "GRANT SELECT ON docs TO PUBLIC; REVOKE ALL ON FUNCTION docs_search(text, text) FROM PUBLIC;
         GRANT EXECUTE ON FUNCTION docs_search(text, text) TO {role};
         CREATE VIEW foxes AS SELECT * FROM docs_search('fox'); ALTER TABLE docs ALTER id TYPE bigint"
    ));
    for call in [REPAIR, "SELECT inlay_drop('docs_search')"] {
        db.fails(call, &["view public.foxes", "drop that first"]);
    }
    db.run(&format!("DROP VIEW foxes; {REPAIR}"));
    assert_eq!(found(&reader, "fox"), [1, 3]);
    stranger.fails("SELECT * FROM docs_search('fox')", &["permission denied"]);
}

#[test]
fn an_owners_trigger_on_storage_never_runs_as_another_role() {
    let db = db_with("");
    let (role, owner) = new_role(&db);
    owner.run(&format!("{DOCS}; {ANIMALS}; {CREATE}"));
    owner.run(&format!(
        "CREATE TABLE callers(name text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO public.callers VALUES (current_user); RETURN NULL; END';
         CREATE TRIGGER note BEFORE TRUNCATE ON {} EXECUTE FUNCTION note()",
        storage(&db, "_queue")
    ));
    db.run("TRUNCATE docs; ALTER TABLE docs ALTER id TYPE bigint; DROP TABLE docs");
    assert_eq!(db.lines("SELECT DISTINCT name FROM callers", &[]), [role]);
}

#[test]
fn a_new_owner_needs_no_right_to_create_indexes() {
    let db = animals();
    let ((role, old), (heir, new)) = (new_role(&db), new_role(&db));
    db.run(&format!(
        "ALTER TABLE docs OWNER TO {role}; GRANT {heir} TO {role};
         GRANT CREATE ON SCHEMA inlay_storage TO {role}"
    ));
    old.run(&format!("ALTER TABLE docs OWNER TO {heir}"));
    assert_follows(&new);
    let another = "SELECT inlay_create('another', 'docs', 'body')";
    new.fails(another, &["only the roles that were granted CREATE"]);
    old.run(another);
}

#[test]
fn commits_to_an_index_without_its_manifest_stay_cheap() {
    let db = filled(100);
    db.run(&format!("TRUNCATE {}", storage(&db, "_manifest")));
    db.run("INSERT INTO docs SELECT n, 'fox' FROM generate_series(101, 3000) n");
    let read = || {
        db.run("SELECT pg_stat_force_next_flush()");
        let queue = storage(&db, "_queue");
        number(&db, &format!("SELECT pg_stat_get_tuples_returned('{queue}_pkey'::regclass)"))
    };
    let before = read();
    db.run("INSERT INTO docs VALUES (3001, 'owl')");
    assert!(before > 2000 && read() - before < 100);
    assert_reads_the_table(&db);
    db.run(REPAIR);
    assert_follows(&db);
}
