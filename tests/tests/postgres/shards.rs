//! `sql/shards.sql`, on tables that are partitioned over other servers and their own.

use std::thread;

use inlay_tests::{Db, Server, params, repository, wait_until};
use serde_json::{Value as Json, json};

use crate::support::{new_role, number};

const COLUMNS: &str = r#"(id text COLLATE "und-x-icu", part int, title text, body text, price float8, meta jsonb, note text"#;
const INDEX: &str = "SELECT inlay_create('NAME_search', 'NAME', 'title^3, body, price value')";
const SHARDED: &str =
    "SELECT (hit).id, (hit).title, (hit).price, (hit).meta::text, (hit).note, _score
                       FROM inlay_shards.search(NULL::docs, '%s_search', $1, $2, $3::text::jsonb)";

fn install(db: &Db) {
    db.run(&std::fs::read_to_string(repository().join("sql/shards.sql")).unwrap());
}

fn partition(db: &Db, name: &str, clause: &str) {
    db.run(&format!("CREATE TABLE {name} {COLUMNS}, PRIMARY KEY (id)); {clause}"));
    db.run(&INDEX.replace("NAME", name));
}

fn add_server(db: &Db, name: &str, server: &Server, shard: &Db) {
    let conninfo = server.conninfo(shard.name());
    let options = conninfo.split(' ').filter(|pair| !pair.starts_with("user="));
    let options: Vec<_> = options.map(|pair| pair.replace('=', " '") + "'").collect();
    db.run(&format!(
        r#"CREATE SERVER "{name}" FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({});
           CREATE USER MAPPING FOR postgres SERVER "{name}" OPTIONS (user 'postgres')"#,
        options.join(", ")
    ));
}

#[test]
fn shards_answer_as_one_table_or_not_at_all() {
    let (db, servers) = (Server::shared().new_db(), [(); 3].map(|()| Server::new(&[])));
    let shards = servers.each_ref().map(Server::new_db);
    db.run(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE TABLE docs {COLUMNS}) PARTITION BY LIST (part)"
    ));
    install(&db);
    partition(&db, "whole", "");
    partition(&db, "here", "ALTER TABLE docs ATTACH PARTITION here FOR VALUES IN (3)");
    for (number, (server, shard)) in servers.iter().zip(&shards).enumerate() {
        install(shard);
        partition(shard, "rows", "ALTER TABLE rows RENAME note TO \"Remote note\"");
        add_server(&db, &format!("it's {number}"), server, shard);
        db.run(&format!(
            r#"CREATE FOREIGN TABLE docs_{number} PARTITION OF docs FOR VALUES IN ({number})
                   SERVER "it's {number}" OPTIONS (table_name 'rows');
               ALTER FOREIGN TABLE docs_{number} ALTER note OPTIONS (column_name 'Remote note')"#
        ));
    }
    db.run(
        "INSERT INTO whole SELECT (ARRAY['a', 'B', 'c'])[1 + n % 3] || n, least(n % 7, 3), 'word' || n % 5,
             repeat('fox ', n % 4) || repeat('running hen ', n % 3) || 'it''s rare' || n % 97, n / 3.0, 'null', 'a,(b) ' || n
             FROM generate_series(1, 600) AS n;
         INSERT INTO docs TABLE whole",
    );
    let search = "SELECT * FROM inlay_shards.search(NULL::docs, '%s_search', 'fox')";
    db.fails(search, &["CALL inlay_shards.connect('docs')"]);
    db.run("CALL inlay_shards.connect('docs')");
    let agree = || {
        for (query, options) in [
            ("fox rare7 word1", "{}"),
            ("\"running hen\" -word2 it's", "{}"),
            ("rare1* runnig~", r#"{"filter": {"price": {"$lt": 100}}, "k1": 0.5}"#),
            ("*", "{}"),
        ] {
            for top in [1, 25, 1000] {
                let whole = "SELECT id, whole.title, whole.price, meta::text, note, _score
                             FROM whole_search($1, $3::text) JOIN whole USING (id) ORDER BY _score DESC, id COLLATE \"C\" LIMIT $2";
                let [sharded, whole] =
                    [SHARDED, whole].map(|sql| db.rows(sql, params![query, top, options]));
                assert!(!whole.is_empty() && sharded == whole, "{query} {top}");
            }
        }
    };
    agree();
    db.run("BEGIN; DELETE FROM docs WHERE price < 50; DELETE FROM whole WHERE price < 50");
    agree();
    db.run("COMMIT");
    assert_eq!(db.rows(SHARDED, params!["absent", 10, "{}"]).len(), 0);

    db.run("CREATE ROLE shard_stranger LOGIN");
    db.connect_as("shard_stranger").fails(search, &["needs SELECT"]);
    shards[0].run("SELECT inlay_ensure('rows_search', 'rows', 'title, body, price value')");
    db.fails(search, &["different definitions"]);
    shards[0].run(&INDEX.replace("create", "ensure").replace("NAME", "rows"));
    servers[1].kill();
    db.fails(search, &["it's 1"]);
    servers[1].start();
    agree();
}

