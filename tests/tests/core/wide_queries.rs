//! Queries at the limits end, and answer an interrupt on the way.

use inlay_core::limits::*;
use inlay_core::{Error, Tuning};
use inlay_tests::history::{History, InMemory, Step};
use inlay_tests::oracle::{KeyPart, Settings, Vocabulary};
use inlay_tests::params;
use serde_json::json;

use crate::usual_shape;

fn words(count: usize, spell: impl Fn(String) -> String, joint: &str) -> String {
    (0..count as u32).map(Vocabulary::root).map(spell).collect::<Vec<_>>().join(joint)
}

/// Row 1 has every word once, and row 2 one word many times.
fn subject() -> InMemory {
    let mut subject = InMemory::new(Tuning::default());
    let mut shape = usual_shape(1, 1);
    shape.settings = Settings::new(&[("body", 1.0)]);
    let mut history = History::new(0, shape, 0, vec![&mut subject]);
    let texts = [words(QUERY_WORDS, |word| word, " "), "fox ".repeat(1000)];
    let rows = (1..).zip(texts).map(|(id, text)| (vec![KeyPart::Integer(id)], vec![Some(text)]));
    history.commit(|history| history.apply(Step::Insert(rows.collect())));
    drop(history);
    subject
}

#[test]
fn the_widest_queries_end_and_can_be_interrupted() {
    let (subject, all) = (subject(), QUERY_WORDS);
    let group: Vec<String> = (0..all as u32).map(Vocabulary::root).collect();
    let cases = [
        (words(all, |word| word + "*", " "), json!({}), 1),
        (words(all, |word| word, " "), json!({"fuzzy": true, "match": "all"}), 1),
        (words(all / 10, |word| word, "-"), json!({"fuzzy": true}), 1),
        (format!("\"{}\"~99", words(all, |word| word, " ")), json!({}), 1),
        (format!("\"{}\"~99", "fox ".repeat(all)), json!({}), 0),
        (words(all / 2, |word| format!("(fox NOT {word})"), " OR "), json!({}), 1),
        ("bak fox".to_owned(), json!({"synonyms": [group]}), 2),
        (
            String::new(),
            json!({"also": vec![words(all / ALSO_QUERIES, |word| word, " "); ALSO_QUERIES]}),
            1,
        ),
        ("fox".to_owned(), json!({"like": 1}), 1),
    ];
    for (number, (query, options, matches)) in cases.into_iter().enumerate() {
        let count = || subject.try_call("inlay_count", params![&query, options.to_string()]);
        subject.memory.controls().interrupt_after.set(Some(0));
        assert_eq!(count(), Err(Error::Interrupted), "case {number}");
        subject.memory.controls().interrupt_after.set(None);
        assert_eq!(count().unwrap()[0][0].integer(), matches, "case {number}");
    }
}

#[test]
fn a_long_highlight_can_be_interrupted() {
    let subject = subject();
    subject.memory.controls().interrupt_after.set(Some(0));
    let phrase = format!("\"{}\"", "fox ".repeat(QUERY_WORDS));
    for function in ["inlay_highlight", "inlay_snippet"] {
        let outcome = subject.try_call(function, params![&phrase, "fox ".repeat(2 * QUERY_WORDS)]);
        assert_eq!(outcome, Err(Error::Interrupted));
    }
}

#[test]
fn a_megabyte_of_operators_is_read_in_one_pass() {
    let subject = subject();
    for piece in ["\"", "\"\"~", "(", ")", "()", "-", "+(", ":", "~", "\" ", "body:\"\""] {
        let query = piece.repeat(QUERY_BYTES / piece.len() - 4) + " fox";
        let count = subject.try_call("inlay_count", params![query]).unwrap();
        assert_eq!(count[0][0].integer(), 1, "{piece}");
    }
}

#[test]
fn what_would_grow_without_bound_is_refused() {
    let subject = subject();
    let group: Vec<String> = (0..100).map(Vocabulary::root).collect();
    let cases = [
        ("* ".repeat(QUERY_WORDS + 1), json!({}), QUERY_WORDS),
        ("fox".to_owned(), json!({"also": ["fox ".repeat(QUERY_WORDS)]}), QUERY_WORDS),
        ("fox".to_owned(), json!({"also": [" ".repeat(QUERY_BYTES)]}), QUERY_BYTES),
        ("fox".to_owned(), json!({"synonyms": [["a ".repeat(SYNONYM_WORDS + 1)]]}), SYNONYM_WORDS),
        ("bak ".repeat(QUERY_WORDS), json!({"synonyms": [group]}), SYNONYM_WORDS),
    ];
    for (query, options, limit) in cases {
        let error =
            subject.try_call("inlay_count", params![query, options.to_string()]).unwrap_err();
        assert!(
            matches!(&error, Error::Limit(text) if text.contains(&limit.to_string())),
            "{error}"
        );
    }
}

#[test]
fn expansions_that_cover_the_table_many_times_over_are_refused() {
    let mut subject = InMemory::new(Tuning::default());
    let reader = InMemory::on(subject.memory.connect());
    let mut shape = usual_shape(1, 1);
    shape.settings = Settings::new(&[("body", 1.0)]);
    let mut history = History::new(0, shape, 0, vec![&mut subject]);
    let rows = (0..10_000).map(|id| (vec![KeyPart::Integer(id)], vec![Some("a b".to_owned())]));
    history.commit(|history| history.apply(Step::Insert(rows.collect())));
    let count = |words: u32| {
        let letter = |number| char::from_u32('一' as u32 + number).unwrap();
        let query: String = (0..words).map(|number| format!("{}~1 ", letter(number))).collect();
        reader.try_call("inlay_count", params![query])
    };
    assert_eq!(count(1000).unwrap()[0][0].integer(), 10_000);
    assert!(matches!(count(1001), Err(Error::Limit(_))));
}
