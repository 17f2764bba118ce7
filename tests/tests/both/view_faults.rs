//! Views, entries of `watch` and migrations that could leave an index wrong or stuck.

use inlay_tests::{Db, on_both_hosts};

use crate::support::{assert_sound, finish, found, work};

const TABLES: &str = "
    CREATE TABLE r (id integer PRIMARY KEY, t text);
    CREATE TABLE h (id integer PRIMARY KEY, rid integer, s text, u text, spare text);
    INSERT INTO r VALUES (1, 'fox'), (2, 'hen'), (3, 'hen');
    INSERT INTO h VALUES (1, 1, 'red', 'den', NULL), (2, 1, 'red', 'den', NULL)";
const VIEW: &str =
    "CREATE VIEW v AS SELECT id, t, (SELECT max(s) FROM h WHERE rid = r.id) AS s FROM r";
const BOTH: &str = r#""r": "id", "h": "rid""#;
const SEARCH: &str = "SELECT * FROM docs_search('fox')";
const REPAIR: &str = "SELECT inlay_repair('docs_search')";

fn ensure(view: &str, watch: &str, options: &str) -> String {
    format!(
        r#"SELECT inlay_ensure('docs_search', '{view}', 't, s', '{{{options} "key": "id", "watch": {{{watch}}}}}')"#
    )
}

