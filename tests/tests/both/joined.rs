//! Indexes on views, tried on the library catalogue in `examples/`.

use inlay_tests::{Db, on_both_hosts, params, repository};

use crate::support::{assert_same_catalogue, catalogue, numbers};

pub fn example(db: &Db, file: &str) -> String {
    let file = file.replace("HOST", db.pick("sqlite", "postgres"));
    std::fs::read_to_string(repository().join("examples/catalogue").join(file)).unwrap()
}

fn tables_and_view(db: &Db) {
    ["tables.sql", "view-HOST.sql"].iter().for_each(|file| db.run(&example(db, file)));
}

/// The catalogue, indexed with these further options.
pub fn library(db: &Db, options: &str) {
    tables_and_view(db);
    db.run(&example(db, "index.sql").replace("\"key\":", &format!("{options} \"key\":")));
}

#[track_caller]
fn found(db: &Db, query: &str) -> Vec<i64> {
    db.integers("SELECT id FROM catalogue_search($1) ORDER BY id", params![query])
}

/// The records that are waiting, which it then indexes.
#[track_caller]
fn touched(db: &Db) -> Vec<i64> {
    let fresh = db.integers(r#"SELECT id FROM catalogue_search('*', '{"stale": true}')"#, &[]);
    let mut records = found(db, "*");
    records.retain(|id| !fresh.contains(id));
    while db.one("SELECT inlay_work('catalogue_search')", &[]).integer() > 0 {}
    records
}

#[track_caller]
fn assert_sound(db: &Db) {
    assert_eq!(db.lines("SELECT * FROM inlay_verify('catalogue_search')", &[]), [""; 0]);
}

on_both_hosts! {
    fn a_record_follows_its_holdings_and_subjects(db: &Db) {
        library(db, "");
        assert_eq!((found(db, "harbour"), found(db, "oceans")), (vec![2, 4], vec![1, 4, 5]));
        let shown = "SELECT title, shelves, copies FROM catalogue_search('origin') WHERE copies > 1";
        assert_eq!(db.lines(shown, &[]), ["On the Origin of Species|Central QH365; Harbour QH365|2"]);
        let changes: [(&str, &str, &[i64]); 9] = [
            ("UPDATE holdings SET record_id = 5 WHERE id = 3", "harbour", &[4, 5]),
            ("UPDATE holdings SET branch = 'Hillside' WHERE id = 5", "hillside", &[3, 4]),
            ("DELETE FROM holdings WHERE id = 3", "harbour", &[]),
            ("UPDATE subjects SET name = 'Seas' WHERE id = 2", "topics:seas", &[1, 4, 5]),
            ("UPDATE records SET suppressed = NOT suppressed WHERE id IN (1, 6)", "topics:seas", &[4, 5, 6]),
            ("UPDATE subjects SET id = 9 WHERE id = 2", "topics:seas", &[]),
            ("INSERT INTO record_subjects VALUES (3, 9)", "topics:seas", &[3]),
            ("DELETE FROM subjects WHERE id = 9; DELETE FROM record_subjects WHERE subject_id = 9", "topics:seas", &[]),
            ("UPDATE records SET id = 7 WHERE id = 3", "silent -hillside", &[7]),
        ];
        for (change, query, records) in changes {
            let before = found(db, query);
            db.run(&format!("BEGIN; {change}"));
            assert_eq!(found(db, query), records, "{change}");
            db.run("ROLLBACK");
            assert_eq!(found(db, query), before, "{change}");
            db.run(change);
            assert_eq!(found(db, query), records, "{change}");
            assert_sound(db);
        }
    }

    fn a_change_touches_exactly_its_records(db: &Db) {
        library(db, r#""maintenance": "manual","#);
        let changes: [(&str, &[i64]); 4] = [
            ("UPDATE holdings SET record_id = 5 WHERE id = 3", &[2, 5]),
            ("DELETE FROM holdings WHERE id = 4", &[3]),
            ("UPDATE subjects SET name = 'Descent' WHERE id = 1", &[1, 2]),
            ("INSERT INTO subjects VALUES (4, 'Whales')", &[]),
        ];
        for (change, records) in changes {
            db.run(change);
            assert_eq!(touched(db), records, "{change}");
        }
        assert_sound(db);
    }

    fn renaming_a_common_subject_leaves_no_backlog_and_steps_stay_bounded(db: &Db) {
        library(db, "");
        db.run(&format!(
            "INSERT INTO records (id, title) SELECT n, 'Atlas' FROM {0}; INSERT INTO record_subjects SELECT n, 3 FROM {0}",
            numbers(100, 1299)
        ));
        let pending = || db.one("SELECT pending FROM inlay_status()", &[]).integer();
        db.run("UPDATE subjects SET name = 'Maps' WHERE id = 3");
        assert_eq!((pending(), found(db, "maps").len()), (0, 1201));
        let options = r#""maintenance": "manual", "key":"#;
        db.run(&example(db, "index.sql").replace("inlay_create", "inlay_ensure").replace("\"key\":", options));
        db.run("UPDATE subjects SET name = 'Charts' WHERE id = 3");
        db.run(r#"SELECT inlay_work('catalogue_search', '{"rows": 500}')"#);
        assert_eq!((pending(), found(db, "charts").len()), (701, 1201));
        assert_sound(db);
    }

    fn an_unwatched_table_is_refused_with_the_entry_to_add(db: &Db) {
        tables_and_view(db);
        let (before, index) = (catalogue(db), example(db, "index.sql"));
        let mistakes: [(&str, &str, &[&str]); 8] = [
            (r#""holdings": "record_id","#, "", &["\"holdings\": ", "watch"]),
            (r#""key": "id","#, "", &["view", "\"key\""]),
            (r#""holdings":"#, r#""holding":"#, &["holding", "did you mean"]),
            (r#""holdings": "record_id""#, r#""holdings": "record""#, &["record_id"]),
            (r#""holdings": "record_id""#, r#""holdings": 7"#, &["column", "query"]),
            (":id", ":ident", &["ident", "subjects"]),
            ("SELECT record_id FROM", "SELECT record_id, 1 FROM", &["watch", "key's columns"]),
            (":id", ":id; DELETE FROM records", &["one query"]),
        ];
        for (right, wrong, parts) in mistakes {
            db.fails(&index.replace(right, wrong), parts);
        }
        db.fails(r#"SELECT inlay_create('s', 'records', 'title', '{"watch": {"holdings": "record_id"}}')"#, &["view"]);
        assert_same_catalogue(db, &before);
        db.run(&index);
        db.run("SELECT inlay_drop('catalogue_search')");
        assert_same_catalogue(db, &before);
    }

    fn a_view_that_triggers_cannot_follow_is_refused(db: &Db) {
        tables_and_view(db);
        let views = [
            ("SELECT id, title || random() AS title FROM records", "random"),
            ("SELECT id, title || CURRENT_DATE AS title FROM records", "clock"),
            ("SELECT r.id, title FROM records AS r JOIN holdings ON record_id = r.id", "several rows with the key 2"),
            ("SELECT id, title FROM catalogue", "subjects"),
        ];
        for (number, (view, problem)) in views.iter().enumerate() {
            db.run(&format!("CREATE VIEW v{number} AS {view}"));
            let holdings = if number > 1 { r#", "holdings": "record_id""# } else { "" };
            let options = format!(r#"{{"key": "id", "watch": {{"records": "id"{holdings}}}}}"#);
            db.fails(&format!("SELECT inlay_create('s', 'v{number}', 'title', '{options}')"), &[problem]);
        }
    }

    fn a_redefined_view_is_followed_as_long_as_its_tables_are_watched(db: &Db) {
        library(db, "");
        let view = example(db, "view-HOST.sql");
        db.run(&format!("DROP VIEW catalogue; DELETE FROM holdings WHERE id = 3; {view}"));
        assert_eq!(found(db, "harbour"), [4]);

        db.run(&format!("DROP VIEW catalogue; {}", view.replace("r.title,", "'Book ' || r.title AS title,")));
        assert_eq!(found(db, "book").len(), 5);

        db.run("CREATE TABLE reviews (record_id integer, words text); INSERT INTO reviews VALUES (5, 'long')");
        let reviewed = "(SELECT max(words) FROM reviews WHERE record_id = r.id) AS author,";
        db.run(&format!("DROP VIEW catalogue; {}", view.replace("r.author,", reviewed)));
        db.fails("SELECT * FROM catalogue_search('long')", &["\"reviews\": "]);
        db.fails("SELECT inlay_repair('catalogue_search')", &["\"reviews\": ", "inlay_ensure"]);
        db.run("INSERT INTO holdings VALUES (9, 5, 'Annex', 'PS2384')");
        let index = example(db, "index.sql").replace("inlay_create", "inlay_ensure");
        db.run(&index.replace(r#""records":"#, r#""reviews": "record_id", "records":"#));
        db.run("INSERT INTO reviews VALUES (1, 'long')");
        assert_eq!((found(db, "long"), found(db, "annex")), (vec![1, 5], vec![5]));
    }

    fn renaming_a_watched_table_away_and_back_loses_no_change(db: &Db) {
        library(db, "");
        db.run("ALTER TABLE holdings RENAME TO copies");
        assert_eq!(found(db, "harbour").len(), 2);
        db.run("DELETE FROM copies WHERE id = 3; ALTER TABLE copies RENAME TO holdings");
        assert_eq!(found(db, "harbour"), [4]);
    }

    fn a_bad_row_of_a_view_stops_no_other(db: &Db) {
        let parse = db.pick("p.data ->> 'text'", "p.data::json ->> 'text'");
        db.run(&format!(
            r#"CREATE TABLE pages (id integer PRIMARY KEY, name text, data text);
               INSERT INTO pages SELECT n, 'p' || n, '{{"text": "fox"}}' FROM {};
               UPDATE pages SET data = '{{bad' WHERE id = 600;
               CREATE VIEW parsed AS SELECT name, {parse} AS body FROM pages AS p;
               SELECT inlay_create('s', 'parsed', 'body', '{{"key": "name", "watch": {{"pages": "name"}}}}');
               UPDATE pages SET name = CASE id WHEN 1 THEN 'p2' END WHERE id IN (1, 3)"#,
            numbers(1, 1100)
        ));
        let failures = db.lines("SELECT key, error FROM inlay_failures('s')", &[]);
        assert!(failures.len() == 2 && failures[0].starts_with("p2|the view has several") && failures[1].starts_with("p600|"), "{failures:?}");
        assert_eq!(db.integers("SELECT inlay_count('s', '*')", &[]), [1096]);
        assert_eq!(db.lines("SELECT * FROM inlay_verify('s')", &[]), [""; 0]);
    }

    fn composite_keys_a_table_read_twice_and_links_of_another_type(db: &Db) {
        db.run(
            r#"CREATE TABLE parts (shop text, id integer, parent text, name text, PRIMARY KEY (shop, id));
               INSERT INTO parts VALUES ('a', 1, NULL, 'bike'), ('a', 2, '1', 'wheel'), ('b', 1, NULL, 'cart');
               CREATE VIEW kits AS SELECT p.shop, p.id, p.name, max(c.name) AS part FROM parts AS p
                   LEFT JOIN parts AS c ON c.shop = p.shop AND c.parent = CAST(p.id AS text) GROUP BY p.shop, p.id, p.name;
               SELECT inlay_create('s', 'kits', 'name, part', '{"key": ["shop", "id"], "build": "later",
                   "watch": {"parts": [["shop", "id"], ["shop", "parent"]]}}')"#,
        );
        while db.one(r#"SELECT inlay_work('s', '{"rows": 1}')"#, &[]).integer() > 0 {}
        db.run("UPDATE parts SET shop = 'b' WHERE id = 2");
        assert_eq!(db.lines("SELECT shop, id, name FROM s('wheel') ORDER BY id", &[]), ["b|1|cart", "b|2|wheel"]);
        let arguments = db.rows("SELECT name, source, fields, options FROM inlay_status()", &[]);
        assert_eq!(db.integers("SELECT inlay_ensure($1, $2, $3, $4)", &arguments[0]), [0]);
    }
}
