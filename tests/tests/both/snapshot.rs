//! `inlay snapshot build`: a copy from either host answers as its source does.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use inlay_tests::snapshot::{Site, fails, succeeds};
use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::support::*;

const FIELDS: &str =
    "title^3, body, tags, tags value, price value, (upper(title)) AS loud value, place vector(2)";
const READS: [&str; 13] = [
    "SELECT id, _score FROM docs_search('fox word3 tag2')",
    "SELECT id, _score FROM docs_search('\"red fox\" runn* -title:title1')",
    r#"SELECT id, _score FROM docs_search('fox', '{"vector": [1, 2], "filter": {"price": {"$gte": 1.5}}}')"#,
    r#"SELECT id FROM docs_search('*', '{"sort": "-price", "filter": {"tags": "tag1"}}')"#,
    "SELECT * FROM inlay_facets('docs_search', 'fox', 'price')",
    "SELECT * FROM inlay_facets('docs_search', '*', 'tags')",
    "SELECT field, value, count, CAST(keys AS text) FROM inlay_complete('docs_search', 'wide')",
    "SELECT field, value, count, CAST(keys AS text) FROM inlay_complete('docs_search', '')",
    r#"SELECT value, count FROM inlay_complete('docs_search', 'w', '{"field": "body", "filter": {"loud": "TITLE2"}}')"#,
    r#"SELECT value, count FROM inlay_complete('docs_search', 't', '{"sort": "-price", "query": "fox"}')"#,
    r#"SELECT value, count FROM inlay_complete('docs_search', 'w', '{"sort": "price", "field": "body"}')"#,
    "SELECT * FROM inlay_terms('docs_search')",
    "SELECT key, error FROM inlay_failures('docs_search')",
];
const LIKE: &str = "SELECT id, _score FROM docs_search('', '{\"like\": 8}')";

/// Has deleted, excluded, queued and failed rows, and values of every kind.
fn catalogue(db: &Db) {
    let (tags, price) = db.pick(("text", "real"), ("text[]", "numeric"));
    let list = db.pick("json_array('tag' || (n % 3), 'a\nb')", "ARRAY['tag' || (n % 3), 'a\nb']");
    db.run(&format!(
        "CREATE TABLE docs (id integer PRIMARY KEY, title text, body text, tags {tags}, price {price},
                            place text, url text, banned integer);
         INSERT INTO docs SELECT n, 'Title' || (n % 7), 'the red fox is running word' || (n % 11) || ' w' || n,
             {list}, (n % 9) * 0.25, CASE WHEN n <> 8 THEN '[' || n || ', 3]' END, '/page/' || n, 0 FROM {}",
        numbers(1, 300)
    ));
    db.run(&format!(
        r#"SELECT inlay_create('docs_search', 'docs', '{FIELDS}', '{{"where": "banned = 0"}}')"#
    ));
    db.run(&format!(
        "UPDATE docs SET body = 'secretword', url = 'secreturl', title = 'secrettitle' WHERE id > 250;
         UPDATE docs SET title = 'wide {}' || id WHERE id IN (3, 4)",
        "x ".repeat(300)
    ));
    db.run("DELETE FROM docs WHERE id > 260; UPDATE docs SET banned = 1 WHERE id > 250");
    db.run("UPDATE docs SET place = '[1]', price = 1.00000000000000000000001 WHERE id = 5");
}

#[track_caller]
fn assert_same(source: &Db, copy: &Db, reads: &[&str]) {
    for sql in reads {
        let expected = source.rows(sql, &[]);
        assert!(!expected.is_empty(), "{sql} finds nothing");
        assert_eq!(copy.rows(sql, &[]), expected, "{sql}");
    }
    assert_sound(copy);
}

fn holds(site: &Site, text: &str) -> bool {
    fs::read(&site.file).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
}

