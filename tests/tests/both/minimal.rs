//! `"detail": "minimal"`. Its matches are checked against a full index's, which the oracle checks.

use fastrand::Rng;
use inlay_tests::history::seeds;
use inlay_tests::snapshot::Site;
use inlay_tests::{Db, on_both_hosts, params};

use crate::support::*;

const SMALL: &str = r#"SELECT inlay_create('small', 'docs', 'title^3, body, title value', '{"detail": "minimal"}')"#;
const WORDS: &str = "the run runs running Running runner ran happy happiness happily university universe univers \
                     école ecole Écoles colour color colours dying die м’ята мʼята fuß fuss sofa couches 北 max_size";

fn word(random: &mut Rng) -> String {
    match random.u8(..5) {
        0 => format!("w{}", random.u32(..300)),
        _ => random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().to_owned(),
    }
}

fn query(random: &mut Rng) -> String {
    let parts = 1 + random.usize(..3);
    let part = |_| {
        let word = word(random).replace('_', " ");
        let start: String = word.chars().take(random.usize(1..7)).collect();
        let word = [
            format!("{start}*"),
            format!("{word}~"),
            format!("{start}~2"),
            format!("\"{start}\""),
            word.clone(),
            word,
        ];
        let sign = ["", "", "+", "-", "OR ", "AND "];
        format!("{}{}", sign[random.usize(..6)], word[random.usize(..6)].replace(' ', ""))
    };
    Vec::from_iter((0..parts).map(part)).join(" ")
}

#[track_caller]
fn assert_same_matches(db: &Db, random: &mut Rng) {
    for options in [
        "{}",
        r#"{"prefix": true, "match": "all"}"#,
        r#"{"fuzzy": true, "synonyms": [["sofa", "couch"]]}"#,
    ] {
        let query = query(random);
        let mut options: serde_json::Value = serde_json::from_str(options).unwrap();
        options["variants"] = false.into();
        let options = &*options.to_string();
        let expected = found_with(db, &query, options);
        let found = db.integers(
            "SELECT id FROM small($1, $2) WHERE _score = 0",
            params![query.as_str(), options],
        );
        assert_eq!(found, expected, "{query} {options}");
        let count = db.one("SELECT inlay_count('small', $1, $2)", params![query, options]);
        assert_eq!(count.integer() as usize, expected.len());
    }
}

on_both_hosts! {
    fn matches_equal_a_full_index_through_any_writes(db: &Db) {
        docs(db, &[]);
        db.run(SMALL);
        for seed in seeds(60) {
            let random = &mut Rng::with_seed(seed);
            let (first, rows) = (random.i64(0..1500), random.choice([1, 20, 400]).unwrap());
            db.run(&format!("DELETE FROM docs WHERE id BETWEEN {first} AND {}", first + rows));
            let mut row = |id| format!("({id}, '{}', '{} {} {}')", word(random), word(random), word(random), word(random));
            let rows = Vec::from_iter((first..first + rows).step_by(1 + seed as usize % 3).map(&mut row));
            db.run(&format!("INSERT INTO docs VALUES {}", rows.join(", ")));
            (0..3).for_each(|_| assert_same_matches(db, random));
        }
        db.run("DELETE FROM docs WHERE title LIKE '%unn%' OR body LIKE '%unn%'; SELECT inlay_optimize('small')");
        let random = &mut Rng::with_seed(0);
        (0..50).for_each(|_| assert_same_matches(db, random));
        assert_eq!(db.lines("SELECT * FROM inlay_verify('small')", &[]), [""; 0]);
        assert_eq!(db.lines("SELECT term FROM inlay_terms('small') WHERE term LIKE 'run%'", &[]), ["run", "runs"]);
        db.run(&SMALL.replace("small", "fresh"));
        let bytes = |index: &str| db.one("SELECT bytes FROM inlay_status($1)", params![index]).integer();
        assert!(bytes("small") < bytes("fresh") * 11 / 10);
    }

    fn what_it_cannot_answer_is_an_error_that_says_why(db: &Db) {
        animals(db);
        db.run(SMALL);
        for (sql, cause) in [
            (r#"* FROM small('owl "red fox"')"#, "a phrase needs the places"),
            (r#"inlay_count('small', 'fox -"red hen"~2')"#, "a phrase"),
            ("* FROM small('title:fox')", "one field"),
            (r#"* FROM small('nyc', '{"synonyms": [["nyc", "new york"]]}')"#, "synonym"),
            (r#"* FROM small('', '{"like": 1}')"#, "like"),
            (r#"* FROM small('fox', '{"also": "hen"}')"#, "fusion"),
            (r#"* FROM inlay_complete('small', 'f', '{"field": "body"}')"#, "completing a text field"),
            ("inlay_bm25('small', 'fox', 'fox')", "inlay_bm25"),
        ] {
            db.fails(&format!("SELECT {sql}"), &[cause, "minimal"]);
        }
    }

    fn all_else_works(db: &Db) {
        animals(db);
        db.run(SMALL);
        assert_eq!(db.integers("SELECT id FROM small('fox-red') ORDER BY _score DESC", &[]), [1, 2, 3, 4]);
        assert_eq!(db.integers(r#"SELECT id FROM small('fox', '{"sort": "title"}')"#, &[]), [2, 4, 3, 1]);
        assert_eq!(db.lines("SELECT value FROM inlay_complete('small', 'fo')", &[]), ["Arctic fox", "Red fox"]);
        assert_eq!(db.lines("SELECT inlay_highlight('small', 'fox-red', 'red old foxes')", &[]), ["<mark>red</mark> old <mark>foxes</mark>"]);
        let snippet = r#"SELECT inlay_snippet('small', 'red fox', 'a red hen, an owl, and a red fox', '{"words": 2}')"#;
        assert_eq!(db.lines(snippet, &[]), ["…<mark>red</mark> <mark>fox</mark>"]);
        db.run("INSERT INTO docs (id, body) VALUES (7, '北京的南京大学'), (8, '北方的南京')");
        assert_eq!(db.integers("SELECT id FROM small('北京')", &[]), [7]);
        assert_eq!(db.integers("SELECT id FROM small('北京大学')", &[]), [7]);
        assert_eq!(db.lines("SELECT inlay_ensure('small', 'docs', fields, CAST(options AS text)) FROM inlay_status('small')", &[]), ["0"]);
    }

    fn a_minimal_snapshot_passes_its_checks_where_words_are_also_split(db: &Db) {
        db.run(TABLE);
        db.run("INSERT INTO docs VALUES (1, 'toothbrush', 'red handle'), (2, 'soft', 'tooth brush')");
        db.run(INDEX);
        assert_eq!(found(db, "toothbrush"), [1, 2]);
        let site = Site::default();
        site.release(db, &["--detail", "minimal"]);
        assert_eq!(found(&site.reader(), "toothbrush"), [1]);
    }

    fn a_snapshot_takes_either_detail(db: &Db) {
        animals(db);
        let site = Site::default();
        assert_eq!(site.release(db, &["--detail", "minimal", "--columns", "title"])["detail"], "minimal");
        assert_eq!(found(&site.reader(), "runni* owls"), [3, 6]);
        site.reader().fails("SELECT * FROM docs_search('\"red fox\"')", &["minimal"]);
        let expected = ranked(db, "\"red fox\"");
        db.run(&SMALL.replace("create('small", "ensure('docs_search"));
        site.release(db, &["--detail", "full"]);
        assert_eq!(ranked(&site.reader(), "\"red fox\""), expected);
    }
}
