//! `sql/managed.sql` and docs/managed.md, on a primary that has no Inlay, by a role that is no superuser.

use std::fs;

use inlay_tests::{Db, Server, params, repository, wait_until};

use crate::support::number;

const KEYS: &str = "SELECT id FROM inlay_remote.articles_search('fox') ORDER BY id";
const PAGE: &str = "SELECT inlay_remote.inlay_search('articles_search', 'fox')";
const CONNECT: &str = "CALL inlay_remote.connect('articles_search', 'articles', 'follower')";

struct Pair {
    /// The primary, as the owner of its tables.
    admin: Db,
    /// The follower, as its superuser.
    follower: Db,
    follower_server: Server,
    _primary_server: Server,
}

/// The servers take seconds to set up, so the cases share them.
#[test]
fn a_primary_without_inlay_searches_its_follower() {
    let pair = follow_the_manual();
    answers_are_the_followers(&pair);
    keys_keep_their_types(&pair);
    roles_learn_only_what_they_may_read(&pair);
    lag_is_shown(&pair);
    a_new_partition_is_named(&pair);
    schema_changes_are_named(&pair);
    a_follower_that_is_not_ready_is_named(&pair);

    let page = pair.admin.one(&format!("{PAGE}::text"), &[]);
    pair.follower_server.stop();
    pair.admin.fails(PAGE, &["follower"]);
    assert!(pair.lag("problem").contains("cannot be reached"));
    pair.follower_server.start();
    assert_eq!(pair.admin.one(&format!("{PAGE}::text"), &[]), page);
    pair.admin.run("CALL inlay_remote.disconnect('articles_search')");
    pair.admin.fails(PAGE, &["is not connected", "CALL inlay_remote.connect"]);
    pair.admin.run("DROP TABLE articles");
}

fn script() -> String {
    fs::read_to_string(repository().join("sql/managed.sql")).unwrap()
}

/// Runs each block of the page on the server that its first line names.
fn follow_the_manual() -> Pair {
    let primary = Server::without_inlay(&["wal_level = logical"]);
    let mut follower_server = Server::new(&["wal_retrieve_retry_interval = 50ms"]);
    // postgres_fdw lets a role that is no superuser in only by a password.
    let (port, _) = follower_server.listen_with_tls();

    // This is what a managed service does for its customer.
    let provider = primary.connect("postgres");
    provider.run("CREATE ROLE admin LOGIN REPLICATION IN ROLE pg_monitor; CREATE ROLE app LOGIN");
    provider.run("CREATE ROLE analyst LOGIN IN ROLE pg_read_all_data");
    provider.run("CREATE DATABASE app OWNER admin");
    let provider = primary.connect("app");
    provider.run("CREATE EXTENSION postgres_fdw");
    provider.run("GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO admin");
    provider.fails("CREATE EXTENSION inlay", &["not available"]);

    follower_server.connect("postgres").run("CREATE DATABASE app");
    let (admin, follower) = (provider.connect_as("admin"), follower_server.connect("app"));
    let page = fs::read_to_string(repository().join("docs/managed.md"))
        .unwrap()
        .replace("host=primary.example", &primary.conninfo("app"))
        .replace("'follower.example'", &format!("'127.0.0.1', port '{port}'"));
    for block in page.split("```psql\n").skip(1) {
        let (place, sql) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        let db = match place {
            "-- On the primary" => &admin,
            "-- On the follower" => &follower,
            _ => panic!("{place} names no server"),
        };
        for statement in sql.replace(".sql\n", ".sql;\n").split_terminator(";\n") {
            db.run(&statement.replace("\\i sql/managed.sql", &script()));
        }
    }
    admin.run(
        r#"INSERT INTO articles SELECT n, 7 + n % 2, 'word' || n % 5,
               repeat('fox ', n % 4) || 'it''s <é> \ "red" ' || (ARRAY['jacket', 'secret'])[1 + n % 2]
           FROM generate_series(1, 200) AS n"#,
    );
    let pair = Pair { admin, follower, follower_server, _primary_server: primary };
    pair.catch_up();
    pair
}

