//! `pg_upgrade` from the oldest supported PostgreSQL to the newest.

use std::env;

use fastrand::Rng;
use inlay_tests::{Db, Server, params, wait_until};

use crate::support::*;

/// The two releases spell this differently: 15 puts the table's name before each column.
const TITLES: &str =
    "VIEW titles AS SELECT id, upper(title) AS title FROM posts WHERE mood <> 'sad'";
const POSTS: &str = r#"
    CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE TYPE unrelated AS ENUM ('one');
    CREATE TABLE posts(id int PRIMARY KEY, title text, mood mood DEFAULT 'glad', spare text);
    CREATE TABLE notes(post int, words text);
    INSERT INTO posts VALUES (1, 'fox'), (2, 'hen'); INSERT INTO notes VALUES (1, 'owl')"#;
const THREADS: &str = r#"
    CREATE VIEW docs AS SELECT id, concat_ws(' ', title, string_agg(words, ' ' ORDER BY words)) AS body
        FROM titles LEFT JOIN notes ON post = id GROUP BY id, title;
    SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id", "watch": {"posts": "id", "notes": "post"}}')"#;
const LATER: &str = r#"'docs_search', 'docs', 'body, id value', '{"build": "later"}'"#;
const STEP: &str = r#"SELECT inlay_work('docs_search', '{"rows": 60}')"#;

/// All that must come through unchanged.
fn state(db: &Db) -> [Vec<String>; 3] {
    [
        "SELECT fields, documents, pending, progress, problem FROM inlay_status()",
        "SELECT * FROM docs_search('fox OR owl OR hen') ORDER BY id",
        "SELECT * FROM inlay_terms('docs_search')",
    ]
    .map(|sql| db.lines(sql, &[]))
}

fn major(db: &Db) -> i64 {
    number(db, "SELECT current_setting('server_version_num')::int / 10000")
}

/// A flushed write, and then queued ones among some that are rolled back.
fn write(db: &Db, first: i64) {
    db.run(&put(&mut Rng::with_seed(first as u64), first..first + 40));
    db.run(&format!("BEGIN; UPDATE docs SET body = 'hen' WHERE id < {first} + 9; ROLLBACK"));
    db.run(&format!("UPDATE docs SET body = 'red fox' WHERE id = {first}"));
    db.run(&format!("DELETE FROM docs WHERE id = {first} + 1"));
}

#[test]
fn indexes_in_every_state_come_through_and_go_on() {
    let [old, new] = ["INLAY_OLD_PG_CONFIG", "INLAY_NEW_PG_CONFIG"]
        .map(|name| env::var_os(name).expect("`make test-tools` sets it"));
    let old = Server::of(old.as_ref());
    let [queue, backfill, generation, view, busy] = [(); 5].map(|()| old.new_db());
    assert_eq!(major(&queue), 15);

    for db in [&queue, &generation, &busy] {
        fill(db, 300);
    }
    backfill.run(&format!("{DOCS}; {}", put(&mut Rng::with_seed(1), 1..=300)));
    for db in [&backfill, &generation] {
        db.run(&format!("SELECT inlay_ensure({LATER})"));
        db.run(STEP);
    }
    for db in [&queue, &backfill, &generation] {
        write(db, 30);
    }
    view.run(&format!("{POSTS}; CREATE {TITLES}; {THREADS}"));
    view.run("INSERT INTO notes VALUES (2, 'owl')");
    assert!(queued(&queue) > 0 && queued(&view) > 0);
    for db in [&backfill, &generation] {
        let progress = db.one("SELECT progress FROM inlay_status()", &[]).real();
        assert!(0.0 < progress && progress < 1.0, "{progress}");
    }
    let (role, _) = new_role(&queue);
    queue.run(&format!("ALTER TABLE docs OWNER TO {role}, ENABLE ROW LEVEL SECURITY"));
    let (outsider, _) = new_member(&queue, "pg_read_all_data");
    let before = [&queue, &backfill, &generation, &view].map(state);

    // This writer goes on until the old server shuts down under it.
    let writer = busy.connect();
    let writer = std::thread::spawn(move || {
        let insert =
            |id: &i64| writer.try_rows("INSERT INTO docs VALUES ($1, 'owl')", params![*id]);
        (1000..).take_while(|id| insert(id).is_ok()).last().unwrap()
    });
    wait_until("the writer has written", || found(&busy, "owl").len() > 10);
    let new = old.upgrade(new.as_ref());
    let last_written = writer.join().unwrap();

    let [queue, backfill, generation, view, busy] =
        [queue, backfill, generation, view, busy].map(|db| new.connect(db.name()));
    assert_eq!(major(&queue), 18);
    assert_eq!([&queue, &backfill, &generation, &view].map(state), before);
    assert!(found(&busy, "owl").contains(&last_written));
    assert_follows(&busy);
    let (owner, outsider) = (queue.connect_as(&role), queue.connect_as(&outsider));
    assert_follows(&owner);
    assert_eq!(found(&outsider, "fox"), [0; 0]);
    let read_storage = format!("TABLE {}", storage(&queue, "_chunks"));
    assert_eq!(outsider.fails(&read_storage, &[]).code, "42501");
    owner.fails("CREATE TABLE inlay_storage.mine()", &["permission denied"]);
    owner.run("SELECT inlay_drop('docs_search')");
    owner.run(CREATE);
    assert_follows(&owner);
    for db in [&backfill, &generation] {
        write(db, 200);
        assert_exact(db);
        wait_until("the work is done", || number(db, STEP) == 0);
        assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["body, id value"]);
        assert_follows(db);
    }
    assert_view_goes_on(&view);
}

fn assert_view_goes_on(db: &Db) {
    // Each of these has Inlay compare the view's SQL with what the old server wrote.
    for harmless in [
        &*format!("CREATE OR REPLACE {TITLES}"),
        "ALTER TABLE posts RENAME spare TO unused",
        "ALTER TYPE unrelated RENAME VALUE 'one' TO 'two'",
        "ALTER VIEW docs RENAME TO away; ALTER VIEW away RENAME TO docs",
    ] {
        db.run(harmless);
        assert_eq!(db.lines("SELECT problem FROM inlay_status()", &[]), ["NULL"], "{harmless}");
    }
    let ensure = THREADS.split_once(';').unwrap().1.replace("inlay_create", "inlay_ensure");
    assert_eq!(number(db, &ensure), 0);
    db.run("INSERT INTO posts SELECT n, 'fox' FROM generate_series(3, 60) n");
    db.run("UPDATE posts SET mood = 'sad' WHERE id = 1");
    assert_eq!(found(db, "owl"), [2]);
    assert_sound(db);
    db.run(&format!("CREATE OR REPLACE {}", TITLES.replace("<>", "=")));
    assert_eq!(found(db, "owl"), [1]);
}
