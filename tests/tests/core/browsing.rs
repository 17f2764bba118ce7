//! Completions, facets, filters and sorting equal a brute force, whatever the segments.

use inlay_core::Tuning;
use inlay_core::Value;
use inlay_core::definition::ColumnType;
use inlay_memory::Memory;
use inlay_tests::browse::{Browsing, MemoryShelf};
use inlay_tests::history::seeds;

use crate::tiny_tuning;

#[test]
fn answers_equal_the_brute_force_however_upkeep_is_tuned() {
    for seed in seeds(15) {
        let mut usual = MemoryShelf::new(Tuning::default(), 0.0);
        let mut tiny = MemoryShelf::new(tiny_tuning(), 0.0);
        let mut contended = MemoryShelf::new(tiny_tuning(), 0.7);
        let rows = [0, 30, 300][seed as usize % 3];
        Browsing::new(seed, rows, vec![&mut usual, &mut tiny, &mut contended]).wander(40, 40);
    }
}

#[test]
fn tables_large_enough_for_every_shortcut() {
    for seed in seeds(3) {
        let mut usual = MemoryShelf::new(Tuning::default(), 0.0);
        let mut cut = MemoryShelf::new(Tuning { builder_bytes: 1 << 20, ..Tuning::default() }, 0.3);
        Browsing::new(seed, 6000, vec![&mut usual, &mut cut]).wander(14, 400);
    }
}

#[test]
fn hidden_rows_count_for_nothing() {
    for seed in seeds(8) {
        let mut shelf = MemoryShelf::new(tiny_tuning(), 0.3);
        let other = shelf.memory.connect();
        let mut browsing = Browsing::new(seed, 300, vec![&mut shelf]);
        let mut rng = fastrand::Rng::with_seed(seed);
        for share in [0.1, 0.5, 0.97, 1.0] {
            browsing.wander(3, 40);
            let mut hidden = browsing.rows.clone();
            hidden.retain(|_, _| rng.f64() < share);
            browsing.rows.retain(|id, _| !hidden.contains_key(id));
            other.controls().hidden.replace(hidden.keys().map(MemoryShelf::key).collect());
            (0..3).for_each(|_| browsing.check());
            other.controls().hidden.take();
            browsing.rows.append(&mut hidden);
        }
    }
}

/// The chunks that a new connection reads for each question, once it has read the queue.
fn chunks_read(rows: i64, questions: &[(&str, &[&str])]) -> Vec<u64> {
    let memory = Memory::new(Tuning::default());
    memory.create_table("items", &[("id", ColumnType::Integer)], &["name", "address", "made"]);
    let write = |id: i64| {
        let number = id * 7919 % 1_000_003;
        let made = format!("2024-03-01 00:00:00.{number:07}");
        let address = format!("https://example.com/{}/{number}/page", "long".repeat(20));
        let values = vec![format!("a{number}").into(), address.into(), made.into()];
        memory.write("items", &inlay_core::Key::from_integer(id), Some(values));
    };
    (0..rows).for_each(write);
    let create = ["items_search", "items", "* value"];
    memory.call("inlay_create", &create.map(Value::from)).unwrap();
    for id in rows..rows + 200 {
        write(id);
        memory.commit().unwrap();
    }
    let ask = |&(function, arguments): &(&str, &[&str])| {
        let (connection, read) = (memory.connect(), &memory.controls().chunks_read);
        connection.call("inlay_count", &["items_search".into(), "*".into()]).unwrap();
        read.set(0);
        let arguments: Vec<_> =
            ["items_search"].iter().chain(arguments).map(|&text| text.into()).collect();
        assert!(!connection.call(function, &arguments).unwrap().is_empty());
        read.get()
    };
    questions.iter().map(ask).collect()
}

#[test]
fn reading_does_not_grow_with_the_values_that_match() {
    let address = format!("https://example.com/{}/", "long".repeat(20));
    let questions: [(&str, &[&str]); 7] = [
        ("inlay_complete", &[""]),
        ("inlay_complete", &["a"]),
        // Each value's rows lie in other chunks, which a small table has too few of to show.
        ("inlay_complete", &["a", r#"{"sort": "-made", "field": "name", "limit": 2}"#]),
        ("inlay_complete", &["page"]),
        ("inlay_complete", &[&address]),
        ("inlay_complete", &["2024", r#"{"field": "made"}"#]),
        ("inlay_count", &["*", r#"{"filter": {"name": "a7919"}}"#]),
    ];
    let (few, many) = (chunks_read(1000, &questions), chunks_read(30_000, &questions));
    assert!(
        few.iter().zip(&many).all(|(few, many)| *many <= 2 * few + 10),
        "{few:?} became {many:?}"
    );
}

#[test]
fn a_long_prefix_finds_every_value_that_shares_a_later_words_stored_start() {
    let (memory, long) = (Memory::new(Tuning::default()), "long".repeat(20));
    memory.create_table("items", &[("id", ColumnType::Integer)], &["name"]);
    for id in 0..200 {
        let values = vec![format!("{id} {long}").into()];
        memory.write("items", &inlay_core::Key::from_integer(id), Some(values));
    }
    memory.call("inlay_create", &["items_search", "items", "name value"].map(Value::from)).unwrap();
    let arguments = ["items_search", &long, r#"{"limit": 1000}"#].map(Value::from);
    assert_eq!(memory.call("inlay_complete", &arguments).unwrap().len(), 200);
}
