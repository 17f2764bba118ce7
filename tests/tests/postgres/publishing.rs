//! Snapshots of PostgreSQL's own: standbys, types and privileges.

use inlay_tests::snapshot::{Site, fails, succeeds};
use inlay_tests::{Db, Host, Server};

use crate::support::*;

#[test]
fn a_standby_is_a_source() {
    let (server, site) = (Server::new(&[]), Site::default());
    let db = server.new_db();
    fill(&db, 200);
    db.run("INSERT INTO docs VALUES (0, 'owl')");
    let replica = server.standby(&[]);
    let manifest = site.release(&replica.connect(db.name()), &["--rows", "50"]);
    assert!(manifest["watermark"].as_str().unwrap().contains('/'), "{manifest}");
    let read = "SELECT id::bigint, body FROM docs ORDER BY id";
    assert_eq!(site.reader().rows(&read.replace("::bigint", ""), &[]), db.rows(read, &[]));
    assert_eq!(found(&site.reader(), "owl"), [0]);
}

#[test]
fn types_become_sqlites() {
    let (db, site) = (Db::new(Host::Postgres), Site::default());
    db.run(
        r#"CREATE SCHEMA "My schema"; SET TimeZone = 'Asia/Tokyo';
           CREATE TABLE "My schema"."Docs" (id uuid PRIMARY KEY, flag bool, at timestamptz, big numeric, nan real,
                                            list int[], meta jsonb, raw bytea, place real[]);
           INSERT INTO "My schema"."Docs" VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, '2024-03-01 09:00',
               0.12345678901234567890123, 'NaN', '{1,NULL}', '{"a": 1}', '\x00ff', '{1,2}');
           SELECT inlay_create('docs_search', '"My schema"."Docs"', 'flag value, at value, big value, big, nan value, list value, place vector(2)')"#,
    );
    site.release(&db, &["--columns", "*"]);
    let copy = site.reader();
    assert_eq!(
        copy.lines("SELECT flag, at, big, nan, list, meta, hex(raw), length(place) FROM Docs", &[]),
        [r#"1|2024-03-01T00:00:00+00:00|0.12345678901234567890123|NaN|[1,null]|{"a": 1}|00FF|8"#]
    );
    let exact = "SELECT big FROM docs_search('*') WHERE big = '0.12345678901234567890123'";
    assert_eq!(copy.rows(exact, &[]).len(), 1);
    assert_eq!(
        succeeds(site.on_file("suppress", &["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"]))["rows"],
        1
    );
    fails(site.on_file("suppress", &["7"]), "takes a UUID");
}

#[test]
fn a_role_copies_only_what_it_may_read() {
    let (db, site) = (Db::new(Host::Postgres), Site::default());
    fill(&db, 20);
    db.run("ALTER TABLE docs ADD salary int; CREATE ROLE publisher LOGIN");
    let publisher = db.connect_as("publisher");
    fails(site.build(&publisher, &[]), "permission denied");
    db.run("GRANT SELECT (id, body) ON docs TO publisher");
    succeeds(site.build(&publisher, &[]));
    fails(site.build(&publisher, &["--columns", "salary"]), "permission denied");
    db.run("ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON docs USING (id < 5)");
    fails(site.build(&publisher, &[]), "row-level security");
    publisher.fails("SELECT inlay_export('docs_search')", &["row-level security"]);
}
