//! Stores an index from each host in `tests/fixtures`, named for today's format version.

use std::fs;

use inlay_core::FORMAT_VERSION;
use inlay_tests::{Db, Host, Server, output_of, repository};

fn main() {
    let folder = repository().join("tests/fixtures");
    let source = fs::read_to_string(folder.join("source.sql")).unwrap();
    let [sqlite, postgres] = [Host::Sqlite, Host::Postgres].map(Db::new);
    for db in [&sqlite, &postgres] {
        source.split(";\n").for_each(|statement| db.run(statement));
    }

    // The backup keeps the file as it is, where VACUUM INTO would change its schema's order.
    sqlite
        .sqlite()
        .backup("main", folder.join(format!("sqlite-{FORMAT_VERSION}.db")), None)
        .unwrap();
    let mut dump = Server::shared().client("pg_dump");
    dump.args(["--format=custom", "--no-owner", postgres.name(), "--file"]);
    output_of(dump.arg(folder.join(format!("postgres-{FORMAT_VERSION}.dump"))));
}