fn later(view: &str, watch: &str) -> String {
    ensure(view, watch, r#""build": "later","#)
}

fn indexed(db: &Db) {
    db.run(&format!("{TABLES}; {VIEW}; {}", ensure("v", BOTH, "")));
}

fn problem(db: &Db) -> String {
    db.lines("SELECT coalesce(problem, '') FROM inlay_status()", &[]).concat()
}

/// The error that the work ends in, which the status must show too.
#[track_caller]
fn assert_stalls(db: &Db, parts: &[&str]) {
    let step = r#"SELECT inlay_work('docs_search', '{"rows": 1}')"#;
    assert!((0..50).any(|_| db.try_rows(step, &[]).is_err()), "the work does not fail");
    db.fails(step, parts);
    let problem = problem(db);
    assert!(parts.iter().all(|part| problem.contains(part)), "{problem}");
}

on_both_hosts! {
    fn a_query_that_fails_on_a_row_names_the_repair_and_not_the_value(db: &Db) {
        let key = db.pick("SELECT :u ->> ''r''", "SELECT :u::int");
        db.run(&format!("{TABLES}; {VIEW}; {}", ensure("v", &format!(r#""r": "id", "h": ["rid", "{key}"]"#), "")));
        db.run("INSERT INTO h VALUES (3, 2, 'brown', 'hunter2', NULL)");
        db.fails(SEARCH, &["watch", "inlay_repair"]);
        assert_stalls(db, &["watch", "inlay_repair"]);
        assert!(!problem(db).contains("hunter2"));
        db.run(REPAIR);
        assert_eq!((found(db, "brown"), problem(db)), (vec![2], String::new()));
    }

    fn columns_changed_while_the_view_is_dropped_are_noticed(db: &Db) {
        indexed(db);
        db.run(&format!("DROP VIEW v; ALTER TABLE h DROP COLUMN spare; ALTER TABLE h ADD t text; {VIEW}"));
        assert_eq!(found(db, "red"), [1]);
        db.run("DROP VIEW v");
        db.fails(SEARCH, &["view"]);
        db.run(&format!("ALTER TABLE h RENAME s TO x; ALTER TABLE h RENAME u TO s; ALTER TABLE h RENAME x TO u; {VIEW}"));
        assert_eq!(found(db, "den"), [1]);
        db.run("DROP VIEW v");
        let is_dropped = db.try_run("ALTER TABLE h DROP COLUMN s; ALTER TABLE h ADD s text").is_ok();
        db.run(VIEW);
        assert_eq!(is_dropped, db.pick(false, true));
        assert_sound(db);
        db.run("ALTER TABLE h RENAME TO g; UPDATE g SET s = 'owl'");
        assert_eq!(found(db, "owl"), db.integers("SELECT DISTINCT rid FROM g ORDER BY 1", &[]));
    }

    fn a_generation_whose_rows_have_failed_does_not_take_over(db: &Db) {
        indexed(db);
        let raises = db.pick("(t ->> ''a'') = 1", "t::int = 1");
        db.run(&ensure("v", BOTH, &format!(r#""build": "later", "where": "{raises}","#)));
        assert_stalls(db, &["key 1", "old one stays"]);
        db.run("CREATE VIEW w AS SELECT r.id, t, u AS s FROM r LEFT JOIN h ON rid = r.id");
        db.run(&later("w", BOTH));
        assert_stalls(db, &["key 1", "several rows"]);
        assert_eq!(found(db, "red"), [1]);
        db.run("DELETE FROM h WHERE id = 2");
        finish(db);
        assert_eq!(found(db, "den"), [1]);
    }

    fn an_error_outside_the_select_list_names_its_remedy(db: &Db) {
        let test = db.pick("(t ->> '$') > 0", "t::int > 0");
        db.run(&format!(
            "CREATE TABLE r (id integer PRIMARY KEY, t text); INSERT INTO r VALUES (1, '1'), (2, '2'), (3, 'x');
             CREATE VIEW v AS SELECT id, t, t AS s FROM r WHERE {test}"
        ));
        db.fails(&ensure("v", r#""r": "id""#, ""), &["correct the row"]);
        db.run(&later("v", r#""r": "id""#));
        assert_stalls(db, &["correct the row"]);
        db.run("UPDATE r SET t = '3' WHERE id = 3");
        finish(db);
        assert_eq!(found(db, "*"), [1, 2, 3]);
    }

    fn a_view_whose_rows_depend_on_other_keys_is_refused(db: &Db) {
        db.run(TABLES);
        let ranked = |window: &str| format!("SELECT id, t, coalesce(max(t) OVER {window}, '') AS s FROM r");
        let views = [
            ("SELECT id, t, t AS s FROM r ORDER BY id LIMIT 2".to_owned(), Some("LIMIT")),
            (ranked("(ORDER BY id)"), Some("other keys")),
            (ranked("(PARTITION BY t)"), Some("other keys")),
            (ranked("w") + " WINDOW w AS ()", Some("other keys")),
            (ranked("(PARTITION BY t, id)"), None),
            ("SELECT id, t, (SELECT r.t LIMIT 1) AS s FROM r".to_owned(), None),
        ];
        for (number, (view, problem)) in views.into_iter().enumerate() {
            db.run(&format!("CREATE VIEW v{number} AS {view}"));
            let index = ensure(&format!("v{number}"), r#""r": "id""#, "");
            match problem {
                Some(problem) => drop(db.fails(&index, &[problem])),
                None => db.run(&index),
            }
        }
        db.run(&ensure("v2", r#""r": ["id", "SELECT id FROM r WHERE t = :t"]"#, ""));
    }

    fn an_entry_that_cannot_work_is_refused(db: &Db) {
        db.run(&format!("{TABLES}; {VIEW}; CREATE TABLE links (a integer, b integer)"));
        let queries = [
            ("SELECT rid FROM h WHERE id = :id", "row itself"),
            ("SELECT r.id FROM r JOIN h AS x ON rid = r.id WHERE :id = x.id", "row itself"),
            ("SELECT id FROM v WHERE s = :s", "itself"),
            ("SELECT a FROM links WHERE b = :id", "would be missed"),
            ("SELECT id FROM r WHERE id = ?", db.pick(":name", "cannot be run")),
        ];
        let watching = |query: &str| ensure("v", &format!(r#""r": "id", "h": "{query}""#), "");
        for (query, problem) in queries {
            db.fails(&watching(query), &[problem]);
        }
        db.run(&watching("SELECT :rid UNION SELECT r.id FROM r JOIN h ON rid = r.id WHERE r.id = :id"));
    }

    fn a_broken_index_does_not_stop_its_successor(db: &Db) {
        indexed(db);
        db.run(&VIEW.replace("VIEW v", "VIEW w").replace("max(s)", "max(u)"));
        db.run(&later("w", BOTH));
        work(db, 1);
        db.run("DROP VIEW v");
        assert_eq!(db.integers(&later("w", BOTH), &[]), [0]);
        finish(db);
        assert_eq!(found(db, "den"), [1]);
        assert_sound(db);
    }
}
