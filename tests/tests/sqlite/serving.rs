//! Pulling, rolling back and suppressing, beside open readers.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use inlay_tests::rustix::process::{Pid, Signal, kill_process};
use inlay_tests::snapshot::{Site, fails, snapshot_command, succeeds};
use inlay_tests::{Db, Host, wait_until};
use serde_json::json;

pub fn source() -> Db {
    let db = Db::new(Host::Sqlite);
    db.run(
        "CREATE TABLE docs (id integer PRIMARY KEY, body text, name text, place text);
         INSERT INTO docs VALUES (1, 'red fox', 'Ann', '[1, 0]'), (2, 'fox fox hen', 'Anders', '[1, 1]'), (-3, 'owl', 'Bo', '[0, 1]');
         SELECT inlay_create('docs_search', 'docs', 'body, name value, place vector(2)')",
    );
    db
}

fn answers(db: &Db) -> Vec<Vec<String>> {
    let reads = [
        "SELECT id, _score FROM docs_search('fox hen owl')",
        r#"SELECT id FROM docs_search('', '{"vector": [1, 1], "stale": true}')"#,
        "SELECT value, keys FROM inlay_complete('docs_search', 'an')",
        r#"SELECT value, count FROM inlay_complete('docs_search', '', '{"field": "body"}')"#,
        "SELECT * FROM inlay_facets('docs_search', '*', 'name')",
        "SELECT * FROM inlay_terms('docs_search')",
        "SELECT id FROM docs_search('*') WHERE id = 2",
        "SELECT * FROM inlay_verify('docs_search')",
    ];
    reads.map(|sql| db.lines(sql, &[])).into()
}

fn reopens(reader: &Db) -> bool {
    reader.one("SELECT reopen FROM inlay_snapshot()", &[]).integer() == 1
}

