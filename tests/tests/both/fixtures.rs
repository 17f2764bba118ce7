//! Indexes stored in each format version still open, answer and take writes.
//!
//! For a new version, add its fixtures with the oldest supported PostgreSQL:
//! `cargo run -p inlay-tests --example write_fixtures`.

use std::fs;

use inlay_core::FORMAT_VERSION;
use inlay_tests::{Db, Server, output_of, repository, scratch_folder};

const READS: [&str; 8] = [
    "SELECT * FROM NAME('the')",
    r#"SELECT * FROM NAME('', '{"vector": [1, 2, 3]}')"#,
    "SELECT * FROM NAME('fox owl word7 creme 北京')",
    "SELECT * FROM NAME('\"hens are\" runni* -title:red')",
    r#"SELECT * FROM NAME('*', '{"filter": {"tags": "tag 2"}, "sort": "-price"}')"#,
    "SELECT field, value, count, CAST(keys AS text) FROM inlay_complete('NAME', '')",
    "SELECT * FROM inlay_facets('NAME', 'the', 'price')",
    "SELECT * FROM inlay_terms('NAME')",
];

#[test]
fn sqlite_files() {
    for version in 1..=FORMAT_VERSION {
        let folder = scratch_folder();
        let (stored, copy) =
            (format!("tests/fixtures/sqlite-{version}.db"), folder.path().join("db"));
        fs::copy(repository().join(stored), &copy).unwrap();
        check(&Db::open_sqlite(copy));
    }
}

#[test]
fn postgres_dumps() {
    for version in 1..=FORMAT_VERSION {
        let (server, stored) =
            (Server::shared(), format!("tests/fixtures/postgres-{version}.dump"));
        let (db, mut restore) = (server.new_bare_db(""), server.client("pg_restore"));
        output_of(
            restore.args(["--exit-on-error", "--dbname", db.name()]).arg(repository().join(stored)),
        );
        check(&db);
    }
}

fn check(db: &Db) {
    let status = "SELECT documents, pending, segments FROM inlay_status('docs_search')";
    assert_eq!(db.lines(status, &[]), ["364|1|2"], "the stored index is the one that answers");
    db.run(
        "SELECT inlay_create('fresh', 'docs', fields, options) FROM inlay_status('docs_search')",
    );
    for write in
        ["", "UPDATE docs SET body = 'owl' WHERE price = 2", "SELECT inlay_optimize('docs_search')"]
    {
        db.run(write);
        assert_eq!(db.lines("SELECT * FROM inlay_verify('docs_search')", &[]), [""; 0]);
        for sql in READS {
            let [stored, fresh] =
                ["docs_search", "fresh"].map(|name| db.rows(&sql.replace("NAME", name), &[]));
            assert!(!stored.is_empty() && stored == fresh, "{sql} after {write:?}");
        }
    }
}
