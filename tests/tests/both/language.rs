//! The query language, on cases that can be checked by eye.

use inlay_tests::{Db, on_both_hosts};

use crate::support::{TEXTBOOK, animals, best_first, docs, found, found_with, insert_many};

on_both_hosts! {
    fn fields_slop_and_operators(db: &Db) {
        animals(db);
        let cases: &[(&str, &[i64])] = &[
            ("title:fox", &[1, 2]),
            ("TITLE: fox", &[1, 2]),
            ("title:\"red fox\"", &[1]),
            ("title:(hen OR owl)", &[3, 6]),
            ("fox -title:fox", &[3, 4]),
            ("arctic:fox", &[2]),
            ("owl: hen", &[3, 6]),
            ("\"fox red\"~1", &[]),
            ("“fox red”~2", &[2]),
            ("\"quick fox dog\"~5", &[1]),
            ("\"quick fox dog\"~4", &[]),
            ("(dog OR white) AND fox NOT arctic", &[1]),
            ("dog OR white AND hen", &[1]),
            ("hen OR fox NOT red", &[3]),
            ("owl OR fox -red", &[6]),
            ("owl and hen", &[3, 6]),
            ("owl AND", &[6]),
            ("* -fox", &[5, 6]),
            ("hen (* -fox)", &[3, 5, 6]),
            ("fox (-hen)", &[1, 2, 4]),
            ("NOT fox", &[]),
        ];
        for (query, ids) in cases {
            assert_eq!(found(db, query), *ids, "{query}");
        }
    }

    fn typing_errors_go_by_length(db: &Db) {
        docs(db, &["bird", "house", "elephants", "ab1234", "молоко", "python3", "python2"]);
        let cases: &[(&str, &[i64])] = &[
            ("bord~", &[1]),
            ("brd~", &[]),
            ("brd~1", &[1]),
            ("hosue~", &[2]),
            ("mouze~", &[]),
            ("mouze~2", &[2]),
            ("elefantss~", &[]),
            ("alephents~", &[3]),
            ("ab1235~", &[]),
            ("ab1235~1", &[]),
            ("ac1234~1", &[4]),
            ("pyhton3~", &[6]),
            ("малоко~", &[5]),
            ("hosue~0", &[]),
        ];
        for (query, ids) in cases {
            assert_eq!(found(db, query), *ids, "{query}");
        }
        let fuzzy = |query| found_with(db, query, r#"{"fuzzy": true}"#);
        assert_eq!([fuzzy("hosue"), fuzzy("* -hosue"), fuzzy("* -hosue~")], [&[2][..], &[1, 2, 3, 4, 5, 6, 7], &[1, 3, 4, 5, 6, 7]]);
        assert_eq!(found_with(db, "bord hosue", r#"{"fuzzy": {"one": 5}}"#), [2]);
        assert_eq!(found_with(db, "alepha", r#"{"fuzzy": true, "prefix": true}"#), [3]);
    }

    fn an_expansion_gains_nothing_by_being_rare_or_by_company(db: &Db) {
        docs(db, &["the cart", "the car", "the car", "the car", "the auto", "card care"]);
        assert_eq!(best_first(db, "car*", TEXTBOOK), [2, 3, 4, 1, 6]);
        assert_eq!(best_first(db, "car~1", "{}"), [2, 3, 4, 1, 6]);
        assert_eq!(best_first(db, "cars", r#"{"prefix": true}"#), [2, 3, 4]);
        assert_eq!(best_first(db, "car", r#"{"synonyms": [["auto", "car"]]}"#), [2, 3, 4, 5]);
    }

    fn expansions_are_never_cut_short(db: &Db) {
        docs(db, &[]);
        insert_many(db, 1, 20_000, "'w' || n");
        assert_eq!(found(db, "w*").len(), 20_000);
        assert_eq!(found(db, "w1*").len(), 11_111);
    }

    fn synonyms_may_be_phrases(db: &Db) {
        docs(db, &["NYC hotels", "New York hotels", "York has new hotels", "new hotels"]);
        let ask = |query, rule: &str| {
            found_with(db, query, &format!(r#"{{"match": "{rule}", "synonyms": [["nyc", "New York"]]}}"#))
        };
        assert_eq!(ask("nyc", "any"), [1, 2]);
        assert_eq!(ask("new york", "any"), [1, 2, 3, 4]);
        assert_eq!(ask("new york hotel", "all"), [1, 2, 3]);
        assert_eq!(ask("+new-york", "any"), [1, 2, 3]);
        assert_eq!(ask("\"new york\"", "any"), [2]);
        assert_eq!(ask("hotel -nyc", "any"), [3, 4]);
    }
}
