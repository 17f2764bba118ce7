//! `sql/shards.sql`, on a table that is partitioned over three servers and its own.

use inlay_tests::{Db, Server, params, repository};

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
        let conninfo = server.conninfo(shard.name());
        let options = conninfo.split(' ').filter(|pair| !pair.starts_with("user="));
        let options: Vec<_> = options.map(|pair| pair.replace('=', " '") + "'").collect();
        db.run(&format!(
            r#"CREATE SERVER "it's {number}" FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({});
               CREATE USER MAPPING FOR postgres SERVER "it's {number}" OPTIONS (user 'postgres');
               CREATE FOREIGN TABLE docs_{number} PARTITION OF docs FOR VALUES IN ({number})
                   SERVER "it's {number}" OPTIONS (table_name 'rows');
               ALTER FOREIGN TABLE docs_{number} ALTER note OPTIONS (column_name 'Remote note')"#,
            options.join(", ")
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
