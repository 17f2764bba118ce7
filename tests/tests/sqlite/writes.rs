//! Every way of writing reaches the index, and the writer notices nothing.

use fastrand::Rng;
use inlay_tests::{Db, params};

use crate::support::*;

/// Runs each write on a new copy of `table`, whose rows 1 to 3 are in a segment.
#[track_caller]
fn assert_followed(table: &str, writes: &[&str]) {
    for write in writes {
        println!("{table}\n{write}");
        let db = db_with(&format!("{table}; {CREATE}; {write}"));
        assert_sound(&db);
        let documents = db.integers("SELECT documents FROM inlay_status('docs_search')", &[]);
        assert_eq!(documents, db.integers("SELECT count(*) FROM docs", &[]));
    }
}

fn with_slugs(columns: &str, indexes: &str) -> String {
    format!(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT, {columns}); {indexes};
         INSERT INTO docs(id, body, slug)
         VALUES (1, 'red fox', 'a'), (2, 'brown hen', 'b'), (3, 'fox and fox', 'c')"
    )
}

#[test]
fn replace_and_upsert_in_every_form() {
    let writes = [
        "REPLACE INTO docs VALUES (1, 'owl', 'z')",
        "INSERT OR REPLACE INTO docs VALUES (9, 'owl', 'a')",
        "INSERT OR REPLACE INTO docs VALUES (2, 'owl', 'a')",
        "INSERT OR REPLACE INTO docs(body, slug) SELECT 'owl', slug FROM docs",
        "UPDATE OR REPLACE docs SET slug = 'a' WHERE id = 2",
        "UPDATE OR REPLACE docs SET id = 1 WHERE id = 2",
        "UPDATE OR REPLACE docs SET rowid = 1, slug = 'c' WHERE id = 2",
        "PRAGMA recursive_triggers = ON; REPLACE INTO docs VALUES (2, 'owl', 'a')",
        "INSERT INTO docs VALUES (9, 'owl', 'a') ON CONFLICT (slug) DO UPDATE SET body = 'owl'",
        "INSERT INTO docs VALUES (9, 'owl', 'a') ON CONFLICT DO UPDATE SET id = excluded.id",
        "INSERT INTO docs VALUES (1, 'owl', 'z'), (9, 'owl', 'y') ON CONFLICT DO NOTHING",
        "INSERT OR IGNORE INTO docs VALUES (1, 'owl', 'z'), (9, 'owl', 'y')",
        "CREATE TABLE inbox(slug);
         CREATE TRIGGER file AFTER INSERT ON inbox BEGIN
           REPLACE INTO docs VALUES (9, 'owl', new.slug);
         END;
         INSERT INTO inbox VALUES ('a')",
    ];
    assert_followed(&with_slugs("slug TEXT UNIQUE", ""), &writes);
}

#[test]
fn replace_through_every_kind_of_unique_index() {
    let insert = "REPLACE INTO docs(id, body, slug) VALUES (9, 'owl', 'A')";
    let update = "UPDATE OR REPLACE docs SET slug = 'A' WHERE id = 2";
    for (columns, index) in [
        ("slug TEXT COLLATE NOCASE UNIQUE", ""),
        ("slug TEXT", "CREATE UNIQUE INDEX u ON docs(slug COLLATE NOCASE DESC)"),
        ("slug TEXT", "CREATE UNIQUE INDEX \"u(\" ON docs(lower([slug]) /* ) */ DESC)"),
        ("slug TEXT", "CREATE UNIQUE INDEX u ON docs(upper(slug)) WHERE docs.id <> 3 -- why\n"),
        ("slug TEXT, site DEFAULT 1", "CREATE UNIQUE INDEX u ON docs(site, lower(slug))"),
        ("slug TEXT, low AS (lower(slug)) UNIQUE", ""),
    ] {
        assert_followed(&with_slugs(columns, index), &[insert, update]);
        let db = db_with(&format!("{}; {CREATE}; {insert}", with_slugs(columns, index)));
        assert_eq!(found(&db, "red"), [""; 0]);
    }
}

#[test]
fn no_write_scans_the_table() {
    let steps_to_replace = |rows: i64| {
        let db = db_with(&format!(
            "CREATE TABLE docs(id TEXT, body, slug, mail, PRIMARY KEY (id COLLATE NOCASE));
             CREATE UNIQUE INDEX a ON docs(lower(slug)) WHERE body IS NOT NULL;
             CREATE UNIQUE INDEX b ON docs(mail COLLATE RTRIM); CREATE UNIQUE INDEX c ON docs(slug);
             WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO docs SELECT iif(i % 2, i, NULL), 'fox', i, i FROM n; {CREATE}; DROP INDEX c"
        ));
        db.sqlite_steps(|| {
            db.run("REPLACE INTO docs VALUES ('1', 'owl', 2, 3); SELECT * FROM docs_search('owl')")
        })
    };
    assert!(steps_to_replace(5000) < steps_to_replace(100) + 1000);
}

