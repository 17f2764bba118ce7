//! The space that dead rows of an index's storage take.

use fastrand::Rng;
use inlay_tests::Server;

use crate::support::*;

#[test]
fn status_shows_the_space_that_dead_rows_take() {
    let (db, mut rng) = (filled(2000), Rng::with_seed(1));
    let dead = || number(&db, "SELECT dead_bytes FROM inlay_status()");
    let (fresh, bytes) = (dead(), number(&db, "SELECT bytes FROM inlay_status()"));
    (0..5).for_each(|_| db.run(&put(&mut rng, 1..2000)));
    assert!(dead() > fresh + 3 * bytes, "{} of {bytes}, from {fresh}", dead());
    for part in ["_chunks", "_manifest", "_queue"] {
        db.run(&format!("VACUUM FULL {}", storage(&db, part)));
    }
    assert!(dead() < fresh + 3 * bytes, "{} of {bytes}, from {fresh}", dead());
}

#[test]
fn less_is_written_while_an_old_transaction_keeps_dead_rows() {
    let server = Server::new(&["autovacuum = off"]);
    let [free, held] = [false, true].map(|is_held| {
        let (db, mut rng) = (server.new_db(), Rng::with_seed(1));
        fill(&db, 3000);
        let old = db.connect();
        if is_held {
            old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM docs");
            db.run("DO $$ BEGIN FOR n IN 1..20000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$");
        }
        (0..150).for_each(|n| db.run(&put(&mut rng, n % 30 * 100..n % 30 * 100 + 100)));
        assert_sound(&db);
        db.run("SELECT pg_stat_force_next_flush()");
        let chunks = storage(&db, "_chunks");
        number(&db, &format!("SELECT pg_stat_get_tuples_inserted('{chunks}'::regclass)"))
    });
    assert!(5 * held < 4 * free, "{held} chunks against {free}");
}
