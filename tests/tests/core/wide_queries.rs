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
        let letter = |number| char::from_u32('가' as u32 + number).unwrap();
        let query: String = (0..words).map(|number| format!("{}~1 ", letter(number))).collect();
        reader.try_call("inlay_count", params![query])
    };
    assert_eq!(count(1000).unwrap()[0][0].integer(), 10_000);
    assert!(matches!(count(1001), Err(Error::Limit(_))));
}

/// How often a call looks for an interrupt, which it does about every two milliseconds of work.
fn checks_in(subject: &InMemory, function: &str, arguments: &[inlay_tests::Value]) -> u64 {
    let countdown = &subject.memory.controls().interrupt_after;
    countdown.set(Some(u64::MAX));
    subject.try_call(function, arguments).unwrap();
    u64::MAX - countdown.take().unwrap()
}

#[test]
fn a_long_phrase_is_highlighted_in_one_pass() {
    let (subject, text) = (subject(), "fox ".repeat(100_000));
    for slop in ["", "~3"] {
        let checks = [10, 400].map(|words| {
            let phrase = format!("\"{}\"{slop}", "fox ".repeat(words));
            checks_in(&subject, "inlay_highlight", params![phrase, &text])
        });
        assert!(checks[1] <= 2 * checks[0], "{checks:?}");
    }
}

#[test]
fn long_and_short_phrases_are_marked_alike() {
    let (subject, mut rng) = (subject(), fastrand::Rng::with_seed(3));
    for round in 0..200 {
        let mut word = || if rng.u8(..8) == 0 { "hen" } else { "fox" };
        let (text, phrase): (Vec<_>, Vec<_>) =
            ((0..300).map(|_| word()).collect(), (0..6 + round % 9).map(|_| word()).collect());
        let (slop, mut expected) = (round % 3, vec![false; text.len()]);
        for start in (0..text.len()).filter(|&start| text[start] == phrase[0]) {
            let mut path = vec![start];
            for wanted in &phrase[1..] {
                path.extend((path[path.len() - 1] + 1..text.len()).find(|&at| text[at] == *wanted));
            }
            if path.len() == phrase.len() && path[path.len() - 1] - start < phrase.len() + slop {
                path.into_iter().for_each(|at| expected[at] = true);
            }
        }
        let query = format!("\"{}\"~{slop}", phrase.join(" "));
        let marked = subject.try_call("inlay_highlight", params![&query, text.join(" ")]).unwrap();
        let mut is_inside = false;
        let is_marked = |word: &str| {
            let is_marked = is_inside || word.starts_with("<mark>");
            is_inside = is_marked && !word.ends_with("</mark>");
            is_marked
        };
        assert!(marked[0][0].text().split(' ').map(is_marked).eq(expected), "{query}");
    }
}

#[test]
fn one_long_word_can_be_interrupted() {
    let (subject, word) = (subject(), "\u{fdfa}".repeat(50_000));
    for function in ["inlay_bm25", "inlay_highlight"] {
        assert!(checks_in(&subject, function, params!["fox", &word]) > 10, "{function}");
    }
    for function in ["inlay_count", "inlay_tokens"] {
        assert!(checks_in(&subject, function, params![&word]) > 10, "{function}");
    }
}

#[test]
fn a_long_filter_can_be_interrupted() {
    let subject = subject();
    subject.memory.create_table(
        "items",
        &[("id", inlay_core::definition::ColumnType::Integer)],
        &["kind"],
    );
    subject
        .memory
        .call("inlay_create", &["items_search".into(), "items".into(), "kind value".into()])
        .unwrap();
    let options = json!({"filter": {"kind": Vec::from_iter(0..20_000)}}).to_string();
    subject.memory.controls().interrupt_after.set(Some(1));
    let outcome =
        subject.memory.call("inlay_count", &["items_search".into(), "*".into(), options.into()]);
    assert_eq!(outcome, Err(Error::Interrupted));
}

#[test]
fn a_row_that_is_indexed_in_runs_answers_as_any_other() {
    let tuning = Tuning { builder_bytes: 24 << 10, ..Tuning::default() };
    let mut subject = InMemory::new(tuning);
    let mut history = History::new(5, usual_shape(3000, 1000), 12, vec![&mut subject]);
    history.wander(15);
}