#[test]
fn replace_that_the_statement_does_not_spell_out() {
    let insert = "INSERT INTO docs VALUES (9, 'owl', 'a')";
    assert_followed(&with_slugs("slug UNIQUE ON CONFLICT REPLACE", ""), &[insert]);
    let null = "REPLACE INTO docs VALUES (9, 'owl', NULL)";
    assert_followed(&with_slugs("slug NOT NULL DEFAULT 'a' UNIQUE", ""), &[null]);
    let table = with_slugs("slug, site DEFAULT 1, low AS (lower(slug)), UNIQUE (site, low)", "");
    let moved = "INSERT INTO docs VALUES (9, 'owl', 'A', 2); UPDATE OR REPLACE docs SET site = 1";
    assert_followed(&table, &[moved]);
}

#[test]
fn replace_by_the_rowid_of_a_table_with_another_key() {
    let table = format!("CREATE TABLE docs(id INT PRIMARY KEY, body TEXT); {ANIMALS}");
    assert_followed(&table, &["REPLACE INTO docs(rowid, id, body) VALUES (1, 9, 'owl')"]);
}

#[test]
fn cascades_and_deleting_everything() {
    let table = "PRAGMA foreign_keys = ON;
        CREATE TABLE owners(id INTEGER PRIMARY KEY); INSERT INTO owners VALUES (1), (2), (3);
        CREATE TABLE docs(
          id INTEGER PRIMARY KEY REFERENCES owners ON DELETE CASCADE ON UPDATE CASCADE, body TEXT)";
    let writes =
        ["DELETE FROM owners WHERE id = 1", "UPDATE owners SET id = id + 10", "DELETE FROM docs"];
    assert_followed(&format!("{table}; {ANIMALS}"), &writes);
}

#[test]
fn another_trigger_that_skips_ours_hides_no_write() {
    for (key, action) in [
        ("INTEGER PRIMARY KEY", "RAISE(IGNORE)"),
        ("INTEGER PRIMARY KEY AUTOINCREMENT", "RAISE(FAIL, 'no')"),
    ] {
        for write in [
            "INSERT INTO docs(body) VALUES ('owl')",
            "INSERT INTO docs VALUES (20, 'owl')",
            "UPDATE docs SET id = 20, body = 'owl' WHERE id = 1",
            "DELETE FROM docs WHERE id = 1",
        ] {
            let db = db_with(&format!(
                "CREATE TABLE docs(id {key}, body TEXT); {ANIMALS};
                 INSERT INTO docs VALUES (7, ''); DELETE FROM docs WHERE id = 7; {CREATE}"
            ));
            for event in ["INSERT", "UPDATE", "DELETE"] {
                db.run(&format!(
                    "CREATE TRIGGER on_{event} AFTER {event} ON docs BEGIN SELECT {action}; END"
                ));
            }
            let before = db.lines("SELECT * FROM docs", &[]);
            assert_eq!(db.try_run(write).is_err(), action.contains("FAIL"));
            assert_ne!(db.lines("SELECT * FROM docs", &[]), before);
            assert_sound(&db);
        }
    }
}

#[test]
fn a_write_that_changes_nothing_indexed_queues_nothing() {
    let db = db_with(&format!("{}; {CREATE}", with_slugs("slug UNIQUE, views", "")));
    db.run(
        "UPDATE docs SET views = 1, slug = slug, body = body; UPDATE OR REPLACE docs SET views = 2",
    );
    assert_eq!(queued(&db), 0);
}

#[test]
fn a_change_that_sql_calls_equal_is_still_a_change() {
    let db = db_with(
        "CREATE TABLE docs(id INTEGER PRIMARY KEY, body TEXT COLLATE NOCASE, n);
         INSERT INTO docs VALUES (1, 'parsehtml', 1);
         SELECT inlay_create('docs_search', 'docs', 'body, (typeof(n)) AS kind');
         UPDATE docs SET body = 'parseHtml'",
    );
    assert_eq!(found(&db, "html"), ["1"]);
    db.run("SELECT inlay_optimize('docs_search'); UPDATE docs SET n = 1.0");
    assert_eq!(found(&db, "real"), ["1"]);
}

#[test]
fn statements_that_fail_half_way() {
    let insert = |clause| format!("INSERT {clause} INTO docs VALUES (8, 'owl'), (1, 'owl')");
    for (clause, owls) in [("", 0), ("OR FAIL", 1), ("OR ROLLBACK", 0)] {
        let db = animals();
        db.run("BEGIN");
        db.fails(&insert(clause), &["UNIQUE"]);
        assert_eq!(db.try_run("COMMIT").is_ok(), clause != "OR ROLLBACK");
        assert_eq!(found(&db, "owl").len(), owls);
        assert_sound(&db);
    }
}

