//! Damaged storage gives errors, never wrong answers, and never fails a write.

use fastrand::Rng;
use inlay_tests::{Db, params};

use crate::support::*;

#[track_caller]
fn assert_repairable(db: &Db) {
    db.run(&put(&mut Rng::with_seed(5), 1..100));
    db.run("DELETE FROM docs WHERE id % 7 = 0; SELECT inlay_repair('docs_search')");
    assert_sound(db);
}

#[test]
fn each_chunk_flipped_cut_or_lost() {
    let db = filled(1500);
    let search =
        |db: &Db| db.try_rows("SELECT id, _score FROM docs_search($1)", params!["\"bak dak\" fak"]);
    let right = search(&db).unwrap();
    let mut refusals = 0;
    for id in db.integers("SELECT id FROM docs_search_chunks", &[]) {
        for damage in [
            "UPDATE {} SET bytes = CAST(substr(bytes, 1, 2) || 'rot' || substr(bytes, 6) AS BLOB)",
            "UPDATE {} SET bytes = substr(bytes, 1, length(bytes) / 2)",
            "UPDATE {} SET bytes = NULL",
            "DELETE FROM {}",
        ] {
            let cold = db.connect();
            cold.run(&format!(
                "BEGIN; {} WHERE id = {id}",
                damage.replace("{}", "docs_search_chunks")
            ));
            match search(&cold) {
                Ok(rows) => assert_eq!(rows, right),
                Err(error) if error.message.contains("inlay_repair") => refusals += 1,
                Err(error) => panic!("{error}"),
            }
            assert!(!cold.rows("SELECT * FROM inlay_verify('docs_search')", &[]).is_empty());
        }
    }
    assert!(refusals > 0);
}

#[test]
fn a_damaged_index_takes_writes_and_is_repaired() {
    for damage in [
        "UPDATE docs_search_chunks SET bytes = zeroblob(9)",
        "DELETE FROM docs_search_chunks",
        "UPDATE docs_search_state SET value = substr(value, 1, 12)",
        "UPDATE docs_search_state SET value = 7",
    ] {
        println!("{damage}");
        let db = filled(300);
        db.run(damage);
        let cold = db.connect();
        cold.fails("SELECT * FROM docs_search('bak')", &["inlay_repair"]);
        assert_repairable(&cold);
    }
}

#[test]
fn an_index_that_has_lost_a_table_or_its_manifest_recovers() {
    for (loss, cause) in [
        ("DELETE FROM docs_search_state", "no manifest"),
        ("DROP TABLE docs_search_chunks", "is missing"),
        ("DROP TABLE docs_search_pending", "is missing"),
        ("DROP TABLE docs_search_state", "is missing"),
    ] {
        let db = filled(300);
        db.run(loss);
        assert_exact(&read_only(&db));
        assert_recovers(&db, cause);
    }
}

#[test]
fn an_index_from_a_later_version_takes_writes_and_can_be_dropped() {
    let db = animals();
    let edit = |from: &str, to: &str| {
        db.run(&format!(
            "PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = replace(sql, '{from}', '{to}') WHERE name = 'docs_search';
             PRAGMA writable_schema = RESET"
        ));
    };
    edit("weight", "heft");
    db.fails("SELECT * FROM docs_search('fox')", &["upgrade Inlay"]);
    db.fails("SELECT inlay_count('docs_search', 'fox')", &["upgrade Inlay"]);
    db.run("REPLACE INTO docs VALUES (1, 'owl')");
    edit("heft", "weight");
    assert_sound(&db);
    edit("weight", "heft");
    db.run("SELECT inlay_drop('docs_search')");
    assert_eq!(schema(&db), ["docs"]);
}
