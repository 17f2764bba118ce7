//! Dumps, and restores into another cluster.

use std::path::Path;

use inlay_tests::{Db, Server, output_of, scratch_folder};

use crate::support::*;

pub fn dump(db: &Db, file: &Path, options: &[&str]) {
    output_of(
        Server::shared()
            .client("pg_dump")
            .args(["--format=custom", db.name(), "--file"])
            .arg(file)
            .args(options),
    );
}

pub fn restore(server: &Server, db: &Db, file: &Path, options: &[&str]) {
    output_of(
        server
            .client("pg_restore")
            .args(["--exit-on-error", "--dbname", db.name()])
            .args(options)
            .arg(file),
    );
}

/// Has flushed rows, queued rows, a renamed column, an expression and partitions.
fn lived_in(db: &Db) {
    db.run(&format!(
        "CREATE TABLE docs(id int PRIMARY KEY, words text) PARTITION BY HASH (id);
         CREATE TABLE even PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE odd PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         CREATE FUNCTION is_fine(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT true';
         SELECT inlay_create('docs_search', 'docs', '(words) AS body', '{{\"where\": \"is_fine(id)\"}}');
         ALTER TABLE docs RENAME words TO body; {}",
        put(&mut fastrand::Rng::with_seed(1), 4..300)
    ));
    db.run(ANIMALS);
}

#[test]
fn a_restored_index_gives_the_same_answers() {
    let (db, folder, target) = (db_with(""), scratch_folder(), Server::new(&[]));
    let file = folder.path().join("dump");
    lived_in(&db);
    // The entry's transaction will be far in the future of the new cluster.
    db.run(
        "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$",
    );
    db.run("UPDATE docs SET body = 'fox owl' WHERE id = 9");
    dump(&db, &file, &[]);
    let copy = target.new_bare_db("");
    let search = "SELECT * FROM docs_search('fox bak')";
    restore(&target, &copy, &file, &["--jobs=3"]);
    assert_eq!(copy.lines(search, &[]), db.lines(search, &[]));
    assert_follows(&copy);
    copy.run("TRUNCATE odd");
    assert_follows(&copy);

    let empty = target.new_bare_db("");
    restore(&target, &empty, &file, &["--single-transaction", "--schema-only"]);
    assert_follows(&empty);
}

#[test]
fn a_dump_restores_over_its_own_database() {
    let (db, folder) = (filled(100), scratch_folder());
    let file = folder.path().join("dump");
    dump(&db, &file, &[]);
    assert_follows(&db);
    restore(Server::shared(), &db, &file, &["--clean"]);
    assert_eq!(number(&db, "SELECT count(*) FROM docs"), 100);
    assert_follows(&db);
}

#[test]
fn an_owner_dumps_and_restores_without_a_superuser() {
    let (server, folder) = (Server::shared(), scratch_folder());
    let (file, db) = (folder.path().join("dump"), server.new_bare_db(""));
    let (role, owner) = new_role(&db);
    db.run(&format!("ALTER DATABASE {} OWNER TO {role}", db.name()));
    owner.run("CREATE EXTENSION inlay");
    lived_in(&owner);
    dump(&db, &file, &["--username", &role]);
    let copy = server.new_bare_db(&format!("OWNER {role}")).connect_as(&role);
    restore(server, &copy, &file, &["--username", &role]);
    assert_eq!(found(&copy, "fox"), [1, 3]);
    assert_follows(&copy);
}

#[test]
fn any_owner_restores_indexes_with_row_types_and_forced_policies() {
    let (db, folder, server) = (db_with(""), scratch_folder(), Server::shared());
    let (file, (role, owner), (admin, _)) =
        (folder.path().join("dump"), new_role(&db), new_role(&db));
    let (_, backup) = new_member(&db, "pg_read_all_data");
    owner.run(&format!(
        r#"CREATE TABLE docs(id int PRIMARY KEY, body text COLLATE "C"); {ANIMALS}; {CREATE};
           SELECT inlay_reindex('docs_search', '{{"build": "later"}}');
           ALTER TABLE docs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY own ON docs USING (id > 0)"#
    ));
    db.run(&format!("GRANT {role} TO {admin}"));
    dump(&db, &file, &["--no-comments", "--no-privileges"]);

    // The database's owner restores another role's tables; then that role does, as a mere guest.
    let (owned, guests) = (server.new_bare_db(&format!("OWNER {admin}")), server.new_db());
    for (copy, restorer) in [(&owned, &admin), (&guests, &role)] {
        copy.run(&format!("GRANT CREATE ON SCHEMA public TO {role}"));
        restore(server, copy, &file, &["--username", restorer, "--jobs=3"]);
        let creators = "SELECT count(*) FROM pg_namespace, aclexplode(nspacl)
                        WHERE nspname = 'inlay_storage' AND privilege_type = 'CREATE' AND grantee <> nspowner";
        assert_eq!(number(copy, creators), 0);
        let reader = copy.connect_as(&backup.lines("SELECT current_user::text", &[])[0]);
        reader.fails(&format!("TABLE {}", storage(copy, "_chunks")), &["row-level security"]);
        while number(copy, "SELECT inlay_work('docs_search')") > 0 {}
        assert_follows(copy);
    }
}

#[test]
fn a_restores_job_on_one_table_of_storage_waits_for_no_other() {
    let db = animals();
    let chunks = storage(&db, "_chunks");
    db.run(&format!("BEGIN; LOCK {}, docs", storage(&db, "")));
    db.connect().run(&format!(
        "SET lock_timeout = '5s'; ALTER TABLE {chunks} ENABLE ROW LEVEL SECURITY;
         ALTER TABLE {chunks} ENABLE REPLICA TRIGGER keep_local"
    ));
}

#[test]
fn a_backup_role_dumps_the_index_if_it_may_dump_every_row() {
    let (db, folder, server) = (db_with(""), scratch_folder(), Server::shared());
    let (file, (role, _)) = (folder.path().join("dump"), new_member(&db, "pg_read_all_data"));
    lived_in(&db);
    let (plain, filtered) = (["--username", &role], ["--username", &role, "--enable-row-security"]);
    let assert_whole = |options: &[&str]| {
        dump(&db, &file, options);
        let copy = server.new_bare_db("");
        restore(server, &copy, &file, &[]);
        assert_eq!(number(&copy, "SELECT count(*) FROM docs"), 299);
        assert_follows(&copy);
    };
    assert_whole(&plain);
    // The dump reads the partitions, to which the parent's policies do not apply.
    db.run("ALTER TABLE docs ENABLE ROW LEVEL SECURITY");
    assert_whole(&plain);

    db.run("ALTER TABLE odd ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON odd USING (id < 9)");
    let refused = server.client("pg_dump").args(filtered).arg(db.name()).output().unwrap();
    let message = String::from_utf8(refused.stderr).unwrap();
    assert!(!refused.status.success() && message.contains("--exclude-table-data"), "{message}");
    dump(&db, &file, &[&filtered[..], &["--exclude-table-data=inlay_storage.*"]].concat());
    let copy = server.new_bare_db("");
    restore(server, &copy, &file, &[]);
    assert_reads_the_table(&copy);
    copy.run(REPAIR);
    assert_follows(&copy);

    db.run(&format!("CREATE POLICY backup ON odd FOR SELECT TO {role} USING (true)"));
    assert_whole(&filtered);
    db.run(&format!("DROP POLICY backup ON odd; ALTER ROLE {role} BYPASSRLS"));
    assert_whole(&plain);
}

#[test]
fn rows_restored_into_an_existing_schema_are_indexed() {
    let (db, folder) = (filled(100), scratch_folder());
    let file = folder.path().join("dump");
    dump(&db, &file, &["--data-only"]);
    for options in [&[][..], &["--disable-triggers"]] {
        let copy = db_with(&format!("{DOCS}; {CREATE}"));
        restore(Server::shared(), &copy, &file, options);
        assert_follows(&copy);
    }
}

#[test]
fn a_materialized_view_that_searches_is_restored() {
    let (db, folder) = (animals(), scratch_folder());
    let (file, copy) = (folder.path().join("dump"), Server::shared().new_bare_db(""));
    db.run("CREATE MATERIALIZED VIEW foxes AS SELECT inlay_count('docs_search', 'fox')");
    dump(&db, &file, &[]);
    restore(Server::shared(), &copy, &file, &[]);
    assert_eq!(copy.integers("TABLE foxes", &[]), db.integers("TABLE foxes", &[]));
}

#[test]
fn a_dump_without_the_storages_rows_is_searched_through_its_table() {
    let (db, folder) = (filled(100), scratch_folder());
    let (file, copy) = (folder.path().join("dump"), Server::shared().new_bare_db(""));
    dump(&db, &file, &["--exclude-table-data=inlay_storage.*"]);
    restore(Server::shared(), &copy, &file, &[]);
    copy.run("UPDATE docs SET body = 'fox' WHERE id < 50");
    assert_reads_the_table(&copy);
    copy.run(REPAIR);
    assert_follows(&copy);
}

#[test]
fn a_table_restored_without_its_index_can_be_written_and_indexed_again() {
    let (db, folder) = (animals(), scratch_folder());
    let (file, copy) = (folder.path().join("dump"), db_with(""));
    dump(&db, &file, &["--table=docs"]);
    restore(Server::shared(), &copy, &file, &[]);
    copy.run(&format!("INSERT INTO docs VALUES (4, 'fox'); {CREATE}"));
    assert_follows(&copy);
}

#[test]
fn a_view_and_a_half_built_generation_are_restored() {
    let (db, folder) = (db_with(""), scratch_folder());
    let file = folder.path().join("dump");
    // Grouping by a primary key makes the dump define the view twice.
    db.run(
        r#"CREATE TABLE posts(id int PRIMARY KEY, title text); CREATE TABLE notes(id int, words text);
           INSERT INTO posts SELECT n, 'fox' FROM generate_series(1, 9) n; INSERT INTO notes VALUES (1, 'hen');
           CREATE VIEW docs AS SELECT id, concat_ws(' ', title, max(words)) AS body FROM posts LEFT JOIN notes USING (id) GROUP BY id;
           SELECT inlay_create('docs_search', 'docs', 'body', '{"key": "id", "watch": {"posts": "id", "notes": "SELECT :id"}}');
           SELECT inlay_reindex('docs_search', '{"build": "later"}'); SELECT inlay_work('docs_search', '{"rows": 4}')"#,
    );
    for options in [&[][..], &["--schema-only"]] {
        dump(&db, &file, options);
        let copy = Server::shared().new_bare_db("");
        restore(Server::shared(), &copy, &file, &[]);
        copy.run("INSERT INTO posts VALUES (10, 'red'); INSERT INTO notes VALUES (2, 'owl'), (10, 'owl')");
        assert_sound(&copy);
        while number(&copy, "SELECT inlay_work('docs_search')") > 0 {}
        assert_sound(&copy);
    }
}

#[test]
fn a_backfill_starts_over_in_a_database_that_sorts_keys_otherwise() {
    let work = r#"SELECT inlay_work('docs_search', '{"rows": 100}')"#;
    let db = db_with(&format!(
        r#"CREATE TABLE docs(id text PRIMARY KEY, body text);
           INSERT INTO docs SELECT CASE WHEN n % 2 = 0 THEN 'a' ELSE 'B' END || n, 'fox' FROM generate_series(1, 300) n;
           SELECT inlay_create('docs_search', 'docs', 'body', '{{"build": "later"}}'); {work}"#
    ));
    let folder = scratch_folder();
    let file = folder.path().join("dump");
    dump(&db, &file, &[]);
    let copy =
        Server::shared().new_bare_db("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'und'");
    restore(Server::shared(), &copy, &file, &[]);
    while number(&copy, "SELECT inlay_count('docs_search', 'fox')") == 300
        && number(&copy, work) > 0
    {}
    assert_eq!(number(&copy, "SELECT documents FROM inlay_status()"), 300);
}