impl Pair {
    fn catch_up(&self) {
        let rows = "SELECT id, body FROM articles ORDER BY id";
        let written = self.admin.rows(rows, &[]);
        wait_until("the follower catches up", || {
            self.follower.rows(rows, &[]) == written && self.lag("problem") == "NULL"
        });
    }

    fn lag(&self, column: &str) -> String {
        let sql = format!("SELECT ({column})::text FROM inlay_remote.lag('articles_search')");
        self.admin.one(&sql, &[]).to_string()
    }
}

fn answers_are_the_followers(Pair { admin, follower, .. }: &Pair) {
    // Running it again keeps what is connected.
    admin.run(&script());
    follower.run(&script());
    admin.run("BEGIN READ ONLY; SET LOCAL search_path = public, inlay_remote");
    // A second request is open on the same connection all the while.
    let gate = admin.one("SELECT inlay_remote.line('index', 'articles_search')", &[]);
    let request = admin.one(r#"SELECT inlay_remote.pack('{"call": "status"}')"#, &[]);
    admin.run(&format!(
        "DECLARE other CURSOR FOR SELECT answer FROM {gate} WHERE request = '{request}'; FETCH other"
    ));
    for sql in [
        "SELECT id, _score FROM articles_search($1)",
        r#"SELECT id FROM articles_search($1, '{"sort": "-tenant_id"}')"#,
        "SELECT a.title, id FROM articles_search($1) JOIN articles AS a USING (id)
         WHERE a.id > 150 ORDER BY _score DESC, id LIMIT 5",
        r#"SELECT inlay_search('articles_search', $1, '{"facets": ["tenant_id"], "snippet": ["body"]}')::text"#,
        "SELECT field, value, count, keys::text, index_name FROM inlay_complete('articles_search', left($1, 2))",
        "SELECT inlay_highlight('articles_search', $1, body), inlay_highlight('articles_search', $1, NULL),
             inlay_snippet('articles_search', $1, body, '{\"words\": 2}') FROM articles WHERE id = 3",
    ] {
        for query in ["fox word1", r#"it's é \ "red"#] {
            let expected = follower.rows(sql, params![query]);
            assert!(!expected.is_empty(), "{sql}");
            assert_eq!(admin.rows(sql, params![query]), expected, "{sql}");
        }
        for query in ["'jaket'", "NULL::text"] {
            let sql = sql.replace("$1", query);
            assert_eq!(admin.rows(&sql, &[]), follower.rows(&sql, &[]), "{sql}");
        }
    }
    assert_eq!(
        admin.rows("SELECT * FROM articles_search('fox', top => 3)", &[]),
        follower.rows("SELECT id, _score FROM articles_search('fox') LIMIT 3", &[])
    );
    admin.run("COMMIT");
    let plan =
        "EXPLAIN SELECT answer FROM inlay_remote.requests WHERE target = 'a' AND request = 'b'";
    assert!(!follower.lines(plan, &[]).concat().contains("JIT"));
    admin.fails(&PAGE.replace("'fox'", r#"'fox', '{"limt": 1}'"#), &["limt", "limit"]);
}

fn keys_keep_their_types(Pair { admin, follower, .. }: &Pair) {
    let table = r#"CREATE SCHEMA "it's"; CREATE TABLE "it's"."Odd %s" (
            "a b" char(3), at timestamptz, raw bytea, n bigint, body text, PRIMARY KEY ("a b", at, raw, n));
        INSERT INTO "it's"."Odd %s" VALUES ('x''', '2024-01-02 03:04:05.678+02', '\x00ff', 9007199254740993, 'fox')"#;
    let connect = r#"CALL inlay_remote.connect('Odd''s', '"it''s"."Odd %s"', 'follower')"#;
    admin.run(table);
    follower.run(table);
    follower.run(
        r#"GRANT USAGE ON SCHEMA "it's" TO searcher; GRANT SELECT ON "it's"."Odd %s" TO searcher"#,
    );
    admin.fails(connect, &["Odd's"]);
    follower.run(r#"SELECT inlay_create('"it''s"."Odd''s"', '"it''s"."Odd %s"', 'body')"#);
    admin.run(connect);
    let joined = r#"SELECT body FROM inlay_remote."Odd's"('fox') NATURAL JOIN "it's"."Odd %s""#;
    assert_eq!(admin.lines(joined, &[]), ["fox"]);
    let problem = admin.one("SELECT problem FROM inlay_remote.lag('Odd''s')", &[]);
    assert!(problem.text().contains("no subscription has the table"), "{problem}");
    admin
        .fails(&connect.replace("Odd''s", "articles_search"), &["is connected to public.articles"]);
    admin.fails(&CONNECT.replace("'articles'", "'pg_tables'"), &["is not a table"]);
}

fn roles_learn_only_what_they_may_read(Pair { admin, follower, .. }: &Pair) {
    let (app, analyst) = (admin.connect_as("app"), admin.connect_as("analyst"));
    let [gate, line] = ["'index', 'articles_search'", "'server', 'follower'"]
        .map(|name| admin.one(&format!("SELECT inlay_remote.line({name})"), &[]));
    let request = admin.one(r#"SELECT inlay_remote.pack('{"call": "search", "query": "*"}')"#, &[]);
    let calls = [
        KEYS,
        PAGE,
        "SELECT * FROM inlay_remote.inlay_complete('articles_search', 's')",
        "SELECT inlay_remote.inlay_snippet('articles_search', 'fox', 'a fox')",
        "SELECT inlay_remote.lag('articles_search')",
        &format!("SELECT answer FROM {gate} WHERE request = '{request}'"),
        &format!("SELECT count(*) FROM {gate} WHERE request = '{request}'"),
    ];
    let refuses = |db: &Db, cause: &str| {
        // The follower is not even asked, since its errors may tell of rows too.
        db.fails(&PAGE.replace("'fox'", r#"'fox', '{"limt": 1}'"#), &[cause]);
        calls.iter().for_each(|call| assert_eq!(db.fails(call, &[cause]).code, "42501"));
    };
    admin.run("GRANT SELECT (id, title) ON articles TO app");
    refuses(&app, "needs SELECT");
    admin.run("GRANT SELECT ON articles TO app");
    calls.iter().for_each(|call| {
        assert!(!app.rows(&format!("SELECT 1 FROM ({call}) AS own"), &[]).is_empty())
    });
    assert_eq!(app.rows(KEYS, &[]), admin.rows(KEYS, &[]));
    app.fails(&format!("TABLE {line}"), &["permission denied"]);
    app.fails("CALL inlay_remote.disconnect('articles_search')", &["must be owner"]);

    admin.run(
        "ALTER TABLE articles ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON articles TO app USING (tenant_id = current_setting('app.tenant')::int)",
    );
    app.run("SET app.tenant = 7");
    refuses(&app, "row-level security");
    refuses(&analyst, "row-level security");
    analyst.fails(&format!("TABLE {line}"), &["user mapping not found"]);
    analyst.fails("SELECT tenant_search('fox')", &["permission denied"]);
    for query in ["fox", "secret", "secrt"] {
        let own = r#"SELECT tenant_search($1, '{"tenant": 8, "facets": ["tenant_id"]}')::text"#;
        let expected = r#"SELECT inlay_search('articles_search', $1, '{"tenant": "7", "facets": ["tenant_id"]}'::jsonb)::text"#;
        let page = app.one(own, params![query]);
        assert_eq!(page, follower.one(expected, params![query]));
        assert!(!page.text().contains("secret"), "{page}");
    }
    assert_eq!(app.lines("SELECT tenant_search('secret', NULL)::text", &[]), ["NULL"]);
    admin.run("ALTER TABLE articles DISABLE ROW LEVEL SECURITY");
}

fn lag_is_shown(pair: &Pair) {
    let Pair { admin, follower, .. } = pair;
    follower.run("ALTER SUBSCRIPTION search DISABLE");
    wait_until("the follower stops", || pair.lag("problem").contains("search is not running"));
    admin.run("DELETE FROM articles WHERE id = 2; INSERT INTO articles SELECT n, 7, '', 'fox' FROM generate_series(201, 300) AS n");
    assert_eq!(pair.lag("bytes > 5000"), "true");
    assert_eq!(admin.integers(&format!("{KEYS} LIMIT 2"), &[]), [1, 2]);
    let joined = KEYS.replace("ORDER", "JOIN articles USING (id) ORDER");
    assert_eq!(admin.integers(&format!("{joined} LIMIT 2"), &[]), [1, 3]);
    assert!(!admin.integers(KEYS, &[]).contains(&300));

    follower.run("ALTER SUBSCRIPTION search ENABLE");
    pair.catch_up();
    let matching = "SELECT id FROM articles WHERE body LIKE 'fox%' ORDER BY id";
    assert_eq!(admin.rows(KEYS, &[]), admin.rows(matching, &[]));
    wait_until("the lag is gone", || pair.lag("bytes < 5000") == "true");
    wait_until("a write's delay is known", || {
        admin.run("UPDATE articles SET title = title WHERE id = 1");
        pair.lag("delay") != "NULL"
    });
}

fn a_new_partition_is_named(Pair { admin, follower, .. }: &Pair) {
    for db in [admin, follower] {
        db.run(
            "CREATE TABLE logs (id int PRIMARY KEY, body text) PARTITION BY LIST (id);
             CREATE TABLE logs_1 PARTITION OF logs FOR VALUES IN (1)",
        );
    }
    admin.run("ALTER PUBLICATION search ADD TABLE logs");
    follower.run(
        "SELECT inlay_create('logs_search', 'logs', 'body'); GRANT SELECT ON logs TO searcher",
    );
    follower.run("ALTER SUBSCRIPTION search REFRESH PUBLICATION WITH (copy_data = false)");
    admin.run("CALL inlay_remote.connect('logs_search', 'logs', 'follower')");
    for (change, problem) in [
        ("ALTER TABLE logs ADD note text", "lacks note"),
        ("CREATE TABLE logs_2 PARTITION OF logs DEFAULT", "lacks public.logs_2"),
        ("ALTER TABLE logs RENAME TO journal", "has been renamed"),
    ] {
        admin.run(change);
        let found = admin.one("SELECT problem FROM inlay_remote.lag('logs_search')", &[]);
        assert!(found.text().contains(problem), "{found}");
    }
}

fn schema_changes_are_named(pair: &Pair) {
    let Pair { admin, follower, .. } = pair;
    admin.run(
        "ALTER TABLE articles ADD note text; UPDATE articles SET body = 'fox cub' WHERE id = 1",
    );
    assert!(pair.lag("problem").contains("lacks note; add the column there"));
    follower.run("ALTER TABLE articles ADD note text");
    pair.catch_up();
    assert_eq!(admin.integers(&KEYS.replace("fox", "cub"), &[]), [1]);

    admin.run(&format!("CREATE VIEW foxes AS {KEYS}; {CONNECT}; DROP VIEW foxes"));
    for db in [follower, admin] {
        db.run(
            "ALTER TABLE articles ALTER id TYPE bigint; ALTER TABLE articles RENAME id TO number",
        );
    }
    assert_eq!(admin.integers(&KEYS.replace("fox", "cub"), &[]), [1]);
    admin.fails(CONNECT, &["has the column id", "inlay_ensure"]);
    follower.run("SELECT inlay_ensure('articles_search', 'articles', 'body')");
    admin.fails(KEYS, &["the key of index", "call inlay_remote.connect again"]);
    admin.run(CONNECT);
    assert_eq!(number(admin, "SELECT number FROM inlay_remote.articles_search('cub')"), 1);

    // A role that may read one table must not be given the rows of another.
    admin.run("CREATE TABLE notices (id int PRIMARY KEY); CALL inlay_remote.disconnect('articles_search')");
    admin.fails(
        &CONNECT.replace("'articles'", "'notices'"),
        &["is on articles, not public.notices"],
    );
    admin.run(CONNECT);
}

fn a_follower_that_is_not_ready_is_named(Pair { admin, follower_server, .. }: &Pair) {
    admin.run("ALTER SERVER follower OPTIONS (SET dbname 'postgres')");
    admin.fails(CONNECT, &["server follower cannot answer", "run managed.sql"]);
    follower_server.connect("postgres").run(&script());
    admin.fails(CONNECT, &["the follower lacks Inlay", "CREATE EXTENSION"]);
    admin.run("ALTER SERVER follower OPTIONS (SET dbname 'app')");
}