#[test]
fn readers_see_no_error_across_a_hundred_adoptions() {
    let (db, site, is_done) = (source(), &Site::default(), &AtomicBool::new(false));
    site.release(&db, &[]);
    let (first, before) = (site.reader(), answers(&db));
    std::thread::scope(|scope| {
        let read = |keeps_connection: bool| {
            let (mut reader, mut seen) = (site.reader(), Vec::new());
            while !is_done.load(Ordering::Relaxed) {
                let rows = reader.one("SELECT count(*) FROM docs", &[]);
                assert_eq!(reader.one("SELECT count(body) FROM docs_search('*')", &[]), rows);
                seen.push(rows.integer());
                if !keeps_connection || reopens(&reader) {
                    reader = site.reader();
                }
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
            assert!(seen.is_sorted() && seen.last() > seen.first());
        };
        let _readers = [true, false].map(|keeps| scope.spawn(move || read(keeps)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..100 {
                db.run("INSERT INTO docs (body) VALUES ('fox')");
                site.release(&db, &[]);
            }
        }));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert!(reopens(&first) && answers(&first) == before);
    assert_eq!(
        fs::read_dir(site.store.join("staging")).unwrap().count(),
        2 * 3 + 2,
        "three builds are kept"
    );
}

#[test]
fn a_rollback_holds_until_a_new_build() {
    let (db, site) = (source(), Site::default());
    let good = site.release(&db, &[])["build"].clone();
    fails(site.on_file("rollback", &[]), "no previous build");
    let reader = site.reader();
    let bad_manifest = site.release(&db, &[]);
    let bad = bad_manifest["build"].clone();
    assert!(reopens(&reader));
    let mut watcher = site.pull(&["--watch", "0.01"]).spawn().unwrap();
    assert_eq!(succeeds(site.on_file("rollback", &[])), json!({"build": good, "rolled_back": bad}));
    let mut log = std::io::BufRead::lines(std::io::BufReader::new(watcher.stdout.take().unwrap()));
    assert!(log.by_ref().any(|line| line.unwrap().contains("rolled_back")));
    assert!(!reopens(&reader) && site.served() == good);
    assert_eq!(succeeds(site.pull(&[]))["outcome"], "rolled_back");

    let mended = succeeds(site.build(&db, &[]))["build"].clone();
    wait_until("the watcher adopts the new build", || site.served() == mended);
    kill_process(Pid::from_child(&watcher), Signal::TERM).unwrap();
    assert!(watcher.wait().unwrap().success());
    succeeds(site.on_file("rollback", &[]));
    // As a mirror that lags would have it.
    fs::write(site.store.join("staging/current.json"), bad_manifest.to_string()).unwrap();
    assert_eq!(succeeds(site.pull(&[]))["outcome"], "rolled_back");
    assert_eq!(succeeds(site.pull(&["--again"]))["outcome"], "adopted");

    fs::remove_file(&site.file).unwrap();
    fs::write(&site.file, "damaged").unwrap();
    assert_eq!(
        succeeds(site.on_file("rollback", &[])),
        json!({"build": good, "rolled_back": null})
    );
}

#[test]
fn suppressed_keys_never_come_to_mean_other_rows() {
    let (db, site) = (source(), Site::default());
    site.release(&db, &[]);
    succeeds(site.on_file("suppress", &["1"]));
    db.run(r#"CREATE UNIQUE INDEX names ON docs (name); SELECT inlay_ensure('docs_search', 'docs', 'body', '{"key": "name"}')"#);
    succeeds(site.build(&db, &[]));
    fails(site.pull(&[]), "another key");
    succeeds(site.on_file("suppress", &["--undo", "1"]));
    assert_eq!(succeeds(site.pull(&[]))["outcome"], "adopted");
}

#[test]
fn status_tells_a_stale_snapshot() {
    let (db, site) = (source(), Site::default());
    fails(site.on_file("status", &[]), "does not exist");
    let manifest = site.release(&db, &[]);
    let status = succeeds(site.on_file("status", &["--max-age", "3h"]));
    assert!(
        ["build", "channel", "rows", "watermark", "created"]
            .iter()
            .all(|&fact| status[fact] == manifest[fact])
    );
    fails(site.on_file("status", &["--max-age", "1ns"]), "stale");
    assert_eq!(site.release(&db, &[])["watermark"], manifest["watermark"]);
    db.run("UPDATE docs SET body = 'hen'");
    assert_ne!(site.release(&db, &[])["watermark"], manifest["watermark"]);
}

#[test]
fn a_suppressed_row_is_gone_for_every_reader() {
    let (db, site) = (source(), Site::default());
    site.release(&db, &["--columns", ""]);
    let (oldest, whole) = (site.reader(), answers(&db));
    site.release(&db, &[]);
    site.release(&db, &[]);
    let newest = site.reader();
    db.run("BEGIN; DELETE FROM docs WHERE id IN (2, -3)");
    let without = answers(&db);
    db.run("ROLLBACK");
    let all_answer = |expected: &Vec<Vec<String>>| {
        [&oldest, &newest, &site.reader()]
            .into_iter()
            .for_each(|reader| assert_eq!(&answers(reader), expected));
    };
    all_answer(&whole);
    assert_eq!(succeeds(site.on_file("suppress", &[" 2", "-3", "99"]))["rows"], 2);
    all_answer(&without);
    site.release(&db, &[]);
    all_answer(&without);
    succeeds(site.on_file("rollback", &[]));
    all_answer(&without);
    assert_eq!(
        succeeds(site.on_file("suppress", &["--list"])),
        json!({"suppressed": ["-3", "2", "99"]})
    );
    fails(site.on_file("suppress", &["--undo", "2", "1"]), "1 is not suppressed");
    all_answer(&without);
    succeeds(site.on_file("suppress", &["--undo", "2", "-3"]));
    all_answer(&whole);

    let list = format!("{}.suppressed", site.file.display());
    fs::remove_file(&list).unwrap();
    fs::write(list, "[\"2\"").unwrap();
    newest.fails("SELECT * FROM docs_search('fox')", &[".suppressed"]);
}

#[test]
fn keys_of_no_sure_type_are_suppressed() {
    let (db, site) = (Db::new(Host::Sqlite), Site::default());
    db.run(
        "CREATE TABLE docs (id PRIMARY KEY, body); INSERT INTO docs VALUES (1, 'a'), ('two', 'a'), (x'03', 'a'), (4.5, 'a'), (NULL, 'a');
         SELECT inlay_create('docs_search', 'docs', 'body')",
    );
    site.release(&db, &[]);
    assert_eq!(succeeds(site.on_file("suppress", &["1", "two", "\\x03", "4.5"]))["rows"], 4);
}

#[test]
fn a_snapshot_takes_no_write() {
    let (db, site) = (source(), Site::default());
    site.release(&db, &[]);
    let copy = site.file.with_extension("writable");
    fs::write(&copy, fs::read(&site.file).unwrap()).unwrap();
    let writer = Db::open_sqlite(copy);
    for write in
        ["DELETE FROM docs", "UPDATE docs SET body = ''", "REPLACE INTO docs (id) VALUES (1)"]
    {
        writer.fails(write, &["a snapshot cannot be written"]);
    }
    for function in ["reindex", "optimize", "repair", "work", "drop"] {
        writer.fails(&format!("SELECT inlay_{function}('docs_search')"), &["is a snapshot"]);
    }
    writer.run("DROP TABLE docs_search; DELETE FROM docs");
    assert_eq!(writer.lines("SELECT name FROM sqlite_schema", &[]), ["docs"]);
}

#[test]
fn prod_is_pulled_by_default_and_built_on_request() {
    let (db, site) = (source(), Site::default());
    let pull = || {
        let mut command = snapshot_command("pull");
        command.arg(&site.store).arg(&site.file);
        command
    };
    succeeds(site.build(&db, &[]));
    fails(pull(), "no prod/current.json");
    fs::rename(site.store.join("staging"), site.store.join("prod")).unwrap();
    fails(pull(), "is for the channel staging");
    succeeds(site.build(&db, &["--channel", "prod", "--allow-prod"]));
    assert_eq!(succeeds(pull())["outcome"], "adopted");
    succeeds(site.build(&db, &[]));
    fails(site.pull(&[]), "from prod; pull it to another file");
}
