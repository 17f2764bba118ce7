//! Tables large enough for many blocks and windows, where a search skips most of what matches.

use inlay_core::Tuning;
use inlay_tests::history::{History, InMemory, KeyKind, Shape, Step, seeds};
use inlay_tests::oracle::{Atom, KeyPart, Occur, Query, Settings, Vocabulary};

use crate::usual_shape;

/// Searches one fresh segment, then many with deletions and a queue, then their merge.
fn check_fresh_churned_and_merged(seed: u64, shape: Shape, rows: usize) {
    let mut subject = InMemory::new(Tuning::default());
    let mut history = History::new(seed, shape, rows, vec![&mut subject]);
    history.check_searches(25);
    history.commit(|history| history.insert(rows / 4));
    history.commit(|history| history.delete(rows / 5));
    for _ in 0..40 {
        history.commit(History::random_write);
    }
    history.check_searches(25);
    history.call("inlay_optimize", &[]);
    history.check_contents();
    history.check_against_fresh_index(10);
}

#[test]
fn prose_like_rows() {
    for seed in seeds(1) {
        check_fresh_churned_and_merged(seed, usual_shape(5000, 12), 26_000);
    }
}

#[test]
fn massive_ties() {
    for seed in seeds(2) {
        let keys = [KeyKind::Integer, KeyKind::Text][seed as usize % 2];
        check_fresh_churned_and_merged(seed, Shape { keys, ..usual_shape(4, 1) }, 18_000);
    }
}

#[test]
fn any_weights_and_parameters() {
    for seed in seeds(6) {
        let shape = Shape { vocabulary: Vocabulary(400), words: 5, ..Shape::random(seed) };
        check_fresh_churned_and_merged(seed, shape, 9_000);
    }
}

/// A block's bound must hold for the table's average length, not just its own segment's.
#[test]
fn the_average_length_changes_after_a_segment_is_written() {
    for (before, after) in [(2, 120), (120, 2)] {
        let mut subject = InMemory::new(Tuning::default());
        let shape = Shape { settings: Settings::new(&[("body", 1.0)]), ..usual_shape(50, before) };
        let mut history = History::new(0, shape, 40_000 / before.max(8), vec![&mut subject]);
        let row = |id| (vec![KeyPart::Integer(id)], vec![Some("other ".repeat(after))]);
        let rows = (300_000..305_000).map(row).collect();
        history.commit(|history| history.apply(Step::Insert(rows)));
        history.check_searches(30);
    }
}

/// The best row sits at each edge of a block or window in turn, among thousands that tie.
#[test]
fn the_best_row_is_found_wherever_it_lies() {
    let mut subject = InMemory::new(Tuning::default());
    let shape = Shape { settings: Settings::new(&[("body", 1.0)]), ..usual_shape(1, 1) };
    let mut history = History::new(0, shape, 0, vec![&mut subject]);
    let edges = [0, 1, 127, 128, 129, 255, 256, 8191, 8192, 8193, 16_383, 16_384, 16_499];
    let text = |id: i64| match edges.iter().position(|&edge| edge == id) {
        Some(n) => format!("{} {}", "red fox ".repeat(n % 5 + 2), Vocabulary::root(n as u32)),
        None => "red fox and hen and cow and pig".to_owned(),
    };
    let rows = (0..16_500).map(|id| (vec![KeyPart::Integer(id)], vec![Some(text(id))]));
    history.commit(|history| history.apply(Step::Insert(rows.collect())));
    history.call("inlay_optimize", &[]);
    let phrase = (Occur::Bare, Atom::Phrase(vec!["red".into(), "fox".into()]));
    history.check_search(&Query { clauses: vec![phrase], ..Query::default() });
    history.check_search(&Query::any(&["fox"]));
    for (rank, edge) in (0..).zip(edges) {
        let rare = Vocabulary::root(rank);
        for words in [&[&rare, "fox"][..], &["red", "fox", "and", "hen", "cow", "pig", &rare]] {
            let hits = history.check_search(&Query::any(words));
            assert_eq!(hits[0].0, [KeyPart::Integer(edge)]);
        }
    }
}

/// A rare form's rows are none of its term's best, and its own champions run out as they are deleted.
#[test]
fn each_form_of_a_common_term_has_its_best_rows() {
    let mut subject = InMemory::new(Tuning::default());
    let shape = Shape { settings: Settings::new(&[("body", 1.0)]), ..usual_shape(1, 1) };
    let mut history = History::new(0, shape, 0, vec![&mut subject]);
    let text = |id: i64| {
        let forms = match id % 97 {
            0 => "walked and then".to_owned(),
            1 => "walk walked walks".to_owned(),
            2..12 => "walks ".repeat(1 + id as usize % 2),
            _ => "walk ".repeat(1 + id as usize % 5),
        };
        forms + &" hen".repeat(1 + id as usize % 13)
    };
    let rows = (0..8_000).map(|id| (vec![KeyPart::Integer(id)], vec![Some(text(id))]));
    history.commit(|history| history.apply(Step::Insert(rows.collect())));
    for round in 0..4 {
        if round % 2 == 0 {
            history.call("inlay_optimize", &[]);
        }
        for word in ["walk", "walks", "walked", "walking"] {
            let best = history.check_search(&Query::any(&[word])).into_iter().take(20);
            history.commit(|history| history.apply(Step::Delete(best.map(|hit| hit.0).collect())));
        }
    }
}

#[test]
fn the_expected_number_of_rows_is_only_a_hint() {
    let mut subject = InMemory::new(Tuning::default());
    let reader = InMemory::on(subject.memory.connect());
    let mut history = History::new(0, usual_shape(40, 3), 10_000, vec![&mut subject]);
    for expected in [0, 1, 7, 1000, usize::MAX].repeat(4) {
        let query = history.random_query();
        let hits: Result<Vec<_>, _> = reader.cursor(&query, Some(expected)).unwrap().collect();
        history.oracle.check(&query, &hits.unwrap());
    }
}

/// Sums past a byte, and positions past those that a batch of rows can hold.
#[test]
fn a_few_huge_rows_among_short_ones() {
    let mut subject = InMemory::new(Tuning::default());
    let shape = Shape { settings: Settings::new(&[("body", 3.0)]), ..usual_shape(1, 1) };
    let mut history = History::new(0, shape, 0, vec![&mut subject]);
    let text = |id: i64| match id {
        1000 => "x ".repeat(1 << 21) + "red fox",
        1001 => "x ".repeat((1 << 21) - 2) + "fox red",
        2000..2010 => "fog fox ".repeat(id as usize - 1877) + "foe",
        _ => ["red fox", "fox red", "fog red hen fox"][id as usize % 3].to_owned(),
    };
    let rows = (0..20_000).map(|id| (vec![KeyPart::Integer(id)], vec![Some(text(id))]));
    history.commit(|history| history.apply(Step::Insert(rows.collect())));
    history.call("inlay_optimize", &[]);
    let words = || vec!["red".into(), "fox".into()];
    for atom in [Atom::Phrase(words()), Atom::Near(words(), 1), Atom::Prefix("fo".into())] {
        history.check_search(&Query { clauses: vec![(Occur::Bare, atom)], ..Query::default() });
    }
}
