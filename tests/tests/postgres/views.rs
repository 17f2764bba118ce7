//! Indexes on views: privileges, policies, and changes that fire no row trigger.

use inlay_tests::{Db, Host};

use crate::support::*;

const TABLES: &str = "
    CREATE TABLE posts(id int PRIMARY KEY, title text, tenant text);
    CREATE TABLE notes(post int, day date, words text, tenant text) PARTITION BY RANGE (day);
    CREATE TABLE old_notes PARTITION OF notes FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
    CREATE TABLE new_notes PARTITION OF notes DEFAULT;
    INSERT INTO posts VALUES (1, 'fox', 'a'), (2, 'fox fox', 'b');
    INSERT INTO notes VALUES (1, '2019-05-05', 'hen', 'a'), (1, '2024-05-05', 'merger', 'b')";
const VIEW: &str =
    "VIEW docs AS SELECT id, concat_ws(' ', title, string_agg(words, ' ' ORDER BY day)) AS body
    FROM posts LEFT JOIN notes ON post = id GROUP BY id";
const INDEX: &str = r#"SELECT inlay_create('docs_search', 'docs', 'body',
    '{"key": "id", "watch": {"posts": "id", "notes": "post"}}')"#;
const POLICIES: &str = "
    ALTER TABLE posts ENABLE ROW LEVEL SECURITY; ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON posts USING (tenant = current_setting('app.tenant'));
    CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'))";

/// The database, the view's owner, and a reader with its role.
fn owner_and_reader() -> (Db, Db, String, Db) {
    let db = Db::new(Host::Postgres);
    let ((_, owner), (role, reader)) = (new_role(&db), new_role(&db));
    owner.run(&format!("{TABLES}; CREATE {VIEW}; {INDEX}"));
    reader.run("SET app.tenant = 'a'");
    (db, owner, role, reader)
}

#[test]
fn a_reader_needs_what_selecting_the_view_needs() {
    let (_db, owner, role, reader) = owner_and_reader();
    let refuses = || {
        ["* FROM docs_search('fox')", "inlay_count('docs_search', 'fox')"]
            .map(|sql| reader.fails(&format!("SELECT {sql}"), &["permission denied"]))
    };
    refuses();
    owner.run(&format!("GRANT SELECT ON docs TO {role}"));
    assert_exact(&reader);
    owner.run("ALTER VIEW docs SET (security_invoker)");
    refuses();
    assert_eq!(number(&reader, "SELECT count(*) FROM inlay_status()"), 0);
    owner.run(&format!(
        "GRANT SELECT ON posts TO {role}; GRANT SELECT (post, day, words) ON notes TO {role}"
    ));
    assert_exact(&reader);
}

#[test]
fn policies_behind_a_view_decide_each_readers_rows_and_words() {
    let forced =
        "ALTER TABLE posts FORCE ROW LEVEL SECURITY; ALTER TABLE notes FORCE ROW LEVEL SECURITY";
    for change in ["ALTER VIEW docs SET (security_invoker)", forced] {
        let (_db, owner, role, reader) = owner_and_reader();
        owner.run(&format!("GRANT ALL ON docs, posts, notes TO {role}; {POLICIES}"));
        // So far the view reads as its owner, to whom no policy applies.
        assert_eq!(found(&reader, "merger"), [1]);
        owner.run(change);
        assert_eq!((found(&reader, "merger"), found(&reader, "fox")), (vec![], vec![1]));
        assert_eq!(reader.lines("SELECT body FROM docs_search('hen')", &[]), ["fox hen"]);
        assert_eq!(number(&reader, "SELECT count(*) FROM inlay_complete('docs_search', 'mer')"), 0);
        reader.run(
            "INSERT INTO notes SELECT 1, '2025-01-01', 'owl', 'a' FROM generate_series(1, 40)",
        );
        assert_exact(&reader);
        // That commit's flush saw every tenant's rows.
        owner.run("ALTER TABLE posts DISABLE ROW LEVEL SECURITY; ALTER TABLE notes DISABLE ROW LEVEL SECURITY");
        assert_eq!((queued(&owner), found(&owner, "+merger +owl")), (0, vec![1]));
        assert_sound(&owner);
    }
}

#[test]
fn a_view_over_anothers_table_or_an_impure_function_is_refused() {
    let db = db_with(&format!("{TABLES}; GRANT ALL ON posts, notes TO PUBLIC"));
    let (_, other) = new_role(&db);
    other.run(&format!("CREATE {VIEW}"));
    other.fails(INDEX, &["does not own"]);
    db.run("DROP VIEW docs; CREATE FUNCTION peek(int) RETURNS text STABLE RETURN (SELECT max(words) FROM notes)");
    db.run(&format!("CREATE {}", VIEW.replace("title,", "peek(id),")));
    db.fails(INDEX, &["peek()", "deterministic"]);
}

