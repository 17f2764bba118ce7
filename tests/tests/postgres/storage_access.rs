//! Storage is as closed as its table, and its schema is Inlay's alone.

use inlay_tests::{Db, Server};

use crate::support::*;

const HIDE: &str = "ALTER TABLE docs ENABLE ROW LEVEL SECURITY";

/// Asserts whether `reader` gets at storage's rows, and at their statistics.
#[track_caller]
fn assert_reads(db: &Db, reader: &Db, expected: bool) {
    db.run("ANALYZE");
    let tables = db.lines(
        "SELECT oid::regclass::text FROM pg_class
         WHERE relnamespace = 'inlay_storage'::regnamespace AND relkind = 'r' AND reltuples > 0",
        &[],
    );
    assert!(tables.len() >= 3);
    for table in tables {
        let outcome = reader.try_run(&format!("TABLE {table}")).map_err(|error| error.code);
        assert_eq!(outcome, if expected { Ok(()) } else { Err("42501".into()) }, "{table}");
    }
    let statistics = "SELECT count(*) FROM pg_stats WHERE schemaname = 'inlay_storage'";
    assert_eq!(number(reader, statistics) > 0, expected);
}

#[test]
fn storage_follows_its_tables_row_security() {
    let db = db_with("");
    let ((_, owner), (role, reader)) = (new_role(&db), new_member(&db, "pg_read_all_data"));
    owner.run(&format!("{DOCS}; {ANIMALS}; {HIDE}; {CREATE}; INSERT INTO docs VALUES (4, 'owl')"));
    let drop_queue = format!("DROP TABLE {}; {REPAIR}", storage(&db, "_queue"));
    let grant_all = format!("CREATE POLICY every ON docs TO {role} USING (true)");
    for (change, reader_reads, owner_reads) in [
        ("", false, true),
        ("ALTER TABLE docs DISABLE ROW LEVEL SECURITY", true, true),
        ("ALTER TABLE docs FORCE ROW LEVEL SECURITY", true, true),
        (HIDE, false, false),
        (r#"SELECT inlay_reindex('docs_search', '{"build": "later"}')"#, false, false),
        ("SELECT inlay_work('docs_search') FROM generate_series(1, 5)", false, false),
        (&drop_queue, false, false),
        ("ALTER TABLE docs NO FORCE ROW LEVEL SECURITY", false, true),
        ("CREATE POLICY today ON docs USING (id > 0)", false, true),
        (&grant_all, true, true),
        ("CREATE POLICY but ON docs AS RESTRICTIVE USING (id <> 2)", false, true),
    ] {
        println!("{change}");
        owner.run(change);
        let chunks = format!("TABLE {}", storage(&db, "_chunks"));
        assert_eq!(owner.try_run(&chunks).is_ok(), owner_reads);
        if change == grant_all {
            // The server shows no statistics to a role under any policy.
            reader.run(&chunks);
        } else {
            assert_reads(&db, &reader, reader_reads);
        }
        assert_sound(&db);
    }
}

#[test]
fn an_index_that_has_lost_its_triggers_is_closed_too() {
    let db = animals();
    let ((_, reader), name) = (new_member(&db, "pg_read_all_data"), storage_name(&db));
    db.run(&format!(
        r#"DROP TRIGGER "00_inlay_{name}" ON docs; DROP TRIGGER "00_inlay_{name}_truncate" ON docs; {HIDE}"#
    ));
    assert_reads(&db, &reader, false);
}

#[test]
fn storage_follows_partitions_the_tables_behind_a_view_and_a_new_source() {
    let db = db_with(
        r#"CREATE TABLE posts(id int PRIMARY KEY, body text) PARTITION BY LIST (id);
           CREATE TABLE one PARTITION OF posts FOR VALUES IN (1); INSERT INTO posts VALUES (1, 'fox');
           CREATE TABLE two (LIKE posts INCLUDING ALL); INSERT INTO two VALUES (2, 'merger');
           CREATE TABLE open (LIKE posts INCLUDING ALL); INSERT INTO open VALUES (3, 'hen');
           ALTER TABLE two ENABLE ROW LEVEL SECURITY; CREATE VIEW docs AS TABLE posts;
           SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id", "watch": {"posts": "id"}}')"#,
    );
    let (_, reader) = new_member(&db, "pg_read_all_data");
    for (change, reads) in [
        ("", true),
        ("ALTER TABLE one ENABLE ROW LEVEL SECURITY", false),
        ("ALTER TABLE one DISABLE ROW LEVEL SECURITY", true),
        ("ALTER TABLE posts ATTACH PARTITION two FOR VALUES IN (2)", false),
        ("SELECT inlay_ensure('docs_search', 'open', 'body')", true),
        ("SELECT inlay_ensure('docs_search', 'posts', 'body')", false),
    ] {
        println!("{change}");
        db.run(change);
        assert_reads(&db, &reader, reads);
    }
}

#[test]
fn a_role_that_writes_all_data_cannot_change_what_it_may_not_see() {
    let db = animals();
    let (_, writer) = new_member(&db, "pg_write_all_data");
    db.run(&format!("INSERT INTO docs VALUES (4, 'owl'); {HIDE}"));
    for table in storage_tables(&db) {
        writer.run(&format!("DELETE FROM {table}"));
    }
    let chunks = storage(&db, "_chunks");
    writer.run(&format!("UPDATE {chunks} SET bytes = ''"));
    writer.run(&format!("INSERT INTO {chunks} VALUES (-1, '')"));
    assert_eq!(number(&db, &format!("SELECT count(*) FROM {chunks} WHERE id = -1")), 0);
    assert_follows(&db.connect());
}

#[test]
fn only_inlay_creates_in_its_schema() {
    let db = Server::shared().new_bare_db("");
    let ((role, owner), (_, stranger)) = (new_role(&db), new_role(&db));
    db.run(&format!("ALTER DATABASE {} OWNER TO {role}", db.name()));
    owner.run("CREATE EXTENSION inlay");
    stranger.run(&format!("{DOCS}; {ANIMALS}; {CREATE}"));
    for creator in [&owner, &stranger] {
        for sql in [
            "CREATE TABLE inlay_storage.mine(id int)",
            "CREATE TABLE inlay_storage.mine(id bigint, bytes bytea)",
            "CREATE TABLE inlay_storage.mine_01234567_chunks(id bigint, bytes text)",
            "CREATE TABLE inlay_storage.mine_01234567_chunks(id bigserial, bytes bytea)",
            "CREATE TABLE inlay_storage.mine AS SELECT 1",
            "EXPLAIN ANALYZE CREATE TABLE inlay_storage.mine AS SELECT 1",
            "CREATE VIEW inlay_storage.mine AS SELECT 1",
            "CREATE TYPE inlay_storage.mine_01234567_row AS (id int)",
            "CREATE FUNCTION inlay_storage.mine() RETURNS int RETURN 1",
            "CREATE TABLE mine(); ALTER TABLE mine SET SCHEMA inlay_storage",
        ] {
            assert_eq!(creator.fails(sql, &["inlay_storage"]).code, "42501", "{sql}");
        }
    }
    let lookalike = "CREATE TABLE inlay_storage.mine_01234567_chunks(id bigint, bytes bytea)";
    stranger.fails(lookalike, &["permission denied"]);
    assert_follows(&stranger);
}

#[test]
fn storage_goes_only_to_a_tablespace_that_its_creator_may_use() {
    let server = Server::new(&["allow_in_place_tablespaces = on"]);
    let db = server.new_db();
    db.run("CREATE TABLESPACE fast LOCATION ''");
    let (role, owner) = new_role(&db);
    owner.run(&format!("{DOCS}; SET default_tablespace = fast"));
    owner.fails(CREATE, &["permission denied", "tablespace"]);
    db.run(&format!("GRANT CREATE ON TABLESPACE fast TO {role}"));
    owner.run(CREATE);
}
