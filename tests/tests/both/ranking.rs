//! The row that a person means comes first.

use inlay_tests::{Db, on_both_hosts, params};
use serde_json::Value as Json;

use crate::support::*;

const TYPING: &str = r#"{"prefix": true, "fuzzy": true}"#;

/// Rows with ids from 1, each with a title and a body.
fn titled(db: &Db, rows: &[(&str, &str)]) {
    db.run(TABLE);
    for (id, (title, body)) in (1i64..).zip(rows) {
        db.rows("INSERT INTO docs VALUES ($1, $2, $3)", params![id, *title, *body]);
    }
    db.run(INDEX);
}

fn explained(db: &Db, query: &str, id: i64, options: &str) -> Json {
    db.one("SELECT inlay_explain('docs_search', $1, $2, $3)", params![query, id, options]).json()
}

fn highlight(db: &Db, query: &str, text: &str) -> String {
    db.one("SELECT inlay_highlight('docs_search', $1, $2)", params![query, text]).text().to_owned()
}

on_both_hosts! {
    fn words_in_the_order_typed_come_first(db: &Db) {
        docs(db, &["milk chocolate", "chocolate milk", "a milk chocolate bar", "a chocolate milk jug"]);
        assert_eq!(best_first(db, "chocolate milk", "{}"), [2, 1, 4, 3]);
        assert_eq!(best_first(db, "milk chocolate", "{}"), [1, 2, 3, 4]);
        assert_eq!(best_first(db, "chocolate milk", r#"{"ranking": "bm25"}"#), [1, 2, 3, 4]);
    }

    fn the_word_as_typed_comes_before_its_other_forms(db: &Db) {
        docs(db, &["Organization chart", "Organic apples", "Church organ repair", "Organs for sale"]);
        assert_eq!(best_first(db, "organ", "{}")[0], 3);
        assert_eq!(best_first(db, "organic", "{}")[0], 2);
        assert_eq!(best_first(db, "organs", "{}")[0], 4);
    }

    fn a_field_that_is_the_query_comes_first(db: &Db) {
        titled(db, &[
            ("git-man", "git manual pages for git"),
            ("git-gui", "git git git"),
            ("git", "fast, scalable, distributed revision control system with an unusually rich command set"),
            ("Notes on backups", &"backup schedule, and the schedule of each backup. ".repeat(5)),
            ("Backup schedule", "When the nightly job runs, who is told if it fails, and how long copies are kept"),
        ]);
        assert_eq!(best_first(db, "git", "{}")[0], 3);
        assert_eq!(best_first(db, "git", r#"{"ranking": "bm25"}"#)[2], 3);
        for query in ["backup schedule", " BACKUP,  schedule!", "\"backup schedule\"", "backupschedule"] {
            assert_eq!(best_first(db, query, "{}")[0], 5, "{query}");
        }
        for query in ["backup sched", "backup shedule"] {
            assert_eq!(best_first(db, query, TYPING)[0], 5, "{query}");
        }
    }

    fn a_correct_prefix_comes_before_a_typing_error(db: &Db) {
        docs(db, &["Aster", "Amsterdam", "Amsterdam", "Amsterdam"]);
        assert_eq!(best_first(db, "amste", TYPING), [2, 3, 4, 1]);
    }

    fn the_spelling_as_typed_comes_first(db: &Db) {
        docs(db, &["ma ơi", "mà ơi", "má ơi", "my garden", "my #garden"]);
        assert_eq!(best_first(db, "má", "{}"), [3, 1, 2]);
        assert_eq!(best_first(db, "ma", "{}"), [1, 2, 3]);
        assert_eq!(best_first(db, "garden", "{}"), [4, 5]);
        assert_eq!(best_first(db, "#garden", "{}"), [5, 4]);
    }

    fn a_whole_word_comes_before_a_part(db: &Db) {
        docs(db, &["see loadProfile", "see profile", "see UserProfile and profile"]);
        assert_eq!(best_first(db, "profile", "{}")[2], 1);
        assert_eq!(found(db, "\"profile\""), [2, 3]);
    }

    fn quotes_mean_as_written(db: &Db) {
        docs(db, &["ann.roy@mail.example", "ann.roy12@mail.example", "Red Fóx", "red foxes", "redfox", "RedFox den"]);
        assert_eq!(found(db, "\"ann.roy@mail.example\""), [1]);
        assert_eq!(found(db, "\"red fox\""), [3]);
        assert_eq!(found(db, "\"red fox\"~0"), [3, 4]);
        assert_eq!(found(db, "\"foxes\""), [4]);
        assert_eq!(found(db, "\"red fo\"*"), [3, 4]);
        assert_eq!(found(db, "red -\"red fox\""), [4, 6]);
        assert_eq!(highlight(db, "\"fox\"", "foxes, RedFox, Fox"), "foxes, RedFox, <mark>Fox</mark>");
    }

    fn words_match_joined_or_split(db: &Db) {
        let alike = [
            &["wifi", "Wi-Fi", "wi fi"][..],
            &["email", "e-mail"],
            &["xr2040", "XR-2040", "XR 2040"],
            &["500mg", "500 mg"],
            &["1.5l", "1.5 L"],
            &["usa", "U.S.A."],
            &["nodejs", "node js", "Node.js"],
            &["sanjose", "San José"],
            &["9783161484100", "978-3-16-148410-0"],
            &["2025550143", "202-555-0143", "(202) 555 0143"],
        ];
        docs(db, &alike.concat());
        let mut first = 1;
        for spellings in alike {
            let ids: Vec<i64> = (first..).take(spellings.len()).collect();
            for spelling in spellings {
                assert_eq!(found_with(db, spelling, r#"{"match": "all", "syntax": "plain"}"#), ids, "{spelling}");
            }
            first += ids.len() as i64;
        }
        assert_eq!(found_with(db, "wifi", r#"{"variants": false}"#), [1]);
        assert_eq!(highlight(db, "wifi", "free Wi-Fi here"), "free <mark>Wi-Fi</mark> here");
        assert_eq!(highlight(db, "wi fi", "free wifi here"), "free <mark>wifi</mark> here");
    }

    fn an_area_code_in_parentheses_is_part_of_its_number(db: &Db) {
        docs(db, &["5550100199", "555 other"]);
        for query in ["(555) 010-0199", "(555)010 0199", "(555)-010-0199"] {
            assert_eq!(found_with(db, query, r#"{"match": "all"}"#), [1], "{query}");
        }
    }

    fn a_last_word_is_not_taken_for_an_ending(db: &Db) {
        docs(db, &["model three", "tesla Model S", "vitamin c", "take vitamin e"]);
        assert_eq!(found_with(db, "model s", r#"{"match": "all"}"#), [2]);
        assert_eq!(found_with(db, "vitamin e", r#"{"match": "all"}"#), [4]);
    }

    fn a_long_name_without_its_spaces_is_found_beside_other_words(db: &Db) {
        titled(db, &[("Rio de Janeiro", "Brazil"), ("Recife", "Brazil")]);
        assert_eq!(found_with(db, "riodejaneiro brazil", r#"{"match": "all"}"#), [1]);
    }

    fn the_name_with_least_left_to_type_comes_first(db: &Db) {
        titled(db, &[("Portsmouth", "town"), ("Porto", "town")]);
        assert_eq!(best_first(db, "port", TYPING), [2, 1]);
    }

    fn a_letter_after_a_name_is_not_a_typing_error_in_it(db: &Db) {
        titled(db, &[("Paris", "France"), ("Paris Plage", "France")]);
        assert_eq!(explained(db, "paris t", 1, TYPING)["whole_field"], Json::Null);
        assert!(explained(db, "pariss", 1, TYPING)["whole_field"].is_number());
    }

    fn a_word_is_not_split_into_stop_words_or_digits(db: &Db) {
        docs(db, &["edit or delete", "pages 1-2", "the rapist fled", "a part of it", "please log in"]);
        assert_eq!(found(db, "login"), [5]);
        for query in ["editor", "12", "therapist", "apart"] {
            assert_eq!(found(db, query), [0; 0], "{query}");
        }
    }

    fn match_takes_a_count_a_share_and_keywords(db: &Db) {
        docs(db, &["red", "red fox", "red fox den", "the red fox den hill", "the", "running"]);
        let ask = |query, value: &str| found_with(db, query, &format!(r#"{{"match": {value}}}"#));
        assert_eq!(ask("red fox den hill", "2"), [2, 3, 4]);
        assert_eq!(ask("red fox den hill", "\"75%\""), [3, 4]);
        assert_eq!(ask("red fox", "5"), [2, 3, 4]);
        assert_eq!(ask("runs fox running", "2"), [0; 0]);
        assert_eq!(ask("the den of a fox", "\"keywords\""), [3, 4]);
        assert_eq!(ask("the", "\"keywords\""), [4, 5]);
        for value in ["0", "1.5", "\"120%\"", "\"most\""] {
            let sql = format!(r#"SELECT * FROM docs_search('fox', '{{"match": {value}}}')"#);
            db.fails(&sql, &["match", "keywords", "75%"]);
        }
    }

    fn a_name_is_found_without_its_spaces_at_every_keystroke(db: &Db) {
        let names = ["The Hague", "Rio de Janeiro", "Tooth brush", "Sign up", "A self-hosting guide"];
        docs(db, &[&names[..], &["Los Angeles", "My e-mail settings"]].concat());
        for (id, typed) in (1..).zip(["thehague", "riodejaneiro", "toothbrush", "signup", "selfhosting"]) {
            for letters in 4..=typed.len() {
                assert_eq!(best_first(db, &typed[..letters], r#"{"prefix": true}"#), [id], "{typed}, {letters}");
            }
        }
        assert_eq!([best_first(db, "losangelos", TYPING), best_first(db, "emial", TYPING)], [[6], [7]]);
        let marked = |query: &str, text: &str| {
            db.one("SELECT inlay_highlight('docs_search', $1, $2, $3)", params![query, text, TYPING]).text().to_owned()
        };
        assert_eq!(marked("riodej", "Rio de Janeiro state"), "<mark>Rio de Janeiro</mark> state");
        assert_eq!(marked("git", "git-buildpackage"), "<mark>git</mark>-buildpackage");
    }

    fn a_word_is_split_while_it_is_typed(db: &Db) {
        docs(db, &["a soft tooth brush", "a soft toothbrush", "brush a soft tooth", "the new iPhone 15"]);
        let typing = r#"{"prefix": true, "match": "all"}"#;
        for typed in ["toothbr", "toothbrus", "toothbrush", "soft toothbru"] {
            assert_eq!(best_first(db, typed, typing), [2, 1], "{typed}");
        }
        assert_eq!(best_first(db, "iphone1", r#"{"prefix": true}"#), [4]);
        let marked = "SELECT inlay_highlight('docs_search', 'toothbr', 'a tooth, and tooth brushes', $1)";
        assert_eq!(db.lines(marked, params![typing]), ["a tooth, and <mark>tooth brushes</mark>"]);
    }

    fn an_operator_waits_for_its_operand_to_be_typed(db: &Db) {
        docs(db, &["red fox", "orange and android", "red hen"]);
        for options in [r#"{"prefix": true}"#, r#"{"prefix": true, "match": "all"}"#] {
            for typed in ["red OR", "red AND ", "red NOT", "red AND NOT", "(red OR)", "red OR ("] {
                assert_eq!(found_with(db, typed, options), [1, 3], "{typed}");
            }
            assert_eq!(found_with(db, "OR", options), [2]);
        }
    }

    fn joined_words_rank_first_side_by_side(db: &Db) {
        docs(db, &["reset my password", "my password reset", "my new password"]);
        assert_eq!(best_first(db, "password-reset", "{}"), [2, 1]);
        assert_eq!(found_with(db, "password-reset", r#"{"variants": false}"#), [2]);
        assert_eq!(highlight(db, "password-reset", "reset a password-reset"), "<mark>reset</mark> a <mark>password-reset</mark>");
    }

    fn a_long_title_must_be_equal_to_its_end(db: &Db) {
        let title = |system| format!("How to configure two-factor authentication for your team on {system}");
        titled(db, &[(&title("Android"), ""), (&title("iOS"), "")]);
        let has_bonus = |id| explained(db, &title("iOS"), id, "{}").get("whole_field").is_some();
        assert_eq!([has_bonus(1), has_bonus(2)], [false, true]);
    }

    fn keywords_keep_their_rows_while_a_stop_word_is_typed(db: &Db) {
        docs(db, &["Reset password", "Delete account"]);
        for typed in ["reset th", "reset the", "reset password wit", "how do i re", "how do i res"] {
            assert_eq!(found_with(db, typed, r#"{"match": "keywords", "prefix": true}"#), [1], "{typed}");
        }
    }

    fn a_synonym_applies_to_the_start_of_its_word(db: &Db) {
        docs(db, &["sofa", "couch", "table"]);
        let options = r#"{"prefix": true, "synonyms": [["sofa", "couch"]]}"#;
        assert_eq!(best_first(db, "cou", options), [2, 1]);
        assert_eq!(best_first(db, "couch", options), [2, 1]);
    }

    fn lone_stop_words_are_not_marked(db: &Db) {
        docs(db, &[]);
        let text = "a leak in the roof";
        assert_eq!(highlight(db, text, text), "a <mark>leak</mark> in the <mark>roof</mark>");
        assert_eq!(highlight(db, "\"the roof\" a", text), "a leak in <mark>the roof</mark>");
        assert_eq!(highlight(db, "the", text), "a leak in <mark>the</mark> roof");
    }

    fn the_one_row_with_the_word_comes_before_the_nearest(db: &Db) {
        db.run("CREATE TABLE docs (id integer PRIMARY KEY, body text, embedding text)");
        db.run(&format!("INSERT INTO docs SELECT n, 'an error', '[1, ' || n || ']' FROM {}", numbers(1, 200)));
        db.run("INSERT INTO docs VALUES (201, 'raises NotSupportedError', '[-1, 0]')");
        db.run("SELECT inlay_create('docs_search', 'docs', 'body, embedding vector(2)')");
        let first = |options: &str| best_first(db, "NotSupportedError", &format!(r#"{{"vector": [1, 0]{options}}}"#));
        assert_eq!(first("")[..2], [201, 1]);
        assert_eq!(first(r#", "fusion": {"vector": 2}"#)[0], 1);
        assert_eq!(first(r#", "fusion": {"vector": 0}"#), [201]);
        assert_eq!(first(r#", "fusion": {"words": 0}"#)[200], 201);
        let ask = |fusion| format!(r#"SELECT * FROM docs_search('error', '{{"vector": [1, 0], "fusion": {fusion}}}')"#);
        db.fails(&ask(r#"{"words": 0, "vector": 0}"#), &["fusion", "weight 0"]);
        db.fails(&ask(r#"{"text": 1}"#), &["fusion", "words"]);
    }

    fn a_score_is_itemised(db: &Db) {
        titled(db, &[("Red foxes", "red fox"), ("Hens", "A hen")]);
        let facts = explained(db, "red foxes", 1, "{}");
        let closeness = |facts: &Json, at: usize| facts["terms"][at]["closeness"].as_f64();
        assert_eq!((closeness(&facts, 1), facts["neighbours"][0]["tf"].as_f64()), (Some(1.0), Some(4.0)));
        let parts = [&facts["terms"][0]["score"], &facts["terms"][1]["score"], &facts["neighbours"][0]["score"], &facts["whole_field"]];
        assert_eq!(parts.map(|part| part.as_f64().unwrap()).iter().sum::<f64>(), facts["score"].as_f64().unwrap());
        for (query, expected) in [("hens", 1.0), ("he", 0.8), ("henz", 0.5), ("red", 0.0)] {
            assert_eq!(closeness(&explained(db, query, 2, TYPING), 0), Some(expected), "{query}");
        }
        let textbook = explained(db, "red foxes", 1, r#"{"ranking": "bm25"}"#);
        assert!(textbook.get("neighbours").is_none() && textbook.get("whole_field").is_none());
    }
}
