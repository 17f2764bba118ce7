//! Workers, writers and readers at once: every answer on the way equals brute force.

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use inlay_tests::oracle::{KeyPart, Oracle, Query, Settings, Vocabulary};
use inlay_tests::{Db, Value, on_both_hosts, params};

use crate::joined::library;
use crate::support::*;

const WORDS: Vocabulary = Vocabulary(60);

/// An index, and a query for the key and the text fields of the rows that it should hold.
struct Subject {
    index: &'static str,
    rows: &'static str,
    fields: &'static [(&'static str, f64)],
    write: fn(&mut Rng) -> String,
}

const DOCS: Subject = Subject {
    index: "docs_search",
    rows: "SELECT id, title, body FROM docs WHERE title <> 'banned'",
    fields: &[("title", 3.0), ("body", 1.0)],
    write: |rng| {
        let first = rng.i64(1..1500);
        let (last, text) = (first + rng.choice([0, 0, 3, 50, 120]).unwrap(), WORDS.text(rng, 6));
        match rng.u8(..8) {
            0 => format!("DELETE FROM docs WHERE id BETWEEN {first} AND {}", first + 9),
            1 => format!("UPDATE docs SET title = 'banned' WHERE id = {first}"),
            _ => format!(
                "INSERT INTO docs SELECT n, 'ok', '{text}' FROM {} WHERE true
                 ON CONFLICT (id) DO UPDATE SET title = excluded.title, body = excluded.body",
                numbers(first, last)
            ),
        }
    },
};

const CATALOGUE: Subject = Subject {
    index: "catalogue_search",
    rows: "SELECT id, title, author, shelves, topics FROM catalogue WHERE NOT suppressed",
    fields: &[("title", 3.0), ("author", 1.0), ("shelves", 1.0), ("topics", 1.0)],
    write: |rng| {
        let (record, holding, subject, word) =
            (rng.i64(1..60), rng.i64(1..99), rng.i64(1..5), WORDS.word(rng));
        match rng.u8(..9) {
            0 => format!("UPDATE records SET suppressed = NOT suppressed WHERE id = {record}"),
            1 => format!("UPDATE holdings SET record_id = {record} WHERE id = {holding}"),
            2 => format!("DELETE FROM holdings WHERE id = {holding}"),
            3 => format!(
                "INSERT INTO subjects VALUES ({subject}, '{word}') ON CONFLICT (id) DO UPDATE SET name = excluded.name"
            ),
            4 | 5 => format!(
                "INSERT INTO record_subjects VALUES ({record}, {subject}) ON CONFLICT DO NOTHING"
            ),
            6 => format!("DELETE FROM record_subjects WHERE record_id = {record}"),
            _ => format!(
                "INSERT INTO holdings VALUES ({holding}, {record}, '{word}', 'x')
                 ON CONFLICT (id) DO UPDATE SET branch = excluded.branch"
            ),
        }
    },
};

impl Subject {
    /// Compares a search with the oracle, under one snapshot.
    fn check(&self, db: &Db, rng: &mut Rng) {
        let query = Query::any(&[WORDS.word(rng), WORDS.word(rng), WORDS.word(rng)]);
        db.run(db.pick("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"));
        let rows = db.rows(self.rows, &[]);
        let hits =
            db.rows(&format!("SELECT id, _score FROM {}($1)", self.index), params![query.text()]);
        db.run("COMMIT");
        let key = |row: &[Value]| vec![KeyPart::Integer(row[0].integer())];
        let mut oracle = Oracle::new(Settings::new(self.fields));
        for row in &rows {
            let texts: Vec<_> =
                row[1..].iter().map(|text| (*text != Value::Null).then(|| text.text())).collect();
            oracle.put(key(row), &texts);
        }
        oracle.check(&query, &hits.iter().map(|hit| (key(hit), hit[1].real())).collect::<Vec<_>>());
    }

    fn work(&self, db: &Db, rows: usize) -> i64 {
        db.one("SELECT inlay_work($1, $2)", params![self.index, format!(r#"{{"rows": {rows}}}"#)])
            .integer()
    }

    /// Two writers, three workers at each level of isolation, and a reader.
    fn race(&self, db: &Db, writes: usize, step_rows: usize) {
        let writing = &AtomicUsize::new(2);
        std::thread::scope(|scope| {
            for seed in 0..2 {
                let (db, mut rng) = (db.connect(), Rng::with_seed(seed));
                scope.spawn(move || {
                    let mut write = || db.try_run(&(self.write)(&mut rng));
                    let outcome = (0..writes).try_for_each(|_| write());
                    writing.fetch_sub(1, Ordering::Relaxed);
                    outcome
                        .or_else(|error| if error.code == "40P01" { Ok(()) } else { Err(error) })
                        .unwrap();
                });
            }
            for level in ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ"] {
                let db = db.connect();
                db.run(db.pick(
                    "",
                    &format!("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}"),
                ));
                scope.spawn(move || {
                    while self.work(&db, step_rows) > 0 || writing.load(Ordering::Relaxed) > 0 {
                        std::thread::sleep(std::time::Duration::from_millis(1));
                    }
                });
            }
            let mut rng = Rng::with_seed(9);
            while writing.load(Ordering::Relaxed) > 0 {
                self.check(db, &mut rng);
            }
        });
        while self.work(db, step_rows) > 0 {}
        self.check(db, &mut Rng::with_seed(0));
        assert_eq!(db.lines("SELECT pending, progress FROM inlay_status()", &[]), ["0|1.0"]);
        assert_eq!(db.lines("SELECT * FROM inlay_verify($1)", params![self.index]), [""; 0]);
    }
}

fn backfill(db: &Db, maintenance: &str) {
    db.run(TABLE);
    db.run(&format!(
        "INSERT INTO docs SELECT n, 'ok', '{}' FROM {}",
        Vocabulary::root(0),
        numbers(1, 1500)
    ));
    let options = format!(
        r#"{{"build": "later", "maintenance": "{maintenance}", "where": "title <> 'banned'"}}"#
    );
    db.rows("SELECT inlay_create('docs_search', 'docs', 'title^3, body', $1)", params![options]);
    DOCS.race(db, 100, 25);
}

fn joined(db: &Db, maintenance: &str) {
    library(db, &format!(r#""build": "later", "maintenance": "{maintenance}","#));
    db.run(&format!(
        "INSERT INTO records (id, title) SELECT n, '{}' FROM {}",
        Vocabulary::root(1),
        numbers(7, 60)
    ));
    CATALOGUE.race(db, 300, 3);
}

on_both_hosts! {
    fn a_backfill_beside_writers_whose_commits_flush(db: &Db) {
        backfill(db, "auto");
    }

    fn a_backfill_and_a_queue_shared_by_workers(db: &Db) {
        backfill(db, "manual");
    }

    fn joined_records_beside_writers_whose_commits_flush(db: &Db) {
        joined(db, "auto");
    }

    fn joined_records_left_to_workers(db: &Db) {
        joined(db, "manual");
    }
}
