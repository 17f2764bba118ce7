//! Several processes on one file, some of which die.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use inlay_tests::{Db, kill_rounds};

use crate::support::*;

/// Transactions that each raise a counter, and print it once they have committed.
fn transactions(rng: &mut Rng, count: usize) -> String {
    let mut script = "PRAGMA synchronous = OFF; PRAGMA cache_size = 10;\n".to_owned();
    for _ in 0..count {
        let start = rng.i64(1..1500);
        let end = start + if rng.u8(..6) == 0 { rng.i64(30..200) } else { rng.i64(1..8) };
        let change = match rng.u8(..40) {
            0 => "SELECT 1 WHERE inlay_optimize('docs_search') = 'quiet';".to_owned(),
            1 => "SELECT 1 WHERE inlay_reindex('docs_search') = 'quiet';".to_owned(),
            2..8 => format!("DELETE FROM docs WHERE id BETWEEN {start} AND {end};"),
            8..12 => format!("SAVEPOINT s;\n{}ROLLBACK TO s;", put(rng, start..end)),
            _ => put(rng, start..end),
        };
        // After an error, some shells run the rest of the line.
        script += &format!("BEGIN IMMEDIATE;\n{change}\nUPDATE commits SET n = n + 1;\nCOMMIT;\n");
        script += "SELECT n FROM commits;\n";
    }
    script
}

fn counted(journal_mode: &str) -> Db {
    let db = filled(500);
    db.run(&format!("PRAGMA journal_mode = {journal_mode}; CREATE TABLE commits AS SELECT 0 AS n"));
    db
}

fn commits(db: &Db) -> i64 {
    db.one("SELECT n FROM commits", &[]).integer()
}

fn readers_see_exact_answers_while_others_write(journal_mode: &str) {
    let db = counted(journal_mode);
    let writer = |seed| {
        let script = transactions(&mut Rng::with_seed(seed), 100);
        shell(db.name(), &script).stdout(Stdio::null()).spawn().unwrap()
    };
    let mut writers = [1, 2, 3].map(writer);
    while writers.iter_mut().any(|writer| writer.try_wait().unwrap().is_none()) {
        assert_exact(&db);
        // Outside a transaction, so that each call must hold one state by itself.
        db.run("SELECT inlay_count('docs_search', 'bak dak'); SELECT * FROM docs_search('fak')");
    }
    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(commits(&db), 300);
    assert_sound(&db);
}

#[test]
fn several_processes_with_a_write_ahead_log() {
    readers_see_exact_answers_while_others_write("WAL");
}

#[test]
fn several_processes_with_a_rollback_journal() {
    readers_see_exact_answers_while_others_write("DELETE");
}

fn a_kill_loses_nothing_committed(journal_mode: &str) {
    let (db, mut rng) = (counted(journal_mode), Rng::with_seed(4));
    for _ in 0..kill_rounds() {
        let mut writer = shell(db.name(), &transactions(&mut rng, 400));
        let mut writer = writer.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        let mut acknowledged = lines.map(|line| line.unwrap().parse::<i64>().unwrap());
        let before_kill = acknowledged.nth(rng.usize(..30)).unwrap();
        thread::sleep(Duration::from_micros(rng.u64(..10_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert!(commits(&db) >= acknowledged.last().unwrap_or(before_kill));
        assert_sound(&db);
    }
    assert_eq!(db.lines("PRAGMA integrity_check", &[]), ["ok"]);
}

#[test]
fn kills_with_a_write_ahead_log() {
    a_kill_loses_nothing_committed("WAL");
}

#[test]
fn kills_with_a_rollback_journal() {
    a_kill_loses_nothing_committed("DELETE");
}

#[test]
fn a_file_that_cannot_grow_loses_nothing_committed() {
    for journal_mode in ["WAL", "DELETE"] {
        let (db, mut rng) = (counted(journal_mode), Rng::with_seed(5));
        for _ in 0..kill_rounds() {
            db.run("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
            let blocks = std::fs::metadata(db.name()).unwrap().len() / 512 + rng.u64(8..100);
            let grow = format!("{}{}", transactions(&mut rng, 100), put(&mut rng, 2000..12_000));
            let folder = inlay_tests::scratch_folder();
            let script = folder.path().join("grow.sql");
            std::fs::write(&script, grow).unwrap();
            let writer = shell(db.name(), "");
            let output = Command::new("sh")
                .args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "limit"])
                .arg(writer.get_program())
                .args(writer.get_args())
                .arg(format!(".load '{}'", inlay_tests::sqlite_extension().display()))
                .arg(format!(".read '{}'", script.display()))
                .output()
                .unwrap();
            let complaint = String::from_utf8_lossy(&output.stderr);
            assert!(complaint.contains("disk"), "{complaint}");
            let printed = String::from_utf8_lossy(&output.stdout);
            assert!(printed.lines().all(|line| commits(&db) >= line.parse().unwrap()));
            assert_sound(&db);
        }
    }
}
