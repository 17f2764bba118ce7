//! Any history of writes gives the answers of its final rows.

use inlay_core::Tuning;
use inlay_tests::history::{History, InMemory, Shape, Step, Subject, core_key, seeds};

use crate::{tiny_tuning, usual_shape};

#[test]
fn answers_equal_the_oracle_however_upkeep_is_tuned() {
    for seed in seeds(40) {
        let mut usual = InMemory::new(Tuning::default());
        let mut tiny = InMemory::new(tiny_tuning());
        let mut forgetful = InMemory::new(Tuning { flush_rows: 1, merge_step: 1, ..tiny_tuning() });
        forgetful.memory.controls().no_stamps.set(true);
        forgetful.memory.cache().set_capacity(0);
        let rows = [0, 1, 200][seed as usize % 3];
        History::new(seed, Shape::random(seed), rows, vec![&mut usual, &mut tiny, &mut forgetful])
            .wander(150);
    }
}

#[test]
fn writers_that_miss_the_lock_hand_over_their_rows() {
    let mut batches = 0;
    for seed in seeds(15) {
        let mut subject = InMemory::new(tiny_tuning());
        subject.contention = [0.3, 0.7, 1.0][seed as usize % 3];
        let shape = Shape { batch: 400, ..Shape::random(seed) };
        History::new(seed, shape, 50, vec![&mut subject]).wander(100);
        batches += subject.memory.controls().batches_handed_over.get();
    }
    assert!(batches > 0);
}

#[test]
fn an_open_cursor_keeps_its_snapshot() {
    for seed in seeds(10) {
        let mut writer = InMemory::new(tiny_tuning());
        let reader = InMemory::on(writer.memory.connect());
        let mut history = History::new(seed, Shape::random(seed), 400, vec![&mut writer]);
        let mut open = Vec::new();
        for _ in 0..10 {
            history.commit(History::random_write);
            let query = history.random_query();
            let mut cursor = reader.cursor(&query, Some(2)).unwrap();
            let first: Vec<_> = cursor.by_ref().take(3).collect();
            open.push((history.oracle.clone(), query, first, cursor));
        }
        history.call("inlay_optimize", &[]);
        for (oracle, query, first, rest) in open {
            let hits: Result<Vec<_>, _> = first.into_iter().chain(rest).collect();
            oracle.check(&query, &hits.unwrap());
        }
    }
}

#[test]
fn hidden_rows_count_for_nothing() {
    for seed in seeds(10) {
        let mut writer = InMemory::new(tiny_tuning());
        let mut reader = InMemory::on(writer.memory.connect());
        let mut history = History::new(seed, Shape::random(seed), 300, vec![&mut writer]);
        for _ in 0..20 {
            history.commit(History::random_write);
            let count = history.rng.usize(..=history.oracle.keys().len());
            let hidden = history.rng.choose_multiple(history.oracle.keys(), count);
            let mut visible = history.oracle.clone();
            hidden.iter().for_each(|key| visible.delete(key));
            reader.memory.controls().hidden.replace(hidden.into_iter().map(core_key).collect());
            let query = history.random_query();
            visible.check(&query, &reader.search(&query, None));
            assert_eq!(reader.table("inlay_terms").len(), visible.vocabulary().len());

            reader.memory.controls().hidden.take();
            history.oracle.check(&query, &reader.search(&query, None));
        }
    }
}

#[test]
fn an_interrupt_at_any_point_leaves_caches_right() {
    let mut subject = InMemory::new(tiny_tuning());
    let other = InMemory::on(subject.memory.connect());
    let mut history = History::new(0, usual_shape(300, 8), 3000, vec![&mut subject]);
    let mut interrupted = 0;
    for checks in 0..30 {
        history.apply(Step::Begin);
        history.update(20);
        let query = history.random_query();
        other.memory.controls().interrupt_after.set(Some(checks));
        let outcomes = [
            other.try_search(&query, None).map(drop),
            other.try_call(["inlay_optimize", "inlay_reindex"][checks as usize % 2], &[]).map(drop),
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            assert_eq!(error, inlay_core::Error::Interrupted);
            interrupted += 1;
        }
        other.memory.controls().interrupt_after.set(None);
        history.apply(Step::Commit);
        history.oracle.check(&query, &other.try_search(&query, None).unwrap());
    }
    history.check_contents();
    assert!(interrupted > 0);
}
