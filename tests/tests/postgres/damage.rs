//! Damaged storage gives an error that names the repair, and never fails a write.

use crate::support::*;

#[test]
fn damage_is_reported_and_repaired() {
    for (suffix, damage) in [
        ("_chunks", "UPDATE # SET bytes = set_byte(bytes, 0, get_byte(bytes, 0) + 1)"),
        ("_chunks", "UPDATE # SET bytes = substr(bytes, 2)"),
        ("_chunks", "UPDATE # SET bytes = NULL"),
        ("_chunks", "TRUNCATE #"),
        ("_chunks", "DROP TABLE #"),
        ("_chunks", "ALTER TABLE # ALTER bytes TYPE int USING 7"),
        ("_manifest", "UPDATE # SET bytes = set_byte(bytes, 20, get_byte(bytes, 20) + 1)"),
        ("_manifest", "ALTER TABLE # DROP version"),
        ("_queue", "DROP TABLE #"),
    ] {
        println!("{suffix}: {damage}");
        let db = filled(500);
        db.run(&damage.replace('#', &storage(&db, suffix)));
        let db = db.connect();
        assert_eq!(db.fails("SELECT * FROM docs_search('bak')", &["inlay_repair"]).code, "XX002");
        db.run("UPDATE docs SET body = 'fox bak' WHERE id < 50");
        db.fails("SELECT * FROM docs_search('bak')", &["inlay_repair"]);
        assert!(!db.rows("SELECT * FROM inlay_verify('docs_search')", &[]).is_empty());
        db.run(REPAIR);
        assert_follows(&db);
    }
}

#[test]
fn a_damaged_horizon_hides_no_entry() {
    let db = animals();
    db.run("INSERT INTO docs VALUES (4, 'owl')");
    db.run(&format!("UPDATE {} SET horizon = set_byte(horizon, 1, 9)", storage(&db, "_manifest")));
    assert_follows(&db.connect());
}

#[test]
fn a_write_that_could_not_be_queued_is_remembered() {
    let db = animals();
    let (queue, name) = (storage(&db, "_queue"), storage_name(&db));
    db.run(&format!(
        "ALTER TABLE {queue} RENAME TO away; DELETE FROM docs WHERE id = 1;
         ALTER TABLE inlay_storage.away RENAME TO {name}_queue"
    ));
    assert_refuses(&db, "could not be queued");
}

#[test]
fn an_index_without_its_definition_can_still_be_dropped() {
    for damage in ["DROP TABLE #", "ALTER TABLE # ALTER record SET DEFAULT '{}'"] {
        let db = animals();
        db.run(&damage.replace('#', &storage(&db, "")));
        db.run("UPDATE docs SET body = 'owl'");
        db.fails("SELECT * FROM docs_search('fox')", &["inlay_drop"]);
        db.run("SELECT inlay_drop('docs_search')");
        assert_eq!(objects(&db), [""; 0]);
    }
}