on_both_hosts! {
    fn a_copy_answers_as_its_source(db: &Db) {
        catalogue(db);
        let site = Site::default();
        let manifest = site.release(db, &["--rows", "70"]);
        assert_eq!((&manifest["rows"], &manifest["failed"]), (&250.into(), &1.into()));
        assert_eq!(manifest["size"], fs::metadata(&site.file).unwrap().len());
        let copy = site.reader();
        assert_same(db, &copy, &READS);
        assert_same(db, &copy, &[LIKE, "SELECT id, title, loud FROM docs_search('word3')"]);
        assert_eq!(copy.lines("SELECT tags, price FROM docs WHERE id = 10", &[]), [r#"["tag1","a\nb"]|0.25"#]);
        assert_eq!(copy.lines("SELECT segments, pending FROM inlay_status", &[]), ["1|0"]);
        assert_eq!(copy.integers("PRAGMA freelist_count", &[]), [0]);
        assert!(holds(&site, "red fox") && !holds(&site, "secret") && !holds(&site, "/page/"));
        assert_eq!(db.rows("SELECT * FROM inlay_snapshot()", &[]).len(), 0);
    }

    fn columns_choose_what_is_kept(db: &Db) {
        catalogue(db);
        let site = Site::default();
        site.release(db, &["--columns", "URL, tags", "--rows", "100"]);
        let copy = site.reader();
        assert_eq!(copy.columns("SELECT * FROM docs").unwrap(), ["id", "url", "tags"]);
        assert_eq!(copy.columns("SELECT * FROM docs_search('fox')").unwrap(), ["id", "tags", "_score"]);
        assert_same(db, &copy, &READS);
        assert_same(db, &copy, &["SELECT url FROM docs_search('word3') JOIN docs USING (id) ORDER BY id"]);
        copy.fails(LIKE, &["leaves out the column \"title\"", "--columns"]);
        assert!(!holds(&site, "red fox") && !holds(&site, "secret"));

        for (columns, kept) in [("", 1), ("*", 9)] {
            site.release(db, &["--columns", columns]);
            assert_eq!(site.reader().columns("SELECT * FROM docs").unwrap().len(), kept);
            assert_same(db, &site.reader(), &READS);
        }
        fails(site.build(db, &["--columns", "urk"]), "did you mean \"url\"");
    }

    fn wide_columns_shorten_pages(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, attachment text)");
        for id in 1..=7 {
            db.rows("INSERT INTO docs VALUES ($1, 'fox', $2)", params![id, "x".repeat(3 << 20)]);
        }
        db.run("SELECT inlay_create('docs_search', 'docs', 'body')");
        let page = db.one(r#"SELECT length(inlay_export('docs_search', '{"columns": ["attachment"]}'))"#, &[]);
        assert!(page.integer() < 10 << 20);
        let site = Site::default();
        site.release(db, &["--columns", "attachment"]);
        assert_same(db, &site.reader(), &["SELECT id, length(attachment) FROM docs ORDER BY id"]);
    }

    fn odd_names_keys_and_views_are_copied(db: &Db) {
        db.run(&format!(
            r#"CREATE TABLE parts (shelf text, n integer, note text, PRIMARY KEY (shelf, n));
               INSERT INTO parts SELECT 'Shelf ' || (n % 4), n, 'fox ' || n FROM {};
               CREATE VIEW "it's a ""view""" AS SELECT shelf, n, note AS "the; note", n * 2 AS twice FROM parts"#,
            numbers(1, 40)
        ));
        let options = r#"{"key": ["shelf", "n"], "watch": {"parts": ["shelf", "n"]}}"#;
        db.rows("SELECT inlay_create('docs_search', $1, $2, $3)", params![r#""it's a ""view""""#, r#""the; note""#, options]);
        let site = Site::default();
        site.release(db, &["--rows", "7", "--columns", "*"]);
        let all = r#"SELECT * FROM "it's a ""view""" ORDER BY n"#;
        assert_same(db, &site.reader(), &["SELECT * FROM docs_search('fox 7')", all]);
        succeeds(site.on_file("suppress", &[r#"[ "Shelf 3", "7" ]"#]));
        assert_eq!(count(&site.reader(), "7"), 0);
        fails(site.on_file("suppress", &["7"]), "[shelf, n]");
    }

    fn an_empty_index_is_copied(db: &Db) {
        docs(db, &[]);
        let site = Site::default();
        assert_eq!(site.release(db, &[])["rows"], 0);
        assert_eq!(count(&site.reader(), "*"), 0);
    }

    fn a_copy_is_one_state_of_a_source_that_is_written(db: &Db) {
        docs(db, &[]);
        insert_many(db, 1, 200, "'fox turn0 word' || (n % 9)");
        let (site, writer, is_done) = (Site::default(), db.connect(), &AtomicBool::new(false));
        let read = "SELECT id, body, _score FROM docs_search('fox word3 turn1')";
        let (states, copies) = std::thread::scope(|scope| {
            let states = scope.spawn(move || {
                let mut states = vec![writer.rows(read, &[])];
                for turn in (1..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    // Changes the first page and the last together.
                    let (early, late) = (turn % 20 + 1, 200 - turn % 20);
                    writer.run(&format!("UPDATE docs SET body = 'fox turn{turn}' WHERE id IN ({early}, {late})"));
                    states.push(writer.rows(read, &[]));
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                states
            });
            let copy = |_| {
                site.release(db, &["--rows", "10"]);
                site.reader().rows(read, &[])
            };
            let copies = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| Vec::from_iter((0..4).map(copy))));
            is_done.store(true, Ordering::Relaxed);
            (states.join().unwrap(), copies.unwrap())
        });
        let place = |copy: &Vec<Vec<Value>>| states.iter().position(|state| state == copy).expect("a state of the source");
        assert!(copies.iter().map(place).is_sorted_by(|a, b| a < b));
    }

    fn gates_keep_a_bad_build_from_the_channel(db: &Db) {
        animals(db);
        let site = Site::default();
        let good = site.release(db, &["--sentinel", "arctic"]);
        fails(site.build(db, &["--sentinel", "absent"]), "the sentinel finds no row");
        fails(site.build(db, &["--channel", "PROD"]), "--allow-prod");
        fails(site.build(db, &["--channel", "../up"]), "letters");

        // A row changes behind the triggers' back.
        if db.host() == inlay_tests::Host::Sqlite {
            db.sqlite().set_db_config(inlay_tests::rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
            db.run("UPDATE docs SET body = 'arctic' WHERE id = 1");
            fails(site.build(db, &["--sentinel", "arctic"]), "answers \"arctic\" otherwise");
            db.run("DELETE FROM docs WHERE id = 6");
            fails(site.build(db, &[]), "has 5 rows, but the source's index has 6");
        }
        assert_eq!(succeeds(site.pull(&[]))["build"], good["build"]);
        assert_eq!(fs::read_dir(site.store.join("staging")).unwrap().count(), 4, "a build, its manifest, the pointer and the lock");
    }
}
