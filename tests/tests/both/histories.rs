//! Random histories through SQL: both hosts equal the oracle, and each other bit for bit.

use inlay_core::Tuning;
use inlay_tests::history::{History, InMemory, KeyKind, Shape, ThroughSql, seeds};
use inlay_tests::oracle::{Settings, Vocabulary};
use inlay_tests::{Db, Host};

fn on_every_host(seed: u64, shape: Shape, rows: usize, play: impl FnOnce(&mut History<'_>)) {
    let mut memory = InMemory::new(Tuning::default());
    let mut sqlite = ThroughSql::new(Db::new(Host::Sqlite));
    let mut postgres = ThroughSql::new(Db::new(Host::Postgres));
    play(&mut History::new(seed, shape, rows, vec![&mut memory, &mut sqlite, &mut postgres]));
}

#[test]
fn small_tables_with_every_kind_of_key() {
    for seed in seeds(15) {
        let rows = [0, 1, 200][seed as usize % 3];
        on_every_host(seed, Shape::random(seed), rows, |history| history.wander(120));
    }
}

#[test]
fn a_table_large_enough_to_prune() {
    let settings = Settings::new(&[("body", 1.0), ("title", 2.5)]);
    let vocabulary = Vocabulary(3000);
    let shape = Shape { keys: KeyKind::Integer, settings, vocabulary, words: 8, batch: 300 };
    on_every_host(0, shape, 20_000, |history| history.wander(30));
}
