//! Another connection replaces an index at each point at which a reader compiles a statement.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use inlay_tests::Db;
use inlay_tests::rusqlite::hooks::{AuthContext, Authorization};

use crate::support::*;

const READS: [(&str, &str); 4] = [
    ("SELECT inlay_count('docs_search', 'fox')", "2"),
    ("SELECT count(*) FROM docs_search('fox')", "2"),
    ("SELECT count FROM inlay_complete('*', 'fo')", "2"),
    ("SELECT documents, problem FROM inlay_status()", "3|NULL"),
];

fn ensure(weight: usize, build: &str) -> String {
    format!(
        r#"SELECT inlay_ensure('docs_search', 'docs', 'body^{weight}', '{{"build": "{build}"}}')"#
    )
}

fn drain(db: &Db) {
    while db.one("SELECT inlay_work('docs_search')", &[]).integer() > 0 {}
}

#[test]
fn a_reader_finds_an_index_that_is_replaced_while_it_looks() {
    let db = animals();
    for (build, (read, expected)) in
        ["now", "later"].into_iter().flat_map(|b| READS.map(|r| (b, r)))
    {
        for point in 0.. {
            db.run(&ensure(1, "now"));
            let (reader, writer) = (db.connect(), db.connect());
            assert_eq!(reader.lines(read, &[]), [expected]);
            // What the reader knows is out of date already.
            db.run(&ensure(2, build));
            let (was_reached, mut points) = (Arc::new(AtomicBool::new(false)), 0..);
            let reached = was_reached.clone();
            let interfere = move |_: AuthContext<'_>| {
                if points.next() == Some(point) {
                    writer.run(&ensure(3, build));
                    drain(&writer);
                    reached.store(true, Ordering::Relaxed);
                }
                Authorization::Allow
            };
            reader.sqlite().authorizer(Some(interfere)).unwrap();
            assert_eq!(reader.lines(read, &[]), [expected], "{build}, at point {point}: {read}");
            if !was_reached.load(Ordering::Relaxed) {
                assert!(point > 0);
                break;
            }
        }
    }
}
