//! Views that an index cannot follow, and the locks and migrations around one that it can.

use inlay_tests::Db;

use crate::support::*;

const TABLES: &str = "
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE r(id int PRIMARY KEY, t text, at timestamptz);
    CREATE TABLE h(rid int, s text, m mood);
    INSERT INTO r VALUES (1, 'fox', '2024-01-01'); INSERT INTO h VALUES (1, 'red', 'calm')";
const VIEW: &str = "CREATE VIEW docs AS
    SELECT id, t || ' ' || (SELECT max(s || ' ' || m::text) FROM h WHERE rid = id) AS body FROM r";
const INDEX: &str = r#"SELECT inlay_ensure('docs_search', 'docs', 'body',
    '{"key": "id", "watch": {"r": "id", "h": "rid"}}')"#;
const SEARCH: &str = "SELECT * FROM docs_search('fox')";

fn problem(db: &Db) -> String {
    db.lines("SELECT coalesce(problem, '') FROM inlay_status()", &[]).concat()
}

#[test]
fn only_what_depends_on_the_rows_alone_is_accepted() {
    let (db, index) = (db_with(TABLES), INDEX.replace(r#", "h": "rid""#, ""));
    let views = [
        ("id, t AS body FROM r WHERE pg_has_role(t, 'member')", "pg_has_role"),
        ("id, t AS body FROM r WHERE has_table_privilege(t, 'select')", "has_table_privilege"),
        ("id, t AS body FROM r WHERE row_security_active(t)", "row_security_active"),
        ("id, table_to_xml('r', true, true, '')::text AS body FROM r", "table_to_xml"),
        ("id, t AS body FROM r TABLESAMPLE bernoulli (50)", "TABLESAMPLE"),
        ("id, t AS body FROM r WHERE at < 'now'::text::timestamptz", "to_timestamp"),
        ("id, t AS body FROM r WHERE t @@ 'fox'", "ts_match"),
        ("id, t AS body FROM r OFFSET 1", "OFFSET"),
        ("DISTINCT ON (t) id, t AS body FROM r", "other keys"),
    ];
    for (view, problem) in views {
        db.run(&format!("CREATE VIEW docs AS SELECT {view}"));
        db.fails(&index, &[problem]);
        db.run("DROP VIEW docs");
    }
    db.run(&format!(
        "CREATE VIEW docs AS SELECT DISTINCT ON (id) id, concat_ws(' ', t || id, format('%s', at::date::text),
             to_char(at + interval '1 day', 'Day'), extract(year FROM at), jsonb_build_object('a', t),
             array_to_string(ARRAY[t], ''), to_tsvector('english', t)) AS body FROM r OFFSET 0; {index}"
    ));
    assert_eq!(found(&db, "+fox +2024"), [1]);
}

#[test]
fn a_new_type_or_label_behind_a_view_is_followed() {
    let db = db_with(&format!("{TABLES}; {VIEW}; {INDEX}"));
    let retype = format!("DROP VIEW docs; ALTER TABLE h ALTER s TYPE text USING 'grey'; {VIEW}");
    for (change, word) in
        [(&*retype, "grey"), ("ALTER TYPE mood RENAME VALUE 'calm' TO 'wild'", "wild")]
    {
        db.run(change);
        assert_eq!(found(&db, word), [1]);
    }
}

#[test]
fn building_does_not_deadlock_with_a_writer_of_two_tables() {
    let db = db_with(&format!("{TABLES}; {VIEW}"));
    let (on_r, on_h) = ("UPDATE r SET t = t", "UPDATE h SET s = s");
    let redefine = INDEX.replace("'body'", "'body^2'");
    for (first, second) in [(on_r, on_h), (on_h, on_r)] {
        for build in [
            INDEX,
            "SELECT inlay_reindex('docs_search')",
            &redefine,
            "SELECT inlay_drop('docs_search')",
        ] {
            let (writer, builder) = (db.connect(), db.connect());
            let waiting = backend(&builder);
            writer.run(&format!("BEGIN; {first}"));
            std::thread::scope(|scope| {
                scope.spawn(move || builder.run(build));
                wait_until_blocked(&db, waiting);
                writer.run(&format!("{second}; COMMIT"));
            });
        }
    }
}

#[test]
fn a_view_on_the_search_function_is_named_before_the_swap() {
    let db = db_with(&format!("{TABLES}; SELECT inlay_create('docs_search', 'r', 't')"));
    let later = r#"SELECT inlay_ensure('docs_search', 'r', 't, at value', '{"build": "later"}')"#;
    let mine = format!("CREATE VIEW mine AS {SEARCH}");
    db.run(&mine);
    db.fails(later, &["view public.mine", "drop that first"]);
    db.run(&later.replace("t, at value", "t^2"));
    assert_eq!(problem(&db), "");
    db.run(&format!("DROP VIEW mine; {later}; {mine}"));
    assert!(problem(&db).contains("mine"));
}

#[test]
fn policies_on_the_owner_of_an_inner_view_are_named() {
    let db = db_with(&format!("{TABLES}; GRANT SELECT ON r, h TO PUBLIC"));
    let (_, other) = new_role(&db);
    other.run(&VIEW.replace("docs", "inside"));
    db.run(&format!("CREATE VIEW docs AS SELECT * FROM inside; {INDEX}"));
    db.run("ALTER TABLE h ENABLE ROW LEVEL SECURITY");
    db.fails(SEARCH, &["row-level security", "security_invoker"]);
    assert!(problem(&db).contains("security_invoker"));
    db.run("ALTER VIEW inside SET (security_invoker)");
    assert_eq!(found(&db, "red"), [1]);
}
