//! `json value` fields. The histories in `browsing` hold their paths to a brute force as well.

use inlay_tests::snapshot::Site;
use inlay_tests::{Db, Host, on_both_hosts, params};
use serde_json::{Value as Json, json};

use crate::support::*;

fn index(db: &Db, fields: &str, documents: &[&str]) {
    db.run(TABLE);
    (1..).zip(documents).for_each(|(id, document)| insert(db, id, document));
    db.rows("SELECT inlay_create('docs_search', 'docs', $1)", params![fields]);
}

#[track_caller]
fn passing(db: &Db, filter: Json) -> Vec<i64> {
    found_with(db, "*", &json!({"filter": filter}).to_string())
}

#[track_caller]
fn facets(db: &Db, name: &str) -> Vec<String> {
    db.lines("SELECT value, count FROM inlay_facets('docs_search', '*', $1)", params![name])
}

#[track_caller]
fn sorted(db: &Db, name: &str) -> Vec<i64> {
    db.integers("SELECT id FROM docs_search('*', $1)", params![json!({"sort": name}).to_string()])
}

on_both_hosts! {
    fn a_path_goes_through_objects_and_arrays(db: &Db) {
        index(db, "body json value", &[
            r#"{"a": {"b": 1}, "ab": 2, "A": 3}"#,
            r#"{"a": [{"b": [[2], 3]}, {"c": 1}, 4]}"#,
            r#"{"a.b": 5, "": {"": 6}, "Z\u00fcrich 1": "\u00e9"}"#,
            r#"[{"a": {"b": true}}, "loose"]"#,
            "7",
        ]);
        for (name, values) in [
            ("body.a.b", &["1|2", "2|1", "3|1", "5|1"][..]),
            ("BODY.a.c", &["1|1"]),
            ("body.a", &["4|1"]),
            ("body.A", &["3|1"]),
            ("body..", &["6|1"]),
            ("body.Zürich 1", &["é|1"]),
            ("body", &["7|1", "loose|1"]),
            ("body.b", &[]),
            ("body.a.0", &[]),
        ] {
            assert_eq!(facets(db, name), values, "{name}");
        }
        assert_eq!(passing(db, json!({"body.a.b": true})), [1, 4]);
        assert_eq!(passing(db, json!({"body.a.b": {"$gt": 2, "$lt": 9}})), [2, 3]);
        assert_eq!(passing(db, json!({"body": {"$prefix": "lo"}})), [4]);
        assert_eq!((sorted(db, "-body.a.b"), sorted(db, "body.none")), (vec![3, 2, 1, 4, 5], vec![1, 2, 3, 4, 5]));
    }

    fn null_is_a_path_that_holds_nothing(db: &Db) {
        index(db, "body json value", &[
            r#"{"a": null}"#, "{}", "null", "", r#"{"a": []}"#, r#"{"a": {}}"#, r#"{"a": ""}"#, r#"{"a": {"b": null}}"#,
            r#"{"a.b": 1}"#, r#"{"a": [null]}"#,
        ]);
        db.run("INSERT INTO docs (id) VALUES (0)");
        assert_eq!(passing(db, json!({"body.a": null})), [0, 1, 2, 3, 4]);
        assert_eq!(passing(db, json!({"body.a": {"$ne": null}})), [5, 6, 7, 8, 9, 10]);
        assert_eq!(passing(db, json!({"body.a": [null, ""]})), [0, 1, 2, 3, 4, 7]);
        assert_eq!(passing(db, json!({"body": null})), [0, 3, 4]);
        assert_eq!((facets(db, "body.a"), status(db, "failed")), (vec!["|1".to_owned()], 0));
    }

    fn a_path_boosts_as_a_field_of_its_own_does(db: &Db) {
        let fields = "title, body json value, votes value, day value, none value";
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, title text, body text, votes text, day text, none text)");
        db.rows("SELECT inlay_create('docs_search', 'docs', $1)", params![fields]);
        let mut rng = fastrand::Rng::with_seed(1);
        for ids in [0..3000, 2500..3200, 100..110] {
            let (first, last) = (ids.start, ids.end - 1);
            let row = |id| {
                let votes = Json::from_iter((0..rng.u8(..3)).map(|_| rng.u32(..1 << 20) >> rng.u8(..20)));
                let (day, title) = (format!("2026-03-{:02}", rng.u8(1..29)), "fox ".repeat(rng.usize(1..5)));
                let body = json!({"a": id, "of": {"votes": votes, "day": day}, "z": 1e9});
                format!("({id}, '{title} hen', '{body}', '{votes}', '{day}', NULL)")
            };
            let rows = ids.map(row).collect::<Vec<_>>().join(", ");
            db.run(&format!("DELETE FROM docs WHERE id BETWEEN {first} AND {last}; INSERT INTO docs VALUES {rows}"));
        }
        for boost in [
            r#""@votes""#,
            r#""@none""#,
            r#"{"field": "@day", "half_life": "3 days"}"#,
            r#"[{"field": "@votes", "half_life": 50, "origin": 100}, {"filter": {"@day": "2026-03-09"}, "by": 2}]"#,
        ] {
            for limit in [10, 5000] {
                let [own, path] = ["", "body.of."].map(|path| {
                    let options = format!(r#"{{"boost": {}}}"#, boost.replace('@', path));
                    db.rows(&format!("SELECT id, _score FROM docs_search('fox', $1) LIMIT {limit}"), params![options])
                });
                assert!(own.len() >= 10 && own == path, "{boost}, the first {limit}");
            }
        }
    }

    fn numbers_compare_by_value(db: &Db) {
        let numbers = ["1e2", "100.0", "0.10000000000000001", "-0", "123456789012345678901234567891", "1e999"];
        let documents = numbers.map(|number| format!(r#"{{"n": {number}}}"#));
        index(db, "body json value", &documents.each_ref().map(String::as_str));
        assert_eq!(facets(db, "body.n"), ["100|2", "0|1", "0.1|1", "123456789012345678901234567891|1", "1e999|1"]);
        assert_eq!(passing(db, json!({"body.n": [0.1, "123456789012345678901234567891"]})), [3, 5]);
    }

    fn long_paths_and_values_stay_apart(db: &Db) {
        let keys = Vec::from_iter((55..70).flat_map(|length| ["a", "b"].map(|last| "k".repeat(length) + last)));
        let wide = |last: &str| "é".repeat(200) + last;
        let nested = Json::from_iter(keys.iter().zip(0..).map(|(key, n)| (key.clone(), json!({"x": n}))));
        let dotted = Json::from_iter(keys.iter().zip(0..).map(|(key, n)| (format!("{key}.x"), json!(n))));
        let deep = format!("{}1{}", r#"{"d":"#.repeat(20_000), "}".repeat(20_000));
        let texts = ["b", "a", "c"].map(|last| json!({"w": wide(last), "other": wide("z")}).to_string());
        index(db, "title, body json value", &[&texts[0], &texts[1], &texts[2], &nested.to_string(), &dotted.to_string(), &deep]);
        let (whole, without_column) = (Site::default(), Site::default());
        whole.release(db, &[]);
        without_column.release(db, &["--columns", "title"]);
        for db in [db, &whole.reader(), &without_column.reader()] {
            for (key, n) in keys.iter().zip(0..) {
                assert_eq!(facets(db, &format!("body.{key}.x")), [format!("{n}|2")]);
            }
            assert_eq!(passing(db, json!({format!("body{}", ".d".repeat(20_000)): 1})), [6]);
            assert_eq!(passing(db, json!({format!("body{}", ".d".repeat(19_999)): 1})), [0; 0]);
            assert_eq!(facets(db, "body.w"), ["a", "b", "c"].map(|last| wide(last) + "|1"));
            assert_eq!(sorted(db, "body.w")[..3], [2, 1, 3]);
            assert_eq!(passing(db, json!({"body.w": {"$gt": wide("a")}})), [1, 3]);
            assert_sound(db);
        }
    }

    fn distinct_keys_take_no_more_room_than_as_many_values(db: &Db) {
        db.run(TABLE);
        insert_many(db, 1, 10_000, "'{\"key' || n || '\": 1}'");
        db.run("UPDATE docs SET title = 'key' || id");
        let bytes = |fields: &str| {
            db.rows("SELECT inlay_create('docs_search', 'docs', $1)", params![fields]);
            let bytes = status(db, "bytes");
            db.run("SELECT inlay_drop('docs_search')");
            bytes
        };
        let (keys, values) = (bytes("body json value"), bytes("title value"));
        assert!(keys <= values, "{keys} bytes against {values}");
    }

    fn a_field_of_its_own_comes_before_a_path(db: &Db) {
        let fields = r#"body json, body json value, (lower(body)) AS "body.a" value, (upper(body)) AS "body.b" json value"#;
        index(db, fields, &[r#"{"a": "X", "b": {"A": "y"}, "c": "fox"}"#]);
        assert_eq!(facets(db, "body.a"), [r#"{"a": "x", "b": {"a": "y"}, "c": "fox"}|1"#]);
        assert_eq!((facets(db, "body.b.A"), facets(db, "body.c")), (vec!["X|1".to_owned()], vec!["fox|1".to_owned()]));
        assert_eq!(found(db, "fox"), [1]);
        let words = r#"SELECT value FROM inlay_complete('docs_search', 'f', '{"field": "body"}')"#;
        assert_eq!(db.lines(words, &[]), ["fox"]);
        assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), [fields]);
    }

    fn a_condition_on_the_column_compares_the_whole_text(db: &Db) {
        index(db, "body json value", &[r#"{"a": 1}"#, "null"]);
        let ids = |condition: &str| db.integers(&format!("SELECT id FROM docs_search('*') WHERE body {condition}"), &[]);
        assert_eq!((ids(r#"= '{"a": 1}'"#), ids("= 'null'"), ids("IS NULL")), (vec![1], vec![2], vec![]));
    }

    fn text_that_is_not_json_has_no_values_and_is_listed(db: &Db) {
        index(db, "body json, body json value", &[r#"{"a": "fox", "#]);
        assert_eq!((passing(db, json!({"body.a": null})), found(db, "fox")), (vec![1], vec![1]));
        let failures = db.lines("SELECT key, error FROM inlay_failures('docs_search')", &[]);
        assert!(failures.len() == 1 && failures[0].starts_with("1|field \"body\": it is not JSON"), "{failures:?}");
    }

    fn wrong_names_are_refused_with_a_remedy(db: &Db) {
        index(db, "title value, body json value", &[]);
        for (filter, parts) in [
            (json!({"title.a": 1}), &["title json value"][..]),
            (json!({"bodi.a": 1}), &["bodi.a", "body"]),
            (json!({"body": {"a": 1}}), &["body.a"]),
            (json!({"body.a": {"$contains": "x"}}), &["body.a", "substring"]),
        ] {
            db.fails(&format!("SELECT inlay_count('docs_search', '*', '{}')", json!({"filter": filter})), parts);
        }
        db.fails("SELECT inlay_create('other', 'docs', 'body value, body json value')", &["twice"]);
    }
}

#[test]
fn json_columns_on_postgres_have_paths() {
    let db = &Db::new(Host::Postgres);
    db.run(
        r#"CREATE TABLE docs (id integer PRIMARY KEY, a json, b jsonb, c jsonb[]);
           INSERT INTO docs VALUES (1, '{"n": 1e2}', '{"n": 1e2, "o": {"p": 1.50}}', ARRAY['{"n": 1}', '{"n": 2}']::jsonb[]);
           SELECT inlay_create('docs_search', 'docs', 'a json value, b json value, c json value, (b->''o'') AS d json value')"#,
    );
    let site = Site::default();
    site.release(db, &[]);
    for db in [db, &site.reader()] {
        assert_eq!(passing(db, json!({"a.n": 100, "b.n": 100, "c.n": 2, "d.p": 1.5})), [1]);
        assert_sound(db);
    }
}
