//! Substring fields and their filters, and `$prefix`.

use std::collections::BTreeMap;

use fastrand::Rng;
use inlay_core::limits::{REGEX_BYTES, REGEX_DEPTH};
use inlay_tests::history::seeds;
use inlay_tests::pattern::{Pattern, random_text};
use inlay_tests::snapshot::Site;
use inlay_tests::{Db, Value, on_both_hosts, params};
use serde_json::{Value as Json, json};

use crate::support::*;

fn index(db: &Db, fields: &str, options: &str) {
    db.run(TABLE);
    db.rows("SELECT inlay_create('docs_search', 'docs', $1, $2)", params![fields, options]);
}

#[track_caller]
fn passing(db: &Db, test: Json) -> Vec<i64> {
    found_with(db, "*", &json!({"filter": {"body": test}}).to_string())
}

#[track_caller]
fn assert_refused(db: &Db, filter: Json, parts: &[&str]) {
    let options = db.literal(&json!({"filter": filter}).to_string().into());
    db.fails(&format!("SELECT inlay_count('docs_search', '*', {options})"), parts);
}

/// Writes random rows in several commits, which leave segments, deletions and a queue.
fn churn(db: &Db, rng: &mut Rng) -> BTreeMap<i64, Option<String>> {
    let mut rows = BTreeMap::new();
    for count in [400, 150, 40, 40, 5] {
        let mut sql = "BEGIN;".to_owned();
        for _ in 0..count {
            let id = rng.i64(0..500);
            let body =
                (rng.u8(..20) > 0).then(|| random_text(rng, if id % 9 == 0 { 200 } else { 12 }));
            let (title, text) =
                (["fox", "hen"][id as usize % 2], body.as_ref().map_or(Value::Null, Value::from));
            sql += &format!(
                "DELETE FROM docs WHERE id = {id}; INSERT INTO docs VALUES ({id}, '{title}', {});",
                db.literal(&text)
            );
            rows.insert(id, body);
        }
        db.run(&(sql + "COMMIT"));
    }
    rows
}

type Model = Box<dyn Fn(&str) -> bool>;

/// An operator with its operand, and the texts that it passes.
fn random_test(rng: &mut Rng, sample: &str) -> (Json, Model) {
    let (skipped, length) = (rng.usize(..3), rng.choice([0, 1, 2, 3, 4, 5, 7, 30]).unwrap());
    let part: String = sample.chars().skip(skipped).take(length).collect();
    match rng.u8(..8) {
        0 | 1 => (json!({"$contains": part}), Box::new(move |text| text.contains(&part))),
        2 => (json!({"$prefix": part}), Box::new(move |text| text.starts_with(&part))),
        3 => {
            let lower = part.to_lowercase();
            (
                json!({"$icontains": part}),
                Box::new(move |text| text.to_lowercase().contains(&lower)),
            )
        }
        _ => {
            let pattern = Pattern::random(rng, 3);
            (json!({"$regex": pattern.regex()}), Box::new(move |text| pattern.occurs_in(text)))
        }
    }
}