const GOODS: &str =
    "(id int NOT NULL, title text, body text, brand text, model int, price numeric, added date";
const GOODS_PAGE: &str = "inlay_shards.page('goods', '%s_search', $1, $2::text::jsonb)";
const WHOLE_PAGE: &str = "inlay_search('whole_search', $1, $2::text::jsonb)";
const GOODS_ROWS: &str =
    "SELECT (hit).id, _score FROM inlay_shards.search(NULL::goods, '%s_search', 'fox hen')";
const WHOLE_ROWS: &str = "SELECT id, _score FROM whole_search('fox hen') LIMIT 10";

/// A database in which `goods` has the rows of `whole`, and its two shards. One partition is its
/// own, and the second shard has two. The shards are made on `server`, and reached at `reached`.
fn goods(server: &Server, reached: &Server, script: &str) -> (Db, [Db; 2]) {
    let (db, shards) = (server.new_db(), [server.new_db(), server.new_db()]);
    let fill = |db: &Db, name: &str, condition: &str| {
        db.run(&format!(
            r#"CREATE TABLE {name} {GOODS}, PRIMARY KEY (id));
               INSERT INTO {name} SELECT n, 'word' || n % 5,
                   repeat('fox ', n % 3) || repeat('running hen ', n % 5) || 'it''s "é" \ jacket' || repeat('s', n % 2),
                   nullif('brand' || n % 7, 'brand0'), nullif(n % 11, 0), n % 13 * 2.5, date '2024-01-01' + n
               FROM generate_series(1, 120) AS n WHERE {condition};
               SELECT inlay_create('{name}_search', '{name}', 'title^3, body, brand value, model value, price value, added value')"#
        ));
    };
    let script = std::fs::read_to_string(repository().join(script)).unwrap();
    db.run(&script);
    fill(&db, "whole", "true");
    fill(&db, "here", "n % 4 = 3");
    db.run(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE TABLE goods {GOODS}) PARTITION BY LIST ((id % 4));
         ALTER TABLE goods ATTACH PARTITION here FOR VALUES IN (3)"
    ));
    for (number, shard) in shards.iter().enumerate() {
        shard.run(&script);
        add_server(&db, &format!("shard{number}"), reached, shard);
    }
    for (part, shard) in [(0, 0), (1, 1), (2, 1)] {
        fill(&shards[shard], &format!("part{part}"), &format!("n % 4 = {part}"));
        db.run(&format!(
            "CREATE FOREIGN TABLE part{part} PARTITION OF goods FOR VALUES IN ({part}) SERVER shard{shard}"
        ));
    }
    db.run("CALL inlay_shards.connect('goods')");
    (db, shards)
}

/// Up to three pages of a search. Cursors differ between tables, so each says only if it has one.
fn pages(db: &Db, call: &str, query: &str, mut options: Json) -> Vec<Json> {
    let mut pages = Vec::new();
    while pages.len() < 3 {
        let sql = format!("SELECT {call}::text");
        let mut page = db.one(&sql, params![query, options.to_string()]).json();
        options["after"] = page["next"].take();
        page["next"] = options["after"].is_string().into();
        pages.push(page);
        if options["after"].is_null() {
            break;
        }
    }
    pages
}

