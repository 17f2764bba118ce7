//! No write does work in proportion to the table, and nothing piles up.

use inlay_core::Tuning;
use inlay_core::memory::Memory;
use inlay_tests::history::{History, InMemory, Subject};
use inlay_tests::oracle::Query;

use crate::usual_shape;

fn stored_bytes(memory: &Memory) -> usize {
    memory.edit("docs_search", |storage| storage.chunks.values().map(|chunk| chunk.len()).sum())
}

/// The most bytes written and chunks read by any of many small commits.
fn costliest_commit(rows: usize, commits: usize, write: fn(&mut History<'_>)) -> (u64, u64) {
    let mut subject = InMemory::new(Tuning { merge_step: 2000, ..Tuning::default() });
    let watcher = subject.memory.connect();
    let mut history = History::new(0, usual_shape(2000, 8), rows, vec![&mut subject]);
    let controls = watcher.controls();
    let mut worst = (0, 0);
    for _ in 0..commits {
        let _ = (controls.bytes_written.take(), controls.chunks_read.take());
        history.commit(write);
        worst =
            (worst.0.max(controls.bytes_written.get()), worst.1.max(controls.chunks_read.get()));
    }
    history.check_searches(5);
    worst
}

/// Enough updates to rewrite the whole table, so that its largest segment is merged too.
#[test]
fn no_commit_writes_more_than_a_bounded_step() {
    for rows in [2_000, 8_000] {
        let commits = rows / 16;
        let (bytes, _) = costliest_commit(rows, commits, |history| history.update(16));
        assert!(bytes < 128 << 10, "a commit wrote {bytes} bytes to an index of {rows} rows");
    }
}

#[test]
fn deleting_a_row_costs_the_same_in_a_larger_table() {
    let [small, large] = [2_000, 40_000].map(|rows| costliest_commit(rows, 100, |h| h.delete(1)));
    assert!(large.0 <= 2 * small.0 + 8192, "bytes written: {small:?} then {large:?}");
    assert!(large.1 <= 2 * small.1 + 64, "chunks read: {small:?} then {large:?}");
}

#[test]
fn steady_churn_leaves_the_index_near_its_fresh_size() {
    let mut subject = InMemory::new(Tuning::default());
    let mut watcher = InMemory::on(subject.memory.connect());
    let mut history = History::new(0, usual_shape(500, 8), 2_000, vec![&mut subject]);
    let fresh = stored_bytes(&watcher.memory);
    for _ in 0..1000 {
        history.commit(|history| history.update(10));
        let bytes = stored_bytes(&watcher.memory);
        assert!(bytes < 5 * fresh, "{bytes} bytes, against {fresh} when fresh");
        let status = watcher.table("inlay_status").remove(0);
        assert!(status[5].integer() < 100, "pending: {status:?}");
        assert!(status[7].integer() < 40, "segments: {status:?}");
    }
    history.check_contents();
}

#[test]
fn optimize_leaves_no_trace_of_deleted_rows() {
    let mut subject = InMemory::new(Tuning::default());
    let mut watcher = InMemory::on(subject.memory.connect());
    let mut history = History::new(0, usual_shape(500, 8), 3_000, vec![&mut subject]);
    history.commit(|history| history.insert(500));
    history.commit(|history| history.delete(3_400));
    history.call("inlay_optimize", &[]);
    assert_eq!(watcher.table("inlay_status")[0][7].integer(), 1);
    let optimized = stored_bytes(&watcher.memory);
    history.check_against_fresh_index(3);
    let fresh = stored_bytes(&watcher.memory);
    assert!(optimized <= fresh + fresh / 20, "{optimized} bytes, against {fresh} when fresh");
}

#[test]
fn a_large_write_leaves_no_backlog_even_without_the_lock() {
    for contention in [0.0, 1.0] {
        let mut subject = InMemory::new(Tuning::default());
        subject.contention = contention;
        let watcher = subject.memory.connect();
        let mut history = History::new(0, usual_shape(500, 4), 100, vec![&mut subject]);
        history.commit(|history| history.insert(20_000));
        let queued = watcher.edit("docs_search", |storage| storage.queue.len());
        assert!(queued < 100, "{queued} entries are queued");
        history.check_search(&Query::any(&["bak"]));
    }
}