on_both_hosts! {
    fn filters_equal_a_brute_force(db: &Db) {
        for seed in seeds(2) {
            let (mut rng, detail) = (Rng::with_seed(seed), ["full", "minimal"][seed as usize % 2]);
            index(db, "title, title substring, body substring", &json!({"detail": detail}).to_string());
            let rows = churn(db, &mut rng);
            let site = Site::default();
            site.release(db, &[]);
            let (snapshot, texts) = (site.reader(), Vec::from_iter(rows.values().flatten()));
            for turn in 0..240 {
                if turn == 160 {
                    db.run("SELECT inlay_optimize('docs_search')");
                }
                let sample = texts[rng.usize(..texts.len())];
                let (test, passes) = random_test(&mut rng, sample);
                let (is_negated, query) = (rng.u8(..5) == 0, rng.choice(["*", "fox"]).unwrap());
                let filter = if is_negated { json!({"$not": {"body": test}}) } else { json!({"body": test}) };
                let is_right = |(id, body): &(&i64, &Option<String>)| {
                    (query == "*" || *id % 2 == 0) && body.as_deref().is_some_and(&passes) != is_negated
                };
                let right: Vec<i64> = rows.iter().filter(is_right).map(|row| *row.0).collect();
                let options = json!({"filter": filter}).to_string();
                for reader in [db, &snapshot] {
                    assert_eq!(found_with(reader, query, &options), right, "seed {seed}: {query} {options}");
                }
                let count = db.one("SELECT inlay_count('docs_search', $1, $2)", params![query, options]);
                assert_eq!(count.integer(), right.len() as i64);
            }
            assert_sound(db);
            db.run("SELECT inlay_drop('docs_search'); DROP TABLE docs");
        }
    }

    fn in_any_case_a_sharp_s_is_two_letters(db: &Db) {
        let (mut rng, pieces) = (Rng::with_seed(1), ["s", "S", "ß", "ẞ", "ss", "a", "E"]);
        let mut text = |most| String::from_iter((0..rng.usize(1..most)).map(|_| rng.choice(pieces).unwrap()));
        let mut rows = Vec::from(["Straße", "STRASSE", "Strase"].map(String::from));
        rows.extend((0..100).map(|_| text(12)));
        index(db, "body substring", "");
        (1..).zip(&rows).for_each(|(id, body)| insert(db, id, body));
        let fold = |text: &str| text.to_lowercase().replace('ß', "ss");
        assert_eq!(passing(db, json!({"$icontains": "strasse"})), [1, 2]);
        for part in ["STRAßE".to_owned(), "stras".to_owned()].into_iter().chain((0..100).map(|_| text(7))) {
            let right = (1..).zip(&rows).filter(|(_, body)| fold(body).contains(&fold(&part)));
            assert_eq!(passing(db, json!({"$icontains": part})), Vec::from_iter(right.map(|row| row.0)), "{part}");
        }
    }

    fn like_means_what_it_means_on_the_table(db: &Db) {
        let mut rng = Rng::with_seed(3);
        index(db, "body substring, body value", "");
        churn(db, &mut rng);
        for (id, body) in (600..).zip(["a%b", "a_b", "a\\b", "a[b]", "a*b", "İai", "ıaI", "aI\u{307}b", "aÌ", "ΑΣ aK"]) {
            insert(db, id, body);
        }
        let signs = ["%", "%", "%", "%", "_", "*", "?", "\\%", "\\\\", "[ab]", "[^]a]", "[", "i", "I", "ς", "k"];
        for _ in 0..300 {
            let piece = |rng: &mut Rng| format!("{}{}", signs[rng.usize(..signs.len())], random_text(rng, 3));
            let pattern: String = (0..rng.usize(1..3)).map(|_| piece(&mut rng)).collect();
            let pattern = format!("{}{pattern}{}", random_text(&mut rng, 1), rng.choice(["", "%", "%"]).unwrap());
            for operator in ["LIKE", db.pick("GLOB", "ILIKE"), "NOT LIKE"] {
                let pattern = if operator == "GLOB" { pattern.replace('%', "*") } else { pattern.clone() };
                let ids = |from| db.integers(&format!("SELECT id FROM {from} WHERE body {operator} $1 ORDER BY id"), params![&pattern]);
                assert_eq!(ids("docs_search('*')"), ids("docs"), "{operator} {pattern}");
            }
        }
    }

    fn trigrams_are_no_words(db: &Db) {
        for options in ["", r#"{"detail": "minimal"}"#] {
            index(db, "body, body substring", options);
            insert_many(db, 1, 50, "'red fox ' || n");
            db.rows("SELECT inlay_create('plain', 'docs', 'body', $1)", params![options]);
            for sql in [
                "SELECT * FROM inlay_terms('NAME')",
                "SELECT id, _score FROM NAME('fo~2 7 r*')",
                "SELECT inlay_count('NAME', 'ox~2')",
            ] {
                assert_eq!(db.rows(&sql.replace("NAME", "docs_search"), &[]), db.rows(&sql.replace("NAME", "plain"), &[]));
            }
            assert_eq!(status(db, "failed"), 0);
            db.run("SELECT inlay_drop('docs_search'), inlay_drop('plain'); DROP TABLE docs");
        }
    }

    fn tokens_of_a_substring_field_are_its_trigrams(db: &Db) {
        index(db, "title, title substring, body substring", "");
        let tokens = |field: &str| {
            db.lines("SELECT * FROM inlay_tokens('docs_search', 'Aé-1', $1)", params![json!({"field": field}).to_string()])
        };
        assert_eq!(tokens("body"), ["Aé-|0|0|4", "é-1|1|1|5", "-1|2|3|5", "1|3|4|5"]);
        assert_eq!(tokens("title"), ["ae|0|0|3", "1|1|4|5"]);
    }

    fn long_texts_and_patterns_are_matched_whole(db: &Db) {
        index(db, "body substring", "");
        let mut rng = Rng::with_seed(1);
        let varied: String = (0..400_000).map(|_| rng.char('一'..='龥')).collect();
        let (same, part) = ("a".repeat(3_000_000), &varied[900_000..990_000]);
        for (id, body) in (1..).zip([varied.clone(), format!("{same}b"), format!("{}x", &part[..60_000])]) {
            insert(db, id, &body);
        }
        db.run("SELECT inlay_optimize('docs_search')");
        assert_eq!(passing(db, json!({"$contains": part})), [1]);
        assert_eq!(passing(db, json!({"$contains": &part[..30]})), [1, 3]);
        assert_eq!(passing(db, json!({"$contains": "aaaab"})), [2]);
        assert_eq!(passing(db, json!({"$regex": "^(a+)+$"})), [0; 0]);
        assert_eq!(passing(db, json!({"$regex": "^(a|aa)*\\w$"})), [2]);
    }

    fn wrong_filters_are_refused_with_a_remedy(db: &Db) {
        index(db, "title value, body substring", "");
        assert_refused(db, json!({"title": {"$contains": "a"}}), &["$contains", "title substring"]);
        assert_refused(db, json!({"body": "a"}), &["body value"]);
        assert_refused(db, json!({"titel": {"$prefix": "a"}}), &["titel", "title"]);
        assert_refused(db, json!({"body": {"$contain": "a"}}), &["$contains"]);
        assert_refused(db, json!({"body": {"$contains": ["a"]}}), &["takes a string"]);
        assert_refused(db, json!({"body": {"$regex": "(a"}}), &["unclosed group"]);
        assert_refused(db, json!({"body": {"$regex": "(a)\\1"}}), &["backreferences"]);
        assert_refused(db, json!({"body": {"$regex": "(\\w{1000}){1000}"}}), &["too large"]);
        assert_refused(db, json!({"body": {"$regex": "a".repeat(REGEX_BYTES + 1)}}), &[&REGEX_BYTES.to_string()]);
        assert_refused(db, json!({"body": {"$regex": "(".repeat(2000) + &")".repeat(2000)}}), &[&REGEX_DEPTH.to_string()]);
        insert(db, 1, &"a".repeat(REGEX_BYTES));
        assert_eq!(passing(db, json!({"$regex": "a".repeat(REGEX_BYTES)})), [1]);
    }

    fn a_snapshot_without_the_column_answers_what_trigrams_decide(db: &Db) {
        index(db, "title, body substring", "");
        insert(db, 1, "XR-2040");
        let site = Site::default();
        site.release(db, &["--columns", "title"]);
        assert_eq!(passing(&site.reader(), json!({"$contains": 2040})), [1]);
        assert_refused(&site.reader(), json!({"body": {"$regex": "R-\\d+"}}), &["body", "--columns"]);
    }

    fn a_prefix_meets_each_value_as_it_is_shown(db: &Db) {
        let wide = "é".repeat(200);
        let values = [
            json!(0), json!(1), json!(10), json!(105), json!(1.05), json!(0.0105), json!(-1), json!(-105), json!(1e30), json!(2024),
            json!(""), json!("10"), json!("ab"), json!("Ab"), json!("ac"), json!("a\u{10ffff}b"), json!("\u{d7ff}"),
            json!("2024-01-01T00:30:00+14:00"), json!("2024-12-31 23:00:00-12:00"), json!("2024-03-01"), json!("2024-99"),
            json!(format!("{wide}a")), json!(format!("{wide}b")),
        ];
        index(db, "body value", "");
        (1..).zip(&values).for_each(|(id, value)| insert(db, id, &json!([value]).to_string()));
        db.run("INSERT INTO docs (id) VALUES (0)");
        let shown = |value: &Json| value.as_str().map_or_else(|| value.to_string().replace('+', ""), str::to_owned);
        let shown: Vec<String> = values.iter().map(shown).collect();
        for text in &shown {
            let ends = (0..=text.len()).filter(|&end| text.is_char_boundary(end) && !(30..=250).contains(&end));
            for start in ends.map(|end| &text[..end]) {
                let right = (1..).zip(&shown).filter(|(_, other)| other.starts_with(start)).map(|row| row.0);
                assert_eq!(passing(db, json!({"$prefix": start})), Vec::from_iter(right), "{start}");
            }
        }
    }
}