#[test]
fn a_page_of_shards_is_that_of_one_table() {
    let (db, shards) = goods(Server::shared(), Server::shared(), "sql/shards.sql");
    let facets = json!({
        "brand": {"limit": 3}, "price": {"ranges": [5, 20]}, "added": {"interval": "month"},
        "total": {"field": "price", "stats": true}});
    for (query, options) in [
        ("fox word1", json!({"facets": facets, "snippet": {"body": {"words": 4}}})),
        ("hen", json!({"facets": facets, "filter": {"brand": ["brand1", "brand2"]}, "limit": 20})),
        ("*", json!({"sort": ["-price", "brand"], "columns": ["price"]})),
        ("fox hen", json!({"group": "model", "facets": facets, "limit": 7})),
        ("fox", json!({"group": "brand", "sort": "-added", "limit": 4})),
        (r#"it's "é" \ runn*"#, json!({"highlight": ["body"], "limit": 100})),
        ("fox", json!({"limit": 0, "facets": ["model"]})),
        ("jaket", json!({"facets": facets})),
    ] {
        let whole = pages(&db, WHOLE_PAGE, query, options.clone());
        assert!(whole[0]["count"] != 0 || whole[0]["suggestion"] == "jacket", "{query}");
        assert_eq!(pages(&db, GOODS_PAGE, query, options.clone()), whole, "{query} {options}");
    }

    db.run("CREATE TABLE unsharded (id int) PARTITION BY LIST (id)");
    let empty = "SELECT inlay_shards.page('unsharded', 'x', 'fox') ->> 'count'";
    assert_eq!(db.lines(empty, &[]), ["0"]);
    let page = "SELECT inlay_shards.page('goods', '%s_search', 'fox')";
    db.fails(&page.replace("goods", "whole"), &["whole is not a partitioned table"]);
    db.fails(&page.replace("'fox'", r#"'fox', '{"facets": ["brnd"]}'"#), &["brnd", "brand"]);
    let grouped = GOODS_ROWS.replace("hen'", r#"hen', 10, '{"group": "model"}'"#);
    db.fails(&grouped, &["call inlay_shards.page"]);

    let (role, reader) = new_role(&db);
    reader.fails(page, &["needs SELECT"]);
    db.run(&format!(
        "GRANT SELECT ON goods TO {role}; ALTER TABLE goods ENABLE ROW LEVEL SECURITY"
    ));
    reader.fails(page, &["row-level security"]);
    shards[0].run("SELECT inlay_ensure('part0_search', 'part0', 'title, body')");
    db.fails(page, &["different definitions"]);
}

#[test]
fn standbys_are_asked_at_once_and_each_under_one_snapshot() {
    // Replaying a vacuum could cancel the search that this test holds up.
    let server = Server::new(&["autovacuum = off"]);
    let standby = server.standby(&[]);
    let (db, shards) = goods(&server, &standby, "sql/shards.sql");
    let observer = standby.connect("postgres");
    let replay = || {
        let written = db.one("SELECT pg_logical_emit_message(true, '', '')::text", &[]);
        let replayed = format!("SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'");
        wait_until("the standby catches up", || !observer.rows(&replayed, &[]).is_empty());
    };
    replay();
    let reader = standby.connect(db.name());
    assert_eq!(reader.rows(GOODS_ROWS, &[]), db.rows(WHOLE_ROWS, &[]));

    // Asked in turn, the second shard would get no request while the first one waits.
    let writers = [(&shards[0], "part0"), (&shards[1], "part1, part2")];
    writers.iter().for_each(|(shard, tables)| shard.run(&format!("BEGIN; LOCK {tables}")));
    replay();
    let options = json!({"limit": 200, "facets": ["brand"]});
    let before = pages(&db, WHOLE_PAGE, "fox", options.clone());
    let search = thread::spawn(move || pages(&reader, GOODS_PAGE, "fox", options));
    wait_until("both shards have a request", || {
        number(&observer, "SELECT count(*) FROM pg_locks WHERE NOT granted") == 2
    });
    db.run("DELETE FROM here");
    shards[0].run("DELETE FROM part0; COMMIT");
    shards[1].run("DELETE FROM part1; COMMIT");
    assert_eq!(search.join().unwrap(), before);
}

#[test]
fn the_script_replaces_that_of_the_first_release() {
    let (db, shards) = goods(Server::shared(), Server::shared(), "tests/fixtures/shards-0.1.0.sql");
    install(&db);
    install(&shards[0]);
    db.fails(GOODS_ROWS, &["server shard1 gave no answer", "shards.sql"]);
    install(&shards[1]);
    db.run("BEGIN READ ONLY");
    assert_eq!(db.rows(GOODS_ROWS, &[]), db.rows(WHOLE_ROWS, &[]));
    db.run("COMMIT; CALL inlay_shards.connect('goods')");
    let at_once =
        "SELECT count(*) FROM pg_foreign_table WHERE 'async_capable=true' = ANY (ftoptions)";
    assert_eq!(number(&db, at_once), 2);
}