#[test]
fn savepoints_around_writes_upkeep_and_schema_changes() {
    let (db, mut rng) = (filled(100), Rng::with_seed(2));
    db.run("CREATE TABLE other(a); BEGIN");
    let mut depth = 0;
    for step in 0..150 {
        let start = rng.i64(1..150);
        match rng.u8(..9) {
            0 | 1 => depth += i32::from(db.try_run("SAVEPOINT s").is_ok()),
            2 if depth > 0 => db.run("ROLLBACK TO s"),
            3 if depth > 0 => depth -= i32::from(db.try_run("RELEASE s").is_ok()),
            4 => db.run("SELECT inlay_optimize('docs_search')"),
            // This connects a second copy of the virtual table.
            5 => db.run(&format!("ALTER TABLE other ADD COLUMN c{step}")),
            6 => db.run(&format!("DELETE FROM docs WHERE id BETWEEN {start} AND {start} + 5")),
            _ => db.run(&put(&mut rng, start..start + 20)),
        }
        assert_exact(&db);
    }
    db.run("COMMIT");
    assert_sound(&db.connect());
}

#[test]
fn a_rowid_that_a_rollback_frees_does_not_bring_old_text_back() {
    let db = animals();
    db.run("BEGIN; INSERT INTO docs VALUES (4, 'owl')");
    assert_eq!(found(&db, "owl"), ["4"]);
    db.run("ROLLBACK; INSERT INTO docs VALUES (4, 'cow')");
    assert_eq!((found(&db, "owl").len(), found(&db, "cow").len()), (0, 1));
}

#[test]
fn the_last_rowid_and_the_count_of_changes_stay_the_users() {
    let counters = |db: &Db| db.lines("SELECT last_insert_rowid(), changes()", &[]);
    let (db, mut rng) = (animals(), Rng::with_seed(3));
    for (ids, around) in [(10..11, "{}"), (100..200, "{}"), (200..277, "BEGIN; {} COMMIT")] {
        db.run(&around.replace("{}", &put(&mut rng, ids.clone())));
        assert_eq!(counters(&db), [format!("{}|{}", ids.end - 1, ids.end - ids.start)]);
    }
    assert_eq!(queued(&db), 0);
    db.run(&format!("BEGIN; {} DELETE FROM docs WHERE 0; COMMIT", put(&mut rng, 300..400)));
    assert_eq!(counters(&db), ["399|0"]);
    db.run("SELECT inlay_optimize('docs_search')");
    assert_eq!(db.sqlite().last_insert_rowid(), 399);
}

#[test]
fn a_loop_that_updates_and_commits_sees_each_match_once() {
    let db = db_with(&format!(
        "{DOCS}; {CREATE}; SELECT inlay_cache_size(0);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
         INSERT INTO docs SELECT i, 'fox ' || substr('hen hen hen hen', 1, i % 5 * 4) FROM n"
    ));
    let mut search = db.sqlite().prepare("SELECT id FROM docs_search('fox')").unwrap();
    let mut seen = Vec::new();
    for id in search.query_map([], |row| row.get::<_, i64>(0)).unwrap().map(Result::unwrap) {
        db.rows("UPDATE docs SET body = 'fox fox owl' WHERE id = $1", params![id]);
        if seen.len() == 1000 {
            db.run("SELECT inlay_reindex('docs_search')");
        }
        seen.push(id);
    }
    seen.sort();
    assert!(seen.into_iter().eq(1..=3000));
    assert_sound(&db);
}

#[test]
fn a_statement_may_search_the_table_that_it_writes() {
    let db = filled(200);
    db.run(
        "UPDATE docs SET body = 'owl' WHERE id IN (SELECT id FROM docs_search('bak') LIMIT 50);
         INSERT INTO docs(body) SELECT body || ' hen' FROM docs_search('owl');
         UPDATE docs SET body = body || ' fox' WHERE inlay_score('docs_search', 'hen', id) > 0",
    );
    assert_eq!(found(&db, "+owl +hen +fox").len(), 50);
    assert_sound(&db);
}

#[test]
fn a_search_between_a_write_and_its_trigger_leaves_nothing_stale() {
    let db = db_with(&format!(
        "{DOCS}; {ANIMALS}; {CREATE}; CREATE TABLE log(n);
         CREATE TRIGGER early BEFORE DELETE ON docs BEGIN
           INSERT INTO log SELECT count(*) FROM docs_search('fox');
         END;
         CREATE TRIGGER late AFTER UPDATE ON docs BEGIN
           INSERT INTO log SELECT count(*) FROM docs_search('fox');
         END"
    ));
    db.run("BEGIN; REPLACE INTO docs VALUES (1, 'fox'); UPDATE docs SET body = 'owl' WHERE id = 1");
    assert_exact(&db);
    db.run("DELETE FROM docs");
    assert_exact(&db);
}

#[test]
fn the_index_itself_cannot_be_written() {
    let db = animals();
    for write in [
        "INSERT INTO docs_search(id, body) VALUES (9, 'owl')",
        "UPDATE docs_search SET body = 'owl' WHERE _query = 'fox'",
        "DELETE FROM docs_search WHERE _query = 'fox'",
    ] {
        db.fails(write, &["docs_search", "write to the table"]);
    }
}