#[test]
fn truncation_and_partitions_behind_a_view_are_followed() {
    let (_db, owner, ..) = owner_and_reader();
    let changes: [(&str, &[i64]); 6] = [
        ("ALTER TABLE notes DETACH PARTITION old_notes", &[]),
        (
            "UPDATE old_notes SET post = 2; ALTER TABLE notes ATTACH PARTITION old_notes FOR VALUES FROM (MINVALUE) TO ('2020-01-01')",
            &[2],
        ),
        ("INSERT INTO new_notes VALUES (1, '2024-01-01', 'hen')", &[1, 2]),
        ("DROP TABLE old_notes", &[1]),
        ("TRUNCATE notes", &[]),
        ("TRUNCATE posts, notes; INSERT INTO posts VALUES (3, 'hen')", &[3]),
    ];
    for (change, hens) in changes {
        owner.run(change);
        assert_eq!(found(&owner, "hen"), hens, "{change}");
        assert_sound(&owner);
    }
}

#[test]
fn replacing_a_view_matters_only_if_its_sql_changes() {
    let (db, owner, role, _) = owner_and_reader();
    owner.run(&format!("CREATE OR REPLACE {VIEW}; ALTER VIEW docs RENAME TO away; DELETE FROM old_notes; ALTER VIEW away RENAME TO docs"));
    db.run(&format!(
        "GRANT {} TO {role}; ALTER VIEW docs OWNER TO {role}",
        owner.lines("SELECT current_user::text", &[])[0]
    ));
    assert_sound(&db);
    db.run(&format!("CREATE OR REPLACE {}", VIEW.replace("title,", "'owl',")));
    assert_eq!(found(&db, "owl"), [1, 2]);
}

#[test]
fn a_session_that_spells_the_view_otherwise_does_not_rebuild_its_index() {
    let (db, owner, ..) = owner_and_reader();
    let pending = || number(&db, "SELECT pending FROM inlay_status()");
    owner.run("DELETE FROM old_notes");
    let before = pending();
    owner.run(&format!("SET quote_all_identifiers = on; CREATE OR REPLACE {VIEW}"));
    assert!(before > 0 && pending() == before);
    assert_sound(&owner);
    assert_eq!(number(&owner, &INDEX.replace("inlay_create", "inlay_ensure")), 0);
    owner.run(&format!("SELECT inlay_drop('docs_search'); {INDEX}"));
    assert_sound(&db);
}

#[test]
fn a_query_takes_parameters_of_any_type_under_any_settings() {
    let db = db_with(
        r#"CREATE SCHEMA app; SET search_path = app, public;
           CREATE TABLE events(id int PRIMARY KEY, day date); CREATE TABLE feasts(day date, name text);
           INSERT INTO events VALUES (1, '2024-02-03'), (2, '2024-03-02');
           CREATE VIEW docs AS SELECT id, (SELECT max(name) FROM feasts f WHERE f.day = e.day) AS body FROM events e;
           SELECT inlay_create('public.docs_search', 'docs', 'body', '{"key": "id",
               "watch": {"events": "id", "feasts": "SELECT id FROM events WHERE day = :day"}}')"#,
    );
    db.connect().run("SET DateStyle = 'SQL, DMY'; INSERT INTO app.feasts VALUES ('2024-02-03', 'fox'), (NULL, 'hen')");
    assert_eq!((queued(&db), found(&db, "fox hen")), (0, vec![1]));
}

#[test]
fn a_rename_and_a_new_link_that_miss_each_other_both_count() {
    let db = db_with(
        r#"CREATE TABLE tags(id int PRIMARY KEY, name text); CREATE TABLE links(id int PRIMARY KEY, tag int);
           INSERT INTO tags VALUES (1, 'fox');
           CREATE VIEW docs AS SELECT l.id, name AS body FROM links l JOIN tags t ON t.id = tag;
           SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id",
               "watch": {"links": "id", "tags": "SELECT id FROM links WHERE tag = :id"}}')"#,
    );
    let renamer = db.connect();
    renamer.run("BEGIN; UPDATE tags SET name = 'hen'");
    db.run("INSERT INTO links SELECT n, 1 FROM generate_series(1, 40) n");
    assert_eq!((queued(&db), found(&db, "fox").len()), (0, 40));
    renamer.run("COMMIT");
    assert_eq!((found(&db, "fox").len(), found(&db, "hen").len()), (0, 40));
}
